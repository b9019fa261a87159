"""Builds the plugins of an evaluated config, and joins them into routes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from snowbridge_py.config.checks import Checks, Used
from snowbridge_py.config.decode import Decoder
from snowbridge_py.config.digests import Fingerprint, digest_with, fingerprint_of
from snowbridge_py.config.model import DEFAULT_ROUTE, FAILED_EVENTS_ROUTE, Config, Route, Step, hide_variables
from snowbridge_py.config.monitoring import StatsdSettings
from snowbridge_py.config.nodes import NOWHERE, Entry, Group, Value, default_use
from snowbridge_py.config.pipelines import reasons_for_one_pipeline
from snowbridge_py.config.problems import InvalidConfigError, Problems
from snowbridge_py.config.registry import Kind, load_plugin
from snowbridge_py.config.top_level import (
    ChainSettings,
    EngineSettings,
    RetrySettings,
    RouteSettings,
    TopLevel,
)
from snowbridge_py.plugin import (
    ConfigError,
    LocalSource,
    NoSettings,
    Source,
)
from snowbridge_py.plugin.transform import EnrichingTransform
from snowbridge_py.snowplow.failure_records import SMALLEST_RECORD_LIMIT
from snowbridge_py.support.inputs import recording_inputs
from snowbridge_py.support.time_limit import exit_after

DEFAULT_FAILURE_FILE = "failed-events.jsonl"
CONNECTORS = ("source", "target", "filter_target", "failure_target")

_PLUGIN_BLOCKS = (*CONNECTORS, "transform")
# It stands in metric names, and in failure records whose schemas limit their length.
_ROUTE_NAME = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NEEDS_FAILURE_TARGET = (
    "this step may mask personal data, and a failure record holds the message unmasked, so it cannot go to stdout by "
    'default. Name a place for it, such as: failure_target { use "file" { path = "failed-events.jsonl" } }'
)
_NEEDS_TRANSFORM = (
    'the route "{}" may mask personal data or suppress it, and failed events would still hold it. Give this block a '
    "transform that does so too, or an empty transform block if they need none"
)


class Builder:
    """Its methods give None for a plugin whose mistakes they have reported."""

    def __init__(
        self, problems: Problems, variables: Mapping[str, str], *, asks_registries: bool, is_whole: bool
    ) -> None:
        """Unless it `is_whole`, defaults stand in for connectors that were set aside."""
        self._is_whole = is_whole
        self._variables = variables
        self._problems = problems
        self._fingerprints: dict[object, Fingerprint] = {}
        self._decoder = Decoder(problems)
        self._check = Checks(problems, self._decoder, asks_registries=asks_registries)
        self._start_seconds = EngineSettings().start_timeout_seconds

    def config(self, top: Group) -> Config:
        """Raises InvalidConfigError."""
        statsd = self._statsd(top)
        has_buffer = bool(top.named("buffer"))
        blocks, route_blocks = {name: self._block(top, name) for name in _PLUGIN_BLOCKS}, top.take("route")
        failed_events = self._decoder.only(top.take("failed_events_target"))
        defaults = {name for name in CONNECTORS if not blocks[name].named("use")} - (
            {"target"} if route_blocks else set()
        )
        settings = self._decoder.settings(
            TopLevel, Value(top, NOWHERE), [*_PLUGIN_BLOCKS, "route", "failed_events_target"]
        )
        retry = (settings or TopLevel()).retry
        self._check.own_folder(settings.buffer if settings else None, top)
        self._start_seconds = (settings or TopLevel()).engine.start_timeout_seconds

        shared = self._steps(blocks["transform"], [], None)
        chain = self._decoder.settings(ChainSettings, Value(blocks["transform"], NOWHERE), ["use"])
        source = self._plugin("source", self._use(blocks["source"]) or default_use("stdin"))
        # Each route, with the steps on its way.
        ways: dict[str, tuple[Route, list[Used]]] = {}
        if (use := self._use(blocks["target"])) or not route_blocks:
            target = self._plugin("target", use or default_use("stdout"), "target")
            ways[DEFAULT_ROUTE] = Route(DEFAULT_ROUTE, [], target, len(shared) + 1, retry, _digest(shared)), shared
        for block in route_blocks:
            if name := self._route_name(block, ways):
                ways[name] = self._route(name, block, shared, retry)
        if failed_events:
            self._add_failed_events(failed_events, ways, shared, retry)
        filter_use = self._use(blocks["filter_target"]) or default_use("silent")
        filter_target = self._plugin("target", filter_use, "filter target")
        masking = _masking([*shared, *(used for _, way in ways.values() for used in way)])
        failure_target = self._failure_target(self._use(blocks["failure_target"]), source, masking)
        self._check.way(shared, 0)
        for route, way in ways.values():
            self._check.way(way, len(shared))
            if route.target and (masking := _masking(way)):
                self._check.kept_apart(route.target, [filter_target, failure_target], masking[0])

        for route, way in ways.values():
            self._check.target(route.target, way, source, is_buffered=bool(route.buffer or has_buffer))
        for target in (filter_target, failure_target):
            self._check.target(target, [], source, is_buffered=has_buffer)
        if settings and settings.engine.pipelines > 1 and self._is_whole:
            targets = [*(route.target for route, _ in ways.values()), filter_target, failure_target]
            for problem in reasons_for_one_pipeline(source, filter(None, targets)):
                self._problems.error(top.named("engine")[0].at, f"pipelines must be 1, since {problem}")

        try:
            self._problems.raise_errors()
        except InvalidConfigError as error:
            error.sentry = settings.sentry if settings else None
            raise
        assert settings
        assert chain
        return Config(
            settings=settings,
            source=source,
            steps=[used.step for used in shared],
            routes=[route for route, _ in ways.values()],
            has_named_routes=bool(route_blocks or failed_events),
            worker_pool=chain.worker_pool,
            filter_target=filter_target,
            failure_target=failure_target,
            statsd=statsd,
            warnings=self._problems.warning_lines(),
            variables=self._variables,
            fingerprints=self._fingerprints,
            defaults=defaults,
        )

    def _route_name(self, block: Entry, taken: Iterable[str]) -> str | None:
        if len(block.labels) != 1 or not isinstance(block.value.content, Group):
            problem = 'write this block as route "<name>" { ... }'
        elif not _ROUTE_NAME.fullmatch(name := block.labels[0]):
            problem = "a route's name has at most 40 letters, digits, _ and -"
        elif name in taken:
            problem = f'there is already a route "{name}"' + ", the top-level target" * (name == DEFAULT_ROUTE)
        else:
            return name
        self._problems.error(block.at, problem)
        return None

    def _route(self, name: str, block: Entry, shared: list[Used], retry: RetrySettings) -> tuple[Route, list[Used]]:
        group = block.value.content
        assert isinstance(group, Group)
        transform, use = self._block(group, "transform"), self._use(self._block(group, "target"))
        for entry in transform.take("worker_pool"):
            self._problems.error(
                entry.at, "all routes share their workers, so set worker_pool in the top-level transform"
            )
        for entry in [entry for other in CONNECTORS for entry in group.take(other)]:
            self._problems.error(entry.at, f"all routes share one {entry.name}, so move this block to the top level")
        own = self._steps(transform, shared, name)
        self._decoder.settings(NoSettings, Value(transform, block.at), ["use"])
        settings = self._decoder.settings(RouteSettings, block.value, ["transform", "target"])
        if not use:
            self._problems.error(block.at, f'the route "{name}" needs a block target {{ use "<name>" {{ ... }} }}')
        target: Any = use and self._plugin("target", use, "target")
        way = [*shared, *own]
        retry, buffer = (settings and settings.retry) or retry, settings.buffer if settings else None
        self._check.own_folder(buffer, group)
        return Route(name, [used.step for used in own], target, len(way) + 1, retry, _digest(way), buffer), way

    def _add_failed_events(
        self, block: Entry, ways: dict[str, tuple[Route, list[Used]]], shared: list[Used], retry: RetrySettings
    ) -> None:
        group = block.value.content
        if block.labels or not isinstance(group, Group) or not (uses := group.take("use")):
            self._problems.error(block.at, 'write this block as failed_events_target { use "<name>" { ... } }')
            return
        if FAILED_EVENTS_ROUTE in ways:
            self._problems.error(block.at, f'this block is the route "{FAILED_EVENTS_ROUTE}", so rename the other')
        masking = [route.name for route, way in ways.values() if _guards_privacy(way[len(shared) :])]
        if masking and not group.named("transform"):
            self._problems.error(block.at, _NEEDS_TRANSFORM.format(masking[0]))
        group.entries.append(replace(block, name="target", value=Value(Group(uses), block.at)))
        route, way = self._route(FAILED_EVENTS_ROUTE, block, shared, retry)
        ways[route.name] = replace(route, takes_failed_events=True), way
        steps = [used.step.transform for used in shared]
        enriching = [step for step in steps if isinstance(step, EnrichingTransform)]
        if not enriching and all(steps):
            self._problems.error(block.at, 'failed events come from a step use "enrich" in the top-level transform')
        on_the_way = [step.transform for _, step in way if step.transform]
        fields = [(step.followed_fields, step.suppressing_fields) for step in on_the_way]
        for step in enriching:
            step.make_failed_events(on_the_way, with_values=(with_values := not (masking or _guards_privacy(way))))
            own, guessed = self._fingerprints[step]
            self._fingerprints[step] = Fingerprint(f"{own} {with_values} {list(filter(any, fields))}", guessed)

    def _steps(self, block: Group, before: list[Used], route: str | None) -> list[Used]:
        way = before.copy()
        for use in block.take("use"):
            transform, earlier = self._plugin("transform", use), _digest(way)
            digest = digest_with(earlier, use, transform and transform.settings)
            way.append(Used(use, Step("".join(use.labels), transform, len(way) + 1, route, earlier, digest)))
        return way[len(before) :]

    def _statsd(self, top: Group) -> StatsdSettings | None:
        groups = [entry.value.content for entry in top.named("stats_receiver")]
        use = self._decoder.only([use for group in groups if isinstance(group, Group) for use in group.take("use")])
        if use and use.labels != ("statsd",):
            self._problems.error(use.at, 'the only stats receiver is use "statsd" { ... }')
            return None
        return self._decoder.settings(StatsdSettings, use.value) if use else None

    def _block(self, top: Group, name: str) -> Group:
        entry = self._decoder.only(top.take(name))
        if entry and isinstance(entry.value.content, Group) and not entry.labels:
            return entry.value.content
        if entry:
            self._problems.error(entry.at, f'write this block as {name} {{ use "<name>" {{ ... }} }}')
        return Group()

    def _use(self, block: Group) -> Entry | None:
        use = self._decoder.only(block.take("use"))
        self._decoder.settings(NoSettings, Value(block, NOWHERE), ["use"])
        return use

    def _failure_target(self, use: Entry | None, source: Source[Any] | None, masking: list[Entry]) -> Any:
        if not use and masking:
            if source and not isinstance(source, LocalSource):
                self._problems.error(masking[0].at, _NEEDS_FAILURE_TARGET)
            use = default_use("file", path=DEFAULT_FAILURE_FILE)
        use = use or default_use("stdout")
        target = self._plugin("target", use, "failure target")
        if target and target.limits.max_message_bytes < SMALLEST_RECORD_LIMIT:
            self._problems.error(
                use.at, f"a failure target needs a max_message_bytes of at least {SMALLEST_RECORD_LIMIT}"
            )
        return target

    def _plugin(self, kind: Kind, use: Entry, *arguments: Any) -> Any:
        if len(use.labels) != 1:
            self._problems.error(use.at, 'write this block as use "<name>" { ... }')
            return None
        # Importing a plugin or a script runs somebody's code, which nothing can interrupt for certain.
        late = (
            f'the {kind} "{use.labels[0]}" was not built in {self._start_seconds} s; see engine.start_timeout_seconds'
        )
        with exit_after(self._start_seconds, self._problems.line(use.at, late)), recording_inputs() as inputs:
            plugin = self._built(kind, use, *arguments)
        self._check.uses[plugin], self._fingerprints[plugin] = use, fingerprint_of(use, inputs)
        return plugin

    def _built(self, kind: Kind, use: Entry, *arguments: Any) -> Any:
        try:
            plugin_class = load_plugin(kind, use.labels[0])
        except LookupError as error:
            self._problems.error(use.at, str(error))
            return None
        settings = self._decoder.settings(plugin_class.settings_class, use.value)
        try:
            return settings and plugin_class(settings, *arguments)
        except ConfigError as error:
            # A compiler may quote a program, into which a secret was interpolated.
            self._decoder.report(ConfigError(hide_variables(str(error), self._variables), *error.path), use.value)
            return None


def _masking(way: list[Used]) -> list[Entry]:
    return [use for use, step in way if step.transform and step.transform.masks_personal_data]


def _guards_privacy(way: list[Used]) -> bool:
    return bool(_masking(way)) or any(step.transform and step.transform.suppressing_fields for _, step in way)


def _digest(way: list[Used]) -> str:
    return way[-1].step.digest_after if way else ""
