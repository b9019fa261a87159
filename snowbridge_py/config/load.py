"""From a config file to plugins that are built and checked, but not yet open."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from snowbridge_py.config.decode import Decoder
from snowbridge_py.config.monitoring import StatsdSettings
from snowbridge_py.config.nodes import NOWHERE, Entry, Group, Value
from snowbridge_py.config.older_spellings import SETTINGS_IN_VARIABLES, modernise
from snowbridge_py.config.partial import previewable_target, set_aside
from snowbridge_py.config.problems import InvalidConfigError, Problems
from snowbridge_py.config.registry import Kind, load_plugin
from snowbridge_py.config.top_level import ChainSettings, TopLevel
from snowbridge_py.plugin import ConfigError, NoSettings, Role, Source, Target, Transform
from snowbridge_py.snowplow.failure_records import SMALLEST_RECORD_LIMIT
from snowbridge_py.support.settings import read_text_file

MAX_CONFIG_CHARACTERS = 1_000_000
DEFAULT_FAILURE_FILE = "failed-events.jsonl"

CONNECTORS = ("source", "target", "filter_target", "failure_target")
MONITORS = ("stats_receiver", "sentry", "monitoring", "metrics")

_SHORTEST_SECRET = 6
_PLUGIN_BLOCKS = (*CONNECTORS, "transform")
_NEEDS_FAILURE_TARGET = (
    "this step may mask personal data, and a failure record holds the message unmasked, so it cannot go to stdout by "
    'default. Name a place for it, such as: failure_target { use "file" { path = "failed-events.jsonl" } }'
)


@dataclass(frozen=True)
class Step:
    name: str
    transform: Transform[Any]


@dataclass(frozen=True)
class Config:
    settings: TopLevel
    source: Source[Any]
    steps: list[Step]
    worker_pool: int
    target: Target[Any]
    filter_target: Target[Any]
    failure_target: Target[Any]
    statsd: StatsdSettings | None
    warnings: list[str]
    variables: Mapping[str, str] = field(repr=False)

    def hide_variables(self, text: str) -> str:
        """With the names of the config's variables in place of their values, which may be secret."""
        return _hide(text, self.variables)


def load_config(
    path: str | None, environment: Mapping[str, str], *, ignoring: Collection[str] = (), with_preview: bool = False
) -> Config:
    """Raises InvalidConfigError, which lists every mistake.

    The blocks in `ignoring` count as absent. `with_preview`, an `http` target stays, though its variables are unset.
    """
    top, problems, text = read_file(path, environment)
    for variable in SETTINGS_IN_VARIABLES:
        if environment.get(variable) and (not text.strip() or variable == "TRANSFORM_CONFIG_B64"):
            problems.error(NOWHERE, f"{variable} is a Snowbridge 2 setting that is not read; put it in a config file")
    ignored = set_aside(top, ignoring, problems)
    if with_preview:
        top.entries += previewable_target(ignored)
    modernise(top, problems)
    names = re.findall(r'\benv[.(\["]+([\w-]+)', text)
    used = {name: environment[name] for name in names if len(environment.get(name, "")) >= _SHORTEST_SECRET}
    return _Builder(problems, used).config(top)


def read_file(path: str | None, environment: Mapping[str, str]) -> tuple[Group, Problems, str]:
    """An HCL file's blocks, its mistakes so far, and its text. Raises InvalidConfigError if it cannot be read."""
    try:
        text = read_text_file(path) if path else ""
    except ValueError as error:
        raise InvalidConfigError(str(error)) from None
    top, problems = Group(), Problems(path or "config")
    if len(text) > MAX_CONFIG_CHARACTERS:
        problems.error(NOWHERE, f"a config may have at most {MAX_CONFIG_CHARACTERS} characters")
    elif text.strip():
        from snowbridge_py.config.evaluate import evaluate_file  # the parser is slow to import

        top = evaluate_file(text, environment, problems)
    return top, problems, text


def _hide(text: str, variables: Mapping[str, str]) -> str:
    for name, value in variables.items():
        text = text.replace(value, f"${{env.{name}}}")
    return text


class _Builder:
    """Its methods return None for a plugin whose mistakes they have reported."""

    def __init__(self, problems: Problems, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._problems = problems
        self._decoder = Decoder(problems)

    def config(self, top: Group) -> Config:
        statsd = self._statsd(top)
        blocks = {name: self._block(top, name) for name in _PLUGIN_BLOCKS}
        settings = self._decoder.settings(TopLevel, Value(top, NOWHERE), _PLUGIN_BLOCKS)

        uses = blocks["transform"].take("use")
        chain = self._decoder.settings(ChainSettings, Value(blocks["transform"], NOWHERE), ["use"])
        steps = [(use, self._plugin("transform", use)) for use in uses]
        for (_, previous), (use, step) in pairwise(steps):
            for error in step.check_after(previous) if step and previous else ():
                self._decoder.report(error, use.value)
        source = self._plugin("source", self._use(blocks["source"]) or _default("stdin"))
        target = self._target(self._use(blocks["target"]) or _default("stdout"), "target")
        filter_target = self._target(self._use(blocks["filter_target"]) or _default("silent"), "filter target")
        masking = [use for use, step in steps if step and step.masks_personal_data]
        failure_target = self._failure_target(self._use(blocks["failure_target"]), source, masking)
        if masking and target:
            self._keep_apart(target, [filter_target, failure_target], masking[0])

        try:
            self._problems.raise_errors()
        except InvalidConfigError as error:
            error.sentry = settings.sentry if settings else None
            raise
        assert settings
        assert chain
        return Config(
            settings,
            source,
            [Step(use.labels[0], step) for use, step in steps],
            chain.worker_pool,
            target,
            filter_target,
            failure_target,
            statsd,
            self._problems.warning_lines(),
            self._variables,
        )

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

    def _target(self, use: Entry, role: Role) -> Any:
        return self._plugin("target", use, role)

    def _failure_target(self, use: Entry | None, source: Source[Any] | None, masking: list[Entry]) -> Any:
        if not use and masking:
            if source and not source.reads_local_input:
                self._problems.error(masking[0].at, _NEEDS_FAILURE_TARGET)
            use = _default("file", path=DEFAULT_FAILURE_FILE)
        use = use or _default("stdout")
        target = self._target(use, "failure target")
        if target and target.limits.max_message_bytes < SMALLEST_RECORD_LIMIT:
            self._problems.error(
                use.at, f"a failure target needs a max_message_bytes of at least {SMALLEST_RECORD_LIMIT}"
            )
        return target

    def _keep_apart(self, target: Target[Any], others: list[Target[Any] | None], masking: Entry) -> None:
        # Sharing stdout is allowed: it takes a block that says so.
        masked = {path.resolve() for path in target.local_files() if path.parent != Path("/dev")}
        for other in filter(None, others):
            if masked & {path.resolve() for path in other.local_files()}:
                text = f"the {other.role} gets unmasked messages, so it cannot share the target's file"
                self._problems.error(masking.at, text)

    def _plugin(self, kind: Kind, use: Entry, *arguments: Any) -> Any:
        if len(use.labels) != 1:
            self._problems.error(use.at, 'write this block as use "<name>" { ... }')
            return None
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
            self._decoder.report(ConfigError(_hide(str(error), self._variables), *error.path), use.value)
            return None


def _default(name: str, **options: str) -> Entry:
    entries = [Entry(option, NOWHERE, Value(text, NOWHERE)) for option, text in options.items()]
    return Entry("use", NOWHERE, Value(Group(entries), NOWHERE), (name,))
