"""Rewrites the spellings of Snowbridge 2 to 4 into those of version 5, before anything is decoded."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal

import msgspec

from snowbridge_py.config.conversions import to_int
from snowbridge_py.config.nodes import Broken, Entry, Group, HclError, Value
from snowbridge_py.config.problems import Problems

# Variables that configured Snowbridge 2. Ignoring them would run another pipeline than the user expects.
SETTINGS_IN_VARIABLES = ("SOURCE_NAME", "TARGET_NAME", "TRANSFORM_CONFIG_B64")

_TARGET_BLOCKS = ("target", "filter_target", "failure_target")


@dataclass(frozen=True)
class _Move:
    """Paths are joined by dots. `convert` gives None for a value that counts as not set."""

    old: str
    new: str
    convert: Callable[[Value], Value | None] = lambda value: value
    new_wins: bool = False  # otherwise, setting both is an error
    also_sets: str = ""


def _unless_zero(value: Value) -> Value | None:
    return value if to_int(value) else None


def _seconds_as_millis(value: Value) -> Value | None:
    return _unless_zero(replace(value, content=Decimal(to_int(value) * 1000)))


def _size(old: str, new: str, convert: Callable[[Value], Value | None] = lambda value: value) -> _Move:
    return _Move(old, f"batching.{new}", convert, also_sets="batching.allow_larger_messages")


_TOP_LEVEL = [_Move("licence", "license"), _Move("failure_target.format", "failure_parser.format")]
_TARGETS = {
    "http": [
        _Move("request_timeout_in_seconds", "request_timeout_in_millis", _seconds_as_millis, new_wins=True),
        _Move("byte_limit", "batching.max_message_bytes", also_sets="raw_body"),  # only version 2 has it
        _Move("request_max_messages", "batching.max_batch_messages"),
        _Move("request_byte_limit", "batching.max_batch_bytes"),
        _Move("message_byte_limit", "batching.max_message_bytes"),
    ],
    "kinesis": [_Move("request_max_messages", "batching.max_batch_messages")],
    "eventhub": [
        _Move("chunk_message_limit", "batching.max_batch_messages"),
        _size("message_byte_limit", "max_message_bytes"),
        _size("chunk_byte_limit", "max_batch_bytes"),
        _size("batch_byte_limit", "max_batch_bytes"),
    ],
    "kafka": [
        _size("byte_limit", "max_message_bytes"),
        _size("flush_bytes", "max_batch_bytes", _unless_zero),
        _Move("flush_messages", "batching.max_batch_messages", _unless_zero),
        _Move("flush_frequency", "batching.flush_period_millis", _unless_zero),
    ],
}
# Step options of Snowbridge 1, and what to write instead.
_WITHDRAWN_STEP_OPTIONS = {
    "source_b64": 'write "script_path" or "script"',
    "disable_source_maps": "remove it",
    "regex_timeout": "remove it, since patterns now run in linear time",
}


def modernise(top: Group, problems: Problems) -> None:
    for move in _TOP_LEVEL:
        _move(top, move, problems)
    _concurrent_writes(top, problems)
    for group in [top, *_groups(top, ["route"])]:
        _steps_and_targets(group, problems)


def _steps_and_targets(top: Group, problems: Problems) -> None:
    _merge_transforms(top, problems)
    for name, advice in _WITHDRAWN_STEP_OPTIONS.items():
        for entry in _take(top, f"transform.use.{name}"):
            problems.error(entry.at, f'"{name}" is an option of Snowbridge 1; {advice}')
    for name, options in [use for block in _TARGET_BLOCKS for use in _uses(top, block)]:
        if name == "http":
            _http(options, problems)
        if name == "eventhub":
            _keep_smaller(options, "chunk_byte_limit", "batch_byte_limit")
        for move in _TARGETS.get(name, []):
            _move(options, move, problems)


def _groups(group: Group, path: list[str]) -> list[Group]:
    found = [group]
    for name in path:
        found = [e.value.content for g in found for e in g.named(name) if isinstance(e.value.content, Group)]
    return found


def _uses(top: Group, block: str) -> list[tuple[str, Group]]:
    uses = [use for group in _groups(top, [block]) for use in group.named("use")]
    return [(use.labels[0], use.value.content) for use in uses if use.labels and isinstance(use.value.content, Group)]


def _take(group: Group, path: str) -> list[Entry]:
    *parents, name = path.split(".")
    return [entry for parent in _groups(group, parents) for entry in parent.take(name)]


def _put(group: Group, path: str, entry: Entry) -> bool:
    """False if it is already set."""
    *parents, name = path.split(".")
    for parent in parents:
        if not _groups(group, [parent]):
            group.entries.append(Entry(parent, entry.at, Value(Group(), entry.at)))
        group = _groups(group, [parent])[0]
    if free := not group.named(name):
        group.entries.append(replace(entry, name=name))
    return free


def _notice(entry: Entry, new: str, problems: Problems) -> None:
    problems.warn(entry.at, f'"{entry.name}" is an older spelling of {new}')


def _move(group: Group, move: _Move, problems: Problems) -> None:
    for entry in _take(group, move.old):
        _notice(entry, move.new, problems)
        try:
            value = entry.value if isinstance(entry.value.content, Broken) else move.convert(entry.value)
        except HclError as error:
            problems.error(error.at, f"{entry.name}: {error}")
            continue
        if value and not _put(group, move.new, replace(entry, value=value)) and not move.new_wins:
            problems.error(entry.at, f'"{entry.name}" is an older spelling of {move.new}, which is already set')
        if value and move.also_sets:
            _put(group, move.also_sets, replace(entry, value=Value(True, entry.at)))


def _merge_transforms(top: Group, problems: Problems) -> None:
    blocks = [entry for entry in top.named("transform") if isinstance(entry.value.content, Group) and not entry.labels]
    if len(blocks) > 1:
        problems.warn(blocks[1].at, "several transform blocks are an older spelling of one with several use blocks")
        groups = [block.value.content for block in blocks if isinstance(block.value.content, Group)]
        groups[0].entries = [entry for group in groups for entry in group.entries]
        top.entries = [entry for entry in top.entries if entry not in blocks[1:]]


def _keep_smaller(options: Group, *names: str) -> None:
    entries = [entry for name in names for entry in options.named(name)]
    if [entry.name for entry in entries] == list(names):
        with contextlib.suppress(HclError):  # it is reported when the option is moved
            options.take(max(entries, key=lambda entry: to_int(entry.value)).name)


def _concurrent_writes(top: Group, problems: Problems) -> None:
    for name, options in _uses(top, "source"):
        if name == "pubsub":
            _move(options, _Move("concurrent_writes", "streaming_pull_goroutines", new_wins=True), problems)
    for entry in _take(top, "source.use.concurrent_writes"):
        _notice(entry, "the target's batching.max_concurrent_batches", problems)
        for name, options in [use for group in [top, *_groups(top, ["route"])] for use in _uses(group, "target")]:
            if name not in ("stdout", "file"):  # lines must stay in order
                _put(options, "batching.max_concurrent_batches", entry)


def _http(options: Group, problems: Problems) -> None:
    for entry in options.take("headers"):
        if isinstance(text := entry.value.content, str):
            problems.warn(entry.at, '"headers" as JSON text is an older spelling of headers = { ... }')
            entry = replace(entry, value=replace(entry.value, content=_json_headers(text, entry, problems)))
        options.entries.append(entry)
    if options.named("request_timeout_in_seconds"):  # beside it, 0 meant "not set" and not "no limit"
        millis = options.take("request_timeout_in_millis")
        options.entries += [entry for entry in millis if entry.value.content not in (0, "0")]
    for rules in _groups(options, ["response_rules"]):
        older = [*rules.take("invalid"), *rules.take("setup")]  # in this order, whatever the file's
        if older and rules.named("rule"):
            problems.error(older[0].at, f'"{older[0].name}" is an older spelling of rule, which is already set')
        for entry in older:
            _notice(entry, f'rule {{ type = "{entry.name}" }}', problems)
            if isinstance(entry.value.content, Group):
                entry.value.content.entries.append(Entry("type", entry.at, Value(entry.name, entry.at)))
            rules.entries.append(replace(entry, name="rule"))


def _json_headers(text: str, entry: Entry, problems: Problems) -> Group | Broken:
    try:
        headers = msgspec.json.decode(text or "{}", type=dict[str, str])
    except msgspec.DecodeError:
        problems.error(entry.at, "headers: expected a map, or the JSON text of an object of strings")
        return Broken()
    return Group([Entry(name, entry.at, Value(value, entry.at)) for name, value in headers.items()])
