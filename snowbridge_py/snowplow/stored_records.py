"""Reads failure records back, ours and Snowbridge's, and judges whether their payloads can be sent again."""

import base64
import contextlib
import re
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec

from snowbridge_py import PRODUCT
from snowbridge_py.snowplow.causes import Cause, cause_at, http_status_in
from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.failure_records import (
    A_BAD_ROW,
    A_PIECE,
    AS_READ,
    AT_FILTER_TARGET,
    FORMAT_VERSION,
    FROM_A_BUFFER,
    IN_BASE64,
    RESUMED,
    TRUNCATED,
    Stop,
)
from snowbridge_py.snowplow.raw_events import IncompleteError, rebuild_payload
from snowbridge_py.snowplow.row_causes import cause_of_row, unknown_schema_in

NOT_A_RECORD = "not a failure record"

BAD_ROWS = "iglu:com.snowplowanalytics.snowplow.badrows/"
_STDOUT_LINE = re.compile(rb"PartitionKey:(.*?),TimeCreated:[^,]*,TimePulled:[^,]*,TimeTransformed:[^,]*,Data:")
_KINDS = ("generic_error", "event_forwarding_error", "size_violation")
_ROWS_OF_AN_EVENT = ("schema_violations", "enrichment_failures")
_TRUNCATED = "its payload is truncated"
_FORMAT = re.compile(r"format ([0-9]{1,9})")
_STOP = r"step ([0-9]{1,9}) \((.*)\)(?: of route (\S+))?(?: #(\w+))?"
_FAILED_AT = re.compile(f"failed at {_STOP}")
_LEFT = re.compile(f"payload left {_STOP}")
_PART = re.compile(rf"{TRUNCATED}[0-9]+ bytes into part ([0-9]{{1,9}}) of ([0-9]{{1,9}}), SHA-256 ([0-9a-f]{{64}})")
# SQS has the lowest default limit among Snowbridge's failure targets.
_LOWEST_USUAL_LIMIT = 256 * 1024


class _Processor(msgspec.Struct):
    artifact: str


class _StoredFailure(msgspec.Struct, rename="camel"):
    errors: list[str] | None = None
    error_message: str = ""
    latest_state: str | None = None
    expectation: str = ""
    actual_size_bytes: int = 0
    timestamp: str = ""


class _Data(msgspec.Struct):
    processor: _Processor
    failure: _StoredFailure
    payload: str


class _AnyData(msgspec.Struct):
    processor: _Processor
    failure: _StoredFailure


class _AnyRecord(msgspec.Struct):
    schema: str
    data: _AnyData


class _Enriched(msgspec.Struct):
    event_id: str | None = None


class _RowPayload(msgspec.Struct):
    raw: dict[str, Any]
    enriched: _Enriched


class _StoredBadRow(msgspec.Struct):
    processor: _Processor
    payload: _RowPayload


class _StoredRecord(msgspec.Struct):
    schema: str
    data: Any


class RecordPart(NamedTuple):
    number: int
    of: int
    digest: str


@dataclass(frozen=True)
class Replayable:
    payload: bytes
    as_read: bool  # Steps may have masked or converted a payload that is not as it was read.
    key: str | None = None  # Only a line of the `stdout` target has a key.
    route: str | None = None
    # A record may say where its changed payload stood: before a stop, after a stop, or at the filter target.
    before: Stop | None = None
    after: Stop | None = None
    at_filter_target: bool = False
    part: RecordPart | None = None
    is_rebuilt: bool = False  # A rebuilt payload is a request that was made from a bad row.
    is_bad_row: bool = False  # The payload is itself a bad row, which was too large for the failure target.


def read_record(line: bytes, failure_limit: int) -> Replayable | str:
    """A text says why the line cannot be replayed. `failure_limit` is the failure target's longest message."""
    prefix = _STDOUT_LINE.match(line)
    json = line[prefix.end() :] if prefix else line
    try:
        record = msgspec.json.decode(json, type=_StoredRecord)
    except (ValueError, RecursionError):
        is_damaged = BAD_ROWS.encode() in line or b'"failure":{' in line
        return "the record is damaged, cut short or has a prefix" if is_damaged else NOT_A_RECORD
    if not record.schema.startswith(BAD_ROWS):
        return NOT_A_RECORD
    kind = record.schema.removeprefix(BAD_ROWS).partition("/")[0][:64]
    if kind not in (*_KINDS, *_ROWS_OF_AN_EVENT):
        return f"a record of kind {kind} cannot be replayed"
    try:
        if kind in _ROWS_OF_AN_EVENT:
            return _rebuilt(msgspec.convert(record.data, _StoredBadRow))
        data = msgspec.convert(record.data, _Data)
        found = (
            _ours(kind, data) if data.processor.artifact == PRODUCT else _theirs(kind, data, len(json), failure_limit)
        )
    except ValueError:
        return "the record lacks a part, or has one of the wrong type"
    key = prefix[1].decode(errors="surrogateescape") if prefix else None
    return found if isinstance(found, str) else replace(found, key=key)


class StoredCause(NamedTuple):
    cause: Cause
    timestamp: str  # The time is in ISO 8601, as the record has it.
    is_later_part: bool = False  # A record in several parts is one failure, for which its first part stands.
    unknown_schema: str = ""  # No cause names a schema that was not found.


def stored_cause(line: bytes) -> StoredCause | None:
    """Return the cause under which the daemon counted this record, or None if the line is no failure record."""
    json = line[prefix.end() :] if (prefix := _STDOUT_LINE.match(line)) else line
    try:
        record = msgspec.json.decode(json, type=_AnyRecord)
    except (ValueError, RecursionError):
        return None
    if not record.schema.startswith(BAD_ROWS):
        return None
    kind, failure = record.schema.removeprefix(BAD_ROWS).partition("/")[0], record.data.failure
    error, *notes = failure.errors or (failure.error_message or failure.expectation).split("; ")
    is_ours, is_large = record.data.processor.artifact == PRODUCT, kind == "size_violation"
    if kind not in _KINDS or (is_large and is_ours and not _find(_FORMAT, notes)):
        return StoredCause(cause_of_row(json), failure.timestamp, unknown_schema=unknown_schema_in(json))
    if not is_ours:  # Snowbridge names no step, and its errors may start with anything.
        cause = Cause(step="unknown", kind=kind, reason=http_status_in(error))
        return StoredCause(cause, failure.timestamp)
    failed_at, part = _find(_FAILED_AT, notes), _find(_PART, notes)
    route, at_filter_target = failed_at[3] if failed_at else None, AT_FILTER_TARGET in notes
    error = "; ".join(takewhile(lambda text: not _FORMAT.fullmatch(text), [error, *notes]))
    cause = cause_at(route, _stop(failed_at), at_filter_target=at_filter_target, error=None if is_large else error)
    return StoredCause(cause, failure.timestamp, is_later_part=bool(part and part[1] != "1"))


def _find(pattern: re.Pattern[str], notes: list[str]) -> re.Match[str] | None:
    return next(filter(None, map(pattern.fullmatch, notes)), None)


def _rebuilt(row: _StoredBadRow) -> Replayable | str:
    try:
        payload = rebuild_payload(
            row.payload.raw, row.payload.enriched.event_id, is_ours=row.processor.artifact == PRODUCT
        )
    except IncompleteError as error:
        return f"the bad row no longer holds all of its request: it lacks {error}"
    return Replayable(payload, as_read=False, is_rebuilt=True)


def _ours(kind: str, data: _Data) -> Replayable | str:
    failure = data.failure
    notes = (failure.errors or (failure.error_message or failure.expectation).split("; "))[1:]
    if (version := _find(_FORMAT, notes)) and int(version[1]) > FORMAT_VERSION:
        return f"the record has format {version[1]}, which needs a newer {PRODUCT}"
    if any(note.startswith(TRUNCATED) and not _PART.fullmatch(note) for note in notes):
        return _TRUNCATED
    failed_at, left, part = _find(_FAILED_AT, notes), _find(_LEFT, notes), _find(_PART, notes)
    found = Replayable(
        base64.b64decode(data.payload, validate=True) if IN_BASE64 in notes else data.payload.encode(),
        as_read=AS_READ in notes,
        route=failed_at[3] if failed_at else None,
        part=RecordPart(int(part[1]), int(part[2]), part[3]) if part else None,
        is_bad_row=A_BAD_ROW in notes,
    )
    if kind == "event_forwarding_error":
        return replace(found, as_read={A_PIECE, RESUMED, FROM_A_BUFFER}.isdisjoint(notes), after=_stop(left))
    before = _stop(failed_at)
    return found if found.as_read else replace(found, before=before, at_filter_target=AT_FILTER_TARGET in notes)


def _stop(note: re.Match[str] | None) -> Stop | None:
    return Stop(int(note[1]), note[2], note[4] or "") if note else None


def _theirs(kind: str, data: _Data, record_bytes: int, failure_limit: int) -> Replayable | str:
    """Snowbridge leaves no sign of a cut, except in a size violation."""
    payload = data.payload.encode()
    if not data.processor.artifact.lower().startswith("snowbridge"):
        return "the record was not written by Snowbridge or by us"
    if "\ufffd" in data.payload and "\0" in data.payload:
        return "its payload was binary, which Snowbridge does not keep"
    if kind == "size_violation":
        return Replayable(payload, False) if len(payload) == data.failure.actual_size_bytes else _TRUNCATED
    # Snowbridge empties latestState before it cuts the payload, and cuts by a tenth at a time.
    near_a_limit = record_bytes >= 0.8 * min(failure_limit, _LOWEST_USUAL_LIMIT)
    if (near_a_limit if kind == "generic_error" else not data.failure.latest_state) and not _is_whole(payload):
        return "its payload may be truncated"
    return Replayable(payload, kind == "event_forwarding_error")


def _is_whole(payload: bytes) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return isinstance(msgspec.json.decode(payload), dict | list)
    with contextlib.suppress(BadEventError):
        Event.parse(payload).value(COLUMNS[-1])
        return True
    return False
