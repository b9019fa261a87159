"""The options of a target whose columns come from the events' schemas."""

from collections.abc import Iterable
from functools import partial

from snowbridge_py.plugin import ConfigError, TargetSettings, option
from snowbridge_py.snowplow.iglu.repositories import Repository, find_schema
from snowbridge_py.snowplow.iglu.settings import IgluSettings
from snowbridge_py.snowplow.schemas import Criterion, uri_problem
from snowbridge_py.snowplow.warehouse.entity_columns import EntityColumns

ALWAYS_OPTIONS = ("always_contexts", "always_unstruct_events")


class TableSettings(IgluSettings, TargetSettings):
    skip_schemas: list[Criterion] = option(
        "Entities to leave out, as in `iglu:com.acme/cart/jsonschema/1-*-*`.", factory=list
    )
    always_contexts: list[str] = option(
        "Schema URIs of entities that get their column or table even while no event has them.", factory=list
    )
    always_unstruct_events: list[str] = option("The same for self-describing events.", factory=list)

    @property
    def always(self) -> list[tuple[str, bool]]:
        """Each URI, and whether it is that of a context."""
        return [(uri, True) for uri in self.always_contexts] + [(uri, False) for uri in self.always_unstruct_events]

    def skips(self, uri: str) -> bool:
        return any(one.pattern.fullmatch(uri) for one in self.skip_schemas)

    def entity_columns(self) -> EntityColumns:
        return EntityColumns(partial(find_schema, list(map(Repository, self.repositories))))

    def check_schemas(self, destination: str) -> Iterable[ConfigError]:
        """`destination` is a name such as "Parquet"."""
        if not self.repositories:
            yield ConfigError(
                f"{destination} takes its columns from the events' schemas, so set schemas_path or resolver_path"
            )
        for name in ALWAYS_OPTIONS:
            if any(map(uri_problem, getattr(self, name))):
                yield ConfigError('expected URIs such as "iglu:com.acme/cart/jsonschema/1-0-0"', name)
