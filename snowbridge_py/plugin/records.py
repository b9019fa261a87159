"""Failure records: Snowplow bad rows that say why a message failed, and hold it for recovery."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.plugin.message import Message, Siblings
from snowbridge_py.plugin.outcomes import Failure, Oversized
from snowbridge_py.support.clock import utc_text

RecordFormat = Literal["snowplow", "event_forwarding"]

AS_READ = "payload is the message as read"
A_PIECE = "payload is a piece that a step split off"
RESUMED = "payload was changed before a replay"
A_BAD_ROW = "payload is a bad row"
MAX_ERROR_BYTES = 4096

_MAX_SIZE_IN_SCHEMA = 2**30
_MAX_CODE_LENGTH = 64


@dataclass(frozen=True)
class _Text:
    """Bytes on their way into a JSON string."""

    whole: bytes
    binary: bool
    length: int

    @classmethod
    def of(cls, data: bytes) -> "_Text":
        try:
            data.decode()
        except UnicodeDecodeError:
            return cls(data, True, len(data))
        return cls(data, False, len(data))

    def __str__(self) -> str:
        kept = self.whole[: self.length]
        return base64.b64encode(kept).decode() if self.binary else kept.decode(errors="ignore")

    def notes(self, name: str) -> list[str]:
        cut = [f"{name} truncated from {len(self.whole)} bytes"] if self.length < len(self.whole) else []
        return cut + ([f"{name} is base64"] if self.binary else [])


_Texts = dict[str, _Text]


def make_record(
    message: Message,
    reason: Failure | Oversized,
    record_format: RecordFormat,
    fits: Callable[[bytes], bool],
    *,
    resumed: bool = False,
) -> tuple[bytes, bool]:
    """The record, cut until it `fits`, and whether its payload had to be cut."""
    texts: _Texts
    if isinstance(reason, Oversized):
        build = partial(_size_violation, message, reason)
        texts = {"payload": _Text.of(message.data)}
    else:
        error = _Text.of(reason.text.encode(errors="backslashreplace"))
        texts = {"error": replace(error, length=min(error.length, MAX_ERROR_BYTES))}
        if record_format == "snowplow":
            build = partial(_generic_error, message, resumed)
            texts["payload"] = _Text.of(message.data)
        else:
            build = partial(_event_forwarding_error, message, reason, resumed)
            texts["latestState"] = _Text.of(message.data)
            texts["payload"] = _Text.of(message.data if message.original is None else message.original)
    record = build(texts)
    for name in texts:  # least precious first
        if fits(record):
            break
        record = _shorten(texts, name, build, fits)
    return record, texts["payload"].length < len(texts["payload"].whole)


def _shorten(texts: _Texts, name: str, build: Callable[[_Texts], bytes], fits: Callable[[bytes], bool]) -> bytes:
    """Cut one text to within a hundredth of the longest that fits, or to nothing."""
    fitting, too_long = 0, texts[name].length
    texts[name] = replace(texts[name], length=0)
    if fits(record := build(texts)):
        while too_long - fitting > max(1, fitting // 100):
            middle = (fitting + too_long) // 2
            if fits(candidate := build(texts | {name: replace(texts[name], length=middle)})):
                fitting, record = middle, candidate
            else:
                too_long = middle
        texts[name] = replace(texts[name], length=fitting)
    return record


def smallest_record_limit() -> int:
    """The size of the largest record whose texts are all cut to nothing."""
    cut = _Text(b"", True, 0)
    reason = Failure("transformation", "c" * _MAX_CODE_LENGTH, "", "")
    record = _event_forwarding_error(
        Message(b"", siblings=Siblings(1)), reason, True, {"error": cut, "payload": cut, "latestState": cut}
    )
    return len(record) + 2 * len(f"; latestState truncated from {_MAX_SIZE_IN_SCHEMA} bytes")


def _generic_error(message: Message, resumed: bool, texts: _Texts) -> bytes:
    errors = [str(texts["error"]), *texts["payload"].notes("payload")]
    if message.original is None and message.siblings is None and not resumed:
        errors.append(AS_READ)
    return _encode("generic_error", message, texts["payload"], {"errors": errors})


def _event_forwarding_error(message: Message, reason: Failure, resumed: bool, texts: _Texts) -> bytes:
    notes = texts["latestState"].notes("latestState") + texts["payload"].notes("payload")
    notes += [A_PIECE] if message.siblings else [RESUMED] * resumed
    error = str(texts["error"]).replace(
        "; payload ", ", payload "
    )  # it may quote an event, and must not pass for a note
    failure = {
        "latestState": str(texts["latestState"]),
        "errorType": reason.type,
        "errorCode": reason.code[:_MAX_CODE_LENGTH].encode("ascii", errors="replace").decode(),
        "errorMessage": "; ".join([error, *notes]),
    }
    return _encode("event_forwarding_error", message, texts["payload"], failure)


def _size_violation(message: Message, reason: Oversized, texts: _Texts) -> bytes:
    notes = [
        "Expected payload to fit into requested target",
        reason.note,
        reason.is_cut and f"payload truncated from {reason.actual_bytes} bytes",
        *texts["payload"].notes("payload"),
    ]
    failure = {
        "maximumAllowedSizeBytes": min(reason.limit_bytes, _MAX_SIZE_IN_SCHEMA),
        "actualSizeBytes": min(reason.actual_bytes, _MAX_SIZE_IN_SCHEMA),
        "expectation": "; ".join(note for note in notes if note),
    }
    return _encode("size_violation", message, texts["payload"], failure)


def _encode(name: str, message: Message, payload: _Text, failure: dict[str, Any]) -> bytes:
    record = {
        "schema": f"iglu:com.snowplowanalytics.snowplow.badrows/{name}/jsonschema/1-0-0",
        "data": {
            "processor": {"artifact": PRODUCT, "version": __version__},
            "failure": {"timestamp": utc_text(message.read_ns // 10**9), **failure},
            "payload": str(payload),
        },
    }
    # ASCII, which msgspec cannot write, because some services refuse other characters.
    return json.dumps(record, separators=(",", ":")).encode()
