import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from snowbridge_py.connectors.aws.services import DENIED, Aws
from snowbridge_py.connectors.aws.settings import AwsSettings, check_name
from snowbridge_py.connectors.errors import ServiceError, ignoring
from snowbridge_py.connectors.service_requests import RequestEntry, send_in_requests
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
    TargetSettings,
    WriteOutcome,
    option,
)

_Fields = dict[str, Any]

_MOST_ATTRIBUTES = 10
_OLDER_QUEUE_BYTES = 256 * 1024
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ATTRIBUTE_NAME = re.compile(r"(?!aws\.|amazon\.)(?=.{1,256}\Z)[\w-]+(\.[\w-]+)*", re.ASCII | re.IGNORECASE)
_REFUSED = re.compile("InvalidMessageContents|InvalidParameterValue|InvalidAttribute|BatchRequestTooLong|^413$")
_TOO_LONG = re.compile(r"shorter than (\d+) bytes")


class SqsTargetSettings(TargetSettings, AwsSettings):
    default_limits = service_limits = Limits(max_batch_messages=10)

    queue_name: str = option("The queue's name, not its URL. It cannot be a FIFO queue.")

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        yield from check_name(self, "queue_name", 80)
        if self.queue_name.endswith(".fifo"):
            yield ConfigError("a FIFO queue needs message groups, which are not sent", "queue_name")


class SqsTarget(Target[SqsTargetSettings]):
    """Sends each message as a body, with its attributes. The data must be text, and not empty."""

    settings_class = SqsTargetSettings

    async def check_access(self, report: AccessReport) -> None:
        async with Aws.for_a_check(self.settings, report) as aws:
            queue, _ = await aws.queue(self.settings.queue_name)
        report.passed.append(f"{queue.name} exists")
        report.unchecked.append("the right to send messages")

    async def open(self) -> None:
        self._aws = Aws(self.settings)
        self._queue, self._url = await self._aws.queue(self.settings.queue_name)
        self._queue_bytes = await self._queue_limit()
        self.limits = replace(self.limits, max_message_bytes=min(self.limits.max_message_bytes, self._queue_bytes))

    async def close(self) -> None:
        await self._aws.close()

    async def write(self, messages: Sequence[Message]) -> Sequence[WriteOutcome]:
        return await send_in_requests(list(map(self._prepare, messages)), MIB, self._send)

    async def _queue_limit(self) -> int:
        name = "MaximumMessageSize"
        with ignoring(*DENIED):
            answer = await self._queue.at_start("get_queue_attributes", QueueUrl=self._url, AttributeNames=[name])
            return int(answer.get("Attributes", {}).get(name, MIB))
        # Snowbridge's role need not allow that call. A refused failure record stops the daemon, so those assume less.
        cautious = self.role == "failure target" and self.settings.batching.max_message_bytes is None
        return _OLDER_QUEUE_BYTES if cautious else MIB

    def _prepare(self, message: Message) -> RequestEntry[_Fields] | Failure | Oversized:
        body = message.data.decode(errors="surrogateescape")
        if not body or _FORBIDDEN.search(body):
            return Failure.at_target("SQS takes only text, and no empty message", code="InvalidMessageContents")
        fields: _Fields = {"MessageBody": body}
        size = len(message.data)
        if attributes := {name: value for name, value in (message.attributes or {}).items() if value}:
            if not _can_carry(attributes):
                return Failure.at_target("SQS cannot carry the message's attributes", code="InvalidParameterValue")
            fields["MessageAttributes"] = {n: {"DataType": "String", "StringValue": v} for n, v in attributes.items()}
            size += sum(len(f"{name}String{value}".encode()) for name, value in attributes.items())
        if size > self._queue_bytes:
            return Oversized(self._queue_bytes, size, "SQS counts attributes too")
        return RequestEntry(fields, size)

    async def _send(self, messages: list[_Fields]) -> list[WriteOutcome]:
        entries = [{"Id": str(number), **fields} for number, fields in enumerate(messages)]
        try:
            answer = await self._queue.once("send_message_batch", QueueUrl=self._url, Entries=entries)
        except ServiceError as error:
            if _REFUSED.search(error.code):
                return [Refused(_refusal(fields, error.code, error.detail)) for fields in messages]
            raise
        outcomes: list[WriteOutcome] = [Retry(Failure.at_target("SQS did not answer for the message"))] * len(messages)
        for entry in answer.get("Successful", []):
            outcomes[int(entry["Id"])] = ACCEPTED
        for entry in answer.get("Failed", []):
            at, code, said = int(entry["Id"]), entry["Code"], entry.get("Message", "")
            again = Retry(Failure.at_target("SQS did not take the message", said, code))
            outcomes[at] = _refusal(messages[at], code, said) if _REFUSED.search(code) else again
        return outcomes


def _can_carry(attributes: Mapping[str, str]) -> bool:
    return len(attributes) <= _MOST_ATTRIBUTES and all(
        _ATTRIBUTE_NAME.fullmatch(name) and not _FORBIDDEN.search(value) for name, value in attributes.items()
    )


def _refusal(fields: _Fields, code: str, said: str) -> Failure | Oversized:
    if limit := _TOO_LONG.search(said):
        return Oversized(int(limit[1]), len(fields["MessageBody"].encode()), "the SQS queue's own limit is lower")
    return Failure.at_target("SQS refused the message", said, code)
