"""Counts by cause, in a table whose size no visitor can raise."""

from collections.abc import Callable

from msgspec import structs

from snowbridge_py.monitoring.snapshot import CauseCount
from snowbridge_py.snowplow.causes import HIDDEN_NAME, OTHER, Cause

# A visitor can make up `app_id`s, so they get only a part of the table, and cannot crowd out the other causes.
MOST_WITH_AN_APP_ID, MOST_CAUSES = 50, 200
QUIET_SECONDS = 3600
_TIDYING_SECONDS = 60


class CauseCounts:
    def __init__(self) -> None:
        self.by_cause: dict[Cause, CauseCount] = {}
        self.forgotten = 0  # This is the sum of the counts that have left the table.
        self._with_an_app_id, self._hides_app_ids = 0, False
        self._tidied_at = float("-inf")

    @property
    def total(self) -> int:
        return self.forgotten + sum(counted.count for counted in self.by_cause.values())

    def hide_app_ids(self, are_hidden: bool) -> None:
        self._hides_app_ids = are_hidden
        if are_hidden:
            self._forget(lambda counted: _has_an_app_id(counted.cause))

    def add(self, cause: Cause, now: float) -> Cause:
        """Count one, and return the cause under which it was counted. That has less detail if the table is full."""
        if self._hides_app_ids:
            cause = cause.without_app_id()
        if cause not in self.by_cause:
            cause = self._admitted(cause, now)
        if not (counted := self.by_cause.get(cause)):
            counted = self.by_cause[cause] = CauseCount(cause, first_at=now)
            self._with_an_app_id += _has_an_app_id(cause)
        counted.count += 1
        counted.last_at = now
        return cause

    def by_id(self) -> dict[str, CauseCount]:
        return {cause.id: structs.replace(counted) for cause, counted in self.by_cause.items()}

    def _admitted(self, cause: Cause, now: float) -> Cause:
        if not self._has_room_for(cause) and abs(now - self._tidied_at) >= _TIDYING_SECONDS:
            self._tidied_at = now
            self._forget(lambda counted: now - counted.last_at >= QUIET_SECONDS)
        for form in (cause, cause.without_app_id()):
            if form in self.by_cause or self._has_room_for(form):
                return form
        return Cause(route=cause.route, step=cause.step, kind=OTHER, reason="further causes")

    def _has_room_for(self, cause: Cause) -> bool:
        is_crowded = _has_an_app_id(cause) and self._with_an_app_id >= MOST_WITH_AN_APP_ID
        return len(self.by_cause) < MOST_CAUSES and not is_crowded

    def _forget(self, must_go: Callable[[CauseCount], bool]) -> None:
        for cause in [cause for cause, counted in self.by_cause.items() if must_go(counted)]:
            self.forgotten += self.by_cause.pop(cause).count
            self._with_an_app_id -= _has_an_app_id(cause)


def _has_an_app_id(cause: Cause) -> bool:
    return cause.app_id not in ("", HIDDEN_NAME)
