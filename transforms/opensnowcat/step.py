from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from snowbridge_py.plugin import FILTERED, ConfigError, ConfigWarning, Field, Message, RuledTransform, StepOutcome
from snowbridge_py.plugin.transform import Sweep, SweepingTransform
from snowbridge_py.privacy.copies import with_copies_masked, with_key_masked
from snowbridge_py.privacy.originals import original_event
from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.entities import refuse_hidden_data
from snowbridge_py.snowplow.event import Event, Masked
from snowbridge_py.snowplow.formats import Format
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.snowplow.iglu.path_checks import doubt_about_field
from snowbridge_py.snowplow.iglu.settings import RepositoryConfig
from snowbridge_py.support.logs import log

from .rules import Drop, Mask, native_masker
from .schema_uris import schemas_in
from .settings import OpenSnowcatSettings

if TYPE_CHECKING:
    from .discovery import SchemaReporter

_EVENTS_BEFORE_DOUBT = 10_000


class OpenSnowcat(RuledTransform[OpenSnowcatSettings], SweepingTransform[OpenSnowcatSettings]):
    """Drops, masks and reformats enriched events, in that order."""

    settings_class = OpenSnowcatSettings
    bad_event_description = "failed to process enriched event"

    def __init__(self, settings: OpenSnowcatSettings) -> None:
        super().__init__(settings)
        masking = settings.filters.transform
        self._drops = [Drop(field, rule) for field, rule in settings.filters.drop.items()]
        self._masks = [Mask(*item, masking, follows_copies=settings.copies) for item in masking.fields.items()]
        self.rules = [*self._drops, *self._masks]
        self.counters.update({rule.label: 0 for rule in self.rules})  # A rule that never matches must show as 0.
        self._json_to_mask = JSON_COLUMNS if any(field.column is None for field in masking.fields) else ()
        self._has_only_rules = not (settings.schema_discovery.enabled or settings.set_metadata)
        self._native = native_masker([*self._drops, *self._masks])
        self._events_masked = 0
        self._seen_schemas: set[str] = set()
        self._reporter: SchemaReporter | None = None

    @property
    def masks_personal_data(self) -> bool:
        return bool(self._masks)

    @property
    def followed_fields(self) -> Sequence[Field]:
        return [mask.field for mask in self._masks if self.settings.copies]

    @property
    def output_format(self) -> Format:
        return self.settings.output_format

    @property
    def repositories(self) -> Sequence[RepositoryConfig]:
        return self.settings.repositories

    @property
    def sweep(self) -> Sweep | None:
        return Sweep(writes=self.settings.output_format) if self._has_only_rules and not self.rules else None

    def check_paths(self, catalog: Catalog) -> Iterable[ConfigError]:
        rules: list[Drop | Mask] = [*self._drops, *self._masks]
        for rule in rules:
            if not rule.is_optional and (doubt := doubt_about_field(rule.field, catalog)):
                place = ("filters", "transform", "fields") if rule.masks else ("filters", "drop")
                kind = ConfigError if doubt.is_certain and rule.masks else ConfigWarning
                yield kind(f"{doubt.text} (a field that is yet to come takes optional = true)", *place, rule.field.name)

    def apply(self, message: Message) -> StepOutcome:
        return (self._has_only_rules and self._accelerated(message)) or self._apply_rules(message)

    def _accelerated(self, message: Message) -> StepOutcome | None:
        """Returns None for an event that may hold a copy, or is unusual in any other way."""
        event = message.carried if isinstance(message.carried, Event) else None
        if not self._native or message.key or message.headers or message.attributes or message.copy_maskings:
            return None
        if not (found := self._native.one(event.known_line if event else message.data)):
            return None
        line, matched = found
        for number in matched:
            self.counters[self.rules[number].label] += 1
        if line is None:
            return FILTERED
        self._events_masked += 1
        return message.with_event(Event([], line), self.settings.output_format)

    def _apply_rules(self, message: Message) -> StepOutcome:
        event, replaced = original_event(message), list[Masked]()
        if self.settings.schema_discovery.enabled:
            self._seen_schemas.update(schemas_in(event))
        for drop in self._drops:
            if drop.matches(event):
                self.counters[drop.label] += 1
                return FILTERED
        self._events_masked += 1
        for column in self._json_to_mask:
            refuse_hidden_data(column, event.text(column), event.entities(column))
        for mask in self._masks:
            if (masked := mask.masked(event, replaced)) is not event:
                self.counters[mask.label] += 1
                if message.key:
                    message = with_key_masked(message, event, mask.field, mask.apply)
                event = masked
        message = with_copies_masked(message, event, replaced, self.settings.output_format)
        if metadata := self.settings.set_metadata:
            event = message.event()
            found = {name: texts[0] for name, field in metadata.items() if (texts := field.texts(event))}
            message = message.with_attributes({**(message.attributes or {}), **found})
        return message

    def take_report(self) -> tuple[int, list[str]]:
        report = self._events_masked, list(self._seen_schemas)
        self._events_masked, self._seen_schemas = 0, set()
        return report

    async def start_reporting(self) -> None:
        if self.settings.schema_discovery.enabled:
            from .discovery import SchemaReporter  # The HTTP client is slow to import.

            self._reporter = SchemaReporter(self.settings.schema_discovery)

    def receive_report(self, report: tuple[int, list[str]]) -> None:
        events, schemas = report
        if self._reporter:
            self._reporter.add(schemas)
        if self._events_masked < _EVENTS_BEFORE_DOUBT <= self._events_masked + events:
            for label in (mask.label for mask in self._masks if not (self.counters[mask.label] or mask.is_optional)):
                log.warning(f"The rule {label} has matched nothing in {_EVENTS_BEFORE_DOUBT} events; is it misspelt?")
        self._events_masked += events

    async def close(self) -> None:
        if self._reporter:
            await self._reporter.close()
