"""Remembers which failure records in parts are being erased, since a killed run leaves too few parts to read."""

import contextlib
import hashlib
import os
from pathlib import Path

import msgspec

from snowbridge_py.engine.control.private_socket import is_private, socket_folder
from snowbridge_py.plan.model import Plan
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.folders import sync_folder
from snowbridge_py.support.versioned import NewerFormatError, Versioned, decode_versioned

_FORMAT = 1


class _Rejoined(Versioned):
    # As in `ListedPeople.rejoined`, so it holds nothing of the people who are erased.
    payloads: dict[str, bytes]


class PartsJournal:
    """Its methods raise FatalError."""

    def __init__(self, plan: Plan, store_name: str) -> None:
        name = hashlib.sha256(f"{Path.cwd()}\n{store_name}".encode(errors="replace")).hexdigest()[:16]
        self._path = socket_folder(plan.settings.tap.folder) / f"erase-{name}.json"

    def read(self) -> dict[str, bytes]:
        try:
            data = self._path.read_bytes() if is_private(self._path.parent) else None
            return decode_versioned(data, _Rejoined, _FORMAT).payloads if data else {}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except NewerFormatError as error:
            raise FatalError(f"{self._path} {error}") from None
        except (OSError, ValueError):
            raise FatalError(f"{self._path}, which a killed run has left, cannot be read") from None

    def write(self, payloads: dict[str, bytes]) -> None:
        if not payloads:
            return
        try:
            self._path.parent.mkdir(0o700, exist_ok=True)
            if not is_private(self._path.parent):
                raise FatalError(f"others can write to {self._path.parent}; see tap.folder")
            with open(self._unfinished, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(msgspec.json.encode(_Rejoined(_FORMAT, payloads)))
                file.flush()
                os.fsync(file.fileno())
            self._unfinished.replace(self._path)
            sync_folder(self._path.parent)
        except OSError as error:
            raise FatalError(f"cannot write {self._path}: {error.strerror}; see tap.folder") from None

    def remove(self) -> None:
        for path in (self._unfinished, self._path):
            with contextlib.suppress(OSError):
                path.unlink()

    @property
    def _unfinished(self) -> Path:
        return self._path.with_suffix(".new")
