"""A table property that says which of our names each field holds the values of.

Old schemas expire, and engines rewrite the name mapping when a user renames a field, so neither can be relied on.
"""

import json

from pyiceberg.table.metadata import TableMetadata

from snowbridge_py import PRODUCT
from snowbridge_py.plugin import FatalError

OWN_NAMES = f"{PRODUCT}.field-names"
_VERSION = 1

# A field's parent's id and our name for it, by its id. An entry is never changed or removed.
OwnNames = dict[int, tuple[int, str]]


def own_names_of(metadata: TableMetadata) -> OwnNames:
    if OWN_NAMES not in metadata.properties:
        return {}
    try:
        stored = json.loads(metadata.properties[OWN_NAMES])
        if (version := stored["version"]) > _VERSION:
            raise FatalError(f"the table's property {OWN_NAMES} has version {version}; upgrade snowbridge-py")
        return {field_id: (parent, name) for field_id, parent, name in stored["fields"]}
    except (ValueError, TypeError, KeyError):
        raise FatalError(f"the table's property {OWN_NAMES} is damaged; restore it from older metadata") from None


def as_property(names: OwnNames) -> str:
    fields = [(field_id, *name) for field_id, name in sorted(names.items())]
    return json.dumps({"version": _VERSION, "fields": fields}, separators=(",", ":"))
