"""Masking a copy must not blind a later `suppress` or change a later pseudonym, whatever steps stand in between."""

import base64
import hashlib
import json

import pytest

from snowbridge_py.privacy.pseudonyms import Pseudonyms
from tests.privacy.test_copies import hashed, masking
from tests.support.command import FAILURE_FILE, block, chain, hcl, read_lines, route, step
from tests.support.events import columns_of, entities_of, entity, line
from tests.support.payloads import PAGE_VIEW, payload, put_enrichment, put_schema

LISTED, UNLISTED = "cust-884213", "cust-555111"
SCRIPT = """
def set_app(message):
    message.event["app_id"] = "shop"
    return message

def set_data(message):
    message.data = b"shop" + message.data
    return message

def split(message):
    twin = message.copy()
    twin.event["app_id"] = "shop"
    return [twin]

def edit_entities(message):
    message.event.contexts.reverse()
    for entity in message.event.contexts:
        entity.data["seen"] = True
    return message

def move(message):
    message.event["se_action"], message.event["se_label"] = message.event["se_label"], None
    return message

def extend(message):
    message.event["se_label"] += "/x"
    return message

def join(message):
    message.event["se_label"] += "x"
    return message

def move_and_extend(message):
    return move(extend(message))

def cut(message):
    message.event["se_action"] = message.event["page_url"].rpartition("/")[2][:11].lower()
    return message

def from_key(message):
    message.event["se_action"] = message.key
    return message

def refill(message):
    message.event["se_label"] = f"/?uid={message.event['user_id']}"
    message.event["user_id"] = "55511177"
    return message

def lower(message):
    message.event["user_id"] = message.event["user_id"].lower()
    return message

def show(message):
    raise ValueError(message.data, message, vars(type(message)), dict(message.event))
"""


def python(function):
    return step("python", script_path="script.py", function=function)


def suppress(field):
    return step("suppress", fields=[field], list="erased")


CLEAR_LABEL = "function process(event) { event.setSe_label(null); }"
SCRUB = step("scrub", detect={"email": "redact"})
BETWEEN = {
    "nothing": "",
    "python edit": python("set_app"),
    "python data": python("set_data"),
    "python split": python("split"),
    "python entities": python("edit_entities"),
    "js": step("js", script="function main(x) { return { Data: 'shop' + x.Data }; }"),
    "jsEnrichment": step("jsEnrichment", script="function process(event) { event.setApp_id('shop'); }"),
    "base64": step("base64Encode") + step("base64Decode"),
    "keep": step("keep", fields=["user_id", "se_label", "com.acme.user.id", "com.acme.user.friends"]),
    "another masking": python("set_app") + masking("domain_userid") + python("set_data"),
}


@pytest.fixture(autouse=True)
def _files(daemon):
    (daemon.folder / "script.py").write_text(SCRIPT)
    (daemon.folder / "erased").write_text(f"{LISTED}\nother-123/x\n")


@pytest.mark.parametrize("between", BETWEEN)
def test_suppress_finds_a_listed_id_that_was_masked_as_a_copy(daemon, between):
    labels = [(LISTED, LISTED), (UNLISTED, UNLISTED), (LISTED, f"/{LISTED}"), (LISTED, "plain")]
    events = [line(user_id=user, se_label=label) for user, label in labels]
    done = daemon.transform(masking("user_id") + BETWEEN[between] + suppress("se_label"), events)
    assert [columns_of(one)["se_label"] for one in done.lines] == [hashed(UNLISTED), f"/{hashed(LISTED)}", "plain"]


@pytest.mark.parametrize("strategy", ["hash", "redact"])
@pytest.mark.parametrize(
    ("between", "columns"),
    [
        (python("move"), {"user_id": LISTED, "se_label": LISTED}),
        (python("move") + masking("app_id"), {"user_id": LISTED, "se_label": LISTED}),
        (python("move"), {"user_id": LISTED, "se_label": LISTED, "domain_userid": UNLISTED, "se_action": UNLISTED}),
        (python("move_and_extend"), {"user_id": "other-123", "se_label": "other-123"}),
        (python("cut"), {"user_id": LISTED, "page_url": f"/u/{LISTED.upper()}"}),
    ],
    ids=["moved", "masked again", "over another copy", "extended", "cut"],
)
def test_suppress_fails_closed_for_a_copy_that_a_script_has_moved(daemon, strategy, between, columns):
    steps = masking("user_id", "domain_userid", strategy=strategy) + between + suppress("se_action")
    done = daemon.transform(steps, [line(**columns), line(user_id=UNLISTED, se_label=UNLISTED, page_url="/")])
    assert (len(done.lines), done.totals["filtered"]) == (1, 1)


def test_suppress_finds_a_copy_that_came_from_the_key(daemon):
    steps = step("spEnrichedSetPk", atomic_field="se_label") + step("jsEnrichment", script=CLEAR_LABEL)
    steps += masking("user_id") + python("from_key") + suppress("se_action")
    done = daemon.transform(steps, [line(user_id=user.upper(), se_label=user) for user in (LISTED, UNLISTED)])
    assert [columns_of(one)["se_action"] for one in done.lines] == [hashed(UNLISTED.upper())]


@pytest.mark.parametrize("strategy", ["hash", "redact"])
@pytest.mark.parametrize("between", [*BETWEEN, "scrub"])
def test_a_field_has_one_pseudonym_whatever_else_is_in_the_event(daemon, between, strategy):
    user = entity("com.acme/user", {"id": 884213, "friends": [LISTED, "884213"], "note": "ann@example.com"})
    fixed = {"se_label": LISTED, "page_url": f"/{LISTED}", "contexts": [user, entity("com.acme/cart", {})]}
    events = [
        line(user_id=user_id, network_userid=other, page_title=title, **fixed)
        for user_id, other in [(LISTED, "884213"), (UNLISTED, "")]
        for title in ("Home", "ann@example.com")
    ]
    steps = masking("user_id", "network_userid", strategy=strategy) + BETWEEN.get(between, SCRUB)
    done = daemon.transform(steps + masking("se_label", "com.acme.user.id", "com.acme.user.friends", salt="t"), events)
    assert [columns_of(one)["se_label"] for one in done.lines] == [hashed(LISTED, "t")] * 4
    users = [found["data"] for one in done.lines for found in entities_of(one) if "id" in found["data"]]
    assert [[user["id"], *user["friends"]] for user in users] == [
        [hashed(value, "t") for value in ("884213", LISTED, "884213")]
    ] * 4
    assert b"884213" not in done.stdout


@pytest.mark.parametrize(
    ("between", "label", "expected"),
    [(python("extend"), LISTED, f"{LISTED}/x"), (SCRUB, f"{LISTED} ann@example.com", f"{LISTED} [REDACTED]")],
    ids=["script", "scrub"],
)
def test_a_change_beside_the_copy_keeps_the_pseudonym(daemon, between, label, expected):
    events = [line(user_id=user, se_label=label) for user in (LISTED, UNLISTED)]
    done = daemon.transform(masking("user_id") + between + masking("se_label", salt="t"), events)
    assert [columns_of(one)["se_label"] for one in done.lines] == [hashed(expected, "t")] * 2


def test_a_later_step_never_brings_back_a_masked_value(daemon):
    steps = masking("user_id") + python("join") + masking("app_id")
    (masked,) = daemon.transform(steps, [line(user_id=LISTED, se_label=LISTED)]).lines
    assert columns_of(masked)["se_label"] == hashed(LISTED) + "x"
    idle = {"se_label": {"strategy": "anonymize_ip", "anon_segments": 0}}
    steps = masking("user_ipaddress") + python("set_app") + step("opensnowcat", filters={"transform": {"fields": idle}})
    (masked,) = daemon.transform(steps, [line(user_ipaddress="2001:DB8::7", se_label="2001:db8::7")]).lines
    assert columns_of(masked)["se_label"] == hashed("2001:DB8::7")


def test_a_key_that_was_masked_as_a_copy_hides_no_value_from_a_later_rule(daemon):
    event = line(user_id="address1", contexts=[entity("com.acme/user", {"address1": "Elm Street"})])
    steps = masking("user_id") + python("edit_entities") + masking("com.acme.user.address1")
    (masked,) = daemon.transform(steps, [event]).lines
    assert entities_of(masked)[0]["data"] == {hashed("address1"): hashed("Elm Street"), "seen": True}


@pytest.mark.parametrize("copies", [True, False])
def test_a_text_with_a_masked_copy_in_it_is_still_followed(daemon, copies):
    steps = masking("user_id") + step("spEnrichedSetPk", atomic_field="page_url") + python("from_key")
    rule = {"page_url": {"strategy": "hash", "copies": copies}}
    config = chain(steps + step("opensnowcat", filters={"transform": {"salt": "s", "fields": rule}})) + FAILURE_FILE
    output = daemon.run(config, line(user_id=LISTED, page_url=f"/{LISTED}/secret")).stdout
    assert output.count(b"secret") == (0 if copies else 1)
    assert f"PartitionKey:{hashed(f'/{LISTED}/secret')},".encode() in output


def test_each_route_knows_what_the_shared_steps_masked(daemon):
    routes = route("a", block("target", "file", hcl(path="a")), python("set_app") + suppress("se_label"))
    routes += route("b", block("target", "file", hcl(path="b")), python("set_data") + masking("se_label", salt="t"))
    daemon.run(chain(masking("user_id")) + routes + FAILURE_FILE, line(user_id=LISTED, se_label=LISTED))
    assert read_lines(daemon.folder / "a") == []
    assert [columns_of(one)["se_label"] for one in read_lines(daemon.folder / "b")] == [hashed(LISTED, "t")]


def test_suppress_finds_a_copy_that_enrich_has_masked(daemon):
    put_schema(daemon.folder / "iglu", "a/b", {})
    strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": "s"}}
    put_enrichment(
        daemon.folder / "e", "pii_enrichment_config", {"pii": [{"pojo": {"field": "user_id"}}], "strategy": strategy}
    )
    requests = [payload(querystring=f"e={PAGE_VIEW['e']}&uid={user}&page={user}") for user in (LISTED, UNLISTED)]
    steps = step("base64Decode") + step("enrich", schemas_path="iglu", enrichments_path="e") + python("set_app")
    done = daemon.transform(steps + suppress("page_title"), list(map(base64.b64encode, requests)))
    assert [columns_of(one)["page_title"] for one in done.lines] == [hashed(UNLISTED)]


def test_a_script_and_its_failure_see_no_earlier_text(daemon):
    steps = masking("user_id") + python("set_app") + masking("app_id") + python("show")
    done = daemon.transform(steps, [line(user_id=LISTED, se_label=LISTED)])
    assert hashed(LISTED) in json.dumps(done.errors)
    assert LISTED not in json.dumps(done.errors) + done.stderr


SECRET = "sixteen bytes or more"
BY_NAME = step("scrub", salt=SECRET, detect={"by_name": "pseudonymize", "email": "pseudonymize"})


@pytest.mark.parametrize("strategy", ["pseudonymize", "hash"])
def test_the_place_of_scrub_changes_no_pseudonym(daemon, strategy):
    rule = masking("user_id", "com.acme.user.id", strategy=strategy, salt=SECRET)
    orders = [rule, BY_NAME + rule, rule + python("set_app") + BY_NAME, BY_NAME + python("split") + rule]
    routes = [route(f"r{at}", block("target", "file", hcl(path=f"r{at}")), steps) for at, steps in enumerate(orders)]
    events = [
        line(app_id="shop", user_id=one, contexts=[entity("com.acme/user", {"id": one})], page_url=url, se_label=label)
        for one in (LISTED, "48213", "ann@example.com", "c6ef3124-b53a-4b13-a233-0088f79dcbcb")
        for url, label in (("", ""), (f"/?uid={one}", one))
    ]
    daemon.run("".join(routes) + FAILURE_FILE, b"\n".join(events))
    expected, *others = (read_lines(daemon.folder / f"r{at}") for at in range(len(orders)))
    assert (len(expected), others) == (len(events), [expected] * len(others))


def test_scrub_masks_what_a_script_puts_into_a_masked_field_and_not_what_it_moves(daemon):
    steps = masking("user_id", strategy="pseudonymize", salt=SECRET) + python("refill") + BY_NAME
    masked, pseudonym = columns_of(daemon.transform(steps, [line(user_id=LISTED)]).lines[0]), Pseudonyms(SECRET).of
    assert (masked["user_id"], masked["se_label"]) == (pseudonym("55511177"), f"/?uid={pseudonym(LISTED)}")


def test_a_rule_after_scrub_masks_the_copies_of_the_value_that_scrub_was_given(daemon):
    fields, redacting = ("user_id", "com.acme.user.id"), step("scrub", detect={"by_name": "redact"})
    orders = [
        BY_NAME + masking(*fields, strategy="redact"),
        redacting + masking(*fields, strategy="redact"),
        redacting + masking(*fields, strategy="pseudonymize", salt=SECRET),
    ]
    routes = [route(f"r{at}", block("target", "file", hcl(path=f"r{at}")), steps) for at, steps in enumerate(orders)]
    events = [
        line(user_id=LISTED, page_url=f"/?c={LISTED}"),
        line(contexts=[entity("com.acme/user", {"id": 7482134})], page_url="/?c=7482134"),
    ]
    daemon.run("".join(routes) + FAILURE_FILE, b"\n".join(events))
    for at in range(len(orders)):
        urls = [columns_of(one)["page_url"] for one in read_lines(daemon.folder / f"r{at}")]
        assert len(urls) == len(events)
        assert not {f"/?c={LISTED}", "/?c=7482134"} & set(urls)


def test_a_rule_after_scrub_masks_a_key_that_was_made_from_its_field(daemon):
    redacting, pseudonym = step("scrub", detect={"by_name": "redact"}), Pseudonyms(SECRET).of
    orders = [
        (BY_NAME + masking("user_id", strategy="pseudonymize", salt=SECRET, copies=False), pseudonym),
        (redacting + masking("user_id", strategy="redact"), lambda _: "[REDACTED]"),
        (redacting + python("lower") + masking("user_id", strategy="redact"), lambda _: "[REDACTED]"),
    ]
    routes = [
        route(f"r{at}", block("target", "file", hcl(path=f"r{at}")), steps + python("from_key"))
        for at, (steps, _) in enumerate(orders)
    ]
    ids, keying = ["annsmith", "742", LISTED], chain(step("spEnrichedSetPk", atomic_field="user_id"))
    daemon.run(keying + "".join(routes) + FAILURE_FILE, b"\n".join(line(user_id=one) for one in ids))
    for at, (_, hide) in enumerate(orders):
        keys = [columns_of(one)["se_action"] for one in read_lines(daemon.folder / f"r{at}")]
        assert sorted(keys) == sorted(map(hide, ids))


def test_a_rule_masks_the_copies_of_a_value_whose_replacement_by_scrub_a_script_has_changed(daemon):
    steps = step("scrub", detect={"by_name": "redact"}) + python("lower") + masking("user_id", strategy="redact")
    masked = columns_of(daemon.transform(steps, [line(user_id=LISTED, se_label=f"of {LISTED}")]).lines[0])
    assert masked["se_label"] == "of [REDACTED]"


def test_scrub_lets_no_rule_see_behind_the_pseudonym_of_another_rule(daemon):
    rules = masking("user_id", strategy="pseudonymize", salt=SECRET) + masking("user_id", salt="")
    masked = columns_of(daemon.transform(BY_NAME + rules, [line(user_id=LISTED)]).lines[0])
    assert masked["user_id"] == hashlib.sha256(Pseudonyms(SECRET).of(LISTED).encode()).hexdigest()


def test_a_value_that_two_rules_of_one_step_cover_is_masked_twice_after_scrub_too(daemon):
    rules = masking("com.acme.user.id", "com.acme.user", strategy="pseudonymize", salt=SECRET)
    events = [line(contexts=[entity("com.acme/user", {"id": LISTED})])]
    pseudonym = Pseudonyms(SECRET).of
    assert pseudonym(pseudonym(LISTED)).encode() in daemon.transform(BY_NAME + rules, events).lines[0]
