"""`try`: what a chain makes of sample messages."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from snowbridge_py.monitoring.counters import Tally
from snowbridge_py.plan.model import Built, Route, Step
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plugin import MIB, Failure, Message
from snowbridge_py.workbench.masking_audit import MaskingAudit, Unmatched
from snowbridge_py.workbench.rehearsal import Outcomes, Rehearsal, TargetPreview, steps_opened
from snowbridge_py.workbench.samples import LineOfFile, SameCause
from snowbridge_py.workbench.views import differences, view_of

_LONGEST_EXAMPLE = 1000


@dataclass
class Change:
    """Of one message. Each field has its values before and after."""

    place: LineOfFile
    fields: dict[str, tuple[list[str], list[str]]]


@dataclass
class Trial:
    """Of the way to one route's target."""

    route: Route
    steps: tuple[Step, ...]
    target: TargetPreview
    read: int = 0
    kept: int = 0
    filtered: int = 0
    tallies: list[Tally] = field(default_factory=list)
    # By step and description.
    failures: dict[tuple[int, str], SameCause] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    unmatched: list[Unmatched] = field(default_factory=list)
    copies: dict[tuple[str, str], SameCause] = field(default_factory=dict)
    personal: dict[tuple[str, str], SameCause] = field(default_factory=dict)
    opaque: int = 0
    searched_steps: list[Step] = field(default_factory=list)
    unseen_steps: list[Step] = field(default_factory=list)
    # What the target would refuse, by reason.
    refusals: dict[str, SameCause] = field(default_factory=dict)
    first_kept: list[Message] = field(default_factory=list)

    @property
    def failed(self) -> int:
        return sum(group.count for group in self.failures.values())

    @property
    def has_idle_optional_rules(self) -> bool:
        counted = zip(self.steps, self.tallies, strict=True)
        return any(
            one.is_optional and not tally.counts.get(one.label) for step, tally in counted for one in step.effects.rules
        )

    @property
    def has_leak(self) -> bool:
        return bool(self.copies or (self.personal and self.masks)) or any(rule.masks for rule in self.unmatched)

    @property
    def masks(self) -> bool:
        return Protection(self.steps).may_mask

    def allow(self, names: Iterable[str]) -> None:
        """Forget what was found in these fields, and below them."""
        allowed = tuple(f"{name.casefold()}." for name in names)
        self.personal = {
            key: one for key, one in self.personal.items() if not f"{key[0].casefold()}.".startswith(allowed)
        }
        self.copies = {key: one for key, one in self.copies.items() if not f"{key[1].casefold()}.".startswith(allowed)}


async def run_trials(built: Built, lines: Iterable[tuple[LineOfFile, bytes]], shown: int) -> list[Trial]:
    """One for each route. The shared steps run anew for each."""
    async with steps_opened(built):
        with contextlib.ExitStack() as opened:
            ways = [
                (
                    Trial(route, built.plan.way(route), TargetPreview(built, route)),
                    opened.enter_context(Rehearsal(built, built.plan.way(route), route)),
                    opened.enter_context(MaskingAudit(built, route)),
                )
                for route in built.plan.routes
            ]
            for messages in _batches(lines):
                inputs = {message.receipt: message.data for message in messages}
                for trial, chain, audit in ways:
                    await audit.look_at_input(messages)
                    _count(trial, messages, done := await chain.run(messages))
                    _offer(trial, done.kept, shown)
                    _inspect(trial, inputs, done.kept, audit, shown)
    for trial, chain, audit in ways:
        trial.tallies, trial.unmatched, trial.copies = chain.tallies, audit.unmatched(chain.tallies), audit.copies
        trial.personal = audit.personal
        if trial.route.output and not trial.kept:  # A sample need not have any failed event.
            trial.unmatched = []
        trial.opaque, (trial.searched_steps, trial.unseen_steps) = audit.opaque, audit.steps_by_sight()
    return [trial for trial, _, _ in ways]


def _batches(lines: Iterable[tuple[LineOfFile, bytes]]) -> Iterator[list[Message]]:
    batch: list[Message] = []
    size, now = 0, time.time_ns()
    for place, data in lines:
        batch.append(Message(data, now, now, place))
        if (size := size + len(data) + 256) >= MIB:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _count(trial: Trial, messages: list[Message], done: Outcomes) -> None:
    trial.read += len(messages)
    trial.kept += len(done.kept)
    trial.filtered += len(done.filtered)
    for message, failure in done.failed:
        if (key := (failure.step, failure.description)) not in trial.failures:
            trial.failures[key] = SameCause(message.receipt, explain(message, failure)[:_LONGEST_EXAMPLE])
        trial.failures[key].count += 1


def explain(message: Message, failure: Failure) -> str:
    """The cause, without the description."""
    if not failure.is_record:
        return failure.text.removeprefix(failure.description).removeprefix(": ")
    said = msgspec.json.decode(message.data)["data"]["failure"]
    return msgspec.json.encode(said.get("messages") or said.get("message") or said.get("expectation")).decode()


def _offer(trial: Trial, kept: list[Message], shown: int) -> None:
    for message, reason in zip(kept, trial.target.refusals(kept), strict=True):
        if reason:
            trial.refusals.setdefault(reason, SameCause(message.receipt)).count += 1
        elif len(trial.first_kept) < max(shown, 1):
            trial.first_kept.append(message)


def _inspect(
    trial: Trial, inputs: dict[LineOfFile, bytes], kept: list[Message], audit: MaskingAudit, shown: int
) -> None:
    for message in kept:
        wanted = len(trial.changes) < shown and message.data != inputs[message.receipt]
        aliases = audit.aliases_for(inputs[message.receipt])
        after = view_of(message.data, aliases)
        audit.look_at_output(message, after)
        if wanted and (changed := differences(view_of(inputs[message.receipt], aliases), after)):
            trial.changes.append(Change(message.receipt, changed))
