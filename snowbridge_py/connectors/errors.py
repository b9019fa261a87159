"""Errors of cloud services, and waiting for them to pass."""

import asyncio
import itertools
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from snowbridge_py.plugin import Failure, FatalError, Retry
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.support.outage import outage
from snowbridge_py.support.waits import wait_after

T = TypeVar("T")

# An error that lasts longer than these, about 6 s, is more likely a wrong address than an outage.
ATTEMPTS_AT_START = 6

_FIRST_WAIT_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 5
_warnings = RareWarnings()


class ServiceError(FatalError):
    """The text names the resource. What the service said may quote a message, so it is kept apart in `detail`."""

    def __init__(self, text: str, code: str, detail: str = "", *, may_pass: bool = False) -> None:
        super().__init__(text)
        self.code, self.detail, self.may_pass = code, detail, may_pass

    def as_failure(self) -> Failure:
        return Failure.at_target(str(self), self.detail, self.code)

    def as_retry(self) -> Retry:
        return Retry(self.as_failure())


async def persist(call: Callable[[], Awaitable[T]], attempts: int | None = None) -> T:
    """Repeat the call for as long as it raises a ServiceError that may pass."""
    for attempt in itertools.count(1):
        try:
            return await call()
        except ServiceError as error:
            if not error.may_pass or attempt == attempts:
                raise
            await back_off(error, attempt)
    raise AssertionError


def persist_blocking(call: Callable[[], T], attempts: int | None = None) -> T:
    """The same, in a thread."""
    for attempt in itertools.count(1):
        try:
            return call()
        except ServiceError as error:
            if not error.may_pass or attempt == attempts:
                raise
            time.sleep(_wait_after_telling(error, attempt))
    raise AssertionError


async def back_off(error: ServiceError, attempt: int) -> None:
    await asyncio.sleep(_wait_after_telling(error, attempt))


def _wait_after_telling(error: ServiceError, attempt: int) -> float:
    _warnings.warn(f"Retrying: {error}")
    if attempt >= ATTEMPTS_AT_START:
        outage.note(str(error))
    return wait_after(attempt, _FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS) * random.uniform(0.8, 1.2)
