"""Exponential back-off."""


def wait_after(failures: int, first_seconds: float, longest_seconds: float) -> float:
    return min(first_seconds * 2.0 ** min(max(failures - 1, 0), 30), longest_seconds)
