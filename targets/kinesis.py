import asyncio
import random
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from snowbridge_py.connectors.aws.services import DENIED, Aws
from snowbridge_py.connectors.aws.settings import AwsSettings, check_name
from snowbridge_py.connectors.errors import ServiceError, ignoring
from snowbridge_py.connectors.packing_settings import StreamTargetSettings
from snowbridge_py.connectors.service_requests import RequestEntry, send_in_requests, text_key
from snowbridge_py.plugin import (
    ACCEPTED,
    MIB,
    AccessReport,
    ConfigError,
    Failure,
    Limits,
    Message,
    Oversized,
    Refused,
    Retry,
    Target,
    WriteOutcome,
    option,
)
from snowbridge_py.support.logs import RareWarnings

_Record = dict[str, Any]

_MOST_RECORDS = 500
_KEY_CHARACTERS = 256
# Both count keys. A stream may be set to allow records of up to the greater size.
_USUAL_RECORD_BYTES, _MOST_BYTES = MIB, 10 * MIB
_USUAL_REQUEST_BYTES = 5 * MIB
_THROTTLED = "ProvisionedThroughputExceededException"
_REFUSED = ("ValidationException", "InvalidArgumentException", "413")


class KinesisTargetSettings(StreamTargetSettings, AwsSettings):
    default_limits = Limits(max_batch_messages=_MOST_RECORDS, max_batch_bytes=_USUAL_REQUEST_BYTES)
    service_limits = Limits(
        max_batch_messages=_MOST_RECORDS, max_batch_bytes=_MOST_BYTES, max_message_bytes=_MOST_BYTES
    )

    stream_name: str = option("The stream's name, not its ARN.")

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        yield from check_name(self, "stream_name", 128)
        if (self.batching.max_batch_messages or 0) > _MOST_RECORDS:
            yield ConfigError(f"Kinesis takes at most {_MOST_RECORDS} records in a batch", "batching")


class KinesisTarget(Target[KinesisTargetSettings]):
    """Puts records under the partition key. Throttled ones are sent again without using up `retry` attempts."""

    settings_class = KinesisTargetSettings
    is_stream = True

    async def check_access(self, report: AccessReport) -> None:
        name = self.settings.stream_name
        async with Aws.for_a_check(self.settings, report) as aws:
            stream = await aws.resource("kinesis", f'the Kinesis stream "{name}"')
            with ignoring(*DENIED):
                await stream.at_start("describe_stream", StreamName=name, Limit=1)
                report.passed.append(f"{stream.name} exists")
        if not report.passed:
            report.unchecked.append(f"whether {stream.name} exists, since the credentials may not describe it")
        report.unchecked.append("the right to put records")

    async def open(self) -> None:
        self._aws = Aws(self.settings)
        self._stream = await self._aws.resource("kinesis", f'the Kinesis stream "{self.settings.stream_name}"')
        self._warnings = RareWarnings()
        self._record_bytes = max(self.limits.max_message_bytes, _USUAL_RECORD_BYTES)
        if self.role == "failure target":  # records are cut to fit, so leave room for any key
            fitting = min(self.limits.max_message_bytes, self._record_bytes - 4 * _KEY_CHARACTERS)
            self.limits = replace(self.limits, max_message_bytes=fitting)
        await self._check_access()

    async def close(self) -> None:
        await self._aws.close()

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        request_bytes = max(self.limits.max_batch_bytes, _USUAL_REQUEST_BYTES)
        return await send_in_requests(list(map(self._prepare, messages)), request_bytes, self._put)

    async def _check_access(self) -> None:
        name = self.settings.stream_name
        with ignoring(*DENIED):
            await self._stream.at_start("describe_stream", StreamName=name, Limit=1)
            return
        # Snowbridge's role needs only PutRecords. A service that knows no dry run refuses this hash key.
        probe = {"Data": b"", "PartitionKey": "-", "ExplicitHashKey": str(2**128)}
        with ignoring("DryRunOperationException", *_REFUSED):
            await self._stream.at_start("put_records", StreamName=name, Records=[probe], DryRun=True)

    def _prepare(self, message: Message) -> RequestEntry[_Record] | Failure | Oversized:
        key = text_key(message, _KEY_CHARACTERS, self.role) or str(uuid.uuid4())
        if isinstance(key, Failure):
            return key
        if (size := len(message.data) + len(key.encode())) > self._record_bytes:
            return Oversized(self._record_bytes, size, "Kinesis counts the partition key too")
        return RequestEntry({"Data": message.data, "PartitionKey": key}, size)

    async def _put(self, records: list[_Record]) -> list[WriteOutcome]:
        outcomes: list[WriteOutcome] = [ACCEPTED] * len(records)
        unsent, wait = list(range(len(records))), 0.0
        while True:
            try:
                results = await self._put_once([records[at] for at in unsent])
            except ServiceError as error:
                if error.code != _THROTTLED:
                    for at in unsent:
                        outcomes[at] = _unsent(records[at], error)
                    return outcomes
                results = [{"ErrorCode": _THROTTLED}] * len(unsent)
            throttled = []
            for at, result in zip(unsent, results, strict=True):
                if (code := result.get("ErrorCode")) == _THROTTLED:
                    throttled.append(at)
                elif code:
                    failure = Failure.at_target("Kinesis did not take the record", result.get("ErrorMessage", ""), code)
                    outcomes[at] = Retry(failure)
            if not (unsent := throttled):
                return outcomes
            self._warnings.warn(f"Writes to {self._stream.name} are throttled")
            wait = min(wait + 0.05, 1)
            await asyncio.sleep(wait + random.uniform(0, 0.03))

    async def _put_once(self, records: list[_Record]) -> list[_Record]:
        answer = await self._stream.once("put_records", StreamName=self.settings.stream_name, Records=records)
        results: list[_Record] = answer.get("Records", [])
        if len(results) != len(records):
            raise ServiceError(f"{self._stream.name} did not answer for every record", "")
        return results


def _unsent(record: _Record, error: ServiceError) -> Retry | Refused:
    if error.code not in _REFUSED:
        return error.as_retry()
    size = len(record["Data"]) + len(record["PartitionKey"].encode())
    if size > _USUAL_RECORD_BYTES:
        return Refused(Oversized(_USUAL_RECORD_BYTES, size, "the Kinesis stream's own limit is lower"))
    return Refused(error.as_failure())
