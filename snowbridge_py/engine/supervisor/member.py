"""A pipeline's side of the channel. A pipeline ignores signals, since a service manager may signal every process."""

import asyncio
import os
from collections.abc import Callable

from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.engine.reload.scheduling import Peers, Reloads
from snowbridge_py.engine.supervisor import channel as say
from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import FatalError


class Member(Peers):
    def __init__(self, channel: say.Channel, pipeline: Pipeline) -> None:
        self._channel, self._pipeline = channel, pipeline
        self._leads, self._all_have_drained = asyncio.Event(), asyncio.Event()
        self._replies: asyncio.Queue[say.Proceed] = asyncio.Queue()
        pipeline.companions.append(self._tell_opened)
        pipeline.after_the_source_closes = self._tell_drained

    async def obey(self, stop: Callable[[int], None], reload: Callable[[], None]) -> None:
        """Carry out the supervisor's orders, and end the process if the supervisor is gone."""
        async for word in self._channel.words():
            match word:
                case say.StopOrder(number):
                    stop(number)
                case say.Cue.ANSWER:
                    self._channel.send(say.Answer(await self._pipeline.monitor.snapshot()))
                case say.Cue.LEAD:
                    self._leads.set()
                case say.Adopt(variables):
                    for name in _shared_variables().keys() - variables.keys():
                        del os.environ[name]
                    os.environ.update(variables)
                case say.Cue.RELOAD:
                    reload()
                case say.Proceed():
                    self._replies.put_nowait(word)
                case say.Cue.ALL_HAVE_DRAINED:
                    self._all_have_drained.set()
        os._exit(1)

    async def watch_for_all(self, reloads: Reloads) -> None:
        await self._leads.wait()
        await reloads.watch(lambda: self._channel.send(say.Cue.RELOAD))

    async def agree(self, new: Built) -> None:
        self._channel.send(say.StageDone(_shared_variables(), new.digest))
        if problem := (await self._replies.get()).problem:
            raise FatalError(problem)

    def tell_reloaded(self, problem: str | None) -> None:
        settings = self._pipeline.plan.settings
        self._channel.send(say.Reloaded(problem, _shared_variables(), settings.log_level, settings.log_format))

    def tell_ended(self) -> None:
        """The totals are final only once the buffers have closed, and have deleted what was delivered."""
        self._channel.send(say.FinalTotals(self._pipeline.counters.totals()))

    async def _tell_opened(self) -> None:
        self._channel.send(say.Opened(_shared_variables()))

    async def _tell_drained(self, is_well: bool) -> None:
        """A drained pipeline stays alive, since others may use a service that its steps started, such as the JVM."""
        self._channel.send(say.Drained(is_well, not self._pipeline.has_finished))
        await self._all_have_drained.wait()


def _shared_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(say.SHARED_VARIABLES)}
