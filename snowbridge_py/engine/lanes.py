"""Puts what the chain made into the lanes of its token, and leaves out what an earlier run has stored."""

import zlib
from collections.abc import Sequence

from snowbridge_py.config.model import Config
from snowbridge_py.engine.acknowledgement import Lane, Token
from snowbridge_py.engine.delivery.destinations import FILTERED
from snowbridge_py.engine.tracking import TrackedBatch
from snowbridge_py.plugin import Failure, Oversized

# One message, the route on which it failed or None for the source and the shared steps, and why.
Failed = tuple[TrackedBatch, str | None, Failure | Oversized]


class Lanes:
    """For one config. The batches that it is given have the token that they were read with."""

    def __init__(self, config: Config) -> None:
        # A route also finishes the messages that it filters. Other steps may keep those, so the name has their digest.
        # What it has stored is noted under its plain name too, which outlasts a change of the steps.
        self._names = {route.name: f"{route.name}@{route.digest}" for route in config.routes}
        if not config.filter_target.discards:
            self._names[FILTERED] = f"{FILTERED}@{_digest(sorted(route.digest for route in config.routes))}"

    def open(self, token: Token) -> None:
        """Every route gets a lane, even one that keeps nothing of this batch."""
        for route, name in self._names.items() if token.acknowledger.source.keeps_route_progress else ():
            if (lane := token.lanes.get(route)) is None:
                token.lanes[route] = Lane(token, name, name_if_given=route)
            elif lane.name != name:  # a reload has changed the steps in the middle of this batch
                lane.name = ""

    def enter(self, route: str, batch: TrackedBatch) -> TrackedBatch | None:
        """What that route, or the filter target, must still write of the batch."""
        if batch.token.only_for not in (None, route):
            return None
        if not (lane := batch.token.lanes.get(route)):
            return batch
        before = batch.token.finished_before
        finished = before.get(self._names.get(route, ""), set()) | before.get(route, set())
        return batch._replace(token=lane).without(finished)

    def enter_failed(self, failed: Sequence[Failed]) -> list[TrackedBatch | None]:
        """For each, the message whose record must still be written.

        A step may fail another piece of a message than it did in the last run, and that piece's record must not be left
        out. So the lane is named after the causes of all the message's failures, and only the very same are skipped.
        """
        causes: dict[tuple[int, str | None], list[object]] = {}
        for single, route, reason in failed:
            causes.setdefault((single.origins[0], route), []).append(reason.cause)
        names = {(origin, route): f"failed@{_digest([route, *own])}" for (origin, route), own in causes.items()}
        return [self._enter_one(single, route, names[single.origins[0], route]) for single, route, _ in failed]

    def _enter_one(self, single: TrackedBatch, route: str | None, name: str) -> TrackedBatch | None:
        token, origin = single.token, single.origins[0]
        if not token.acknowledger.source.keeps_route_progress:
            return single
        if route and token.only_for not in (None, route):
            return None
        if (lane := token.lanes.get(name)) is None:
            lane = token.lanes[name] = Lane(token.lanes[route] if route else token, name, is_for_failures=True)
        lane.failed.add(origin)
        names = [name, self._names[route]] if route else [name]
        is_stored = any(origin in token.finished_before.get(one, ()) for one in names)
        return None if is_stored else single._replace(token=lane)


def _digest(values: Sequence[object]) -> str:
    return f"{zlib.crc32(ascii(values).encode()):08x}"
