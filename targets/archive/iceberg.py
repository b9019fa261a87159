"""Parquet files that are committed to an Iceberg table."""

import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError

from snowbridge_py.connectors.object_stores.google_identity import token_provider
from snowbridge_py.lake.iceberg.catalog import TableAccess
from snowbridge_py.lake.iceberg.table import Append, EventsTable
from snowbridge_py.plugin import AccessReport

from .parquet import ParquetWindow, fields_of
from .settings import ArchiveSettings, IcebergSettings
from .window import Archive

# Arrow cannot renew a token, so it gets one that has most of its hour left.
_TOKEN_SECONDS = 300


class IcebergWindow(ParquetWindow):
    def __init__(self, archive: Archive, column_owners: dict[str, str], table: EventsTable) -> None:
        super().__init__(archive, column_owners)
        self._table = table

    def prepare(self) -> None:
        self._fits = [self._table.fit(fields_of(shelf)) for shelf in self.shelves]

    def finished_files(self, written_at: float) -> Iterator[tuple[str, bytes]]:
        self._append = Append(self._fits[0])
        for shelf, fit in zip(self.shelves, self._fits, strict=True):
            for key, file, values in self.files_of(shelf, fit.projection, written_at):
                self._append.files.append(fit.data_file(key, file, values))
                yield key, file.data

    def commit(self) -> None:
        self._table.append(self._append)


def table_of(settings: ArchiveSettings, iceberg: IcebergSettings) -> EventsTable:
    """Raises FatalError."""
    name = f"the Iceberg table {iceberg.table}"
    ours = _aws_properties(settings, name) if settings.uses_aws else _google_properties(settings, name)
    access = TableAccess(iceberg.table, lambda: {key: one for key, one in ours().items() if one} | iceberg.properties)
    return EventsTable(access, settings.url if settings.has_url else None)


def check_catalog(table: EventsTable, report: AccessReport) -> None:
    access = table.access
    report.advice = "mend the catalog's properties, the credentials or their rights"
    with access.explained(with_reason=True):
        if not access.is_behind_a_service:
            report.unchecked.append(f"{access.name}, since opening a catalog of this type can create its tables")
            return
        try:
            table.open_for_reading()
        except (NoSuchTableError, NoSuchNamespaceError):
            report.passed.append("the catalog answers")
            report.unchecked.append(f"the rights to make and fill {access.name}, which is missing")
        else:
            report.passed.append(f"{access.name} can be loaded")
            report.unchecked.append("the rights to add files to the table and to commit")


def _aws_properties(settings: ArchiveSettings, name: str) -> Callable[[], dict[str, Any]]:
    from snowbridge_py.connectors.aws.credentials import AwsCredentials
    from snowbridge_py.connectors.object_stores.cloud import aws_endpoint

    credentials, endpoint = AwsCredentials(settings, name), aws_endpoint(settings)

    def current() -> dict[str, Any]:
        keys = credentials.current()
        return {
            "client.region": settings.chosen_region,
            "client.access-key-id": keys.access_key,
            "client.secret-access-key": keys.secret_key,
            "client.session-token": keys.token,
            "s3.endpoint": endpoint,
            "glue.endpoint": settings.custom_aws_endpoint,
        }

    return current


def _google_properties(settings: ArchiveSettings, name: str) -> Callable[[], dict[str, Any]]:
    """Arrow finds the application defaults by itself, but it cannot be given a file."""
    place = {"gcs.service.host": settings.custom_gcs_endpoint and settings.custom_gcs_endpoint.full}
    path = settings.credentials_path if settings.locations[0].scheme == "gs" else ""
    if not (provider := token_provider(path, name) if path else None):
        return lambda: place

    @lru_cache(maxsize=1)
    def during(_period: float) -> dict[str, Any]:
        token = provider()
        expiry = str(int(token["expires_at"].timestamp() * 1000))
        return place | {"gcs.oauth2.token": token["token"], "gcs.oauth2.token-expires-at": expiry}

    return lambda: during(time.monotonic() // _TOKEN_SECONDS)
