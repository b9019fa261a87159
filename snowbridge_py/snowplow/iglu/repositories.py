"""One place that has schemas: a folder, a static site or an Iglu Server."""

import errno
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from snowbridge_py.snowplow.iglu.settings import Http, RepositoryConfig
from snowbridge_py.support.errors import RetryLaterError
from snowbridge_py.support.waits import wait_after

MAX_SCHEMA_BYTES = 4 * 1024 * 1024

_TIMEOUT_SECONDS = 5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 30
# Errors for one name, each followed by a proper answer for another, after which that name is at fault. A registry that
# fails at random gives three of those too often. The pauses let a short fault pass.
_STRIKES, _STRIKES_BETWEEN_PAUSES = 12, 4
# Once the other name has been answered, it may fail so often in a row before that is taken for an outage.
_PATIENCE = 5
_ORDINARY_KEY = "com.snowplowanalytics.snowplow/contexts/jsonschema/1-0-0"


class MissError(Exception):
    """The repository answered, but not with the schema. The argument is an item of a bad row's `errors`."""


class UnreachableError(Exception):
    """The text names the repository and the cause."""


class _DoubtfulError(Exception):
    """The answer of a registry that is misconfigured, or of a static site that lacks the file."""


class _BadRequestError(_DoubtfulError):
    """The fault may lie in the schema's name, or in every request: an Iglu Server answers 400 for a bad API key."""


class _HiddenError(_DoubtfulError):
    """What a static site may answer for a file that it lacks: 403 as S3 does, a redirect, or its home page."""


class _ServerError(OSError):
    """It may be down, or fail for this name alone."""


def _not_found() -> MissError:
    return MissError({"error": "NotFound"})


def _client_failure(cause: Exception) -> MissError:
    return MissError({"error": "ClientFailure", "message": str(cause)})


class Repository:
    def __init__(self, config: RepositoryConfig) -> None:
        self.name = config.name
        self._config = config
        self._failures, self._paused_until, self._cause = 0, 0.0, ""
        self._known_key: str | None = None
        self._strikes: dict[str, int] = {}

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
                self._strikes.pop(key, None)
                return schema
            except (OSError, _DoubtfulError) as error:
                self._cause = getattr(error, "strerror", None) or str(error)
            self._failures += 1
            pause = wait_after(self._failures, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
            self._paused_until = time.monotonic() + pause
        raise UnreachableError(f'the Iglu repository "{self.name}" cannot be read ({self._cause})')

    def _ask(self, key: str) -> Any:
        connection = self._config.connection
        if connection.embedded:
            return _read(Path(connection.embedded.path), key)
        assert connection.http
        errors, patience = 0, _PATIENCE if key in self._strikes else 0
        while True:
            try:
                return _get(connection.http, key)
            except _DoubtfulError as doubt:
                # Anybody can send an unknown schema's name, which must not stall the flow while the registry is well.
                if not self._is_well(connection.http, key, doubt):
                    raise
                raise _client_failure(doubt) from None
            except _ServerError as error:
                # Twice in a row now and then, since a balancer with one broken server fails every second request.
                if (errors := errors + 1) % 3 == 0:
                    continue
                patience = _PATIENCE if self._gives_a_strike(connection.http, key, error) else patience - 1
                if patience < 0:
                    raise

    def _gives_a_strike(self, connection: Http, key: str, error: _ServerError) -> bool:
        """Raises MissError at the last strike, and `error` when it is time for a pause."""
        try:
            if not self._is_well(connection, key, error):
                return False
        except _ServerError:
            return False
        self._failures, self._strikes = 0, {key: (strikes := self._strikes.get(key, 0) + 1)}
        if strikes >= _STRIKES:
            raise _client_failure(error) from None
        if strikes % _STRIKES_BETWEEN_PAUSES == 0:
            raise error
        return True

    def _is_well(self, connection: Http, key: str, doubt: Exception) -> bool:
        """Whether another request gets a proper answer."""
        if isinstance(doubt, _HiddenError) and not (self._known_key or connection.apikey):
            return True  # there is no key to be wrong, and nothing to compare with
        other = self._known_key or (_ORDINARY_KEY if isinstance(doubt, _BadRequestError | _ServerError) else None)
        if other is None or other == key:
            return False
        try:
            _get(connection, other)
        except MissError:
            return other != self._known_key
        return True


def find_schema(repositories: Sequence[Repository], key: str) -> Any | None:
    """As its file has it. Raises RetryLaterError if a repository that may have it is down."""
    outage = None
    for repository in sorted(repositories, key=lambda one: one.rank(key.partition("/")[0])):
        try:
            return repository.fetch(key)
        except UnreachableError as error:
            outage = outage or error
        except MissError:
            pass
    if outage:
        raise RetryLaterError(str(outage))
    return None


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
    """The text of its OSError names the cause and quotes nothing."""
    from snowbridge_py.support.blocking_http import Session, explain  # slow to import, and a folder needs none

    url = f"{connection.uri.rstrip('/')}/schemas/{key}"
    headers = {"apikey": connection.apikey.strip()} if connection.apikey else {}
    body = b""
    try:
        with (
            Session(secret_headers=headers) as session,
            session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response,
        ):
            status = response.status_code
            for chunk in response.iter_content(1 << 16) if status < 300 else ():
                if len(body := body + chunk) > MAX_SCHEMA_BYTES:
                    break
    except (OSError, ValueError) as error:
        raise OSError(explain(error)) from None
    if status >= 300:
        raise _refusal(status)
    try:
        return _decode(body[:MAX_SCHEMA_BYTES])
    except ValueError:
        raise _HiddenError("the answer is not JSON") from None


def _refusal(status: int) -> Exception:
    text = f"status {status}"
    if status in (404, 410):
        return _not_found()
    if status in (407, 408, 429, 503, 504):
        return OSError(text)
    if status >= 500:
        return _ServerError(text)
    if status < 400 or status == 403:
        return _HiddenError(text)
    return _DoubtfulError(text) if status == 401 else _BadRequestError(text)


def _decode(data: bytes) -> Any:
    return msgspec.json.decode(data.decode("utf-8-sig"))
