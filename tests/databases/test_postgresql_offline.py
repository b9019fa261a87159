"""What needs no server."""

import json
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.snowplow.warehouse.casts import microseconds
from snowbridge_py.targets.postgresql.copy_text import json_without_nul, timestamp_text
from snowbridge_py.targets.postgresql.layout import column_for_field, shortened
from tests.support.command import block, chain, hcl, step
from tests.support.lake_events import event, lines_of, put_schemas

HASHED_SIZE = {"transform": {"salt": "a-salt-of-19-bytes.", "fields": {"com.acme.cart.size": {"strategy": "hash"}}}}


def target(role="target", **options):
    return block(role, "postgresql", hcl(**{"url": "postgresql://127.0.0.1:1/shop", "schemas_path": "iglu"} | options))


@pytest.fixture(autouse=True)
def schemas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_schemas(tmp_path / "iglu")


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        (target(url="postgresql://ann:s3cret%zz@127.0.0.1/shop"), "expected a URL such as"),
        (target(schema="é" * 32), "1 to 63 bytes"),
        (target(schemas_path=""), "PostgreSQL takes its columns from the events' schemas"),
        (target(always_contexts=["iglu:a/b/jsonschema/1-0-0"]), "cannot be found"),
        (target("failure_target"), "failure records are not events"),
        (chain(step("spEnrichedToJson")) + target(), "every message would fail"),
        (chain(step("opensnowcat", filters=HASHED_SIZE)) + target(), "must be a 64-bit integer in PostgreSQL"),
    ],
    ids=lambda text: "" if "use" in text else text,
)
def test_a_config_that_cannot_work_is_refused(daemon, config, complaint):
    done = daemon.run(config, b"", "validate")
    said = done.stderr + done.stdout.decode()
    assert (done.status, complaint in said, "s3cret" in said) == (1, True, False), said


def test_try_shows_the_tables_and_rows_without_a_url(daemon):
    (daemon.folder / "sample.tsv").write_bytes(lines_of([event(1, "user"), event(2, "cart", "user")]))
    config = block("target", "postgresql", 'url = env.DATABASE_URL\nschemas_path = "iglu"')
    shown = daemon.run(config, b"", "try", "sample.tsv", "--show", "1").stdout.decode()
    for text in ("atomic.com_acme_user_1: 2 rows", "home.city (text): Zürich", "tr_total (numeric(18,2)): 29.99"):
        assert text in shown
    hidden = daemon.run(config, b"", "try", "sample.tsv", "--json").stdout.decode()
    assert '{"atomic.events": 2, "atomic.com_acme_user_1": 2, "atomic.com_acme_cart_1": 1}' in json.dumps(
        json.loads(hidden)
    )
    assert "rich" not in hidden


def test_long_names_never_change_and_stay_apart():
    assert shortened("a" * 63) == "a" * 63
    assert shortened("a" * 64) == "a" * 54 + "_ffe054fe"
    assert column_for_field("a" * 70 + "1") != column_for_field("a" * 70 + "2")


@given(st.datetimes())
def test_a_time_is_written_as_python_writes_it(moment):
    assert timestamp_text(microseconds(moment.replace(tzinfo=UTC))) == moment.isoformat(" ")


@given(st.lists(st.sampled_from(["\\", "\0", "u0000", '"'])).map("".join))
def test_only_a_real_nul_leaves_json(text):
    assert json.loads(json_without_nul(json.dumps(text))) == text.replace("\0", "\ufffd")
