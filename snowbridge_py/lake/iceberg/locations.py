"""Where a table's files are. Engines spell the same place in several ways."""

import re

from pyiceberg.table import Table

from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.plugin import FatalError


def location_of(spelled: str) -> Location:
    usual = re.sub("^file:/+", "/", re.sub("^s3[an]:", "s3:", re.sub("^gcs:", "gs:", spelled)))
    try:
        return Location.from_text(usual)
    except ValueError:
        raise FatalError(f"the Iceberg table is at {spelled}, and not in S3, GCS or a local folder") from None


def spelled_as_in(table: Table, url: Location) -> str | None:
    """`url` with the scheme that the table's readers know, or None if it lies outside the table."""
    for root in filter(None, (table.location(), table.properties.get("write.data.path"))):
        if (folder := location_of(root)).holds(url):
            return root.rstrip("/") + url.absolute.removeprefix(folder.absolute)
    return None
