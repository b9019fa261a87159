"""The one set of counters of a run."""

from dataclasses import dataclass, field


@dataclass
class Writes:
    """What one of the three targets has done."""

    accepted: int = 0


@dataclass
class Counters:
    read: int = 0
    acknowledged: int = 0
    kept: Writes = field(default_factory=Writes)
    filtered: Writes = field(default_factory=Writes)
    failed: Writes = field(default_factory=Writes)

    def totals(self) -> dict[str, int]:
        return {
            "read": self.read,
            "kept": self.kept.accepted,
            "filtered": self.filtered.accepted,
            "failed": self.failed.accepted,
            "unacknowledged": self.read - self.acknowledged,
        }
