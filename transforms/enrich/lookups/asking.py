"""Looks up a batch's keys at the same time, caches the answers, and tells a bad key from an outage.

A key that gets no proper answer is asked again. If the service answers for another key in between, the witness, that
is a strike, and enough strikes make it that key's error. An outage has no witness, so it fails no event.
"""

import asyncio
import math
import re
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from snowbridge_py.plugin import RetryLaterError
from snowbridge_py.support.waits import wait_after

T = TypeVar("T")
Key = tuple[Any, ...]

# A service that fails at random refuses a good key several times in a row.
_STRIKES, _SECONDS_BETWEEN_STRIKES = 10, 0.02
_STRIKES_IF_UNSTEADY, _UNSTEADY_SECONDS = 20, 1800
# Each timeout holds up the batch, so silence needs fewer strikes, and more witnesses for each.
_STRIKES_OF_SILENCE, _WITNESSES_OF_SILENCE = 3, 8
# Once a witness has been answered, this many witnesses may fail in a row before that is taken for an outage.
_PATIENCE = 5
# After this many keys in a row without any answer, the others are not tried.
_SILENCES_OF_AN_OUTAGE = 16
_PAUSE_SECONDS = 5
_MOST_WITH_STRIKES = 10_000


class KeyFailedError(Exception):
    """The service answered, and this key has no result. The text quotes neither the key nor the answer."""


class UnansweredError(Exception):
    """The service may be down. The text quotes neither the key nor the answer."""

    def __init__(self, text: str, *, is_silence: bool = False, is_throttle: bool = False) -> None:
        super().__init__(text)
        self.is_silence, self.is_throttle = is_silence, is_throttle


@dataclass(frozen=True)
class Policy:
    name: str
    most_at_once: int
    cache_size: int
    ttl_seconds: float
    ignores_errors: bool = False


def look_alike(key: Key) -> Key:
    """Another key, of the same shape, which a service's checks of its input would therefore pass."""

    def other(value: Any) -> Any:
        if not isinstance(value, str):
            return type(value)(not value)
        digit, letter = "1" if "0" in value else "0", "b" if "a" in value else "a"
        return re.sub(r"[A-Za-z]|[^ -~]", letter, re.sub("[0-9]", digit, value)) if re.search(r"[^\W_]", value) else "a"

    return tuple(map(other, key))


class Lookups(Generic[T]):
    def __init__(
        self, ask: Callable[[Key], Awaitable[T]], policy: Policy, made_up: Callable[[Key], Key] | None = look_alike
    ) -> None:
        """`ask` raises KeyFailedError or UnansweredError. `made_up` gives a witness while no real one is known."""
        self._ask, self._policy, self._made_up = ask, policy, made_up
        self._cache: OrderedDict[Key, tuple[T | KeyFailedError, float]] = OrderedDict()
        self._witnesses: deque[Key] = deque(maxlen=4)
        # Strikes last until the key is answered, or a failed witness would start each trial again.
        self._strikes: Counter[Key] = Counter()
        self._recoveries: deque[float] = deque([-math.inf] * 2, maxlen=2)
        self._silences, self._paused_until = 0, 0.0

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def results(self, keys: Iterable[Key]) -> dict[Key, T | KeyFailedError]:
        """The call blocks until every key has a result. Raises RetryLaterError."""
        found: dict[Key, T | KeyFailedError] = {}
        unknown, now = [], time.monotonic()
        for key in dict.fromkeys(keys):
            if (cached := self._cache.get(key)) and now < cached[1]:
                self._cache.move_to_end(key)
                found[key] = cached[0]
            else:
                unknown.append(key)
        return found | self._loop.run_until_complete(self._settle(unknown)) if unknown else found

    async def _settle(self, keys: list[Key]) -> dict[Key, T | KeyFailedError]:
        found: dict[Key, T | KeyFailedError] = {}
        rounds = patience = 0
        while True:
            doubtful = {}
            for key, answer in (await self._ask_all(keys)).items():
                if not isinstance(answer, UnansweredError):
                    if self._strikes.pop(key, 0):
                        self._recoveries.append(time.monotonic())
                elif not (self._policy.ignores_errors or self._has_old_result(key)):
                    doubtful[key] = answer
                    continue
                found[key] = self._remember(key, answer)
            if not doubtful:
                return found
            is_throttle = any(error.is_throttle for error in doubtful.values())
            is_steady = not is_throttle and self._recoveries[0] < time.monotonic() - _UNSTEADY_SECONDS
            if await self._is_witnessed(doubtful, rounds, is_throttle=is_throttle, is_steady=is_steady):
                patience = _PATIENCE
                found |= self._strike(doubtful, is_steady=is_steady)
            elif patience and not is_throttle:
                patience -= 1
            else:
                if is_throttle:  # Under a rate limit, strikes count only in a row.
                    for key in doubtful:
                        self._strikes.pop(key, None)
                raise RetryLaterError(f"{self._policy.name}: {next(iter(doubtful.values()))}")
            if not (keys := [key for key in doubtful if key not in found]):
                return found
            rounds += 1
            await asyncio.sleep(_SECONDS_BETWEEN_STRIKES if is_steady else wait_after(rounds, 0.05, 0.2))

    async def _is_witnessed(
        self, doubtful: dict[Key, UnansweredError], rounds: int, *, is_throttle: bool, is_steady: bool
    ) -> bool:
        """The number of witnesses varies, so that a service which refuses in a rhythm also refuses one of them."""
        if is_steady and any(error.is_silence for error in doubtful.values()):
            witnesses = _WITNESSES_OF_SILENCE
        else:
            witnesses = 1 + (rounds % 3 if is_throttle else rounds % 3 // 2)
        for _ in range(witnesses):
            if not await self._is_up(doubtful, None if is_throttle else self._made_up):
                return False
        return True

    def _strike(self, doubtful: dict[Key, UnansweredError], *, is_steady: bool) -> dict[Key, T | KeyFailedError]:
        """Returns the results of the keys that have had enough."""
        if len(self._strikes) >= _MOST_WITH_STRIKES:
            self._strikes = Counter({key: self._strikes[key] for key in doubtful})
        convicted = {}
        for key, error in doubtful.items():
            if isinstance(error, _NotAskedError):
                continue
            self._strikes[key] += 1
            usual = _STRIKES_OF_SILENCE if error.is_silence else _STRIKES
            if self._strikes[key] >= (usual if is_steady else _STRIKES_IF_UNSTEADY):
                self._strikes[key] = _STRIKES_IF_UNSTEADY  # One more strike is then enough next time.
                convicted[key] = self._remember(key, KeyFailedError(f"{error}, while other keys are answered"))
        return convicted

    async def _ask_all(self, keys: list[Key]) -> dict[Key, T | KeyFailedError | UnansweredError]:
        answers: dict[Key, T | KeyFailedError | UnansweredError] = {}
        waiting = iter(keys)

        async def work() -> None:
            for key in waiting:
                answers[key] = await self._ask_one(key)

        await asyncio.gather(*(work() for _ in range(min(len(keys), self._policy.most_at_once))))
        return answers

    async def _ask_one(self, key: Key) -> T | KeyFailedError | UnansweredError:
        if self._silences >= _SILENCES_OF_AN_OUTAGE and time.monotonic() < self._paused_until:
            return _NotAskedError("it does not answer")
        answer: T | KeyFailedError
        try:
            answer = await self._ask(key)
            self._witnesses.append(key)
        except KeyFailedError as error:
            answer = error.with_traceback(None)
        except UnansweredError as error:
            self._silences = self._silences + 1 if error.is_silence else 0
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            return error
        self._silences = 0
        return answer

    async def _is_up(self, doubtful: Collection[Key], made_up: Callable[[Key], Key] | None) -> bool:
        key = witness = next((key for key in reversed(self._witnesses) if key not in doubtful), None)
        if key is None:
            if not made_up:
                return False
            key = made_up(next(iter(doubtful)))
        try:
            await self._ask(key)
        except KeyFailedError:
            if witness is not None:  # The witness had a result before, so the service is faulty.
                self._witnesses.remove(witness)
                return False
        except UnansweredError:
            self._witnesses.rotate()
            return False
        self._silences = 0
        return True

    def _has_old_result(self, key: Key) -> bool:
        return key in self._cache and not isinstance(self._cache[key][0], KeyFailedError)

    def _remember(self, key: Key, answer: T | KeyFailedError | UnansweredError) -> T | KeyFailedError:
        """The last good result outlasts an outage. It does not outlast an answer, or an erased record would stay."""
        seconds = self._policy.ttl_seconds
        result = KeyFailedError(str(answer)) if isinstance(answer, UnansweredError) else answer
        if isinstance(result, KeyFailedError):
            seconds = 0 if isinstance(answer, _NotAskedError) else seconds / 10 if seconds < math.inf else 60
        if isinstance(answer, UnansweredError) and self._has_old_result(key):
            result = self._cache[key][0]
        self._cache[key] = result, time.monotonic() + seconds
        self._cache.move_to_end(key)
        if len(self._cache) > self._policy.cache_size:
            self._cache.popitem(last=False)
        return result


class _NotAskedError(UnansweredError):
    """Asking would only wait out one more timeout."""
