"""Gives the copies of a masked value the same replacement as the value itself."""

import re
from collections.abc import Iterator, Sequence

from snowbridge_py.plugin import Message
from snowbridge_py.privacy.encodings import Edit, decoded, edited, layers_of
from snowbridge_py.privacy.rewriting import Rewriter
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import BeforeCopies, Event, Masked
from snowbridge_py.snowplow.formats import Format
from snowbridge_py.snowplow.requests import UUID

MAX_VALUES = 1000
# Their values are names for a person, a device or a visit, even without a digit.
IDENTITY_COLUMNS = (
    "user_id", "user_ipaddress", "user_fingerprint", "domain_userid", "network_userid", "domain_sessionid",
    "refr_domain_userid",
)  # fmt: skip

_SHORTEST = 6
_STRUCTURE = frozenset(("event_id", "event", "platform", "event_vendor", "event_name", "event_format", "event_version"))
_SIGN_OF_IDENTITY = re.compile(r"[0-9@]")
# A date, a time, a fraction, a version, or a filler such as the nil UUID.
_COMMONPLACE = re.compile(r"\d{4}-\d\d-\d\d(?:[t ][\d:. z-]*)?|\d\d:\d\d:\d\d|-?\d{1,7}\.\d+(?:\.\d+)?|[0-]+|\d0+")
_PLACEHOLDER = re.compile(
    r"\W*(?:(?:not?|un)\W?_?)?(?:set|user|id|known|defined|available|provided|(?:logged|signed)[\W_]?(?:in|out)"
    r"|(?:anonymous|guest|unknown)[\W_]?(?:user|id)?|object object|redacted)\W*"
)
_DIGITS_AND_DOTS = re.compile(r"[\d.]+")
_PLAIN = re.compile(r"[\w.:@-]*", re.ASCII)
_PERCENT, _BACKSLASH = b"%\\"  # as numbers, for which `in` is many times faster


def with_copies_masked(message: Message, event: Event, masked: Sequence[Masked], output_format: Format) -> Message:
    """The message with that event, in which rules have just masked these values. Raises BadEventError."""
    message = message.with_event(event, output_format)
    if not masked:
        return message
    if message.key or message.headers or message.attributes:
        message = _Copies(_replacements(masked), masked).extras(message)
    if len(masked) > MAX_VALUES and len(_replacements(masked)) > MAX_VALUES:
        raise BadEventError(f"the copies of more than {MAX_VALUES} masked values cannot be followed")
    present = _replacements(masked) if _may_hold_copies(message, masked) else None
    if present and (changed := _Copies(present, masked).event(event)) is not event:
        changed.before_copies = BeforeCopies(event, masked)
        return message.with_event(changed, output_format)
    return message


def _replacements(masked: Sequence[Masked]) -> dict[str, str]:
    """By each folded value that identifies. The first rule for a value wins."""
    found: dict[str, str] = {}
    for old, new, column in masked:
        if len(old) >= _SHORTEST and old != new and _identifies(value := _folded(decoded(old)).strip(), column):
            found.setdefault(value, new)
    # A value that two rules cover is masked twice.
    return {value: found.get(new, new) for value, new in found.items()}


def _identifies(value: str, column: str) -> bool:
    if len(value) < _SHORTEST or _COMMONPLACE.fullmatch(value) or _PLACEHOLDER.fullmatch(value):
        return False
    return not value.isalpha() if column in IDENTITY_COLUMNS else bool(_SIGN_OF_IDENTITY.search(value))


def _folded(text: str) -> str:
    """Each character keeps its position. In a URL, `+` may stand for a space."""
    lower = text.lower() if text.isascii() else text.replace("İ", "i").lower().replace("ς", "σ")  # noqa: RUF001
    return lower.replace("+", " ")


def _may_hold_copies(message: Message, masked: Sequence[Masked]) -> bool:
    """Most events hold none, which one look at the whole shows."""
    data = message.data
    values = {old for old, _, _ in masked if len(old) >= _SHORTEST}
    if len(values) > MAX_VALUES:
        return True
    if _PERCENT in data or _BACKSLASH in data:
        data += decoded(
            b"\t".join(_encoded_fields(data, b"\t" if message.format == "tsv" else b',"')).decode()
        ).encode()
    if _PLAIN.fullmatch("".join(values)):
        whole = data.lower().decode("latin-1")
        return any([value.lower() in whole for value in values])  # noqa: C419
    whole = _folded(data.decode())
    return any(_folded(decoded(value)).strip() in whole for value in values)


def _encoded_fields(data: bytes, separator: bytes) -> Iterator[bytes]:
    for sign in (_PERCENT, _BACKSLASH):
        end = 0
        while (at := data.find(sign, end)) >= 0:
            start, end = data.rfind(separator, end, at), data.find(separator, at) % (len(data) + 1)
            yield data[max(start, 0) : end]


class _Copies(Rewriter):
    spared = _STRUCTURE

    def __init__(self, replacements: dict[str, str], masked: Sequence[Masked]) -> None:
        self._replacements = replacements
        self._results = {new for _, new, _ in masked} - {old for old, new, _ in masked if old != new}

    def may_change(self, json: str) -> bool:
        return any(map(_folded(decoded(json)).__contains__, self._replacements))

    def rewrite(self, text: str, path: str) -> str:
        if len(text) < _SHORTEST or text in self._results or not self.may_change(text):
            return text
        *_, layer = layers_of(text)
        return edited(text, map(layer.original_edit, self._edits(_folded(layer.text))))

    def _edits(self, text: str) -> Iterator[Edit]:
        for value, new in self._replacements.items():
            start = text.find(value)
            while start >= 0:
                if _is_whole_token(text, start, end := start + len(value)):
                    yield Edit(start, end, new)
                start = text.find(value, end)


def _is_whole_token(text: str, start: int, end: int) -> bool:
    before, after = text[max(start - 2, 0) : start], text[end : end + 2]
    if _joins(before[-1:], text[start]) or _joins(after[:1], text[end - 1]):
        return False
    if _DIGITS_AND_DOTS.fullmatch(text, start, end) and (
        (before[-1:] == "." and before[:1].isdigit()) or (after[:1] == "." and after[1:].isdigit())
    ):
        return False
    around = UUID.finditer(text, max(start - 35, 0), end + 35) if end - start < 36 else ()
    return not any(uuid.start() <= start and end <= uuid.end() for uuid in around)


def _joins(neighbour: str, edge: str) -> bool:
    """Chinese and Japanese put no space around a Latin word."""
    return neighbour.isalnum() and edge.isalnum() and (neighbour < "\u0e00") == (edge < "\u0e00")
