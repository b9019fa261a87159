"""Finds the top-level fields that a program can read, so that libjq need not parse the others.

The whole input (the root) reaches only expressions that have no `|` on their left. If each of those is a `.field` path,
a literal, or a constructor, operator or `if` over such expressions, then the root itself never flows anywhere, and the
result depends on the named fields alone. Any other token at the root means that nothing is proven.
"""

import re

from msgspec import Struct

from .tokens import tokens_of

_FIELD = re.compile(r"\.[A-Za-z_]\w*")
_HARMLESS = {"true", "false", "null", "and", "or", "?", "//", "==", "!=", "<=", ">=", *"+-*/%<>,:"}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "if": "end", "\\(": ")"}


class _OpenBracket(Struct):
    opener: str
    starts_at_root: bool
    at_root: bool


def fields_read(program: str) -> set[str] | None:
    """None if the program may read more than can be named. It must be a program that compiles."""
    tokens = [*(token.text for token in tokens_of(program)), ""]
    fields: set[str] = set()
    levels = [_OpenBracket("", True, True)]
    for before, token, after in zip(["", *tokens], tokens, tokens[1:], strict=False):
        level = levels[-1]
        if level.opener == "{" and level.at_root and before in ("{", ",") and token not in ("(", "}"):
            if token.isidentifier():
                fields.update([token] if after != ":" else [])  # {a} is {a: .a}
            elif token != '"' or after != ":":
                return None
        elif token in _CLOSERS:
            levels.append(_OpenBracket(token, level.at_root, level.at_root))
        elif token in _CLOSERS.values():
            if _CLOSERS.get(levels.pop().opener) != token:
                return None
        elif (level.opener, token) in (("{", ","), ("if", "then"), ("if", "elif"), ("if", "else")):
            level.at_root = level.starts_at_root
        elif token == "|":
            level.at_root = False
        elif level.at_root and _FIELD.fullmatch(token):
            fields.add(token[1:])
        elif level.at_root and token not in _HARMLESS and token != '"' and not token[0].isdigit():
            return None
    return fields
