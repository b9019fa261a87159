"""The HTTP client for workers and threads. The event loop's is `connectors.http.client`."""

import errno
import ssl
import time
from collections.abc import Collection, Iterator
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter

from snowbridge_py.support.network import USER_AGENT, proxy_for, system_tls

_PIECE_BYTES = 1 << 16


class Session(requests.Session):
    """Like `Authorization`, the `secret_headers` do not follow a redirect to another site."""

    def __init__(self, secret_headers: Collection[str] = ()) -> None:
        super().__init__()
        self._secret_headers = secret_headers
        self.trust_env = False  # or it reads ~/.netrc
        self.headers["User-Agent"] = USER_AGENT
        for scheme in ("http://", "https://"):
            self.mount(scheme, _ProxyAdapter())

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]
        if self.should_strip_auth(response.request.url, prepared_request.url):  # type: ignore[no-untyped-call]
            for name in self._secret_headers:
                prepared_request.headers.pop(name, None)


class _ProxyAdapter(HTTPAdapter):
    """It sees each step of a redirect, which may need another proxy."""

    def send(self, request: Any, *args: Any, **options: Any) -> requests.Response:
        proxy = proxy_for(request.url)
        options["proxies"] = {"all": proxy} if proxy else {}
        return super().send(request, *args, **options)

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {"ssl_context": system_tls()} if host["scheme"] == "https" else {}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The context verifies. The inherited method would make it trust certifi's certificates too."""


def body_of(response: requests.Response, seconds: float) -> Iterator[bytes]:
    """In pieces. Raises OSError. A request's own timeout is for each read, so a server that drips never meets it."""
    deadline = time.monotonic() + seconds
    try:
        while piece := response.raw.read1(_PIECE_BYTES, decode_content=True):
            if time.monotonic() > deadline:
                raise TimeoutError(errno.ETIMEDOUT, f"the answer takes more than {seconds} s")
            yield piece
    except urllib3.exceptions.HTTPError as error:
        raise requests.ConnectionError from error


def explain(error: BaseException) -> str:
    """The first cause, in words that quote neither the URL nor the answer."""
    while type(error).__module__.startswith(("requests.", "urllib3.")) and (
        earlier := error.__cause__ or error.__context__
    ):
        error = earlier
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"x509: {error.verify_message}"
    return getattr(error, "strerror", None) or type(error).__name__
