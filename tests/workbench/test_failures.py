"""`failures`, and the choice of a cause and the checkpoint of `replay`."""

import gzip
import json
import sqlite3

import pytest
from click.testing import CliRunner

from snowbridge_py.cli import main
from snowbridge_py.plan.loading import load_config
from snowbridge_py.plugin import FatalError
from snowbridge_py.workbench.replay_checkpoint import ReplayCheckpoint, record_key
from snowbridge_py.workbench.samples import LineOfFile
from tests.support.command import FAILURE_FILE, Command, block, chain, hcl, read_lines, step, wait_until
from tests.support.receiver import Receiver, Stall

LONG = "ann" * 3000
RULE = 'response_rules {\n rule {\n type = "invalid"\n http_codes = [400, 422]\n }\n}\n'


def target(receiver, extra=""):
    batching = "batching {\n max_batch_messages = 1\n max_concurrent_batches = 2\n}\n"
    return block("target", "http", hcl(url=receiver.url) + RULE + batching + extra)


def sent(request):
    return json.loads(request.body)[0]


def failures(*arguments):
    return CliRunner().invoke(main, ["failures", *map(str, arguments)])


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """The numbers up to 9 got a 400. A long text got a 422, and its record has several parts."""
    daemon = Command(tmp_path_factory.mktemp("records"))
    small = block("failure_target", "file", 'path = "records"\nbatching { max_message_bytes = 4096 }')
    with Receiver() as receiver:
        receiver.answer = lambda request: 422 if sent(request) == LONG else 400
        daemon.run(target(receiver) + small, "\n".join(map(json.dumps, [*range(10), LONG])).encode())
    assert len(read_lines(daemon.folder / "records")) > 11
    return daemon.folder / "records"


def test_records_are_summed_up_by_cause_without_their_content(records, tmp_path):
    first = json.loads(next(line for line in read_lines(records) if b"Code: 400" in line))
    times = ["2020-01-01T00:30:00+01:00", "2019-12-31T23:45:00.5Z", "soon"]
    older = [first | {"data": first["data"] | {"failure": first["data"]["failure"] | {"timestamp": t}}} for t in times]
    (tmp_path / "older.gz").write_bytes(gzip.compress("\n".join([*map(json.dumps, older), "ann"]).encode()))

    done = failures(records, tmp_path, "--json")
    common, rare = json.loads(done.stdout)
    assert (common["count"], common["reason"], rare["count"]) == (13, "HTTP 400 Bad Request", 1)
    assert (common["first"], common["last"] > "2025") == ("2019-12-31T23:30:00Z", True)
    assert (done.exit_code, "1 line with no whole record" in done.stderr) == (0, True)
    text = failures(records, "--top", 1).stdout
    assert (common["cause"] in text, "1 more failure with 1 other cause" in text) == (True, True)
    assert "annann" not in text + done.output

    (tmp_path / "older.gz").write_bytes((tmp_path / "older.gz").read_bytes()[:-20])
    assert ((broken := failures(tmp_path, records)).exit_code, "with 2 causes" in broken.stdout) == (1, True)


def test_replay_sends_only_the_chosen_cause(daemon, receiver, records):
    _, rare = json.loads(failures(records, "--json").stdout)
    wrong = daemon.run(target(receiver), b"", "replay", str(records), "--cause", rare["cause"], "--cause", "0")
    assert (wrong.status, "no record has the cause 0" in wrong.stderr) == (1, True)
    done = daemon.run(target(receiver), b"", "replay", str(records), "--cause", rare["cause"])
    assert (done.status, list(map(sent, receiver.requests))) == (0, [LONG])


@pytest.mark.slow
def test_a_resumed_replay_sends_what_was_in_flight_or_failed_again(daemon, receiver, records):
    arguments, config = ["replay", str(records), "--checkpoint", "progress"], target(receiver) + FAILURE_FILE
    # The two stalls fill both write slots, so everything before the second one has been acknowledged.
    receiver.answer = lambda request: {1: 400, 3: Stall(), 7: Stall()}.get(sent(request), 200)
    process = daemon.start(config, *arguments)
    wait_until(lambda: {3, 7} <= set(map(sent, receiver.requests.copy())))
    process.kill()
    process.wait()
    delivered = set(map(sent, receiver.requests)) - {1, 3, 7}

    receiver.requests.clear()
    receiver.answer = lambda request: 400 if sent(request) == 1 else 200
    assert daemon.run(config, b"", *arguments).status == 1
    again = set(map(sent, receiver.requests))
    assert (again | delivered, bool(delivered - again)) == ({*range(10), LONG}, True)

    receiver.requests.clear()
    receiver.answer = lambda request: 200
    done = daemon.run(target(receiver, 'headers = { key = "new" }'), b"", *arguments, "--config-changed")
    assert (done.status, list(map(sent, receiver.requests)), "10 records skipped" in done.stderr) == (0, [1], True)


@pytest.mark.slow
def test_what_a_wrong_first_step_has_filtered_is_not_skipped_as_delivered(daemon, receiver):
    steps = chain(step("jqFilter", jq_command='.kind == "order"'), step("jq", jq_command="{n}"))
    config, arguments = steps + target(receiver) + FAILURE_FILE, ["replay", "records", "--checkpoint", "progress"]
    receiver.answer = lambda request: 400
    daemon.run(config, b'{"kind": "order", "n": 1}')
    (daemon.folder / "failed-events.jsonl").rename(daemon.folder / "records")
    assert "1 filtered" in daemon.run(config, b"", *arguments, "--from-step", "1").stderr
    mended = daemon.run(config, b"", *arguments, "--no-transforms")
    assert (mended.status, "another choice of --from-step" in mended.stderr) == (1, True)


def test_a_checkpoint_vouches_only_for_the_same_record_and_config(tmp_path):
    def opened(path=tmp_path / "progress", target="out"):
        (tmp_path / "config.hcl").write_text(block("target", "file", hcl(path=target)))
        plan = load_config(str(tmp_path / "config.hcl"), {}).plan
        return ReplayCheckpoint(path, plan, None, accepts_another_config=False)

    records = [("a", 1, b"x"), ("b", 1, b"x"), ("a", 2, b"x"), ("a", 1, b"y")]
    keys = [record_key(LineOfFile(name, number), text) for name, number, text in records]
    (first := opened()).add(keys[:1])
    with pytest.raises(FatalError, match="another replay"):
        opened()
    first.close()
    second = opened()
    assert list(map(second.has, keys)) == [True, False, False, False]
    second.close()
    with pytest.raises(FatalError, match="other steps or targets"):
        opened(target="elsewhere")
    with pytest.raises(FatalError, match="it is another file"):
        opened(tmp_path / "config.hcl")
    opened(tmp_path / "newer").close()
    sqlite3.connect(tmp_path / "newer").execute("PRAGMA user_version=2").connection.close()
    with pytest.raises(FatalError, match="needs a newer"):
        opened(tmp_path / "newer")
