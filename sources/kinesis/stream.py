"""The calls to Kinesis itself."""

from datetime import datetime
from typing import Any

import msgspec

from snowbridge_py.connectors.aws.services import Aws, Resource
from snowbridge_py.connectors.errors import ServiceError, persist
from snowbridge_py.plugin import FatalError

# Reading starts after a sequence number, at a time, or else at the oldest record.
Start = str | datetime | None


class KinesisRecord(msgspec.Struct, rename="pascal", gc=False):
    sequence_number: str
    data: bytes
    partition_key: str | None = None
    approximate_arrival_timestamp: float = 0


class Page(msgspec.Struct, rename="pascal"):
    records: list[KinesisRecord]
    next_shard_iterator: str | None = None  # The end of a closed shard has no next iterator.


class Stream:
    def __init__(self, resource: Resource, name: str) -> None:
        self._resource, self._name = resource, name
        resource.client.meta.events.register("before-parse.kinesis.GetRecords", _decode_page)

    @classmethod
    async def open(cls, aws: Aws, name: str) -> "Stream":
        resource = await aws.resource("kinesis", f'the Kinesis stream "{name}"')
        answer = await resource.at_start("describe_stream", StreamName=name, Limit=1)
        if (status := answer["StreamDescription"]["StreamStatus"]) not in ("ACTIVE", "UPDATING"):
            raise FatalError(f"{resource.name} is {status}")
        return cls(resource, name)

    async def parents_by_shard(self) -> dict[str, list[str]]:
        """Lists every shard that has not expired, including closed shards."""
        shards: dict[str, list[str]] = {}
        page = {"StreamName": self._name}
        while True:
            try:
                answer = await self._resource.call("list_shards", **page)
            except ServiceError as error:
                if error.code != "ExpiredNextTokenException":  # A token expires in an outage between two pages.
                    raise
                return await self.parents_by_shard()
            for shard in answer["Shards"]:
                parents = map(shard.get, ("ParentShardId", "AdjacentParentShardId"))
                shards[shard["ShardId"]] = [parent for parent in parents if parent]
            if not answer.get("NextToken"):
                return shards
            page = {"NextToken": answer["NextToken"]}  # Kinesis refuses a token together with the stream's name.

    async def iterator(self, shard_id: str, start: Start) -> str | None:
        position: dict[str, Any] = {"ShardIteratorType": "TRIM_HORIZON"}
        if isinstance(start, str):
            position = {"ShardIteratorType": "AFTER_SEQUENCE_NUMBER", "StartingSequenceNumber": start}
        elif start:
            position = {"ShardIteratorType": "AT_TIMESTAMP", "Timestamp": start}

        async def ask() -> Any:
            try:
                return await self._resource.once(
                    "get_shard_iterator", StreamName=self._name, ShardId=shard_id, **position
                )
            except ServiceError as error:
                # Kinesis refuses a time that has not yet come by its own clock.
                error.may_pass |= isinstance(start, datetime) and error.code == "InvalidArgumentException"
                raise

        return (await persist(ask)).get("ShardIterator") or None

    async def page(self, iterator: str, limit: int) -> Page:
        page: Page = (await self._resource.call("get_records", ShardIterator=iterator, Limit=limit))["Page"]
        return page


def _decode_page(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object) -> None:
    """Replaces botocore's parser, which takes many times as long for each record."""
    if response_dict["status_code"] == 200:
        customized_response_dict["Page"] = msgspec.json.decode(response_dict["body"], type=Page)
        response_dict["body"] = b"{}"
