"""Go templates for request bodies, on gotpl. Its version is pinned because this module uses its internals."""

import dataclasses
import math
import operator
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import gotpl
import msgspec
from gotpl.parse import nodes
from gotpl.parse.parser import parse_template
from gotpl.runtime.gofmt import sprintf

from snowbridge_py.plugin import MIB
from snowbridge_py.support.settings import read_text_file

# gotpl's stand-in for a missing value is the only thing here that is not JSON.
_encode = msgspec.json.Encoder(order="sorted", enc_hook=lambda _: None).encode
_SANDBOX_REFUSAL = re.compile(r"(?:attribute|method|property) ('.*') is not allowed")
_VERB = re.compile(r"%[-+# 0-9.]*([^%])|%%")


def _number(text: str) -> float:
    if math.isinf(value := float(text)):
        raise ValueError("a number is out of range")
    return int(value) if value.is_integer() and abs(value) < 1e21 else value


decode_message = msgspec.json.Decoder(float_hook=_number).decode


def _kind(value: Any) -> type | None:
    """Integers and floats compare by value. None is null or missing."""
    return float if type(value) is int else type(value) if type(value) in (str, float, bool, list, dict) else None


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
    verbs = iter(filter(None, _VERB.findall(layout)))
    return sprintf(layout, *(float(v) if next(verbs, "v") in "eEfFgG" and type(v) is int else v for v in values))


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "prettyPrint": lambda value: _encode(value).decode(),
    "env": lambda name: os.environ.get(name, ""),
    "printf": _printf,
    "eq": _equals,
    "ne": lambda left, right: not _equals(left, right),
    **{name: _ordering(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
}
# The sandbox allows no attribute and no method, so a template reaches nothing of Python.
_SANDBOX = gotpl.SandboxPolicy(
    allow_functions=_FUNCTIONS,
    default_budget=gotpl.ExecutionBudget(max_output_chars=64 * MIB, max_iterations=1_000_000),
)


class BodyTemplate:
    def __init__(self, path: str, source: str, functions: dict[str, Callable[..., object]] = _FUNCTIONS) -> None:
        self.source = source
        self._path = path
        try:
            self._template = gotpl.Template(source, name=path, functions=functions, sandbox=_SANDBOX)
            parsed = parse_template(source, functions=_FUNCTIONS)
        except gotpl.TemplateError as error:
            raise ValueError(f"{path}:{str(error).removeprefix('template:')}") from None
        if parsed.definitions:
            raise ValueError(f'{path}: "define" and "block" are not supported')
        self._root_names = {"$"}
        uses = list(self._root_uses(parsed.root, dot_is_root=True))
        # A template that reads only the first message would drop the rest of a batch.
        self.reads_only_first = bool(uses) and all(uses)

    @classmethod
    def from_text(cls, path: str) -> "BodyTemplate | None":
        if not path:
            return None
        if not (source := read_text_file(path)).strip():
            raise ValueError(f"{path} is empty, so no message would reach the receiver")
        return cls(path, source)

    def without_environment(self) -> "BodyTemplate":
        """The copy writes a variable's name in place of its value."""
        return BodyTemplate(self._path, self.source, _FUNCTIONS | {"env": lambda name: f"${{env.{name}}}"})

    def __repr__(self) -> str:
        return self._path

    def render(self, messages: list[Any]) -> bytes:
        """Raises ValueError."""
        try:
            return self._template.render(messages).encode(errors="surrogateescape")
        except (gotpl.TemplateError, RecursionError) as error:
            raise ValueError(
                _SANDBOX_REFUSAL.sub(r"no field \1 in null or a value that is no object", str(error))
            ) from None

    def _root_uses(self, node: Any, *, dot_is_root: bool) -> Iterator[bool]:
        """For each use of the list of messages, whether it is `index . 0`."""

        def is_root(term: Any) -> bool:
            return (isinstance(term, nodes.DotNode) and dot_is_root) or getattr(term, "name", None) in self._root_names

        def is_only_root(pipeline: nodes.PipeNode) -> bool:
            return [list(map(is_root, command.arguments)) for command in pipeline.commands] == [[True]]

        match node:
            case nodes.TemplateCallNode() | nodes.IdentifierNode(name="call"):
                raise ValueError(f'{self._path}: "template" and "call" are not supported')
            case nodes.CommandNode(
                arguments=(nodes.IdentifierNode(name="index"), subject, nodes.NumberNode(text="0"), *rest)
            ) if is_root(subject):
                yield True
                yield from self._root_uses(tuple(rest), dot_is_root=dot_is_root)
            # Naming the list, testing it and taking its length send none of its messages.
            case nodes.CommandNode(arguments=(nodes.IdentifierNode(name="len" | "not"), subject)) if is_root(subject):
                pass
            case nodes.ActionNode(pipeline=pipeline) if pipeline.declarations and is_only_root(pipeline):
                self._root_names.add(pipeline.declarations[0].name)
            case nodes.IfNode() | nodes.WithNode() if is_only_root(node.pipeline):
                self._root_names.update(variable.name for variable in node.pipeline.declarations)
                yield from self._root_uses(node.body, dot_is_root=dot_is_root or isinstance(node, nodes.WithNode))
                yield from self._root_uses(node.else_body, dot_is_root=dot_is_root)
            case nodes.PipeNode(commands=commands):
                yield from self._root_uses(commands, dot_is_root=dot_is_root)
            case _ if is_root(node):
                yield False
            case tuple():
                for child in node:
                    yield from self._root_uses(child, dot_is_root=dot_is_root)
            case _ if dataclasses.is_dataclass(node):
                for field in dataclasses.fields(node):
                    moves_dot = field.name == "body" and isinstance(node, nodes.RangeNode | nodes.WithNode)
                    yield from self._root_uses(getattr(node, field.name), dot_is_root=dot_is_root and not moves_dot)


class InlineTemplate(BodyTemplate):
    """This template is written in the config, not in a file."""

    @classmethod
    def from_text(cls, source: str) -> "InlineTemplate":
        if not source.strip():
            raise ValueError("it is empty, so no message would reach the receiver")
        # A file is read with the same line ends, whichever editor saved it.
        return cls("template", source.replace("\r\n", "\n"))
