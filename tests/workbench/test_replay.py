import json
import os
import pty
import termios

import pytest

from snowbridge_py.plugin import MIB
from snowbridge_py.snowplow.stored_records import NOT_A_RECORD, Replayable, read_record
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl, step, use
from tests.support.events import entity, line, shop_events

FORWARDING = 'failure_parser { format = "event_forwarding" }\n'
MASKING = use(
    "opensnowcat", 'filters {\n transform {\n salt = "s"\n fields = { user_id = { strategy = "hash" } }\n }\n}'
)
RULE = 'response_rules {\n rule {\n type = "invalid"\n http_codes = [400]\n }\n}\nbatching { max_batch_messages = 1 }'


def script(test):
    return step("js", snowplow_mode=True, script=f'function main(input) {{ if ({test}) throw "bug"; return input; }}')


def replay(daemon, config, *arguments):
    if (daemon.folder / "failed-events.jsonl").exists():
        (daemon.folder / "failed-events.jsonl").rename(daemon.folder / "old")
    return daemon.run(config, b"", "replay", "old", *arguments)


@pytest.mark.slow
def test_what_failed_at_a_script_or_the_target_arrives_as_if_it_had_not(daemon, receiver):
    events, rest = (
        b"\n".join(shop_events(40)),
        block("target", "http", hcl(url=receiver.url) + RULE) + FAILURE_FILE + FORWARDING,
    )
    mended = chain(MASKING, script("false")) + rest
    daemon.run(mended, events)
    never_failed, accepted = sorted(request.body for request in receiver.requests), []

    receiver.answer = lambda request: 400 if b'"blog"' in request.body else accepted.append(request.body) or 200
    broken = daemon.run(chain(MASKING, script('input.Data.app_id === "shop-qa"')) + rest, events)
    assert {record["data"]["failure"]["errorType"] for record in broken.failures} == {"api", "transformation"}
    assert "move the file" in daemon.run(mended, b"", "replay", "failed-events.jsonl").stderr

    receiver.answer = lambda request: accepted.append(request.body) or 200
    ignored = block("source", "kafka", "brokers = env.UNSET") + "monitoring {\n server { address = env.UNSET }\n}\n"
    done = replay(daemon, mended + ignored)
    assert (done.status, sorted(accepted)) == (0, never_failed)
    assert f"{len(broken.failures)} records replayed" in done.stderr


@pytest.mark.slow
def test_a_changed_payload_resumes_where_it_failed_and_one_as_read_is_always_masked(daemon):
    steps = [step("python", script_path="gate.py"), MASKING, script('input.Data.app_id === "late"')]
    (daemon.folder / "gate.py").write_text(
        'def main(message):\n    assert b"early" not in message.data\n    return message'
    )
    daemon.transform("".join(steps), [line(app_id=app, user_id="ann") for app in ("late", "early")])
    (daemon.folder / "gate.py").write_text("def main(message):\n    return message")
    mended = chain(*steps[:2], script("false")) + DATA_ONLY

    first = replay(daemon, mended)
    (early,) = first.objects
    assert (first.status, early["app_id"], "no longer the same" in " ".join(first.stderr.split())) == (1, "early", True)
    second = replay(daemon, mended, "--from-step", "3", "--skip-as-read")
    assert (second.status, second.objects) == (0, [early | {"app_id": "late"}])
    both = replay(daemon, mended, "--no-transforms")
    assert (json.loads(both.lines[0]), both.lines[1]) == (early, line(app_id="late", user_id=early["user_id"]))
    assert ("Step 2 (opensnowcat) may mask" in both.stderr, replay(daemon, mended, "--from-step", "5").status) == (
        True,
        2,
    )


@pytest.mark.parametrize("record_format", ["snowplow", "event_forwarding"])
@pytest.mark.slow
def test_a_resumed_payload_that_fails_again_is_not_called_as_read(daemon, record_format):
    daemon.transform(MASKING + script("true"), [line(user_id="ann")])
    config = chain(MASKING, script("true")) + FAILURE_FILE + f'failure_parser {{ format = "{record_format}" }}'
    assert len(replay(daemon, config, "--from-step", "2").failures) == 1
    masked_once = daemon.run(chain(MASKING, script("false")) + DATA_ONLY, line(user_id="ann")).stdout
    done = replay(daemon, chain(MASKING, script("false")) + DATA_ONLY)
    assert (done.status, done.stdout, replay(daemon, None).status) == (0, masked_once, 2)


def test_stdout_lines_a_second_failure_and_a_progress_bar(daemon):
    records = daemon.run(chain(use("scripted")), b"data\nfail 1\nbug \xff").stdout
    (daemon.folder / "old").write_bytes(records)
    again = replay(daemon, chain(use("scripted")) + FAILURE_FILE)
    assert (again.status, len(again.failures), "2 failed again" in again.stderr, "%" in again.stderr) == (
        1,
        2,
        True,
        False,
    )
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    process = daemon.start(DATA_ONLY + 'log_level = "error"', "replay", "old", stderr=terminal)
    assert (process.wait(), process.out.read_bytes()) == (0, b"fail 1\nbug \xff\n")
    assert b"100%" in os.read(screen, 65536)


def theirs(kind, payload, artifact="snowbridge", **failure):
    data = {"failure": failure, "payload": payload, "processor": {"artifact": artifact, "version": "5.1.1"}}
    return json.dumps(
        entity(f"com.snowplowanalytics.snowplow.badrows/{kind}", data), sort_keys=True, separators=(",", ":")
    ).encode()


LONG = json.dumps({"a": "x" * 250_000})


@pytest.mark.parametrize(
    ("record", "found"),
    [
        (
            theirs("generic_error", "{cut", errors=["e", "payload is the message as read"]),
            Replayable(b"{cut", False, None),
        ),
        (theirs("generic_error", LONG, errors=[]), Replayable(LONG.encode(), False, None)),
        (theirs("generic_error", LONG[:-9], errors=["e"]), "its payload may be truncated"),
        (theirs("event_forwarding_error", "a", latestState="b"), Replayable(b"a", True, None)),
        (theirs("event_forwarding_error", "a", latestState=""), "its payload may be truncated"),
        (
            theirs("event_forwarding_error", "\0\ufffd", latestState="b"),
            "its payload was binary, which Snowbridge does not keep",
        ),
        (theirs("size_violation", "é", actualSizeBytes=2), Replayable("é".encode(), False, None)),
        (theirs("size_violation", "é", actualSizeBytes=3), "its payload is truncated"),
        (theirs("adapter_failures", {}), "a record of kind adapter_failures cannot be replayed"),
        (theirs("generic_error", "a", "loader"), "the record was not written by Snowbridge or by us"),
        (theirs("generic_error", "a")[:-9], "the record is damaged, cut short or has a prefix"),
        (b"2026-01-02 " + theirs("generic_error", "a"), "the record is damaged, cut short or has a prefix"),
        (
            b"PartitionKey:k,1,TimeCreated:a,TimePulled:b,TimeTransformed:c,Data:" + theirs("generic_error", "a"),
            Replayable(b"a", False, "k,1"),
        ),
        (b'{"app_id": "a"}', NOT_A_RECORD),
    ],
    ids=range(14),
)
def test_snowbridges_records(record, found):
    assert read_record(record, MIB) == found


def test_the_start_of_too_long_a_line_is_never_sent(daemon):
    daemon.run(FAILURE_FILE, b"x" * (16 * MIB + 1))
    done = replay(daemon, DATA_ONLY, "--no-transforms")
    assert (done.status, done.stdout, "its payload is truncated" in done.stderr) == (1, b"", True)
