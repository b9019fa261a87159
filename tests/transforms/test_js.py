import hashlib
import json
import operator
import time

import psutil
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plugin import FILTERED, Message
from tests.support.command import DATA_ONLY, chain, step, wait_until
from tests.support.events import entity, line
from tests.support.vectors import HASHES, TIMES, VERSION_5, VERSION_6

EVENT = line(app_id="a", txn_id="7", true_tstamp="2026-03-04 05:06:07.120", contexts=[entity("a/b", {"n": 1})])
BAD_OUTPUT = "failed to validate JS engine output"
BAD_TYPE = "invalid return type from JavaScript transformation; expected string or object"
THREW = "error running JavaScript function [main]"


def js(body, top="", **options):
    return step("js", script=f"{top}\nfunction main(input) {{ {body} }}", **options)


@pytest.fixture
def value_of(apply):
    def value_of(expression, **options):
        script = js(
            f"const t = input.Data.true_tstamp; return {{Data: {{v: {expression}}}}}", snowplow_mode=True, **options
        )
        return json.loads(apply(script, Message(EVENT), extra=VERSION_6).data)["v"]

    return value_of


def test_plain_mode_passes_text_whole(daemon):
    lines = [EVENT, 'é\0🎉\u2028\\"'.encode()]
    done = daemon.transform(js("return input"), [*lines, b"\xff"])
    assert done.lines == lines
    assert done.errors == ["failed making input for the JavaScript runtime: the data is not UTF-8 text"]


def test_snowplow_mode(daemon):
    done = daemon.transform(
        js("input.Data.contexts_a_b_1.push(input.Data.txn_id); return input", snowplow_mode=True), [EVENT]
    )
    assert done.objects == [
        {"app_id": "a", "txn_id": 7, "true_tstamp": "2026-03-04T05:06:07.12Z", "contexts_a_b_1": [{"n": 1}, 7]}
    ]


LONG = 9007199254740993


def test_an_untouched_long_integer_keeps_its_digits(daemon):
    first = js('input.Data.app_id = "b"; return input', snowplow_mode=True, remove_nulls=True)
    event = line(contexts=[entity("a/b", {"id": LONG, "no": None})])
    done = daemon.transform(first + js("return input", snowplow_mode=True), [event])
    assert done.objects == [{"app_id": "b", "contexts_a_b_1": [{"id": LONG, "no": None}]}]
    assert daemon.transform(first, [event]).objects == [{"app_id": "b", "contexts_a_b_1": [{"id": LONG}]}]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("(delete d.list, delete d.id, d.id = d.near, delete d.near, d)", {"id": LONG - 1, "far": -(10**30) - 1}),
        ("{id: d.near}", {"id": LONG - 1}),
        ("(d.id = d.near, delete d.list, d)", {"id": LONG - 1, "near": LONG - 1, "far": -(10**30) - 1}),
        ("{moved: [d.far], list: d.list}", {"moved": [-(10**30) - 1], "list": [LONG - 1, LONG, LONG - 1]}),
        ("{type: typeof d.id, half: d.id / 2, id: 5}", {"type": "number", "half": 2**52, "id": 5}),
        ("{text: JSON.stringify(d.far)}", {"text": str(-(10**30) - 1)}),
        ('JSON.stringify(d, ["near", "id"], 1)', {"near": LONG - 1, "id": LONG}),
        ('JSON.stringify(d, (k, v) => (k === "list" || k === "far" ? undefined : v))', {"id": LONG, "near": LONG - 1}),
        ("JSON.parse(JSON.stringify({far: d.far}), (k, v) => v)", {"far": -(10**30) - 1}),
        (f"{{a: JSON.parse('{LONG - 1}')}}", {"a": LONG - 1}),
    ],
)
@pytest.mark.parametrize("json_mode", [True, False])
def test_long_integers_that_a_script_copies(apply, data, expected, json_mode):
    given = {"id": LONG, "near": LONG - 1, "far": -(10**30) - 1, "list": [LONG - 1, LONG, LONG - 1]}
    body = f"const d = {'input.Data' if json_mode else 'JSON.parse(input.Data)'}; return {{Data: {data}}}"
    assert json.loads(apply(js(body, json_mode=json_mode), Message(json.dumps(given).encode())).data) == expected


@pytest.mark.parametrize(
    "body",
    [
        "d.list.reverse()",
        f"d.c = JSON.parse('{LONG}')",
        f"d.c = JSON.parse('[{LONG}]', (k, v) => (k ? v : [...v]))",
        "d.list[0] = d.list[0]; d.list[0] = d.list[1]",
        "d.list = [d.list[1], d.list[0]]",
        "input.Data = {...d, a: d.b}",
        "d.list = [JSON.parse('[18014398509481984]')[0], JSON.parse('[18014398509481985]')[0]]",
    ],
)
def test_one_long_integer_is_never_written_for_its_neighbour(apply, body):
    script = js(f"const d = input.Data; {body}; return input", json_mode=True)
    given = {"list": [LONG - 1, LONG], "a": LONG + 3, "b": LONG + 4}
    assert "cannot tell apart" in apply(script, Message(json.dumps(given).encode())).text


@pytest.mark.parametrize(
    "body",
    [
        "d.id = JSON.parse(d.text)",
        "d.other = JSON.parse(d.text); delete d.id; d.id = d.other; delete d.other",
        "delete d.id; Object.assign(d, JSON.parse(d.order))",
        "d.id = null; d.id = JSON.parse(d.order).id",
        "d.id = JSON.parse(d.order, (k, v) => (k ? v : {...v})).id",
    ],
)
def test_a_long_integer_from_a_later_parse_takes_the_place_of_its_neighbour(apply, body):
    script = js(f"const d = input.Data; {body}; return input", json_mode=True)
    given = {"id": LONG, "text": str(LONG - 1), "order": json.dumps({"id": LONG - 1})}
    assert json.loads(apply(script, Message(json.dumps(given).encode())).data) == given | {"id": LONG - 1}


def test_whatever_a_script_moves_a_long_integer_is_exact_or_fails(build):
    script = build(js("const d = input.Data; new Function('d', d.code)(d); return input", json_mode=True))
    places = ["d.a", "d.b", "d.list[0]", "d.list[1]"]
    numbers = dict(zip(places, [LONG, LONG - 1, LONG - 1, LONG], strict=True)) | {"null": None}
    for number in (LONG, LONG - 1):
        texts = [f"('{number}')", f"('[{number}]')[0]", f"('[{number}]', (k, v) => v)[0]"]
        numbers |= {f"JSON.parse{text}": number for text in texts}

    @given(st.lists(st.tuples(st.sampled_from(places), st.sampled_from(list(numbers))), max_size=4))
    def check(moves):
        def shaped(values):
            a, b, *items = (values[place] for place in places)
            return {"a": a, "b": b, "list": items, "code": ";".join(f"{to} = {given}" for to, given in moves)}

        moved = dict(numbers)
        for to, source in moves:
            moved[to] = moved[source]
        result = script.apply(Message(json.dumps(shaped(numbers)).encode()))
        assert json.loads(result.data) == shaped(moved) if isinstance(result, Message) else "tell apart" in result.text

    check()


def test_digits_do_not_reach_the_next_message(build):
    script = build(js("return {Data: {n: input.Data.id ?? 2 ** 53}}", json_mode=True))
    results = script.apply_batch([Message(b'{"id":%d}' % LONG), Message(b"{}")])
    assert [json.loads(result.data)["n"] for result in results] == [LONG, 2**53]


def test_any_integers_pass_unchanged(build):
    script = build(js("return input", json_mode=True))
    numbers = st.integers(2**53 - 2, 2**53 + 4) | st.integers(-(10**40), 10**40)
    keys = st.sampled_from(["a", "b", "0", "", "__proto__", "0 of 1"])
    values = st.recursive(numbers, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=12)

    @given(st.dictionaries(keys, values))
    def check(data):
        assert json.loads(script.apply(Message(json.dumps(data).encode())).data) == data

    check()


def test_json_mode_wins(apply):
    script = js("return input", json_mode=True, snowplow_mode=True)
    assert apply(script, Message(b'{"a":\n1.0, "__proto__": [2]}')).data == b'{"a":1,"__proto__":[2]}'
    assert apply(script, Message(b"[1]")).description == "failed making input for the JavaScript runtime"


@pytest.mark.parametrize(
    ("body", "data", "key", "headers"),
    [
        ("return {Data: input.PartitionKey + input.FilterOut + input.HTTPHeaders.a}", b"false1", "k", {"a": "1"}),
        ('return {data: "", partitionkey: "p", HTTPHEADERS: {b: "2"}, other: 1}', b"", "p", {"b": "2"}),
        ('return {Data: "y", PartitionKey: null, HTTPHeaders: {}, FilterOut: undefined}', b"y", "k", {"a": "1"}),
        ("input.PartitionKey = 12; input.HTTPHeaders = {b: 2, c: null}; return input", b"x", "12", {"b": "2", "c": ""}),
        ("input.HTTPHeaders.b = 2; input.PartitionKey = null; return input", b"x", "k", {"a": "1", "b": "2"}),
        (
            'return {Data: {u: undefined, d: new Date(1772600767120), s: new Set([1]), m: new Map([[1, "<é"]]), b: 2n ** 64n}}',
            '{"u":null,"d":"2026-03-04T05:06:07.12Z","s":[1],"m":[[1,"<é"]],"b":18446744073709551616}'.encode(),
            "k",
            {"a": "1"},
        ),
    ],
)
def test_results(apply, body, data, key, headers):
    result = apply(js(body), Message(b"x", key="k", headers={"a": "1"}))
    assert (result.data, result.key, result.headers) == (data, key, headers)


def test_headers_can_be_added_to_none(apply):
    assert apply(js('input.HTTPHeaders.a = "b"; return input'), Message(b"x")).headers == {"a": "b"}


@pytest.mark.parametrize("body", ["return {FilterOut: true}", "input.FilterOut = 1; input.Data = 5; return input"])
def test_filtering(apply, body):
    assert apply(js(body), Message(b"x")) is FILTERED


@pytest.mark.parametrize(
    ("body", "description"),
    [
        *[(f"return {result}", BAD_OUTPUT) for result in ["", "null", '"x"', "[input]", "Promise.resolve(input)"]],
        *[
            (f'return {{Data: "x", {field}}}', BAD_OUTPUT)
            for field in ["PartitionKey: 12", "FilterOut: 1", "HTTPHeaders: {a: 1}", r'PartitionKey: "\ud800"']
        ],
        *[
            (f'return {{Data: "x", {field}}}', BAD_OUTPUT)
            for field in [r'HTTPHeaders: {a: "b\r\nc: d"}', 'HTTPHeaders: {"a b": "c"}', r'PartitionKey: "a\nb"']
        ],
        *[(f"return {{Data: {data}}}", BAD_TYPE) for data in ["[1]", "1", "null", "undefined", "new Set()"]],
        *[
            (f"return {{Data: {data}}}", "error encoding message data")
            for data in [
                "{a: NaN}",
                "{a: [1 / 0]}",
                "{toJSON() {}}",
                r'"\ud800"',
                r'{"\udc00": 1}',
                "{get a() { throw 1 }}",
            ]
        ],
        ("const a = {}; a.a = a; return {Data: a}", "error encoding message data"),
        ("input.Other = 1", THREW),
        ("undeclared = 1", THREW),
        ("throw Object.create(null)", THREW),
        (r'throw "\ud800"', THREW),
    ],
)
def test_failures(apply, body, description):
    assert apply(js(body), Message(b"x")).description == description


def test_an_exception_has_its_class_and_position(apply):
    failure = apply(js("null.a"), Message(b"x"))
    assert failure.code == "TypeError"
    assert failure.text.startswith(f"{THREW}: TypeError: ")
    assert failure.text.endswith(" at script:2:29")
    assert apply(js('throw new Error("TypeError")'), Message(b"x")).code == "TransformationError"


def test_remove_nulls(apply):
    assert (
        apply(js("return {Data: {a: [null, 0, {}], b: {c: null}}}", remove_nulls=True), Message(b"")).data
        == b'{"a":[0]}'
    )
    assert apply(js("return input", remove_nulls=True), Message(b'{"a":null}')).data == b'{"a":null}'


def test_keep_nulls(daemon, build):
    body = "return {Data: {a: [null, 0, {}], b: undefined}}"
    assert daemon.transform(js(body, keep_nulls=True), [b"x"]).lines == [b'{"a":[null,0,{}],"b":null}']
    assert daemon.transform(js(body, keep_nulls=False), [b"x"]).lines == [b'{"a":[0]}']
    with pytest.raises(InvalidConfigError, match="cannot both be true"):
        build(js(body, keep_nulls=True, remove_nulls=True))


def test_no_state_survives_a_message(daemon):
    top = "let a = 0; var b = 0; const hash = 1; this.c ??= 0;"
    done = daemon.transform(js("globalThis.d ??= 0; return {Data: `${++a}${++b}${++c}${++d}`}", top), [b"x"] * 3)
    assert done.lines == [b"1111"] * 3


def test_js_after_js_gets_the_result_before_null_removal(daemon):
    first = js('input.Data.no = null; input.PartitionKey = "p"; return input', snowplow_mode=True, remove_nulls=True)
    second = js("return {Data: [input.Data.no === null, input.PartitionKey, input.Data.true_tstamp.Year()].join()}")
    done = daemon.transform(first + second, [EVENT])
    assert done.lines == [b"true,p,2026"]
    assert "its own mode is ignored" in done.stderr
    between = step("jqFilter", jq_command="true")
    assert daemon.transform(first + between + js("return {Data: typeof input.Data}"), [EVENT]).lines == [b"string"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("[typeof t, t instanceof Date, `${t}`]", ["object", False, "2026-03-04 05:06:07.12 +0000 UTC"]),
        ("[JSON.stringify(t), +new Date(t), +new Date(t.UnixMilli())]", ['"2026-03-04T05:06:07.12Z"', *[1772600767120] * 2]),
        ("[t.Unix(), t.UnixMicro(), t.UnixNano() / 1e9, t.Nanosecond()]", [1772600767, 1772600767120000, 1772600767.12, 12e7]),
        ("[t.Year(), t.Month(), t.Day(), t.YearDay(), t.Weekday(), t.Hour(), t.Minute(), t.Second()]", [2026, 3, 4, 63, 3, 5, 6, 7]),
        ("[t.Month() + 1, String(t.Month()), t.Weekday().String(), t.UTC().IsZero()]", [4, "March", "Wednesday", False]),
        ("[t.Add(1e9).Sub(t), t.Before(t.Add(1)), t.After(t), t.Equal(new Date(t))]", [1e9, True, False, True]),
        ("[t.Truncate(3600e9), t.Round(1e9 / 4), t.AddDate(1, -3, 28)]", ["2026-03-04T05:00:00Z", "2026-03-04T05:06:07Z", "2027-01-01T05:06:07.12Z"]),
        ('t.Format("Mon Jan _2 06 3:04:05.000PM .999 002 -0700 Z07:00 MST Z")', "Wed Mar  4 26 5:06:07.120AM .12 063 +0000 Z UTC Z"),
        ('allContexts({contexts_a_2: [2], contexts_a_10: [10], contexts_a_b_1: [0], contexts_a_1: 1}, "a")', [10, 2]),
        ('[allContexts(null, "a"), allUnstruct({unstruct_event_a_b_1: 0, unstruct_event_a_1: 1}, "a"), allUnstruct({}, "a")]', [[], 1, None]),
        ('parseTimestamp("2026-03-04 05:06:07.12")', "2026-03-04T05:06:07.12Z"),
        ('[hash(42, "md5") === hash("42", "md5"), hash(undefined, "md5") === hash("undefined", "md5")]', [True, True]),
        ("[...new Set([typeof console, typeof require, typeof setTimeout, typeof fetch, typeof process, typeof Intl])]", ["undefined"]),
    ],
)  # fmt: skip
def test_timestamps_and_helpers(value_of, expression, expected):
    assert value_of(expression) == expected


@pytest.mark.parametrize(("value", "digest", "salt", "expected"), HASHES)
def test_hash_at_the_top_level(apply, value, digest, salt, expected):
    script = js("return {Data: HASHED}", f'const HASHED = hash("{value}", "{digest}")', hash_salt_secret=salt)
    assert apply(script, Message(b""), extra=VERSION_5).data.decode() == expected


@pytest.mark.parametrize("digest", ["md5", "sha1", "sha256"])
def test_hash_equals_hashlib_around_block_ends(build, digest):
    texts, salt = [b"x" * length for length in (0, 55, 56, 63, 64, 65, 200)], "é" * 26
    results = build(js(f'return {{Data: hash(input.Data, "{digest}")}}', hash_salt_secret=salt), VERSION_5).apply_batch(
        list(map(Message, texts))
    )
    assert [m.data.decode() for m in results] == [
        hashlib.pbkdf2_hmac(digest, t, salt.encode(), 1000, 24).hex() for t in texts
    ]


@pytest.mark.parametrize("call", ['hash("a")', 'hash("a", "SHA1")', "allContexts({})", "allUnstruct({}, 1, 2)"])
def test_misused_helpers_throw(apply, call):
    assert apply(js(f"return {{Data: String({call})}}"), Message(b""), extra=VERSION_6).code == "TypeError"


@pytest.mark.parametrize(("layout", "text", "millis"), TIMES)
def test_layouts(value_of, layout, text, millis):
    call = f'(() => {{ try {{ return +parseTimestamp("{text}", "{layout}") }} catch (e) {{ return e.name }} }})()'
    assert value_of(call) == ("RangeError" if millis is None else millis)


@pytest.mark.parametrize(
    ("runaway", "cause"),
    [
        ("for (;;) try { for (;;); } catch {}", "runtime deadline exceeded"),
        ("(function again() { Promise.resolve().then(again) })()", "runtime deadline exceeded"),
        ("main(input)", "RangeError"),
        ("const all = []; for (;;) all.push(new Array(1e5).fill(1.5))", "memory"),
        ("const all = []; for (;;) all.push(new Uint8Array(1e7).fill(1))", "memory"),
    ],
)
@pytest.mark.slow
def test_a_runaway_script_fails_only_its_message(daemon, runaway, cause):
    script = js(f'if (input.Data === "bad") {{ {runaway} }} return input', timeout_sec=20 if cause == "memory" else 1)
    done = daemon.transform(script, [b"a", b"bad", b"b"], "engine { max_worker_memory_mb = 500 }")
    assert done.lines == [b"a", b"b"]
    (error,) = done.errors
    assert error.startswith(THREW)
    assert cause in error


def test_slow_messages_each_get_the_whole_limit(daemon):
    script = js("const end = Date.now() + 400; while (Date.now() < end); return input", timeout_sec=1)
    assert daemon.transform(script, [b"a", b"b", b"c", b"d", b"e"]).lines == [b"a", b"b", b"c", b"d", b"e"]


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("const key = 'hunter2';\n\nlet x = 'hunter2' +;", "s.js:3: SyntaxError"),
        ("function main() {\n", "s.js:1: SyntaxError"),
        ("\nnull.a; function main() {}", r"s.js:2:\d+: TypeError"),
        ("function other() {}", 's.js defines no function "main"'),
        ("for (;;);", "does not finish in 1 s"),
    ],
)
def test_scripts_that_stop_the_start(build, tmp_path, script, error):
    (tmp_path / "s.js").write_text(script)
    with pytest.raises(InvalidConfigError, match=f"config.hcl:3:1: .*{error}") as caught:
        build(step("js", script_path="s.js", timeout_sec=1))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "options", [{}, {"script": ""}, {"script_path": "absent.js"}, {"script": "1", "timeout_sec": 0}]
)
def test_bad_options(daemon, options):
    assert daemon.run(chain(step("js", **options)), b"", "validate").status == 1


def test_the_file_wins_and_may_be_saved_on_windows(daemon):
    (daemon.folder / "s.js").write_bytes(b"\xef\xbb\xbfconst main = () => ({Data: `a\r\nb`})\r\n// no final newline")
    assert daemon.transform(step("js", script_path="s.js", script="}"), [b"x"]).stdout == b"a\nb\n"


def test_any_text_crosses_into_v8_and_back(build):
    echo = build(js("return {Data: `${[...input.Data].length} ${input.Data}`}"))

    @given(
        st.lists(st.builds(operator.mul, st.text(st.characters(codec="utf-8")), st.sampled_from([1, 1500])), min_size=1)
    )
    @example(["a", "é🎉" * 600_000, "b"])
    def check(texts):
        results = echo.apply_batch([Message(text.encode()) for text in texts])
        assert [result.data.decode() for result in results] == [f"{len(text)} {text}" for text in texts]

    check()


def test_a_match_does_not_reach_the_next_message(build):
    results = build(js("/id=(.+)/.test(input.Data); return {Data: RegExp.$1}")).apply_batch(
        [Message(b"id=ann"), Message(b"none")]
    )
    assert [result.data for result in results] == [b"ann", b""]


@pytest.mark.parametrize(
    "top",
    [
        "const old = String.prototype.trim; String.prototype.trim = function () { return old.call(this) + '!' }; String.prototype.shout = String.prototype.trim",
        "Object.defineProperty(String.prototype, 'shout', {value() { return this + '!' }})",
        "Object.prototype.shout = function () { return this + '!' }",
    ],
)
def test_scripts_may_extend_built_ins(build, top):
    results = build(js("return {Data: {a: input.Data.shout()}}", top)).apply_batch([Message(b"x")] * 3)
    assert [result.data for result in results] == [b'{"a":"x!"}'] * 3


def test_top_level_code_that_throws_later_fails_that_message(build):
    script = build(js("Math.used = true; return input", "if (Math.used) throw 'late'"))
    assert script.apply_batch([Message(b"x")] * 2)[1].text == "failed initializing JavaScript runtime: late"


@pytest.mark.slow
def test_time_in_which_the_worker_does_not_run_does_not_count(daemon):
    process = daemon.start(
        chain(js("for (let i = 0, n = 5e8 * input.Data; i < n; i++); return input", timeout_sec=3)) + DATA_ONLY
    )
    process.stdin.write(b"0\n")
    process.stdin.flush()
    wait_until(process.out.read_bytes)
    (worker,) = psutil.Process(process.pid).children()
    process.stdin.write(b"1\n")
    process.stdin.flush()
    for seconds in (1.2, 3.5):  # past the limit of the batch, and then of the message alone
        time.sleep(0.1)
        worker.suspend()
        time.sleep(seconds)
        worker.resume()
    assert daemon.finish(process).lines == [b"0", b"1"]
