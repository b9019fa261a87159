"""What can be seen at the start to make events fail in Parquet."""

from collections.abc import Iterator, Sequence

from snowbridge_py.plugin import ConfigError, ConfigWarning, Effects, Field
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.snowplow.iglu.path_checks import schemas_of
from snowbridge_py.snowplow.warehouse.plain_columns import PLAIN_COLUMNS
from snowbridge_py.snowplow.warehouse.types import ListType, Scalar, StructType, Type, type_of

from .settings import ArchiveSettings

_TAKE_ANY_TEXT = (Scalar.STRING, Scalar.JSON)


def check_table(settings: ArchiveSettings, steps: Sequence[Effects], catalog: Catalog) -> Iterator[ConfigError]:
    for step in steps:
        for rule in step.rules:
            if rule.masks and rule.field and (problem := _problem(rule.field, settings, catalog)):
                yield ConfigWarning(f"the rule {rule.label} will fail each event that has that field, since {problem}")
    for name in ("always_contexts", "always_unstruct_events"):
        for uri in getattr(settings, name):
            if uri not in catalog.versions("/".join(uri.removeprefix("iglu:").split("/")[:2])) and catalog.is_complete:
                yield ConfigError(f"the schema {uri} cannot be found", name)


def _problem(field: Field, settings: ArchiveSettings, catalog: Catalog) -> str | None:
    if column := field.column:
        if column.type != "string":  # A rule can only empty such a column.
            return None
        kinds: list[Type] = [one.type for one in PLAIN_COLUMNS if one.position == column.index]
    else:
        found = [
            one
            for one in schemas_of(field, catalog)
            if not any(c.pattern.fullmatch(one.uri) for c in settings.skip_schemas)
        ]
        kinds = [kind for one in found for kind in _types_at(type_of(one.schema), one.path)]
    names = [kind.value for kind in kinds if not (kind in _TAKE_ANY_TEXT or isinstance(kind, ListType | StructType))]
    return f"it makes text of what must be {names[0]} in Parquet" if names else None


def _types_at(kind: Type | None, path: str) -> Iterator[Type]:
    """Of the values at or below the path."""
    if isinstance(kind, ListType):
        yield from _types_at(kind.item, path)
    elif isinstance(kind, StructType):
        for field in kind.fields:
            for key in map(str.casefold, field.keys):
                if not path or f"{path}.".startswith(f"{key}."):
                    yield from _types_at(field.type, path[len(key) + 1 :])
    elif kind and not path:
        yield kind
