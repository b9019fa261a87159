from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import make_entity

from ..draft import Draft
from ..tracker_json import SNOWPLOW
from .asn_lookups import ASN_SCHEMA
from .base import Context, Enrichment, Parameters
from .iab import IAB_SCHEMA
from .yauaa import YAUAA_SCHEMA

_SCHEMA = f"{SNOWPLOW}/bot_detection/jsonschema/1-0-1"
_CLIENT_SCHEMA = f"{SNOWPLOW}/client_side_bot_detection/jsonschema/1-0-0"
_ROBOTS = ("Robot", "Robot Mobile")


class _BotDetectionParameters(Parameters):
    use_iab: bool
    use_yauaa: bool
    use_asn_lookups: bool
    use_client_side_detection: bool = False


class _Signs(msgspec.Struct, rename="camel"):
    """The keys that we read of the four entities."""

    bot: Any = None
    spider_or_robot: bool = False
    device_class: str = ""
    agent_class: str = ""
    likely_bot: bool = False


class _Indicator(NamedTuple):
    name: str
    enrichment: str | None  # that makes its entity
    schema: str
    fires: Callable[[_Signs], bool]


_INDICATORS = {
    "use_client_side_detection": _Indicator("clientSideDetection", None, _CLIENT_SCHEMA, lambda it: it.bot is True),
    "use_iab": _Indicator("iab", "iab_spiders_and_robots_enrichment", IAB_SCHEMA, lambda it: it.spider_or_robot),
    "use_yauaa": _Indicator(
        "yauaa",
        "yauaa_enrichment_config",
        YAUAA_SCHEMA,
        lambda it: it.device_class in (*_ROBOTS, "Robot Imitator") or it.agent_class in _ROBOTS,
    ),
    "use_asn_lookups": _Indicator("asnLookups", "asn_lookups", ASN_SCHEMA, lambda it: it.likely_bot),
}
_read = msgspec.json.Decoder(_Signs).decode


class BotDetection(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_BotDetectionParameters)
        self._indicators = [indicator for switch, indicator in _INDICATORS.items() if getattr(given, switch)]
        for name, enrichment, _, _ in self._indicators:
            if enrichment and enrichment not in context.enabled:
                context.warnings.add(f"Bot detection never finds {name}, since {enrichment} is not enabled")

    def enrich(self, event: Draft) -> None:
        fired = []
        for name, enrichment, schema, fires in self._indicators:
            for entity in event.entities["derived_contexts" if enrichment else "contexts"]:
                if entity.schema == schema and fires(_read(entity.data)):
                    fired.append(name)
                    break
        event.derive([make_entity(_SCHEMA, {"bot": bool(fired), "indicators": fired})])
