"""Decides which causes of failures are new or have jumped. It has no clock and no I/O."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from snowbridge_py.monitoring.snapshot import CauseCount
from snowbridge_py.snowplow.causes import Cause

_MINUTE = 60
# A jump is a minute with at least this many failures, and this many times the usual number.
_LEAST_JUMP, _JUMP_FACTOR = 10, 5
_USUAL_MINUTES = 30
_QUIET_SECONDS = 15 * _MINUTE
_MOST_NAMED = 5


@dataclass
class _Trend:
    before_this_minute: int = 0
    usual: float | None = None  # This is a moving average of the failures in a minute.
    told_at: float | None = None


class CauseAlerts:
    """Causes that differ only in `app_id` count as one, so that a visitor cannot make up new ones."""

    def __init__(self, now: float) -> None:
        self._watched: dict[Cause, _Trend] = {}
        self._news: dict[Cause, str] = {}
        self._minute_began, self._alerted_at = now, float("-inf")
        self._counts: dict[Cause, int] = {}
        self._totals: Counter[Cause] = Counter()
        self._examples: dict[Cause, Cause] = {}

    def next_alert(self, failures: Iterable[CauseCount], now: float, *, is_last: bool = False) -> str | None:
        """Call this every second or so. It gives one alert a minute at most, and the news wait for it."""
        self._take(failures)
        for cause, total in self._totals.items():
            watched = self._watched.setdefault(cause, _Trend())
            count = total - watched.before_this_minute
            if watched.told_at is None:
                self._news[cause], watched.told_at = "New", now
            elif now - watched.told_at >= _QUIET_SECONDS and count >= max(
                _LEAST_JUMP, _JUMP_FACTOR * (watched.usual or 0)
            ):
                self._news[cause], watched.told_at = f"Up from {watched.usual or 0:,.1f} to {count:,} a minute", now
        if now - self._minute_began >= _MINUTE:
            self._end_the_minute(now)
        if not self._news or (now - self._alerted_at < _MINUTE and not is_last):
            return None
        self._alerted_at = now
        return self._told()

    def _take(self, failures: Iterable[CauseCount]) -> None:
        """A cause may have left the table, so the totals grow by differences."""
        before, self._counts, most = self._counts, {one.cause: one.count for one in failures}, Counter[Cause]()
        groups = {cause: cause.without_app_id() for cause in self._counts}
        for cause, group in groups.items():
            count, earlier = self._counts[cause], before.get(cause, 0)
            self._totals[group] += (added := count - earlier if count >= earlier else count)
            if added > most[group]:
                most[group], self._examples[group] = added, cause
        for group in self._totals.keys() - groups.values():
            for table in (self._totals, self._watched, self._examples, self._news):
                table.pop(group, None)

    def _end_the_minute(self, now: float) -> None:
        self._minute_began = now
        for cause, watched in self._watched.items():
            count, usual = self._totals[cause] - watched.before_this_minute, watched.usual
            watched.usual = count if usual is None else usual + (count - usual) / _USUAL_MINUTES
            watched.before_this_minute = self._totals[cause]

    def _told(self) -> str:
        news, self._news = self._news, {}
        sentences = ["Messages are failing."]
        for group in sorted(news, key=self._totals.__getitem__, reverse=True)[:_MOST_NAMED]:
            cause = self._examples[group]
            sentences.append(f"{news[group]} at {cause.place}: {cause.text} (cause {cause.id}).")
        if len(news) > _MOST_NAMED:
            sentences.append(f"The status page has {len(news) - _MOST_NAMED} more.")
        return " ".join(sentences)
