"""Each event is validated against its vendor's schema from Iglu Central."""

import json
import re
from random import Random
from urllib.parse import urlencode

import pytest

from snowbridge_py.transforms.enrich.adapters.vendors import VENDORS
from tests.support.enrichments import run_enrich
from tests.support.events import entity, shared
from tests.support.payloads import payload, put_schema

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
SECONDS, PLAIN, TIME = 1767323045, "2026-01-02 03:04:05", "2026-01-02T03:04:05.000Z"
UUID = "6f9619ff-8b86-4011-b42d-00c04fc964ff"
SALE = "schema=iglu:com.shop/sale/jsonschema/1-0-0"


def request(path, body=None, content_type=JSON, query=None):
    text = (
        body if body is None or isinstance(body, str) else urlencode(body) if content_type == FORM else json.dumps(body)
    )
    return payload(path=f"/{path}" + "/v1" * ("/" not in path), body=text, content_type=content_type, querystring=query)


def described(event):
    one = json.loads(event["unstruct_event"])["data"]
    return "/".join(one["schema"].split("/")[1::2]), one["data"]


@pytest.fixture
def send(daemon):
    return lambda *requests: run_enrich(daemon, *requests, schemas_path=str(shared("iglu")))


SIGNATURE = {"timestamp": str(SECONDS), "token": "t" * 50, "signature": "s"}
UNBOUNCE = {"page_id": "p", "page_name": "n", "page_url": "https://a.test/", "variant": "a"}
AIRSHIP = {
    "id": UUID,
    "offset": "1",
    "occurred": "2026-01-01T00:00:00.000Z",
    "processed": "2026-01-01T00:00:01.500Z",
    "type": "CLOSE",
    "device": {"ios_channel": UUID},
    "body": {},
}
LOG = ["2026-01-02", "03:04:05", "FRA2", "182", "198.51.100.9", "GET", "d1.example", "/a", "200", "-", "A%2520B", "-"]
VENDOR_CASES = [
    (
        request(
            "com.sendgrid/v3", [{"event": "open", "timestamp": SECONDS, "email": "a@b.test"}], f"{JSON}; charset=utf-8"
        ),
        ("open/3-0-0", {"timestamp": TIME, "email": "a@b.test"}),
    ),
    (
        request("com.mailchimp", {"type": "upemail", "fired_at": PLAIN, "data[list_id]": "7"}, FORM, "aid=shop"),
        ("email_address_change/1-0-0", {"type": "upemail", "fired_at": TIME, "data": {"list_id": "7"}}),
    ),
    (
        request(
            "com.mandrill",
            {"mandrill_events": json.dumps([{"event": "send", "ts": SECONDS, "msg": {"ts": SECONDS}}])},
            FORM,
        ),
        ("message_sent/1-0-1", {"ts": TIME, "msg": {"ts": TIME}}),
    ),
    (
        request(
            "com.mailgun",
            {
                "signature": SIGNATURE,
                "event-data": {
                    "event": "bounced",
                    "timestamp": 1.5,
                    "body-plain": "",
                    "attachment-count": "2",
                    "X-Mailgun-Sid": "x",
                },
            },
        ),
        ("message_bounced/1-0-0", SIGNATURE | {"timestamp": TIME, "attachmentCount": 2, "xMailgunSid": "x"}),
    ),
    (
        request(
            "com.hubspot", [{"subscriptionType": "deal.propertyChange", "occurredAt": SECONDS * 1000, "objectId": 1}]
        ),
        ("deal_change/1-0-0", {"occurredAt": TIME, "objectId": 1}),
    ),
    (
        request("com.marketo", {"name": "n", "datetime": PLAIN, "lead": {"created_at": PLAIN}}, "text/plain"),
        ("event/2-0-0", {"name": "n", "datetime": TIME, "lead": {"created_at": TIME}}),
    ),
    (
        request(
            "com.getvero",
            {"type": "sent", "sent_at": SECONDS, "event": {"triggered_at": SECONDS}, "campaign": {"_tags": "a"}},
            None,
        ),
        ("sent/1-0-0", {"sent_at": TIME, "event": {"triggered_at": TIME}, "campaign": {"tags": "a"}}),
    ),
    (
        request(
            "com.pagerduty",
            {
                "messages": [
                    {
                        "type": "incident.trigger",
                        "created_on": "2026-01-02T03:04:05 00:00",
                        "data": {"incident": {"assigned_to_user": "null"}},
                    }
                ]
            },
        ),
        (
            "incident/1-0-0",
            {
                "type": "trigger",
                "created_on": "2026-01-02T03:04:05+00:00",
                "data": {"incident": {"assigned_to_user": None}},
            },
        ),
    ),
    (
        request("com.pingdom", query=urlencode({"message": '{"action": "assign", "check": "1"}'})),
        ("incident_assign/1-0-0", {"check": "1"}),
    ),
    (
        request(
            "com.callrail",
            query=urlencode({"id": "1", "datetime": PLAIN, "answered": "true", "duration": "9", "ga": "", "aid": "a"}),
        ),
        ("call_complete/1-0-2", {"id": "1", "datetime": TIME, "answered": True, "duration": 9, "ga": None}),
    ),
    (
        request(
            "com.olark",
            {"data": json.dumps({"operators": {}, "items": [{"timestamp": f"{SECONDS}.263083", "operator_id": "1"}]})},
            FORM,
        ),
        (
            "transcript/1-0-0",
            {"operators": {}, "items": [{"timestamp": "2026-01-02T03:04:05.263Z", "operatorId": "1"}]},
        ),
    ),
    (request("com.olark", {"data": '{"id": "1"}'}, FORM), ("offline_message/1-0-0", {"id": "1"})),
    (
        request("com.unbounce", UNBOUNCE | {"data.json": '{"ip_address": ["x"]}', "data.xml": "<a/>"}, FORM),
        (
            "form_post/1-0-0",
            {
                "pageId": "p",
                "pageName": "n",
                "pageUrl": "https://a.test/",
                "variant": "a",
                "data.json": {"ipAddress": ["x"]},
            },
        ),
    ),
    (request("com.statusgator", "service_name=a;b", FORM), ("status_change/1-0-0", {"serviceName": "a;b"})),
    (request("com.urbanairship.connect", AIRSHIP, None), ("CLOSE/1-0-0", AIRSHIP)),
    (
        request("com.amazon.aws.cloudfront/wd_access_log", "\t".join(LOG), None),
        (
            "wd_access_log/1-0-0",
            {
                "dateTime": "2026-01-02T03:04:05Z",
                "xEdgeLocation": "FRA2",
                "scBytes": 182,
                "cIp": "198.51.100.9",
                "csMethod": "GET",
            }
            | {
                "csHost": "d1.example",
                "csUriStem": "/a",
                "scStatus": "200",
                "csReferer": None,
                "csUserAgent": "A B",
                "csUriQuery": None,
            },
        ),
    ),
]


def test_vendors(send):
    done = send(*(sent for sent, _ in VENDOR_CASES))
    assert (done.rows, list(map(described, done.events))) == ([], [expected for _, expected in VENDOR_CASES])
    sendgrid, mailchimp, *_, airship, cloudfront = done.events
    assert (sendgrid["v_tracker"], sendgrid["platform"], mailchimp["app_id"]) == ("com.sendgrid-v3", "srv", "shop")
    times = airship["true_tstamp"], airship["collector_tstamp"]
    assert (airship["event_id"], *times) == (UUID, "2026-01-01 00:00:00.000", "2026-01-01 00:00:01.500")
    assert (cloudfront["user_ipaddress"], cloudfront["useragent"]) == ("198.51.100.9", "A B")


def mailgun(**event):
    usual = {"id": "G9Bn5sl1TC6nu79C8C0bwg", "timestamp": 1.5, "recipient": "ann@example.com", "tags": ["news", "b"]}
    return request("com.mailgun", {"signature": SIGNATURE, "event-data": usual | event})


def test_a_permanent_failure_at_mailgun_is_a_bounce_and_a_temporary_one_is_not(send):
    more = {
        "delivery-status": {"code": 550, "message": "No such user", "description": "", "attempt-no": 1},
        "message": {"headers": {"message-id": "1@mg.example.com"}},
        "domain": {"name": "mg.example.com"},
        "mailing-list": {"address": "all@example.com", "list-id": "7"},
    }
    done = send(*(mailgun(event="failed", severity=severity, **more) for severity in ("permanent", "temporary")))
    ((name, data),) = map(described, done.events)
    assert (name, done.rows[0][0]["actual"]) == ("message_bounced/1-0-0", "failed.temporary")
    assert [data[key] for key in ("recipient", "code", "error", "messageId", "tag", "domain", "mailingList")] == [
        *("ann@example.com", "550", "No such user", "1@mg.example.com", "news", "mg.example.com", "all@example.com")
    ]
    assert (data["severity"], data["deliveryStatus"]["attemptNo"], data["timestamp"]) == ("permanent", 1, TIME)


HUBSPOT = {"subscriptionType": "contact.creation", "occurredAt": SECONDS * 1000, "objectId": 1, "changeFlag": "NEW"}
PERSON = {"id": "P1", "summary": "Ann", "html_url": "https://pd.test/P1", "type": "user_reference", "self": "x"}
ANN = {"id": "P1", "name": "Ann", "html_url": "https://pd.test/P1"}
INCIDENT = {"id": "Q1", "number": 2, "status": "triggered", "title": "Disk full", "assignees": [PERSON]}
INCIDENT |= {"service": {"id": "S1", "summary": "API"}, "priority": None, "created_at": TIME}
PAGERDUTY = {"id": "E1", "event_type": "incident.reassigned", "occurred_at": TIME, "agent": PERSON, "data": INCIDENT}
PINGDOM = {"check_id": 12, "check_name": "Shop", "check_params": {"hostname": "a.test"}, "description": "Timeout"}
CHECK = {"check": "12", "checkname": "Shop", "host": "a.test", "description": "Timeout"}
CALL = {"id": 7, "start_time": "2026-01-02T03:04:05.000-05:00", "duration": "9", "answered": True, "tags": []}
TODAYS_CASES = [
    (
        request("com.hubspot", [HUBSPOT | {"eventId": 3_816_279_340, "sourceId": "userId:1", "changeSource": None}]),
        ("contact_creation/1-0-0", {"occurredAt": TIME, "objectId": 1, "changeFlag": "NEW"}),
    ),
    (
        request("com.pagerduty", {"event": PAGERDUTY}),
        (
            "incident/1-0-0",
            {
                "type": "assign",
                "id": "E1",
                "created_on": TIME,
                "data": {
                    "incident": {"id": "Q1", "incident_number": 2, "created_on": TIME, "status": "triggered"}
                    | {"service": {"id": "S1", "name": "API"}, "trigger_summary_data": {"subject": "Disk full"}}
                    | {"assigned_to_user": ANN, "assigned_to": [{"object": ANN}], "last_status_change_by": ANN}
                },
            },
        ),
    ),
    (request("com.pingdom", PINGDOM | {"current_state": "DOWN"}), ("incident_assign/1-0-0", CHECK)),
    (request("com.pingdom", PINGDOM | {"current_state": "UP"}), ("incident_notify_of_close/1-0-0", CHECK)),
    (
        request("com.callrail", CALL, query="aid=shop"),
        ("call_complete/1-0-2", {"id": "7", "datetime": CALL["start_time"], "duration": 9, "answered": True}),
    ),
    (
        request("com.getvero", {"type": "sent", "user": {"id": 123}, "campaign": {"id": 987}, "message_id": 5}),
        ("sent/1-0-0", {"user": {"id": "123"}, "campaign": {"id": "987"}}),
    ),
    (
        request("com.mailchimp", {"type": "subscribe", "data[id]": "7", "data[sms_phone_number]": ""}, FORM),
        ("subscribe/1-0-0", {"type": "subscribe", "data": {"id": "7"}}),
    ),
    (request("com.sendgrid/v3", [{"event": "deferred", "attempt": 5}]), ("deferred/3-0-0", {"attempt": "5"})),
    (
        request(
            "com.olark", {"data": json.dumps({"operators": {}, "visitor": {"ip": "2001:db8::1", "id": "v"}})}, FORM
        ),
        ("transcript/1-0-0", {"operators": {}, "visitor": {"id": "v"}}),
    ),
    (request("com.urbanairship.connect", AIRSHIP), ("CLOSE/1-0-0", AIRSHIP)),
]


def test_what_vendors_send_today_is_fitted_to_their_schemas(send):
    done = send(*(sent for sent, _ in TODAYS_CASES))
    assert (done.rows, list(map(described, done.events))) == ([], [expected for _, expected in TODAYS_CASES])
    assert "fitted a webhook's event to its schema" in done.stderr


def test_only_an_address_that_the_schema_refuses_is_left_out(send):
    done = send(*(mailgun(event="opened", ip=address) for address in ("198.51.100.9", "2001:db8::1")))
    assert [described(event)[1].get("ip") for event in done.events] == ["198.51.100.9", None]


def test_what_cannot_be_fitted_is_a_bad_row_that_holds_it_all(send):
    other_kind = {"event": PAGERDUTY | {"event_type": "service.updated"}}
    large = request("com.hubspot", [HUBSPOT | {"objectId": 2**40, "sourceId": "kept"}])
    done = send(large, request("com.pagerduty", other_kind))
    assert (done.events, [one["path"] for one in done.rows[0][0]["error"]["dataReports"]]) == ([], ["$.objectId"])
    hubspot, pagerduty = (row["data"]["payload"] for row in done.failures)
    assert ('"sourceId":"kept"' in str(hubspot["raw"]["parameters"]), json.loads(pagerduty["body"])) == (
        True,
        other_kind,
    )


def test_a_users_own_schema_decides_what_is_kept_and_other_events_are_not_fitted(daemon):
    closed = {"properties": {"objectId": {}, "sourceId": {}}, "additionalProperties": False}
    for name in ("com.hubspot/contact_creation", "com.shop/sale"):
        put_schema(daemon.folder / "iglu", name, closed)
    wider = request("com.hubspot", [HUBSPOT | {"objectId": 2**40, "sourceId": "kept"}])
    done = run_enrich(daemon, wider, request("com.snowplowanalytics.iglu", {"other": 1}, query=SALE))
    assert ([described(one)[1] for one in done.events], len(done.rows)) == (
        [{"objectId": 2**40, "sourceId": "kept"}],
        1,
    )


def test_no_odd_value_in_a_newer_format_crashes_an_adapter(send):
    def spoiled(value, chance):
        if chance.random() < 0.15:
            return chance.choice([None, 5, 1.5, "x", [], [5], {}, True])
        return {key: spoiled(item, chance) for key, item in value.items()} if isinstance(value, dict) else value

    bounce = {"event": "failed", "severity": "permanent", "tags": ["a"], "delivery-status": {"code": 5, "message": "m"}}
    bodies = {
        "com.pagerduty": {"event": PAGERDUTY},
        "com.pingdom": PINGDOM | {"current_state": "UP"},
        "com.callrail": CALL,
        "com.mailgun": {"signature": SIGNATURE, "event-data": bounce},
    }
    sent = [request(path, json.dumps(spoiled(body, Random(n)))) for path, body in bodies.items() for n in range(60)]
    done = send(*sent)
    assert (len(done.events) + len(done.rows), "it cannot be read" in str(done.rows)) == (len(sent), False)


def test_a_cloudfront_line_with_newer_fields_is_read_without_them(send):
    (event,) = send(request("com.amazon.aws.cloudfront/wd_access_log", "\t".join([*LOG, *"-" * 21]), None)).events
    assert described(event)[0] == "wd_access_log/1-0-6"


@pytest.mark.parametrize("count", [1.0, [1], {}])
def test_a_count_that_is_no_text_crashes_no_adapter(send, count):
    signature = {"timestamp": "1767323045", "token": "t" * 50, "signature": "s" * 64}
    done = send(
        request("com.mailgun", {"signature": signature, "event-data": {"event": "opened", "attachment-count": count}})
    )
    assert {row["schema"].split("/")[1] for row in done.failures} <= {"schema_violations"}
    assert len(done.events) + len(done.failures) == 1


def test_every_schema_that_a_vendor_names_exists():
    uris = [uri for vendor in VENDORS for uri in vendor.uris.values()]
    assert len(uris) == 87
    assert [uri for uri in uris if not (shared("iglu/schemas") / uri[5:]).exists()] == []


def test_only_the_bad_item_fails_and_order_is_kept(send):
    items = [{"event": "open", "sg_event_id": "a" * 22, "email": "first@a.test"}, {"event": "dance"}, 5]
    items += [
        {"event": "click"},
        {"event": "open", "sg_event_id": "a" * 22, "email": "last@a.test"},
        {"event": "click"},
    ]
    done = send(request("com.sendgrid/v3", items))
    assert list(map(described, done.events)) == [
        ("click/3-0-0", {}),
        ("open/3-0-0", {"sg_event_id": "a" * 22, "email": "last@a.test"}),
        ("click/3-0-0", {}),
    ]
    assert [row["data"]["payload"]["body"] for row in done.failures] == ['[{"event":"dance"}]', "[5]"]
    assert (done.rows[0][0]["actual"], "open" in done.rows[0][0]["expectedMapping"]) == ("dance", True)


def test_requests_that_are_refused(send):
    refused = [
        request("com.hubspot"),
        request("com.hubspot", "[{}]", FORM),
        request("com.hubspot", []),
        request("com.mailchimp", "type=subscribe&a=1&a[b]=2", FORM),
        request("com.mailchimp", "type=subscribe&" + "[a]" * 5000 + "=1", FORM),
        request("com.mailgun", {"event-data": {"event": "opened"}}),
        request("com.unbounce", UNBOUNCE, FORM),
        request("com.urbanairship.connect", AIRSHIP | {"type": "RICH_HEAD"}, None),
        request("com.amazon.aws.cloudfront/wd_access_log", "a\tb"),
        *(
            request("com.google.analytics", hit)
            for hit in ("v=1", "t=dance", "t=event&ev=3.5", "t=item&ip=null", "t=event&ni=yes")
        ),
        *(request("com.snowplowanalytics.iglu", body, query=SALE) for body in ([], {})),
    ]
    done = send(*refused)
    assert (done.events, [row["schema"].split("/")[1] for row in done.failures]) == (
        [],
        ["adapter_failures"] * len(refused),
    )


def test_google_analytics(send):
    hits = [
        "v=1&tid=UA-1-1&t=event&cid=c7&ec=video&ea=play&ev=3",
        "t=pageview&dp=/a&cu=EUR&pr1id=A1&cd2=gold",
        "t=transaction&ti=T1&tr=2.345&cu=EUR&pr2nm=Hat&pr1pr=1.005&pr2cd3=x&il1pi2cm3=4&cm1=0.5&zz9=1&dt=Shop&uip=198.51.100.9&_s=2",
    ]
    event, view, sale = send(request("com.google.analytics", "\r\n".join(hits), None, "aid=shop")).events

    def entities(event):
        found = [(one["schema"].split("/")[1], one["data"]) for one in json.loads(event["contexts"])["data"]]
        return [pair for pair in found if pair[0] != "hit"]

    assert described(event) == ("event/1-0-0", {"category": "video", "action": "play", "value": 3})
    assert entities(event) == [
        ("general", {"protocolVersion": "1", "trackingId": "UA-1-1"}),
        ("user", {"clientId": "c7"}),
    ]
    assert (event["v_tracker"], event.get("app_id")) == ("com.google.analytics.measurement-protocol-v1", "shop")
    assert (described(view), view["ti_currency"]) == (("page_view/1-0-0", {"documentPath": "/a"}), "EUR")
    assert entities(view) == [
        ("product", {"index": 1, "sku": "A1", "currencyCode": "EUR"}),
        ("custom_dimension", {"index": 2, "value": "gold"}),
    ]
    assert described(sale) == ("transaction/1-0-0", {"id": "T1", "revenue": 2.34, "currencyCode": "EUR"})
    assert [sale[name] for name in ("tr_orderid", "tr_total", "tr_currency", "user_ipaddress")] == [
        "T1",
        "2.345",
        "EUR",
        "198.51.100.9",
    ]
    assert entities(sale) == [
        ("product", {"index": 2, "name": "Hat", "currencyCode": "EUR"}),
        ("product", {"index": 1, "price": 1.0, "currencyCode": "EUR"}),
        ("product_custom_dimension", {"productIndex": 2, "dimensionIndex": 3, "value": "x"}),
        ("product_impression_custom_metric", {"listIndex": 1, "productIndex": 2, "customMetricIndex": 3, "value": 4}),
        ("custom_metric", {"index": 1, "value": 0.5}),
        ("page_view", {"documentTitle": "Shop"}),
        ("session", {"ipOverride": "198.51.100.9"}),
        ("private", {"s": 2}),
    ]


def test_every_key_of_google_analytics_is_in_its_schema():
    from snowbridge_py.transforms.enrich.adapters import google_analytics as tables

    for title, table in [*tables._HITS.items(), *tables._ENTITIES.items()]:
        name, *numbers = title.split()
        schema = json.loads((shared("iglu/schemas") / tables._schema(name)[5:]).read_text())
        assert set(numbers + re.findall(r"=(\w+)", table)) <= set(schema["properties"]), name


def test_the_iglu_webhook(daemon):
    put_schema(daemon.folder / "iglu", "com.shop/sale", {})
    path = "com.snowplowanalytics.iglu"
    done = run_enrich(
        daemon,
        request(path, query=f"{SALE}&sku=A1&note=&aid=shop&ttm=5&bare"),
        request(path, [{"sku": "A1"}, {"sku": "B2"}], query=f"{SALE}&x=1"),
        request(path, "sku=&bare", FORM, SALE),
        request(path, [entity("com.shop/sale", {"sku": "C3"}), {"sku": "D4"}]),
    )
    assert [described(event)[1] for event in done.events] == [
        {"sku": "A1", "note": None, "ttm": "5", "bare": None},
        *({"sku": "A1"}, {"sku": "B2"}, {"sku": "", "bare": None}, {"sku": "C3"}),
    ]
    assert [done.events[0][name] for name in ("app_id", "true_tstamp", "platform")] == [
        "shop",
        "1970-01-01 00:00:00.005",
        "app",
    ]
    assert [row["data"]["payload"]["body"] for row in done.failures] == ['{"sku":"D4"}']
