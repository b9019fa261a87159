"""A bad row's messages, as sentences."""

from typing import Any

import msgspec

from snowbridge_py.snowplow.failure_records import IN_BASE64

# An expectation has this ending when a request has passed one of the limits of `enrich`.
_OF_A_REQUEST = f"; {IN_BASE64}"


def reasons_in(bad_row: bytes) -> list[str]:
    failure = msgspec.json.decode(bad_row)["data"]["failure"]
    if "messages" in failure:
        return [sentence for message in failure["messages"] for sentence in _sentences(message)]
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
        if message["error"] == "INVALID_DATA_PAYLOAD":
            return ['An entity must be an object with "schema" and "data".']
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
    return f'{subject} breaks the rule "{keyword}" of {uri}: {detail}.'
