"""Buckets on loopback: MinIO for S3 and GCS, moto for S3, and Azurite."""

import base64
import gzip
import hmac
import json
import uuid
from email.utils import formatdate

import botocore.config
import botocore.session
import requests
from obstore.store import S3Store

from snowbridge_py.connectors.files.compression import zstd
from tests.support.aws import ENVIRONMENT, REGION
from tests.support.command import free_port
from tests.support.tools import conda_program, listening, npm_packages

KEY = "dummy-key"  # MinIO wants eight characters
S3_ENVIRONMENT = ENVIRONMENT | {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": KEY}
AZURE_KEY = "ZHVtbXk="


def serve_minio(folder):
    program = conda_program("minio", "minio-server")
    offline = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": KEY}
    command = [
        program,
        "server",
        "--address",
        f"127.0.0.1:{(port := free_port())}",
        "--certs-dir",
        folder / "certs",
        folder / "data",
    ]
    return listening(command, port, **offline)


def serve_azurite():
    program = npm_packages("azurite", "azurite@3.35") / ".bin" / "azurite-blob"
    options = ["--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence", "--blobHost", "127.0.0.1"]
    return listening(
        [program, *options, "--blobPort", str(port := free_port())], port, AZURITE_ACCOUNTS=f"shop:{AZURE_KEY}"
    )


def new_container(port, name):
    """Returns the account's endpoint. The request is signed by hand, to spare the tests Azure's storage client."""
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2021-08-06"}
    signed = ["PUT", *[""] * 11, *map(":".join, headers.items()), f"/shop/shop/{name}", "restype:container"]
    signature = base64.b64encode(hmac.digest(base64.b64decode(AZURE_KEY), "\n".join(signed).encode(), "sha256"))
    headers["Authorization"] = f"SharedKey shop:{signature.decode()}"
    endpoint = f"http://127.0.0.1:{port}/shop"
    requests.put(f"{endpoint}/{name}?restype=container", headers=headers).raise_for_status()
    return endpoint


class Bucket:
    """A new one. The daemon reaches it at `address`, which may be a proxy's."""

    def __init__(self, port, address=None, name=None):
        self.name, self.endpoint = name or uuid.uuid4().hex, f"http://127.0.0.1:{port}"
        keys = {"aws_access_key_id": KEY, "aws_secret_access_key": KEY}
        config = botocore.config.Config(proxies={}, retries={"mode": "standard", "max_attempts": 10})
        self._client = client = botocore.session.get_session().create_client(
            "s3", REGION, endpoint_url=self.endpoint, config=config, **keys
        )
        client.create_bucket(Bucket=self.name, CreateBucketConfiguration={"LocationConstraint": REGION})
        self.store = S3Store(
            self.name, endpoint=self.endpoint, region=REGION, client_options={"allow_http": True}, **keys
        )
        self._daemons_endpoint = f"http://{address}" if address else self.endpoint

    def options(self, folder="events"):
        return {"url": f"s3://{self.name}/{folder}", "region": REGION, "custom_aws_endpoint": self._daemons_endpoint}

    def locked_sibling(self):
        """Makes another bucket, which keeps every version for a day, and returns its name."""
        name, rule = uuid.uuid4().hex, {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
        self._client.create_bucket(Bucket=name, ObjectLockEnabledForBucket=True)
        self._client.put_object_lock_configuration(
            Bucket=name, ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
        )
        return name

    def gcs_options(self, folder, scratch):
        """GCS's XML API is close enough to S3's for MinIO, if nobody needs to sign in."""
        anyone = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": f"arn:aws:s3:::{self.name}*"}
        self._client.put_bucket_policy(
            Bucket=self.name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [anyone]})
        )
        account = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
        (path := scratch / "account.json").write_text(json.dumps(account))
        return {
            "url": f"gs://{self.name}/{folder}",
            "custom_gcs_endpoint": self.endpoint,
            "credentials_path": str(path),
        }

    def objects(self, folder="events"):
        return {one["path"]: bytes(self.store.get(one["path"]).bytes()) for one in self.store.list(folder).collect()}


def lines_in(data):
    unpack = gzip.decompress if data[:1] == b"\x1f" else zstd.decompress if data[:2] == b"\x28\xb5" else bytes
    return unpack(data).split(b"\n")[:-1]


def files_in(folder):
    """The lines of each finished file, by its path below the folder."""
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file() and path.parent.name != "_temporary"]
    return {str(path.relative_to(folder)): lines_in(path.read_bytes()) for path in paths}


def all_lines_in(folder):
    return [line for lines in files_in(folder).values() for line in lines]
