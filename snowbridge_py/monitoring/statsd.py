"""StatsD, with Datadog's tags."""

import asyncio
import os
import re
import socket
from collections.abc import Iterator, Mapping

from snowbridge_py.config.monitoring import StatsdSettings
from snowbridge_py.connectors.lookups import look_up
from snowbridge_py.monitoring.windows import Window
from snowbridge_py.support.logs import log
from snowbridge_py.support.settings import Address

_DATAGRAM_BYTES = 1400
_RESOLVE_SECONDS = 5
_ONLY_LOGGED = "failure_target_request_count"


class Statsd:
    def __init__(self, settings: StatsdSettings) -> None:
        self._address = Address.from_text(settings.address)
        self._prefix = settings.prefix and _plain(settings.prefix, ":") + "."
        tags = dict(settings.tags.tags if settings.tags else {})
        tags.setdefault("host", socket.gethostname())
        tags.setdefault("process_id", str(os.getpid()))
        self._tags = ",".join(f"{_plain(key, ':')}:{_plain(value)}" for key, value in tags.items())

    async def send(self, window: Window, gauges: Mapping[str, int]) -> None:
        host, port = self._address.host or "127.0.0.1", self._address.port
        try:
            async with asyncio.timeout(_RESOLVE_SECONDS):
                found = await look_up(host, port, socket.SOCK_DGRAM)
            family, kind, _, _, address = min(found, key=lambda one: one[0])  # IPv4, where most servers listen
            with socket.socket(family, kind) as sender:
                sender.setblocking(False)
                for datagram in self._datagrams(window, gauges):
                    sender.sendto(datagram, address)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            log.warning("failed to send metrics to StatsD", extra={"fields": {"error": cause}})

    def _datagrams(self, window: Window, gauges: Mapping[str, int]) -> Iterator[bytes]:
        metrics = [f"{name}:{count}|c" for name, count in window.counts.items() if name != _ONLY_LOGGED]
        for name, (least, greatest) in window.spans.items():
            metrics += [f"min_{name}_latency:{_millis(least)}|ms", f"max_{name}_latency:{_millis(greatest)}|ms"]
        metrics += [f"{name}:{value}|g" for name, value in gauges.items()]
        datagram = b""
        for line in (f"{self._prefix}{metric}|#{self._tags}".encode() for metric in metrics):
            if datagram and len(datagram) + 1 + len(line) > _DATAGRAM_BYTES:
                yield datagram
                datagram = b""
            datagram += b"\n" + line if datagram else line
        yield datagram


def _plain(text: str, also: str = "") -> str:
    """The format has no escapes."""
    return re.sub(rf"[,|\x00-\x1f{also}]", "_", text)


def _millis(nanoseconds: int) -> str:
    return f"{nanoseconds / 10**6:.6f}".rstrip("0").rstrip(".")
