"""A destination abandons messages that came from a buffer. The real engine runs in this process, on the real clock."""

import asyncio
import json
from collections import Counter

import pytest

from snowbridge_py.config.top_level import BufferSettings, TopLevel
from snowbridge_py.engine.buffer.redelivery import give_again
from snowbridge_py.engine.pipeline import Pipeline
from snowbridge_py.plugin import FILTERED, Ended, Failure, NoSettings, StepError, Transform
from tests.support.simulation import InProcessWorker, ListTarget, QueueSource, built_of

TEXTS = ["a", "filter", "split", "fail", "b"]
KEPT = Counter(["a", "one", "two", "b"])


class ByWord(Transform):
    def apply(self, message):
        match message.data:
            case b"filter":
                return FILTERED
            case b"fail":
                raise StepError("as asked")
            case b"split":
                bad, dropped = Ended(message.with_data(b"bad"), Failure.in_step("no")), message.with_data(b"dropped")
                return [message.with_data(b"one"), bad, Ended(dropped, FILTERED), message.with_data(b"two")]
        return message


class Run:
    """Until `is_mended`, the test stands in for the destination of the route `lake`, and keeps only its holds."""

    def __init__(self, folder, place):
        buffer = BufferSettings(path=str(folder / "spool"))
        top = TopLevel(buffer=buffer if place == "source" else None)
        self.source, self.lake, self.api, self.filtered, self.failed = QueueSource(), *(ListTarget() for _ in range(4))
        routes, buffers = {"lake": ([], self.lake), "api": ([], self.api)}, {"lake": buffer} if place == "route" else {}
        built = built_of(top, self.source, [ByWord(NoSettings())], routes, self.filtered, self.failed, buffers=buffers)
        self.pipeline = Pipeline(built, lambda *_: InProcessWorker(lambda: False))
        self.holds, self.is_mended, self._budget = [], False, self.pipeline.budgets.routes["lake"]
        self._submit, self.pipeline.destinations["lake"].submit = self.pipeline.destinations["lake"].submit, self._take
        self.task = asyncio.create_task(self.pipeline.run())

    def _take(self, batch):
        if self.is_mended:
            self._submit(batch)
        else:
            batch.token.hold(batch.origins)
            self._budget.staged += batch.length
            self.holds += [(batch.token, [origin]) for origin in batch.origins]

    async def until_taken(self):
        async with asyncio.timeout(20):
            while len(self.holds) < KEPT.total() or len(self.failed.stored) < 2:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    def abandon(self):
        holds, self.holds = self.holds, []
        give_again(holds)
        self._budget.add_staged(-len(holds))


@pytest.mark.parametrize("place", ["source", "route"])
@pytest.mark.parametrize("times", [1, 2])
def test_only_that_route_gets_them_again_even_after_the_input_has_ended(tmp_path, place, times):
    async def story():
        run = Run(tmp_path, place)
        run.source.put(TEXTS)
        run.source.put(None)
        for _ in range(times):
            await run.until_taken()
            run.abandon()
        run.is_mended = True
        assert await asyncio.wait_for(run.task, 20)
        return run

    run = asyncio.run(story())
    assert (Counter(run.lake.stored), Counter(run.api.stored)) == (KEPT, KEPT)
    assert sorted(run.filtered.stored) == ["dropped", "filter"]
    failed = Counter(json.loads(record)["data"]["payload"] for record in run.failed.stored)
    assert failed == {"fail": 1, "bad": 1 + times if place == "source" else 1}  # The piece's record comes again.
    assert run.pipeline.counters.totals()["buffered"] == 0


@pytest.mark.parametrize("place", ["source", "route"])
def test_they_stay_in_the_buffer_until_the_new_delivery_is_stored(tmp_path, place):
    async def story():
        first = Run(tmp_path, place)
        first.source.put(TEXTS)
        await first.until_taken()
        first.abandon()
        await first.until_taken()
        first.task.cancel()
        await asyncio.wait([first.task])
        second = Run(tmp_path, place)
        second.is_mended = True
        second.source.put(None)
        assert await asyncio.wait_for(second.task, 20)
        return second

    second = asyncio.run(story())
    assert Counter(second.lake.stored) == KEPT
    assert (second.api.stored, second.filtered.stored) == ([], [])
