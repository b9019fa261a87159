"""`hash` in jq and js, and the version that chooses its results."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from snowbridge_py.compat.script_hash import DIGESTS, script_hash
from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plugin import Message
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, route, step
from tests.support.vectors import VERSION_5, VERSION_6

KIM = b'{"email":"kim@example.org"}'
PLAIN = "1b8d24966640ed8bce3bc38740387ac29ec37f665830fb435e29c31e44f2f4f0"
OF_VERSION_5 = "34c3d0a2b6ef1565688a4d0b81137ad71aed35aca03398a5"
RESULTS_OF_VERSION_6 = [
    ("sha256", "", PLAIN),
    ("sha256", "pepper", "2e22682b4a367849b0fd32eadca57f2dfccf3aee20cb0f55f62039bd42124917"),
    ("sha1", "pepper", "a13d6e78032362a76ce9da1fb8a52aceccb3f2cc"),
    ("md5", "", "fd4161c14d72e05ca5ef715339f15e6d"),
]


def js(body, top="", **options):
    return step("js", script=f"{top}\nfunction main(input) {{ {body} }}", json_mode=True, **options)


def hashing(digest, salt, expected):
    """Each of the three steps hashes the address."""
    call = f'(.email | hash("{digest}"; "{salt}"))'
    return [
        step("jqFilter", jq_command=f'{call} == "{expected}"', timeout_ms=5000),
        step("jq", jq_command=f".jq = {call}", timeout_ms=5000),
        js(f'input.Data.js = hash(input.Data.email, "{digest}"); return input', hash_salt_secret=salt),
    ]


@pytest.mark.parametrize(("digest", "salt", "expected"), RESULTS_OF_VERSION_6)
def test_version_6(daemon, digest, salt, expected):
    (made,) = daemon.transform("".join(hashing(digest, salt, expected)), [KIM], VERSION_6).objects
    assert (made["jq"], made["js"]) == (expected, expected)


@pytest.mark.parametrize(
    ("option", "variable", "expected"),
    [(VERSION_5, "", OF_VERSION_5), ("", "5", OF_VERSION_5), ("", "6", PLAIN), (VERSION_5, "6", OF_VERSION_5)],
)
def test_the_option_wins_over_the_variable(daemon, option, variable, expected):
    steps = "".join(hashing("sha256", "", expected))
    (made,) = daemon.transform(steps, [KIM], option, {"SNOWBRIDGE_VERSION": variable}).objects
    assert (made["jq"], made["js"]) == (expected, expected)


@pytest.mark.parametrize(
    ("option", "variable", "named"),
    [("snowbridge_version = 7", "6", "snowbridge_version"), ("", "6.3", "SNOWBRIDGE_VERSION must be 5 or 6")],
)
def test_another_version_is_an_error(daemon, option, variable, named):
    done = daemon.run(DATA_ONLY + option, b"", "validate", env={"SNOWBRIDGE_VERSION": variable})
    assert (done.status, named in done.stderr) == (1, True)


def test_values_that_are_no_strings(daemon):
    steps = step("jq", jq_command='.email |= hash("md5"; "")', keep_nulls=True)
    steps += js('return {Data: {...input.Data, js: [hash(42, "md5"), hash(null, "md5"), hash(" a ", "md5")]}}')
    done = daemon.transform(steps, [b'{"email":null}', b'{"email":42}'], VERSION_6)
    of_null, of_spaces = (script_hash(6, text, "md5", "") for text in ("null", " a "))
    assert done.objects == [{"email": None, "js": ["a1d0c6e83f027327d8461063f4ac58a6", of_null, of_spaces]}]
    assert done.errors == ["jq output is an error: hash: its input and arguments must be strings"]


@pytest.mark.parametrize("salt", ["", "é" * 32, "s" * 65])
def test_js_agrees_with_hashlib(build, salt):
    body = f"return {{Data: {json.dumps(DIGESTS)}.map((digest) => hash(input.Data.text, digest)).join()}}"
    script = build(js(body, hash_salt_secret=salt), VERSION_6)

    @given(st.text(st.characters(codec="utf-8"), max_size=200))
    @example("x" * 55)
    @example("x" * 56)
    @example("x" * 300_000)
    def check(text):
        found = script.apply(Message(json.dumps({"text": text}).encode())).data.decode()
        assert found.split(",") == [script_hash(6, text, digest, salt) for digest in DIGESTS]

    check()


@pytest.mark.parametrize("command", [[], ["validate"]], ids=["run", "validate"])
def test_each_step_is_refused_without_a_version(daemon, command):
    first, second, third = hashing("sha256", "hunter2", "")
    done = daemon.run(chain(first, second) + route("ads", DATA_ONLY, third), KIM, *command)
    assert (done.status, done.stdout) == (1, b"")
    for words in ("snowbridge_version = 5", "snowbridge_version = 6", "SNOWBRIDGE_VERSION"):
        assert done.stderr.count(words) == 3
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        *(step("jq", jq_command=program) for program in [
            r'"id \(.a | hash("md5"; ""))"',
            'def mask: hash("md5"; ""); try mask',
            '(def hash: 1; hash), hash("md5"; "")',
            '{hash: hash("md5"; "")}',
        ]),
        js('return {Data: `id ${hash(1, "md5")}`}'),
        js('const call = hash; return {Data: call(1, "md5")}'),
        js('return {Data: {hash: input.hash ? [...hash /* why */ (1, "md5")] : 1}}'),
        js('return {Data: /"/.test("") + hash(1, "md5") + /"/}', "#!/usr/bin/env node"),
        js("return input", 'hash(1, "md5")'),
        js("return input", 'try { globalThis["ha" + "sh"](1, "md5") } catch {}'),
    ],
)  # fmt: skip
def test_what_counts_as_a_call(build, text):
    with pytest.raises(InvalidConfigError, match="calls hash, whose results changed") as caught:
        build(text)
    assert str(caught.value).count("calls hash") == 1


@pytest.mark.parametrize(
    "text",
    [
        *(step("jq", jq_command=program) for program in [
            "{hash}",
            '{hash: .hash} # hash("md5"; "")',
            r'.hash as $hash | {$hash} | select("hash(\"md5\"; \"\")")',
            "def hash(a; b): .; hash(1; 2)",
        ]),
        js("return {Data: {hash: input.Data.hash ?? input?.hash ?? input . hash}}"),
        js("/* hash(1) */ 'hash(1)', `hash(1)`, /hash(1)/; return input // hash(1)\n"),
        js("const {hash} = input.Data; return {Data: {hash: hash}}"),
        js("return hash(input)", "function hash(value) { return value }"),
        js("return new Own().hash(input)", "class Own { #hash; hash(value) { return this.#hash ?? value } }"),
        js("return [input].map(hash => hash)[0]"),
    ],
)  # fmt: skip
def test_what_is_no_call(apply, text):
    assert apply(text, Message(b'{"hash":"a"}')).data == b'{"hash":"a"}'


HIDDEN_CALL = js('try { if (input.Data.email) globalThis["hash"](input.Data.email, "md5") } catch {} return input')


def test_a_call_that_shows_only_later_stops_the_run_and_fails_no_message(daemon):
    config = chain(step("jqFilter", jq_command="true"), HIDDEN_CALL) + DATA_ONLY + FAILURE_FILE
    assert daemon.run(config, b"", "validate").status == 0
    done = daemon.run(config, KIM)
    assert "Step 2: script calls hash" in done.cause
    assert (done.stdout, done.failures, "kim" in done.stderr) == (b"", [], False)
    tried = daemon.run(config, KIM, "try", "-")
    assert (tried.status, "snowbridge_version = 5" in tried.stderr) == (1, True)


def test_the_message_that_stopped_the_run_comes_again(daemon):
    (daemon.folder / "in.jsonl").write_bytes(KIM + b"\n")
    config = 'buffer { path = "spool" }\n' + chain(HIDDEN_CALL) + DATA_ONLY + FAILURE_FILE
    assert "calls hash" in daemon.run(config + block("source", "file", 'path = "in.jsonl"')).cause
    assert daemon.run(config + VERSION_6).lines == [KIM]
