"""Finds a field's columns in a lake. A column's name does not show where the parts of its schema's name end."""

import re
from collections.abc import Sequence

from snowbridge_py.plugin import FatalError, Field
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.snowplow.iglu.path_checks import schemas_of
from snowbridge_py.snowplow.warehouse.names import column_name
from snowbridge_py.snowplow.warehouse.stored_fields import path_in_schema

_ENTITY_COLUMN = re.compile(r"(?:contexts|unstruct_event)_(.+?)_\d+(?:_recovered_\w+)?")


class FieldColumns:
    """The schemas tell `com.acme/account` with `owner.id` from `com.acme/account_owner` with `id`."""

    def __init__(self, fields: Sequence[Field] = (), catalog: Catalog | None = None) -> None:
        """Raises FatalError."""
        self._schemas: dict[Field, set[str]] = {}
        self._listed = set(map(_stem, catalog.listed)) if catalog else set()
        for field in fields:
            if catalog and not field.column:
                uris = (one.uri.removeprefix("iglu:") for one in schemas_of(field, catalog))
                self._schemas[field] = {uri.rsplit("/", 2)[0] for uri in uris}
                if catalog.outage and not self._schemas[field]:
                    raise FatalError(f"the columns of {field.name} are not known, since {catalog.outage}")

    def paths_in(self, column: str, field: Field) -> list[str]:
        """Each leads from the column to the field."""
        if field.column:
            return [""] if column == field.column.name else []
        if not (entity := _ENTITY_COLUMN.fullmatch(column)):
            return []
        if schemas := self._schemas.get(field):
            return [path_in_schema(field, one) or "" for one in schemas if _stem(one) == entity[1]]
        if entity[1] in self._listed:
            return []
        # A lake can outlive a schema, and then only the letters of its name are left.
        keys, schema = field.name.split("."), _letters(entity[1])
        return [".".join(keys[at:]) for at in range(1, len(keys) + 1) if _letters("".join(keys[:at])) == schema]


def _stem(schema: str) -> str:
    """What the names of all columns of `vendor/name` share."""
    vendor, name = schema.split("/")
    return column_name(vendor, name, 1, is_context=True).removeprefix("contexts_").removesuffix("_1")


def _letters(name: str) -> str:
    return re.sub("[_-]", "", name).lower()
