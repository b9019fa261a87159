"""Decides whether more workers than CPUs would get more done, as they do for steps that mostly wait."""

from typing import NamedTuple

# Above this share of the CPUs, the workers are computing, and another worker would only take time from them.
_BUSY_SHARE = 0.6
_LEAST_GAIN = 1.1
# Growth is tried again after this time, since the service that was the limit may have changed.
_FORGET_SECONDS = 300


class Workload(NamedTuple):
    """A workload holds the totals of all workers at one time."""

    at: float
    cpu_seconds: float
    messages: int


class Growth:
    def __init__(self, cpus: int) -> None:
        self._cpus = cpus
        self._rate_before, self._grew_at = 0.0, float("-inf")

    def workers_to_add(self, workers: int, start: Workload, end: Workload) -> int:
        """Return how many workers to add, given that batches were waiting for a worker from `start` to `end`."""
        seconds = end.at - start.at
        rate = (end.messages - start.messages) / seconds
        is_computing = (end.cpu_seconds - start.cpu_seconds) / seconds > _BUSY_SHARE * self._cpus
        last_growth_paid = rate >= _LEAST_GAIN * self._rate_before or end.at - self._grew_at > _FORGET_SECONDS
        if is_computing or not last_growth_paid:
            return 0
        self._rate_before, self._grew_at = rate, end.at
        return max(workers // 2, 1)
