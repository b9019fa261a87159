import hashlib
import json
import re

import pytest

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plugin import Message
from snowbridge_py.privacy.pseudonyms import Pseudonyms
from tests.support.command import ROOT, block, chain, step, use, wait_until
from tests.support.configs import first_step
from tests.support.events import columns_of, entities_of, entity, line, shared, shop_events, wrap

BARE_HASH = {"strategy": "hash", "salt": ""}
SECRET = "0123456789abcdef"
PSEUDONYMIZE, ROUND = {"strategy": "pseudonymize"}, {"strategy": "round"}
BOTH_PATHS = pytest.mark.parametrize("env", [{}, {"SNOWBRIDGE_PY_ACCELERATOR": "off"}], ids=["native", "python"])


def snowcat(**options):
    return step("opensnowcat", **options)


def masking(fields, output_format="tsv", **shared_options):
    return snowcat(output_format=output_format, filters={"transform": {"fields": fields, **shared_options}})


def digest(text, algorithm="sha256"):
    return hashlib.new(algorithm, text.encode()).hexdigest()


@pytest.mark.parametrize("name", ["sample", "real/media"])
def test_json_equals_the_go_sdks(daemon, name):
    done = daemon.transform(snowcat(output_format="json"), [shared(f"corpus/{name}.tsv").read_bytes()])
    assert done.objects == list(map(json.loads, shared(f"corpus/{name}.flat.jsonl").read_bytes().splitlines()))


def test_without_options_events_pass_byte_for_byte(daemon):
    events = [*shop_events(5), line(txn_id="unread", contexts="{unread")]
    assert daemon.transform(snowcat(), events).lines == events


def test_a_bad_event_fails_whole_and_the_run_goes_on(daemon):
    bad = line(user_id="ann", geo_latitude="north")
    done = daemon.transform(masking({"user_id": {"strategy": "redact"}}, "json"), [bad, line(app_id="a")])
    assert done.objects == [{"app_id": "a"}]
    assert done.errors == ["failed to process enriched event: geo_latitude is not a number"]
    assert done.failures[0]["data"]["payload"] == bad.decode()


def test_drop_rules(daemon):
    def user(data):
        return [entity("com.acme/user", {}), entity("com.acme/user", data, "2-0-0")]

    rules = {"APP_ID": ["x", "QA"], "com.acme.user.a": ["true", "1.50", "null", "bot"], "br_cookies": ["false"]}
    dropped = [
        line(app_id="shop-qa"),
        line(br_cookies="0"),
        line(contexts=user({"a": True})),
        line(contexts=wrap(user({"a": 0})).replace(":0", ":1.50")),
        line(derived_contexts=user({"a": [{"deep": "GoogleBOT"}]})),
        line(unstruct_event=entity("com.acme/user", {"a": "bot"})),
    ]
    kept = [line(app_id="shop"), line(contexts=user({"a": None, "ab": "bot"})), line(contexts=user({"a": {"bot": 1}}))]
    step = snowcat(filters={"drop": {name: {"contains": texts} for name, texts in rules.items()}})
    done = daemon.transform(step, dropped + kept, block("filter_target", "file", 'path = "filtered"'))
    assert done.lines == kept
    assert (daemon.folder / "filtered").read_bytes().splitlines() == dropped
    assert 'drop com.acme.user.a" count=4' in done.stderr


def test_drop_rules_see_values_before_masking(daemon):
    filters = {"drop": {"user_id": {"contains": ["ann"]}}, "transform": {"fields": {"user_id": BARE_HASH}}}
    assert daemon.transform(snowcat(filters=filters), [line(user_id="ann")]).totals["filtered"] == 1


def test_column_rules(daemon):
    fields = {
        "user_id": {"strategy": "hash"},
        "domain_userid": {"strategy": "hash", "hash_algo": "md5", "salt": "own"},
        "network_userid": {"strategy": "redact"},
        "page_url": {"strategy": "redact", "redact_value": "-"},
        "geo_latitude": {"strategy": "redact"},
        "contexts": {"strategy": "redact"},
        "user_ipaddress": {"strategy": "anonymize_ip", "anon_octets": 1},
        "se_label": {"strategy": "hash"},
    }
    given = dict.fromkeys(fields, "Zoë") | {"user_ipaddress": "192.0.2.7", "se_label": "", "tr_tax": "1.50"}
    done = daemon.transform(masking(fields, salt="pepper", hash_algo="SHA-384"), [line(**given)])
    assert columns_of(done.lines[0]) == {
        "user_id": digest("Zoëpepper", "sha384"),
        "domain_userid": digest("Zoëown", "md5"),
        "network_userid": "[REDACTED]",
        "page_url": "-",
        "user_ipaddress": "192.0.2.x",
        "tr_tax": "1.50",
    }
    assert 'hash se_label" count=0' in done.stderr


def test_schema_rules_cover_every_entity_and_keep_the_rest(daemon):
    user = entity("com.acme/user", {"z": 1, "id": 42, "a": None})
    odd = '{"data": [{"data": {"n": 0.10, "big": 12345678901234567890123, "id": [true, ""]}, "x": 1, "schema": "%s"}]'
    odd = odd % user["schema"] + ', "schema": "w"}'
    untouched = wrap([entity("com.acme/other", {"id": 42})]).replace(",", " , ")
    events = [line(contexts=[user, user], unstruct_event=user, derived_contexts=untouched), line(derived_contexts=odd)]
    first, second = daemon.transform(masking({"com_acme_user.id": BARE_HASH}), events).lines
    masked = entity("com.acme/user", {"z": 1, "id": digest("42"), "a": None})
    assert first == line(contexts=[masked, masked], unstruct_event=masked, derived_contexts=untouched)
    assert second == line(derived_contexts=odd.replace(" ", "").replace("true", f'"{digest("true")}"'))


def masked_values(daemon, rule, values, env):
    event = line(contexts=[entity("com.acme/user", {"a": values})])
    done = daemon.transform(masking({"com.acme.user.a": rule}, salt=SECRET), [event], env=env)
    return json.dumps(entities_of(done.lines[0])[0]["data"]["a"])


@BOTH_PATHS
def test_redact_writes_null_for_a_number_or_a_boolean(daemon, env):
    masked = masked_values(daemon, {"strategy": "redact"}, [52.52, 7, False, "7", "", None], env)
    assert masked == '[null, null, null, "[REDACTED]", "", null]'


@BOTH_PATHS
def test_a_pseudonym_keeps_its_type(daemon, env):
    of = Pseudonyms(SECRET).of
    masked = masked_values(daemon, PSEUDONYMIZE, [48213, "48213", -7, 1.5, True, "Ada@Example.com", ""], env)
    expected = [int(of("48213")), of("48213"), int(of("-7")), None, None, of("ada@example.com"), ""]
    assert masked == json.dumps(expected)


@BOTH_PATHS
def test_round(daemon, env):
    values = [52.55, -0.04, 13, 1e-07, True, "52.5200", "52.52, -13.46", "52,520008", "Berlin", "1e999999999"]
    assert masked_values(daemon, ROUND, values, env) == json.dumps(
        [52.6, 0.0, 13, 0.0, None, "52.5", "52.5, -13.5", *["[REDACTED]"] * 3]
    )


@BOTH_PATHS
def test_columns_of_numbers_stay_numbers(daemon, env):
    own = "another secret, of the rule"
    fields = {"txn_id": PSEUDONYMIZE | {"salt": own}, "geo_latitude": ROUND | {"decimals": 2}, "geo_longitude": ROUND}
    events = [line(txn_id="+0482130", geo_latitude="52.5251", geo_longitude="13"), line(txn_id="a", geo_latitude="N")]
    assert daemon.transform(masking(fields, "json", salt=SECRET), events, env=env).objects == [
        {"txn_id": int(Pseudonyms(own).of("482130")), "geo_latitude": 52.53, "geo_longitude": 13},
        {},
    ]


def test_anonymize_ip_keeps_48_bits_of_ipv6_by_default(daemon):
    steps = masking({"user_ipaddress": {"strategy": "anonymize_ip"}})
    assert daemon.transform(steps, [line(user_ipaddress="2001:db8:1:2::6")]).lines == [
        line(user_ipaddress="2001:db8:1:x:x:x:x:x")
    ]


def test_a_rounded_value_has_no_copies(daemon):
    event = line(se_label="52.5200,13.4050", page_title="52.5200,13.4050")
    (found,) = daemon.transform(masking({"se_label": ROUND}), [event]).lines
    assert columns_of(found) == {"se_label": "52.5,13.4", "page_title": "52.5200,13.4050"}


def test_rules_for_schemas_that_an_event_lacks_are_not_run(build):
    fields = {f"com.acme.other{number}.id": BARE_HASH for number in range(80)}
    built = build(masking(fields | {"com.acme.user.id": BARE_HASH, "user_id": BARE_HASH}))
    event = Message(line(contexts=[entity("com.acme/user", {})])).event()
    assert [mask.field.name for mask in built._index.masks_for(event)] == ["com.acme.user.id", "user_id"]


def test_an_event_whose_json_cannot_be_read_never_passes_unmasked(daemon):
    broken = line(derived_contexts=wrap([entity("com.acme/user", {"email": "ann@example.com"})])[:-1])
    done = daemon.transform(masking({"com.acme.user.email": {"strategy": "redact"}}), [broken])
    assert done.lines == []
    assert "derived_contexts is not valid JSON" in done.errors[0]


def test_a_key_written_twice_hides_nothing_from_masking(daemon):
    text = wrap([entity("com.acme/user", {"email": None, "data": 1})])
    hiding = [
        text.replace('"email"', '"email":"ann@","email"'),
        text.replace("null", '"ann@"').replace("com.acme/user", "com.Acme/User"),
        text.replace('"data":{', '"data":{"email":"ann@"},"data":{'),
        text.replace('"data":{', r'"d\u0061ta":{"email":"ann@"},"data":{'),
        text.replace("null", '"ann@"').replace("1}", '1},"schema":"iglu:a/b/jsonschema/1-0-0"'),
    ]
    done = daemon.transform(
        masking({"com.acme.user.email": {"strategy": "redact"}}), [line(contexts=t) for t in hiding]
    )
    assert done.lines == [line(contexts=text), line(contexts=hiding[1].replace("ann@", "[REDACTED]"))]
    assert [error.partition(": ")[2] for error in done.errors] == [
        f'contexts has the key "{key}" twice' for key in ("data", "data", "schema")
    ]


def test_a_bare_digest_of_a_normalized_value_for_an_ad_platform(daemon):
    fields = {"user_id": BARE_HASH | {"normalize": True}, "se_label": {"strategy": "hash"}}
    events = [line(user_id=" Ann@Example.com\xa0", se_label=" Ann"), line(user_id=" ", app_id="a")]
    assert list(map(columns_of, daemon.transform(masking(fields, salt="pepper"), events).lines)) == [
        {"user_id": digest("ann@example.com"), "se_label": digest(" Annpepper")},
        {"app_id": "a"},
    ]


def test_an_empty_variable_is_no_salt(daemon):
    done = daemon.run(chain(use("opensnowcat", "filters = { transform = { salt = env.SALT } }")), env={"SALT": ""})
    assert (done.status, "SALT is empty" in done.stderr) == (1, True)


def test_a_masking_rule_that_finds_nothing_is_a_warning_during_the_run(daemon):
    process = daemon.start(chain(masking({"com.acme.user.data.email": {"strategy": "redact"}})))
    process.stdin.write((line(app_id="a") + b"\n") * 10_000)
    process.stdin.flush()
    wait_until(lambda: "level=warning" in process.log())
    assert "redact com.acme.user.data.email has matched nothing" in process.log()


@pytest.mark.parametrize(
    "rule", [{"strategy": "redact", "salt": "s"}, {"strategy": "anonymize_ip", "anon_octets": 0, "anon_segments": 0}]
)
def test_options_without_effect_are_warnings(daemon, rule):
    assert "warning: " in daemon.run(chain(masking({"user_id": rule})), b"", "validate").stderr


def test_a_later_step_sees_only_masked_values(daemon):
    rule = {"strategy": "redact"}
    steps = masking({"user_id": rule, "com.acme.user.email": rule}, "json") + snowcat()
    (found,) = daemon.transform(steps, [line(user_id="a", contexts=[entity("com.acme/user", {"email": "a"})])]).lines
    assert columns_of(found)["user_id"] == entities_of(found)[0]["data"]["email"] == "[REDACTED]"


def test_the_key_and_metadata_are_masked(tmp_path):
    metadata = {"who": "user_id", "plan": "com.acme.user.plan", "absent": "app_id"}
    filters = {"transform": {"fields": {"user_id": BARE_HASH}}}
    (tmp_path / "c").write_text(chain(snowcat(filters=filters, set_metadata=metadata)))
    step = first_step(tmp_path / "c")
    data = line(user_id="ann", contexts=[entity("com.acme/user", {"plan": plan}) for plan in (None, 7, "pro")])
    masked = step.apply(Message(data, key="ann"))
    assert (masked.key, masked.attributes) == (digest("ann"), {"who": digest("ann"), "plan": "7"})
    assert step.apply(Message(data, key="other")).key == "other"


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (masking({"userid": {"strategy": "hash"}}), 'did you mean "user_id"?'),
        (masking({"user_id": {"strategy": "hash"}}), "user_id is hashed without a salt"),
        (masking({"a.b.email": BARE_HASH, "a.B.Email": BARE_HASH}), "already set"),
        (masking({"user_id": {}}), '"strategy" is required'),
        (masking({"user_id": {"strategy": "anonymise_ip"}}), 'did you mean "anonymize_ip"?'),
        (masking({"user_id": {"strategy": "hash", "hash_algo": "SHA256"}}), 'did you mean "SHA-256"?'),
        (masking({"user_id": {"strategy": "redact", "redact_value": "a\tb"}}), "tab or a line break"),
        (masking({"user_id": {"strategy": "anonymize_ip", "anon_octets": 5}}), "at most 4"),
        (masking({"user_id": {"strategy": "hash"}, "USER_ID": {"strategy": "hash"}}), "already set"),
        (masking({"geo_latitude": {"strategy": "hash"}}), 'must be "redact"'),
        (masking({"geo_latitude": PSEUDONYMIZE}, salt=SECRET), 'empties it, or "round"'),
        (masking({"txn_id": ROUND}), 'empties it, or "pseudonymize"'),
        (masking({"user_id": PSEUDONYMIZE}), "a secret of at least 16 bytes"),
        (masking({"user_id": PSEUDONYMIZE | {"salt": SECRET[1:]}}, salt=SECRET), "a secret of at least 16 bytes"),
        (snowcat(filters={"drop": {"app_id": {"contains": [""]}}}), "would drop every event"),
        (use("opensnowcat", 'filters = { transform = { salt = "x${env("NONE")}" } }'), "NONE is not set"),
    ],
    ids=lambda text: text[-20:],
)
def test_config_errors(build, step, error):
    with pytest.raises(InvalidConfigError, match=re.escape(error)):
        build(step)


def test_the_example_config_leaks_nothing_and_accounts_for_everything(daemon):
    events = [event[:-40] if number % 50 == 0 else event for number, event in enumerate(shop_events(2000))]
    done = daemon.run((ROOT / "config.hcl.example").read_text(), b"\n".join(events), env={"PII_SALT": SECRET})
    personal = rb"@example\.com|(192\.0\.2|198\.51\.100|203\.0\.113)\.\d|2001:db8:\w+::"
    assert all(re.search(personal, event) for event in events)
    assert not re.search(personal, done.stdout + done.stderr.encode())
    assert (done.totals["failed"], len(done.failures)) == (40, 40)
    assert done.totals["filtered"] > 0
    assert len(done.objects) + done.totals["filtered"] + 40 == done.totals["read"] == 2000


def test_the_example_config_has_no_salt_of_its_own(daemon):
    done = daemon.run((ROOT / "config.hcl.example").read_text(), line(user_id="ann"))
    assert (done.status, done.stdout, "PII_SALT" in done.stderr) == (1, b"", True)


def discovery(receiver, **options):
    settings = {"enabled": True, "endpoint": f"{receiver.url}/seen?key=hunter2", **options}
    return snowcat(schema_discovery=settings, filters={"drop": {"app_id": {"contains": ["qa"]}}})


def test_discovery_posts_once_at_shutdown(daemon, receiver):
    inner = {"nested": entity("a/inner", {}), "schema": "iglu:ann@example.com"}
    events = [line(app_id="qa", unstruct_event=entity("a/dropped", inner)), line(contexts="{broken")]
    done = daemon.transform(discovery(receiver, template="[{{SCHEMAS}}]"), events * 20_000)
    (request,) = receiver.requests
    names = ["a/dropped", "a/inner", "com.snowplowanalytics.snowplow/unstruct_event"]
    assert json.loads(request.body) == [[f"iglu:{name}/jsonschema/1-0-0" for name in names]]
    assert (request.headers["Content-Type"], done.totals["failed"]) == ("application/json", 0)


def test_discovery_forgets_only_after_success(daemon, receiver):
    receiver.answer_in_turn(500, (302, b"", {"Location": "/elsewhere"}), None)
    process = daemon.start(chain(discovery(receiver, flush_interval="20ms")))
    process.stdin.write(line(contexts=[]) + b"\n")
    process.stdin.flush()
    wait_until(lambda: len(receiver.requests) == 4)
    process.stdin.write(line() + b"\n")
    done = daemon.finish(process)
    assert {request.body for request in receiver.requests} == {
        b'{"schemas": ["iglu:com.snowplowanalytics.snowplow/contexts/jsonschema/1-0-0"]}'
    }
    assert "status 500" in done.stderr
    assert "hunter2" not in done.stderr


def test_discovery_is_off_by_default(daemon, receiver):
    daemon.transform(snowcat(schema_discovery={"endpoint": receiver.url}), shop_events(1))
    assert receiver.requests == []
