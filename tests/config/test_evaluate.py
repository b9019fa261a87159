import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.config.evaluate import evaluate_file
from snowbridge_py.config.nodes import Group
from snowbridge_py.config.problems import InvalidConfigError, Problems

ENVIRONMENT = {"A": "ay", "N": "25", "RAW": " ${env.A} ", "NFD": "e\u0301", "BYTES": "\udcff"}


def plain(value):
    if isinstance(value.content, Group):
        return {entry.name: plain(entry.value) for entry in value.content.entries}
    return list(map(plain, value.content)) if isinstance(value.content, list) else value.content


def evaluate(expression):
    problems = Problems("c.hcl")
    group = evaluate_file(f"x = {expression}", ENVIRONMENT, problems)
    problems.raise_errors()
    return plain(group.entries[0].value)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("2e9", 2_000_000_000),
        ("0.1 + 0.2", Decimal("0.3")),
        ("-(1 + 2) * 3 % 4", -1),
        ("env.N / 2", Decimal("12.5")),
        ("(1\n  + 2)", 3),
        ('1 == "1"', False),
        ("1 == true", False),
        ("[1, {a = 2}] == [1.0, {a = 2}]", True),
        ("1 < 2 && !(2 <= 1) || false", True),
        ("true ? env.A : env.MISSING", "ay"),
        ('[env.A, env["A"], env("A"), env("MISSING")]', ["ay", "ay", "ay", ""]),
        ("env.RAW", " ${env.A} "),
        ('[env.NFD, "e\\u0301"]', ["é", "é"]),
        (r'"a\n\t\"\\\u00e9\U0001F389"', 'a\n\t"\\é🎉'),
        ('"${env.A}-${1e3}-${true}-${env("A")}"', "ay-1000-true-ay"),
        (r'["\u0024{", "\u0025{", "$${\"}"]', ["${", "%{", '${"}']),
        ('"$${a} %%{b} $ % $$"', "${a} %{b} $ % $$"),
        ('"${[1]}"', [1]),
        ('"${{a = "}"}.a}!"', "}!"),
        ('"%{ if env.A == "ay" }yes%{ else }no%{ endif }"', "yes"),
        ('"%{ for i, v in ["a", "b"] ~} ${i}${v} %{~ endfor }"', "0a1b"),
        ("<<E\n  a \\d ${env.A} `$${x}`\nE", "  a \\d ay `${x}`\n"),
        ("<<-END\n    a\n\n      b\n    END", "a\n\n  b\n"),
        ("<<E\nE", ""),
        ("<<E\n%{ for v in [1, 2] ~}\n  ${v}\n%{ endfor ~}\nE", "  1\n  2\n"),
        ("<<E\na ${~ env.A ~} b\nE", "aayb\n"),
        ('{ X-Api-Key = 1, "a.b": 2\n (env.A) = [3,]\n in = null }', {"X-Api-Key": 1, "a.b": 2, "ay": [3], "in": None}),
        ('[[1, 2][1], {a = 3}["a"], [4].0]', [2, 3, 4]),
        ("[[{a = [1]}, {a = [2]}][*].a[0], [{a = [1]}, {a = [2]}].*.a[0]]", [[1, 2], [1]]),
        ("[for v in [1, 2, 3] : v * 2 if v != 2]", [2, 6]),
        ('{for k, v in {b = 1, a = 2} : "${k}!" => v}', {"a!": 2, "b!": 1}),
        ('{for v in [1, 2] : "k" => v...}', {"k": [1, 2]}),
    ],
)
def test_values(expression, expected):
    assert evaluate(expression) == expected


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("env.MISSING", "c.hcl:1:5: the environment variable MISSING is not set"),
        ('"a${env.MISSING}"', "c.hcl:1:9: the environment variable MISSING is not set"),
        ("<<E\n\n ${env.MISSING}\nE", "c.hcl:3:4: the environment variable MISSING is not set"),
        ("env.BYTES", "BYTES is not UTF-8"),
        ('file("hunter2")', 'the function "file" is not supported'),
        ("<<E\n${jsonencode(1)}\nE", 'the function "jsonencode" is not supported'),
        ("env()", "takes one argument"),
        ("hunter2", "unknown variable"),
        ("<<E\n`${hunter2}`\nE", "written $${"),
        ('["%%{", "}"]', "needs its } in the same quoted string"),
        ("<<E\n${hunter2\nE", "never closed"),
        ("<<E\n${hunter2 +}\nE", "not an HCL expression"),
        ("<<E\nhunter2\n", "heredoc"),
        (r'"hunter2\d"', "unknown escape"),
        (r'"\ud800"', "unknown escape"),
        ('"hunter2\n"', "not closed on its line"),
        ('"hunter2', "closing quote"),
        ("'hunter2'", "straight double quotes"),
        ("“hunter2”", "straight double quotes"),
        ('"a" "hunter2"', "syntax error"),
        ("[1", "closing } or ]"),
        ('"%{ if true }a"', "endif"),
        ('"%{ endfor }"', "each in its place"),
        ("{ a.b = 1 }", "needs quotes"),
        ("1 / 0", "division by zero"),
        ("1e999999999", "out of range"),
        ('"hunter2" + 1', "expected a number, found a string"),
        ('"a${null}"', "found null"),
        ("[1][1]", "no element"),
        ("[" * 2000 + "]" * 2000, "nested too deeply"),
        ("[for a in [1,2,3,4,5,6,7,8,9] : " * 9 + "1" + "]" * 9, "produce too much"),
        ("[for a in [" * 40 + '"xx"' + '] : "${a}${a}"][0]' * 40, "produce too much"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_name_the_cause_and_quote_no_value(expression, error):
    with pytest.raises(InvalidConfigError) as caught:
        evaluate(expression)
    assert error in str(caught.value)
    assert "hunter2" not in str(caught.value)


TEXTS = st.text('ab "\\\n\t{}é🎉')
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner)
)


@given(VALUES)
def test_json_is_hcl(value):
    assert evaluate(json.dumps(value, ensure_ascii=False)) == value


PIECES = [
    '"',
    "${",
    "%{",
    "}",
    "{",
    "[",
    "]",
    "(",
    ")",
    "env",
    ".A",
    ".*",
    "[*]",
    "for",
    " a ",
    "in",
    "if",
    "endif",
    "~",
]
PIECES += [":", "=", ",", "1", "-", "?", "\n", "<<E\n", "\nE\n", "\\", "null", "$", "/*", "*/", "#", "*"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from(["%s", '"%s"', "<<E\n%s\nE"]))
def test_any_text_gives_a_value_or_an_error(text, frame):
    problems = Problems("c.hcl")
    assert evaluate_file("x = " + frame % text, ENVIRONMENT, problems).entries or problems.errors
