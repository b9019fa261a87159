"""Failure records: Snowplow bad rows that say why a message failed, and hold all of it for recovery.

Their schemas allow no fields of ours, so what `replay` must know follows the error text as notes.
"""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.support.clock import utc_text

RecordFormat = Literal["snowplow", "event_forwarding"]

FORMAT_VERSION = 2
AS_READ = "payload is the message as read"
A_PIECE = "payload is a piece that a step split off"
RESUMED = "payload was changed before a replay"
FROM_A_BUFFER = "payload is as the steps left it"
A_BAD_ROW = "payload is a bad row"
IN_BASE64 = "payload is base64"
AT_FILTER_TARGET = "failed at the filter target"
# A part's note starts in the same way, so that a reader of format 1 does not take it for a whole message.
TRUNCATED = "payload truncated from "

MAX_ERROR_BYTES = 4096
# A record of this size holds every note of a part, and leaves room for some of the payload.
SMALLEST_RECORD_LIMIT = 1000

_MAX_SIZE_IN_SCHEMA = 2**30
_MAX_EXPECTATION_IN_SCHEMA = 256
_MAX_CODE_LENGTH = 64
_LIKE_A_NOTE = re.compile("; (?=payload |failed at |format [0-9])")
# What some readers take for the end of a line, what SQS refuses, and what UTF-8 cannot hold.
_TO_ESCAPE = re.compile("[\x85\u2028\u2029\ufffe\uffff\ud800-\udfff]")


class RecordStyle(NamedTuple):
    format: RecordFormat = "snowplow"
    # These are added to the `processor` of an `event_forwarding_error`. Its version 1-0-0, which None means, has none.
    forwarder: Mapping[str, str] | None = None

    @property
    def smallest_limit(self) -> int:
        is_named = self.format == "event_forwarding" and self.forwarder
        return SMALLEST_RECORD_LIMIT + (len(encode_record(dict(self.forwarder or {}))) if is_named else 0)


class Stop(NamedTuple):
    """A place on a message's way. The source is number 0, the steps count from 1, and the target follows the last."""

    number: int
    name: str
    # The digest covers the steps that a payload has been through, so that `replay` notices when they change.
    digest: str = ""

    def __str__(self) -> str:
        return f"step {self.number} ({self.name})"

    def as_note(self, route: str | None = None) -> str:
        return str(self) + (f" of route {route}" if route else "") + (f" #{self.digest}" if self.digest else "")


@dataclass(frozen=True)
class Error:
    type: str
    code: str
    text: str


@dataclass(frozen=True)
class TooLarge:
    limit_bytes: int
    actual_bytes: int
    note: str = ""
    is_cut: bool = False


@dataclass(frozen=True, kw_only=True)
class FailedMessage:
    data: bytes
    reason: Error | TooLarge
    read_ns: int
    is_changed: bool = False
    # The data as it was read; or, where `history` says otherwise, as it left the step `original_left`.
    original: bytes
    history: str = AS_READ
    original_left: Stop | None = None
    route: str | None = None
    stop: Stop | None = None
    at_filter_target: bool = False


def make_records(failed: FailedMessage, style: RecordStyle, fits: Callable[[bytes], bool]) -> list[bytes]:
    """One record, or parts that each fit. Raises ValueError if not even one character of the payload would."""
    record = _RecordDraft.of(failed, style)
    if fits(whole := record.encode()):
        return [whole]
    record = record.with_room(fits)
    if fits(shorter := record.with_most_of_latest_state(fits).encode()):
        return [shorter]
    return record.split(fits)


def make_sample(failed: FailedMessage, style: RecordStyle, description: str) -> bytes:
    """The record for a report. It has neither the message nor notes on it, and `description` is its error."""
    draft = _RecordDraft.of(replace(failed, data=b"", original=b""), style)
    error = _Text.of(description.encode(errors="backslashreplace")).between(0, MAX_ERROR_BYTES)
    return replace(draft, error=error, is_sample=True).encode()


def encode_record(record: dict[str, Any], default: Callable[[Any], Any] | None = None) -> bytes:
    """One line of UTF-8 that every target takes."""
    text = json.dumps(record, separators=(",", ":"), ensure_ascii=False, default=default)
    return (text if text.isascii() else _TO_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)).encode()


@dataclass(frozen=True)
class _Text:
    """A stretch of bytes on its way into a JSON string. Text is cut only between characters."""

    whole: bytes
    is_binary: bool
    start: int
    end: int

    @classmethod
    def of(cls, data: bytes) -> "_Text":
        try:
            data.decode()
        except UnicodeDecodeError:
            return cls(data, True, 0, len(data))
        return cls(data, False, 0, len(data))

    def __str__(self) -> str:
        kept = self.whole[self.start : self.end]
        return base64.b64encode(kept).decode() if self.is_binary else kept.decode()

    def between(self, start: int, end: int) -> "_Text":
        return replace(self, start=self._boundary(start), end=self._boundary(end))

    def _boundary(self, at: int) -> int:
        while not self.is_binary and at < len(self.whole) and self.whole[at] & 0xC0 == 0x80:
            at -= 1
        return min(at, len(self.whole))


@dataclass(frozen=True)
class _RecordDraft:
    failed: FailedMessage
    payload: _Text
    error: _Text
    latest_state: _Text | None  # Only an `event_forwarding_error` has a latest state.
    forwarder: Mapping[str, str] | None = None
    part_note: str = ""
    is_sample: bool = False

    @classmethod
    def of(cls, failed: FailedMessage, style: RecordStyle) -> "_RecordDraft":
        data = _Text.of(failed.data)
        if isinstance(failed.reason, TooLarge):
            return cls(failed, data, _Text.of(b""), None)
        error = _Text.of(failed.reason.text.encode(errors="backslashreplace")).between(0, MAX_ERROR_BYTES)
        if style.format == "snowplow":
            return cls(failed, data, error, None)
        return cls(failed, _Text.of(failed.original), error, data, style.forwarder)

    def with_room(self, fits: Callable[[bytes], bool]) -> "_RecordDraft":
        """Without the latest state, and with an error text that leaves at least half of the room to the payload."""
        record = replace(self, latest_state=self.latest_state and self.latest_state.between(0, 0))
        while record.error.end and not fits(replace(record, payload=record.error).encode()):
            record = replace(record, error=record.error.between(0, record.error.end // 2))
        return record

    def with_most_of_latest_state(self, fits: Callable[[bytes], bool]) -> "_RecordDraft":
        if not (state := self.latest_state):
            return self
        length = len(state.whole)
        while length and not fits(replace(self, latest_state=state.between(0, length)).encode()):
            length //= 2
        return replace(self, latest_state=state.between(0, length))

    def split(self, fits: Callable[[bytes], bool]) -> list[bytes]:
        """The cuts depend only on the payload and the count, so parts that two attempts wrote can be mixed."""
        size, digest, count = len(self.payload.whole), hashlib.sha256(self.payload.whole).hexdigest(), 2
        while count <= size:
            parts = []
            for number, (start, end) in enumerate(pairwise(size * at // count for at in range(count + 1)), 1):
                note = f"{TRUNCATED}{size} bytes into part {number} of {count}, SHA-256 {digest}"
                parts.append(replace(self, payload=self.payload.between(start, end), part_note=note).encode())
                if not fits(parts[-1]):
                    break
            else:
                return parts
            count += -(-count // 4)
        if not self.error.end:
            raise ValueError("the limit is too low for a record")
        return replace(self, error=self.error.between(0, 0)).split(fits)

    def encode(self) -> bytes:
        name, failure = self._failure()
        data = {
            "processor": {"artifact": PRODUCT, "version": __version__, **(self.forwarder or {})},
            "failure": {"timestamp": utc_text(self.failed.read_ns // 10**9), **failure},
            "payload": str(self.payload),
        }
        version = "1-0-0" if self.forwarder is None else "1-0-1"
        return encode_record(
            {"schema": f"iglu:com.snowplowanalytics.snowplow.badrows/{name}/jsonschema/{version}", "data": data}
        )

    def _failure(self) -> tuple[str, dict[str, Any]]:
        reason, notes = self.failed.reason, [] if self.is_sample else self._notes()
        if isinstance(reason, TooLarge):
            return "size_violation", {
                "maximumAllowedSizeBytes": min(reason.limit_bytes, _MAX_SIZE_IN_SCHEMA),
                "actualSizeBytes": min(reason.actual_bytes, _MAX_SIZE_IN_SCHEMA),
                "expectation": str(self.error) if self.is_sample else _expectation(reason, notes),
            }
        if not self.latest_state:
            return "generic_error", {"errors": [str(self.error), *notes]}
        return "event_forwarding_error", {
            "latestState": str(self.latest_state),
            "errorType": reason.type,
            "errorCode": reason.code[:_MAX_CODE_LENGTH].encode("ascii", errors="replace").decode(),
            # The error may quote an event, and must not pass for a note.
            "errorMessage": "; ".join([_LIKE_A_NOTE.sub(", ", str(self.error)), *notes]),
        }

    def _notes(self) -> list[str]:
        failed, state = self.failed, self.latest_state
        notes = [f"format {FORMAT_VERSION}", _place(failed), self.part_note]
        if self.payload.is_binary:
            notes.append(IN_BASE64)
        if isinstance(failed.reason, TooLarge) and failed.reason.is_cut:
            notes.append(f"{TRUNCATED}{failed.reason.actual_bytes} bytes")
        elif state:
            if state.end < len(state.whole):
                notes.append(f"latestState truncated from {len(state.whole)} bytes")
            if state.is_binary:
                notes.append("latestState is base64")
            if failed.history != AS_READ:
                notes.append(failed.history)
                if failed.original_left:
                    notes.append(f"payload left {failed.original_left.as_note()}")
        elif failed.history == AS_READ and not failed.is_changed:
            notes.append(AS_READ)
        return [note for note in notes if note]


def _place(failed: FailedMessage) -> str:
    if failed.at_filter_target:
        return AT_FILTER_TARGET
    return f"failed at {failed.stop.as_note(failed.route)}" if failed.stop else ""


def _expectation(reason: TooLarge, notes: list[str]) -> str:
    """What does not fit the schema is left out, least needed first. A payload can resume where it failed instead."""
    usual, needed = "Expected payload to fit into requested target", [note for note in notes if note != AS_READ]
    own = [reason.note] if reason.note == A_BAD_ROW else []
    choices = [[usual, reason.note, *notes], [usual, *own, *notes], ["Too large", *own, *notes]]
    texts = ["; ".join(filter(None, choice)) for choice in [*choices, ["Too large", *own, *needed]]]
    return next((text for text in texts if len(text) <= _MAX_EXPECTATION_IN_SCHEMA), texts[-1])
