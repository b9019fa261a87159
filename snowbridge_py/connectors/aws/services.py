"""Credentials, clients and errors of AWS."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

import aiohttp
from aiobotocore.config import AioConfig
from aiobotocore.credentials import AioAssumeRoleCredentialFetcher, AioDeferredRefreshableCredentials
from aiobotocore.session import AioSession
from botocore import exceptions

from snowbridge_py.connectors.aws.settings import AwsSettings
from snowbridge_py.connectors.errors import ATTEMPTS_AT_START, ServiceError, persist
from snowbridge_py.plugin import AccessReport, FatalError

DENIED = ("AccessDenied", "AccessDeniedException")
MISSING = ("ResourceNotFoundException", "QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue")

_CALL_SECONDS = 15
_BAD_CREDENTIALS = re.compile("UnrecognizedClient|InvalidClientTokenId|Signature|InvalidSecurity|ExpiredToken")
# This pattern covers botocore's own lists, the throttling of KMS, and SQS's limit of messages in flight.
_MAY_PASS = re.compile("Throttl|Exceeded|TooManyRequests|OverLimit|RequestTimeout|InProgress")
_NETWORK = (exceptions.ConnectionError, exceptions.HTTPClientError, aiohttp.ClientError, OSError)
_CONFIG = AioConfig(
    retries={"mode": "standard", "total_max_attempts": 1},  # Our own retries are logged.
    parameter_validation=False,  # Validation would walk every record.
    max_pool_connections=100,
)


class Resource:
    """A stream, queue or table. Its calls raise ServiceError."""

    def __init__(self, client: Any, name: str) -> None:
        self.client = client
        self.name = name

    async def once(self, operation: str, **parameters: Any) -> Any:
        with explained(self.name):
            async with asyncio.timeout(_CALL_SECONDS):
                return await getattr(self.client, operation)(**parameters)

    async def call(self, operation: str, **parameters: Any) -> Any:
        """Waits for outages and throttling to pass."""
        return await persist(partial(self.once, operation, **parameters))

    async def at_start(self, operation: str, **parameters: Any) -> Any:
        return await persist(partial(self.once, operation, **parameters), ATTEMPTS_AT_START)


class Aws:
    """The clients of one block, which share its credentials."""

    def __init__(self, settings: AwsSettings) -> None:
        self._role = settings.role_arn
        self._place = {"region_name": settings.chosen_region, "endpoint_url": settings.custom_aws_endpoint or None}
        self._session: AioSession | None = None
        self._clients = contextlib.AsyncExitStack()

    async def resource(self, service: str, name: str) -> Resource:
        """`name` stands in error messages, as in `the SQS queue "events"`."""
        self._session = self._session or await persist(partial(self._sign_in, name), ATTEMPTS_AT_START)
        client = self._session.create_client(service, config=_CONFIG, **self._place)
        return Resource(await self._clients.enter_async_context(client), name)

    async def queue(self, queue_name: str) -> tuple[Resource, str]:
        """Returns an SQS queue and its URL."""
        queue = await self.resource("sqs", f'the SQS queue "{queue_name}"')
        return queue, (await queue.at_start("get_queue_url", QueueName=queue_name))["QueueUrl"]

    @classmethod
    @contextlib.asynccontextmanager
    async def for_a_check(cls, settings: AwsSettings, report: AccessReport) -> AsyncIterator["Aws"]:
        report.advice = "mend the name, the region, the credentials or their policy"
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback((aws := cls(settings)).close)
            yield aws

    async def close(self) -> None:
        await self._clients.aclose()

    async def _sign_in(self, name: str) -> AioSession:
        with explained(name):
            session = AioSession()
            session.set_config_variable("region", self._place["region_name"])
            if (credentials := await session.get_credentials()) is None:
                raise FatalError(f"no AWS credentials were found for {name}")
        if not self._role:
            return session
        sts = partial(session.create_client, config=_CONFIG, **self._place)
        fetcher = AioAssumeRoleCredentialFetcher(sts, credentials, self._role)
        assumed = _AssumedRole(fetcher.fetch_credentials, "assume-role")
        with explained(f"the role {self._role}, for {name},"):
            async with asyncio.timeout(_CALL_SECONDS):
                await assumed.get_frozen_credentials()
        session = AioSession()
        session.register_component("credential_provider", assumed)
        return session


class _AssumedRole(AioDeferredRefreshableCredentials):  # type: ignore[misc]
    """Credentials that renew, standing in for a session's whole provider chain."""

    async def load_credentials(self) -> "_AssumedRole":
        return self


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        answer = error.response.get("Error", {})
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        # SQS gives older names in `Code`.
        code = re.sub(r"[^\w.]", "", str(answer.get("QueryErrorCode") or answer.get("Code") or status))[:64]
        if code in MISSING:
            problem = "does not exist"
        elif code in DENIED:
            problem = "denies access"
        else:
            problem = "refuses the credentials" if _BAD_CREDENTIALS.search(code) else "answered with an error"
        may_pass = status >= 500 or status in (408, 429) or bool(_MAY_PASS.search(code))
        text = f"{name} {problem} ({error.operation_name}: {code})"
        raise ServiceError(text, code, answer.get("Message") or "", may_pass=may_pass) from None
    except (*_NETWORK, exceptions.CredentialRetrievalError) as error:
        code = type(error).__name__
        raise ServiceError(f"{name} cannot be reached ({code})", code, may_pass=True) from None
    except (exceptions.ProfileNotFound, exceptions.PartialCredentialsError) as error:
        raise ServiceError(f"the AWS credentials for {name} are unusable: {error}", type(error).__name__) from None
    except exceptions.BotoCoreError as error:
        raise ServiceError(f"{name} cannot be used ({type(error).__name__})", type(error).__name__) from None
