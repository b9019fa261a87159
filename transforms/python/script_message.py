"""A message as a Python script sees it."""

import copy

from snowbridge_py.plugin import Message

from .script_event import ScriptEvent


class ScriptMessage:
    """A working copy: nothing of it counts unless the script returns it."""

    __slots__ = ("_event", "_message", "attributes", "headers", "key")

    def __init__(self, message: Message) -> None:
        self._message = message.passed_on()
        self._event: ScriptEvent | None = None
        self.key: str | None = message.key
        self.headers: dict[str, str] = dict(message.headers or {})
        self.attributes: dict[str, str] = dict(message.attributes or {})

    @property
    def event(self) -> ScriptEvent:
        """The enriched event. Changes to it are written in the format that the data has."""
        if self._event is None:
            self._message = self._message.carrying(self._message.event())
            self._event = ScriptEvent(self._message.event())
        return self._event

    @property
    def data(self) -> bytes:
        return self._with_content().data

    @data.setter
    def data(self, data: bytes) -> None:
        if not isinstance(data, bytes):
            raise TypeError("data takes bytes")
        self._message, self._event = self._message.with_data(data), None

    def copy(self) -> "ScriptMessage":
        twin = copy.copy(self)
        twin._event = self._event.copy() if self._event else None
        twin.headers, twin.attributes = dict(self.headers), dict(self.attributes)
        return twin

    def frozen(self) -> Message:
        new_key = self.key != self._message.key  # a key that the source preserved need not be text
        texts = [*self.headers, *self.headers.values(), *self.attributes, *self.attributes.values()]
        for text in [self.key, *texts] if new_key and self.key is not None else texts:
            if not isinstance(text, str):
                raise TypeError("key, headers and attributes take strings")
            text.encode()  # refuses a lone surrogate
        message = self._with_content().with_key(self.key) if new_key else self._with_content()
        return message.with_headers(dict(self.headers)).with_attributes(dict(self.attributes))

    def _with_content(self) -> Message:
        message = self._message
        if self._event is None or (event := self._event.frozen()) is message.carried:
            return message
        return message.with_event(event, message.format)
