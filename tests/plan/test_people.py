"""Whose a stored message is, in each shape that a store may hold."""

import base64
import json
import pickle
import random

import msgspec
import pytest

from snowbridge_py.connectors.packed_records import pack, unpack
from snowbridge_py.plan.people import ListedPeople
from snowbridge_py.plugin import Event, Fate
from snowbridge_py.snowplow.failure_records import Error, FailedMessage, RecordStyle, Stop, TooLarge, make_records
from snowbridge_py.snowplow.formats import WRITERS
from snowbridge_py.snowplow.payload import decode_payload
from snowbridge_py.snowplow.stored_records import read_record
from snowbridge_py.workbench.record_parts import join_parts
from tests.support.events import entity, line, wrap
from tests.support.payloads import in_base64, payload, post

ANN, BOB, PATH = "ann@shop.test", "bob@shop.test", "com.acme.user.email"
VISITOR = "0c1e0a52-5f0e-4a3b-9a57-1f2d3c4b5a69"
KEPT, REMOVED, UNREADABLE = Fate.KEPT, Fate.REMOVED, Fate.UNREADABLE


def people():
    return ListedPeople.of({"user_id": [ANN, "42"], PATH: [ANN], "network_userid": [VISITOR]})


def user(email):
    return [entity("com.acme/user", {"email": email})]


def failed(email):
    return [entity("com.snowplowanalytics.snowplow/failure", user(email)[0] | {"errors": []})]


def users_in(request):
    return [item.get("uid") for item in json.loads(decode_payload(request).body)["data"]]


def records_of(data, style="snowplow", limit=10**6, reason=None):
    reason = reason or Error("api", "400", f"refused {ANN}")
    message = FailedMessage(data=data, original=data, reason=reason, read_ns=0, stop=Stop(1, "target", "abc"))
    return make_records(message, RecordStyle(style), lambda record: len(record) <= limit)


def sifted(listed, records):
    """Searches first, as the command does."""
    for record in records:
        listed.fate_of(record)
    fates = [(record, listed.fate_of(record)) for record in records]
    assert UNREADABLE not in dict(fates).values()
    return [record if fate is KEPT else fate for record, fate in fates if fate is not REMOVED]


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize(
    ("columns", "fate"),
    [
        ({"user_id": " Ann@Shop.test"}, REMOVED),
        ({"user_id": "42.0"}, REMOVED),
        ({"contexts": user(BOB) + user(ANN)}, REMOVED),
        ({"derived_contexts": failed(ANN)}, REMOVED),
        ({"network_userid": VISITOR.upper()}, REMOVED),
        ({"user_id": "142", "page_title": ANN, "contexts": user(f"jo{ANN}"), "derived_contexts": failed(BOB)}, KEPT),
        ({"se_label": "42"}, KEPT),
    ],
)
def test_an_event_is_judged_by_its_fields_in_each_format(form, columns, fate):
    data = WRITERS[form](Event.parse(line(app_id="shop", **columns)))
    assert [people().fate_of(one) for one in (data, base64.b64encode(data))] == [fate, fate]


@pytest.mark.parametrize(
    ("data", "fate"),
    [
        (line(user_id=ANN)[:60], REMOVED),
        (line(user_id=ANN, page_title="a\tb") + b"\xff", REMOVED),
        (line(user_id=BOB, contexts="{broken"), KEPT),
        (line(user_id=BOB, contexts=wrap(user(ANN))[:-3]), UNREADABLE),
        (line(user_id=ANN)[:60] + line(user_id=BOB), UNREADABLE),
        (line(user_id=ANN).decode().encode("utf-16"), UNREADABLE),
        (b"junk", KEPT),
        (b"", KEPT),
        (b"to=ANN%40shop.test", UNREADABLE),
        (b"cx=" + in_base64(wrap(user(ANN))).encode(), UNREADABLE),
        (json.dumps({"customer": {"mail": ANN}}).encode(), UNREADABLE),
        (json.dumps({"customer": {"mail": BOB}}).encode(), KEPT),
        (json.dumps({"user_id": 42, "anything": 1}).encode(), REMOVED),
        (json.dumps([{"user_id": ANN}, {"user_id": BOB}]).encode(), UNREADABLE),
        (post({"uid": ANN})[:-60], UNREADABLE),
        (pack([post({"uid": BOB})], "gzip", None)[:-20], UNREADABLE),
        (payload(querystring="e=pv&uid=ann%40shop.test"), REMOVED),
        (payload(querystring="e=pv&uid=7&vid=42"), KEPT),
        (post({}, {}, network_user_id=VISITOR), REMOVED),
        (post({"tnuid": VISITOR[::-1]}, network_user_id=VISITOR), UNREADABLE),
        (post({"cx": in_base64(wrap(user(ANN))[:-3])}), UNREADABLE),
        (payload(path="/com.mailchimp/v1", body="data%5Bemail%5D=ann%40shop.test"), UNREADABLE),
        (payload(path="/com.mailchimp/v1", body="data%5Bemail%5D=bob%40shop.test"), KEPT),
    ],
    ids=lambda value: value.name if isinstance(value, Fate) else "",
)
def test_other_data_is_removed_only_with_certainty_and_named_if_an_id_shows_in_it(data, fate):
    assert people().fate_of(data) is fate


def test_a_request_loses_only_the_persons_events():
    items = [{"uid": ANN}, {"uid": BOB}, {"cx": in_base64(wrap(user(ANN)))}, {"ue_pr": wrap(user(ANN)[0])}, {}]
    old = decode_payload(request := post(*items, headers=["Accept: */*"]))
    new = decode_payload(people().fate_of(request))
    first, second = (item["eid"] for item in json.loads(new.body)["data"])
    assert json.loads(new.body) == json.loads(decode_payload(post({"uid": BOB, "eid": first}, {"eid": second})).body)
    assert msgspec.structs.replace(new, body=old.body) == old


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_a_packed_record_keeps_the_other_payloads(compression):
    record = pack([post({"uid": ANN}), other := post({"uid": BOB}), post({"uid": "42"}, {"uid": "7"})], compression, 1)
    first, second = unpack(left := people().fate_of(record)).payloads
    assert (left[:2], first, users_in(second)) == (record[:2], other, ["7"])
    assert people().fate_of(pack([post({"uid": ANN})], compression, 1)) is REMOVED


@pytest.mark.parametrize("limit", [10**6, 1200])
@pytest.mark.parametrize(
    ("style", "reason"), [("snowplow", None), ("event_forwarding", None), ("snowplow", TooLarge(1, 2))]
)
def test_failure_records_whole_and_in_parts_can_be_replayed_without_the_person(style, reason, limit):
    padding = "".join(random.Random(1).choices("abc é", k=3000))
    own, other = line(user_id=ANN, page_title=padding), line(user_id=BOB, page_title=padding)
    request = post({"uid": ANN}, {"uid": BOB, "page": padding})
    kept = records_of(other, style, limit, reason or Error("api", "400", "refused"))
    records = [*records_of(own, style, limit, reason), *kept, *records_of(request, style, limit, reason)]
    random.Random(2).shuffle(records)
    left = sifted(listed := people(), records)
    assert (len(kept) > 1) == (limit == 1200)
    assert (set(kept) <= set(left), listed.unjoined, ANN.encode() in b"".join(left)) == (True, {}, False)
    event, rest = sorted(one.payload for _, one in join_parts((None, read_record(record, limit)) for record in left))
    assert (event, users_in(rest)) == (other, [BOB])
    assert sifted(people(), left) == left


@pytest.mark.parametrize("style", ["snowplow", "event_forwarding"])
def test_an_error_that_quotes_the_person_is_taken_out_of_somebody_elses_record(style):
    (record,) = records_of(line(user_id=BOB), style)
    assert (
        sifted(people(), [record]) == [record.replace(f"refused {ANN}".encode(), b"this text was erased")] != [record]
    )


def test_a_copy_for_a_daemon_knows_the_parts_that_were_joined():
    parts = records_of(line(user_id=ANN, page_title="x" * 3000), limit=1200)
    sifted(listed := people(), parts)
    for copy in (
        pickle.loads(pickle.dumps(listed)),
        msgspec.json.decode(msgspec.json.encode(listed), type=ListedPeople),
    ):
        assert copy.fate_of(parts[-1]) is REMOVED
    assert ANN not in repr(listed)


def test_no_damage_raises_or_removes_somebody_else():
    chance, request = random.Random(3), post({"uid": BOB, "cx": in_base64(wrap(user(BOB)))}, {})
    event = line(user_id=BOB, contexts=user(BOB), derived_contexts=failed(BOB))
    samples = [request, event, WRITERS["json"](Event.parse(event)), pack([request], "gzip", 1)]
    samples += [
        records_of(one, style, reason=Error("a", "b", "c"))[0]
        for one in samples
        for style in ("snowplow", "event_forwarding")
    ]
    listed = ListedPeople.of({"user_id": [ANN], PATH: [ANN]})
    for _ in range(3000):
        data = chance.choice(samples)
        start = chance.randrange(len(data))
        damaged = (
            data[:start]
            + chance.choice([b"", b'"', b"\t", b"\xff", b"null", b"[", b"\\ud800"])
            + data[start + chance.choice([0, 1, 5, 40]) :]
        )
        assert listed.fate_of(damaged) in (KEPT, UNREADABLE)
