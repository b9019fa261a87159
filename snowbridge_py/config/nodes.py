"""An evaluated config. Blocks and objects have one shape, so a group of options may be written either way."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple


class Position(NamedTuple):
    line: int
    column: int


NOWHERE = Position(0, 0)


class Broken:
    """Stands for a value whose error is already reported."""


@dataclass
class Group:
    entries: list["Entry"] = field(default_factory=list)

    def named(self, name: str) -> list["Entry"]:
        return [entry for entry in self.entries if entry.name == name]

    def take(self, name: str) -> list["Entry"]:
        """Remove and return the entries of that name."""
        taken = self.named(name)
        self.entries = [entry for entry in self.entries if entry.name != name]
        return taken


@dataclass(frozen=True)
class Value:
    content: "str | Decimal | bool | list[Value] | Group | Broken | None"
    at: Position
    # Variables that `env("X")` found unset while it made this value.
    unset: frozenset[str] = frozenset()
    # Variables that were set, but to nothing.
    empty: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Entry:
    name: str
    at: Position
    value: Value
    labels: tuple[str, ...] = ()


class HclError(Exception):
    def __init__(self, at: Position, text: str) -> None:
        super().__init__(text)
        self.at = at


def default_use(name: str, **options: str) -> Entry:
    """A `use` block that the config does not have."""
    entries = [Entry(option, NOWHERE, Value(text, NOWHERE)) for option, text in options.items()]
    return Entry("use", NOWHERE, Value(Group(entries), NOWHERE), (name,))
