"""One place that has schemas: a folder, a static site or an Iglu Server."""

import errno
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from snowbridge_py.snowplow.iglu.own_schemas import OWN_SCHEMAS
from snowbridge_py.snowplow.iglu.settings import HttpConnection, RepositoryConfig
from snowbridge_py.support.errors import RetryLaterError
from snowbridge_py.support.text_files import decode_json
from snowbridge_py.support.waits import wait_after

MAX_SCHEMA_BYTES = 4 * 1024 * 1024

_TIMEOUT_SECONDS, _BODY_SECONDS = 5, 30
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 30
# Errors for one name, each followed by a proper answer for another, after which that name is at fault. A registry that
# fails at random gives three of those too often. The pauses let a short fault pass.
_STRIKES, _PAUSE_SECONDS_AFTER_STRIKE = 12, {4: 0.5, 8: 1}
_MOST_WITH_STRIKES = 10_000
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
    """The registry may be down, or fail for this name alone."""


def _not_found() -> MissError:
    return MissError({"error": "NotFound"})


def _client_failure(cause: Exception | str) -> MissError:
    return MissError({"error": "ClientFailure", "message": str(cause)})


class Repository:
    def __init__(self, config: RepositoryConfig) -> None:
        self.name = config.name
        self._config = config
        self._failures, self._paused_until, self._cause = 0, 0.0, ""
        # Several names that the repository has served are kept, since one may be deleted.
        self._witnesses: deque[str] = deque(maxlen=4)
        # Strikes last until the name gets a proper answer, so a name that was at fault needs only one more.
        self._strikes: dict[str, int] = {}

    def rank(self, vendor: str) -> tuple[bool, bool, float]:
        """Vendor prefixes only sort the repositories, and exclude none."""
        config = self._config
        return not vendor.startswith(tuple(config.vendor_prefixes)), bool(config.connection.http), config.priority

    def fetch(self, key: str) -> Any:
        """`key` is a checked URI without `iglu:`. Raises MissError or UnreachableError."""
        if not key.partition("/")[0].strip("."):  # a vendor may hold dots, but `..` would leave the repository
            raise _not_found()
        if time.monotonic() >= self._paused_until:
            try:
                schema = self._ask(key)
                self._failures = 0
                self._strikes.pop(key, None)
                if key not in self._witnesses:
                    self._witnesses.appendleft(key)
                return schema
            except (OSError, _DoubtfulError) as error:
                self._cause = getattr(error, "strerror", None) or str(error)
            self._failures += 1
            pause = wait_after(self._failures, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
            self._paused_until = time.monotonic() + pause
        raise UnreachableError(f'the Iglu repository "{self.name}" cannot be read ({self._cause})')

    def probe(self) -> bool:
        """For `check`. Returns whether it served a schema that most have. Raises UnreachableError."""
        try:
            self.fetch(_ORDINARY_KEY)
        except MissError:
            return False
        return True

    def _ask(self, key: str) -> Any:
        connection = self._config.connection
        if connection.embedded:
            return _read(Path(connection.embedded.path), key)
        assert connection.http
        errors, patience = 0, _PATIENCE if key in self._strikes else 0
        while True:
            try:
                return _get(connection.http, key)
            except MissError:
                self._strikes.pop(key, None)
                raise
            except _DoubtfulError as doubt:
                # Anybody can send an unknown schema's name, which must not stall the flow while the registry is well.
                if not self._is_well(connection.http, key, doubt):
                    raise
                raise _client_failure(doubt) from None
            except _ServerError as error:
                # Every third error is retried at once, since one broken server of two fails every second request.
                if (errors := errors + 1) % 3 == 0:
                    continue
                if self._is_well(connection.http, key, error):
                    patience = _PATIENCE
                    if self._strike(key) >= _STRIKES:
                        raise _client_failure(error) from None
                elif (patience := patience - 1) < 0:
                    raise

    def _strike(self, key: str) -> int:
        """Returns how many the name has now."""
        self._failures = 0
        self._strikes[key] = strikes = self._strikes.pop(key, 0) + 1
        if len(self._strikes) > _MOST_WITH_STRIKES:
            del self._strikes[next(iter(self._strikes))]
        time.sleep(_PAUSE_SECONDS_AFTER_STRIKE.get(strikes, 0))
        return strikes

    def _is_well(self, connection: HttpConnection, key: str, doubt: Exception) -> bool:
        """Whether another request gets a proper answer. Raises OSError if the registry is plainly down."""
        if isinstance(doubt, _HiddenError) and not (self._witnesses or connection.apikey):
            return True  # There is no key to be wrong, and nothing to compare with.
        others = list(self._witnesses)
        if not others and isinstance(doubt, _BadRequestError | _ServerError):
            others = [_ORDINARY_KEY]
        if not (other := next((one for one in others if one != key), None)):
            return False
        try:
            _get(connection, other)
        except MissError:
            if other in self._witnesses:
                self._witnesses.remove(other)
                return False
        except (_ServerError, _DoubtfulError):
            self._witnesses.rotate(-1)
            return False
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
    return OWN_SCHEMAS.get(key)


def _read(folder: Path, key: str) -> Any:
    try:
        return decode_json((folder / "schemas" / key).read_bytes())
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG):
            raise _not_found() from None
        raise
    except ValueError as error:
        raise _client_failure(f"the file cannot be used, because {error}"[:256]) from None


def _get(connection: HttpConnection, key: str) -> Any:
    """The text of its OSError names the cause and quotes nothing."""
    from snowbridge_py.support.blocking_http import Session, body_of, explain  # slow to import; a folder needs none

    url = f"{connection.uri.rstrip('/')}/schemas/{key}"
    headers = {"apikey": connection.apikey.strip()} if connection.apikey else {}
    body = b""
    try:
        with (
            Session(secret_headers=headers) as session,
            session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response,
        ):
            if (status := response.status_code) < 300:
                for chunk in body_of(response, _BODY_SECONDS):
                    if len(body := body + chunk) > MAX_SCHEMA_BYTES:
                        break
    except (OSError, ValueError) as error:
        raise OSError(explain(error)) from None
    if status >= 300:
        raise _refusal(status)
    try:
        return decode_json(body[:MAX_SCHEMA_BYTES])
    except ValueError as error:
        raise _HiddenError(f"the answer cannot be used, because {error}") from None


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
