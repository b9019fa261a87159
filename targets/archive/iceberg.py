"""Parquet files that are committed to an Iceberg table."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from snowbridge_py.lake.iceberg.catalog import TableAccess
from snowbridge_py.lake.iceberg.table import Append, EventsTable

from .parquet import ParquetWindow, fields_of
from .settings import ArchiveSettings, IcebergSettings
from .window import Archive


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
    credentials = None
    if settings.uses_aws:
        from snowbridge_py.connectors.aws.credentials import AwsCredentials

        credentials = AwsCredentials(settings, f"the Iceberg table {iceberg.table}")
    access = TableAccess(iceberg.table, partial(_catalog_properties, settings, iceberg, credentials))
    return EventsTable(access, settings.url if settings.has_url else None)


def _catalog_properties(settings: ArchiveSettings, iceberg: IcebergSettings, credentials: Any) -> dict[str, Any]:
    if not credentials:
        return iceberg.properties
    from snowbridge_py.connectors.object_stores.cloud import aws_endpoint

    keys = credentials.current()
    ours = {
        "client.region": settings.chosen_region,
        "client.access-key-id": keys.access_key,
        "client.secret-access-key": keys.secret_key,
        "client.session-token": keys.token,
        "s3.endpoint": aws_endpoint(settings),
        "glue.endpoint": settings.custom_aws_endpoint,
    }
    return {name: value for name, value in ours.items() if value} | iceberg.properties
