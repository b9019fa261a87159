"""How often, and after what waits, a failed write is repeated."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import get_args

from snowbridge_py.config.top_level import RetryRule, RetrySettings
from snowbridge_py.plugin.outcomes import RetryClass
from snowbridge_py.support.waits import wait_after

MAX_WAIT_SECONDS = 300
# Waits behind a buffer are short, because the backlog grows until a retry notices that the outage has ended.
BUFFERED_WAIT_SECONDS = 30
_JITTER_SECONDS = 0.1
_DEFAULT_DELAY_MS = {"transient": 1000, "throttle": 10_000, "setup": 20_000}
_DEFAULT_ATTEMPTS = 5


@dataclass(frozen=True)
class Schedule:
    delay_seconds: float
    writes: float  # Infinity means that the retries never end.
    # A job whose input has ended waits for ever for a refused message only if the user asked for that.
    writes_after_the_input: float
    invalid_after_max: bool = False
    repeats_first_wait: bool = False
    longest_seconds: float = MAX_WAIT_SECONDS

    @property
    def span_seconds(self) -> float:
        """The span is the time that the default number of retries takes."""
        return self.delay_seconds * ((1 << _DEFAULT_ATTEMPTS) - 1)

    def wait_after(self, failed_writes: int, asked_seconds: float = 0) -> float:
        longest = max(self.longest_seconds, self.delay_seconds)
        step = failed_writes - 1 if self.repeats_first_wait else failed_writes
        wait = wait_after(step, self.delay_seconds, longest)
        return max(wait + random.uniform(0, min(_JITTER_SECONDS, wait)), min(asked_seconds, MAX_WAIT_SECONDS))


Schedules = Mapping[RetryClass, Schedule]


def schedules(settings: RetrySettings, *, outlast_outages: bool = False, is_buffered: bool = False) -> Schedules:
    transient = settings.transient
    # Whoever asks for patience with transient errors does not want a throttle or an expired key to stop the daemon.
    is_patient = outlast_outages or is_buffered or transient.max_attempts == 0 or transient.invalid_after_max
    default_attempts = 0 if is_patient else max(transient.max_attempts or 0, _DEFAULT_ATTEMPTS)
    found = {name: _schedule(name, getattr(settings, name), default_attempts) for name in get_args(RetryClass)}
    if is_buffered:
        found["transient"] = replace(found["transient"], longest_seconds=BUFFERED_WAIT_SECONDS)
    return found


def for_failure_target(settings: RetrySettings) -> RetrySettings:
    """Ignore `invalid_after_max` altogether, since the failure target's own failures have nowhere to go."""
    rules = {name: replace(getattr(settings, name), invalid_after_max=False) for name in get_args(RetryClass)}
    return replace(settings, **rules)


def failing_nothing(usual: Schedules) -> Schedules:
    return {name: replace(schedule, invalid_after_max=False) for name, schedule in usual.items()}


def _schedule(name: RetryClass, rule: RetryRule, default_attempts: int) -> Schedule:
    def writes(attempts_unless_given: int) -> float:
        attempts = attempts_unless_given if rule.max_attempts is None else rule.max_attempts
        if not attempts:
            return math.inf
        # The classes count differently, as they do in Snowbridge.
        return attempts if name == "setup" else attempts + 1

    delay_ms = _DEFAULT_DELAY_MS[name] if rule.delay_ms is None else rule.delay_ms
    # Whoever says what follows the last attempt expects there to be one.
    usual = writes(_DEFAULT_ATTEMPTS if rule.invalid_after_max else default_attempts)
    return Schedule(delay_ms / 1000, usual, writes(_DEFAULT_ATTEMPTS), rule.invalid_after_max, name == "throttle")
