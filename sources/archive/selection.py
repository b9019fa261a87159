"""Which of an archive's objects a pipeline reads, by the glob, the dates and its shard."""

from collections.abc import Iterator
from datetime import UTC, date, datetime

from snowbridge_py.connectors.object_stores.reading import data_objects
from snowbridge_py.connectors.object_stores.store import ObjectStore, StoredObject
from snowbridge_py.plugin import FatalError

from .days import day_in
from .settings import ArchiveSourceSettings


class ObjectSelection:
    """One pass over the listing. It raises FatalError at its end if no object is selected for any shard."""

    def __init__(self, settings: ArchiveSourceSettings, store: ObjectStore) -> None:
        self._settings, self._store = settings, store
        self.dated_by_change = 0

    def __iter__(self) -> Iterator[StoredObject]:
        settings, is_empty = self._settings, True
        for stored in filter(self._selects, data_objects(self._store, settings.glob.folder)):
            is_empty = False
            if settings.is_ours(stored):
                yield stored
        if is_empty:
            dates = " and the dates" if settings.has_dates else ""
            raise FatalError(f"no object in {settings.url} matches {settings.glob}{dates}")

    def _selects(self, stored: StoredObject) -> bool:
        settings = self._settings
        if not settings.glob.pattern.fullmatch(stored.key):
            return False
        return not settings.has_dates or settings.includes(self._day_of(stored))

    def _day_of(self, stored: StoredObject) -> date:
        if day := day_in(stored.key, self._settings.url.folder):
            return day
        if self._settings.is_ours(stored):
            self.dated_by_change += 1
        return datetime.fromtimestamp(stored.modified, UTC).date()
