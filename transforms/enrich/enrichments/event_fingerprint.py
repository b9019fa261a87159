import hashlib
from typing import Literal

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile

from ..draft import Draft
from .base import Context, Enrichment, Parameters


class _EventFingerprintParameters(Parameters):
    hash_algorithm: Literal["MD5", "SHA1", "SHA256", "SHA384", "SHA512"]
    exclude_parameters: set[str]


class EventFingerprint(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_EventFingerprintParameters)
        self._digest, self._excluded = getattr(hashlib, given.hash_algorithm.lower()), given.exclude_parameters

    def enrich(self, event: Draft) -> None:
        parameters = event.parameters
        text = "".join([f"{name}\x1f{parameters[name]}\x1f" for name in sorted(parameters.keys() - self._excluded)])
        event["event_fingerprint"] = self._digest(text.encode()).hexdigest()
