"""Takes requests, enriches them, keeps the results, and only then answers the tracker."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from snowbridge_py.config.registry import load_plugin
from snowbridge_py.connectors.http.incoming_requests import ListeningSource
from snowbridge_py.plugin import MIB, UNLIMITED, Address, Batch, FatalError, Flow, HttpUrl, Messages
from snowbridge_py.support.logs import log
from snowbridge_py.workbench.dev.chains import Chains
from snowbridge_py.workbench.dev.micro_api import MicroApi
from snowbridge_py.workbench.dev.outputs import OutputFormat, put_out, summary
from snowbridge_py.workbench.dev.page_api import PageApi
from snowbridge_py.workbench.dev.records import Arrival, Arrivals, records_of
from snowbridge_py.workbench.dev.site import Site

_MOST_WAITING_BYTES = 64 * MIB
_LOOK_SECONDS = 0.5


@dataclass(frozen=True)
class ServerOptions:
    address: Address
    hosts: tuple[str, ...]
    origins: tuple[str, ...]
    output: OutputFormat
    destination: HttpUrl | None
    keeps_events: bool


class DevServer:
    def __init__(self, options: ServerOptions, chains: Chains, say: Callable[[str], None]) -> None:
        self._options, self._chains, self._say = options, chains, say
        self._store = Arrivals()
        self._page = PageApi(self._store, chains)
        collector: Any = load_plugin("source", "collector")
        settings = collector.settings_class(url=options.address, ack_timeout_ms=15_000)
        self._collector: ListeningSource[Any] = collector(settings)
        hosts = [*options.hosts, options.address.host or ""]
        micro = MicroApi(self._store, chains)
        site = Site(micro, self._page, hosts, options.origins, keeps_events=options.keeps_events)
        self._collector.other_pages = site.answer
        self._collector.flow = Flow(lambda _, size: size < _MOST_WAITING_BYTES, lambda: True, lambda: UNLIMITED)

    async def run(self) -> None:
        """Serves until it is cancelled. Raises InvalidConfigError and FatalError."""
        async with contextlib.AsyncExitStack() as opened:
            await self._chains.open()
            opened.push_async_callback(self._chains.close)
            await self._collector.open()
            opened.push_async_callback(self._collector.close)
            host, port = self._options.address.host or "localhost", self._options.address.port
            url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            page = f" and open {url}/micro/ui" if self._options.keeps_events else ""
            self._say(f"Point your tracker at {url}{page}")
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._watch())
                    while batch := await self._collector.read():
                        await self._take(batch)
            except* BrokenPipeError as closed:  # click ends quietly at a broken pipe, but not at a group of errors.
                raise closed.exceptions[0] from None

    async def _watch(self) -> None:
        """Edits are taken up between events too, so that the page shows a mistake at once."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            async with self._chains.current():
                pass

    async def _take(self, batch: Batch) -> None:
        payloads = Messages.of(batch.messages)
        try:
            async with self._chains.current() as chains:
                results = await chains.pool.run(payloads) if batch.messages else []
        except FatalError as error:
            advice = " If you have no network, start dev with --offline." if "Iglu" in str(error) else ""
            cause = self._chains.with_own_files(str(error))
            self._page.outage = f"A request could not be enriched, since {cause}.{advice}"
            log.error(self._page.outage)
            self._collector.turn_away([message.receipt for message in batch.messages])
            return
        self._page.outage = ""
        records = records_of(payloads, results, self._chains.with_own_files_in_json)
        records += [Arrival.refused(message.data, reason) for message, reason in batch.oversized]
        for record in records:
            self._say(summary(record))
            if self._options.keeps_events:
                self._store.add(record)
        await put_out(records, self._options.output, self._options.destination)
        self._collector.ack([message.receipt for message in [*batch.messages, *(pair[0] for pair in batch.oversized)]])
