"""Files of one message a line, read as the `file` source reads them, with line numbers."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from snowbridge_py.connectors.compression import STDIN, open_unpacked
from snowbridge_py.connectors.lines import bare
from snowbridge_py.plugin import MIB, FatalError

# A failure record can be several times its message.
MAX_LINE_BYTES = 256 * MIB


class Place(NamedTuple):
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


def read_lines(paths: Iterable[str]) -> Iterator[tuple[Place, bytes]]:
    """`-` is stdin. Raises FatalError."""
    for path in paths:
        with open_unpacked(STDIN if path == "-" else Path(path)) as (_, file, _):
            for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
                if len(raw) > MAX_LINE_BYTES:
                    raise FatalError(f"{Place(path, number)} is longer than {MAX_LINE_BYTES // MIB} MiB")
                if (line := bare(raw.removesuffix(b"\n"))).strip():
                    yield Place(path, number), line


class Group:
    """Things with one cause: how many, and the first."""

    def __init__(self, first: Place, example: str = "") -> None:
        self.first, self.example, self.count = first, example, 0
