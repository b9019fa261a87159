"""Posts the schema URIs that workers have found. Only the main process imports this."""

import asyncio
import json
from collections.abc import Iterable

from snowbridge_py.connectors.http.post import post_json
from snowbridge_py.support.logs import RareWarnings

from .settings import SCHEMAS_PLACEHOLDER, SchemaDiscovery

MAX_SCHEMAS = 10_000
_POST_SECONDS = 10
_LAST_POST_SECONDS = 3


class SchemaReporter:
    def __init__(self, settings: SchemaDiscovery) -> None:
        self._settings = settings
        self._unsent: set[str] = set()
        self._warnings = RareWarnings()
        self._task = asyncio.create_task(self._post_for_ever())

    def add(self, uris: Iterable[str]) -> None:
        for uri in uris:
            if len(self._unsent) < MAX_SCHEMAS:
                self._unsent.add(uri)
            elif uri not in self._unsent:
                self._warnings.warn(f"Schema discovery holds {MAX_SCHEMAS} schemas and ignores further ones")

    async def close(self) -> None:
        self._task.cancel()
        await self._post(_LAST_POST_SECONDS)

    async def _post_for_ever(self) -> None:
        while True:
            await asyncio.sleep(self._settings.flush_interval.seconds)
            await self._post(_POST_SECONDS)

    async def _post(self, seconds: float) -> None:
        if not (uris := sorted(self._unsent)):
            return
        body = self._settings.template.replace(SCHEMAS_PLACEHOLDER, json.dumps(uris)).encode()
        if cause := await post_json(self._settings.endpoint, body, seconds):
            self._warnings.warn(f"Schema discovery could not post to {self._settings.endpoint.origin}: {cause}")
        else:
            self._unsent.difference_update(uris)
