"""What the filter target and the failure target of a config would get for one event."""

from dataclasses import replace

from snowbridge_py.engine.workers.frames import Result
from snowbridge_py.engine.workers.outputs import messages_of
from snowbridge_py.plan.model import Built, Plan, Step
from snowbridge_py.plugin import Failure, Message, Messages
from snowbridge_py.snowplow.failure_records import A_PIECE, AS_READ, Error, FailedMessage, Stop, make_records
from snowbridge_py.workbench.dev.records import Arrival
from snowbridge_py.workbench.rehearsal import TargetPreview


class OtherTargets:
    def __init__(self, config: Built, enrich: Step | None) -> None:
        """`enrich` is the config's own step. Without one, what fails in enrichment never reaches the config."""
        plan = self._plan = config.plan
        self._enrich = enrich
        self.filter_target, self.failure_target = (
            TargetPreview(config, replace(plan.routes[0], target=one))
            for one in (plan.filter_target, plan.failure_target)
        )
        self.filter_name = None if plan.filter_target.plugin_class.discards else plan.filter_target.name
        self.filtered: list[Message] = []
        self.records: list[Message] = []
        # The filtered messages have been through these steps.
        self.passed: list[Step] = []
        self.is_suppressed = self.may_be_suppressed = False

    def take_from_enrich(self, record: Arrival) -> None:
        if not self._enrich or record.status == "good":
            return
        if record.bad_row:
            self.records.append(Message(record.bad_row))
        elif not self._enrich.route:
            self.filtered.append(Message(record.line))
        # `enrich` runs alone here, so no later step has been asked about this person.
        self.may_be_suppressed = any(step.effects.suppresses for step in self._plan.all_steps)

    def take(self, record: Arrival, plan: Plan, result: Result) -> None:
        """Takes the result of the steps after `enrich`, which `plan` holds."""
        given = Messages.of([Message(record.line)])
        # The filter target gets no failed event, and none that is made on a route.
        if record.status == "good" and not (self._enrich and self._enrich.route):
            self.filtered += messages_of(given, result.filtered)
            steps = [plan.all_steps[traced.step] for traced in result.trace if traced.kept]
            self.passed = [step for step in steps if not step.route]
            self.is_suppressed = bool(result.suppressed)
        for message, (index, failure) in zip(messages_of(given, result.failed), result.failures, strict=True):
            route = plan.routes[index].name if index is not None else None
            self.records.append(Message(self._record(record, message, route, failure)))

    def _record(self, record: Arrival, message: Message, route_name: str | None, failure: Failure) -> bytes:
        plan, enrich = self._plan, self._enrich
        stops = plan.stops(plan.route_named(route_name))
        failed = FailedMessage(
            data=message.data,
            reason=Error(failure.type, failure.code, failure.text),
            read_ns=record.arrived_ms * 10**6,
            is_changed=enrich is not None or message.data != record.line,
            original=record.line,
            history=A_PIECE if enrich else AS_READ,
            original_left=Stop(enrich.number, enrich.name, enrich.digest_after) if enrich else None,
            route=route_name,
            stop=next((stop for stop in stops if stop.number == failure.step), None),
        )
        return make_records(failed, plan.settings.record_style, lambda _: True)[0]
