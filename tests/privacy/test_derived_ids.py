"""An event without `eid` gets the same id each time, and no id that leaves a masking step confirms a guess."""

import json
import re
import uuid

import pytest

from tests.support.command import step
from tests.support.enrichments import as_lines, enrich_steps
from tests.support.events import columns_of
from tests.support.payloads import post, put_enrichment

SECRET, SENT_ID = "0123456789abcdef", "c6ef3124-b53a-4b13-a233-0088f79dcbcb"
ANN, BOB = ({"uid": f"{name}@example.com"} for name in ("ann", "bob"))
REQUESTS = [post(ANN, ANN, ANN | {"eid": SENT_ID}), post(BOB), post(ANN, timestamp=1767323099999)]
REDACT = {"user_id": {"strategy": "redact"}}


def masking(fields, **more):
    return step("opensnowcat", filters={"transform": {"fields": fields} | more})


def ids(daemon, later="", *, are_steady=True, **options):
    lines = daemon.transform(enrich_steps(daemon.folder, **options) + later, as_lines(*REQUESTS, *REQUESTS)).lines
    found = [(json.loads(one) if one.startswith(b"{") else columns_of(one))["event_id"] for one in lines]
    assert found[:5] == found[5:] if are_steady else len(set(found)) == 9
    assert all(uuid.UUID(one).version == 4 and str(uuid.UUID(one)) == one for one in found)
    assert found[2] == SENT_ID
    return [found[at] for at in (0, 1, 3, 4)]


def test_each_run_gives_the_same_ids_and_each_event_its_own(daemon):
    assert len(set(first := ids(daemon))) == 4
    assert ids(daemon) == first


@pytest.mark.parametrize(
    "later",
    [
        masking(REDACT),
        masking(REDACT | {"event_fingerprint": {"strategy": "redact"}}),
        step("keep", fields=["event_id", "collector_tstamp"]),
        step("scrub", detect={"email": "redact"}),
        step("jq", jq_command=".", snowplow_mode=True) + step("scrub", detect={"email": "redact"}),
    ],
    ids=range(5),
)
def test_without_a_salt_the_id_is_random_unless_enrich_has_one(daemon, later):
    assert len(set(ids(daemon, later, are_steady=False))) == 4
    assert ids(daemon, later, event_id_salt=SECRET) == ids(daemon, masking(REDACT, salt=SECRET))


def test_with_a_salt_the_id_depends_on_it_and_tells_all_events_apart(daemon):
    runs = [ids(daemon, later) for later in ("", masking(REDACT, salt=SECRET), masking(REDACT, salt=SECRET[::-1]))]
    assert len({one for run in runs for one in run}) == 12
    assert ids(daemon, masking(REDACT, salt=SECRET) + step("keep", fields=["event_id"])) == runs[1]


def test_an_enrichment_that_masks_replaces_the_id(daemon):
    bare = ids(daemon)
    put_enrichment(daemon.folder / "enrichments", "anon_ip", {"anonOctets": 2})
    assert set(ids(daemon, are_steady=False)).isdisjoint(bare)


def test_a_key_that_was_made_from_the_id_follows_it(daemon):
    steps = enrich_steps(daemon.folder) + step("spEnrichedSetPk", atomic_field="event_id") + masking(REDACT)
    output = daemon.transform(steps, as_lines(post(BOB)), 'target {\n use "stdout" {}\n}\n').stdout.decode()
    first, second = re.findall(r"\w{8}-\w{4}-4\w{3}-\w{4}-\w{12}", output)[:2]
    assert first == second != ids(daemon)[2]
