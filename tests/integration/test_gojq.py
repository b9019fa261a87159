"""The `jq` step against the real gojq, in the version that Snowbridge has."""

import itertools
import json
import subprocess
from pathlib import Path

import pytest

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plugin import Failure, Message
from tests.support.command import ROOT, step
from tests.support.tools import go_program

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]

INPUT = {
    "app": "web",
    "event_id": "e-1",
    "items": [
        {"sku": "b", "price": 2.5, "count": 2},
        {"sku": "a", "price": 10, "count": 1},
        {"sku": "c", "price": 1.99, "count": 2},
    ],
    "list": [1, 2, 3],
    "n": 3,
    "name": "Zoë b😀b",
    "no": False,
    "none": None,
    "object": {"b": 2, "a": 1},
    "price": 19.99,
    "time": "2026-03-04T05:06:07Z",
    "url": "https://Shop.example/A?x=1&y=a%20b",
}
LINES = Path(__file__).with_name("jq_programs.txt").read_text(encoding="utf-8").splitlines()
PROGRAMS = [line for line in LINES if line and not line.startswith("#")]

VALUES = [
    "null",
    "true",
    "false",
    "0",
    "2",
    "-1",
    "1.5",
    '""',
    '"a"',
    '"é,a"',
    '"12"',
    "[]",
    "[2, 1, 2]",
    '["a", null]',
]
VALUES += ["[[1], [2, 3]]", "{}", '{b: 1, a: "a"}']
# These give no fixed result, never end, or end the whole program. PROGRAMS has them.
NOT_COMPARABLE = {"now", "builtins", "repeat", "until", "while", "halt", "halt_error", "input", "inputs", "modulemeta"}
NOT_COMPARABLE |= {"debug"}
# These take a path, where a value makes no sense.
NOT_COMPARABLE |= {"path", "del", "pick"}
FAILURES = {"jq output is an error": {"error": "run"}, "jq query got no output": {}}
FAILURES |= {"error encoding jq query output data": {"error": "encode"}}


@pytest.fixture(scope="module")
def gojq():
    program = go_program(ROOT / "tests" / "support" / "gojq")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program], encoding="utf-8", env={}, **pipes) as process:

        def run(text):
            print(json.dumps({"program": text, "input": INPUT}), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


@pytest.fixture
def ours(apply):
    def run(text):
        try:
            result = apply(
                step("jq", jq_command=text, keep_nulls=True, timeout_ms=20_000), Message(json.dumps(INPUT).encode())
            )
        except InvalidConfigError:
            return {"error": "compile"}
        return FAILURES[result.description] if isinstance(result, Failure) else {"output": result.data.decode()}

    return run


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_the_same_bytes(gojq, ours, program):
    assert ours(program) == gojq(program)


def differences(gojq, ours, call, arity):
    """Tries the call, which names `$a` and `$b`, on every choice of an input and arguments among VALUES."""
    values = f"({', '.join(VALUES)})"
    bindings = "".join(f"{values} as {name} | " for name in ["$in", "$a", "$b"][: arity + 1])
    program = f'[{bindings} $in | try ([limit(20; {call})] | tojson) catch "\\"error\\""]'
    # The last digits of a mathematical function depend on the platform's library.
    results = [
        [
            repr(json.loads(text, parse_float=lambda n: float(f"{float(n):.11g}")))
            for text in json.loads(run(program)["output"])
        ]
        for run in (ours, gojq)
    ]
    cases = itertools.product(VALUES, repeat=arity + 1)
    return [(call, *case, our, their) for case, our, their in zip(cases, *results, strict=True) if our != their]


def test_every_built_in_function_agrees_on_every_kind_of_value(gojq, ours):
    functions = [name.split("/") for name in json.loads(gojq("builtins")["output"])]
    assert len(functions) > 150
    found = []
    for name, arity in functions:
        if name not in NOT_COMPARABLE and int(arity) <= 2:
            found += differences(gojq, ours, name + ["", "($a)", "($a; $b)"][int(arity)], int(arity))
    assert [case for case in found if not is_a_known_difference(*case)] == []


def is_a_known_difference(call, subject, *rest):
    """Those of KNOWN_DIFFERENCES that VALUES reach."""
    if call in ("test($a)", "match($a)", "capture($a)"):
        return rest[0] == '["a", null]'
    return (call, subject, rest[0]) == ("getpath($a)", "null", "[[1], [2, 3]]")


OPERATORS = [f". {operator} $a" for operator in ["+", "-", "*", "/", "%", "==", "<", ">=", "//", "and"]]
OPERATORS += [
    ".[$a]",
    ".[$a]?",
    ".[$a:]",
    ".[:$a]",
    ".[$a] = 1",
    ".[$a:] = [0]",
    "del(.[$a | scalars])",
    ".[] = $a",
    "{(.): $a}",
]
FORMATS = [f"@{name}" for name in ["text", "json", "html", "uri", "urid", "csv", "tsv", "sh", "base64", "base64d"]]


@pytest.mark.parametrize("call", [*OPERATORS, *FORMATS, "-.", "..", ".[]", ".a", '"\\(.)"'])
def test_operators_and_formats_agree_on_every_kind_of_value(gojq, ours, call):
    assert differences(gojq, ours, call, call.count("$a")) == []


# docs/jq.md lists these. Each has our result and then gojq's.
KNOWN_DIFFERENCES = [
    ("{b: 1, a: 2} | keys_unsorted", '["a","b"]', "compile"),
    ('"a" | test(["A", "i"])', "true", "run"),
    ('"a" | test("a"; "s")', "true", "run"),
    ('"2026-03-04T05:06:07.5Z" | fromdate', "1772600767", "run"),
    (".list[.n - 2]?", "2", None),
    ('try (.n | keys) catch contains("has no keys")', "true", "false"),
    ("try halt_error catch 1", "1", "run"),
    ("[label $out | try break $out catch 1]", "[1]", "[]"),
    ('"/w==" | @base64d | @base64', '"77+9"', '"/w=="'),
    ("-0.4 | round", "0", "-0"),
    ("pow(2; 70)", "1180591620717411300000", "1.1805916207174113e+21"),
    ('"1.50" | fromjson', "1.5", "1.50"),
    ('"1e999" | tonumber | tojson', "run", '"1.7976931348623157e+308"'),
    ("null | getpath([[1]])", "run", "null"),
]


@pytest.mark.parametrize(("program", "our_result", "their_result"), KNOWN_DIFFERENCES)
def test_the_documented_differences_are_real(gojq, ours, program, our_result, their_result):
    assert [next(iter(run(program).values()), None) for run in (ours, gojq)] == [our_result, their_result]
