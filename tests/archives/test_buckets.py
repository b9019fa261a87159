"""How the command finds a bucket, signs in to it and writes to it."""

import base64
import hashlib
import http.client
import json
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest
from obstore.store import S3Store

from snowbridge_py.connectors.aws.s3 import obstore_config
from snowbridge_py.connectors.aws.settings import AwsSettings
from tests.support.command import block, hcl, wait_until
from tests.support.lake_events import events, put_schemas
from tests.support.lakes import ICEBERG, Lake, parquet
from tests.support.object_stores import S3_ENVIRONMENT, Bucket
from tests.support.receiver import Receiver

pytestmark = pytest.mark.slow

KMS = {"AWS_SERVER_SIDE_ENCRYPTION": "aws:kms", "AWS_SSE_KMS_KEY_ID": "the-key"}


@pytest.fixture
def proxy(daemon):
    """It refuses, and so keeps every request for a cloud's real host on loopback."""
    with Receiver() as server:
        server.answer_in_turn(then=403)
        daemon.environment |= S3_ENVIRONMENT | {"HTTPS_PROXY": server.url, "NO_GCE_CHECK": "true"}
        yield server


@pytest.fixture
def store(receiver, proxy):
    """It is empty, and takes every file."""
    receiver.answer = lambda request: (200, b"<ListBucketResult/>" if request.method == "GET" else b"", {"ETag": "e"})
    return receiver


@pytest.fixture
def watched(receiver, proxy, moto_port):
    """A bucket of moto's, whose requests `receiver` records."""

    def forward(request):
        headers = {name: value for name, value in request.headers.items() if name.lower() != "transfer-encoding"}
        with closing(http.client.HTTPConnection("127.0.0.1", moto_port)) as connection:
            connection.request(request.method, request.path, request.body, headers)
            answer = connection.getresponse()
            return answer.status, answer.read(), {name.title(): value for name, value in answer.getheaders()}

    receiver.answer = forward
    return Bucket(moto_port, receiver.url.removeprefix("http://"))


def archive(**options):
    return block("target", "archive", hcl(**options))


def puts_to(server):
    return [request for request in server.requests if request.method == "PUT"]


def first_host(daemon, proxy, config, env=None):
    process = daemon.start(config, env=env)
    wait_until(lambda: proxy.requests or process.poll() is not None)
    assert proxy.requests, process.log()
    return proxy.requests[0].path.removesuffix(":443")


def federated(folder, tokens):
    (folder / "identity").write_text("the-workload")
    account = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/pool/providers/one",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": tokens.url,
        "credential_source": {"file": str(folder / "identity")},
    }
    (path := folder / ".config/gcloud/application_default_credentials.json").parent.mkdir(parents=True)
    path.write_text(json.dumps(account))
    return str(path)


@pytest.fixture
def tokens():
    """Each token lasts so briefly that the next request needs a new one."""
    with Receiver() as server:
        server.answer = lambda _: (200, b'{"access_token": "token-%d", "expires_in": 0}' % len(server.requests))
        yield server


@pytest.mark.parametrize("named_by", ["credentials_path", "GOOGLE_APPLICATION_CREDENTIALS", "HOME"])
def test_gcs_takes_a_federated_identity_and_renews_its_token(daemon, store, proxy, tokens, named_by):
    path = federated(daemon.folder, tokens)
    options = {"credentials_path": path} if named_by == "credentials_path" else {}
    env = {} if options else {named_by: str(daemon.folder) if named_by == "HOME" else path}
    done = daemon.run(archive(url="gs://lake/a", custom_gcs_endpoint=store.url, **options), b"line", env=env)
    assert (done.status, len(puts_to(store)), proxy.requests) == (0, 1, []), done.stderr
    listing, put = (request.headers["Authorization"] for request in store.requests)
    assert listing != put == f"Bearer token-{len(tokens.requests)}"
    assert parse_qs(tokens.requests[0].body.decode())["subject_token"] == ["the-workload"]


def test_a_refused_identity_stops_the_start_with_googles_code(daemon, store, tokens):
    tokens.answer_in_turn(then=(400, b'{"error": "invalid_grant", "error_description": "the-workload is unknown"}'))
    path = federated(daemon.folder, tokens)
    done = daemon.run(archive(url="gs://lake/a", custom_gcs_endpoint=store.url, credentials_path=path))
    assert f"cannot sign in to gs://lake/a with {path} (invalid_grant)" in done.cause
    assert "the-workload" not in done.stderr


def test_a_token_in_the_environment_wins_over_googles_default_file(daemon, store, tokens):
    env = {"GOOGLE_APPLICATION_CREDENTIALS": federated(daemon.folder, tokens), "GOOGLE_BEARER_TOKEN": "given"}
    daemon.run(archive(url="gs://lake/a", custom_gcs_endpoint=store.url), b"line", env=env)
    assert [request.headers["Authorization"] for request in puts_to(store)] == ["Bearer given"]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, ["sha256"]),
        ({"AWS_CHECKSUM_ALGORITHM": "CRC64NVME"}, ["crc64nvme"]),
        ({"AWS_REQUEST_CHECKSUM_CALCULATION": "when_required"}, []),
    ],
)
def test_a_file_for_s3_has_a_checksum_unless_that_is_switched_off(daemon, store, env, expected):
    daemon.run(archive(url="s3://lake/a", region="eu-west-1", custom_aws_endpoint=store.url), b"line", env=env)
    (put,) = puts_to(store)
    assert [name.rpartition("-")[2] for name in put.headers if name.startswith("x-amz-checksum-")] == expected
    if not env:
        assert base64.b64decode(put.headers["x-amz-checksum-sha256"]) == hashlib.sha256(put.body).digest()


def load_and_compact(daemon, bucket, **options):
    lake = Lake(daemon, **bucket.options() | options, iceberg=ICEBERG)
    for _ in range(2):
        lake.load(events([0]))
    assert "2 files with 2 rows became 1 file with 1 row" in lake.compact("--include-open")


def test_every_write_for_a_table_has_the_checksum_that_object_lock_needs(daemon, receiver, watched):
    load_and_compact(daemon, watched)
    puts = puts_to(receiver)
    assert all(any(kind in put.path for put in puts) for kind in (".parquet", ".avro", ".metadata.json"))
    assert [put.path for put in puts if "x-amz-checksum-" not in str(put.headers)] == []
    # Such a header would override the bucket's default encryption.
    assert not any("x-amz-server-side-encryption" in request.headers for request in receiver.requests)


def test_nothing_is_listed_in_s3_tables(daemon, receiver, watched):
    catalog = ICEBERG["catalog"] | {"warehouse": watched.options()["url"], "rest.signing-name": "s3tables"}
    lake = Lake(daemon, **watched.options() | {"url": None}, iceberg=ICEBERG | {"catalog": catalog})
    lake.load(events([0, 0]))
    assert "became 1 file with 1 row" in lake.compact("--include-open")
    # The SQL catalog looks for its own file of metadata by listing, where a REST catalog would write it itself.
    assert [one.path for one in receiver.requests if "list-type" in one.path and "metadata.json" not in one.path] == []


def test_a_table_works_in_a_bucket_with_object_lock(daemon, minio_bucket):
    load_and_compact(daemon, minio_bucket, url=f"s3://{minio_bucket.locked_sibling()}/events")


def test_the_variables_for_encryption_reach_all_but_a_tables_metadata(daemon, receiver, watched):
    daemon.environment |= KMS
    load_and_compact(daemon, watched)
    folder = Lake(daemon, **watched.options("folder"))
    for _ in range(2):
        folder.load(events([0]))
    folder.compact("--include-open")
    assert any("/_upkeep/" in put.path for put in puts_to(receiver))
    for write in (one for one in receiver.requests if one.method == "PUT" or "?uploads" in one.path):
        found = [write.headers[f"x-amz-server-side-encryption{end}"] for end in ("", "-aws-kms-key-id")]
        assert found == ([None, None] if "/metadata/" in write.path else list(KMS.values())), write.path


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"])
def test_the_configs_endpoint_wins_over_the_environments(daemon, watched, proxy, variable):
    daemon.environment[variable] = proxy.url
    Lake(daemon, **watched.options(), iceberg=ICEBERG).load(events([0]))
    assert proxy.requests == []


def test_the_endpoint_of_a_profile_gets_both_data_and_metadata(daemon, watched, receiver):
    (path := daemon.folder / "profiles").write_text(f"[default]\nendpoint_url = {receiver.url}\n")
    daemon.environment["AWS_CONFIG_FILE"] = str(path)
    iceberg = ICEBERG | {"catalog": ICEBERG["catalog"] | {"s3.proxy-uri": receiver.url}}
    Lake(daemon, **watched.options() | {"custom_aws_endpoint": None}, iceberg=iceberg).load(events([0]))
    assert {key.split("/")[1] for key in watched.objects() if "." in key} == {"data", "metadata"}


HOSTS = {
    "eu-west-1": "lake.s3.eu-west-1.amazonaws.com",
    "us-east-1": "lake.s3.us-east-1.amazonaws.com",
    "cn-north-1": "lake.s3.cn-north-1.amazonaws.com.cn",
    "eusc-de-east-1": "lake.s3.eusc-de-east-1.amazonaws.eu",
    "us-iso-east-1": "lake.s3.us-iso-east-1.c2s.ic.gov",
}


@pytest.mark.parametrize(
    ("bucket", "region", "env", "host"),
    [
        *(("lake", region, {}, host) for region, host in HOSTS.items()),
        ("lake", "us-gov-west-1", {"AWS_USE_FIPS_ENDPOINT": "true"}, "lake.s3-fips.us-gov-west-1.amazonaws.com"),
        ("a.lake", "cn-north-1", {}, "s3.cn-north-1.amazonaws.com.cn"),  # No certificate covers a name with a dot.
    ],
)
def test_each_region_has_its_own_host(daemon, proxy, bucket, region, env, host):
    assert first_host(daemon, proxy, archive(url=f"s3://{bucket}/a", region=region), env) == host


@pytest.mark.parametrize("region", ["cn-north-1", "eusc-de-east-1", "us-iso-east-1"])
def test_a_tables_metadata_goes_to_the_same_host(daemon, proxy, region):
    """Without a `url`, the first request is for the table's metadata."""
    catalog = ICEBERG["catalog"] | {"warehouse": "s3://lake", "s3.proxy-uri": proxy.url}
    put_schemas(daemon.folder / "iglu")
    config = parquet(url=None, region=region, iceberg=ICEBERG | {"catalog": catalog})
    assert first_host(daemon, proxy, config) == HOSTS[region]


@pytest.mark.parametrize("named_by", ["credentials_path", "GOOGLE_APPLICATION_CREDENTIALS"])
def test_a_tables_metadata_in_gcs_is_written_with_the_federated_identity(daemon, store, tokens, named_by):
    token = {"access_token": "t", "expires_in": 3600, "token_type": "Bearer"}
    token["issued_token_type"] = "urn:ietf:params:oauth:token-type:access_token"
    tokens.answer_in_turn(then=(200, json.dumps(token).encode(), {"Content-Type": "application/json"}))
    path = federated(daemon.folder, tokens)
    options = {"credentials_path": path} if named_by == "credentials_path" else {}
    # Arrow ignores NO_GCE_CHECK, so its search for a metadata service is kept on loopback.
    env = {"GCE_METADATA_ROOT": store.url.removeprefix("http://")} | ({} if options else {named_by: path})
    put_schemas(daemon.folder / "iglu")
    daemon.start(parquet(url="gs://lake/a", custom_gcs_endpoint=store.url, iceberg=ICEBERG, **options), env=env)
    first, *_ = wait_until(lambda: [one for one in store.requests if "metadata.json" in one.path], 20)
    assert first.headers["Authorization"] == "Bearer t"


@pytest.mark.parametrize(("bucket", "root"), [("lake", ""), ("a.lake", "/a.lake")])
def test_a_request_to_amazon_names_the_bucket_once(store, monkeypatch, bucket, root):
    for name, value in S3_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    config = obstore_config(AwsSettings(region="eu-west-1"), bucket)
    config["aws_endpoint_url_s3"] = store.url + urlsplit(config["aws_endpoint_url_s3"]).path
    S3Store(bucket, config=config, client_options={"allow_http": True}).put("a/b", b"line")
    assert [request.path for request in store.requests] == [f"{root}/a/b"]
