import re
from ipaddress import IPv6Address
from typing import Annotated

import msgspec

from snowbridge_py.plugin import Field, MaskedField, MaskedForm
from snowbridge_py.privacy.fingerprints import Fingerprints
from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.event import Masked
from snowbridge_py.snowplow.masking import USUAL_SEGMENTS, anonymize_ip, spared_groups
from snowbridge_py.snowplow.requests import bare_address

from ..draft import Draft
from .base import Context, Enrichment, Parameters

_MAPPED = "::ffff:"


class _AnonIpParameters(Parameters):
    anon_octets: Annotated[int, msgspec.Meta(ge=1, le=4)]
    anon_segments: Annotated[int, msgspec.Meta(ge=1, le=8)] | None = None


class AnonIp(Enrichment):
    lists_masks = True
    forms = (MaskedForm("the sender's address in headers", is_described=False),)

    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_AnonIpParameters)
        self._octets, self._segments = given.anon_octets, given.anon_segments or USUAL_SEGMENTS
        limits = spared_groups(self._octets, self._segments)
        self.masks = [MaskedField(Field.from_text("user_ipaddress"), "anonymize_ip", context.options.copies, limits)]
        self.masks += context.options.fingerprint_masks
        self._fingerprints = Fingerprints() if context.options.protect_fingerprint else None

    def enrich(self, event: Draft) -> None:
        event.fingerprints = self._fingerprints
        text = event["user_ipaddress"]
        if address := bare_address(text):
            masked = anonymize_ip(address, self._octets, self._segments)
            as_written = text.lower().startswith(_MAPPED) and masked.startswith(_MAPPED)
            text = text[: len(_MAPPED)] + masked[len(_MAPPED) :] if as_written else masked
        elif "." in text and text.count(":") < 2:
            text = _keep_first(text, ".", 4, self._octets)
        elif ":" in text:
            text = _keep_first(re.sub(r"[^:]*\..*", "x", text), ":", 8, self._segments)
        event.masked += [
            Masked(old, text, "user_ipaddress") for old in {event["user_ipaddress"], *_spellings(address)} if old
        ]
        # The parameter `ip` takes the column, but the sender's own address still stands in the request's headers.
        if "ip" in event.parameters:
            for own in filter(
                None, {event.request.forwarded_address(), bare_address(event.request.payload.ip_address or "")}
            ):
                masked = anonymize_ip(own, self._octets, self._segments)
                event.masked += [Masked(old, masked, "user_ipaddress") for old in _spellings(own)]
        event["user_ipaddress"] = text


def _spellings(address: str | None) -> list[str]:
    """Proxies write an IPv6 address in different ways."""
    if not address or ":" not in address:
        return [address] if address else []
    parsed = IPv6Address(address)
    return [address, parsed.compressed, parsed.exploded, re.sub(r"\b0{1,3}(?=[0-9a-f])", "", parsed.exploded)]


def _keep_first(text: str, separator: str, parts: int, hidden: int) -> str:
    kept = text.split(separator)[: parts - hidden]
    return separator.join(kept + ["x"] * (parts - len(kept)))
