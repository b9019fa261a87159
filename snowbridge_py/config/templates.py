"""Splits quoted strings and heredocs into text, `${ }` and `%{ }`. python-hcl2 leaves heredocs as one token."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from snowbridge_py.config.nodes import HclError, Position
from snowbridge_py.config.syntax import Snippet


@dataclass
class Choice:
    condition: Snippet
    then: list["Part"] = field(default_factory=list)
    otherwise: list["Part"] = field(default_factory=list)


@dataclass
class Loop:
    names: list[str]
    collection: Snippet
    body: list["Part"] = field(default_factory=list)


# A Snippet is an expression to interpolate.
Part = str | Snippet | Choice | Loop

_OPENING = re.compile(r"\$\$\{|%%\{|[$%]\{")
_IN_CODE = re.compile(r'["{}]')
_IN_QUOTES = re.compile(r'\\.|\$\$\{|%%\{|[$%]\{|"')
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.?)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}
_IF = re.compile(r"\s*if\b")
_FOR = re.compile(r"\s*for\s+([\w-]+)(?:\s*,\s*([\w-]+))?\s+in\b")


def parse_quoted(token: Snippet) -> list[Part]:
    pieces = _split(Snippet(token.text[1:-1], token.position_at(1)))
    pieces = [_unescape(piece, token.start) if isinstance(piece, str) else piece for piece in pieces]
    return _nest(pieces)


def parse_heredoc(token: Snippet) -> list[Part]:
    opening, _, rest = token.text.partition("\n")
    body = rest[: rest.rfind("\n", 0, -1) + 1]
    if opening.startswith("<<-"):
        lines = body.split("\n")
        indent = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
        body = "\n".join(line[indent:] if line.strip() else line for line in lines)
    return _nest(_split(Snippet(body, Position(token.start.line + 1, 1))))


def _split(template: Snippet) -> list[str | Snippet]:
    """Text and whole tags in turn, with text first and last."""
    pieces: list[str | Snippet] = []
    text, offset = "", 0
    while match := _OPENING.search(template.text, offset):
        text += template.text[offset : match.start()]
        if len(match[0]) == 3:
            text, offset = text + match[0][1:], match.end()
            continue
        at = template.position_at(match.start())
        offset = _end_of_tag(template.text, match.end(), at)
        pieces += [text, Snippet(template.text[match.start() : offset], at)]
        text = ""
    return [*pieces, text + template.text[offset:]]


def _end_of_tag(text: str, offset: int, at: Position) -> int:
    open_marks = ["{"]
    while open_marks:
        in_quotes = open_marks[-1] == '"'
        match = (_IN_QUOTES if in_quotes else _IN_CODE).search(text, offset)
        if not match:
            raise HclError(at, "this ${ or %{ is never closed; write $${ or %%{ for the characters themselves")
        offset = match.end()
        if match[0] == ('"' if in_quotes else "}"):
            open_marks.pop()
        elif match[0] in ('"', "{", "${", "%{"):
            open_marks.append(match[0][-1])
    return offset


def _unescape(text: str, at: Position) -> str:
    def character(match: re.Match[str]) -> str:
        if match[1] in _ESCAPES:
            return _ESCAPES[match[1]]
        if len(match[1]) > 1 and (code := int(match[1][1:], 16)) <= sys.maxunicode and not 0xD800 <= code <= 0xDFFF:
            return chr(code)
        raise HclError(at, r"this string has an unknown escape; write \\ for a backslash")

    if "\n" in text:
        raise HclError(at, "this string is not closed on its line; use a heredoc for several lines")
    return _ESCAPE.sub(character, text)


def _without_marks(pieces: list[str | Snippet]) -> Iterator[tuple[str, str | Snippet]]:
    """Each piece with its kind ("", "$" or "%"): tags without their braces, and text stripped where `~` asks."""
    for index, piece in enumerate(pieces):
        if isinstance(piece, Snippet):
            start = 3 if piece.text[2] == "~" else 2
            yield piece.text[0], Snippet(piece.text[start:-1].removesuffix("~"), piece.position_at(start))
            continue
        before, after = pieces[index - 1], pieces[(index + 1) % len(pieces)]
        if isinstance(before, Snippet) and before.text.endswith("~}"):
            first, newline, others = piece.partition("\n")  # HCL strips within one line of a heredoc
            piece = (first + newline).lstrip() + others
        if isinstance(after, Snippet) and after.text[2] == "~":
            cut = piece.rfind("\n", 0, -1) + 1
            piece = piece[:cut] + piece[cut:].rstrip()
        if piece:
            yield "", piece


def _nest(pieces: list[str | Snippet]) -> list[Part]:
    top: list[Part] = []
    current = top
    open_tags: list[tuple[Choice | Loop, list[Part], Position]] = []
    for kind, piece in _without_marks(pieces):
        if isinstance(piece, str) or kind == "$":
            current.append(piece)
            continue
        innermost = open_tags[-1][0] if open_tags else None
        word = piece.text.strip()
        if match := _IF.match(piece.text) or _FOR.match(piece.text):
            expression = Snippet(piece.text[match.end() :], piece.position_at(match.end()))
            names = [name for name in match.groups() if name]
            tag = Loop(names, expression) if names else Choice(expression)
            current.append(tag)
            open_tags.append((tag, current, piece.start))
            current = tag.body if isinstance(tag, Loop) else tag.then
        elif word == "else" and isinstance(innermost, Choice) and current is innermost.then:
            current = innermost.otherwise
        elif innermost and word == ("endif" if isinstance(innermost, Choice) else "endfor"):
            current = open_tags.pop()[1]
        else:
            raise HclError(piece.start, "expected if, else, endif, for or endfor, each in its place")
    if open_tags:
        raise HclError(open_tags[-1][2], "this directive has no %{ endif } or %{ endfor }")
    return top
