"""Snowplow's browser tracker, with its default settings, in Chromium, from another origin."""

import base64
import json
import shutil

import pytest

from snowbridge_py.snowplow.payload import decode_payload
from tests.support.browser import serve, visiting
from tests.support.collector import Collector
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, free_port, hcl, read_lines, step, wait_until
from tests.support.databases import serve_database
from tests.support.enrichments import derived, derived_entities, put_all_but_lookups, put_api, put_currency, put_sql
from tests.support.events import assert_matches_schema, columns_of, entities_of
from tests.support.payloads import EXAMPLE_SCHEMAS, SP, put_schema
from tests.support.receiver import Receiver

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]

SCRIPT = """
    import { newTracker, trackPageView, trackSelfDescribingEvent, trackStructEvent } from "@snowplow/browser-tracker";
    const product = (data) => ({ schema: "iglu:com.acme/product/jsonschema/1-0-0", data });
    newTracker("main", "http://127.0.0.1:PORT", { appId: "shop" });
    trackPageView({ context: [product({ sku: "é🎉" })] });
    trackStructEvent({ category: "cart", action: "add", value: 2.5 });
    trackPageView({ context: [product({ sku: 5 })] });
    trackSelfDescribingEvent({ event: product({ sku: "B" }) });
"""
TICKING = """
    import { newTracker, trackStructEvent } from "@snowplow/browser-tracker";
    let made = 0, sent = 0;
    const onRequestSuccess = (events) => (sent += events.length) >= 100 && fetch("/done");
    newTracker("main", "http://127.0.0.1:PORT", { onRequestSuccess });
    setInterval(() => made < 100 && trackStructEvent({ category: "c", action: "a", value: ++made }), 80);
"""


def test_nothing_is_lost_across_a_restart_of_the_target(daemon, receiver):
    serve(receiver, TICKING, port := free_port())
    arrived = set()

    def take(request):
        events = json.loads(decode_payload(base64.b64decode(request.body)).body)["data"]
        arrived.update(int(event["se_va"]) for event in events)
        return 200

    target_port = free_port()
    target = block("target", "http", hcl(url=f"http://127.0.0.1:{target_port}", raw_body=True))
    collector = Collector(daemon, 'buffer { path = "spool" }\n' + target, port=port)
    with visiting(receiver.url, daemon.folder):
        with Receiver(target_port) as first:
            first.answer = take
            wait_until(lambda: len(arrived) > 5, 120)
            first.answer = lambda _: None  # its open connections outlive it
        wait_until(lambda: any(request.path == "/done" for request in receiver.requests), 120)
    assert (len(arrived) < 100, collector.ask("GET", "/sink-health").status) == (True, 200)
    with Receiver(target_port) as second:  # the visitor has left, so no retry of the tracker's can help
        second.answer = take
        wait_until(lambda: arrived == set(range(1, 101)), 120)


def test_events_from_a_page(daemon, receiver):
    serve(receiver, SCRIPT, port := free_port())
    shutil.copytree(EXAMPLE_SCHEMAS, daemon.folder / "iglu")
    put_schema(daemon.folder / "iglu", f"{SP}/web_page", {"required": ["id"]})  # stands in for Iglu Central's
    source = block("source", "collector", hcl(url=f"127.0.0.1:{port}", pre_termination_seconds=0))
    process = daemon.start(source + chain(step("enrich", schemas_path="iglu")) + DATA_ONLY + FAILURE_FILE)
    wait_until(lambda: "Listening" in process.log())

    with visiting(f"{receiver.url}/shop?a=b", daemon.folder):
        wait_until(lambda: len(read_lines(process.out)) >= 3 and read_lines(daemon.folder / "failed-events.jsonl"), 120)
    process.terminate()
    done = daemon.finish(process)

    view, structured, described = events = list(map(columns_of, done.lines))
    assert (view["page_title"], view["page_urlpath"], view["page_urlport"]) == (
        "Shop",
        "/shop",
        str(receiver.server_port),
    )
    assert {"sku": "é🎉"} in [one["data"] for one in entities_of(done.lines[0])]
    assert (structured["se_value"], json.loads(described["unstruct_event"])["data"]["data"]) == ("2.5", {"sku": "B"})
    assert all("Chrome" in event["useragent"] and int(event["br_viewwidth"]) for event in events)
    assert len({(event["network_userid"], event["domain_userid"]) for event in events}) == 1  # so the cookie came back
    (row,) = done.failures
    assert ("schema_violations" in row["schema"], "$.sku" in json.dumps(row)) == (True, True)


def test_a_page_view_with_every_enrichment(daemon, receiver, jars):
    serve(receiver, SCRIPT.replace('{ appId: "shop" })', '{}).setUserId("ann")'), port := free_port())
    shutil.copytree(EXAMPLE_SCHEMAS, iglu := daemon.folder / "iglu")
    for name in (f"{SP}/web_page", "com.shop/profile", "com.shop/account"):
        put_schema(iglu, name, {})
    with Receiver() as api, serve_database("postgresql") as database:
        api.answer = lambda request: (200, json.dumps({"profile": {"at": request.path}}).encode())
        put_all_but_lookups(folder := daemon.folder / "enrichments")
        put_api(folder, f"{api.url}/{{{{user}}}}")
        put_sql(folder, database.parameters(), "SELECT upper(?) AS login_name")
        put_currency(folder)
        options = {"enrichments_path": "enrichments", "jars_path": jars, "exchange_rates_url": api.url}
        collector = Collector(daemon, steps=chain(step("enrich", schemas_path="iglu", **options)), port=port)
        with visiting(f"{receiver.url}/shop?utm_source=news&_sp=d1.1767323045678", daemon.folder):
            view = columns_of(wait_until(lambda: read_lines(collector.process.out), 120)[0])

    assert len(list(folder.glob("*.json"))) == 19 + 1  # and the list of referrers
    entities = derived_entities(view)
    assert [one["schema"].split("/")[1] for one in entities] == [
        *("profile", "account", "bot_detection", "asn", "yauaa_context", "http_header"),
        *("cross_navigation", "ua_parser_context", "spiders_and_robots"),
    ]
    list(map(assert_matches_schema, entities[2:]))
    assert (derived(view, "profile"), derived(view, "account")) == ({"at": "/ann"}, {"loginName": "ANN"})
    columns = ("br_family", "base_currency", "mkt_source", "geo_country", "etl_tags", "user_ipaddress")
    assert [view[name] for name in columns] == ["Chrome", "USD", "news", "GB", "seen", "127.0.x.x"]
    assert (len(view["domain_userid"]), len(view["event_fingerprint"])) == (64, 32)
