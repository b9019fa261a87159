"""One report of the reports of several pipelines."""

from collections.abc import Iterable, Sequence
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from snowbridge_py.monitoring.status import Report, State, Verdict

_WORST_FIRST: list[State] = ["stopping", "stuck", "starting", "flowing", "idle"]
assert set(_WORST_FIRST) == set(get_args(State))
# All others are summed.
_GREATEST = (
    *("info", "reloads", "config_is_stale", "route_stuck", "source_lag_seconds", "buffer_oldest_age_seconds"),
    *("process_start_time_seconds", "process_max_fds"),
)


def merged(reports: Sequence[Report]) -> Report:
    state = min((one.verdict.state for one in reports), key=_WORST_FIRST.index)
    reasons = dict.fromkeys(one.verdict.reason for one in reports if one.verdict.state == state)
    hung = next(filter(None, (one.hung for one in reports)), None)
    metrics = generate_latest(_Merged([one.metrics for one in reports], state))
    return Report(Verdict(state, "; ".join(filter(None, reasons))), hung, metrics)


class _Merged(Collector):
    def __init__(self, texts: Sequence[bytes], state: State) -> None:
        self._texts, self._state = texts, state

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        values: dict[tuple[str, str, tuple[tuple[str, str], ...]], list[float]] = {}
        for family in (one for text in self._texts for one in text_string_to_metric_families(text.decode())):
            families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            for sample in family.samples:
                values.setdefault((family.name, sample.name, tuple(sample.labels.items())), []).append(sample.value)
        for (family_name, name, labels), found in values.items():
            short_name = family_name.removeprefix("snowbridge_")
            value = max(found) if short_name in _GREATEST else sum(found)
            value = labels == (("state", self._state),) if short_name == "state" else value
            families[family_name].add_sample(name, dict(labels), value)
        return families.values()
