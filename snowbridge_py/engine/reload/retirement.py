"""Decides what becomes of the messages of each destination that a reload replaces or removes."""

from collections.abc import Awaitable, Callable

from snowbridge_py.engine.delivery.destination import Destination
from snowbridge_py.engine.delivery.roster import Destinations
from snowbridge_py.plan.comparison import has_the_same_steps
from snowbridge_py.plan.model import Built
from snowbridge_py.plugin import FatalError

_ADVICE = "if it is gone for good, first reload with another target for it and no other change"


class Retirement:
    """A leaving destination writes its windows and all that has no successor, and hands over its other messages.

    `prepare` and `drain` raise FatalError.
    """

    def __init__(
        self,
        destinations: Destinations,
        old: Built,
        new: Built,
        until: Callable[[Callable[[], object]], Awaitable[bool]],
    ) -> None:
        self._destinations, self._old, self._new, self._until = destinations, old.plan, new.plan, until
        self._leaving = destinations.replaced_by(new)
        self._removed = [one.name for one in old.plan.routes if not new.plan.route_named(one.name)]
        self._to_empty = [one for name, one in self._leaving.items() if self._has_no_successor(name)]
        # An abandoned destination cannot store its windows, so its buffer gives their messages to its successor.
        self._abandoned: list[Destination] = []

    @property
    def is_failing(self) -> bool:
        return any(one.is_failing for one in self._leaving.values())

    async def prepare(self) -> None:
        """Wait until the drain is likely to be quick, since all routes pause for the drain."""
        await self._try_to_finish_windows_behind_a_buffer()
        self._to_empty = [one for one in self._to_empty if one not in self._abandoned]
        await self._wait_for(self._in_trouble)
        await self._wait_for(self._removed_routes_that_may_be_owed_more)

    async def wait_for_answers(self) -> None:
        """Let the requests that have been sent end, with no pause of the chain, since a successor would repeat them."""
        moving = [one for one in self._leaving.values() if one.target.pace and one not in self._to_empty]
        for one in moving:
            one.hold(True)
        await self._until(lambda: not any(one.awaits_an_answer for one in moving))

    async def drain(self) -> None:
        """Wait until all that cannot move to a successor is written. The chain must be paused."""
        staged = [one for one in self._with_windows() if one not in self._to_empty]
        for one in staged:
            one.hold(True)
        await self._wait_for(
            lambda: [one for one in staged if one.is_writing] + [one for one in self._to_empty if not one.is_drained]
        )
        # No witness can come during the pause, so waiting would be in vain.
        if in_doubt := [one for one in self._to_empty if one.may_be_down]:
            raise FatalError(_why_not_drained(in_doubt[0], "yet"))

    async def finish(self) -> None:
        await self._destinations.retire(self._leaving)
        for one in self._abandoned:
            one.give_back_to_the_buffer()
        for one in self._to_empty:
            one.fail_the_parked()

    def close(self) -> None:
        """Let the held destinations write again, which matters after a reload that is refused."""
        for one in self._leaving.values():
            one.hold(False)

    def _has_no_successor(self, name: str) -> bool:
        """A removed route has no successor, and a target that discards never had the data.

        A new target must not get what the old steps made, since the new steps may be there to keep something from it.
        """
        if name in self._removed or self._leaving[name].target.discards:
            return True
        route = self._old.route_named(name)
        return route is not None and not route.buffer and not has_the_same_steps(self._new, self._old, name)

    def _in_trouble(self) -> list[Destination]:
        """A staged target that holds no window need not be well, since all its messages can move."""
        for one in (staged := [one for one in self._with_windows() if one.may_be_down]):
            one.finish_window_soon()
        return [one for one in staged if one.is_writing] + [one for one in self._to_empty if one.may_be_down]

    def _with_windows(self) -> list[Destination]:
        return [one for one in self._leaving.values() if one.staging and one not in self._abandoned]

    async def _try_to_finish_windows_behind_a_buffer(self) -> None:
        """Let windows finish, with no pause of the chain, since a file that is cut off may be stored and come again."""
        names = filter(self._destinations.is_behind_a_buffer, self._leaving.keys() - self._removed)
        staged = [one for name in names if (one := self._leaving[name]).staging]

        def are_done() -> bool:
            for one in staged:
                one.hold(True)
                one.finish_window_soon()
            return not any(one.has_write_under_way for one in staged)

        await self._until(are_done)
        self._abandoned = [one for one in staged if one.is_writing or one.is_failing]
        for one in staged:
            one.hold(one in self._abandoned)

    def _removed_routes_that_may_be_owed_more(self) -> list[Destination]:
        if not (self._removed and self._destinations.may_be_owed_more):
            return []
        for one in self._destinations.values():
            one.finish_window_soon()
        return [self._leaving[name] for name in self._removed]

    async def _wait_for(self, unfinished: Callable[[], list[Destination]]) -> None:
        if not await self._until(lambda: not unfinished()):
            seconds = self._old.settings.engine.shutdown_timeout_seconds
            raise FatalError(_why_not_drained(unfinished()[0], f"in {seconds} s"))


def _why_not_drained(destination: Destination, when: str) -> str:
    text = f"the {destination.status.name} did not drain {when}"
    if destination.is_drained and destination.status.parked:
        text += ", since it has accepted nothing after a message that is parked; reload again when it has"
    if destination.staging and destination.is_writing:
        return f"{text}; only it has the messages of its open files, so mend it, or restart to read them again"
    return f"{text}; {_ADVICE}"
