"""Sends the figures of each reporting period to StatsD, with tags in Datadog's style."""

import asyncio
import os
import re
import socket
from collections.abc import Mapping

from statsd.client.base import StatsClientBase

from snowbridge_py.config.monitoring import StatsdSettings
from snowbridge_py.connectors.http.name_lookups import look_up
from snowbridge_py.monitoring.periods import Period
from snowbridge_py.support.logs import log
from snowbridge_py.support.settings import Address

_DATAGRAM_BYTES = 1400
_RESOLVE_SECONDS = 5
_ONLY_LOGGED = "failure_target_request_count"


class _Packer(StatsClientBase):  # type: ignore[misc]
    """Packs tagged lines into datagrams. The package's UDP client has no tags, sends only ASCII, and hides errors."""

    def __init__(self, prefix: str, tags: str) -> None:
        self._prefix, self._tags = prefix, tags
        self.datagrams: list[bytes] = []

    def _send(self, data: str) -> None:
        data = re.sub(r"\.?0+\|ms$", "|ms", data)  # Snowbridge's timers have no trailing zeros.
        line = f"{data}|#{self._tags}".encode()
        if self.datagrams and len(self.datagrams[-1]) + 1 + len(line) < _DATAGRAM_BYTES:
            self.datagrams[-1] += b"\n" + line
        else:
            self.datagrams.append(line)


class Statsd:
    def __init__(self, settings: StatsdSettings) -> None:
        self._address = Address.from_text(settings.address)
        self._prefix = _sanitised(settings.prefix, ":")
        tags = dict(settings.tags.tags if settings.tags else {})
        tags.setdefault("host", socket.gethostname())
        tags.setdefault("process_id", str(os.getpid()))
        self._tags = ",".join(f"{_sanitised(key, ':')}:{_sanitised(value)}" for key, value in tags.items())

    async def send(self, period: Period, gauges: Mapping[str, int]) -> None:
        host, port = self._address.host or "127.0.0.1", self._address.port
        try:
            async with asyncio.timeout(_RESOLVE_SECONDS):
                found = await look_up(host, port, socket.SOCK_DGRAM)
            family, *_, address = min(found, key=lambda one: one[0])  # IPv4 wins, since most servers listen there.
            with socket.socket(family, socket.SOCK_DGRAM) as sender:
                sender.setblocking(False)
                for datagram in self._datagrams(period, gauges):
                    sender.sendto(datagram, address)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            log.warning("failed to send metrics to StatsD", extra={"fields": {"error": cause}})

    def _datagrams(self, period: Period, gauges: Mapping[str, int]) -> list[bytes]:
        packer = _Packer(self._prefix, self._tags)
        for name, count in period.counts.items():
            if name != _ONLY_LOGGED:
                packer.incr(name, count)
        for name, (least, greatest) in period.spans.items():
            packer.timing(f"min_{name}_latency", least / 10**6)
            packer.timing(f"max_{name}_latency", greatest / 10**6)
        for name, value in gauges.items():
            packer.gauge(name, max(value, 0))  # StatsD reads a value with a sign as a change.
        return packer.datagrams


def _sanitised(text: str, also: str = "") -> str:
    """Replace the characters that separate the parts of a line, since StatsD has no escapes."""
    return re.sub(rf"[,|\x00-\x1f{also}]", "_", text)
