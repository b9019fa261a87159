"""What a versioned bucket in S3 keeps of replaced and deleted objects. obstore cannot list that."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from botocore.config import Config
from botocore.session import Session

from snowbridge_py.connectors.aws.credentials import AwsCredentials
from snowbridge_py.connectors.aws.services import explained
from snowbridge_py.connectors.aws.settings import AwsSettings
from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, ServiceError, persist_blocking
from snowbridge_py.connectors.object_stores.settings import Location
from snowbridge_py.connectors.object_stores.store import StoredObject

_CONFIG = Config(retries={"mode": "standard", "total_max_attempts": 1})  # Our own retries are logged.


class OldVersions:
    """Its methods raise ServiceError. The `version` of its objects is S3's id of that version."""

    def __init__(self, settings: AwsSettings, url: Location) -> None:
        self._settings, self._bucket, self._prefix = settings, url.bucket, f"{url.folder}/" if url.folder else ""
        self._name = f"the history of {url}"
        self._credentials = AwsCredentials(settings, str(url))
        self._keys: Any = None

    def objects(self) -> Iterator[StoredObject]:
        for page in self._pages():
            for one in page.get("Versions", ()):
                if not one["IsLatest"]:
                    key = one["Key"].removeprefix(self._prefix)
                    yield StoredObject(key, one["Size"], one["LastModified"].timestamp(), one["VersionId"])

    def read(self, stored: StoredObject, start: int, length: int) -> bytes:
        answer = self._call("get_object", **self._named(stored), Range=f"bytes={start}-{start + length - 1}")
        with explained(self._name):
            return bytes(answer["Body"].read())

    def delete(self, stored: StoredObject) -> None:
        self._call("delete_object", **self._named(stored))

    def delete_lone_markers(self) -> None:
        """The marker of a deletion keeps the key. It can go only if there is no version that would come back."""
        markers, with_versions = list[Any](), set[str]()
        for page in self._pages():
            markers += page.get("DeleteMarkers", ())
            with_versions.update(one["Key"] for one in page.get("Versions", ()))
        for one in markers:
            if one["Key"] not in with_versions:
                self._call("delete_object", Key=one["Key"], VersionId=one["VersionId"])

    def _pages(self) -> Iterator[Any]:
        # Asking needs a further right. Without it, the listing gives the answer.
        with contextlib.suppress(ServiceError):
            if not self._call("get_bucket_versioning").get("Status"):
                return
        after: dict[str, str] = {}
        while True:
            yield (page := self._call("list_object_versions", Prefix=self._prefix, **after))
            if not page["IsTruncated"]:
                return
            after = {name: page[f"Next{name}"] for name in ("KeyMarker", "VersionIdMarker") if page.get(f"Next{name}")}

    def _named(self, stored: StoredObject) -> dict[str, Any]:
        return {"Key": self._prefix + stored.key, "VersionId": stored.version}

    def _call(self, operation: str, **parameters: Any) -> Any:
        return persist_blocking(partial(self._call_once, operation, parameters), ATTEMPTS_AT_START)

    def _call_once(self, operation: str, parameters: dict[str, Any]) -> Any:
        with explained(self._name):
            if (keys := self._credentials.current()) != self._keys:
                self._client = Session().create_client(
                    "s3",
                    self._settings.chosen_region,
                    endpoint_url=self._settings.custom_aws_endpoint or None,
                    aws_access_key_id=keys.access_key,
                    aws_secret_access_key=keys.secret_key,
                    aws_session_token=keys.token,
                    config=_CONFIG,
                )
                self._keys = keys
            return getattr(self._client, operation)(Bucket=self._bucket, **parameters)
