"""The line of an event that failed: what is valid of it, with a `failure` entity for each error."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, CONTEXTS
from snowbridge_py.snowplow.entities import Entity, make_entity, wrap_entities
from snowbridge_py.snowplow.event import Event, Masked
from snowbridge_py.snowplow.fields import Field
from snowbridge_py.snowplow.iglu.resolver import Resolver
from snowbridge_py.snowplow.masking import REDACTED
from snowbridge_py.snowplow.schemas import uri_problem

from .conversions import iso_time
from .draft import Draft, Fault, Problem
from .tracker_json import SNOWPLOW

_SCHEMA = f"{SNOWPLOW}/failure/jsonschema/1-0-0"
# The reports of other keywords may list keys that the sender chose.
_QUOTE_ONLY_THE_SCHEMA = re.compile(r"(min|max)\w+|required|type|enum|format|pattern|multipleOf|atomic_field_\w+")
# A name, or a bracket that is no array's index and so is part of a key.
_NAME_IN_PATH = re.compile(r"\.([^.\[]*)|\[(?![0-9]{1,4}\](?:[.\[]|$))")


def remove_invalid(event: Draft, valid: dict[str, list[Entity]], too_long: list[str]) -> Event:
    """Returns an event that holds all that was removed, now or in the first phase."""
    entities = event.unsorted + [entity for column in valid for entity in event.entities[column]]
    texts = [""] * len(COLUMNS)
    texts[CONTEXTS.index] = wrap_entities(CONTEXTS, [one for one in entities if not uri_problem(one.schema)])
    event.entities |= valid
    for name in too_long:
        texts[BY_NAME[name].index], event[name] = event[name], ""
    return Event(texts)


def lost(fields: Sequence[Field], removed: Event, event: Draft) -> list[Masked]:
    """The values of these fields that no later step can see, as if they were redacted. Raises BadEventError."""
    found = [(field, values) for field in fields if (values := set(field.texts(removed)))]
    if not found:
        return []
    kept = Event(event.all_texts())
    return [
        Masked(value, REDACTED, field.name)
        for field, values in found
        for value in sorted(values.difference(field.texts(kept)))
    ]


def failure_entities(event: Draft, resolver: Resolver, *, with_values: bool) -> list[Entity]:
    common = {"timestamp": iso_time(event.request.etl_ms), "componentName": PRODUCT, "componentVersion": __version__}
    entities = []
    for fault in [*event.early_violations, *reversed(event.failures), *event.late_violations]:
        failure = _of_enrichment(fault.problem) if "enrichment" in fault.problem else _of_violation(fault)
        entities.append(make_entity(_SCHEMA, (failure if with_values else _without_values(failure, resolver)) | common))
    return entities


def _failure(kind: str, errors: list[dict[str, Any]], schema: str | None, data: Any) -> dict[str, Any]:
    return {"failureType": kind, "errors": errors, "schema": schema, "data": data}


def _of_enrichment(problem: Problem) -> dict[str, Any]:
    enrichment, message = problem["enrichment"] or {}, problem["message"]
    kind = ": ".join(filter(None, ["EnrichmentError", enrichment.get("identifier")]))
    if "field" not in message:
        return _failure(kind, [{"message": message["error"]}], enrichment.get("schemaKey"), None)
    error = {"message": message["expectation"], "source": message["field"]}
    return _failure(kind, [error], enrichment.get("schemaKey"), {message["field"]: message["value"]})


def _of_violation(fault: Fault) -> dict[str, Any]:
    problem, source = fault.problem, {"source": fault.source}
    is_object = isinstance(fault.data, dict) or (isinstance(fault.data, msgspec.Raw) and bytes(fault.data)[:1] == b"{")
    data, schema = fault.data if is_object else {fault.source: fault.data}, problem.get("schemaKey")
    if "schemaCriterion" in problem:
        error = {"message": "the wrapper has the wrong schema", "criterion": problem["schemaCriterion"]}
        return _failure("CriterionMismatch", [error | source], schema, data)
    if not schema:
        return _failure(
            "NotIglu" if "json" in problem else "NotJSON", [{"message": problem["error"]} | source], None, data
        )
    verdict = problem["error"]
    errors = verdict.get("dataReports") or verdict.get("schemaIssues")
    errors = errors or [{"message": f"no repository has {schema}", "lookupHistory": verdict["lookupHistory"]}]
    return _failure(verdict["error"], [error | source for error in errors], schema, data)


def _without_values(failure: dict[str, Any], resolver: Resolver) -> dict[str, Any]:
    errors = [_report_without_values(error, failure["schema"], resolver) for error in failure["errors"]]
    return failure | {"data": None, "errors": errors}


def _report_without_values(error: dict[str, Any], schema: str, resolver: Resolver) -> dict[str, Any]:
    if "keyword" not in error:
        return error
    # A key that the schema does not name is data, such as a user's name. The path ends before it.
    path = error["path"]
    chosen = (name for name in _NAME_IN_PATH.finditer(path) if not (name[1] and resolver.declares(schema, name[1])))
    path = path[: next((name.start() for name in chosen), None)]
    targets = error["targets"] if _QUOTE_ONLY_THE_SCHEMA.fullmatch(error["keyword"]) else []
    return error | {"message": f"{path}: breaks the rule {error['keyword']}", "path": path, "targets": targets}
