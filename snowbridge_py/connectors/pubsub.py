"""Credentials, channels and errors of Google Pub/Sub."""

import asyncio
import contextlib
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

# gRPC would write its own lines to stderr, and it reads these variables only when it is imported.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import google.auth
import grpc
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError
from google.oauth2 import service_account
from google.pubsub_v1.services.publisher.transports import PublisherGrpcAsyncIOTransport

from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, ServiceError, persist
from snowbridge_py.plugin import AccessReport, ConfigError, FatalError, Settings, option

# The client must not retry, because our own retries are logged.
CALL_OPTIONS: dict[str, Any] = {"retry": None, "timeout": 15}

_PROBLEMS = {
    "NOT_FOUND": "does not exist",
    "PERMISSION_DENIED": "denies access",
    "UNAUTHENTICATED": "refuses the credentials",
    "UNAVAILABLE": "cannot be reached",
}
_MAY_PASS = ("ABORTED", "CANCELLED", "DEADLINE_EXCEEDED", "INTERNAL", "RESOURCE_EXHAUSTED", "UNAVAILABLE", "UNKNOWN")
_CHANNEL_OPTIONS = {
    "grpc.max_send_message_length": -1,
    "grpc.max_receive_message_length": -1,
    "grpc.max_metadata_size": 4 * 1024 * 1024,
    "grpc.keepalive_time_ms": 30_000,
    "grpc.max_reconnect_backoff_ms": 2000,  # By default, calls fail for up to 2 minutes after an outage.
    "grpc.use_local_subchannel_pool": 1,  # Without a pool each, all channels would share one connection.
}


class PubSubSettings(Settings):
    project_id: str = option("The Google Cloud project.")

    def check_names(self, *names: str) -> Iterable[ConfigError]:
        for name in ("project_id", *names):
            if not re.fullmatch(r"[\w.~+%:-]{1,255}", getattr(self, name), re.ASCII):
                yield ConfigError(f"{name} is a short name, without projects/ or spaces", name)


async def open_channels(name: str, count: int = 1, credentials_path: str = "") -> list[Any]:
    options = list(_CHANNEL_OPTIONS.items())
    if emulator := os.environ.get("PUBSUB_EMULATOR_HOST"):
        return [grpc.aio.insecure_channel(emulator, options) for _ in range(count)]
    credentials = await asyncio.to_thread(_credentials, name, credentials_path)
    create = PublisherGrpcAsyncIOTransport.create_channel  # The subscriber has the same host and scopes.
    return [create(credentials=credentials, options=options) for _ in range(count)]


def _credentials(name: str, path: str) -> Any:
    try:
        return service_account.Credentials.from_service_account_file(path) if path else google.auth.default()[0]
    except OSError as error:
        raise FatalError(f"cannot read {path}, the credentials for {name}: {error.strerror}") from None
    except (GoogleAuthError, ValueError, AttributeError):
        problem = f"{path} is not a service-account key file" if path else "no Google credentials were found"
        raise FatalError(f"{problem} for {name}") from None


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    """Turns the client's errors into ServiceError."""
    try:
        yield
    except (exceptions.GoogleAPICallError, grpc.RpcError) as error:
        known = error if isinstance(error, exceptions.GoogleAPICallError) else exceptions.from_grpc_error(error)
        code = known.grpc_status_code.name if known.grpc_status_code else "UNKNOWN"
        # gRPC reports a key that the token service refuses as an outage.
        if code == "UNAVAILABLE" and re.search("invalid_grant|invalid_client|unauthorized_client", known.message):
            code = "UNAUTHENTICATED"
        text = f"{name} {_PROBLEMS.get(code, 'answered with an error')} ({code})"
        raise ServiceError(text, code, known.message, may_pass=code in _MAY_PASS) from None


async def require_permission(
    client: Any, get: Callable[..., Awaitable[Any]], path: str, name: str, permission: str
) -> bool:
    """Returns whether the service could tell.

    The publisher and subscriber roles may not `get` their own resource, but anybody may test a permission.
    """

    async def check() -> bool:
        with explained(name):
            with contextlib.suppress(exceptions.PermissionDenied):
                await get(**CALL_OPTIONS)
            try:
                request = {"resource": path, "permissions": [permission]}
                granted = (await client.test_iam_permissions(request, **CALL_OPTIONS)).permissions
            except exceptions.MethodNotImplemented:  # An emulator has no permissions.
                return False
        if permission not in granted:
            raise FatalError(f"{name} denies access: the account lacks {permission}")
        return True

    return await persist(check, ATTEMPTS_AT_START)


async def report_permission(connecting: Awaitable[bool], permission: str, report: AccessReport) -> None:
    report.advice = "mend the project, the name, the credentials or their roles"
    if await connecting:
        report.passed.append(f"the account has {permission} there")
    else:
        report.passed.append("the service answers")
        report.unchecked.append(f"the permission {permission}, which this service cannot test")
