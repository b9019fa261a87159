"""What the supervisor knows of one pipeline's process, and can ask it."""

import asyncio
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

from snowbridge_py.engine.supervisor import channel as say
from snowbridge_py.monitoring.status import Report, Verdict

ANSWER_SECONDS = 10
_question_numbers = itertools.count()


@dataclass(eq=False)
class Child:
    index: int
    channel: say.Channel
    is_open: bool = False
    is_drained: bool = False
    has_ended: bool = False
    # None once it has drained, and so takes no more part in reloads.
    reload_words: asyncio.Queue[say.StageDone | say.Reloaded | None] = field(default_factory=asyncio.Queue)
    # So that no total falls when it dies or hangs.
    _last_metrics: bytes = b""
    _asked: dict[int, asyncio.Future[Report]] = field(default_factory=dict)

    async def report(self, with_metrics: bool) -> Report:
        if not (answer := await self.ask(with_metrics)):
            problem = None if self.has_ended else f"pipeline {self.index} has not answered in {ANSWER_SECONDS} s"
            verdict = Verdict("stuck", problem) if problem else Verdict("stopping")
            return Report(verdict, problem, self._last_metrics if with_metrics else b"")
        return answer

    async def ask(self, with_metrics: bool) -> Report | None:
        """None if it has ended, or does not answer in time."""
        if self.has_ended:
            return None
        answer = self._asked[number := next(_question_numbers)] = asyncio.Future[Report]()
        self.channel.send(say.Ask(number, with_metrics))
        try:
            await asyncio.wait([answer], timeout=ANSWER_SECONDS)
        finally:
            del self._asked[number]
        return answer.result() if answer.done() and not answer.cancelled() else None

    def answered(self, number: int, report: Report) -> None:
        self._last_metrics = report.metrics or self._last_metrics
        if answer := self._asked.get(number):
            answer.set_result(report)

    def ended(self) -> None:
        self.has_ended = True
        for answer in self._asked.values():
            answer.cancel()


def tell(children: Iterable[Child], word: say.Word) -> None:
    for child in children:
        child.channel.send(word)
