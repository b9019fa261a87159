"""The supervisor's view of one pipeline's process."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from snowbridge_py.engine.supervisor import channel as say
from snowbridge_py.monitoring.snapshot import Snapshot, Verdict

ANSWER_SECONDS = 10


@dataclass(eq=False)
class Child:
    index: int
    channel: say.Channel
    is_open: bool = False
    is_drained: bool = False
    has_ended: bool = False
    # None in this queue says that the pipeline has drained, and so takes no more part in reloads.
    reload_words: asyncio.Queue[say.StageDone | say.Reloaded | None] = field(default_factory=asyncio.Queue)
    _latest: Snapshot = field(default_factory=lambda: Snapshot(Verdict("starting")))
    _has_news: asyncio.Event = field(default_factory=asyncio.Event)

    async def snapshot(self) -> Snapshot:
        """A pipeline that has died or hangs keeps the counts of its latest answer, so that no total falls."""
        if await self.answers_in_time():
            return self._latest
        if self.has_ended:
            return replace(self._latest, verdict=Verdict("stopping"), hung=None)
        problem = f"pipeline {self.index} has not answered in {ANSWER_SECONDS} s"
        return replace(self._latest, verdict=Verdict("stuck", problem), hung=problem)

    async def answers_in_time(self) -> bool:
        """Ask for a snapshot. The next answer serves every caller that is waiting."""
        if not self.has_ended:
            self._has_news.clear()
            self.channel.send(say.Cue.ANSWER)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), ANSWER_SECONDS)
                return not self.has_ended
        return False

    def answered(self, snapshot: Snapshot) -> None:
        self._latest = snapshot
        self._has_news.set()

    def ended(self) -> None:
        self.has_ended = True
        self._has_news.set()


def tell(children: Iterable[Child], word: say.Word) -> None:
    for child in children:
        child.channel.send(word)
