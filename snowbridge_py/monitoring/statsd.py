"""StatsD, with Datadog's tags."""

import asyncio
import contextlib
import os
import re
import socket
from collections.abc import Mapping

from statsd.client.udp import Pipeline, StatsClient

from snowbridge_py.config.monitoring import StatsdSettings
from snowbridge_py.connectors.http.name_lookups import look_up
from snowbridge_py.monitoring.periods import Period
from snowbridge_py.support.logs import log
from snowbridge_py.support.settings import Address

_DATAGRAM_BYTES = 1400
_RESOLVE_SECONDS = 5
_ONLY_LOGGED = "failure_target_request_count"


class _TaggingClient(StatsClient):  # type: ignore[misc]
    """The package's own sends only ASCII, may block, and hides errors."""

    def __init__(self, host: str, port: int, prefix: str, tags: str) -> None:
        super().__init__(host, port, _as_bytes(prefix), _DATAGRAM_BYTES, ipv6=":" in host)
        self._sock.setblocking(False)
        self.tags = _as_bytes(tags)

    def pipeline(self) -> "_TaggedPipeline":
        return _TaggedPipeline(self)

    def _send(self, data: str) -> None:
        self._sock.sendto(data.encode("latin-1"), self._addr)


class _TaggedPipeline(Pipeline):  # type: ignore[misc]
    """Tags go on before the lines are packed, so that they count towards a datagram's size."""

    def _after(self, data: str) -> None:
        line = re.sub(r"\.?0+\|ms$", "|ms", data)  # Snowbridge's timers have no trailing zeros
        super()._after(f"{line}|#{self._client.tags}")


class Statsd:
    def __init__(self, settings: StatsdSettings) -> None:
        self._address = Address.from_text(settings.address)
        self._prefix = _plain(settings.prefix, ":")
        tags = dict(settings.tags.tags if settings.tags else {})
        tags.setdefault("host", socket.gethostname())
        tags.setdefault("process_id", str(os.getpid()))
        self._tags = ",".join(f"{_plain(key, ':')}:{_plain(value)}" for key, value in tags.items())

    async def send(self, window: Period, gauges: Mapping[str, int]) -> None:
        host, port = self._address.host or "127.0.0.1", self._address.port
        try:
            async with asyncio.timeout(_RESOLVE_SECONDS):
                found = await look_up(host, port, socket.SOCK_DGRAM)
            *_, address = min(found, key=lambda one: one[0])  # IPv4, where most servers listen
            number, _ = socket.getnameinfo(address, socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)
            with contextlib.closing(_TaggingClient(number, port, self._prefix, self._tags)) as client:
                _report(client, window, gauges)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            log.warning("failed to send metrics to StatsD", extra={"fields": {"error": cause}})


def _report(client: _TaggingClient, window: Period, gauges: Mapping[str, int]) -> None:
    with client.pipeline() as pipeline:
        for name, count in window.counts.items():
            if name != _ONLY_LOGGED:
                pipeline.incr(name, count)
        for name, (least, greatest) in window.spans.items():
            pipeline.timing(f"min_{name}_latency", least / 10**6)
            pipeline.timing(f"max_{name}_latency", greatest / 10**6)
        for name, value in gauges.items():
            pipeline.gauge(name, max(value, 0))  # with a sign it would be read as a change


def _plain(text: str, also: str = "") -> str:
    """The format has no escapes."""
    return re.sub(rf"[,|\x00-\x1f{also}]", "_", text)


def _as_bytes(text: str) -> str:
    """One character for each byte of UTF-8, since the package measures a datagram in characters."""
    return text.encode().decode("latin-1")
