"""One of Enrich's own files, which each configure an enrichment."""

from dataclasses import dataclass
from typing import Any

import msgspec

from snowbridge_py.compat.hocon import convert, read_hocon
from snowbridge_py.snowplow.schemas import URI


class _Switch(msgspec.Struct):
    enabled: bool


class _SelfDescribing(msgspec.Struct):
    schema: str | None = None
    data: dict[str, Any] = {}


@dataclass(frozen=True, repr=False)
class EnrichmentFile:
    path: str
    schema: str
    name: str  # in the schema's URI, which alone picks the enrichment
    version: str
    enabled: bool
    data: dict[str, Any]

    @classmethod
    def read(cls, path: str) -> "EnrichmentFile | None":
        """None if it has no `schema`. Raises ValueError."""
        file = read_hocon(path, _SelfDescribing)
        if file.schema is None:
            return None
        if not (uri := URI.fullmatch(file.schema)):
            raise ValueError(f'{path}: its "schema" is not an Iglu URI')
        return cls(path, file.schema, uri[2], uri[3], convert(file.data, _Switch, f"{path}, data").enabled, file.data)

    @classmethod
    def from_text(cls, path: str) -> "EnrichmentFile | None":
        file = cls.read(path) if path else None
        if path and not file:
            raise ValueError(f'{path} is not an enrichment\'s file: it lacks "schema"')
        return file

    def data_file_names(self) -> list[Any]:
        parameters = self.data.get("parameters")
        places = [parameters, *parameters.values()] if isinstance(parameters, dict) else []
        return [place.get("database") for place in places if isinstance(place, dict)]

    def __repr__(self) -> str:
        return self.path
