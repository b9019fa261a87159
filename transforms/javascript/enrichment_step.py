from collections.abc import Iterable
from typing import Any

import msgspec

from snowbridge_py.monitoring.logs import log
from snowbridge_py.plugin import (
    FILTERED,
    BadEventError,
    ConfigError,
    ConfigWarning,
    Failure,
    Message,
    StepOutcome,
    option,
)
from snowbridge_py.snowplow.columns import BY_NAME, COLUMNS, DERIVED_CONTEXTS
from snowbridge_py.snowplow.entities import CONTEXTS_WRAPPER, UNSTRUCT_WRAPPER, Entity, wrap_entities
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.schemas import URI

from .enrichment_file import EnrichmentFile
from .runtime import Runtime, Script
from .script_step import ScriptSettings, ScriptStep

# Columns whose setters are stricter than their type.
_SPECIAL_KINDS = {"event_id": "uuid", "geo_latitude": "coordinate", "geo_longitude": "coordinate"}
_OPTIONS = {
    "columns": [(name, column.index, _SPECIAL_KINDS.get(name, column.type)) for name, column in BY_NAME.items()],
    "uriPattern": URI.pattern,
    "wrappers": {
        "contexts": CONTEXTS_WRAPPER,
        "derived_contexts": CONTEXTS_WRAPPER,
        "unstruct_event": UNSTRUCT_WRAPPER,
    },
}


class JsEnrichmentSettings(ScriptSettings):
    enrichment_path: EnrichmentFile | None = option("Instead: Enrich's `javascript_script_config` file.", default=None)
    params: dict[str, Any] | None = option(
        "The second argument of `process`; wins over the file's `config`.", default=None, secret=True
    )

    def check(self) -> Iterable[ConfigError]:
        if self.enrichment_path and not self.enrichment_path.enabled:
            yield ConfigWarning(f"{self.enrichment_path} is not enabled, so its script does not run", "enrichment_path")


class _Result(msgspec.Struct, gc=False):
    failure: tuple[str, str, str] | None = None
    dropped: bool = False
    changes: dict[int, str] = {}
    entities: list[Entity] = []
    erase: bool = False
    ignored_setter: bool = False


_decode_result = msgspec.json.Decoder(_Result).decode


def _wrap(script: str) -> str:
    # A comment comes first, so that the script's own "use strict" still counts.
    return f'//\n{script}\n;typeof process === "function" ? process : undefined'


class JsEnrichment(ScriptStep[JsEnrichmentSettings]):
    """Calls a Snowplow Enrich script's `process(event, params, headers)` for each event, and writes TSV."""

    settings_class = JsEnrichmentSettings
    run_failed = "error running JavaScript function [process]"
    bad_output = "failed to validate JavaScript enrichment output"

    def __init__(self, settings: JsEnrichmentSettings) -> None:
        super().__init__(settings)
        script, file, params = settings.own_script(), settings.enrichment_path, settings.params
        if file and not script:
            script = Script(file.path, "enrichment_path", file.script if file.enabled else "function process() {}")
            params = file.params if params is None else params
        elif file or not script:
            raise ConfigError('set one of "script_path", "script" and "enrichment_path"')
        parts = ["digests", "java", "enrichment_columns", "enrichment_step"]
        self._runtime = Runtime(parts, _OPTIONS | {"params": params or {}}, script, _wrap, settings.timeout_sec)
        self._ignored_setter = False

    def _request(self, message: Message) -> tuple[Message, bytes]:
        event = message.event(split=False)
        return message.carrying(event), event.to_tsv()

    def _outcome(self, message: Message, result: bytes) -> StepOutcome:
        try:
            returned = _decode_result(result)
        except msgspec.DecodeError:
            raise BadEventError("a string holds a lone surrogate") from None
        if returned.failure:
            return Failure.in_step(*returned.failure)
        if returned.dropped:
            return FILTERED
        self._ignored_setter |= returned.ignored_setter
        return message.with_event(_changed(message.event(), returned), "tsv")

    def take_report(self) -> bool | None:
        return self._ignored_setter or None

    def receive_report(self, report: bool) -> None:
        if not self._ignored_setter:
            self._ignored_setter = True
            log.warning("setDerived_contexts does nothing; call eraseDerived_contexts and return the entities")


def _changed(event: Event, returned: _Result) -> Event:
    texts = {index: text for index, text in returned.changes.items() if text != event.text(COLUMNS[index])}
    for index, text in texts.items():
        if 0 < (column := COLUMNS[index]).max_length < len(text.encode("utf-16-le")) // 2:
            raise BadEventError(f"{column.name} is longer than {column.max_length} characters")
    to_check = [COLUMNS[index] for index in texts if COLUMNS[index].holds_json]
    if returned.entities or returned.erase:
        earlier = [] if returned.erase else event.entities(DERIVED_CONTEXTS)
        texts[DERIVED_CONTEXTS.index] = wrap_entities(DERIVED_CONTEXTS, [*returned.entities, *earlier])
    event = event.with_texts(texts) if texts else event
    for column in to_check:
        event.entities(column)
    return event
