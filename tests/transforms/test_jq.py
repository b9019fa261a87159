import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowbridge_py.compat.jq.dialect import for_libjq, with_prelude
from snowbridge_py.compat.jq.host import make_host
from snowbridge_py.compat.jq.libjq import CompileError, Program, RunError
from snowbridge_py.compat.jq.pruning import fields_read
from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plugin import Message
from tests.support.command import chain, step, use
from tests.support.events import entity, line
from tests.support.vectors import HASHES, TIMES, VERSION_5, VERSION_6

INPUT = b'{"z": 1.50, "id": 12345678901234567890123, "a": {"y": 2, "x": 1e3}, "s": "Zo\xc3\xab b"}'


def jq(program, **options):
    return step("jq", jq_command=program, **{"timeout_ms": 5000} | options)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("{z, id, a}", '{"a":{"x":1000,"y":2},"id":12345678901234567890123,"z":1.5}'),
        ('{"a":[null,0,{}],"b":{"c":null},"d":"","e":false}', '{"a":[0],"d":"","e":false}'),
        ("null", "null"),
        ("{a: []}", "{}"),
        ('1, error("never")', "1"),
        ("[3.0, 1e20, 1e21, 0.000001, 1e-7, 0.0]", "[3,100000000000000000000,1e+21,0.000001,1e-7,0]"),
        ('"<a>&é"', r'"\u003ca\u003e\u0026é"'),
        ("[.id + 1, .id - .id, .id * 2 / 2, -.id % 1000, .a.x * 1772600767120000 + 123, 7 / .a.y]", "[12345678901234567890124,0,12345678901234567890123,-123,1772600767120000123,3.5]"),
        ('[(1, 2) + (10, .a.y), null + .a.y, "a" * .a.y, [1, 2] - [.a.y], (.a.y += 1 | .a.y)]', '[11,12,3,4,2,"aa",[1],3]'),
        ('[1.0, 1e-7, "a"] | [join(" "), @csv, @tsv, ({b: 1, a: 2} | join("-"), flatten)]', r'["1 1e-7 a","1,1e-7,\"a\"","1\t1e-7\ta","2-1",[2,1]]'),
        ("[.a[]]", "[1000,2]"),
        ("{b: 1, a: {d: 2, c: 3}} | [.a[], (.. | numbers), tostream[1]]", "[3,2,3,2,1,3,2,1]"),
        ("[9007199254740993 + 2, ([9007199254740993, 2] | add)]", "[9007199254740995,9007199254740995]"),
        ("[.s[2], .s[-1], reduce (1, 2, 3) as $n (0; select($n != 2) | . + $n)]", '["ë","b",4]'),
        ('"2026-03" | strptime("%Y-%m") | todate', '"2026-03-01T00:00:00Z"'),
        ("{b: 1, a: 2} | [to_entries[].key, map(.)[], paths[], tojson]", r'["a","b",2,1,"a","b","{\"a\":2,\"b\":1}"]'),
        ('"\\(.z) \\(2.0) \\({b: 1, a: 2})"', r'"1.5 2 {\"a\":2,\"b\":1}"'),
        ('[(1 | IN(1, 2)), (.s | @base64), (0 | todate), (try (1 | ltrimstr("a")) catch 0)]', '[true,"Wm/DqyBi","1970-01-01T00:00:00Z",0]'),
        ("[env, $ENV] | tojson", '"[{},{}]"'),
        ("def f: 1; # a comment\nf", "1"),
        (r'[("٣" | test("\\d")), ("a\n" | test("a$")), ("A" | test("a"; "i"))]', "[false,false,true]"),
        (r'.s | capture("(?P<first>\\pL+) (?<second>b)(c)?")', '{"first":"Zoë","second":"b"}'),
        ('.s | match("b") | [.offset, .length]', "[4,1]"),
        ('"a1b22" | [gsub("(?<n>[0-9]+)"; "(\\(.n))"), sub("[0-9]"; "-"), gsub("x*"; ".")]', '["a(1)b(22)","a-b22",".a.1.b.2.2."]'),
        ('"a, b,c" | [split(", *"; null), [scan("[ab]")], [splits("b")], split(",")]', '[["a","b","c"],["a","b"],["a, ",",c"],["a"," b","c"]]'),
        ('["2026-03-04T06:06:07+01:00", "2026-03-04T06:06:07+0100"] | map(fromdate)', "[1772600767,1772600767]"),
        ('1772600767.25 | strftime("%T.%f %%f")', '"05:06:07.250000 %f"'),
        ('"2026-03-04 05:06:07.25" | strptime("%F %T.%f") | .[5]', "7.25"),
        ('"2026-03-04T05:06:07.92Z" | [epoch, epochMillis + 1]', "[1772600767,1772600767921]"),
        ('null | [epoch, epochMillis, hash("md5"; "")] | tojson', '"[null,null,null]"'),
        ('try (1 | hash("md5"; "")) catch "caught"', '"caught"'),
    ],
)  # fmt: skip
def test_outputs(apply, program, expected):
    result = apply(jq(program), Message(INPUT, key="k", headers={"a": "b"}), extra=VERSION_6)
    assert (result.data.decode(), result.key, result.headers) == (expected, "k", {"a": "b"})


@pytest.mark.parametrize(("value", "digest", "salt", "expected"), HASHES)
def test_hash(apply, value, digest, salt, expected):
    program = jq(f'"{value}" | hash("{digest}"; "{salt}")')
    assert json.loads(apply(program, Message(b"null"), extra=VERSION_5).data) == expected


@pytest.mark.parametrize(("layout", "text", "millis"), TIMES)
def test_layouts(apply, layout, text, millis):
    assert json.loads(apply(jq(f'"{text}" | try epochMillis("{layout}") catch null'), Message(b"{}")).data) == millis


def test_snowplow_mode(daemon):
    program = '{t: .true_tstamp, e: (.true_tstamp | [epochMillis("Jan 2"), type]), n: .contexts_a_b_1[0].n}'
    event = line(true_tstamp="2026-03-04 05:06:07.120", contexts=[entity("a/b", {"n": 2**64})])
    done = daemon.transform(jq(program, snowplow_mode=True), [event, line(txn_id="x"), b"{}"])
    assert done.objects == [{"t": "2026-03-04T05:06:07.12Z", "e": [1772600767120, "string"], "n": 2**64}]
    assert [error.split(":")[0] for error in done.errors] == ["failed to prepare expected JQ input"] * 2


@pytest.mark.parametrize(
    ("program", "data", "description"),
    [
        *[
            (".", data, "failed to prepare expected JQ input")
            for data in [b"[1]", b"{", b'{"a":"\xff"}', b'{"a":1e999}']
        ],
        (".", b'{"a":' * 9999 + b"1" + b"}" * 9999, "failed to prepare expected JQ input"),
        *[(program, b"{}", "jq query got no output") for program in ["empty", "select(false)"]],
        *[
            (program, b"{}", "jq output is an error")
            for program in [
                "error({})",
                "halt",
                "1 | epoch",
                '"a" | hash("sha512"; "")',
                '"a" | hash("md5"; 1)',
                '"a" | hash',
            ]
        ],
        ('"a" | test("a"; "x")', b"{}", "jq output is an error"),
        *[(program, b"{}", "error encoding jq query output data") for program in ["nan", "[null, -infinite]"]],
        ("reduce range(5000) as $i (1; [.])", b"{}", "error encoding jq query output data"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_failures(apply, program, data, description):
    assert apply(jq(program), Message(data), extra=VERSION_6).description == description


def test_an_empty_text_splits_into_one_piece(daemon):
    program = '{page: (.page_url // "" | split("?")[0] | ascii_downcase)}'
    done = daemon.transform(jq(program, snowplow_mode=True), [line(app_id="web"), line(page_url="http://A/b?c")])
    assert done.objects == [{"page": ""}, {"page": "http://a/b"}]


def test_keep_nulls(daemon, build):
    data = b'{"a":[null,0,{}],"b":{"c":null},"d":[]}'
    assert daemon.transform(jq(".", keep_nulls=True), [data]).lines == [data]
    with pytest.raises(InvalidConfigError, match="keep_nulls"):
        build(step("jqFilter", jq_command="true", keep_nulls=True))


ORDERS = [b'{"items":[{"sku":"A","note":null},{"sku":"B"}]}', b'{"items":[]}', b'{"items":[{"sku":"C"}]}']


def test_split_makes_a_message_of_each_output_and_filters_a_message_with_none(daemon):
    done = daemon.transform(jq(".items[]", split=True), ORDERS)
    assert (done.objects, done.totals["filtered"], done.errors) == ([{"sku": sku} for sku in "ABC"], 1, [])
    done = daemon.transform(jq(".items[]"), ORDERS)
    assert (done.objects, done.errors) == ([{"sku": sku} for sku in "AC"], ["jq query got no output"])


def test_pieces_keep_the_key_and_the_headers(apply):
    pieces = apply(jq("1, 2", split=True), Message(b"{}", key="k", headers={"a": "b"}))
    assert [(one.data, one.key, one.headers) for one in pieces] == [(data, "k", {"a": "b"}) for data in (b"1", b"2")]


@pytest.mark.parametrize(
    ("rest", "timeout_ms", "cause"),
    [
        ('error("no")', 5000, "is an error: no"),
        ("nan", 5000, "NaN"),
        ("until(false; .)", 100, "deadline exceeded"),
        ('("x" * 1000000 | repeat(.))', 60_000, "may have 67108864 bytes"),
    ],
)
def test_a_split_that_goes_wrong_fails_the_whole_message(daemon, rest, timeout_ms, cause):
    program = jq(f"1, if .bad then {rest} else 2 end", split=True, timeout_ms=timeout_ms)
    done = daemon.transform(program, [b'{"bad":true}', b"{}"])
    (error,) = done.errors
    assert (done.lines, cause in error) == ([b"1", b"2"], True)


def test_try_says_when_outputs_were_left_out(daemon):
    def tried(steps, *arguments):
        return daemon.run(chain(steps), b"\n".join(ORDERS), "try", "-", *arguments).stdout.decode()

    steps = step("jqFilter", jq_command='.items[].sku != ""') + jq(".items[]")
    text = " ".join(tried(steps).split())
    assert "left out in step 1 (jqFilter) The program had more than one output for 1 message" in text
    assert text.index("any(...)") < text.index("left out in step 2 (jq)") < text.index("split = true")
    assert json.loads(tried(steps, "--json"))["outputs_left_out"] == [{"step": 1, "count": 1}, {"step": 2, "count": 1}]
    # What follows the first output fails no message in the daemon, and so it fails none here.
    steps = jq('., error("no")') + jq("., until(false; .)", timeout_ms=50) + jq(".items[]?", split=True)
    report = json.loads(tried(steps, "--json"))
    assert (report["outputs_left_out"], report["kept"], report["failed"]) == ([], 3, 0)


def test_local_time(daemon):
    program = '1772600767 | [strflocaltime("%F %R %z %s"), localtime[3], (gmtime | strflocaltime("%R %Z"))]'
    done = daemon.transform(jq(program), [b"{}"], env={"TZ": "EST5"})
    assert done.objects == [["2026-03-04 00:06 -0500 1772600767", 0, "05:06 EST"]]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ("libjq._DECLARATIONS += 'void jq_gone(void);'", "it lacks jq_gone"),
        ("libjq.Program.halt = lambda self: None", "it fails the check that a program can be stopped"),
        ("dialect._DEFINITIONS.remove(next(d for d in dialect._DEFINITIONS if d.startswith('_mod(')))", "it fails the check that operators"),
    ],
)  # fmt: skip
def test_a_changed_libjq_stops_the_start(daemon, change, fault):
    (daemon.folder / "sitecustomize.py").write_text(f"from snowbridge_py.compat.jq import dialect, libjq\n{change}")
    done = daemon.run(chain(jq(".")), b"{}", env={"PYTHONPATH": str(daemon.folder)})
    assert (done.status, done.stdout) == (1, b"")
    assert f"the installed jq package cannot be used, since {fault}" in done.stderr
    assert "install the wheel of jq 1.13" in done.stderr


def test_jq_filter(daemon):
    done = daemon.transform(step("jqFilter", jq_command=".a"), [b'{"a": true}', b'{"a":false}', b"null", b'{"a":1}'])
    assert (done.lines, done.totals["filtered"]) == ([b'{"a": true}'], 1)
    assert done.errors == ["jq filter didn't return expected [boolean] value"] * 2


@pytest.mark.parametrize("runaway", ["until(false; .)", "def f: 1 + f; f", "[range(1e12)]"])
def test_a_runaway_program_fails_only_its_message(daemon, runaway):
    done = daemon.transform(
        jq(f"if .bad then {runaway} else .n end", timeout_ms=200), [b'{"n":1}', b'{"bad":1}', b'{"n":2}']
    )
    assert (done.objects, done.errors) == ([1, 2], ["jq output is an error: context deadline exceeded"])


def test_a_filter_gets_its_own_timeout_and_not_the_engines(daemon):
    slow = step("jqFilter", jq_command="(now + 3) as $done | until(now > $done; .) | true", timeout_ms=20_000)
    done = daemon.transform(slow, [b'{"n":1}'], "engine { step_timeout_seconds = 1 }")
    assert (done.objects, done.errors) == ([{"n": 1}], [])


def test_an_errors_text_goes_to_the_record_alone(daemon):
    done = daemon.transform(jq(".a | error"), [b'{"a":"private"}'])
    assert done.errors == ["jq output is an error: private"]
    assert "private" not in done.stderr


@pytest.mark.parametrize(
    ("program", "error"),
    [
        ('"hunter2"\n| nope', r"config.hcl:3:1: jq_command does not compile: nope/0 is not defined \(line 2 of"),
        ('"hunter2" | |', "syntax error"),
        ('"hunter2\\q"', "does not compile"),
        ("", "does not compile"),
        ('import "a" as a; .', "syntax error"),
        *[(name, f"{name} is not available") for name in ["input", "inputs", "debug", "stderr", "modulemeta"]],
    ],
)
def test_programs_that_do_not_compile(build, program, error):
    with pytest.raises(InvalidConfigError, match=error) as caught:
        build(jq(program))
    assert "hunter2" not in str(caught.value)


def test_a_timeout_of_zero_is_refused(build):
    with pytest.raises(InvalidConfigError, match="at least 1"):
        build(jq(".", timeout_ms=0))


@pytest.mark.parametrize(
    ("program", "fields"),
    [
        ('{x: .a | length, b, "y": "\\(.c | .d)!"}', {"a", "b", "c"}),
        ('if .a == "x" then .b | keys else [.c] end | ..', {"a", "b", "c"}),
        *[(program, None) for program in [".", "{x: .a | ., y: .}", '{"a"}', ".a = 1", '"\\(keys)"', ".a as $x | .b"]],
    ],
)
def test_fields_read(program, fields):
    assert fields_read(program) == fields


SHAPES = ["%s | %s", "(%s), %s", "{x: %s, y: %s}", "{if: %s, end: %s}", "{a, (%s): %s}", "[%s][%s]", '"|\\(%s)\\(%s)"']
SHAPES += [
    "%s // %s",
    "if %s then %s end",
    "if .a | . then %s else %s end",
    "(%s) as $v | %s",
    "%s # |\n, %s",
    "%s |= %s",
]
PROGRAMS = st.recursive(
    st.sampled_from([".a", ".b", ".c.a", ".a", ".b", "0", '"b"', ".", "length", ".[]", '.["c"]', '{"b"}', "{c}"]),
    lambda inner: st.builds(lambda shape, *parts: shape % parts, st.sampled_from(SHAPES), inner, inner),
    max_leaves=5,
)


@settings(max_examples=600)
@given(PROGRAMS)
def test_pruning_never_changes_a_result(program):
    def result(document):
        compiled.start(json.dumps(document).encode())
        try:
            return compiled.next_output()
        except RunError as error:
            return error.args

    if (fields := fields_read(program)) is not None:
        try:
            compiled = Program(f"[{program}]", lambda _: b"null")
        except CompileError:
            return
        whole = {"a": {"a": 1, "b": "c"}, "b": "a", "c": {"a": [2]}, "d": 4}
        assert result({key: value for key, value in whole.items() if key in fields}) == result(whole)


SUFFIXED = [
    "%s[]?, %s",
    "(%s)[(%s) | numbers]",
    "%s[0]? // %s",
    '{end: [%s], if: [%s]}["if"][]',
    "if %s then %s end[]?",
    '["\\(%s)", %s][1]',
]
SUFFIXED += ["%s + %s", "%s | %s", "(def f: %s; [f, %s][-1])", "[%s] as [$v] | $v, %s", "%s # [\n, %s", "(%s)[1:], %s"]
SUFFIXED += ["reduce (%s) as $v (0; [., (%s)] | tojson | length)", "foreach (%s) as $v (0; [%s] | values; $v, .)[]?"]


@settings(max_examples=150)
@given(
    st.recursive(
        st.sampled_from([".", ".a", ".a.[1]", ".b.c", ".[]", "0", "1", "..", "[1, [2]]", "null", "-1"]),
        lambda inner: st.builds(lambda shape, *parts: shape % parts, st.sampled_from(SUFFIXED), inner, inner),
        max_leaves=6,
    )
)
def test_rewriting_changes_nothing_where_libjq_and_gojq_agree(program):
    def result(source):
        compiled = Program(source, make_host(source, snowplow_mode=False))
        compiled.start(b'{"a":[1,[2,3]],"b":{"c":[4],"d":null}}')
        return compiled.next_output()

    program = f'[try ({program}) catch "error"]'
    assert result(for_libjq(program)) == result(with_prelude(program))


def test_a_compile_error_hides_an_interpolated_secret(daemon):
    config = chain(use("jq", 'jq_command = "hash(1; ${env.SALT})"')) + VERSION_6
    done = daemon.run(config, b"", "validate", env={"SALT": "hunter2"})
    assert "${env.SALT}/0 is not defined" in done.stderr
