"""No fingerprint that leaves a masking way confirms a guess, and each still tells duplicates from other events."""

import hashlib
import json

import pytest

from snowbridge_py.plugin import Message
from snowbridge_py.privacy.fingerprints import Fingerprints
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, read_lines, route, step
from tests.support.enrichments import as_lines, enrich_steps
from tests.support.events import columns_of, line
from tests.support.payloads import PAGE_VIEW, post, put_enrichment

SECRET, USER = "0123456789abcdef", "104213"
SENT = {"uid": USER, "url": "https://shop.test/", "eid": "c6ef3124-b53a-4b13-a233-0088f79dcbcb", "stm": "1767323045000"}
# A second delivery of the event, and another event with the same id.
REQUESTS = [
    post(SENT),
    post(SENT | {"stm": "1767323099000"}, ip_address="198.51.100.9", timestamp=1767323099999, user_agent="other"),
    post(SENT | {"url": "https://shop.test/cart"}),
]
KEEP = step("keep", fields=["event_id", "page_url", "event_fingerprint"])


def masking(strategy="redact", field="user_id", salt=None, **options):
    rules = {"fields": {field: {"strategy": strategy}}} | ({} if salt is None else {"salt": salt})
    return step("opensnowcat", filters={"transform": rules}, **options)


def as_enrich_makes_it(parameters):
    text = "".join(f"{name}\x1f{parameters[name]}\x1f" for name in sorted(parameters.keys() - {"eid", "stm"}))
    return hashlib.md5(text.encode()).hexdigest()


def recovered_user(fingerprint):
    """The attack of one who knows every parameter but the six digits."""
    guesses = map(str, range(100_000, 105_000))
    return next((one for one in guesses if as_enrich_makes_it(PAGE_VIEW | SENT | {"uid": one}) == fingerprint), None)


def fingerprints_of(lines):
    return [columns_of(one)["event_fingerprint"] for one in lines]


def assert_safe_and_useful(lines):
    first, again, other = fingerprints_of(lines)
    assert recovered_user(first) is None
    assert first == again != other
    assert len(bytes.fromhex(first)) == 16


@pytest.fixture
def enrichments(daemon):
    folder = daemon.folder / "enrichments"
    put_enrichment(folder, "event_fingerprint_config", {"hashAlgorithm": "MD5", "excludeParameters": ["eid", "stm"]})
    return folder


def put_pii(folder, salt):
    strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": salt}}
    put_enrichment(folder, "pii_enrichment_config", {"pii": [{"pojo": {"field": "user_id"}}], "strategy": strategy})


def enriched(daemon, later="", requests=REQUESTS, **options):
    return daemon.transform(enrich_steps(daemon.folder, **options) + later, as_lines(*requests)).lines


@pytest.mark.parametrize(
    "later", [masking("hash", salt=SECRET), masking("hash", salt="short"), masking(), KEEP], ids=range(4)
)
def test_a_masked_user_id_cannot_be_recovered(daemon, enrichments, later):
    assert_safe_and_useful(enriched(daemon, later))


@pytest.mark.parametrize("salt", [SECRET, "short"])
def test_the_pii_enrichment_protects_it(daemon, enrichments, salt):
    put_pii(enrichments, salt)
    assert_safe_and_useful(enriched(daemon))


def test_the_opt_out_leaves_it_open_to_the_attack(daemon, enrichments):
    put_pii(enrichments, SECRET)
    later = masking(protect_fingerprint=False) + step("keep", fields=["event_fingerprint"], protect_fingerprint=False)
    assert recovered_user(fingerprints_of(enriched(daemon, later, protect_fingerprint=False))[0]) == USER


def test_only_the_route_that_masks_replaces_it(daemon, enrichments):
    routes = route("raw", block("target", "file", 'path = "raw"')) + route("masked", DATA_ONLY, masking())
    done = daemon.run(routes + FAILURE_FILE, b"\n".join(enriched(daemon)))
    assert_safe_and_useful(done.lines)
    assert recovered_user(fingerprints_of(read_lines(daemon.folder / "raw"))[0]) == USER


def test_anon_ip_leaves_the_hidden_octets_out_even_where_they_are_copies(daemon, enrichments):
    put_enrichment(enrichments, "anon_ip", {"anonOctets": 1})
    requests = [post(SENT | {"ip": ip, "page": f"from {ip}"}) for ip in ("203.0.113.7", "203.0.113.8")]
    assert len(set(fingerprints_of(enriched(daemon, requests=requests)))) == 1


@pytest.mark.parametrize(
    "steps", [masking(), masking(field="app_id") + masking(), masking("hash", "app_id", "") + masking()]
)
def test_without_a_secret_it_depends_on_no_masked_value(daemon, steps):
    events = [
        line(user_id=user, page_title=f"Orders of {user}", event_fingerprint=as_enrich_makes_it({"uid": user}))
        for user in ("cust-1001", "cust-1002")
    ]
    assert len(set(daemon.transform(steps, events).lines)) == 1


def test_it_is_keyed_once_on_a_way_and_by_its_secret(daemon):
    events = [line(user_id=USER, event_fingerprint=digit * length) for digit in "ab" for length in (32, 128)]
    keyed = masking(salt=SECRET)
    once = fingerprints_of(daemon.transform(keyed, events).lines)
    assert (len(set(once)), list(map(len, once))) == (4, [32, 128, 32, 128])
    assert once[0] == "e35d855ba2e53a043bcd495afe5afe00"
    assert fingerprints_of(daemon.transform(keyed + masking(salt=SECRET * 2) + KEEP, events).lines) == once
    assert set(fingerprints_of(daemon.transform(masking(salt=SECRET * 2), events).lines)).isdisjoint(once)


def test_a_rule_on_the_column_wins_and_a_step_without_masking_leaves_it(daemon):
    events = [line(event_fingerprint="a" * 32)]
    hashed = daemon.transform(masking("hash", "event_fingerprint", SECRET), events).lines
    assert fingerprints_of(hashed) == [hashlib.sha256(("a" * 32 + SECRET).encode()).hexdigest()]
    assert fingerprints_of(daemon.transform(masking(field="event_fingerprint") + KEEP, events).lines) == ["[REDACTED]"]
    dropping = step("opensnowcat", filters={"drop": {"app_id": {"contains": ["qa"]}}})
    assert daemon.transform(dropping, events).lines == events


def test_its_copies_in_the_key_headers_and_attributes_are_replaced(apply):
    old = "a" * 32
    given = Message(line(event_fingerprint=old), key=old, headers={"id": f"1/{old}"}, attributes={"id": old})
    masked = apply(masking(output_format="json"), given)
    new = json.loads(masked.data)["event_fingerprint"]
    assert (masked.key, masked.headers, masked.attributes) == (new, {"id": f"1/{new}"}, {"id": new})
    assert new != old


def test_json_that_is_no_longer_an_event():
    def protected(secret, **members):
        return json.loads(Fingerprints(secret).protect(Message(json.dumps(members).encode())).data)

    first, second = ({"event_fingerprint": digit * 32, "etl_tstamp": digit, "app_id": "a"} for digit in "ab")
    assert protected(None, **first)["event_fingerprint"] == protected(None, **second)["event_fingerprint"]
    as_event = Fingerprints(SECRET).protect(Message(line(**first)))
    assert protected(SECRET, **first) == first | {"event_fingerprint": fingerprints_of([as_event.data])[0]}
    assert protected(SECRET, event_fingerprint=None) == {"event_fingerprint": None}


def test_a_hash_without_a_salt_does_not_take_the_place_of_the_protection(daemon):
    fields = {"user_id": {"strategy": "redact"}, "event_fingerprint": {"strategy": "hash", "salt": ""}}
    events = [line(user_id=user, event_fingerprint=as_enrich_makes_it({"uid": user})) for user in ("1001", "1002")]
    assert len(set(daemon.transform(step("opensnowcat", filters={"transform": {"fields": fields}}), events).lines)) == 1


def jq(program):
    return step("jq", jq_command=program, snowplow_mode=True)


@pytest.mark.parametrize(
    ("steps", "guessable"),
    [
        (masking(protect_fingerprint=False), ["event_fingerprint"]),
        (jq("del(.user_id)"), ["event_fingerprint"]),
        (jq("{once: .event_fingerprint}"), ["once"]),
        (jq("{app_id}"), []),
        (masking() + jq("."), []),
        (step("spEnrichedSetPk", atomic_field="event_fingerprint") + masking(), []),
    ],
    ids=range(6),
)
def test_try_reports_a_bare_fingerprint_on_a_route_that_masks(daemon, steps, guessable):
    events = [line(app_id="a", user_id=USER, event_fingerprint=text) for text in ("a" * 22 + "5afe5afe00", "ab" * 16)]
    done = daemon.run(chain(steps), b"\n".join(events), "try", "--json", "-")
    found = [(one["field"], one["kind"], one["count"]) for one in json.loads(done.stdout)["personal_data"]]
    assert (done.status, found) == (len(guessable), [(name, "guessable fingerprint", 1) for name in guessable])
