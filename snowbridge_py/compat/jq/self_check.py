"""Checks that the installed libjq still has the internals that we use, none of which its makers promise."""

from contextlib import suppress
from functools import cache

from .dialect import for_libjq
from .host import make_host
from .libjq import CompileError, NotFiniteError, Program, RunError, missing_functions

# What each probe shows, its program, and its output.
_PROBES = [
    ("long integers keep their digits", ".id", "9007199254740993"),
    ("a program can call back", '"a" | test("A"; "i")', "true"),
    ("operators can be replaced", "[.id + .n, .id - .n, .id * .n, .id / 3, .id % .n]",
     "[9007199254740995,9007199254740991,18014398509481986,3002399751580331,1]"),
    ("interpolation can be replaced", r'"\({b: 1, a: 2})"', r'"{\"a\":2,\"b\":1}"'),
    (".. can be replaced", "[{b: 1, a: 2} | .. | numbers]", "[2,1]"),
    ("the environment can be hidden", "[env, $ENV]", "[{},{}]"),
]  # fmt: skip


@cache
def libjq_fault() -> str | None:
    if missing := missing_functions():
        return f"it lacks {', '.join(missing)}"
    # One program holds them all, because a compilation takes milliseconds.
    branches = " el".join(f"if .probe == {number} then {code}" for number, (_, code, _) in enumerate(_PROBES))
    source = for_libjq(f"{branches} end")
    try:
        program = Program(source, make_host(source, snowplow_mode=False))
    except CompileError:
        return "it does not compile our definitions"
    for number, (promise, _, expected) in enumerate(_PROBES):
        program.start(b'{"id":9007199254740993,"n":2,"probe":%d}' % number)
        with suppress(RunError, NotFiniteError):
            if program.next_output() == expected.encode():
                continue
        return f"it fails the check that {promise}"
    program.start(b'{"probe":0}')
    program.halt()
    return None if program.next_output() is None else "it fails the check that a program can be stopped"
