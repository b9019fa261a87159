"""The three DynamoDB tables, as such: finding or making them, and reading and writing rows."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import formatdate
from typing import Any

from snowbridge_py.connectors.aws.services import DENIED, MISSING, Aws, Resource
from snowbridge_py.connectors.errors import ServiceError, ignoring
from snowbridge_py.plugin import FatalError

Value = str | int | list[str]
Row = dict[str, Any]

_KEYS = {"clients": "ID", "checkpoints": "Shard", "metadata": "Key"}
_USABLE = ("ACTIVE", "UPDATING")
_CREATION_SECONDS = 120


class ConditionFailedError(Exception):
    pass


@dataclass(frozen=True)
class Condition:
    """A DynamoDB expression, in which `:name` stands for one of the values."""

    expression: str
    values: Mapping[str, Value]


def stamp(name: str = "LastUpdate") -> dict[str, Value]:
    """The time now, in nanoseconds and for people."""
    now = time.time_ns()
    return {name: now, f"{name}RFC": formatdate(now // 10**9).replace("-0000", "+0000")}


class Table:
    """Reads are strongly consistent. A row that is read lacks its unset attributes, however they are stored."""

    def __init__(self, resource: Resource, name: str, key: str) -> None:
        self._resource, self.name, self.key = resource, name, key
        self._schema = [{"AttributeName": key, "KeyType": "HASH"}]
        self._attribute = {"AttributeName": key, "AttributeType": "S"}

    async def get(self, key: str) -> Row:
        return _row((await self._call("get_item", Key=self._key(key), ConsistentRead=True)).get("Item", {}))

    async def scan(self) -> list[Row]:
        rows: list[Row] = []
        page: dict[str, Any] = {}
        while True:
            answer = await self._call("scan", ConsistentRead=True, **page)
            rows += map(_row, answer["Items"])
            if "LastEvaluatedKey" not in answer:
                return rows
            page = {"ExclusiveStartKey": answer["LastEvaluatedKey"]}

    async def put(self, key: str, row: Mapping[str, Value], condition: Condition | None = None) -> None:
        await self._call("put_item", Item=_item({self.key: key, **row}), **_guard(condition))

    async def update(self, key: str, changes: Mapping[str, Value | None], condition: Condition) -> Row:
        """None removes an attribute. Returns the row as it then stands."""
        written = {name: value for name, value in changes.items() if value is not None}
        expression = "SET " + ", ".join(f"#{name} = :{name}" for name in written)
        if removed := [f"#{name}" for name in changes if name not in written]:
            expression += " REMOVE " + ", ".join(removed)
        answer = await self._call(
            "update_item",
            Key=self._key(key),
            UpdateExpression=expression,
            ExpressionAttributeNames={f"#{name}": name for name in changes},
            ReturnValues="ALL_NEW",
            **_guard(Condition(condition.expression, {**condition.values, **written})),
        )
        return _row(answer["Attributes"])

    async def delete(self, key: str, condition: Condition | None = None) -> None:
        await self._call("delete_item", Key=self._key(key), **_guard(condition))

    async def status(self) -> str | None:
        """None if the table does not exist."""
        try:
            table = (await self._resource.at_start("describe_table", TableName=self.name))["Table"]
        except ServiceError as error:
            if error.code in MISSING:
                return None
            # Snowbridge never describes this one, so its role may not be allowed to.
            if error.code in DENIED and self.key == _KEYS["metadata"]:
                return "ACTIVE"
            raise
        if table["KeySchema"] != self._schema or self._attribute not in table["AttributeDefinitions"]:
            raise FatalError(f'{self._resource.name} needs the string hash key "{self.key}", and no range key')
        return str(table["TableStatus"])

    async def create(self) -> None:
        with ignoring("ResourceInUseException"):  # Another replica may have been quicker.
            await self._resource.at_start(
                "create_table",
                TableName=self.name,
                KeySchema=self._schema,
                AttributeDefinitions=[self._attribute],
                BillingMode="PAY_PER_REQUEST",
            )

    def _key(self, key: str) -> Row:
        return _item({self.key: key})

    async def _call(self, operation: str, **parameters: Any) -> Any:
        with ignoring("ConditionalCheckFailedException"):
            return await self._resource.call(operation, TableName=self.name, **parameters)
        raise ConditionFailedError


@dataclass(frozen=True)
class Tables:
    clients: Table
    checkpoints: Table
    metadata: Table


async def table_statuses(aws: Aws, app_name: str, *, may_be_missing: bool) -> dict[Table, str | None]:
    """A missing table has the status None."""
    tables = []
    for suffix, key in _KEYS.items():
        name = f"{app_name}_{suffix}"
        tables.append(Table(await aws.resource("dynamodb", f'the DynamoDB table "{name}"'), name, key))
    statuses = {table: await table.status() for table in tables}
    missing = [table for table, status in statuses.items() if status is None]
    if missing and not may_be_missing:
        listed = ", ".join(f'"{table.name}" (string hash key "{table.key}")' for table in missing)
        raise FatalError(f"DynamoDB tables are missing: {listed}; make them, or set create_tables = true")
    return statuses


async def open_tables(aws: Aws, app_name: str, *, create: bool) -> Tables:
    statuses = await table_statuses(aws, app_name, may_be_missing=create)
    for table, status in statuses.items():
        if status is None:
            await table.create()
    deadline = time.monotonic() + _CREATION_SECONDS
    for table, status in statuses.items():
        while status in (None, "CREATING") and time.monotonic() < deadline:
            await asyncio.sleep(0.2)
            status = await table.status()
        if status not in _USABLE:
            raise FatalError(f'the DynamoDB table "{table.name}" is {status or "still missing"}')
    return Tables(*statuses)


def _guard(condition: Condition | None) -> dict[str, Any]:
    if not condition:
        return {}
    values = _item({f":{name}": value for name, value in condition.values.items()})
    return {"ConditionExpression": condition.expression, "ExpressionAttributeValues": values}


def _item(row: Mapping[str, Value]) -> Row:
    return {name: _typed(value) for name, value in row.items()}


def _typed(value: Value) -> Row:
    if isinstance(value, list):
        return {"L": list(map(_typed, value))}
    return {"S": value} if isinstance(value, str) else {"N": str(value)}


def _row(item: Row) -> Row:
    return {name: value for name, typed in item.items() if (value := _plain(typed)) not in (None, "")}


def _plain(typed: Row) -> Any:
    if "L" in typed:
        return list(map(_plain, typed["L"]))
    return int(typed["N"]) if "N" in typed else typed.get("S")
