"""Keeps `event_fingerprint` from giving masked values away.

Enrich makes it as a bare digest of the tracker's raw parameters, so it confirms a guess at any one of them. Every step
that masks therefore replaces it, after all its other masking. So it does with an `event_id` that `enrich` derived.
"""

import hashlib
from collections.abc import Callable, Mapping
from operator import itemgetter

import msgspec
from msgspec.structs import replace

from snowbridge_py.plugin import Field, MaskedField, Message, Settings, option
from snowbridge_py.privacy.derived_ids import EVENT_ID, DerivedIds, may_hold_a_bare_id
from snowbridge_py.privacy.keyed import KeyedDigest, utf8
from snowbridge_py.privacy.pseudonyms import is_long_enough
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS
from snowbridge_py.snowplow.event import Event, has_all_columns
from snowbridge_py.snowplow.masking import REDACTED

FINGERPRINT = Field.from_text("event_fingerprint")

_COLUMN = BY_NAME["event_fingerprint"]
# A keyed fingerprint ends in these digits, so that no later step, replay or daemon replaces it again. One bare digest
# in 10^12 ends so by chance, and the shortest, MD5, has 88 bits left.
_KEYED = "5afe5afe00"
_SHORTEST_MARKED = 32

# Two deliveries of one event can differ in the columns whose names start so. The collector, the request's headers, the
# time of sending or a database that changes sets them. Enrich's usual settings leave `event_id` out too.
_VARYING = (
    "event_id", "event_fingerprint", "etl_", "collector_tstamp", "dvce_sent_tstamp", "derived_", "v_collector", "v_etl",
    "user_ipaddress", "network_userid", "geo_", "ip_", "useragent", "br_name", "br_family", "br_version", "br_type",
    "br_renderengine", "os_name", "os_family", "os_manufacturer", "dvce_type", "dvce_ismobile", "refr_medium",
    "refr_source", "refr_term", "tr_total_base", "tr_tax_base", "tr_shipping_base", "ti_price_base", "base_currency",
)  # fmt: skip
_STEADY = [column.index for column in COLUMNS if not column.name.startswith(_VARYING)]
_steady_columns = itemgetter(*_STEADY)
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class FingerprintOption(Settings):
    """The settings of each step that masks inherit this."""

    protect_fingerprint: bool = option(
        "Replace `event_fingerprint` and a derived `event_id`, from which masked values could be guessed.", default=True
    )

    @property
    def fingerprint_masks(self) -> tuple[MaskedField, ...]:
        """A step that masks adds these to its `Effects.masks`, so that a reload cannot turn the protection off."""
        return (MaskedField(FINGERPRINT, "hash"),) if self.protect_fingerprint else ()


class Fingerprints:
    """With a secret, a fingerprint is keyed. Without one, it is made anew from what masking has left of the event.

    The accelerator reads the attributes that `fingerprints.rs` names.
    """

    column_index = _COLUMN.index

    def __init__(self, secret: str | None = None, *, only_ids: bool = False) -> None:
        """`only_ids` is for a step that has a rule of its own for the fingerprint."""
        self.ids, self._only_ids = DerivedIds(secret), only_ids
        # A short salt could be guessed along with the value.
        self._key = KeyedDigest(secret, "event fingerprint") if secret and is_long_enough(secret) else None
        self.input_columns = [] if self._key else _STEADY

    def protect(self, message: Message) -> Message:
        """Takes a masked message, which is an event or any JSON. Raises BadEventError."""
        if isinstance(message.carried, Event) or has_all_columns(message.data):
            given = message.event(split=False)
            if (event := self.of_event(given)) is given:
                return message
            message = message.with_event(event, message.format)
            for column in (_COLUMN, EVENT_ID):
                message = _replaced_in_extras(message, given.text(column), event.text(column))
            return message
        if may_hold_a_bare_id(message.data):
            message = _protect_member(message, EVENT_ID.name, lambda old, _: self.ids.replacement(old))
        if b'"event_fingerprint"' in message.data:
            message = _protect_member(message, _COLUMN.name, self._for_json)
        return message

    def of_event(self, event: Event) -> Event:
        """Serves a message without a key, headers or attributes. Returns the same object if nothing changes."""
        old = event.text(_COLUMN)
        inputs = _steady_columns(event.to_tsv().split(b"\t")) if old and self.input_columns else ()
        new = self.replacement(old, b"\t".join(inputs))
        event = event if new == old else event.with_texts({_COLUMN.index: new})
        new_id = self.ids.replacement(old_id := event.text(EVENT_ID))
        return event if new_id == old_id else event.with_texts({EVENT_ID.index: new_id})

    def _for_json(self, old: str, members: dict[str, msgspec.Raw]) -> str:
        steady = {name: members[name] for name in sorted(members) if not name.startswith(_VARYING)}
        return self.replacement(old, msgspec.json.encode(steady))

    def replacement(self, old: str, what_is_left: bytes) -> str:
        """The result has the length of `old`."""
        if self._only_ids or not may_confirm_a_guess(old):
            return old
        if not self._key:
            return _in_hex(hashlib.sha256(what_is_left).digest(), len(old))
        mark = _KEYED if len(old) >= _SHORTEST_MARKED else ""
        return _in_hex(self._key.of(utf8(old)), len(old) - len(mark)) + mark


def may_confirm_a_guess(fingerprint: str) -> bool:
    return bool(fingerprint) and fingerprint != REDACTED and not fingerprint.endswith(_KEYED)


def _protect_member(message: Message, name: str, replacement: Callable[[str, dict[str, msgspec.Raw]], str]) -> Message:
    try:
        members = _decode_object(message.data)
        old = msgspec.json.decode(members[name], type=str)
    except (msgspec.DecodeError, KeyError):
        return message
    if (new := replacement(old, members)) == old:
        return message
    data = msgspec.json.encode({**members, name: new})
    return _replaced_in_extras(replace(message, data=data, carried=None), old, new)


def _replaced_in_extras(message: Message, old: str, new: str) -> Message:
    """An earlier step may have copied the old value to the key, a header or an attribute."""

    def in_values(pairs: Mapping[str, str] | None) -> Mapping[str, str] | None:
        return pairs and {name: value.replace(old, new) for name, value in pairs.items()}

    key = message.key and message.key.replace(old, new)
    return replace(message, key=key, headers=in_values(message.headers), attributes=in_values(message.attributes))


def _in_hex(digest: bytes, length: int) -> str:
    if length > 2 * len(digest):
        digest = hashlib.shake_256(digest).digest(length)
    return digest.hex()[:length]
