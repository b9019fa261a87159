import asyncio
import glob
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from snowbridge_py.monitoring.logs import log
from snowbridge_py.plugin import Batch, FatalError, Settings, Source, option

from .lines import READ_BYTES, LineSplitter

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_UNPACKERS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".zst": zstd.open}


class FileSourceSettings(Settings):
    path: str = option("A file, or a glob (`**` spans folders). Names that end in `.gz` or `.zst` are unpacked.")


class FileSource(Source[FileSourceSettings]):
    """Reads files in name order, one message a line, and ends. It keeps no position: a new run starts again."""

    settings_class = FileSourceSettings
    reads_local_input = True

    async def open(self) -> None:
        self._paths = _matching(self.settings.path)
        try:
            size = sum(path.stat().st_size for path in self._paths)
        except OSError as error:
            raise FatalError(f"cannot read {error.filename}: {error.strerror}") from None
        self._bar = tqdm(total=size, unit="B", unit_scale=True, disable=not sys.stderr.isatty(), dynamic_ncols=True)
        self._batches = self._read_all()
        self._ended = False

    def local_files(self) -> Sequence[Path]:
        return self._paths

    async def read(self) -> Batch | None:
        batch = await asyncio.to_thread(next, self._batches, None)
        self._ended = batch is None
        return batch

    async def close(self) -> None:
        self._bar.close()
        if not self._ended:
            log.warning("The input files were not read to their end")

    def _read_all(self) -> Iterator[Batch]:
        for path in self._paths:
            lines = LineSplitter()
            try:
                yield from map(lines.feed, self._chunks(path))
            except EOFError:
                raise FatalError(f"{path} is truncated") from None
            except (gzip.BadGzipFile, zlib.error, zstd.ZstdError):
                raise FatalError(f"{path} is damaged, or is not a {path.suffix} file") from None
            except OSError as error:
                raise FatalError(f"cannot read {path}: {error.strerror}") from None
            yield lines.finish()

    def _chunks(self, path: Path) -> Iterator[bytes]:
        with io.BufferedReader(io.FileIO(path)) as stored:
            unpack = _UNPACKERS.get(path.suffix.lower())
            if unpack and not stored.peek(1):
                raise EOFError
            stream: io.BufferedIOBase = unpack(stored) if unpack else stored
            start, chunk = self._bar.n, bytearray()
            try:
                # Unlike read, read1 hands over what precedes a fault before it raises.
                while piece := stream.read1(READ_BYTES):
                    chunk += piece
                    if len(chunk) >= READ_BYTES // 2 or not unpack:
                        yield bytes(chunk)
                        chunk.clear()
                    if stored.seekable():
                        self._bar.update(start + stored.tell() - self._bar.n)
            except Exception:
                yield bytes(chunk)
                raise
            yield bytes(chunk)


def _matching(pattern: str) -> list[Path]:
    literal = Path(os.path.expanduser(pattern))
    found = [literal] if literal.exists() else map(Path, sorted(glob.glob(str(literal), recursive=True)))
    if paths := [path for path in found if not path.is_dir()]:
        return paths
    hint = f"; for the files in that folder, write {literal / '*'}" if literal.is_dir() else ""
    raise FatalError(f"no file matches {pattern}{hint}")
