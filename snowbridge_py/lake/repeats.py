"""Finds the rows that only repeat an earlier one. Two different events may share an id, so whole rows are compared."""

import contextlib
import hashlib
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from snowbridge_py.lake.arrow import inner_fields, with_inner_fields
from snowbridge_py.lake.projection import Columns
from snowbridge_py.snowplow.warehouse.plain_columns import LOAD_TSTAMP

EVENT_ID = "event_id"

_CREATED = "dvce_created_tstamp"
_CHANGED_BY_US = (LOAD_TSTAMP, "etl_tstamp")
_CHANGED_BY_A_RESEND = ("collector_tstamp", "dvce_sent_tstamp", "derived_tstamp")
COLUMNS_OF_THE_RULE = (EVENT_ID, _CREATED, *_CHANGED_BY_US, *_CHANGED_BY_A_RESEND)

_IDS_IN_MEMORY = 2_000_000
_MOST_SPILL_FILES = 256
_IDS = pa.schema([(EVENT_ID, pa.large_string())])


def repeated_ids(arrays: Iterable[Any], count: int) -> set[str]:
    """`count` is the number of ids in all arrays."""
    repeated: set[str] = set()
    for ids in _in_shares((one.drop_null().cast(pa.large_string()) for one in arrays), count):
        counts = pc.value_counts(ids)
        repeated.update(counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist())
    return repeated


def _in_shares(arrays: Iterable[Any], count: int) -> Iterator[Any]:
    """Equal ids are in the same share. If there are several shares, they wait in temporary files."""
    if (shares := min(math.ceil(count / _IDS_IN_MEMORY), _MOST_SPILL_FILES)) <= 1:
        yield pa.chunked_array(arrays, pa.large_string())
        return
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(shares)]
        writers = [pa.ipc.new_stream(file, _IDS) for file in files]
        for ids in arrays:
            divided: list[list[str]] = [[] for _ in files]
            for one in ids.to_pylist():
                divided[hash(one) % shares].append(one)
            for writer, own in zip(writers, divided, strict=True):
                writer.write(pa.record_batch([own], _IDS))
        for writer, file in zip(writers, files, strict=True):
            writer.close()
            file.seek(0)
            yield pa.ipc.open_stream(file).read_all()[EVENT_ID]


class Repeats:
    def __init__(self, ids: set[str], present_names: Mapping[str, str]) -> None:
        """Only rows with these ids are compared. `present_names` says what COLUMNS_OF_THE_RULE are now called."""
        self._ids, self._names = ids, present_names
        self._seen: set[bytes] = set()

    def new_rows(self, columns: Columns) -> list[bool] | None:
        """Says of each row whether it is the first of its kind, or gives None if all are."""
        if not self._ids or (id_column := self._names.get(EVENT_ID)) not in columns:
            return None
        ids = columns[id_column].to_pylist()
        if not (suspects := [at for at, one in enumerate(ids) if one in self._ids]):
            return None
        is_new = [True] * len(ids)
        for at, digest in zip(suspects, self._digests(columns, pa.array(suspects)), strict=True):
            is_new[at] = digest not in self._seen
            self._seen.add(digest)
        return is_new

    def _digests(self, columns: Columns, positions: Any) -> Iterator[bytes]:
        # Nulls are left out, because a file that lacks a column must compare as one that has it empty.
        values = {
            name: column.take(positions).view(_times_as_numbers(column.type)).to_pylist()
            for name, column in sorted(columns.items())
            if column.null_count < len(column)
        }
        for row in zip(*values.values(), strict=True):
            filled = {name: value for name, value in zip(values, row, strict=True) if value is not None}
            # Without its own time, a resent event cannot be told from a second event that has the same id.
            resend = _CHANGED_BY_A_RESEND if self._names.get(_CREATED) in filled else ()
            for name in (*_CHANGED_BY_US, *resend):
                filled.pop(self._names.get(name, ""), None)
            yield hashlib.blake2b(repr(filled).encode(), digest_size=16).digest()


def _times_as_numbers(kind: Any) -> Any:
    """Python's own times are slow to make, and cannot hold every year."""
    if pa.types.is_temporal(kind):
        return pa.int32() if kind.bit_width == 32 else pa.int64()
    return with_inner_fields(kind, [field.with_type(_times_as_numbers(field.type)) for field in inner_fields(kind)])
