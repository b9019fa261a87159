from unittest import mock

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.targets.archive import shelf
from snowbridge_py.targets.archive.rows import PLAIN, ROW
from tests.support.duck import plain

ITEMS = st.lists(st.dictionaries(st.sampled_from("xyz"), st.integers(0, 9), min_size=1), min_size=1, max_size=2)
ROWS = st.tuples(st.integers(0, 40).map(str), st.dictionaries(st.sampled_from("abc"), ITEMS))


def as_tables(rows, first):
    tables = {PLAIN: pa.record_batch({ROW: range(len(rows)), "number": range(first, first + len(rows))})}
    for name in {name for _, entities in rows for name in entities}:
        own = {at: entities[name] for at, (_, entities) in enumerate(rows) if name in entities}
        tables[name] = pa.record_batch({ROW: list(own), name: list(own.values())})
    return tables


@given(st.lists(st.tuples(st.lists(ROWS, min_size=1, max_size=30), st.booleans()), max_size=5), st.booleans())
def test_each_row_comes_back_in_its_partition_with_its_own_entities(batches, has_small_groups):
    held, expected = shelf.Shelf(), []
    for rows, is_sorted in batches:
        assert held.add(as_tables(rows, len(expected)), [partition for partition, _ in rows], [])
        expected += [(partition, {"number": at, **own}) for at, (partition, own) in enumerate(rows, len(expected))]
        if is_sorted:
            held.sort()
    with mock.patch.object(shelf, "_ROW_GROUP_BYTES", 1 if has_small_groups else 10**9):
        groups = [group for heap in held.heaps() for group in heap]
    found = [(group.partition, plain(row)) for group in groups for row in pa.table(group.columns).to_pylist()]
    assert sorted(found, key=lambda one: one[1]["number"]) == expected
    for partition in {partition for partition, _ in expected}:
        names = {name for own, row in expected if own == partition for name in row}
        assert held.entities_in(partition) - {PLAIN} == names - {"number"}


def test_a_column_of_another_type_is_not_taken():
    held = shelf.Shelf()
    assert held.add(as_tables([("p", {"a": [{"x": 1}]})], 0), ["p"], [])
    assert not held.add(as_tables([("q", {"a": [{"x": 1.5}], "b": [{"x": 1}]})], 1), ["q"], [])
    assert ([field.name for field in held.entity_fields], held.partition_count) == (["a"], 1)
