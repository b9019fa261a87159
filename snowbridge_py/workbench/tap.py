"""`tap`: finds a running daemon, and reads what it shows."""

import contextlib
import selectors
import socket
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from snowbridge_py.engine.flow.tap_socket import connect, is_private
from snowbridge_py.engine.flow.tapping import LENGTH, Sample, Wish
from snowbridge_py.plugin import FatalError
from snowbridge_py.workbench.views import aliases_of, as_event, view_of


def attach(folder: Path, pid: int | None) -> list[socket.socket]:
    """One for each of the daemon's pipelines. Raises FatalError."""
    daemons: defaultdict[str, list[socket.socket]] = defaultdict(list)
    with contextlib.suppress(OSError):
        for path in sorted(folder.glob("*.tap")) if is_private(folder) else ():
            name = path.name.partition(".")[0]
            if name == str(pid or name) and (client := connect(path)):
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
    """Until the daemon hangs up. Raises FatalError."""
    with selectors.DefaultSelector() as selector:
        for client in clients:
            client.settimeout(None)
            client.sendall(msgspec.json.encode(wish) + b"\n")
            selector.register(client, selectors.EVENT_READ, client)
        while selector.get_map():
            for key, _ in selector.select():
                try:
                    (length,) = LENGTH.unpack(_receive(key.data, LENGTH.size))
                    sample = msgspec.msgpack.decode(_receive(key.data, length), type=Sample)
                except ConnectionError:
                    selector.unregister(key.fileobj)
                    continue
                if sample.refusal:
                    raise FatalError(sample.refusal)
                yield sample


def _receive(client: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (more := client.recv(size - len(data), socket.MSG_WAITALL)):
            raise ConnectionError
        data += more
    return data


def has_values(data: bytes, wanted: Mapping[str, str]) -> bool:
    """Names are those that `fields` lists, or the dotted keys of JSON."""
    if not wanted:
        return True
    view = view_of(data, aliases_of(event) if (event := as_event(data)) else {})
    by_name = {name.casefold(): values for name, values in view.items()}
    return all(value in by_name.get(name.casefold(), [""]) for name, value in wanted.items())
