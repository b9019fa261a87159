"""A folder in S3, Google Cloud Storage or Azure Blob Storage."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

from obstore import exceptions
from obstore.store import AzureStore, GCSStore, S3Store

from snowbridge_py.connectors.aws.settings import AwsSettings
from snowbridge_py.connectors.errors import ServiceError, ignoring
from snowbridge_py.connectors.object_stores import lease
from snowbridge_py.connectors.object_stores.google_identity import token_provider
from snowbridge_py.connectors.object_stores.store import MISSING, ObjectStore, StoredObject
from snowbridge_py.plugin import AccessReport, FatalError, HttpUrl

_DENIED = ("AccessDenied", "AuthorizationPermissionMismatch")
# obstore asks for credentials five minutes before they expire, and botocore's always have ten minutes left.
_CREDENTIALS_LAST = timedelta(minutes=6)
# obstore's timeout covers a whole request. obstore retries only once, because our own retries are logged.
_CLIENT = {"timeout": "300s", "connect_timeout": "10s"}
_RETRIES = {"max_retries": 1, "retry_timeout": timedelta(seconds=10)}
_SERVICES_CODE = re.compile(r"<Code>(\w{1,64})</Code>")
# obstore gives no status with these errors, which no retry can mend.
_LASTING = {
    "redirect without LOCATION": "is in another region",
    "non-partial response when range requested": "cannot be read in parts, as when it has a Content-Encoding",
}
# S3 answers a deletion of many keys with status 200, and a code for each key that it has kept.
_KEPT_KEY = re.compile(r"DeleteObjects request failed for key .*\(code: (\w{1,64})\)")
_DELETIONS_AT_ONCE = 10
_STATUS = re.compile(r"status code: (\d{3})")


class CloudStore(ObjectStore):
    def __init__(self, url: str, aws: AwsSettings, account: str, endpoint: HttpUrl | None) -> None:
        """S3 uses `aws`, and the other clouds use `endpoint`. `account` is a key file for GCS, and a name for Azure."""
        super().__init__(url)
        scheme, _, path = url.partition("://")
        bucket, _, folder = path.partition("/")
        self._prefix = f"{folder}/" if folder else ""
        base_url = endpoint.full.rstrip("/") if endpoint else None
        try:
            if scheme == "s3":
                self._bucket = _in_s3(url, bucket, aws)
            elif scheme == "gs":
                self._bucket = _in_gcs(url, bucket, account, base_url)
            else:
                self._bucket = _in_azure(bucket, account, base_url)
        except exceptions.BaseError as error:
            raise FatalError(f"cannot sign in to {url}: {str(error).splitlines()[0]}") from None

    def objects(self, folder: str = "", after: str = "") -> Iterator[StoredObject]:
        offset, is_empty = self._prefix + after if after else None, True
        with self._explained():
            for page in self._bucket.list(self._prefix + folder or None, offset=offset, chunk_size=1000):
                # Some servers ignore the offset.
                yield from (one for one in map(self._described, page) if one.key > after)
                is_empty = False
            if is_empty and self._prefix and not after:
                with contextlib.suppress(FileNotFoundError):
                    yield self._described(self._bucket.head(self._prefix.removesuffix("/")))

    def read(self, stored: StoredObject, start: int, length: int) -> bytes:
        options = {"range": (start, start + length)} | ({"if_match": stored.version} if stored.version else {})
        with self._explained(stored.key):
            return bytes(self._bucket.get((self._prefix + stored.key).removesuffix("/"), options=options).bytes())

    def put(self, key: str, data: bytes) -> None:
        with self._explained():  # The error names no key, since a key may hold an event's values.
            # A crash in a multipart upload would leave its parts behind.
            self._bucket.put(self._prefix + key, data, use_multipart=False)

    def delete(self, keys: Sequence[str]) -> None:
        paths = [self._prefix + key for key in keys]
        with self._explained():
            if isinstance(self._bucket, S3Store):
                self._bucket.delete(paths)
                return
            # In the other clouds, a missing key would end the deletion of a whole list.
            with ThreadPoolExecutor(_DELETIONS_AT_ONCE) as threads:
                list(threads.map(self._delete_one, paths))

    def locked(self, key: str) -> contextlib.AbstractContextManager[Callable[[], None]]:
        return lease.leased(_LeaseSlot(self._bucket, self._prefix + key, self.name_of(key)), lease.LEASE_SECONDS)

    def prepare_for_writing(self) -> None:
        """Listing finds a missing bucket. A denial is ignored, since a writer need not be allowed to list."""
        self._may_list()

    def check_writing(self, report: AccessReport) -> None:
        if self._may_list():
            report.passed.append(f"{self.url} can be listed")
        else:
            report.unchecked.append(f"whether {self.url} exists, since the credentials may not list it")
        report.unchecked.append(f"the right to write in {self.url}")

    def _may_list(self) -> bool:
        with ignoring(*_DENIED), self._explained():
            next(iter(self._bucket.list(self._prefix + "no-such-folder")), None)
            return True
        return False

    def _described(self, found: Any) -> StoredObject:
        key = found["path"][len(self._prefix) :]
        return StoredObject(key, found["size"], found["last_modified"].timestamp(), found["e_tag"])

    def _delete_one(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._bucket.delete(path)

    def _explained(self, key: str = "") -> contextlib.AbstractContextManager[None]:
        return _explained(self.name_of(key))


class _LeaseSlot:
    def __init__(self, bucket: Any, path: str, name: str) -> None:
        self._bucket, self._path, self.name = bucket, path, name

    def read(self) -> lease.Found | None:
        with ignoring(MISSING), _explained(self.name):
            answer = self._bucket.get(self._path)
            meta = answer.meta
            return lease.Found(bytes(answer.bytes()), _revision_in(meta), meta["last_modified"].timestamp())
        return None

    def swap(self, expected: lease.Revision | None, data: bytes) -> lease.Revision | None:
        with _explained(self.name), contextlib.suppress(exceptions.AlreadyExistsError, exceptions.PreconditionError):
            return _revision_in(self._bucket.put(self._path, data, mode=expected or "create", use_multipart=False))
        return None

    def now(self) -> float:
        """obstore hides a response's date, so the time is read from an object that is written for the purpose."""
        with _explained(self.name):
            self._bucket.put(path := f"{self._path}.clock", b"", use_multipart=False)
            return float(self._bucket.head(path)["last_modified"].timestamp())


def _revision_in(answer: Any) -> lease.Revision:
    return {name: answer[name] for name in ("e_tag", "version") if answer[name]}


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (exceptions.BaseError, OSError, ValueError) as error:
        raise _service_error(error, name) from None


def _service_error(error: Exception, name: str) -> ServiceError:
    """obstore's own texts run over many lines, and hold the URL and the response."""
    text = str(error)
    code = found[1] if (found := _SERVICES_CODE.search(text)) else type(error).__name__
    status = int(found[1]) if (found := _STATUS.search(text)) else 0
    if isinstance(error, FileNotFoundError) or status == 404:
        return ServiceError(f"{name} does not exist", MISSING)
    if isinstance(error, exceptions.PreconditionError):
        return ServiceError(f"{name} was replaced while it was read", code)
    if isinstance(error, exceptions.InvalidPathError | ValueError):
        return ServiceError(f"{name} holds a key with // or a control character, so it cannot be listed", code)
    if kept := _KEPT_KEY.search(text):
        may_pass = kept[1] in ("InternalError", "SlowDown", "ServiceUnavailable")
        return ServiceError(f"{name} refuses to delete an object ({kept[1]})", kept[1], may_pass=may_pass)
    if lasting := next((advice for sign, advice in _LASTING.items() if sign in text), None):
        return ServiceError(f"{name} {lasting}", code)
    if 300 <= status < 500 and status not in (408, 429) and code != "RequestTimeout":
        return ServiceError(f"{name} refuses the request (status {status}, {code})", code)
    problem = f"answered with status {status}" if status else "cannot be reached, or gave no credentials"
    return ServiceError(f"{name} {problem}", code, may_pass=True)


def _options(endpoint: str | None) -> dict[str, Any]:
    return {"client_options": _CLIENT | {"allow_http": (endpoint or "").startswith("http:")}, "retry_config": _RETRIES}


def aws_endpoint(settings: AwsSettings) -> str | None:
    """Gives None for Amazon's own hosts, which each client works out from the region."""
    from snowbridge_py.connectors.aws.s3 import chosen_endpoint  # botocore is slow to import.

    return chosen_endpoint(settings)


def _in_s3(url: str, bucket: str, settings: AwsSettings) -> Any:
    from snowbridge_py.connectors.aws.credentials import AwsCredentials  # botocore is slow to import.
    from snowbridge_py.connectors.aws.s3 import obstore_config

    credentials = AwsCredentials(settings, url)
    credentials.current()

    def provide() -> Any:
        keys = credentials.current()
        secrets = {"access_key_id": keys.access_key, "secret_access_key": keys.secret_key, "token": keys.token}
        return secrets | {"expires_at": datetime.now(UTC) + _CREDENTIALS_LAST}

    config: Any = obstore_config(settings, bucket)
    return S3Store(bucket, config=config, credential_provider=provide, **_options(config["aws_endpoint_url_s3"]))


def _in_gcs(url: str, bucket: str, credentials_path: str, base_url: str | None) -> Any:
    provider = token_provider(credentials_path, url)
    config = _given(service_account=None if provider else credentials_path, base_url=base_url)
    return GCSStore(bucket, config=config, credential_provider=provider, **_options(base_url))


def _in_azure(container: str, account: str, base_url: str | None) -> Any:
    return AzureStore(container, config=_given(account_name=account, endpoint=base_url), **_options(base_url))


def _given(**options: str | None) -> Any:
    return {name: value for name, value in options.items() if value}
