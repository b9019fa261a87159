"""Finds plugins by their entry points. One is imported only when a config names it."""

import inspect
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any, Literal

from snowbridge_py.plugin import Plugin, TargetSettings
from snowbridge_py.support.spelling import did_you_mean

Kind = Literal["source", "transform", "target"]

_WITHDRAWN = {("transform", "lua"): 'Snowbridge removed "lua" in version 3; rewrite the step with "js" or "jq"'}


@cache
def _installed(kind: Kind) -> EntryPoints:
    return entry_points(group=f"snowbridge_py.{kind}s")


def plugin_names(kind: Kind) -> list[str]:
    return sorted(_installed(kind).names)


def load_plugin(kind: Kind, name: str) -> type[Plugin[Any]]:
    """Raises LookupError with a line for the user."""
    names = plugin_names(kind)
    if name not in names:
        hint = did_you_mean(name, names) or f"; the choices are {', '.join(names)}"
        raise LookupError(_WITHDRAWN.get((kind, name), f'unknown {kind} "{name}"{hint}'))
    try:
        plugin_class: type[Plugin[Any]] = _installed(kind)[name].load()
    except ImportError as error:
        raise LookupError(f'the {kind} "{name}" cannot be loaded: {error}') from None
    for method in ("describe", "check_in", "arguments"):
        if not inspect.ismethod(getattr(plugin_class, method)):
            raise LookupError(f'the {kind} "{name}" has a member {method}, whose name is kept for a class method')
    if kind == "target" and not issubclass(plugin_class.settings_class, TargetSettings):
        raise LookupError(f'the target "{name}" needs a settings_class that extends TargetSettings')
    return plugin_class
