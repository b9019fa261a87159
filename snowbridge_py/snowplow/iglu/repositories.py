"""One place that has schemas: a folder, a static site or an Iglu Server."""

import errno
import http.client
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

import msgspec

from snowbridge_py import PRODUCT, __version__
from snowbridge_py.snowplow.iglu.settings import Http, RepositoryConfig
from snowbridge_py.support.waits import wait_after

MAX_SCHEMA_BYTES = 4 * 1024 * 1024

_TIMEOUT_SECONDS = 5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 30


class MissError(Exception):
    """The repository answered, but not with the schema. The argument is an item of a bad row's `errors`."""


class UnreachableError(Exception):
    """The text names the repository and the cause."""


class _DoubtfulError(Exception):
    """The answer of a registry that is misconfigured, or of a static site that lacks the file."""


def _not_found() -> MissError:
    return MissError({"error": "NotFound"})


class Repository:
    def __init__(self, config: RepositoryConfig) -> None:
        self.name = config.name
        self._config = config
        self._failures, self._paused_until, self._cause = 0, 0.0, ""
        self._known_key: str | None = None

    def rank(self, vendor: str) -> tuple[bool, bool, float]:
        """Prefixes only sort."""
        config = self._config
        return not vendor.startswith(tuple(config.vendor_prefixes)), bool(config.connection.http), config.priority

    def fetch(self, key: str) -> Any:
        """`key` is a checked URI without `iglu:`. Raises MissError or UnreachableError."""
        if not key.partition("/")[0].strip("."):  # a vendor may hold dots, but `..` would leave the repository
            raise _not_found()
        if time.monotonic() >= self._paused_until:
            try:
                schema = self._ask(key)
                self._failures, self._known_key = 0, key
                return schema
            except urllib.error.HTTPError as error:
                self._cause = f"status {error.code}"
            except (OSError, http.client.HTTPException, _DoubtfulError) as error:
                self._cause = _explain(error)
            self._failures += 1
            pause = wait_after(self._failures, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
            self._paused_until = time.monotonic() + pause
        raise UnreachableError(f'the Iglu repository "{self.name}" cannot be read ({self._cause})')

    def _ask(self, key: str) -> Any:
        connection = self._config.connection
        if connection.embedded:
            return _read(Path(connection.embedded.path), key)
        assert connection.http
        try:
            return _get(connection.http, key)
        except _DoubtfulError as doubt:
            # Anybody can send an unknown schema's name, which must not stall the flow while the registry is well.
            if self._known_key in (None, key):
                raise
            try:
                _get(connection.http, self._known_key)
            except MissError:
                raise doubt from None
            raise MissError({"error": "ClientFailure", "message": str(doubt)}) from None


def _read(folder: Path, key: str) -> Any:
    try:
        return _decode((folder / "schemas" / key).read_bytes())
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG):
            raise _not_found() from None
        raise
    except ValueError as error:
        raise MissError(
            {"error": "ClientFailure", "message": f"the file is not JSON in UTF-8: {error}"[:256]}
        ) from None


def _get(connection: Http, key: str) -> Any:
    request = urllib.request.Request(f"{connection.uri.rstrip('/')}/schemas/{key}")
    request.add_header("User-Agent", f"{PRODUCT}/{__version__}")
    if connection.apikey:
        request.add_unredirected_header("apikey", connection.apikey)
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            body = response.read(MAX_SCHEMA_BYTES)
            if response.length and len(body) < MAX_SCHEMA_BYTES:
                raise http.client.IncompleteRead(b"")
    except urllib.error.HTTPError as error:
        error.close()
        if error.code >= 500 or error.code in (407, 408, 429):
            raise
        if error.code in (401, 403) or error.code < 400:
            raise _DoubtfulError(f"status {error.code}") from None
        other = MissError({"error": "ClientFailure", "message": f"status {error.code}"})
        raise (_not_found() if error.code == 404 else other) from None
    try:
        return _decode(body)
    except ValueError:
        raise _DoubtfulError("the answer is not JSON") from None


def _decode(data: bytes) -> Any:
    return msgspec.json.decode(data.decode("utf-8-sig"))


def _explain(error: Exception) -> str:
    if isinstance(error, _DoubtfulError):
        return str(error)
    reason = error.reason if isinstance(error, urllib.error.URLError) else error
    return getattr(reason, "strerror", None) or type(reason).__name__
