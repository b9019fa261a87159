import asyncio
import socket

from snowbridge_py.engine.supervisor import child as child_module
from snowbridge_py.engine.supervisor.channel import Answer, Channel, Cue
from snowbridge_py.engine.supervisor.child import Child
from snowbridge_py.monitoring.snapshot import Snapshot, Verdict


def test_a_pipeline_that_hangs_or_dies_keeps_its_counts(monkeypatch):
    monkeypatch.setattr(child_module, "ANSWER_SECONDS", 0.01)

    async def scenario():
        ours, theirs = [await Channel.on(end) for end in socket.socketpair()]
        child = Child(1, ours)
        child.answered(Snapshot(Verdict("flowing"), read=7))
        problem = "pipeline 1 has not answered in 0.01 s"
        assert await child.snapshot() == Snapshot(Verdict("stuck", problem), problem, read=7)
        assert await anext(theirs.words()) is Cue.ANSWER

        monkeypatch.setattr(child_module, "ANSWER_SECONDS", 60)
        waiting = asyncio.gather(child.snapshot(), child.snapshot())
        theirs.send(Answer(Snapshot(Verdict("idle"), read=8)))
        child.answered((await anext(ours.words())).snapshot)
        assert await waiting == [Snapshot(Verdict("idle"), read=8)] * 2

        asyncio.get_running_loop().call_later(0.01, child.ended)
        assert await child.snapshot() == Snapshot(Verdict("stopping"), read=8)

    asyncio.run(scenario())
