import base64
import gzip
import json
import os
import pty

import pytest

from tests.privacy.test_copies import COPIES
from tests.support.command import DATA_ONLY, ROOT, block, chain, hcl, route, step, use
from tests.support.events import entity, line, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, post, resolver_file

ANN = "ann+1@example.com"


def masking(*fields, output_format="tsv", more=""):
    rules = "".join(f'"{field}" = {{ strategy = "redact" }}\n' for field in fields)
    return use(
        "opensnowcat",
        f'copies = false\noutput_format = "{output_format}"\n{more}\n'
        f"filters {{\n transform {{\n fields = {{\n{rules}}}\n}}\n}}",
    )


@pytest.fixture
def try_(daemon):
    del daemon.environment["ACCEPT_LIMITED_USE_LICENSE"]

    def run(config, lines, *arguments, env=None):
        (daemon.folder / "in.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + b"\r\n".join(lines)))
        done = daemon.run(config, b"", "try", "in.gz", *arguments, env=env)
        return json.loads(done.stdout) | {"status": done.status} if "--json" in arguments and done.stdout else done

    return run


def test_steps_and_failures_with_no_connector_touched_or_set(try_, daemon, receiver):
    others = (
        block("source", "kafka", "brokers = env.UNSET\nmisspelt = 1")
        + block("target", "file", 'path = "out"')
        + f'monitoring {{\n webhook {{ endpoint = "{receiver.url}" }}\n}}\nsentry {{ dsn = env.UNSET }}\n'
    )
    discovery = f'schema_discovery {{\n enabled = true\n endpoint = "{receiver.url}"\n}}'
    steps = chain(
        use("opensnowcat", discovery),
        step("spEnrichedFilter", atomic_field="app_id", regex="qa", filter_action="drop"),
        step("js", script='function main(input) { if (input.Data[0] === "x") throw "no x"; return input; }'),
    )
    lines = [
        line(app_id="a", contexts=[entity("a/b", 1)]),
        b"",
        b"junk",
        line(app_id="qa"),
        line(app_id="x"),
        b"more junk",
    ]
    report = try_(steps + others, lines, "--json", "--show", "3")
    counts = [[found[name] for name in ("given", "kept", "filtered", "failed")] for found in report["steps"]]
    assert counts == [[5, 3, 0, 2], [3, 2, 1, 0], [2, 1, 0, 1]]
    assert [(f["step"], f["count"], f["first"], f["cause"]) for f in report["failures"]] == [
        (1, 2, "in.gz:3", "expected 131 columns, found 1"),
        (3, 1, "in.gz:5", "no x"),
    ]
    assert (report["changes"], receiver.requests, (daemon.folder / "out").exists()) == ([], [], False)
    assert "UNSET is not set" in try_(chain(use("js", "script = env.UNSET")) + others, lines).stderr


@pytest.mark.parametrize("output_format", ["tsv", "json", "enriched_json"])
def test_changes_unmatched_rules_and_copies_in_any_format(try_, output_format):
    event = line(
        user_id=ANN,
        user_ipaddress="192.0.2.7",
        se_label="192.0.2.77",
        se_action="US",
        geo_country="US",
        br_cookies="1",
        tr_total="1.50",
        dvce_created_tstamp="2026-01-02 03:04:05.100",
        page_url="https://a/?to=ANN%2B1%40example.com",
        contexts=[entity("com.acme/userInfo", {"emails": [ANN], "n": 1.5})],
    )
    rules = masking("user_id", "user_ipaddress", "geo_country", "com.acme.userInf.n", output_format=output_format)
    report = try_(chain(step("spEnrichedToJson"), rules), [line(app_id="a"), event], "--json")
    assert [(change["at"], list(change["fields"])) for change in report["changes"]] == [
        ("in.gz:2", ["user_id", "user_ipaddress", "geo_country"])
    ]
    assert [(rule["step"], rule["nearest"]) for rule in report["unmatched_rules"]] == [(2, "com.acme.userInfo.n")]
    assert [(copy["masked"], copy["copy"], copy["first"]) for copy in report["copies"]] == [
        ("user_id", "com.acme.userInfo.emails", "in.gz:2"),
        ("user_id", "page_url", "in.gz:2"),
    ]
    assert [found["given"] for found in report["steps"]] == [2, 2]


def test_no_all_clear_while_a_copy_is_there_or_could_be(try_):
    name = "rené@example.com"
    hidden = {
        "page_title": f"ようこそ{name}さん",
        "page_url": "/?next=%2F%3Fto%3Dren%25C3%25A9%2540example.com",
        "se_label": json.dumps({"to": name}),
        "contexts": "{broken " + name,
        "derived_contexts": [entity("a/b", {name: "admin"})],
    }
    found = [
        copy["copy"] for copy in try_(chain(masking("user_id")), [line(user_id=name, **hidden)], "--json")["copies"]
    ]
    assert sorted(found) == ["(a key of an object)", "contexts", "page_title", "page_url", "se_label"]
    text = try_(chain(masking("user_id"), step("base64Encode")), [line(user_id=name)]).stdout.decode()
    assert ("can hide a copy" in text, "Every rule" in text) == (True, False)


@pytest.mark.parametrize(
    ("rule", "title", "status", "said"),
    [
        ("", "", 0, "Every rule matched, and no masked value survives"),
        ("", ANN, 1, "holds user_id in 1 message"),
        ('"a.b.c" = { strategy = "redact" }', "", 1, "step 1: redact a.b.c"),
        ('"a.b.c" = { strategy = "redact", optional = true }', "", 0, "Every required rule matched"),
    ],
)
def test_a_leak_is_status_1(try_, rule, title, status, said):
    config = chain(masking("user_id")).replace("fields = {", f"fields = {{\n{rule}")
    done = try_(config, [line(user_id=f"{ANN} ", page_title=title)])
    assert (done.status, said in done.stdout.decode(), b"Every r" in done.stdout) == (status, True, not status)


@pytest.mark.parametrize("copies", ["copies = false", ""])
def test_a_copy_is_what_masking_takes_for_one(try_, copies):
    events = [line(user_id=value, page_url=text, event_id=value) for value, text, _ in COPIES]
    report = try_(chain(masking("user_id")).replace("copies = false", copies), events, "--json")
    followed = sum(text != masked for _, text, masked in COPIES)
    assert [(copy["copy"], copy["count"]) for copy in report["copies"]] == ([("page_url", followed)] if copies else [])


def test_the_all_clear_covers_only_what_was_checked(try_):
    script = step("jq", jq_command="del(.user_ipaddress)", snowplow_mode=True)
    alone, both = (
        try_(chain(*steps), [line(user_id=ANN)]).stdout.decode() for steps in ([script], [masking("user_id"), script])
    )
    assert ("Every" in alone, "Not checked: step 1 (jq)" in alone) == (False, True)
    assert ("Every rule of step 1 (opensnowcat) matched" in both, "Not checked: step 2 (jq)" in both) == (True, True)


def test_each_route_is_tried_with_the_shared_steps(try_):
    kafka = block("target", "kafka", 'brokers = env.UNSET\ntopic_name = "t"')
    config = chain(masking("user_id")) + route("clean", kafka, masking("page_title")) + route("leaky", kafka)
    lines = [line(user_id=ANN, page_title=ANN)]
    report = try_(config, lines, "--json")
    found = {name: (len(one["steps"]), len(one["copies"])) for name, one in report["routes"].items()}
    assert (report["status"], found) == (1, {"clean": (2, 0), "leaky": (1, 1)})
    assert try_(config, lines).stdout.endswith(b"Routes whose masking needs attention: leaky\n")
    assert try_(config.replace("copies = false", ""), lines).status == 0


def test_a_copy_in_an_attribute_that_was_set_before_masking(try_):
    steps = chain(
        step("jsEnrichment", script="function process() {}"),
        use("opensnowcat", 'set_metadata = { who = "user_id" }'),
        masking("user_id"),
    )
    assert [copy["copy"] for copy in try_(steps, [line(user_id=ANN)], "--json")["copies"]] == ["(attribute who)"]


def test_the_http_request_has_one_key_and_hides_the_secrets_of_an_inline_template(try_):
    template = '${env.KEY} {{ env "KEY" }} {{ range . }}{{ .app_id }}{{ end }}'
    options = f'url = "http://127.0.0.1:1"\ngroup_by_key = true\ntemplate = <<T\n{template}\nT'
    steps = chain(step("spEnrichedSetPk", atomic_field="user_id"), step("spEnrichedToJson"))
    lines = [line(app_id=app, user_id=user) for app, user in ("1a", "2b", "3a")]
    report = try_(steps + block("target", "http", options), lines, "--json", "--show", "3", env={"KEY": "zq-secret"})
    assert report["request"].endswith("\n\n${env.KEY} ${env.KEY} 13\n")


def test_the_http_request_hides_secrets(try_, daemon, receiver):
    options = hcl(template_file=str(ROOT / "examples" / "body.tmpl"), basic_auth_password="zq1", gzip=True)
    options += f'url = "{receiver.url}/${{env.HOOK}}?key=zq2"\n'
    options += 'headers = { X-A = "zq3", X-B = env.UNSET }\nca_file = "absent"'
    environment = {"HOOK": "zq-path", "SINK_KEY": "zq4"}
    text = try_(block("target", "http", options), [b'{"a": 1}', b"2"], "--show", "3", env=environment).stdout.decode()
    for shown in (
        "/${env.HOOK}?<hidden>",
        "X-A: <hidden>",
        "Authorization: <hidden>",
        '{"key":"${env.SINK_KEY}","events":[{"a":1},2]}',
    ):
        assert shown in text
    assert ("zq" in text, receiver.requests) == (False, [])
    unset = block("target", "http", 'url = env("URL")\nbatching { max_batch_messages = env.N }')
    assert try_(unset, [b"1"], "--json", "--show", "3")["request"].endswith("\n\n[1]")
    report = try_(unset, [b"text", b"2"], "--json", "--show", "3")
    assert (report["request"][-3:], report["refused_by_target"][0]["first"]) == ("[2]", "in.gz:1")


@pytest.mark.slow
def test_binary_samples_bad_rows_and_a_registry_that_is_down(try_, daemon, receiver):
    sample = [base64.b64encode(post({}, {"p": "fridge"}, {"co": wrap([entity("a/b", 1)])}))]
    report = try_(chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS)), sample, "--json", "--base64", "--show", "1")
    assert (report["kept"], report["failed"], "is not one of web" in report["failures"][0]["cause"]) == (1, 2, True)
    receiver.answer = lambda _: 503
    (daemon.folder / "resolver.json").write_text(resolver_file(receiver.url))
    done = try_(chain(step("enrich", resolver_path="resolver.json")), sample, "--base64")
    assert (done.status, "status 503" in done.stderr) == (1, True)


@pytest.mark.slow
def test_colour_only_on_a_terminal_which_no_message_can_steer(try_, daemon):
    config = chain(masking("user_id"))
    assert b"\x1b" not in try_(config, [line(user_id="\x1b[2J")], "--show", "1").stdout
    ours, theirs = pty.openpty()
    assert daemon.start(config, "try", "in.gz", stdout=theirs).wait() == 0
    shown = os.read(ours, 65536)
    assert (b"\x1b[31m" in shown, b"\x1b[2J" in shown, rb"\x1b[2J" in shown) == (True, False, True)


@pytest.mark.slow
def test_fields(daemon):
    people = entity(
        "com.acme/order",
        {"lines": [{"to": "a%40b.org"}, {"to": None}], "from": "x [2001:db8::1]:80", "by": {"a@b.org": 1}},
    )
    first = line(
        useragent="Chrome/131.0.6778.1",
        se_label="at 12:30:45, v 1.2.3.4.5",
        page_url="http://a/b/10.0.0.1",
        contexts=[people, people],
    )
    lines = [first, line(useragent="131.0.0.0", unstruct_event=entity("a/click", {"id": 0})), b"junk"]
    report = json.loads(daemon.run(None, b"\n".join(lines), "fields", "--json", "-").stdout)
    assert (report["events"], report["skipped"]) == (2, 1)
    assert [(found["name"], found["events"], *found["looks_like"]) for found in report["fields"]] == [
        ("page_url", 1, "IP"),
        ("se_label", 1),
        ("useragent", 2),
        ("a.click.id", 1),
        ("com.acme.order.by.<e-mail>", 1, "e-mail"),
        ("com.acme.order.from", 1, "IP"),
        ("com.acme.order.lines.to", 1, "e-mail"),
    ]
    # Each spelling works where it is meant to.
    options = report["fields"][-1]["filters"][0]
    steps = step("spEnrichedFilterContext", **options, regex="b.org", filter_action="keep") + masking(
        report["fields"][-1]["name"]
    )
    assert daemon.transform(steps, lines[:2]).stdout.count(b"[REDACTED]") == 2
    assert "junk" not in (said := daemon.run(None, b"junk", "fields", "-").stderr)
    assert "no enriched event was found; -:1: expected 131 columns" in said


@pytest.mark.parametrize("output_format", ["json", "enriched_json"])
@pytest.mark.slow
def test_fields_reads_our_json_and_gives_names_that_mask(daemon, output_format):
    people = entity("com.acme/userInfo", {"to": ANN})
    event = line(app_id="a", event_name="sign_up", contexts=[people], unstruct_event=entity("a/sign_up", {"by": ANN}))
    output = daemon.transform(step("opensnowcat", output_format=output_format), [event]).stdout
    fields = json.loads(daemon.run(None, output, "fields", "--json", "-").stdout)["fields"]
    assert [found["looks_like"] for found in fields] == [[], [], ["e-mail"], ["e-mail"]]
    assert [next(iter(found["filters"][0].values())) for found in fields[2:]] == [
        "sign_up",
        "contexts_com_acme_user_info_1",
    ]
    assert b"@" not in daemon.transform(masking(*(found["name"] for found in fields[2:])), [event]).stdout


@pytest.mark.parametrize("name", ["fields", "try", "validate", "test", "replay"])
@pytest.mark.slow
def test_each_help_has_an_example_and_fits_80_columns(daemon, name):
    text = daemon.run(None, b"", name, "--help").stdout.decode()
    assert (f"    snowbridge-py {name} " in text, max(map(len, text.splitlines())) <= 80) == (True, True)


@pytest.mark.slow
def test_the_suggested_config_masks_what_the_trackers_add(daemon):
    added = {
        "client_session": {"userId": "secret-one", "sessionIndex": 4},
        "mobile_context": {"appleIdfv": "secret-two"},
        "geolocation_context": {"latitude": 51.50731, "longitude": -0.12762},
    }
    entities = [entity(f"com.snowplowanalytics.snowplow/{name}", data) for name, data in added.items()]
    event = line(refr_domain_userid="secret-three", contexts=wrap(entities))
    suggested = daemon.run(None, event, "fields", "--suggest", "-").stdout.decode()
    (masked,) = daemon.run(suggested + DATA_ONLY, event, env={"PII_SALT": "sixteen bytes or more"}).lines
    assert [text for text in (b"secret", b"51.50", b"0.12", b'"sessionIndex":4') if text in masked] == [
        b'"sessionIndex":4'
    ]


def test_keys_that_are_data_are_neither_printed_nor_taken_for_leaks_once_masked(daemon):
    event = line(
        contexts=[entity("com.acme/x", {"cust-884213": {"email": "z@example.com"}, "a@example.com": {"x": 1}})]
    )
    listed, suggested = (daemon.run(None, event, "fields", *more, "-").stdout for more in ([], ["--suggest"]))
    assert (b"com.acme.x.<key>.email" in listed, b"884213" in listed + suggested) == (True, False)
    assert daemon.run(suggested.decode(), event, "try", "-", env={"PII_SALT": "sixteen bytes or more"}).status == 0
