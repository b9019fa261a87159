"""Values and blocks that are to be written as HCL. Each line remembers the line of YAML that it comes from."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", '"': r"\"", "\\": r"\\"}
# The parser reads `$${` up to the next `}`, even past a quote, so only a whole `${name}` is escaped in that way.
_SPECIAL = re.compile(r'(?P<tag>[$%]\{[\w.:]+\})|[$%](?=[$%]*\{)|["\\]|[^ -~]')


@dataclass(frozen=True)
class HclExpression:
    code: str
    # What it gives while no variable is set, if that is known.
    default: str | None = None

    @classmethod
    def of_variable(cls, name: str, default: str | None) -> "HclExpression":
        if default is not None:
            return cls(f'(env("{name}") == "" ? {_quoted([default])} : env("{name}"))', default)
        return cls(f"env.{name}" if name.isidentifier() else f'env["{name}"]')


@dataclass(frozen=True)
class HclText:
    """A string, parts of which may be known only when the config is loaded."""

    parts: tuple[str | HclExpression, ...] = ()

    @classmethod
    def of(cls, *pieces: "str | HclExpression | HclText") -> "HclText":
        parts: list[str | HclExpression] = []
        for part in (one for piece in pieces for one in (piece.parts if isinstance(piece, HclText) else [piece])):
            if isinstance(part, str) and parts and isinstance(parts[-1], str):
                parts[-1] += part
            elif part:
                parts.append(part)
        return cls(tuple(parts))

    @classmethod
    def joined(cls, separator: str, texts: Iterable["HclText"]) -> "HclText":
        pieces: list[str | HclText] = []
        for text in texts:
            pieces += [separator, text]
        return cls.of(*pieces[1:])

    def __bool__(self) -> bool:
        return bool(self.parts)

    @property
    def literal(self) -> str | None:
        """None if the text depends on a variable."""
        return self.with_defaults if all(isinstance(part, str) for part in self.parts) else None

    @property
    def with_defaults(self) -> str:
        return "".join(part if isinstance(part, str) else part.default or "" for part in self.parts)

    def before_first(self, mark: str) -> "HclText":
        for index, part in enumerate(self.parts):
            if isinstance(part, str) and mark in part:
                return HclText.of(*self.parts[:index], part.partition(mark)[0])
        return self

    def around_last(self, mark: str) -> tuple["HclText", "HclText"]:
        """The first is empty if the mark does not occur outside the variables."""
        for index, part in reversed(list(enumerate(self.parts))):
            if isinstance(part, str) and mark in part:
                before, _, after = part.rpartition(mark)
                return HclText.of(*self.parts[:index], before), HclText.of(after, *self.parts[index + 1 :])
        return HclText(), self


HclValue = bool | int | str | HclText | HclExpression | list["HclValue"] | dict[str, "HclValue"]


def code_of(value: HclValue) -> str:
    """The result can stand inside a larger expression."""
    match value:
        case bool():
            return "true" if value else "false"
        case int():
            return str(value)
        case str():
            return _quoted([value])
        case HclExpression(code) | HclText([HclExpression(code)]):
            return code
        case HclText(parts):
            return _quoted(parts)
        case list():
            return f"[{', '.join(map(code_of, value))}]"
    assert isinstance(value, dict)
    members = ", ".join(f"{_key(name)} = {_alone(code_of(item))}" for name, item in value.items())
    return f"{{ {members} }}" if members else "{}"


def either(condition: bool | HclExpression, then: HclValue, otherwise: HclValue) -> HclValue:
    if isinstance(condition, bool):
        return then if condition else otherwise
    return HclExpression(f"({condition.code} ? {code_of(then)} : {code_of(otherwise)})")


def _alone(code: str) -> str:
    """Only a whole conditional starts with a parenthesis."""
    return code[1:-1] if code.startswith("(") else code


def _key(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name not in (
        "for",
        "if",
        "in",
        "true",
        "false",
        "null",
    )
    return name if is_plain else _quoted([name])


def _quoted(parts: Iterable[str | HclExpression]) -> str:
    written = ""
    for part in parts:
        if isinstance(part, str):
            written += _SPECIAL.sub(_escape, part)
        else:
            written = re.sub(r"\$(?=\$*$)", r"\\u0024", written) + f"${{{_alone(part.code)}}}"
    return f'"{written}"'


def _escape(match: re.Match[str]) -> str:
    text = match[0]
    if match["tag"]:
        return text[0] + text
    if text in _ESCAPES:
        return _ESCAPES[text]
    if text.isprintable() and not text.isascii():
        return text
    return f"\\u{ord(text):04x}" if ord(text) <= 0xFFFF else f"\\U{ord(text):08x}"


@dataclass(frozen=True)
class HclOption:
    name: str
    value: HclValue
    yaml_line: int


@dataclass
class HclBlock:
    opening: str
    yaml_line: int
    # A string is a comment.
    items: list["HclBlock | HclOption | str"] = field(default_factory=list)

    def set(self, name: str, value: HclValue | None, yaml_line: int | None = None) -> None:
        """None leaves the option out."""
        if value is not None:
            self.items.append(HclOption(_key(name), value, yaml_line or self.yaml_line))

    def add(self, opening: str, yaml_line: int | None = None) -> "HclBlock":
        self.items.append(block := HclBlock(opening, yaml_line or self.yaml_line))
        return block

    def add_object(self, name: str, yaml_line: int) -> "HclBlock":
        return self.add(f"{_key(name)} =", yaml_line)

    def lines(self, indent: str = "") -> Iterator[tuple[str, int]]:
        """The lines inside the block, each with its line of YAML."""
        for _, run in groupby(self.items, type):
            items = list(run)
            width = max((len(item.name) for item in items if isinstance(item, HclOption)), default=0)
            for item in items:
                if isinstance(item, str):
                    yield f"{indent}# {item}", self.yaml_line
                elif isinstance(item, HclOption):
                    yield f"{indent}{item.name:{width}} = {_alone(code_of(item.value))}", item.yaml_line
                elif inner := list(item.lines(f"{indent}  ")):
                    yield f"{indent}{item.opening} {{", item.yaml_line
                    yield from inner
                    yield f"{indent}}}", item.yaml_line
                elif item.opening.startswith("use "):  # Any other empty block says nothing.
                    yield f"{indent}{item.opening} {{}}", item.yaml_line
