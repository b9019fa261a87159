"""A bad row's messages as sentences, each with the data that it is about."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from snowbridge_py.snowplow.entities import check_depth, decode_exactly
from snowbridge_py.snowplow.failure_records import IN_BASE64
from snowbridge_py.workbench.dev.sent import PlacedEntity

# An expectation has this ending when a request has passed one of the limits of `enrich`.
_OF_A_REQUEST = f"; {IN_BASE64}"
_LIST_OF_ENTITIES = "iglu:com.snowplowanalytics.snowplow/contexts/"
_NO_ENTITY = "INVALID_DATA_PAYLOAD"


class Reason(NamedTuple):
    """The terminal shows only the sentence, so the value stands apart."""

    sentence: str
    value: str | None = None  # The value is JSON, in which a number differs from its digits in a text.


class Flaw(NamedTuple):
    """All that is wrong with one piece of data, which is usually an entity."""

    reasons: list[Reason]
    data: bytes | None = None
    entity: PlacedEntity | None = None


def faults_in(bad_row: bytes, invalid: Sequence[bytes], entities: Sequence[PlacedEntity]) -> list[Flaw]:
    """`invalid` has the JSON that each of the row's messages is about, and `entities` are the event's as sent."""
    failure = msgspec.json.decode(bad_row)["data"]["failure"]
    if "messages" not in failure:
        return [Flaw([Reason(sentence) for sentence in _of_a_whole_request(failure)])]
    alike: dict[tuple[str, bytes], list[PlacedEntity]] = {}
    for one in entities:
        alike.setdefault(one.entity.identity(), []).append(one)
    faults = []
    for at, message in enumerate(failure["messages"]):
        data = invalid[at] if at < len(invalid) else b"null"
        twins = alike.get((message.get("schemaKey") or "", data))
        entity = twins.pop(0) if twins else None
        start = f"{entity.name} {entity.place}: " if entity and entity.place else ""
        pairs = zip(sentences := _sentences(message), _values(message, data) or [None] * len(sentences), strict=True)
        reasons = [Reason(start + sentence, value) for sentence, value in pairs]
        faults.append(Flaw(reasons, data if entity else _readable(data), entity))
    return faults


def _readable(json: bytes) -> bytes | None:
    """A parameter whose entities cannot be told apart comes whole, as a text. Its JSON reads better without escapes."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(text := decode_exactly(json), str):
            check_depth(inner := text.encode())
            decode_exactly(inner)
            return inner
    return None if json == b"null" else json


def _values(message: dict[str, Any], json: bytes) -> list[str | None]:
    """Returns a value for each of the message's sentences, or nothing if it names no value."""
    if "enrichment" in message:
        value = message["message"].get("value")
        return [] if value is None else [msgspec.json.encode(value).decode()]
    if "json" in message:
        value = message["json"] if message["error"] == _NO_ENTITY else message["json"]["schema"]
        return [msgspec.json.encode(value).decode()]
    if not (isinstance(message.get("error"), dict) and (reports := message["error"].get("dataReports"))):
        return []
    data = decode_exactly(json)
    # The path of a column is its bare name, and that of a field starts with `$`.
    paths = [one["path"][1:] if one["path"].startswith("$") else f".{one['path']}" for one in reports]
    return [_json_at(data, path) if path else None for path in paths]


def _json_at(value: Any, path: str) -> str | None:
    """A key may hold dots and brackets, so the path cannot be split. Each key that starts it is tried."""
    if not path:
        return msgspec.json.encode(value).decode()
    if isinstance(value, dict):
        steps = {f".{key}": item for key, item in value.items()}
    else:
        steps = {f"[{at}]": item for at, item in enumerate(value if isinstance(value, list) else ())}
    found = (_json_at(item, path.removeprefix(step)) for step, item in steps.items() if path.startswith(step))
    return next(filter(None, found), None)


def _of_a_whole_request(failure: dict[str, Any]) -> list[str]:
    if "message" in failure:
        said = failure["message"]
        return [f"The request cannot be read: {said.get('error') or 'its {payloadField} is wrong'.format(**said)}."]
    if (expectation := failure.get("expectation", "")).endswith(_OF_A_REQUEST):
        return [f"{expectation.removesuffix(_OF_A_REQUEST)}. This stands for the whole request."]
    if "actualSizeBytes" in failure:
        size, limit = failure["actualSizeBytes"], failure["maximumAllowedSizeBytes"]
        return [f"It is too large: {size:,} bytes, where the limit is {limit:,}."]
    return list(failure["errors"][:1])


def _sentences(message: dict[str, Any]) -> list[str]:
    if "enrichment" in message:
        who = f"The enrichment {message['enrichment']['identifier']}" if message["enrichment"] else "Enrichment"
        said = message["message"]
        return [f"{who} failed. {_sentences(said)[0]}" if "field" in said else f"{who} failed: {said['error']}"]
    if "expectedMapping" in message:
        return [f'The type "{message["actual"]}" is not one of {", ".join(message["expectedMapping"])}.']
    if "expectation" in message:
        return [f"There is a problem with {message['field']}: {message['expectation']}."]
    if "field" in message:
        return [f"The {message['field']} is not valid JSON: {message['error'].removeprefix('invalid json: ')}."]
    if "json" in message:
        if message["error"] == _NO_ENTITY:
            return ['Each entity, and the wrapper around the entities, must be an object with "schema" and "data".']
        return ["A schema's URI must look like iglu:com.acme/product/jsonschema/1-0-0."]
    if "schemaCriterion" in message:
        return ["The wrapper has the schema {schemaKey}, and must have {schemaCriterion}.".format(**message)]
    return _of_a_schema(message["schemaKey"], message["error"])


def _of_a_schema(uri: str, verdict: dict[str, Any]) -> list[str]:
    if "lookupHistory" in verdict:
        said = [error["message"] for one in verdict["lookupHistory"] for error in one["errors"] if "message" in error]
        if said:
            return [f"The schema {uri} cannot be used: {said[0]}."]
        return [f"The schema {uri} was not found. Put it at {uri.removeprefix('iglu:')} in your schemas folder."]
    if "schemaIssues" in verdict:
        return [
            f"The schema {uri} has a mistake at {one['path']}: {one['message']}." for one in verdict["schemaIssues"]
        ]
    return [_of_a_rule(uri, report) for report in verdict["dataReports"]]


def _of_a_rule(uri: str, report: dict[str, Any]) -> str:
    path, keyword = report["path"], report["keyword"]
    detail = report["message"].partition(": ")[2]
    if keyword.startswith("atomic_field"):
        return f"The {'parameter' if keyword.endswith('parse_error') else 'column'} {path} {detail}."
    subject = "The data" if path == "$" else f"The field {path.removeprefix('$').removeprefix('.')}"
    if uri.startswith(_LIST_OF_ENTITIES) and (item := re.fullmatch(r"\$\[([0-9]+)]", path)):
        subject = f"Entity {int(item[1]) + 1}"
    return f'{subject} breaks the rule "{keyword}" of {uri}: {detail}.'
