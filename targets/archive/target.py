import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, persist_blocking
from snowbridge_py.plugin import (
    MIB,
    BadEventError,
    ConfigError,
    Message,
    RetryLaterError,
    Role,
    StagedTarget,
    Transform,
    Window,
)
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.support.pace import Pace

from .checks import check_steps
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
        self.preparer = ToRows(settings) if settings.is_parquet else None

    def folder_url(self) -> str:
        return self.settings.url.absolute

    def check_after(self, steps: Sequence[Transform[Any]], *, asks_registries: bool) -> Iterable[ConfigError]:
        catalog = Catalog(self.settings.repositories, asks_registries=asks_registries)
        return check_steps(self.settings, steps, catalog) if self.preparer else ()

    def refusal(self, message: Message) -> str | None:
        try:
            if self.preparer:
                self.preparer.apply(message)
        except (BadEventError, RetryLaterError) as error:
            return str(error)
        return None

    async def open(self) -> None:
        self._archive = await asyncio.to_thread(persist_blocking, self._connect, ATTEMPTS_AT_START)

    def new_window(self) -> Window:
        if not self.preparer:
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
