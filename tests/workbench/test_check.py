import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
from confluent_kafka import Producer

from tests.support.certificates import Certificates
from tests.support.command import block, chain, free_port, hcl, route, step
from tests.support.databases import PASSWORD
from tests.support.receiver import Receiver

SECRET = "s3cret-of-ours"


def check(daemon, config, *options):
    """Returns the status and each part's findings as one text. Nothing may have been made in the folder."""
    before = set(daemon.folder.rglob("*"))
    done = daemon.run(config, b"", "check", "--json", *options, env={"KEY": SECRET})
    assert {path.name for path in set(daemon.folder.rglob("*")) - before if path.name[:4] != ".std"} <= {"config.hcl"}
    assert done.stdout, done.stderr
    assert [one for one in (SECRET, PASSWORD) if one in done.stdout.decode() + done.stderr] == []
    parts = {}
    for part in json.loads(done.stdout):
        name = part.pop("part").removeprefix("target of route ").partition(" (")[0]
        parts[name] = " | ".join(f"{verdict}: {text}" for verdict, texts in part.items() for text in texts)
    return done.status, parts


def expect(parts, **starts):
    """Each part must have all of its texts, and a fault only if one is expected."""
    for name, texts in starts.items():
        assert [text for text in texts if text not in parts[name]] == [], parts[name]
        assert ("mend:" in parts[name]) == any(text.startswith("mend:") for text in texts), parts[name]


def routes(**targets):
    return "".join(route(name, target) for name, target in targets.items())


def http(url, extra="", **options):
    return block("target", "http", hcl(url=url, raw_body=True, **options) + extra)


@pytest.mark.slow
def test_files_and_hosts_are_tried_and_only_a_connection_test_is_sent(daemon, receiver):
    test, key = {"request_body": "{}", "expected_status_code": 400}, "headers = { key = env.KEY }"
    oauth = {"client_id": "a", "client_secret": "b", "refresh_token": "c", "token_url": f"{receiver.url}/token"}
    receiver.answer = lambda request: 400 if request.path == "/good" else 401
    certificates = Certificates(daemon.folder)
    with Receiver(tls=certificates.server_context()) as secure, socket.create_server(("127.0.0.1", 0)) as taken:
        config = routes(
            plain=http(f"{receiver.url}/?key={SECRET}"),
            good=http(f"{receiver.url}/good", key, connection_test=test),
            expired=http(f"{receiver.url}/expired", key, connection_test=test),
            refreshed=http(receiver.url, oauth_client=oauth, connection_test=test),
            older=http(receiver.url, connection_test=test, **{f"oauth2_{name}": one for name, one in oauth.items()}),
            down=http(f"http://ann:{SECRET}@127.0.0.1:{free_port()}"),
            untrusted=http(secure.url),
            trusted=http(secure.url, ca_file=certificates.ca_file),
            vendor=block("target", "amplitude", hcl(url=receiver.url, api_key=SECRET)),
            file=block("target", "file", hcl(path="out")),
            lost=block("target", "file", hcl(path="nowhere/out")),
            lake=block("target", "archive", hcl(url="lake/events")),
        )
        config += (
            block("source", "http", hcl(url=f"127.0.0.1:{taken.getsockname()[1]}")) + 'buffer { path = "spool" }\n'
        )
        status, parts = check(daemon, config + block("failure_target", "file", hcl(path="failed")))
    assert (status, sorted(request.path for request in receiver.requests + secure.requests)) == (
        1,
        ["/expired", "/good"],
    )
    expect(
        parts,
        source=["not_checked: the address", "in use"],
        plain=["takes a connection", "not_checked: the URL's path and the credentials"],
        good=["ok: connection_test got status 400"],
        expired=["mend: connection_test expects status 400, and got status 401"],
        refreshed=["not_checked: the credentials"],
        older=["not_checked: the credentials"],
        down=["mend: cannot connect to 127.0.0.1", "refused"],
        untrusted=["mend: the certificate"],
        trusted=["with TLS"],
        vendor=["takes a connection", "not_checked: the credentials"],
        file=["ok: files can be made"],
        lost=["mend: cannot make a file in nowhere"],
        lake=["can be made"],
        **{"buffer after the source": ["can be made"]},
    )


@pytest.mark.slow
def test_steps_registries_and_reporters(daemon, receiver):
    receiver.answer = lambda request: 401
    repository = {"name": "ours", "priority": 0, "vendorPrefixes": []}
    data = {
        "cacheSize": 1,
        "repositories": [repository | {"connection": {"http": {"uri": receiver.url, "apikey": SECRET}}}],
    }
    resolver = {"schema": "iglu:com.snowplowanalytics.iglu/resolver-config/jsonschema/1-0-0", "data": data}
    (daemon.folder / "in").mkdir()
    files = {"resolver.json": json.dumps(resolver), "list": "ann\n", "in/a": "x", "own.py": "def main(m): return m"}
    for name, text in files.items():
        (daemon.folder / name).write_text(text)
    catalog = {"table": "a.events", "catalog": {"type": "sql", "uri": "sqlite:///catalog.db"}}
    config = block("source", "archive", hcl(url="in", checkpoint="progress")) + chain(
        step("suppress", list="list", fields=["user_id"]), step("python", script_path="own.py")
    )
    config += block(
        "target", "archive", hcl(url="lake", format="parquet", resolver_path="resolver.json", iceberg=catalog)
    )
    monitoring = {
        "webhook": {"endpoint": f"{receiver.url}/{SECRET}"},
        "server": {"address": f"127.0.0.1:{free_port()}"},
    }
    _, parts = check(daemon, config + hcl(monitoring=monitoring) + block("failure_target", "stdout"))
    assert {request.method for request in receiver.requests} == {"GET"}
    expect(parts, source=["first object read", "progress can be made"], webhook=["not_checked: whether it takes"])
    expect(parts, target=["not_checked: the Iceberg table"], **{"monitoring server": ["is free"]})
    expect(parts, **{"step 1": ["can be read"], "step 2": ["not_checked"], 'Iglu repository "ours"': ["mend: ", "401"]})


@pytest.mark.parametrize(("host", "clashes"), [("127.0.0.1", True), ("localhost", True), ("127.0.0.2", False)])
def test_two_parts_may_not_take_one_port(daemon, host, clashes):
    port = free_port()
    server = hcl(monitoring={"server": {"address": f"{host}:{port}"}})
    status, parts = check(daemon, block("source", "http", hcl(url=f"127.0.0.1:{port}")) + server)
    assert (status, f"takes the port {port} too" in parts["monitoring server"]) == (clashes, clashes)


def test_a_link_to_a_missing_folder_and_a_missing_licence_must_be_mended(daemon):
    (daemon.folder / "out").symlink_to("unmounted/out")
    daemon.environment["ACCEPT_LIMITED_USE_LICENSE"] = ""
    _, parts = check(daemon, block("target", "file", hcl(path="out")))
    expect(parts, target=["mend: cannot make a file in", "unmounted"], licence=["mend: the daemon starts only"])


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("setpriv"), reason="only root can give a file away")
def test_a_buffer_of_another_user_must_be_mended(daemon):
    for name in ("volume", "own", "restored/pipeline-1"):
        (daemon.folder / name).mkdir(parents=True)
        (daemon.folder / name).chmod(0o777)
    (daemon.folder / "restored/pipeline-1/buffer.sqlite").touch(0o644)
    for name in ("volume", "restored/pipeline-1/buffer.sqlite"):
        os.chown(daemon.folder / name, 65534, -1)
    buffered = {name: block("target", "stdout") + hcl(buffer={"path": name}) for name in ("volume", "own", "restored")}
    (daemon.folder / "config.hcl").write_text(routes(**buffered))
    as_a_user = ["setpriv", "--bounding-set=-fowner,-dac_override", sys.executable, "-m", "snowbridge_py"]
    command = [*as_a_user, "check", "--json", "--config", "config.hcl"]
    done = subprocess.run(command, cwd=daemon.folder, capture_output=True, check=False)
    volume, own, restored = (str(one["mend"]) for one in json.loads(done.stdout) if one["part"].startswith("buffer"))
    assert ("cannot be made private" in volume, own, "cannot read and write" in restored) == (True, "[]", True)


def test_a_plugin_without_a_check_is_not_called_well(daemon):
    done = daemon.run(block("target", "scripted"), b"", "check")
    assert (done.status, b"not checked: anything, since this plugin has no check" in done.stdout) == (0, True)
    assert b"1 could not be made, 0 faults to mend" in done.stdout


def test_aws_is_only_asked(daemon, moto, moto_bucket):
    stream, queue = moto.new_stream(), moto.new_queue()
    config = moto.kinesis_source(stream) + routes(
        stream=moto.use("target", "kinesis", stream_name=stream),
        queue=moto.use("target", "sqs", queue_name=queue),
        gone=moto.use("target", "sqs", queue_name="gone"),
        bucket=block("target", "archive", hcl(**moto_bucket.options())),
        misspelt=block("target", "archive", hcl(**moto_bucket.options() | {"url": "s3://misspelt/events"})),
    )
    moto.requests.clear()
    _, parts = check(daemon, config + block("failure_target", "stdout"))
    asked = {request.headers["X-Amz-Target"].partition(".")[2] for request in moto.requests}
    assert (asked, moto_bucket.objects()) == ({"DescribeStream", "ListShards", "DescribeTable", "GetQueueUrl"}, {})
    expect(
        parts,
        source=["can be listed", "not_checked: the right to make the DynamoDB table"],
        stream=["exists", "not_checked: the right to put"],
        queue=["exists", "not_checked: the right to send"],
        gone=['mend: the SQS queue "gone" does not exist'],
        bucket=["can be listed", "not_checked: the right to write"],
        misspelt=["mend: s3://misspelt/events does not exist"],
    )


def test_brokers_keep_their_messages_and_get_no_topic(daemon, mock_kafka, fake_pubsub, fake_eventhub):
    fake_pubsub.put([b"waiting"])
    config = fake_pubsub.source() + routes(
        topic=mock_kafka.target(mock_kafka.new_topic()),
        misspelt=mock_kafka.target("misspelt"),
        google=fake_pubsub.target(),
        azure=fake_eventhub.target(),
    )
    _, parts = check(daemon, config + block("failure_target", "stdout"))
    assert "misspelt" not in mock_kafka.client(Producer).list_topics(timeout=30).topics
    assert (fake_pubsub.acknowledged(), len(fake_pubsub.messages()), fake_eventhub.received()) == (0, 1, [])
    expect(
        parts,
        source=["ok: ", "pubsub.subscriptions.consume"],
        topic=["exists", "not_checked: the right to write"],
        misspelt=['mend: Kafka does not list the topic "misspelt"'],
        google=["ok: ", "pubsub.topics.publish"],
        azure=["opens a link"],
    )


def test_databases_get_no_table_and_the_printed_grant_mends_the_fault(daemon, real_postgresql, clickhouse):
    warehouse, guest = real_postgresql, f"guest_{real_postgresql.name}"
    (daemon.folder / "iglu" / "schemas").mkdir(parents=True)
    warehouse.execute(f"CREATE USER {guest} PASSWORD '{PASSWORD}'")
    assert daemon.run(warehouse.target(schema="loaded")).status == 0
    config = routes(
        owner=warehouse.target(),
        wrong=warehouse.target(url=warehouse.url(password=SECRET)),
        guest=warehouse.target(url=warehouse.url(user=guest)),
        loader=warehouse.target(url=warehouse.url(user=guest), schema="loaded"),
        clickhouse=clickhouse.config(),
    )
    _, parts = check(daemon, config)
    expect(
        parts,
        owner=["ok: the user has the right to make tables"],
        wrong=["mend: cannot connect to PostgreSQL"],
        guest=["mend: the user may not make the missing table"],
        loader=["mend: the user may not load loaded.events"],
        clickhouse=["takes the login", "ok: the user has SELECT, INSERT, CREATE TABLE"],
    )
    warehouse.execute(*(parts[name].partition("run: ")[2] for name in ("guest", "loader")))
    status, parts = check(daemon, config.replace(SECRET, PASSWORD))
    expect(parts, guest=["right to make tables"], loader=["right to insert", "not_checked: whether each entity"])
    assert (status, warehouse.tables(), clickhouse.count("events_raw")) == (0, [], 0)


def test_row_level_security_must_be_mended_even_if_a_policy_allows_all(daemon, real_postgresql):
    warehouse = real_postgresql
    (daemon.folder / "iglu" / "schemas").mkdir(parents=True)
    assert daemon.run(warehouse.target()).status == 0
    warehouse.execute("CREATE TABLE atomic.cart_1 (root_id uuid)", "CREATE TABLE atomic.notes (note text)")
    for table in ("events", "cart_1", "notes"):
        warehouse.execute(
            f"ALTER TABLE atomic.{table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            f"CREATE POLICY anyone ON atomic.{table} USING (true)",
        )
    _, parts = check(daemon, warehouse.target())
    expect(parts, target=["mend: row-level security keeps the user from loading atomic.cart_1, atomic.events;"])
    warehouse.execute(parts["target"].partition("run: ")[2])
    assert check(daemon, warehouse.target())[0] == 0
