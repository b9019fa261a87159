import codecs
import re
from pathlib import Path

import msgspec

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import make_entity

from ..draft import Draft
from ..tracker_json import SNOWPLOW
from .base import Context, DataFileLocation, Enrichment, Parameters

ASN_SCHEMA = f"{SNOWPLOW}/asn/jsonschema/1-0-1"
_FIRST_CELL = re.compile(rb'\s*("?) *(?P<number>\d+) *\1 *(?:[,;\t]|$)')


class _Network(Parameters):
    asn: int
    name: str = ""


class _AsnLookupsParameters(Parameters):
    bot_asns: tuple[_Network, ...] = ()
    bot_asns_file: DataFileLocation | None = None
    bypass_platforms: frozenset[str] = frozenset()


def _load(path: Path) -> set[int]:
    numbers = set()
    for number, line in enumerate(path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if cell := _FIRST_CELL.match(line):
            numbers.add(int(cell["number"]))
        elif number > 1 and line.strip(b' \t",;'):  # the first may be a header
            raise ValueError(f"the first cell of line {number} is not a number in plain digits")
    return numbers


class AsnLookups(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_AsnLookupsParameters)
        self._listed, self._bypassed = {network.asn for network in given.bot_asns}, given.bypass_platforms
        place = given.bot_asns_file
        self._file = context.downloads.data_file(place.uri, place.database, _load) if place else None
        if "ip_lookups" not in context.enabled:
            context.warnings.add(f"{file} does nothing without ip_lookups")

    def enrich(self, event: Draft) -> None:
        derived = event.entities["derived_contexts"]
        for at, entity in enumerate(derived):
            if entity.schema == ASN_SCHEMA and event["platform"] not in self._bypassed:
                data = msgspec.json.decode(entity.data)
                is_bot = data["number"] in self._listed or data["number"] in (self._file.get() if self._file else ())
                derived[at] = make_entity(ASN_SCHEMA, data | {"likelyBot": is_bot})
