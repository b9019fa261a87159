"""Fetches one data file over HTTP, or from S3 or Google Cloud Storage. It blocks."""

import os
import shutil
from pathlib import Path
from typing import IO
from urllib.parse import quote, urlsplit

from snowbridge_py.connectors.aws.settings import AwsSettings
from snowbridge_py.support.blocking_http import Session, body_of, explain

_TIMEOUT_SECONDS, _BODY_SECONDS = 30, 1800


def fetch(url: str, path: Path, name: str) -> None:
    """Raises ValueError, whose text has `name` in place of the URL, which may be signed."""
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with path.open("wb") as file:
            {"s3": _from_s3, "gs": _from_google}.get(urlsplit(url).scheme, _from_web)(url, file)
    except Exception as error:  # each client has its own
        answer = getattr(error, "response", None)
        status = answer.get("Error", {}).get("Code") if isinstance(answer, dict) else getattr(answer, "status_code", 0)
        cause = status or explain(error)
        raise ValueError(f"cannot fetch {name} ({cause})") from None


def _from_web(url: str, file: IO[bytes], headers: dict[str, str] | None = None) -> None:
    with Session() as session, session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        file.writelines(body_of(response, _BODY_SECONDS))


def _from_s3(url: str, file: IO[bytes]) -> None:
    import botocore.config
    import botocore.session

    session, parts = botocore.session.get_session(), urlsplit(url)
    if region := AwsSettings().chosen_region:
        session.set_config_variable("region", region)
    unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED)  # a public bucket needs no credentials
    client = session.create_client("s3", config=None if session.get_credentials() else unsigned)
    shutil.copyfileobj(client.get_object(Bucket=parts.netloc, Key=parts.path[1:])["Body"], file)


def _from_google(url: str, file: IO[bytes]) -> None:
    headers: dict[str, str] = {}
    if not (host := os.environ.get("STORAGE_EMULATOR_HOST")):
        import google.auth
        from google.auth.transport.requests import Request

        credentials, _ = google.auth.default(["https://www.googleapis.com/auth/devstorage.read_only"])
        with Session() as session:
            credentials.refresh(Request(session))
        credentials.apply(headers)
    _from_web(f"{host or 'https://storage.googleapis.com'}/{quote(url.removeprefix('gs://'))}", file, headers)
