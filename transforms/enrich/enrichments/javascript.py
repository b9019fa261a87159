import msgspec

from snowbridge_py.plugin import BadEventError, ConfigError
from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import parse_entities

from ...javascript.enrichment_runtime import Returned, decode_returned, file_script, make_runtime
from ...javascript.runtime import Stopped
from ..draft import Draft
from .base import Context, Enrichment


class JavaScript(Enrichment):
    is_opaque = True

    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        script, params = file_script(file)
        try:
            self._runtime = make_runtime(script, params, context.options.script_timeout_sec, with_headers=True)
        except ConfigError as error:
            raise ValueError(str(error)) from None

    def enrich_all(self, events: list[Draft]) -> None:
        lines = [b"%b\t%b" % (e.to_tsv(), msgspec.json.encode(e.request.payload.headers or [])) for e in events]
        for event, result in zip(events, self._runtime.run(lines), strict=True):
            try:
                if isinstance(result, Stopped):
                    self._fail(event, result.cause)
                else:
                    self._apply(event, decode_returned(result))
            except BadEventError as error:
                self._fail(event, str(error))

    def _apply(self, event: Draft, returned: Returned) -> None:
        event.dropped = returned.dropped
        for index, text in returned.changes.items():
            if (column := COLUMNS[index]).holds_json:
                event.replace_entities(column.name, parse_entities(column, text))
            else:
                event.texts[index] = text
        if returned.failure:
            self._fail(event, returned.failure[1])
        elif returned.entities or returned.erase:
            earlier = [] if returned.erase else event.entities["derived_contexts"]
            event.replace_entities("derived_contexts", returned.entities + earlier)

    def _fail(self, event: Draft, cause: str) -> None:
        self.fail(event, "Javascript enrichment", f"Error during execution of JavaScript function: [{cause[:450]}]")
