"""AWS credentials for clients that block. obstore needs them because its own chain knows no profiles."""

from functools import partial
from typing import Any

from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials
from botocore.session import Session

from snowbridge_py.connectors.aws.services import explained
from snowbridge_py.connectors.aws.settings import AwsSettings
from snowbridge_py.plugin import FatalError


class AwsCredentials:
    """The constructor and `current` raise ServiceError."""

    def __init__(self, settings: AwsSettings, name: str) -> None:
        self._name = f"the role {settings.role_arn}, for {name}," if settings.role_arn else name
        with explained(name):
            session = Session()
            session.set_config_variable("region", settings.chosen_region)
            self._renewing = session.get_credentials()
        if self._renewing is None:
            raise FatalError(f"no AWS credentials were found for {name}")
        if settings.role_arn:
            sts = partial(session.create_client, endpoint_url=settings.custom_aws_endpoint or None)
            fetcher = AssumeRoleCredentialFetcher(sts, self._renewing, settings.role_arn)
            self._renewing = DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")

    def current(self) -> Any:
        """Returns an `access_key`, `secret_key` and `token` that last for some minutes yet."""
        with explained(self._name):
            return self._renewing.get_frozen_credentials()
