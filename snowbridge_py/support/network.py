"""The proxy and TLS behaviour that both HTTP clients share: `connectors.http_client` and `support.blocking_http`."""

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
    """Trusts the system's certificates, or those in SSL_CERT_FILE and SSL_CERT_DIR. It is shared, so leave it as is."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    return context


def proxy_for(url: str) -> str | None:
    """By HTTP_PROXY, HTTPS_PROXY and NO_PROXY. The libraries' own support would also send credentials from ~/.netrc."""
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
