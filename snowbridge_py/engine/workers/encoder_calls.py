"""Has the workers run a target's encoder, and finds the message that an encoder cannot survive."""

import pickle
import uuid
from collections.abc import Callable
from typing import Any

from snowbridge_py.engine.workers import frames
from snowbridge_py.engine.workers.pool import Pool, PoolClosedError, WorkerSlot
from snowbridge_py.engine.workers.worker import WorkerDiedError
from snowbridge_py.plugin import Encoder, Failure, FatalError, Messages, RetryLaterError, Settings
from snowbridge_py.support.changes import Changes

# The pool tells nobody when it has a slot to lend.
_LOOK_SECONDS = 0.02


class EncoderCalls:
    """An encoder has one worker to itself and borrows idle ones, so that its waits hold up no other route."""

    def __init__(
        self, encoder: type[Encoder[Any]], settings: Settings, pool: Callable[[], Pool], arguments: tuple[Any, ...] = ()
    ) -> None:
        """`pool` returns the current pool, since a reload may replace the pool."""
        self._seconds, self._pool = encoder.timeout_seconds, pool
        # A target that is built again gets a new encoder even with the same settings, since its schemas may be new.
        self._recipe = pickle.dumps((encoder, (settings, *arguments), uuid.uuid4().bytes))
        self._own, self._is_own_busy, self._released = WorkerSlot(), False, Changes()

    def close(self) -> None:
        self._own.empty()

    async def encode(self, messages: Messages) -> tuple[list[Any], dict[int, Failure]]:
        """Return the parts of the data, and the failures by position. Raises RetryLaterError and FatalError."""
        try:
            return await self._encode_together(messages)
        except WorkerDiedError as death:
            if len(messages) == 1:
                return [], {0: Failure.at_target("the target's encoder crashed", str(death))}
        parts, failures, start = [], dict[int, Failure](), 0
        for half in messages.cut([len(messages) // 2, len(messages)]):
            own_parts, own_failures = await self.encode(half)
            parts += own_parts
            failures |= {start + at: failure for at, failure in own_failures.items()}
            start += len(half)
        return parts, failures

    async def _encode_together(self, messages: Messages) -> tuple[list[Any], dict[int, Failure]]:
        times = messages.read_ns, messages.created_ns
        request = frames.Encode(self._recipe, messages.lines, messages.sizes, *times, messages.extras, messages.format)
        while not (reply := await self._ask(request)):
            await self._released.next(_LOOK_SECONDS)
        if isinstance(reply, frames.ServiceDown):
            raise RetryLaterError(reply.reason)
        if isinstance(reply, frames.CannotStart):
            raise FatalError(f"its encoder cannot be built: {reply.reason}")
        if isinstance(reply, frames.BatchBroke):
            raise WorkerDiedError(reply.reason)
        assert isinstance(reply, frames.EncoderResult)
        return [] if reply.encoded.data is None else [reply.encoded.data], reply.encoded.failures

    async def _ask(self, request: frames.Encode) -> frames.Reply | None:
        """Return None if no worker is free, or if a reload has replaced the pool meanwhile."""
        pool = self._pool()
        if not (slot := pool.lend() if self._is_own_busy else self._own):
            return None
        self._is_own_busy = True
        try:
            return await pool.encode(slot, request, self._seconds)
        except PoolClosedError:
            return None
        finally:
            if slot is self._own:
                self._is_own_busy = False
            else:
                pool.take_back(slot)
            self._released.notify()
