"""What every store can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from snowbridge_py.plugin import AccessReport

MISSING = "NotFound"
LOCKED = "Locked"
LOCK_LOST = "LockLost"


class StoredObject(NamedTuple):
    key: str  # A key is relative to the store's folder, and has `/` between its parts.
    size: int
    modified: float  # The time is in seconds since 1970.
    version: str | None = None


class Readable(Protocol):
    def read(self, stored: StoredObject, start: int, length: int) -> bytes: ...


class ObjectStore(ABC):
    """A store's methods raise ServiceError."""

    def __init__(self, url: str) -> None:
        self.url = url

    @abstractmethod
    def objects(self, folder: str = "", after: str = "") -> Iterator[StoredObject]:
        """Yields objects in the order of their keys. If the URL names one object, that object has an empty key."""

    @abstractmethod
    def read(self, stored: StoredObject, start: int, length: int) -> bytes:
        """The read fails if the object has been replaced since it was listed."""

    @abstractmethod
    def put(self, key: str, data: bytes) -> None:
        """The object is durable when the call returns, and no reader ever sees a part of it."""

    @abstractmethod
    def delete(self, keys: Sequence[str]) -> None:
        """The objects are gone for good when the call returns. A missing key is no error."""

    @abstractmethod
    def locked(self, key: str) -> AbstractContextManager[Callable[[], None]]:
        """Holds a lock across machines. Entering raises ServiceError with the code LOCKED if another run holds it.

        Call the yielded function before each destructive step. It raises ServiceError with the code LOCK_LOST if
        another run may hold the lock by now. The object at `key` stays when the lock is given back.
        """

    @abstractmethod
    def prepare_for_writing(self) -> None:
        """Checks the store as far as that is possible without leaving an object in it."""

    @abstractmethod
    def check_writing(self, report: AccessReport) -> None:
        """For `check`. Unlike `prepare_for_writing`, it makes and removes nothing."""

    def name_of(self, key: str) -> str:
        return f"{self.url}/{key}" if key else self.url
