"""Go's layouts are parsed in Python for `jq`, and in JavaScript for `js`."""

import json
import random

from snowbridge_py.compat.go_time import parse_go_time
from snowbridge_py.plugin import Message
from tests.support.command import step

SAMPLES = [
    ("2006-01-02 15:04:05.999", "2024-02-29 23:59:58.125"),
    ("2006-01-02T15:04:05Z07:00", "2026-10-31T00:10:05.5-03:30"),
    ("Mon Jan _2 3:04PM 2006 -0700", "Sat Mar  7 12:30AM 1999 +0100"),
    ("January 2, 06 03pm", "December 30, 68 11pm"),
    ("2006.002 15:4:5,000", "2025.365 1:2:3,456"),
]
SCRIPT = """function main(input) {
  try { return { Data: String(parseTimestamp(input.Data.text, input.Data.layout).getTime()) }; }
  catch { return { Data: "refused" }; }
}"""


def in_python(text, layout):
    try:
        return str(parse_go_time(text, layout) // 10**6)
    except ValueError:
        return "refused"


def test_both_parsers_agree(build):
    rng, cases = random.Random(1), []
    for layout, text in SAMPLES * 200:
        at = rng.randrange(len(text))
        cases.append({"layout": layout, "text": text[:at] + rng.choice("0123456789 :") + text[at + 1 :]})
    outcomes = build(step("js", script=SCRIPT, json_mode=True)).apply_batch(
        [Message(json.dumps(one).encode()) for one in cases]
    )
    expected = [in_python(**one) for one in cases]
    assert [outcome.data.decode() for outcome in outcomes] == expected
    assert 200 < expected.count("refused") < 800
