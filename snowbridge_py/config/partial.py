"""For commands that use only part of a config, and must not need the variables of the rest."""

from collections.abc import Collection
from dataclasses import replace

from snowbridge_py.config.nodes import Broken, Entry, Group, Position, Value
from snowbridge_py.config.problems import Problems

_NEVER_SHOWN = ("cert_file", "key_file", "ca_file", "skip_verify_tls")
_UNSET_URL = "https://the-variable-is-not-set.invalid/"


def set_aside(top: Group, names: Collection[str], problems: Problems) -> list[Entry]:
    """Take those blocks out, and forget the mistakes inside them."""
    ends = [entry.at for entry in top.entries[1:]] + [Position(2**31, 0)]
    for entry, end in zip(top.entries, ends, strict=False):
        if entry.name in names:
            problems.errors -= {(at, text) for at, text in problems.errors if entry.at <= at < end}
    return [entry for name in names for entry in top.take(name)]


def previewable_target(blocks: list[Entry]) -> list[Entry]:
    """The `target` block, if it is for HTTP, with stand-ins for what is not set."""
    for block in blocks:
        uses = block.value.content.named("use") if isinstance(block.value.content, Group) else []
        if block.name == "target" and [use.labels for use in uses] == [("http",)]:
            return [_mended(block, block)]
    return []


def _mended(entry: Entry, parent: Entry) -> Entry:
    if isinstance(group := entry.value.content, Group):
        kept = [one for one in group.entries if one.name not in _NEVER_SHOWN and _can_stay(one, entry)]
        return replace(entry, value=replace(entry.value, content=Group([_mended(one, entry) for one in kept])))
    return replace(entry, value=Value(_stand_in(entry, parent), entry.at)) if _is_unset(entry) else entry


def _can_stay(entry: Entry, parent: Entry) -> bool:
    return not _is_unset(entry) or _stand_in(entry, parent) is not None


def _is_unset(entry: Entry) -> bool:
    return isinstance(entry.value.content, Broken) or bool(entry.value.unset)


def _stand_in(entry: Entry, parent: Entry) -> str | None:
    """Without one, the option keeps its default."""
    if parent.name != "headers" and entry.name.endswith("url"):
        return _UNSET_URL
    return "unset" if parent.name == "headers" or "auth" in entry.name else None
