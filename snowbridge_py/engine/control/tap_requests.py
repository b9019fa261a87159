"""Serves `tap`."""

import asyncio

import msgspec

from snowbridge_py.engine.flow.tapping import Attached, Sample, Taps, Wish
from snowbridge_py.plan.model import Plan
from snowbridge_py.support.logs import log
from snowbridge_py.support.spelling import did_you_mean


class TapRequests:
    def __init__(self, taps: Taps) -> None:
        self._taps = taps

    def adopt(self, plan: Plan) -> None:
        self._plan = plan
        for one in self._taps.attached:
            if not plan.settings.tap.enabled or self._refusal(one.wish):
                one.stream.transport.abort()

    async def serve(self, line: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        wish = msgspec.json.decode(line, type=Wish)
        refusal = self._refusal(wish)
        Sample(refusal=refusal).send_to(writer)
        if refusal:
            return
        log.info("A tap is attached", extra={"fields": {"point": wish.point, "unmasked": wish.is_unmasked}})
        self._taps.attach(attached := Attached(wish, writer))
        try:
            await reader.read(1)
        finally:
            self._taps.attached.remove(attached)
            writer.transport.abort()

    def _refusal(self, wish: Wish) -> str:
        if wish.is_unmasked and not self._plan.settings.tap.allow_unmasked:
            return "this shows messages unmasked, so the daemon's config must have: tap { allow_unmasked = true }"
        names = [route.name for route in self._plan.routes]
        if wish.route and wish.route not in names:
            hint = did_you_mean(wish.route, names) or f"; the routes are {', '.join(names)}"
            return f'there is no route "{wish.route}"{hint}'
        return ""
