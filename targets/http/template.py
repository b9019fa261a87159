"""Go templates for request bodies, on gotpl. Its version is pinned because this module uses its internals."""

import dataclasses
import io
import math
import re
from collections.abc import Iterator
from typing import Any, TextIO, cast

import gotpl
import msgspec
from gotpl.compile.compiler import compile_template
from gotpl.parse import nodes
from gotpl.parse.parser import parse_template
from gotpl.runtime.linked import link_program
from gotpl.runtime.sync_vm import _execution_function_registry, render_linked_program_to

from snowbridge_py.plugin import MIB
from snowbridge_py.support.settings import read_text_file

from .json_body import JsonWriter, OwnText
from .template_functions import FUNCTIONS, Functions, constant, for_json

_SANDBOX_REFUSAL = re.compile(r"(?:attribute|method|property) ('.*') is not allowed")
_HAS_JSON_SHAPE = re.compile(r'[{\[]|\A\s*"')
_STARTS_AN_OBJECT = re.compile(r'[\s,\[]*\{[\s,]*"')


def _number(text: str) -> float:
    if math.isinf(value := float(text)):
        raise ValueError("a number is out of range")
    return int(value) if value.is_integer() and abs(value) < 1e21 else value


decode_message = msgspec.json.Decoder(float_hook=_number).decode

# The sandbox allows no attribute and no method, so a template reaches nothing of Python.
_SANDBOX = gotpl.SandboxPolicy(
    allow_functions=FUNCTIONS,
    default_budget=gotpl.ExecutionBudget(max_output_chars=64 * MIB, max_iterations=1_000_000),
)


class _Rendering:
    def __init__(self, tree: Any, source: str, functions: Functions) -> None:
        self._functions = _execution_function_registry("go", functions, sandbox=_SANDBOX)
        self._linked = link_program(compile_template(tree, source=source), self._functions)

    def write(self, messages: list[Any], output: TextIO) -> None:
        render_linked_program_to(
            self._linked, output, messages, functions=self._functions, budget=_SANDBOX.default_budget, sandbox=_SANDBOX
        )


class BodyTemplate:
    def __init__(self, path: str, source: str, functions: Functions = FUNCTIONS) -> None:
        self.source = source
        self._path = path
        try:
            gotpl.Template(source, name=path, functions=functions, sandbox=_SANDBOX)  # It checks the functions' names.
            parsed = parse_template(source, name=path, functions=FUNCTIONS)
        except gotpl.TemplateError as error:
            raise ValueError(f"{path}:{str(error).removeprefix('template:')}") from None
        if parsed.definitions:
            raise ValueError(f'{path}: "define" and "block" are not supported')
        self._root_names = {"$"}
        unpiped = _with_nested_calls(parsed)
        uses = list(self._root_uses(unpiped.root, dot_is_root=True))
        # A template that reads only the first message would drop the rest of a batch.
        self.reads_only_first = bool(uses) and all(uses)
        own_texts: list[str] = []
        self._for_text = _Rendering(unpiped, source, functions)
        self._for_json = _Rendering(_marked(unpiped, own_texts), source, for_json(functions))
        # Without a shape of its own, a template only passes on what the messages hold, and JSON is merely the default.
        self._has_json_shape = bool(_HAS_JSON_SHAPE.search("".join(own_texts)))
        # Some receivers want JSON to be sent as text/plain.
        self._starts_an_object = bool(_STARTS_AN_OBJECT.match("".join(own_texts)))

    @classmethod
    def from_text(cls, path: str) -> "BodyTemplate | None":
        if not path:
            return None
        if not (source := read_text_file(path)).strip():
            raise ValueError(f"{path} is empty, so no message would reach the receiver")
        return cls(path, source)

    def without_environment(self) -> "BodyTemplate":
        """The copy writes a variable's name in place of its value."""
        return BodyTemplate(self._path, self.source, FUNCTIONS | {"env": lambda name: f"${{env.{name}}}"})

    def __repr__(self) -> str:
        return self._path

    def render(self, messages: list[Any], content_type: str) -> bytes:
        """Raises ValueError."""
        is_json = self._starts_an_object or (self._has_json_shape and "json" in content_type.lower())
        try:
            if is_json:
                self._for_json.write(messages, cast(TextIO, writer := JsonWriter()))
                body = writer.body()
            else:
                self._for_text.write(messages, text := io.StringIO())
                body = text.getvalue()
            return body.encode(errors="surrogateescape")
        except (gotpl.TemplateError, RecursionError) as error:
            raise ValueError(
                _SANDBOX_REFUSAL.sub(r"no field \1 in null or a value that is no object", str(error))
            ) from None

    def _root_uses(self, node: Any, *, dot_is_root: bool) -> Iterator[bool]:
        """For each use of the list of messages, whether it is `index . 0`."""

        def is_root(term: Any) -> bool:
            if isinstance(term, nodes.ParenthesizedNode):
                return not term.fields and is_only_root(term.pipeline)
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
            # A condition sends nothing, and neither does `and` with any argument but its last.
            case nodes.IfNode():
                yield from filter(None, self._root_uses(node.pipeline, dot_is_root=dot_is_root))
                yield from self._root_uses((node.body, node.else_body), dot_is_root=dot_is_root)
            case nodes.CommandNode(arguments=(nodes.IdentifierNode(name="and"), *tested, last)):
                yield from filter(None, self._root_uses(tuple(tested), dot_is_root=dot_is_root))
                yield from self._root_uses(last, dot_is_root=dot_is_root)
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


def _with_nested_calls(node: Any) -> Any:
    """Turns `a | f b` into `f b (a)`, because gotpl passes nothing on through a pipe if `a` is missing."""
    if isinstance(node, tuple):
        return tuple(map(_with_nested_calls, node))
    if not dataclasses.is_dataclass(type(node)):
        return node
    fields = {field.name: _with_nested_calls(getattr(node, field.name)) for field in dataclasses.fields(node)}
    if isinstance(node, nodes.PipeNode):
        inner, *later = fields["commands"]
        for command in later:
            pipeline = dataclasses.replace(node, declarations=(), is_assignment=False, commands=(inner,))
            piped = nodes.ParenthesizedNode(pipeline=pipeline, fields=(), start=inner.start, end=inner.end)
            is_a_number = len(inner.arguments) == 1 and isinstance(inner.arguments[0], nodes.NumberNode)
            last = inner.arguments[0] if is_a_number else piped  # `0 | index .` must be seen as `index . 0`.
            inner = dataclasses.replace(command, arguments=(*command.arguments, last))
        fields["commands"] = (inner,)
    return dataclasses.replace(node, **fields)


def _marked(node: Any, own_texts: list[str]) -> Any:
    """A copy of the parse tree whose text and constants can be told from a message's. It adds those to `own_texts`."""
    match node:
        case nodes.TextNode(text=text):
            own_texts.append(text)
            return dataclasses.replace(node, text=OwnText(text))
        case nodes.StringNode(value=text):
            # A name for `env` or `index` says nothing of the body's shape.
            own_texts += [text] if re.search(r'["{\[]', text) else []
            return dataclasses.replace(node, value=constant(text))
        case tuple():
            return tuple(_marked(child, own_texts) for child in node)
        case _ if dataclasses.is_dataclass(type(node)):
            fields = {field.name: _marked(getattr(node, field.name), own_texts) for field in dataclasses.fields(node)}
            return dataclasses.replace(node, **fields)
    return node


class InlineTemplate(BodyTemplate):
    """This template is written in the config, not in a file."""

    @classmethod
    def from_text(cls, source: str) -> "InlineTemplate":
        if not source.strip():
            raise ValueError("it is empty, so no message would reach the receiver")
        # A file is read with the same line ends, whichever editor saved it.
        return cls("template", source.replace("\r\n", "\n"))
