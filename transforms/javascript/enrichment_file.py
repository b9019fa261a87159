"""Enrich's own configuration file for a JavaScript enrichment."""

import base64
import re
from dataclasses import dataclass
from typing import Any

import msgspec

from snowbridge_py.settings import read_text_file


class _Parameters(msgspec.Struct):
    script: str
    config: dict[str, Any] = {}


class _Data(msgspec.Struct):
    enabled: bool
    parameters: _Parameters


class _File(msgspec.Struct):
    schema: str
    data: _Data


@dataclass(frozen=True, repr=False)
class EnrichmentFile:
    path: str
    enabled: bool
    script: str
    params: dict[str, Any]

    @classmethod
    def from_text(cls, path: str) -> "EnrichmentFile | None":
        if not path:
            return None
        try:
            file = msgspec.json.decode(read_text_file(path), type=_File)
        except msgspec.DecodeError as error:
            raise ValueError(f"{path} is not a JavaScript enrichment's file: {error}") from None
        if not re.fullmatch(r"iglu:[\w.]+/javascript_script_config/jsonschema/1-\d+-\d+", file.schema):
            raise ValueError(f"{path} does not have the schema javascript_script_config")
        encoded = "".join(file.data.parameters.script.split()).rstrip("=")
        try:
            script = base64.b64decode(encoded + "=" * (-len(encoded) % 4), b"-_", validate=True).decode("utf-8-sig")
        except ValueError:
            raise ValueError(f"the script in {path} is not base64 of UTF-8 text") from None
        return cls(path, file.data.enabled, script, file.data.parameters.config)

    def __repr__(self) -> str:
        return self.path
