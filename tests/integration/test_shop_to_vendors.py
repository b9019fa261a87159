"""A visit to a shop in Chromium goes through the collector, `enrich` and `consent`, and arrives at all five vendors."""

import contextlib
import json
from datetime import datetime

import pytest

from tests.support.browser import serve, visiting
from tests.support.collector import Collector
from tests.support.command import DATA_ONLY, block, chain, free_port, hcl, read_lines, route, step, wait_until
from tests.support.events import columns_of, shared
from tests.support.payloads import put_enrichment
from tests.support.vendors import VENDORS
from tests.support.vendors.events import client_id_of, sha256

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]

SCRIPT = """
    import { addGlobalContexts, newTracker, trackPageView } from "@snowplow/browser-tracker";
    import * as shop from "@snowplow/browser-plugin-snowplow-ecommerce";
    const socks = { id: "S-1", name: "Socks é🎉", category: "wear", price: 4.5, currency: "EUR", quantity: 2 };
    const hat = { id: "H-2", name: "Hat", category: "wear", price: 10, currency: "EUR", quantity: 1, brand: "private" };
    document.cookie = "_fbp=fb.1.1700000000000.42";
    const options = { appId: "shop", contexts: { session: true }, plugins: [shop.SnowplowEcommercePlugin()] };
    newTracker("main", "http://127.0.0.1:PORT", options).setUserId("ann");
    shop.setEcommerceUser({ id: "private", email: "Ann@Example.com" });
    shop.trackProductView({ ...socks, id: "before-consent" });

    const schema = "iglu:com.snowplowanalytics.snowplow/gdpr/jsonschema/1-0-0";
    addGlobalContexts([{ schema, data: { basisForProcessing: "consent" } }]);
    trackPageView();
    shop.trackProductListView({ name: "new", products: [{ ...socks }, { ...hat }] });
    shop.trackProductListClick({ name: "new", product: { ...socks } });
    shop.trackProductView({ ...socks });
    shop.trackAddToCart({ products: [{ ...socks }], total_value: 9, currency: "EUR" });
    shop.trackCheckoutStep({ step: 1, shipping_full_address: "private" });
    const order = { transaction_id: "T-1", revenue: 19, currency: "EUR", payment_method: "private" };
    shop.trackTransaction({ ...order, products: [{ ...socks }, { ...hat }] });
"""
SOCKS = {"id": "S-1", "name": "Socks é🎉", "category": "wear", "price": 4.5, "quantity": 2}
HAT = {"id": "H-2", "name": "Hat", "category": "wear", "price": 10, "quantity": 1}
# Each row has the event's name, its names at Meta and at GA4, and its products.
VISIT = [
    ("page_view", "PageView", "page_view", []),
    ("list_view", "list_view", "view_item_list", [SOCKS, HAT]),
    ("list_click", "list_click", "select_item", [SOCKS]),
    ("product_view", "ViewContent", "view_item", [SOCKS]),
    ("add_to_cart", "AddToCart", "add_to_cart", [SOCKS]),
    ("checkout_step", "InitiateCheckout", "begin_checkout", []),
    ("transaction", "Purchase", "purchase", [SOCKS, HAT]),
]


def millis(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def renamed(values, **names):
    return {names.get(name, name): value for name, value in values.items()}


def without_empty(**values):
    return {name: value for name, value in values.items() if value}


def expected_at_each_vendor(event, name, meta_name, ga4_name, products):
    """`event` holds the columns of the enriched event, which give the ids and times that the browser chose."""
    at, event_id, device = millis(event["derived_tstamp"] + "Z"), event["event_id"], event["domain_userid"]
    url, agent, address = event["page_url"], event["useragent"], "127.0.0.1"
    (session,) = [one["data"] for one in json.loads(event["contexts"])["data"] if "/client_session/" in one["schema"]]
    session_start = millis(session["firstEventTimestamp"])
    order = {"transaction_id": "T-1", "revenue": 19, "currency": "EUR"} if name == "transaction" else {}
    page = without_empty(app_id="shop", page_url=url, page_title=event.get("page_title"))
    properties = page | without_empty(products=products) | order

    contents = [{"id": one["id"], "quantity": one["quantity"], "item_price": one["price"]} for one in products]
    custom_data = renamed(order, transaction_id="order_id", revenue="value")
    custom_data |= {"contents": contents, "content_type": "product"} if products else {}
    items = [renamed(one, id="item_id", name="item_name", category="item_category") for one in products]
    braze = {"name": name, "properties": properties | {"event_id": event_id}}
    if order:
        del braze["name"], braze["properties"]["currency"]
        braze |= {"product_id": "order", "price": 19, "currency": "EUR"}
    return {
        "meta_conversions": {
            "event_name": meta_name,
            "event_time": at // 1000,
            "event_id": event_id,
            "action_source": "website",
            "event_source_url": url,
            "user_data": {
                "client_user_agent": agent,
                "client_ip_address": address,
                "external_id": sha256("ann"),
                "em": [sha256("ann@example.com")],
                "fbp": "fb.1.1700000000000.42",
                "fbc": f"fb.1.{at}.Click-1",
            },
            **without_empty(custom_data=custom_data),
        },
        "amplitude": {
            "event_type": name,
            "time": at,
            "insert_id": event_id,
            "user_id": "ann",
            "device_id": device,
            "session_id": session_start,
            "event_properties": properties,
            "ip": address,
            "user_agent": agent,
            "platform": "web",
            "language": event["br_lang"],
            **without_empty(revenue=order.get("revenue"), currency=order.get("currency")),
        },
        "mixpanel": {
            "event": name,
            "properties": {
                "time": at,
                "$insert_id": event_id,
                "distinct_id": "ann",
                "$user_id": "ann",
                "$device_id": device,
                "ip": address,
                **properties,
            },
        },
        "braze": {"external_id": "ann", "time": at, **braze},
        "ga4": {
            "client_id": client_id_of(device),
            "user_id": "ann",
            "ip_override": address,
            "user_agent": agent,
            "name": ga4_name,
            "timestamp_micros": at * 1000,
            "params": {
                **renamed(page | order, page_url="page_location", revenue="value"),
                **without_empty(items=items),
                "event_id": event_id,
                "session_id": session_start // 1000,
                "engagement_time_msec": 1,
            },
        },
    }


def name_of(event):
    return json.loads(event["unstruct_event"])["data"]["data"]["type"] if "unstruct_event" in event else "page_view"


def test_the_events_of_a_visit_arrive_at_all_five_vendors(daemon, receiver):
    serve(receiver, SCRIPT, port := free_port())
    put_enrichment(daemon.folder / "enrichments", "cookie_extractor_config", {"cookies": ["_fbp"]})
    put_enrichment(daemon.folder / "enrichments", "http_header_extractor_config", {"headersPattern": "Sec-GPC"})
    steps = chain(step("enrich", schemas_path=str(shared("iglu")), enrichments_path="enrichments"), step("consent"))
    with contextlib.ExitStack() as stack:
        mocks = {name: stack.enter_context(vendor()) for name, vendor in VENDORS.items()}
        routes = "".join(route(name, mock.target_block()) for name, mock in mocks.items()) + route("all", DATA_ONLY)
        filtered = block("filter_target", "file", hcl(path="filtered"))
        process = Collector(daemon, routes + filtered, steps, port, pre_termination_seconds=0).process
        with visiting(f"{receiver.url}/shop?fbclid=Click-1", daemon.folder):
            wait_until(
                lambda: len(read_lines(process.out)) >= len(VISIT) and read_lines(daemon.folder / "filtered"), 120
            )
        process.terminate()
        done = daemon.finish(process)

    assert (done.status, done.failures, b"before-consent" in (daemon.folder / "filtered").read_bytes()) == (0, [], True)
    events = {name_of(event): event for event in map(columns_of, done.lines)}
    expected = [expected_at_each_vendor(events[row[0]], *row) for row in VISIT]
    for event in mocks["braze"].stored:
        event["time"] = millis(event["time"])
    for name, mock in mocks.items():
        assert mock.mistakes == []
        assert sorted(mock.stored, key=mock.id_of) == sorted((one[name] for one in expected), key=mock.id_of)
