"""The two blocks that say how the target gets its OAuth2 tokens."""

from collections.abc import Iterable

from snowbridge_py.plugin import ConfigError, HttpUrl, Settings, option

from .signing import SigningKey, SigningKeyFile


class OauthClient(Settings):
    client_id: str = option("The client's id.")
    client_secret: str = option("The client's secret.", default="", secret=True)
    refresh_token: str = option("It is exchanged for access tokens.", default="", secret=True)
    token_url: HttpUrl = option("Where to ask for a token.")

    def check(self) -> Iterable[ConfigError]:
        if not self.client_id:
            yield ConfigError("client_id is empty", "client_id")


class OauthJwt(Settings):
    key: SigningKey | None = option(
        "An RSA private key in PEM, not encrypted.", default=None, secret=True, only_connects=True
    )
    key_file: SigningKeyFile | None = option("A file that holds the key.", default=None, only_connects=True)
    issuer: str = option("The claim `iss`.")
    token_url: HttpUrl = option("Where to ask for a token.")
    audience: str = option("The claim `aud`; by default, `token_url`.", default="")
    subject: str = option("The claims `sub` and `prn`.", default="")
    scopes: list[str] = option("Joined by spaces into the claim `scope`.", factory=list)

    @property
    def signing_key(self) -> SigningKey | None:
        return self.key or self.key_file

    def check(self) -> Iterable[ConfigError]:
        if self.key and self.key_file:
            yield ConfigError("key and key_file exclude each other", "key_file")
        if not self.issuer:
            yield ConfigError("issuer is empty", "issuer")
