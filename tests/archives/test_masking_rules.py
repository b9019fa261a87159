"""A masked event still loads, and a rule that would fail every such event is refused."""

import re
from datetime import date

import duckdb
import pytest

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plan.loading import load_config
from snowbridge_py.privacy.pseudonyms import Pseudonyms
from tests.support.command import FAILURE_FILE, block, chain, hcl, step
from tests.support.events import entity, line
from tests.support.payloads import put_schema

SECRET = "0123456789abcdef"
HASH, REDACT, PSEUDONYMIZE = ({"strategy": name} for name in ("hash", "redact", "pseudonymize"))
A_DATE = REDACT | {"redact_value": "1970-01-01"}


def masking(fields):
    return step("opensnowcat", filters={"transform": {"salt": SECRET, "fields": fields}})


def to_parquet(*steps, **options):
    target = block("target", "archive", hcl(url="lake", format="parquet", schemas_path="iglu", **options))
    return chain(*steps) + target + FAILURE_FILE


@pytest.fixture(autouse=True)
def schemas(tmp_path):
    properties = {
        "id": {"type": "integer", "minimum": 0, "maximum": 2**31 - 1},
        "lat": {"type": "number"},
        "lon": {"type": "number"},
        "vip": {"type": "boolean"},
        "born": {"type": "string", "format": "date"},
    }
    for version, zip_type in (("1-0-0", "integer"), ("2-0-0", "string")):
        schema = {"type": "object", "properties": properties | {"zip": {"type": zip_type}}, "required": ["lat"]}
        put_schema(tmp_path / "iglu", "com.acme/user", schema, version)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        (tmp_path / "config.hcl").write_text(text)
        return load_config("config.hcl", {})

    return load


def test_masked_numbers_load(daemon):
    rules = {"id": PSEUDONYMIZE, "lat": REDACT, "lon": {"strategy": "round"}, "vip": REDACT, "born": A_DATE}
    fields = {f"com.acme.user.{name}": rule for name, rule in rules.items()} | {"txn_id": PSEUDONYMIZE}
    data = {"id": 2**31 - 1, "lat": 52.52, "lon": 13.46, "vip": True, "born": "1990-05-06"}
    required = {"collector_tstamp": "2026-01-02 03:04:05", "event_id": "1", "v_collector": "c", "v_etl": "e"}
    event = line(**required, txn_id=str(data["id"]), unstruct_event=entity("com.acme/user", data))
    done = daemon.run(to_parquet(masking(fields)), event)
    assert (done.status, done.failures, "warning" in done.stderr) == (0, [], False)
    query = f"SELECT txn_id, unstruct_event_com_acme_user_1 FROM '{daemon.folder}/lake/**/*.parquet'"
    pseudonym = int(Pseudonyms(SECRET).of(str(data["id"])))
    user = {"id": pseudonym, "lat": None, "lon": 13.5, "vip": None, "born": date(1970, 1, 1), "zip": None}
    assert duckdb.sql(query).fetchall() == [(pseudonym, user | {"_other_keys": None})]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"com.acme.user.id": HASH}, 'must be a 32-bit integer in Parquet. Use strategy = "pseudonymize"'),
        ({"com_acme_user.lat": HASH}, 'must be a number in Parquet. Use strategy = "redact"'),
        ({"com.acme.user.vip": HASH, "com.acme.user": A_DATE}, "must be a boolean"),
        ({"com.acme.user.born": PSEUDONYMIZE}, 'Use strategy = "redact", redact_value = "1970-01-01"'),
        ({"com.acme.user": REDACT}, "com.acme.user.born, which must be a date in Parquet. After it, give that field"),
        ({"se_value": REDACT}, 'Use strategy = "redact", redact_value = ""'),
        ({"collector_tstamp": REDACT}, "needs collector_tstamp"),
    ],
)
def test_a_rule_that_would_fail_every_such_event_is_refused(load, fields, said):
    with pytest.raises(InvalidConfigError, match=re.escape(said)):
        load(to_parquet(masking(fields)))


@pytest.mark.parametrize(
    "config",
    [
        to_parquet(masking({"com.acme.user": REDACT, "com.acme.user.born": A_DATE})),
        to_parquet(masking({"se_value": REDACT | {"redact_value": ""}})),
        to_parquet(masking({"se_value": {"strategy": "round"}})),
        to_parquet(masking({"com.acme.user.id": HASH}), skip_schemas=["iglu:com.acme/user/jsonschema/*-*-*"]),
        to_parquet(
            masking({"com.acme.user.id": HASH}),
            step("keep", fields=["event_id", "collector_tstamp", "v_collector", "v_etl", "com.acme.user.lat"]),
        ),
    ],
    ids=["mended", "emptied", "rounded", "skipped", "removed"],
)
def test_a_rule_whose_result_fits_or_never_arrives_is_accepted(load, config):
    assert load(config).warnings == []


@pytest.mark.parametrize(
    "steps",
    [
        masking({"com.acme.user.zip": HASH}),
        masking({"se_value": PSEUDONYMIZE}),
        masking({"com.acme.user.id": HASH}) + step("js", script="const main = (input) => input"),
    ],
    ids=["one version", "only fractions", "a script follows"],
)
def test_what_is_not_certain_is_a_warning(load, steps):
    (warning,) = load(to_parquet(steps)).warnings
    assert "may fail events" in str(warning)
