"""`try` claims only what it checked."""

import base64
import hashlib
import json

import pytest

from tests.support.command import block, chain, route, step
from tests.support.events import entity, line, wrap
from tests.support.payloads import SP, post, put_enrichment, put_schema

ANN, USER = "ann@example.com", "cust-884213"
UUID = "5d2c1a9e-7b34-4c56-9a01-3f8e6d7c2b10"
REDACT, HASH = {"strategy": "redact"}, {"strategy": "hash", "salt": "a salt of over sixteen bytes"}


def rules(fields, drop=None, **options):
    return step("opensnowcat", filters={"transform": {"fields": fields}, "drop": drop or {}}, **options)


def jq(program):
    return step("jq", jq_command=program, snowplow_mode=True)


def sort_of(report, name):
    (sort,) = [sort for sort, names in report["fields"].items() if name in names]
    return sort


@pytest.fixture
def try_(daemon):
    def run(config, lines, *arguments):
        done = daemon.run(config, b"\n".join(lines), "try", "-", *arguments)
        assert done.stdout, done.stderr
        return json.loads(done.stdout) | {"status": done.status} if "--json" in arguments else done.stdout.decode()

    return run


@pytest.mark.parametrize("output_format", ["tsv", "json", "enriched_json"])
def test_each_field_has_one_sort_in_any_format(try_, output_format):
    event = line(
        app_id="shop",
        user_id=USER,
        user_ipaddress="192.0.2.7",
        domain_userid=UUID,
        page_title="Hello Ann",
        se_label=f"to {ANN}",
        contexts=[
            entity("com.acme/userInfo", {"firstName": "Ann", "lastName": "Lee", "mood": "fine", "isNew": True}),
            entity("com.acme/input", {"name": "password", "value": "hunter2"}),
            entity(f"{SP}/client_session", {"userId": USER}),
        ],
    )
    masks = {"user_id": HASH, "user_ipaddress": {"strategy": "anonymize_ip"}, "com_acme_user_info.lastName": HASH}
    report = try_(chain(rules(masks, output_format=output_format)), [event], "--json")
    assert (report["status"], report["fields"]) == (
        1,
        {
            "personal": ["com.acme.input.value", "com.acme.userInfo.firstName", "domain_userid", "se_label"],
            "not_judged": ["com.acme.input.name", "com.acme.userInfo.mood", "page_title"],
            "masked": ["com.acme.userInfo.lastName", f"{SP}.client_session.userId", "user_id", "user_ipaddress"],
            "safe": ["app_id", "com.acme.userInfo.isNew"],
        },
    )
    assert [(one["field"], one["masked"], one["count"]) for one in report["changed_as_copies"]] == [
        (f"{SP}.client_session.userId", "user_id", 1)
    ]


def test_the_text_names_what_needs_a_look_and_counts_the_rest(try_):
    event = line(app_id="a", user_id=USER, geo_zipcode="10115", contexts=[entity("a/b", {"x": "y", "z": "y"})])
    config = chain(rules({"user_id": REDACT}))
    text = try_(config, [event])
    for said in ("geo_zipcode: location in 1", "a.b.{x, z}", "1 personal, 2 not judged, 1 masked, 1 known to be safe"):
        assert said in text
    assert "app_id" not in text
    allowed = try_(config, [event], "--json", "--allow", "geo_zipcode")
    assert (allowed["status"], allowed["personal_data"], allowed["fields"]["personal"]) == (0, [], ["geo_zipcode"])
    assert try_("", [event], "--json")["status"] == 0


@pytest.mark.parametrize(
    ("field", "rule"),
    [
        ("user_ipaddress", {"strategy": "anonymize_ip", "anon_octets": 0}),
        ("com.acme.user_info.firstName", REDACT | {"optional": True}),
        ("com.acme.userInfo.firstName.first", REDACT | {"optional": True}),
    ],
)
def test_a_rule_that_hides_nothing_does_not_count(try_, field, rule):
    event = line(user_ipaddress="192.0.2.7", contexts=[entity("com.acme/userInfo", {"firstName": "Ann"})])
    assert try_(chain(rules({field: rule})), [event], "--json")["fields"]["masked"] == []


def test_what_a_script_makes_of_personal_values(try_):
    digest = hashlib.sha256(b"hashed by the tracker").hexdigest()
    program = """{
        who: .domain_userid, loud: (.domain_userid | ascii_upcase), joined: (.domain_userid | gsub("-"; "")),
        app_id: .geo_city, north: .geo_latitude, inner: {user_id: .user_fingerprint}, page_url: .page_url,
        geo_city: (.geo_city + "!"), alias: .user_id, user_id: .user_id, mkt_clickid: (.page_url | .[3:]),
        session_id: (.page_title | .[3:] | ascii_upcase)}"""
    columns = {"geo_city": "Bonn", "geo_latitude": "50.730", "page_url": "/p/48213", "page_title": f"is {digest[1:]}"}
    event = line(user_id=USER, domain_userid=UUID, user_fingerprint=digest, **columns)
    report = try_(chain(rules({"user_id": HASH}), jq(program)), [event], "--json")
    assert report["fields"] == {
        "personal": ["app_id", "inner.user_id", "joined", "loud", "north", "who"],
        "not_judged": ["geo_city", "mkt_clickid", "page_url", "session_id"],
        "masked": ["alias", "user_id"],
        "safe": [],
    }


def test_a_script_can_put_a_personal_value_into_a_masked_field(try_):
    config = chain(rules({"user_id": HASH}), jq("{user_id: .geo_city}"))
    assert try_(config, [line(user_id=USER, geo_city="Bonn")], "--json")["fields"]["personal"] == ["user_id"]


def test_new_digits_are_a_pseudonym_only_where_a_rule_could_have_made_them(try_):
    event = line(user_id=USER, contexts=[entity("a/b", {"customerId": USER, "memberId": "48213"})])
    report = try_(chain(rules({"user_id": REDACT | {"redact_value": "73310"}})), [event], "--json")
    assert (sort_of(report, "a.b.customerId"), sort_of(report, "a.b.memberId")) == ("masked", "personal")
    assert try_(chain(jq("{user_id: 73310}")), [event], "--json")["fields"]["not_judged"] == ["user_id"]


def test_a_finding_inside_a_text_is_masked_only_if_it_is_new(try_):
    card = "4111111111111111"
    config = chain(rules({"user_id": REDACT | {"redact_value": card}}))
    assert sort_of(try_(config, [line(user_id=USER, page_url=f"/?u={USER}")], "--json"), "page_url") == "not_judged"
    assert sort_of(try_(config, [line(user_id=USER, page_url=f"/?u=%20{card}")], "--json"), "page_url") == "personal"
    masked = line(user_id=USER, page_url=f"/?to={'ab' * 16}%40pseudonym.invalid")
    assert sort_of(try_(config, [masked], "--json"), "page_url") == "not_judged"


def test_a_key_made_of_a_personal_field_and_a_sample_in_json(try_):
    keyed = chain(step("spEnrichedSetPk", atomic_field="geo_city"))
    assert try_(keyed, [line(app_id="a", geo_city="Bonn")], "--json")["fields"]["personal"] == [
        "(partition key)",
        "geo_city",
    ]
    key = "unstruct_event_com_snowplowanalytics_snowplow_submit_form_1"
    sample = json.dumps({key: {"elements": [{"name": "q1", "value": "Ann"}]}}).encode()
    report = try_(chain(step("scrub", detect={"email": "redact"})), [sample], "--json")
    assert (report["status"], report["fields"]["personal"]) == (1, [f"{key}.elements.value"])


@pytest.mark.slow
@pytest.mark.parametrize("anonymous_only", [False, True])
def test_a_config_that_starts_with_enrich(try_, daemon, anonymous_only):
    put_schema(daemon.folder / "iglu", "a/b", {})
    strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": "s"}}
    parameters = {"pii": [{"pojo": {"field": "user_id"}, "optional": True}], "strategy": strategy}
    put_enrichment(daemon.folder / "more", "pii_enrichment_config", parameters, anonymousOnly=anonymous_only)
    hidden = base64.b64encode(wrap([entity("a/b", {"customerId": USER, "deviceId": UUID})]).encode()).decode()
    sample = [base64.b64encode(post({"uid": USER, "cx": hidden}))]
    config = chain(step("enrich", schemas_path="iglu", enrichments_path="more"), step("spEnrichedToJson"))
    report = try_(config, sample, "--json", "--base64")
    hashed = "personal" if anonymous_only else "masked"
    assert [sort_of(report, name) for name in ("user_id", "a.b.customerId", "a.b.deviceId")] == [
        hashed,
        hashed,
        "personal",
    ]
    assert report["not_followed"] == ({} if anonymous_only else {"user_id": 1})
    assert [one["field"] for one in report["changed_as_copies"]] == ([] if anonymous_only else ["a.b.customerId"])


def test_values_that_cannot_be_followed_are_counted(try_):
    events = [line(user_id=user, geo_latitude="50.73", domain_userid=UUID) for user in ("u", "administrator", USER)]
    masks = rules({"user_id": REDACT, "geo_latitude": REDACT})
    assert try_(chain(masks), events, "--json")["not_followed"] == {"geo_latitude": 3, "user_id": 2}
    text = try_(chain(masks, jq("{user_id}")), events)
    assert "8 masked values could not be followed" in text
    assert ("domain_userid (3)" in text, "no masked value survives" in text) == (True, False)


def context_filter(path, action="drop", **more):
    options = {"context_full_name": "contexts_a_b_1", "custom_field_path": path, "filter_action": action}
    return step("spEnrichedFilterContext", regex="never|^$" if action == "keep" else "never", **options, **more)


def unstruct_filter(name):
    options = {"unstruct_event_name": name, "custom_field_path": "id", "regex": "never", "filter_action": "drop"}
    return step("spEnrichedFilterUnstructEvent", **options)


@pytest.mark.parametrize(
    ("filter_", "blind_to"),
    [
        (rules({}, drop={"se_label": {"contains": ["never"]}}), "se_label"),
        (rules({}, drop={"se_label": {"contains": ["never"], "optional": True}}), None),
        (rules({}, drop={"app_id": {"contains": ["never"]}}), None),
        (step("spEnrichedFilter", atomic_field="se_value", regex="never", filter_action="drop"), "se_value"),
        (step("spEnrichedFilter", atomic_field="app_id", regex="never", filter_action="keep"), None),
        (context_filter("lines[0].sku"), None),
        (context_filter("lines[0].SKU", "keep"), "contexts_a_b_1.lines[0].SKU"),
        (context_filter("lines[1].sku", optional=True), None),
        (unstruct_filter("click"), None),
        (unstruct_filter("clik"), "clik.id"),
        (step("suppress", fields=["user_id", "app_id"], list="people"), "user_id"),
        (step("suppress", fields=["app_id"], list="people"), None),
    ],
    ids=lambda value: value if value and "\n" not in value else "",
)
def test_a_filter_whose_field_never_had_a_value_is_status_1(try_, daemon, filter_, blind_to):
    (daemon.folder / "people").write_text("nobody\n")
    entities = {"contexts": [entity("a/b", {"lines": [{"sku": "A"}]})], "unstruct_event": entity("a/click", {"id": 0})}
    events = [line(app_id="a", event_name="click", event_version="1-0-0", **entities)]
    config = chain(step("spEnrichedToJson"), filter_)
    report = try_(config, events, "--json")
    blind = [rule["field"] for rule in report["unmatched_rules"] if not rule["field_occurs"]]
    assert (report["status"], blind) == ((1, [blind_to]) if blind_to else (0, []))
    if blind_to:
        assert try_(config, events, "--json", "--allow", blind_to)["status"] == 0


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_a_pipe_gets_raw_values_only_if_asked(try_, form):
    script = 'function main(x) { if (x.Data.app_id == "bad") throw x.Data.page_title; return x }'
    config = chain(rules({"se_label": REDACT}), step("js", script=script, snowplow_mode=True))
    config += block("target", "http", 'url = "http://127.0.0.1:1"')
    keys = {"zq-48213": 1, "zq@example.com": 1, "zqcity": 1}
    good = line(se_label="zq-old", page_title="zq-sent", geo_city="Zqcity", contexts=[entity("a/b", keys)])
    events = [good, line(app_id="bad", page_title="zq-thrown")]
    for arguments in ((), ("--show", "0")):
        assert "zq" not in str(try_(config, events, *form, *arguments)).lower()
    asked = str(try_(config, events, *form, "--show", "1"))
    assert [text in asked for text in ("zq-old", "zq-sent", "zq-thrown", "zq-48213")] == [True] * 4


@pytest.mark.slow
def test_a_pipe_gets_no_bad_rows_cause(try_, daemon):
    put_schema(daemon.folder / "iglu", "a/b", {})
    report = try_(
        chain(step("enrich", schemas_path="iglu")), [base64.b64encode(post({"vid": "zq"}))], "--json", "--base64"
    )
    assert [failure["cause"] for failure in report["failures"]] == ["<hidden>"]


@pytest.mark.parametrize("output_format", ["tsv", "json"])
def test_a_rule_that_breaks_a_schema_or_a_limit(try_, daemon, output_format):
    short = {"maxLength": 8}
    put_schema(daemon.folder / "iglu", "a/b", {"properties": {"ids": {"items": {"format": "uuid"}}, "old": short}})
    entities = [entity("a/b", {"ids": [UUID], "old": "too long before"}), entity("a/unknown", {"id": "x"})]
    masks = dict.fromkeys(["a.b.ids", "a.b.old", "a.unknown.id", "geo_zipcode", "user_id"], HASH)
    config, events = (
        chain(rules(masks, output_format=output_format)),
        [line(user_id="u", geo_zipcode="1", contexts=entities)],
    )
    report = try_(config, events, "--json", "--schemas", "iglu/schemas")
    faults = [(one["schema"], one["path"], one["keyword"]) for one in report["made_invalid"]]
    assert faults == [(entities[0]["schema"], "$.ids", "format"), (None, "geo_zipcode", "maxLength")]
    assert (report["status"], report["unchecked_schemas"]) == (0, [entities[1]["schema"]])
    assert "entities of 2 schemas that try could not check" in try_(config, events)
    known = chain(rules({"a.b.ids": HASH}, output_format=output_format, schemas_path="iglu"))
    assert "iglu:a/b/jsonschema/1-0-0: $.ids breaks format in 1 message" in try_(known, events)


@pytest.mark.slow
def test_a_route_of_failed_events_counts_only_those(try_, daemon):
    put_schema(daemon.folder / "iglu", "a/b", {})
    shared = chain(step("enrich", schemas_path="iglu"), rules({"se_label": REDACT}))
    own = step("spEnrichedFilter", atomic_field="app_id", regex="qa", filter_action="drop")
    failed = f'failed_events_target {{\n use "stdout" {{}}\n{chain(own)}}}\n'
    items = {"vid": "x", "aid": "a"}, {"vid": "x", "aid": "qa"}, {"e": "se", "se_la": "l", "aid": "qa"}, {}, {}
    config = shared + route("good", block("target", "stdout")) + failed
    report = try_(config, [base64.b64encode(post(*items))], "--json", "--base64")["routes"]["failed_events"]
    assert [(one["given"], one["kept"], one["filtered"]) for one in report["steps"]] == [
        (1, 2, 0),
        (2, 2, 0),
        (2, 1, 1),
    ]
    assert (report["kept"], report["filtered"], report["unmatched_rules"]) == (1, 1, [])


def test_a_step_or_a_target_that_fails_every_message_is_status_1(try_):
    def status(config, *lines):
        return try_(config, lines, "--json")["status"]

    scrub, event = step("scrub", detect={"email": "redact"}), line(app_id="shop")
    assert [status(chain(scrub), *lines) for lines in ([b"junk"], [b"junk", event])] == [1, 0]
    no_tests = step("spEnrichedFilter", atomic_field="app_id", regex="qa", filter_action="drop")
    assert status(chain(no_tests), line(app_id="qa"), b"junk") == 0
    assert status(chain(no_tests, jq("error")), line(app_id="qa"), event) == 1
    too_small = block("target", "file", 'path = "out"\nbatching { max_message_bytes = 1 }')
    assert (status(too_small, event), "Nothing would be delivered" in try_(too_small, [event])) == (1, True)
