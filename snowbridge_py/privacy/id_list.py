"""Reads a file that lists people, for `suppress` and `erase`."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, takewhile
from typing import TextIO

import msgspec

DIGEST = re.compile("[0-9a-fA-F]{64}")

_SEPARATORS = ",;\t"
_PEEKED = 1024
# Such an entry would match nobody.
_PIECE_OF_CODE = re.compile(r""".*[\[{(] *["'].*|'.*'|- .+|[\[\]{}]""")
_ROUNDED_NUMBER = re.compile(r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]+")


class UnreadableListError(Exception):
    """Its text names the file and the cause, and no entry."""


def ids_in(path: str, column: str, *, takes_line: Callable[[str], bool] | None = None) -> Iterator[str]:
    """Reading stops at the first line that `takes_line` refuses. Raises UnreadableListError."""
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            is_json = not column and file.read(_PEEKED).lstrip().startswith("[")
            file.seek(0)
            lines = takewhile(takes_line, file) if takes_line else file
            yield from _json_entries(file) if is_json else _entries(lines, column)
    except OSError as error:
        raise UnreadableListError(f"cannot read the list {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UnreadableListError(f'the list {path} is not UTF-8; save it as "CSV UTF-8"') from None
    except (ValueError, csv.Error) as error:
        raise UnreadableListError(f"cannot read the list {path}: {error}") from None


def _json_entries(file: TextIO) -> Iterator[str]:
    try:
        items = msgspec.json.decode(file.read(), type=list[str | int])
    except msgspec.DecodeError:
        raise ValueError("it starts with [, but is no JSON list of texts or whole numbers") from None
    return filter(None, (str(item).strip() for item in items))


def _entries(file: Iterator[str], column: str) -> Iterator[str]:
    if not (first := next(file, "")):
        raise ValueError("it has no bytes, as when it is being written; a list of nobody is one empty line")
    skipped = 0
    while first and (not first.strip(f"{_SEPARATORS} \r\n") or re.fullmatch(r"sep=.\s*", first)):
        first, skipped = next(file, ""), skipped + 1
    if "\0" in first:
        raise ValueError('it is not UTF-8; save it as "CSV UTF-8"')
    separator, position, width = _layout(first, column)
    rows = csv.reader(file if column else chain([first], file), delimiter=separator, skipinitialspace=True, strict=True)
    has_rows = has_entries = False
    for row in rows:
        if not any(cells := [cell.strip("\0\ufeff").strip() for cell in row]):
            continue
        line = f"line {rows.line_num + skipped + bool(column)}"
        if position >= len(cells):
            raise ValueError(f"{line} has too few columns")
        if column and any(cells[width:]):
            raise ValueError(f"{line} has more columns than the first; is a quote missing?")
        if any(cells[width:]):
            raise ValueError(f'{line} has several columns; name the one to use, as in column = "user_id"')
        if _ROUNDED_NUMBER.fullmatch(entry := cells[position]):
            raise ValueError(f"a spreadsheet has rounded the number in {line}; format the column as text")
        if _PIECE_OF_CODE.fullmatch(entry):
            raise ValueError(f"{line} looks like JSON, YAML or SQL; write only the value, one on each line")
        if "\n" in entry:
            raise ValueError(f"the value that ends in {line} holds a line break; is a quote missing?")
        has_rows = True
        if entry:
            has_entries = True
            yield entry
    if has_rows and not has_entries:
        raise ValueError(f'the column "{column}" is empty in every row; a table of nobody has only its first line')


def _layout(first: str, column: str) -> tuple[str, int, int]:
    """The separator, which depends on the spreadsheet's language; the position of the column; and their number."""
    if not column:
        return max(_SEPARATORS, key=first.count), 0, 1
    for separator in _SEPARATORS:
        header = next(csv.reader([first], delimiter=separator, skipinitialspace=True), [])
        names = [name.strip().casefold() for name in header]
        if names.count(column.casefold()) > 1:
            raise ValueError(f'its first line has the column "{column}" twice')
        if column.casefold() in names:
            return separator, names.index(column.casefold()), len(names)
    raise ValueError(f'its first line has no column "{column}"')
