"""What one step has done. Workers import this, and none of the rest of monitoring."""

from dataclasses import dataclass, field


@dataclass
class Tally:
    """The counts of one step. When a step splits a message, `kept` counts each piece."""

    given: int = 0
    kept: int = 0
    filtered: int = 0
    failed: int = 0
    seconds: float = 0
    # These are the step's own counters.
    counts: dict[str, int] = field(default_factory=dict)

    def add(self, other: "Tally") -> None:
        for name in ("given", "kept", "filtered", "failed", "seconds"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for name, count in other.counts.items():
            self.counts[name] = self.counts.get(name, 0) + count
