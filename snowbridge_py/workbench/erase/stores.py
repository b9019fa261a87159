"""Walks a plan, and lists each place where it leaves data, with what to look for there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from snowbridge_py.plan.erasure.events import FAILURE_ENTITY
from snowbridge_py.plan.erasure.sought import Sought
from snowbridge_py.plan.model import AFTER_SOURCE, Built, Plan, Planned
from snowbridge_py.plan.people import AS_READ, ListedPeople, PeopleByPlace
from snowbridge_py.plugin import Erasable
from snowbridge_py.workbench.erase.forms import Stages, Way


class Holding:
    """What to look for in a place whose messages have come by any of some ways."""

    def __init__(self, stages: Stages, ways: Sequence[Way], *, has_records: bool = False) -> None:
        self._wanted = wanted = stages.wanted_after(ways)
        self._at_stops = at_stops = {_digest(way): stages.wanted_after([way]) for way in ways if has_records}
        self.has_records, self.obstacles = has_records, wanted.obstacles
        # A failure record shows for itself whether an obstacle was on its way.
        certain = {digest: Sought(one.certain, bool(one.obstacles)) for digest, one in at_stops.items()}
        people = ListedPeople(wanted.certain, has_records and bool(self.obstacles), certain)
        # It is None if no field can be matched.
        self.people = people if people.by_field else None
        # A row that matches these is reported, and stays.
        doubtful = {digest: Sought(one.doubtful) for digest, one in at_stops.items()}
        self.doubtful = ListedPeople(dict(wanted.doubtful), after_steps=doubtful)

    def met(self) -> Iterator[int]:
        """The positions in the list of the ids that have matched."""
        if people := self.people:
            at_stops = [(people.after_steps[digest].met, one) for digest, one in self._at_stops.items()]
            for met, wanted in [(people.met, self._wanted), *at_stops]:
                yield from (at for at, values in enumerate(wanted.by_id) if not met.isdisjoint(values))

    def doubt_invalid_entities(self) -> None:
        """An entity may be invalid because its schema's name or a key is misspelt, and then no path leads to its id."""
        in_entities = [values for name, values in self._wanted.certain.items() if "." in name]
        if in_entities:
            self.doubtful.by_field |= {f"{FAILURE_ENTITY}.data": frozenset[str]().union(*in_entities)}


@dataclass
class StoreToErase:
    name: str
    places: list[str]
    erasable: Erasable
    holding: Holding


@dataclass(repr=False)
class Elsewhere:
    """A destination that keeps what it was sent."""

    place: str
    target: str
    ways: list[Way]


class Whereabouts:
    def __init__(self, built: Built, stages: Stages) -> None:
        plan, ways = built.plan, _ways_to_targets(built.plan)
        self.stores: list[StoreToErase] = []
        self.elsewhere: list[Elsewhere] = []
        self.as_read = Holding(stages, [()])
        self.buffers = {
            key: self.as_read if key == AFTER_SOURCE else Holding(stages, [plan.way(plan.route_named(key))])
            for key in plan.buffers
        }
        self._targets: dict[str, Holding] = {}
        sharing = defaultdict[str, list[Planned[Any]]](list)
        for planned in plan.targets:
            if isinstance(target := built[planned], Erasable) and target.store_name:
                sharing[target.store_name].append(planned)
            elif not target.discards:
                self.elsewhere.append(Elsewhere(planned.place, planned.name, ways[planned]))
                self._targets[planned.place] = Holding(
                    stages, ways[planned], has_records=planned == plan.failure_target
                )
        for name, writers in sharing.items():
            all_ways = list(dict.fromkeys(way for one in writers for way in ways[one]))
            holding = Holding(stages, all_ways, has_records=plan.failure_target in writers)
            if any(route.output and route.target in writers for route in plan.routes):
                holding.doubt_invalid_entities()
            self.stores.append(StoreToErase(name, [one.place for one in writers], built.plugins[writers[0]], holding))
            self._targets |= {one.place: holding for one in writers}

    def people_by_place(self) -> PeopleByPlace:
        assert self.as_read.people
        return PeopleByPlace(self.as_read.people, _people_in(self.buffers), _people_in(self._targets))

    def doubtful_in_buffers(self) -> PeopleByPlace:
        doubtful = {key: one.doubtful for key, one in self.buffers.items() if one.doubtful.by_field}
        return PeopleByPlace(ListedPeople({}), doubtful, {})


def _people_in(holdings: dict[str, Holding]) -> dict[str, ListedPeople]:
    return {key: holding.people for key, holding in holdings.items() if holding.people}


def _digest(way: Way) -> str:
    return way[-1].digest_after if way else AS_READ


def _ways_to_targets(plan: Plan) -> dict[Planned[Any], list[Way]]:
    """For each target, the steps that its messages may have passed."""
    shared, whole = plan.shared_steps, [plan.way(route) for route in plan.routes]
    ways: dict[Planned[Any], list[Way]] = {route.target: [plan.way(route)] for route in plan.routes}
    # A message is filtered as a shared step found it, or as all routes did. `enrich` filters what it has made.
    ends = {*range(len(shared)), *(step.number for step in shared if step.effects.enriches)}
    if not shared or all(route.steps for route in plan.routes if not route.output):
        ends.add(len(shared))
    ways[plan.filter_target] = [shared[:end] for end in sorted(ends)]
    ways[plan.failure_target] = list(dict.fromkeys(way[:end] for way in whole for end in range(len(way) + 1)))
    return ways
