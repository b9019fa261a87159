from collections.abc import Iterable
from typing import Any

from snowbridge_py.connectors.aws.services import Aws
from snowbridge_py.connectors.aws.settings import AwsSettings, check_name
from snowbridge_py.connectors.progress.leases import LeasedSource
from snowbridge_py.plugin import MIB, AccessReport, ConfigError, option

_WAIT_SECONDS = 1  # The wait is short, because a shutdown lets each receive finish.
# A queue allows about 120,000 messages in flight over all replicas, and each renewal is billed.
_USUAL_MESSAGES, _LATE_MESSAGES = 1000, 20_000
_USUAL_SECONDS, _LATE_SECONDS = 10, 300
_USUAL_BYTES, _LATE_BYTES = 64 * MIB, 256 * MIB


class SqsSourceSettings(AwsSettings):
    queue_name: str = option("The queue's name, not its URL.")
    visibility_timeout_seconds: int | None = option(
        "How long a message stays hidden if the daemon dies. It is extended while the message is in flight. "
        "Default: 10, and 300 before an archive.",
        default=None,
        minimum=2,
        maximum=3600,
    )
    concurrent_receives: int = option(
        "Receives at once; only one while the queue is empty.", default=16, minimum=1, maximum=64
    )
    max_outstanding_messages: int | None = option(
        "Receiving pauses while this many are held. Default: 1,000, and 20,000 before an archive.",
        default=None,
        minimum=1,
    )

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        yield from check_name(self, "queue_name", 80)


class SqsSource(LeasedSource[SqsSourceSettings]):
    """Receives from a queue, and deletes each message once it is written."""

    settings_class = SqsSourceSettings
    is_divisible = True
    handles_per_call = 10

    async def check_access(self, report: AccessReport) -> None:
        async with Aws.for_a_check(self.settings, report) as aws:
            queue, _ = await aws.queue(self.settings.queue_name)
        report.passed.append(f"{queue.name} exists")
        report.unchecked.append("the rights to receive, keep and delete messages")

    async def open(self) -> None:
        self._aws = Aws(self.settings)
        self._queue, self._url = await self._aws.queue(self.settings.queue_name)
        settings, is_late = self.settings, self.acknowledges_late
        self.most_messages = settings.max_outstanding_messages or (_LATE_MESSAGES if is_late else _USUAL_MESSAGES)
        self.most_bytes = _LATE_BYTES if is_late else _USUAL_BYTES
        self._seconds = settings.visibility_timeout_seconds or (_LATE_SECONDS if is_late else _USUAL_SECONDS)
        self._flowing = False
        self._asked_for = 0
        receivers = [self._receive(also_when_empty=not number) for number in range(self.settings.concurrent_receives)]
        self.start_leasing(self._seconds, receivers)

    async def close(self) -> None:
        await super().close()
        await self._aws.close()

    async def set_lease(self, handles: list[str], seconds: int) -> list[str]:
        failed = await self._for_each("change_message_visibility_batch", handles, VisibilityTimeout=seconds)
        return [handles[int(entry["Id"])] for entry in failed]

    async def delete(self, handles: list[str]) -> list[str]:
        failed = await self._for_each("delete_message_batch", handles)
        if any(entry["SenderFault"] for entry in failed):
            self.warnings.warn("A receipt was no longer valid, so its SQS message may come again")
        return [handles[int(entry["Id"])] for entry in failed if not entry["SenderFault"]]

    async def _for_each(self, operation: str, handles: list[str], **fields: int) -> Any:
        entries = [{"Id": str(number), "ReceiptHandle": handle, **fields} for number, handle in enumerate(handles)]
        return (await self._queue.once(operation, QueueUrl=self._url, Entries=entries)).get("Failed", [])

    def _room(self) -> int:
        if self.held_bytes >= self.most_bytes:
            return 0
        return min(self.most_messages - len(self.held) - self._asked_for, self.handles_per_call)

    async def _receive(self, *, also_when_empty: bool) -> None:
        while True:
            # Each receive is billed, an empty one too.
            await self.background.until(lambda: self.stopping or (self._room() and (also_when_empty or self._flowing)))
            if self.stopping:
                return
            self._asked_for += (count := self._room())
            answer = await self._queue.call(
                "receive_message",
                QueueUrl=self._url,
                MaxNumberOfMessages=count,
                WaitTimeSeconds=_WAIT_SECONDS,
                VisibilityTimeout=self._seconds,
                MessageSystemAttributeNames=["SentTimestamp"],
            )
            self._asked_for -= count
            messages = answer.get("Messages", [])
            self._flowing = bool(messages)
            self.hold(
                (m["ReceiptHandle"], m["Body"].encode(), int(m.get("Attributes", {}).get("SentTimestamp", 0)) * 10**6)
                for m in messages
            )
