"""Google's credentials that obstore cannot read itself, such as those of workload identity federation."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from snowbridge_py.connectors.errors import ServiceError

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_FILE_OF_GCLOUD = "~/.config/gcloud/application_default_credentials.json"
# obstore prefers each of these to the application defaults.
_OBSTORES_VARIABLES = (
    "SERVICE_ACCOUNT",
    "SERVICE_ACCOUNT_PATH",
    "SERVICE_ACCOUNT_KEY",
    "BEARER_TOKEN",
    "SKIP_SIGNATURE",
)
_OAUTH_CODE = re.compile(r"Error code (\w{1,64})")


def token_provider(credentials_path: str, url: str) -> Callable[[], Any] | None:
    """Gives None where obstore signs in by itself, as with a key or on Google's machines. Raises ServiceError."""
    if not credentials_path and any(os.environ.get(f"GOOGLE_{name}") for name in _OBSTORES_VARIABLES):
        return None
    path = credentials_path or os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or os.path.expanduser(_FILE_OF_GCLOUD)
    try:
        account = json.loads(Path(path).read_bytes())
        return None if account["type"] == "service_account" else _signed_in(account, f"{url} with {path}")
    except (OSError, ValueError, LookupError, TypeError):
        return None  # obstore reports a file that it needs and cannot read.


def _signed_in(account: dict[str, Any], name: str) -> Callable[[], Any]:
    import google.auth  # google-auth is slow to import.
    from google.auth.credentials import with_scopes_if_required
    from google.auth.exceptions import TransportError
    from obstore.auth.google import GoogleCredentialProvider

    try:
        # If it were loaded with its scopes, an account would look up its project, which needs a further right.
        credentials, _ = google.auth.load_credentials_from_dict(account)
        provider = GoogleCredentialProvider(with_scopes_if_required(credentials, _SCOPES))
        provider()
    except Exception as error:  # Each kind of account has its own errors, whose texts may quote a token.
        code = found[1] if (found := _OAUTH_CODE.search(str(error))) else type(error).__name__
        may_pass = isinstance(error, TransportError) or getattr(error, "retryable", False)
        raise ServiceError(f"cannot sign in to {name} ({code})", code, may_pass=may_pass) from None
    return provider
