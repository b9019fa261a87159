"""Each pipeline has its own part of a buffer. The first has the folder itself, and the others have folders in it."""

import contextlib
from pathlib import Path

from snowbridge_py.engine.buffer.database import FILE_NAME, PART
from snowbridge_py.engine.buffer.store import Store
from snowbridge_py.plugin import MIB
from snowbridge_py.support.logs import log
from snowbridge_py.support.share import share


def open_part(folder: Path, owner: str) -> Store:
    """It first takes over the parts of pipelines that no longer run. Raises FatalError, sqlite3.Error and OSError."""
    store = Store(folder / f"pipeline-{share.index}" if share.index else folder, owner)
    for file in sorted(folder.glob(f"pipeline-*/{FILE_NAME}")):
        number = int(part[1]) if (part := PART.fullmatch(file.parent.name)) else 0
        if number >= share.count and number % share.count == share.index:
            _take_over(Store(file.parent, owner), store, file)
    return store


def _take_over(left: Store, store: Store, file: Path) -> None:
    """A crash in the middle repeats a few rows, and loses none."""
    if left.totals.messages:
        log.info(f"Taking over {file.parent}", extra={"fields": {"messages": left.totals.messages}})
    while rows := left.with_repair(lambda: left.read(0, 8 * MIB)):
        if groups := [group for _, group in rows if group]:
            store.append(groups)
        left.delete([row for row, _ in rows])
        while left.disk_is_full() and left.shrink(is_urgent=True):
            pass
    left.close()
    file.unlink()
    with contextlib.suppress(OSError):  # it holds damaged rows
        file.parent.rmdir()
