"""Finds an event hub's address and credentials in the environment."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from azure.eventhub.aio import EventHubProducerClient, EventHubSharedKeyCredential

from snowbridge_py.plugin import FatalError

# By AZURE_ENVIRONMENT: the suffix of a namespace's host, and where to sign in.
_CLOUDS = {
    "AZUREPUBLICCLOUD": ("servicebus.windows.net", None),
    "AZURECLOUD": ("servicebus.windows.net", None),
    "AZURECHINACLOUD": ("servicebus.chinacloudapi.cn", "login.chinacloudapi.cn"),
    "AZUREUSGOVERNMENT": ("servicebus.usgovcloudapi.net", "login.microsoftonline.us"),
    "AZUREUSGOVERNMENTCLOUD": ("servicebus.usgovcloudapi.net", "login.microsoftonline.us"),
}
_HOW = (
    "set EVENTHUB_CONNECTION_STRING; or EVENTHUB_KEY_NAME and EVENTHUB_KEY_VALUE; or AZURE_TENANT_ID and "
    "AZURE_CLIENT_ID with AZURE_CLIENT_SECRET or AZURE_CERTIFICATE_PATH"
)


def client_maker(namespace: str, hub: str, environment: Mapping[str, str]) -> Callable[..., EventHubProducerClient]:
    """Raises FatalError. The clients are not yet connected."""
    make: Callable[..., EventHubProducerClient]
    if text := environment.get("EVENTHUB_CONNECTION_STRING", "").strip():
        make = partial(EventHubProducerClient.from_connection_string, text, eventhub_name=hub)
        try:
            make()
        except ValueError:
            raise FatalError(f'EVENTHUB_CONNECTION_STRING, for the event hub "{hub}", is malformed') from None
        return make
    cloud = _CLOUDS.get(environment.get("AZURE_ENVIRONMENT", "").upper() or "AZURECLOUD")
    if not cloud:
        raise FatalError("AZURE_ENVIRONMENT is not AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud")
    suffix, authority = cloud
    if not (credential := _credential(environment, authority)):
        raise FatalError(f'no credentials were found for the event hub "{hub}": {_HOW}')
    return partial(EventHubProducerClient, f"{namespace}.{suffix}", hub, credential)


def _credential(environment: Mapping[str, str], authority: str | None) -> Any:
    get = environment.get
    if (name := get("EVENTHUB_KEY_NAME")) and (key := get("EVENTHUB_KEY_VALUE")):
        return EventHubSharedKeyCredential(name, key)
    if not ((tenant := get("AZURE_TENANT_ID")) and (client := get("AZURE_CLIENT_ID"))):
        return None
    from azure.identity.aio import CertificateCredential, ClientSecretCredential  # slow to import

    try:
        if secret := get("AZURE_CLIENT_SECRET"):
            return ClientSecretCredential(tenant, client, secret, authority=authority)
        if path := get("AZURE_CERTIFICATE_PATH"):
            password = get("AZURE_CERTIFICATE_PASSWORD") or None
            return CertificateCredential(tenant, client, path, password=password, authority=authority)
    except OSError as error:
        raise FatalError(f"cannot read AZURE_CERTIFICATE_PATH: {error.strerror}") from None
    except (ValueError, TypeError):
        raise FatalError("AZURE_TENANT_ID, or the certificate or its password, is not usable") from None
    return None
