"""Answers `status` on the private socket, which is the only way by which a target's own words leave the daemon."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import msgspec

from snowbridge_py.connectors.credentials import credentials_in, without_credentials
from snowbridge_py.monitoring.snapshot import Snapshot, Stamped
from snowbridge_py.support import framing

if TYPE_CHECKING:
    from snowbridge_py.engine.pipeline import Pipeline

_LONGEST_ANSWER = 2000


class StatusWish(msgspec.Struct):
    answers: bool = False
    request: str = "status"


class StatusReply(msgspec.Struct):
    snapshot: Snapshot
    answers: Annotated[dict[str, Stamped], max] = {}  # The keys are the names of routes.
    expected_pipelines: Annotated[int, max] = 1


async def serve_status(pipeline: "Pipeline", line: bytes, writer: asyncio.StreamWriter) -> None:
    reply = StatusReply(await pipeline.monitor.snapshot(), {}, pipeline.plan.settings.engine.pipelines)
    if msgspec.json.decode(line, type=StatusWish).answers:
        # The filter target and the failure target are left out, since their answers may quote unmasked messages.
        for route in pipeline.plan.routes:
            if (status := pipeline.monitor.status.routes.get(route.name)) and status.answer:
                target = pipeline.built[route.target]
                known = [*credentials_in(target.settings), *target.credentials(), *pipeline.built.variables.values()]
                text = without_credentials(status.answer, known, _LONGEST_ANSWER)
                reply.answers[route.name] = Stamped(reply.snapshot.targets[route.name].refusal.at, text)
    framing.send_to_stream(writer, msgspec.msgpack.encode(reply))
    await writer.drain()
