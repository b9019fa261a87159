"""The TLS options of `http` and `kafka`."""

import ssl
from collections.abc import Iterable

from snowbridge_py.support.inputs import depends_on
from snowbridge_py.support.settings import ConfigError, ConfigWarning, Settings, option


class TlsSettings(Settings):
    enable_tls: bool | None = option(
        "`kafka`: use TLS; by default, with a token or any of the next four. `http`: `false` ignores those four.",
        default=None,
    )
    cert_file: str = option("A client certificate, in PEM.", default="", only_connects=True)
    key_file: str = option("Its key, in PEM, not encrypted.", default="", only_connects=True)
    ca_file: str = option("Certificates to trust beside the system's, in PEM.", default="", only_connects=True)
    skip_verify_tls: bool = option(
        "Check neither the server's certificate nor its name.", default=False, only_connects=True
    )

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if self.enable_tls is False:
            return
        for path in filter(None, (self.ca_file, self.cert_file, self.key_file)):
            depends_on(path)
        if self.skip_verify_tls:
            yield ConfigWarning("skip_verify_tls lets anyone on the path read and change the data", "skip_verify_tls")
        try:
            self.ssl_context(system_roots=False)
        except ConfigError as error:
            yield error

    def check_tls_has_a_use(self, *urls: str) -> Iterable[ConfigError]:
        """Whoever names a certificate expects encryption, which only the scheme of a URL can turn on."""
        if self.enable_tls is False or not all(url.lower().startswith("http:") for url in urls if url):
            return
        if name := next((name for name in ("ca_file", "cert_file", "enable_tls") if getattr(self, name)), None):
            advice = "use https://, or write enable_tls = false"
            yield ConfigError(f"{name} is set, but an http:// url is not encrypted; {advice}", name)

    def ssl_context(self, *, system_roots: bool = True) -> ssl.SSLContext:
        """Raises ConfigError."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if system_roots:
            context.load_default_certs()
        if self.enable_tls is False:
            return context
        if self.skip_verify_tls:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if bool(self.cert_file) != bool(self.key_file):
            raise ConfigError("cert_file and key_file go together", "cert_file" if self.cert_file else "key_file")
        if self.ca_file:
            try:
                context.load_verify_locations(self.ca_file)
            except OSError as error:
                raise ConfigError(f"cannot load ca_file: {_reason(error)}", "ca_file") from None
        if self.cert_file:
            load_key_pair(context, self.cert_file, self.key_file)
        return context


def load_key_pair(context: ssl.SSLContext, cert_file: str, key_file: str) -> None:
    """Raises ConfigError. OpenSSL gets an empty password, because it would prompt for an encrypted key's."""
    try:
        context.load_cert_chain(cert_file, key_file, password=lambda: "")
    except OSError as error:
        raise ConfigError(f"cannot load cert_file with key_file: {_reason(error)}", "cert_file") from None


def _reason(error: OSError) -> str | None:
    return f"not usable PEM ({error.reason or 'no details'})" if isinstance(error, ssl.SSLError) else error.strerror
