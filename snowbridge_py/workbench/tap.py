"""Finds a running daemon for the `tap` command, and reads the daemon's samples."""

import contextlib
import selectors
import socket
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from snowbridge_py.engine.control.private_socket import connect, is_private
from snowbridge_py.engine.flow.tapping import Sample, Wish
from snowbridge_py.plugin import FatalError
from snowbridge_py.support import framing
from snowbridge_py.workbench.views import view_of


def attach(folder: Path, pid: int | None) -> list[socket.socket]:
    """Connect to each of the daemon's pipelines. Raises FatalError unless exactly one daemon is found."""
    daemons: defaultdict[str, list[socket.socket]] = defaultdict(list)
    with contextlib.suppress(OSError):
        paths = sorted(folder.glob("*.tap")) if is_private(folder) else []
        for path in paths:
            name = path.name.partition(".")[0]
            if (not pid or name == str(pid)) and (client := connect(path)):
                daemons[name].append(client)
    if not daemons:
        which = f"with the process id {pid} " if pid else ""
        raise FatalError(
            f"no daemon {which}has a socket in {folder}; run this as its user, with its TMPDIR or --folder"
        )
    if len(daemons) > 1:
        raise FatalError(f"several daemons are running; choose one of {', '.join(daemons)} with --pid")
    return daemons.popitem()[1]


def samples(clients: list[socket.socket], wish: Wish) -> Iterator[Sample]:
    """Yield samples until the daemon hangs up. Raises FatalError if the daemon refuses the wish."""
    with selectors.DefaultSelector() as selector:
        for client in clients:
            client.settimeout(None)
            client.sendall(msgspec.json.encode(wish) + b"\n")
            # A buffered file would read ahead, and the selector would not see the samples in its buffer.
            selector.register(client, selectors.EVENT_READ, client.makefile("rb", buffering=0))
        while selector.get_map():
            for key, _ in selector.select():
                try:
                    sample = msgspec.msgpack.decode(framing.receive(key.data), type=Sample)
                except (EOFError, ConnectionError):
                    selector.unregister(key.fileobj)
                    continue
                if sample.refusal:
                    raise FatalError(sample.refusal)
                yield sample


def has_values(data: bytes, wanted: Mapping[str, str]) -> bool:
    """A wanted name is one that the `fields` command lists, or a dotted path into a JSON message."""
    if not wanted:
        return True
    by_name = {name.casefold(): values for name, values in view_of(data, {}).items()}
    return all(value in by_name.get(name.casefold(), [""]) for name, value in wanted.items())
