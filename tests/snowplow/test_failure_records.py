import base64
import hashlib
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py import __version__
from snowbridge_py.plugin import MIB
from snowbridge_py.snowplow.failure_records import (
    A_PIECE,
    AS_READ,
    SMALLEST_RECORD_LIMIT,
    Error,
    FailedMessage,
    RecordStyle,
    Stop,
    TooLarge,
    make_records,
)
from snowbridge_py.snowplow.stored_records import read_record
from snowbridge_py.workbench.record_parts import join_parts
from snowbridge_py.workbench.samples import LineOfFile
from tests.support.command import DATA_ONLY, block, chain, hcl, read_lines, use
from tests.support.events import assert_matches_schema

READ_NS = 1772600767_900_000_000
ERROR = Error("transformation", "TransformationError", "it broke: badly")
KINDS = [(ERROR, "snowplow"), (ERROR, "event_forwarding"), (TooLarge(10, 2**40, "n" * 50), "snowplow")]
LONGEST_PLACE = {"route": "r" * 40, "stop": Stop(100, "target", "abcdef")}


def encoded(data, reason=ERROR, record_format="snowplow", limit=10**9, **fields):
    fields = {"original": data, "is_changed": "original" in fields} | fields
    failed = FailedMessage(data=data, reason=reason, read_ns=READ_NS, **fields)
    records = make_records(failed, RecordStyle(record_format), lambda record: len(record) <= limit)
    assert max(map(len, records)) <= limit
    return records


def record(*arguments, **fields):
    (only,) = encoded(*arguments, **fields)
    return json.loads(only)["data"]


def read_back(records):
    return [found for _, found in join_parts((LineOfFile("file", 1), read_record(line, MIB)) for line in records)]


def test_generic_error():
    assert record("é".encode(), route="ads", stop=Stop(2, "jq")) == {
        "processor": {"artifact": "snowbridge-py", "version": __version__},
        "payload": "é",
        "failure": {
            "timestamp": "2026-03-04T05:06:07Z",
            "errors": ["it broke: badly", "format 2", "failed at step 2 (jq) of route ads", AS_READ],
        },
    }
    assert record(b"new", original=b"old")["failure"]["errors"] == ["it broke: badly", "format 2"]


def test_event_forwarding_holds_both_states(daemon):
    steps = use("scripted", 'obeys = false\nsuffix = "!"') + use("scripted")
    (found,) = daemon.transform(steps, [b"fail a"], 'failure_parser { format = "event_forwarding" }').failures
    failure = found["data"]["failure"]
    assert (found["data"]["payload"], failure["latestState"]) == ("fail a", "fail a!")
    assert (failure["errorType"], failure["errorCode"]) == ("transformation", "TransformationError")
    assert failure["errorMessage"].startswith("scripted failure: as asked; format 2")


FORWARDING = 'failure_parser { format = "event_forwarding" }\n'
PROCESSOR = {"artifact": "snowbridge-py", "version": __version__}


def forwarder(**options):
    return f"forwarder {{\n{hcl(**options)}}}\n"


@pytest.mark.parametrize(
    ("config", "env", "version", "members"),
    [
        (forwarder(id="f-17", name='the "ads" é'), {}, "1-0-1", {"id": "f-17", "name": 'the "ads" é'}),
        (forwarder(id="", name="ads") + "snowbridge_version = 5", {}, "1-0-1", {"name": "ads"}),
        ("", {"SNOWBRIDGE_VERSION": "6"}, "1-0-1", {}),
        (forwarder(id="") + "snowbridge_version = 5", {}, "1-0-0", {}),
    ],
    ids=range(4),
)
def test_the_version_follows_the_config_and_replay_reads_either(daemon, config, env, version, members):
    (found,) = daemon.transform(use("scripted"), [b"fail a"], FORWARDING + config, env).failures
    assert found["schema"].endswith(f"/event_forwarding_error/jsonschema/{version}")
    assert found["data"]["processor"] == PROCESSOR | members
    theirs = found | {"data": found["data"] | {"processor": {"artifact": "snowbridge", "version": "6.3.0", **members}}}
    (daemon.folder / "old").write_text(f"{json.dumps(found)}\n{json.dumps(theirs)}\n")
    done = daemon.run(DATA_ONLY, b"", "replay", "old")
    assert (done.status, done.lines) == (0, [b"fail a"] * 2)


@pytest.mark.parametrize("parser", [FORWARDING, ""], ids=["forwarding", "snowplow"])
def test_other_records_do_not_name_the_forwarder(daemon, parser):
    target = block("target", "scripted", 'answers = { huge = ["oversized"] }')
    done = daemon.transform(use("scripted"), [b"huge", b"fail"], target + parser + forwarder(id="f"))
    others = [one for one in done.failures if "event_forwarding" not in one["schema"]]
    assert [(one["schema"][-5:], one["data"]["processor"]) for one in others] == [("1-0-0", PROCESSOR)] * (
        1 if parser else 2
    )
    assert ("forwarder has no effect" in done.stderr) == (not parser)


def test_a_long_name_needs_room_in_each_part(daemon):
    def config(limit):
        failures = block("failure_target", "file", f'path = "records"\nbatching {{ max_message_bytes = {limit} }}')
        return chain(use("scripted")) + failures + FORWARDING + forwarder(name="é" * 500)

    assert "max_message_bytes of at least 2011" in daemon.run(config(2010), b"", "validate").stderr
    assert daemon.run(config(2011), long := b"fail " + b"x" * 3000).status == 0
    assert daemon.run(DATA_ONLY, b"", "replay", "records").lines == [long]


def test_text_is_utf_8_but_for_line_separators_and_what_sqs_refuses():
    (line,) = encoded("Жé🎉\n\x85\u2028\u2029\ufffe\uffff".encode())
    assert line.endswith(r'"Жé🎉\n\u0085\u2028\u2029\ufffe\uffff"}}'.encode())


@pytest.mark.parametrize(("reason", "record_format"), KINDS)
@pytest.mark.parametrize("data", [b"", b"text", b"\xff" * 2000, "🎉\t".encode() * 500], ids=len)
def test_records_and_their_parts_match_their_schemas(data, reason, record_format):
    for line in encoded(data, reason, record_format, SMALLEST_RECORD_LIMIT, **LONGEST_PLACE):
        assert_matches_schema(json.loads(line))


@pytest.mark.parametrize(("reason", "record_format"), KINDS)
def test_bytes_that_are_not_text_can_be_recovered(reason, record_format):
    found = record(b"\xff\x00", reason, record_format)
    assert base64.b64decode(found["payload"]) == b"\xff\x00"
    assert "payload is base64" in json.dumps(found["failure"])


@given(
    st.binary(max_size=90) | st.text(max_size=90).map(str.encode),
    st.sampled_from([1, 40]),
    st.sampled_from(["snowplow", "event_forwarding", "too large"]),
    st.sampled_from(
        ["\0" * 5000, "x; payload is base64", "; payload truncated from 1 bytes", f"; {AS_READ}; format 3"]
    ),
    st.sampled_from([{}, {"original": b"\xffas read"}, {"history": A_PIECE, "original_left": Stop(1, "enrich")}]),
    st.integers(SMALLEST_RECORD_LIMIT, 3000),
    st.randoms(use_true_random=False),
)
def test_the_whole_payload_comes_back_in_any_order_and_with_repeats(data, times, kind, text, history, limit, order):
    data *= times
    reason = TooLarge(1, 9999) if kind == "too large" else Error("api", "c" * 99, text)
    records = encoded(data, reason, kind, limit, **history, **LONGEST_PLACE)
    records *= min(len(records), 2)
    (found,) = read_back(order.sample(records, len(records)))
    forwarded = kind == "event_forwarding"
    assert (found.payload, found.route) == (history.get("original", data) if forwarded else data, "r" * 40)
    if found.as_read or kind != "too large":  # its notes may have no room for saying so
        assert found.as_read == ("history" not in history if forwarded else not history)


def test_each_part_has_its_index_the_count_and_the_digest_and_format_1_calls_it_truncated():
    parts = encoded(data := random.Random(1).randbytes(1500), limit=1500)
    digest = hashlib.sha256(data).hexdigest()
    for number, line in enumerate(parts, 1):
        note = f"payload truncated from 1500 bytes into part {number} of 2, SHA-256 {digest}"
        assert note in json.loads(line)["data"]["failure"]["errors"][1:]


def test_a_missing_or_damaged_part_is_reported():
    first, second = encoded(b"a" * 1500, limit=1400)
    assert read_back([first]) == ["part 2 of 2 of its payload is missing"]
    assert "damaged" in read_back([first, second.replace(b"aaaaaaaaa", b"aaaaaaaab", 1)])[0]


def test_half_an_attempt_is_no_loss_if_another_is_whole():
    data = b"a" * 3000
    (found,) = read_back([encoded(data, limit=2500)[0], *encoded(data, limit=1200)])
    assert found.payload == data


def test_a_newer_format_is_refused():
    (line,) = encoded(b"a")
    assert "format 3, which needs a newer" in read_record(line.replace(b"format 2", b"format 3"), MIB)


def test_the_error_text_and_the_latest_state_give_way_to_the_payload():
    wordy = Error("api", "", "x" * 10_000)
    assert len(record(b"a", wordy)["failure"]["errors"][0]) == 4096
    found = record(b"n" * 5000, ERROR, "event_forwarding", limit=2000, original=b"o" * 1000)
    assert found["payload"] == "o" * 1000
    assert 0 < len(found["failure"]["latestState"]) < 5000


@pytest.mark.parametrize(("limit", "count"), [(MIB, 1), (100_000, 5)])
def test_a_long_message_survives_a_failure_target_with_a_limit(daemon, limit, count):
    long = b"fail " + "Ж".encode() * 200_000
    failures = block("failure_target", "file", f'path = "records"\nbatching {{ max_message_bytes = {limit} }}')
    done = daemon.run(chain(use("scripted")) + failures, long)
    records = read_lines(daemon.folder / "records")
    assert (done.totals["unacknowledged"], len(records), max(map(len, records)) <= limit) == (0, count, True)
    (daemon.folder / "shuffled").write_bytes(b"\n".join(records[::-1] + records[1:]))
    done = daemon.run(DATA_ONLY, b"", "replay", "shuffled")
    assert (done.status, done.lines) == (0, [long])
