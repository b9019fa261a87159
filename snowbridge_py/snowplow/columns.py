"""The 131 columns of an enriched event."""

from dataclasses import dataclass
from pathlib import Path

from snowbridge_py.support.spelling import did_you_mean


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


@dataclass(frozen=True, slots=True)
class Column:
    index: int
    name: str
    type: str
    max_length: int  # Enrich's limit, in UTF-16 units; 0 is none

    def __hash__(self) -> int:
        return self.index

    @property
    def holds_json(self) -> bool:
        return self.type in ("entities", "self_describing")

    def holds(self, text: str) -> bool:
        return not self.max_length or utf16_length(text) <= self.max_length

    @staticmethod
    def from_text(name: str) -> "Column":
        if name not in BY_NAME:
            raise ValueError(f'unknown column "{name}"{did_you_mean(name, BY_NAME)}')
        return BY_NAME[name]


_ROWS = map(str.split, Path(__file__).with_name("columns.tsv").read_text(encoding="utf-8").splitlines()[1:])

COLUMNS = tuple(Column(index, name, kind, int(length)) for index, (name, kind, length) in enumerate(_ROWS))
BY_NAME = {column.name: column for column in COLUMNS}
BY_NAME["refr_dvce_tstamp"] = BY_NAME["refr_device_tstamp"]  # its name in warehouses and in Enrich

CONTEXTS = BY_NAME["contexts"]
DERIVED_CONTEXTS = BY_NAME["derived_contexts"]
UNSTRUCT_EVENT = BY_NAME["unstruct_event"]
JSON_COLUMNS = (CONTEXTS, DERIVED_CONTEXTS, UNSTRUCT_EVENT)
