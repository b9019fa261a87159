from functools import cache

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import Entity, make_entity
from snowbridge_py.snowplow.requests import bare_address

from ..draft import Draft
from .base import LONGEST_AGENT, Context, DataFileLocation, Enrichment, Parameters
from .iab_lists import Addresses, read_browsers, read_robots

IAB_SCHEMA = "iglu:com.iab.snowplow/spiders_and_robots/jsonschema/1-0-0"


class _IabParameters(Parameters):
    ip_file: DataFileLocation
    include_useragent_file: DataFileLocation
    exclude_useragent_file: DataFileLocation
    include_useragents: tuple[str, ...] = ()
    exclude_useragents: tuple[str, ...] = ()


@cache
def _verdict(reason: str, category: str = "SPIDER_OR_ROBOT", impact: str = "UNKNOWN") -> Entity:
    data = {"spiderOrRobot": category != "BROWSER", "category": category, "reason": reason, "primaryImpact": impact}
    return make_entity(IAB_SCHEMA, data)


_BROWSER = _verdict("PASSED_ALL", "BROWSER", "NONE")


class Iab(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given, data_file = self.parameters(_IabParameters), context.downloads.data_file
        self._included = [text.lower() for text in given.include_useragents if text]
        self._excluded = [text.lower() for text in given.exclude_useragents if text]
        addresses, browsers, robots = given.ip_file, given.include_useragent_file, given.exclude_useragent_file
        self._addresses = data_file(addresses.uri, addresses.database, Addresses)
        self._browsers = data_file(browsers.uri, browsers.database, read_browsers)
        self._robots = data_file(robots.uri, robots.database, read_robots)

    def enrich(self, event: Draft) -> None:
        agent, address = event["useragent"][:LONGEST_AGENT].lower(), bare_address(event["user_ipaddress"])
        agent = agent if agent.strip() else ""
        if (agent or address) and (time := event["derived_tstamp"]):
            event.derive([self._judge(agent, address, time)])

    def _judge(self, agent: str, address: str | None, time: str) -> Entity:
        if any(text in agent for text in self._included):
            return _BROWSER
        if any(text in agent for text in self._excluded):
            return _verdict("FAILED_UA_EXCLUDE")
        if address and address in self._addresses.get():
            return _verdict("FAILED_IP_EXCLUDE")
        if not agent:
            return _BROWSER
        if not any(line.is_active or time < line.inactive_from for line in self._browsers.get().matching(agent)):
            return _verdict("FAILED_UA_INCLUDE")
        for line in self._robots.get().matching(agent):
            state = "INACTIVE" if line.inactive_from and time >= line.inactive_from else "ACTIVE"
            return _verdict("FAILED_UA_EXCLUDE", f"{state}_SPIDER_OR_ROBOT", line.impact)
        return _BROWSER
