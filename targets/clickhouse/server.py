"""Requests to ClickHouse's HTTP interface, and what its errors mean."""

import contextlib
import json
import re
from typing import Any
from urllib.parse import quote, urlencode

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.http.client import SUCCESSES, HttpClient, Response
from snowbridge_py.plugin import MIB, Retry
from snowbridge_py.support.logs import RareWarnings
from snowbridge_py.support.settings import HttpUrl

from .settings import ClickHouseSettings

OUT_OF_MEMORY = "241"
VIOLATED_CONSTRAINT = "469"
LACKS_A_RIGHT = ("497", "164")
# The last two rows come from an expression that a user has put in a column, such as a cast of a null or of odd text.
BAD_DATA = (
    "6", "53", "117", "321",
    "25", "26", "27", "38", "41", "69", "70", "72", "131", "153",
    "349", "376", "395", "407", "441", "467", "675", "676", "691",
)  # fmt: skip

_SETUP = {
    **dict.fromkeys(("192", "193", "194", "516", "HTTP 401", "HTTP 403"), "the user or the password is wrong"),
    "497": "the user lacks a right",
    "164": "the user may only read",
    **dict.fromkeys(("452", "115"), "a setting is refused"),
}
_THROTTLE = {
    "252": "the table has too many parts",
    "201": "a quota is used up",
    **dict.fromkeys(("202", "HTTP 429"), "there are too many queries"),
}
_OTHERS = {
    OUT_OF_MEMORY: "it is out of memory",
    "242": "the replica is read-only",
    "243": "its disk is full",
    VIOLATED_CONSTRAINT: "a row violates a constraint",
    **dict.fromkeys(("16", "47", "60", "81"), "a database, table or column is missing"),
    **dict.fromkeys(BAD_DATA, "a value cannot be stored"),
}
_REASONS = _SETUP | _THROTTLE | _OTHERS
# One event can cause these, if its schema gives a type that the server does not take, such as one nested too deeply.
_BAD_STATEMENT = ("36", "44", "62", "167", "168", "306")
_TIMEOUT_SECONDS = 60

_warnings = RareWarnings()


class ClickHouseError(ServiceError):
    """It has only the code of the server's answer, since the message can quote a value."""

    def __init__(self, action: str, code: str, reason: str = "") -> None:
        reason = reason or _REASONS.get(code, "")
        text = f"ClickHouse did not {action}" + (f": {reason}" if reason else "") + (f" (code {code})" if code else "")
        super().__init__(text, code, may_pass=code not in _SETUP)

    def as_retry(self) -> Retry:
        if self.code in _SETUP or self.code in _THROTTLE:
            return Retry(self.as_failure(), "setup" if self.code in _SETUP else "throttle")
        return Retry(self.as_failure(), answered=self.code in _BAD_STATEMENT)


class UnreadableAnswerError(ClickHouseError):
    def __init__(self, action: str) -> None:
        super().__init__(action, "", "its answer cannot be read")


class ClickHouseServer:
    """Each request raises ClickHouseError. Its `action` completes the words "ClickHouse did not"."""

    def __init__(self, settings: ClickHouseSettings, longest_answer: int = MIB) -> None:
        self._url = settings.url
        self._client = HttpClient(settings.ssl_context(), _TIMEOUT_SECONDS, longest_body=longest_answer)
        self._headers = {"X-ClickHouse-User": settings.user, "X-ClickHouse-Key": settings.password}

    async def close(self) -> None:
        await self._client.close()

    async def select(self, action: str, query: str) -> list[list[Any]]:
        body = await self._post(action, f"{query} FORMAT JSONCompact".encode())
        try:  # An answer that was cut off, or that ends in an error, must not pass for a shorter one.
            if "exception" not in (answer := json.loads(body)):
                return list(answer["data"])
        except (ValueError, LookupError, TypeError):
            pass
        raise UnreadableAnswerError(action)

    async def execute(self, action: str, statement: str) -> None:
        # Reads and inserts are right while the server still rewrites old parts.
        await self._post(action, statement.encode(), alter_sync=0)

    async def is_granted(self, right: str) -> bool | None:
        """Returns None if the server cannot tell, as an older one cannot."""
        with contextlib.suppress(ClickHouseError):
            return {"1": True, "0": False}.get(
                (await self._post("check a right", f"CHECK GRANT {right}".encode())).strip()
            )
        return None

    async def insert(self, statement: str, rows: bytes) -> None:
        action, settings = "take the rows", {"async_insert": 0, "max_partitions_per_insert_block": 0}
        if (await self._post(action, rows, query=statement, **settings)).strip():
            raise UnreadableAnswerError(action)  # A proxy may have sent a page of its own.

    async def _post(self, action: str, body: bytes, **parameters: object) -> str:
        # Without `wait_end_of_query`, the server may send the status 200 first and fail afterwards.
        url = HttpUrl(f"{self._url.full}?{urlencode({'wait_end_of_query': 1, **parameters}, quote_via=quote)}")
        response = await self._client.post(url, body, self._headers, needs_body=SUCCESSES)
        if not response.status:
            raise ClickHouseError(action, "", response.body)
        if (code := _code_in(response)) or response.status != 200:
            if "while pushing to view" in response.body:  # The table has stored the rows, so no retry sends them again.
                _warnings.warn(
                    "A materialized view in ClickHouse failed, and may lack the rows of an insert", code=code
                )
            raise ClickHouseError(action, code or f"HTTP {response.status}")
        return response.body


def _code_in(response: Response) -> str:
    header = response.headers.get("X-ClickHouse-Exception-Code")
    found = re.match(r"Code: ([0-9]{1,5})\b", f"Code: {header}" if header else response.body)
    return found[1] if found else ""
