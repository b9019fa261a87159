import base64
import hashlib
import json
from urllib.parse import quote

import pytest

from snowbridge_py.privacy.copies import FOLDED_INTO_ASCII
from snowbridge_py.privacy.pseudonyms import Pseudonyms
from tests.support.command import FAILURE_FILE, chain, step
from tests.support.events import columns_of, entities_of, entity, line, shared
from tests.support.payloads import PAGE_VIEW, payload, put_enrichment, put_schema


def hashed(text, salt="s"):
    return hashlib.sha256((text + salt).encode()).hexdigest()


def masking(*names, strategy="hash", salt="s", **options):
    fields = {name: {"strategy": strategy} for name in names}
    return step("opensnowcat", filters={"transform": {"salt": salt, "fields": fields}}, **options)


COPIES = [
    ("cust-884213", "/a?c=CUST-884213&d=cust-8842139", "/a?c=@&d=cust-8842139"),
    ("Jörg+x@Example.com", "/?r=" + quote(quote("?e=JÖRG+X@example.COM&a=1", safe="")), "/?r=%253Fe%253D@%2526a%253D1"),
    ("ann smith", "/?q=Ann+Smith", "/?q=@"),
    ("a/b-123", r'{"id":"a\/b-\u003123"}', '{"id":"@"}'),
    ("884213", '{"id": 884213, "f": 0.884213, "t": "884213"}', '{"id": null, "f": 0.884213, "t": "@"}'),
    ("cust-884213", "客户cust-884213的", "客户@的"),
    ("1234567890.1700000000", "?cid=1234567890.1700000000", "?cid=@"),
    ("kirk-123", "/\u212a\u0130RK-123", "/@"),
    ("884213", "[884213]", "[null]"),
    ("+14155552671", "/?uid=%2B14155552671&b=14155552671", "/?uid=@&b=@"),
    ("48213", "/users/48213.json", "/users/@.json"),
    ("not set", "Price not set", "Price not set"),
    ("logged-out", "/logged-out", "/logged-out"),
    ("admin", "/admin/users", "/admin/users"),
    ("settings", "/settings", "/settings"),
    ("2026-01-15", "/2026-01-15/", "/2026-01-15/"),
    ("8d116ece", "8d116ece-1738-47d9-bd9c-172411e20b8f", "8d116ece-1738-47d9-bd9c-172411e20b8f"),
    ("10.0.0.1", "10.0.0.1.5 10.0.0.12 10.0.0.1.", "10.0.0.1.5 10.0.0.12 @."),
]


def test_which_copies_are_followed(daemon):
    done = daemon.transform(masking("user_id"), [line(user_id=value, page_url=text) for value, text, _ in COPIES])
    expected = [masked.replace("@", hashed(value)) for value, _, masked in COPIES]
    assert [columns_of(one)["page_url"] for one in done.lines] == expected


def test_the_accelerator_is_told_of_every_character_that_folds_into_ascii():
    others = map(chr, range(128, 0x110000))
    assert {one for one in others if any(map(str.isascii, one.lower()))} == FOLDED_INTO_ASCII.keys() - {"+"}


def test_a_city_is_not_followed_and_a_url_stays_well_formed(daemon):
    user = entity("com.acme/user", {"email": "ann@example.com"})
    event = line(
        geo_city="New York", page_title="New York: ann@example.com", page_url="/u/ann@example.com", contexts=[user]
    )
    (masked,) = daemon.transform(masking("geo_city", "com.acme.user.email", strategy="redact"), [event]).lines
    assert [columns_of(masked)[name] for name in ("page_title", "page_url")] == [
        "New York: [REDACTED]",
        "/u/%5BREDACTED%5D",
    ]
    (plain,) = daemon.transform(masking("com.acme.user.email", copies=False), [event]).lines
    assert columns_of(plain)["page_url"] == "/u/ann@example.com"


@pytest.mark.parametrize(
    "chosen", ["com.acme", "iglu:com.acme/user/jsonschema/1-0-0", "page_view", "id-123456", "654321"]
)
def test_a_visitor_cannot_break_the_structure(daemon, chosen):
    fixed = {"event_id": "id-123456", "event_name": "page_view", "txn_id": "654321"}
    event = line(user_id=chosen, contexts=[entity("com.acme/user", {"n": 654321})], **fixed)
    (masked,) = daemon.transform(masking("user_id"), [event]).lines
    assert columns_of(masked).items() >= fixed.items()
    assert entities_of(masked) == [entity("com.acme/user", {"n": None if chosen == "654321" else 654321})]


@pytest.mark.parametrize("between", ["", step("keep", fields=["user_id", "se_label", "com.acme.user"])])
def test_a_later_rule_sees_the_original_and_the_other_copies_stay_masked(daemon, between):
    address = "ann@example.com"
    event = line(user_id=address, se_label=address, contexts=[entity("com.acme/user", {"email": address, address: 1})])
    (masked,) = daemon.transform(masking("user_id") + between + masking("com.acme.user.email", salt=""), [event]).lines
    assert entities_of(masked)[0]["data"] == {"email": hashed(address, ""), hashed(address): 1}
    assert columns_of(masked)["user_id"] == columns_of(masked)["se_label"] == hashed(address)


def test_the_key_and_attributes(daemon):
    before = step("spEnrichedSetPk", atomic_field="page_url") + step("opensnowcat", set_metadata={"url": "page_url"})
    config = chain(before + masking("user_id")) + FAILURE_FILE
    event = line(user_id="cust-884213", page_url="/CUST-884213")
    assert f"PartitionKey:/{hashed('cust-884213')},".encode() in daemon.run(config, event).stdout
    report = json.loads(daemon.run(config, event, "try", "--json", "-").stdout)
    assert report["copies"] == []


@pytest.mark.parametrize("copies", [True, False])
def test_enrichments_are_followed_too(daemon, copies):
    put_schema(daemon.folder / "iglu", "a/b", {})
    strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": "s"}}
    put_enrichment(
        daemon.folder / "e", "pii_enrichment_config", {"pii": [{"pojo": {"field": "user_id"}}], "strategy": strategy}
    )
    put_enrichment(daemon.folder / "e", "anon_ip", {"anonOctets": 2})
    url = "http://a.example/?u=cust-884213&i=203.0.113.7"
    request = payload(querystring=f"e={PAGE_VIEW['e']}&uid=cust-884213&ip=203.0.113.7&url={quote(url, safe='')}")
    steps = step("base64Decode") + step("enrich", schemas_path="iglu", enrichments_path="e", copies=copies)
    (masked,) = daemon.transform(steps, [base64.b64encode(request)]).lines
    assert columns_of(masked)["page_urlquery"] == (f"u={hashed('cust-884213')}&i=203.0.x.x" if copies else url[18:])


ID = "cust-884213"
SNOWPLOW = "com.snowplowanalytics.snowplow"
FORM = entity(
    f"{SNOWPLOW}/submit_form",
    {"elements": [{"name": "promo", "value": "summer2024"}, {"name": "f2", "value": "ann@example.com"}]},
)


def test_redacting_the_referrer_leaves_the_page_alone(daemon):
    events = shared("corpus/real/media.tsv").read_bytes().splitlines()
    done = daemon.transform(masking("page_referrer", strategy="redact"), events).lines
    assert [columns_of(one)["page_url"] for one in done] == [columns_of(one)["page_url"] for one in events]


@pytest.mark.parametrize("path", ["submit_form", "submit_form.elements", "submit_form.elements.value"])
def test_of_a_forms_values_only_contact_data_is_followed(daemon, path):
    event = line(unstruct_event=FORM, mkt_campaign="summer2024", page_title="for ann@example.com")
    (masked,) = daemon.transform(masking(f"{SNOWPLOW}.{path}", strategy="redact"), [event]).lines
    assert [columns_of(masked)[name] for name in ("mkt_campaign", "page_title")] == ["summer2024", "for [REDACTED]"]


@pytest.mark.parametrize("of_step", [True, False])
def test_a_rules_own_copies_wins(daemon, of_step):
    rules = {"se_label": {"strategy": "hash", "copies": True}, "user_id": {"strategy": "hash", "copies": False}}
    steps = step("opensnowcat", copies=of_step, filters={"transform": {"salt": "s", "fields": rules}})
    (masked,) = daemon.transform(steps, [line(se_label="Ann Lee", user_id=ID, page_title=f"Ann Lee, {ID}")]).lines
    assert columns_of(masked)["page_title"] == f"{hashed('Ann Lee')}, {ID}"


def test_a_part_of_the_url_and_a_token_are_followed(daemon):
    event = line(
        mkt_term="flat 12b",
        contexts=[entity("com.acme/login", {"token": "a1b2c3d4e5f6a7b8", "password": "summer2024"})],
        page_url="/summer2024?utm_term=flat+12b&t=a1b2c3d4e5f6a7b8",
    )
    (masked,) = daemon.transform(masking("mkt_term", "com.acme.login.token", "com.acme.login.password"), [event]).lines
    assert columns_of(masked)["page_url"] == f"/summer2024?utm_term={hashed('flat 12b')}&t={hashed('a1b2c3d4e5f6a7b8')}"


def test_a_short_id_is_followed_as_a_whole_segment_parameter_or_field(daemon):
    url = "/users/{0}/orders/48213-b?uid={0}&w=48213px"
    data = {"buyer": "48213", "customerId": 48213, "millis": 48213, "text": "won 48213 points"}
    event = line(user_id="48213", page_url=url.format("48213"), ti_sku="48213", contexts=[entity("com.acme/any", data)])
    (masked,) = daemon.transform(masking("user_id"), [event]).lines
    assert [columns_of(masked)[name] for name in ("page_url", "ti_sku")] == [url.format(hashed("48213")), "48213"]
    assert entities_of(masked)[0]["data"] == data | {"buyer": hashed("48213"), "customerId": None}


def test_a_price_or_a_product_is_no_copy_of_a_numeric_id(daemon):
    product = entity(f"{SNOWPLOW}.ecommerce/product", {"id": "482130", "price": 482130})
    events = [
        line(user_id="482130", ti_sku="SKU-482130", contexts=[product]),
        line(user_id="100000", ti_sku="x", contexts=[entity("com.acme/any", {"sum": 100000})]),
    ]
    masked = daemon.transform(masking("user_id"), events).lines
    assert [columns_of(one) | {"user_id": ""} for one in masked] == [
        columns_of(one) | {"user_id": ""} for one in events
    ]


@pytest.mark.parametrize("user", ["48213", "bob", "Jörg@example.com"])
def test_an_id_is_followed_into_a_link_between_domains(daemon, user):
    def link(text):
        return f"/?_sp=d.1700000000000.s.{base64.urlsafe_b64encode(text.encode()).decode().rstrip('=')}.YXBw.web."

    event = line(user_id=user, page_url=link(user), contexts=[entity("com.acme/any", {"to": link(user)})])
    (masked,) = daemon.transform(masking("user_id"), [event]).lines
    assert columns_of(masked)["page_url"] == entities_of(masked)[0]["data"]["to"] == link(hashed(user))


def test_a_pseudonym_that_equals_another_id_of_the_event_is_not_masked_again(daemon):
    secret = "sixteen bytes or more"
    second = Pseudonyms(secret).of("4821")
    third = Pseudonyms(secret).of(second)
    event = line(user_id="4821", domain_userid=second, page_url=f"/4821/{second}")
    (masked,) = daemon.transform(
        masking("user_id", "domain_userid", strategy="pseudonymize", salt=secret), [event]
    ).lines
    assert [columns_of(masked)[name] for name in ("user_id", "domain_userid", "page_url")] == [
        second,
        third,
        f"/{second}/{third}",
    ]
