"""What a run of `erase` reports. It has counts and names, and never an id."""

from msgspec import Struct


class StoreReceipt(Struct, kw_only=True):
    name: str
    places: list[str]
    # The first search gives these three.
    total: int = 0
    matches: int = 0
    files: int = 0
    erased: int = 0
    # The last search gives these. `left` is None unless the store was erased from and then searched to its end.
    left: int | None = None
    unreadable: int = 0
    doubtful: int = 0
    undone: list[str] = []
    remarks: list[str] = []


class Unreached(Struct):
    place: str
    target: str


class Receipt(Struct, kw_only=True):
    format: int = 1
    time: str
    fields: list[str]
    people: int
    people_without_a_match: int = 0
    applied: bool = False
    complete: bool = False
    stores: list[StoreReceipt] = []
    elsewhere: list[Unreached] = []
    undone: list[str] = []
    warnings: list[str] = []
