import base64
import hashlib
import json
import re

import pytest

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plugin import FILTERED, Message
from snowbridge_py.snowplow.columns import COLUMNS
from tests.support.command import step
from tests.support.events import columns_of, entities_of, entity, line, shop_events, wrap

OLD, NEW = entity("a/old", {"id": 2**64}), entity("a/new", {})
GIVEN = {
    "app_id": "é",
    "platform": "srv",
    "txn_id": "+7",
    "event_name": "old",
    "br_cookies": "true",
    "geo_latitude": "51.51420",
    "tr_total": "19.90",
    "refr_device_tstamp": "2026-01-02 03:04:05.678",
    "true_tstamp": "2026-01-02 03:04:05",
    "contexts": wrap([OLD]),
    "derived_contexts": wrap([OLD]),
}
THREW = "error running JavaScript function [process]"


def enrichment(body, top="", **options):
    return step("jsEnrichment", script=f"{top}\nfunction process(e, params, headers) {{ {body} }}", **options)


@pytest.fixture
def run(apply):
    return lambda body, **options: apply(enrichment(body, **options), Message(line(**GIVEN)))


@pytest.fixture
def value_of(run):
    def value_of(expression, **options):
        result = run(f'return [{{schema: "{NEW["schema"]}", data: {expression}}}]', **options)
        return entities_of(result.data, "derived_contexts")[0]["data"]

    return value_of


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("[e.getApp_id(), e.getUser_id(), e.getUnstruct_event(), e.getPii(), e.app_id]", ["é", None, None, None, "é"]),
        ("[e.getTxn_id(), e.getBr_cookies(), e.getGeo_latitude(), e.getTr_total()]", [7, 1, 51.5142, 19.9]),
        ("[e.getRefr_dvce_tstamp(), e.getRefr_device_tstamp()]", ["2026-01-02 03:04:05.678"] * 2),
        ("e.getTrue_tstamp()", "2026-01-02 03:04:05"),
        ("e.getContexts()", wrap([OLD]).replace("1-0-0", "1-0-1", 1)),
        ("[params, headers, headers.size(), platform]", [{}, [], 0, "srv"]),
        ("(e.setPlatform('fridge'), undeclared = platform, print(1), undeclared)", "fridge"),
        ("[new String('a'), new Date(0), NaN, {u: undefined, f() {}}]", ["a", "1970-01-01T00:00:00.000Z", None, {}]),
        ("['a'.equals('a'), 'a'.equalsIgnoreCase('A'), 'ab'.contains('b'), ''.isEmpty(), !'ab'.matches('a')]", [True] * 5),
        (r"[['\\A[^@]+', 'X'], ['\\Q.\\E', '!'], ['(?<n>\\p{Digit})\\z', '${n}${n}'], ['[\\p{L}\\_]', '']].map((a) => 'a@b.1'.replaceAll(...a))", ["X@b.1", "a@b!1", "a@b.11", "@.1"]),
        ("['a1b2'.replaceAll('[0-9]', '($0)'), 'aA'.replaceAll('(?i)a', ''), 'a.'.replaceAll(/\\./g, '')]", ["a(1)b(2)", "", "a"]),
    ],
)  # fmt: skip
def test_what_a_script_sees(value_of, expression, expected):
    assert value_of(expression) == expected


@pytest.mark.parametrize("top", ["var platform = 1", "let platform = 1", "platform = 1"])
def test_a_scripts_own_platform_wins(value_of, top):
    assert value_of("platform", top=top) == 1


def test_params(value_of):
    params = {"a": [1, 1.5, True, None, {"b": "c"}]}
    assert value_of("params", params=params) == params


@pytest.mark.parametrize("name", ["md5", "sha1", "sha256", "sha384", "sha512"])
def test_digest_utils(value_of, name):
    texts = ["Zoë🎉", *("x" * length for length in (0, 55, 56, 111, 112, 128))]
    expected = [hashlib.new(name, text.encode()).hexdigest() for text in texts]
    for found in (
        "org.apache.commons.codec.digest.DigestUtils",
        'Java.type("org.apache.commons.codec.digest.DigestUtils")',
    ):
        assert value_of(f"{json.dumps(texts)}.map((text) => {found}.{name}Hex(text))") == expected


def test_every_column_has_a_getter_and_a_setter(apply):
    suffixes = [column.name.capitalize() for column in COLUMNS]
    (event,) = shop_events(1)
    assert apply(enrichment(";".join(f"e.get{suffix}()" for suffix in suffixes)), Message(event)).data == event
    emptied = apply(enrichment(";".join(f"e.set{suffix}(null)" for suffix in suffixes)), Message(event))
    assert not columns_of(emptied.data)


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("page_title", r'"a\tb\r\nc\0"', "a    bc"),
        ("page_title", "12", "12"),
        ("txn_id", "-7.9", "-7"),
        ("br_cookies", "false", "0"),
        ("dvce_ismobile", "1", "1"),
        ("geo_latitude", "37.7512359619", "37.751236"),
        ("geo_latitude", '"12"', "12.0"),
        ("tr_tax", '"1.50"', "1.50"),
        ("tr_tax", "0.1", "0.1"),
        ("etl_tstamp", '"2026-01-02 03:04:05"', "2026-01-02 03:04:05.000"),
        ("etl_tstamp", '"2026-01-02T04:04:05.6+01:00"', "2026-01-02 03:04:05.600"),
        ("etl_tstamp", "new Date(0)", "1970-01-01 00:00:00.000"),
        ("contexts", "e.getContexts()", wrap([OLD]).replace("1-0-0", "1-0-1", 1)),
        ("contexts", f"JSON.stringify({json.dumps(entity('a/any', []))})", ""),
        ("unstruct_event", f'JSON.stringify({json.dumps(entity("a/any", NEW))}, null, "\\t")', wrap(NEW)),
    ],
)
def test_setters_change_only_their_column(run, name, value, text):
    assert run(f"e.set{name.capitalize()}({value})").data == line(**GIVEN | {name: text})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        *[(f"e.setTxn_id({value})", "TypeError: .* txn_id") for value in ["NaN", "2 ** 31", '""', "[1]"]],
        *[(f"e.setEtl_tstamp({value})", "TypeError: .* etl_tstamp") for value in ['"2026-02-30 00:00:00"', "0", "new Date(NaN)"]],
        ('e.setEvent_id("x")', "TypeError: .* event_id"),
        ("e.setGeo_latitude(1e39)", "TypeError: .* geo_latitude"),
        (r'e.setTr_tax("1\t2")', "TypeError: .* tr_tax"),
        ("e.setBr_cookies(2)", "TypeError: .* br_cookies"),
        (r'e.setApp_id("\ud800")', "TypeError: .* app_id"),
        ('e.setContexts("[]")', "invalid contexts json"),
        ('e.setDerived_contexts("[]")', "invalid derived_contexts json"),
        ("e.setUnstruct_event(e.getContexts())", "invalid unstruct_event json"),
        ("e.getAppId()", "TypeError"),
        ("app_id", "ReferenceError"),
        ("process(e)", "RangeError"),
        ("const all = []; for (;;) all.push(new Array(1e5).fill(1.5))", "memory"),
        ("'a'.replaceAll('[a-z&&[^b]]', '')", "not supported"),
        ('throw "no bots"', r"\]: no bots$"),
        *[(name, "no Java") for name in ["java.net.URL", 'Java.type("java.io.File")', "org.other", "Java.from"]],
        ('e.setGeo_country("🎉🎉")', "geo_country is longer than 2"),
        (f"return {json.dumps(NEW)}", "not an array"),
        *[(f"return [{json.dumps(NEW)}, {item}]", "lacks") for item in ["null", '{schema: "a", data: 1}', f'{{schema: "{NEW["schema"]}"}}']],
        (f'return [{{schema: "{NEW["schema"]}", data: {"[" * 49 + "]" * 49}}}]', "deeper than 50"),
        (f'return [{{schema: "{NEW["schema"]}", data: "\\ud800"}}]', "lone surrogate"),
        ("const a = []; a.push(a); return a", "circular"),
    ],
    ids=lambda text: text[:30],
)  # fmt: skip
def test_failures(run, call, cause):
    assert re.search(cause, run(call).text)


def test_returned_entities_go_to_the_front(run):
    result = run(f"return [{json.dumps(NEW | {'other': 1})}, {json.dumps(OLD | {'data': 1})}]")
    assert entities_of(result.data, "derived_contexts") == [NEW, OLD | {"data": 1}, OLD]


@pytest.mark.parametrize("body", ["", "return null", "return []", "e.setPii('x')"])
def test_no_result_changes_no_byte(run, body):
    assert run(body).data == line(**GIVEN)


def test_erase(run):
    edited = run(
        "e.eraseDerived_contexts(); const [old] = JSON.parse(e.getDerived_contexts()).data; return [{...old, data: 1}]"
    )
    assert entities_of(edited.data, "derived_contexts") == [OLD | {"data": 1}]
    assert "derived_contexts" not in columns_of(run("e.eraseDerived_contexts()").data)


def test_long_integers_keep_their_digits_in_entities_that_a_script_edits(daemon):
    body = """const contexts = JSON.parse(e.getContexts());
        delete contexts.data[0].data.email;
        e.setContexts(JSON.stringify(contexts));
        return contexts.data"""
    kept = {"ids": [9007199254740993, 9007199254740992]}
    (made,) = daemon.transform(enrichment(body), [line(contexts=[entity("a/b", kept | {"email": "a"})])]).lines
    assert entities_of(made, "contexts") == entities_of(made, "derived_contexts") == [entity("a/b", kept)]


def test_long_integers_of_top_level_code_and_of_params_keep_their_digits(daemon):
    script = """var IDS = JSON.parse('{"shop": 1234567890123456789, "till": 2234567890123456789}'), TILL = IDS.till;
        function process(e, params) {
          return [{schema: "iglu:a/b/jsonschema/1-0-0", data: {ids: IDS, till: TILL, account: params.account}}]
        }"""
    enriching = step("jsEnrichment", script=script, params={"account": 3234567890123456789})
    made = daemon.transform(enriching, [line(app_id="a")] * 2)
    ids = {"shop": 1234567890123456789, "till": 2234567890123456789}
    data = {"ids": ids, "till": ids["till"], "account": 3234567890123456789}
    assert [entities_of(one, "derived_contexts") for one in made.lines] == [[entity("a/b", data)]] * 2


@pytest.mark.parametrize("body", ["e.drop(); throw 1", "try { e.drop() } catch (error) {}"])
def test_drop_filters_even_if_caught(run, body):
    assert run(body) is FILTERED


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("", [OLD]),
        (f"return [{json.dumps(NEW)}]", [NEW, OLD]),
        (f"e.eraseDerived_contexts(); return [{json.dumps(NEW)}]", [NEW]),
        ("return JSON.parse(e.getDerived_contexts()).data", [OLD, OLD]),
    ],
)
def test_a_script_removes_cookies_with_the_derived_setter(daemon, then, expected):
    body = f"""const derived = JSON.parse(e.getDerived_contexts());
        derived.data = derived.data.filter((one) => !one.schema.includes("http_cookie"));
        e.setDerived_contexts(JSON.stringify(derived)); {then}"""
    event = line(derived_contexts=[entity("org.ietf/http_cookie", {"name": "sp", "value": "secret"}), OLD])
    (made,) = daemon.transform(enrichment(body), [event]).lines
    assert entities_of(made, "derived_contexts") == expected


def test_globals_live_until_a_timeout_which_fails_one_event(daemon):
    script = enrichment('if (e.getApp_id() === "bad") for (;;); e.setTxn_id(++count)', "let count = 0", timeout_sec=1)
    done = daemon.transform(
        script + step("spEnrichedToJson"), [line(app_id=name) for name in ("a", "b", "bad", "c")] + [b""]
    )
    assert [event["txn_id"] for event in done.objects] == [1, 2, 1]
    assert done.errors == [f"{THREW}: runtime deadline exceeded"]


def enrich_file(folder, script, enabled=True, name="javascript_script_config"):
    encoded = base64.encodebytes(script.encode()).decode().translate({43: "-", 47: "_", 61: None})
    data = {"enabled": enabled, "parameters": {"script": encoded, "config": {"app": "from the file"}}}
    (folder / "e.json").write_text(json.dumps(entity(f"com.snowplowanalytics.snowplow/{name}", data)), "utf-8-sig")
    return step("jsEnrichment", enrichment_path="e.json")


@pytest.mark.parametrize(("enabled", "app_id"), [(True, "from the file"), (False, "a")])
def test_enrichs_own_file(daemon, enabled, app_id):
    config = enrich_file(daemon.folder, "function process(e, p) { e.setApp_id(p.app) } // ???>>> é padding", enabled)
    assert daemon.transform(step("spEnrichedToJson") + config, [line(app_id="a")]).lines == [line(app_id=app_id)]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"script": ""}, 'defines no function "process"'),
        ({"script": "\n\nfor each (x in y);"}, "e.json:3: SyntaxError"),
        ({"script": "\nthrow 'stop'"}, "e.json:2: stop"),
        ({"script": "", "name": "anon_ip"}, "does not have the schema"),
    ],
)
def test_files_that_stop_the_start(build, tmp_path, arguments, error):
    with pytest.raises(InvalidConfigError, match=error):
        build(enrich_file(tmp_path, **arguments))


def test_two_scripts_have_their_own_globals_and_lasting_params(daemon):
    def counting(name):
        body = f'return [{{schema: "iglu:a/{name}/jsonschema/1-0-0", data: [++count, ++params.n]}}]'
        return enrichment(body, "var count = 0", params={"n": 10})

    found = daemon.transform(counting("first") + counting("second"), [line(app_id="a")] * 2 + [b""]).lines[1]
    assert entities_of(found, "derived_contexts") == [entity("a/second", [2, 12]), entity("a/first", [2, 12])]


def test_params_win_over_the_files(apply, tmp_path):
    enrich_file(tmp_path, "function process(e, p) { e.setApp_id(p.app) }")
    assert apply(step("jsEnrichment", enrichment_path="e.json", params={"app": "b"}), Message(line())).data == line(
        app_id="b"
    )
