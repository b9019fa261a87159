"""The databases that enrichments name. The main process fetches remote ones; workers notice when a file changes."""

import asyncio
import contextlib
import hashlib
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import unquote, urlsplit

from snowbridge_py.plugin import FatalError, HttpUrl, RetryLaterError
from snowbridge_py.support.inputs import is_recording_inputs
from snowbridge_py.support.logs import log

T = TypeVar("T")

_REMOTE = ("http", "https", "s3", "gs")
_REFRESH_SECONDS = 7 * 24 * 3600
_RETRY_SECONDS = 3600
_LOOK_SECONDS = 5
_KEEPS_OLD_DATA = "An enrichment keeps its old data"


class DataFile(Generic[T]):
    def __init__(self, path: Path, name: str, load: Callable[[Path], T], warnings: set[str]) -> None:
        self.path, self.name, self._load, self._warnings = path, name, load, warnings
        self._content: T | None = None
        self._version: object = None
        self._next_look = 0.0

    def load(self, path: Path) -> T:
        """Raises ValueError."""
        try:
            return self._load(path)
        except OSError as error:
            raise ValueError(f"cannot read {self.name}: {error.strerror}") from None
        except Exception as error:  # each format's library has its own
            detail = f": {error}" if isinstance(error, ValueError) else f" ({type(error).__name__})"
            raise ValueError(f"{self.name} is not a file of the right kind{detail}") from None

    def get(self) -> T:
        """A new file that cannot be used leaves the old one in place. With no old one, raises RetryLaterError."""
        if self._content is None or time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            version = None
            with contextlib.suppress(OSError):
                version = ((status := self.path.stat()).st_ino, status.st_mtime_ns, status.st_size)
            try:
                if self._content is None:
                    self._content = self.load(self.path)
                elif version != self._version:
                    if version and not version[-1]:
                        raise ValueError(f"{self.name} has no bytes, as when it is being written")
                    self._content = self.load(self.path)
            except ValueError as error:
                if self._content is None:
                    raise RetryLaterError(str(error)) from None
                self._warnings.add(f"{_KEEPS_OLD_DATA}: {error}")
            self._version = version
        return self._content


class Downloads:
    def __init__(self, folder_name: str, warnings: set[str]) -> None:
        self._folder_name, self._warnings = folder_name, warnings
        self._remote: dict[str, DataFile[Any]] = {}
        self._refreshing: asyncio.Task[None] | None = None

    def data_file(self, uri: str, database: str, load: Callable[[Path], T]) -> DataFile[T]:
        """Raises ValueError."""
        parts = urlsplit(uri)
        if parts.scheme in _REMOTE:
            url = parts._replace(path=f"{parts.path.rstrip('/')}/{database}").geturl()
            name = hashlib.sha256(url.encode()).hexdigest()
            file = DataFile(self._folder() / name, repr(HttpUrl(url)), load, self._warnings)
            return self._remote.setdefault(url, file)
        if parts.scheme not in ("", "file"):
            raise ValueError(f"the uri of {database} must be a folder, or start with file:, {':, '.join(_REMOTE)}:")
        path = Path(unquote(parts.path) if parts.scheme else uri, database)
        file = DataFile(path, str(path), load, self._warnings)
        if is_recording_inputs():  # a worker that starts while the file is being written must wait, and not fail
            file.load(path)
        return file

    async def open(self) -> None:
        if self._remote:
            try:
                await asyncio.to_thread(self._fetch_all)
            except ValueError as error:
                await self.close()
                raise FatalError(str(error)) from None
            self._refreshing = asyncio.create_task(self._refresh())

    async def close(self) -> None:
        if self._refreshing:
            self._refreshing.cancel()
        if self._remote:
            shutil.rmtree(self._folder(), ignore_errors=True)

    def _folder(self) -> Path:
        try:
            return Path(tempfile.gettempdir(), self._folder_name)
        except OSError:
            raise ValueError("a remote data file needs a writable temporary folder; set TMPDIR") from None

    async def _refresh(self) -> None:
        wait = _REFRESH_SECONDS
        while True:
            for _ in range(wait // _LOOK_SECONDS):
                await asyncio.sleep(_LOOK_SECONDS)
                if not all(file.path.exists() for file in self._remote.values()):  # a cleaner of TMPDIR took it
                    break
            try:
                await asyncio.to_thread(self._fetch_all)
                wait = _REFRESH_SECONDS
            except ValueError as error:
                log.warning(f"{_KEEPS_OLD_DATA}: {error}")
                wait = _RETRY_SECONDS

    def _fetch_all(self) -> None:
        from .fetching import fetch  # only the main process needs it

        for url, file in self._remote.items():
            fresh = file.path.with_suffix(".part")
            fetch(url, fresh, file.name)
            file.load(fresh)
            fresh.replace(file.path)
