"""Takes the fields of a mapping one by one. Whatever is set and was never taken has no equal, and is refused."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from snowbridge_py.support.spelling import nearest
from snowbridge_py.workbench.convert.hcl_writing import HclBlock, HclExpression, HclText, HclValue, code_of
from snowbridge_py.workbench.convert.yaml_reading import YamlNode

_PER_MESSAGE = re.compile(r"\$\{\{?!")
_FLAGS = dict.fromkeys(["true", "yes", "on"], True) | dict.fromkeys(["false", "no", "off"], False)
_ADVICE = {
    "mapping": "write a jq or js step in its place",
    "mutation": "write a jq or js step in its place",
    "bloblang": "write a jq or js step in its place",
    "switch": "write a route with a filter for each case",
    "id": "AWS credentials come from the environment",
    "secret": "AWS credentials come from the environment",
    "profile": "set the variable AWS_PROFILE",
    "rate_limit": "a target takes max_requests_per_second",
}


@dataclass
class Remarks:
    """Each is a line of the YAML, and a text that quotes no value of it."""

    refusals: set[tuple[int, str]] = field(default_factory=set)
    warnings: list[tuple[int, str]] = field(default_factory=list)


class BentoFields:
    """After a refusal its methods return something harmless, so that all refusals are found in one run."""

    def __init__(self, node: YamlNode, path: str, remarks: Remarks) -> None:
        self.line, self._path, self._remarks = node.line, path, remarks
        self._members = node.content if isinstance(node.content, dict) else {}
        self._taken: set[str] = set()
        self._groups: list[BentoFields] = []
        self._is_broken = not isinstance(node.content, dict) and _is_set(node)
        if self._is_broken:
            self.refuse("", "must be a mapping")

    def names(self) -> list[str]:
        return list(self._members)

    def has(self, name: str) -> bool:
        return name in self._members and _is_set(self._members[name])

    def line_of(self, name: str) -> int:
        return self._members[name].line if name in self._members else self.line

    def refuse(self, name: str, reason: str) -> None:
        """An empty name stands for the whole mapping."""
        self._taken.add(name)
        self._remarks.refusals.add((self.line_of(name), f"{self._path_of(name)} {reason}"))

    def refuse_as_unequalled(self, name: str, known: list[str]) -> None:
        advice = _ADVICE.get(name) or (f'did you mean "{meant}"?' if (meant := nearest(name, known, 0.8)) else "")
        self._taken.add(name)
        self._remarks.refusals.add(
            (self.line_of(name), f"{self._path_of(name)} has no equal here; {advice}".strip("; "))
        )

    def warn(self, name: str, text: str) -> None:
        if (warning := (self.line_of(name), text)) not in self._remarks.warnings:
            self._remarks.warnings.append(warning)

    def text(self, name: str, *, required: bool = False, may_vary: bool = False) -> HclText:
        """It is empty if the field is not set. With `may_vary`, it may hold a `${! }`."""
        node = self._take(name, required=required)
        return self._text(name, node, may_vary=may_vary) if node else HclText()

    def texts(self, name: str, *, required: bool = True, splits_at_commas: bool = False) -> list[HclText]:
        items = self._items(name, required=required)
        if not splits_at_commas and any(item.may_be_several for item in items):
            self.warn(
                name,
                f"A variable in {name} is one item here, even if it holds commas. For several, as in Bento, write each "
                "as an item of its own.",
            )
        return [self._text(name, item) for item in items]

    def only_text(self, name: str) -> HclText:
        if len(texts := self.texts(name)) > 1:
            self.refuse(name, "can have only one item here")
        return texts[0] if texts else HclText()

    def literal(self, name: str, default: str) -> str:
        text = self.text(name).literal
        if text is None:
            self.refuse(name, "cannot be converted while it holds a variable; write its value")
        return text or default

    def flag(self, name: str, *, default: bool = False) -> bool | HclExpression:
        text = self.text(name)
        if text.literal is None:
            return HclExpression(code_of(text))
        if text and text.literal.lower() not in _FLAGS:
            self.refuse(name, "must be true or false")
        return _FLAGS.get(text.literal.lower(), default)

    def choice(self, name: str, equals: Mapping[str, HclValue], default: str) -> HclValue:
        """If a variable decides, the HCL looks its value up when it is loaded."""
        text = self.text(name)
        if (written := text.with_defaults or default) not in equals:
            self.refuse(name, f"has an equal here only as {' or '.join(equals)}")
        elif text.literal is None:
            return HclExpression(f"{code_of(dict(equals))}[{code_of(text)}]")
        return equals.get(written, equals[default])

    def copy(self, name: str, block: HclBlock, option: str = "", *, required: bool = False) -> None:
        block.set(option or name, self.text(name, required=required) or None, self.line_of(name))

    def group(self, name: str) -> "BentoFields":
        self._taken.add(name)
        return self._group(self._members.get(name, YamlNode(None, self.line)), self._path_of(name))

    def groups(self, name: str, *, required: bool = False) -> list["BentoFields"]:
        items = enumerate(self._items(name, required=required))
        return [self._group(item, f"{self._path_of(name)}[{index}]") for index, item in items]

    def named_groups(self) -> Iterator[tuple[str, "BentoFields"]]:
        return ((name, self.group(name)) for name in self.names())

    def component(self, known: list[str], default: str = "") -> tuple[str, "BentoFields"] | None:
        """The one member that is not taken yet. Unlike a field, a component counts even if it is empty."""
        names = [name for name in self._members if name not in self._taken] or [default]
        for name in names:
            if name and name not in known:
                self.refuse_as_unequalled(name, known)
        usable = [name for name in names if name in known]
        if len(usable) > 1 or (names == [""] and not self._is_broken):
            self.refuse("", "must hold exactly one component")
            self.skip(*usable)
        return (usable[0], self.group(usable[0])) if len(usable) == 1 else None

    def skip(self, *names: str) -> None:
        self._taken.update(names)

    def skip_defaults(self, **defaults: str | list[str]) -> None:
        """These fields have no equal, but with Bento's own default they ask for nothing."""
        for name, default in defaults.items():
            content = self._members[name].content if name in self._members else None
            written = [item.content for item in content] if isinstance(content, list) else content
            if written == ([HclText.of(one) for one in default] if isinstance(default, list) else HclText.of(default)):
                self.skip(name)

    def as_comment(self, block: HclBlock, names: str) -> None:
        """These fields, with spaces between them, tune Bento and change no result."""
        if found := [name for name in names.split() if self.has(name)]:
            block.items.append(f"Not carried over: {', '.join(found)}.")
        self.skip(*names.split())

    def refuse_the_rest(self) -> None:
        known = sorted(self._taken)
        for name in self._members:
            if name not in self._taken and self.has(name):
                self.refuse_as_unequalled(name, known)
        for group in self._groups:
            group.refuse_the_rest()

    def _path_of(self, name: str) -> str:
        return ".".join(filter(None, [self._path, name])) or "the file"

    def _group(self, node: YamlNode, path: str) -> "BentoFields":
        self._groups.append(group := BentoFields(node, path, self._remarks))
        return group

    def _take(self, name: str, *, required: bool) -> YamlNode | None:
        self._taken.add(name)
        node = self._members.get(name)
        if node and node.content:
            return node
        if required and not self._is_broken:
            self.refuse(name, "is required")
        return None

    def _items(self, name: str, *, required: bool) -> list[YamlNode]:
        node = self._take(name, required=required)
        if node and isinstance(node.content, list):
            return node.content
        if node:
            self.refuse(name, "must be a list")
        return []

    def _text(self, name: str, node: YamlNode, *, may_vary: bool = False) -> HclText:
        if isinstance(node.content, list | dict):
            self.refuse(name, "must be a text, and not a list or a mapping")
        elif node.content and not may_vary and _PER_MESSAGE.search(node.content.with_defaults):
            self.refuse(name, "has a ${! } that is worked out for each message, which has no equal here")
        elif node.content:
            return node.content
        return HclText()


def _is_set(node: YamlNode) -> bool:
    if not isinstance(node.content, dict):
        return bool(node.content)
    switch = node.content.get("enabled")
    is_off = switch is not None and switch.content == HclText.of("false")
    # An empty mapping inside another is how a component is chosen, as in `drop: {}`.
    return not is_off and any(member.content == {} or _is_set(member) for member in node.content.values())
