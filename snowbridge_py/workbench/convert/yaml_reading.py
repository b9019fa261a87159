"""Reads Bento's YAML. Scalars keep their text, so a salt of `007` stays that, and variables stay variables."""

import re
import unicodedata
import uuid
from dataclasses import dataclass

import yaml

from snowbridge_py.workbench.convert.hcl_writing import HclExpression, HclText

# A default may hold one more `${ }`, as in `${TOPIC:${! meta("topic") }}`.
_INSIDE = r"([0-9A-Za-z_.]+)(?::((?:\$\{[^{}]*\}|[^}]){0,10000}+))?"
_VARIABLE = re.compile(rf"\$\{{{_INSIDE}\}}|\$\{{(\{{{_INSIDE}\}})\}}")
# Aliases multiply, so a short file could otherwise fill the memory.
_MOST_NODES = 100_000


class UnreadableYamlError(Exception):
    """Its text quotes no value, since that may be a secret."""

    def __init__(self, line: int, text: str) -> None:
        super().__init__(text)
        self.line = line


@dataclass(frozen=True)
class YamlNode:
    content: "HclText | list[YamlNode] | dict[str, YamlNode] | None"
    line: int
    # Bento would read a comma in the value of a variable here as the start of another item.
    may_be_several: bool = False


def read_yaml(text: str) -> YamlNode:
    """Raises UnreadableYamlError."""
    reader = _YamlReader()
    marked = _VARIABLE.sub(reader.mark, text)
    try:
        root = yaml.compose(marked, yaml.SafeLoader)
        return reader.node(root, 1) if root else YamlNode(None, 1)
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, [error.context, error.problem]))
        # An unquoted password that starts with `*` or `!` would be shown as an alias or a tag.
        problem = re.sub(r"(alias|handle|anchor) '[^']*'", r"\1", problem)
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UnreadableYamlError(line, f"this is not YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = marked.count("\n", 0, error.position) + 1
        raise UnreadableYamlError(line, f"YAML cannot hold the character U+{error.character:04X}") from None
    except RecursionError:
        raise UnreadableYamlError(1, "the YAML is nested too deeply, or an alias refers to itself") from None


class _YamlReader:
    """Bento replaces variables before it parses. So each becomes a word here, which is found again in the scalars."""

    def __init__(self) -> None:
        self._word = f"v{uuid.uuid4().hex}"
        self._variables: list[tuple[str, str | None]] = []
        self._nodes = 0

    def mark(self, match: re.Match[str]) -> str:
        if match[3]:
            return f"${match[3]}"
        if "\n" in match[0]:
            line = match.string.count("\n", 0, match.start()) + 1
            raise UnreadableYamlError(line, f"the default of the variable {match[1]} does not end on its line")
        self._variables.append((match[1], match[2]))
        return f"{self._word}_{len(self._variables) - 1}_"

    def node(self, node: yaml.Node, line: int, *, is_in_brackets: bool = False) -> YamlNode:
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise UnreadableYamlError(line, f"the YAML has more than {_MOST_NODES:,} values, with its aliases")
        if not node.tag.startswith("tag:yaml.org,2002:") or node.tag.endswith(":binary"):
            raise UnreadableYamlError(line, "this value has a tag; if it is a text that starts with !, quote it")
        if isinstance(node, yaml.MappingNode):
            return YamlNode(self._members(node), line)
        if isinstance(node, yaml.SequenceNode):
            in_brackets = bool(node.flow_style)
            items = [self.node(item, item.start_mark.line + 1, is_in_brackets=in_brackets) for item in node.value]
            return YamlNode(items, line)
        assert isinstance(node, yaml.ScalarNode)
        if node.tag.endswith(":null"):
            return YamlNode(None, line)
        text = self._text(node, line)
        return YamlNode(text, line, is_in_brackets and not node.style and text.literal is None)

    def _members(self, node: yaml.MappingNode) -> dict[str, YamlNode]:
        own: dict[str, YamlNode] = {}
        merged: dict[str, YamlNode] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            name = self._text(key, line).literal if isinstance(key, yaml.ScalarNode) else None
            if name is None:
                raise UnreadableYamlError(line, "a key must be plain text, without a variable")
            if name in own:
                raise UnreadableYamlError(line, f'"{name}" is already set on line {own[name].line}')
            member = self.node(value, line)
            if not key.tag.endswith(":merge"):
                own[name] = member
                continue
            for source in member.content if isinstance(member.content, list) else [member]:
                if not isinstance(source.content, dict):
                    raise UnreadableYamlError(line, "<< takes a mapping, or a list of them")
                merged = source.content | merged
        return merged | own

    def _text(self, node: yaml.ScalarNode, line: int) -> HclText:
        pieces = re.split(rf"{self._word}_(\d+)_", node.value)
        is_whole = len(pieces) == 3 and not pieces[0] and not pieces[2]
        for index in range(1, len(pieces), 2):
            name, written = self._variables[int(pieces[index])]
            default = _as_parsed(written, node.style, is_whole) if written else written
            if written and default is None:
                raise UnreadableYamlError(line, f"the default of the variable {name} is not one text in this place")
            pieces[index] = HclExpression.of_variable(name, default)
        text = HclText.of(*pieces)
        if re.search("[\ud800-\udfff]", text.with_defaults) or not unicodedata.is_normalized("NFC", text.with_defaults):
            raise UnreadableYamlError(line, "this text is not in Unicode's form NFC, so HCL would change its bytes")
        return text


def _as_parsed(default: str, style: str | None, is_whole: bool) -> str | None:
    """What YAML makes of a default in a scalar of that style. It is None if the default would end the scalar."""
    if style in ("|", ">"):
        return default
    edge = style or ("" if is_whole else "x")
    try:
        root = yaml.compose(f"key: {edge}{default}{edge}", yaml.SafeLoader)
    except yaml.YAMLError:
        return None
    node = root.value[0][1] if root else None
    if not isinstance(node, yaml.ScalarNode):
        return None
    if edge == "x":
        return default if node.value == f"x{default}x" else None
    return "" if node.tag.endswith(":null") else str(node.value)
