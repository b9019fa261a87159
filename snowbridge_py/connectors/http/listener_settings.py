"""The options of the sources that are HTTP servers."""

import ssl
from collections.abc import Iterable

from snowbridge_py.connectors.tls import load_key_pair
from snowbridge_py.plugin import Address, ConfigError, Settings, option
from snowbridge_py.support.inputs import depends_on


class ServerTls(Settings):
    cert_file: str = option("The certificate and its chain, in PEM.")
    key_file: str = option("Its key, in PEM, not encrypted.")
    url: Address | None = option(
        "Where to serve HTTPS, beside plain HTTP. Without it, HTTPS replaces HTTP.", default=None
    )
    redirect: bool = option("With `url`: answer plain requests with a redirect to HTTPS.", default=False)

    def check(self) -> Iterable[ConfigError]:
        if self.redirect and not self.url:
            yield ConfigError("redirect needs a url for HTTPS, beside the plain one", "redirect")
        depends_on(self.cert_file)
        depends_on(self.key_file)
        try:
            self.context()
        except ConfigError as error:
            yield error

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        load_key_pair(context, self.cert_file, self.key_file)
        return context


class ListenerSettings(Settings):
    url: Address = option("Where to listen: `localhost:9000`, or `:9000` for every interface.")
    tls: ServerTls | None = option("Serve HTTPS.", default=None)
    read_timeout_ms: int = option(
        "Time in which a request's headers, and then its body, must arrive.", default=10_000, minimum=1
    )
    ack_timeout_ms: int = option("Time in which its messages must be written.", default=10_000, minimum=1)
    large_body_timeout_ms: int = option(
        "For a body over 1 MiB, each of those two times is at least this.", default=60_000, minimum=1
    )
    idle_timeout_seconds: int = option(
        "A silent connection is closed after this. It must outlast the load balancer's.", default=610, minimum=1
    )
    max_connections: int = option(
        "Past this many, or near the limit of open files, the idlest are closed.", default=4096, minimum=1
    )
    max_request_line_bytes: int = option("Longest method and URL.", default=65_536, minimum=256, maximum=2**20)
    max_header_bytes: int = option("Most bytes of headers in a request.", default=131_072, minimum=256, maximum=2**22)
    pre_termination_seconds: int = option("After SIGTERM, it goes on for this long.", default=0, minimum=0)
