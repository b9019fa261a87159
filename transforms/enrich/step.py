import math
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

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
    RuledTransform,
    StepOutcome,
)
from snowbridge_py.plugin.outcomes import BYTES_PER_PIECE, MAX_YIELD_BYTES
from snowbridge_py.privacy.copies import with_copies_masked
from snowbridge_py.snowplow.columns import COLUMNS, utf16_length
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.snowplow.iglu.resolver import Resolver, with_notes
from snowbridge_py.snowplow.iglu.settings import RepositoryConfig
from snowbridge_py.support.logs import log

from .always_on import atomic_violation, derive_columns
from .bad_rows import BadRow, failed_event, size_violation
from .draft import Draft
from .enrichments.base import Context
from .enrichments.data_files import Downloads
from .enrichments.folder import build_enrichments
from .reading import read_record
from .settings import EnrichSettings

# They cross into JavaScript together.
_EVENTS_AT_ONCE = 200
_MAX_ROWS_BYTES = 16 * MIB
_MOST_UNKNOWN_SCHEMAS = 100  # each is a request to a registry


class _Yield:
    """What one message has become so far."""

    def __init__(self, message: Message, etl_ms: int) -> None:
        self.message, self.etl_ms = message, etl_ms
        self.pieces: list[Message | Ended] = []
        self.refused = self._rows_folded = False
        self._size = self._rows_size = 0

    def add(self, piece: Message | Ended) -> None:
        if not self.refused:
            self.pieces.append(piece)
            self._size += len(piece.data) + BYTES_PER_PIECE
            if self._size > MAX_YIELD_BYTES:
                self.refuse(TooMuchError("The message yields too much", MAX_YIELD_BYTES, self._size))

    def add_row(self, item: BadRow | Draft) -> None:
        """Too many rows are folded into one that holds the whole message, which leaves room for its good events."""
        if self._rows_folded:
            return
        row = failed_event(item) if isinstance(item, Draft) else item
        if (size := self._rows_size + len(row.json) + BYTES_PER_PIECE) > _MAX_ROWS_BYTES:
            self.pieces = [one for one in self.pieces if isinstance(one, Message) or one.outcome is FILTERED]
            self._size, self._rows_folded = self._size - self._rows_size, True
            row = self._whole(TooMuchError("The message's bad rows are too large", _MAX_ROWS_BYTES, size))
        self._rows_size = size
        self.add(self._failed(row))

    def refuse(self, error: TooMuchError) -> None:
        self.pieces, self.refused = [self._failed(self._whole(error))], True

    def _whole(self, error: TooMuchError) -> BadRow:
        return size_violation(self.message.data, error.expectation, error.limit, error.size, self.etl_ms)

    def _failed(self, row: BadRow) -> Ended:
        return Ended(self.message.with_data(row.json), Failure.as_bad_row(row.name))


class Enrich(RuledTransform[EnrichSettings]):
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
        folder = settings.enrichments_path
        self._downloads = Downloads(folder.download_name if folder else "")
        self._context = Context(self.counters, limits, settings.script_timeout_sec, self._downloads, settings.copies)
        try:
            self._enrichments = build_enrichments(folder.files if folder else [], self._context)
        except ValueError as error:
            raise ConfigError(str(error), "enrichments_path") from None
        self.rules = [rule for enrichment in self._enrichments for rule in enrichment.rules]
        self._logged: set[str] = set()

    @property
    def masks_personal_data(self) -> bool:
        return any(enrichment.masks_personal_data for enrichment in self._enrichments)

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
        await self._downloads.open()

    async def close(self) -> None:
        await self._downloads.close()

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
        yields = [_Yield(message, etl_ms) for message in messages]
        found = self._read(yields)
        while some := list(islice(found, _EVENTS_AT_ONCE)):
            self._enrich([item for _, item in some if isinstance(item, Draft)])
            for owner, item in some:
                self._finish(owner, item)
        return [owner.pieces for owner in yields]

    def _read(self, yields: list[_Yield]) -> Iterator[tuple[_Yield, Draft | BadRow]]:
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

    def _finish(self, owner: _Yield, item: Draft | BadRow) -> None:
        if isinstance(item, BadRow):
            owner.add_row(item)
        elif item.dropped:
            owner.add(Ended(owner.message.with_data(item.to_tsv()), FILTERED))
        else:
            self._validate(item)
            if item.violations:
                owner.add_row(item)
            else:
                owner.add(self._as_message(owner.message, item))

    def _as_message(self, request: Message, item: Draft) -> Message | Ended:
        """Copies are replaced after validation, so that a longer replacement makes no bad row."""
        event = Event(item.all_texts())
        try:
            return with_copies_masked(request, event, item.masked if self.settings.copies else (), "tsv")
        except BadEventError as error:
            return Ended(request.with_event(event, "tsv"), Failure.in_step("failed to mask copies", str(error)))

    def _validate(self, event: Draft) -> None:
        """The third phase."""
        for column, trusted in event.trusted.items():
            checked = self._resolver.check(event.entities[column], trusted)
            event.notes += checked.notes
            event.late_violations += checked.problems
            if not checked.problems:  # a bad row shows them all
                event.entities[column] = checked.valid
        if event.notes:
            event.entities["derived_contexts"] = with_notes(event.entities["derived_contexts"], event.notes)
        texts = event.texts
        too_long = [
            (COLUMNS[index].name, f"is longer than {limit} characters")
            for index, limit in self._limits
            if 2 * len(texts[index]) > limit and utf16_length(texts[index]) > limit
        ]
        if too_long and self.settings.accept_invalid:
            self.counters["accepted with too long a column"] += 1
        elif too_long:
            event.late_violations.append(atomic_violation("atomic_field_length_exceeded", too_long))
