"""Shows a sample of the flow to each attached `tap` command. The flow never waits for a tap."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from snowbridge_py.engine.flow.failures import Place
from snowbridge_py.plugin import MIB, Failure, Messages, Oversized
from snowbridge_py.snowplow.causes import Cause
from snowbridge_py.support import framing

Point = Literal["route", "failures", "source", "filtered"]

# A tap that has fallen further behind than this limit misses samples until it catches up.
_MOST_UNSENT_BYTES = MIB
_BETWEEN_WAITS_SECONDS = 10


class Wish(msgspec.Struct, frozen=True):
    point: Point = "route"
    route: str = ""  # An empty name means all routes.
    payloads: bool = False  # A failure comes with its message only on request.
    per_second: int = 0  # A rate of 0 means no limit.

    @property
    def is_unmasked(self) -> bool:
        return self.payloads or self.point in ("source", "filtered")


class Sample(msgspec.Struct, omit_defaults=True):
    """The daemon's first sample holds at most a refusal. Only a failure and a wait have a cause."""

    route: str = ""
    lines: bytes = b""
    sizes: list[int] = []
    step: str = ""
    description: str = ""
    refusal: str = ""
    cause: Cause | None = None
    is_wait: bool = False

    def send_to(self, stream: asyncio.StreamWriter) -> None:
        framing.send_to_stream(stream, msgspec.msgpack.encode(self))


@dataclass(eq=False)
class Attached:
    wish: Wish
    stream: asyncio.StreamWriter
    _next_at: float = 0
    _waits_shown_at: dict[Cause, float] = field(default_factory=dict)

    def show_wait(self, cause: Cause) -> None:
        """Every tap is told, since a wait is why it may have nothing to show."""
        now = time.monotonic()
        is_due = now - self._waits_shown_at.get(cause, float("-inf")) >= _BETWEEN_WAITS_SECONDS
        if is_due and cause.route in ("", self.wish.route or cause.route) and self._has_room():
            self._waits_shown_at[cause] = now
            Sample(cause.route, step=cause.step, description=cause.text, cause=cause, is_wait=True).send_to(self.stream)

    def _has_room(self) -> bool:
        return not self.stream.is_closing() and self.stream.transport.get_write_buffer_size() <= _MOST_UNSENT_BYTES

    def takes(self, point: Point, route: str, offered: int) -> int:
        """Return how many of the offered messages the tap wants and has room for."""
        wish, now = self.wish, time.monotonic()
        if wish.point != point or wish.route not in ("", route) or not self._has_room():
            return 0
        if not wish.per_second:
            return offered
        self._next_at = max(self._next_at, now - 1)
        count = min(int((now - self._next_at) * wish.per_second), offered)
        self._next_at += count / wish.per_second
        return count


class Taps:
    def __init__(self, current_waits: Callable[[], Sequence[Cause]] = tuple) -> None:
        self.attached: set[Attached] = set()
        self._current_waits = current_waits

    def attach(self, tap: Attached) -> None:
        """The next try of a target that waits may be minutes away, so a new tap is told at once."""
        self.attached.add(tap)
        for cause in self._current_waits():
            tap.show_wait(cause)

    def show_wait(self, cause: Cause) -> None:
        for one in self.attached:
            one.show_wait(cause)

    def show(self, point: Point, messages: Messages, route: str = "") -> None:
        for one in self.attached:
            if count := one.takes(point, route, len(messages)):
                some = messages if count == len(messages) else messages.cut([count])[0]
                Sample(route, some.lines, some.sizes).send_to(one.stream)

    def show_failure(self, single: Messages, reason: Failure | Oversized, place: Place, cause: Cause) -> None:
        route, step = place.route.name if place.route else "", str(place.stop or "")
        for one in self.attached:
            if one.takes("failures", route, 1):
                lines, sizes = (single.lines, single.sizes) if one.wish.payloads else (b"", [])
                Sample(route, lines, sizes, step, reason.cause[1], cause=cause).send_to(one.stream)
