"""Says whether a field is personal, from two model-labelled tables: one of known fields, and one of key names."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple, cast

from snowbridge_py.support.memo import memoized

Category = Literal["identifier", "contact", "location", "secret", "free text", "safe"]

# This date stands in for a personal one, so that a loader still gets a date.
NO_DATE = "1970-01-01"
_NO_TIME = f"{NO_DATE}T00:00:00Z"


class FieldVerdict(NamedTuple):
    category: Category
    # This strategy masks the field and keeps it valid. Free text has one only if a person has typed it.
    strategy: str = ""
    redact_value: str = ""

    @property
    def is_personal(self) -> bool:
        return bool(self.strategy)

    def redact_value_for(self, text: str) -> str:
        """A date with a time needs a replacement with a time."""
        has_time = self.redact_value == NO_DATE and text[10:11] == "T"
        return _NO_TIME if has_time else self.redact_value

    @classmethod
    def from_cells(cls, category: str, rule: str) -> "FieldVerdict":
        strategy, _, redact_value = rule.strip("-").partition("=")
        return cls(cast(Category, category), strategy, redact_value)


class CatalogueEntry(NamedTuple):
    schema: str  # A schema is given by its dotted name, and a column has no schema.
    path: str
    verdict: FieldVerdict

    @property
    def name(self) -> str:
        return ".".join(filter(None, (self.schema, self.path)))


def rows_of(table: str) -> Iterator[list[str]]:
    lines = Path(__file__).with_name(table).read_text(encoding="utf-8").splitlines()
    return (line.split("\t") for line in lines if line and not line.startswith("#"))


@cache
def known_replacements() -> frozenset[str]:
    """Returns the texts other than `[REDACTED]` that `scrub` and the rules of `fields --suggest` write."""
    listed = {FieldVerdict.from_cells(category, rule).redact_value for _, category, rule, _ in rows_of("catalogue.tsv")}
    return frozenset({*filter(None, listed), NO_DATE, _NO_TIME})


def entries() -> Iterator[CatalogueEntry]:
    for schema, category, rule, paths in rows_of("catalogue.tsv"):
        verdict = FieldVerdict.from_cells(category, rule)
        yield from (CatalogueEntry(schema.strip("-"), path, verdict) for path in paths.split("|"))


@memoized(4096)
def entry_of(name: str) -> CatalogueEntry | None:
    """Takes a column, or a schema path in any spelling. An entry also covers what lies below it, unless it is safe."""
    if entry := _entries().get(_squashed(name)):
        return entry
    while name := name.rpartition(".")[0]:
        if entry := _entries().get(_squashed(name)):
            return None if entry.verdict.category == "safe" else entry
    return None


def catalogued(name: str) -> FieldVerdict | None:
    return entry.verdict if (entry := entry_of(name)) else None


def categories_in(name: str) -> set[Category]:
    """Returns the field's own category, or else those of all the known fields below it."""
    if verdict := catalogued(name):
        return {verdict.category}
    start = _squashed(name)
    return {one.verdict.category for known, one in _entries().items() if "." in name and known.startswith(start)}


@cache
def _entries() -> dict[str, CatalogueEntry]:
    return {_squashed(entry.name): entry for entry in entries()}


def _squashed(name: str) -> str:
    return name.replace(".", "").replace("_", "").replace("-", "").casefold()
