"""Shows the messages between the steps of a way, in the same run that gives the output."""

import contextlib
from collections import defaultdict
from collections.abc import Set
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from msgspec import structs

from snowbridge_py.plan.model import Built, Planned, Route, Step
from snowbridge_py.plugin import Ended, Failure, Message, NoSettings, StepOutcome, Transform
from snowbridge_py.privacy.originals import original_event
from snowbridge_py.snowplow.errors import BadEventError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.workbench.rehearsal import Rehearsal
from snowbridge_py.workbench.views import as_event

_AS_IT_IS = Failure("probe", "as it is", "", "")
_WITHOUT_COPIES = Failure("probe", "before its copies were masked", "", "")


class Sighting:
    """A message between two steps. An event is in TSV here, even if the data was JSON by then."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.before_copies: Sighting | None = None

    @property
    def original(self) -> "Sighting":
        """Rules act on the message as it would be if no copy had been masked."""
        return self.before_copies or self

    @cached_property
    def event(self) -> Event | None:
        return as_event(self.data)


# Each key is the number of steps that the messages have passed. One input can have become several messages.
Sightings = defaultdict[int, list[Sighting]]


class Passage(NamedTuple):
    """All that was made of one input."""

    given: Message
    seen: Sightings
    kept: list[Message]


class Probe(Transform[NoSettings]):
    """Passes each message on, and sends a copy out as a failure, which no later step sees and no route drops."""

    def apply(self, message: Message) -> StepOutcome:
        copies = [(message.data, _AS_IT_IS)]
        if isinstance(message.carried, Event) or message.copy_maskings:
            with contextlib.suppress(BadEventError):  # A script may have made something else of the event.
                copies = [(message.event().to_tsv(), _AS_IT_IS), (original_event(message).to_tsv(), _WITHOUT_COPIES)]
            if copies[-1][0] == copies[0][0]:
                del copies[1:]
        pieces: list[Message | Ended] = [message]
        return pieces + [Ended(Message(data), kind) for data, kind in copies]


class ProbedRehearsal(Rehearsal):
    """Runs a route's way, with a probe after each number of steps in `places`."""

    def __init__(self, built: Built, route: Route, places: Set[int]) -> None:
        plugins, steps = dict(built.plugins), list[Step]()
        for passed, step in enumerate(built.plan.way(route), 1):
            steps.append(step)
            if passed in places:
                probe = Planned("probe", Probe, repeat=passed)
                plugins[probe] = probe.build()
                steps.append(Step(probe, -passed))
        super().__init__(replace(built, plugins=plugins), steps, route)
        self.step_tallies = [tally for step, tally in zip(steps, self.tallies, strict=True) if step.number > 0]

    async def run_and_watch(self, messages: list[Message]) -> tuple[list[Passage], list[tuple[Message, Failure]]]:
        """Returns a passage for each message, and the failures. Raises FatalError."""
        passages = [Passage(one, Sightings(list, {0: [Sighting(one.data)]}), []) for one in messages]
        done = await self.run(
            [structs.replace(one, receipt=passage) for one, passage in zip(messages, passages, strict=True)]
        )
        failed = []
        for message in done.kept:
            message.receipt.kept.append(_with_its_own_receipt(message))
        for message, failure in done.failed:
            if failure.type != _AS_IT_IS.type:
                failed.append((_with_its_own_receipt(message), failure))
            elif failure.code == _AS_IT_IS.code:
                message.receipt.seen[-failure.step].append(Sighting(message.data))
            else:
                message.receipt.seen[-failure.step][-1].before_copies = Sighting(message.data)
        return passages, failed


def _with_its_own_receipt(message: Message) -> Message:
    return structs.replace(message, receipt=message.receipt.given.receipt)
