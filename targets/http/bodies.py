"""Turns a batch into request bodies."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from snowbridge_py.plugin import Failure, Message, Oversized
from snowbridge_py.snowplow.entities import without_half_pairs

from .settings import HttpTargetSettings
from .template import decode_message

# Positions in the batch, and their body or the reason why they have none.
Part = tuple[list[int], bytes | Failure | Oversized]


def make_bodies(messages: Sequence[Message], settings: HttpTargetSettings) -> Iterator[Part]:
    if settings.raw_body:
        yield from (([at], message.data) for at, message in enumerate(messages))
        return
    has_template = bool(settings.body_template)
    items: dict[int, Any] = {}
    for at, message in enumerate(messages):
        if message.format != "tsv" and not has_template:
            items[at] = message.data
            continue
        try:
            items[at] = _item(message.data, decode_message if has_template else _compact)
        except (ValueError, RecursionError):
            yield [at], _failure("Message can't be parsed as valid JSON", "it is not one JSON value in UTF-8")
    if items:
        yield from _fitting(items, settings)


def _item(data: bytes, read: Callable[[bytes], Any]) -> Any:
    try:
        return read(data)
    except msgspec.DecodeError:
        return read(without_half_pairs(data.decode()).encode())


def _compact(data: bytes) -> bytes:
    if not data.isascii():
        data.decode()
    return msgspec.json.format(data, indent=-1)


def _fitting(items: dict[int, Any], settings: HttpTargetSettings, *, may_blame: bool = True) -> Iterator[Part]:
    positions = list(items)
    body = _body(list(items.values()), settings)
    if isinstance(body, Failure) and may_blame and len(items) > 1:
        alone = {at: _body([item], settings) for at, item in items.items()}
        yield from (([at], failure) for at, failure in alone.items() if isinstance(failure, Failure))
        if innocent := {at: item for at, item in items.items() if not isinstance(alone[at], Failure)}:
            yield from _fitting(innocent, settings, may_blame=False)
    elif isinstance(body, Failure) or len(body) <= settings.max_body_bytes:
        yield positions, body
    elif len(items) == 1:
        yield positions, Oversized(settings.max_body_bytes, len(body))
    else:
        for half in (positions[: len(items) // 2], positions[len(items) // 2 :]):
            yield from _fitting({at: items[at] for at in half}, settings)


def _body(items: list[Any], settings: HttpTargetSettings) -> bytes | Failure:
    if not (template := settings.body_template):
        return b"[%b]" % b",".join(items)
    try:
        return template.render(items, settings.sent_content_type)
    except ValueError as error:
        return _failure("Could not create request JSON", str(error))


def _failure(description: str, cause: str) -> Failure:
    return Failure("template", "", description, f"{description}: {cause}")
