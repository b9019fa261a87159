"""Shows a sample of the flow to those who are attached. The flow never waits for them."""

import asyncio
import struct
import time
from dataclasses import dataclass
from typing import Literal

import msgspec

from snowbridge_py.engine.flow.failures import Place
from snowbridge_py.plugin import MIB, Failure, Messages, Oversized

Point = Literal["route", "failures", "source", "filtered"]

LENGTH = struct.Struct("!I")
# A reader that is further behind misses what follows.
_MOST_UNSENT_BYTES = MIB


class Wish(msgspec.Struct, frozen=True):
    point: Point = "route"
    route: str = ""  # empty for any
    payloads: bool = False  # of failures
    per_second: int = 0  # 0 for all

    @property
    def is_unmasked(self) -> bool:
        return self.payloads or self.point in ("source", "filtered")


class Sample(msgspec.Struct, omit_defaults=True):
    """The first one is empty, or has the refusal."""

    route: str = ""
    lines: bytes = b""
    sizes: list[int] = []
    # Of a failure.
    step: str = ""
    description: str = ""
    refusal: str = ""

    def framed(self) -> bytes:
        body = msgspec.msgpack.encode(self)
        return LENGTH.pack(len(body)) + body


@dataclass(eq=False)
class Attached:
    wish: Wish
    transport: asyncio.WriteTransport
    _next_at: float = 0

    def takes(self, point: Point, route: str, offered: int) -> int:
        """How many of them."""
        wish, now = self.wish, time.monotonic()
        if wish.point != point or wish.route not in ("", route) or self.transport.is_closing():
            return 0
        if self.transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:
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
                one.transport.write(Sample(route, some.lines, some.sizes).framed())

    def show_failure(self, single: Messages, reason: Failure | Oversized, place: Place) -> None:
        route, step = place.route.name if place.route else "", str(place.stop or "")
        for one in self.attached:
            if one.takes("failures", route, 1):
                lines, sizes = (single.lines, single.sizes) if one.wish.payloads else (b"", [])
                one.transport.write(Sample(route, lines, sizes, step, reason.cause[1]).framed())
