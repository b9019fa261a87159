"""Parsing with python-hcl2, and its errors in words that quote nothing from the file."""

import re
from dataclasses import dataclass

import hcl2
from lark import Token, Tree
from lark.exceptions import UnexpectedInput

from snowbridge_py.config.nodes import HclError, Position

Node = Tree[Token]

_PUNCTUATION = set("{}[](),.=:;?")
_UP_TO_A_QUOTE = re.compile(r'(?:[^"\\]|\\.)*+"')


@dataclass(frozen=True)
class Snippet:
    """Text that was parsed on its own, and where it starts in the file."""

    text: str
    start: Position = Position(1, 1)  # noqa: RUF009

    def position(self, line: int, column: int) -> Position:
        return Position(self.start.line + line - 1, column + self.start.column - 1 if line == 1 else column)

    def position_at(self, offset: int) -> Position:
        return self.position(self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset))

    def position_of(self, node: Node) -> Position:
        return self.position(node.meta.line, node.meta.column)

    def text_of(self, node: Node) -> str:
        return self.text[node.meta.start_pos : node.meta.end_pos]

    def parse(self) -> Node:
        """The body."""
        try:
            tree = hcl2.parses_to_tree(self.text)
        except UnexpectedInput as error:
            raise self._explain(error) from None
        # python-hcl2 reads such an escape up to the next `}`, even past the end of its string.
        for token in tree.scan_values(lambda one: getattr(one, "type", "").startswith("ESCAPED_")):
            if _UP_TO_A_QUOTE.match(token):
                reason = "$${ or %%{ needs its } in the same quoted string; write \\u0024{ or \\u0025{ instead"
                raise HclError(self.position_at(token.start_pos), f"syntax error: {reason}")
        return parts(tree)[0]

    def _explain(self, error: UnexpectedInput) -> HclError:
        token = getattr(error, "token", None)
        expected = getattr(error, "expected", None) or getattr(error, "allowed", None) or ()
        if token is not None and token.type == "$END":
            missing = "a closing quote" if "STRING_CHARS" in expected else "a closing } or ]"
            return HclError(self.position_at(len(self.text.rstrip())), f"syntax error: {missing} is missing")
        offset = error.pos_in_stream or 0
        rest = self.text[offset:].lstrip(" \t")
        if rest.startswith("<<"):
            reason = "this heredoc needs a line break after its marker, and a line that holds only the marker"
        elif rest.startswith(("'", "“", "”", "\u2018", "\u2019")):
            reason = 'strings take straight double quotes (")'
        elif rest.startswith("~"):
            reason = "the strip marker ~ is not supported in the ${ } of a quoted string"
        elif rest.startswith("/*"):
            reason = "a /* comment must be closed, and cannot stand inside an option"
        elif rest[:1] in _PUNCTUATION:
            reason = f'unexpected "{rest[0]}"'
        elif rest[:1] in ("\n", ""):
            reason = "unexpected end of line"
        elif not rest[0].isprintable():
            reason = f"unexpected invisible character U+{ord(rest[0]):04X}"
        else:
            reason = "unexpected text; is a quote, comma or = missing before it?"
        return HclError(self.position_at(min(offset, len(self.text))), f"syntax error: {reason}")


def parts(node: Node) -> list[Node]:
    """A node's children, without punctuation and comments."""
    return [child for child in node.children if isinstance(child, Tree) and child.data != "new_line_or_comment"]


def has_token(node: Node, kind: str) -> bool:
    return any(isinstance(child, Token) and child.type == kind for child in node.children)
