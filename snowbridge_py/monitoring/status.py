"""Decides whether the daemon is flowing, idle or stuck, and says why."""

import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from snowbridge_py.monitoring.counters import IDLE_AFTER_SECONDS, Counters
from snowbridge_py.monitoring.snapshot import Stamped, Verdict
from snowbridge_py.plan.model import AFTER_SOURCE
from snowbridge_py.plugin.outcomes import ErrorLabel
from snowbridge_py.snowplow.causes import Cause
from snowbridge_py.support.outage import OUTAGE_MEMORY_SECONDS, outage

_FAILING_UNREADY_SECONDS = 10
_FAILING_ALERT_SECONDS = 60
_NO_PROGRESS_SECONDS = 60
_HUNG_SECONDS = 600  # No client's own timeouts and waits last this long.


class Holdings(NamedTuple):
    """What a destination holds, since when, and for how long its batches and files are meant to keep a message."""

    messages: int = 0
    in_open_files: int = 0
    since_ns: int = 0
    planned_seconds: float = 0


class TargetStatus:
    def __init__(self, role: str, route: str = "", *, needs_traffic: bool = False, linger_seconds: float = 0) -> None:
        """With `needs_traffic`, parked messages leave the replica ready, since only new requests bring witnesses."""
        self.name, self.route = f"{role} of route {route}" if route else role, route
        self.on_setup_error: Callable[[], None] = lambda: None
        self.count_wait: Callable[[str, str], Cause] = lambda kind, reason: Cause(step=role, kind=kind, reason=reason)
        self._wait: Cause | None = None
        self.writes_began: list[float] = []
        self.parked, self.linger_seconds = 0, linger_seconds
        self.is_retrying = False  # Parked messages do not count as being retried.
        self.troubled_since: float | None = None  # The oldest failing message, parked or not, went wrong at this time.
        self.cause: ErrorLabel = ("", "")
        self.written_at = self._failed_at = float("-inf")
        self.plugin, self.last_write_seconds = "", 0.0
        self.held: Callable[[], Holdings] = Holdings
        # The last refusal is kept in safe words, and as the target's own answer, which may quote a message or a secret.
        self.refusal, self.answer = Stamped(float("-inf")), ""
        self._needs_traffic = needs_traffic
        # A failure or a misconfiguration of the whole target ends when the target takes any message.
        self._failing_since: float | None = None
        self._is_misconfigured = False

    def failed(self, cause: ErrorLabel, *, setup: bool) -> None:
        """Note a failure for which the target, rather than a message, may be to blame."""
        self.cause, self._failed_at = cause, time.monotonic()
        self._failing_since = self._failing_since or self._failed_at
        if setup:
            self._is_misconfigured = True
            self.on_setup_error()

    def waits(self, kind: str, reason: str) -> Cause:
        """Count a write that must be repeated, and return its cause."""
        self._wait = self.count_wait(kind, reason)
        return self._wait

    @property
    def current_wait(self) -> Cause | None:
        return self._wait if self.is_retrying or self.parked else None

    def refused(self, in_safe_words: str, answer: str) -> None:
        self.refusal, self.answer = Stamped(time.monotonic(), in_safe_words), answer

    def forget_the_answer(self) -> None:
        """Without `metadata_safe_mode`, the cause quotes the answer too."""
        if self.answer:
            self.answer, self.cause = "(forgotten, since `erase` has run)", ("", self.refusal.text)

    def succeeded(self) -> None:
        self.written_at, self._failing_since, self._is_misconfigured = time.monotonic(), None, False
        self._wait = self.current_wait

    def answered(self) -> None:
        """A definite answer shows that the target is back, even if the target stored nothing."""
        if not self.is_retrying:
            self._failing_since = None

    def needs_alert(self, now: float) -> bool:
        as_a_whole = self._failed_at - self._failing_since if self._failing_since else 0
        return self._is_misconfigured or max(as_a_whole, self.longest_failure(now)) >= _FAILING_ALERT_SECONDS

    def why_stuck(self, now: float) -> str | None:
        if self.keeps_failing(now):
            return f"the {self.name} keeps failing: {' '.join(filter(None, self.cause))}"
        if (seconds := self.longest_write(now)) >= _NO_PROGRESS_SECONDS:
            return f"a write to the {self.name} has taken {seconds:.0f} s"
        return None

    def keeps_failing(self, now: float) -> bool:
        # A failure expires once its messages have gone to the failure target. Otherwise an unready replica would get
        # no more requests, and so would never find that its target is back.
        is_fresh = not self._needs_traffic if self.parked else now - self._failed_at < _FAILING_UNREADY_SECONDS
        if not (self.is_retrying or is_fresh):
            return False
        return self._is_misconfigured or now - (self._failing_since or now) >= _FAILING_UNREADY_SECONDS

    def longest_failure(self, now: float) -> float:
        return 0 if self.troubled_since is None else now - self.troubled_since

    def longest_write(self, now: float) -> float:
        return now - min(self.writes_began, default=now)


class Status:
    def __init__(self, counters: Counters, is_pushed: bool = False) -> None:
        self._is_pushed = is_pushed
        self.phase: Literal["starting", "running", "stopping"] = "starting"
        self.routes: dict[str, TargetStatus] = {}
        self.others: dict[str, TargetStatus] = {}  # The filter target and the failure target are kept by role.
        self._counters = counters
        self._read_at = self._busy_since = float("-inf")

    @property
    def targets(self) -> list[TargetStatus]:
        return [*self.routes.values(), *self.others.values()]

    def current_waits(self) -> list[Cause]:
        return [target.current_wait for target in self.targets if target.current_wait]

    def reading(self) -> None:
        """The reader calls this method before it counts new messages as in flight."""
        self._read_at = time.monotonic()
        if not self._counters.messages_in_flight:
            self._busy_since = self._read_at

    def verdict(self, now: float) -> Verdict:
        if self.phase != "running":
            return Verdict(self.phase)
        troubles = self._troubles(now)
        if unshielded := [text for text, is_shielded in troubles if not is_shielded]:
            return Verdict("stuck", "; ".join(unshielded))
        if troubles:
            return Verdict("flowing", "into a buffer, since " + "; ".join(text for text, _ in troubles))
        if not self._counters.messages_in_flight:
            is_idle = now - max(self._read_at, self._written_at()) >= IDLE_AFTER_SECONDS
            return Verdict("idle" if is_idle else "flowing")
        return Verdict("flowing", self._failing_batch(now))

    def buffer_problems(self) -> dict[str, str]:
        """Return the problems by buffer name. A full buffer is no problem for a source that can wait."""
        problems = {}
        for route, buffer in self._counters.buffers.items():
            if buffer.disk_problem:
                problems[buffer.name] = f"the {buffer.name} cannot be written: {buffer.disk_problem}"
            elif self._is_pushed and not buffer.has_room() and not (route and self._has_room(AFTER_SOURCE)):
                problems[buffer.name] = f"the {buffer.name} is full"
        return problems

    def lasting_outage(self, now: float) -> str | None:
        has_lasted = outage.noted_at - outage.since >= _FAILING_ALERT_SECONDS
        return outage.text if has_lasted and self._has_outage(now) else None

    def troubles_beside_the_targets(self, now: float) -> list[str]:
        if self.phase != "running":
            return []
        of_targets = {target.why_stuck(now) for target in self.targets}
        return [text for text, _ in self._troubles(now) if text not in of_targets]

    def _troubles(self, now: float) -> list[tuple[str, bool]]:
        """Return the text of each trouble, and whether a buffer with room shields the source from that trouble."""
        has_room = self._has_room(AFTER_SOURCE)
        found = [(text, has_room) for text in self.buffer_problems().values()]
        for route, target in [*self.routes.items(), *((AFTER_SOURCE, one) for one in self.others.values())]:
            if reason := target.why_stuck(now):
                found.append((reason, has_room or self._has_room(route)))
        if self._has_outage(now):
            found.append((outage.text, has_room and outage.is_of_a_step))
        elif not found and self._counters.messages_in_flight and not self._failing_batch(now):
            seconds = now - max(self._busy_since, self._written_at())
            if seconds >= _NO_PROGRESS_SECONDS + max(target.linger_seconds for target in self.targets):
                found.append((f"the chain has passed on nothing for {seconds:.0f} s", has_room))
        return found

    def _has_room(self, route: str) -> bool:
        return (buffer := self._counters.buffers.get(route)) is not None and buffer.has_room()

    def _has_outage(self, now: float) -> bool:
        return outage.noted_at > max(now - OUTAGE_MEMORY_SECONDS, self._written_at())

    def _written_at(self) -> float:
        return max(target.written_at for target in self.targets)

    def _failing_batch(self, now: float) -> str:
        for target in self.targets:
            if (seconds := target.longest_failure(now)) >= _FAILING_UNREADY_SECONDS:
                return f"but one batch for the {target.name} has failed for {seconds:.0f} s"
        return ""

    def hung(self, now: float) -> str | None:
        """Describe a write that never ends, which is the only trouble that a restart may cure."""
        names = [target.name for target in self.targets if target.longest_write(now) >= _HUNG_SECONDS]
        return f"a write to the {names[0]} has not ended in {_HUNG_SECONDS} s" if names else None
