import re
from decimal import Decimal
from typing import Annotated, Any, Literal
from urllib.parse import quote, quote_plus

import msgspec

from snowbridge_py.connectors.http.client import basic_credentials
from snowbridge_py.plugin import HttpUrl
from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import Entity, make_entity

from ..draft import Draft
from ..lookups.asking import Key, KeyFailedError
from ..lookups.enrichment import InputParameters, LookupEnrichment, LookupInput, LookupParameters, SchemaUri
from ..lookups.http import JsonClient
from .base import Context, Parameters
from .json_paths import JsonPath

_PLACEHOLDER = re.compile(r"\{\{ *([\w-]+) *\}\}", re.ASCII)
# As a segment of a path, these would name another resource.
_NO_SEGMENT = ("", ".", "..")


class _ApiInput(InputParameters):
    key: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]+\Z")]


class _Basic(Parameters):
    username: str
    password: str


class _Authentication(Parameters):
    http_basic: _Basic | None = None


class _HttpApi(Parameters):
    method: Literal["GET", "POST", "PUT"]
    uri: str
    timeout: Annotated[int, msgspec.Meta(ge=1, le=60_000)]
    authentication: _Authentication


class _Api(Parameters):
    http: _HttpApi


class _Path(Parameters):
    json_path: str


class _ApiOutput(Parameters):
    schema: SchemaUri
    json: _Path


class _ApiRequestParameters(LookupParameters):
    inputs: list[_ApiInput]
    api: _Api
    outputs: Annotated[list[_ApiOutput], msgspec.Meta(min_length=1)]


class ApiRequest(LookupEnrichment):
    identifier = "api-request"

    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_ApiRequestParameters)
        http, basic = given.api.http, given.api.http.authentication.http_basic
        self._inputs = [(one.key, LookupInput(one, file)) for one in given.inputs]
        self._outputs = [(one.schema, JsonPath(one.json.json_path, file)) for one in given.outputs]
        self._method, self._uri, self._needed = http.method, http.uri.strip(), _PLACEHOLDER.findall(http.uri)
        names = list(dict(self._inputs))
        # A key holds only the inputs on which the answer depends, so that no other input spoils the cache.
        self._names = [name for name in names if name in self._needed or http.method != "GET"]
        self._segments = [part for part in self._uri.partition("?")[0].split("/")[3:] if _PLACEHOLDER.search(part)]
        has_stray_brace = bool(re.search("[{}]", _PLACEHOLDER.sub("", http.uri)))
        self._never_asks = has_stray_brace or not set(self._needed) <= set(names)
        if self._never_asks:
            context.warnings.add(f"{file} asks nothing, since its uri has a brace that no input fills")
        try:
            HttpUrl.from_text(_PLACEHOLDER.sub("1", self._uri))
        except ValueError as error:
            raise ValueError(f"{file}, uri: {error}") from None
        self._uri = "".join(
            part if at % 2 else quote(part, safe="!#$%&'()*+,/:;=?@[]")
            for at, part in enumerate(re.split(r"(\{\{.*?\}\})", self._uri))
        )
        headers = {"Content-Type": "application/json"}
        if basic:
            headers["Authorization"] = basic_credentials(basic.username, basic.password)
        self._client = JsonClient(http.timeout / 1000, headers)
        self.set_up(given, context.options.max_api_requests, only_reads=http.method == "GET")

    def key_of(self, event: Draft) -> Key | None:
        texts = {}
        for name, one in self._inputs:
            if not (values := one.values(event)) or self._never_asks:
                return None
            texts[name] = _as_text(values)
        if any(_fill(segment, texts) in _NO_SEGMENT for segment in self._segments):
            self.context.counters["skipped an API request whose value is no part of a path"] += 1
            return None
        return tuple(texts[name] for name in self._names)

    async def ask(self, key: Key) -> list[Entity]:
        texts = dict(zip(self._names, key, strict=True))
        body = None if self._method == "GET" else msgspec.json.encode(texts)
        answer = msgspec.json.encode(await self._client.ask(self._method, _fill(self._uri, texts), body))
        entities = []
        for schema, path in self._outputs:
            if (values := path.values(answer)) in ([], [[]]):
                raise KeyFailedError(f"the answer has nothing at {path.text}")
            entities.append(make_entity(schema, values[0] if len(values) == 1 else values))
        return entities


def _fill(template: str, texts: dict[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: quote_plus(texts[match[1]], safe="*"), template)


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_text, value))
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
