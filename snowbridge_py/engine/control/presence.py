"""Shows which daemons of this machine write to a store, even those that a command cannot reach through a socket.

For each store, a daemon holds a name in Linux's abstract namespace of sockets. Such a name depends on no folder and no
user, and ends with its process. Nothing listens there, so it opens no way into the daemon.
"""

import contextlib
import re
import secrets
import socket
from collections import Counter
from pathlib import Path

from snowbridge_py import PRODUCT
from snowbridge_py.engine.control.card import Card

_SOCKETS = Path("/proc/net/unix")
_LISTED = re.compile(rf" @{PRODUCT}/([0-9a-f]+)/([0-9.]+)/([0-9a-f]+)$".encode(), re.MULTILINE)


class Presence:
    def __init__(self, daemon_name: str) -> None:
        # Containers may share a network, and then their daemons often have the same process id.
        self._name = f"{daemon_name}/{secrets.token_hex(4)}"
        self._held: dict[str, socket.socket] = {}

    def adopt(self, card: Card) -> None:
        for store in self._held.keys() - card.stores:
            self._held.pop(store).close()
        for store in card.stores - self._held.keys():
            with contextlib.suppress(OSError):  # Other systems have no such names.
                self._held[store] = socket.socket(socket.AF_UNIX)
                self._held[store].bind(f"\0{PRODUCT}/{store}/{self._name}")

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()


def daemons_at(stores: set[str]) -> Counter[str]:
    """Count the daemons that write to any of the stores by their names, as far as the system shows them."""
    try:
        listed = _LISTED.findall(_SOCKETS.read_bytes())
    except OSError:
        return Counter()
    daemons = {(name, token) for store, name, token in listed if store.decode() in stores}
    return Counter(name.decode() for name, _ in daemons)
