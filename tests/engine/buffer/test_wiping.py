"""A drained buffer's files hold no message while the daemon runs."""

import contextlib
import itertools

import pytest

from tests.support.command import DATA_ONLY, read_lines, route, wait_until

pytestmark = pytest.mark.slow

BUFFER = 'buffer { path = "spool" }\n'


def on_disk(daemon):
    found = b""
    for path in (daemon.folder / "spool").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found += path.read_bytes()
    return found


def send(process, *messages):
    process.stdin.write(b"".join(one + b"\n" for one in messages))
    process.stdin.flush()


@pytest.mark.parametrize("trickles", [False, True])
@pytest.mark.parametrize("config", [BUFFER + DATA_ONLY, route("a", DATA_ONLY, extra=BUFFER)])
def test_delivered_messages_leave_the_files(daemon, config, trickles):
    process, numbers = daemon.start(config), itertools.count()
    send(process, *(b"secret " * size for size in [1, 40, 3000, 9] * 100))
    wait_until(lambda: len(read_lines(process.out)) == 400)

    def is_wiped():
        if trickles:
            send(process, b"later %d" % next(numbers))
        return b"secret" not in on_disk(daemon)

    wait_until(is_wiped, seconds=20)
    assert process.poll() is None
