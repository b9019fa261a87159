"""Errors of cloud services, and waiting for them to pass."""

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from snowbridge_py.plugin import Failure, FatalError, Retry
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.support.outage import outage
from snowbridge_py.support.waits import wait_after

T = TypeVar("T")

# These attempts take about 6 s. At the start, an error that lasts longer is more likely a wrong address.
ATTEMPTS_AT_START = 6

_FIRST_WAIT_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 5
_warnings = RareWarnings()


class ServiceError(FatalError):
    """The text names the resource. The service's own words may quote a message, so they stay apart in `detail`."""

    def __init__(self, text: str, code: str, detail: str = "", *, may_pass: bool = False) -> None:
        super().__init__(text)
        self.code, self.detail, self.may_pass = code, detail, may_pass

    def as_failure(self) -> Failure:
        return Failure.at_target(str(self), self.detail, self.code)

    def as_retry(self) -> Retry:
        return Retry(self.as_failure())


@contextlib.contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """Suppresses a ServiceError that has one of these codes."""
    try:
        yield
    except ServiceError as error:
        if error.code not in codes:
            raise


async def persist(call: Callable[[], Awaitable[T]], most_attempts: int | None = None) -> T:
    """Repeats the call for as long as it raises a ServiceError that may pass."""
    attempt = 0
    while True:
        try:
            return await call()
        except ServiceError as error:
            attempt += 1
            await back_off(error, attempt, most_attempts)


def persist_blocking(call: Callable[[], T], most_attempts: int | None = None) -> T:
    """Does what `persist` does, for a caller in a thread."""
    attempt = 0
    while True:
        try:
            return call()
        except ServiceError as error:
            attempt += 1
            time.sleep(_announce_retry(error, attempt, most_attempts))


async def back_off(error: ServiceError, attempt: int, most_attempts: int | None = None) -> None:
    """Waits for the next attempt, or raises the error if none is due."""
    await asyncio.sleep(_announce_retry(error, attempt, most_attempts))


def _announce_retry(error: ServiceError, attempt: int, most_attempts: int | None) -> float:
    """Returns the seconds to wait, or raises the error if no further attempt is due."""
    if not error.may_pass or attempt == most_attempts:
        raise error
    _warnings.warn(f"Retrying: {error}")
    if attempt >= ATTEMPTS_AT_START:
        outage.note(str(error))
    return wait_after(attempt, _FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS) * random.uniform(0.8, 1.2)
