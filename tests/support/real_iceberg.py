"""Iceberg's own REST handlers, SeaweedFS's catalog and Spark, on loopback. Needs a JDK 17 or 21, and Maven."""

import contextlib
import http.client
import json
import os
import subprocess
import uuid
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session
from pyiceberg.catalog import load_catalog

from tests.support.aws import REGION
from tests.support.command import free_port, wait_until
from tests.support.duck import plain
from tests.support.object_stores import KEY, S3_ENVIRONMENT
from tests.support.receiver import Receiver
from tests.support.tools import cached, conda_program, listening

_SOURCES = Path(__file__).with_name("iceberg_peers")
_FILE_IO = "org.apache.iceberg.io.ResolvingFileIO"
_OPENED_PACKAGES = (
    "java.lang",
    "java.lang.invoke",
    "java.net",
    "java.nio",
    "java.util",
    "sun.nio.ch",
    "sun.util.calendar",
)
_SPARK_SETTINGS = {
    "master": "local[1]",
    "driver.host": "127.0.0.1",
    "driver.bindAddress": "127.0.0.1",
    "ui.enabled": "false",
    "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "sql.session.timeZone": "UTC",
    "sql.shuffle.partitions": "1",
    # Compiling a query over hundreds of columns takes longer than running it on a few rows.
    "sql.codegen.wholeStage": "false",
    "sql.codegen.factoryMode": "NO_CODEGEN",
}


def s3_properties(endpoint):
    """They suit both PyIceberg and Iceberg's Java library."""
    keys = {"s3.access-key-id": KEY, "s3.secret-access-key": KEY}
    return keys | {
        "s3.endpoint": endpoint,
        "s3.path-style-access": "true",
        "s3.region": REGION,
        "client.region": REGION,
    }


class RestCatalog:
    """`properties` are what a client needs. `warehouse` is where the catalog puts a table that names no place."""

    def __init__(self, uri, warehouse, properties):
        self.uri, self.warehouse = uri, warehouse
        self.properties = {"type": "rest", "uri": uri} | properties

    def client(self):
        return load_catalog("default", **self.properties)

    def metadata_location(self, table):
        return self.client().load_table(table).metadata_location


class CatalogFront(Receiver):
    """Stands before a RestCatalog. It passes each request on, until a test sets another `answer`."""

    def __init__(self, catalog):
        super().__init__()
        self._behind = catalog.uri.removeprefix("http://")
        self.properties = catalog.properties | {"uri": self.url}
        self.answer = self.forward

    def forward(self, request):
        with contextlib.closing(http.client.HTTPConnection(self._behind)) as connection:
            connection.request(request.method, request.path, request.body)
            response = connection.getresponse()
            return response.status, response.read()


def adds_a_snapshot(request):
    return request.method == "POST" and b'"add-snapshot"' in request.body


def refusal(status, kind, message):
    return status, json.dumps({"error": {"code": status, "type": kind, "message": message}}).encode()


@contextlib.contextmanager
def serve_rest_catalog(folder, s3_endpoint=None):
    """Its tables may be on the disk, or with `s3_endpoint` in a bucket."""
    access = s3_properties(s3_endpoint) if s3_endpoint else {}
    warehouse = f"file://{folder}/warehouse"
    properties = access | {
        "uri": f"jdbc:sqlite:{folder}/catalog.db",
        "clients": "1",
        "warehouse": warehouse,
        "io-impl": _FILE_IO,
        "jdbc.strict-mode": "true",  # Otherwise a table needs no namespace.
    }
    with _java(folder, "org.apache.iceberg.rest.RestCatalog", *map("=".join, properties.items())) as process:
        yield RestCatalog(f"http://127.0.0.1:{int(_next_line(process))}", warehouse, access)


@contextlib.contextmanager
def serve_seaweedfs(folder):
    """A table bucket, whose catalog wants requests that are signed as S3 Tables' are."""
    program = conda_program("weed", "seaweedfs")
    names = [f"{server}.port{kind}" for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = {name: free_port() for name in [*names, "s3.port.iceberg"]}
    command = [
        *(program, "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": KEY}
    tables = botocore.session.get_session().create_client(
        "s3tables", REGION, endpoint_url=endpoint, config=botocore.config.Config(proxies={}), **keys
    )

    def make_bucket():
        with contextlib.suppress(botocore.exceptions.ClientError, botocore.exceptions.ConnectionError):
            return tables.create_table_bucket(name="warehouse")

    with listening(command, ports["s3.port.iceberg"], **S3_ENVIRONMENT) as port:
        wait_until(make_bucket)
        signing = {"rest.sigv4-enabled": "true", "rest.signing-name": "s3", "rest.signing-region": REGION}
        signing |= {"client.access-key-id": KEY, "client.secret-access-key": KEY, "warehouse": "s3://warehouse"}
        yield RestCatalog(f"http://127.0.0.1:{port}", "s3://warehouse", signing | s3_properties(endpoint))


class SparkError(Exception):
    pass


class Spark:
    def __init__(self, process):
        self._process = process

    def use(self, catalog):
        """From now on, a table's name is looked up in this RestCatalog."""
        name = f"lake_{uuid.uuid4().hex}"
        self.sql(f"SET spark.sql.catalog.{name} = org.apache.iceberg.spark.SparkCatalog")
        for key, value in (catalog.properties | {"cache-enabled": "false", "io-impl": _FILE_IO}).items():
            self.sql(f"SET `spark.sql.catalog.{name}.{key}` = {value}")
        self.sql(f"USE {name}")

    def sql(self, statement):
        """Returns the rows as `plain` gives them."""
        self._process.stdin.write(statement.replace("\n", " ").encode() + b"\n")
        self._process.stdin.flush()
        answer = json.loads(_next_line(self._process))
        if "error" in answer:
            raise SparkError(answer["error"])
        return [plain(json.loads(row)) for row in answer["rows"]]

    def table_rows(self, table, columns="*"):
        return sorted(self.sql(f"SELECT {columns} FROM {table}"), key=lambda row: row["event_id"])


@contextlib.contextmanager
def serve_spark(folder):
    """Spark goes on starting in the background, and its first statement waits for it."""
    options = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED_PACKAGES]
    options += [f"-Dspark.{name}={value}" for name, value in _SPARK_SETTINGS.items()]
    with _java(folder, *options, "SparkShell") as process:
        yield Spark(process)


def _class_path():
    pom, sources = _SOURCES / "pom.xml", sorted(_SOURCES.glob("*.java"))
    fetch = ["mvn", "--quiet", "--batch-mode", "--file", pom, "dependency:copy-dependencies"]
    jars = cached("spark", pom.read_bytes(), lambda folder: [*fetch, f"-DoutputDirectory={folder}"])
    recipe = b"".join(path.read_bytes() for path in [pom, *sources])
    build = ["javac", "-proc:none", "-cp", f"{jars}/*", *sources, "-d"]
    classes = cached("iceberg-peers", recipe, lambda folder: [*build, folder])
    # The AWS bundle holds a partial copy of Log4j, which must not hide Spark's.
    in_order = sorted(jars.iterdir(), key=lambda jar: ("aws-bundle" in jar.name, jar.name))
    return os.pathsep.join(map(str, [classes, *in_order]))


@contextlib.contextmanager
def _java(folder, *arguments):
    # These programs live too briefly for the optimising compiler to pay off.
    options = ["-Xmx1g", "-Xss8m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC"]
    command = ["java", *options, f"-Djava.io.tmpdir={folder}", "-cp", _class_path(), *arguments]
    environment = os.environ | S3_ENVIRONMENT | {"SPARK_LOCAL_IP": "127.0.0.1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        (folder / "java.log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=log, **pipes) as process,
    ):
        process.log = (folder / "java.log").read_text
        try:
            yield process
        finally:
            process.kill()


def _next_line(process):
    text = process.stdout.readline()
    assert text, process.log()[-3000:]
    return text
