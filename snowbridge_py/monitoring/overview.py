"""The one model that the status page, `/status` and `status` show. It is worded here, so that they only lay it out."""

import math

from msgspec import Struct

from snowbridge_py import __version__
from snowbridge_py.monitoring import wording
from snowbridge_py.monitoring.problems import (
    RECENT_SECONDS,
    Concern,
    Level,
    by_urgency,
    level_of,
    level_of_the_requests,
    problems_of,
)
from snowbridge_py.monitoring.snapshot import BIN_SECONDS, BINS, CauseCount, Pending, Series, Snapshot, State
from snowbridge_py.monitoring.wording import ago, counted, duration
from snowbridge_py.plan.model import AFTER_SOURCE
from snowbridge_py.snowplow.causes import TARGET, Cause

BARS = 60
_JUST_FAILED_SECONDS = 60

_HEADLINES = {
    "flowing": "Nothing is wrong. Messages are flowing.",
    "idle": "Nothing is wrong. No messages are arriving.",
    "starting": "The daemon is starting.",
    "stopping": "The daemon is stopping.",
    "stuck": "The daemon is stuck.",
}


class BacklogFigures(Struct):
    messages: int
    in_open_files: int
    oldest_seconds: float
    seconds_to_drain: float | None


class Station(Struct, kw_only=True):
    """The source, a buffer, a step or a target. `notes` are sentences about it, and `bars` are its earlier rates."""

    role: str
    name: str
    level: Level = "good"
    total: int | None = None
    per_second: float | None = None
    rate: str = ""
    bars: list[float] = []
    backlog: BacklogFigures | None = None
    notes: list[str] = []


class FlowBranch(Struct):
    title: str
    stops: list[Station]


class CauseRow(Struct):
    id: str
    cause: Cause
    place: str
    text: str
    count: int
    is_recent: bool
    first_at: float
    last_at: float
    first: str
    last: str


class Overview(Struct, kw_only=True):
    state: State
    level: Level
    headline: str
    about: str
    lag_seconds: float
    problems: list[Concern]
    span: str  # The bars cover this time, and the newest is the last.
    bar_seconds: int
    trunk: list[Station]
    branches: list[FlowBranch]
    failures: list[CauseRow]
    failed: Station
    format: int = 1


def overview_of(snapshot: Snapshot, now: float) -> Overview:
    problems, state = problems_of(snapshot, now), snapshot.verdict.state
    uptime = max(now - snapshot.started_at, 0)
    flow = _Diagram(snapshot, now, bins_per_bar=min(math.ceil(uptime / BIN_SECONDS / BARS) or 1, BINS // BARS))
    level: Level = problems[0].level if problems else "good" if snapshot.verdict.is_ready else "warning"
    about = [f"version {__version__}", f"up for {duration(uptime)}", counted(snapshot.pipelines, "pipeline")]
    headline = _HEADLINES[state]
    if problems:
        count = counted(len(problems), "problem")
        headline = count if snapshot.verdict.is_ready else f"{count}. {headline}"
    return Overview(
        state=state,
        level=level,
        headline=headline,
        about=", ".join(about),
        lag_seconds=round(snapshot.lag_seconds, 3),
        problems=problems,
        span="the last hour" if flow.bar_seconds == 60 else f"the last {duration(flow.bar_seconds * BARS)}",
        bar_seconds=flow.bar_seconds,
        trunk=flow.trunk(),
        branches=flow.branches(),
        failures=[_failures(one, now) for one in by_urgency(snapshot, now)],
        failed=flow.failed(),
    )


class _Diagram:
    def __init__(self, snapshot: Snapshot, now: float, bins_per_bar: int) -> None:
        self._snapshot, self._now, self._bins_per_bar = snapshot, now, bins_per_bar
        self.bar_seconds = bins_per_bar * BIN_SECONDS

    def trunk(self) -> list[Station]:
        if not (snapshot := self._snapshot).source:  # No pipeline has opened yet.
            return []
        stops = [source := self._stop("source", snapshot.source, "read", "read")]
        if behind := wording.behind_the_source(snapshot):
            source.level = "warning"
            source.notes.append(f"{behind.capitalize()}.")
        if (level := level_of_the_requests(snapshot)) != "good":
            source.level = level
        by_status = sorted(snapshot.requests.by_status.items())
        source.notes += [f"{counted(n, 'request')} got {status}." for status, n in by_status if status >= 400 and n]
        source.notes += wording.left_at_the_source(snapshot)
        if queue := snapshot.queues.get(AFTER_SOURCE):
            stops.append(
                buffer := Station(role="buffer", name="on disk", level="warning" if queue.is_behind else "good")
            )
            self._add_backlog(buffer, AFTER_SOURCE, queue)
        return stops + self._steps(None)

    def branches(self) -> list[FlowBranch]:
        snapshot, branches = self._snapshot, []
        for name, target in snapshot.targets.items():
            stop = self._target(name)
            if name in snapshot.routes:
                title = f"Route {name}" if snapshot.has_named_routes else "Kept messages"
                branches.append(FlowBranch(title, [*self._steps(name), stop]))
            elif target.name == "failure target":
                branches.append(FlowBranch("Failed messages", [stop]))
            elif stop.total or snapshot.queues[name].messages:
                branches.append(FlowBranch("Filtered messages", [stop]))
        return branches

    def failed(self) -> Station:
        stop = self._stop("failures", "all causes", "failed", "failed")
        if forgotten := self._snapshot.forgotten_failures:
            stop.notes.append(f"{forgotten:,} of them had older causes, which are no longer listed.")
        return stop

    def _steps(self, route: str | None) -> list[Station]:
        stops = []
        for key, step in self._snapshot.steps.items():
            if step.route == route:
                stops.append(stop := self._stop(f"step {step.number}", step.name, f"kept {key}", "passed on"))
                if lost := [f"{count:,} {way}" for way in ("filtered", "failed") if (count := step.outcomes[way])]:
                    stop.notes.append(f"{', '.join(lost)}.")
                stop.level = "warning" if self._series(f"failed {key}").per_second else "good"
        return stops

    def _target(self, name: str) -> Station:
        target, queue = self._snapshot.targets[name], self._snapshot.queues[name]
        stop = self._stop(
            "buffered target" if name in self._snapshot.buffers else "target",
            target.plugin,
            f"written {name}",
            "written",
        )
        stop.level = level_of(target, queue)
        causes = self._snapshot.failures.values()
        if times := [one.last_at for one in causes if (one.cause.route, one.cause.step) == (name, TARGET)]:
            stop.notes.append(f"A message last failed here {ago(seconds := self._now - max(times))}.")
            if stop.level == "good" and seconds < _JUST_FAILED_SECONDS:
                stop.level = "warning"
        # A target that stores open files goes on taking messages while it fails to store an earlier file.
        if target.refusal.at > target.stored_at or (target.wait and target.refusal.at):
            stop.notes.append(f"Last status: {target.refusal.text}, {ago(self._now - target.refusal.at)}.")
        elif target.wait:
            stop.notes.append(f"Last status: {target.wait}.")
        elif target.stored_at:
            stop.notes.append(f"Last status: accepted, {ago(self._now - target.stored_at)}.")
        if target.parked:
            stop.notes.append(f"{counted(target.parked, 'message')} parked.")
        self._add_backlog(stop, name, queue)
        return stop

    def _add_backlog(self, stop: Station, name: str, queue: Pending) -> None:
        drain = wording.seconds_to_drain(queue)
        stop.backlog = BacklogFigures(queue.messages, queue.in_open_files, round(queue.oldest_seconds, 3), drain)
        are_all_in_files = queue.in_open_files == queue.messages
        if queue.messages:
            stop.notes.append(f"{wording.waiting(queue, 'in open files' if are_all_in_files else '')}.")
        elif name == AFTER_SOURCE:
            stop.notes.append("No message waits.")
        if queue.in_open_files and not are_all_in_files:
            stop.notes.append(f"Open files hold {queue.in_open_files:,} of them.")
        if queue.is_behind:
            stop.notes.append(wording.outlook(queue))
        if (buffer := self._snapshot.buffers.get(name)) and buffer.bytes >= buffer.max_bytes / 100:
            stop.notes.append(f"The buffer is {min(buffer.bytes / buffer.max_bytes, 1):.0%} full.")

    def _stop(self, role: str, name: str, key: str, verb: str) -> Station:
        series, width = self._series(key), self._bins_per_bar
        bars = [sum(series.bins[at : at + width]) / self.bar_seconds for at in range(BINS - width * BARS, BINS, width)]
        return Station(
            role=role,
            name=name,
            total=series.total,
            per_second=round(series.per_second, 3),
            rate=wording.rate(series.per_second),
            bars=[round(bar, 3) for bar in bars],
            notes=[f"{series.total:,} {verb}."],
        )

    def _series(self, key: str) -> Series:
        return self._snapshot.series.get(key) or Series(0, 0, [0] * BINS, 0)


def _failures(one: CauseCount, now: float) -> CauseRow:
    cause, is_recent = one.cause, now - one.last_at < RECENT_SECONDS
    times = one.first_at, one.last_at, ago(now - one.first_at), ago(now - one.last_at)
    return CauseRow(cause.id, cause, cause.place, cause.text, one.count, is_recent, *times)
