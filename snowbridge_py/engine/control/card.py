"""A card lies beside a daemon's socket, so that a command can tell whose daemon it is without talking to it."""

import os
from typing import Any

from msgspec import Struct

from snowbridge_py.connectors.files.appended import is_device
from snowbridge_py.plan.digests import digest_of
from snowbridge_py.plan.model import Plan, Planned

FORMAT_VERSION = 1
BEFORE_THE_STEPS = "before the steps"


class WaitingPlace(Struct, frozen=True):
    """Messages wait in a place for a store, and have passed the steps of a way. Both are given as digests."""

    store: str
    way: str


class Card(Struct, frozen=True):
    config: str
    # The keys are BEFORE_THE_STEPS and the `place` of each planned target.
    memory: dict[str, WaitingPlace]
    # The keys are those of `Plan.buffers`.
    buffers: dict[str, WaitingPlace]
    # The card's pipeline holds this part of each buffer.
    part: int = 0
    version: int = FORMAT_VERSION

    @property
    def places(self) -> set[WaitingPlace]:
        return {*self.memory.values(), *self.buffers.values()}

    @property
    def stores(self) -> set[str]:
        return {place.store for place in self.places}


def card_of(plan: Plan, config_path: str | None, part: int = 0) -> Card:
    """A file or a folder is the same store in any config. Any other store is that of the one config that names it."""
    config = os.path.abspath(config_path) if config_path else ""
    shared = plan.stops(None, leaving=True)[-1].digest
    ways = {route.target: route.digest for route in plan.routes}
    ways |= {plan.filter_target: digest_of("filtered", shared), plan.failure_target: digest_of(*ways.values())}
    buffers = {
        name: WaitingPlace(
            digest_of(str(settings.folder.resolve())), route.digest if (route := plan.route_named(name)) else ""
        )
        for name, settings in plan.buffers.items()
    }
    locations = [*filter(None, map(_location, plan.targets)), *(place.store for place in buffers.values())]
    own = digest_of(locations or config, [(target.place, target.digest) for target in plan.targets])
    memory = {
        target.place: WaitingPlace(_location(target) or digest_of(own, target.place), ways[target]) for target in ways
    }
    return Card(config, {BEFORE_THE_STEPS: WaitingPlace(own, ""), **memory}, buffers, part)


def _location(target: Planned[Any]) -> str:
    files = [str(path.resolve()) for path in target.effects.files if not is_device(path)]
    return digest_of(files, target.effects.folder) if files or target.effects.folder else ""
