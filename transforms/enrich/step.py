import contextlib
import math
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, islice
from operator import gt
from typing import Any

from snowbridge_py.connectors.packed_records import TooMuchError
from snowbridge_py.plugin import (
    FILTERED,
    MIB,
    BadEventError,
    ConfigError,
    ConfigWarning,
    Ended,
    Failure,
    Field,
    Message,
    StepOutcome,
    Transform,
)
from snowbridge_py.plugin.transform import EnrichingTransform
from snowbridge_py.privacy.copies import with_copies_masked
from snowbridge_py.snowplow.columns import COLUMNS, utf16_length
from snowbridge_py.snowplow.entities import Entity
from snowbridge_py.snowplow.event import Event, Masked
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.snowplow.iglu.resolver import Resolver, with_notes
from snowbridge_py.snowplow.iglu.settings import RepositoryConfig
from snowbridge_py.support.logs import log

from .always_on import atomic_violation, derive_columns, entity_violations
from .bad_rows import BadRow
from .draft import Draft
from .enrichments.base import Context, Enrichment
from .enrichments.data_files import Downloads
from .enrichments.folder import build_enrichments
from .failed_events import failure_entities, lost, remove_invalid
from .reading import read_record
from .settings import EnrichSettings
from .yields import Yield

# They cross into JavaScript together.
_EVENTS_AT_ONCE = 200
_MOST_UNKNOWN_SCHEMAS = 100  # each is a request to a registry


class Enrich(EnrichingTransform[EnrichSettings]):
    """Makes an enriched TSV event, or a bad row, of each event in a Thrift collector payload."""

    settings_class = EnrichSettings
    bytes_at_once = 32 * 1024  # each event of a request repeats its headers
    reads_packed_records = True
    timeout_seconds = math.inf  # its scripts and its requests have their own limits

    def __init__(self, settings: EnrichSettings) -> None:
        super().__init__(settings)
        self._resolver = Resolver(settings)
        limits = {column: column.max_length for column in COLUMNS if column.max_length} | settings.atomic_fields_limits
        self._limits = [(column.index, limit) for column, limit in limits.items()]
        self._most_characters = [limits.get(column, sys.maxsize) for column in COLUMNS]
        folder = settings.enrichments_path
        files, warnings = folder.files if folder else [], set[str]()
        self._downloads = Downloads(folder.download_name if folder else "", warnings)
        names = {file.name for file in files}
        self._context = Context(self.counters, limits, settings, self._downloads, names, warnings)
        try:
            self._enrichments = build_enrichments(files, self._context)
        except ValueError as error:
            raise ConfigError(str(error), "enrichments_path") from None
        self.rules = [rule for enrichment in self._enrichments for rule in enrichment.rules]
        if any(enrichment.waits_for_a_service for enrichment in self._enrichments):  # a slice shares one wait
            self.messages_at_once, self.bytes_at_once = _EVENTS_AT_ONCE, MIB // 2
        self._logged: set[str] = set()
        self._opened = contextlib.AsyncExitStack()

    def make_failed_events(self, steps: Sequence[Transform[Any]] = (), *, with_values: bool) -> None:
        self.settings = replace(
            self.settings,
            _failed_events="with values" if with_values else "without values",
            _followed_fields=[field for step in steps for field in step.followed_fields],
            _suppressing_fields=[field for step in steps for field in step.suppressing_fields],
        )

    def tell_raw_events(self) -> None:
        self.settings = replace(self.settings, _tells_raw_events=True)

    @property
    def masks_personal_data(self) -> bool:
        return any(enrichment.masks_personal_data for enrichment in self._enrichments)

    @property
    def surely_masks(self) -> bool:
        return self.masking_parts > 0

    @property
    def masking_parts(self) -> int:
        address = Field.from_text("user_ipaddress")
        return sum(any(rule.masks for rule in one.rules) or one.hides(address) for one in self._enrichments)

    @property
    def followed_fields(self) -> Sequence[Field]:
        return [field for one in self._enrichments for field in one.masked_paths if self.settings.copies]

    @property
    def repositories(self) -> Sequence[RepositoryConfig]:
        return self.settings.repositories

    def hides(self, field: Field) -> bool:
        return any(enrichment.hides(field) for enrichment in self._enrichments)

    def check_paths(self, catalog: Catalog) -> Iterable[ConfigError]:
        for enrichment in self._enrichments:
            for doubt in enrichment.doubts_about_paths(catalog):
                yield (ConfigError if doubt.is_certain else ConfigWarning)(doubt.text, "enrichments_path")

    async def open(self) -> None:
        self.receive_report(list(self._context.warnings))
        async with contextlib.AsyncExitStack() as opened:
            parts: list[Downloads | Enrichment] = [self._downloads, *self._enrichments]
            for part in parts:
                await part.open()
                opened.push_async_callback(part.close)
            self._opened = opened.pop_all()

    async def close(self) -> None:
        await self._opened.aclose()

    def take_report(self) -> list[str] | None:
        warnings = list(self._context.warnings)
        self._context.warnings.clear()
        return warnings or None

    def receive_report(self, report: list[str]) -> None:
        for text in sorted(set(report) - self._logged):
            self._logged.add(text)
            log.warning(text)

    def apply(self, message: Message) -> StepOutcome:
        return self.apply_batch([message])[0]

    def apply_batch(self, messages: Sequence[Message]) -> list[StepOutcome]:
        etl_ms = time.time_ns() // 10**6
        yields = [Yield(message, etl_ms) for message in messages]
        found = self._read(yields)
        while some := list(islice(found, _EVENTS_AT_ONCE)):
            self._enrich([item for _, item in some if isinstance(item, Draft)])
            for owner, item in some:
                if self.settings._tells_raw_events:
                    owner.next_pieces_come_from(item)
                self._finish(owner, item)
        return [owner.pieces for owner in yields]

    def _read(self, yields: list[Yield]) -> Iterator[tuple[Yield, Draft | BadRow]]:
        for owner in yields:
            most_missed, size = self._resolver.missed + _MOST_UNKNOWN_SCHEMAS, len(owner.message.data)
            try:
                for item in read_record(owner.message.data, owner.etl_ms, self._resolver):
                    if owner.refused:
                        break
                    if self._resolver.missed > most_missed:
                        raise TooMuchError(f"A message may name {_MOST_UNKNOWN_SCHEMAS} unknown schemas", size, size)
                    yield owner, item
            except TooMuchError as error:
                owner.refuse(error)

    def _enrich(self, events: list[Draft]) -> None:
        for event in events:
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
        if not event.violations:
            event.entities |= valid
            owner.add(self._as_message(owner.message, event))
            return
        owner.add_row(event)  # with its invalid entities and columns
        if self.settings._failed_events != "none":
            with contextlib.suppress(BadEventError):  # what cannot be read cannot be masked
                if isinstance(line := self._failed_event(owner.message, event, valid, too_long), Message):
                    owner.add_failed_event(line)

    def _failed_event(
        self, request: Message, event: Draft, valid: dict[str, list[Entity]], too_long: list[str]
    ) -> Message | Ended | None:
        """None if it might leak. Its bad row stands for it."""
        with_values, removed = self.settings._failed_events == "with values", remove_invalid(event, valid, too_long)
        if (event.may_lack_masking and not with_values) or lost(self.settings._suppressing_fields, removed, event):
            return None
        redacted = lost(self.settings._followed_fields, removed, event)
        event.derive(failure_entities(event, self._resolver, with_values=with_values))
        return self._as_message(request, event, redacted)

    def _as_message(self, request: Message, item: Draft, redacted: Sequence[Masked] = ()) -> Message | Ended:
        """Copies are replaced after validation, so that a longer replacement makes no bad row."""
        item.finish_masking()
        event, masked = Event(item.all_texts()), item.masked if self.settings.copies else ()
        try:
            return with_copies_masked(request, event, [*masked, *redacted], "tsv")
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
        if not any(map(gt, map(len, filter(None, texts)), compress(self._most_characters, texts))) and _are_narrow(
            texts
        ):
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


def _are_narrow(texts: list[str]) -> bool:
    """Whether each character is one unit of UTF-16, in which the limits are counted."""
    whole = "".join(texts)
    return whole.isascii() or utf16_length(whole) == len(whole)
