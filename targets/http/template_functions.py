"""The functions of a template, where they are Snowbridge's own or must differ from gotpl's."""

import operator
import os
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain, groupby
from typing import Any

import msgspec
from gotpl.runtime.gofmt import sprintf
from gotpl.runtime.sync_vm import _builtin_functions

from .json_body import Blended, Composed, OwnText, with_escapes

Functions = dict[str, Callable[..., object]]

_BUILT_IN = _builtin_functions("go")
_VERB = re.compile(r"%[-+# 0-9.]*([^%])|%%")
_SPACE, _LINE_END = OwnText(" "), OwnText("\n")


def _as_json(value: Any) -> str | None:
    """Beside our own kind of string, only gotpl's stand-in for a missing value is not JSON."""
    return str.__str__(value) if isinstance(value, str) else None


_encode = msgspec.json.Encoder(order="sorted", enc_hook=_as_json).encode
_KINDS: dict[type, type] = {int: float, Composed: str, Blended: str} | {
    kind: kind for kind in (str, float, bool, list, dict)
}


def _kind(value: Any) -> type | None:
    """Integers and floats compare by value. None is null or missing."""
    return _KINDS.get(type(value))


def _equals(first: Any, *others: Any) -> bool:
    for other in others:
        kinds = {_kind(first), _kind(other)}
        if None not in kinds and (len(kinds) > 1 or kinds & {list, dict}):
            raise ValueError("incompatible types for comparison")
        if kinds == {None} or first == other:
            return True
    return False


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def ordered(left: Any, right: Any) -> bool:
        if {_kind(left), _kind(right)} not in ({str}, {float}):
            raise ValueError("incompatible types for comparison")
        return compare(left, right)

    return ordered


def _printf(layout: str, *values: Any) -> str:
    """In Snowbridge every number is a float, so `%.2f` must take a whole number too."""
    if any(type(value) in (list, dict) for value in values):
        texts, own_verbs = _split_layout(layout)
        if texts and len(own_verbs) == len(values):
            return "".join(chain(*zip(texts, [*map(_member_by_member, own_verbs, values), ""], strict=True)))
    verbs = iter(filter(None, _VERB.findall(layout)))
    return sprintf(layout, *(float(v) if next(verbs, "v") in "eEfFgG" and type(v) is int else v for v in values))


def _member_by_member(verb: str, value: Any) -> str:
    """Go applies a verb to each member of a list or an object, and gotpl does so only for `%v`."""
    if type(value) not in (list, dict):
        return _printf(verb, value)
    if verb[-1] in "vT":
        return sprintf(verb, value)
    if type(value) is list:
        return f"[{' '.join(_member_by_member(verb, item) for item in value)}]"
    pairs = (f"{_printf(verb, key)}:{_member_by_member(verb, value[key])}" for key in sorted(value))
    return f"map[{' '.join(pairs)}]"


FUNCTIONS: Functions = {
    "prettyPrint": lambda value: _encode(value).decode(),
    "env": lambda name: os.environ.get(name, ""),
    "printf": _printf,
    "eq": _equals,
    "ne": lambda left, right: not _equals(left, right),
    **{name: _ordering(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
}


def for_json(functions: Functions) -> Functions:
    """The functions that join text give the same results, but keep the author's pieces apart from a message's."""
    composing: Functions = {
        "env": lambda name: constant(str(functions["env"](name))),
        "printf": _composing_printf,
        "print": _composing_print,
        "println": _composing_println,
        "js": _composing_js,
    }
    return functions | composing


@lru_cache(maxsize=256)
def constant(text: str) -> Composed:
    return Composed.of([OwnText(text)])


def _pieces(value: Any) -> list[str]:
    if isinstance(value, str):
        return value.pieces if type(value) is Composed else [value]
    return [str(_BUILT_IN["print"](value))]


def _spaced(values: Iterable[Any]) -> list[str]:
    return [piece for value in values for piece in (_SPACE, *_pieces(value))][1:]


def _composing_println(*values: Any) -> str:
    return Composed.of([*_spaced(values), _LINE_END])


def _composing_print(*values: Any) -> str:
    """Go puts a space between two values if neither is a string."""
    pieces: list[str] = []
    for are_strings, group in groupby(values, lambda value: isinstance(value, str)):
        run = list(group)
        pieces += [piece for value in run for piece in _pieces(value)] if are_strings else _spaced(run)
    return Composed.of(pieces)


def _composing_js(*values: Any) -> str:
    """The writer escapes the text itself, so the last `js` is left to it."""
    text = Composed.of([with_escapes(_composing_print(*values))])
    text.is_escaped = True
    return Composed.of([text], str(_BUILT_IN["js"](*values)))


def _formatted(layout: str, *values: Any) -> str:
    if layout == "%q" and len(values) == 1 and isinstance(values[0], str):
        return _encode(values[0]).decode()  # Go's own escapes, such as `\U0001fa77`, are not JSON.
    text = _printf(layout, *values)
    return Blended(text) if any(type(one) in (Composed, Blended) and '"' in one for one in (layout, *values)) else text


def _composing_printf(layout: str, *values: Any) -> str:
    is_own = type(layout) is Composed and all(type(piece) is OwnText for piece in layout.pieces)
    texts, verbs = _split_layout(layout) if is_own else ([], [])
    if not texts or len(verbs) != len(values):
        return _formatted(layout, *values)
    pieces: list[str] = [texts[0]]
    for verb, value, text in zip(verbs, values, texts[1:], strict=True):
        pieces += value if verb in ("%s", "%v") and isinstance(value, str) else _formatted(verb, value), text
    return Composed.of(pieces)


@lru_cache(maxsize=256)
def _split_layout(layout: str) -> tuple[list[OwnText], list[str]]:
    """The verbs, and the texts around them. Both are empty unless each verb simply takes the next value."""
    texts, verbs = [""], []
    for at, part in enumerate(re.split(r"(%%|%[-+# 0-9.]*[A-Za-z])", layout)):
        if at % 2 and part != "%%":
            verbs.append(part)
            texts.append("")
        elif at % 2 or "%" not in part:
            texts[-1] += part.replace("%%", "%")
        else:
            return [], []
    return [OwnText(text) for text in texts], verbs
