import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py import __version__
from snowbridge_py.plugin import Failure, Message, Oversized
from snowbridge_py.plugin.records import make_record, smallest_record_limit
from tests.support.command import block, chain, use
from tests.support.events import assert_matches_schema

READ_NS = 1772600767_900_000_000
FAILURE = Failure.in_step("it broke", "badly")
KINDS = [(FAILURE, "snowplow"), (FAILURE, "event_forwarding"), (Oversized(10, 2**40), "snowplow")]


def record(data, reason=FAILURE, record_format="snowplow", limit=10**9, **fields):
    encoded, _ = make_record(Message(data, READ_NS, **fields), reason, record_format, lambda found: len(found) <= limit)
    assert len(encoded) <= limit
    assert encoded.isascii()
    return json.loads(encoded)


def test_generic_error():
    assert record("é".encode())["data"] == {
        "processor": {"artifact": "snowbridge-py", "version": __version__},
        "payload": "é",
        "failure": {
            "timestamp": "2026-03-04T05:06:07Z",
            "errors": ["it broke: badly", "payload is the message as read"],
        },
    }
    assert record(b"new", original=b"old")["data"]["failure"]["errors"] == ["it broke: badly"]


def test_event_forwarding_holds_both_states(daemon):
    steps = use("scripted", 'obeys = false\nsuffix = "!"') + use("scripted")
    (found,) = daemon.transform(steps, [b"fail a"], 'failure_parser { format = "event_forwarding" }').failures
    assert found["data"]["payload"] == "fail a"
    assert found["data"]["failure"] | {"timestamp": ""} == {
        "timestamp": "",
        "latestState": "fail a!",
        "errorType": "transformation",
        "errorCode": "TransformationError",
        "errorMessage": "scripted failure: as asked",
    }


@pytest.mark.parametrize(("reason", "record_format"), KINDS)
@pytest.mark.parametrize("data", [b"", b"text", b"\xff" * 5000, "🎉\t".encode() * 5000])
def test_records_match_their_schemas(data, reason, record_format):
    assert_matches_schema(record(data, reason, record_format, limit=1000))


@pytest.mark.parametrize(("reason", "record_format"), KINDS)
def test_bytes_that_are_not_text_can_be_recovered(reason, record_format):
    found = record(b"\xff\x00", reason, record_format)["data"]
    assert base64.b64decode(found["payload"]) == b"\xff\x00"
    assert "payload is base64" in json.dumps(found["failure"])


@given(st.text(min_size=1).map(lambda text: text * 200), st.integers(0, 2000), st.sampled_from(KINDS))
def test_a_cut_payload_is_a_prefix_that_nearly_fills_the_record(text, room, kind):
    limit = smallest_record_limit() + room
    found = record(text.encode(), *kind, limit=limit)
    assert text.startswith(found["data"]["payload"])
    if found["data"]["payload"] != text:
        assert len(json.dumps(found, separators=(",", ":"))) > 0.9 * limit
        assert isinstance(kind[0], Oversized) or f"payload truncated from {len(text.encode())}" in json.dumps(found)


def test_error_text_is_cut_first_then_the_latest_state():
    wordy = Failure.in_step("x" * 10_000)
    assert len(record(b"a", wordy)["data"]["failure"]["errors"][0]) == 4096
    found = record(b"n" * 500, wordy, "event_forwarding", limit=1200, original=b"o" * 500)["data"]
    assert found["payload"] == "o" * 500
    assert 0 < len(found["failure"]["latestState"]) < 500


def test_stdout_does_not_truncate_records_unless_told_to(daemon):
    long = b"fail " + b"x" * 2_000_000
    config = chain(use("scripted")) + block("failure_target", "stdout", "data_only_output = true\n%s")
    assert daemon.run(config % "", long).objects[0]["data"]["payload"] == long.decode()
    done = daemon.run(config % "batching { max_message_bytes = 1000 }", long)
    assert len(done.lines[0]) <= 1000
    assert "truncated" in done.stderr
