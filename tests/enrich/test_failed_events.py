import hashlib
import json

import pytest

from tests.support.command import DATA_ONLY, FAILURE_FILE, HASHING, block, chain, read_lines, route, step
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
    keys = [{"ann@example.com": 1}, {"by": {"ann": "x"}}]
    items = [{"co": wrap([one])} for one in (TOO_LONG, *(entity("com.shop/item", data) for data in keys))]
    items += [{"co": "ann@example.com"}, {"vid": "ann@example.com"}, {"vid": "x", "se_la": "x"}]
    steps = enrich_steps(daemon.folder) + HASHING * (where == "shared")
    target = failed_events_target(chain(HASHING) * (where == "own"))
    daemon.transform(steps, as_lines(post(*(item | {"uid": "someone"} for item in items))), target)
    events = failed_events(daemon)
    assert (len(events), "ann" in str(events)) == (6, False)
    assert {one["data"] for event in events for one in event["failures"]} == {None}
    assert events[0]["failures"][0]["errors"][0]["message"] == "$.sku: breaks the rule maxLength"
    assert {event["user_id"] for event in events} == {
        "someone" if where == "script" else hashlib.sha256(b"someone").hexdigest()
    }


def test_what_refuses_the_start(daemon):
    def said(config):
        return daemon.run(config + FAILURE_FILE, b"", "validate").stderr

    masking = chain(enrich_steps(daemon.folder)) + route("ads", DATA_ONLY, HASHING)
    assert 'the route "ads" may mask personal data' in said(masking + failed_events_target())
    assert said(masking + failed_events_target(chain(HASHING))) == ""
    assert 'failed events come from a step use "enrich"' in said(failed_events_target())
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
    config = chain(enrich_steps(daemon.folder)) + 'failed_events_target {\n use "http" { url = env.UNSET }\n}'
    routes = json.loads(daemon.run(config, b"", "try", "--json", "sample").stdout)["routes"]
    assert {name: route["kept"] for name, route in routes.items()} == {"default": 2, "failed_events": 1}
