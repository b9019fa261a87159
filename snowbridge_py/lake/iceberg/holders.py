"""Which of a table's fields hold the values of our names, although users rename and drop them.

A field holds one of our names for good. We note that name when we make the field. A field that someone else has made
gets the first of its names that we are asked for.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import ListType, NestedField, StructType

from snowbridge_py.lake.iceberg.field_names import TOP, names_over_time
from snowbridge_py.lake.iceberg.own_names import EntityPath, OwnNames, own_names_of
from snowbridge_py.snowplow.columns import BY_NAME

RECOVERED = "_recovered"
# The column of a version that breaks its schema ends so. Its digest changes with any edit of the schema's text.
_BREAKING_VERSION = re.compile(r"(_recovered_\d+_\d+_\d+)_[0-9a-f]+$")


class Holders:
    def __init__(self, metadata: TableMetadata) -> None:
        self._stored, self._columns = own_names_of(metadata), metadata.schema().fields
        self._own = dict(self._stored.fields)
        self._names = names_over_time(metadata)
        for field_id, (parent, name) in self._own.items():
            self._names[parent].setdefault(field_id, [name])
        if not self._own:
            # A field of a rare version may be renamed long before an event of that version comes.
            for field_id, had in list(self._names[TOP].items()):
                if had[0].startswith(("contexts_", "unstruct_event_")):
                    self._note_unchanged_names(field_id, TOP)

    def of(self, names: Collection[str], parent: int, live: Sequence[NestedField]) -> dict[str, list[NestedField]]:
        """The live fields of each name, with the newest first. A name that has never had a field is left out.

        Only an entity has several columns at once. Any other name goes to its newest field alone. If that is dropped,
        an older one is filled again only once it has the name back, and the newer ones then hold no name any more.
        """
        by_id, found = {one.field_id: one for one in live}, dict[str, list[NestedField]]()
        for field_id in sorted(self._names[parent], reverse=True):
            if field_id not in self._own:
                meant = (self._meant_by(one, parent) for one in self._names[parent][field_id])
                if first := next((one for one in meant if one in names), None):
                    self._own[field_id] = parent, first
            if field_id not in self._own or (name := self._own[field_id][1]) not in names:
                continue
            field = by_id.get(field_id)
            if name not in found or (parent == TOP and name not in BY_NAME):
                found.setdefault(name, []).extend([field] if field else [])
            elif field and field.name == name and not found[name]:
                found[name].append(field)
                self._own |= {
                    at: (parent, "") for at, own in self._own.items() if at > field_id and own == (parent, name)
                }
        return found

    def note(self, field_id: int, parent: int, name: str) -> None:
        self._own[field_id] = parent, name

    def has_had_column(self, name: str) -> bool:
        return any(name in had for had in self._names[TOP].values())

    def stopped(self) -> set[str]:
        """The entities, and the breaking versions, that have had columns and have none left."""
        live, is_live = {one.field_id for one in self._columns}, defaultdict[str, bool](bool)
        for field_id in self._names[TOP]:
            for group in groups_of(self._name_of(field_id, TOP)):
                is_live[group] |= field_id in live
        return {group for group, has_column in is_live.items() if not has_column}

    def dropped(self) -> dict[EntityPath, int]:
        """The fields that were dropped from any of their entity's columns, and have not been added since."""
        nameless, newest = {at for at, (_, name) in self._own.items() if not name}, dict[EntityPath, int]()
        dropped = dict(self._stored.dropped)
        for column in self._columns:
            for path, field_id, is_live in self._below(column, (entity_of(self._name_of(column.field_id, TOP)),)):
                found = newest if is_live else dropped
                found[path] = max(field_id, found.get(path, 0))
        return {path: at for path, at in dropped.items() if at > newest.get(path, 0) and at not in nameless}

    def ever_dropped(self) -> set[EntityPath]:
        """The columns and their fields that some files may lack, even if they have been added again."""
        live, paths = {one.field_id: one for one in self._columns}, set(self._stored.dropped)
        for field_id in self._names[TOP]:
            path = (self._name_of(field_id, TOP),)
            if field_id in live:
                paths.update(below for below, _, is_live in self._below(live[field_id], path) if not is_live)
            else:
                paths.add(path)
        return paths

    def lost(self, older: NestedField, newer: NestedField) -> list[str]:
        """The paths that were dropped from the older of an entity's columns, and that the newer has."""
        had = list(self._below(older, ()))
        gone = {path for path, _, _ in had} - {path for path, _, is_live in had if is_live}
        return sorted({".".join(path) for path, _, is_live in self._below(newer, ()) if is_live and path in gone})

    def news(self, dropped: dict[EntityPath, int]) -> OwnNames | None:
        """What the table's property must become, or None if it is up to date."""
        return names if (names := OwnNames(self._own, dropped)) != self._stored else None

    def _note_unchanged_names(self, field_id: int, parent: int) -> None:
        if len(had := self._names[parent][field_id]) == 1:
            self.note(field_id, parent, had[0])
        for child in self._names[field_id]:
            self._note_unchanged_names(child, field_id)

    def _meant_by(self, name: str, parent: int) -> str:
        """A user may add a field again under a name that we had made up for it."""
        if RECOVERED not in name:
            return name
        made = (self._own[at][1] for at, had in self._names[parent].items() if at in self._own and name in had)
        return next((own for own in made if name.startswith(own + RECOVERED)), name)

    def _below(self, field: NestedField, path: EntityPath) -> Iterator[tuple[EntityPath, int, bool]]:
        if isinstance(kind := field.field_type, ListType):
            yield from self._below(kind.element_field, path)
        elif isinstance(kind, StructType):
            live = {one.field_id: one for one in kind.fields}
            for field_id in self._names[field.field_id]:
                yield (own := (*path, self._name_of(field_id, field.field_id))), field_id, field_id in live
                if field_id in live:
                    yield from self._below(live[field_id], own)

    def _name_of(self, field_id: int, parent: int) -> str:
        return self._own[field_id][1] if field_id in self._own else self._names[parent][field_id][0]


def entity_of(column: str) -> str:
    return _BREAKING_VERSION.sub("", column)


def groups_of(column: str) -> set[str]:
    return {entity_of(column), _BREAKING_VERSION.sub(r"\1", column)}


def present_columns(metadata: TableMetadata, names: Collection[str]) -> dict[str, NestedField]:
    found = Holders(metadata).of(names, TOP, metadata.schema().fields)
    return {name: live[0] for name, live in found.items() if live}
