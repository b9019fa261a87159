import asyncio
import glob
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from snowbridge_py.connectors.compression import open_unpacked
from snowbridge_py.connectors.lines import batches_in
from snowbridge_py.plugin import Batch, FatalError, LocalSource, Settings, option


class FileSourceSettings(Settings):
    path: str = option("A file, or a glob (`**` spans folders). gzip and zstd are unpacked, whatever the name.")


class FileSource(LocalSource[FileSourceSettings]):
    """Reads files in name order, one message a line, and ends. It keeps no position: a new run starts again."""

    settings_class = FileSourceSettings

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
            raise FatalError("the input files were not read to their end")

    def _read_all(self) -> Iterator[Batch]:
        for path in self._paths:
            with open_unpacked(path) as (stored, stream, is_packed):
                start = self._bar.n
                for batch in batches_in(stream, is_packed=is_packed):
                    yield batch
                    if stored.seekable():
                        self._bar.update(start + stored.tell() - self._bar.n)


def _matching(pattern: str) -> list[Path]:
    literal = Path(os.path.expanduser(pattern))
    found = [literal] if literal.exists() else map(Path, sorted(glob.glob(str(literal), recursive=True)))
    if paths := [path for path in found if not path.is_dir()]:
        return paths
    hint = f"; for the files in that folder, write {literal / '*'}" if literal.is_dir() else ""
    raise FatalError(f"no file matches {pattern}{hint}")
