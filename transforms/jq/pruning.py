"""Finds the top-level fields that a program can read, so that libjq need not parse the others.

The whole input (the root) reaches only expressions that have no `|` on their left. If each of those is a `.field` path,
a literal, or a constructor, operator or `if` over such expressions, then the root itself never flows anywhere, and the
result depends on the named fields alone. Any other token at the root means that nothing is proven.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_CODE = re.compile(
    r"\s+|#[^\n\\]*(?=\n|\Z)|(?P<token>[0-9]+\.?[0-9]*(?:[eE][+-]?[0-9]+)?|\.\.|[.$@]?[A-Za-z_]\w*(?:::\w+)*"
    r"|\?//|//=?|[|+*/%=!<>-]=|.)",
    re.ASCII | re.DOTALL,
)
_TEXT = re.compile(r'(?:[^"\\]|\\[^(])*+("|\\\()', re.DOTALL)
_FIELD = re.compile(r"\.[A-Za-z_]\w*")
_HARMLESS = {"true", "false", "null", "and", "or", "?", "//", "==", "!=", "<=", ">=", *"+-*/%<>,:"}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "if": "end", "\\(": ")"}


@dataclass
class _Level:
    opener: str
    starts_at_root: bool
    at_root: bool


def fields_read(program: str) -> set[str] | None:
    """None if the program may read more than can be named. It must be a program that compiles."""
    tokens = [*_tokens(program), ""]
    fields: set[str] = set()
    levels = [_Level("", True, True)]
    for before, token, after in zip(["", *tokens], tokens, tokens[1:], strict=False):
        level = levels[-1]
        if token == "#":
            return None
        if level.opener == "{" and level.at_root and before in ("{", ",") and token not in ("(", "}"):
            if token.isidentifier():
                fields.update([token] if after != ":" else [])  # {a} is {a: .a}
            elif token != '"' or after != ":":
                return None
        elif token in _CLOSERS:
            levels.append(_Level(token, level.at_root, level.at_root))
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


def _tokens(program: str) -> Iterator[str]:
    """A string is the token `"`; each interpolation comes before it, between `\\(` and `)`."""
    offset = 0
    open_parentheses: list[bool] = []  # whether each one is an interpolation
    while match := _CODE.match(program, offset):
        token, offset = match["token"], match.end()
        if token == "(":
            open_parentheses.append(False)
        resumes_text = token == ")" and bool(open_parentheses) and open_parentheses.pop()
        if token and token != '"':
            yield token
        if (token == '"' or resumes_text) and (text := _TEXT.match(program, offset)):
            offset = text.end()
            open_parentheses += [True] * (text[1] != '"')
            yield text[1]
