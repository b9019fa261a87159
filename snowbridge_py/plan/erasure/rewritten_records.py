"""Writes a failure record anew, with a payload that has lost some of its events."""

import base64
import hashlib
import json
import re
from collections.abc import Callable
from typing import Any

from snowbridge_py.plan.erasure.events import objects_in
from snowbridge_py.plan.erasure.sought import Sought
from snowbridge_py.plugin import Fate
from snowbridge_py.snowplow.failure_records import IN_BASE64, TRUNCATED, encode_record
from snowbridge_py.snowplow.stored_records import RecordPart

_ERASED = "this text was erased"
_NOTE = re.compile(rf"(?:{TRUNCATED}|payload left step |failed at step |format )[0-9]+\b.*")
_NO_QUOTES = ("latestState", "timestamp", "errorType", "errorCode", "loader", "vendor", "version")

_Quotes = Callable[[str], bool]


def with_body(line: bytes, body: str, sought: Sought) -> bytes:
    record = json.loads(line)
    record["data"]["payload"]["body"] = body
    for message in objects_in([record["data"].get("failure")]):
        # These repeat the old body, with all that the erased events held besides the id.
        if "json" in message:
            message["json"] = _ERASED
        elif message.get("field") == "body" and message.get("value"):
            message["value"] = _ERASED
    return _encoded(record, sought.may_be_quoted_in)


def with_payload(line: bytes, payload: bytes, sought: Sought, part: RecordPart | None, *, is_decoded: bool) -> bytes:
    """A part gets its share of the new payload, so that the record has as many parts as before.

    `is_decoded` says that the payload is as `read_record` gives it, and not as the record spells it.
    """
    record = json.loads(line)
    data, failure = record["data"], record["data"]["failure"]
    is_binary = is_decoded and IN_BASE64 in json.dumps(failure)
    whole = payload if is_binary else payload.decode()
    piece = whole[len(whole) * (part.number - 1) // part.of : len(whole) * part.number // part.of] if part else whole
    if failure.get("actualSizeBytes") == len(data["payload"].encode()):  # A reader takes any other size for a cut.
        failure["actualSizeBytes"] = len(payload)
    data["payload"] = base64.b64encode(piece).decode() if isinstance(piece, bytes) else piece
    if "latestState" in failure:
        failure["latestState"] = ""
    if part:
        notes = json.dumps(failure).replace(part.digest, hashlib.sha256(payload).hexdigest())
        data["failure"] = json.loads(re.sub(f"{TRUNCATED}[0-9]+", f"{TRUNCATED}{len(payload)}", notes))
    return _encoded(record, sought.may_be_quoted_in)


def without_quotes(line: bytes, failure: Any, sought: Sought) -> Fate | bytes:
    """Takes somebody else's record, whose `failure` is changed only where it quotes an id that is not short."""
    if _cleaned(failure, sought.may_be_quoted_in) == failure:
        return Fate.KEPT
    if _cleaned(failure, sought.is_quoted_in) == failure:
        return Fate.UNREADABLE
    return _encoded(json.loads(line), sought.is_quoted_in)


def _encoded(record: dict[str, Any], quotes: _Quotes) -> bytes:
    record["data"]["failure"] = _cleaned(record["data"].get("failure"), quotes)
    return encode_record(record)


def _cleaned(value: Any, quotes: _Quotes) -> Any:
    """An error may quote the events that are gone. The notes that `replay` needs stay."""
    if isinstance(value, dict):
        return {
            _cleaned_text(key, quotes): item if key in _NO_QUOTES and isinstance(item, str) else _cleaned(item, quotes)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_cleaned(item, quotes) for item in value]
    return "; ".join(_cleaned_text(one, quotes) for one in value.split("; ")) if isinstance(value, str) else value


def _cleaned_text(text: str, quotes: _Quotes) -> str:
    return _ERASED if not _NOTE.fullmatch(text) and quotes(text) else text
