"""One schema, compiled. Its verdicts are in the shapes that bad rows use."""

from itertools import islice
from typing import Any

import jsonschema_rs

from snowbridge_py.snowplow.requests import UUID

Problem = dict[str, Any]

_MOST_REPORTS = 20
_LONGEST_TEXT = 1000


def report(path: str, keyword: str, message: str, targets: list[str] | None = None) -> dict[str, Any]:
    return {"message": f"{path}: {message}"[:_LONGEST_TEXT], "path": path, "keyword": keyword, "targets": targets or []}


def invalid(reports: list[dict[str, Any]]) -> Problem:
    return {"error": "ValidationError", "dataReports": reports}


def broken(path: str, message: str) -> Problem:
    return {"error": "ValidationError", "schemaIssues": [{"path": path, "message": message[:_LONGEST_TEXT]}]}


class Validator:
    """Draft 4, whatever `$schema` says. Raises ValueError, with a Problem as its argument, for a bad schema."""

    def __init__(self, schema: Any) -> None:
        if not isinstance(schema, dict):
            raise ValueError(broken("$", "the schema is not an object"))
        try:
            self._compiled = jsonschema_rs.Draft4Validator(
                _self_contained({key: value for key, value in schema.items() if key not in ("$schema", "id")}),
                validate_formats=True,
                formats={"uuid": lambda text: UUID.fullmatch(text) is not None},
                retriever=_refuse,
                mask="the value",
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            place = _path(getattr(error, "instance_path", []))
            raise ValueError(broken(place, getattr(error, "message", str(error)))) from None

    def problem(self, data: Any) -> Problem | None:
        if self._compiled.is_valid(data):
            return None
        return invalid(list(map(_report, islice(self._compiled.iter_errors(data), _MOST_REPORTS))))


def _self_contained(schema: Any) -> Any:
    """A reference to another document accepts anything, as in Enrich."""
    if isinstance(schema, list):
        return list(map(_self_contained, schema))
    if not isinstance(schema, dict):
        return schema
    if isinstance(reference := schema.get("$ref"), str) and not reference.startswith("#"):
        return {}
    return {key: _self_contained(value) for key, value in schema.items()}


def _refuse(uri: str) -> Any:
    raise ValueError("no other document is fetched")


def _report(error: jsonschema_rs.ValidationError) -> dict[str, Any]:
    values = [
        item for value in error.kind.as_dict().values() for item in (value if isinstance(value, list) else [value])
    ]
    targets = [str(value)[:_LONGEST_TEXT] for value in values[:_MOST_REPORTS] if isinstance(value, str | int | float)]
    return report(_path(error.instance_path), error.kind.name, error.message, targets)


def _path(steps: list[str | int]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
