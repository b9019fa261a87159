"""Which values reach each vendor, through the real command, as the vendor's mock has stored them."""

import json
import random
from datetime import datetime

import pytest

from snowbridge_py.snowplow.columns import COLUMNS
from tests.support.command import chain, step, use
from tests.support.events import entity
from tests.support.vendors import VENDORS, Amplitude, Braze, Ga4, Meta, Mixpanel
from tests.support.vendors.events import (
    ADDRESS,
    AGENT,
    DEVICE,
    MILLIS,
    PAGE,
    SP,
    client_id_of,
    described,
    event_id,
    failed_ids,
    ids,
    page_view,
    purchase,
    send,
    sha256,
    shop_entity,
    structured,
    tstamp,
)

pytestmark = pytest.mark.slow

each_vendor = pytest.mark.parametrize("vendor", VENDORS.values())
DAY = 86_400_000
SESSION = entity(f"{SP}/client_session", {"userId": "phone-1", "firstEventTimestamp": "2026-01-15T09:00:00.250Z"})
SESSION_MILLIS = 1_768_467_600_250
PROPERTIES = {"app_id": "shop", "page_url": PAGE, "page_title": "Socks", "page_referrer": "https://news.example/"}


@pytest.fixture
def mock(vendor):
    with vendor() as server:
        yield server


def by_number(mock):
    return {int(mock.id_of(event)[-12:]): event for event in mock.stored}


def all_that_was_sent(mock):
    return "\n".join(f"{one.path} {one.headers} {mock.content_of(one).decode()}" for one in mock.requests)


def properties_of(event):
    return next(event[name] for name in ("event_properties", "properties", "params") if name in event)


def masking(fields):
    return chain(use("opensnowcat", f'filters {{ transform {{\n salt = "pepper"\n fields = {{\n{fields}\n}}\n}} }}'))


PAGE_VIEWS = {
    Meta: {
        "event_name": "PageView",
        "event_time": MILLIS // 1000,
        "event_id": event_id(0),
        "action_source": "website",
        "event_source_url": PAGE,
        "user_data": {"client_user_agent": AGENT, "client_ip_address": ADDRESS, "external_id": sha256("ann")},
    },
    Amplitude: {
        "event_type": "page_view",
        "time": MILLIS,
        "insert_id": event_id(0),
        "user_id": "ann",
        "device_id": DEVICE,
        "session_id": SESSION_MILLIS,
        "event_properties": PROPERTIES,
        "ip": ADDRESS,
        "user_agent": AGENT,
        "platform": "web",
        "language": "de-DE",
    },
    Mixpanel: {
        "event": "page_view",
        "properties": {
            "time": MILLIS,
            "$insert_id": event_id(0),
            "distinct_id": "ann",
            "$user_id": "ann",
            "$device_id": DEVICE,
            "ip": ADDRESS,
            **PROPERTIES,
        },
    },
    Braze: {
        "external_id": "ann",
        "time": MILLIS,
        "name": "page_view",
        "properties": {"event_id": event_id(0), **PROPERTIES},
    },
    Ga4: {
        "client_id": client_id_of(DEVICE),
        "user_id": "ann",
        "ip_override": ADDRESS,
        "user_agent": AGENT,
        "name": "page_view",
        "timestamp_micros": MILLIS * 1000,
        "params": {
            **{name.replace("page_url", "page_location"): value for name, value in PROPERTIES.items()},
            "event_id": event_id(0),
            "session_id": SESSION_MILLIS // 1000,
            "engagement_time_msec": 1,
        },
    },
}


@each_vendor
@pytest.mark.parametrize("steps", ["", chain(step("spEnrichedToJson"))], ids=["tsv", "json"])
def test_only_mapped_fields_leave(daemon, vendor, mock, steps):
    mapped = {"event_id", "platform", "event", "event_name", "user_id", "domain_userid", "user_ipaddress", "useragent"}
    texts = {column.name: f"private-{column.name}" for column in COLUMNS if column.type == "string"}
    columns = {name: text for name, text in texts.items() if name not in mapped} | PROPERTIES | {"br_lang": "de-DE"}
    entities = [
        SESSION,
        entity("com.acme/user", {"email": "private@example.com"}),
        entity("org.ietf/http_cookie", {"name": "login", "value": "private"}),
        entity("org.ietf/http_header", {"name": "Authorization", "value": "private"}),
    ]
    done = send(daemon, mock, [page_view(0, contexts=entities, **columns)], rest=steps)
    (event,) = mock.stored
    if vendor is Braze:
        event["time"] = round(datetime.fromisoformat(event["time"]).timestamp() * 1000)
    assert (event, done.failures) == (PAGE_VIEWS[vendor], [])
    assert "private" not in all_that_was_sent(mock)


@each_vendor
def test_redacted_ids_and_a_cut_address_are_left_out(daemon, vendor, mock):
    rules = """
        user_id = { strategy = "redact" }
        user_ipaddress = { strategy = "anonymize_ip" }
        "com.snowplowanalytics.snowplow.client_session.userId" = { strategy = "redact", redact_value = "masked" }
        "com.snowplowanalytics.snowplow.ecommerce.user.email" = { strategy = "redact" }
    """
    buyer = shop_entity("user", id="u-1", email="ann@example.com")
    lines = [purchase(0, buyer), page_view(1, domain_userid="", contexts=[SESSION])]
    done = send(daemon, mock, lines, rest=masking(rules))

    masks = ["[REDACTED]", "[redacted]", "masked", "198.51"]
    masks += [*map(sha256, masks), *map(client_id_of, masks)]
    assert [mask for mask in masks if mask in all_that_was_sent(mock)] == []
    # The second event is left with no id at all, and Braze has no use for a device's.
    assert failed_ids(done) == ids({Meta: [1], Mixpanel: [], Braze: [0, 1]}.get(vendor, [1]))
    if vendor is Mixpanel:
        sent = [(one["properties"]["distinct_id"], one["properties"]["ip"]) for one in mock.stored]
        assert sent == [(f"$device:{DEVICE}", "0"), ("", "0")]
    if vendor is Meta:
        assert mock.stored[0]["user_data"] == {"client_user_agent": AGENT, "external_id": sha256(DEVICE)}


REMOVING = f'"{SP}.ecommerce.user.email" = {{ strategy = "redact", redact_value = "" }}'
SCRUBBING = use("scrub", 'detect = { email = "redact", ip = "anonymize_ip" }')
HASHING = use(
    "opensnowcat", 'filters { transform {\n salt = "pepper"\n fields = { user_id = { strategy = "hash" } }\n} }'
)


@pytest.mark.parametrize("vendor", [Amplitude])
@pytest.mark.parametrize(
    ("steps", "users", "real"),
    [
        (masking(REMOVING), ["shop:ann@x.com", "u=ann%40x.com"], "shop:7"),
        (
            chain(SCRUBBING + HASHING),
            ["shop:ann@x.com", "ann@x.com", "guest:198.51.100.7", "c2hvcDphbm5AZXhhbXBsZS5jb20="],
            sha256("shop:7pepper"),
        ),
    ],
    ids=["removed", "hashed afterwards"],
)
def test_an_id_that_has_lost_a_part_merges_no_people(daemon, mock, steps, users, real):
    buyer = shop_entity("user", id="u-1", email="ann@x.com")
    send(daemon, mock, [purchase(at, buyer, user_id=one) for at, one in enumerate([*users, "shop:7"])], rest=steps)
    assert [event.get("user_id") for event in mock.stored] == [None] * len(users) + [real]


@each_vendor
def test_a_hashed_id_is_used_but_a_hashed_address_or_email_is_not(daemon, mock):
    names = ("user_id", "user_ipaddress", f"{SP}.ecommerce.user.email")
    rules = "\n".join(f'"{name}" = {{ strategy = "hash" }}' for name in names)
    buyer = shop_entity("user", id="u-1", email="ann@example.com")
    done = send(daemon, mock, [purchase(0, buyer), purchase(1, buyer)], rest=masking(rules))
    sent = all_that_was_sent(mock)
    assert (len(mock.stored), done.failures, sha256("annpepper") in sent) == (2, [], True)
    digests = [sha256(f"{ADDRESS}pepper"), sha256("ann@example.compepper")]
    assert [digest for digest in [*digests, *map(sha256, digests)] if digest in sent] == []


@pytest.mark.parametrize("vendor", [Meta])
def test_meta_gets_a_digest_as_it_is_only_in_a_field_that_is_listed_as_prehashed(daemon, mock):
    rule = f'"{SP}.ecommerce.user.email" = {{ strategy = "hash", salt = "", normalize = true }}'
    lines = [purchase(number, shop_entity("user", id="u-1", email=" Ann@Example.com")) for number in range(3)]
    fields = {"user_data.ph": json.dumps("1" * 64), "user_data.fn": json.dumps("ab" * 16)}
    send(daemon, mock, lines, rest=masking(rule), prehashed=["em", "fn"], fields=fields)
    user = mock.stored[0]["user_data"]
    assert (user["em"], user.keys() & {"ph", "fn"}) == ([sha256("ann@example.com")], set())


@pytest.mark.parametrize("vendor", [Meta])
def test_meta_gets_the_digests_of_normalised_contact_fields(daemon, mock):
    given_and_normal = {
        "em": ([" Ann@Example.COM ", "no address", "[REDACTED]"], "ann@example.com"),
        "ph": ("+0049 (30) 123-456", "4930123456"),
        "fn": ("Zoë.", "zoë"),
        "ln": ("O'Neil", "oneil"),
        "db": ("19900131", "19900131"),
        "ge": ("F", "f"),
        "country": ("US", "us"),
        "ct": ("St. Louis", "stlouis"),
        "st": ("MO", "mo"),
        "zp": ("63101-1234", "63101"),
    }
    fields = {f"user_data.{name}": json.dumps(given) for name, (given, _) in given_and_normal.items()}
    send(daemon, mock, [page_view(0)], fields=fields)
    hashed = {name: [sha256(normal)] for name, (_, normal) in given_and_normal.items()}
    assert mock.stored[0]["user_data"] == PAGE_VIEWS[Meta]["user_data"] | hashed


@pytest.mark.parametrize("vendor", [Meta])
def test_meta_gets_click_ids_and_the_data_of_an_app(daemon, mock):
    cookies = [entity("org.ietf/http_cookie", {"name": name, "value": f"fb.1.5.{name}"}) for name in ("_fbp", "_fbc")]
    phone = entity(f"{SP}/mobile_context", {"osType": "ios", "osVersion": "18.1", "appleIdfa": "private"})
    lines = [
        page_view(0, page_url=f"{PAGE}?fbclid=Iw-A_1", derived_contexts=cookies),
        page_view(1, page_url=f"{PAGE}?a=b&fbclid=Iw-A_1#top"),
        described(2, "com.snowplowanalytics.mobile/screen_view", {"name": "Home"}, platform="mob", contexts=[phone]),
        structured(3, "renewed", platform="srv"),
    ]
    send(daemon, mock, lines, test_event_code="TEST1")
    with_cookies, clicked, screen, renewal = mock.stored
    assert [with_cookies["user_data"][name] for name in ("fbp", "fbc")] == ["fb.1.5._fbp", "fb.1.5._fbc"]
    assert clicked["user_data"]["fbc"] == f"fb.1.{MILLIS}.Iw-A_1"
    assert (screen["event_name"], screen["action_source"]) == ("PageView", "app")
    assert screen["app_data"] == {"advertiser_tracking_enabled": 0, "extinfo": ["i2", "", "", "", "18.1", *[""] * 11]}
    assert (renewal["event_name"], renewal["action_source"], "custom_data" in renewal) == ("renewed", "other", False)
    assert json.loads(mock.requests[0].body)["test_event_code"] == "TEST1"


@pytest.mark.parametrize("vendor", [Amplitude, Mixpanel, Braze, Ga4])
def test_the_properties_of_each_kind_of_event(daemon, vendor, mock):
    own = {"plan": "gold", "app_id": "theirs", "note": "é" * 2000, "sizes": [1, 2], "nothing": None}
    taken = {Mixpanel: ["token", "mp_lib", "$city", "distinct_id", "ip", "time"], Braze: ["time", "$a", "event_id"]}
    reserved = (taken | {Ga4: ["ga_a", "google_a", "firebase_a", "event_id"], Amplitude: []})[vendor]
    lines = [
        structured(0, "play", se_category="video", se_label="intro", se_property="hd", se_value="2.5"),
        described(1, "com.snowplowanalytics.mobile/screen_view", {"name": "Home", "id": "private"}),
        described(2, "com.acme/upgrade", own | dict.fromkeys(reserved, "theirs")),
    ]
    send(daemon, mock, lines)
    events = [by_number(mock)[number] for number in range(3)]
    names = [event.get("event_type") or event.get("event") or event["name"] for event in events]
    assert names == ["play", "sp_screen_view" if vendor is Ga4 else "screen_view", "upgrade"]
    played, screen, upgrade = map(properties_of, events)
    assert played.items() >= {"category": "video", "label": "intro", "property": "hd", "value": 2.5}.items()
    assert (screen["screen_name"], "private" in all_that_was_sent(mock)) == ("Home", False)
    assert (upgrade["plan"], upgrade["app_id"], "nothing" in upgrade) == ("gold", "shop", False)
    assert {name for name, value in upgrade.items() if value == "theirs"} == {f"sp_{n}" for n in ["app_id", *reserved]}
    assert upgrade["note"] == "é" * {Amplitude: 1024, Ga4: 100}.get(vendor, 255)
    assert (json.loads(upgrade["sizes"]) if vendor is Ga4 else upgrade["sizes"]) == [1, 2]


def with_keys(number, count):
    return described(number, "com.acme/wide", {f"key_{key}": "private" for key in range(count)})


UNSENDABLE = {
    Meta: [
        page_view(1, derived_tstamp=tstamp(MILLIS - 7 * DAY)),
        page_view(2, derived_tstamp=tstamp(MILLIS + DAY)),
        page_view(3, useragent=""),
        page_view(4, page_url=""),
        page_view(5, user_id="", domain_userid="", user_ipaddress=""),
        described(6, f"{SP}.ecommerce/snowplow_ecommerce_action", {"type": "transaction"}),
    ],
    Amplitude: [page_view(1, user_id="NULL", domain_userid="lmy47d"), with_keys(2, 1025)],
    Mixpanel: [
        page_view(1, derived_tstamp="1970-06-01 00:00:00.000"),
        page_view(2, derived_tstamp=tstamp(MILLIS + DAY)),
        with_keys(3, 250),
        described(4, "com.acme/long", {"list": ["private"] * 255}),
        described(5, "com.acme/deep", {"a": {"b": {"c": {"d": {"e": "private"}}}}}),
    ],
    Braze: [
        page_view(1, user_id=""),
        page_view(2, user_id="é" * 494),
        structured(3, "private" * 37),
        described(4, "com.acme/long", {"list": ["private" * 30] * 500}),
        described(5, f"{SP}.ecommerce/snowplow_ecommerce_action", {"type": "transaction"}),
    ],
    Ga4: [
        page_view(1, domain_userid=""),
        page_view(2, user_id="private" * 37),
        structured(3, "private" * 6),
        with_keys(4, 25),
    ],
}


@each_vendor
def test_an_event_that_breaks_a_known_rule_fails_before_it_is_sent(daemon, vendor, mock):
    bad = UNSENDABLE[vendor]
    done = send(daemon, mock, [b"not an event", b'{"a": 1}', b"[]", *bad, page_view(0)])
    assert (mock.stored_ids, len(mock.requests), len(done.failures)) == (ids([0]), 1, 3 + len(bad))
    assert "private" not in f"{done.errors} {done.stderr}"


@pytest.mark.parametrize("vendor", [Amplitude, Mixpanel])
def test_a_placeholder_id_counts_as_absent(daemon, mock):
    placeholders = ["anonymous", "Undefined", "N/A", "0", "-1", "{}", "00000000-0000-0000-0000-000000000000"]
    send(daemon, mock, [page_view(number, user_id=user) for number, user in enumerate(placeholders)])
    assert (len(mock.stored), 'user_id"' in all_that_was_sent(mock)) == (len(placeholders), False)


@pytest.mark.parametrize("vendor", [Ga4])
def test_ga4_takes_the_client_from_its_cookie_and_keeps_differing_consent_apart(daemon, mock):
    cookie = entity("org.ietf/http_cookie", {"name": "_ga", "value": "GA1.1.123456.1700000000"})
    choices = ["GRANTED", "DENIED", "GRANTED", "perhaps"]
    lines = [structured(at, "1st visit!", se_label=one, derived_contexts=[cookie]) for at, one in enumerate(choices)]
    done = send(daemon, mock, lines, fields={"consent.ad_user_data": ".se_label"})
    assert {at: event["consent"]["ad_user_data"] for at, event in by_number(mock).items()} == dict(
        enumerate(choices[:3])
    )
    assert {(event["client_id"], event["name"]) for event in mock.stored} == {("123456.1700000000", "sp_1st_visit_")}
    assert (len(mock.requests), failed_ids(done)) == (2, ids([3]))


@pytest.mark.parametrize("vendor", [Amplitude])
def test_fields_add_replace_and_remove(daemon, mock):
    fields = {
        "user_properties.tier": ".contexts_com_acme_user_1[0].plan",
        "event_properties": "{half: (.se_value // 0 | tonumber / 2)}",
        "user_agent": "empty",
        "ip": None,
    }
    lines = [
        page_view(0, se_value="3", contexts=[entity("com.acme/user", {"plan": "gold"})]),
        page_view(1),
        page_view(2, se_value="private"),
    ]
    done = send(daemon, mock, lines, fields=fields)
    gold, plain = mock.stored
    assert (gold["user_properties"], gold["event_properties"]) == ({"tier": "gold"}, {"half": 1.5})
    assert plain.keys() & {"user_properties", "user_agent", "ip"} == set()
    assert (failed_ids(done), "private" in done.stderr) == (ids([2]), False)


AWKWARD = [
    *("", " ", "0", "-0", "9", "null", "NaN", "1e999", "é" * 300, "🎉" * 130, "x" * 39, "$x", "_a", "a.b", "ga_x"),
    *("time", "sp_time", "items", "value", "currency", "event_id", "ad_click", "01.2.3.4", "192.0.2.1, 192.0.2.2"),
]


def awkward_value(rng, depth=0):
    kind = rng.randrange(4 if depth < 4 else 2)
    if kind < 2:
        return rng.choice([AWKWARD, [None, True, 1.5, 2**70]][kind])
    members = {rng.choice(AWKWARD): awkward_value(rng, depth + 1) for _ in range(rng.randrange(3))}
    return members if kind == 2 else list(members.values())


def awkward_event(rng, number):
    names = ["user_id", "domain_userid", "user_ipaddress", "page_title", "page_url", "useragent", "se_value", "app_id"]
    columns = {name: rng.choice(AWKWARD) for name in rng.sample(names, 2)} | {"platform": rng.choice(["web", "mob"])}
    if number % 2:
        return structured(number, rng.choice(AWKWARD), **columns)
    return described(number, "com.acme/any", {rng.choice(AWKWARD): awkward_value(rng) for _ in range(4)}, **columns)


@each_vendor
def test_an_awkward_event_is_either_fit_for_the_vendor_or_never_sent(daemon, mock):
    rng = random.Random(1)
    done = send(daemon, mock, [awkward_event(rng, number) for number in range(600)])
    assert sorted(mock.stored_ids + failed_ids(done)) == ids(range(600))
    assert len(mock.stored) > 400


@pytest.mark.parametrize("vendor", [Meta, Ga4])
def test_a_redacted_order_id_does_not_make_all_purchases_one(daemon, mock):
    rule = f'"{SP}.ecommerce.transaction.transaction_id" = {{ strategy = "redact" }}'
    send(daemon, mock, [purchase(0), purchase(1)], rest=masking(rule))
    assert (len(mock.stored), "[REDACTED]" in all_that_was_sent(mock)) == (2, False)


@pytest.mark.parametrize("vendor", [Ga4])
def test_ga4_gets_contact_data_only_as_digests(daemon, mock):
    address = {"sha256_first_name": " Zoë2.", "sha256_street": "27 Elm Rd.", "street": "private", "city": "Bonn"}
    given = {
        "sha256_email_address": [" Ann.Lee@Example.com", "A.nn@gmail.com", "private", "[REDACTED]", sha256("x")],
        "sha256_phone_number": "+44 7911 123456",
        "address": [address, {"sha256_last_name": "ab" * 16, "city": {"name": "private"}}],
        "sha256_email": "private@example.com",
    }
    send(daemon, mock, [page_view(0)], fields={f"user_data.{key}": json.dumps(one) for key, one in given.items()})
    assert mock.stored[0]["user_data"] == {
        "sha256_email_address": [sha256("ann.lee@example.com"), sha256("ann@gmail.com"), sha256("x")],
        "sha256_phone_number": sha256("+447911123456"),
        "address": [{"sha256_first_name": sha256("zoë"), "sha256_street": sha256("27 elm rd"), "city": "Bonn"}],
    }
