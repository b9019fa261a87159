"""How a target with typed tables describes itself, and an event that does not fit."""

from typing import Any

from msgspec import structs

from snowbridge_py.connectors.tables.settings import TableSettings
from snowbridge_py.plugin import BadEventError, Effects, Encoder, Failure, Field
from snowbridge_py.snowplow.warehouse.plain_columns import NEVER_NULL


def table_effects(settings: TableSettings, encoder: type[Encoder[Any]], folder: str | None = None) -> Effects:
    return Effects(
        takes=("an event in TSV",),
        needs_filled=tuple(map(Field.from_text, NEVER_NULL)),
        folder=folder,
        repositories=tuple(settings.repositories),
        encoder=encoder,
    )


def misfit(description: str, error: BadEventError) -> Failure:
    return structs.replace(Failure.in_step(description, str(error)), type="api")
