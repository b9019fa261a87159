"""Shows a sample of the flow to each attached `tap` command. The flow never waits for a tap."""

import asyncio
import time
from dataclasses import dataclass
from typing import Literal

import msgspec

from snowbridge_py.engine.flow.failures import Place
from snowbridge_py.plugin import MIB, Failure, Messages, Oversized
from snowbridge_py.support import framing

Point = Literal["route", "failures", "source", "filtered"]

# A tap that has fallen further behind than this limit misses samples until it catches up.
_MOST_UNSENT_BYTES = MIB


class Wish(msgspec.Struct, frozen=True):
    point: Point = "route"
    route: str = ""  # An empty name means all routes.
    payloads: bool = False  # A failure comes with its message only on request.
    per_second: int = 0  # A rate of 0 means no limit.

    @property
    def is_unmasked(self) -> bool:
        return self.payloads or self.point in ("source", "filtered")


class Sample(msgspec.Struct, omit_defaults=True):
    """The daemon's first sample holds at most a refusal. Only a failure has a step and a description."""

    route: str = ""
    lines: bytes = b""
    sizes: list[int] = []
    step: str = ""
    description: str = ""
    refusal: str = ""

    def send_to(self, stream: asyncio.StreamWriter) -> None:
        framing.send_to_stream(stream, msgspec.msgpack.encode(self))


@dataclass(eq=False)
class Attached:
    wish: Wish
    stream: asyncio.StreamWriter
    _next_at: float = 0

    def takes(self, point: Point, route: str, offered: int) -> int:
        """Return how many of the offered messages the tap wants and has room for."""
        wish, now = self.wish, time.monotonic()
        if wish.point != point or wish.route not in ("", route) or self.stream.is_closing():
            return 0
        if self.stream.transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:
            return 0
        if not wish.per_second:
            return offered
        self._next_at = max(self._next_at, now - 1)
        count = min(int((now - self._next_at) * wish.per_second), offered)
        self._next_at += count / wish.per_second
        return count


class Taps:
    def __init__(self) -> None:
        self.attached: set[Attached] = set()

    def show(self, point: Point, messages: Messages, route: str = "") -> None:
        for one in self.attached:
            if count := one.takes(point, route, len(messages)):
                some = messages if count == len(messages) else messages.cut([count])[0]
                Sample(route, some.lines, some.sizes).send_to(one.stream)

    def show_failure(self, single: Messages, reason: Failure | Oversized, place: Place) -> None:
        route, step = place.route.name if place.route else "", str(place.stop or "")
        for one in self.attached:
            if one.takes("failures", route, 1):
                lines, sizes = (single.lines, single.sizes) if one.wish.payloads else (b"", [])
                Sample(route, lines, sizes, step, reason.cause[1]).send_to(one.stream)
