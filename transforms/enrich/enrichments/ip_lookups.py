import struct
from typing import Any

import maxminddb

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import make_entity
from snowbridge_py.snowplow.requests import bare_address

from ..conversions import clean
from ..draft import Draft
from .asn_lookups import ASN_SCHEMA
from .base import Context, DataFileLocation, Enrichment, Parameters
from .data_files import DataFile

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
    "organization": {"ip_organization": ("organization",)},
    "netspeed": {"ip_netspeed": ("connection_type",)},
}
# Version 1 names files of a format that MaxMind has retired.
_SUCCESSORS = {
    "GeoLiteCity.dat": "GeoLite2-City.mmdb",
    "GeoIPCity.dat": "GeoIP2-City.mmdb",
    "GeoIPISP.dat": "GeoIP2-ISP.mmdb",
    "GeoIPOrg.dat": "GeoIP2-ISP.mmdb",
    "GeoIPDomain.dat": "GeoIP2-Domain.mmdb",
    "GeoIPNetSpeed.dat": "GeoIP2-Connection-Type.mmdb",
    "GeoIPNetSpeedCell.dat": "GeoIP2-Connection-Type.mmdb",
}
_SINGLE = struct.Struct("f")


class _IpLookupsParameters(Parameters):
    geo: DataFileLocation | None = None
    isp: DataFileLocation | None = None
    domain: DataFileLocation | None = None
    connection_type: DataFileLocation | None = None
    asn: DataFileLocation | None = None
    # Only version 1 has the next two databases.
    organization: DataFileLocation | None = None
    netspeed: DataFileLocation | None = None


class IpLookups(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_IpLookupsParameters)
        self._files = {kind: self._open(place) for kind in _COLUMNS if (place := getattr(given, kind))}

    def _open(self, place: DataFileLocation) -> DataFile[maxminddb.Reader]:
        name, note = _SUCCESSORS.get(place.database, place.database), ""
        if name != place.database:
            note = f"MaxMind has retired {place.database}, so {name} is read in its place"
            self.context.warnings.add(note)
        try:
            return self.context.downloads.data_file(place.uri, name, maxminddb.open_database)
        except ValueError as error:
            raise ValueError(f"{note}; {error}" if note else str(error)) from None

    def enrich(self, event: Draft) -> None:
        if not (address := bare_address(event["user_ipaddress"])):
            return
        system = None
        for kind, file in self._files.items():
            try:
                record = file.get().get(address)
            except ValueError:  # A database of IPv4 refuses an IPv6 address.
                continue
            for column, path in _COLUMNS[kind].items():
                if (value := _at(record, *path)) is not None:
                    event[column] = clean(value) if isinstance(value, str) else _coordinate(value)
            number = _at(record, "autonomous_system_number") if kind in ("isp", "asn") else None
            if not system and number is not None and number < 2**31:  # The entity's schema allows no greater number.
                organization = _at(record, "autonomous_system_organization")
                system = {"number": number} | ({"organization": organization} if organization else {})
        if system:
            event.derive([make_entity(ASN_SCHEMA, system)])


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
