import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from snowbridge_py.connectors.object_stores.settings import Location, StoreSettings
from snowbridge_py.connectors.object_stores.store import StoredObject
from snowbridge_py.plugin import ConfigError, option
from snowbridge_py.support.share import share

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class Day:
    text: str

    @classmethod
    def from_text(cls, text: str) -> "Day":
        try:
            return cls(date.fromisoformat(text).isoformat())
        except ValueError:
            raise ValueError('expected a date such as "2026-01-31"') from None


@dataclass(frozen=True)
class Glob:
    text: str
    pattern: re.Pattern[str]

    @classmethod
    def from_text(cls, text: str) -> "Glob":
        if text.startswith("/") or {".", ".."} & set(text.split("/")):
            raise ValueError('expected keys below url, as in "2026/*/*.gz"')
        pieces = re.findall(r"\*\*/|\*\*|.", text, re.DOTALL)
        return cls(text, re.compile("".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces), re.DOTALL))

    @property
    def folder(self) -> str:
        """Every key that matches lies below this folder, so only this folder is listed."""
        return re.split(r"[*?]", self.text)[0].rpartition("/")[0]

    def __str__(self) -> str:
        return self.text


class ArchiveSourceSettings(StoreSettings):
    glob: Glob = option(
        "The keys to read, below `url`. `*` stays in a folder, and `**` spans them.", default=Glob.from_text("**")
    )
    from_date: Day | None = option("The first day to read, by the date in an object's key.", default=None)
    to_date: Day | None = option("The last day to read.", default=None)
    checkpoint: Location | None = option("A folder or URL in which the progress is kept.", default=None)
    shard_count: int = option("The number of machines that share the objects.", default=1, minimum=1)
    shard_index: int = option("Which of them this one is, from 0.", default=0, minimum=0)

    @property
    def locations(self) -> list[Location]:
        return [self.url, *filter(None, [self.checkpoint])]

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if self.shard_index >= self.shard_count:
            yield ConfigError("shard_index counts from 0, so it must be below shard_count", "shard_index")
        if self.from_date and self.to_date and self.from_date.text > self.to_date.text:
            yield ConfigError("from_date is after to_date", "from_date")
        if self.checkpoint and self.url.holds(self.checkpoint):
            yield ConfigError("the checkpoint cannot lie inside the archive, where it would be read", "checkpoint")
        if "*" in self.url.folder:
            yield ConfigError('url names a folder; write the wildcards in glob, as in glob = "2026/*/*.gz"', "url")

    @property
    def has_dates(self) -> bool:
        return bool(self.from_date or self.to_date)

    def includes(self, day: date) -> bool:
        text = day.isoformat()
        return (
            (self.from_date.text if self.from_date else text) <= text <= (self.to_date.text if self.to_date else text)
        )

    @property
    def shard(self) -> tuple[int, int]:
        """Returns the shard's index and the count of shards. A machine's pipelines divide its objects once more."""
        return self.shard_index + self.shard_count * share.index, self.shard_count * share.count

    def is_ours(self, stored: StoredObject) -> bool:
        index, count = self.shard
        return zlib.crc32(stored.key.encode(errors="surrogateescape")) % count == index
