"""A loaded config: plugins that are built and checked, but not yet open."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from snowbridge_py.config.digests import Fingerprint
from snowbridge_py.config.monitoring import StatsdSettings
from snowbridge_py.config.top_level import BufferSettings, RetrySettings, TopLevel
from snowbridge_py.plugin import UNLIMITED, Plugin, Source, Target, Transform
from snowbridge_py.snowplow.failure_records import Stop
from snowbridge_py.support.inputs import Stamps

# The name of the route that a top-level `target` makes.
DEFAULT_ROUTE = "default"
FAILED_EVENTS_ROUTE = "failed_events"
# In place of a route's name, for the top-level buffer.
AFTER_SOURCE = ""


@dataclass(frozen=True)
class Step:
    name: str
    transform: Transform[Any]
    # From 1, along a message's way: a route's steps go on where the shared ones end.
    number: int
    route: str | None = None
    # Of the steps on the way here: without this one, and with it.
    digest_before: str = ""
    digest_after: str = ""

    @property
    def of_route(self) -> str:
        return f" of route {self.route}" if self.route else ""


@dataclass(frozen=True)
class Route:
    name: str
    steps: list[Step]
    target: Target[Any]
    target_number: int
    retry: RetrySettings
    digest: str = ""  # of all the steps on its way
    buffer: BufferSettings | None = None
    takes_failed_events: bool = False  # and no others


@dataclass(frozen=True)
class Config:
    settings: TopLevel
    source: Source[Any]
    steps: list[Step]  # the shared ones
    routes: list[Route]
    has_named_routes: bool
    worker_pool: int
    filter_target: Target[Any]
    failure_target: Target[Any]
    statsd: StatsdSettings | None
    warnings: list[str]
    variables: Mapping[str, str] = field(repr=False)
    # For a replay of payloads that steps had changed: the last stop that they passed.
    resumed_after: Stop | None = None
    # By plugin. Two with the same fingerprint do the same.
    fingerprints: Mapping[object, Fingerprint] = field(default_factory=dict, repr=False)
    defaults: Set[str] = frozenset()  # the blocks that it lacks, such as "source"
    files: Stamps = field(default_factory=dict, repr=False)  # as they were when it was read
    stamp: str = ""  # a digest of the config's own file

    @property
    def all_steps(self) -> list[Step]:
        return [*self.steps, *(step for route in self.routes for step in route.steps)]

    @property
    def targets(self) -> list[Target[Any]]:
        return [*(route.target for route in self.routes), self.filter_target, self.failure_target]

    @property
    def plugins(self) -> list[Plugin[Any]]:
        return [self.source, *(step.transform for step in self.all_steps), *self.targets]

    @property
    def buffers(self) -> dict[str, BufferSettings]:
        """By the name of its route, or AFTER_SOURCE."""
        given = {AFTER_SOURCE: self.settings.buffer} | {route.name: route.buffer for route in self.routes}
        return {name: buffer for name, buffer in given.items() if buffer}

    @property
    def keeps_originals(self) -> bool:
        """Whether anything reads a message's data as it was before the steps."""
        return self.settings.failure_parser.format == "event_forwarding" or self.settings.metrics.enable_e2e_latency

    def largest_message(self) -> int:
        """The most bytes that a message as read may have, for the targets that get it unchanged or only encoded."""
        limits = [UNLIMITED]
        for route in self.routes:
            growths = [step.transform.growth for step in [*self.steps, *route.steps]]
            if all(growths):
                limits.append(int(route.target.limits.max_message_bytes / math.prod(filter(None, growths))))
        return min(limits)

    def stops(self, route: Route | None, *, leaving: bool = False) -> list[Stop]:
        """The way from the source to that route's target, or to the end of the shared steps.

        Their digests are for a payload that arrives at each, or for one that is `leaving` it.
        """
        way = [*self.steps, *(route.steps if route else ())]
        steps = [Stop(step.number, step.name, step.digest_after if leaving else step.digest_before) for step in way]
        return [Stop(0, "source"), *steps, *([Stop(route.target_number, "target", route.digest)] if route else ())]

    def hide_variables(self, text: str) -> str:
        return hide_variables(text, self.variables)


def hide_variables(text: str, variables: Mapping[str, str]) -> str:
    """With the names of the config's variables in place of their values, which may be secret."""
    for name, value in variables.items():
        text = text.replace(value, f"${{env.{name}}}")
    return text
