import base64
import json
import tarfile

import pytest
from click.testing import CliRunner
from msgspec import structs

from snowbridge_py.cli import main
from snowbridge_py.engine.buffer.space import Space
from snowbridge_py.engine.buffer.store import BufferStore
from snowbridge_py.engine.buffer.stored_messages import StoredMessages
from snowbridge_py.plugin import EVERY_ROUTE, MIB, Message, Messages, Oversized
from tests.support.command import DATA_ONLY, ROOT, block, bytes_under, hcl, wait_until

BUFFER = 'buffer { path = "spool" }\n'


@pytest.fixture
def buffer(tmp_path):
    return lambda verb, *options: CliRunner().invoke(main, ["buffer", verb, str(tmp_path / "spool"), *options])


def group(*data, seconds=1, **changes):
    return structs.replace(StoredMessages.of(Messages.of(list(map(Message, data)), seconds * 10**9)), **changes)


def store_in(folder, *groups):
    store = BufferStore(folder, "buffer after the source", Space(100 * MIB))
    return store, store.append(groups)


def test_a_daemons_backlog_is_counted_exported_and_dropped_but_only_once_it_has_gone(daemon, receiver, buffer):
    receiver.answer, lines = lambda request: 503, b"".join(b'"ann-%d"\n' % number for number in range(500))
    process = daemon.start(BUFFER + block("target", "http", hcl(url=receiver.url)))
    process.stdin.write(lines)
    process.stdin.flush()
    wait_until(lambda: receiver.requests and b"ann-499" in bytes_under(daemon.folder / "spool"))
    for refused in (buffer("info"), buffer("export"), buffer("drop", "--yes")):
        assert (refused.exit_code, "stop it first" in refused.output) == (1, True)
    process.terminate()
    process.wait()

    assert "holds 500 messages to deliver" in buffer("info").stdout
    assert ((unasked := buffer("drop")).exit_code, "add --yes" in unasked.output) == (1, True)
    assert ((exported := buffer("export")).exit_code, exported.stdout_bytes) == (0, lines)
    assert buffer("drop", "--yes").stdout.startswith("Deleted 500 messages")
    assert b"ann-" not in bytes_under(daemon.folder / "spool")
    assert daemon.run(BUFFER + DATA_ONLY, b"new").lines == [b"new"]


def test_export_has_every_part_but_nothing_that_is_erased_delivered_cut_or_damaged(tmp_path, buffer):
    cut = group(b"cut", too_large=Oversized(3, 9))
    store, rows = store_in(
        tmp_path / "spool", group(b"sent", b"half", b"", erased=frozenset([2])), cut, group(b"spoilt")
    )
    store.save_notes({rows[0].id: rows[0].note_of({EVERY_ROUTE: [(0, 1)], "ads": [(0, 2)]})})
    store.close()
    store_in(tmp_path / "spool" / "pipeline-1", group(b"two\nlines", b"last", seconds=60))[0].close()
    file = tmp_path / "spool" / "buffer.sqlite"
    file.write_bytes(before := file.read_bytes().replace(b"spoilt", b"SPOILT"))

    counts = {"parts": 2, "messages": 3, "bytes": 17, "too_large": 1, "unreadable": 1}
    times = {"oldest": "1970-01-01T00:00:01Z", "newest": "1970-01-01T00:01:00Z"}
    assert json.loads(buffer("info", "--json").stdout) == {"buffer": "buffer after the source", **counts, **times}
    plain = buffer("export")
    assert (plain.exit_code, plain.stdout, "Add --base64" in plain.stderr) == (1, "half\nlast\n", True)
    assert list(map(base64.b64decode, buffer("export", "--base64").stdout.split())) == [b"half", b"two\nlines", b"last"]
    assert file.read_bytes() == before
    assert (buffer("drop", "--yes").exit_code, buffer("export").exit_code, buffer("export").stdout) == (0, 0, "")


def test_a_killed_buffer_of_format_1_is_read_and_dropped(tmp_path, buffer):
    (tmp_path / "spool").mkdir()
    with tarfile.open(ROOT / "tests" / "released" / "buffer-killed.tar.gz") as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    assert list(map(int, buffer("export").stdout.split())) == list(range(100, 400))
    assert buffer("drop", "--yes").stdout.startswith("Deleted 300 messages")


def test_a_folder_that_is_no_buffer_is_left_alone(tmp_path, buffer):
    (folder := tmp_path / "spool").mkdir()
    assert ("holds no buffer" in buffer("drop", "--yes").output, list(folder.iterdir())) == (True, [])
    (folder / "buffer.sqlite").write_text("my own notes")
    assert ("not a database" in buffer("drop", "--yes").output, bytes_under(folder)) == (True, b"my own notes")
