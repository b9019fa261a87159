import contextlib
import json
import subprocess

import pytest

from tests.support.command import ROOT, block, chain, free_port, read_lines, route, step, wait_until
from tests.support.dev import Dev
from tests.support.events import columns_of, entity, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, SP, in_base64, put_schema

pytestmark = pytest.mark.slow

PRODUCT, BAD_PRODUCT = entity("com.acme/product", {"sku": "A"}), entity("com.acme/product", {"sku": 5})
USER = entity("com.acme/user", {"email": "ann@example.com"})
FAILURES = "contexts_com_snowplowanalytics_snowplow_failure_1"


def test_micros_api(daemon):
    dev = Dev(daemon, "--schemas", f"{EXAMPLE_SCHEMAS}/schemas")
    cx = in_base64(wrap([PRODUCT]))
    dev.track(
        {"aid": "Shop", "cx": cx, "dtm": "1767323045000"}, {"co": wrap([BAD_PRODUCT])}, {"e": "se", "se_va": "2.5"}
    )
    dev.ask("/com.unknown/v1?a=b+c")
    assert dev.micro("all") == dev.micro("all", {}) == {"total": 4, "good": 2, "bad": 2}

    struct, view = dev.micro("good?limit=1")
    assert (view["eventType"], view["schema"], view["contexts"]) == (
        "page_view",
        f"iglu:{SP}/page_view/jsonschema/1-0-0",
        [PRODUCT["schema"]],
    )
    assert (len(view["event"]), view["event"]["contexts"], view["incomplete"]) == (
        131,
        entity(f"{SP}/contexts", [PRODUCT]),
        False,
    )
    assert (view["event"]["dvce_created_tstamp"], view["event"]["refr_dvce_tstamp"]) == ("2026-01-02T03:04:05Z", None)
    assert [struct["event"][key] for key in ("se_value", "contexts", "unstruct_event")] == [2.5, {}, None]
    assert (view["rawEvent"]["api"], view["rawEvent"]["parameters"]["cx"]) == ({"vendor": SP, "version": "tp2"}, cx)
    assert (view["rawEvent"]["context"]["ipAddress"], view["rawEvent"]["source"]["hostname"]) == ("127.0.0.1",) * 2
    for wanted in ({"event_type": "page_view"}, {"contexts": [PRODUCT["schema"]]}, {"schema": view["schema"]}):
        assert dev.micro("good", wanted) == [view]
    assert dev.micro("good", {"limit": 1}) == [struct]

    request, event = dev.micro("bad")
    assert (request["rawEvent"], request["collectorPayload"]["querystring"]) == (None, ["a=b c"])
    assert (event["errors"][0], "schema_violations" in json.loads(event["errors"][1])["schema"]) == (
        "Error while validating the event.",
        True,
    )
    assert dev.micro("bad", {"vendor": "com.unknown"}) == [request]

    events = dev.micro("events")
    assert [FAILURES in one for one in events] == [False, True, False]
    assert events[2]["contexts_com_acme_product_1"] == [{"_schema_version": "1-0-0", "sku": "A"}]

    def page(**query):
        return dev.micro("events", {"page": 1, "pageSize": 10, "filters": []} | query)

    assert page(page=2, pageSize=2) == {"events": events[2:], "totalPages": 2, "totalItems": 3}
    assert page(validEvents=False)["events"] == [events[1]]
    assert page(sorting={"column": "event", "desc": False}, validEvents=True)["events"] == [events[2], events[0]]
    for one in ({"values": ["SHOP", ""]}, {"value": "ho"}):
        assert page(filters=[{"column": "app_id"} | one, {"column": "contexts_x_1", "values": ["y"]}])["events"] == [
            events[2]
        ]
    assert page(timeRange={"end": events[0]["collector_tstamp"]}) == {"events": [], "totalPages": 1, "totalItems": 0}
    bucket = {"start": "2000-01-01T00:00:00Z", "end": "2100-01-01T00:00:00Z"}
    assert dev.micro("timeline", {"buckets": [bucket]}) == {
        "points": [{"validEvents": 2, "failedEvents": 1, "bucket": bucket}]
    }
    assert {"app_id", "contexts_com_acme_product_1", "contexts_com_acme_product_1.sku"} < set(dev.micro("columns"))
    assert dev.micro("columnStats", {"columns": ["app_id", "etl_tstamp"]}) == {
        "app_id": {"sortable": True, "filterable": True, "values": ["Shop"]},
        "etl_tstamp": {"sortable": True, "filterable": False, "values": None},
    }

    assert "sku" in dev.micro("iglu/com.acme/product/jsonschema/1-0-0")["properties"]
    unknown = [dev.ask(f"/micro/{path}") for path in ("iglu/com.acme/x/jsonschema/1-0-0", "iglu/a/b/jsonschema/1", "x")]
    wrong = [
        dev.ask("/micro/good", method=method, data=data)
        for method, data in (("OPTIONS", ""), ("POST", "{"), ("POST", "[]"))
    ]
    assert [one.status_code for one in unknown + wrong] == [404, 404, 404, 404, 400, 422]
    assert dev.micro("all")["total"] == 4  # none of these was tracked
    assert dev.micro("reset") == {"total": 0, "good": 0, "bad": 0}
    assert f"app_id:Shop type:page_view ({view['schema']})" in dev.process.log()
    dev.process.terminate()
    assert daemon.finish(dev.process).status == 0


def test_reasons_are_sentences(daemon):
    put_schema(daemon.folder, "com.shop/broken", {"type": 5})
    put_schema(daemon.folder, "com.shop/item", {"properties": {"sku": {"maxLength": 1}}, "required": ["id"]})
    dev = Dev(daemon, "--schemas", ".")
    contexts = [entity("com.shop/item", {"sku": "AB"}), entity("com.shop/absent", {}), entity("com.shop/broken", {})]
    dev.track(
        *({"co": wrap([one])} for one in contexts),
        {"co": "{"},
        {"vid": "x"},
        {"aid": "a" * 256},
        {"e": "ad"},
        {"no": "1"},
    )
    said = [dev.micro(f"ui/event/{number}")["reasons"] for number in range(1, 9)]
    assert sorted(said[0]) == [
        'The data breaks the rule "required" of iglu:com.shop/item/jsonschema/1-0-0: "id" is a required property.',
        'The field sku breaks the rule "maxLength" of iglu:com.shop/item/jsonschema/1-0-0: '
        "the value is longer than 1 character.",
    ]
    starts = [
        "The schema iglu:com.shop/absent/jsonschema/1-0-0 was not found",
        "The schema iglu:com.shop/broken/jsonschema/1-0-0 has a mistake at $.type",
        "The contexts is not valid JSON",
        "The parameter vid is not a whole number.",
        "The column app_id is longer than 255 characters.",
        "Enrichment failed. There is a problem with event",
        'The field [0].no breaks the rule "additionalProperties"',
    ]
    assert [reason[: len(start)] for (reason,), start in zip(said[1:], starts, strict=True)] == starts


def test_edits_apply_at_once_and_a_broken_one_is_reported(daemon):
    (folder := daemon.folder / "enrichments").mkdir()
    (daemon.folder / "mine").mkdir()
    dev = Dev(daemon, "--schemas", "mine", "--enrichments", "enrichments", "--output-tsv")
    dev.track({"co": wrap([PRODUCT])})
    (daemon.folder / "schemas").symlink_to("mine")
    put_schema(daemon.folder, "com.acme/product", {})
    (folder / "label.js").write_text('function process(event) { event.setApp_id("scripted"); }')
    dev.track({"co": wrap([PRODUCT])})
    (folder / "label.js").write_text("function (")
    dev.track({})
    assert [columns_of(line).get("app_id") for line in read_lines(dev.process.out)] == [None, "scripted", "scripted"]
    assert dev.micro("all") == {"total": 3, "good": 2, "bad": 1}
    (problem,) = dev.micro("ui/state")["problems"]
    assert ("enrichments/label.js:1" in problem, "snowbridge-dev" in problem) == (True, False)


def test_a_request_past_a_limit_says_which(daemon):
    dev = Dev(daemon)
    dev.track(*({"co": wrap([entity(f"com.shop/n{number}", {})])} for number in range(102)))
    assert dev.micro("ui/event/1")["reasons"] == [
        "A message may name 100 unknown schemas. This stands for the whole request."
    ]


def test_a_script_that_loops_fails_its_event(daemon):
    (daemon.folder / "scripts").mkdir()
    (daemon.folder / "scripts" / "loop.js").write_text("function process(event) { while (true); }")
    dev = Dev(daemon, "--enrichments", "scripts")
    dev.track({})
    wait_until(lambda: "deadline exceeded" in dev.process.log(), 90)


def test_events_with_many_objects_count_for_their_memory(daemon):
    put_schema(daemon.folder, "com.shop/table", {})
    dev = Dev(daemon, "--schemas", ".")
    for _ in range(12):
        assert dev.track({"co": wrap([entity("com.shop/table", {"rows": [{}] * 100_000})])}) == 200
    assert (5 < dev.micro("all")["good"] < 12, "oldest events are forgotten" in dev.process.log()) == (True, True)


def test_a_closed_stdout_ends_it_quietly(daemon):
    dev = Dev(daemon, "--output-tsv", stdout=subprocess.PIPE)
    dev.process.stdout.close()
    with contextlib.suppress(OSError):
        dev.track({})
    assert (dev.process.wait(40), "Error" in dev.process.log()) == (1, False)


def test_registries_and_a_destination(daemon, receiver):
    (daemon.folder / "iglu.json").write_text(
        json.dumps(entity("com.snowplowanalytics.iglu/resolver-config", {"cacheSize": 0, "repositories": []}, "1-0-3"))
    )
    receiver.answer = lambda request: (200, b"{}")
    variables = {"MICRO_IGLU_REGISTRY_URL": receiver.url, "MICRO_IGLU_API_KEY": "k3y"}
    options = ["-i", "iglu.json", "-j", "-d", f"{receiver.url}/sink", "--no-storage"]
    dev = Dev(daemon, *options, offline=False, env=variables)
    assert (dev.track({"co": wrap([PRODUCT])}), dev.ask("/micro/all").status_code) == (200, 404)
    schema, posted = receiver.requests
    assert (schema.headers["apikey"], json.loads(posted.body)["contexts_com_acme_product_1"][0]["sku"]) == ("k3y", "A")
    receiver.answer = lambda request: 503
    assert dev.track({"co": wrap([USER])}) == 503
    assert "start dev with --offline" in dev.process.log()

    receiver.requests.clear()
    assert (Dev(daemon, env=variables).track({"co": wrap([PRODUCT])}), receiver.requests) == (200, [])


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:9090"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"User-Agent": "Mozilla/5.0", "Accept-Language": "en"},
    ],
)
def test_another_site_cannot_reset(daemon, headers):
    dev = Dev(daemon, "--allow-host", "micro.internal")
    dev.track({})
    assert (dev.ask("/micro/reset", headers=headers).status_code, dev.micro("all")["total"]) == (403, 1)
    for allowed in (
        {"Host": "micro:9090"},
        {"Host": "micro.internal"},
        {"Host": "[::1]:1"},
        {"User-Agent": "Mozilla/5.0"},
    ):
        response = dev.ask("/micro/reset", headers=allowed)
        assert (response.status_code, "Access-Control-Allow-Origin" in response.headers) == (200, False)


def test_a_configs_steps_and_routes(daemon):
    dev = Dev(daemon, "--schemas", EXAMPLE_SCHEMAS, "--config", ROOT / "examples" / "collector" / "routes.hcl")
    dev.track({"co": wrap([USER]), "url": "https://shop.test/"}, {"e": "se"})
    view, struct = (dev.micro(f"ui/event/{number}")["trace"] for number in (1, 2))
    ((derived_id, change),) = [one["changes"] for one in view["steps"]]
    assert derived_id["field"] == "event_id"
    assert (change["field"], change["before"]) == ("com.acme.user.email", ["ann@example.com"])
    ads, lake = view["routes"]
    assert f'"user":"{change["after"][0]}"' in ads["messages"][0]["text"]
    fields = {one["field"]: (one["sort"], *one["personal"]) for one in lake["messages"][0]["fields"]}
    assert [
        fields[name] for name in ("user_ipaddress", "network_userid", "page_url", "com.acme.user.email", "event")
    ] == [
        ("personal", "IP"),
        ("personal", "identifier"),
        ("not_judged",),
        ("masked",),
        ("safe",),
    ]
    # The script has renamed the digest, and has dropped identifiers whose copies nobody looked for.
    assert {one["field"]: one["sort"] for one in ads["messages"][0]["fields"]}["user"] == "masked"
    assert (ads["messages"][0]["unfollowed"] > 0, lake["messages"][0]["unfollowed"]) == (True, 0)
    assert ([one["filtered"] for one in struct["routes"][0]["steps"]], struct["routes"][0]["messages"]) == ([1], [])
    assert not (daemon.folder / "events.tsv").exists()


def test_a_configs_own_enrich_is_used_and_nothing_else_is_touched(daemon, receiver):
    def write(program):
        steps = chain(
            step("base64Decode"),
            step("enrich", schemas_path=EXAMPLE_SCHEMAS),
            step("jq", snowplow_mode=True, jq_command=program),
        )
        ends = block("source", "collector", f'url = "127.0.0.1:{free_port()}"') + 'buffer { path = "spool" }\n'
        ends += (
            route("a", block("target", "http", f'url = "{receiver.url}"'))
            + 'failed_events_target {\n use "stdout" {}\n}\n'
        )
        (daemon.folder / "own.hcl").write_text(steps + ends)

    write("{app_id}")
    dev = Dev(daemon, "--config", "own.hcl")
    dev.track({"co": wrap([PRODUCT]), "aid": "good"}, {"vid": "x", "aid": "bad"})
    written = [dev.micro(f"ui/event/{number}")["trace"]["routes"] for number in (1, 2)]
    assert [(one["name"], one["messages"][0]["fields"][0]["values"]) for (one,) in written] == [
        ("a", ["good"]),
        ("failed_events", ["bad"]),
    ]
    write("error")
    wait_until(lambda: dev.micro("ui/state")["files"])
    assert dev.micro("ui/event/1")["trace"]["steps"][0]["errors"]
    assert (receiver.requests, (daemon.folder / "spool").exists(), dev.process.out.read_bytes()) == ([], False, b"")
