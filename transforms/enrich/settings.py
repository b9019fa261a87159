from collections.abc import Iterable

from snowbridge_py.plugin import ConfigError, option
from snowbridge_py.privacy.pseudonyms import SHORTEST_SECRET, is_long_enough
from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.iglu.settings import IgluSettings
from snowbridge_py.support.inputs import depends_on_a_service

from .enrichments.folder import EnrichmentFolder
from .enrichments.options import EnrichmentOptions

_NO_REPOSITORY = (
    'enrich needs schemas: set schemas_path, or resolver_path = "resolver.json" with this in it for Iglu Central: '
    '{"schema": "iglu:com.snowplowanalytics.iglu/resolver-config/jsonschema/1-0-3", "data": {"cacheSize": 500, '
    '"repositories": [{"name": "Iglu Central", "priority": 0, "vendorPrefixes": ["com.snowplowanalytics"], '
    '"connection": {"http": {"uri": "https://iglucentral.com"}}}]}}'
)


class EnrichSettings(EnrichmentOptions, IgluSettings):
    enrichments_path: EnrichmentFolder | None = option("A folder of Enrich's own `*.json` files.", default=None)
    atomic_fields_limits: dict[Column, int] = option(
        "Lengths of text columns, in place of Enrich's.", factory=dict, minimum=1
    )
    event_id_salt: str | None = option(
        "A secret with which an event without `eid` keeps its `event_id` through all masking.",
        default=None,
        secret=True,
        refuse_unset_env=True,
    )
    accept_invalid: bool = option("Let an event with too long a column pass, and count it.", default=False)

    @property
    def files(self) -> list[EnrichmentFile]:
        return self.enrichments_path.files if self.enrichments_path else []

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if any(repository.connection.http for repository in self.repositories):
            depends_on_a_service()
        if self.event_id_salt is not None and not is_long_enough(self.event_id_salt):
            yield ConfigError(f"event_id_salt needs at least {SHORTEST_SECRET} bytes", "event_id_salt")
        if not self.repositories:
            yield ConfigError(_NO_REPOSITORY)
        for column in self.atomic_fields_limits:
            if not column.max_length:
                yield ConfigError(f"{column.name} is not a column with a length", "atomic_fields_limits", column.name)
