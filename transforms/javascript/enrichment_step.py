from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from snowbridge_py.plugin import (
    ANY_EVENT,
    FILTERED,
    BadEventError,
    ConfigError,
    ConfigWarning,
    Effects,
    Failure,
    Message,
    StepOutcome,
    option,
)
from snowbridge_py.snowplow.columns import COLUMNS, DERIVED_CONTEXTS, Column
from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import Entity, wrap_entities
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.iglu.resolver import Resolver, with_notes
from snowbridge_py.snowplow.iglu.settings import IgluSettings

from .enrichment_runtime import BAD_OUTPUT, RUN_FAILED, Returned, decode_returned, file_script, make_runtime
from .script_step import ScriptSettings, ScriptStep


class JsEnrichmentSettings(IgluSettings, ScriptSettings):
    enrichment_path: EnrichmentFile | None = option("Instead: Enrich's `javascript_script_config` file.", default=None)
    params: dict[str, Any] | None = option(
        "The second argument of `process`; wins over the file's `config`.", default=None, secret=True
    )

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if self.enrichment_path and not self.enrichment_path.enabled:
            yield ConfigWarning(f"{self.enrichment_path} is not enabled, so its script does not run", "enrichment_path")


class JsEnrichment(ScriptStep[JsEnrichmentSettings]):
    """Calls a Snowplow Enrich script's `process(event, params, headers)` for each event, and writes TSV."""

    settings_class = JsEnrichmentSettings
    run_failed, bad_output = RUN_FAILED, BAD_OUTPUT

    def __init__(self, settings: JsEnrichmentSettings) -> None:
        super().__init__(settings)
        script, file, params = settings.own_script(), settings.enrichment_path, settings.params
        if file and not script:
            try:
                script, own_params = file_script(file)
            except ValueError as error:
                raise ConfigError(str(error), "enrichment_path") from None
            params = own_params if params is None else params
        elif file or not script:
            raise ConfigError('set one of "script_path", "script" and "enrichment_path"')
        self._runtime = make_runtime(script, params or {}, settings.timeout_sec)
        self._resolver = Resolver(settings) if settings.repositories else None

    @classmethod
    def describe(cls, settings: JsEnrichmentSettings) -> Effects:
        return replace(super().describe(settings), takes=ANY_EVENT, gives="an event in TSV")

    def _request(self, message: Message) -> tuple[Message, bytes]:
        event = message.event(split=False)
        return message.carrying(event), event.to_tsv()

    def _outcome(self, message: Message, result: bytes) -> StepOutcome:
        returned = decode_returned(result)
        if returned.failure:
            return Failure.in_step(*returned.failure)
        if returned.dropped:
            return FILTERED
        return message.with_event(_changed(message.event(), returned, self._resolver), "tsv")


def _changed(before: Event, returned: Returned, resolver: Resolver | None) -> Event:
    texts = {index: text for index, text in returned.changes.items() if text != before.text(COLUMNS[index])}
    for index, text in texts.items():
        if not (column := COLUMNS[index]).holds(text):
            raise BadEventError(f"{column.name} is longer than {column.max_length} characters")
    to_check = [COLUMNS[index] for index in texts if COLUMNS[index].holds_json]
    event = before.with_texts(texts) if texts else before
    if returned.entities or returned.erase:
        earlier = [] if returned.erase else event.entities(DERIVED_CONTEXTS)
        texts[DERIVED_CONTEXTS.index] = derived = wrap_entities(DERIVED_CONTEXTS, [*returned.entities, *earlier])
        event = event.with_texts({DERIVED_CONTEXTS.index: derived})
    for column in to_check:
        event.entities(column)
    return _validated(before, event, [COLUMNS[index] for index in texts], resolver) if resolver else event


def _validated(before: Event, event: Event, changed: list[Column], resolver: Resolver) -> Event:
    """Only entities that differ from the event as it came in are looked at."""
    notes: list[Entity] = []
    for column in (column for column in changed if column.holds_json):
        checked = resolver.check(event.entities(column), trusted=set(map(Entity.identity, before.entities(column))))
        if checked.problems:
            raise BadEventError(f"{column.name} breaks its schemas: {msgspec.json.encode(checked.problems).decode()}")
        if checked.notes:
            notes += checked.notes
            event = event.with_texts({column.index: wrap_entities(column, checked.valid)})
    if not notes:
        return event
    derived = with_notes(event.entities(DERIVED_CONTEXTS), notes)
    return event.with_texts({DERIVED_CONTEXTS.index: wrap_entities(DERIVED_CONTEXTS, derived)})
