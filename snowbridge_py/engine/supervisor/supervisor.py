"""Starts the pipelines' processes, passes signals on, and answers the probes for all of them.

The first pipeline starts before the others, so that only one process makes tables, claims ports and reports a mistake.
"""

import asyncio
import contextlib
import os
import signal
import socket
import sys
import time
from collections import Counter
from collections.abc import Sequence

from snowbridge_py.engine.supervisor import channel as say
from snowbridge_py.engine.supervisor.child import Child, tell
from snowbridge_py.engine.supervisor.joint_reload import JointReload
from snowbridge_py.monitoring.snapshot import Snapshot, Verdict, merged
from snowbridge_py.monitoring.summaries import log_the_end
from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import FatalError
from snowbridge_py.support.logs import restyle_logs
from snowbridge_py.support.signals import HANDLED_SIGNALS, STOP_SIGNALS


class Supervisor:
    def __init__(self, built: Built, arguments: Sequence[str]) -> None:
        """Each pipeline is started with `arguments`, which are the arguments of the daemon's own command."""
        self._settings, self._stamp, self._arguments = built.plan.settings, built.digest, arguments
        self._children: list[Child] = []
        self._signals: list[int] = []
        self._is_stopping_unasked = False
        self._stopping, self._all_are_open, self._wants_a_reload = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._totals: Counter[str] = Counter()
        self._error: str | None = None
        self._variables: dict[str, str] = {}

    def ask_for_a_reload(self) -> None:
        self._wants_a_reload.set()

    async def run(self) -> bool:
        """Return whether all pipelines ended well."""
        loop = asyncio.get_running_loop()
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, self._on_signal, number)
        loop.add_signal_handler(signal.SIGHUP, self.ask_for_a_reload)
        self._reloading = asyncio.create_task(self._reload_when_asked())
        try:
            if server := self._settings.monitoring.server:
                from snowbridge_py.monitoring.server import serve_probes

                await serve_probes(server.address, self._snapshot)
        except FatalError as error:
            self._error = str(error)
        else:
            async with asyncio.TaskGroup() as self._tasks:
                await self._start(0)
        log_the_end(self._error or "App shutdown completed successfully", self._totals, is_well=not self._error)
        return not self._error

    @property
    def _working(self) -> list[Child]:
        """The first pipeline that has not drained is the leader."""
        return [child for child in self._children if not child.is_drained]

    async def _start(self, index: int) -> None:
        ours, theirs = socket.socketpair()
        self._children.append(child := Child(index, await say.Channel.on(ours)))
        tell(self._working[:1], say.Cue.LEAD)
        for number in self._signals:
            child.channel.send(say.StopOrder(number))
        place = f"{index}/{self._settings.engine.pipelines}/{theirs.fileno()}/{self._stamp}"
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

    async def _follow(self, child: Child, process: asyncio.subprocess.Process) -> None:
        guarding = asyncio.create_task(self._kill_if_it_hangs_at_a_stop(child, process))
        async for word in child.channel.words():
            match word:
                case say.Answer(snapshot):
                    child.answered(snapshot)
                case say.Opened(variables):
                    await self._after_opening(child, variables)
                case say.Cue.RELOAD:
                    self.ask_for_a_reload()
                case say.StageDone() | say.Reloaded():
                    child.reload_words.put_nowait(word)
                case say.FinalTotals(totals):
                    self._totals.update(totals)
                case say.Drained(is_well, was_stopped):
                    # A pipeline that finished its share despite a broken file lets the others finish their shares.
                    self._after_draining(child, None if is_well else "failed", stops_all=was_stopped)
        child.ended()
        status = await process.wait()
        guarding.cancel()
        if status < 0:
            self._after_draining(child, f"ended with signal {-status}", stops_all=True)
        else:
            self._after_draining(child, "failed" if status else None, stops_all=not child.is_drained)

    async def _after_opening(self, child: Child, variables: dict[str, str]) -> None:
        child.is_open = True
        if not child.index:
            self._variables = variables
            for index in range(1, self._settings.engine.pipelines):
                await self._start(index)
        if sum(one.is_open for one in self._children) == self._settings.engine.pipelines:
            self._all_are_open.set()

    def _after_draining(self, child: Child, problem: str | None, *, stops_all: bool) -> None:
        child.is_drained = True
        child.reload_words.put_nowait(None)
        if problem:
            consequence = ", so all have stopped" if stops_all else ""
            self._error = self._error or f"Pipeline {child.index} {problem}{consequence}"
            if stops_all and not self._signals:
                self._is_stopping_unasked = True
                self._stop(signal.SIGINT)
        if self._working:
            tell(self._working[:1], say.Cue.LEAD)
        else:
            tell(self._children, say.Cue.ALL_HAVE_DRAINED)

    async def _reload_when_asked(self) -> None:
        await self._all_are_open.wait()
        while await self._wants_a_reload.wait() and self._working:
            self._wants_a_reload.clear()
            if last_word := await JointReload(self._working).run():
                restyle_logs(last_word.log_level, last_word.log_format)

    def _on_signal(self, number: int) -> None:
        """After an unasked stop, the user's first signal is withheld, since a second order would end the drain."""
        if not self._is_stopping_unasked:
            self._stop(number)
        self._is_stopping_unasked = False

    def _stop(self, number: int) -> None:
        self._signals.append(number)
        self._stopping.set()
        self._reloading.cancel()
        # A pipeline must know of the stop before its reload ends, or it would report a refusal.
        tell(self._children, say.StopOrder(number))
        tell(self._children, say.Proceed("the daemon is stopping"))

    async def _kill_if_it_hangs_at_a_stop(self, child: Child, process: asyncio.subprocess.Process) -> None:
        """A pipeline that still answers keeps to the shutdown timeout by itself."""
        await self._stopping.wait()
        answered_at = time.monotonic()
        while time.monotonic() - answered_at < self._settings.engine.shutdown_timeout_seconds:
            await asyncio.sleep(0.2)
            if await child.answers_in_time():
                answered_at = time.monotonic()
        with contextlib.suppress(ProcessLookupError):
            process.kill()

    async def _snapshot(self) -> Snapshot:
        asked = [child for child in self._children if child.is_open or self._signals]
        snapshots = await asyncio.gather(*(child.snapshot() for child in asked))
        if len(asked) < self._settings.engine.pipelines:
            snapshots.append(Snapshot(Verdict("starting")))
        return merged(Snapshot, snapshots)
