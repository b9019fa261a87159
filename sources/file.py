import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from snowbridge_py.connectors.files.compression import open_stored
from snowbridge_py.connectors.files.line_files import LineFile, LineFilesSource
from snowbridge_py.plugin import AccessReport, FatalError, Settings, option


class FileSourceSettings(Settings):
    path: str = option("A file, or a glob (`**` spans folders). gzip, zstd and bzip2 are unpacked, whatever the name.")


class FileSource(LineFilesSource[FileSourceSettings]):
    """Reads files in name order, one message a line, and ends. It keeps no position: a new run starts again."""

    settings_class = FileSourceSettings

    async def check_access(self, report: AccessReport) -> None:
        report.advice = "mend the path, or let the daemon's user read the files"
        paths = _matching(self.settings.path)
        if barred := next((path for path in paths if not os.access(path, os.R_OK)), None):
            raise FatalError(f"cannot read {barred}")
        report.passed.append(f"the files that match {self.settings.path} may be read ({len(paths):,} found)")

    async def open(self) -> None:
        self._paths = _matching(self.settings.path)
        try:
            self._sizes = [path.stat().st_size for path in self._paths]
        except OSError as error:
            raise FatalError(f"cannot read {error.filename}: {error.strerror}") from None
        self.start_reading(sum(self._sizes))

    def local_files(self) -> Sequence[Path]:
        return self._paths

    def files(self) -> Iterator[LineFile]:
        return (
            LineFile(str(path), size, open_stored(path)) for path, size in zip(self._paths, self._sizes, strict=True)
        )


def _matching(pattern: str) -> list[Path]:
    literal = Path(os.path.expanduser(pattern))
    found = [literal] if literal.exists() else map(Path, sorted(glob.glob(str(literal), recursive=True)))
    if paths := [path for path in found if not path.is_dir()]:
        return paths
    hint = f"; for the files in that folder, write {literal / '*'}" if literal.is_dir() else ""
    raise FatalError(f"no file matches {pattern}{hint}")
