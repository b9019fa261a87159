from collections.abc import Iterable
from typing import TYPE_CHECKING

from snowbridge_py.plugin import (
    ANY_EVENT,
    FILTERED,
    ConfigError,
    Effects,
    Message,
    Rewriting,
    Rule,
    StepOutcome,
    Surroundings,
    Sweep,
    Transform,
)
from snowbridge_py.privacy.copies import with_copies_masked
from snowbridge_py.privacy.fingerprints import Fingerprints
from snowbridge_py.privacy.originals import original_event
from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.entities import refuse_hidden_data
from snowbridge_py.snowplow.event import Event, Masked
from snowbridge_py.snowplow.iglu.path_checks import mistakes_in_path

from .rules import Drop, Mask, MaskIndex, native_masker
from .schema_uris import schemas_in
from .settings import OpenSnowcatSettings

if TYPE_CHECKING:
    from .discovery import SchemaReporter


class OpenSnowcat(Transform[OpenSnowcatSettings]):
    """Drops, masks and reformats enriched events, in that order."""

    settings_class = OpenSnowcatSettings
    _bad_event_description = "failed to process enriched event"

    def __init__(self, settings: OpenSnowcatSettings) -> None:
        super().__init__(settings)
        self._drops, self._masks = _rules_of(settings)
        self._rules: list[Drop | Mask] = [*self._drops, *self._masks]
        self._index = MaskIndex(self._masks)
        self._json_to_mask = JSON_COLUMNS if any(mask.field.column is None for mask in self._masks) else ()
        self._has_only_rules = not (settings.schema_discovery.enabled or settings.set_metadata)
        self._fingerprints: Fingerprints | None = None
        if settings.protect_fingerprint and self._masks:
            secret = settings.filters.transform.secret
            self._fingerprints = Fingerprints(secret, only_ids=not settings.replaces_fingerprint)
        self._native = native_masker(self._rules, self._fingerprints)
        self._seen_schemas: set[str] = set()
        self._reporter: SchemaReporter | None = None

    @classmethod
    def describe(cls, settings: OpenSnowcatSettings) -> Effects:
        drops, masks = _rules_of(settings)
        fingerprint = settings.fingerprint_masks if settings.replaces_fingerprint else ()
        return Effects(
            takes=ANY_EVENT,
            gives="an event in TSV" if settings.output_format == "tsv" else "an event as JSON",
            masks=(*(mask.effect for mask in masks), *fingerprint),
            rewritings=tuple(
                Rewriting(one.field, one.apply, with_salt=one.with_salt)
                for one in masks
                if one.effect.strategy in ("hash", "pseudonymize")
            ),
            rules=tuple(Rule(one.label, one.field, one.masks, one.is_optional) for one in (*drops, *masks)),
            repositories=tuple(settings.repositories),
            salt_sizes=settings.filters.transform.salt_sizes,
        )

    @classmethod
    def check_in(cls, settings: OpenSnowcatSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        effects = cls.describe(settings)
        catalog = surroundings.catalog(*surroundings.earlier, effects)
        for rule in effects.rules:
            if rule.field and not rule.is_optional:
                place = ("filters", "transform", "fields") if rule.masks else ("filters", "drop")
                yield from mistakes_in_path(rule.field, catalog, *place, rule.field.name, may_refuse=rule.masks)

    def sweep(self) -> Sweep | None:
        return Sweep(writes=self.settings.output_format) if self._has_only_rules and not self._rules else None

    def apply(self, message: Message) -> StepOutcome:
        return (self._has_only_rules and self._accelerated(message)) or self._apply_rules(message)

    def _accelerated(self, message: Message) -> StepOutcome | None:
        """Returns None for an event that may hold a copy, or is unusual in any other way."""
        event = message.carried if isinstance(message.carried, Event) else None
        is_noted = message.copy_maskings or (message.earlier_maskings and _follows_scrub(message))
        if not self._native or message.key or message.headers or message.attributes or is_noted:
            return None
        if not (found := self._native.one(event.known_line if event else message.data)):
            return None
        line, matched = found
        for number in matched:
            self.counters[self._rules[number].label] += 1
        if line is None:
            return FILTERED
        return message.with_event(Event([], line), self.settings.output_format)

    def _apply_rules(self, message: Message) -> StepOutcome:
        event, replaced = original_event(message), list[Masked]()
        if self.settings.schema_discovery.enabled:
            self._seen_schemas.update(schemas_in(event))
        for drop in self._drops:
            if drop.matches(event):
                self.counters[drop.label] += 1
                return FILTERED
        for column in self._json_to_mask:
            refuse_hidden_data(column, event.text(column), event.entities(column))
        for mask in self._index.masks_for(event):
            scrubbed = mask.scrubbed_values(message, event, self._masks)
            masked = mask.masked(event, replaced, scrubbed)
            if message.key and (masked is not event or scrubbed.by_result):
                message = mask.with_key_masked(message, event, scrubbed)
            if masked is not event:
                self.counters[mask.label] += 1
                event = masked
        message = self._written(message, event, replaced)
        if metadata := self.settings.set_metadata:
            event = message.event()
            found = {name: texts[0] for name, field in metadata.items() if (texts := field.texts(event))}
            message = message.with_attributes({**(message.attributes or {}), **found})
        return message

    def _written(self, message: Message, event: Event, replaced: list[Masked]) -> Message:
        """The fingerprint comes last, since one that is made anew must not cover a copy."""
        output_format = self.settings.output_format
        if not self._fingerprints:
            return with_copies_masked(message, event, replaced, output_format)
        # TSV costs little to write, so the event is written as JSON only once.
        message = self._fingerprints.protect(with_copies_masked(message, event, replaced, "tsv"))
        return message if output_format == "tsv" else message.with_event(message.event(), output_format)

    def take_findings(self) -> list[str]:
        schemas, self._seen_schemas = list(self._seen_schemas), set()
        return schemas

    def receive_findings(self, schemas: list[str]) -> None:
        from .discovery import SchemaReporter  # The HTTP client is slow to import.

        self._reporter = self._reporter or SchemaReporter(self.settings.schema_discovery)
        self._reporter.add(schemas)

    async def close(self) -> None:
        if self._reporter:
            await self._reporter.close()


def _follows_scrub(message: Message) -> bool:
    return any(one.before and one.before.data != one.after.data for one in message.earlier_maskings)


def _rules_of(settings: OpenSnowcatSettings) -> tuple[list[Drop], list[Mask]]:
    masking = settings.filters.transform
    drops = [Drop(field, rule) for field, rule in settings.filters.drop.items()]
    return drops, [Mask(*item, masking, follows_copies=settings.copies) for item in masking.fields.items()]
