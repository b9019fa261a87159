"""What every source promises."""

import gzip
import time

import pytest

from tests.support.command import DATA_ONLY, FAILURE_FILE, block, lines_once, read_lines, wait_until
from tests.support.journal import Journal


def holding(text):
    """A target that never finishes the write of that message."""
    batching = "batching {\n max_batch_messages = 1\n max_concurrent_batches = 5\n}"
    return block("target", "scripted", f'gate = "never"\ngate_for = "{text}"\n{batching}')


def test_bytes_arrive_intact(source):
    messages = [b"plain", "é🎉".encode(), b"x" * 500_000]
    messages += [b"\t ." if source.carries_only_text else b"\xff\x00\t "]
    source.put(messages)
    assert sorted(
        lines_once(source.start(source.config() + FAILURE_FILE + DATA_ONLY), lambda lines: len(lines) >= 4)
    ) == sorted(messages)


@pytest.mark.needs("acknowledged")
def test_an_unacknowledged_message_returns_after_a_restart_and_an_acknowledged_one_does_not(source):
    source.put([b"done", b"held"])
    process = source.start(source.config() + FAILURE_FILE + holding("held"))
    wait_until(lambda: source.acknowledged() == 1 and "held" in Journal(source.folder)["try target"])
    process.kill()
    process.wait()
    assert lines_once(source.start(source.config() + FAILURE_FILE + DATA_ONLY), bool) == [b"held"]


@pytest.mark.needs("acknowledged")
def test_acknowledgements_out_of_order_skip_nothing(source):
    source.put([b"first", b"held", b"later", b"last"])
    process = source.start(source.config() + FAILURE_FILE + holding("held") + "engine { shutdown_timeout_seconds = 1 }")
    wait_until(lambda: len(Journal(source.folder)["target"]) == 3 and "held" in Journal(source.folder)["try target"])
    process.terminate()
    assert process.wait(60) == (1 if 'use "archive"' in source.config() else 0)  # A backfill is then unfinished.
    assert b"first" not in lines_once(
        source.start(source.config() + FAILURE_FILE + DATA_ONLY), lambda lines: b"held" in lines
    )


@pytest.mark.needs("endless")  # a source that ends gives status 1 for what it has not read
def test_sigterm_drains_with_no_duplicate(source):
    messages = [b"%d" % number for number in range(300 if source.slow else 1000)]
    source.put(messages)
    slowly = block("transform", "python", 'script_path = "slow.py"') + "engine { max_in_flight_messages = 100 }\n"
    (source.folder / "slow.py").write_text("import time\ndef main(message):\n    time.sleep(0.002)\n    return message")
    before = lines_once(source.start(source.config() + FAILURE_FILE + slowly + DATA_ONLY), bool)
    assert len(before) < len(messages)
    after = lines_once(
        source.start(source.config() + FAILURE_FILE + DATA_ONLY), lambda lines: set(before + lines) == set(messages)
    )
    assert sorted(before + after) == sorted(messages)


@pytest.mark.needs("stream")
def test_a_packed_record_is_acknowledged_when_all_its_events_are_written(source):
    source.put([gzip.compress(b"\1\1" + b"\0\0\0\4done" + b"\0\0\0\4held")])
    process = source.start(source.config() + holding("held"))
    wait_until(lambda: Journal(source.folder)["target"] == ["done"])
    (source.folder / "never").touch()
    wait_until(lambda: source.acknowledged() == 1)
    assert (Journal(source.folder)["target"], process.poll()) == (["done", "held"], None)


@pytest.mark.needs("outage")
def test_an_outage_is_survived(source):
    source.put([b"before"])
    process = source.start(source.config() + FAILURE_FILE + DATA_ONLY)
    wait_until(lambda: read_lines(process.out))
    with source.outage():
        time.sleep(4)  # longer than its session
    source.put([b"after"])
    wait_until(lambda: source.acknowledged() == 2, 90)
    assert set(lines_once(process, bool)) == {b"before", b"after"}
