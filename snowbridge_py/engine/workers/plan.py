"""The chain as plain data, from which each worker builds it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from snowbridge_py.plugin import Settings, Transform

if TYPE_CHECKING:
    from snowbridge_py.config.model import Config


class StepPlan(NamedTuple):
    step_class: type[Transform[Any]]
    settings: Settings
    number: int
    route: int | None = None  # None for a shared step


@dataclass(frozen=True)
class ChainPlan:
    """All that a worker needs to build the chain."""

    steps: list[StepPlan]
    route_count: int = 1  # without that of failed events
    keeps_originals: bool = False
    failed_events_route: int | None = None

    @classmethod
    def of(cls, config: "Config") -> "ChainPlan":
        routes = {route.name: index for index, route in enumerate(config.routes)}
        steps = [
            StepPlan(type(step.transform), step.transform.settings, step.number, routes.get(step.route or ""))
            for step in config.all_steps
        ]
        failed = next((index for index, route in enumerate(config.routes) if route.takes_failed_events), None)
        return cls(steps, len(routes) - (failed is not None), config.keeps_originals, failed)
