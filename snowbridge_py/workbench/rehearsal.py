"""Runs steps in the usual workers, and asks targets about the result, with nothing read, written or monitored."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from snowbridge_py.engine.workers.frames import Output
from snowbridge_py.engine.workers.outputs import messages_of
from snowbridge_py.engine.workers.pool import Pool
from snowbridge_py.monitoring.counters import Counters
from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plan.model import Built, Route, Step
from snowbridge_py.plugin import Failure, Mapper, Message, Messages, Oversized, Purpose, RetryLaterError, Target
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import RareWarnings


@dataclass
class Outcomes:
    """What the steps made of a batch. Each message has the receipt of the one that it was made from."""

    kept: list[Message] = field(default_factory=list)
    filtered: list[Message] = field(default_factory=list)
    failed: list[tuple[Message, Failure]] = field(default_factory=list)


def one_worker(built: Built, tallies: list[Tally] | None = None) -> contextlib.closing[Pool]:
    counters = Counters(tallies or [Tally() for _ in built.plan.all_steps])
    return contextlib.closing(Pool(built, counters, RareWarnings(), is_a_rehearsal=True))


def in_one_line(built: Built, steps: Sequence[Step], *routes: Route) -> Built:
    """Returns the config with `steps` as its shared steps, and with only `routes`, which lose their own steps."""
    shared, bare = tuple(replace(step, route=None) for step in steps), tuple(replace(one, steps=()) for one in routes)
    return replace(built, plan=replace(built.plan, shared_steps=shared, routes=bare))


def steps_before_output(steps: Sequence[Step], route: Route) -> int:
    """Returns how many steps it takes to divert a message to the route, or 0 for an ordinary route."""
    diverting = (at for at, step in enumerate(steps, 1) if route.output in step.effects.outputs and not step.route)
    return max(diverting, default=0)


def _way_to(built: Built, steps: Sequence[Step], route: Route) -> Built:
    """The steps after a diversion become the route's own, so that they get only the diverted messages."""
    if not (shared := steps_before_output(steps, route)):
        return in_one_line(built, steps, route)
    own = replace(route, steps=tuple(replace(step, route=route.name) for step in steps[shared:]))
    return replace(built, plan=replace(built.plan, shared_steps=tuple(steps[:shared]), routes=(own,)))


class Rehearsal(contextlib.ExitStack):
    """Shows what a list of steps passes on to one route. The steps must be open."""

    def __init__(self, built: Built, steps: Sequence[Step], route: Route) -> None:
        super().__init__()
        self.tallies = [Tally() for _ in steps]
        self._pool = self.enter_context(one_worker(_way_to(built, steps, route), self.tallies))

    async def run(self, messages: list[Message]) -> Outcomes:
        """Raises FatalError."""
        if not self.tallies:
            return Outcomes(messages)
        read, outcomes = Messages.of(messages), Outcomes()

        def with_receipts(output: Output) -> list[Message]:
            pairs = zip(messages_of(read, output), output.origins, strict=True)
            return [structs.replace(message, receipt=messages[origin].receipt) for message, origin in pairs]

        for result in await self._pool.run(read):
            outcomes.kept += with_receipts(result.routes.get(0, result.shared))
            outcomes.filtered += with_receipts(result.filtered) + [messages[origin] for origin in result.suppressed]
            outcomes.failed += zip(with_receipts(result.failed), [why for _, why in result.failures], strict=True)
        return outcomes


class TargetPreview:
    """What a route's target can say without being opened. A target that could not be built says nothing."""

    def __init__(self, built: Built, route: Route) -> None:
        self._target: Target[Any] | None = built.plugins.get(route.target)
        self.is_checked, encoder = self._target is not None, route.target.effects.encoder
        self._mapper = self._target if isinstance(self._target, Mapper) else None
        arguments = self._target.encoder_arguments if self._target else ()
        self._encoder = encoder(route.target.settings, *arguments) if encoder and self._target else None
        # These are the rows of all messages that `refusals` has seen.
        self.rows_by_table: Counter[str] = Counter()

    @property
    def purposes(self) -> Sequence[Purpose] | None:
        """It is None unless the target sends objects of its own."""
        return self._mapper.purposes if self._mapper else None

    def leaving(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Returns the messages as the receiver would see them."""
        if not (mapper := self._mapper):
            return messages
        return [Message(data, receipt=one.receipt) for one in messages if (data := mapper.mapped(one))]

    def refusals(self, messages: Sequence[Message]) -> list[str | None]:
        """Returns for each message why the target could not send it, or None."""
        try:
            failures = self._encode(messages)
        except RetryLaterError as error:
            return [str(error)] * len(messages)
        except Exception as error:
            if len(messages) == 1:
                return [f"the target's encoder crashed: {describe_safely(error)}"]
            return [reason for message in messages for reason in self.refusals([message])]
        return [failures[at].text if at in failures else self._refusal(one) for at, one in enumerate(messages)]

    def request(self, messages: Sequence[Message]) -> str | None:
        return self._target.preview(messages) if self._target and messages else None

    def _encode(self, messages: Sequence[Message]) -> dict[int, Failure]:
        if not (self._encoder and messages):
            return {}
        if (encoded := self._encoder.encode(messages)).data is not None:
            self.rows_by_table.update(self._encoder.rows_by_table(encoded.data))
        return encoded.failures

    def _refusal(self, message: Message) -> str | None:
        if not self._target:
            return None
        if (size := self._target.size(message)) > (limit := self._target.limits.max_message_bytes):
            return Oversized(limit, size).cause[1]
        return self._target.refusal(message)


@contextlib.asynccontextmanager
async def steps_opened(built: Built) -> AsyncIterator[None]:
    """Raises FatalError."""
    async with contextlib.AsyncExitStack() as opened:
        for step in built.plan.all_steps:
            await built[step.transform].open()
            opened.push_async_callback(built[step.transform].close)
        yield
