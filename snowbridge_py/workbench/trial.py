"""`try`: what a chain makes of sample messages."""

import contextlib
import time
from collections.abc import Iterable
from functools import cached_property

import msgspec

from snowbridge_py.plan.model import Built, Route
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plugin import Failure, Message
from snowbridge_py.workbench.masking_audit import MaskingAudit, Unmatched
from snowbridge_py.workbench.rehearsal import Rehearsal, TargetPreview, steps_opened
from snowbridge_py.workbench.samples import LineOfFile, SameCause, in_batches
from snowbridge_py.workbench.views import Differences, differences, view_of

_LONGEST_EXAMPLE = 1000


class Trial(contextlib.ExitStack):
    """Follows sample messages to one route's target. The steps must be open."""

    def __init__(self, built: Built, route: Route, shown: int) -> None:
        super().__init__()
        self.route, self.steps, self._shown = route, built.plan.way(route), shown
        self.target = TargetPreview(built, route)
        self._chain = self.enter_context(Rehearsal(built, self.steps, route))
        self.audit = self.enter_context(MaskingAudit(built, route))
        self.tallies = self._chain.tallies
        self.masks = Protection(self.steps).may_mask
        self.read = self.kept = self.filtered = self.failed = 0
        self.failures: dict[tuple[int, str], SameCause] = {}  # Each key is a step's number and a description.
        self.refusals: dict[str, SameCause] = {}  # Each key is a reason for which the target would refuse a message.
        self.changes: list[tuple[LineOfFile, Differences]] = []
        self.first_kept: list[Message] = []

    async def run(self, messages: list[Message]) -> None:
        await self.audit.look_at_input(messages)
        done = await self._chain.run(messages)
        self.read += len(messages)
        self.kept += len(done.kept)
        self.filtered += len(done.filtered)
        self.failed += len(done.failed)
        for message, failure in done.failed:
            if (key := (failure.step, failure.description)) not in self.failures:
                self.failures[key] = SameCause(message.receipt, explain(message, failure)[:_LONGEST_EXAMPLE])
            self.failures[key].count += 1
        inputs = {message.receipt: message.data for message in messages}
        for message, refusal in zip(done.kept, self.target.refusals(done.kept), strict=True):
            if refusal:
                self.refusals.setdefault(refusal, SameCause(message.receipt)).count += 1
            elif len(self.first_kept) < max(self._shown, 1):
                self.first_kept.append(message)
            self._inspect(message, inputs[message.receipt])

    def _inspect(self, kept: Message, original: bytes) -> None:
        aliases = self.audit.aliases_for(original)
        after = view_of(kept.data, aliases)
        self.audit.look_at_output(kept, after)
        is_wanted = len(self.changes) < self._shown and kept.data != original
        if is_wanted and (changed := differences(view_of(original, aliases), after)):
            self.changes.append((kept.receipt, changed))

    @cached_property
    def unmatched(self) -> list[Unmatched]:
        """A route of failed events that got nothing is not blamed, because a sample need not have a failed event."""
        return [] if self.route.output and not self.kept else self.audit.unmatched(self.tallies)

    @property
    def has_idle_optional_rules(self) -> bool:
        counted = zip(self.steps, self.tallies, strict=True)
        return any(
            one.is_optional and not tally.counts.get(one.label) for step, tally in counted for one in step.effects.rules
        )

    @property
    def has_leak(self) -> bool:
        misses_a_field = any(rule.masks for rule in self.unmatched)
        return bool(misses_a_field or self.audit.copies or (self.audit.personal and self.masks))


async def run_trials(built: Built, lines: Iterable[tuple[LineOfFile, bytes]], shown: int) -> list[Trial]:
    """Returns a trial for each route. The shared steps run anew for each route."""
    now = time.time_ns()
    async with steps_opened(built):
        with contextlib.ExitStack() as opened:
            trials = [opened.enter_context(Trial(built, route, shown)) for route in built.plan.routes]
            for messages in in_batches(Message(data, now, now, place) for place, data in lines):
                for trial in trials:
                    await trial.run(messages)
    return trials


def explain(message: Message, failure: Failure) -> str:
    """Returns the failure's cause, without its description."""
    if not failure.is_record:
        return failure.text.removeprefix(failure.description).removeprefix(": ")
    said = msgspec.json.decode(message.data)["data"]["failure"]
    return msgspec.json.encode(said.get("messages") or said.get("message") or said.get("expectation")).decode()
