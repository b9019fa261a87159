import hashlib
import json

import pytest

from tests.support.command import DATA_ONLY, FAILURE_FILE, HASHING, block, chain, hcl, read_lines, route, step
from tests.support.enrichments import as_lines, derived_entities, enrich_steps, put_currency, run_enrich
from tests.support.events import assert_matches_schema, columns_of, entity, wrap
from tests.support.payloads import SP, in_base64, post, put_enrichment, put_schema

TOO_LONG = entity("com.shop/item", {"sku": "ann@example.com"})


def failed_events_target(more=""):
    return f'failed_events_target {{\n use "file" {{ path = "failed.tsv" }}\n{more}}}\n'


def failed_events(daemon):
    events = list(map(columns_of, read_lines(daemon.folder / "failed.tsv")))
    for event in events:
        failures = [one for one in derived_entities(event) if "/failure/" in one["schema"]]
        list(map(assert_matches_schema, failures))
        event["failures"] = [one["data"] for one in failures]
    return events


@pytest.fixture(autouse=True)
def _schemas(daemon):
    schema = {"properties": {"sku": {"maxLength": 8}, "by": {"additionalProperties": {"type": "integer"}}}}
    put_schema(daemon.folder / "iglu", "com.shop/item", schema | {"additionalProperties": False})


def test_the_line_and_its_failures(daemon, folder):
    put_currency(folder)
    good = entity("com.shop/item", {"sku": "A"})
    items = [
        {"vid": "x"},
        {"co": "oops"},
        {"co": wrap([good, TOO_LONG])},
        {"tr_cu": "eur", "tr_tt": "5"},
        {"aid": "fine"},
        {"e": "ue", "ue_pr": wrap(entity("com.shop/absent", 5)), "aid": "a" * 256, "ti_cu": "?", "ti_pr": "1"},
    ]
    done = run_enrich(daemon, post(*items), post({"no": "parameter"}), extra=failed_events_target())
    assert ([event["app_id"] for event in done.events], len(done.rows)) == (["fine"], 6)

    events = number, text, sku, currency, three = failed_events(daemon)
    assert [
        [(one["failureType"], one["schema"], one["data"]) for one in event["failures"]] for event in events[:4]
    ] == [
        [("ValidationError", f"iglu:{SP}/atomic/jsonschema/1-0-0", {"vid": "x"})],
        [("NotJSON", None, {"contexts": "oops"})],
        [("ValidationError", TOO_LONG["schema"], TOO_LONG["data"])],
        [
            (
                "EnrichmentError: currency-conversion",
                f"iglu:{SP}/currency_conversion_config/jsonschema/1-0-0",
                {"tr_currency": "eur"},
            )
        ],
    ]
    assert [event["failures"][0]["errors"][0] | {"message": 0} for event in events[:4]] == [
        {"message": 0, "source": "atomic_field", "path": "vid", "keyword": "atomic_field_parse_error", "targets": []},
        {"message": 0, "source": "contexts"},
        {"message": 0, "source": "contexts", "path": "$.sku", "keyword": "maxLength", "targets": ["8"]},
        {"message": 0, "source": "tr_currency"},
    ]
    assert ("domain_sessionidx" in number, "contexts" in text, "tr_total_base" in currency) == (False,) * 3
    assert json.loads(sku["contexts"])["data"] == [good]
    assert [one["failureType"][:10] for one in three["failures"]] == ["Resolution", "Enrichment", "Validation"]
    assert three["failures"][0]["data"] == {"unstruct": 5}
    assert not three.keys() & {"app_id", "unstruct_event", "event_name"}


@pytest.mark.parametrize("where", ["shared", "own", "script"])
def test_where_a_step_may_mask_no_value_is_quoted(daemon, folder, where):
    put_currency(folder)
    if where == "script":
        script = "function process(event) { if (event.getSe_label()) throw 'no ann@example.com'; }"
        put_enrichment(folder, "javascript_script_config", {"script": in_base64(script)})
    keys = [{"ann@example.com": 1}, {"by": {"ann": "x"}}, {"by": {"sku[ann]": "x"}}, {"by": {"sku[0]ann": "x"}}]
    items = [{"co": wrap([one])} for one in (TOO_LONG, *(entity("com.shop/item", data) for data in keys))]
    items += [{"co": "ann@example.com"}, {"vid": "ann@example.com"}, {"vid": "x", "se_la": "x"}]
    steps = enrich_steps(daemon.folder) + HASHING * (where == "shared")
    target = failed_events_target(chain(HASHING) * (where == "own"))
    daemon.transform(steps, as_lines(post(*(item | {"uid": "someone"} for item in items))), target)
    events = failed_events(daemon)
    # A script that throws may not have masked.
    assert (len(events), "ann" in str(events)) == (7 if where == "script" else 8, False)
    assert {one["data"] for event in events for one in event["failures"]} == {None}
    assert events[0]["failures"][0]["errors"][0]["message"] == "$.sku: breaks the rule maxLength"
    assert {event["user_id"] for event in events} == {
        "someone" if where == "script" else hashlib.sha256(b"someone").hexdigest()
    }


def hashing(field, **options):
    masks = f'transform {{\n salt = "pepper"\n fields = {{ "{field}" = {{ strategy = "hash" }} }}\n}}'
    return f'use "opensnowcat" {{\n filters {{\n{masks}\n}}\n{hcl(**options)}}}\n'


@pytest.mark.parametrize("where", ["shared", "own", "pii", "copies = false"])
def test_the_copies_of_a_value_in_an_invalid_entity_are_redacted(daemon, folder, where):
    put_enrichment(folder, "cross_navigation_config", {})
    if where == "pii":
        rule = {
            "json": {"field": "contexts", "schemaCriterion": "iglu:com.shop/item/jsonschema/1-*-*", "jsonPath": "$.sku"}
        }
        strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": "pepper"}}
        put_enrichment(folder, "pii_enrichment_config", {"pii": [rule], "strategy": strategy}, version="2-0-0")
    masks = hashing("com.shop.item.sku", copies=where != "copies = false")
    steps = enrich_steps(daemon.folder) + masks * (where in ("shared", "copies = false"))
    item = {"co": wrap([TOO_LONG, entity("com.shop/item", {"by": "order-123"})])}
    item["url"] = "https://shop.example/order-123?u=ann%40example.com"
    daemon.transform(steps, as_lines(post(item)), failed_events_target(chain(masks) * (where == "own")))
    (event,) = failed_events(daemon)
    assert ("ann" in str(event), event["page_urlpath"]) == (where == "copies = false", "/order-123")


def test_the_copies_of_too_long_a_column_are_redacted(daemon):
    name = "ann@" + "e" * 300
    steps = enrich_steps(daemon.folder) + hashing("user_id")
    daemon.transform(steps, as_lines(post({"uid": name, "page": f"Hi {name}"})), failed_events_target())
    assert failed_events(daemon)[0]["page_title"] == "Hi [REDACTED]"


def suppressing(daemon, *fields):
    (daemon.folder / "erased").write_text("ann@example.com\n")
    return step("suppress", fields=fields, list="erased")


def test_somebody_who_is_suppressed_by_an_invalid_entity_gets_no_line_and_no_row(daemon):
    steps = enrich_steps(daemon.folder) + suppressing(daemon, "com.shop.item.sku", "user_id")
    items = [{"co": wrap([TOO_LONG])}, {"uid": "ann@example.com", "vid": "x"}, {"vid": "x", "uid": "bob"}]
    done = daemon.transform(steps, as_lines(post(*items)), failed_events_target())
    (event,) = failed_events(daemon)
    assert (event["user_id"], "ann" in str(event), len(done.failures)) == ("bob", False, 1)


@pytest.mark.parametrize("co", ["ann@example.com", wrap([entity("com.shop/item", {"sku": "ann@example.com"}), None])])
@pytest.mark.parametrize(("guard", "lines"), [("suppress", 0), ("hash", 0), ("only a column", 1)])
def test_entities_that_cannot_be_read_leave_no_line_if_a_path_is_guarded(daemon, co, guard, lines):
    guards = {"suppress": suppressing(daemon, "com.shop.item.sku"), "hash": hashing("com.shop.item.sku")}
    steps = enrich_steps(daemon.folder) + guards.get(guard, hashing("user_id"))
    done = daemon.transform(steps, as_lines(post({"co": co, "page": "ann@example.com"})), failed_events_target())
    assert (len(failed_events(daemon)), len(done.failures)) == (lines, int(guard != "suppress" or "{" not in co))


def test_what_refuses_the_start(daemon):
    def said(config):
        return daemon.run(config + FAILURE_FILE, b"", "validate").stderr

    masking = chain(enrich_steps(daemon.folder)) + route("ads", DATA_ONLY, HASHING)
    assert 'the route "ads" may mask personal data' in said(masking + failed_events_target())
    assert said(masking + failed_events_target(chain(HASHING))) == ""
    erasing = chain(enrich_steps(daemon.folder)) + route("ads", DATA_ONLY, suppressing(daemon, "user_id"))
    assert "or suppress it" in said(erasing + failed_events_target())
    assert "failed events come from a step that enriches" in said(failed_events_target())
    assert 'write this block as failed_events_target { use "<name>"' in said("failed_events_target {}\n")


def test_a_failed_event_reaches_no_other_route_even_through_a_replay(daemon):
    def config(program):
        steps = enrich_steps(daemon.folder) + step("jq", snowplow_mode=True, jq_command=program)
        filtered = block("filter_target", "file", 'path = "filtered"')
        return (
            chain(steps)
            + DATA_ONLY
            + FAILURE_FILE
            + filtered
            + failed_events_target()
            + 'failure_parser { format = "event_forwarding" }'
        )

    requests = as_lines(post({"vid": "x", "aid": "bad"}, {"aid": "good"}))[0]
    first = daemon.run(config('if .app_id == "bad" then error else {app_id} end'), requests)
    assert (first.objects, failed_events(daemon)) == ([{"app_id": "good"}], [])
    (daemon.folder / "records").write_text(json.dumps(first.failures[1]))
    second = daemon.run(config("{app_id}"), b"", "replay", "records")
    assert (second.status, second.lines, read_lines(daemon.folder / "failed.tsv")) == (0, [], [b'{"app_id":"bad"}'])


def test_try_shows_the_route(daemon):
    (daemon.folder / "sample").write_bytes(as_lines(post({"vid": "x"}, {}, {}))[0])
    config = chain(enrich_steps(daemon.folder)) + 'failed_events_target {\n use "file" { path = env.UNSET }\n}'
    routes = json.loads(daemon.run(config, b"", "try", "--json", "sample").stdout)["routes"]
    assert {name: route["kept"] for name, route in routes.items()} == {"default": 2, "failed_events": 1}


def test_an_event_that_broke_its_schema_keeps_its_name(daemon):
    items = [{"e": "ue", "ue_pr": wrap(TOO_LONG)}, {"e": "ue", "ue_pr": wrap(5)}, {"ue_pr": wrap(TOO_LONG)}]
    done = run_enrich(daemon, post(*items), extra=failed_events_target())
    names = [
        [one.get(f"event_{part}") for part in ("vendor", "name", "format", "version")] for one in failed_events(daemon)
    ]
    assert names == [["com.shop", "item", "jsonschema", "1-0-0"], [None] * 4, [SP, "page_view", "jsonschema", "1-0-0"]]
    assert done.failures[0]["data"]["payload"]["enriched"]["event_name"] == "item"


def test_good_bytes_counts_the_good_events_alone(daemon, statsd):
    reporter = block("stats_receiver", "statsd", hcl(address=statsd.address, prefix=""))
    done = run_enrich(daemon, post({}, {"vid": "x"}, {"aid": "é"}), extra=failed_events_target() + reporter)
    assert (statsd.counts()["good_bytes"], len(failed_events(daemon))) == (sum(map(len, done.lines)), 1)
