"""From a config file to plugins that are built and checked, but not yet open."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from snowbridge_py.config.builder import CONNECTORS, Builder
from snowbridge_py.config.model import Config
from snowbridge_py.config.nodes import NOWHERE, Group
from snowbridge_py.config.older_spellings import SETTINGS_IN_VARIABLES, modernise
from snowbridge_py.config.partial import set_aside
from snowbridge_py.config.problems import InvalidConfigError, Problems
from snowbridge_py.support.inputs import recording_inputs
from snowbridge_py.support.settings import read_text_file

MAX_CONFIG_CHARACTERS = 1_000_000
MONITORS = ("stats_receiver", "sentry", "monitoring", "metrics", "tap")
ALL_BUT_STEPS = (*CONNECTORS, *MONITORS, "buffer", "license", "licence")

_SHORTEST_SECRET = 6


def load_config(
    path: str | None,
    environment: Mapping[str, str],
    *,
    ignoring: Collection[str] = (),
    with_preview: bool = False,
    asks_registries: bool = False,
) -> Config:
    """Raises InvalidConfigError, which lists every mistake.

    The blocks in `ignoring` count as absent. `with_preview`, what `try` needs of a target stays.
    Nothing is contacted, unless `asks_registries` for the schemas against which masking paths are checked.
    """
    with recording_inputs() as inputs:
        top, problems, text = read_file(path, environment)
        for variable in SETTINGS_IN_VARIABLES:
            if environment.get(variable) and (not text.strip() or variable == "TRANSFORM_CONFIG_B64"):
                problems.error(
                    NOWHERE, f"{variable} is a Snowbridge 2 setting that is not read; put it in a config file"
                )
        set_aside(top, ignoring, problems, with_preview=with_preview)
        modernise(top, problems)
        names = re.findall(r'\benv[.(\["]+([\w-]+)', text)
        used = {name: environment[name] for name in names if len(environment.get(name, "")) >= _SHORTEST_SECRET}
        builder = Builder(problems, used, asks_registries=asks_registries, is_whole=not ignoring)
        return replace(builder.config(top), files=inputs.stamps, stamp=inputs.contents[0] if path else "")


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
