"""What can be seen at the start to make events fail in a typed table."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from snowbridge_py.connectors.tables.settings import ALWAYS_OPTIONS, TableSettings
from snowbridge_py.plugin import ConfigError, ConfigWarning, Effects, Field, MaskedField, RetryLaterError, Surroundings
from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.snowplow.iglu.path_checks import schemas_of
from snowbridge_py.snowplow.iglu.repositories import Repository, find_schema
from snowbridge_py.snowplow.schemas import parse_schema, uri_problem
from snowbridge_py.snowplow.values import number
from snowbridge_py.snowplow.warehouse.casts import CastError, cast_for
from snowbridge_py.snowplow.warehouse.plain_columns import PLAIN_COLUMNS
from snowbridge_py.snowplow.warehouse.types import DecimalType, ListType, Scalar, StructType, Type, type_of

_LeafType = Scalar | DecimalType

_FILLERS: dict[_LeafType, str] = {Scalar.DATE: "1970-01-01", Scalar.TIMESTAMP: "1970-01-01T00:00:00Z"}


class _Misfit(NamedTuple):
    kind: _LeafType
    # The options of a rule that would work.
    advice: str
    is_certain: bool = True


def check_table(settings: TableSettings, surroundings: Surroundings, destination: str) -> Iterator[ConfigError]:
    """`destination` is a name such as "Parquet"."""
    steps, catalog = surroundings.earlier, surroundings.catalog(Effects(repositories=tuple(settings.repositories)))
    if not catalog:
        return
    for at, step in enumerate(steps):
        # Only a rule that names its field is known to reach every value of that field.
        labels = {rule.field: rule.label for rule in step.rules if rule.masks and rule.field}
        for place, mask in enumerate(step.masks):
            misfits = _misfits(mask, settings, catalog) if mask.field in labels else ()
            for field, misfit in misfits:
                later_masks = [*step.masks[place + 1 :], *(one for later in steps[at + 1 :] for one in later.masks)]
                if not (_is_mended(field, misfit, later_masks) or _is_removed(field, later_masks, steps[at + 1 :])):
                    is_certain = misfit.is_certain and not any(later.is_opaque for later in steps[at + 1 :])
                    yield _mistake(labels[mask.field], mask, field, misfit._replace(is_certain=is_certain), destination)
    for name in ALWAYS_OPTIONS:
        for uri in getattr(settings, name):
            if _is_missing(uri, settings, catalog):
                yield ConfigError(f"the schema {uri} cannot be found", name)


def _is_missing(uri: str, settings: TableSettings, catalog: Catalog) -> bool:
    key = uri.removeprefix("iglu:")
    if uri in catalog.versions("/".join(key.split("/")[:2])) or not catalog.is_complete:
        return False
    # The catalog does not see past a gap in a registry's versions.
    try:
        return bool(uri_problem(uri)) or find_schema(list(map(Repository, settings.repositories)), key) is None
    except RetryLaterError:
        return False


def _mistake(label: str, mask: MaskedField, field: Field, misfit: _Misfit, destination: str) -> ConfigError:
    effect = "would fail each event that has" if misfit.is_certain else "may fail events that have"
    can_follow = misfit.kind in _FILLERS and not _is_whole_rule(field, mask)
    where = "After it, give that field a rule with" if can_follow else "Use"
    text = f"the rule {label} {effect} {field.name}, which must be {misfit.kind.value} in {destination}."
    return (ConfigError if misfit.is_certain else ConfigWarning)(f"{text} {where} {misfit.advice}")


def _is_whole_rule(field: Field, mask: MaskedField) -> bool:
    """A rule may join the parts of its schema's name with `_`."""
    return re.sub("[._]", "", field.folded_name) == re.sub("[._]", "", mask.field.folded_name)


def _is_mended(field: Field, misfit: _Misfit, later_masks: Sequence[MaskedField]) -> bool:
    """Whether a later rule writes a fixed text, which is checked in its turn. No text is a number in an entity."""
    is_written_as_text = bool(field.column) or misfit.kind in _FILLERS
    return is_written_as_text and any(one.replacement is not None and one.field.overlaps(field) for one in later_masks)


def _is_removed(field: Field, later_masks: Sequence[MaskedField], later_steps: Sequence[Effects]) -> bool:
    if not field.column and any(one.field.column in JSON_COLUMNS for one in later_masks):
        return True
    return any(
        not any(kept.overlaps(field) or (not field.column and kept.column in JSON_COLUMNS) for kept in step.keeps_only)
        for step in later_steps
        if step.keeps_only is not None
    )


def _misfits(mask: MaskedField, settings: TableSettings, catalog: Catalog) -> Iterator[tuple[Field, _Misfit]]:
    if mask.field.column:
        if misfit := _misfit_in_column(mask):
            yield mask.field, misfit
        return
    by_name = defaultdict[str, list[_Misfit | None]](list)
    for one in schemas_of(mask.field, catalog):
        if not settings.skips(one.uri):
            for name, kind in _leaves(type_of(one.schema), one.path, parse_schema(one.uri).dotted_name):
                by_name[name].append(_misfit_in_entity(mask, kind))
    for name, by_version in by_name.items():
        if misfit := next(filter(None, by_version), None):
            yield Field(name, None, name.casefold()), misfit._replace(is_certain=all(by_version))


def _misfit_in_column(mask: MaskedField) -> _Misfit | None:
    """Only a column that is text in an event and a number in the table can get what does not fit."""
    column = mask.field.column
    if not column or column.type != "string" or mask.strategy in ("remove", "round"):
        return None
    kind = next(one.type for one in PLAIN_COLUMNS if one.position == column.index)
    if kind is Scalar.STRING or _is_a_number(mask.replacement or ""):
        return None
    # The pseudonym of an integer is an integer, and that of a fraction is text.
    return _Misfit(kind, 'strategy = "redact", redact_value = ""', is_certain=mask.strategy != "pseudonymize")


def _misfit_in_entity(mask: MaskedField, kind: _LeafType) -> _Misfit | None:
    if filler := _FILLERS.get(kind):
        try:
            cast_for(kind, "")(mask.replacement or "")
        except CastError:
            return _Misfit(kind, f'strategy = "redact", redact_value = "{filler}"')
    elif kind not in (Scalar.STRING, Scalar.JSON) and mask.strategy == "hash":
        return _Misfit(kind, f'strategy = "{"pseudonymize" if kind in (Scalar.INT32, Scalar.INT64) else "redact"}"')
    return None


def _is_a_number(text: str) -> bool:
    try:
        number(text)
    except ValueError:
        return False
    return True


def _leaves(kind: Type | None, path: str, name: str) -> Iterator[tuple[str, _LeafType]]:
    """The name and the type of each value at or below the path."""
    if isinstance(kind, ListType):
        yield from _leaves(kind.item, path, name)
    elif isinstance(kind, StructType):
        for key, inner in ((field.keys[0], field.type) for field in kind.fields if field.must_fit):
            if not path or f"{path}.".startswith(f"{key.casefold()}."):
                yield from _leaves(inner, path[len(key.casefold()) + 1 :], f"{name}.{key}")
    elif kind and not path:
        yield name, kind
