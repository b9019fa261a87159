"""Posts a write's requests, and turns the vendor's reactions into the engine's outcomes."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

import msgspec

from snowbridge_py.connectors.credentials import HIDDEN, spellings
from snowbridge_py.connectors.http.client import SUCCESSES, Response
from snowbridge_py.connectors.http.fixed_head import FixedHeadClient
from snowbridge_py.connectors.vendors.contract import MappedEvent, Reaction, VendorAnswer, VendorApi
from snowbridge_py.connectors.vendors.requests import body_of, headers_of, packed, room_for_items, url_of
from snowbridge_py.plugin import ACCEPTED, UNSENT, Failure, Refused, Retry, WriteOutcome
from snowbridge_py.support.pace import Pace

# A write to GA4 can be hundreds of small requests, one for each visitor.
_REQUESTS_AT_ONCE = 10
# The engine learns a write's outcomes only at its end, so a stop or a crash repeats all that an unfinished one sent.
_STARTING_SECONDS = 1
_LONGEST_QUOTATION = 2000
_UNKNOWN = Reaction("transient", "the answer is not one that the vendor documents")


class VendorSender:
    def __init__(self, vendor: VendorApi[Any]) -> None:
        settings = vendor.settings
        self._vendor, self._url, self._headers = vendor, url_of(vendor), headers_of(vendor)
        self._room = room_for_items(vendor)
        seconds = settings.request_timeout_in_millis / 1000
        self._client = FixedHeadClient(settings.ssl_context(), seconds, self._url, self._headers)
        self.pace = Pace(settings.max_requests_per_second)
        secrets = [*settings.credentials.values(), *self._headers.get("Authorization", "").split()[1:]]
        self._secrets = sorted({one for secret in secrets for one in spellings(secret)}, key=len, reverse=True)

    async def close(self) -> None:
        await self._client.close()

    async def send(self, items: Sequence[MappedEvent]) -> list[WriteOutcome]:
        """Groups go side by side, and the requests of one group in order.

        No request begins once another must wait, or once the write's time is up. That time starts with its first turn.
        """
        groups = packed(items, self._vendor.most_events, self._room)
        unsent, outcomes = iter(groups), dict[int, WriteOutcome]()
        must_wait = not await self.pace.turn()
        deadline = asyncio.get_running_loop().time() + _STARTING_SECONDS

        async def send_groups() -> None:
            nonlocal must_wait
            for positions in (request for group in unsent for request in group):
                has_turn = not must_wait and (positions is groups[0][0] or await self.pace.turn(deadline))
                if must_wait or not has_turn:
                    return
                own = await self._post([items[at] for at in positions])
                outcomes.update(zip(positions, own, strict=True))
                if own.count(ACCEPTED) < len(own):
                    must_wait |= any(isinstance(one, Retry) for one in own)

        async with asyncio.TaskGroup() as tasks:
            for _ in groups[:_REQUESTS_AT_ONCE]:
                tasks.create_task(send_groups())
        return [outcomes.get(at, UNSENT) for at in range(len(items))]

    async def _post(self, items: Sequence[MappedEvent]) -> list[WriteOutcome]:
        response = await self._client.post(self._url, body_of(self._vendor, items), self._headers, SUCCESSES)
        reaction = self._reaction(response, items)
        if reaction.kind == "stored" and not reaction.failed:
            return [ACCEPTED] * len(items)
        # An answer may quote anybody's event, so a record gets the whole of it only if the request held no other.
        is_quotable = len(items) == 1 and reaction.kind != "setup"
        rest = self._outcome(reaction, response, response.body if is_quotable and response.status else "")
        if isinstance(rest, Retry):
            self.pace.hold(response.retry_after_seconds)
        failed = {
            at: self._failure("the vendor refused the event", str(said), response)
            for at, said in reaction.failed.items()
        }
        return [failed.get(at, rest) for at in range(len(items))]

    def _reaction(self, response: Response, items: Sequence[MappedEvent]) -> Reaction:
        if not response.status:
            return Reaction("transient", response.body)
        body: dict[str, Any] = {}
        if response.body:
            with contextlib.suppress(ValueError, RecursionError):
                body = msgspec.json.decode(response.body, type=dict[str, Any])
        try:
            reaction = self._vendor.react(VendorAnswer(response.status, body, response.headers), items) or _UNKNOWN
        except (AttributeError, LookupError, TypeError, ValueError):
            return _UNKNOWN
        if not all(type(at) is int and 0 <= at < len(items) for at in reaction.failed):
            return Reaction("transient", "the answer names an event that was not in the request")
        # To resend the very same request at once would never end.
        return Reaction("halve", reaction.why) if reaction.kind == "resend" and not reaction.failed else reaction

    def _outcome(self, reaction: Reaction, response: Response, said: str) -> WriteOutcome:
        if reaction.kind == "stored":
            return ACCEPTED
        failure = self._failure(reaction.why or "the vendor refused the request", said, response)
        if reaction.kind == "halve" or reaction.kind == "resend":
            return Refused(failure, is_certain=reaction.kind == "halve")
        wait = response.retry_after_seconds or reaction.wait_seconds
        return Retry(failure, reaction.kind, wait, answered=response.may_be_about_a_message)

    def _failure(self, description: str, said: str, response: Response) -> Failure:
        return Failure.at_target(description, self._hidden(said)[:_LONGEST_QUOTATION], self._hidden(response.code))

    def _hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text
