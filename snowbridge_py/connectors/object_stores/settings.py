"""Where a store is, and how to sign in to it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from snowbridge_py.connectors.aws.settings import AwsSettings
from snowbridge_py.connectors.object_stores.local import LocalStore
from snowbridge_py.connectors.object_stores.store import ObjectStore
from snowbridge_py.plugin import ConfigError, ConfigWarning, HttpUrl, option

_SCHEME_OF_OPTION = {
    **dict.fromkeys(("region", "role_arn", "custom_aws_endpoint"), "s3"),
    **dict.fromkeys(("credentials_path", "custom_gcs_endpoint"), "gs"),
    **dict.fromkeys(("azure_account", "custom_azure_endpoint"), "az"),
}


@dataclass(frozen=True)
class Location:
    """`scheme` and `bucket` are empty for a local folder."""

    scheme: str
    bucket: str
    folder: str

    @classmethod
    def from_text(cls, text: str) -> "Location":
        if text and not re.match(r"\w+://", local := text.removeprefix("file://")):
            return cls("", "", str(Path(local).expanduser()))
        match = re.fullmatch(r"(s3|gs|az)://([a-z0-9][\w.-]*)((?:/[^/\x00-\x1f]+)*)/?", text, re.ASCII)
        if not match or {".", ".."} & set(match[3].split("/")):
            raise ValueError('expected a local folder, or a URL such as "s3://bucket/folder", "gs://…" or "az://…"')
        return cls(match[1], match[2], match[3].removeprefix("/"))

    @property
    def absolute(self) -> str:
        return str(self) if self.scheme else str(Path(self.folder).resolve())

    def holds(self, other: "Location") -> bool:
        return f"{other.absolute}/".startswith(f"{self.absolute.rstrip('/')}/")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.folder}".removesuffix("/") if self.scheme else self.folder


class StoreSettings(AwsSettings):
    url: Location = option("A local folder, `s3://bucket/folder`, `gs://bucket/folder` or `az://container/folder`.")
    credentials_path: str = option("GCS: a file of credentials. Default: the application's credentials.", default="")
    custom_gcs_endpoint: HttpUrl | None = option("GCS: another URL for the service.", default=None)
    azure_account: str = option("Azure: the storage account. Default: `AZURE_STORAGE_ACCOUNT_NAME`.", default="")
    custom_azure_endpoint: HttpUrl | None = option("Azure: another URL for the account.", default=None)

    @property
    def locations(self) -> list[Location]:
        return [self.url]

    @property
    def uses_aws(self) -> bool:
        return any(location.scheme == "s3" for location in self.locations)

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        for name, scheme in _SCHEME_OF_OPTION.items():
            if getattr(self, name) and all(location.scheme != scheme for location in self.locations):
                yield ConfigWarning(f"{name} has no effect unless the URL starts with {scheme}://", name)

    def store(self, location: Location, *, is_private: bool = False) -> ObjectStore:
        """Raises FatalError. With `is_private`, only their owner may read the files of a local folder."""
        if not location.scheme:
            return LocalStore(location.folder, is_private=is_private)
        from snowbridge_py.connectors.object_stores.cloud import CloudStore  # obstore is slow to import.

        if location.scheme == "gs":
            return CloudStore(str(location), self, self.credentials_path, self.custom_gcs_endpoint)
        return CloudStore(str(location), self, self.azure_account, self.custom_azure_endpoint)
