"""A pipeline's side of the channel. It obeys no signal, since a service manager may send one to every process."""

import asyncio
import os
from collections.abc import Callable

from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.engine.pipelines import channel as say
from snowbridge_py.support.share import share


class Member:
    def __init__(self, channel: say.Channel, pipeline: Pipeline) -> None:
        self._channel, self._pipeline = channel, pipeline
        self._is_the_last = asyncio.Event()
        pipeline.companions.append(self.tell_opened)
        pipeline.after_the_source_closes = self._tell_drained

    async def obey(self, stop: Callable[[int], None], reload: Callable[[], None]) -> None:
        """Ends the process if the supervisor is gone."""
        async for word in self._channel.words():
            match word:
                case say.Stop(number):
                    stop(number)
                case say.Reload(variables):
                    _adopt(variables)
                    reload()
                case say.Ask(number, with_metrics):
                    self._channel.send(say.Answer(number, await self._pipeline.monitor.report(with_metrics)))
                case say.YouAreTheLast():
                    self._is_the_last.set()
        os._exit(1)

    async def tell_opened(self) -> None:
        self._channel.send(say.Opened(_shared_variables()))

    async def _tell_drained(self, is_well: bool) -> None:
        self._channel.send(say.Drained(is_well, self._pipeline.counters.totals()))
        if not share.index:  # the others may be using what its steps have started
            await self._is_the_last.wait()


def _shared_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(say.SHARED_VARIABLES)}


def _adopt(variables: dict[str, str] | None) -> None:
    if variables is not None:
        for name in _shared_variables():
            del os.environ[name]
        os.environ.update(variables)
