"""Makes a file of lines in memory."""

import zlib
from typing import Any

from snowbridge_py.connectors.files.compression import zstd

# A compressor takes more memory than this, so a small partition gets none until it is finished.
_WORTH_COMPRESSING_BYTES = 128 * 1024
_ZSTD: dict[int, int] = {zstd.CompressionParameter.window_log: 19, zstd.CompressionParameter.checksum_flag: 1}


class GrowingFile:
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
