"""A config in which every message would fail is refused at the start."""

import dataclasses

import pytest

from snowbridge_py.config.decode import is_settings, options_of
from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.config.registry import load_plugin, plugin_names
from snowbridge_py.plan.loading import load_config
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl, route, step
from tests.support.payloads import EXAMPLE_SCHEMAS

PARQUET = block("target", "archive", hcl(url="lake", format="parquet", schemas_path=EXAMPLE_SCHEMAS))
HTTP = block("target", "http", hcl(url="https://sink.invalid"))
COLLECTOR = block("source", "collector", hcl(url="127.0.0.1:1"))
JQ, TO_JSON = step("jq", jq_command=".", snowplow_mode=True), step("spEnrichedToJson")
ENRICH, SCRIPT = step("enrich", schemas_path=EXAMPLE_SCHEMAS), step("js", script="const main = (input) => input")
NEVER_NULL = ["collector_tstamp", "event_id", "v_collector", "v_etl"]
REDACTING = step("opensnowcat", filters={"transform": {"fields": {"collector_tstamp": {"strategy": "redact"}}}})


@pytest.fixture
def mistakes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def mistakes(text):
        (tmp_path / "config.hcl").write_text(text + FAILURE_FILE)
        try:
            load_config("config.hcl", {})
        except InvalidConfigError as error:
            return str(error)
        return ""

    return mistakes


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (chain(JQ) + PARQUET, 'this takes an event in TSV, but "jq" before it gives JSON'),
        (chain(JQ, step("jqFilter", jq_command="true")) + PARQUET, '"jq" before it gives JSON'),
        (chain(TO_JSON) + route("lake", PARQUET), '"spEnrichedToJson" before it gives an event as JSON'),
        (chain(step("base64Encode")) + PARQUET, "gives base64"),
        (chain(step("keep", fields=NEVER_NULL[1:])) + PARQUET, "this needs collector_tstamp, which an earlier step"),
        (chain(REDACTING) + PARQUET, "this needs collector_tstamp"),
        (chain(step("keep", fields=["app_id"]), step("spEnrichedSetPk", atomic_field="user_id")), "needs user_id"),
        (chain(JQ, step("keep", fields=["app_id"])), '"jq" before it gives JSON'),
        (chain(ENRICH) + HTTP, '"enrich" before it gives an event in TSV'),
        (COLLECTOR + chain(TO_JSON), '"collector" before it gives a collector payload'),
        (chain(step("keep", fields=["contexts"]), step("suppress", fields=["com.a.b.c"], list="x")), "never match"),
        (chain(ENRICH, ENRICH), "this takes a collector payload"),
    ],
)
def test_what_could_only_fail_is_refused(mistakes, config, said):
    assert said in mistakes(config)


@pytest.mark.parametrize(
    "config",
    [
        chain(step("keep", fields=NEVER_NULL)) + PARQUET,
        chain(JQ, SCRIPT) + PARQUET,
        chain(step("keep", fields=["app_id"]), SCRIPT) + PARQUET,
        chain(TO_JSON, step("opensnowcat")) + PARQUET,
        chain(TO_JSON, step("keep", fields=["app_id"])) + HTTP,
        COLLECTOR + chain(step("base64Encode"), step("base64Decode"), ENRICH) + DATA_ONLY,
        route("api", HTTP, JQ) + route("lake", PARQUET),
    ],
)
def test_what_may_work_is_taken(mistakes, config):
    assert mistakes(config) == ""


def test_no_internal_value_can_be_set_as_an_option(mistakes):
    def names(settings_class):
        for name, (kind, _) in options_of(settings_class).items():
            yield name
            if is_settings(kind) and dataclasses.fields(kind):
                yield from names(kind)

    plugins = [load_plugin(kind, name) for kind in ("source", "transform", "target") for name in plugin_names(kind)]
    assert [name for plugin in plugins for name in names(plugin.settings_class) if name.startswith("_")] == []
    said = mistakes(chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS, _tells_raw_events=True)))
    assert 'unknown option "_tells_raw_events"' in said
