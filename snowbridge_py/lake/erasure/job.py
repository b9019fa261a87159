"""What the erasure of a folder and of a table share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from snowbridge_py.connectors.aws.settings import AwsSettings
from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.connectors.object_stores.store import ObjectStore
from snowbridge_py.connectors.tables.entity_fields import EntityFields
from snowbridge_py.plugin import Findings, People

# An outage can make every file fail, so only the first problems are named.
_MOST_PROBLEMS = 20
_MORE_PROBLEMS = "there are more such problems"


class FileCounts(NamedTuple):
    """The rows or messages of one file."""

    total: int = 0
    matches: int = 0
    unreadable: int = 0


@dataclass(frozen=True)
class ErasureJob:
    people: People
    findings: Findings
    aws: AwsSettings
    open_store: Callable[[Location], ObjectStore]
    compression: str | None
    columns: EntityFields
    # These files were counted when they were removed. In a versioned bucket, each comes up again as an old version.
    removed: set[str] = field(default_factory=set)

    def count_searched(self, tally: FileCounts) -> None:
        self.findings.total += tally.total
        self.findings.unreadable += tally.unreadable

    def count_matches(self, matches: int) -> None:
        """`matches` are those of one file."""
        self.findings.matches += matches
        self.findings.files += bool(matches)

    def count_removed(self, place: str, matches: int) -> None:
        self.removed.add(place)
        self.count_matches(matches)

    def leave_undone(self, problem: str) -> None:
        undone = self.findings.undone
        if problem not in undone and _MORE_PROBLEMS not in undone:
            undone.append(problem if len(undone) < _MOST_PROBLEMS else _MORE_PROBLEMS)

    def remark(self, text: str) -> None:
        if text not in self.findings.remarks:
            self.findings.remarks.append(text)
