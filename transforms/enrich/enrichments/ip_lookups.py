import struct
from typing import Any

import maxminddb
import msgspec

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import make_entity
from snowbridge_py.snowplow.requests import bare_address

from ..conversions import clean
from ..draft import Draft
from ..tracker_json import SNOWPLOW
from .base import Context, Enrichment, Parameters

# For each database, its columns and their places in a record.
_COLUMNS: dict[str, dict[str, tuple[str | int, ...]]] = {
    "geo": {
        "geo_country": ("country", "iso_code"),
        "geo_region": ("subdivisions", -1, "iso_code"),
        "geo_region_name": ("subdivisions", -1, "names", "en"),
        "geo_city": ("city", "names", "en"),
        "geo_zipcode": ("postal", "code"),
        "geo_latitude": ("location", "latitude"),
        "geo_longitude": ("location", "longitude"),
        "geo_timezone": ("location", "time_zone"),
    },
    "isp": {"ip_isp": ("isp",), "ip_organization": ("organization",)},
    "domain": {"ip_domain": ("domain",)},
    "connection_type": {"ip_netspeed": ("connection_type",)},
    "asn": {},
}
_SINGLE = struct.Struct("f")


class _Database(msgspec.Struct):
    uri: str
    database: str


class _Parameters(Parameters):
    geo: _Database | None = None
    isp: _Database | None = None
    domain: _Database | None = None
    connection_type: _Database | None = None
    asn: _Database | None = None


class IpLookups(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_Parameters)
        self._files = {
            kind: context.downloads.data_file(place.uri, place.database, maxminddb.open_database)
            for kind in _COLUMNS
            if (place := getattr(given, kind))
        }

    def enrich(self, event: Draft) -> None:
        if not (address := bare_address(event["user_ipaddress"])):
            return
        system = None
        for kind, file in self._files.items():
            try:
                record = file.get().get(address)
            except ValueError:  # IPv6, in a database of IPv4
                continue
            for column, path in _COLUMNS[kind].items():
                if (value := _at(record, *path)) is not None:
                    event[column] = clean(value) if isinstance(value, str) else _coordinate(value)
            number = _at(record, "autonomous_system_number") if kind in ("isp", "asn") else None
            if not system and number is not None and number < 2**31:  # the schema's limit
                organization = _at(record, "autonomous_system_organization")
                system = {"number": number} | ({"organization": organization} if organization else {})
        if system:
            event.derive([make_entity(f"{SNOWPLOW}/asn/jsonschema/1-0-1", system)])


def _at(record: Any, *path: str | int) -> Any:
    try:
        for step in path:
            record = record[step]
    except (LookupError, TypeError):
        return None
    return record


def _coordinate(number: float) -> str:
    """The shortest plain text that gives the same 32-bit float."""
    single = _SINGLE.pack(number)
    (exact,) = _SINGLE.unpack(single)
    return next(text for places in range(1, 50) if _SINGLE.pack(float(text := f"{exact:.{places}f}")) == single)
