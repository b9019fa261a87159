"""Makes a plan of an evaluated config. It reads the blocks that name plugins, and joins them into routes."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from snowbridge_py.config.decode import Decoder
from snowbridge_py.config.monitoring import StatsdSettings
from snowbridge_py.config.nodes import NOWHERE, Entry, Group, Value, default_use
from snowbridge_py.config.problems import Problems
from snowbridge_py.config.top_level import BufferSettings, ChainSettings, RouteSettings, TopLevel
from snowbridge_py.plan.checks import reasons_for_one_pipeline
from snowbridge_py.plan.digests import digest_with
from snowbridge_py.plan.model import DEFAULT_ROUTE, Plan, Planned, Route, Step
from snowbridge_py.plan.protection import Protection
from snowbridge_py.plan.uses import Uses
from snowbridge_py.plugin import FAILED_EVENTS, ConfigError, LocalSource, NoSettings

CONNECTORS = ("source", "target", "filter_target", "failure_target")

_PLUGIN_BLOCKS = (*CONNECTORS, "transform")
_DEFAULT_FAILURE_FILE = "failed-events.jsonl"
# A route's name stands in metric names, and in failure records whose schemas limit their length.
_ROUTE_NAME = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NEEDS_FAILURE_TARGET = (
    "this step may mask personal data, and a failure record holds the message unmasked, so it cannot go to stdout by "
    'default. Name a place for it, such as: failure_target { use "file" { path = "failed-events.jsonl" } }'
)
_NEEDS_TRANSFORM = (
    'the route "{}" may mask personal data or suppress it, and {} would still hold it. Give this block a '
    "transform that does so too, or an empty transform block if they need none"
)


class Planner:
    """It reports mistakes to `problems` and goes on, so that they are all shown at once."""

    def __init__(
        self, top: Group, problems: Problems, variables: Mapping[str, str], without: Collection[str], *, previews: bool
    ) -> None:
        """The blocks in `without` are not planned. If it `previews`, the targets will never be opened."""
        self._top, self._problems, self._without, self._previews = top, problems, without, previews
        self._decoder = Decoder(problems)
        self._buffer_folders: set[Path] = set()
        self._routes: dict[str, Route] = {}
        self._leave_out(top, set(without) - {"target"})
        self._statsd = self._statsd_settings()
        self._blocks = {name: self._block(top, name) for name in _PLUGIN_BLOCKS}
        self._route_blocks = top.take("route")
        self._output_blocks = [one for one in top.entries if one.name.endswith("_target")]
        top.entries = [one for one in top.entries if one not in self._output_blocks]
        others = [*_PLUGIN_BLOCKS, "route", f"{FAILED_EVENTS}_target"]
        self.settings = self._decoder.settings(TopLevel, Value(top, NOWHERE), others) or TopLevel()
        self.uses = Uses(problems, variables, self.settings.engine.start_timeout_seconds)

    def plan(self) -> Plan:
        blocks, named = self._blocks, self._route_blocks
        defaults = {name for name in CONNECTORS if not blocks[name].named("use") and not (name == "target" and named)}
        self._claim_folder(self.settings.buffer, self._top)
        self._shared = shared = self._steps(blocks["transform"], (), None)
        chain = self._decoder.settings(ChainSettings, Value(blocks["transform"], NOWHERE), ["use"]) or ChainSettings()
        source = self._connector("source", default_use("stdin"))
        if (use := self._use(blocks["target"])) or not named:
            self._add_route(DEFAULT_ROUTE, (), use or default_use("stdout"), RouteSettings())
        for block in named:
            if name := self._route_name(block):
                self._add_named_route(name, block)
        for block in self._output_blocks:
            self._add_output(block)
        plan = Plan(
            self.settings,
            source,
            shared,
            tuple(self._routes.values()),
            self._connector("filter_target", default_use("silent")),
            self._connector("failure_target", self._default_failure_target(source, "failure_target" in defaults)),
            has_named_routes=bool(named or self._output_blocks),
            worker_pool=chain.worker_pool,
            statsd=self._statsd,
            defaults=defaults,
        )
        if self.settings.engine.pipelines > 1 and not self._without:
            for reason in reasons_for_one_pipeline(plan):
                self._problems.error(self._top.named("engine")[0].at, f"pipelines must be 1, since {reason}")
        return plan

    def _connector(self, block: str, default: Entry) -> Planned[Any]:
        kind: Any = block.rpartition("_")[2]
        if block in self._without:
            return self.uses.absent(kind, block)
        if (use := self._use(self._blocks[block])) and self._previews:
            self._problems.forgive(use)
        return self.uses.described(kind, use or default, block.replace("_", " "), is_never_opened=self._previews)

    def _default_failure_target(self, source: Planned[Any], is_needed: bool) -> Entry:
        steps = [*self._shared, *(step for route in self._routes.values() for step in route.steps)]
        if not (masking := [step.transform for step in steps if step.effects.may_mask]):
            return default_use("stdout")
        if is_needed and not (source.is_absent or source.is_a(LocalSource)):
            self.uses.report(masking[0], ConfigError(_NEEDS_FAILURE_TARGET))
        return default_use("file", path=_DEFAULT_FAILURE_FILE)

    def _route_name(self, block: Entry) -> str | None:
        if len(block.labels) != 1 or not isinstance(block.value.content, Group):
            problem = 'write this block as route "<name>" { ... }'
        elif not _ROUTE_NAME.fullmatch(name := block.labels[0]):
            problem = "a route's name has at most 40 letters, digits, _ and -"
        elif name in self._routes:
            problem = f'there is already a route "{name}"' + (", the top-level target" if name == DEFAULT_ROUTE else "")
        else:
            return name
        self._problems.error(block.at, problem)
        return None

    def _add_named_route(self, name: str, block: Entry, output: str | None = None) -> None:
        group = block.value.content
        assert isinstance(group, Group)
        self._leave_out(group, {"buffer", "transform"}.intersection(self._without))
        transform = self._block(group, "transform")
        use = self._decoder.only(group.take("use")) if output else self._use(self._block(group, "target"))
        for entry in transform.take("worker_pool"):
            text = "all routes share their workers, so set worker_pool in the top-level transform"
            self._problems.error(entry.at, text)
        for entry in [entry for other in CONNECTORS for entry in group.take(other)]:
            self._problems.error(entry.at, f"all routes share one {entry.name}, so move this block to the top level")
        steps = self._steps(transform, self._shared, name)
        self._decoder.settings(NoSettings, Value(transform, block.at), ["use"])
        settings = self._decoder.settings(RouteSettings, block.value, ["transform", "target"]) or RouteSettings()
        if not use:
            self._problems.error(block.at, f'the route "{name}" needs a block target {{ use "<name>" {{ ... }} }}')
        self._claim_folder(settings.buffer, group)
        self._add_route(name, steps, use, settings, output)

    def _add_route(
        self, name: str, steps: tuple[Step, ...], use: Entry | None, settings: RouteSettings, output: str | None = None
    ) -> None:
        if use and (self._previews or "target" in self._without):
            self._problems.forgive(use)
        if use and "target" not in self._without:
            target = self.uses.described("target", use, f"route {name}", is_never_opened=self._previews)
        else:
            target = self.uses.absent("target", f"route {name}")
        way, retry = self._shared + steps, settings.retry or self.settings.retry
        self._routes[name] = Route(name, steps, target, len(way) + 1, retry, _digest(way), settings.buffer, output)

    def _add_output(self, block: Entry) -> None:
        """A block such as `failed_events_target` is the route for the output of that name."""
        name, group, error = block.name.removesuffix("_target"), block.value.content, self._problems.error
        is_given = "transform" in self._without or any(name in step.effects.outputs for step in self._shared)
        if not is_given and name != FAILED_EVENTS:
            self._decoder.settings(
                NoSettings, Value(Group([block]), block.at), [*CONNECTORS, f"{FAILED_EVENTS}_target"]
            )
        elif block.labels or not isinstance(group, Group) or not group.named("use"):
            error(block.at, f'write this block as {block.name} {{ use "<name>" {{ ... }} }}')
        elif name in self._routes:
            error(block.at, f'this block is the route "{name}", so rename or remove the other')
        else:
            if not (is_given or any(step.transform.is_absent for step in self._shared)):
                error(block.at, "failed events come from a step that enriches, in the top-level transform")
            guarded = [route.name for route in self._routes.values() if Protection(route.steps).guards_people]
            if guarded and not group.named("transform"):
                error(block.at, _NEEDS_TRANSFORM.format(guarded[0], name.replace("_", " ")))
            self._add_named_route(name, block, output=name)

    def _steps(self, block: Group, before: tuple[Step, ...], route: str | None) -> tuple[Step, ...]:
        way = before
        for use in block.take("use"):
            transform, earlier = self.uses.described("transform", use, f"steps of {route or ''}"), _digest(way)
            way += (Step(transform, len(way) + 1, route, earlier, digest_with(earlier, use, transform.settings)),)
        return way[len(before) :]

    def _statsd_settings(self) -> StatsdSettings | None:
        groups = [entry.value.content for entry in self._top.named("stats_receiver")]
        use = self._decoder.only([use for group in groups if isinstance(group, Group) for use in group.take("use")])
        if use and use.labels != ("statsd",):
            self._problems.error(use.at, 'the only stats receiver is use "statsd" { ... }')
            return None
        return self._decoder.settings(StatsdSettings, use.value) if use else None

    def _claim_folder(self, buffer: BufferSettings | None, parent: Group) -> None:
        if buffer:
            folder = buffer.folder.resolve()
            if any(folder.is_relative_to(other) or other.is_relative_to(folder) for other in self._buffer_folders):
                text = "each buffer needs a folder of its own, outside the others"
                self._problems.error(parent.named("buffer")[0].at, text)
            self._buffer_folders.add(folder)

    def _leave_out(self, group: Group, names: Collection[str]) -> None:
        for entry in [entry for name in names for entry in group.take(name)]:
            self._problems.forgive(entry)

    def _block(self, parent: Group, name: str) -> Group:
        entry = self._decoder.only(parent.take(name))
        if entry and isinstance(entry.value.content, Group) and not entry.labels:
            return entry.value.content
        if entry:
            self._problems.error(entry.at, f'write this block as {name} {{ use "<name>" {{ ... }} }}')
        return Group()

    def _use(self, block: Group) -> Entry | None:
        use = self._decoder.only(block.take("use"))
        self._decoder.settings(NoSettings, Value(block, NOWHERE), ["use"])
        return use


def _digest(way: tuple[Step, ...]) -> str:
    return way[-1].digest_after if way else ""
