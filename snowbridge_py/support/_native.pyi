"""These are the types of the accelerator in `native/`. None always means that Python must do the work."""

from collections.abc import Callable, Sequence
from typing import Any

def ascii_json(json: bytes) -> str | None: ...
def line_sizes(text: bytes) -> list[int] | None: ...

class Layout:
    def __init__(self, columns: list[tuple[str, str]], json_columns: list[int], header_mark: int) -> None: ...
    def texts(self, lines: bytes, sizes: list[int], index: int) -> list[str] | None: ...
    def is_event(self, line: bytes) -> bool: ...

class PayloadReader:
    def __init__(self, names: list[tuple[str, tuple[int, int]]]) -> None: ...
    def fields(self, data: bytes) -> dict[str, Any] | None: ...

class Writer:
    def __init__(
        self,
        layout: Layout,
        parse_schema: Callable[[str], object],
        *,
        is_nested: bool = False,
        only: set[str] | None = None,
    ) -> None: ...
    def one(self, line: bytes) -> bytes | None: ...
    def batch(self, lines: bytes, sizes: list[int]) -> tuple[bytes, list[int]] | None: ...

class Masker:
    def __init__(
        self,
        layout: Layout,
        rules: Sequence[object],
        paths_in: Callable[[str], list[str | None]],
        copy_signs: object,
        fingerprints: object | None,
    ) -> None: ...
    def one(self, line: bytes) -> tuple[bytes | None, list[int]] | None: ...

class Scrubber:
    def __init__(
        self,
        layout: Layout,
        columns: list[tuple[int, bool]],
        parse_schema: Callable[[str], object],
        is_named: Callable[[str], bool],
        sieve: object,
        fingerprints: object,
    ) -> None: ...
    def one(self, line: bytes, rewriter: object, with_fingerprint: bool) -> bytes | None: ...
