"""Splits a jq program into tokens."""

import re
from collections.abc import Iterator

from msgspec import Struct

_CODE = re.compile(
    r"\s+|#(?:[^\n\\]|\\\r\n|\\.?)*|(?P<token>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|\.\."
    r"|[.$@]?[A-Za-z_]\w*(?:::\w+)*|\?//|//=?|[|+*/%=!<>-]=|.)",
    re.ASCII | re.DOTALL,
)
_TEXT = re.compile(r'(?:[^"\\]|\\[^(])*+("|\\\()', re.DOTALL)


class JqToken(Struct):
    text: str
    start: int
    end: int


def tokens_of(program: str) -> Iterator[JqToken]:
    """A string is the token `"`; each interpolation comes before it, between `\\(` and `)`.

    The span of `"` and of `\\(` takes in the piece of the string that it ends.
    """
    offset = 0
    open_parentheses: list[bool] = []  # whether each one is an interpolation
    while match := _CODE.match(program, offset):
        token, offset = match["token"], match.end()
        if token == "(":
            open_parentheses.append(False)
        resumes_text = token == ")" and bool(open_parentheses) and open_parentheses.pop()
        if token and token != '"':
            yield JqToken(token, *match.span())
        if (token == '"' or resumes_text) and (text := _TEXT.match(program, offset)):
            open_parentheses += [True] * (text[1] != '"')
            yield JqToken(text[1], offset if resumes_text else match.start(), text.end())
            offset = text.end()
