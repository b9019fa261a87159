"""An enriched event in the terms that the vendors' mappings share."""

import re
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct, field

from snowbridge_py.connectors.vendors.masked import NO_IDS, Disguises, holds_digest, is_digest
from snowbridge_py.connectors.vendors.paths import is_within, without_absent
from snowbridge_py.plugin import BadEventError, Message
from snowbridge_py.privacy.pseudonyms import ADDRESS_DOMAIN
from snowbridge_py.snowplow.columns import JSON_COLUMNS, UNSTRUCT_EVENT
from snowbridge_py.snowplow.entities import check_depth, without_half_pairs
from snowbridge_py.snowplow.event import has_all_columns
from snowbridge_py.snowplow.formats import subset_writer, to_flat_json
from snowbridge_py.snowplow.values import number

Change = Literal["cut", "left_out"]
# A note names a field, says what was done to its value, and may have a warning to log once.
Note = tuple[str, Change, str]
Entities = list[dict[str, Any]]

_SHOP = "com_snowplowanalytics_snowplow_ecommerce"
_ACTION = f"unstruct_event_{_SHOP}_snowplow_ecommerce_action_1"
_SCREEN_VIEW = "unstruct_event_com_snowplowanalytics_mobile_screen_view_1"
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_COMMON_PROPERTIES = ("app_id", "page_url", "page_title", "page_referrer")
PRODUCT_KEYS = ("id", "name", "category", "price", "quantity")
_ORDER_KEYS = ("transaction_id", "revenue", "currency")
_OUR_NAMES = {
    *_COMMON_PROPERTIES,
    *_ORDER_KEYS,
    "category",
    "label",
    "property",
    "screen_name",
    "products",
    "items",
    "page_location",
    "event_id",
}


class FlatColumns(Struct, gc=False):
    """The parts of flattened JSON that most mappings read. `Facts.get` has the others."""

    app_id: str | None = None
    platform: str | None = None
    collector_tstamp: str | None = None
    derived_tstamp: str | None = None
    event: str | None = None
    event_id: str | None = None
    event_name: str | None = None
    user_id: str | int | None = None
    domain_userid: str | None = None
    user_ipaddress: str | None = None
    useragent: str | None = None
    br_lang: str | None = None
    page_url: str | None = None
    page_title: str | None = None
    page_referrer: str | None = None
    se_category: str | None = None
    se_action: str | None = None
    se_label: str | None = None
    se_property: str | None = None
    se_value: str | int | float | None = None
    action: dict[str, Any] | None = field(default=None, name=_ACTION)
    screen_view: dict[str, Any] | None = field(default=None, name=_SCREEN_VIEW)
    products: Entities | None = field(default=None, name=f"contexts_{_SHOP}_product_1")
    orders: Entities | None = field(default=None, name=f"contexts_{_SHOP}_transaction_1")
    shoppers: Entities | None = field(default=None, name=f"contexts_{_SHOP}_user_1")
    sessions: Entities | None = field(default=None, name="contexts_com_snowplowanalytics_snowplow_client_session_1")
    phones: Entities | None = field(default=None, name="contexts_com_snowplowanalytics_snowplow_mobile_context_1")
    cookies: Entities | None = field(default=None, name="contexts_org_ietf_http_cookie_1")
    # Only the nested format has these three, and its entities would be missed in silence.
    contexts: None = None
    derived_contexts: None = None
    unstruct_event: None = None


_NESTED = {column.name for column in JSON_COLUMNS}
_OBJECT_START = re.compile(rb"\s*\{")
_write_columns = subset_writer({one.encode_name for one in msgspec.structs.fields(FlatColumns)} - _NESTED)
_decode_columns = msgspec.json.Decoder(FlatColumns).decode
_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode


class Facts:
    """One event, and what its mapping has cut or left out so far."""

    def __init__(
        self, message: Message, now: float | None, settings: Any, disguises: Disguises, placeholders: Collection[str]
    ) -> None:
        """Raises BadEventError. `now` is the time of this attempt in seconds, and by default the event's own."""
        self.settings, self._placeholders = settings, placeholders
        self.redactions, self._disguises = disguises.redactions, disguises
        self._data = data = message.data
        self._event = None if _OBJECT_START.match(data) and not has_all_columns(data) else message.event_for_json()
        try:
            self.columns = columns = _decode_columns(
                _write_columns(self._event) if self._event else _checked_json(data)
            )
        except msgspec.DecodeError as error:
            # Its text holds type names and our own field names, never data.
            raise BadEventError(f"it is no flattened event: {error}") from None
        if (micros := micros_of(columns.derived_tstamp or columns.collector_tstamp)) is None:
            raise BadEventError("it has no time in derived_tstamp or collector_tstamp")
        self.micros: int = micros
        self._masked_placeholders = disguises.placeholders
        self._no_user = user if (user := str(columns.user_id)) in disguises.no_user_numbers else None
        self.now = micros / 10**6 if now is None else now
        # This is the type of an e-commerce action.
        self.action: str | None = str(columns.action.get("type") or "") if columns.action else None
        self.name = columns.se_action if columns.event == "struct" else self.action or columns.event_name
        self.order = first(columns.orders)
        self.notes: list[Note] = []
        # Whether `properties` has given keys that the event's schema chose.
        self.has_own_data = False
        if self.order:
            self._drop_if_redacted(self.order, "transaction_id", "transaction_id")
        for product in columns.products or ():
            self._drop_if_redacted(product, "id", "products.id")
        self._members: dict[str, Raw] | None = None

    @property
    def members(self) -> dict[str, Raw]:
        if self._members is None:
            self._members = _decode_members(to_flat_json(self._event) if self._event else _checked_json(self._data))
        return self._members

    def get(self, key: str) -> Any:
        """Returns any member of the flattened event, or None."""
        return _decoded(self.members.get(key))

    def note(self, path: str, change: Change, warning: str = "") -> None:
        self.notes.append((path, change, warning))

    def safe_name(self, parent: str, key: str) -> str:
        """Any key that neither we nor the config chose could be personal, and there is no end to such keys."""
        is_ours = key in _OUR_NAMES or any(is_within(path, f"{parent}.{key}") for path in self.settings.fields)
        return f"{parent}.{key if is_ours else '*'}"

    def real_id(self, value: Any) -> str | None:
        """A redaction or a placeholder is no id, since everybody who has it would become one user."""
        if (text := self.real_text(value)) is None or text in self._masked_placeholders or text == self._no_user:
            return None
        is_placeholder = (folded := text.lower()) in NO_IDS or folded in self._placeholders
        return None if is_placeholder or self.holds_redaction(text) else text

    def holds_redaction(self, value: Any) -> bool:
        """The rest of a text such as `shop:[REDACTED]` is the same for many people."""
        if type(value) is not str:
            return False
        return value in self.redactions or any(map(value.lower().__contains__, self._disguises.redacted_parts))

    def real_text(self, value: Any) -> str | None:
        """For a name or a place, where a placeholder such as `NA` can be real."""
        text = str(value) if type(value) is int else value
        return None if type(text) is not str or text in self.redactions or not text.strip() else text

    def is_pseudonym(self, text: str, path: str, *, is_phone: bool = False) -> bool:
        """Whether a step has put this text in place of the name, address or number that the field at `path` is for."""
        if is_digest(text) or text.lower().endswith(f"@{ADDRESS_DOMAIN}") or self.holds_redaction(text):
            return True
        is_suspect = any(is_within(path, entry) for entry in self._disguises.permuted)
        if is_phone:  # A vendor reads only the digits, whatever stands around them.
            return is_suspect or self._disguises.permutes_copies or holds_digest(text)
        return is_suspect and not any(map(str.isalpha, text))

    @property
    def device(self) -> Any:
        """If neither id is real, one is still returned, so that it is counted when it is left out."""
        of_browser = self.columns.domain_userid
        return self.real_id(of_browser) or first(self.columns.sessions).get("userId") or of_browser

    def session_start(self, per_second: int) -> int | None:
        micros = micros_of(first(self.columns.sessions).get("firstEventTimestamp"))
        return None if micros is None else micros * per_second // 10**6

    def cookie(self, name: str) -> Any:
        return next((one.get("value") for one in self.columns.cookies or () if one.get("name") == name), None)

    def properties(self, renamed: Callable[[str], str] = str) -> dict[str, Any]:
        """`renamed` gives the name under which the vendor can take a key of the event's own data."""
        columns = self.columns
        found: dict[str, Any] = {
            "app_id": columns.app_id,
            "page_url": columns.page_url,
            "page_title": columns.page_title,
            "page_referrer": columns.page_referrer,
        }
        if columns.event == "struct":
            found |= {"category": columns.se_category, "label": columns.se_label, "property": columns.se_property}
            found["value"] = self._structured_value()
        elif columns.screen_view is not None:
            found["screen_name"] = columns.screen_view.get("name")
        elif columns.action is not None:
            found["products"] = [own for one in columns.products or () if (own := picked(one, PRODUCT_KEYS))] or None
            found |= picked(self.order, _ORDER_KEYS)
        elif columns.event in ("unstruct", None):
            found |= self._own_data(renamed)
            self.has_own_data = True
        return {key: value for key, value in found.items() if value is not None}

    def _drop_if_redacted(self, data: dict[str, Any], key: str, name: str) -> None:
        """A vendor takes all orders or products with one id for the same."""
        if self.holds_redaction(data.get(key)):
            del data[key]
            self.note(name, "left_out")

    def _structured_value(self) -> int | float | None:
        if not isinstance(value := self.columns.se_value, str):
            return value
        try:
            return number(value)
        except ValueError:
            self.note("se_value", "left_out")
            return None

    def _own_data(self, renamed: Callable[[str], str]) -> dict[str, Any]:
        if self._event:
            raw = next((entity.data for entity in self._event.entities(UNSTRUCT_EVENT)), None)
        else:
            raw = next((raw for key, raw in self.members.items() if key.startswith("unstruct_event_")), None)
        data = _decoded(raw)
        own: dict[str, Any] = {}
        if not isinstance(data, dict):
            return own
        for key, value in (without_absent(data) or {}).items():
            name = renamed(key)
            while name in _COMMON_PROPERTIES or name in own or (name != key and name in data):
                name = f"sp_{name}"
            own[name] = value
        return own


def first(entities: Entities | None) -> dict[str, Any]:
    return entities[0] if entities else {}


def picked(data: dict[str, Any], keys: Collection[str], names: Collection[str] = ()) -> dict[str, Any]:
    """Returns the members that have a value, under `names` if those are given."""
    return {name: data[key] for key, name in zip(keys, names or keys, strict=True) if data.get(key) is not None}


def micros_of(text: Any) -> int | None:
    """Reads ISO 8601. A time without a zone is in UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND


def _decoded(raw: Raw | None) -> Any:
    try:
        return None if raw is None else msgspec.json.decode(raw)
    except msgspec.DecodeError:
        raise BadEventError("it holds a number that is out of range") from None


def _checked_json(data: bytes) -> bytes:
    try:
        check_depth(data)
        return without_half_pairs(data.decode()).encode()
    except UnicodeDecodeError:
        raise BadEventError("it is not UTF-8 text") from None
    except ValueError as error:
        raise BadEventError(f"it {error}") from None
