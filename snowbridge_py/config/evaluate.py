"""Evaluates python-hcl2's parse tree. Its dictionary output is of no use: it turns expressions into text."""

import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from snowbridge_py.config import operators, templates
from snowbridge_py.config.conversions import parse_number, to_bool, to_number, to_string
from snowbridge_py.config.nodes import NOWHERE, Broken, Entry, Group, HclError, Position, Value
from snowbridge_py.config.problems import Problems
from snowbridge_py.config.syntax import Node, Snippet, has_token, parts

# Nested loops multiply, so a short file could otherwise fill the memory.
MAX_WORK = 2_000_000
_WORK_PER_EXPRESSION = 10
_CHARACTERS_PER_WORK = 10


class _TooMuchWorkError(Exception):
    pass


def evaluate_file(text: str, environment: Mapping[str, str], problems: Problems) -> Group:
    source = Snippet(text)
    try:
        return _Scope(source, environment, problems).body(source.parse())
    except HclError as error:
        problems.error(error.at, str(error))
    except RecursionError:
        problems.error(NOWHERE, "blocks or expressions are nested too deeply")
    except _TooMuchWorkError:
        problems.error(NOWHERE, "its loops produce too much")
    return Group()


@dataclass
class _Work:
    done: int = 0

    def add(self, amount: int) -> None:
        self.done += amount
        if self.done > MAX_WORK:
            raise _TooMuchWorkError


@dataclass(frozen=True)
class _Scope:
    source: Snippet
    environment: Mapping[str, str]
    problems: Problems
    variables: Mapping[str, Value] = field(default_factory=dict)
    work: _Work = field(default_factory=_Work)
    parsed: dict[Snippet, Node] = field(default_factory=dict)

    def body(self, node: Node) -> Group:
        group = Group()
        for item in parts(node):
            name, *labels, content = parts(item)
            at = self.source.position_of(item)
            if item.data == "attribute":
                group.entries.append(Entry(self.source.text_of(name), at, self._option(content)))
            else:
                texts = tuple(self.source.text_of(label).strip('"') for label in labels)
                group.entries.append(Entry(self.source.text_of(name), at, Value(self.body(content), at), texts))
        return group

    def _option(self, node: Node) -> Value:
        """An option's value. An error spoils only the innermost option, so that the others are still checked."""
        while node.data == "expr_term":
            node = parts(node)[0]
        at = self.source.position_of(node)
        try:
            if node.data == "object":
                return Value(
                    Group([self._member(key, self._option(value)) for key, value in map(parts, parts(node))]), at
                )
            return self._value(node)
        except HclError as error:
            self.problems.error(error.at, str(error))
            return Value(Broken(), at)

    def _value(self, node: Node) -> Value:
        self.work.add(_WORK_PER_EXPRESSION)
        at, children = self.source.position_of(node), parts(node)
        match node.data:
            case "expr_term":
                return self._value(children[0])
            case "int_lit" | "float_lit":
                return Value(parse_number(self.source.text_of(node), at), at)
            case "literal_value":
                return Value({"true": True, "false": False, "null": None}[self.source.text_of(node)], at)
            case "string":
                return self._template(templates.parse_quoted(Snippet(self.source.text_of(node), at)), at)
            case "heredoc_template" | "heredoc_template_trim":
                return self._template(templates.parse_heredoc(Snippet(str(node.children[0]), at)), at)
            case "tuple":
                return Value([self._value(child) for child in children], at)
            case "object":
                return Value(Group([self._member(key, self._value(value)) for key, value in map(parts, children)]), at)
            case "identifier":
                return self._variable(self.source.text_of(node), at)
            case "function_call":
                return self._call(node, at)
            case "conditional":
                return self._value(children[1 if to_bool(self._value(children[0])) else 2])
            case "unary_op":
                operand = self._value(children[0])
                return Value(not to_bool(operand) if has_token(node, "NOT") else to_number(operand).copy_negate(), at)
            case "binary_op":
                symbol, right = parts(children[1])
                # The token may start with the line break or comment before it.
                text = str(symbol.children[-1]).replace("*/", " ").split()[-1]
                return operators.binary(text, self._value(children[0]), self._value(right), at)
            case "get_attr_expr_term" | "index_expr_term":
                if self.source.text_of(children[0]) == "env" and "env" not in self.variables:
                    return self._env(to_string(self._key(children[1])), at, required=True)
                return operators.index(self._value(children[0]), self._key(children[1]))
            case "attr_splat_expr_term" | "full_splat_expr_term":
                return self._splat(self._value(children[0]), children[1], at)
            case "for_tuple_expr":
                return Value([scope._value(children[1]) for scope in self._rounds(children)], at)
            case "for_object_expr":
                return self._for_object(node, at)
        raise HclError(at, f"this kind of expression is not supported: {node.data.replace('_', ' ')}")

    def _member(self, key: Node, value: Value) -> Entry:
        inner = parts(key)[0]
        bare = inner.data == "keyword" or (
            inner.data == "expr_term"
            and not has_token(inner, "LPAR")
            and parts(inner)[0].data in ("identifier", "literal_value")
        )
        at = self.source.position_of(key)
        if parts(inner) and parts(inner)[0].data == "get_attr_expr_term" and not has_token(inner, "LPAR"):
            raise HclError(at, "a key with dots needs quotes, and a computed key needs parentheses")
        return Entry(self.source.text_of(key) if bare else to_string(self._value(inner)), at, value)

    def _key(self, accessor: Node) -> Value:
        if accessor.data == "braces_index":
            return self._value(parts(accessor)[0])
        return Value(self.source.text_of(accessor)[1:].strip(), self.source.position_of(accessor))

    def _variable(self, name: str, at: Position) -> Value:
        if name in self.variables:
            return self.variables[name]
        # The name is not shown: it may be a password that lacks its quotes.
        raise HclError(
            at, "unknown variable; only env.NAME exists. Text needs double quotes, and a literal ${ is written $${"
        )

    def _call(self, node: Node, at: Position) -> Value:
        name = self.source.text_of(node).partition("(")[0].strip()
        if name != "env":
            raise HclError(at, f'the function "{name}" is not supported; only env("NAME") exists')
        arguments = parts(node)[-1]
        if arguments.data != "arguments" or len(parts(arguments)) != 1 or has_token(arguments, "ELLIPSIS"):
            raise HclError(at, "env() takes one argument, the name of a variable")
        return self._env(to_string(self._value(parts(arguments)[0])), at, required=False)

    def _env(self, name: str, at: Position, *, required: bool) -> Value:
        if name not in self.environment:
            if required:
                raise HclError(at, f"the environment variable {name} is not set")
            return Value("", at, frozenset([name]))
        try:
            self.environment[name].encode()
        except UnicodeEncodeError:
            raise HclError(at, f"the environment variable {name} is not UTF-8 text") from None
        text = unicodedata.normalize("NFC", self.environment[name])
        return Value(text, at, empty=frozenset(() if text else [name]))

    def _splat(self, subject: Value, splat: Node, at: Position) -> Value:
        items = subject.content if isinstance(subject.content, list) else [subject] * (subject.content is not None)
        result, per_item = Value(items, at), True
        for accessor in parts(splat):
            # After `.*`, unlike `[*]`, an index applies to the whole result.
            per_item = per_item and not (splat.data == "attr_splat" and accessor.data == "braces_index")
            key = self._key(accessor)
            if per_item:
                items = [operators.index(item, key) for item in items]
            result = Value(items, at) if per_item else operators.index(result, key)
        return result

    def _bind(self, names: list[str], collection: Value) -> Iterator["_Scope"]:
        for key, element in operators.elements(collection):
            self.work.add(_WORK_PER_EXPRESSION)
            bound = dict(zip(reversed(names), (element, key), strict=False))
            yield replace(self, variables={**self.variables, **bound})

    def _rounds(self, children: list[Node]) -> Iterator["_Scope"]:
        *names, collection = parts(children[0])
        condition = parts(children[-1])[0] if children[-1].data == "for_cond" else None
        for scope in self._bind([self.source.text_of(name) for name in names], self._value(collection)):
            if condition is None or to_bool(scope._value(condition)):
                yield scope

    def _for_object(self, node: Node, at: Position) -> Value:
        children, grouping = parts(node), has_token(node, "ELLIPSIS")
        found: dict[str, list[Value]] = {}
        for scope in self._rounds(children):
            found.setdefault(to_string(scope._value(children[1])), []).append(scope._value(children[2]))
        if not grouping and any(len(values) > 1 for values in found.values()):
            raise HclError(at, "this loop gives one key twice")
        entries = [Entry(key, at, Value(values, at) if grouping else values[0]) for key, values in found.items()]
        return Value(Group(entries), at)

    def _template(self, template: list[templates.Part], at: Position) -> Value:
        if len(template) == 1 and isinstance(template[0], Snippet):
            return self._embedded(template[0])  # "${x}" alone keeps the type of x
        values = list(self._render(template, at))
        texts = [to_string(value) for value in values]
        self.work.add(sum(map(len, texts)) // _CHARACTERS_PER_WORK)
        unset = frozenset[str]().union(*(value.unset for value in values))
        empty = frozenset[str]().union(*(value.empty for value in values))
        return Value(unicodedata.normalize("NFC", "".join(texts)), at, unset, empty)

    def _render(self, template: list[templates.Part], at: Position) -> Iterator[Value]:
        for part in template:
            match part:
                case str():
                    yield Value(part, at)
                case Snippet():
                    yield self._embedded(part)
                case templates.Choice(condition, then, otherwise):
                    yield from self._render(then if to_bool(self._embedded(condition)) else otherwise, at)
                case templates.Loop(names, collection, body):
                    for scope in self._bind(names, self._embedded(collection)):
                        yield from scope._render(body, at)

    def _embedded(self, expression: Snippet) -> Value:
        prefix = "x=("
        start = Position(expression.start.line, expression.start.column - len(prefix))
        source = Snippet(f"{prefix}{expression.text})", start)
        if source not in self.parsed:
            try:
                (attribute,) = parts(source.parse())
            except (HclError, ValueError):
                text = "this is not an HCL expression; write $${ or %%{ for the characters themselves"
                raise HclError(expression.start, text) from None
            self.parsed[source] = parts(attribute)[1]
        return replace(self, source=source)._value(self.parsed[source])
