import hashlib
import json
import re
import time

import pytest

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plugin import FILTERED
from tests.support.command import ROOT, chain, step
from tests.support.enrichments import put_mmdb
from tests.support.events import assert_matches_schema, entity, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, SP, in_base64, payload, post, put_enrichment, put_schema

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:131.0) Gecko/20100101 Firefox/131.0"
REFERRERS = {
    "search": {"Finder": {"domains": ["finder.test", "portal.test/find"], "parameters": ["q", "text"]}},
    "social": {"Chatter": {"domains": ["chatter.test", "eu.portal.test"]}},
}
CAMPAIGN = {f"mkt{name.title()}": [f"utm_{name}"] for name in ("source", "term", "content", "campaign")}
MD5 = {"pseudonymize": {"hashFunction": "MD5", "salt": "pepper"}}


def md5(text):
    return hashlib.md5(f"{text}pepper".encode()).hexdigest()


def derived(event):
    """The data of each derived entity. Those of Snowplow's schemas must validate."""
    entities = json.loads(event["derived_contexts"])["data"] if "derived_contexts" in event else []
    for one in entities:
        if (ROOT.parent / "shared" / "iglu" / "schemas" / one["schema"][5:]).exists():
            assert_matches_schema(one)
    return [one["data"] for one in entities]


def some(event, prefix):
    return {
        name.removeprefix(prefix): text for name, text in event.items() if name.startswith(prefix) and "url" not in name
    }


@pytest.fixture
def put(tmp_path):
    return lambda *arguments, **data: put_enrichment(tmp_path / "enrichments", *arguments, **data)


def test_ua_parser(put, enricher, tmp_path):
    put("ua_parser_config", {})
    firefox, unknown, none = enricher()(post({"ua": FIREFOX}, {"ua": "?"}, {}))
    assert derived(firefox) == [
        {"useragentFamily": "Firefox", "useragentMajor": "131", "useragentMinor": "0", "useragentPatch": None}
        | {"useragentVersion": "Firefox 131.0", "osFamily": "Linux", "osVersion": "Linux", "deviceFamily": "Other"}
        | dict.fromkeys(["osMajor", "osMinor", "osPatch", "osPatchMinor"])
    ]
    assert (derived(unknown)[0]["useragentVersion"], derived(none)) == ("Other", [])
    (tmp_path / "rules.yaml").write_text(
        "user_agent_parsers:\n- regex: '(Gecko)/(\\d)'\nos_parsers: []\ndevice_parsers: []\n"
    )
    put("ua_parser_config", {"uri": tmp_path.as_uri(), "database": "rules.yaml"})
    assert derived(enricher()(post({"ua": FIREFOX}))[0])[0]["useragentVersion"] == "Gecko 2"


def test_referer_parser(put, enricher, tmp_path, monkeypatch):
    own = {"chatbot": {"Bot": {"domains": ["chatter.test"], "utm_sources": ["bot"]}}}
    put(
        "referer_parser",
        {"internalDomains": ["mine.test"], "uri": "enrichments", "database": "list.json", "referrers": own},
    )
    (tmp_path / "enrichments" / "list.json").write_text(json.dumps(REFERRERS))
    enrich = enricher()

    def read(url):
        return list(some(enrich(post({"refr": url, "url": "http://shop.test"}))[0], "refr_").values())

    assert read("https://eu.portal.test/find/all?text=red+hat&q=no") == ["search", "Finder", "red hat"]
    assert read(f"https://finder.test/?q={'x' * 256}") == ["search", "Finder"]
    assert read("https://eu.portal.test/other") == ["social", "Chatter"]
    assert read("android-app://www.chatter.test") == ["chatbot", "Bot"]
    assert read("http://shop.test/") == read("http://mine.test") == ["internal"]
    assert (read("http://www.mine.test"), read("ftp://finder.test")) == (["unknown"], [])
    assert derived(enrich(post({"url": "/?utm_source=bot"}))[0]) == [{"source": "Bot", "medium": "chatbot"}]

    clock = iter(range(int(time.monotonic()) + 10, 10**9, 10))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    for text in ('{"email": {"New": {"domains": ["new.test"]}}}', "broken"):
        (tmp_path / "enrichments" / "list.json").write_text(text)
        assert read("http://new.test") == ["email", "New"]


def test_campaign_attribution(put, enricher):
    put(
        "campaign_attribution",
        {"fields": CAMPAIGN | {"mktMedium": ["utm_medium", "m"], "mktClickId": {"shopclid": "ShopAds"}}},
    )
    queries = [
        "m=b&utm_medium=a%09&utm_source=1&utm_source=2&shopclid=s&dclid=d",
        f"utm_medium=&m=b&shopclid=&utm_term={'x' * 256}",
    ]
    assert [
        some(event, "mkt_") for event in enricher()(post(*({"url": f"/?{q}#utm_content=no"} for q in queries)))
    ] == [
        {"medium": "a    ", "source": "2", "clickid": "d", "network": "DoubleClick"},
        {"network": "ShopAds"},
    ]


def test_cross_navigation(put, enricher):
    put("cross_navigation_config", {})
    links = ["d1.1767323045670..YW5u..web", "d1", "d1.1.no-uuid", "d1.1....fridge", "d1.1......"]
    good, *others = map(derived, enricher()(post(*({"url": f"/?_sp={link}"} for link in links))))
    filled = {
        "domain_user_id": "d1",
        "timestamp": "2026-01-02T03:04:05.67Z",
        "user_id": "ann",
        "source_platform": "web",
    }
    assert (good, others) == ([filled | dict.fromkeys(["session_id", "source_id", "reason"])], [[]] * 4)


def test_event_fingerprint(put, enricher):
    put("event_fingerprint_config", {"hashAlgorithm": "MD5", "excludeParameters": ["stm"]})
    (event,) = enricher()(payload(querystring="e=pv&p=web&aid=shop&stm=1&bare"))
    assert event["event_fingerprint"] == "17179ee1d866d33cd090fdf8e40f3377"


@pytest.mark.parametrize(("pattern", "names"), [(".*", ["X-A"]), ("(?i)authorization|(?!x-)[a-z]+", ["Authorization"])])
def test_cookies_and_headers_newest_first(put, enricher, pattern, names):
    put("cookie_extractor_config", {"cookies": ["a", "b"]})
    put("http_header_extractor_config", {"headersPattern": pattern})
    headers = ['cookie: a="1"; c=2;b; a=', "Authorization: x", "X-A:  1 ", "X-Long: " + "x" * 4097, "text/plain"]
    *found, first, second, third = derived(enricher()(post({}, headers=headers))[0])
    assert [header["name"] for header in found] == names
    assert [tuple(cookie.values()) for cookie in (first, second, third)] == [("a", "1"), ("b", None), ("a", "")]


def test_ip_lookups(put, enricher, tmp_path):
    regions = [{"iso_code": "ENG"}, {"iso_code": "WBK", "names": {"en": "West\tBerkshire"}}]
    records = {
        "geo": {
            "country": {"iso_code": "GB"},
            "subdivisions": regions,
            "location": {"latitude": 37.7512345678, "longitude": 12.0},
        },
        "isp": {"isp": "Carrier", "organization": "Shop"},
        "domain": {"domain": "shop.test"},
        "connectionType": {"connection_type": "Cable/DSL"},
        "asn": {"autonomous_system_number": 64500},
    }
    put("ip_lookups", {kind: put_mmdb(tmp_path / kind, {"192.0.2.0/24": record}) for kind, record in records.items()})
    found, *others = enricher()(
        post(*({"ip": ip} for ip in ("192.0.2.7:80", "198.51.100.1", "2001:db8::1", "localhost")))
    )
    place = {
        "country": "GB",
        "region": "WBK",
        "region_name": "West    Berkshire",
        "latitude": "37.751236",
        "longitude": "12.0",
    }
    assert (some(found, "geo_"), derived(found)) == (place, [{"number": 64500}])
    assert list(some(found, "ip_").values()) == ["Carrier", "Shop", "shop.test", "Cable/DSL"]
    assert [some(event, "geo_") | some(event, "ip_") for event in others] == [{}] * 3


@pytest.mark.parametrize(
    ("address", "count", "masked"),
    [
        ("192.0.2.7", 2, "192.0.x.x"),
        ("2001:0DB8::7", 3, "2001:db8:0:0:0:x:x:x"),
        ("[2001:db8::7]:443", 1, "2001:db8:0:0:0:0:0:x"),
        ("::FFFF:192.0.2.7", 1, "::FFFF:192.0.2.x"),
        ("::ffff:c000:207", 1, "::ffff:192.0.2.x"),
        ("300.a.b.c", 3, "300.x.x.x"),
        ("ab:zz::q", 6, "ab:zz:x:x:x:x:x:x"),
        ("2001:db8:1:2:3:4:5:6.443", 2, "2001:db8:1:2:3:4:x:x"),
        ("unknown", 1, "unknown"),
    ],
)
def test_anon_ip(put, enricher, address, count, masked):
    put("anon_ip", {"anonOctets": min(count, 4), "anonSegments": count})
    assert enricher()(post({"ip": address}))[0]["user_ipaddress"] == masked


def test_anon_ip_keeps_48_bits_of_ipv6_unless_told_otherwise(put, enricher):
    put("anon_ip", {"anonOctets": 2})
    assert enricher()(post({"ip": "2001:db8:1:2:3:4:5:6"}))[0]["user_ipaddress"] == "2001:db8:1:x:x:x:x:x"


def test_anon_ip_masks_the_senders_address_in_any_spelling(put, enricher):
    put("anon_ip", {"anonOctets": 2})
    put("http_header_extractor_config", {"headersPattern": ".*"})
    spellings = ["2001:db8::6", "2001:db8:0:0:0:0:0:6:443", "2001:0db8:0000:0000:0000:0000:0000:0006"]
    headers = [f"{name}: {text}" for name, text in zip(("X-Forwarded-For", "X-A", "X-B"), spellings, strict=True)]
    for event in enricher()(post({}, {"ip": "192.0.2.55"}, headers=headers)):
        assert {one["value"].removesuffix(":443") for one in derived(event)} == {"2001:db8:0:x:x:x:x:x"}


def test_pseudonymization(put, enricher, tmp_path):
    def rule(path, version="1-*-*"):
        return {"json": {"field": "contexts", "schemaCriterion": f"iglu:a/b/jsonschema/{version}", "jsonPath": path}}

    for version in ("1-0-1", "11-0-0", "2-0-0"):
        put_schema(tmp_path, "a/b", {}, version)
    rules = [
        rule("$.['a', 'list']"),
        rule("$..deep"),
        rule("$.n"),
        rule("$.absent"),
        rule("$.rows[?(@.n > 1.2)].v"),
        rule("$.object"),
        rule("$", "2-*-*"),
    ]
    put("anon_ip", {"anonOctets": 1})
    put(
        "pii_enrichment_config",
        {"pii": [{"pojo": {"field": f}} for f in ("user_id", "user_ipaddress")] + rules, "strategy": MD5},
    )
    data = {"a": "", "list": ["x", 1, ["y"]], "in": [{"deep": "z"}], "n": 1.5, "rows": [{"n": 1.5, "v": "w"}]}
    data |= {"object": {"name": "n", "id": 7, "active": True, "left": None}}
    contexts = wrap([entity("a/b", data, "1-0-1"), entity("a/b", data, "11-0-0"), entity("a/b", "{bare", "2-0-0")])
    enrich = enricher(schemas_path=".")
    (event,) = enrich(post({"uid": "ann", "co": contexts.replace("1.5", "1.50")}))
    assert (event["user_id"], event["user_ipaddress"]) == ("006d5745ca66f23c045c7d112b077df4", md5("192.0.2.x"))
    hashed = {
        "a": md5(""),
        "list": [md5("x"), None, [md5("y")]],
        "n": None,
        "object": {"name": md5("n"), "id": None, "active": True, "left": None},
        "in": [{"deep": md5("z")}],
        "rows": [{"n": 1.5, "v": md5("w")}],
    }
    assert [one["data"] for one in json.loads(event["contexts"])["data"]] == [data | hashed, data, md5("{bare")]
    assert event["contexts"].count("1.50") == 3

    put("pii_enrichment_config", {"pii": [{"pojo": {"field": "user_id"}}], "strategy": MD5}, anonymousOnly=True)
    enrich = enricher()
    assert [enrich(post({"uid": "ann"}, headers=h))[0]["user_id"] for h in ([], ["SP-Anonymous: *"])] == [
        "ann",
        md5("ann"),
    ]


def test_a_number_that_a_script_adds_is_masked_and_makes_no_bad_row(put, enricher, tmp_path):
    put_schema(tmp_path, "a/b", {"properties": {"id": {"type": "integer"}}})
    script = 'function process() { return [{schema: "iglu:a/b/jsonschema/1-0-0", data: {id: 4155552671}}]; }'
    put("javascript_script_config", {"script": in_base64(script)})
    rule = {"field": "derived_contexts", "schemaCriterion": "iglu:a/b/jsonschema/1-*-*", "jsonPath": "$.id"}
    put("pii_enrichment_config", {"pii": [{"json": rule}], "strategy": MD5})
    (event,) = enricher(schemas_path=".")(post({"url": "https://shop.test/?id=4155552671"}))
    assert (derived(event), event["page_urlquery"]) == ([{"id": None}], f"id={md5(4155552671)}")


@pytest.mark.parametrize(
    ("path", "sent", "hashed"), [("$.a[0]", {"0": "ann"}, {"0": md5("ann")}), ("$.a[0:2]", "ann", md5("ann"))]
)
def test_odd_matches_of_a_superseded_schema_are_hashed(put, enricher, tmp_path, path, sent, hashed):
    put_schema(tmp_path, "a/b", {"$supersededBy": "1-0-1"})
    put_schema(tmp_path, "a/b", {}, "1-0-1")
    rule = {"field": "contexts", "schemaCriterion": "iglu:a/b/jsonschema/1-0-0", "jsonPath": path}
    put("pii_enrichment_config", {"pii": [{"json": rule}], "strategy": MD5})
    (event,) = enricher(schemas_path=".")(post({"co": wrap([entity("a/b", {"a": sent})])}))
    assert event["contexts"] == wrap([entity("a/b", {"a": hashed}, "1-0-1")]).replace(
        "contexts/jsonschema/1-0-0", "contexts/jsonschema/1-0-1"
    )


def test_scripts_run_in_order_before_masking_and_are_validated_after(put, enricher):
    first = """function process(event, params, headers) {
        const app = event.getApp_id();
        event.setUser_id(`${event.getUser_ipaddress()}\t${headers.get(0)} ${params.word}`);
        if (app === "drop") event.drop();
        if (app === "throw") throw "no bots";
        while (app === "loop");
        if (app === "long") event.setSe_label("x".repeat(5000));
        return [{schema: "iglu:com.acme/product/jsonschema/1-0-0", data: {sku: app === "invalid" ? 5 : "A"}}];
    }"""
    second = """function process(event) {
        event.eraseDerived_contexts();
        return JSON.parse(event.getDerived_contexts())?.data.reverse();
    }"""
    put("ua_parser_config", {})
    put("javascript_script_config", {"script": in_base64(second)}, "b")
    put("javascript_script_config", {"script": in_base64(first), "config": {"word": "é"}}, "a")
    put("anon_ip", {"anonOctets": 1})
    items = [
        {"ua": FIREFOX},
        {"aid": "drop", "p": "bad"},
        *({"aid": app} for app in ("throw", "loop", "invalid", "long")),
    ]
    good, dropped, thrown, looped, *invalid = enricher(script_timeout_sec=1, copies=False)(
        post(*items, headers=["X: é\t1"])
    )
    assert (good["user_id"], good["user_ipaddress"], dropped) == ("192.0.2.7    X: é    1 é", "192.0.2.x", FILTERED)
    assert [next(iter(data)) for data in derived(good)] == ["useragentFamily", "sku"]
    assert thrown.messages[0]["message"] == {"error": "Error during execution of JavaScript function: [no bots]"}
    assert (thrown["payload"]["enriched"]["user_id"], looped["kind"]) == (good["user_id"], "enrichment_failures")
    assert [row.reports for row in invalid] == [[("$.sku", "type")], [("se_label", "atomic_field_length_exceeded")]]


def test_a_script_replaces_the_derived_entities_which_are_then_validated(put, enricher):
    script = """function process(event) {
        const derived = JSON.parse(event.getDerived_contexts());
        derived.data = derived.data.filter((one) => one.data.name !== "session");
        if (event.getApp_id()) derived.data.push({schema: "iglu:com.acme/product/jsonschema/1-0-0", data: {sku: 5}});
        event.setDerived_contexts(JSON.stringify(derived));
    }"""
    put("cookie_extractor_config", {"cookies": ["session", "theme"]})
    put("javascript_script_config", {"script": in_base64(script)})
    good, invalid = enricher()(post({}, {"aid": "bad"}, headers=["Cookie: session=secret; theme=dark"]))
    assert (derived(good), invalid.reports) == ([{"name": "theme", "value": "dark"}], [("$.sku", "type")])


def test_hocon(enricher, tmp_path, monkeypatch):
    (tmp_path / "enrichments").mkdir()
    monkeypatch.setenv("END", "r")
    text = f"""\ufeff# Hashes the user
        schema: "iglu:{SP}.enrichments/pii_enrichment_config/jsonschema/2-0-0"
        data {{ // on
          enabled = true
          parameters.pii = [{{"pojo": {{"field": "user_id"}}}},]
          parameters.strategy.pseudonymize {{ hashFunction: MD5, salt: "p\\u0065ppe"${{END}} }}
        }}"""
    (tmp_path / "enrichments" / "PII.JSON").write_text(text.replace("\n", "\r\n"))
    assert enricher()(post({"uid": "ann"}))[0]["user_id"] == md5("ann")
    monkeypatch.delenv("END")
    with pytest.raises(InvalidConfigError, match=r"PII\.JSON: the variable END is not set"):
        enricher()


@pytest.mark.parametrize(
    ("name", "parameters", "said"),
    [
        ("weather_enrichment_config", {}, 'extra.json enables "weather_enrichment_config", which is not provided'),
        ("pii_enrichment_config", {"pii": [], "strategy": {"pseudonymize": {"hashFunction": "MD5"}}}, "needs a salt"),
        ("anon_ip", {"anonOctets": 1}, 'both enable "anon_ip"'),
        ("cookie_extractor_config", {"cookie": []}, "unknown field `cookie`"),
        (
            "pii_enrichment_config",
            {"pii": [], "strategy": {"pseudonymize": {"hashFunction": "MD2", "salt": "s3cret"}}},
            "MD2",
        ),
        ("ip_lookups", {"geo": {"uri": ".", "database": "absent"}}, "cannot read absent"),
        ("ip_lookups", {"geo": {"uri": ".", "database": "config.hcl"}}, "not a file of the right kind"),
        ("javascript_script_config", {"script": in_base64("function (")}, "extra.json:1: "),
    ],
)
def test_mistakes_stop_the_start(put, enricher, name, parameters, said):
    put("anon_ip", {"anonOctets": 1})
    put("sql_query_enrichment_config", {}, enabled=False)
    enricher()
    put(name, parameters, "extra")
    with pytest.raises(InvalidConfigError, match=said) as caught:
        enricher()
    assert "s3cret" not in str(caught.value)


def test_validate_names_every_enrichment_that_cannot_run(put, daemon):
    hints = {
        "weather_enrichment_config": " (Snowplow has withdrawn it)",
        "event_spec_enrichment_config": " (its rules come from Snowplow's paid console)",
        "pii_enrichment": ' (did you mean "pii_enrichment_config"?)',
        "referrer_parser": ' (did you mean "referer_parser"?)',
    }
    for name in hints:
        put(name, {})
    config = chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS, enrichments_path="enrichments"))
    done = daemon.run(config, b"", "validate")
    assert done.status == 1
    assert dict(re.findall(r'enables "(\w+)", which is not provided([^;\n]*)', done.stderr)) == hints
