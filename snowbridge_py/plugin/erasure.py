"""The contract of a store from which `erase` can remove people."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol, runtime_checkable

from snowbridge_py.snowplow.fields import Field


class Fate(Enum):
    KEPT = "kept"
    REMOVED = "removed"
    # The message may be a listed person's, but that is not certain. It stays, and the run ends with status 1.
    UNREADABLE = "unreadable"


class People(Protocol):
    """The people to erase, as one store holds them. No value may reach a log, a journal or an error's text."""

    @property
    def fields(self) -> Sequence[Field]:
        """A row is a listed person's if any one of these fields matches."""

    @property
    def fields_seen(self) -> set[Field]:
        """A store may note here the fields for which it has held any value. The notes last for the whole run."""

    def values(self, field: Field) -> Set[str]:
        """The values as `normalised_id` spells them. A store may narrow its search by them, but `has` decides."""

    def has(self, field: Field, value: str | int | float) -> bool:
        """Whether a stored value is a listed person's. Letter case, spaces and numbers count as in `suppress`."""

    def fate_of(self, data: bytes) -> Fate | bytes:
        """Takes a stored message of any shape, without its line break. Bytes are to be stored in its place.

        It learns from what it sees, since a failure record may come in parts. So `search` must show it every message.
        """


@dataclass
class Findings:
    """What a search or an erasure has met so far. Another thread reads the counts, to show the progress."""

    # These count rows or messages. `total` has those that were looked at, matching or not.
    matches: int = 0
    total: int = 0
    unreadable: int = 0
    # This counts the files with a match.
    files: int = 0
    # Each text names something that could not be searched or erased, and makes the status 1.
    undone: list[str] = field(default_factory=list)
    # Each text says something that the user should know, such as that erasing ends time travel.
    remarks: list[str] = field(default_factory=list)

    def note_missing(self, what: str) -> None:
        """For a store that the daemon makes when it starts. Finding nobody there proves nothing."""
        self.undone.append(f"{what} does not exist; run erase with the daemon's config, variables and working folder")

    def sift(self, people: People, data: bytes) -> bytes | None:
        """Counts a message. Returns `data` itself if it stays as it is, other bytes to replace it, or None."""
        fate = people.fate_of(data)
        self.total += 1
        if fate is Fate.KEPT or fate is Fate.UNREADABLE:
            self.unreadable += fate is Fate.UNREADABLE
            return data
        self.matches += 1
        return None if fate is Fate.REMOVED else fate


@runtime_checkable
class Erasable(Protocol):
    """A target from whose store `erase` can remove people.

    Both methods are called without `open`, outside any event loop, and may block. They work in bounded memory, and
    raise FatalError if they cannot go on.
    """

    @property
    def store_name(self) -> str | None:
        """It holds no secret, and targets that write to the same place have the same. None if it cannot erase."""

    def search(self, people: People, findings: Findings) -> None:
        """Changes nothing. It counts every match that is still stored, even one that no reader is shown."""

    def erase(self, people: People, findings: Findings) -> None:
        """Counts what it removes. It is called even if `search` found nothing, so it can finish a killed run."""


@runtime_checkable
class FormMasker(Protocol):
    """A step with `Effects.masks_forms` that can say what it makes of an id, so that `erase` can look for that."""

    def masking_of(self, field: Field, salt: str | None) -> Callable[[str], Set[str]]:
        """The function gives all that a value of the field may become, or nothing if that no longer tells who it was.

        `salt` is an earlier one, or None for the step's own. Raises ValueError if the step would refuse that salt.
        """
