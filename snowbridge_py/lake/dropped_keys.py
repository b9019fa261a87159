"""Takes the keys of dropped fields out of JSON text, where they would go on after their schema has lost them."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import pyarrow as pa

from snowbridge_py.snowplow.warehouse.names import field_name
from snowbridge_py.snowplow.warehouse.types import OTHER_KEYS

# A field that was dropped has None. Any other has the dropped fields below it.
KeyTree = dict[str, "KeyTree | None"]

_decode = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


def key_tree(paths: Iterable[Sequence[str]]) -> KeyTree:
    tree: KeyTree = {}
    for *above, name in paths:
        branch: KeyTree | None = tree
        for one in above:
            branch = None if branch is None else branch.setdefault(one, {})
        if branch is not None:
            branch[name] = None
    return tree


def without_keys(values: Any, dropped: KeyTree | None) -> Any:
    """`values` is an Arrow array, and keeps its type."""
    if not dropped or values.null_count == len(values):
        return values
    if pa.types.is_struct(kind := values.type):
        inner = [
            _other_keys(values.field(at), dropped)
            if name.startswith(OTHER_KEYS) and pa.types.is_string(kind[at].type)
            else without_keys(values.field(at), dropped.get(name))
            for at, name in enumerate(kind.names)
        ]
        return pa.StructArray.from_arrays(inner, fields=list(kind), mask=values.is_null())
    if pa.types.is_list(kind):
        whole = pa.concat_arrays([values])  # Arrow takes no mask for the offsets of a slice.
        return pa.ListArray.from_arrays(whole.offsets, without_keys(whole.values, dropped), kind, mask=whole.is_null())
    if pa.types.is_string(kind):
        return pa.array([text and _from_json(text.encode(), dropped) for text in values.to_pylist()], kind)
    return values


def _other_keys(values: Any, dropped: KeyTree) -> Any:
    left = without_keys(values, dropped).to_pylist()
    return pa.array([None if text == "{}" else text for text in left], values.type)


def _from_json(text: bytes, dropped: KeyTree) -> bytes:
    """Numbers keep their digits, since no value is decoded."""

    def inner(value: msgspec.Raw, below: KeyTree) -> msgspec.Raw:
        return msgspec.Raw(_from_json(bytes(value), below)) if below else value

    try:
        members = _decode(text)
    except msgspec.DecodeError:
        return text
    if isinstance(members, list):
        return msgspec.json.encode([inner(one, dropped) for one in members])
    kept = {}
    for key, value in members.items():
        name = field_name(key)
        if (below := dropped.get(name, dropped.get(field_name(key, [name]), {}))) is not None:
            kept[key] = inner(value, below)
    return msgspec.json.encode(kept)
