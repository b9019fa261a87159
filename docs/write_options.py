"""Prints docs/options.md from the settings classes. Run it with `make docs`."""

import dataclasses
import inspect
import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from snowbridge_py.config.decode import is_required, is_settings, options_of
from snowbridge_py.config.monitoring import StatsdSettings
from snowbridge_py.config.registry import load_plugin, plugin_names
from snowbridge_py.config.top_level import ChainSettings, TopLevel
from snowbridge_py.plugin.batching import Batching, TargetSettings

INTRODUCTION = """\
# Options

<!-- Written by `make docs` from the settings classes. -->

`a.b` is the option `b` in the block `a`. `<key>` is any key of a map.
[Configuration](configuration.md) has the syntax."""


_SHARED_BY_TARGETS = options_of(TargetSettings)["max_requests_per_second"][1]


def type_name(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return ", ".join(f'`"{choice}"`' for choice in get_args(kind))
    if get_origin(kind) is list:
        return "repeated block" if is_settings(get_args(kind)[0]) else f"list of {type_name(get_args(kind)[0])}"
    if get_origin(kind) is dict:
        return "map"
    return "block" if is_settings(kind) else {int: "int", bool: "bool"}.get(kind, "string")


def default_text(field: dataclasses.Field[Any]) -> str:
    if is_required(field):
        return "required"
    if field.default in (dataclasses.MISSING, None):
        return ""
    return f"`{json.dumps(field.default, default=str)}`"


def rows(settings_class: type, prefix: str = "") -> Iterator[str]:
    for name, (kind, field) in options_of(settings_class).items():
        if kind is Batching or field is _SHARED_BY_TARGETS:
            continue
        info = field.metadata["info"]
        bounds = [
            f"{word} {limit}" for word, limit in (("from", info.minimum), ("to", info.maximum)) if limit is not None
        ]
        described = " ".join([type_name(kind), *bounds, *(["(secret)"] if info.secret else [])])
        yield f"| `{prefix}{name}` | {described} | {default_text(field)} | {info.doc} |"
        inner = (get_args(kind) or [kind])[-1]
        if is_settings(inner):
            yield from rows(inner, f"{prefix}{name}.<key>." if get_origin(kind) is dict else f"{prefix}{name}.")


def table(settings_class: type) -> str:
    body = list(rows(settings_class))
    return "\n".join(["| option | type | default | meaning |", "| --- | --- | --- | --- |", *body]) if body else ""


def sections() -> Iterator[str]:
    yield from [
        INTRODUCTION,
        "## Top level",
        table(TopLevel),
        "In `transform`, beside its steps:",
        table(ChainSettings),
        "A [`route`](routes.md) takes `transform`, `target`, and `retry` and `buffer` blocks of its own. "
        "[`failed_events_target`](enrich.md#failed-events) takes the same, with a `use` in place of `target`.",
        'In `stats_receiver`, in `use "statsd"`:',
        table(StatsdSettings),
    ]
    for kind in ("source", "transform", "target"):
        yield f"## {kind.title()}s"
        if kind == "target":
            yield f"Every target takes `max_requests_per_second`. {_SHARED_BY_TARGETS.metadata['info'].doc}"
            yield from ["Every target also takes a `batching` block:", table(Batching)]
        for name in plugin_names(kind):
            plugin = load_plugin(kind, name)
            yield from [f"### `{name}` {kind}", inspect.cleandoc(plugin.__doc__), table(plugin.settings_class)]
            if issubclass(plugin.settings_class, TargetSettings):
                limits = dataclasses.asdict(plugin.settings_class.default_limits)
                yield "Batching defaults: " + ", ".join(f"`{key} = {value}`" for key, value in limits.items()) + "."


if __name__ == "__main__":
    print("\n\n".join(filter(None, sections())))
