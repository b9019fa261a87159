"""Serves `erase`, for the buffers that a running daemon has locked and for the messages in its memory.

An erasure goes through the places in the order of the flow. A message that leaves a place before its turn is thus met
in a later place, or in its store.
"""

import asyncio
from collections.abc import Callable, Sequence

import msgspec

from snowbridge_py.engine.control.card import BEFORE_THE_STEPS, Card, WaitingPlace
from snowbridge_py.engine.delivery.destination import Destination
from snowbridge_py.engine.delivery.roster import FAILED
from snowbridge_py.engine.flow.sifting import Replacements, sift_batches
from snowbridge_py.engine.flow.tracking import TrackedBatch
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.plan.model import AFTER_SOURCE
from snowbridge_py.plan.people import ListedPeople
from snowbridge_py.plugin import Findings, People
from snowbridge_py.support import framing
from snowbridge_py.support.changes import wait_while
from snowbridge_py.support.errors import describe_safely
from snowbridge_py.support.logs import log

MEMORY = "memory of the daemon"
_PROGRESS_SECONDS = 0.5
_FAILURE_RECORDS_SECONDS = 3


class EraseOrder(msgspec.Struct):
    # The command has chosen the places by this card.
    card: Card
    people: list[tuple[WaitingPlace, ListedPeople]]
    erases: bool


class EraseProgress(msgspec.Struct):
    findings: dict[str, Findings]
    is_last: bool = False


async def serve_erase(
    pipeline: Pipeline, card: Callable[[], Card], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """The work goes on to its end even if the command is killed."""
    order = msgspec.msgpack.decode(await framing.receive_from_stream(reader), type=EraseOrder)
    erasure = _Erasure(pipeline, order)
    work = asyncio.create_task(erasure.run(card))
    while not work.done():
        await asyncio.wait([work], timeout=_PROGRESS_SECONDS)
        framing.send_to_stream(writer, msgspec.msgpack.encode(EraseProgress(erasure.findings, work.done())))


class _Erasure:
    def __init__(self, pipeline: Pipeline, order: EraseOrder) -> None:
        self._pipeline, self._card, self._people, self._erases = pipeline, order.card, dict(order.people), order.erases
        self.findings = {MEMORY: Findings()}

    async def run(self, present_card: Callable[[], Card]) -> None:
        status, undone = self._pipeline.monitor.status, self.findings[MEMORY].undone
        await wait_while(lambda: status.phase == "starting", self._pipeline.plan.settings.engine.start_timeout_seconds)
        async with self._pipeline.moving_messages:
            if self._card != present_card():
                undone.append("the daemon has just reloaded its config; run this again")
            elif status.phase == "running":
                try:
                    await self._go_through_the_places()
                except Exception as error:
                    undone.append(f"the daemon could not finish: {describe_safely(error)}")
            if status.phase != "running":
                undone.append(f"the daemon is {status.phase}; run this again")
        if self._erases:
            # An answer may quote the people in any spelling, so none is kept. No write with their messages is left.
            for target in status.targets:
                target.forget_the_answer()
            matches = sum(one.matches for one in self.findings.values())
            log.info("Erased people from buffers and memory", extra={"fields": {"messages": matches}})

    async def _go_through_the_places(self) -> None:
        pipeline = self._pipeline
        await self._in_buffer(AFTER_SOURCE)
        if people := self._people.get(self._card.memory[BEFORE_THE_STEPS]):
            await self._before_the_routes(people)
        for route in pipeline.plan.routes:
            await self._in_buffer(route.name)
        await asyncio.gather(*(self._in_destination(name) for name in pipeline.destinations if name != FAILED))
        await self._in_destination(FAILED)

    async def _in_buffer(self, name: str) -> None:
        if name in self._card.buffers and (people := self._people.get(self._card.buffers[name])):
            buffer = self._pipeline.buffers[name]
            findings = self.findings[buffer.name] = Findings()
            await self._let_pass(buffer.unwritten, people, f"the {buffer.name} cannot be written")
            await buffer.sift(people, findings, erases=self._erases)

    async def _before_the_routes(self, people: People) -> None:
        slices = self._pipeline.slices
        await self._let_pass(self._pipeline.unpacker.waiting, people, "packed records wait for a route that is full")
        if self._erases:
            async with slices.paused():
                slices.replace(await self._sift(slices.waiting(), people))
        else:
            await self._sift(slices.waiting(), people)

    async def _in_destination(self, name: str) -> None:
        destination, built = self._pipeline.destinations[name], self._pipeline.built
        planned = next(one for one in built.plan.targets if built[one] is destination.target)
        if not (people := self._people.get(self._card.memory[planned.place])):
            return
        if not self._erases:
            await self._sift(destination.waiting() + destination.being_written(), people)
            if destination.staging and destination.staging.stages:
                remark = f"the {destination.status.name} has open files, which are searched only once they are stored"
                self.findings[MEMORY].remarks.append(f"{remark}; erasing stores them first")
            return
        if name == FAILED:
            # One part of a record may be stored while the next still waits, and only the whole record can be judged.
            records = self._pipeline.budgets.failed
            await wait_while(lambda: records.messages and not destination.is_failing, _FAILURE_RECORDS_SECONDS)
        with destination.paused():
            await self._wait_while(destination.being_written, f"a write to the {destination.status.name} does not end")
            if name == FAILED:  # The matcher learns from this pass which parts belong to the people.
                await asyncio.to_thread(sift_batches, destination.waiting(), people, Findings())
            destination.replace(await self._sift(destination.waiting(), people))
        await self._store_windows(destination)

    async def _store_windows(self, destination: Destination) -> None:
        """A window's files are compressed as they grow, so its messages are erased in the store, as all others are."""
        if staging := destination.staging:
            stages = staging.stages
            staging.finish_soon()
            problem = f"the {destination.status.name} cannot store the files that it has in memory"
            await self._wait_while(lambda: any(stage in stages for stage in staging.stages), problem)

    async def _let_pass(self, waiting: Callable[[], Sequence[TrackedBatch]], people: People, problem: str) -> None:
        """Wait until the batches that hold a match have left a queue which only passes them on."""
        if self._erases:
            batches = waiting()
            matching = await asyncio.to_thread(sift_batches, batches, people, Findings())
            await self._wait_while(lambda: any(id(batch) in matching for batch in waiting()), problem)
        else:
            await self._sift(waiting(), people)

    async def _sift(self, batches: Sequence[TrackedBatch], people: People) -> Replacements:
        # Threads must not share one count.
        replacements = await asyncio.to_thread(sift_batches, batches, people, found := Findings())
        memory = self.findings[MEMORY]
        memory.total, memory.matches = memory.total + found.total, memory.matches + found.matches
        memory.unreadable += found.unreadable
        return replacements

    async def _wait_while(self, condition: Callable[[], object], problem: str) -> None:
        if not await wait_while(condition, self._pipeline.plan.settings.engine.shutdown_timeout_seconds):
            self.findings[MEMORY].undone.append(f"{problem}; run this again when that is over")
