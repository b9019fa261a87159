"""Each pipeline has its own part of a buffer.

The first pipeline uses the buffer's folder, and the others subfolders.
"""

import contextlib
from pathlib import Path

from snowbridge_py.engine.buffer.database import FILE_NAME, PART
from snowbridge_py.engine.buffer.space import Space
from snowbridge_py.engine.buffer.store import BufferStore
from snowbridge_py.plugin import MIB
from snowbridge_py.support.logs import log
from snowbridge_py.support.share import share

_BYTES_AT_ONCE = 8 * MIB


def open_part(folder: Path, owner: str, space: Space) -> BufferStore:
    """Open this pipeline's part. Raises FatalError, sqlite3.Error and OSError.

    The first pipeline opens before the others start. If their number has changed, it divides the backlog anew, since
    each part may hold only its share of the limit.
    """
    store = BufferStore(_place(folder, share.index), owner, space)
    found = parts_in(folder).keys() - {0}
    if not share.index and found != set(range(1, share.count)):
        others = [BufferStore(_place(folder, index), owner, space) for index in range(1, share.count)]
        for index in sorted(found - set(range(share.count))):
            _take_over(_place(folder, index), owner, space, [store, *others])
        _level([store, *others])
        for other in others:
            other.close()
    return store


def parts_in(folder: Path) -> dict[int, Path]:
    """Return the folders of the parts that exist, by the index of their pipeline."""
    names = (PART.fullmatch(file.parent.name) for file in folder.glob(f"pipeline-*/{FILE_NAME}"))
    places = {index: _place(folder, index) for index in [0, *(int(name[1]) for name in names if name)]}
    return {index: place for index, place in places.items() if (place / FILE_NAME).exists()}


def _place(folder: Path, index: int) -> Path:
    return folder / f"pipeline-{index}" if index else folder


def _size(store: BufferStore) -> int:
    return store.totals.bytes


def _take_over(place: Path, owner: str, space: Space, stores: list[BufferStore]) -> None:
    if (left := BufferStore(place, owner, space)).totals.messages:
        log.info(f"Taking over {place}", extra={"fields": {"messages": left.totals.messages}})
    while _move(left, min(stores, key=_size), _BYTES_AT_ONCE):
        pass
    left.close()
    (place / FILE_NAME).unlink()
    with contextlib.suppress(OSError):  # A folder that holds damaged rows stays.
        place.rmdir()


def _level(stores: list[BufferStore]) -> None:
    even = sum(map(_size, stores)) // len(stores)
    for giver in [store for store in stores if _size(store) > even]:
        for taker in stores:
            while (wanted := min(_size(giver) - even, even - _size(taker), _BYTES_AT_ONCE)) > 0:
                if not _move(giver, taker, wanted):
                    break


def _move(giver: BufferStore, taker: BufferStore, most_bytes: int) -> bool:
    """Move some rows, and return whether there were any. A crash in the middle repeats a few rows, and loses none."""
    if not (rows := giver.with_repair(lambda: giver.read(0, most_bytes))):
        return False
    if whole := [(row, group) for row, group in rows if group]:
        moved = zip(taker.append([group for _, group in whole]), whole, strict=True)
        taker.save_notes({new.id: new.note_of(old.noted()) for new, (old, _) in moved if old.note})
    giver.delete([row for row, _ in rows])
    while giver.disk_is_full() and giver.shrink(is_urgent=True):
        pass
    return True
