"""Finds the values that have a personal key in JSON that stands inside a text. Time is linear."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from snowbridge_py.privacy.detectors import Match
from snowbridge_py.privacy.encodings import Layer, decoded
from snowbridge_py.privacy.key_names import NAME_KEYS, VALUE_KEYS, KeyName, name_beside, name_in, name_of
from snowbridge_py.privacy.named_values import if_it_fits

Member = tuple[Layer, KeyName, Match]

_CONTENT = r'(?:[^"\\]|\\.)*+'
_KEY = rf'(?<!\\)"(?P<key>{_CONTENT})"\s*+:'
# Broken JSON has stray quotes. None opens a string just after a word or a bracket, or if a new object cuts it off.
_STRING = rf'(?<![\w}}\]"\\])"(?![^"]*?\{{\s*+"[^\s,:}}\]])(?P<string>{_CONTENT})"?'
_TOKEN = re.compile(rf"{_KEY}|{_STRING}|(?P<number>-?[0-9][0-9.]*+)|[{{}}]", re.DOTALL)


@dataclass
class _OpenObject:
    """A name may come after its value, so the values wait for the object's end."""

    parent_key: str = ""
    key: str = ""
    names: dict[str, str] = field(default_factory=dict)
    values: list[tuple[str, re.Match[str]]] = field(default_factory=list)

    def members(self, layer: Layer) -> Iterator[Member]:
        for key, token in self.values:
            name = name_of(f"{self.parent_key}.{key}", name_in(self.names) if key in VALUE_KEYS else "")
            yield from ((layer, *named) for named in if_it_fits(name, token, token.lastindex or 0))


def json_members(layer: Layer, outer_key: str = "") -> Iterator[Member]:
    """Reads JSON wherever it starts, even if it is cut off. Raises BadEventError.

    Decoding a whole text would mix a string's own quotes with those around it. So each string is decoded and read by
    itself, under its key, and so is the text that is left around the strings.
    """
    objects, left, done = [_OpenObject()], list[str](), 0
    for token in _TOKEN.finditer(layer.text):
        inner, kind = objects[-1], token.lastgroup
        key = inner.key or outer_key
        if token[0] == "{":
            objects.append(_OpenObject(key))
        elif not kind:
            yield from objects.pop().members(layer)
            objects = objects or [_OpenObject()]
        elif kind == "key":
            inner.key = decoded(token[kind])
        elif inner.key:
            inner.values.append((inner.key, token))
            if inner.key in NAME_KEYS and name_beside(name := decoded(token[kind])):
                inner.names.setdefault(inner.key, name)
        if kind in ("key", "string"):
            below = Layer(token[kind], layer, offset=token.start(kind)).below(is_a_json_string=True)
            yield from json_members(below, key) if below else ()
            if below or inner.key:
                left += layer.text[done : token.start()], " " * len(token[0])
                done = token.end()
    for one in objects:
        yield from one.members(layer)
    if below := Layer("".join([*left, layer.text[done:]]), layer).below(is_a_json_string=False):
        yield from json_members(below, outer_key)
