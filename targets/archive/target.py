import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, persist_blocking
from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.connectors.object_stores.store import ObjectStore
from snowbridge_py.connectors.tables.checks import check_table
from snowbridge_py.connectors.tables.effects import table_effects
from snowbridge_py.connectors.tables.entity_fields import EntityFields
from snowbridge_py.connectors.tables.erasure import fields_left_out
from snowbridge_py.lake.erasure.folder import FolderErasure
from snowbridge_py.lake.erasure.job import ErasureJob
from snowbridge_py.plugin import (
    MIB,
    AccessReport,
    CompactionReport,
    ConfigError,
    Effects,
    FatalError,
    Findings,
    People,
    Role,
    StagedTarget,
    Surroundings,
    Window,
)
from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.support.pace import Pace

from .lines import LinesWindow
from .rows import ToRows
from .settings import ArchiveSettings
from .window import Archive

if TYPE_CHECKING:
    from snowbridge_py.lake.erasure.table import TableErasure
    from snowbridge_py.lake.iceberg.table import EventsTable


class ArchiveTarget(StagedTarget[ArchiveSettings]):
    """Writes files of lines or Parquet to a folder or a bucket, and acknowledges each when it is stored whole."""

    settings_class = ArchiveSettings
    takes_any_size = True

    def __init__(self, settings: ArchiveSettings, role: Role) -> None:
        super().__init__(settings, role)
        if settings.is_parquet and role == "failure target":
            raise ConfigError('failure records are not events, so their format must be "lines"', "format")
        if settings.batching.max_message_bytes is None and role != "failure target":  # a longer one travels alone
            self.limits = replace(self.limits, max_message_bytes=64 * MIB)
        self.max_window_seconds = settings.max_file_seconds
        self._column_owners: dict[str, str] = {}
        self._partitions = settings.partitions(of_bad_rows=role == "failure target")

    @classmethod
    def describe(cls, settings: ArchiveSettings) -> Effects:
        folder = settings.url.absolute if settings.has_url else None
        return table_effects(settings, ToRows, folder) if settings.is_parquet else Effects(folder=folder)

    @classmethod
    def check_in(cls, settings: ArchiveSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        return check_table(settings, surroundings, "Parquet")

    async def check_access(self, report: AccessReport) -> None:
        report.advice = "mend the URL, the region, the credentials or their rights"
        await asyncio.to_thread(self._check_stores, report)

    def _check_stores(self, report: AccessReport) -> None:
        settings = self.settings
        if not settings.iceberg:
            self._store_at(settings.url).check_writing(report)
            return
        from .iceberg import check_catalog, table_of

        table = table_of(settings, settings.iceberg)
        if settings.has_url and not table.access.is_in_s3_tables:
            self._store_at(settings.url).check_writing(report)
        check_catalog(table, report)

    async def open(self) -> None:
        self._new_window = await asyncio.to_thread(persist_blocking, self._connect, ATTEMPTS_AT_START)

    def new_window(self) -> Window:
        return self._new_window()

    @property
    def lake_name(self) -> str | None:
        settings = self.settings
        if settings.iceberg:
            return f"the table {settings.iceberg.table}" + (f" in {settings.url}" if settings.has_url else "")
        return f"the folder {settings.url}" if settings.is_parquet else None

    def compact(self, report: CompactionReport, include_open: bool) -> None:
        settings = self.settings
        if settings.iceberg:
            from snowbridge_py.lake.iceberg.compaction import TableCompaction

            from .iceberg import table_of

            table = table_of(settings, settings.iceberg)
            TableCompaction(table, partial(self._store_of, table), settings.compression, report).run(include_open)
        else:
            from snowbridge_py.lake.folders import compact_folder

            compact_folder(self._store_at(settings.url), settings.compression, report, include_open)

    @property
    def store_name(self) -> str:
        return self.lake_name or f"the folder {self.settings.url}"

    def search(self, people: People, findings: Findings) -> None:
        self._erasure(people, findings, columns := EntityFields(people, self.settings, names_schemas=False)).search()
        if self.settings.is_parquet or columns.was_asked:  # A folder of lines may hold Parquet from earlier times.
            findings.undone += columns.problems()

    def erase(self, people: People, findings: Findings) -> None:
        self._erasure(people, findings, EntityFields(people, self.settings, names_schemas=False)).erase()

    def _erasure(self, people: People, findings: Findings, columns: EntityFields) -> "FolderErasure | TableErasure":
        if (settings := self.settings).is_parquet:
            findings.undone += fields_left_out(people, settings)
        if settings.iceberg:
            from snowbridge_py.lake.erasure.table import TableErasure

            from .iceberg import table_of

            table = table_of(settings, settings.iceberg)
            open_store = partial(self._store_of, table)
            return TableErasure(
                ErasureJob(people, findings, settings, open_store, settings.compression, columns), table
            )
        job = ErasureJob(people, findings, settings, self._store_at, settings.compression, columns)
        has_values = any(name in BY_NAME for name in settings.partition.names) if settings.partition else False
        return FolderErasure(job, settings.url, is_parquet=settings.is_parquet, has_values_in_names=has_values)

    def _connect(self) -> Callable[[], Window]:
        """Arrow and PyIceberg are extras, so they are imported only where they are needed."""
        settings = self.settings
        if not settings.is_parquet:
            return partial(LinesWindow, self._archive(self._store_at(settings.url)), self._partitions)
        if not settings.iceberg:
            from .parquet import ParquetWindow

            return partial(ParquetWindow, self._archive(self._store_at(settings.url)), self._column_owners)
        from .iceberg import IcebergWindow, table_of

        table = table_of(settings, settings.iceberg)
        may_list = not table.access.is_in_s3_tables
        # A table must not be made in a bucket that does not exist.
        if settings.has_url and may_list:
            self._store_at(settings.url).prepare_for_writing()
        table.open()
        archive = self._archive(self._store_of(table, table.url), is_checked=may_list)
        return partial(IcebergWindow, archive, self._column_owners, table)

    def _archive(self, store: ObjectStore, *, is_checked: bool = True) -> Archive:
        if is_checked:
            store.prepare_for_writing()
        return Archive(self.settings, store, Pace(self.settings.max_requests_per_second))

    def _store_at(self, url: Location) -> ObjectStore:
        return self.settings.store(url, is_private=self.role != "target")

    def _store_of(self, table: "EventsTable", url: Location) -> ObjectStore:
        """Data files must go to the same service as the table's metadata."""
        if url.scheme == "s3" and not self.settings.chosen_region:
            raise FatalError(f'the table is at {url}, so set the option "region"')
        if host := urlsplit(table.s3_endpoint or "").hostname:
            from snowbridge_py.connectors.object_stores.cloud import aws_endpoint

            if not (".amazonaws." in host or aws_endpoint(self.settings)):
                raise FatalError(f"the catalog has the table's files at {host}, so set custom_aws_endpoint to match")
        return self._store_at(url)
