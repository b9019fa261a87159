"""Files of one message a line, as the S3 Loader writes them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from snowbridge_py.connectors.files.lines import NOT_ONE_LINE
from snowbridge_py.lake.growing_file import GrowingFile
from snowbridge_py.lake.names import EXTENSIONS_OF_LINES
from snowbridge_py.plugin import ACCEPTED, Message, Messages, WriteOutcome

from .partitions import Partitions
from .window import Archive, FileWindow

_MOST_PARTITIONS = 256


class LinesWindow(FileWindow):
    def __init__(self, archive: Archive, partitions: Partitions) -> None:
        super().__init__(archive)
        compression = self.settings.compression or "gzip"
        self.extension, self._partitions = EXTENSIONS_OF_LINES[compression], partitions
        self._files = defaultdict[str, GrowingFile](lambda: GrowingFile(compression))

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
