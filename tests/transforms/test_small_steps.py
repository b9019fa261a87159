import hashlib
from datetime import UTC, datetime

import pytest

from snowbridge_py.plugin import Message
from tests.support.command import block, chain, step
from tests.support.events import entity, line
from tests.support.payloads import EXAMPLE_SCHEMAS

TO_JSON = step("spEnrichedToJson")
KEEP_A = step("spEnrichedFilter", atomic_field="app_id", regex="a", filter_action="keep")
NOW = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
HEADER = "x-gtm-server-preview"


def test_base64(daemon):
    assert daemon.transform(step("base64Encode"), [b"ok?", b"\xff"]).lines == [b"b2s/", b"/w=="]
    done = daemon.transform(
        step("base64Decode"), [b"b2\rs/", b"/w==", b"/w", b"b2s_", b"b2 s/", b"b2s/====", b"/w==/w=="]
    )
    assert done.lines == [b"ok?", b"\xff"]
    assert [error.split(":")[0] for error in done.errors] == ["failed to decode data as base64"] * 5


def test_to_json(daemon):
    done = daemon.transform(TO_JSON, [line(contexts=[entity("a/b", {"n": None})]), line(br_cookies="2")])
    assert done.lines == [b'{"contexts_a_b_1":[{"n":null}]}']
    assert done.errors == ["failed to convert parsedEvent to JSON: br_cookies is not a boolean"]


@pytest.mark.parametrize(
    ("between", "carries"),
    [
        ("", True),
        (step("jqFilter", jq_command="true"), True),
        (step("jqFilter", jq_command="true", snowplow_mode=True), True),
        (step("js", script="const main = (input) => input"), False),
        (step("base64Encode") + step("base64Decode"), False),
    ],
)
def test_which_steps_hand_on_the_event(daemon, between, carries):
    assert daemon.transform(TO_JSON + between + KEEP_A, [line(app_id="a")]).lines == [b'{"app_id":"a"}'] * carries


def test_a_filtered_message_has_the_data_and_key_with_which_it_entered_the_step(daemon):
    steps = step("spEnrichedSetPk", atomic_field="app_id") + TO_JSON + KEEP_A
    (found,) = daemon.transform(steps, [line(app_id="b")], block("filter_target", "stdout")).lines
    assert found.startswith(b"PartitionKey:b,")
    assert found.endswith(b'TimeTransformed:0001-01-01 00:00:00 +0000 UTC,Data:{"app_id":"b"}')


@pytest.mark.parametrize(
    "later",
    [
        TO_JSON,
        step("spEnrichedSetPk", atomic_field="contexts"),
        step("jq", jq_command=".", snowplow_mode=True),
        step("js", script="const main = (input) => input", snowplow_mode=True),
        step("jsEnrichment", script="function process(e) { e.setSe_label(e.getUser_id() + e.getContexts()) }"),
    ],
)
def test_a_step_after_masking_sees_only_masked_values(daemon, later):
    fields = {"user_id": {"strategy": "hash"}, "a.b.email": {"strategy": "hash"}}
    masking = step("opensnowcat", output_format="json", filters={"transform": {"fields": fields, "salt": ""}})
    steps = step("spEnrichedSetPk", atomic_field="user_id") + TO_JSON + masking + later
    event = line(user_id="ann@", contexts=[entity("a/b", {"email": "ann@"})])
    (found,) = daemon.transform(steps, [event], block("target", "stdout")).lines
    assert b"ann@" not in found
    assert hashlib.sha256(b"ann@").hexdigest().encode() in found


def test_a_key_made_from_a_number_column_is_masked_with_it(daemon):
    masking = step("opensnowcat", filters={"transform": {"fields": {"geo_latitude": {"strategy": "redact"}}}})
    steps = step("spEnrichedSetPk", atomic_field="geo_latitude") + masking
    (found,) = daemon.transform(steps, [line(geo_latitude="48.13740")], block("target", "stdout")).lines
    assert b"48.1374" not in found.split(b",")[0]


KEY_WITH_FALLBACKS = step("spEnrichedSetPk", atomic_field="domain_userid", fallback_fields=["a.b.id", "br_cookies"])


def test_the_first_field_with_a_value_gives_the_key(daemon):
    ids = [entity("a/b", {"id": value}) for value in (None, "", 7, "later")]
    events = [line(domain_userid="web", contexts="{unread"), line(contexts=ids), line(contexts=ids[:2], br_cookies="1")]
    done = daemon.transform(
        KEY_WITH_FALLBACKS, [*events, line(app_id="a"), line(contexts="{", br_cookies="1")], block("target", "stdout")
    )
    assert [one.split(b",")[0] for one in done.lines] == [b"PartitionKey:" + key for key in (b"web", b"7", b"true")]
    assert done.errors[0].endswith(": domain_userid, a.b.id, br_cookies are all empty")
    assert "contexts" in done.errors[1]


def test_a_key_from_a_fallback_is_masked_with_it(daemon):
    masking = step("opensnowcat", filters={"transform": {"fields": {"a.b.id": {"strategy": "redact"}}}})
    event = line(contexts=[entity("a/b", {"id": "ab"})])
    (found,) = daemon.transform(KEY_WITH_FALLBACKS + masking, [event], block("target", "stdout")).lines
    assert found.startswith(b"PartitionKey:[REDACTED],")


def test_a_misspelt_fallback_gets_a_warning(daemon):
    steps = step("opensnowcat", schemas_path=EXAMPLE_SCHEMAS)
    steps += step("spEnrichedSetPk", atomic_field="user_id", fallback_fields=["com.acme.user.emial"])
    assert "com.acme.user.email" in daemon.transform(steps, []).stderr


def preview(*values, collected=NOW):
    entities = [entity("com.google.tag-manager.server-side/preview_mode", {HEADER: value}) for value in values]
    return Message(line(contexts=entities, collector_tstamp=collected), headers={"Other": "kept"})


def test_gtmss_preview(apply):
    gtm = step("spGtmssPreview", expiry_seconds=86400)
    assert apply(gtm, preview("b2s/", "AAAA")).headers == {"Other": "kept", HEADER: "b2s/"}
    assert apply(gtm, preview(collected="2001-01-01 00:00:00")).headers == {"Other": "kept"}
    assert apply(gtm, preview("b2s/", collected="2001-01-01 00:00:00")).text == "message has expired"
    assert "[collector_tstamp]" in apply(gtm, preview("b2s/", collected="")).description
    for bad in (7, "b2s", "b2s/\r\n\r\n"):
        assert apply(gtm, preview(bad)).description == "failed to extract HeaderValue from parsedEvent"


@pytest.mark.parametrize(
    "program",
    [
        step("jq", jq_command="del(.user_id)"),
        step("js", script="const main = (input) => (delete input.Data.user_id, input)", json_mode=True),
        step("jsEnrichment", script="const process = (event) => event.setUser_id(null)"),
        step("python", script_path="remove.py"),
        step("scripted"),
    ],
    ids=["jq", "js", "jsEnrichment", "python", "plugin"],
)
def test_a_users_program_may_mask_so_its_failures_stay_out_of_stdout(daemon, program):
    (daemon.folder / "remove.py").write_text("def main(message):\n    message.event['user_id'] = None")
    done = daemon.run(chain(program), b"fail ann@example.com")
    assert (done.stdout, len(done.failures)) == (b"", 1)
    refused = daemon.run(block("source", "http", 'url = "127.0.0.1:0"') + chain(program))
    assert (refused.status, 'failure_target { use "file"' in refused.stderr) == (1, True)


def test_a_filter_removes_nothing_so_its_failures_go_to_stdout(daemon):
    assert b"generic_error" in daemon.run(chain(step("jqFilter", jq_command="true")), b"no JSON").stdout
