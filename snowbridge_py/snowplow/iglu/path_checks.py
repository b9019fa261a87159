"""Finds a rule whose path is misspelt. It would match nothing, and so let every value out."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from snowbridge_py.snowplow.fields import Field, path_inside
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.snowplow.iglu.paths import Fit, Shape
from snowbridge_py.snowplow.schemas import parse_schema, uri_problem
from snowbridge_py.support.settings import ConfigError, ConfigWarning
from snowbridge_py.support.spelling import did_you_mean

# A schema's name that is this close to a known one is taken for a slip of the hand.
_MOST_WRONG_LETTERS = 2


class Doubt(NamedTuple):
    text: str
    is_certain: bool


class Covered(NamedTuple):
    """A version of a schema that a field names, and the field's path inside it."""

    uri: str
    schema: Any
    path: str


def schemas_of(field: Field, catalog: Catalog) -> Iterator[Covered]:
    for name, path in _paths_by_schema(field, catalog).items():
        yield from (Covered(uri, schema, path) for uri, schema in catalog.versions(name).items())


def search_past_gaps(field: Field, catalog: Catalog) -> None:
    names = _paths_by_schema(field, catalog)
    # The time may not suffice for every reading of the name, and a vendor seldom has only one word.
    catalog.search_past_gaps(list(filter(catalog.versions, names)) or sorted(names, key=lambda name: "." not in name))


def mistakes_in_path(field: Field, catalog: Catalog | None, *place: str, may_refuse: bool) -> Iterator[ConfigError]:
    if not (catalog and (doubt := doubt_about_field(field, catalog))):
        return
    if may_refuse and doubt.is_certain:
        search_past_gaps(field, catalog)
        doubt = doubt_about_field(field, catalog)
    if doubt:
        kind = ConfigError if doubt.is_certain and may_refuse else ConfigWarning
        yield kind(f"{doubt.text} (a field that is yet to come takes optional = true)", *place)


def doubt_about_field(field: Field, catalog: Catalog) -> Doubt | None:
    if field.column:
        return None
    if paths := {
        Shape(one.schema, str.casefold): (parse_schema(one.uri).dotted_name, one.path)
        for one in schemas_of(field, catalog)
    }:
        return doubt_about_paths(field.name, paths, catalog)
    if catalog.is_complete and (meant := _with_schema_mended(field, catalog)):
        return Doubt(f'{field.name} names no known schema; did you mean "{meant}"?', is_certain=True)
    return doubt_about_paths(field.name, {}, catalog)


def doubt_about_paths(written: str, paths: Mapping[Shape, tuple[str, str]], catalog: Catalog) -> Doubt | None:
    """For each version that the rule covers, `paths` has what stands before the path in a rule, and the path."""
    if (best := max((shape.fit(path) for shape, (_, path) in paths.items()), default=None)) is Fit.DECLARED:
        return None
    if catalog.outage:
        return Doubt(f"{written} was not checked, since {catalog.outage}", is_certain=False)
    if best is None:
        return Doubt(f"{written} names no known schema", is_certain=False) if catalog.is_complete else None
    hint = ""
    for shape, (prefix, path) in paths.items():
        hint = hint or did_you_mean(path, shape.names()).replace('"', f'"{prefix}.', 1)
    if best is Fit.IMPOSSIBLE and catalog.is_complete:
        return Doubt(f"no version of its schema can hold {written}{hint}", is_certain=True)
    return Doubt(f"{written} is not among the properties that its schema names{hint}", is_certain=False)


def _paths_by_schema(field: Field, catalog: Catalog) -> dict[str, str]:
    return {
        name: path
        for name in dict.fromkeys([*catalog.listed, *_readings(field.name)])
        if (path := path_inside(parse_schema(f"iglu:{name}/jsonschema/1-0-0"), field.folded_name)) is not None
    }


def _readings(name: str) -> Iterator[str]:
    """Each `vendor/name` that a field's name may start with."""
    parts = name.split(".")
    for words in [parts, parts[0].split("_")]:
        for at in range(1, len(words)):
            reading = f"{'.'.join(words[:at])}/{words[at] if words is parts else '_'.join(words[at:])}"
            if not uri_problem(f"iglu:{reading}/jsonschema/1-0-0"):
                yield from {reading, reading.lower()}


def _with_schema_mended(field: Field, catalog: Catalog) -> str | None:
    parts = field.name.split(".")
    for name, schema in catalog.listed.items():
        for right in (schema.dotted_name, schema.joined_name):
            length = right.count(".") + 1
            written, path = ".".join(parts[:length]).lower(), ".".join(parts[length:])
            if _is_a_slip(written, right.lower()) and any(
                Shape(one, str.casefold).fit(path) is Fit.DECLARED for one in catalog.versions(name).values()
            ):
                return ".".join(filter(None, [right, path]))
    return None


def _is_a_slip(written: str, right: str) -> bool:
    if abs(len(written) - len(right)) > _MOST_WRONG_LETTERS:
        return False
    same = sum(block.size for block in SequenceMatcher(None, written, right).get_matching_blocks())
    return max(len(written), len(right)) - same <= _MOST_WRONG_LETTERS
