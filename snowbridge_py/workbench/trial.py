"""`try`: what a chain makes of sample messages."""

import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plan.model import Built, Route, Step
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plugin import OUTPUTS_LEFT_OUT, Failure, Message
from snowbridge_py.privacy.pseudonyms import SHORTEST_SECRET
from snowbridge_py.snowplow.iglu.settings import SchemaFolder
from snowbridge_py.workbench.audit.idle_rules import IdleRules, Unmatched
from snowbridge_py.workbench.audit.masking import MaskingAudit
from snowbridge_py.workbench.audit.names import is_allowed
from snowbridge_py.workbench.audit.probes import ProbedRehearsal
from snowbridge_py.workbench.rehearsal import TargetPreview, steps_before_output, steps_opened
from snowbridge_py.workbench.samples import LineOfFile, SameCause, in_batches
from snowbridge_py.workbench.views import Differences, differences, view_of

HIDDEN = "<hidden>"
_LONGEST_EXAMPLE = 1000


@dataclass(frozen=True, kw_only=True)
class TrialOptions:
    # The changes of this many messages are listed.
    shown: int
    shows_values: bool
    allowed: Sequence[str] = ()
    schemas_path: str = ""


class Trial(contextlib.ExitStack):
    """Follows sample messages to one route's target. The steps must be open."""

    def __init__(self, built: Built, route: Route, options: TrialOptions) -> None:
        super().__init__()
        self.route, self.steps, self.options = route, built.plan.way(route), options
        self.target = TargetPreview(built, route)
        repositories = SchemaFolder(schemas_path=options.schemas_path).repositories
        repositories += [one for plugin in built.plan.plugins for one in plugin.effects.repositories]
        self.audit, self._rules = MaskingAudit(self.steps, repositories, self.target.purposes), IdleRules(self.steps)
        self._chain = self.enter_context(ProbedRehearsal(built, route, self.audit.places | self._rules.places))
        self.masks = Protection(self.steps).may_mask
        self.read = self.kept = self.filtered = self.failed = 0
        self.failures: dict[tuple[int, str], SameCause] = {}  # Each key is a step's number and a description.
        self.refusals: dict[str, SameCause] = {}  # Each key is a reason for which the target would refuse a message.
        self.changes: list[tuple[LineOfFile, Differences]] = []
        self.first_kept: list[Message] = []

    async def run(self, messages: list[Message]) -> None:
        passages, failed = await self._chain.run_and_watch(messages)
        kept = [message for passage in passages for message in passage.kept]
        self.read += len(messages)
        self.kept += len(kept)
        self.filtered = sum(tally.filtered for tally in self._chain.step_tallies)
        self.failed += len(failed)
        for message, failure in failed:
            if (key := (failure.step, failure.description)) not in self.failures:
                self.failures[key] = SameCause(message.receipt, self._cause(message, failure))
            self.failures[key].count += 1
        for message, refusal in zip(kept, self.target.refusals(kept), strict=True):
            if refusal:
                self.refusals.setdefault(refusal, SameCause(message.receipt)).count += 1
            elif len(self.first_kept) < max(self.options.shown, 1):
                self.first_kept.append(message)
        for given, sightings, made in passages:
            self._rules.look_at(sightings)
            if made:
                self.audit.look_at(given.receipt, sightings, self.target.leaving(made))
            for message in made:
                if len(self.changes) < self.options.shown and message.data != given.data:
                    self._note_changes(given, message)

    def _cause(self, message: Message, failure: Failure) -> str:
        """Our own error texts hold no data, but a bad row quotes the event, and a script may throw anything."""
        may_quote = failure.is_record or any(one.number == failure.step and one.effects.is_opaque for one in self.steps)
        cause = explain(message, failure)[:_LONGEST_EXAMPLE]
        return HIDDEN if cause and may_quote and not self.options.shows_values else cause

    def _note_changes(self, given: Message, kept: Message) -> None:
        changed = differences(view_of(given.data, self.audit.aliases), view_of(kept.data, self.audit.aliases))
        if not self.options.shows_values:
            origin = self.audit.origin_of(given.data)
            changed = {
                self.audit.shown(name, origin): ([HIDDEN] * len(old), [HIDDEN] * len(new))
                for name, (old, new) in changed.items()
            }
        if changed:
            self.changes.append((kept.receipt, changed))

    @cached_property
    def tallies(self) -> list[Tally]:
        """A step that diverts messages to this route counts as having kept only those."""
        tallies = self._chain.step_tallies.copy()
        if shared := steps_before_output(self.steps, self.route):
            diverted = tallies[shared].given if shared < len(tallies) else self.kept
            tallies[shared - 1] = replace(tallies[shared - 1], kept=diverted)
        return tallies

    @cached_property
    def unmatched(self) -> list[Unmatched]:
        rules = [rule for rule in self._rules.unmatched(self.tallies) if self._answers_for(rule)]
        return [one for one in rules if one.masks or not is_allowed(one.field or "", self.options.allowed)]

    def _answers_for(self, rule: Unmatched) -> bool:
        """A sample need not have failed events of every kind, so their route answers only for its own steps."""
        is_own = any(step.number == rule.step for step in self.route.steps)
        return not self.route.output or (is_own and self.kept > 0)

    @property
    def has_excused_rules(self) -> bool:
        """Whether a rule did nothing and is not reported, because it is optional or allowed."""
        idle = [*self._rules.unmatched(self.tallies), *self._rules.unmatched(self.tallies, optional=True)]
        return len(idle) > len(self.unmatched)

    @property
    def short_salts(self) -> list[tuple[Step, bool]]:
        """Each step comes with whether its salt is empty, which only a deliberate `salt = ""` makes it."""
        return [
            (step, is_empty)
            for step in self.steps
            for is_empty in sorted({not size for size in step.effects.salt_sizes if size < SHORTEST_SECRET})
        ]

    @property
    def outputs_left_out(self) -> list[tuple[Step, int]]:
        """Each step comes with the number of messages for which it used only the first of several outputs."""
        pairs = zip(self.steps, self.tallies, strict=True)
        return [(step, count) for step, tally in pairs if (count := tally.counts.get(OUTPUTS_LEFT_OUT))]

    @property
    def fails_everything(self) -> bool:
        """Whether a step or the target took none of the messages that got that far, and failed them all instead."""
        is_all_refused = 0 < self.kept == sum(group.count for group in self.refusals.values())
        # On a route of failed events, the failures of the shared steps are its input.
        tallies = self.tallies[steps_before_output(self.steps, self.route) :]
        return is_all_refused or any(one.failed and not (one.kept or one.filtered) for one in tallies)

    @property
    def has_leak(self) -> bool:
        is_blind = any(rule.is_blind for rule in self.unmatched)
        return bool(is_blind or self.audit.copies or (self.audit.personal and self.masks))


async def run_trials(built: Built, lines: Iterable[tuple[LineOfFile, bytes]], options: TrialOptions) -> list[Trial]:
    """Returns a trial for each route. The shared steps run anew for each route."""
    now = time.time_ns()
    async with steps_opened(built):
        with contextlib.ExitStack() as opened:
            trials = [opened.enter_context(Trial(built, route, options)) for route in built.plan.routes]
            for messages in in_batches(Message(data, now, now, place) for place, data in lines):
                for trial in trials:
                    await trial.run(messages)
    for trial in trials:
        trial.audit.allow(options.allowed)
    return trials


def explain(message: Message, failure: Failure) -> str:
    """Returns the failure's cause, without its description."""
    if not failure.is_record:
        return failure.text.removeprefix(failure.description).removeprefix(": ")
    said = msgspec.json.decode(message.data)["data"]["failure"]
    return msgspec.json.encode(said.get("messages") or said.get("message") or said.get("expectation")).decode()
