"""Flow control: how much may be in flight, counted at the size that it has become."""

from collections.abc import Iterable

from snowbridge_py.config.top_level import EngineSettings
from snowbridge_py.engine.tracking import TrackedBatch
from snowbridge_py.support.changes import Changes


class Budget:
    """What one part of the engine holds. Adding never waits: only the source does, or the flow could deadlock."""

    def __init__(self, changes: Changes) -> None:
        self.messages = self.bytes = 0
        self._changes = changes

    def add(self, batch: TrackedBatch) -> None:
        self.messages += batch.length
        self.bytes += batch.memory_bytes

    def remove(self, batches: Iterable[TrackedBatch]) -> None:
        for batch in batches:
            self.messages -= batch.length
            self.bytes -= batch.memory_bytes
        self._changes.notify()


class Budgets:
    """Each route may use the whole limit, less what the chain, the filter target and the failure target hold."""

    def __init__(self, limits: EngineSettings, routes: Iterable[str]) -> None:
        self.changes = Changes()
        self.chain, self.filtered, self.failed = (Budget(self.changes) for _ in range(3))
        self.routes = {name: Budget(self.changes) for name in routes}
        self.all = [self.chain, self.filtered, self.failed, *self.routes.values()]
        self._limits = limits

    def has_room(self, messages: int = 0, size: int = 0) -> bool:
        """For the source, which may have that much waiting to be read."""
        return self.destinations_have_room(self.chain.messages + messages, self.chain.bytes + size)

    def destinations_have_room(self, messages: int = 0, size: int = 0) -> bool:
        messages += self.filtered.messages + self.failed.messages
        size += self.filtered.bytes + self.failed.bytes
        return all(self._fits(messages + one.messages, size + one.bytes) for one in self.routes.values()) and (
            self._fits(messages, size)
        )

    def is_filled_by(self, budget: Budget) -> bool:
        return not self._fits(budget.messages, budget.bytes)

    def are_empty(self) -> bool:
        return not any(budget.messages for budget in self.all)

    def _fits(self, messages: int, size: int) -> bool:
        return messages < self._limits.max_in_flight_messages and size < self._limits.max_in_flight_bytes
