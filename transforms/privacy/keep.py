from collections.abc import Iterable
from typing import Any

from snowbridge_py.plugin import (
    ANY_EVENT,
    ConfigError,
    Effects,
    Field,
    Message,
    StepOutcome,
    Transform,
    option,
)
from snowbridge_py.privacy.fingerprints import FINGERPRINT, FingerprintOption, Fingerprints
from snowbridge_py.snowplow.columns import COLUMNS, JSON_COLUMNS, Column
from snowbridge_py.snowplow.entities import make_entity, read_data, wrap_entities
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.fields import path_inside
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.support.memo import memoized


class KeepSettings(FingerprintOption):
    fields: list[Field] = option("The columns, entities and schema paths that pass.")

    def check(self) -> Iterable[ConfigError]:
        if not self.fields:
            yield ConfigError("fields needs at least one name", "fields")


class Keep(Transform[KeepSettings]):
    """Empties all of an enriched event that is not listed, and its key, headers and attributes."""

    settings_class = KeepSettings

    def __init__(self, settings: KeepSettings) -> None:
        super().__init__(settings)
        self._columns = {field.column for field in settings.fields if field.column}
        self._paths = [field.folded_name for field in settings.fields if not field.column]
        self._partly_kept = [column for column in JSON_COLUMNS if self._paths and column not in self._columns]
        self._paths_inside = memoized(4096)(self._find_paths)
        self._fingerprints = Fingerprints() if settings.protect_fingerprint else None

    @classmethod
    def describe(cls, settings: KeepSettings) -> Effects:
        masks = settings.fingerprint_masks if FINGERPRINT in settings.fields else ()
        return Effects(takes=ANY_EVENT, masks=masks, keeps_only=tuple(settings.fields))

    def apply(self, message: Message) -> StepOutcome:
        event, texts = message.event(), [""] * len(COLUMNS)
        for column in self._partly_kept:
            texts[column.index] = self._entities(event, column)
        for column in self._columns:
            texts[column.index] = event.text(column)
        kept = self._fingerprints.of_event(Event(texts)) if self._fingerprints else Event(texts)
        return message.with_event(kept, message.format).with_key(None).with_headers({}).with_attributes({})

    def _entities(self, event: Event, column: Column) -> str:
        kept = [
            make_entity(entity.schema, _only(read_data(column, entity), paths))
            for entity in event.entities(column)
            if (paths := self._paths_inside(entity.schema))
        ]
        return wrap_entities(column, kept)

    def _find_paths(self, uri: str) -> list[str]:
        return [path for name in self._paths if (path := path_inside(parse_schema(uri), name)) is not None]


def _only(value: Any, paths: list[str]) -> Any:
    """Keeps the parts of a value that lie on the paths. The empty path keeps all, and a key may itself hold dots."""
    if "" in paths:
        return value
    if isinstance(value, list):
        return [_only(item, paths) for item in value]
    if not isinstance(value, dict):
        return None
    below = {
        key: [path[len(key) + 1 :] for path in paths if f"{path}.".startswith(f"{key.casefold()}.")] for key in value
    }
    return {key: _only(item, below[key]) for key, item in value.items() if below[key]}
