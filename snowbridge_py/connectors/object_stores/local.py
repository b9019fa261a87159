"""A folder on local disk. obstore's local store is not used, because it never syncs and lists in no order."""

import contextlib
import fcntl
import os
import stat
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from snowbridge_py.connectors.access import check_writing_in
from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.object_stores.store import LOCK_LOST, LOCKED, MISSING, ObjectStore, StoredObject
from snowbridge_py.plugin import AccessReport
from snowbridge_py.support.folders import make_folders, sync_folder

# Spark, Arrow and our own source all pass over this name.
_TEMPORARY = "_temporary"


class LocalStore(ObjectStore):
    def __init__(self, folder: str, *, is_private: bool = False) -> None:
        super().__init__(folder)
        self._root = Path(folder)
        self._file_mode, self._folder_mode = (0o600, 0o700) if is_private else (0o666, 0o777)

    def objects(self, folder: str = "", after: str = "") -> Iterator[StoredObject]:
        with self._explained("list"):
            if stat.S_ISREG((status := self._root.stat()).st_mode):
                yield StoredObject("", status.st_size, status.st_mtime)
            elif (self._root / folder).is_dir():
                yield from self._walk(f"{folder}/" if folder else "", after)

    def read(self, stored: StoredObject, start: int, length: int) -> bytes:
        with self._explained("read", stored.key), (self._root / stored.key).open("rb", buffering=0) as file:
            if len(data := os.pread(file.fileno(), length, start)) < length:
                raise ServiceError(f"{self.name_of(stored.key)} has shrunk while it was read", "Changed")
            return data

    def put(self, key: str, data: bytes) -> None:
        path, temporary = self._root / key, self._root / _TEMPORARY / str(uuid.uuid4())
        with self._explained("write", may_pass=True):
            # A missing root may be a lost mount, so it is an error.
            temporary.parent.mkdir(self._folder_mode, exist_ok=True)
            make_folders(path.parent, self._folder_mode)
            try:
                with open(temporary, "xb", opener=self._open) as file:
                    fcntl.flock(file, fcntl.LOCK_EX)  # A replica that starts removes unlocked files.
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                    temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
            sync_folder(path.parent)

    def delete(self, keys: Sequence[str]) -> None:
        paths = [self._root / key for key in keys]
        with self._explained("delete in"):
            self._root.stat()  # A missing root may be a lost mount, which still has the files.
            for path in paths:
                path.unlink(missing_ok=True)
            for folder in {path.parent for path in paths}:
                with contextlib.suppress(FileNotFoundError):
                    sync_folder(folder)

    @contextlib.contextmanager
    def locked(self, key: str) -> Iterator[Callable[[], None]]:
        """The file is never removed, since two runs could then lock two files of the same name."""
        path = self._root / key

        def check() -> None:
            with contextlib.suppress(OSError):
                if os.path.samestat(path.stat(), os.fstat(file.fileno())):
                    return
            raise ServiceError(f"the lock {self.name_of(key)} was removed, so another run may hold it", LOCK_LOST)

        with contextlib.ExitStack() as stack:
            with self._explained("lock", key):
                self._root.stat()
                make_folders(path.parent, self._folder_mode)
                file = stack.enter_context(open(path, "ab", opener=self._open))
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise ServiceError(f"another run holds the lock {self.name_of(key)}", LOCKED) from None
            yield check

    def prepare_for_writing(self) -> None:
        """Makes the folder, and removes the temporary files that a crash has left."""
        with self._explained("write"):
            make_folders(self._root, self._folder_mode)
            (temporary := self._root / _TEMPORARY).mkdir(self._folder_mode, exist_ok=True)
            for path in temporary.iterdir():
                with contextlib.suppress(ValueError, OSError), path.open("rb") as file:
                    uuid.UUID(path.name)
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()

    def check_writing(self, report: AccessReport) -> None:
        check_writing_in(self._root, report)

    def remove_empty_folders(self) -> None:
        """A writer whose folder goes before its file is in it tries again."""
        for folder, _, _ in os.walk(self._root, topdown=False):
            if (path := Path(folder)) != self._root and path.name != _TEMPORARY:
                with contextlib.suppress(OSError):
                    path.rmdir()

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags, self._file_mode)

    def _walk(self, prefix: str, after: str) -> Iterator[StoredObject]:
        with os.scandir(self._root / prefix) as entries:
            names = sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries)
        for name in names:
            if prefix + name <= after and not (name.endswith("/") and after.startswith(prefix + name)):
                continue
            if name.endswith("/"):
                yield from self._walk(prefix + name, after)
                continue
            with contextlib.suppress(FileNotFoundError):  # A writer may have renamed its temporary file.
                if stat.S_ISREG((status := os.stat(f"{self.url}/{prefix}{name}")).st_mode):
                    yield StoredObject(prefix + name, status.st_size, status.st_mtime)

    @contextlib.contextmanager
    def _explained(self, verb: str, key: str = "", *, may_pass: bool = False) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            code = MISSING if isinstance(error, FileNotFoundError) else ""
            text = f"cannot {verb} {self.name_of(key)}: {error.strerror}"
            raise ServiceError(text, code, may_pass=may_pass) from None
