"""Every version of a schema that some repositories have, for the checks at the start."""

import contextlib
import itertools
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from snowbridge_py.snowplow.iglu.own_schemas import OWN_SCHEMAS
from snowbridge_py.snowplow.iglu.repositories import MissError, Repository, UnreachableError
from snowbridge_py.snowplow.iglu.settings import RepositoryConfig
from snowbridge_py.snowplow.schemas import Schema, parse_schema, uri_problem
from snowbridge_py.snowplow.warehouse.versions import Version, dashed, versions_up_to

# All the questions of one step share this time, so that a slow registry does not hold up the start.
_REGISTRY_SECONDS = 10


class Catalog:
    """Schemas go by `vendor/name`. The methods block."""

    def __init__(self, repositories: Sequence[RepositoryConfig], *, asks_registries: bool) -> None:
        self._folders = [
            (Path(place.path, "schemas"), one) for one in repositories if (place := one.connection.embedded)
        ]
        registries = [Repository(one) for one in repositories if one.connection.http]
        self._registries = registries if asks_registries else []
        # Whether every repository has answered, so that what was not found does not exist.
        self.is_complete = asks_registries or not registries
        self.outage = ""
        self._deadline = time.monotonic() + _REGISTRY_SECONDS
        self._versions: dict[str, dict[str, Any]] = {}
        self._searched_past_gaps: set[str] = set()

    @cached_property
    def listed(self) -> dict[str, Schema]:
        """Only the schemas in folders are listed, since a registry cannot be listed."""
        names = {"/".join(path.parts[-3:-1]) for root, _ in self._folders for path in root.glob("*/*/jsonschema")}
        uris = {name: f"iglu:{name}/jsonschema/1-0-0" for name in sorted(names)}
        return {name: parse_schema(uri) for name, uri in uris.items() if not uri_problem(uri)}

    def versions(self, name: str) -> dict[str, Any]:
        """Each version's schema, by its URI. In a registry it stops at a gap, unless `search_past_gaps` was called."""
        if name not in self._versions:
            found = self._versions[name] = {}
            for registry in self._registries.copy():
                try:
                    found.update(self._in_registry(registry, name))
                except UnreachableError as error:
                    self._registries.remove(registry)
                    self.is_complete, self.outage = False, str(error)
            if name in self.listed:
                found.update(self._in_folders(name))
            if (key := f"{name}/jsonschema/1-0-0") in OWN_SCHEMAS:
                found.setdefault(f"iglu:{key}", OWN_SCHEMAS[key])
        return self._versions[name]

    def search_past_gaps(self, names: Iterable[str]) -> None:
        """It takes hundreds of requests, so it is only for a path that would otherwise be refused.

        It has a time of its own, and breaking off is no outage. Otherwise a slow registry would let a wrong path pass.
        """
        unsearched = {name: self.versions(name) for name in names if name not in self._searched_past_gaps}
        self._searched_past_gaps.update(unsearched)
        began = time.monotonic()
        for (name, found), registry in itertools.product(unsearched.items(), self._registries):
            exists = partial(_is_or_gets_known, found, registry, name, began + _REGISTRY_SECONDS)
            with contextlib.suppress(UnreachableError):
                for model in itertools.count(1):
                    # A registry may lack the whole first model, as it may lack any first version.
                    if not versions_up_to((model, sys.maxsize, 0), exists) and model > 1:
                        break
        self._deadline += time.monotonic() - began

    def _in_folders(self, name: str) -> Iterator[tuple[str, Any]]:
        for root, config in self._folders:
            for path in (root / name / "jsonschema").glob("*"):
                if not uri_problem(f"iglu:{(key := f'{name}/jsonschema/{path.name}')}"):
                    schema = {}  # A file that cannot be read may hold anything.
                    with contextlib.suppress(MissError, UnreachableError):
                        schema = Repository(config).fetch(key)
                    yield f"iglu:{key}", schema

    def _in_registry(self, registry: Repository, name: str) -> Iterator[tuple[str, Any]]:
        """Most registries have no gaps, so each version that exists says which to ask for next."""
        to_ask = [(1, 0, 0)]
        while to_ask:
            model, revision, addition = to_ask.pop()
            with contextlib.suppress(MissError):
                key = f"{name}/jsonschema/{model}-{revision}-{addition}"
                yield f"iglu:{key}", _fetch_by(self._deadline, registry, key)
                to_ask.append((model, revision, addition + 1))
                if not addition:
                    to_ask.append((model, revision + 1, 0))
                if not (revision or addition):
                    to_ask.append((model + 1, 0, 0))


def _is_or_gets_known(
    known: dict[str, Any], registry: Repository, name: str, deadline: float, version: Version
) -> bool:
    key = f"{name}/jsonschema/{dashed(version)}"
    if (uri := f"iglu:{key}") not in known:
        with contextlib.suppress(MissError):
            known[uri] = _fetch_by(deadline, registry, key)
    return uri in known


def _fetch_by(deadline: float, registry: Repository, key: str) -> Any:
    if time.monotonic() > deadline:
        raise UnreachableError(f'the Iglu repository "{registry.name}" is too slow')
    return registry.fetch(key)
