"""`convert`, through the real command. The tables that are too long for that call the same function."""

import hashlib
import json
import random
import unicodedata
from decimal import Decimal

import pytest
import requests

from snowbridge_py.config.evaluate import evaluate_file
from snowbridge_py.config.nodes import Group
from snowbridge_py.config.problems import Problems
from snowbridge_py.workbench.convert.conversion import convert
from tests.support.certificates import Certificates
from tests.support.command import ROOT, free_port, read_lines, wait_until
from tests.support.events import NAMES, columns_of, entity, line, shop_events
from tests.support.object_stores import KEY, REGION, lines_in

EXAMPLE = (ROOT / "examples" / "bento.yaml").read_text()
KAFKA_IN = "addresses: [a:1], topics: [t], consumer_group: g"
FRANZ_OUT = "seed_brokers: [a:1], topic: t"
AWS = (
    "region: eu-west-1, endpoint: 'http://127.0.0.1:1', credentials: {role: 'arn:r', profile: '', from_ec2_role: false}"
)
AWS_OPTIONS = {"region": "eu-west-1", "custom_aws_endpoint": "http://127.0.0.1:1", "role_arn": "arn:r"}


@pytest.fixture
def run(daemon):
    def converted(text):
        (daemon.folder / "bento.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return daemon.run(None, b"", "convert", "bento.yaml")

    return converted


def plain(value):
    if isinstance(value, Group):
        return {" ".join([one.name, *one.labels]): plain(one.value.content) for one in value.entries}
    if isinstance(value, list):
        return [plain(item.content) for item in value]
    return int(value) if isinstance(value, Decimal) else value


def evaluated(hcl, **variables):
    problems = Problems("config")
    top = evaluate_file(hcl.decode() if isinstance(hcl, bytes) else hcl, variables, problems)
    problems.raise_errors()
    return plain(top)


def converted(text, **variables):
    conversion = convert(text)
    assert not conversion.remarks.refusals
    return evaluated(conversion.hcl, **variables)


def step(options):
    return f"pipeline:\n  processors:\n    - opensnowcat: {{{options}}}\n"


def masking(fields, more=""):
    return step(f"filters: {{transform: {{{more} fields: {{{fields}}}}}}}")


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def as_bento_masks(event, salt):
    """The example's rules by Bento's definition: they change the named columns, and nothing else."""
    columns = columns_of(event)
    if "user_id" in columns:
        columns["user_id"] = digest(columns["user_id"] + salt)
    columns["user_ipaddress"] = columns["user_ipaddress"].rsplit(".", 2)[0] + ".x.x"
    return "\t".join(columns.get(name, "") for name in NAMES).encode()


def test_a_config_with_kafka_and_two_outputs_converts_runs_and_is_compared(daemon, run, mock_kafka):
    source, target = mock_kafka.new_topic(), mock_kafka.new_topic()
    events = [one for one in shop_events(40) if "." in columns_of(one).get("user_ipaddress", "")]
    events += [
        line(event_id="e1", user_id="cust-884213", user_ipaddress="1.2.3.4", page_url="https://a.example/cust-884213"),
        line(event_id="e2", user_ipaddress="1.2.3.4", useragent="Googlebot/2.1"),
    ]
    old = [as_bento_masks(one, "pepper") for one in events if "Googlebot" not in columns_of(one).get("useragent", "")]
    (daemon.folder / "old.tsv").write_bytes(b"\n".join(old))
    mock_kafka.put(source, events)

    def differences(hcl, group, topic):
        """Returns the fields that `diff` finds in each of the two outputs."""
        (daemon.folder / "events.jsonl").unlink(missing_ok=True)
        process = daemon.start(hcl, env={"KAFKA_BROKERS": mock_kafka.address, "PII_SALT": "pepper"})
        wait_until(lambda: process.poll() is not None or mock_kafka.committed(source, group) == len(events))
        process.terminate()
        assert daemon.finish(process).status == 0, process.log()
        (daemon.folder / "new.tsv").write_bytes(b"\n".join(one.value() for one in mock_kafka.records(topic)))
        for output in ("new.tsv", "events.jsonl"):
            done = daemon.run(None, b"", "diff", "old.tsv", output, "--json")
            report = json.loads(done.stdout)
            assert report["alike"] + report["changed"]["count"] == len(old) == report["b"]["events"]
            yield done.status, set(report["fields"])

    done = run(EXAMPLE.replace("[enriched]", f"[{source}]").replace("topic: masked", f"topic: {target}"))
    assert done.status == 0, done.stderr
    copies = {"page_url", "contexts_com_acme_user_1.email"}
    assert list(differences(done.stdout, "bento", target)) == [(1, {"event_fingerprint", *copies})] * 2

    # The lines that `convert` advised give Bento's results.
    advised = ["copies = false", "protect_fingerprint = false"]
    assert all(f"For Bento's result, set {one}" in done.stderr for one in advised)
    hcl = done.stdout.decode().replace('use "opensnowcat" {', "\n".join(['use "opensnowcat" {', *advised]), 1)
    hcl = hcl.replace('"bento"', '"second"').replace(target, target := mock_kafka.new_topic())
    assert list(differences(hcl, "second", target)) == [(0, set())] * 2


def test_files_and_an_api(daemon, run, receiver):
    (daemon.folder / "in.tsv").write_bytes(line(event_id="e", user_id="kim") + b"\nnot an event\n")
    done = run(f"""
input:
  file: {{paths: [in.tsv], scanner: {{lines: {{}}}}}}
  processors:
    - opensnowcat: {{filters: {{transform: {{fields: {{user_id: {{strategy: hash, salt: ""}}}}}}}}}}
pipeline:
  processors:
    - opensnowcat: {{filters: {{transform: {{salt: 007, fields: {{user_id: {{strategy: hash}}}}}}}}}}
output:
  processors:
    - opensnowcat: {{filters: {{transform: {{salt: last, fields: {{user_id: {{strategy: hash}}}}}}}}}}
  broker:
    outputs:
      - stdout: {{}}
      - http_client:
          url: {receiver.url}/${{ROUTE:in}}
          headers: {{X-Key: "key ${{KEY}}"}}
          basic_auth: {{enabled: true, username: u, password: p}}
        processors:
          - opensnowcat: {{output_format: json}}
""")
    done = daemon.run(done.stdout, env={"KEY": "k1", "ROUTE": ""})
    hashed = digest(digest(digest("kim") + "007") + "last")
    assert (done.status, done.lines, len(done.failures)) == (0, [line(event_id="e", user_id=hashed)], 1)
    (request,) = receiver.requests
    assert (request.path, json.loads(request.body)) == ("/in", {"event_id": "e", "user_id": hashed})
    headers = [request.headers[name] for name in ("Content-Type", "X-Key", "Authorization")]
    assert headers == ["application/octet-stream", "key k1", "Basic dTpw"]


def test_a_server_writes_to_a_bucket_which_is_then_read_by_a_prefix(daemon, run, moto_bucket):
    port, aws = free_port(), f"bucket: {moto_bucket.name}, region: {REGION}, endpoint: '{moto_bucket.endpoint}'"
    assert daemon.environment["AWS_ACCESS_KEY_ID"] == KEY
    done = run(f"""
http: {{address: "127.0.0.1:{port}"}}
input: {{http_server: {{}}}}
output: {{aws_s3: {{{aws}, path: 'events/raw/${{! uuid_v4() }}/x.txt'}}}}
""")
    assert "answers 200" in done.stderr
    assert "Bento writes an object for each message" in done.stderr
    process = daemon.start(done.stdout.replace(b'use "archive" {', b'use "archive" {\nmax_file_seconds = 1'))
    wait_until(lambda: "Listening" in process.log() or process.poll() is not None)
    assert requests.post(f"http://127.0.0.1:{port}/post", b"one\ntwo", timeout=30).status_code == 202
    assert [lines_in(one) for one in wait_until(lambda: moto_bucket.objects("events/raw")).values()] == [
        [b"one", b"two"]
    ]
    moto_bucket.store.put("events/other/a.txt", b"three\n")
    done = run(
        f"input: {{aws_s3: {{{aws}, prefix: events/ra, scanner: {{lines: {{}}}}}}}}\noutput: {{file: {{path: out}}}}"
    )
    assert daemon.run(done.stdout).status == 0
    assert read_lines(daemon.folder / "out") == [b"one", b"two"]


KAFKA_SOURCE = {"brokers": "a:1", "topic_name": "t", "consumer_name": "g", "offsets_initial": -2}
KAFKA_SOURCE |= {"extra_config": {"group.id": "g"}}
KAFKA_TARGET = {"brokers": "a:1", "topic_name": "t", "idempotent": True}
SIGNED_IN = {"enable_sasl": True, "sasl_username": "u", "sasl_password": "p"}
INPUTS = [
    ("stdin: {scanner: {lines: {max_buffer_size: 9}}}", "stdin", {}),
    (
        "file: {paths: ['a/*.gz'], scanner: {decompress: {algorithm: gzip, into: {lines: {}}}}}",
        "file",
        {"path": "a/*.gz"},
    ),
    (
        f"kafka: {{{KAFKA_IN}, sasl: {{mechanism: PLAIN, user: u, password: p}}, tls: {{root_cas_file: unused}}}}",
        "kafka",
        KAFKA_SOURCE | SIGNED_IN | {"sasl_algorithm": "plaintext", "enable_tls": False},
    ),
    (
        "kafka_franz: {seed_brokers: ['a:1', 'b:2,c:3'], topics: [t, u], consumer_group: g, start_from_oldest: false, "
        "regexp_topics: false, sasl: [{mechanism: SCRAM-SHA-256, username: u, password: p}], tls: {enabled: true, "
        "skip_cert_verify: true, root_cas_file: ca.pem, "
        "client_certs: [{cert_file: client.pem, key_file: client.key}]}}",
        "kafka",
        KAFKA_SOURCE
        | SIGNED_IN
        | {"brokers": "a:1,b:2,c:3", "topic_name": "t,u", "offsets_initial": -1, "sasl_algorithm": "sha256"}
        | {"enable_tls": True, "skip_verify_tls": True}
        | {"ca_file": "ca.pem", "cert_file": "client.pem", "key_file": "client.key"},
    ),
    (
        f"aws_kinesis: {{{AWS}, streams: [s], dynamodb: {{table: app, create: true}}, start_from_oldest: true}}",
        "kinesis",
        AWS_OPTIONS | {"stream_name": "s", "app_name": "app", "create_tables": True},
    ),
    (f"aws_sqs: {{{AWS}, url: 'https://sqs.example/123/q'}}", "sqs", AWS_OPTIONS | {"queue_name": "q"}),
    (
        f"aws_s3: {{{AWS}, bucket: b, prefix: a/b/, scanner: {{lines: {{}}}}}}",
        "archive",
        AWS_OPTIONS | {"url": "s3://b/a/b"},
    ),
    ("gcp_pubsub: {project: p, subscription: sub}", "pubsub", {"project_id": "p", "subscription_id": "sub"}),
    ("http_server: {}", "http", {"url": "0.0.0.0:4195", "path": "/post"}),
    (
        "http_server: {address: ':80', path: /in, allowed_verbs: [POST], cert_file: client.pem, key_file: client.key}",
        "http",
        {"url": ":80", "path": "/in", "tls": {"cert_file": "client.pem", "key_file": "client.key"}},
    ),
]
OUTPUTS = [
    ("stdout: {codec: lines}", "stdout", {"data_only_output": True}),
    ("file: {path: out.tsv}", "file", {"path": "out.tsv"}),
    (
        "kafka: {addresses: [a:1], topic: t, compression: none, sasl: {mechanism: none, user: unused}}",
        "kafka",
        KAFKA_TARGET | {"idempotent": False},
    ),
    (
        f"kafka_franz: {{{FRANZ_OUT}, compression: lz4, max_in_flight: 1, tls: {{enabled: true}}, "
        "sasl: [{mechanism: SCRAM-SHA-512, username: u, password: p}]}",
        "kafka",
        KAFKA_TARGET
        | SIGNED_IN
        | {"compression_type": "lz4", "sasl_algorithm": "sha512", "enable_tls": True}
        | {"batching": {"max_concurrent_batches": 1}},
    ),
    (
        f"aws_kinesis: {{{AWS}, stream: s, partition_key: '${{! uuid_v4() }}'}}",
        "kinesis",
        AWS_OPTIONS | {"stream_name": "s"},
    ),
    (f"aws_sqs: {{{AWS}, url: 'https://sqs.example/123/q'}}", "sqs", AWS_OPTIONS | {"queue_name": "q"}),
    (
        f"aws_s3: {{{AWS}, bucket: b, path: 'a/b/c${{! now() }}/d/e.txt'}}",
        "archive",
        AWS_OPTIONS | {"url": "s3://b/a/b"},
    ),
    ("gcp_pubsub: {project: p, topic: top}", "pubsub", {"project_id": "p", "topic_name": "top"}),
    (
        "http_client: {url: 'https://a.example', verb: POST, timeout: 1m0.1s, headers: {content-type: text/plain}, "
        "basic_auth: {enabled: false, username: unused}, oauth2: {enabled: false, client_key: unused}}",
        "http",
        {
            "url": "https://a.example",
            "raw_body": True,
            "content_type": "text/plain",
            "request_timeout_in_millis": 60100,
        },
    ),
]


@pytest.mark.parametrize(
    ("section", "component", "name", "options"),
    [pytest.param("input", *row, id=f"input-{row[1]}") for row in INPUTS]
    + [pytest.param("output", *row, id=f"output-{row[1]}") for row in OUTPUTS],
)
def test_each_component_converts_and_validates(daemon, run, section, component, name, options):
    done = run(f"{section}:\n  {component}\n")
    assert done.status == 0, done.stderr
    assert evaluated(done.stdout)["source" if section == "input" else "target"] == {f"use {name}": options}
    Certificates(daemon.folder)  # Only `validate` needs the files.
    done = daemon.run(done.stdout, b"", "validate")
    assert done.status == 0, done.stderr


def test_all_that_has_no_equal_is_named_and_no_hcl_is_printed(run):
    done = run("""input:
  kafka: {addresses: [a:1], topics: [t], consumer_group: g, extract_tracing_map: s3cret}
pipeline:
  processors:
    - mapping: root = "s3cret"
    - switch: []
output:
  kafka:
    addresses: [a:1]
    topic: ${! meta("s3cret") }
""")
    assert (done.status, done.stdout) == (1, b"")
    assert done.stderr.splitlines() == [
        "bento.yaml:2: input.kafka.extract_tracing_map has no equal here",
        "bento.yaml:5: pipeline.processors[0].mapping has no equal here; write a jq or js step in its place",
        "bento.yaml:6: pipeline.processors[1].switch has no equal here; write a route with a filter for each case",
        "bento.yaml:10: output.kafka.topic has a ${! } that is worked out for each message, which has no equal here",
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("input: {file: {paths: [a, b]}}", "paths can have only one item"),
        ("input: {file: {paths: a}}", "paths must be a list"),
        ("input: {file: {paths: [a], delete_on_finish: true}}", "delete_on_finish has no equal"),
        ("input: {stdin: {scanner: {csv: {}}}}", "scanner.csv has no equal"),
        ("input: {stdin: {scanner: {lines: {custom_delimiter: ';'}}}}", "custom_delimiter has no equal"),
        ("input: {stdin: {codec: all-bytes}}", "codec has an equal here only as lines"),
        ("input: {stdin: {auto_replay_nacks: false}}", "auto_replay_nacks has no equal"),
        ("input: {stdin: {}, file: {paths: [a]}}", "input must hold exactly one component"),
        ("input: {kafak: {}}", 'did you mean "kafka"'),
        ("input: kafka", "input must be a mapping"),
        ("ouput: {stdout: {}}", 'did you mean "output"'),
        ("input: {kafka: {addresses: [a:1], topics: ['t:0'], consumer_group: g}}", "topics names partitions"),
        ("input: {kafka: {addresses: [a:1], topics: [t]}}", "consumer_group is required"),
        (f"input: {{kafka: {{{KAFKA_IN}, sasl: {{mechanism: OAUTHBEARER}}}}}}", "mechanism has an equal here only as"),
        (f"input: {{kafka: {{{KAFKA_IN}, tls: {{enabled: true, root_cas: s3cret}}}}}}", "root_cas has no equal"),
        (f"input: {{kafka: {{{KAFKA_IN}, tls: {{enabled: maybe}}}}}}", "enabled must be true or false"),
        ("input: {aws_s3: {bucket: b}}", "scanner must be lines"),
        ("input: {aws_s3: {bucket: b, codec: lines, sqs: {url: u}}}", "sqs.url has no equal"),
        ("input: {aws_s3: {bucket: b, codec: lines, prefix: 'a*'}}", "would be a wildcard"),
        ("input: {aws_kinesis: {streams: [s], dynamodb: {table: app}, start_from_oldest: false}}", "start_from_oldest"),
        ("input: {aws_kinesis: {streams: ['s:0'], dynamodb: {table: app}}}", "stream_name is a name"),
        ("input: {aws_sqs: {url: '${QUEUE_URL}'}}", "must show where the queue's name starts"),
        ("input: {aws_sqs: {url: a/q, credentials: {secret: s3cret}}}", "come from the environment"),
        ("input: {http_server: {path: '/{id}'}}", "path has a parameter"),
        ("input: {http_server: {}}\nhttp: {basic_auth: {enabled: true}}", "http.basic_auth has no equal"),
        ("output: {drop: {}}", "output.drop has no equal"),
        ("output: {stdout: {codec: append}}", "codec has an equal here only as lines"),
        ("output: {broker: {pattern: round_robin, outputs: [stdout: {}]}}", "only as fan_out"),
        ("output: {broker: {copies: 2, outputs: [stdout: {}]}}", "copies has no equal"),
        ("output: {broker: {outputs: [{}]}}", "outputs[0] must hold exactly one component"),
        (f"output: {{kafka_franz: {{{FRANZ_OUT}, key: s3cret}}}}", "key has an equal here only as"),
        (f"output: {{kafka_franz: {{{FRANZ_OUT}, batching: {{processors: [archive: {{}}]}}}}}}", "processors has no"),
        ("output: {file: {path: '${P:${! meta(\"s3cret\") }}'}}", "worked out for each message"),
        ("output: {http_client: {url: 'http://a', verb: PUT}}", "only as POST"),
        ("output: {http_client: {url: 'http://a', timeout: '${T}'}}", "while it holds a variable"),
        ("output: {http_client: {url: 'http://a', oauth2: {enabled: true}}}", "oauth2 has no equal"),
        ("output: {http_client: {url: s3cret}}", "expected a URL"),
        ("output: {aws_s3: {bucket: b, path: 'a/${KEY}'}}", "has a variable that may hold folders"),
        ("buffer: {memory: {}}", "buffer.memory has no equal"),
        ("cache_resources: [{label: a}]", "cache_resources has no equal"),
        (masking("user_idd: {strategy: hash, salt: '${SALT}'}"), 'did you mean "user_id"'),
        (masking("user_id: {strategy: pseudonymize}"), "Bento masks nothing"),
        (masking("user_id: {}"), "strategy is required"),
        (masking("user_id: {strategy: hash}", 'salt: "e\\u0301",'), "NFC"),
        (step("filters: {drop: {app_id: {contains: ['']}}}"), "would drop every event"),
        ("output:\n  file:\n    path: ${P:[a, s3cret]}", "the default of the variable P is not one text"),
        ("output:\n  file:\n    path: ${P:a\n}", "does not end on its line"),
        (
            "output:\n  broker:\n    outputs:\n"
            + "".join(f"      - aws_s3: {{bucket: b, path: 'e/${{! now() }}/{one}/x'}}\n" for one in ("raw", "masked")),
            "would share its folder",
        ),
        ("input: {}\ninput: {}", '"input" is already set on line 1'),
        ("input: {}\n---\ninput: {}", "this is not YAML: expected a single document"),
        ("input:\n\tstdin: {}", "this is not YAML"),
        ("input: *s3cret", "undefined alias"),
        ("input: !s3cret", "has a tag"),
        ("input: \x00", "U+0000"),
        ("input: &a [*a]", "refers to itself"),
        ("a: &a [" + "1," * 99 + "]\nb: &b [" + "*a," * 99 + "]\nc: [" + "*b," * 99 + "]", "more than 100,000 values"),
        ("", "no config of Bento"),
        ('source {\n  use "stdin" {}\n}', "no config of Bento"),
    ],
    ids=lambda value: value[:40],
)
def test_refusals_name_the_cause_and_no_value(text, reason):
    conversion = convert(text)
    said = "\n".join(text for _, text in conversion.remarks.refusals)
    assert reason in said
    assert "s3cret" not in said
    assert not conversion.hcl


def test_tuning_becomes_comments_and_anchors_are_followed(run):
    done = run("""
logger: {level: DEBUG}
metrics: {prometheus: {}}
output:
  broker:
    outputs:
      - kafka_franz: &shared {seed_brokers: [a:1], topic: t, max_in_flight: 64, batching: {count: 9}}
      - kafka_franz: {<<: *shared, topic: u}
      - {label: "my file", file: {path: out}}
""")
    for names in ("logger, metrics", "max_in_flight", "batching"):
        assert f"# Not carried over: {names}.".encode() in done.stdout
    config = evaluated(done.stdout)
    assert config["route kafka_franz"]["target"]["use kafka"] == KAFKA_TARGET
    assert config["route kafka_franz_2"]["target"]["use kafka"] == KAFKA_TARGET | {"topic_name": "u"}
    assert "route my_file" in config


def test_variables_stay_variables(daemon, run):
    daemon.environment |= {"A": "value-of-a", "B": "value-of-b"}
    done = run("""
output:
  http_client:
    url: ${A}
    headers:
      B: ${B:text}
      C: x${A}y${B:two words}z
      D: ${{A}} and ${{B:c}}
      E: ${my.name}
""")
    assert b"value-of" not in done.stdout
    for written in ("= env.A\n", '= env("B") == "" ? "text" : env("B")\n'):
        assert written in done.stdout.decode()
    for variables, b, c in [({}, "text", "two words"), ({"B": ""}, "text", "two words"), ({"B": "b"}, "b", "b")]:
        target = evaluated(done.stdout, A="a", **variables, **{"my.name": "e"})["target"]["use http"]
        assert target["headers"] == {"B": b, "C": f"xay{c}z", "D": "${A} and ${B:c}", "E": "e"}


@pytest.mark.parametrize(
    ("written", "default"),
    [('${P:"a b"}', "a b"), ('"${P:a\\tb}"', "a\tb"), ("'${P:it''s}'", "it's"), ("${P:a#b}/c", "a#b/c")],
)
def test_a_default_is_read_as_the_yaml_around_it(written, default):
    assert converted(f"output:\n  file:\n    path: {written}")["target"]["use file"]["path"] == default


def test_variables_may_decide_how_to_connect():
    text = """
input:
  kafka:
    addresses: [${BROKERS}]
    topics: [t]
    consumer_group: g
    start_from_oldest: ${OLDEST:true}
    tls: {enabled: ${TLS:false}, root_cas_file: ca.pem}
    sasl: {mechanism: ${MECHANISM:none}, user: ${NAME:}, password: ${PASSWORD:}}
"""
    names = ("offsets_initial", "enable_tls", "ca_file", "enable_sasl", "sasl_algorithm")
    for variables, expected in [
        ({}, [-2, "false", "", False, "sha512"]),
        ({"OLDEST": "false", "TLS": "true", "MECHANISM": "PLAIN"}, [-1, "true", "ca.pem", True, "plaintext"]),
    ]:
        source = converted(text, BROKERS="a:1,b:2", **variables)["source"]["use kafka"]
        assert [source[name] for name in names] == expected


def test_any_text_keeps_its_characters():
    rng = random.Random(1)
    pieces = [*"$$$%%{{}\"\\\n\t\r~ #a'é😀\x7f\u2028", "%{", "%{a}", "${", "env.A", "\0"]
    for _ in range(12):
        # A NUL stands for a variable. `${` would start one too, so it is written as Bento's escape.
        texts = ["x" + "".join(rng.choices(pieces, k=rng.randrange(8))) for _ in range(40)]
        texts = [unicodedata.normalize("NFC", text.replace("${", "${V}")) for text in texts]
        written = json.dumps(texts, ensure_ascii=False).replace("${V}", "${{V}}").replace("\\u0000", "${A}")
        written = written.replace("\x7f", "\\x7f").replace("\u2028", "\\L")
        config = converted(step(f"filters: {{drop: {{app_id: {{contains: {written}}}}}}}"), A="<a>")
        found = config["transform"]["use opensnowcat"]["filters"]["drop"]["app_id"]["contains"]
        assert found == [text.replace("\0", "<a>") for text in texts]


def test_an_empty_salt_of_a_field_yields_to_the_shared_one(daemon, run):
    hcl = run(
        masking("user_id: {strategy: hash, salt: '${OWN:}'}, app_id: {strategy: hash, salt: ''}", "salt: s,")
    ).stdout
    for own in ("", "own"):
        done = daemon.run(hcl, line(user_id="kim", app_id="shop"), env={"OWN": own})
        assert done.lines == [line(user_id=digest("kim" + (own or "s")), app_id=digest("shops"))]


def test_the_written_groups_of_an_address_count_and_bentos_are_named(daemon, run):
    done = run(masking("user_ipaddress: {strategy: anonymize_ip, anon_octets: 1, anon_segments: 4}"))
    assert "Bento ignores an integer in anon_octets, and uses 2" in done.stderr
    assert "anon_segments" not in done.stderr
    events = line(user_ipaddress="203.0.113.77") + b"\n" + line(user_ipaddress="1:2:3:4:5:6:7:8")
    masked = [columns_of(one)["user_ipaddress"] for one in daemon.run(done.stdout, events).lines]
    assert masked == ["203.0.113.x", "1:2:3:4:x:x:x:x"]


def test_the_other_options_of_the_step(daemon, run, receiver):
    done = run(
        step(
            "output_format: enriched_json, set_metadata: {app: app_id}, "
            f"schema_discovery: {{enabled: true, endpoint: '{receiver.url}', flush_interval: 1h, "
            "template: '{{SCHEMAS}}'}, "
            "filters: {transform: {hash_algo: MD5, "
            "fields: {com.acme.user.email: {strategy: redact, redact_value: gone}, "
            "user_id: {strategy: hash}}}}"
        )
    )
    assert evaluated(done.stdout)["transform"]["use opensnowcat"]["set_metadata"] == {"app": "app_id"}
    (event,) = daemon.run(done.stdout, line(user_id="kim", contexts=[entity("com.acme/user", {"email": "e"})])).objects
    assert event["user_id"] == hashlib.md5(b"kim").hexdigest()
    assert event["contexts"]["com_acme_user"]["data"] == [{"email": "gone"}]
    assert "iglu:com.acme/user/jsonschema/1-0-0" in json.loads(receiver.requests[0].body)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (masking("com.acme.user.email: {strategy: redact}"), "is masked, where Bento lets it pass"),
        (masking("user_id: {strategy: hash}"), "hashed without a salt"),
        (masking("user_ipaddress: {strategy: anonymize_ip}"), "add anon_segments = 4"),
        (masking("user_ipaddress: {strategy: anonymize_ip, anon_octets: 0}"), "0 leaves such addresses unmasked"),
        (
            step("set_metadata: {a: user_id}, filters: {transform: {fields: {user_id: {strategy: redact}}}}"),
            "before masking",
        ),
        (step("filters: {drop: {com.acme.user.role: {contains: [a]}}}"), "may drop more events"),
        (step("filters: {drop: {app_id: {contains: [${APPS}]}}}"), "is one item here"),
        (step("output_format: enriched_json"), "the event's own schema"),
        ("input: {aws_kinesis: {streams: [s], dynamodb: {table: app}}}", "checkpoints do not carry over"),
        ("input: {aws_sqs: {url: a/q}}", "AWS_REGION"),
        (f"input: {{kafka: {{{KAFKA_IN}, sasl: {{mechanism: PLAIN, user: u, password: p}}}}}}", "in the clear"),
        ("output: {file: {path: a/b}}", "must exist"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_difference_is_named_only_where_it_applies(text, warning):
    def warnings(text):
        conversion = convert(text)
        assert conversion.hcl
        return "\n".join(text for _, text in conversion.remarks.warnings)

    assert warning in warnings(text)
    assert warning not in warnings(masking("user_id: {strategy: hash}", "salt: s,") + "output: {file: {path: b}}")


def test_a_file_from_windows_converts_and_another_encoding_is_named(run):
    assert run(b"\xef\xbb\xbf" + EXAMPLE.replace("\n", "\r\n").encode()).stdout == run(EXAMPLE).stdout != b""
    done = run(EXAMPLE.encode("utf-16"))
    assert (done.status, done.stderr) == (1, "Error: bento.yaml is not UTF-8 text: it is in UTF-16; save it as UTF-8\n")


@pytest.mark.parametrize(
    "arguments", [("-c", "bento.yaml"), ("-c", "config"), ("validate", "-c", "bento.yaml"), ("bento.yaml",)]
)
def test_given_yaml_the_daemon_says_to_convert(daemon, arguments):
    (daemon.folder / arguments[-1]).write_text(EXAMPLE)
    del daemon.environment["ACCEPT_LIMITED_USE_LICENSE"]
    done = daemon.run(None, b"", *arguments)
    assert done.status != 0
    assert f"run: snowbridge-py convert {arguments[-1]} > config.hcl" in done.stderr


def test_hcl_is_hcl_whatever_its_name(daemon):
    hcl = 'target {\n  use "stdout" { data_only_output = true }\n}\n'
    (daemon.folder / "config.yaml").write_text(hcl)
    assert daemon.run(None, b"a", "-c", "config.yaml").lines == [b"a"]
    (daemon.folder / "config.yaml").write_text(hcl[:-2])
    assert "syntax error" in daemon.run(None, b"a", "-c", "config.yaml").stderr
