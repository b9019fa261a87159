"""One schema, compiled. Its verdicts are in the shapes that bad rows use."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import jsonschema_rs
import msgspec

from snowbridge_py.snowplow.entities import check_depth
from snowbridge_py.snowplow.iglu.patterns import OwnPattern, is_linear
from snowbridge_py.snowplow.requests import UUID

Problem = dict[str, Any]

_MOST_REPORTS = 20
_LONGEST_TEXT = 1000
_LONGEST_TO_EXPLAIN, _DEEPEST_TO_EXPLAIN = 16 * 1024, 5
_VERSION = re.compile(r"[1-9][0-9]{0,8}(-[0-9]{1,9}){2}")
_OWN_PATTERN = "ownPattern"
_BACKTRACKS_FOR_A_KEY = 2000  # in `patternProperties`


def report(
    path: str, keyword: str, message: str, targets: list[str] | None = None, declared_path: str = ""
) -> dict[str, Any]:
    text = f"{declared_path or path}: {message}"[:_LONGEST_TEXT]
    return {"message": text, "path": path, "keyword": keyword, "targets": targets or []}


def invalid(reports: list[dict[str, Any]]) -> Problem:
    return {"error": "ValidationError", "dataReports": reports}


def broken(path: str, message: str) -> Problem:
    return {"error": "ValidationError", "schemaIssues": [{"path": path, "message": message[:_LONGEST_TEXT]}]}


def successor_of(schema: Any, own_version: str) -> str | None:
    """The version that supersedes a schema. Raises ValueError, with a Problem as its argument."""
    version = schema.get("$supersededBy") if isinstance(schema, dict) else None
    if version is None:
        return None
    if not _VERSION.fullmatch(str(version)) or _numbers(version) <= _numbers(own_version):
        raise ValueError(broken("$.$supersededBy", "it must be a higher version"))
    return str(version)


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall("[0-9]+", version)))


class Validator:
    """Draft 4, whatever `$schema` says. Raises ValueError, with a Problem as its argument, for a bad schema."""

    def __init__(self, schema: Any) -> None:
        if not isinstance(schema, dict):
            raise ValueError(broken("$", "the schema is not an object"))
        self.schema = schema
        text, self.property_names = msgspec.json.encode(schema), set(_property_names(schema))
        self._branches, self._refers = b'"anyOf"' in text or b'"oneOf"' in text, b'"$ref"' in text
        try:
            self._compiled = jsonschema_rs.Draft4Validator(
                _adapted({key: value for key, value in schema.items() if key not in ("$schema", "id")}),
                validate_formats=True,
                formats={"uuid": lambda text: UUID.fullmatch(text) is not None},
                keywords={_OWN_PATTERN: OwnPattern},
                pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=_BACKTRACKS_FOR_A_KEY),
                retriever=_refuse,
                mask="the value",
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            place = _path(getattr(error, "instance_path", []))
            message = getattr(error, "message", str(error))
            if place.endswith(".type") and "anyOf" in message:  # The library's words name no choice.
                message = "it must be array, boolean, integer, null, number, object or string, or a list of those"
            raise ValueError(broken(place, message)) from None

    def problem(self, json: msgspec.Raw) -> Problem | None:
        try:
            if self._compiled.is_valid(data := msgspec.json.decode(json)):
                return None
        except ValueError:
            return invalid([report("$", "type", "it holds a number or text that cannot be read")])
        return invalid(
            self._reports(bytes(json), data) or [report("$", "anyOf", "it is invalid, and too large to say why")]
        )

    def _reports(self, json: bytes, data: Any) -> list[dict[str, Any]]:
        """The library gathers every error, of every branch, which can take gigabytes for a small input."""
        try:
            if self._branches and self._refers:
                check_depth(json, _DEEPEST_TO_EXPLAIN)
            if len(json) <= _LONGEST_TO_EXPLAIN:
                errors = islice(self._compiled.iter_errors(data), _MOST_REPORTS)
                return [_report(error, self.property_names) for error in errors]
            if not self._branches:
                self._compiled.validate(data)
        except jsonschema_rs.ValidationError as error:
            return [_report(error, self.property_names)]
        except ValueError:
            pass
        return []


def _property_names(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(properties := schema.get("properties"), dict):
        yield from properties
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _property_names(inner)


def _adapted(schema: Any) -> Any:
    """A reference to another document accepts anything, as in Enrich."""
    if isinstance(schema, list):
        return list(map(_adapted, schema))
    if not isinstance(schema, dict):
        return schema
    if isinstance(reference := schema.get("$ref"), str) and not reference.startswith("#"):
        return {}
    if isinstance(pattern := schema.get("pattern"), str) and not is_linear(pattern):
        schema = {_OWN_PATTERN if key == "pattern" else key: value for key, value in schema.items()}
    return {key: _adapted(value) for key, value in schema.items()}


def _refuse(uri: str) -> Any:
    raise ValueError("no other document is fetched")


def _report(error: jsonschema_rs.ValidationError, declared: set[str]) -> dict[str, Any]:
    values = [
        item for value in error.kind.as_dict().values() for item in (value if isinstance(value, list) else [value])
    ]
    targets = [str(value)[:_LONGEST_TEXT] for value in values[:_MOST_REPORTS] if isinstance(value, str | int | float)]
    keyword = "pattern" if error.schema_path[-1:] == [_OWN_PATTERN] else error.kind.name
    # A key that the schema does not declare is data. Causes are made from the message's path, which leaves it out.
    steps = [step if isinstance(step, int) or step in declared else "*" for step in error.instance_path]
    return report(_path(error.instance_path), keyword, error.message, targets, _path(steps))


def _path(steps: list[str | int]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
