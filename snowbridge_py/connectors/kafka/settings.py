"""The options that the `kafka` source and target share."""

import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

from confluent_kafka import Consumer, KafkaException, Producer

from snowbridge_py.connectors.aws.settings import AwsSettings
from snowbridge_py.connectors.tls import TlsSettings
from snowbridge_py.support.extras import missing_extra
from snowbridge_py.support.settings import ConfigError, ConfigWarning, HttpUrl, Settings, option

_MECHANISMS = {"sha512": "SCRAM-SHA-512", "sha256": "SCRAM-SHA-256", "plaintext": "PLAIN"}
_MECHANISMS |= dict.fromkeys(["oauth", "aws_msk_iam"], "OAUTHBEARER")
_NO_SUCH_PROPERTY = "no.such.property"
# With properties that begin like these, a new client would open connections or files, run programs, or log.
_REACHING_OUT = ("bootstrap.", "metadata.broker.", "security.", "sasl.", "ssl.", "https.", "plugin.", "test.", "debug")


class KafkaOauth(Settings):
    token_url: HttpUrl = option("Where the client's id and secret are exchanged for a token.")
    scope: str = option("The scopes to ask for, joined by spaces.", default="")
    audience: str = option("The audience to ask for, if the token service wants one.", default="")
    extensions: dict[str, str] = option("Sent to the broker with the token, such as `logicalCluster`.", factory=dict)

    def check(self) -> Iterable[ConfigError]:
        for name, value in self.extensions.items():  # RFC 7628 limits the names and values.
            if not (name.isascii() and name.isalpha() and name != "auth" and value.isascii() and value.isprintable()):
                yield ConfigError("an extension has a name of letters alone, and a value in ASCII", "extensions", name)
        url = urlsplit(self.token_url.full)
        if url.scheme == "http" and url.hostname not in ("localhost", "127.0.0.1", "::1"):
            yield ConfigWarning("without https, anyone on the path can read the client's secret", "token_url")


class KafkaSettings(TlsSettings):
    client_class: ClassVar[type[Consumer | Producer]] = Producer
    # `extra_config` may not set these librdkafka properties, because delivery depends on them.
    reserved_properties: ClassVar[tuple[str, ...]] = ()

    brokers: str = option("`host:port`, joined by commas.")
    target_version: str = option("Not needed: the protocol version is negotiated.", default="")
    enable_sasl: bool = option("Authenticate with SASL.", default=False)
    sasl_username: str = option("For SASL. With `oauth`, the client's id.", default="")
    sasl_password: str = option("For SASL. With `oauth`, the client's secret.", default="", secret=True)
    sasl_algorithm: str = option(
        "`sha512` or `sha256` for SCRAM, `plaintext` for PLAIN, `oauth` or `aws_msk_iam`.", default="sha512"
    )
    oauth: KafkaOauth | None = option("For `oauth`.", default=None)
    aws: AwsSettings | None = option("For `aws_msk_iam`.", default=None)
    sasl_version: int = option("Not needed: the handshake version is negotiated.", default=0)
    extra_config: dict[str, str] = option("librdkafka properties, which win over ours.", factory=dict, secret=True)

    @property
    def uses_tls(self) -> bool:
        if self.enable_tls is not None:
            return self.enable_tls
        has_tls_property = any(name.startswith(("ssl.", "enable.ssl.")) for name in self.extra_config)
        has_tls_option = bool(self.cert_file or self.ca_file or self.skip_verify_tls)
        return has_tls_option or has_tls_property or self.uses_tokens  # Whoever reads a token can sign in with it.

    @property
    def leaves_tls_open(self) -> bool:
        """Whether the config says neither that TLS is on nor that it is off."""
        return self.enable_tls is None and "security.protocol" not in self.extra_config

    @property
    def uses_tokens(self) -> bool:
        return self.enable_sasl and _MECHANISMS.get(self.sasl_algorithm) == "OAUTHBEARER"

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not self.brokers.strip(" ,"):
            yield ConfigError("brokers must not be empty", "brokers")
        algorithm = self.sasl_algorithm if self.enable_sasl else None
        if bool(self.oauth) != (algorithm == "oauth"):
            yield ConfigError('an oauth block goes with enable_sasl and sasl_algorithm = "oauth"', "oauth")
        if algorithm == "aws_msk_iam":
            if advice := missing_extra("msk", "aws_msk_iam_sasl_signer"):
                yield ConfigError(f"this {advice}", "sasl_algorithm")
            if not self.aws:
                yield from AwsSettings().check()
        elif self.aws:
            yield ConfigError('an aws block goes with enable_sasl and sasl_algorithm = "aws_msk_iam"', "aws")
        elif self.enable_sasl and not (self.sasl_username and self.sasl_password):
            yield ConfigError("enable_sasl needs sasl_username and sasl_password", "enable_sasl")
        if self.enable_sasl and self.sasl_algorithm not in _MECHANISMS:
            yield ConfigError(f"sasl_algorithm must be one of {', '.join(_MECHANISMS)}", "sasl_algorithm")
        if self.enable_sasl and self.leaves_tls_open and not self.uses_tls and self._shows_secret():
            text = "this SASL mechanism sends its secret as it is; write enable_tls = true, or false to go without TLS"
            yield ConfigError(text, "enable_sasl")
        yield from list(self._check_each_property()) or self._check_properties_together()

    def client_properties(self) -> dict[str, Any]:
        """The properties of the source or the target, apart from those of the connection and `extra_config`."""
        return {}

    def _shows_secret(self) -> bool:
        written = self.extra_config.get("sasl.mechanism") or self.extra_config.get("sasl.mechanisms")
        return (written or _MECHANISMS.get(self.sasl_algorithm)) in ("PLAIN", "OAUTHBEARER")

    def _check_properties_together(self) -> Iterable[ConfigError]:
        """librdkafka compares properties only when it makes a client. This client knows no broker."""
        if extra := {name: value for name, value in self.extra_config.items() if not name.startswith(_REACHING_OUT)}:
            try:
                client = self.client_class(self.client_properties() | extra | {"log_level": 0})
            except KafkaException as error:
                yield ConfigError(f"librdkafka refuses these properties: {error.args[0].str()}", "extra_config")
            else:
                if isinstance(client, Consumer):
                    client.close()

    def _check_each_property(self) -> Iterable[ConfigError]:
        for name, value in self.extra_config.items():
            if name.removeprefix("topic.") in self.reserved_properties:
                yield ConfigError(f"{name} cannot be set here, since delivery depends on it", "extra_config", name)
            elif not _librdkafka_takes(name, value):
                yield ConfigError(f"librdkafka has no property {name}, or refuses its value", "extra_config", name)

    def connection_properties(self) -> dict[str, Any]:
        properties: dict[str, Any] = {
            "bootstrap.servers": self.brokers,
            "security.protocol": ("sasl_" if self.enable_sasl else "") + ("ssl" if self.uses_tls else "plaintext"),
            "socket.keepalive.enable": True,
            "enable.metrics.push": False,
            "log_level": 0,  # librdkafka would log in its own format. The errors that matter reach `error_cb`.
        }
        if self.enable_sasl:
            properties["sasl.mechanism"] = _MECHANISMS[self.sasl_algorithm]
        if self.enable_sasl and not self.uses_tokens:
            properties |= {"sasl.username": self.sasl_username, "sasl.password": self.sasl_password}
        if self.uses_tls and self.cert_file:
            properties |= {"ssl.certificate.location": self.cert_file, "ssl.key.location": self.key_file}
        if self.uses_tls and self.ca_file:  # `ssl.ca.location` would replace the system's roots.
            roots = self.ssl_context(system_roots=True).get_ca_certs(binary_form=True)
            own = Path(self.ca_file).read_text(encoding="latin-1")
            properties["ssl.ca.pem"] = own + "\n" + "".join(map(ssl.DER_cert_to_PEM_cert, roots))
        if self.uses_tls and self.skip_verify_tls:
            properties["enable.ssl.certificate.verification"] = False
            properties["ssl.endpoint.identification.algorithm"] = "none"
        return properties


def _librdkafka_takes(name: str, value: str) -> bool:
    """Properties are set in order. The last one is always refused, so no client is made and nothing is opened."""
    try:
        Producer({name: value, _NO_SUCH_PROPERTY: ""})
    except (KafkaException, AttributeError, TypeError, ValueError) as error:
        return _NO_SUCH_PROPERTY in str(error) and name != _NO_SUCH_PROPERTY
    return False
