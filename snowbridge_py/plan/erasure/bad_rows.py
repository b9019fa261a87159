"""Says whose a bad row is, if it describes a request or an event instead of holding it as a text."""

import contextlib
from functools import partial
from typing import Any
from urllib.parse import urlencode

import msgspec

from snowbridge_py.plan.erasure.events import parsed, with_entities_in
from snowbridge_py.plan.erasure.requests import body_without
from snowbridge_py.plan.erasure.sought import Sought
from snowbridge_py.plugin import BadEventError, Fate, Field
from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.payload import Payload
from snowbridge_py.snowplow.raw_events import IncompleteError, may_be_cut, with_whole_texts


class _Parameter(msgspec.Struct):
    name: str
    value: str | None = None


class _DescribedRequest(msgspec.Struct, rename="camel"):
    vendor: str
    version: str
    # The row of one event has `parameters` and `user_id`, and that of a refused request has the other three.
    parameters: list[_Parameter] | None = None
    user_id: str | None = None
    querystring: list[_Parameter] | None = None
    network_user_id: str | None = None
    body: str | None = None
    ip_address: str | None = None
    headers: list[str] | None = None


def fate_of_described(payload: Any, line: bytes, sought: Sought) -> Fate | str:
    """Returns a new body if the row has other people's events too."""
    with contextlib.suppress(ValueError, AttributeError, BadEventError, IncompleteError):
        if isinstance(enriched := payload.get("enriched"), dict):
            columns = {name: str(value) for name, value in enriched.items() if value is not None}
            event = with_entities_in([parsed(columns.get(one.name, "")) for one in JSON_COLUMNS], columns)
            if sought.is_in(partial(Field.texts, event=event)):
                return Fate.REMOVED
        request = msgspec.convert(fields := with_whole_texts(payload.get("raw", payload)), _DescribedRequest)
        pairs = [(one.name, one.value or "") for one in request.parameters or request.querystring or ()]
        rebuilt = Payload(
            path="/i" if enriched else f"/{request.vendor}/{request.version}",
            querystring=urlencode(pairs),
            body=request.body,
            network_user_id=request.user_id or request.network_user_id,
            ip_address=request.ip_address,
            headers=request.headers,
        )
        # The row of a refused request keeps the rest of a text that was cut only among its messages.
        is_cut = not enriched and may_be_cut(fields, pairs)
        if (fate := body_without(rebuilt, sought)) is not Fate.KEPT or not is_cut:
            return fate
    return sought.fate_by_traces(line)
