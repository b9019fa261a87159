"""Counts the answers of an HTTP server, and how long they took."""

from bisect import bisect_left

from msgspec import Struct, field

SECONDS_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class RequestCounts(Struct):
    by_status: dict[int, int] = {}
    seconds: float = 0
    by_bucket: list[int] = field(default_factory=lambda: [0] * (len(SECONDS_BUCKETS) + 1))

    def add(self, status: int, seconds: float) -> None:
        self.by_status[status] = self.by_status.get(status, 0) + 1
        self.seconds += seconds
        self.by_bucket[bisect_left(SECONDS_BUCKETS, seconds)] += 1
