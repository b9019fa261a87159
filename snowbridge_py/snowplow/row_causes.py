"""The cause of a bad row. A visitor chooses much of a row, so a cause takes only what can be vouched for."""

import re
from typing import Any

import msgspec

from snowbridge_py.snowplow.causes import ENRICH, HIDDEN_NAME, OTHER, Cause
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.support.memo import memoized

_KINDS = (
    "adapter_failures",
    "collector_payload_format_violation",
    "enrichment_failures",
    "schema_violations",
    "size_violation",
    "tracker_protocol_violations",
)
# The wrappers of entities are checked without a look-up, so a visitor could put a long number into their version.
_SCHEMA = re.compile(r"iglu:([\w.-]+)/([\w-]+)/jsonschema/[0-9]{1,3}-[0-9]{1,3}-[0-9]{1,3}", re.ASCII)
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_. -]{0,47}")
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_MOST_WORDS, _MOST_DIGITS, _LONGEST_WORD = 6, 2, 20
_SHORTEST_USER_ID = 3
_INDEX = re.compile(r"\[[0-9]+\]")
_KEY = re.compile(r"(?<=\.)[^.\[]+")
_INPUTS = {"body", "querystring", "contentType", "unstruct", "contexts", *BY_NAME}


class _ParameterInARow(msgspec.Struct):
    name: str
    value: str | None = None


class _RequestInARow(msgspec.Struct):
    parameters: list[_ParameterInARow] | None = None


class _EventInARow(msgspec.Struct):
    app_id: str | None = None


class _PayloadInARow(msgspec.Struct):
    raw: _RequestInARow | None = None
    enriched: _EventInARow | None = None


class _FailureInARow(msgspec.Struct):
    messages: list[dict[str, Any]] = []


class _DataInARow(msgspec.Struct):
    failure: _FailureInARow
    payload: _PayloadInARow | str


class _RowWithACause(msgspec.Struct):
    schema: str
    data: _DataInARow


_decode = msgspec.json.Decoder(_RowWithACause).decode


def cause_of_row(json: bytes) -> Cause:
    """A row with several errors counts under its first."""
    try:
        row = _decode(json)
    except (ValueError, RecursionError):
        return Cause(step=ENRICH, kind=OTHER)
    kind = next((kind for kind in _KINDS if f"/{kind}/" in row.schema), OTHER)
    try:
        details = _details(row.data.failure.messages[0])
    except (LookupError, TypeError, AttributeError):
        details = {}
    return Cause.of(step=ENRICH, kind=kind, app_id=_app_id(row.data.payload), **details)


def unknown_schema_in(json: bytes) -> str:
    """Return the schema that no repository had, if its name is plain words. Show it only to who can read the row."""
    try:
        message = _decode(json).data.failure.messages[0]
        found = _SCHEMA.fullmatch(message["schemaKey"]) if "lookupHistory" in message["error"] else None
    except (ValueError, RecursionError, LookupError, TypeError):
        return ""
    return found[0] if found and all(map(_is_plain_words, found.groups())) else ""


def _details(message: dict[str, Any]) -> dict[str, str]:
    if "enrichment" in message:
        if message["enrichment"]:
            return {"reason": f"the enrichment {message['enrichment']['identifier']} failed"}
        message = message["message"]
    if "schemaCriterion" in message:
        return {"reason": "a wrapper has the wrong schema"}
    if "schemaKey" in message:
        return _of_a_schema(message["schemaKey"], message["error"])
    if "json" in message:
        return {"reason": "an entity is not self-describing JSON"}
    name = message["field"] if message["field"] in _INPUTS else "a field"
    return {"reason": f"{name} is not valid JSON" if "error" in message else f"{name} is missing or not valid"}


def _of_a_schema(uri: str, verdict: dict[str, Any]) -> dict[str, str]:
    if "lookupHistory" in verdict:  # Nobody but the visitor vouches for this schema's name.
        return {"reason": "no repository has the schema"}
    schema = uri if _SCHEMA.fullmatch(uri) else HIDDEN_NAME
    if "schemaIssues" in verdict:
        return {"reason": "the schema itself has a mistake", "schema": schema}
    report = verdict["dataReports"][0]
    # The validator starts its message with the path in which `*` stands for each key that the schema does not declare.
    path, rule = _INDEX.sub("[*]", report["message"].partition(": ")[0]), report["keyword"] or ""
    if rule == "required" and report["targets"]:
        path += f".{report['targets'][0]}"
    return {"schema": schema, "path": _plain_path(path), "rule": rule}


def _plain_path(path: str) -> str:
    """The rows of Enrich, and of our earlier versions, have the visitor's keys in their paths."""
    if not path.startswith("$"):
        return path if path.isidentifier() else ""
    if "@" in path:
        path = path[: path.rfind(".", 0, path.index("@")) + 1] + "*"
    return _KEY.sub(lambda key: key[0] if _is_plain_words(key[0].lstrip("_")) else "*", path)


def _app_id(payload: _PayloadInARow | str) -> str:
    if isinstance(payload, str) or not (payload.enriched and (app_id := payload.enriched.app_id)):
        return ""
    parameters = (payload.raw and payload.raw.parameters) or ()
    users = [one.value.partition("@")[0].lower() for one in parameters if one.name == "uid" and one.value]
    names_its_user = any(len(user) >= _SHORTEST_USER_ID and user in app_id.lower() for user in users)
    return app_id if " " not in app_id and _is_plain_words(app_id) and not names_its_user else HIDDEN_NAME


def _is_plain_words(name: str) -> bool:
    """Whether a name is such as developers choose. Addresses, numbers, UUIDs and tokens are not."""
    return bool(_NAME.fullmatch(name)) and _has_few_words(name)


@memoized(1024)
def _has_few_words(name: str) -> bool:
    words = _WORD.findall(name)
    is_short = len(words) <= _MOST_WORDS and max(map(len, words)) <= _LONGEST_WORD
    return is_short and sum(map(str.isdigit, name)) <= _MOST_DIGITS
