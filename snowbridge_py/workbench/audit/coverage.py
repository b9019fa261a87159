"""Which of a way's masking rules covers a field of the output."""

import contextlib
import re
from collections.abc import Iterable, Iterator

from snowbridge_py.plan.model import Step
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plugin import Field, MaskedField
from snowbridge_py.privacy.key_names import verdict_on
from snowbridge_py.snowplow.fields import path_inside
from snowbridge_py.snowplow.schemas import Schema, parse_schema
from snowbridge_py.support.memo import memoized
from snowbridge_py.workbench.audit.looks import ANONYMISED_IP, DIGEST

_RESULT = re.compile(f"{DIGEST}|{ANONYMISED_IP}")
_MOST_PARTS_IN_A_SCHEMAS_NAME = 12
_FINER_THAN_A_KILOMETRE = re.compile(r"\.[0-9]{2}0*[1-9]")


class Coverage:
    def __init__(self, steps: Iterable[Step]) -> None:
        self._masks = Protection(steps).masks
        self._masks_of = memoized(4096)(lambda name: [mask for mask in self._masks if _holds(mask.field, name)])

    def __bool__(self) -> bool:
        return bool(self._masks)

    def covers(self, name: str, text: str) -> bool:
        return bool(masks := self._masks_of(name)) and any(_has_masked(mask, name, text) for mask in masks)


def _has_masked(mask: MaskedField, name: str, text: str) -> bool:
    """A rule with limits, such as one schema version, may have passed the value by, so its work must show."""
    if mask.strategy == "round":
        # Rounding leaves a postcode as it is.
        verdict = verdict_on(name, text)
        return not _FINER_THAN_A_KILOMETRE.search(text) and not (verdict and verdict.strategy not in ("round", ""))
    return not mask.limits or bool(_RESULT.fullmatch(text))


def _holds(field: Field, name: str) -> bool:
    """Only a spelling that the rule itself would match counts."""
    if field.column:
        return name == field.column.name
    for schema, path in _readings(name):
        inside = path_inside(schema, field.folded_name)
        if inside is not None and (not inside or f"{path.casefold()}.".startswith(f"{inside}.")):
            return True
    return False


def _readings(name: str) -> Iterator[tuple[Schema, str]]:
    """Nothing says where the schema's name ends, so every place is tried."""
    parts = name.split(".", _MOST_PARTS_IN_A_SCHEMAS_NAME)
    for at in range(1, len(parts)):
        with contextlib.suppress(ValueError):
            yield parse_schema(f"iglu:{'.'.join(parts[:at])}/{parts[at]}/jsonschema/1-0-0"), ".".join(parts[at + 1 :])
