"""The people to erase, as plain data that the command can send to a daemon."""

import base64
import contextlib
import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct, field, structs

from snowbridge_py.connectors.packed_records import TooMuchError, is_compressed, pack, unpack
from snowbridge_py.plan.erasure.bad_rows import fate_of_described
from snowbridge_py.plan.erasure.events import fate_of_line, fate_of_object, parsed
from snowbridge_py.plan.erasure.requests import body_without
from snowbridge_py.plan.erasure.rewritten_records import with_body, with_payload, without_quotes
from snowbridge_py.plan.erasure.sought import Sought, from_any_base64
from snowbridge_py.plugin import UNLIMITED, BadEventError, Fate, Field, normalised_id
from snowbridge_py.snowplow.payload import decode_payload, encode_payload
from snowbridge_py.snowplow.stored_records import BAD_ROWS, RecordPart, Replayable, read_record

# This is the digest of no steps, and so names the place of a message as it was read.
AS_READ = ""

_BASE64 = re.compile(rb"[A-Za-z0-9+/_-]{16,}+={0,2}\s*")
_STARTS_OF_THRIFT = (b"\x0a", b"\x0b", b"\x0f")
_STARTS_OF_JSON = re.compile(rb"\s*\{")


class ListedPeople(Sought):
    """It implements `People`, and both msgspec and pickle can encode it."""

    # A failure record says which steps its payload had passed. The key here is their digest.
    after_steps: dict[str, Sought] = field(default_factory=dict)
    # By the SHA-256 of a payload in parts that has matched, this has what is left of it, which may be nothing.
    rejoined: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Mapping[str, Iterable[str]]) -> "ListedPeople":
        """Takes the stored values by the name of their field."""
        return cls({Field.from_text(name).name: frozenset(map(normalised_id, one)) for name, one in values.items()})

    @cached_property
    def unjoined(self) -> dict[str, dict[int, dict[int, bytes]]]:
        """The pieces of the payloads that still lack a part, by digest, then by their count and their number."""
        return {}

    @cached_property
    def _judged(self) -> dict[str, Fate]:
        return {}

    def fate_of(self, data: bytes) -> Fate | bytes:
        return self._fate(data, self)

    def _fate(self, data: bytes, sought: Sought) -> Fate | bytes:
        try:
            if _STARTS_OF_JSON.match(data) and isinstance(members := parsed(data), dict):
                if str(members.get("schema")).startswith(BAD_ROWS) and isinstance(members.get("data"), dict):
                    return self._fate_of_record(data, members["data"])
                fate: Fate | bytes = fate_of_object(members, data, sought)
            elif is_compressed(data):
                return self._fate_of_packed(data, sought)
            elif data.startswith(_STARTS_OF_THRIFT) and (of_request := self._fate_of_request(data)):
                return of_request
            elif _BASE64.fullmatch(data):
                return self._fate_of_base64(data, sought)
            else:
                fate = fate_of_line(data, sought)
        except (BadEventError, RecursionError, TooMuchError):
            return Fate.UNREADABLE
        return Fate.UNREADABLE if fate is Fate.KEPT and sought.is_blind else fate

    @property
    def _as_read(self) -> Sought:
        return self.after_steps.get(AS_READ, self)

    def _fate_of_request(self, data: bytes) -> Fate | bytes | None:
        """No step masks a request. Returns None for other data."""
        try:
            payload = decode_payload(data)
        except ValueError:
            return None
        body = body_without(payload, self._as_read, data)
        return body if isinstance(body, Fate) else encode_payload(structs.replace(payload, body=body))

    def _fate_of_packed(self, data: bytes, sought: Sought) -> Fate | bytes:
        if (unpacked := unpack(data)).problem:
            return Fate.UNREADABLE
        fates = [self._fate(payload, sought) for payload in unpacked.payloads]
        if {Fate.KEPT, Fate.UNREADABLE}.issuperset(fates):
            return Fate.UNREADABLE if Fate.UNREADABLE in fates else Fate.KEPT
        pairs = zip(unpacked.payloads, fates, strict=True)
        left = [old if isinstance(fate, Fate) else fate for old, fate in pairs if fate is not Fate.REMOVED]
        return pack(left, "gzip" if data[0] == 0x1F else "zstd", None) if left else Fate.REMOVED

    def _fate_of_base64(self, data: bytes, sought: Sought) -> Fate | bytes:
        fate = self._fate(from_any_base64(data.decode()), sought)
        if fate is Fate.KEPT and sought.is_in(lambda _: [data.decode()]):  # A bare id may look like base64.
            return Fate.UNREADABLE
        return fate if isinstance(fate, Fate) else base64.b64encode(fate)

    def _fate_of_record(self, line: bytes, data: dict[str, Any]) -> Fate | bytes:
        fate = self._fate_by_payload(line, data)
        # An error may quote another person, as when a receiver refuses a batch because of one event in it.
        return without_quotes(line, data.get("failure"), self) if fate is Fate.KEPT else fate

    def _fate_by_payload(self, line: bytes, data: dict[str, Any]) -> Fate | bytes:
        if not isinstance(text := data.get("payload"), str):
            body = fate_of_described(text, line, self._as_read)
            return body if isinstance(body, Fate) else with_body(line, body, self._as_read)
        record = read_record(line, UNLIMITED)
        if not isinstance(record, Replayable):
            fate = self._fate(text.encode(), self)
            if fate is Fate.KEPT:  # The payload may be cut, and another part of the record may quote the rest.
                return self.fate_by_traces(line) if "truncated" in record else fate
            return fate if isinstance(fate, Fate) else self._rewritten(line, fate, is_decoded=False)
        if record.part:
            fate = self._fate_of_part(record, record.part)
        else:
            fate = self._fate(record.payload, self._sought_in(record))
        if not isinstance(fate, Fate):
            return self._rewritten(line, fate, record.part)
        # A step may have added the field to the event's latest state.
        state = data["failure"].get("latestState")
        is_in_state = fate is not Fate.REMOVED and state and not record.part and self._fate(state.encode(), self)
        return Fate.REMOVED if is_in_state is Fate.REMOVED else fate

    def _rewritten(
        self, line: bytes, payload: bytes, part: RecordPart | None = None, *, is_decoded: bool = True
    ) -> Fate | bytes:
        with contextlib.suppress(ValueError, KeyError, AttributeError):
            return with_payload(line, payload, self._as_read, part, is_decoded=is_decoded)
        return Fate.UNREADABLE

    def _sought_in(self, record: Replayable) -> Sought:
        if record.as_read or (record.before and record.before.number <= 1):
            return self._as_read
        stop = record.before or record.after
        return self.after_steps.get(stop.digest, self) if stop and stop.digest else self

    def _fate_of_part(self, record: Replayable, part: RecordPart) -> Fate | bytes:
        """The parts that come before a payload is whole are kept, until they are shown again."""
        if part.digest not in self.rejoined and part.digest not in self._judged:
            pieces = self.unjoined.setdefault(part.digest, {}).setdefault(part.of, {})
            pieces[part.number] = record.payload
            payload = b"".join(piece for _, piece in sorted(pieces.items())) if len(pieces) == part.of else b""
            if hashlib.sha256(payload).hexdigest() != part.digest:
                return Fate.KEPT
            del self.unjoined[part.digest]
            if (fate := self._fate(payload, self._sought_in(record))) is Fate.KEPT or fate is Fate.UNREADABLE:
                self._judged[part.digest] = fate
            else:
                self.rejoined[part.digest] = b"" if isinstance(fate, Fate) else fate
        return self._judged.get(part.digest) or self.rejoined[part.digest] or Fate.REMOVED


class PeopleByPlace(Struct):
    """A place whose messages cannot be matched is missing."""

    # This matches a message that no step has changed.
    as_read: ListedPeople
    # The keys are those of `Plan.buffers`.
    buffers: dict[str, ListedPeople]
    # The key is the `place` of a planned target. Each matches the messages that the target is given.
    targets: dict[str, ListedPeople]
