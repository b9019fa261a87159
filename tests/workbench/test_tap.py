import json
import socket
import stat

import pytest

from tests.support.command import DATA_ONLY, FAILURE_FILE, HASHING, block, chain, read_lines, route, use, wait_until
from tests.support.events import columns_of, entity, line

pytestmark = pytest.mark.slow

ROUTES = route("masked", DATA_ONLY, HASHING) + route("raw", block("target", "silent")) + FAILURE_FILE


@pytest.fixture
def start(daemon, tmp_path_factory):
    daemon.environment["TMPDIR"] = str(folder := tmp_path_factory.mktemp("t"))

    def start(config):
        process = daemon.start(config)
        process.socket = wait_until(lambda: list(folder.glob(f"*/{process.pid}.tap")))[0]
        return process

    return start


def attach(daemon, *options):
    tap = daemon.start(None, "tap", *options)
    wait_until(lambda: "Attached" in tap.log() or tap.poll() is not None)
    return tap


def send(process, *lines):
    process.stdin.write(b"\n".join([*lines, b""]))
    process.stdin.flush()


def test_a_route_a_filter_and_failures(daemon, start):
    process = start(ROUTES)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (process.socket, process.socket.parent)] == [0o600, 0o700]
    taps = [
        attach(daemon, "masked", "-n", "1", "--where", "com.acme.user.plan=gold", "--where", "app_id=b"),
        attach(daemon, "--failures", "-n", "1"),
        attach(daemon, "masked", "--rate", "3"),
    ]
    gold = [entity("com.acme/user", {"plan": "gold"})]
    events = [
        line(app_id=name, user_id="someone", contexts=contexts)
        for name, contexts in (("a", gold), ("b", ""), ("b", gold))
    ]
    send(process, *events * 30, b"someone's secret")
    filtered, failures = map(daemon.finish, taps[:2])
    assert daemon.finish(process).status == 0
    assert (filtered.lines, len(columns_of(filtered.lines[0])["user_id"])) == (read_lines(process.out)[2:3], 64)
    (failure,), said = failures.objects, "failed to process enriched event"
    assert f"cause={failure.pop('cause')}" in process.log().replace('"', "")
    assert failure == {
        "route": "masked",
        "step": "step 1 (opensnowcat)",
        "description": said,
        "kind": "step_error",
        "reason": said,
    }
    assert (len(daemon.finish(taps[2]).lines) in range(3, 10), process.socket.exists()) == (True, False)


@pytest.mark.parametrize("options", [["--source"], ["--filtered"], ["--failures", "--payloads"]])
def test_what_is_unmasked_needs_the_daemons_consent(daemon, start, options):
    drop = use("opensnowcat", 'filters { drop = { app_id = { contains = ["secret"] } } }')
    config = chain(drop) + DATA_ONLY + FAILURE_FILE
    refusing, allowing = start(config), start(config + "tap { allow_unmasked = true }")
    assert "several daemons are running" in attach(daemon, *options).log()
    assert "tap { allow_unmasked = true }" in attach(daemon, *options, "--pid", str(refusing.pid)).log()
    tap = attach(daemon, *options, "--pid", str(allowing.pid), "-n", "1")
    send(allowing, line(app_id="secret"), b"secret")
    assert b"secret" in daemon.finish(tap).stdout


def test_a_reader_that_never_reads_holds_nothing_up(daemon, start):
    process = start(DATA_ONLY)
    with socket.socket(socket.AF_UNIX) as reader:
        reader.connect(str(process.socket))
        reader.sendall(json.dumps({"point": "route"}).encode() + b"\n")
        wait_until(lambda: "A tap is attached" in process.log())
        assert len(daemon.finish(process, (b"x" * 999 + b"\n") * 30_000).lines) == 30_000


def test_a_message_that_is_larger_than_the_sockets_buffer_arrives_whole(daemon, start):
    process, large = start(DATA_ONLY), b"0123456789" * 90_000
    tap = attach(daemon, "-n", "1")
    send(process, large)
    assert daemon.finish(tap).lines == [large]


def test_mistakes(daemon, start):
    done = daemon.run(DATA_ONLY + 'tap { folder = "absent/deeper" }', b"1")
    assert (done.lines, "tap cannot attach" in done.stderr) == ([b"1"], True)
    (killed := start(ROUTES)).kill()
    killed.wait()
    assert "no daemon has a socket" in attach(daemon).log()
    start(ROUTES)
    assert 'there is no route "maskd"; did you mean "masked"?' in attach(daemon, "maskd").log()
