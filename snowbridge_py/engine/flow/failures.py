"""Turns failed messages into records for the failure target."""

from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from snowbridge_py.engine.flow.tracking import CHANGED, History, TrackedBatch
from snowbridge_py.plan.model import Built, Route
from snowbridge_py.plugin import Failure, Message, Messages, Oversized
from snowbridge_py.snowplow.causes import Cause, cause_at
from snowbridge_py.snowplow.failure_records import (
    A_BAD_ROW,
    A_PIECE,
    AS_READ,
    FROM_A_BUFFER,
    RESUMED,
    Error,
    FailedMessage,
    Stop,
    TooLarge,
    make_records,
    make_sample,
)
from snowbridge_py.snowplow.row_causes import cause_of_row
from snowbridge_py.support.logs import RareWarnings


class Place(NamedTuple):
    """A place says where a message failed. The source and the shared steps are on no route."""

    route: Route | None = None
    stop: Stop | None = None
    is_filter_target: bool = False


def cause_of(single: TrackedBatch, reason: Failure | Oversized, place: Place) -> Cause:
    """The cause is made only of what the record holds, so that the stored record has the same one."""
    if isinstance(reason, Failure) and reason.is_record:
        return cause_of_row(single.messages[0].data)
    error = None
    if isinstance(reason, Failure):
        # A plugin may make a failure whose text does not start with its description.
        is_usual = reason.text.startswith((f"{reason.description}: ", "HTTP Status Code: "))
        error = reason.text if is_usual else reason.description
    route = place.route.name if place.route else None
    return cause_at(route, place.stop, at_filter_target=place.is_filter_target, error=error)


class FailureRecords:
    def __init__(self, built: Built, warnings: RareWarnings) -> None:
        self._plan, self._warnings = built.plan, warnings
        self._target = built[built.plan.failure_target]
        self._style = built.plan.settings.record_style
        self._makes_samples = any(one.include_error_samples for one in built.plan.settings.monitoring.metadata_reporter)

    def of(self, single: TrackedBatch, reason: Failure | Oversized, place: Place) -> TrackedBatch:
        """Return the failure record of one message, in parts if the record is too large."""
        # Headers and attributes may be what made the message invalid.
        carrier = structs.replace(single.messages[0], headers=None, attributes=None, format="tsv")
        failed = self._describe(carrier, single.histories[0], reason, place)
        is_record = isinstance(reason, Failure) and reason.is_record
        try:
            records = self._records(carrier, failed, is_record=is_record)
        except ValueError:  # Some targets count the key against their limit.
            carrier = structs.replace(carrier, key=None)
            records = self._records(carrier, failed, is_record=is_record)
        messages = Messages.of([structs.replace(carrier, data=record) for record in records])
        sample = make_sample(failed, self._style, reason.cause[1]) if self._makes_samples else None
        histories = [History(is_changed=True, cause=reason.cause, sample=sample)] + [CHANGED] * (len(records) - 1)
        return TrackedBatch(messages, single.token, [single.origins[0]] * len(records), histories)

    def _records(self, carrier: Message, failed: FailedMessage, *, is_record: bool) -> list[bytes]:
        limit = self._target.limits.max_message_bytes

        def fits(record: bytes) -> bool:
            return self._target.size(structs.replace(carrier, data=record)) <= limit

        if is_record:
            if fits(failed.data):
                return [failed.data]
            failed = replace(failed, reason=TooLarge(limit, len(failed.data), A_BAD_ROW), route=None, stop=None)
        return make_records(failed, self._style, fits)

    def _describe(self, message: Message, history: History, reason: Failure | Oversized, place: Place) -> FailedMessage:
        left = self._plan.resumed_after
        changed_by = RESUMED if left else AS_READ
        if history.split_by:
            changed_by = A_PIECE
            left = next((s for s in self._plan.stops(place.route, leaving=True) if s.number == history.split_by), None)
        if history.has_lost_original:
            left, changed_by = self._plan.stops(place.route, leaving=True)[-2], FROM_A_BUFFER
        return FailedMessage(
            data=message.data,
            reason=Error(reason.type, reason.code, reason.text)
            if isinstance(reason, Failure)
            else TooLarge(reason.limit_bytes, reason.actual_bytes, reason.note, reason.is_cut),
            read_ns=message.read_ns,
            is_changed=history.is_changed,
            original=message.data if history.original is None else history.original,
            history=changed_by,
            original_left=left,
            route=place.route.name if place.route else None,
            stop=place.stop,
            at_filter_target=place.is_filter_target,
        )

    def warn(self, reason: Failure | Oversized, place: Place, cause: Cause) -> None:
        """The text is made of a cause that has been counted, so the number of different texts is bounded."""
        goes_to = next(iter(self._plan.failure_target.effects.files), "the failure target")
        of_route = f" of route {place.route.name}" if place.route and self._plan.has_named_routes else ""
        subject, said, fields = "Failed", cause.text, {"cause": cause.id, "step": cause.step}
        if isinstance(reason, Oversized):
            said = "; ".join(filter(None, [reason.cause[1], reason.note]))
        elif reason.is_record:
            said = f"a bad row, {said}"
        elif reason.type == "api":  # Without safe mode, each refusal has its own description.
            subject, fields = "Refused", fields | {"error": reason.description, "code": reason.code}
        elif reason.description != cause.reason:
            fields["error"] = reason.description
        self._warnings.warn(f"{subject} messages{of_route} go to {goes_to}: {said}", **fields)
