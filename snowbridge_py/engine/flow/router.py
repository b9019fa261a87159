"""Gives each message to the routes that keep it, to the filter target or, as a record, to the failure target."""

import time
from collections.abc import Mapping, Sequence, Set
from functools import partial

from snowbridge_py.engine.delivery.attempts import LISTED_MEANWHILE
from snowbridge_py.engine.delivery.destination import Rejected
from snowbridge_py.engine.delivery.roster import FAILED, FILTERED, Common, Destinations
from snowbridge_py.engine.flow.failures import FailureRecords, Place, cause_of
from snowbridge_py.engine.flow.lanes import Lanes
from snowbridge_py.engine.flow.tapping import Taps
from snowbridge_py.engine.flow.tracking import TrackedBatch, one_by_one
from snowbridge_py.engine.workers.frames import Result
from snowbridge_py.engine.workers.outputs import track_output, without_data
from snowbridge_py.monitoring.counters import count_causes, keep_samples
from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import Failure, Oversized

_Placed = Sequence[tuple[TrackedBatch, Failure | Oversized, Place]]


class Router:
    """The router's methods take their own holds, and the caller must still release its own."""

    def __init__(self, built: Built, common: Common, taps: Taps) -> None:
        self._counters, self._buffers, self._warnings = common.monitor.counters, common.buffers, common.warnings
        self._taps = taps
        self.destinations = Destinations(common, self._rejected, self._stored)
        self.adopt(built)

    def adopt(self, built: Built) -> None:
        self._plan, self._records, self._lanes = built.plan, FailureRecords(built, self._warnings), Lanes(built.plan)
        self.destinations.adopt(built)

    def offer(self, batch: TrackedBatch) -> None:
        """Give a batch to every route, for a config without steps."""
        self._lanes.open(batch.token)
        for name in [route.name for route in self._plan.routes] or [FILTERED]:
            self._enter(name, batch)

    def refuse(self, single: TrackedBatch, reason: Failure | Oversized) -> None:
        """Fail a message of the input that is too large or damaged."""
        self._fail_before_targets([(single, reason, Place())], set())

    def route(self, read: TrackedBatch, result: Result) -> None:
        """Pass on what the chain made of a batch."""
        plan, now = self._plan, time.time_ns()
        self._lanes.open(read.token)
        track = partial(track_output, read, keeps_originals=plan.keeps_originals)
        shared = track(result.shared, transformed_ns=now)
        kept = {
            one.name: track(result.routes[index], transformed_ns=now) if index in result.routes else shared
            for index, one in enumerate(plan.routes)
        }
        is_unread = plan.filter_target.plugin_class.discards and not self._taps.attached
        kept[FILTERED] = track(without_data(result.filtered) if is_unread else result.filtered)
        self._lanes.check_note(read, kept)
        for name, batch in kept.items():
            if batch:
                self._enter(name, batch)
        self._counters.filtered.accepted += len(result.suppressed)
        if failed := track(result.failed):
            placed = []
            for single, (route_index, failure) in zip(one_by_one([failed]), result.failures, strict=True):
                route = None if route_index is None else plan.routes[route_index]
                stop = next((stop for stop in plan.stops(route) if stop.number == failure.step), None)
                placed.append((single, failure, Place(route, stop)))
            self._fail_before_targets(placed, _split_among(placed, kept) if read.token.finished_before else set())

    def _enter(self, name: str, batch: TrackedBatch) -> None:
        if unwritten := self._lanes.enter(name, batch):
            (self._buffers.get(name) or self.destinations[name]).submit(unwritten)

    def _fail_before_targets(self, failed: _Placed, split: Set[int]) -> None:
        routed = [(single, place.route.name if place.route else None, reason) for single, reason, place in failed]
        for unwritten, (_, reason, place) in zip(self._lanes.enter_failed(routed, split), failed, strict=True):
            if unwritten:
                self._fail([(unwritten, reason)], place)

    def _fail(self, failed: Rejected, place: Place) -> None:
        for single, reason in failed:
            if place.route:
                self._counters.routes[place.route.name].records += 1
            cause = self._counters.failures.add(cause_of(single, reason, place), time.time())
            if self._taps.attached:
                self._taps.show_failure(single.messages, reason, place, cause)
            self._records.warn(reason, place, cause)
            single.token.acknowledger.source.note_failed(single.token.receipts_of(single.origins))
            self.destinations[FAILED].submit(self._records.of(single, reason, place))

    def _rejected(self, name: str, rejected: Rejected) -> None:
        route = self._plan.route_named(name)
        failed = [one for one in rejected if one[1] is not LISTED_MEANWHILE]
        self._counters.filtered.accepted += len(rejected) - len(failed)
        self._fail(failed, Place(route, self._plan.stops(route)[-1]) if route else Place(is_filter_target=True))

    def _stored(self, name: str, batch: TrackedBatch) -> None:
        if name == FAILED:
            count_causes(self._counters.record_causes, [(one.cause, 1) for one in batch.histories if one.cause])
            samples = [(one.cause, one.sample) for one in batch.histories if one.cause and one.sample]
            keep_samples(self._counters.record_samples, samples)
            return
        if self._taps.attached and name == FILTERED:
            self._taps.show("filtered", batch.messages)
        elif self._taps.attached:
            self._taps.show("route", batch.messages, name)
        if name != FILTERED and (end_to_end := self._counters.end_to_end):
            pairs = zip(batch.histories, batch.messages.data(), strict=True)
            end_to_end.written([history.original or data for history, data in pairs], time.time_ns())


def _split_among(failed: _Placed, kept: Mapping[str, TrackedBatch | None]) -> set[int]:
    """Return the failed messages of which another piece went on along the same way."""
    origins = {name: set(batch.origins) for name, batch in kept.items() if batch}
    return {
        single.origins[0]
        for single, _, place in failed
        for name, own in origins.items()
        if single.origins[0] in own and (not place.route or name in (place.route.name, FILTERED))
    }
