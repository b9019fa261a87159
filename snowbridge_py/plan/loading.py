"""From a config file to a plan that is checked, and to those of its plugins that a command needs."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from snowbridge_py.config.files import read_file
from snowbridge_py.config.nodes import NOWHERE, Entry, Group, Value
from snowbridge_py.config.older_spellings import SETTINGS_IN_VARIABLES, modernise
from snowbridge_py.config.problems import InvalidConfigError, Problems
from snowbridge_py.plan.checks import mistakes_in, surroundings_in
from snowbridge_py.plan.model import Built, Planned
from snowbridge_py.plan.planner import Planner
from snowbridge_py.plugin import ConfigError, Surroundings
from snowbridge_py.support.inputs import recording_inputs

Purpose = Literal["run", "validate", "replay", "test", "try", "dev", "compact", "erase"]

# A daemon with the same config may be running, and its ports, buffers and dashboards are its own.
_THE_DAEMONS_OWN = ("source", "buffer", "stats_receiver", "sentry", "monitoring", "metrics", "tap")
_BESIDE_THE_ROUTES = (*_THE_DAEMONS_OWN, "filter_target", "failure_target", "license")
# A command does without these blocks, so their variables need not be set.
_UNNEEDED: dict[Purpose, tuple[str, ...]] = {
    "replay": _THE_DAEMONS_OWN,
    "test": (*_BESIDE_THE_ROUTES, "target"),
    "try": _BESIDE_THE_ROUTES,
    "dev": (*_THE_DAEMONS_OWN, "license"),
    "compact": (*_THE_DAEMONS_OWN, "transform", "failure_target", "license"),
    "erase": ("source", "stats_receiver", "sentry", "monitoring", "metrics", "license"),
}
_SHORTEST_SECRET = 6


def load_config(
    path: str | None,
    environment: Mapping[str, str],
    purpose: Purpose = "validate",
    running: Mapping[Planned[Any], Any] | None = None,
) -> Built:
    """Raises InvalidConfigError, which lists every mistake. A plugin that is `running` already is not built again.

    Except for `validate`, `dev` and `erase`, registries are asked for the schemas that masking paths must fit.
    """
    with recording_inputs() as inputs:
        top, problems, text = read_file(path, environment)
        for variable in SETTINGS_IN_VARIABLES:
            if environment.get(variable) and (not text.strip() or variable == "TRANSFORM_CONFIG_B64"):
                problem = f"{variable} is a Snowbridge 2 setting that is not read; put it in a config file"
                problems.error(NOWHERE, problem)
        modernise(top, problems)
        _add_version(top, environment.get("SNOWBRIDGE_VERSION", "").strip(), problems)
        names = re.findall(r'\benv[.(\["]+([\w-]+)', text)
        variables = {name: environment[name] for name in names if len(environment.get(name, "")) >= _SHORTEST_SECRET}
        planner = Planner(top, problems, variables, _UNNEEDED.get(purpose, ()), previews=purpose in ("try", "dev"))
        draft, uses = planner.plan(), planner.uses
        for planned, mistake in mistakes_in(draft):
            uses.report(planned, mistake)
        common = Surroundings(
            is_replayed=purpose == "replay",
            is_traced=purpose == "dev",
            is_preview=purpose in ("try", "dev"),
            is_tried=purpose == "try",
            max_packed_payload_bytes=draft.settings.decompression.max_bytes_single_payload,
            asks_registries=purpose not in ("validate", "dev", "erase"),
            snowbridge_version=draft.settings.snowbridge_version,
        )
        surroundings = surroundings_in(draft, common)
        plan = draft.with_plugins(lambda planned: uses.settled(planned, surroundings[planned]))
        plugins = {
            planned: plugin
            for planned in plan.plugins
            if not planned.is_absent and (plugin := (running or {}).get(planned) or uses.built(planned)) is not None
        }
    smallest = plan.settings.record_style.smallest_limit
    if (target := plugins.get(plan.failure_target)) and target.limits.max_message_bytes < smallest:
        problem = f"a failure target needs a max_message_bytes of at least {smallest}"
        uses.report(plan.failure_target, ConfigError(problem))
    if problems.errors:
        raise InvalidConfigError(problems.error_text(), plan.settings.sentry)
    return Built(plan, plugins, problems.warning_lines(), variables, inputs.stamps, inputs.contents[0] if path else "")


def _add_version(top: Group, from_variable: str, problems: Problems) -> None:
    if not from_variable or top.named("snowbridge_version"):
        return
    if from_variable in ("5", "6"):
        top.entries.append(Entry("snowbridge_version", NOWHERE, Value(from_variable, NOWHERE)))
    else:
        problems.error(NOWHERE, "the variable SNOWBRIDGE_VERSION must be 5 or 6")
