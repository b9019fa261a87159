"""Passes every text of a message through one function, and keeps the message's structure."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from snowbridge_py.plugin import Message
from snowbridge_py.privacy.encodings import JSON_NUMBER
from snowbridge_py.privacy.key_names import VALUE_KEYS, name_in
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, JSON_COLUMNS, UNSTRUCT_EVENT, Column
from snowbridge_py.snowplow.entities import check_depth, decode_exactly, without_half_pairs
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.fields import quotes_in
from snowbridge_py.snowplow.schemas import FLAT_KEY, URI, flat_name_in, parse_schema

# A path is cut at this length, because its cost would otherwise grow with the square of the depth.
LONGEST_PATH = 500

_NUMBER_AS_TEXT = BY_NAME["se_value"].index


class Rewriter(ABC):
    """A number that does not stay a number becomes null, to fit its type. Methods raise BadEventError.

    A path is a column's name, or keys with dots between them, after a schema's name as flattened JSON spells it.
    """

    columns: Sequence[Column] = [column for column in COLUMNS if column.type == "string"]

    @abstractmethod
    def rewrite(self, text: str, path: str, beside: str = "") -> str:
        """`beside` is the name that a form element, a cookie or the like gives to this value."""

    def rewrite_key(self, key: str, path: str) -> str:
        """The path is that of the key's object."""
        return self.rewrite(key, "")

    def rewrite_number(self, digits: str, path: str, beside: str = "") -> str:
        return self.rewrite(digits, path, beside)

    def spares(self, path: str) -> bool:
        return False

    def may_change(self, json: str) -> bool:
        return True

    def event(self, event: Event) -> Event:
        """Returns the same object if nothing changes, so that the caller need not write the event again."""
        texts, changes = event.plain_texts(), {}
        for column in self.columns:
            if (text := texts[index := column.index]) and (new := self.new_column(text, index)) is not None:
                changes[index] = new
        for column in JSON_COLUMNS:
            if (text := event.text(column)) and not self.spares(column.name) and self.may_change(text):
                event.entities(column)  # Parsing refuses a column whose envelopes are malformed.
                if (new := self._json(text, column)) != text:
                    changes[column.index] = new
        return event.with_texts(changes) if changes else event

    def new_column(self, text: str, index: int) -> str | None:
        """Returns None if the column keeps its text."""
        column = COLUMNS[index]
        if (new := self.rewrite(text, column.name)) == text:
            return None
        is_numeric = column.type != "string" or index == _NUMBER_AS_TEXT
        return "" if is_numeric and not JSON_NUMBER.fullmatch(new) else new

    def new_property(self, text: str, path: str, is_number: bool) -> str | None:
        """Returns None if this scalar of an entity keeps its text. For a number, the result is JSON."""
        if (new := (self.rewrite_number if is_number else self.rewrite)(text, path)) == text:
            return None
        return _as_number(new) if is_number else new

    def new_data(self, json: str, flat_name: str) -> str:
        """Rewrites all the data of one entity."""
        return msgspec.json.encode(self._value(decode_exactly(json), flat_name)).decode()

    def json(self, data: bytes) -> bytes:
        try:
            check_depth(data)
            return self._json(data.decode(), None).encode()
        except ValueError:
            raise BadEventError("the message is neither an enriched event nor JSON of at most 200 levels") from None

    def extras(self, message: Message) -> Message:
        """Rewrites the partition key, and the values of the headers and attributes."""
        if message.key:
            message = message.with_key(self.rewrite(message.key, ""))
        if message.headers:
            message = message.with_headers(self._values(message.headers))
        return message.with_attributes(self._values(message.attributes)) if message.attributes else message

    def _values(self, pairs: Mapping[str, str]) -> dict[str, str]:
        return {name: self.rewrite(value, "") for name, value in pairs.items()}

    def _json(self, text: str, column: Column | None) -> str:
        try:
            old = decode_exactly(without_half_pairs(text))
            new = self._envelope(old, column) if column else self._value(old, "")
        except (msgspec.DecodeError, RecursionError):
            raise BadEventError(f"{column.name if column else 'the message'} cannot be read as JSON") from None
        written = msgspec.json.encode(new)
        # The decoder shows only the last value of a key that is written twice, so the unseen first must not stay.
        is_same = written == msgspec.json.encode(old) and quotes_in(written) == quotes_in(text.encode())
        return text if is_same else written.decode()

    def _envelope(self, envelope: dict[str, Any], column: Column | None = None) -> dict[str, Any]:
        """Rewrites the envelope of a whole column if one is given, and otherwise that of one entity."""
        data = envelope["data"]
        if not column:
            data = self._value(data, parse_schema(envelope["schema"]).flat_name)
        else:
            data = self._envelope(data) if column is UNSTRUCT_EVENT else list(map(self._envelope, data))
        others = {key: item for key, item in envelope.items() if key not in ("schema", "data")}
        schema = self._value(envelope["schema"], "") if column else envelope["schema"]
        ordered = {key: data if key == "data" else schema for key in envelope if key not in others}
        return ordered | self._value(others, "?") if others else ordered

    def _value(self, value: Any, path: str, beside: str = "") -> Any:
        if type(value) is str:
            is_uri = value.startswith("iglu:") and URI.fullmatch(value)
            return value if is_uri else self.rewrite(value, path, beside)
        if type(value) is int or type(value) is msgspec.Raw:
            digits = str(value) if type(value) is int else bytes(value).decode()
            new = self.rewrite_number(digits, path, beside)
            return value if new == digits else msgspec.Raw(_as_number(new))
        if type(value) is list:
            return [self._value(item, path, beside) for item in value]
        return self._object(value, path) if type(value) is dict else value

    def _object(self, members: dict[str, Any], path: str) -> dict[str, Any]:
        rewritten: dict[str, Any] = {}
        for key, item in members.items():
            if path:
                inner, new = f"{_shortened(path)}.{key}", self.rewrite_key(key, path)
            elif FLAT_KEY.fullmatch(key):
                inner, new = flat_name_in(key), key
            else:
                inner, new = key, self.rewrite_key(key, key)
            if new != key and (new in rewritten or new in members):
                new = f"{new}~{len(rewritten)}"
            rewritten[new] = self._value(item, inner, name_in(members) if key in VALUE_KEYS else "")
        return rewritten


def _as_number(text: str) -> str:
    return text if JSON_NUMBER.fullmatch(text) else "null"


def _shortened(path: str) -> str:
    """The start of a path says whether it is spared, and the end says what it is named."""
    return path if len(path) <= LONGEST_PATH else f"{path[: LONGEST_PATH // 2]}{path[-LONGEST_PATH // 2 :]}"
