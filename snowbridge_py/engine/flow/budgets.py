"""Budgets limit how much may be in flight. They count each message at the size that it has become."""

from collections.abc import Callable, Iterable, Sequence

from snowbridge_py.config.top_level import EngineSettings
from snowbridge_py.engine.flow.acknowledgement import release
from snowbridge_py.engine.flow.tracking import TrackedBatch
from snowbridge_py.plan.model import Plan
from snowbridge_py.support.changes import Changes

# A buffer stores each message's size and times too, in about this many bytes.
_STORED_BESIDE_DATA = 24


class Budget:
    """A budget counts what one part of the engine holds. Only sources wait for room, or the flow could deadlock."""

    def __init__(self, changes: Changes) -> None:
        self.messages = self.bytes = 0
        # `staged` counts the messages that a staged target has taken and not yet stored. They take no room.
        self.staged = 0
        self._changes = changes
        # For messages on their way to a buffer, this says whether the buffer still has room after so many bytes.
        self.buffer_has_room: Callable[[int], bool] | None = None

    def take(self, batch: TrackedBatch) -> None:
        batch.token.hold(batch.origins)
        self.messages += batch.length
        self.bytes += batch.memory_bytes

    def let_go(self, batches: Sequence[TrackedBatch]) -> None:
        release([(batch.token, batch.origins) for batch in batches])
        self.remove(batches)

    def add_staged(self, count: int) -> None:
        self.staged += count
        self._changes.notify()

    def remove(self, batches: Iterable[TrackedBatch]) -> None:
        """Free the room of the batches, but keep their holds, so that their source does not acknowledge them."""
        for batch in batches:
            self.messages -= batch.length
            self.bytes -= batch.memory_bytes
        self._changes.notify()


class Section:
    """A section has the budgets for which one reader waits, which lie between that reader and the next buffers.

    Each lane may use the whole limit, less what the shared budgets hold.
    """

    def __init__(self, limits: EngineSettings, shared: Sequence[Budget], lanes: Sequence[Budget]) -> None:
        self.limits, self._shared, self._lanes = limits, shared, lanes

    def has_room(self, messages: int = 0, size: int = 0) -> bool:
        """Whether there is room for more, when the given messages and bytes are on their way already."""
        shared_messages, shared_bytes = messages, size
        for budget in self._shared:
            shared_messages, shared_bytes = shared_messages + budget.messages, shared_bytes + budget.bytes
        for lane in self._lanes:
            if not self.fits(shared_messages + lane.messages, shared_bytes + lane.bytes):
                return False
            if lane.buffer_has_room and not lane.buffer_has_room(
                lane.bytes + size + _STORED_BESIDE_DATA * (lane.messages + messages)
            ):
                return False
        return self.fits(shared_messages, shared_bytes)

    def fits(self, messages: int, size: int) -> bool:
        return messages < self.limits.max_in_flight_messages and size < self.limits.max_in_flight_bytes

    def is_empty(self) -> bool:
        return not any(budget.messages or budget.staged for budget in (*self._shared, *self._lanes))


class Budgets:
    def __init__(self, plan: Plan) -> None:
        self.changes, limits = Changes(), plan.settings.engine
        self.packed, self.chain, self.filtered, self.failed = (Budget(self.changes) for _ in range(4))
        self.routes: dict[str, Budget] = {}
        # Each buffer's budget counts what waits to be synced to it.
        self.buffers = {name: Budget(self.changes) for name in plan.buffers}
        self.all: list[Budget] = []
        self.before_buffer = {name: Section(limits, [], [budget]) for name, budget in self.buffers.items()}
        self.adopt(plan)

    def adopt(self, plan: Plan) -> None:
        """A removed route must be empty. `routes` and `all` change in place, since monitoring refers to them."""
        limits, earlier = plan.settings.engine, self.routes.copy()
        self.routes.clear()
        self.routes |= {route.name: earlier.get(route.name) or Budget(self.changes) for route in plan.routes}
        self.all[:] = self.packed, self.chain, self.filtered, self.failed, *self.routes.values(), *self.buffers.values()
        lanes = [self.buffers.get(name, budget) for name, budget in self.routes.items()]
        self.after_chain = Section(limits, [self.filtered, self.failed], lanes)
        self.before_target = {name: Section(limits, [self.failed], [budget]) for name, budget in self.routes.items()}
        for section in self.before_buffer.values():
            section.limits = limits

    def chain_has_room(self, messages: int = 0, size: int = 0) -> bool:
        return self.after_chain.has_room(self.chain.messages + messages, self.chain.bytes + size)

    @property
    def before_routes(self) -> int:
        return self.packed.messages + self.chain.messages

    def is_filled_by(self, budget: Budget) -> bool:
        held = {budget, self.filtered, self.failed}
        return not self.after_chain.fits(sum(one.messages for one in held), sum(one.bytes for one in held))

    def are_empty(self) -> bool:
        return not any(budget.messages or budget.staged for budget in self.all)
