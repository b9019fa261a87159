"""Gives columns the names and types that they are to have in a file."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from snowbridge_py.lake.dropped_keys import KeyTree, without_keys

# Arrow arrays of one length, by their names.
Columns = dict[str, Any]


class ColumnFit(NamedTuple):
    # The column's own type, with its inner fields named as those of `target` are.
    renamed: Any
    target: Any
    dropped_keys: KeyTree | None = None


class Projection:
    def __init__(self, fits: Mapping[str, ColumnFit]) -> None:
        """The keys are the columns' own names. A column that has no fit is left out."""
        self._fits = fits

    @classmethod
    def by_name(cls, fields: Iterable[Any], targets: Mapping[str, Any]) -> "Projection":
        return cls({field.name: ColumnFit(field.type, targets[field.name]) for field in fields})

    def without_keys(self, dropped: Mapping[str, KeyTree]) -> "Projection":
        return Projection({name: fit._replace(dropped_keys=dropped.get(name)) for name, fit in self._fits.items()})

    def targets(self, names: Collection[str] | None = None) -> list[Any]:
        """The fields that these columns become. The default is all columns."""
        return [fit.target for name, fit in self._fits.items() if names is None or name in names]

    def source_of(self, target_name: str | None) -> str | None:
        return next((name for name, fit in self._fits.items() if fit.target.name == target_name), None)

    def apply(self, columns: Columns) -> Columns:
        fitted = {}
        for name, values in columns.items():
            if fit := self._fits.get(name):
                kept = without_keys(values, fit.dropped_keys)
                # A cast matches a struct's fields by name. It drops those that are over, and adds the missing as null.
                renamed = kept if kept.type == fit.renamed else kept.view(fit.renamed)
                fitted[fit.target.name] = renamed if fit.renamed == fit.target.type else renamed.cast(fit.target.type)
        return fitted


def columns_of(rows: Any) -> Columns:
    """`rows` is a record batch."""
    return dict(zip(rows.schema.names, rows.columns, strict=True))


def as_batch(columns: Columns, count: int, schema: Any) -> Any:
    """A field that has no column is null."""
    arrays = [columns[field.name] if field.name in columns else pa.nulls(count, field.type) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
