"""Tells the log, the metrics and the probes of a destination's writes."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

from snowbridge_py.engine.delivery.retries import Schedule
from snowbridge_py.engine.delivery.triage import Settled, Triage
from snowbridge_py.monitoring.counters import Writes
from snowbridge_py.monitoring.status import TargetStatus
from snowbridge_py.plugin import Failure, Oversized, Refused, Retry, Role, WriteOutcome
from snowbridge_py.plugin.outcomes import ErrorLabel, RetryClass, is_unsent, reason_of
from snowbridge_py.snowplow.causes import http_status_in
from snowbridge_py.support.logs import RareWarnings, log

_ADVICE = (
    "That is an outage or a run of bad messages. If the messages are at fault, send them to the failure target with "
    'a response rule of type "invalid", or with retry.transient.invalid_after_max'
)


class WriteReports:
    def __init__(self, role: Role, status: TargetStatus, writes: Writes, warnings: RareWarnings) -> None:
        self._status, self._writes, self._warnings = status, writes, warnings
        self._place = {"role": role} | ({"route": status.route} if status.route else {})

    @contextlib.contextmanager
    def attempt(self, *, is_a_request: bool = True) -> Iterator[None]:
        self._status.writes_began.append(began := time.monotonic())
        try:
            yield
        finally:
            self._status.writes_began.remove(began)
            if is_a_request:
                self._status.last_write_seconds = seconds = time.monotonic() - began
                self._writes.attempted(int(seconds * 10**9))

    def take_changed_values(self, counts: dict[tuple[str, str], int]) -> None:
        while counts:
            (change, name), count = counts.popitem()
            by_field = self._writes.changed_values.setdefault(change, {})
            by_field[name] = by_field.get(name, 0) + count

    def not_accepted(
        self, outcomes: Sequence[WriteOutcome], settled: Settled[Any], triage: Triage[Any], is_first_try: bool
    ) -> None:
        if not (unsettled := [one for one in outcomes if isinstance(one, Retry | Refused) and not is_unsent(one)]):
            self._status.answered()
            return
        self._writes.not_written([reason_of(one).cause for one in unsettled])
        worst = max(unsettled, key=lambda one: _class_of(one) == "setup")
        self._status.cause = cause = reason_of(worst).cause
        if settled.blames_target or _class_of(worst) == "setup":
            self._status.failed(cause, setup=_class_of(worst) == "setup")
        if settled.spent_writes and not settled.must_stop:
            text = "Target write failed after retries; the messages go to the failure target"
            self._warnings.warn(text, **self._fields(cause))
        elif not settled.spent_writes and len(settled.failed) < len(outcomes):
            self._retrying(worst, settled, triage.schedules[_class_of(worst)], is_first_try)
        if triage.is_probing and worst.may_be_about_a_message:
            self._warnings.warn(f"The target accepts nothing that it is sent. {_ADVICE}", **self._fields(cause))

    def _retrying(
        self, outcome: Retry | Refused, settled: Settled[Any], schedule: Schedule, is_first_try: bool
    ) -> None:
        self._writes.retries[kind := _class_of(outcome)] += 1
        fields = self._fields(reason_of(outcome).cause)
        if isinstance(outcome, Refused):
            if settled.blames_target:
                fields["cause"] = self._status.waits(kind, _in_safe_words(outcome.reason)).id
            self._warnings.warn("The target refused a write. Retrying in halves.", **fields)
            return
        cause = self._status.waits(kind, _in_safe_words(outcome.failure))
        # Alerts on logs match the first words, which are Snowbridge's.
        is_news = is_first_try or kind == "setup"
        start = f"{kind.title()} target write error." if is_news else f"Retry failed with a {kind} error."
        what_happened = f"The {self._status.name} did not take a write: {cause.text.rstrip('.')}."
        text = f"{start} {what_happened} {_what_follows(outcome, schedule)}"
        if cause.reason.startswith(("HTTP 401", "HTTP 403")):
            text += " Check whether its credentials have expired."
        fields["cause"] = cause.id
        if outcome.may_be_about_a_message or outcome.lets_others_pass or not outcome.uses_an_attempt:
            # A search for a bad message can fail hundreds of writes in a second, so these warnings are made rare.
            self._warnings.warn(text, **fields)
        else:
            log.warning(text, extra={"fields": fields})

    def refused(self, reason: Failure | Oversized) -> None:
        self._status.refused(_in_safe_words(reason), reason.text if isinstance(reason, Failure) else reason.cause[1])

    def handed_back(self, count: int) -> None:
        log.warning("Parked messages go back to the source", extra={"fields": {"count": count, **self._place}})

    def why_spent(self, outcomes: Sequence[WriteOutcome], failed_writes: int) -> str:
        last = next(one for one in reversed(outcomes) if isinstance(one, Retry | Refused))
        text = f"{failed_writes} writes failed; the last error was: {' '.join(filter(None, reason_of(last).cause))}"
        return f"{text}. {_ADVICE}" if last.may_be_about_a_message else text

    def _fields(self, cause: ErrorLabel) -> dict[str, object]:
        return {"error": cause[1], "code": cause[0], **self._place}


def _what_follows(retry: Retry, schedule: Schedule) -> str:
    if retry.may_be_about_a_message:
        return "Retrying, in smaller writes if one message seems to be at fault."
    if not retry.uses_an_attempt or schedule.writes == math.inf:
        return "Retrying until it works."
    ending = "the messages go to the failure target" if schedule.invalid_after_max else "the daemon stops"
    return f"Retrying, and after {schedule.writes:.0f} attempts {ending}."


def _in_safe_words(reason: Failure | Oversized) -> str:
    """Without `metadata_safe_mode`, a description quotes the response, so an HTTP status stands alone."""
    status = http_status_in(reason.text) if isinstance(reason, Failure) else ""
    return status or ": ".join(filter(None, reason.cause))


def _class_of(outcome: Retry | Refused) -> RetryClass:
    return outcome.retry_class if isinstance(outcome, Retry) else "transient"
