"""An event as a tree of fields, and where two such trees differ."""

import contextlib
import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import compress, zip_longest
from typing import Any, NamedTuple

import msgspec

from snowbridge_py.snowplow.columns import COLUMNS, JSON_COLUMNS, UNSTRUCT_EVENT, Column
from snowbridge_py.snowplow.entities import MAX_DEPTH, check_depth, without_half_pairs
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event, has_all_columns
from snowbridge_py.snowplow.formats import to_enriched_json, to_flat_json
from snowbridge_py.snowplow.schemas import parse_schema
from snowbridge_py.snowplow.values import CONVERTERS
from snowbridge_py.workbench.inventory import shown_key
from snowbridge_py.workbench.views import WHOLE

ABSENT = msgspec.UNSET
_USUAL_WRAPPER = re.compile(r"iglu:com\.snowplowanalytics\.snowplow/(contexts|unstruct_event)/jsonschema/1-0-[01]")

Tree = dict[str, Any]

# A float would make two long numbers alike.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
encode_in_order = msgspec.json.Encoder(order="sorted", decimal_format="number").encode


class FieldDifference(NamedTuple):
    name: str
    in_a: Any
    in_b: Any


class EventFields:
    def __init__(self, ignored: Collection[str]) -> None:
        self._ignored = frozenset(ignored)
        self._above_ignored = {name[:at] for name in ignored for at, sign in enumerate(name) if sign == "."}

    def tree_of(self, data: bytes) -> Tree:
        """Without the ignored fields. What cannot be read is one field."""
        try:
            tree = self._of_tsv(Event.parse(data)) if has_all_columns(data) else _of_json(data)
        except (BadEventError, ValueError, ArithmeticError, RecursionError):
            tree = {WHOLE: data.decode(errors="backslashreplace")}
        pruned: Tree = self._pruned(tree, "") if self._ignored else tree
        return pruned

    def differences(self, in_a: bytes, in_b: bytes) -> list[FieldDifference]:
        if in_a == in_b:
            return []
        first, second = self.tree_of(in_shape_of(in_b, in_a)), self.tree_of(in_shape_of(in_a, in_b))
        return list(_differences(first, second, ""))

    def _of_tsv(self, event: Event) -> Tree:
        texts, tree = event.plain_texts(), dict[str, Any]()
        for column in compress(COLUMNS, texts):
            if column.name in self._ignored:
                continue
            try:
                if column.holds_json:
                    _add_entities(tree, event, column)
                    if unusual := _around_entities(texts[column.index]):
                        tree[f"{column.name}(wrapper)"] = unusual
                elif column.type == "float":
                    value, exact = CONVERTERS["float"](texts[column.index]), Decimal(texts[column.index])
                    tree[column.name] = value if Decimal(repr(value)) == exact else exact
                else:
                    tree[column.name] = CONVERTERS[column.type](texts[column.index])
            except (BadEventError, ValueError):
                tree[column.name] = texts[column.index]
        return tree

    def _pruned(self, value: Any, start_of_name: str) -> Any:
        if isinstance(value, list):
            return [self._pruned(item, start_of_name) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: self._pruned(item, f"{name}.") if name in self._above_ignored else item
            for key, item in value.items()
            if (name := start_of_name + shown_key(key)) not in self._ignored
        }


def _of_json(data: bytes) -> Tree:
    check_depth(data, 2 * MAX_DEPTH)
    value = _decode(without_half_pairs(data.decode()))
    return value if isinstance(value, dict) else {WHOLE: value}


def _add_entities(tree: Tree, event: Event, column: Column) -> None:
    """They get the names of flattened JSON, and two more fields for what that format leaves out."""
    for entity in event.entities(column):
        schema = parse_schema(entity.schema)
        fields = _of_json(bytes(entity.data)) | {"(schema)": entity.schema, "(column)": column.name}
        if column is UNSTRUCT_EVENT:
            tree[schema.unstruct_key] = fields
        else:
            tree.setdefault(schema.contexts_key, []).append(fields)


def _around_entities(text: str) -> Tree:
    """The wrapper's schema unless it is a usual one, and any key beside `schema` and `data`."""
    wrapper = _of_json(text.encode())
    inner = wrapper.pop("data")
    if _USUAL_WRAPPER.fullmatch(wrapper["schema"]):
        del wrapper["schema"]
    for envelope in inner if isinstance(inner, list) else [inner]:
        for key in envelope.keys() - {"schema", "data"}:
            wrapper.setdefault("(beside data)", {}).setdefault(key, []).append(envelope[key])
    return wrapper


def in_shape_of(other: bytes, data: bytes) -> bytes:
    """TSV that is to be compared with JSON becomes JSON of the same shape."""
    if has_all_columns(data) and not has_all_columns(other):
        with contextlib.suppress(BadEventError, ValueError, RecursionError):
            keys = msgspec.json.decode(other, type=dict[str, msgspec.Raw])
            is_nested = any(column.name in keys for column in JSON_COLUMNS)
            return (to_enriched_json if is_nested else to_flat_json)(Event.parse(data))
    return data


def _differences(first: Any, second: Any, name: str) -> Iterator[FieldDifference]:
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first | second:
            own, other = first.get(key, ABSENT), second.get(key, ABSENT)
            if type(own) is not str or own != other:
                yield from _differences(own, other, f"{name}.{shown_key(key)}" if name else shown_key(key))
    elif isinstance(first, list) and isinstance(second, list):
        for own, other in zip_longest(first, second, fillvalue=ABSENT):
            yield from _differences(own, other, name)
    elif first != second or isinstance(first, bool) != isinstance(second, bool):  # Python takes true for 1.
        yield FieldDifference(name, first, second)
