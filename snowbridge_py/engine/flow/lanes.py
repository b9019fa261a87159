"""Puts what the chain made into the lanes of its token, and leaves out what an earlier run has stored."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence, Set

from snowbridge_py.engine.delivery.roster import FILTERED
from snowbridge_py.engine.flow.acknowledgement import Lane, Token
from snowbridge_py.engine.flow.tracking import TrackedBatch
from snowbridge_py.plan.model import Plan
from snowbridge_py.plugin import Failure, Oversized

# A failure is one message, its route, and the reason. The route is None for the source and the shared steps.
Failed = tuple[TrackedBatch, str | None, Failure | Oversized]


class Lanes:
    """The lanes of one config. Each batch that is passed in must have the token that it was read with."""

    def __init__(self, plan: Plan) -> None:
        # A route also finishes what it filters, which other steps might keep, so a lane's name has the steps' digest.
        # What a route has stored is noted under its plain name too, which outlasts a change of the steps.
        self._names = {route.name: f"{route.name}@{route.digest}" for route in plan.routes}
        self._digest = _digest(sorted(route.digest for route in plan.routes))
        if not plan.filter_target.plugin_class.discards:
            self._names[FILTERED] = f"{FILTERED}@{self._digest}"

    def open(self, token: Token) -> None:
        """Every route gets a lane, even one that keeps nothing of this batch."""
        if not token.acknowledger.source.keeps_route_progress:
            return
        for route, name in self._names.items():
            if (lane := token.lanes.get(route)) is None:
                token.lanes[route] = Lane(token, name, name_if_given=route)
            elif lane.name != name:  # A reload has changed the steps in the middle of this batch.
                lane.name = ""

    def check_note(self, read: TrackedBatch, kept: Mapping[str, TrackedBatch | None]) -> None:
        """`kept` is what each route and the filter target are about to be given.

        A route that had not finished a message must be given it again. Otherwise a step has decided differently this
        time, and the message could end up nowhere. Each route then skips the message only if it has really stored it.
        A stored piece of a message says nothing of the other pieces that the route may be given now.
        """
        if not (before := read.token.finished_before):
            return
        decided_otherwise, doubted = set[int](), dict[str, Set[int]]()
        for route, name in self._names.items():
            given = Counter(batch.origins if (batch := kept.get(route)) else ())
            decided_otherwise |= set(read.origins).difference(before.get(name, ()), before.get(route, ()), given)
            doubted[route] = before.get(route, set()) - {origin for origin, count in given.items() if count > 1}
        doubted |= {name: before.get(name, set()) - decided_otherwise for name in self._names.values()}
        read.token.finished_before = {**before, **doubted}

    def enter(self, route: str, batch: TrackedBatch) -> TrackedBatch | None:
        """Return what the route, or the filter target, must still write of the batch."""
        if not (lane := batch.token.lanes.get(route)):
            return batch
        if not (before := batch.token.finished_before):
            return batch._replace(token=lane)
        finished = before.get(self._names.get(route, ""), set()) | before.get(route, set())
        return batch._replace(token=lane).without(finished)

    def enter_failed(self, failed: Sequence[Failed], split: Set[int]) -> list[TrackedBatch | None]:
        """Return, for each failure, the message whose record must still be written, or None.

        Only the very same failures are skipped, so a lane is named after the steps and the causes of all the message's
        failures. Of the messages in `split`, other pieces were kept. A step may fail one of those next time, and no
        name could tell that, so their records are written again.
        """
        if not failed[0][0].token.acknowledger.source.keeps_route_progress:
            return [single for single, _, _ in failed]
        causes: dict[tuple[int, str | None], list[object]] = {}
        for single, route, reason in failed:
            causes.setdefault((single.origins[0], route), []).append(reason.cause)
        unwritten = []
        for single, route, reason in failed:
            origin = single.origins[0]
            # A bad row comes from the event and its schemas, and not from chance.
            is_certain = origin not in split or (isinstance(reason, Failure) and reason.is_record)
            name = f"failed@{_digest([route, self._digest, *causes[origin, route]])}"
            unwritten.append(self._enter_one(single, route, name, is_certain))
        return unwritten

    def _enter_one(self, single: TrackedBatch, route: str | None, name: str, is_certain: bool) -> TrackedBatch | None:
        token, origin = single.token, single.origins[0]
        if (lane := token.lanes.get(name)) is None:
            lane = token.lanes[name] = Lane(token.lanes[route] if route else token, name, is_for_failures=True)
        lane.failed.add(origin)
        names = [name] if is_certain else []
        if route:
            names += [route, self._names[route]]
        is_stored = any(origin in token.finished_before.get(one, ()) for one in names)
        return None if is_stored else single._replace(token=lane)


def _digest(values: Sequence[object]) -> str:
    return f"{zlib.crc32(ascii(values).encode()):08x}"
