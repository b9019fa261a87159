"""What every target promises."""

import json

import pytest

from tests.support.command import FAILURE_FILE, QUICK_RETRIES, block, chain, use, wait_until


def numbered(count):
    return [b'"%d"' % number for number in range(count)]


def send(process, messages):
    process.stdin.write(b"".join(message + b"\n" for message in messages))
    process.stdin.flush()


def test_bytes_arrive_intact(daemon, target):
    messages = [b'"plain"', '"é🎉<&>"'.encode(), b'"%b"' % (b"x" * 500_000)]
    messages += [] if target.carries_only_text else [b"\xff\x00\t "]
    assert daemon.finish(target.start(target.config()), b"\n".join(messages)).status == 0
    assert sorted(target.received()) == sorted(messages)


def test_a_message_at_the_size_limit_passes_and_one_past_it_is_oversized(daemon, target):
    limit = 5 + target.added_bytes
    process = target.start(target.config(batching={"max_message_bytes": limit}) + FAILURE_FILE)
    (record,) = daemon.finish(process, b'"123"\n"1234"').failures
    assert (target.received(), record["data"]["failure"]["actualSizeBytes"]) == ([b'"123"'], limit + 1)


@pytest.mark.needs("failing_in_part")
def test_a_partly_failed_write_repeats_only_what_failed(daemon, target):
    done = daemon.finish(target.start(target.failing_in_part() + QUICK_RETRIES), b"\n".join([*numbered(10), b""]))
    assert "transient" in done.stderr.lower()
    assert (done.status, sorted(target.received())) == (0, numbered(10))


def test_sigterm_drains_with_no_duplicate(daemon, target):
    process = target.start(target.config())
    send(process, numbered(count := 200 if target.slow else 20_000))
    wait_until(target.received)
    process.terminate()
    done = daemon.finish(process)
    assert sorted(target.received()) == sorted(numbered(done.totals["read"]))
    assert done.status == 0 if done.totals["read"] == count else done.cause.endswith("stdin was not read to its end")


@pytest.mark.needs("outage")
def test_an_outage_is_survived(daemon, target):
    process = target.start(target.config() + QUICK_RETRIES)
    send(process, [b'"before"'])
    wait_until(target.received)
    with target.outage():
        send(process, [b'"during"'])
        wait_until(lambda: "Transient target write error" in process.log())
    assert daemon.finish(process, b'"after"').status == 0
    assert set(target.received()) == {b'"before"', b'"during"', b'"after"'}


@pytest.mark.needs("any_data")
def test_it_can_be_the_failure_target_and_the_filter_target(daemon, target):
    config = chain(use("jqFilter", 'jq_command = ".keep"')) + block("target", "silent")
    config += target.config("filter_target") + target.config("failure_target")
    assert daemon.finish(target.start(config), b'{"keep": false}\n{"keep": true}\nnot JSON\xff').status == 0
    filtered, record = sorted(target.received())
    assert (filtered, json.loads(record)["data"]["payload"]) == (b'{"keep": false}', "bm90IEpTT07/")
