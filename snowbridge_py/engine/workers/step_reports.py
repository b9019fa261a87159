"""Takes what the workers report of their steps into the counters and the log."""

import time
from collections.abc import Sequence

from snowbridge_py.engine.workers.frames import Result
from snowbridge_py.monitoring.counters import Counters
from snowbridge_py.monitoring.tally import Tally
from snowbridge_py.plan.model import Built, Step
from snowbridge_py.plugin import Discoverer
from snowbridge_py.support.logs import log

_EVENTS_BEFORE_DOUBT = 10_000
_REPEAT_SECONDS = 600
# The times are global, since every worker of every pool may report the same warning.
_quiet_until: dict[str, float] = {}


class StepReports:
    def __init__(self, built: Built, counters: Counters, *, passes_findings_on: bool) -> None:
        self._built, self._steps, self._counters = built, built.plan.all_steps, counters
        self._passes_findings_on = passes_findings_on
        for step in self._steps:
            _warn(sorted(built[step.transform].warnings_to_log))

    def take(self, result: Result) -> None:
        if any(output.origins for output in (result.shared, *result.routes.values())):
            self._counters.in_chain.add(int(sum(report.tally.seconds for report in result.reports) * 10**9))
        for step, total, report in zip(self._steps, self._counters.steps, result.reports, strict=True):
            total.add(report.tally)
            _warn(report.warnings)
            if total.kept - report.tally.kept < _EVENTS_BEFORE_DOUBT <= total.kept:
                self._doubt_idle_rules(step, total)
        for index, findings in result.findings.items():
            if self._passes_findings_on and isinstance(own := self._built[self._steps[index].transform], Discoverer):
                own.receive_findings(findings)

    def _doubt_idle_rules(self, step: Step, total: Tally) -> None:
        for rule in step.effects.rules:
            if rule.masks and rule.field and not (rule.is_optional or total.counts.get(rule.label)):
                finding = f"The rule {rule.label} has matched nothing in {_EVENTS_BEFORE_DOUBT} events"
                log.warning(f"{finding}; is it misspelt?")


def _warn(texts: Sequence[str]) -> None:
    for text in texts:
        if time.monotonic() >= _quiet_until.get(text, 0):
            _quiet_until[text] = time.monotonic() + _REPEAT_SECONDS
            log.warning(text)
