"""What every store can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

MISSING = "NotFound"


class StoredObject(NamedTuple):
    key: str  # below the store's folder, with `/` between its parts
    size: int
    modified: float  # seconds since 1970
    version: str | None = None


class ObjectStore(ABC):
    """Its methods raise ServiceError."""

    def __init__(self, url: str) -> None:
        self.url = url

    @abstractmethod
    def objects(self, folder: str = "", after: str = "") -> Iterator[StoredObject]:
        """In the order of their keys, as they are found. A URL that names one object gives it, with an empty key."""

    @abstractmethod
    def read(self, stored: StoredObject, start: int, length: int) -> bytes:
        """It fails if the object has been replaced since it was listed."""

    @abstractmethod
    def put(self, key: str, data: bytes) -> None:
        """The object is durable when it returns, and no reader sees a part of it."""

    @abstractmethod
    def prepare_for_writing(self) -> None:
        """Finds what can be found wrong without leaving an object."""

    def name_of(self, key: str) -> str:
        return f"{self.url}/{key}" if key else self.url
