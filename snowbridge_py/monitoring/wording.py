"""Puts times, rates and backlogs into the words that `/ready`, the status page and `status` all use."""

from snowbridge_py.monitoring.snapshot import Pending, Snapshot, TargetSnapshot
from snowbridge_py.plan.model import AFTER_SOURCE, buffer_name

_OPEN_FILES_SECONDS = 10
_SOURCE_BEHIND_SECONDS = 60
# A queue that changes by less than this share of itself in a second needs about two days to halve.
_STEADY_SHARE = 3e-6


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    for unit, length, longest in (("s", 1, 100), ("min", 60, 100), ("h", 3600, 48)):
        if seconds < length * longest:
            return f"{max(seconds, 0) / length:.0f} {unit}"
    return f"{seconds / 86_400:.0f} days"


def exact_duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s" if seconds < 10 else duration(seconds)


def ago(seconds: float) -> str:
    return "just now" if seconds < 2 else f"{duration(seconds)} ago"


def rate(per_second: float) -> str:
    decimals = 0 if not per_second or per_second >= 10 else 1 if per_second >= 1 else 2
    return f"{per_second:,.{decimals}f}/s"


def seconds_to_drain(queue: Pending) -> float | None:
    """Return None if the queue is not shrinking."""
    is_shrinking = queue.growth_per_second < -queue.messages * _STEADY_SHARE
    return queue.messages / -queue.growth_per_second if is_shrinking else None


def waiting(queue: Pending, where: str = "") -> str:
    count = f"{counted(queue.messages, 'message')} {'waits' if queue.messages == 1 else 'wait'}"
    return f"{' '.join(filter(None, [count, where]))}, the oldest for {duration(queue.oldest_seconds)}"


def outlook(queue: Pending) -> str:
    if (seconds := seconds_to_drain(queue)) is not None:
        return f"At this pace the backlog drains in {duration(max(seconds, 1))}."
    if queue.growth_per_second > queue.messages * _STEADY_SHARE:
        return f"The backlog grows by {rate(queue.growth_per_second)}."
    return "The backlog is not shrinking."


def write_time(target: TargetSnapshot) -> str:
    if target.open_write_seconds > max(target.last_write_seconds, 1):
        return f"A write has had no answer for {exact_duration(target.open_write_seconds)}."
    return f"The last write took {exact_duration(target.last_write_seconds)}." if target.last_write_seconds else ""


def behind_the_source(snapshot: Snapshot) -> str:
    """Describe a lag that no queue of the daemon's explains, since its messages waited before they were read."""
    own_seconds = max((queue.oldest_seconds for queue in snapshot.queues.values()), default=0)
    is_behind = snapshot.lag_seconds - own_seconds >= _SOURCE_BEHIND_SECONDS
    return f"the daemon is {duration(snapshot.lag_seconds)} behind its source" if is_behind else ""


def left_at_the_source(snapshot: Snapshot) -> list[str]:
    if not (left := snapshot.at_the_source).messages:
        return []
    is_lasting = behind_the_source(snapshot) or any(queue.is_behind for queue in snapshot.queues.values())
    count = f"The source still holds {counted(left.messages, 'record')}."
    return [count, outlook(left)] if is_lasting else [count]


def readiness(snapshot: Snapshot) -> str:
    """Return the text of `/ready`. The verdict speaks of targets that fail, and this adds those that are only slow."""
    state, reason = snapshot.verdict
    notes = [reason]
    if state == "flowing":
        failing = {name for name, target in snapshot.targets.items() if target.is_failing}
        for name, queue in snapshot.queues.items():
            if name == AFTER_SOURCE:
                notes.append(waiting(queue, f"in the {buffer_name(name)}") if queue.is_behind and not failing else "")
            elif queue.is_behind and name not in failing:
                notes.append(waiting(queue, f"for the {snapshot.targets[name].name}"))
            elif queue.in_open_files and queue.oldest_seconds >= _OPEN_FILES_SECONDS and name not in failing:
                notes.append(waiting(queue, f"for the {snapshot.targets[name].name} to finish its open files"))
        notes.append(behind_the_source(snapshot))
    return ": ".join(filter(None, [state, "; ".join(filter(None, notes))]))
