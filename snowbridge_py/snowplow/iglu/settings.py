"""Where a step looks for schemas."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

import msgspec

from snowbridge_py.compat.hocon import read_hocon
from snowbridge_py.snowplow.iglu.schema_files import problem_of_file
from snowbridge_py.support.inputs import depends_on
from snowbridge_py.support.settings import ConfigError, ConfigWarning, HttpUrl, Settings, option


class HttpConnection(msgspec.Struct, forbid_unknown_fields=True):
    uri: str
    apikey: str | None = None


class Embedded(msgspec.Struct):
    path: str


class RepositoryConnection(msgspec.Struct, forbid_unknown_fields=True):
    http: HttpConnection | None = None
    embedded: Embedded | None = None


class RepositoryConfig(msgspec.Struct, rename="camel"):
    name: str
    priority: float
    vendor_prefixes: list[str]
    connection: RepositoryConnection


class ResolverConfig(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    cache_size: Annotated[float, msgspec.Meta(ge=0)]
    repositories: list[RepositoryConfig]
    cache_ttl: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _ResolverJson(msgspec.Struct):
    schema: str
    data: ResolverConfig


@dataclass(frozen=True, repr=False)
class ResolverFile:
    config: ResolverConfig

    @classmethod
    def from_text(cls, path: str) -> "ResolverFile | None":
        if not path:
            return None
        file = read_hocon(path, _ResolverJson)
        if not re.fullmatch(r"iglu:com\.snowplowanalytics\.iglu/resolver-config/jsonschema/1-0-\d+", file.schema):
            raise ValueError(f"{path} does not have the schema resolver-config 1-0-*")
        if len({repository.name for repository in file.data.repositories}) < len(file.data.repositories):
            raise ValueError(f"{path} has two repositories of one name")
        for repository in file.data.repositories:
            try:
                _check(repository.connection)
            except ValueError as error:
                raise ValueError(f'{path}, repository "{repository.name}": {error}') from None
        return cls(file.data)


def _check(connection: RepositoryConnection) -> None:
    if bool(connection.http) == bool(connection.embedded):
        raise ValueError('its connection needs one of "http" and "embedded"')
    if http := connection.http:
        HttpUrl.from_text(http.uri)
        if not re.fullmatch("[!-~]+", http.uri) or re.search("[?#]|//[^/]*@", http.uri):
            raise ValueError("its uri must be ASCII, without spaces, a user or a query")
        if not re.fullmatch("[ -~]*", http.apikey or ""):
            raise ValueError("its apikey has a character that HTTP cannot carry")


class SchemaFolder(Settings):
    # Whether the plugin uses schemas for more than the names of their fields.
    applies_schemas: ClassVar[bool] = False

    schemas_path: str = option("A local Iglu repository: the folder that holds `schemas/`.", default="")

    @property
    def repositories(self) -> list[RepositoryConfig]:
        folder = RepositoryConnection(embedded=Embedded(self.schemas_path))
        return [RepositoryConfig("schemas_path", float("-inf"), [""], folder)] if self.schemas_path else []

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        for embedded in filter(None, [repository.connection.embedded for repository in self.repositories]):
            depends_on(Path(embedded.path, "schemas"), "*/*/*/*")
            for path in sorted(Path(embedded.path).glob("schemas/*/*/jsonschema/[1-9]*-*-*[0-9]")):
                if problem := problem_of_file(path, must_compile=self.applies_schemas):
                    yield ConfigWarning(problem)
        if self.schemas_path and not Path(self.schemas_path, "schemas").is_dir():
            yield ConfigError(f"{self.schemas_path} has no folder schemas/", "schemas_path")


class IgluSettings(SchemaFolder):
    applies_schemas = True

    resolver_path: ResolverFile | None = option("Enrich's resolver file. `schemas_path` is asked first.", default=None)

    @property
    def repositories(self) -> list[RepositoryConfig]:
        return super().repositories + (self.resolver_path.config.repositories if self.resolver_path else [])

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if self.resolver_path:
            for repository in self.resolver_path.config.repositories:
                # A missing folder is only a warning, since Enrich's own embedded repository is inside its jar.
                if (embedded := repository.connection.embedded) and not Path(embedded.path, "schemas").is_dir():
                    yield ConfigWarning(f"{embedded.path} has no folder schemas/", "resolver_path")
