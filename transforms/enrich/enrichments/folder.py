"""Reads a folder of Enrich's files, and puts its enrichments in Enrich's order."""

import importlib
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.support.inputs import depends_on
from snowbridge_py.support.spelling import nearest

from .base import Enrichment

_SCRIPT = "javascript_script_config"
# By the name in a file's schema: the newest model, and the module and class, which are imported only if it is enabled.
_IN_ORDER = {
    "iab_spiders_and_robots_enrichment": (1, "iab.Iab"),
    "user_agent_utils_config": (1, "user_agent_utils.UserAgentUtils"),
    "ua_parser_config": (1, "ua_parser.UaParser"),
    "currency_conversion_config": (1, "currency_conversion.CurrencyConversion"),
    "referer_parser": (2, "referer_parser.RefererParser"),
    "campaign_attribution": (1, "campaign_attribution.CampaignAttribution"),
    "cross_navigation_config": (1, "cross_navigation.CrossNavigation"),
    "event_fingerprint_config": (1, "event_fingerprint.EventFingerprint"),
    "cookie_extractor_config": (1, "cookie_extractor.CookieExtractor"),
    "http_header_extractor_config": (1, "http_header_extractor.HttpHeaderExtractor"),
    "yauaa_enrichment_config": (1, "yauaa.Yauaa"),
    "agent_classification_enrichment_config": (1, "agent_classification.AgentClassification"),
    "ip_lookups": (2, "ip_lookups.IpLookups"),
    "asn_lookups": (1, "asn_lookups.AsnLookups"),
    "bot_detection_enrichment_config": (1, "bot_detection.BotDetection"),
    _SCRIPT: (1, "javascript.JavaScript"),
    "sql_query_enrichment_config": (1, "sql_query.SqlQuery"),
    "api_request_enrichment_config": (1, "api_request.ApiRequest"),
    "anon_ip": (1, "anon_ip.AnonIp"),
    "pii_enrichment_config": (2, "pii_pseudonymization.PiiPseudonymization"),
}
_LEFT_OUT = {
    "weather_enrichment_config": "Snowplow has withdrawn it",
    "event_spec_enrichment_config": "its rules come from Snowplow's paid console",
}


@dataclass(frozen=True, repr=False)
class EnrichmentFolder:
    files: list[EnrichmentFile]  # the enabled ones, in the order in which they run
    # Chosen with the config, so that workers know where the main process puts what it fetches.
    download_name: str = field(default_factory=lambda: f"snowbridge-py-{uuid.uuid4().hex}")

    @classmethod
    def from_text(cls, folder: str) -> "EnrichmentFolder | None":
        if not folder:
            return None
        depends_on(folder, "*.[jJ][sS][oO][nN]")
        try:
            paths = sorted(path for path in Path(folder).iterdir() if not path.name.startswith("."))
        except OSError as error:
            raise ValueError(f"cannot read the folder {folder}: {error.strerror}") from None
        # A masking file that was saved under another name would otherwise be skipped in silence.
        if misnamed := [path for path in paths if path.name.lower().endswith((".json.txt", ".hocon", ".conf"))]:
            raise ValueError(f"{misnamed[0]} would not be read; its name must end in .json")
        found = {path: EnrichmentFile.read(str(path)) for path in paths if path.suffix.lower() == ".json"}
        data_names = [name for file in found.values() if file for name in file.data_file_names()]
        for path, file in found.items():
            # A data file may lie beside the file that names it, and a list of referrers beside the one that needs it.
            if not file and path.name not in data_names and not path.name.startswith("referers"):
                raise ValueError(f'{path} is not an enrichment\'s file: it lacks "schema"')
        if not found:
            raise ValueError(f"the folder {folder} has no *.json file")
        files = [file for file in found.values() if file and file.enabled]
        if problems := [problem for file in files if (problem := _problem(file, files))]:
            raise ValueError("; ".join(problems))
        return cls(sorted(files, key=lambda file: list(_IN_ORDER).index(file.name)))


def _problem(file: EnrichmentFile, files: list[EnrichmentFile]) -> str | None:
    if file.name not in _IN_ORDER:
        return f'{file} enables "{file.name}", which is not provided{_hint(file.name)}'
    if not file.version.startswith(versions := tuple(f"{model}-0-" for model in range(1, _IN_ORDER[file.name][0] + 1))):
        return f'{file} has version {file.version} of "{file.name}", and only {"* and ".join(versions)}* is read'
    first = next(other for other in files if other.name == file.name)
    if first is not file and file.name != _SCRIPT:
        return f'{first} and {file} both enable "{file.name}"'
    return None


def _hint(name: str) -> str:
    if name in _LEFT_OUT:
        return f' ({_LEFT_OUT[name]}); set "enabled": false in it'
    by_stem = {_stem(known): known for known in _IN_ORDER}
    match = nearest(_stem(name), by_stem, cutoff=0.8)
    return f' (did you mean "{by_stem[match]}"?)' if match else ""


def _stem(name: str) -> str:
    """Without the endings that make unrelated enrichments look alike."""
    return name.removesuffix("_config").removesuffix("_enrichment")


def class_of(file: EnrichmentFile) -> type[Enrichment]:
    module, name = _IN_ORDER[file.name][1].split(".")
    found: type[Enrichment] = getattr(importlib.import_module(f".{module}", __package__), name)
    return found
