"""For commands that use only part of a config, and must not need the variables of the rest."""

from collections.abc import Collection
from dataclasses import replace

from snowbridge_py.config.nodes import Broken, Entry, Group, Position, Value, default_use
from snowbridge_py.config.problems import Problems

_NEVER_SHOWN = ("cert_file", "key_file", "ca_file", "skip_verify_tls")
_SHAPE_A_TABLE = ("format", "schemas_path", "resolver_path", "skip_schemas")
_END = Position(2**31, 0)
_UNSET_URL = "https://the-variable-is-not-set.invalid/"


def set_aside(top: Group, names: Collection[str], problems: Problems, *, with_preview: bool) -> None:
    """Take those blocks out, and forget the mistakes inside them. A route's target and buffer follow the top level's.

    `with_preview`, an `http` or `archive` target stays, with stand-ins for what is not set.
    """
    _set_aside(top, _END, names, problems, with_preview)


def _set_aside(group: Group, end: Position, names: Collection[str], problems: Problems, with_preview: bool) -> None:
    kept = []
    for entry, its_end in zip(group.entries, [*(entry.at for entry in group.entries[1:]), end], strict=False):
        if entry.name == "route" and isinstance(entry.value.content, Group):
            _set_aside(entry.value.content, its_end, {"target", "buffer"} & set(names), problems, with_preview)
        if entry.name == "failed_events_target" and isinstance(inner := entry.value.content, Group):
            _set_aside(
                inner,
                its_end,
                {"use" if one == "target" else one for one in {"target", "buffer"} & set(names)},
                problems,
                False,
            )
        if entry.name not in names:
            kept.append(entry)
            continue
        problems.errors -= {(at, text) for at, text in problems.errors if entry.at <= at < its_end}
        uses = entry.value.content.named("use") if isinstance(entry.value.content, Group) else []
        if entry.name == "target" and with_preview and [use.labels for use in uses] == [("http",)]:
            kept.append(_mended(entry, entry))
        elif entry.name == "target" and with_preview and [use.labels for use in uses] == [("archive",)]:
            kept.append(replace(entry, value=Value(Group([_without_store(uses[0])]), entry.at)))
        elif entry.name == "use":
            kept.append(default_use("silent"))
        elif entry.name == "target" and uses:
            kept.append(replace(entry, value=Value(Group([default_use("silent")]), entry.at)))
    group.entries = kept


def _without_store(use: Entry) -> Entry:
    """An archive can say which events would not fit its table, wherever that is."""
    given = use.value.content.entries if isinstance(use.value.content, Group) else []
    options = {"url": "unused"} | ({"format": "parquet"} if any(one.name == "iceberg" for one in given) else {})
    local = default_use("archive", **options)
    assert isinstance(local.value.content, Group)
    local.value.content.entries += [one for one in given if one.name in _SHAPE_A_TABLE and one.name not in options]
    return local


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
