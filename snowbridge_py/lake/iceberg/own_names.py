"""A table property that says which of our names each field holds the values of, and what users have dropped.

Old schemas expire, and engines rewrite the name mapping when a user renames a field, so neither can be relied on.
"""

import json
from typing import NamedTuple

from pyiceberg.table.metadata import TableMetadata

from snowbridge_py import PRODUCT
from snowbridge_py.plugin import FatalError

OWN_NAMES = f"{PRODUCT}.field-names"
_VERSION = 1

# An entity's usual column, and our names of the fields that lead down from it. A list adds no name.
EntityPath = tuple[str, ...]


class OwnNames(NamedTuple):
    # A field's parent's id and our name for it, by its id. The name is empty if an older field has taken it back.
    fields: dict[int, tuple[int, str]]
    # The id of the field that was last dropped at each path.
    dropped: dict[EntityPath, int]

    def as_property(self) -> str:
        fields = [(field_id, *name) for field_id, name in sorted(self.fields.items())]
        dropped = sorted((field_id, *path) for path, field_id in self.dropped.items())
        return json.dumps({"version": _VERSION, "fields": fields, "dropped": dropped}, separators=(",", ":"))


def own_names_of(metadata: TableMetadata) -> OwnNames:
    if OWN_NAMES not in metadata.properties:
        return OwnNames({}, {})
    try:
        stored = json.loads(metadata.properties[OWN_NAMES])
        if (version := stored["version"]) > _VERSION:
            raise FatalError(f"the table's property {OWN_NAMES} has version {version}; upgrade snowbridge-py")
        return OwnNames(
            {field_id: (parent, name) for field_id, parent, name in stored["fields"]},
            {tuple(path): field_id for field_id, *path in stored["dropped"]},
        )
    except (ValueError, TypeError, KeyError):
        raise FatalError(f"the table's property {OWN_NAMES} is damaged; restore it from older metadata") from None
