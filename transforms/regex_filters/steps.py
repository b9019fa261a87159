from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from snowbridge_py.plugin import (
    ANY_EVENT,
    FILTERED,
    BadEventError,
    Effects,
    FilteredField,
    Message,
    StepError,
    StepOutcome,
    Sweep,
    Transform,
)
from snowbridge_py.snowplow.columns import BY_NAME, UNSTRUCT_EVENT, Column
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.formats import entities_named
from snowbridge_py.snowplow.go_text import column_value, entity_value, go_text

from .settings import ColumnFilterSettings, ContextFilterSettings, FilterSettings, UnstructEventFilterSettings

SettingsT = TypeVar("SettingsT", bound=FilterSettings)
Reader = Callable[[Event], list[Any]]


class _RegexFilter(Transform[SettingsT]):
    _reads_json = False

    def __init__(self, settings: SettingsT) -> None:
        super().__init__(settings)
        self._search = settings.regex.searcher()
        self._values = self._reader(settings)
        self._keeps_matches = settings.filter_action == "keep"

    @classmethod
    def describe(cls, settings: SettingsT) -> Effects:
        field = FilteredField(cls._field_name(settings), cls._reader(settings), settings.optional)
        return Effects(takes=ANY_EVENT, filters_on=(field,))

    @staticmethod
    @abstractmethod
    def _field_name(settings: SettingsT) -> str: ...

    @staticmethod
    @abstractmethod
    def _reader(settings: SettingsT) -> Reader: ...

    def apply(self, message: Message) -> StepOutcome:
        event = message.event(split=self._reads_json)
        try:
            values = self._values(event)
        except BadEventError as error:
            raise StepError("failed to get value of parsed event", str(error)) from None
        return message.carrying(event) if self._any_matches(values) == self._keeps_matches else FILTERED

    def _any_matches(self, values: list[Any]) -> bool:
        for value in values or [""]:
            if isinstance(value, str):
                if self._search(value):
                    return True
            elif self._search(go_text(value)) or self._search(go_text(value, plain_numbers=True)):
                return True
        return False


class ColumnFilter(_RegexFilter[ColumnFilterSettings]):
    """Keeps or drops events by a column."""

    settings_class = ColumnFilterSettings

    def sweep(self) -> Sweep | None:
        column, search = self.settings.atomic_field, self._search
        keeps = search if self._keeps_matches else lambda text: not search(text)
        return Sweep(column, keeps) if column.type == "string" else None

    @staticmethod
    def _field_name(settings: ColumnFilterSettings) -> str:
        return settings.atomic_field.name

    @staticmethod
    def _reader(settings: ColumnFilterSettings) -> Reader:
        return partial(_column_values, settings.atomic_field)


class ContextFilter(_RegexFilter[ContextFilterSettings]):
    """Keeps or drops events by a property of the entities in `contexts` and `derived_contexts`."""

    settings_class = ContextFilterSettings
    _reads_json = True

    @staticmethod
    def _field_name(settings: ContextFilterSettings) -> str:
        return f"{settings.context_full_name}{settings.custom_field_path}"

    @staticmethod
    def _reader(settings: ContextFilterSettings) -> Reader:
        return partial(_context_values, settings)


class UnstructEventFilter(_RegexFilter[UnstructEventFilterSettings]):
    """Keeps or drops events by a property of a self-describing event. Other events have no value."""

    settings_class = UnstructEventFilterSettings

    @staticmethod
    def _field_name(settings: UnstructEventFilterSettings) -> str:
        return f"{settings.unstruct_event_name}{settings.custom_field_path}"

    @staticmethod
    def _reader(settings: UnstructEventFilterSettings) -> Reader:
        return partial(_unstruct_values, settings, settings.unstruct_event_version_regex.searcher())


def _column_values(column: Column, event: Event) -> list[Any]:
    return [event.text(column) if column.type == "string" else column_value(event, column)]


def _context_values(settings: ContextFilterSettings, event: Event) -> list[Any]:
    named, find = entities_named(event, settings.context_full_name), settings.custom_field_path.find
    return [value for column, entity in named for value in find(entity_value(column, entity.data))]


def _unstruct_values(
    settings: UnstructEventFilterSettings, is_wanted: Callable[[str], bool], event: Event
) -> list[Any]:
    if _filled(event, "event_name") != settings.unstruct_event_name or not is_wanted(_filled(event, "event_version")):
        return []
    data = [entity_value(UNSTRUCT_EVENT, entity.data) for entity in event.entities(UNSTRUCT_EVENT)]
    return settings.custom_field_path.find(data[0]) if data else []


def _filled(event: Event, name: str) -> str:
    if text := event.text(BY_NAME[name]):
        return text
    raise BadEventError(f"{name} is empty")
