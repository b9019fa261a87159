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
# Apple's encoders write a space before the colon, and a form writes a space as `+`.
END_OF_KEY = re.compile(r'"[\s+]*+:')
_KEY = rf'(?<!\\)"(?P<key>{_CONTENT}){END_OF_KEY.pattern}'
# A program that prints JSON as its own string doubles the backslashes, so an inner quote seems to end the string.
_INNER_QUOTE = r'(?<=\\)"[^\s,:}\]]'
# Broken JSON has stray quotes. None opens a string just after a word or a bracket, or if a new object cuts it off.
_STRING = rf'(?<![\w}}\]"\\])"(?![^"]*?\{{\s*+"[^\s,:}}\]])(?P<string>{_CONTENT})(?!{_INNER_QUOTE})"?'
_TOKEN = re.compile(rf"{_KEY}|{_STRING}|(?:%[0-9A-Fa-f]{{2}})++|(?P<number>-?[0-9][0-9.]*+)|[{{}}]", re.DOTALL)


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

    Decoding a whole text would mix a string's own quotes with those around it. So a string that hides a quote or a
    backslash is cut out, and read by itself under its key. What is left is decoded and read again, keys included,
    since the spaces and brackets between them may be encoded too.
    """
    objects, left, done = [_OpenObject()], list[str](), 0
    for token in _TOKEN.finditer(layer.text):
        inner, kind = objects[-1], token.lastgroup
        key = inner.key or outer_key
        if token[0] == "{":
            objects.append(_OpenObject(key))
        elif token[0] == "}":
            yield from objects.pop().members(layer)
            objects = objects or [_OpenObject()]
        elif kind == "key":
            inner.key = decoded(token[kind])
        elif kind and inner.key:
            inner.values.append((inner.key, token))
            if inner.key in NAME_KEYS and name_beside(name := decoded(token[kind])):
                inner.names.setdefault(inner.key, name)
        if kind in ("key", "string") and not {'"', "\\"}.isdisjoint(decoded(token[kind])):
            below = Layer(token[kind], layer, offset=token.start(kind)).below(is_a_json_string=True)
            yield from json_members(below, key) if below else ()
            left += layer.text[done : token.start(kind)], " " * len(token[kind])
            done = token.end(kind)
    for one in objects:
        yield from one.members(layer)
    if below := Layer("".join([*left, layer.text[done:]]), layer).below(is_a_json_string=False):
        yield from json_members(below, outer_key)
