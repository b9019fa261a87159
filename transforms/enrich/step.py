import contextlib
import math
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from operator import gt
from typing import Any

from snowbridge_py.connectors.packed_records import TooMuchError
from snowbridge_py.plugin import (
    FAILED_EVENTS,
    FILTERED,
    MIB,
    PAYLOAD,
    AccessReport,
    BadEventError,
    ConfigError,
    ConfigWarning,
    Effects,
    Ended,
    Failure,
    Handling,
    Message,
    OutputRoute,
    StepOutcome,
    Surroundings,
    Transform,
)
from snowbridge_py.privacy.copies import with_copies_masked
from snowbridge_py.privacy.derived_ids import DerivedIds
from snowbridge_py.snowplow.columns import COLUMNS, utf16_length
from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.event import Event, Masked
from snowbridge_py.snowplow.iglu.resolver import Resolver, with_notes

from .always_on import atomic_violation, derive_columns, entity_violations, name_invalid_event
from .bad_rows import BadRow
from .draft import Draft
from .enrichments.base import Context, Enrichment
from .enrichments.data_files import Downloads
from .enrichments.folder import class_of
from .failed_events import failure_entities, lost, remove_invalid
from .reading import read_record
from .settings import EnrichSettings
from .yields import Yield

# This many events cross into JavaScript together.
_EVENTS_AT_ONCE = 200
_MOST_UNKNOWN_SCHEMAS = 100  # Each unknown schema costs a request to a registry.


class Enrich(Transform[EnrichSettings]):
    """Makes an enriched TSV event, or a bad row, of each event in a Thrift collector payload."""

    settings_class = EnrichSettings
    timeout_seconds = math.inf  # The step's scripts and requests have their own limits.

    def __init__(
        self, settings: EnrichSettings, failed_events: OutputRoute | None, is_traced: bool, most_if_packed: int
    ) -> None:
        super().__init__(settings)
        self._keyed_ids = DerivedIds(settings.event_id_salt) if settings.event_id_salt else None
        self._most_if_packed = most_if_packed
        self._failed_events, self._is_traced, self._resolver = failed_events, is_traced, Resolver(settings)
        context = _context(settings, self.counters, self.warnings_to_log)
        self._limits = [(column.index, limit) for column, limit in context.limits.items()]
        self._most_characters = [context.limits.get(column, sys.maxsize) for column in COLUMNS]
        self._downloads, self._enrichments = context.downloads, _built(settings.files, context)
        self._opened = contextlib.AsyncExitStack()

    @classmethod
    def describe(cls, settings: EnrichSettings) -> Effects:
        classes, described = list(map(class_of, settings.files)), _described_enrichments(settings)
        # Each event of a request repeats its headers, so slices are small, unless their events share a service's wait.
        handling = Handling(bytes_at_once=32 * 1024)
        if any(one.waits_for_a_service for one in classes):
            handling = Handling(messages_at_once=_EVENTS_AT_ONCE, bytes_at_once=MIB // 2)
        return Effects(
            takes=PAYLOAD,
            gives="an event in TSV",
            outputs=(FAILED_EVENTS,),
            masks=tuple(mask for one in described for mask in one.masks),
            rewritings=tuple(rewriting for one in described for rewriting in one.rewritings),
            masks_forms=tuple(form for one in described for form in one.forms),
            is_opaque=any(one.is_opaque for one in classes),
            rules=tuple(rule for one in described for rule in one.rules),
            salt_sizes=tuple(size for one in described for size in one.salt_sizes),
            repositories=tuple(settings.repositories),
            extracts_gpc=any(one.extracts_gpc for one in described),
            handling=handling,
        )

    @classmethod
    def check_in(cls, settings: EnrichSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        if (described := _described_enrichments(settings)) and (
            catalog := surroundings.catalog(cls.describe(settings))
        ):
            for doubt in (doubt for one in described for doubt in one.doubts_about_paths(catalog)):
                yield (ConfigError if doubt.is_certain else ConfigWarning)(doubt.text, "enrichments_path")

    @classmethod
    def arguments(cls, settings: EnrichSettings, surroundings: Surroundings) -> tuple[Any, ...]:
        return surroundings.outputs.get(FAILED_EVENTS), surroundings.is_traced, surroundings.max_packed_payload_bytes

    async def check_access(self, report: AccessReport) -> None:
        if self._enrichments:
            report.unchecked.append("any downloads, APIs, databases or Java that its enrichments need")

    async def open(self) -> None:
        async with contextlib.AsyncExitStack() as opened:
            parts: list[Downloads | Enrichment] = [self._downloads, *self._enrichments]
            for part in parts:
                await part.open()
                opened.push_async_callback(part.close)
            self._opened = opened.pop_all()

    async def close(self) -> None:
        await self._opened.aclose()

    def apply(self, message: Message) -> StepOutcome:
        return self.apply_batch([message])[0]

    def apply_batch(self, messages: Sequence[Message]) -> list[StepOutcome]:
        etl_ms = time.time_ns() // 10**6
        yields = [Yield(message, etl_ms) for message in messages]
        found = self._read(yields)
        while some := list(islice(found, _EVENTS_AT_ONCE)):
            self._enrich([item for _, item in some if isinstance(item, Draft)])
            for owner, item in some:
                if self._is_traced:
                    owner.next_pieces_come_from(item)
                self._finish(owner, item)
        return [owner.pieces for owner in yields]

    def _read(self, yields: list[Yield]) -> Iterator[tuple[Yield, Draft | BadRow]]:
        for owner in yields:
            most_missed, size = self._resolver.missed + _MOST_UNKNOWN_SCHEMAS, len(owner.message.data)
            try:
                for item in read_record(owner.message.data, owner.etl_ms, self._resolver, self._most_if_packed):
                    if owner.refused:
                        break
                    if self._resolver.missed > most_missed:
                        raise TooMuchError(f"A message may name {_MOST_UNKNOWN_SCHEMAS} unknown schemas", size, size)
                    yield owner, item
            except TooMuchError as error:
                owner.refuse(error)

    def _enrich(self, events: list[Draft]) -> None:
        for event in events:
            if self._keyed_ids:
                event["event_id"] = self._keyed_ids.replacement(event["event_id"])
            derive_columns(event, self.counters)
        for enrichment in self._enrichments:
            enrichment.enrich_all([event for event in events if not event.dropped])

    def _finish(self, owner: Yield, item: Draft | BadRow) -> None:
        if isinstance(item, BadRow):
            owner.add_row(item)
        elif item.dropped:
            owner.add(Ended(owner.message.with_data(item.to_tsv()), FILTERED))
        else:
            self._finish_event(owner, item)

    def _finish_event(self, owner: Yield, event: Draft) -> None:
        valid, too_long = self._validate(event)
        if not event.faults:
            event.entities |= valid
            owner.add(self._as_message(owner.message, event))
            return
        name_invalid_event(event)
        if self._is_traced:  # Only now are all of the event's faults known.
            owner.next_pieces_come_from(event)
        owner.add_row(event)  # The bad row keeps the invalid entities and columns.
        if route := self._failed_events:
            with contextlib.suppress(BadEventError):  # An event that cannot be read cannot be masked.
                line = self._failed_event(owner.message, event, route, remove_invalid(event, valid, too_long))
                if isinstance(line, Message):
                    owner.add_failed_event(line)

    def _failed_event(
        self, request: Message, event: Draft, route: OutputRoute, removed: Event
    ) -> Message | Ended | None:
        """Returns None if the event might leak, and then only its bad row is written."""
        if (event.may_lack_masking and not route.may_show_values) or lost(route.suppressed_fields, removed, event):
            return None
        # An entity in JSON that cannot be read may name a suppressed person, or hold a value that has copies.
        if event.has_unreadable_json and not all(
            one.column for one in (*route.suppressed_fields, *route.followed_fields)
        ):
            return None
        redacted = lost(route.followed_fields, removed, event)
        event.derive(failure_entities(event, self._resolver, with_values=route.may_show_values))
        return self._as_message(request, event, redacted)

    def _as_message(self, request: Message, item: Draft, redacted: Sequence[Masked] = ()) -> Message | Ended:
        """Copies are replaced after validation, so that a longer replacement makes no bad row."""
        item.finish_masking()
        event, masked = Event(item.all_texts()), item.masked if self.settings.copies else ()
        try:
            return item.with_fingerprint_protected(with_copies_masked(request, event, [*masked, *redacted], "tsv"))
        except BadEventError as error:
            return Ended(request.with_event(event, "tsv"), Failure.in_step("failed to mask copies", str(error)))

    def _validate(self, event: Draft) -> tuple[dict[str, list[Entity]], list[str]]:
        """The third phase. Returns the valid entities of the columns where that is news, and what is too long."""
        valid = {}
        for column, trusted in event.trusted.items():
            checked = self._resolver.check(event.entities[column], trusted)
            event.notes += checked.notes
            event.late_violations += entity_violations(checked, column)
            valid[column] = checked.valid
        if event.notes:
            derived = valid.get("derived_contexts", event.entities["derived_contexts"])
            valid["derived_contexts"] = with_notes(derived, event.notes)
        texts = event.texts
        has_long_text = any(map(gt, map(len, filter(None, texts)), compress(self._most_characters, texts)))
        if not has_long_text and _are_narrow(texts):
            return valid, []
        too_long = [
            (COLUMNS[index].name, f"is longer than {limit} characters")
            for index, limit in self._limits
            if 2 * len(texts[index]) > limit and utf16_length(texts[index]) > limit
        ]
        if too_long and self.settings.accept_invalid:
            self.counters["accepted with too long a column"] += 1
            too_long = []
        elif too_long:
            event.late_violations.append(atomic_violation("atomic_field_length_exceeded", too_long, event))
        return valid, [column for column, _ in too_long]


def _context(settings: EnrichSettings, counters: Counter[str], warnings: set[str]) -> Context:
    limits = {column: column.max_length for column in COLUMNS if column.max_length} | settings.atomic_fields_limits
    downloads = Downloads(settings.enrichments_path.download_name if settings.enrichments_path else "", warnings)
    return Context(counters, limits, settings, downloads, {file.name for file in settings.files}, warnings)


def _built(files: list[EnrichmentFile], context: Context) -> list[Enrichment]:
    try:
        return [class_of(file)(file, context) for file in files]
    except ValueError as error:
        raise ConfigError(str(error), "enrichments_path") from None


def _described_enrichments(settings: EnrichSettings) -> list[Enrichment]:
    files = [file for file in settings.files if class_of(file).lists_masks or class_of(file).describes_itself]
    return _built(files, _context(settings, Counter(), set()))


def _are_narrow(texts: list[str]) -> bool:
    """Whether each character is one unit of UTF-16, in which the limits are counted."""
    whole = "".join(texts)
    return whole.isascii() or utf16_length(whole) == len(whole)
