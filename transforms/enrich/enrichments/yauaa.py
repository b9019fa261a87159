from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import Entity, make_entity

from ..draft import Draft
from ..jvm.enrichment import Headers, JvmEnrichment
from .base import LONGEST_AGENT, Context, Parameters

YAUAA_SCHEMA = "iglu:nl.basjes/yauaa_context/jsonschema/1-0-5"

_UNKNOWN = make_entity(YAUAA_SCHEMA, {"deviceClass": "Unknown"})
_HINT_ENDS = "arch bitness form-factors full-version full-version-list mobile model platform platform-version wow64"
_HINTS = frozenset(["sec-ch-ua", *(f"sec-ch-ua-{end}" for end in _HINT_ENDS.split())])
_LONGEST_HINT = 500
# The keys that the entity's schema allows, by their greatest length.
_KEYS = {
    128: """
        deviceClass deviceBrand deviceCpu deviceCpuBits operatingSystemClass layoutEngineClass agentClass
        agentSecurity
    """,
    256: """
        deviceName operatingSystemName layoutEngineName agentName
    """,
    1000: """
        deviceFirmwareVersion deviceVersion operatingSystemVersion operatingSystemNameVersion
        operatingSystemVersionBuild layoutEngineVersion layoutEngineVersionMajor layoutEngineNameVersion
        layoutEngineNameVersionMajor layoutEngineBuild agentVersion agentVersionMajor agentNameVersion
        agentNameVersionMajor agentBuild agentLanguage agentLanguageCode webviewAppVersionMajor
        webviewAppNameVersion webviewAppNameVersionMajor iECompatibilityVersion iECompatibilityVersionMajor
        iECompatibilityNameVersion iECompatibilityNameVersionMajor
    """,
    1024: """
        facebookDeviceClass facebookDeviceName
    """,
    LONGEST_AGENT: """
        agentInformationEmail agentInformationUrl agentUuid webviewAppName webviewAppVersion facebookCarrier
        facebookDeviceVersion facebookFBOP facebookFBSS facebookOperatingSystemName facebookOperatingSystemVersion
        anonymized hackerAttackVector hackerToolkit koboAffiliate koboPlatformId carrier gSAInstallationID
        networkType operatingSystemNameVersionMajor operatingSystemVersionMajor
    """,
}
_LENGTHS = {key: length for length, keys in _KEYS.items() for key in keys.split()}


class _YauaaParameters(Parameters):
    cache_size: int = 10_000


class Yauaa(JvmEnrichment[Entity]):
    library = "yauaa"

    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        self.cache_size = max(self.parameters(_YauaaParameters).cache_size, 0)

    def result_of(self, fields: dict[str, str]) -> Entity:
        renamed = ((name[:1].lower() + name[1:], value) for name, value in fields.items())
        return make_entity(YAUAA_SCHEMA, {key: value[: _LENGTHS[key]] for key, value in renamed if key in _LENGTHS})

    def enrich_all(self, events: list[Draft]) -> None:
        found = iter(self.parse([_headers(event) for event in events if event["useragent"]]))
        for event in events:
            event.derive([(next(found) if event["useragent"] else None) or _UNKNOWN])


def _headers(event: Draft) -> Headers:
    hints = {name: values[-1][:_LONGEST_HINT] for name, values in event.request.by_name.items() if name in _HINTS}
    return (("User-Agent", event["useragent"][:LONGEST_AGENT]), *sorted(hints.items()))
