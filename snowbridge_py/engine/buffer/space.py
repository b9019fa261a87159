"""Divides a buffer's `max_bytes` among its files, so that the whole folder stays near that limit."""

from snowbridge_py.engine.buffer.database import PAGE_BYTES
from snowbridge_py.plugin import MIB

_MOST_LOG_BYTES, _LOG_SHARE = 4 * MIB, 1 / 40
# Even an empty file has a few pages. This many come on top of the limit, or a tiny buffer could hold nothing.
_FREE_PAGES = 16


class Space:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        log_bytes = min(int(max_bytes * _LOG_SHARE), _MOST_LOG_BYTES)
        # SQLite copies its log into the file when the log has this many pages. One commit can add as many again.
        self.log_pages = max(log_bytes // PAGE_BYTES, _FREE_PAGES)
        self.commit_bytes = 2 * log_bytes
        self.ballast_bytes = 3 * log_bytes
        self._beside_the_file = 2 * log_bytes + self.ballast_bytes

    def counted(self, row_bytes: int, used_pages: int) -> int:
        """Return the bytes that count against the limit. A row a little over half a page takes a whole page."""
        on_disk = (used_pages - _FREE_PAGES) * PAGE_BYTES
        # The other files count in proportion, so that an empty buffer counts as nothing.
        with_other_files = on_disk * self._max_bytes // (self._max_bytes - self._beside_the_file)
        return max(row_bytes, with_other_files) if row_bytes else 0

    def is_exceeded_by(self, file_pages: int) -> bool:
        """Whether the file is too large, as it is after the limit has been lowered."""
        return (file_pages - _FREE_PAGES) * PAGE_BYTES > self._max_bytes - self.ballast_bytes
