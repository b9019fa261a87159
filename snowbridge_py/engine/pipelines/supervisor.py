"""Starts the pipelines' processes, passes signals on, and answers the probes for all of them.

The first pipeline leads. It starts and reloads before the others, so that it alone makes tables, claims ports and
reports a mistake, and it closes its steps after them.
"""

import asyncio
import contextlib
import itertools
import os
import signal
import socket
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from snowbridge_py.config.model import Config
from snowbridge_py.engine.pipelines import channel as say
from snowbridge_py.engine.signals import HANDLED_SIGNALS, STOP_SIGNALS
from snowbridge_py.monitoring.status import Report, Verdict
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.logs import log

_ANSWER_SECONDS = 10


@dataclass(eq=False)
class _Child:
    index: int
    channel: say.Channel
    is_open: bool = False
    is_drained: bool = False
    has_ended: bool = False
    # So that no total falls when it ends or hangs.
    last_metrics: bytes = b""
    asked: dict[int, asyncio.Future[Report]] = field(default_factory=dict)


class Supervisor:
    def __init__(self, config: Config, arguments: Sequence[str]) -> None:
        """`arguments` are those of the command."""
        self._settings, self._arguments = config.settings, arguments
        self._children: list[_Child] = []
        self._signals: list[int] = []
        self._totals: Counter[str] = Counter()
        self._error: str | None = None
        self._questions = itertools.count()
        self._variables: dict[str, str] = {}

    async def run(self) -> bool:
        """True if all pipelines ended well."""
        loop = asyncio.get_running_loop()
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, self._stop, number)
        loop.add_signal_handler(signal.SIGHUP, lambda: self._tell(self._children[:1], say.Reload()))
        try:
            if server := self._settings.monitoring.server:
                from snowbridge_py.monitoring.server import serve_probes

                await serve_probes(server.address, self._report)
        except FatalError as error:
            self._error = str(error)
        else:
            async with asyncio.TaskGroup() as self._tasks:
                await self._start(0)
        if self._error:
            log.critical(self._error, extra={"fields": self._totals})
        else:
            log.info("App shutdown completed successfully", extra={"fields": self._totals})
        return not self._error

    async def _start(self, index: int) -> None:
        ours, theirs = socket.socketpair()
        self._children.append(child := _Child(index, await say.Channel.on(ours)))
        for number in self._signals:
            child.channel.send(say.Stop(number))
        place = f"{index}/{self._settings.engine.pipelines}/{theirs.fileno()}"
        command = [sys.executable, "-P", "-m", "snowbridge_py", *self._arguments, "--as-pipeline", place]
        unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_SIGNALS)
        try:
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    *command, pass_fds=[theirs.fileno()], env=os.environ | self._variables
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
        self._tasks.create_task(self._follow(child, process))

    async def _follow(self, child: _Child, process: asyncio.subprocess.Process) -> None:
        async for word in child.channel.words():
            match word:
                case say.Answer(number, report):
                    child.last_metrics = report.metrics or child.last_metrics
                    if (answer := child.asked.get(number)) and not answer.done():
                        answer.set_result(report)
                case say.Opened(variables):
                    await self._after_opening(child, variables)
                case say.Drained(is_well, totals):
                    self._totals.update(totals)
                    self._after_draining(child, None if is_well else "failed")
        child.has_ended = True
        for answer in (one for one in child.asked.values() if not one.done()):
            answer.set_result(await self._ask(child, with_metrics=True))
        status = await process.wait()
        self._after_draining(child, None if status == 0 else f"ended with signal {-status}" if status < 0 else "failed")

    async def _after_opening(self, child: _Child, variables: dict[str, str]) -> None:
        is_reload, child.is_open = child.is_open, True
        if child.index:
            return
        self._variables = variables
        self._tell(self._children[1:], say.Reload(variables))
        for index in range(1, self._settings.engine.pipelines) if not is_reload else ():
            await self._start(index)

    def _after_draining(self, child: _Child, problem: str | None) -> None:
        child.is_drained = True
        if problem and not self._error:
            self._error = f"Pipeline {child.index} {problem}, so all have stopped"
            if not self._signals:
                self._stop(signal.SIGINT)
        if all(one.is_drained for one in self._children):
            self._tell(self._children[:1], say.YouAreTheLast())

    def _stop(self, number: int) -> None:
        self._signals.append(number)
        self._tell(self._children, say.Stop(number))

    def _tell(self, children: Sequence[_Child], word: say.Word) -> None:
        for child in children:
            child.channel.send(word)

    async def _report(self, with_metrics: bool) -> Report:
        from snowbridge_py.monitoring.merging import merged

        reports = await asyncio.gather(*(self._ask(child, with_metrics) for child in self._children))
        is_starting = len(self._children) < self._settings.engine.pipelines
        return merged([*reports, *[Report(Verdict("starting"), None)] * is_starting])

    async def _ask(self, child: _Child, with_metrics: bool) -> Report:
        last_metrics = child.last_metrics if with_metrics else b""
        if child.has_ended:
            return Report(Verdict("stopping" if self._signals else "idle"), None, last_metrics)
        if not (child.is_open or self._signals):
            return Report(Verdict("starting"), None)
        answer = child.asked[number := next(self._questions)] = asyncio.Future[Report]()
        child.channel.send(say.Ask(number, with_metrics))
        with contextlib.suppress(TimeoutError):
            try:
                return await asyncio.wait_for(answer, _ANSWER_SECONDS)
            finally:
                del child.asked[number]
        problem = f"pipeline {child.index} has not answered in {_ANSWER_SECONDS} s"
        return Report(Verdict("stuck", problem), problem, last_metrics)
