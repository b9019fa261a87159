"""Has the workers run a target's encoder, and finds the message that an encoder cannot survive."""

import contextlib
import pickle
import uuid
from collections.abc import Callable
from typing import Any

from snowbridge_py.engine.workers import frames
from snowbridge_py.engine.workers.pool import Pool, PoolClosedError
from snowbridge_py.engine.workers.worker import WorkerDiedError
from snowbridge_py.plugin import Encoder, Failure, FatalError, Messages, RetryLaterError, Settings


class EncoderCalls:
    def __init__(self, encoder: type[Encoder[Any]], settings: Settings, pool: Callable[[], Pool]) -> None:
        """`pool` returns the current pool, since a reload may replace the pool."""
        self._seconds, self._pool = encoder.timeout_seconds, pool
        # A target that is built again gets a new encoder even with the same settings, since its schemas may be new.
        self._recipe = pickle.dumps((encoder, settings, uuid.uuid4().bytes))
        self._is_service_down = False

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
        while True:
            with contextlib.suppress(PoolClosedError):  # A reload has replaced the pool, so the new pool is asked.
                reply = await self._pool().encode(request, self._seconds, may_hang=self._is_service_down)
                break
        self._is_service_down = isinstance(reply, frames.ServiceDown)
        if isinstance(reply, frames.ServiceDown):
            raise RetryLaterError(reply.reason)
        if isinstance(reply, frames.CannotStart):
            raise FatalError(f"its encoder cannot be built: {reply.reason}")
        if isinstance(reply, frames.BatchBroke):
            raise WorkerDiedError(reply.reason)
        assert isinstance(reply, frames.EncoderResult)
        return [] if reply.encoded.data is None else [reply.encoded.data], reply.encoded.failures
