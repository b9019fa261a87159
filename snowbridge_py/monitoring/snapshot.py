"""The daemon's state at one moment, as plain data without any message content.

A merge adds up numbers and keeps the first text. A field that needs another rule names it with `Annotated`.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeVar, get_args

from msgspec import Struct, field, structs

from snowbridge_py.plugin.outcomes import RetryClass
from snowbridge_py.snowplow.causes import Cause
from snowbridge_py.support.request_counts import SECONDS_BUCKETS, RequestCounts

if TYPE_CHECKING:
    from snowbridge_py.plan.model import Step

_Struct = TypeVar("_Struct", bound=Struct)

# The states are listed from the worst to the best, and several pipelines report the worst of theirs.
State = Literal["stopping", "stuck", "starting", "flowing", "idle"]
BIN_SECONDS, BINS = 10, 360


class Verdict(NamedTuple):
    state: State
    reason: str = ""

    @property
    def is_ready(self) -> bool:
        return self.state in ("idle", "flowing")


class Stamped(NamedTuple):
    """A text with its time, so that the greatest of several is the latest."""

    at: float = 0
    text: str = ""


def merged(kind: type[_Struct], parts: Sequence[_Struct]) -> _Struct:
    """Merge one or more parts into a new value. Fields that only a subclass of `kind` has are left out."""
    values = {}
    for name, rule in _rules_of(kind).items():
        values[name] = _merged_values([getattr(part, name) for part in parts], rule)
    return kind(**values)


@cache
def _rules_of(kind: type[Struct]) -> dict[str, Callable[[list[Any]], Any]]:
    return {one.name: getattr(one.type, "__metadata__", [sum])[0] for one in structs.fields(kind)}


def _merged_values(values: list[Any], rule: Callable[[list[Any]], Any]) -> Any:
    match values[0]:
        case Struct() as first:
            return merged(type(first), values)
        case dict():
            keys = dict.fromkeys(key for value in values for key in value)
            return {key: _merged_values([value[key] for value in values if key in value], rule) for key in keys}
        case list():
            return [rule(list(column)) for column in zip(*values, strict=True)]
        case str() | None:
            return next(filter(None, values), values[0])
    return rule(values)


def _worst(verdicts: list[Verdict]) -> Verdict:
    state = min((one.state for one in verdicts), key=get_args(State).index)
    reasons = dict.fromkeys(one.reason for one in verdicts if one.state == state and one.reason)
    return Verdict(state, "; ".join(reasons))


class WriteCounts(Struct, kw_only=True):
    attempts: int = 0
    accepted: int = 0
    accepted_bytes: int = 0
    failed: int = 0  # A message counts again for each attempt in which it fails.
    records: int = 0  # A route counts the failure records that its steps and its target have caused.
    retries: dict[str, int] = field(default_factory=lambda: dict.fromkeys(get_args(RetryClass), 0))
    changed_values: dict[str, dict[str, int]] = {}  # The keys are what was done to a value, and then its field.
    seconds: float = 0
    by_bucket: list[int] = field(default_factory=lambda: [0] * (len(SECONDS_BUCKETS) + 1))


class CauseCount(Struct):
    cause: Cause
    count: int = 0
    # The two times are seconds since 1970.
    first_at: Annotated[float, min] = 0
    last_at: Annotated[float, max] = 0
    is_current: Annotated[bool, any] = False  # Only a wait can be current, which means that its target still waits.


class StepSnapshot(Struct):
    route: str | None
    number: Annotated[int, max]
    name: str
    seconds: float
    outcomes: dict[str, int]
    rule_matches: dict[str, int]


def step_key(step: "Step") -> str:
    return f"{step.route or ''}/{step.number}/{step.name}"


class Series(Struct):
    """A total, and its gain in each bin of the last hour. The bins end with the latest, and `newest` came after it."""

    total: int
    per_second: float
    bins: list[int]
    newest: int


class Pending(Struct):
    """What waits for a target, in memory, in open files and in its route's buffer, or what the shared buffer holds."""

    messages: int = 0
    in_open_files: int = 0
    oldest_seconds: Annotated[float, max] = 0
    patience_seconds: Annotated[float, max] = 0
    growth_per_second: float = 0

    @property
    def is_behind(self) -> bool:
        return self.messages > 0 and self.oldest_seconds >= self.patience_seconds


class TargetSnapshot(Struct, kw_only=True):
    name: str
    plugin: str
    # The two times are seconds since 1970, or 0. The two texts are safe to show, and `wait` is why it retries now.
    stored_at: Annotated[float, max]
    refusal: Annotated[Stamped, max]
    wait: str
    is_stuck: Annotated[bool, any]
    keeps_failing: Annotated[bool, any]
    failing_seconds: Annotated[float, max]
    parked: int
    last_write_seconds: Annotated[float, max]
    open_write_seconds: Annotated[float, max]

    @property
    def is_failing(self) -> bool:
        return bool(self.wait or self.keeps_failing or self.failing_seconds)


class RouteSnapshot(Struct):
    writes: WriteCounts
    messages_in_flight: int
    bytes_in_flight: int
    parked: int
    is_stuck: Annotated[bool, any]


class BufferSnapshot(Struct):
    messages: int
    bytes: int
    max_bytes: int
    damaged_rows: int
    oldest_age_seconds: Annotated[float, max]


class Snapshot(Struct):
    verdict: Annotated[Verdict, _worst]
    hung: str | None = None  # `/health` fails with this text.
    read: int = 0
    acknowledged: int = 0
    messages_in_flight: int = 0
    bytes_in_flight: int = 0
    lag_seconds: Annotated[float, max] = 0
    # Every pipeline takes part in each reload, so a sum would count a reload several times.
    reloads: Annotated[dict[str, int], max] = {}
    config_is_stale: Annotated[bool, any] = False
    workers_replaced: int = 0
    worker_bytes: int = 0
    tasks: int = 0
    requests: RequestCounts = field(default_factory=RequestCounts)  # It is empty unless the source is an HTTP server.
    offset_lags: dict[str, dict[int, int]] = {}  # The keys are a topic, and then a partition.
    roles: dict[str, WriteCounts] = {}
    steps: dict[str, StepSnapshot] = {}  # A step's key is made of its route, its number and its name.
    routes: dict[str, RouteSnapshot] = {}
    buffers: dict[str, BufferSnapshot] = {}  # A buffer's key is the name of its route, or AFTER_SOURCE.
    # The keys of these two are the ids of causes. A failure is a message, and a wait is a write that must be repeated.
    failures: dict[str, CauseCount] = {}
    waits: dict[str, CauseCount] = {}
    forgotten_failures: int = 0  # The causes of these failures were quiet for an hour, and have made room for others.
    source: str = ""
    pipelines: int = 0
    has_named_routes: Annotated[bool, any] = False
    started_at: Annotated[float, min] = math.inf
    # A target's key is the name of its route, or its role. The queues have those keys, and may have AFTER_SOURCE.
    targets: dict[str, TargetSnapshot] = {}
    queues: dict[str, Pending] = {}
    at_the_source: Pending = field(default_factory=Pending)  # Only Kafka says what it still holds.
    series: dict[str, Series] = {}
    troubles: Annotated[dict[str, bool], any] = {}  # The keys describe what is stuck, other than a target.
    # The keys are the names of Prometheus's standard process metrics, each of which a system may lack.
    process_usage: dict[str, float] = {}
    process_constants: Annotated[dict[str, float], max] = {}
