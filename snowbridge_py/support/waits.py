"""Exponential back-off."""


def wait_after(failures: int, first_seconds: float, longest_seconds: float) -> float:
    return min(first_seconds * 2.0 ** min(max(failures - 1, 0), 30), longest_seconds)


def wait_for_a_service(failures: int) -> float:
    """For a service that a step or an encoder needs, such as a registry."""
    return wait_after(failures, 0.1, 20)
