"""A plan: the names, settings, digests and effects of a whole config. It is frozen, and holds no live object."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from snowbridge_py.config.monitoring import StatsdSettings
from snowbridge_py.config.top_level import BufferSettings, RetrySettings, TopLevel
from snowbridge_py.plugin import Effects, NoSettings, Plugin, Settings, Source, Target, Transform
from snowbridge_py.snowplow.failure_records import Stop

PluginT = TypeVar("PluginT", bound=Plugin[Any], covariant=True)

# The name of the route that a top-level `target` makes.
DEFAULT_ROUTE = "default"
# This stands in place of a route's name for the top-level buffer.
AFTER_SOURCE = ""


def buffer_name(route: str) -> str:
    return f"buffer of route {route}" if route else "buffer after the source"


@dataclass(frozen=True)
class Planned(Generic[PluginT]):
    """One plugin of a plan. Two that are equal do the same in the same place, so a reload keeps the running one."""

    name: str
    plugin_class: type[PluginT]
    settings: Settings = field(default_factory=NoSettings, compare=False, repr=False)
    effects: Effects = field(default=Effects(gives="anything"), compare=False, repr=False)
    arguments: tuple[Any, ...] = field(default=(), hash=False, repr=False)
    # The digest covers its block and the files that it names. The guesses stand for folders and services, whose content
    # is not read, so they may differ although nothing has changed.
    digest: str = ""
    guesses: tuple[str, ...] = ()
    # The place is a route's name or a role. `repeat` tells apart the steps of one place that have the same digest.
    place: str = ""
    repeat: int = 0

    @property
    def is_absent(self) -> bool:
        """It stands for a plugin that the command does not need, or whose block has a mistake."""
        return not self.name

    def is_a(self, kind: type) -> bool:
        return issubclass(self.plugin_class, kind)

    def build(self) -> PluginT:
        """Raises ConfigError."""
        return self.plugin_class(self.settings, *self.arguments)


@dataclass(frozen=True)
class Step:
    transform: Planned[Transform[Any]]
    # Steps count from 1 along a message's way, so a route's steps go on where the shared ones end.
    number: int
    route: str | None = None
    # These are digests of the steps on the way here, without this one and with it.
    digest_before: str = ""
    digest_after: str = ""

    @property
    def name(self) -> str:
        return self.transform.name

    @property
    def effects(self) -> Effects:
        return self.transform.effects

    @property
    def of_route(self) -> str:
        return f" of route {self.route}" if self.route else ""


@dataclass(frozen=True)
class Route:
    name: str
    steps: tuple[Step, ...]
    target: Planned[Target[Any]]
    target_number: int
    retry: RetrySettings
    # The digest covers all the steps on its way.
    digest: str = ""
    buffer: BufferSettings | None = None
    # A route with an output takes only what a shared step diverts to that output.
    output: str | None = None


@dataclass(frozen=True)
class Plan:
    settings: TopLevel
    source: Planned[Source[Any]]
    shared_steps: tuple[Step, ...]
    routes: tuple[Route, ...]
    filter_target: Planned[Target[Any]]
    failure_target: Planned[Target[Any]]
    has_named_routes: bool = False
    worker_pool: int = 0
    statsd: StatsdSettings | None = None
    # These blocks, such as "source", are missing, so their defaults apply.
    defaults: Set[str] = frozenset()
    # A replay of payloads that steps had changed names the last stop that they passed.
    resumed_after: Stop | None = None

    @property
    def all_steps(self) -> list[Step]:
        return [*self.shared_steps, *(step for route in self.routes for step in route.steps)]

    @property
    def targets(self) -> list[Planned[Target[Any]]]:
        return [*(route.target for route in self.routes), self.filter_target, self.failure_target]

    @property
    def plugins(self) -> list[Planned[Any]]:
        return [self.source, *(step.transform for step in self.all_steps), *self.targets]

    @property
    def buffers(self) -> dict[str, BufferSettings]:
        """By the name of its route, or AFTER_SOURCE."""
        given = {AFTER_SOURCE: self.settings.buffer} | {route.name: route.buffer for route in self.routes}
        return {name: buffer for name, buffer in given.items() if buffer}

    @property
    def unbuffered_targets(self) -> list[Planned[Target[Any]]]:
        """Those for which the source waits, since no buffer stands between them."""
        buffered = [route.target for route in self.routes if route.buffer]
        return [] if self.settings.buffer else [target for target in self.targets if target not in buffered]

    @property
    def keeps_originals(self) -> bool:
        """Whether anything reads a message's data as it was before the steps."""
        return self.settings.failure_parser.format == "event_forwarding" or self.settings.metrics.enable_e2e_latency

    def written_files(self) -> list[Path]:
        """Those of the targets that exist by now."""
        return [path for target in self.targets for path in target.effects.files if path.is_file()]

    def route_named(self, name: str | None) -> Route | None:
        return next((route for route in self.routes if route.name == name), None)

    def way(self, route: Route | None) -> tuple[Step, ...]:
        """The steps from the source to that route's target, or else the shared ones."""
        return self.shared_steps + (route.steps if route else ())

    def stops(self, route: Route | None, *, leaving: bool = False) -> list[Stop]:
        """The way as failure records name it, with digests for a payload that arrives at each, or is `leaving` it."""
        steps = [
            Stop(one.number, one.name, one.digest_after if leaving else one.digest_before) for one in self.way(route)
        ]
        return [Stop(0, "source"), *steps, *([Stop(route.target_number, "target", route.digest)] if route else ())]

    def with_plugins(self, change: Callable[[Planned[Any]], Planned[Any]]) -> "Plan":
        def changed(steps: tuple[Step, ...]) -> tuple[Step, ...]:
            return tuple(replace(step, transform=change(step.transform)) for step in steps)

        return replace(
            self,
            source=change(self.source),
            shared_steps=changed(self.shared_steps),
            routes=tuple(replace(one, steps=changed(one.steps), target=change(one.target)) for one in self.routes),
            filter_target=change(self.filter_target),
            failure_target=change(self.failure_target),
        )


@dataclass(frozen=True)
class Built:
    """A plan, and the plugins that were built from it. They are not yet open."""

    plan: Plan
    plugins: Mapping[Planned[Any], Any]
    warnings: list[str] = field(default_factory=list)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The stamps are those of its files as they were read, and the digest is that of the config's own file.
    stamps: Mapping[tuple[str, str], str] = field(default_factory=dict, repr=False)
    digest: str = ""

    def __getitem__(self, planned: Planned[PluginT]) -> PluginT:
        plugin: PluginT = self.plugins[planned]
        return plugin

    @property
    def source(self) -> Source[Any]:
        return self[self.plan.source]

    def with_source(self, source: Source[Any]) -> "Built":
        return replace(self, plugins={**self.plugins, self.plan.source: source})

    def hide_variables(self, text: str) -> str:
        return hide_variables(text, self.variables)


def hide_variables(text: str, variables: Mapping[str, str]) -> str:
    """With the names of the config's variables in place of their values, which may be secret."""
    for name, value in variables.items():
        text = text.replace(value, f"${{env.{name}}}")
    return text
