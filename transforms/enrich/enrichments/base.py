from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from snowbridge_py.compat.hocon import convert
from snowbridge_py.plugin import MaskedField, MaskedForm, Rewriting, Rule
from snowbridge_py.snowplow.columns import BY_NAME, Column, utf16_length
from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import make_entity
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.snowplow.iglu.path_checks import Doubt
from snowbridge_py.support.errors import RetryLaterError, describe_safely

from ..conversions import clean
from ..draft import Draft
from .data_files import Downloads
from .options import EnrichmentOptions

T = TypeVar("T")

# Of a cookie, a header or a part of `_sp`, by their entities' schemas.
LONGEST_VALUE = 4096
# A longer one fails its column's limit anyway. This bounds the caches.
LONGEST_AGENT = 2000


class Parameters(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """The shape of a file's `parameters`. A misspelt key is an error, as it is in Enrich."""


class DataFileLocation(msgspec.Struct):
    """Of a data file."""

    uri: str
    database: str


@dataclass
class Context:
    """What the step shares with its enrichments."""

    counters: Counter[str]
    limits: Mapping[Column, int]
    options: EnrichmentOptions
    downloads: Downloads
    enabled: Container[str]  # the names in the files' schemas
    # Each is logged once. They hold no message content.
    warnings: set[str]


class Enrichment:
    """The constructor raises ValueError with a line that names the file."""

    # An enrichment that masks either lists its `masks` or is opaque, as a script is.
    lists_masks = is_opaque = False
    waits_for_a_service = extracts_gpc = False
    # Such an enrichment is built to learn its effects, so that must take no time. Those that list their masks are too.
    describes_itself = False
    rules: Sequence[Rule] = ()
    masks: Sequence[MaskedField] = ()
    rewritings: Sequence[Rewriting] = ()
    forms: Sequence[MaskedForm] = ()
    salt_sizes: tuple[int, ...] = ()

    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        self.file, self.context = file, context

    def parameters(self, shape: type[T]) -> T:
        return convert(self.file.data.get("parameters", {}), shape, f"{self.file.path}, parameters")

    async def open(self) -> None:
        """In the main process. Raises FatalError."""

    async def close(self) -> None:
        pass

    def doubts_about_paths(self, catalog: Catalog) -> Iterable[Doubt]:
        return ()

    def enrich(self, event: Draft) -> None:
        """Missing input is no error."""
        raise NotImplementedError

    def enrich_all(self, events: list[Draft]) -> None:
        for event in events:
            try:
                self.enrich(event)
            except RetryLaterError:
                raise
            except Exception as error:  # a damaged database, say, must not cost the rest of the request
                self.fail(event, self.file.name, describe_safely(error))

    def fail(self, event: Draft, identifier: str, error: str) -> None:
        event.may_lack_masking |= self.lists_masks or self.is_opaque
        event.fail({"error": error}, {"schemaKey": self.file.schema, "identifier": identifier})

    def derive_pairs(self, event: Draft, schema: str, pairs: Sequence[tuple[str, str | None]]) -> None:
        fitting = [{"name": name, "value": value} for name, value in pairs if len(value or "") <= LONGEST_VALUE]
        event.derive([make_entity(schema, data) for data in fitting])
        if len(fitting) < len(pairs):
            self.context.counters["left out too long a cookie or header"] += 1

    def set_from_link(self, event: Draft, column: str, text: str) -> None:
        """Any outside link can hold too long a value, which must not fail the event. It is still in the URL."""
        if utf16_length(text := clean(text)) <= self.context.limits[BY_NAME[column]]:
            event[column] = text
        else:
            self.context.counters[f"left out too long a {column}"] += 1
