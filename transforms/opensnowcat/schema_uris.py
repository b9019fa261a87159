"""Finds the schema URIs in an event, for schema discovery."""

import contextlib
import json
import re
from collections.abc import Iterator

from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.schemas import parse_schema

# Searching the text finds keys at any depth, and cannot fail an event.
_SCHEMA_VALUE = re.compile(r'"schema"\s*:\s*("iglu:[^"]*")')


def schemas_in(event: Event) -> Iterator[str]:
    for column in JSON_COLUMNS:
        for quoted in _SCHEMA_VALUE.findall(event.text(column)):
            with contextlib.suppress(ValueError):
                uri = json.loads(quoted) if "\\" in quoted else quoted[1:-1]
                parse_schema(uri)  # anything else could be personal data
                yield uri
