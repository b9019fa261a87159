import asyncio
import contextlib
from collections.abc import Mapping, Set

from snowbridge_py.connectors.aws.services import Aws
from snowbridge_py.connectors.background import Background
from snowbridge_py.connectors.progress.by_route import by_part, finish_on_routes, look_up
from snowbridge_py.connectors.progress.positions import NUMBER_AND_POSITION, Positions
from snowbridge_py.plugin import MIB, AccessReport, Batch, FatalError, Message, Source

from .group import Replicas
from .settings import KinesisSourceSettings
from .shard import Shard, Shared
from .stream import KinesisRecord, Stream
from .tables import open_tables, table_statuses

# A receipt holds the shard's positions, the record's number and its sequence number.
_Receipt = tuple[Positions, int, int]

_JOIN_SECONDS = 30
_RELEASE_SECONDS = 3.5


class KinesisSource(Source[KinesisSourceSettings]):
    """Reads a stream, sharing its shards with other replicas through three DynamoDB tables."""

    settings_class = KinesisSourceSettings
    is_divisible = keeps_route_progress = True

    def __init__(self, settings: KinesisSourceSettings) -> None:
        super().__init__(settings)
        # Oldest first. A shard fetches again only when its records have been taken.
        self._offered: dict[Shard, tuple[list[KinesisRecord], asyncio.Future[None]]] = {}

    @property
    def awaits_acknowledgements(self) -> bool:
        return any(shard.awaits_acknowledgements for shard in self._shards.values())

    async def check_access(self, report: AccessReport) -> None:
        settings = self.settings
        async with Aws.for_a_check(settings, report) as aws:
            await (await Stream.open(aws, settings.stream_name)).parents_by_shard()
            report.passed.append(f'the shards of the Kinesis stream "{settings.stream_name}" can be listed')
            statuses = await table_statuses(aws, settings.app_name, may_be_missing=settings.create_tables)
        for table, status in statuses.items():
            if status:
                report.passed.append(f'the DynamoDB table "{table.name}" exists')
            else:
                report.unchecked.append(f'the right to make the DynamoDB table "{table.name}", which is missing')
        report.unchecked.append("the rights to read records, and to read and write the tables")

    async def open(self) -> None:
        settings = self.settings
        self._aws = Aws(settings)
        stream = await Stream.open(self._aws, settings.stream_name)
        tables = await open_tables(self._aws, settings.app_name, create=settings.create_tables)
        self._group = Replicas(settings, tables, stream)
        self._background = Background()
        self._shards: dict[str, Shard] = {}
        self._stopping = False
        limit = settings.max_concurrent_shards
        turns = asyncio.Semaphore(limit) if limit else contextlib.nullcontext()
        self._shared = Shared(
            settings,
            self._group.client_id,
            stream,
            tables.checkpoints,
            self._background,
            turns,
            self._offer,
            lambda: finish_on_routes(self.newly_finished(), NUMBER_AND_POSITION),
        )
        self._background.start(self._take_part(await self._join()))

    async def read(self) -> Batch:
        await self._background.until_or_raise(lambda: self._offered)
        messages: list[Message] = []
        size = 0
        while self._offered and size < MIB:
            records, taken = self._offered.pop(shard := next(iter(self._offered)))
            if not taken.cancelled():
                taken.set_result(None)
                messages += shard.hand_out(records)
                size += sum([len(record.data) for record in records])
        return Batch(messages)

    async def stop(self) -> None:
        self._stopping = True
        for shard in self._shards.values():
            shard.stop_reading()

    def ack(self, receipts: list[_Receipt]) -> None:
        for positions, records in by_part(receipts, NUMBER_AND_POSITION).items():
            positions.finish(records)

    def finished_before(self, receipts: list[_Receipt]) -> Mapping[str, Set[int]]:
        return look_up(receipts)

    def prefetched(self) -> tuple[int, int]:
        sizes = [
            len(record.data) for records, taken in self._offered.values() if not taken.done() for record in records
        ]
        return len(sizes), sum(sizes)

    async def close(self) -> None:
        await self._background.cancel()
        try:
            async with asyncio.timeout(_RELEASE_SECONDS):
                await asyncio.gather(*(shard.release() for shard in self._shards.values()))
                await self._group.leave()
        except TimeoutError:
            raise FatalError("DynamoDB does not answer, so some records may be read again") from None
        await self._aws.close()

    async def _join(self) -> list[str]:
        try:
            return await asyncio.wait_for(self._group.my_shards(), _JOIN_SECONDS)
        except (FatalError, TimeoutError) as error:
            # The others would leave a share of the shards to a row that stayed.
            with contextlib.suppress(FatalError, TimeoutError):
                await asyncio.wait_for(self._group.leave(), _RELEASE_SECONDS)
            raise FatalError(str(error) or f'the DynamoDB tables of "{self.settings.app_name}" do not answer') from None

    async def _offer(self, shard: Shard, records: list[KinesisRecord]) -> None:
        taken = asyncio.get_running_loop().create_future()
        self._offered[shard] = (records, taken)
        self._background.notify()
        await taken

    async def _take_part(self, mine: list[str]) -> None:
        leading: asyncio.Task[None] | None = None
        while True:
            self._assign(set() if self._stopping else set(mine))
            if self._group.is_first and not leading:
                leading = self._background.start(self._group.lead())
            elif leading and not self._group.is_first:
                leading.cancel()
                leading = None
                await self._group.resign()
            await asyncio.sleep(self.settings.shard_check_freq_seconds)
            mine = await self._group.my_shards()

    def _assign(self, mine: set[str]) -> None:
        for shard in list(self._shards.values()):
            if shard.task.done() and not (shard.checkpoint.finished and shard.id in mine):
                del self._shards[shard.id]
            elif shard.id not in mine and not self._stopping:  # a drain keeps its shards for as long as it takes
                shard.hand_over()
        for shard_id in sorted(mine - self._shards.keys()):
            self._shards[shard_id] = Shard(shard_id, self._shared)
