"""Rewrites the syntax that libjq runs otherwise than gojq, and that no definition in the prelude can replace.

| written | becomes | since in gojq |
| `T[]` | `_values_of(T)` | an object goes by sorted key |
| `T[K]` | `_item_of(T; K)` | a string can be indexed |
| `2 * 3` | `(2|_same) * (3|_same)` | integers are exact, and libjq rounds when it folds constants |
| `reduce` and `foreach` | a loop that also stores its old state | an update with no output keeps the state |
| `+T` | `T` | there is a unary plus |

Lines keep their numbers. A program that is not valid may become anything.
"""

from itertools import pairwise

from msgspec import Struct

from .tokens import JqToken, tokens_of

_CLOSERS = {"(": ")", "[": "]", "{": "}", "\\(": ")", "if": "end", "def": ";", "reduce": "", "foreach": ""}
_KEYWORDS = {"and", "or", "as", "then", "elif", "else", "try", "catch", "label"}
_ARITHMETIC = {"+", "-", "*", "/", "%"}


class _OpenConstruct(Struct):
    """What is open: a bracket, an `if`, a definition or a loop. Every position is that of a token."""

    opener: str
    at: int
    term: int | None = None  # where the term that a suffix would extend begins
    is_slice: bool = False
    is_past_as: bool = False
    semicolons: list[int] = []


def rewritten(program: str) -> str:
    tokens = list(tokens_of(program))
    pieces, offset = [], 0
    for token, text in zip(tokens, _ProgramRewriter(program, tokens).run(), strict=True):
        pieces += [program[offset : token.start], text]
        offset = token.end
    return "".join(pieces) + program[offset:]


class _ProgramRewriter:
    def __init__(self, program: str, tokens: list[JqToken]) -> None:
        self._tokens = [*(token.text for token in tokens), ""]  # the last stands before the start and after the end
        self._texts = [program[token.start : token.end] for token in tokens]
        self._levels = [_OpenConstruct("", -1)]
        self._has_arithmetic = not _ARITHMETIC.isdisjoint(self._tokens)

    def run(self) -> list[str]:
        """The new text of each token."""
        for at, token in enumerate(self._tokens[:-1]):
            level = self._levels[-1]
            if level.opener == "{" and self._tokens[at - 1] in ("{", ",") and token.isidentifier():
                continue  # a key, which may be spelt like a keyword
            if token == _CLOSERS.get(level.opener):
                self._close(at)
            elif token in _CLOSERS:
                if level.term is None and token not in ("[", "def"):
                    level.term = at
                self._levels.append(_OpenConstruct(token, at))
            else:
                self._read(at, level)
        return self._texts

    def _read(self, at: int, level: _OpenConstruct) -> None:
        token = self._tokens[at]
        if token == "?":
            return
        if token not in _KEYWORDS and (token[0] in '.$@"_' or token[0].isalnum()):
            level.term = at if level.term is None else level.term
            if token.isdigit() and self._has_arithmetic:
                self._texts[at] = f"({token}|_same)"
            return
        if token == "+" and level.term is None:
            self._texts[at] = " "
        level.term = None
        level.is_slice |= token == ":"
        level.is_past_as |= token == "as"
        level.semicolons += [at] * (token == ";")

    def _close(self, at: int) -> None:
        closed = self._levels.pop()
        level = self._levels[-1]
        if closed.opener == "[" and level.term is None:
            level.term = closed.at
        elif closed.opener == "[" and level.term is not None and not closed.is_slice:
            self._rewrite_suffix(level.term, closed.at, at)
        elif closed.opener == "(" and level.opener in ("reduce", "foreach") and level.is_past_as:
            self._rewrite_loop(self._levels.pop().opener, [closed.at, *closed.semicolons, at])

    def _rewrite_suffix(self, term: int, start: int, end: int) -> None:
        inside = self._tokens[start + 1 : end]
        if inside == ['"']:
            return
        name = "_item_of" if inside else "_values_of"
        if self._tokens[end + 1] == "?":  # it excuses this suffix, but not the term before it
            name, self._texts[end + 1] = f"{name}_or_nothing", ""
        if self._tokens[start - 1] == "." and start - 1 != term:  # .a.[0] is .a[0]
            self._texts[start - 1] = ""
        self._texts[term] = f" {name}({self._texts[term]}"
        self._texts[start], self._texts[end] = ";" if inside else "", ")"

    def _rewrite_loop(self, keyword: str, marks: list[int]) -> None:
        """`marks` are the parentheses and semicolons around its start, its update and any extraction."""
        if len(marks) not in (3, 4):
            return
        update = self._tokens[marks[1] : marks[2]]
        # Holding the old state makes each update copy it, so one that always has an output is left alone.
        if not any(a.isidentifier() or a in ("?", "..") or a + b == "[]" for a, b in pairwise([*update, ""])):
            return
        if keyword == "reduce":
            texts = ["(", "; ., (", "))"]
        else:
            update_end = ") | [., true]); select(.[1])[0]"
            texts = ["((", ") | [.]; .[0] | [.], ((", *([f"{update_end} | ", ")"] if marks[3:] else [f"{update_end})"])]
        for mark, text in zip(marks, texts, strict=False):
            self._texts[mark] = text
