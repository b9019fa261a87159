"""Splits a target's batch into requests, for a service that limits a request's size."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.plugin import Failure, Message, Oversized, Role, WriteOutcome

T = TypeVar("T")
_Send = Callable[[list[T]], Awaitable[Sequence[WriteOutcome]]]


class RequestEntry(NamedTuple, Generic[T]):
    """A message as the service wants it, and the bytes that it adds to a request."""

    content: T
    size: int


async def send_in_requests(
    prepared: Sequence[RequestEntry[T] | Failure | Oversized], request_bytes: int, send: _Send[T]
) -> list[WriteOutcome]:
    """Returns an outcome for each of `prepared`. `send` makes one request, and may raise ServiceError."""
    requests: list[list[T]] = []
    room = -1
    for entry in prepared:
        if isinstance(entry, RequestEntry):
            if entry.size > room:
                requests.append([])
                room = request_bytes
            requests[-1].append(entry.content)
            room -= entry.size
    sent = iter([outcome for request in requests for outcome in await _outcomes(request, send)])
    return [next(sent) if isinstance(entry, RequestEntry) else entry for entry in prepared]


async def _outcomes(request: list[T], send: _Send[T]) -> Sequence[WriteOutcome]:
    try:
        return await send(request)
    except ServiceError as error:
        return [error.as_retry()] * len(request)


def text_key(message: Message, longest: int, role: Role) -> str | Failure | None:
    """Returns the message's key, if it has one, for a service whose keys are text."""
    key = message.key
    if not key or (len(key) <= longest and key.encode(errors="replace").decode() == key):
        return key or None
    # The key may be why the message failed, and a refused record would stop the daemon.
    if role == "failure target":
        return None
    return Failure.at_target(f"the partition key is not text of at most {longest} characters")
