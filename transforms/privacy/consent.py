from collections.abc import Iterable

from snowbridge_py.plugin import (
    ANY_EVENT,
    FILTERED,
    ConfigError,
    Effects,
    Field,
    FilteredField,
    Message,
    StepOutcome,
    Surroundings,
    Transform,
    option,
)
from snowbridge_py.privacy.originals import original_event
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.fields import path_inside
from snowbridge_py.snowplow.iglu.path_checks import mistakes_in_path
from snowbridge_py.snowplow.iglu.settings import SchemaFolder
from snowbridge_py.snowplow.requests import GPC_HEADER
from snowbridge_py.snowplow.schemas import parse_schema, uri_problem

_BASIS = Field.from_text("com.snowplowanalytics.snowplow.gdpr.basisForProcessing")
_HEADER_NAME, _HEADER_VALUE = (Field.from_text(f"org.ietf.http_header.{key}") for key in ("name", "value"))
_FAILED_SCHEMA, _FAILURE_TYPE = (
    Field.from_text(f"com.snowplowanalytics.snowplow.failure.{key}") for key in ("schema", "failureType")
)
# After such a failure, nothing says which entities were removed.
_UNREADABLE = frozenset(("NotJSON", "NotIglu", "CriterionMismatch"))


class ConsentSettings(SchemaFolder):
    field: Field | None = option(
        "The column or schema path with the consent. Default: the GDPR entity's basis.", default=None
    )
    require: list[str] | None = option('The values that the field must hold. Default: `["consent"]`.', default=None)
    honor_gpc: bool = option("Do not pass an event whose header entity says `Sec-GPC: 1`.", default=True)
    optional: bool = option("The field is yet to come, so it need not be in a schema or a sample.", default=False)

    @property
    def consent_field(self) -> Field:
        return self.field or _BASIS

    @property
    def required(self) -> frozenset[str]:
        return frozenset(self.require or ["consent"])

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if self.require == [] or (self.field and self.require is None):
            yield ConfigError('require needs the values that mean consent, as in require = ["marketing"]', "require")
        elif self.require and not self.field and self.require != ["consent"]:
            yield ConfigError("require needs the field that holds these values", "field")


class Consent(Transform[ConsentSettings]):
    """Passes only the events of people who have consented."""

    settings_class = ConsentSettings

    def __init__(self, settings: ConsentSettings) -> None:
        super().__init__(settings)
        self._field, self._required = settings.consent_field, settings.required

    @classmethod
    def describe(cls, settings: ConsentSettings) -> Effects:
        field, headers = settings.consent_field, (_HEADER_NAME, _HEADER_VALUE) if settings.honor_gpc else ()
        conditions = [f'"{value}" in {field.folded_name}' for value in sorted(settings.required)]
        return Effects(
            takes=ANY_EVENT,
            needs_unmasked=(field, *headers),
            conditions=(*conditions, *([f"no {GPC_HEADER}"] if headers else [])),
            filters_on=(FilteredField(field.name, field.texts, settings.optional),),
            repositories=tuple(settings.repositories),
        )

    @classmethod
    def check_in(cls, settings: ConsentSettings, surroundings: Surroundings) -> Iterable[ConfigError]:
        if settings.honor_gpc and any(one.enriches and not one.extracts_gpc for one in surroundings.earlier):
            yield ConfigError(
                f"enrich does not extract the header {GPC_HEADER}, so an opt-out by it would be missed. Enable "
                f'http_header_extractor_config with "headersPattern": "{GPC_HEADER}", or write honor_gpc = false'
            )
        if settings.field and not settings.optional:
            catalog = surroundings.catalog(*surroundings.earlier, cls.describe(settings))
            yield from mistakes_in_path(settings.field, catalog, "field", may_refuse=True)

    def apply(self, message: Message) -> StepOutcome:
        event = original_event(message := message.carrying(message.event()))
        # Entities that disagree are no consent, since nothing says which is the newer.
        given = self._field.texts_by_entity(event)
        if not (given and all(map(self._required.issubset, given))) or _has_lost(event, self._field):
            self.counters["no consent"] += 1
            return FILTERED
        if self.settings.honor_gpc and _opts_out(event):
            self.counters[GPC_HEADER] += 1
            return FILTERED
        return message


def _has_lost(event: Event, field: Field) -> bool:
    """A failed event has a `failure` entity in place of each invalid one, which may have withdrawn the consent."""
    if field.column or not (types := _FAILURE_TYPE.texts(event)):
        return False
    schemas = [parse_schema(uri) for uri in _FAILED_SCHEMA.texts(event) if not uri_problem(uri)]
    return not _UNREADABLE.isdisjoint(types) or any(path_inside(one, field.folded_name) is not None for one in schemas)


def _opts_out(event: Event) -> bool:
    headers = zip(_HEADER_NAME.texts_by_entity(event), _HEADER_VALUE.texts_by_entity(event), strict=True)
    values = [",".join(texts) for names, texts in headers if GPC_HEADER.lower() in map(str.lower, names)]
    # A proxy joins a header that was sent twice with a comma.
    return any(part.strip() == "1" for value in values for part in value.split(","))
