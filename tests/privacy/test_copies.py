import base64
import hashlib
import json
from urllib.parse import quote

import pytest

from snowbridge_py.privacy.copies import FOLDED_INTO_ASCII
from tests.support.command import FAILURE_FILE, chain, step
from tests.support.events import columns_of, entities_of, entity, line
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
