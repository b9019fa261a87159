import asyncio
from collections.abc import Iterable
from dataclasses import replace

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, persist_blocking
from snowbridge_py.plugin import MIB, ConfigError, Effects, Field, Role, StagedTarget, Surroundings, Window
from snowbridge_py.snowplow.warehouse.plain_columns import NEVER_NULL
from snowbridge_py.support.pace import Pace

from .checks import check_table
from .lines import LinesWindow
from .rows import ToRows
from .settings import ArchiveSettings
from .window import Archive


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
        if not settings.is_parquet:
            return Effects(folder=settings.url.absolute)
        return Effects(
            takes=("an event in TSV",),
            needs_filled=tuple(map(Field.from_text, NEVER_NULL)),
            folder=settings.url.absolute,
            repositories=tuple(settings.repositories),
            encoder=ToRows,
        )

    @classmethod
    def check_in(cls, settings: ArchiveSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        catalog = surroundings.catalog(cls.describe(settings))
        return check_table(settings, surroundings.earlier, catalog) if catalog else ()

    async def open(self) -> None:
        self._archive = await asyncio.to_thread(persist_blocking, self._connect, ATTEMPTS_AT_START)

    def new_window(self) -> Window:
        if not self.settings.is_parquet:
            return LinesWindow(self._archive, self._partitions)
        from .parquet import ParquetWindow  # an extra

        return ParquetWindow(self._archive, self._column_owners)

    def _connect(self) -> Archive:
        settings = self.settings
        store = settings.store(settings.url, is_private=self.role != "target")
        store.prepare_for_writing()
        archive = Archive(settings, store, Pace(settings.max_requests_per_second))
        if not settings.iceberg:
            return archive
        from .iceberg import IcebergTable  # an extra

        (table := IcebergTable(settings, settings.iceberg)).make()
        return replace(archive, commit=table.commit)
