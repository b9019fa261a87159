"""Tokens for Kafka's OAUTHBEARER, from an OAuth token service or signed for MSK. Fetching a token blocks."""

import time
from collections.abc import Callable
from functools import partial
from urllib.parse import quote_plus

import msgspec

from snowbridge_py.connectors.aws.settings import AwsSettings
from snowbridge_py.connectors.kafka.settings import KafkaOauth, KafkaSettings
from snowbridge_py.support.blocking_http import Session, body_of, explain
from snowbridge_py.support.errors import FatalError, describe_safely
from snowbridge_py.support.logs import RareWarnings

# A token comes with the seconds for which it lasts.
_Token = tuple[str, float]

_REQUEST_SECONDS = 5
# MSK's tokens last 15 minutes, but not longer than the temporary credentials that signed them.
_MSK_SECONDS = 300
_UNTOLD_SECONDS = 300
_RETRY_SECONDS = 3
_FRESH_SECONDS = 1


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


class BearerTokens:
    """librdkafka asks for the next token when four fifths of the last one's time have passed."""

    def __init__(self, settings: KafkaSettings) -> None:
        """Raises FatalError if there is no first token."""
        self._extensions = settings.oauth.extensions if settings.oauth else {}
        self._fetch = (
            partial(_granted, settings, settings.oauth) if settings.oauth else _signer(settings.aws or AwsSettings())
        )
        self._warnings, self._expires = RareWarnings(), 0.0
        self._renew()

    def for_librdkafka(self, _: object) -> tuple[str, float, str, dict[str, str]]:
        """An exception here would come out of the client's poll, so after a failure the old token is given again."""
        try:
            if time.time() - self._fetched_at > _FRESH_SECONDS:
                self._renew()
        except Exception as error:
            self._warnings.warn(f"The token for Kafka was not renewed: {describe_safely(error)}")
            self._expires = max(self._expires, time.time() + _RETRY_SECONDS)
        return self._token, max(self._expires, time.time() + _FRESH_SECONDS), "", self._extensions

    def _renew(self) -> None:
        asked_at = time.time()
        self._token, seconds = self._fetch()
        self._fetched_at, self._expires = asked_at, asked_at + seconds


def _granted(settings: KafkaSettings, oauth: KafkaOauth) -> _Token:
    form = {"grant_type": "client_credentials", "scope": oauth.scope or None, "audience": oauth.audience or None}
    client = quote_plus(settings.sasl_username), quote_plus(settings.sasl_password)
    try:
        with Session() as session:
            answer = session.post(
                oauth.token_url.full, form, auth=client, timeout=_REQUEST_SECONDS, allow_redirects=False, stream=True
            )
            with answer:
                body = b"".join(body_of(answer, _REQUEST_SECONDS))
        grant = msgspec.json.decode(body, type=_Grant, strict=False)
    except OSError as error:
        raise FatalError(f"cannot reach {oauth.token_url.origin}: {explain(error)}") from None
    except ValueError:
        raise FatalError(f"{oauth.token_url.origin} answered {answer.status_code} and gave no token") from None
    return grant.access_token, grant.expires_in or _UNTOLD_SECONDS


def _signer(settings: AwsSettings) -> Callable[[], _Token]:
    from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token_from_credentials_provider as sign
    from botocore.credentials import CredentialProvider

    from snowbridge_py.connectors.aws.credentials import AwsCredentials

    provider = CredentialProvider()
    provider.load = AwsCredentials(settings, "Amazon MSK").current
    return lambda: (sign(settings.chosen_region, provider)[0], _MSK_SECONDS)
