"""JSONPath as Enrich's files write it."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Annotated, Any, Literal

import jsonpath
import msgspec

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import decode_exactly

from .base import Parameters

Keys = tuple[Any, ...]

_CRITERION = r"^iglu:[\w.-]+/[\w-]+/[\w-]+/([1-9]\d*|\*)-(0|[1-9]\d*|\*)-(0|[1-9]\d*|\*)\Z"
# Enrich's manual writes `$.['a', 'b']`, which standard JSONPath refuses.
_DOT_BEFORE_BRACKET = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?<!\.)\.(?=\[)""")
_decode = msgspec.json.Decoder(float_hook=float).decode


class EntityPath(Parameters):
    field: Literal["unstruct_event", "contexts", "derived_contexts"]
    schema_criterion: Annotated[str, msgspec.Meta(pattern=_CRITERION)]
    json_path: Annotated[str, msgspec.Meta(pattern=r"^\$")]


class JsonPath:
    def __init__(self, text: str, file: EnrichmentFile) -> None:
        """Raises ValueError."""
        self.text = text
        try:
            self.compiled = jsonpath.compile(_DOT_BEFORE_BRACKET.sub(r"\1", text))
        except jsonpath.JSONPathError:
            raise ValueError(f"{file}: {text} is not a JSONPath; write an odd name as $['2fa']") from None

    def find(self, json: bytes | msgspec.Raw) -> Iterator[tuple[Keys, Any]]:
        """The keys that lead to each match, and its value, in which fractions are floats."""
        data = _decode(json)
        if isinstance(data, str):  # The library would read a string as JSON text.
            if str(self.compiled) == "$":
                yield (), data
            return
        for match in self.compiled.finditer(data):
            keys: list[Any] = []
            value = data
            for part in match.parts:
                if not isinstance(value, dict | list):  # The library slices strings too.
                    break
                keys.append(str(part) if isinstance(value, dict) else part)  # [0] also finds the key "0".
                value = value[keys[-1]]
            yield tuple(keys), value

    def values(self, json: bytes | msgspec.Raw) -> list[Any]:
        """Fractions keep their digits, as `Raw`."""
        exact = decode_exactly(json)
        return [reduce(getitem, keys, exact) for keys, _ in self.find(json)]
