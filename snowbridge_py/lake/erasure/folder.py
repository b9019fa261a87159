"""Erases people from a plain folder. A file is replaced under its own key, so a kill leaves nothing to mend."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, ServiceError, persist_blocking
from snowbridge_py.connectors.object_stores.local import LocalStore
from snowbridge_py.connectors.object_stores.reading import NO_DATA, range_reader
from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.connectors.object_stores.store import LOCKED, Readable, StoredObject
from snowbridge_py.lake.erasure.history import sift_old_versions
from snowbridge_py.lake.erasure.job import ErasureJob, FileCounts
from snowbridge_py.lake.erasure.lines import StoredLines
from snowbridge_py.lake.fetching import ahead
from snowbridge_py.lake.journal import START_OF_JOURNAL, settle_journals
from snowbridge_py.lake.names import LINES_NAME, LOCK, PARQUET_NAME, SIGN_OF_AN_OWNER
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.extras import missing_extra
from snowbridge_py.support.logs import RareWarnings

# The lease of a killed run lasts for two minutes, and a compaction may take longer.
_LOCK_WAIT_SECONDS = 600
_MOST_LISTINGS = 5
_warnings = RareWarnings()


class FolderErasure:
    """It takes every file below the folder, whatever format and prefix the target has today."""

    def __init__(self, job: ErasureJob, url: Location, *, is_parquet: bool, has_values_in_names: bool) -> None:
        self._job, self._url, self._store = job, url, job.open_store(url)
        self._is_parquet, self._has_values_in_names = is_parquet, has_values_in_names
        # These are the starts of the keys that belong to a table, and to an archive with a lock of its own.
        self._tables: tuple[str, ...] = ()
        self._inner: tuple[str, ...] = ()

    def search(self) -> None:
        for _, matches in self._matching_files():
            self._job.count_matches(matches)
        sift_old_versions(self._job, self._url, self._tally, None)
        for inner in self._inner_archives():
            inner.search()

    def erase(self) -> None:
        next(self._store.objects(), None)  # A misspelt folder must be an error, and not be made.
        self._store.prepare_for_writing()
        with self._locked() as confirm_lock:
            settle_journals(self._store, confirm_lock, self._listing())
            for stored, matches in self._matching_files():
                try:
                    self._replace(stored, confirm_lock)
                    self._job.count_removed(self._store.name_of(stored.key), matches)
                except FatalError as error:
                    self._job.leave_undone(str(error))
                    confirm_lock()
            if self._has_values_in_names and isinstance(self._store, LocalStore):
                self._store.remove_empty_folders()
            # A journal lists keys, and a key may hold an event's values.
            sift_old_versions(self._job, self._url, self._tally, lambda key: key.startswith(START_OF_JOURNAL))
        for inner in self._inner_archives():
            inner.erase()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Callable[[], None]]:
        """Without the lock, a compaction could write rows back that it had read before they were erased."""
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        with contextlib.ExitStack() as stack:
            while True:
                try:
                    confirm_lock = stack.enter_context(self._store.locked(LOCK))
                    break
                except ServiceError as error:
                    if error.code != LOCKED or time.monotonic() > deadline:
                        raise
                    _warnings.warn(f"Waiting, since another run holds the lock {self._store.name_of(LOCK)}")
                    time.sleep(1)
            yield confirm_lock

    def _listing(self) -> dict[str, StoredObject]:
        found = persist_blocking(lambda: {one.key: one for one in self._store.objects()}, ATTEMPTS_AT_START)
        signs = list(filter(None, map(SIGN_OF_AN_OWNER.match, found)))
        self._tables = tuple({sign["folder"] for sign in signs if sign["table"]})
        inner = {sign["folder"] for sign in signs if not sign["table"]}
        self._inner = tuple(sorted(one for one in inner if not one.startswith(tuple(inner - {one}))))
        if "" in self._tables and self._is_parquet:
            raise FatalError("the folder holds a table, whose files only the table can replace")
        if self._tables:
            self._job.remark("the folder also holds a table, which is searched only if a target names it")
        return found

    def _inner_archives(self) -> Iterator["FolderErasure"]:
        for start in self._inner:
            folder = "/".join(filter(None, [self._url.folder, start.removesuffix("/")]))
            url = replace(self._url, folder=folder)
            yield FolderErasure(self._job, url, is_parquet=False, has_values_in_names=False)

    def _matching_files(self) -> Iterator[tuple[StoredObject, int]]:
        """If a file cannot be read, a compaction may have moved its rows. So the folder is then listed again."""
        seen, failed = set[str](), dict[str, str]()
        for _ in range(_MOST_LISTINGS):
            found = self._listing()
            if failed and found.keys() >= failed.keys() and all(key in seen for key in found.keys() - failed.keys()):
                break
            failed = {}
            for stored, counted in self._tallies(one for key, one in found.items() if key not in seen):
                if isinstance(counted, FatalError):
                    failed[stored.key] = str(counted)
                    continue
                seen.add(stored.key)
                self._job.count_searched(counted)
                if counted.matches:
                    yield stored, counted.matches
            if not failed:
                break
        for problem in failed.values():
            self._job.leave_undone(problem)

    def _tallies(self, files: Iterable[StoredObject]) -> Iterator[tuple[StoredObject, FileCounts | FatalError]]:
        def tally(stored: StoredObject) -> FileCounts | FatalError:
            try:
                return self._tally(self._store, stored)
            except FatalError as error:
                return error

        def tally_if_parquet(stored: StoredObject) -> tuple[StoredObject, FileCounts | FatalError | None]:
            return stored, tally(stored) if stored.key.endswith(".parquet") else None

        # Matching a message learns from those before it, so lines are read in one thread.
        return ((stored, counted or tally(stored)) for stored, counted in ahead(tally_if_parquet, files))

    def _tally(self, store: Readable, stored: StoredObject) -> FileCounts:
        key, size, read = stored.key, stored.size, range_reader(store, stored)
        is_of_a_table = key.startswith(self._tables) and not LINES_NAME.fullmatch(key)
        if not size or NO_DATA.search(key) or is_of_a_table or key.startswith(self._inner):
            return FileCounts()
        if not key.endswith(".parquet"):
            return StoredLines(key, size, read).tally(self._job.people)
        if advice := missing_extra("parquet", "pyarrow"):
            raise FatalError(f"a Parquet file {advice}")
        from snowbridge_py.lake.erasure.rows import RowFinder  # Arrow is an extra.
        from snowbridge_py.lake.reading import ParquetInput

        return RowFinder(self._job.people, self._job.columns).tally(ParquetInput(key, size, read))

    def _replace(self, stored: StoredObject, confirm_lock: Callable[[], None]) -> None:
        key, size, read = stored.key, stored.size, range_reader(self._store, stored)
        if LINES_NAME.fullmatch(key):
            rest = StoredLines(key, size, read).without(self._job.people)
        elif PARQUET_NAME.fullmatch(key):
            from snowbridge_py.lake.erasure.rows import RowFinder, without_rows  # Arrow is an extra.
            from snowbridge_py.lake.reading import ParquetInput

            file = ParquetInput(key, size, read)
            positions = RowFinder(self._job.people, self._job.columns).positions(file)
            rest = without_rows(file, positions, self._job.compression)
        else:
            # Such a name may be anything, even the person's id.
            raise FatalError("a file with a match is not named as the daemon names its files, so it was left alone")
        confirm_lock()
        change = partial(self._store.put, key, rest) if rest else partial(self._store.delete, [key])
        persist_blocking(change, ATTEMPTS_AT_START)
