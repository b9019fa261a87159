"""Enrich's `process(event, params, headers)`, for both `jsEnrichment` and `enrich`."""

import base64
import json
from typing import Any

import msgspec

from snowbridge_py.compat.hocon import convert
from snowbridge_py.plugin import BadEventError
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS
from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import CONTEXTS_WRAPPER, UNSTRUCT_WRAPPER, Entity
from snowbridge_py.snowplow.schemas import URI

from .runtime import Runtime, Script

RUN_FAILED = "error running JavaScript function [process]"
BAD_OUTPUT = "failed to validate JavaScript enrichment output"

# Columns whose setters are stricter than their type.
_SPECIAL_KINDS = {"event_id": "uuid", "geo_latitude": "coordinate", "geo_longitude": "coordinate"}
_OPTIONS = {
    "columns": [(name, column.index, _SPECIAL_KINDS.get(name, column.type)) for name, column in BY_NAME.items()],
    "runFailed": RUN_FAILED,
    "badOutput": BAD_OUTPUT,
    "uriPattern": URI.pattern,
    "wrappers": {
        "contexts": CONTEXTS_WRAPPER,
        "derived_contexts": CONTEXTS_WRAPPER,
        "unstruct_event": UNSTRUCT_WRAPPER,
    },
}


class Returned(msgspec.Struct, gc=False):
    failure: tuple[str, str, str] | None = None
    dropped: bool = False
    changes: dict[int, str] = {}
    entities: list[Entity] = []
    erase: bool = False


class _ScriptParameters(msgspec.Struct):
    script: str
    config: dict[str, Any] = {}


_decode = msgspec.json.Decoder(Returned).decode


def make_runtime(script: Script, params: dict[str, Any], seconds: int, *, with_headers: bool = False) -> Runtime:
    """A line for it is an event's TSV. `with_headers`, one more column holds the request's headers as JSON."""
    options = _OPTIONS | {"params": json.dumps(params), "headersColumn": len(COLUMNS) if with_headers else None}
    parts = ["input", "digests", "long_numbers", "java_codecs", "java", "enrichment_columns", "enrichment_step"]
    return Runtime(parts, options, script, _wrap, seconds)


def _wrap(script: str) -> str:
    # A comment comes first, so that the script's own "use strict" still counts.
    return f'//\n{script}\n;typeof process === "function" ? process : undefined'


def decode_returned(result: bytes) -> Returned:
    try:
        return _decode(result)
    except msgspec.DecodeError:
        raise BadEventError("a string holds a lone surrogate") from None


def file_script(file: EnrichmentFile) -> tuple[Script, dict[str, Any]]:
    """The script and its `params`. Raises ValueError."""
    if file.name != "javascript_script_config" or not file.version.startswith("1-"):
        raise ValueError(f"{file} does not have the schema javascript_script_config")
    given = convert(file.data.get("parameters"), _ScriptParameters, f"{file}, parameters")
    encoded = "".join(given.script.split()).rstrip("=")
    try:
        text = base64.b64decode(encoded + "=" * (-len(encoded) % 4), b"-_", validate=True).decode("utf-8-sig")
    except ValueError:
        raise ValueError(f"the script in {file} is not base64 of UTF-8 text") from None
    return Script(file.path, "enrichment_path", text if file.enabled else "function process() {}"), given.config
