"""Tells later steps what a field held before it was masked as a copy, so that they work as if it had not been.

These texts are personal data. A step may compare them or give them to a masking rule, and must never pass them on.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from os.path import commonprefix
from typing import Any

import msgspec

from snowbridge_py.plugin import Field, Message
from snowbridge_py.privacy.copies import Copies, CopyMasking
from snowbridge_py.snowplow.columns import COLUMNS, Column
from snowbridge_py.snowplow.entities import read_data
from snowbridge_py.snowplow.event import Event

# A leaf is a key, a text, an integer or null in an entity. Its path is the schema and the keys above it.
_Leaf = str | int | None
_Path = tuple[str, ...]


def original_event(message: Message) -> Event:
    """Undoes the masked copies. Only `with_copies_masked` may write the result. Raises BadEventError."""
    event = message.event()
    if not message.copy_maskings:
        return event
    last: CopyMasking = message.copy_maskings[-1]
    if event is last.after:
        return last.before
    texts = {}
    for column in COLUMNS:
        old, new, text = last.before.text(column), last.after.text(column), event.text(column)
        if old == new or not text:  # An empty column stays empty, since `keep` may have emptied it on purpose.
            continue
        if column.holds_json and text != new:
            event = _with_original_entities(event, column, last)
        else:
            texts[column.index] = _original_text(text, old, new, last)
    return event.with_texts(texts)


def possible_values(message: Message, field: Field) -> set[str]:
    """Returns every value that the field might have had if no copy had been masked. Raises BadEventError."""
    values = set(field.texts(original_event(message)))
    found = set(values)
    for masking in message.copy_maskings:
        known, shown = set(field.texts(masking.before)), set(field.texts(message.event()))
        # A step that has written the field may have made its value out of any copy, in any way.
        found.update(known.intersection(masking.replaced) if values <= known else masking.replaced)
        found.update(text.replace(new, old) for old, new in masking.replaced.items() for text in shown if new in text)
    return found


def _original_text(text: str, old: str, new: str, masking: CopyMasking) -> str:
    """Undoes the change from `old` to `new` in a text that a step may have edited since."""
    if text == new:
        return old
    start = len(commonprefix([old, new]))  # noqa: RUF071
    end = -len(commonprefix([old[start:][::-1], new[start:][::-1]])) or None  # noqa: RUF071
    original = text.replace(new[start:end], old[start:end], 1)
    # A value that an edit has joined to other letters would not be found as a copy again, and so would leak.
    is_certain = text.count(new[start:end]) == 1 and Copies(masking.masked).rewrite(original) == text
    return original if is_certain else text


def _with_original_entities(event: Event, column: Column, masking: CopyMasking) -> Event:
    """Leaves are matched by their paths, because a step may have added, removed or reordered entities."""
    changes, leaves = defaultdict[_Path, list[tuple[_Leaf, _Leaf]]](list), defaultdict[_Path, list[_Leaf]](list)
    for (_, old), (path, new) in zip(_leaves(masking.before, column), _leaves(masking.after, column), strict=True):
        changes[path].append((old, new))
    for path, leaf in _leaves(event, column):
        leaves[path].append(leaf)
    originals = {path: _original_leaves(found, changes[path], masking) for path, found in leaves.items()}
    data = _mapped_entities(event, column, lambda path, _: next(originals[path]))
    return event.with_entity_data({column.index: dict(enumerate(map(msgspec.Raw, map(msgspec.json.encode, data))))})


def _original_leaves(leaves: list[_Leaf], changes: list[tuple[Any, Any]], masking: CopyMasking) -> Iterator[_Leaf]:
    """Many values can share one replacement. Their order tells them apart only while the path has the same leaves."""
    if leaves == [new for _, new in changes]:
        return (old for old, _ in changes)
    if len(changes) == 1 and all(isinstance(leaf, str) for leaf in (*changes[0], *leaves)):
        return (_original_text(str(leaf), *changes[0], masking) for leaf in leaves)
    originals: dict[_Leaf, _Leaf] = {}
    for old, new in changes:
        originals[new] = old if originals.get(new, old) == old else new
    return (originals.get(leaf, leaf) for leaf in leaves)


def _leaves(event: Event, column: Column) -> list[tuple[_Path, _Leaf]]:
    found: list[tuple[_Path, _Leaf]] = []
    _mapped_entities(event, column, lambda path, leaf: found.append((path, leaf)))
    return found


def _mapped_entities(event: Event, column: Column, change: Callable[[_Path, _Leaf], _Leaf]) -> list[Any]:
    def mapped(value: Any, path: _Path) -> Any:
        if isinstance(value, dict):
            return {change(path, key): mapped(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [mapped(item, path) for item in value]
        return value if isinstance(value, bool | msgspec.Raw) else change(path, value)

    return [mapped(read_data(column, entity), (entity.schema,)) for entity in event.entities(column)]
