"""Says what is wrong with a daemon, the gravest first."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from snowbridge_py.monitoring import wording
from snowbridge_py.monitoring.snapshot import BIN_SECONDS, CauseCount, Pending, Series, Snapshot, TargetSnapshot
from snowbridge_py.monitoring.wording import ago, counted, duration
from snowbridge_py.plan.model import AFTER_SOURCE, buffer_name

Level = Literal["bad", "warning", "good"]

RECENT_SECONDS = 900
_MOST_CAUSES = 3
_NEARLY_FULL = 0.8
_SLOW_WRITE_SECONDS = 1


class Concern(Struct):
    """`causes` say why, and `details` say how much and what happens next."""

    level: Level
    title: str
    causes: list[str] = []
    details: list[str] = []


def problems_of(snapshot: Snapshot, now: float) -> list[Concern]:
    found = [*_of_the_targets(snapshot), *_of_the_requests(snapshot)]
    found += [*_of_the_failures(snapshot, now), *_of_the_daemon(snapshot)]
    return sorted(found, key=lambda problem: problem.level != "bad")


def level_of(target: TargetSnapshot, queue: Pending) -> Level:
    return "bad" if target.is_stuck else "warning" if target.is_failing or queue.is_behind else "good"


def level_of_the_requests(snapshot: Snapshot) -> Level:
    """It is bad if most requests of the last minute got 503."""
    if not ((turned_away := snapshot.series.get("answered 503")) and _recent_gain(turned_away)):
        return "good"
    return "bad" if turned_away.per_second > snapshot.series["answered"].per_second / 2 else "warning"


def by_urgency(snapshot: Snapshot, now: float) -> list[CauseCount]:
    """Recent causes come first. Among them, a new flood comes before a trickle that has run for weeks."""

    def urgency(one: CauseCount) -> tuple[bool, float]:
        return now - one.last_at < RECENT_SECONDS, one.count / max(now - one.first_at, RECENT_SECONDS)

    return sorted(snapshot.failures.values(), key=urgency, reverse=True)


def _of_the_targets(snapshot: Snapshot) -> Iterator[Concern]:
    for name, target in snapshot.targets.items():
        if (level := level_of(target, queue := snapshot.queues[name])) == "good":
            continue
        details = [f"{wording.waiting(queue)}.", wording.outlook(queue)] if queue.messages else []
        if target.is_failing:
            if target.failing_seconds >= 1:
                details.insert(0, f"The daemon has retried for {duration(target.failing_seconds)}.")
            title = "keeps failing" if target.is_stuck else "has failed a write"
            yield Concern(level, f"The {target.name} {title}", [target.wait or target.refusal.text], details)
        else:
            title = "does not answer" if target.is_stuck else "is behind"
            yield Concern(level, f"The {target.name} {title}", [*filter(None, [wording.write_time(target)])], details)


def _of_the_requests(snapshot: Snapshot) -> Iterator[Concern]:
    if (level := level_of_the_requests(snapshot)) == "good":
        return
    turned_away = snapshot.series["answered 503"]
    count, of_all = _recent_gain(turned_away), _recent_gain(snapshot.series["answered"])
    title = f"{count:,} of {counted(of_all, 'request')} got 503 in the last {duration(RECENT_SECONDS)}"
    details = ["The daemon had no room for their messages, or did not store them in time. Their senders must retry."]
    if not turned_away.per_second:
        yield Concern(level, title, [], [*details, "None got 503 in the last minute."])
        return
    causes = [
        f"The {target.name} is slow. {wording.write_time(target)}"
        for name, target in snapshot.targets.items()
        if snapshot.buffers.keys().isdisjoint([name, AFTER_SOURCE])
        and max(target.last_write_seconds, target.open_write_seconds) > _SLOW_WRITE_SECONDS
    ]
    yield Concern(level, title, causes, details)


def _recent_gain(series: Series) -> int:
    return series.newest + sum(series.bins[-RECENT_SECONDS // BIN_SECONDS :])


def _of_the_failures(snapshot: Snapshot, now: float) -> Iterator[Concern]:
    recent = [one for one in by_urgency(snapshot, now) if now - one.last_at < RECENT_SECONDS]
    series = snapshot.series.get("failed")
    if not (recent and series and (count := _recent_gain(series))):
        return
    causes = [f"{one.cause.place}: {one.cause.text}" for one in recent[:_MOST_CAUSES]]
    if len(causes) > 1:
        causes = [f"{text} ({one.count:,} in all)" for text, one in zip(causes, recent, strict=False)]
    details = [f"The last one failed {ago(now - max(one.last_at for one in recent))}."]
    if more := len(recent) - len(causes):
        details.append(f"See the failures by cause for {counted(more, 'more cause')}.")
    title = f"{counted(count, 'message')} failed in the last {duration(RECENT_SECONDS)}"
    yield Concern("warning", title, causes, details)


def _of_the_daemon(snapshot: Snapshot) -> Iterator[Concern]:
    for text in filter(None, [snapshot.hung, *snapshot.troubles]):
        yield Concern("bad", _sentence(text))
    if (queue := snapshot.queues.get(AFTER_SOURCE)) and queue.is_behind:
        details = [f"{wording.waiting(queue)}.", wording.outlook(queue)]
        yield Concern("warning", f"The {buffer_name(AFTER_SOURCE)} has a backlog", [], details)
    for name, buffer in snapshot.buffers.items():
        if (share := buffer.bytes / buffer.max_bytes) >= _NEARLY_FULL:
            details = ["When it is full, the daemon takes no more messages."]
            yield Concern("warning", f"The {buffer_name(name)} is {min(share, 1):.0%} full", [], details)
    if text := wording.behind_the_source(snapshot):
        details = ["The messages were already old when they were read.", *wording.left_at_the_source(snapshot)]
        yield Concern("warning", _sentence(text), [], details)
    if snapshot.config_is_stale:
        details = ["The daemon runs an older config than its file holds. The log says why."]
        yield Concern("warning", "The last reload was refused", [], details)


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
