"""The proxy and TLS behaviour that both HTTP clients share: `connectors.http.client` and `support.blocking_http`."""

import contextlib
import ipaddress
import ssl
from functools import cache
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from snowbridge_py import PRODUCT, __version__

USER_AGENT = f"{PRODUCT}/{__version__}"


@cache
def system_tls() -> ssl.SSLContext:
    """The context trusts the system's roots, or SSL_CERT_FILE's and SSL_CERT_DIR's. Callers share it unchanged."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    return context


def proxy_for(url: str) -> str | None:
    """Follows HTTP_PROXY, HTTPS_PROXY and NO_PROXY. The libraries' own support would also send ~/.netrc's secrets."""
    parts, proxies = urlsplit(url), getproxies_environment()
    host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    proxy = proxies.get(parts.scheme)
    if not proxy or host == "localhost" or proxy_bypass_environment(f"{host}:{port}", proxies):
        return None
    for network in ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"
