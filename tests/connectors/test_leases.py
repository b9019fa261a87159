"""The SQS and Pub/Sub sources."""

import json
import time

import grpc
import pytest

from tests.support.aws import error
from tests.support.command import DATA_ONLY, lines_once, wait_until
from tests.support.journal import GATED, Journal
from tests.support.reporters import probe

# Most messages then wait in the source, behind those at the target.
LITTLE_ROOM = "engine { max_in_flight_messages = 1 }\n"
MESSAGES = [b"%d" % number for number in range(25)]
SERVER = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'


def requests(fake_pubsub, method):
    return [request for name, request, _ in fake_pubsub.calls if name == method]


def open_gate_after(daemon, process, seconds, all_acknowledged):
    time.sleep(seconds)
    (daemon.folder / "open").touch()
    wait_until(all_acknowledged)
    process.terminate()
    assert process.wait() == 0
    return sorted(text.encode() for text in Journal(daemon.folder)["target"])


def test_a_slow_target_causes_no_second_delivery_from_sqs(daemon, moto):
    moto.send(queue := moto.new_queue(), MESSAGES)
    process = daemon.start(
        moto.use("source", "sqs", queue_name=queue, visibility_timeout_seconds=3) + GATED + LITTLE_ROOM
    )
    wait_until(lambda: moto.queued(queue) == (0, 25))
    assert open_gate_after(daemon, process, 9, lambda: moto.queued(queue) == (0, 0)) == sorted(MESSAGES)
    assert len(moto.calls("DeleteMessageBatch")) < 10


def test_a_slow_target_causes_no_second_delivery_from_pubsub(daemon, pstest):
    pstest.put(MESSAGES[:1])
    process = daemon.start(pstest.source() + GATED + LITTLE_ROOM)
    wait_until(lambda: Journal(daemon.folder)["try target"])
    pstest.put(MESSAGES[1:])
    assert open_gate_after(daemon, process, 30, lambda: pstest.acknowledged() == 25) == sorted(MESSAGES)
    assert {message.deliveries for message in pstest.messages()} == {1}


def test_pubsub_leases_are_renewed_while_messages_wait_and_handed_back_at_shutdown(daemon, fake_pubsub):
    def leases_set(seconds):
        changes = requests(fake_pubsub, "ModifyAckDeadline")
        return [handle for request in changes if request.ack_deadline_seconds == seconds for handle in request.ack_ids]

    fake_pubsub.put([b"at the target"])
    process = daemon.start(fake_pubsub.source() + GATED + LITTLE_ROOM)
    wait_until(lambda: Journal(daemon.folder)["try target"])
    fake_pubsub.put([b"waiting"])
    wait_until(lambda: leases_set(10).count("0") > 1 and leases_set(10).count("1") > 1)
    process.terminate()
    wait_until(lambda: leases_set(0))
    (daemon.folder / "open").touch()
    assert (process.wait(), leases_set(0), [message.acks for message in fake_pubsub.messages()]) == (0, ["1"], [1, 0])


def test_sqs_holds_no_more_than_its_limit_and_hands_all_back_when_the_drain_fails(daemon, moto):
    moto.send(queue := moto.new_queue(), MESSAGES)
    source = moto.use("source", "sqs", queue_name=queue, visibility_timeout_seconds=600, max_outstanding_messages=13)
    process = daemon.start(source + GATED + "engine { shutdown_timeout_seconds = 1 }")
    wait_until(lambda: moto.queued(queue) == (12, 13))
    process.terminate()
    assert (process.wait(), moto.queued(queue), len(moto.calls("ReceiveMessage"))) == (0, (25, 0), 2)


def test_failed_deletes_are_repeated(daemon, moto):
    moto.send(queue := moto.new_queue(), [b"one"])
    entry_fails = (200, json.dumps({"Failed": [{"Id": "0", "SenderFault": False, "Code": "InternalError"}]}).encode())
    faults = [entry_fails, error("RequestThrottled")]
    moto.faults["DeleteMessageBatch"] = lambda _: faults and faults.pop()
    process = daemon.start(moto.use("source", "sqs", queue_name=queue) + DATA_ONLY)
    assert lines_once(process, lambda _: moto.queued(queue) == (0, 0)) == [b"one"]


def test_a_role_that_may_not_delete_ends_the_run(daemon, moto):
    moto.send(queue := moto.new_queue(), [b"one"])
    moto.faults["DeleteMessageBatch"] = lambda _: error("AccessDenied")
    assert "denies access (DeleteMessageBatch" in daemon.run(moto.use("source", "sqs", queue_name=queue)).cause


def test_pubsub_options_reach_the_service(daemon, fake_pubsub):
    fake_pubsub.put([b"one"])
    options = {"streaming_pull_goroutines": 4, "grpc_connection_pool_size": 2, "max_outstanding_bytes": 2e9}
    process = daemon.start(fake_pubsub.source(**options, max_outstanding_messages=0, min_extension_period_seconds=90))

    def pulls():
        return [(request, peer) for name, request, peer in fake_pubsub.calls if name == "StreamingPull"]

    (line,) = lines_once(process, lambda lines: lines and len(pulls()) == 4)
    asked = {(r.max_outstanding_messages, r.max_outstanding_bytes, r.stream_ack_deadline_seconds) for r, _ in pulls()}
    assert (asked, len({peer for _, peer in pulls()})) == ({(250, 500_000_000, 90)}, 2)
    assert b"TimeCreated:2023-11-14 22:13:20 +0000" in line


@pytest.mark.parametrize("code", [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INVALID_ARGUMENT])
def test_a_failed_pubsub_acknowledgement_does_not_end_the_run(daemon, fake_pubsub, code):
    codes = iter([code])
    fake_pubsub.faults["Acknowledge"] = lambda _: next(codes, None)
    fake_pubsub.put([b"one"])
    process = daemon.start(fake_pubsub.source() + DATA_ONLY)
    wait_until(lambda: "level=warning" in process.log())
    fake_pubsub.let_leases_lapse()
    assert set(lines_once(process, lambda _: fake_pubsub.acknowledged())) == {b"one"}


def test_a_pubsub_lease_is_extended_on_receipt(daemon, fake_pubsub):
    fake_pubsub.put([b"one"])
    daemon.start(fake_pubsub.source(min_extension_period_seconds=600) + GATED)  # first renewed after minutes
    (request,) = wait_until(lambda: requests(fake_pubsub, "ModifyAckDeadline"), 20)
    assert (request.ack_ids, request.ack_deadline_seconds) == (["0"], 600)


def test_an_exactly_once_acknowledgement_is_repeated_unless_its_lease_has_lapsed(daemon, fake_pubsub):
    reasons = {"0": "TRANSIENT_FAILURE_UNORDERED_ACK_ID", "1": "PERMANENT_FAILURE_INVALID_ACK_ID"}

    def refuse_once(request):
        return {handle: reasons.pop(handle) for handle in request.ack_ids if handle in reasons} or None

    fake_pubsub.faults["Acknowledge"] = refuse_once
    fake_pubsub.put([b"a", b"b", b"c"])
    process = daemon.start(fake_pubsub.source(min_extension_period_seconds=600) + DATA_ONLY)
    assert lines_once(process, lambda _: fake_pubsub.acknowledged() == 2) == [b"a", b"b", b"c"]
    assert [message.acks for message in fake_pubsub.messages()] == [1, 0, 1]
    assert "A lease had lapsed" in process.log()


@pytest.mark.slow
def test_idle_pubsub_streams_that_the_service_closes_are_no_outage_but_refused_ones_are(daemon, fake_pubsub):
    fake_pubsub.stream_seconds = 1.5
    process = daemon.start(fake_pubsub.source() + SERVER)
    wait_until(lambda: len(requests(fake_pubsub, "StreamingPull")) > 7)
    assert (probe(process, "/ready"), "level=warning" in process.log()) == ((200, "idle"), False)
    fake_pubsub.faults["StreamingPull"] = lambda _: grpc.StatusCode.UNAVAILABLE
    wait_until(lambda: probe(process, "/ready")[0] == 503)


def test_pubsub_takes_no_more_after_a_reconnection_while_it_is_full(daemon, fake_pubsub):
    fake_pubsub.put(MESSAGES)
    process = daemon.start(fake_pubsub.source(max_outstanding_messages=3) + GATED)
    wait_until(lambda: Journal(daemon.folder)["try target"])
    with fake_pubsub.outage():
        wait_until(lambda: "Retrying" in process.log())
    time.sleep(3)
    assert sum(message.deliveries for message in fake_pubsub.messages()) == 3
    assert open_gate_after(daemon, process, 0, lambda: fake_pubsub.acknowledged() == 25) == sorted(MESSAGES)


def test_a_refused_renewal_is_logged_and_repeated(daemon, moto):
    moto.send(queue := moto.new_queue(), [b"one"])
    faults = [(200, json.dumps({"Failed": [{"Id": "0", "SenderFault": False, "Code": "InternalError"}]}).encode())]
    moto.faults["ChangeMessageVisibilityBatch"] = lambda _: faults and faults.pop()
    process = daemon.start(moto.use("source", "sqs", queue_name=queue, visibility_timeout_seconds=3) + GATED)
    wait_until(lambda: len(moto.calls("ChangeMessageVisibilityBatch")) > 1)
    assert "A lease was not changed" in process.log()
