from snowbridge_py.snowplow.columns import BY_NAME

from ..conversions import clean
from ..draft import Draft
from ..jvm.enrichment import JvmEnrichment
from .base import LONGEST_AGENT


class UserAgentUtils(JvmEnrichment[dict[int, str]]):
    library = "user_agent_utils"

    def result_of(self, fields: dict[str, str]) -> dict[int, str]:
        # The version is the visitor's own text, and too long a one must not fail the event.
        columns = ((BY_NAME[name], clean(text)) for name, text in fields.items())
        return {column.index: text[: self.context.limits.get(column)] for column, text in columns}

    def enrich_all(self, events: list[Draft]) -> None:
        events = [event for event in events if event["useragent"]]
        found = self.parse([(("User-Agent", event["useragent"][:LONGEST_AGENT]),) for event in events])
        for event, columns in zip(events, found, strict=True):
            if columns is None:
                self.fail(event, "ua-parser", "the library could not parse the user agent")
            for index, text in (columns or {}).items():
                event.texts[index] = text
