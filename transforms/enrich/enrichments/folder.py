"""Reads a folder of Enrich's files, and builds its enrichments in Enrich's order."""

import importlib
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.support.spelling import nearest

from .base import Context, Enrichment

_SCRIPT = "javascript_script_config"
# By the name in a file's schema: the versions that we read, and the module and class, imported only if it is enabled.
_IN_ORDER = {
    "ua_parser_config": ("1-0-", "ua_parser.UaParser"),
    "referer_parser": ("2-0-", "referer_parser.RefererParser"),
    "campaign_attribution": ("1-0-", "campaign_attribution.CampaignAttribution"),
    "cross_navigation_config": ("1-0-", "cross_navigation.CrossNavigation"),
    "event_fingerprint_config": ("1-0-", "event_fingerprint.EventFingerprint"),
    "cookie_extractor_config": ("1-0-", "cookie_extractor.CookieExtractor"),
    "http_header_extractor_config": ("1-0-", "http_header_extractor.HttpHeaderExtractor"),
    "ip_lookups": ("2-0-", "ip_lookups.IpLookups"),
    _SCRIPT: ("1-0-", "javascript.JavaScript"),
    "anon_ip": ("1-0-", "anon_ip.AnonIp"),
    "pii_enrichment_config": ("2-0-", "pii_pseudonymization.PiiPseudonymization"),
}
_OTHER_USER_AGENT_PARSERS = ("yauaa_enrichment_config", "user_agent_utils_config")


@dataclass(frozen=True, repr=False)
class EnrichmentFolder:
    files: list[EnrichmentFile]  # the enabled ones, in the order in which they run
    # Chosen with the config, so that workers know where the main process puts what it fetches.
    download_name: str = field(default_factory=lambda: f"snowbridge-py-{uuid.uuid4().hex}")

    @classmethod
    def from_text(cls, folder: str) -> "EnrichmentFolder | None":
        if not folder:
            return None
        try:
            paths = sorted(path for path in Path(folder).iterdir() if not path.name.startswith("."))
        except OSError as error:
            raise ValueError(f"cannot read the folder {folder}: {error.strerror}") from None
        # A masking file that was saved under another name would otherwise be skipped in silence.
        if misnamed := [path for path in paths if path.name.lower().endswith((".json.txt", ".hocon", ".conf"))]:
            raise ValueError(f"{misnamed[0]} would not be read; its name must end in .json")
        found = {path: EnrichmentFile.read(str(path)) for path in paths if path.suffix.lower() == ".json"}
        data_names = [file.data_file_name() for file in found.values() if file]
        for path, file in found.items():
            if not file and path.name not in data_names:  # a list of referrers may lie beside the file that names it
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
    if not file.version.startswith(versions := _IN_ORDER[file.name][0]):
        return f'{file} has version {file.version} of "{file.name}", and only {versions}* is read'
    first = next(other for other in files if other.name == file.name)
    if first is not file and file.name != _SCRIPT:
        return f'{first} and {file} both enable "{file.name}"'
    return None


def _hint(name: str) -> str:
    if name in _OTHER_USER_AGENT_PARSERS:
        return ' ("ua_parser_config" also parses user agents)'
    by_stem = {_stem(known): known for known in _IN_ORDER}
    match = nearest(_stem(name), by_stem, cutoff=0.8)
    return f' (did you mean "{by_stem[match]}"?)' if match else ""


def _stem(name: str) -> str:
    """Without the endings that make unrelated enrichments look alike."""
    return name.removesuffix("_config").removesuffix("_enrichment")


def build_enrichments(files: list[EnrichmentFile], context: Context) -> list[Enrichment]:
    """Raises ValueError."""
    enrichments = []
    for file in files:
        module, name = _IN_ORDER[file.name][1].split(".")
        enrichments.append(getattr(importlib.import_module(f".{module}", __package__), name)(file, context))
    return enrichments
