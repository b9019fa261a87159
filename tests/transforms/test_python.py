import textwrap

import pytest

from tests.support.command import block, chain, step
from tests.support.events import columns_of, entities_of, entity, line

HEAD = "import datetime, os, sys, time\nfrom snowbridge_py.transforms.python import *\ndef main(message):\n"


@pytest.fixture
def python(daemon):
    def python(body, **options):
        (daemon.folder / "s.py").write_text(HEAD + textwrap.indent(textwrap.dedent(body), "    "))
        return step("python", script_path="s.py", **options)

    return python


def test_typed_columns(daemon, python):
    body = """
        event = message.event
        event["txn_id"] += 1
        event["tr_tax"] /= 2
        event["br_cookies"] = not event["br_cookies"]
        event["true_tstamp"] += datetime.timedelta(hours=1)
        event["app_id"], event["user_id"] = repr(event["platform"]), None
        return message
    """
    given = {"txn_id": "1", "tr_tax": "3", "br_cookies": "1", "true_tstamp": "2026-01-01 00:00:00.12", "user_id": "u"}
    (found,) = daemon.transform(python(body), [line(**given, tr_total="1.50")]).lines
    assert columns_of(found) == {
        "app_id": "None",
        "txn_id": "2",
        "tr_tax": "1.5",
        "tr_total": "1.50",
        "br_cookies": "0",
        "true_tstamp": "2026-01-01 01:00:00.120",
    }


def test_an_event_is_a_mapping_of_its_plain_columns(daemon, python):
    body = """
        event = message.event
        for name in event:
            if event[name] == "ann":
                event[name] = "x"
        assert len(event) == len(dict(event)) == 128 and next(iter(event)) == "app_id"
        assert "user_id" in event and "contexts" not in event and 0 not in event
        assert event.get("other", 1) == 1
        message.data = repr({name: value for name, value in event.items() if value is not None}).encode()
        return message
    """
    event = line(app_id="ann", txn_id="7", user_id="ann", contexts=[entity("a/b", {})])
    assert daemon.transform(python(body), [event]).lines == [b"{'app_id': 'x', 'txn_id': 7, 'user_id': 'x'}"]


def test_entities_change_in_place_and_the_others_keep_their_bytes(daemon, python):
    body = """
        message.event.contexts[0].data["n"] = True
        message.event.unstruct_event = ScriptEntity("iglu:a/c/jsonschema/1-0-0", "a\\tb")
        assert message.event.derived_contexts
        return message
    """
    event = line(contexts=[entity("a/b", {"n": 1}), entity("a/b", 0.25)], derived_contexts=[entity("a/b", 0.25)])
    event = event.replace(b"0.25", b"0.25000000000000000001")
    (found,) = daemon.transform(python(body), [event]).lines
    assert entities_of(found)[0]["data"]["n"] is True
    assert entities_of(found, "unstruct_event") == entity("a/c", "a\tb")
    assert found.count(b"0.25000000000000000001") == 2
    assert columns_of(found)["derived_contexts"] == columns_of(event)["derived_contexts"]


def test_changes_keep_the_format(daemon, python):
    steps = step("spEnrichedToJson") + python('message.event["app_id"] = "b"\nreturn message')
    assert daemon.transform(steps, [line(app_id="a")]).objects == [{"app_id": "b"}]


def test_filter_split_and_key(daemon, python):
    body = """
        if message.data == b"filter":
            return FILTERED
        def piece(word):
            copy = message.copy()
            copy.data, copy.key = word, word.decode()
            return copy
        return map(piece, message.data.split())
    """
    done = daemon.transform(python(body), [b"a b", b"filter", b"c"], block("target", "stdout"))
    assert [found[13:14] + found[-1:] for found in done.lines] == [b"aa", b"bb", b"cc"]
    assert done.totals == {"read": 3, "kept": 3, "filtered": 1, "failed": 0, "unacknowledged": 0}


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ('message.data = b"half done"; raise ValueError("private")', "ValueError: private at s.py:5"),
        ("return", "found NoneType"),
        ("sys.exit(0)", "SystemExit"),
        ("os._exit(0)", "ended with status 0"),
        ("main(message)", "RecursionError"),
        ('message.event["app_id"] = "a\\tb"', "cannot hold a tab"),
        ('message.event["txn_id"] = "1"', "txn_id takes int"),
        ('message.event["tr_tax"] = float("nan")', "tr_tax is not a number"),
        ('message.event["appid"]', 'did you mean "app_id"'),
        ('message.event["app_id"] = "\\ud800"', "UnicodeEncodeError"),
        ('message.event.contexts = [ScriptEntity("a", 1)]', "malformed schema URI"),
        ('message.headers["a"] = "b\\nc"', "HTTP cannot carry"),
        ("message.key = 1", "take strings"),
        ("time.sleep(600)", "runtime deadline exceeded"),
        ("while True: pass", "runtime deadline exceeded"),
        ("sum(range(10**15))", "deadline exceeded"),
    ],
    ids=lambda text: text[:20],
)
@pytest.mark.slow
def test_a_fault_fails_only_its_message_as_it_stood(daemon, python, statement, cause):
    script = python(f'if message.data.startswith(b"bad"):\n    {statement}\nreturn message', timeout_sec=1)
    done = daemon.transform(script, [b"a", line(app_id="bad"), b"b"])
    assert done.lines == [b"a", b"b"]
    assert cause in done.errors[0]
    assert done.failures[0]["data"]["payload"] == line(app_id="bad").decode()
    assert "private" not in done.stderr


def test_a_module_and_a_function_name(daemon):
    (daemon.folder / "mine.py").write_text("print('hello')\ndef shout(m):\n    m.data = m.data.upper()\n    return m")
    assert daemon.transform(step("python", module="mine", function="shout"), [b"a"]).stdout == b"A\n"


@pytest.mark.parametrize(
    ("text", "options", "error"),
    [
        ("\ndef main(:", {"script_path": "s.py"}, "s.py:2: SyntaxError"),
        ("\n\nimport absent", {"script_path": "s.py"}, "s.py:3: ModuleNotFoundError"),
        ("\n1 / 0", {"module": "s"}, "s.py:2: ZeroDivisionError"),
        ("async def main(m): pass", {"script_path": "s.py"}, 'defines no plain function "main"'),
        ("", {"module": "absent"}, "No module named"),
        ("", {}, "exactly one"),
    ],
)
def test_scripts_that_stop_the_start(daemon, text, options, error):
    (daemon.folder / "s.py").write_text(text)
    done = daemon.run(chain(step("python", **options)))
    assert done.status == 1
    assert error in done.stderr


def test_a_generator_may_yield_one_message_again(daemon, python):
    script = python("for word in message.data.split():\n    message.data = word\n    yield message")
    assert daemon.transform(script, [b"a b"]).lines == [b"a", b"b"]
