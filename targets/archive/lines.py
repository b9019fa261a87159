"""Files of one message a line, as the S3 Loader writes them."""

import asyncio
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from snowbridge_py.connectors.files.compression import zstd
from snowbridge_py.connectors.files.lines import NOT_ONE_LINE
from snowbridge_py.plugin import ACCEPTED, Message, Messages, WriteOutcome

from .partitions import Partitions
from .window import Archive, FileWindow

_EXTENSIONS = {"gzip": ".gz", "zstd": ".zst", "none": ".txt"}
# A compressor takes more memory than this, so a small partition gets none until it is finished.
_WORTH_COMPRESSING_BYTES = 128 * 1024
_MOST_PARTITIONS = 256
_ZSTD: dict[int, int] = {zstd.CompressionParameter.window_log: 19, zstd.CompressionParameter.checksum_flag: 1}


class _GrowingFile:
    def __init__(self, compression: str) -> None:
        self._compression = compression
        self._compressor: Any = None
        self._pieces: list[bytes] = []
        self.size = 0

    def add(self, lines: bytes) -> None:
        if not self._compressor and self.size + len(lines) >= _WORTH_COMPRESSING_BYTES:
            self._start_compressing()
        self._pieces.append(piece := self._compressor.compress(lines) if self._compressor else lines)
        self.size += len(piece)

    def finish(self) -> bytes:
        if not self._compressor:
            self._start_compressing()
        return b"".join([*self._pieces, self._compressor.flush() if self._compressor else b""])

    def _start_compressing(self) -> None:
        if self._compression != "none":
            self._compressor = (
                zlib.compressobj(wbits=31) if self._compression == "gzip" else zstd.ZstdCompressor(options=_ZSTD)
            )
            self._pieces = [self._compressor.compress(b"".join(self._pieces))]
            self.size = len(self._pieces[0])


class LinesWindow(FileWindow):
    def __init__(self, archive: Archive, partitions: Partitions) -> None:
        super().__init__(archive)
        compression = self.settings.compression or "gzip"
        self.extension, self._partitions = _EXTENSIONS[compression], partitions
        self._files = defaultdict[str, _GrowingFile](lambda: _GrowingFile(compression))

    @property
    def is_full(self) -> bool:
        size = sum([file.size for file in self._files.values()])
        return size >= self.settings.max_file_bytes or len(self._files) >= (
            self.settings.max_open_partitions or _MOST_PARTITIONS
        )

    async def take(self, messages: Sequence[Message], encoded: list[Any]) -> Sequence[WriteOutcome]:
        return await asyncio.wrap_future(self.archive.filling.submit(self._add, Messages.of(messages)))

    def finished_files(self, written_at: float) -> Iterator[tuple[str, bytes]]:
        while self._files:
            partition, file = self._files.popitem()
            yield self.new_key(partition, written_at), file.finish()

    def _add(self, messages: Messages) -> list[WriteOutcome]:
        if self._partitions.is_constant and messages.lines.count(b"\n") == len(messages):
            self._files[self._partitions.of_line(b"")].add(messages.lines)
            return [ACCEPTED] * len(messages)
        grouped: defaultdict[str, list[bytes]] = defaultdict(list)
        outcomes: list[WriteOutcome] = []
        for data in messages.data():
            outcomes.append(NOT_ONE_LINE if b"\n" in data else ACCEPTED)
            if outcomes[-1] is ACCEPTED:
                grouped[self._partitions.of_line(data)].append(data)
        for partition, lines in grouped.items():
            self._files[partition].add(b"\n".join([*lines, b""]))
        return outcomes
