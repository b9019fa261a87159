"""Each takes any bytes. Whatever the accelerator does not decline, it must do exactly as Python does."""

import json
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

from benchmarks import jobs
from snowbridge_py.connectors.files.lines import bare
from snowbridge_py.plan.loading import load_config
from snowbridge_py.plugin import Message
from snowbridge_py.snowplow import formats, json_values, payload
from snowbridge_py.snowplow.columns import COLUMNS
from snowbridge_py.snowplow.event import NATIVE_LAYOUT, Event
from snowbridge_py.support.accelerator import native
from tests.support.command import chain, use
from tests.support.configs import steps_of

# What the accelerator has taken on, so that a test can tell that it compared something.
taken = Counter()

_KEYS = {"app_id", "txn_id", "contexts", "contexts_com_acme_user_1", "unstruct_event_com_acme_user_1"}
MASKING = """
    filters {
      drop = { app_id = { contains = ["DROP"] }, "com.acme.user.plan" = { contains = ["true", "é"] } }
      transform {
        salt = "s"
        fields = {
          user_id                  = { strategy = "hash" }
          user_ipaddress           = { strategy = "anonymize_ip" }
          geo_latitude             = { strategy = "redact" }
          "com.acme.user.email"    = { strategy = "hash", normalize = true }
          "com_acme_user.ADDRESS"  = { strategy = "redact", redact_value = "\\"é\\\\" }
          "com.acme.user.address.zip" = { strategy = "hash" }
          "com.acme.card"          = { strategy = "redact" }
        }
      }
    }
"""
KEEPING_SHAPES = """
    filters {
      transform {
        salt = "0123456789abcdef"
        fields = {
          user_id                 = { strategy = "pseudonymize" }
          txn_id                  = { strategy = "pseudonymize" }
          geo_latitude            = { strategy = "round" }
          se_value                = { strategy = "round", decimals = 0 }
          "com.acme.user.email"   = { strategy = "pseudonymize" }
          "com.acme.user.zip"     = { strategy = "pseudonymize" }
          "com.acme.user.address" = { strategy = "round", decimals = 0 }
          "com.acme.card"         = { strategy = "round", decimals = 2 }
        }
      }
    }
"""
SCRUBBING = """
    salt = "s"
    detect = { email = "hash", ip = "anonymize_ip", card = "redact", phone = "redact" }
    phone_regions = ["US", "GB", "DE"]
"""
EVERYTHING = """
    salt = "sixteen bytes or more"
    detect = { email = "pseudonymize", ip = "hash", iban = "redact", secret = "redact", by_name = "pseudonymize" }
    keep_url_parameters = ["q", "token"]
"""
DROPPING = """
    filters {
      drop = {
        user_ipaddress          = { networks = ["203.0.113.0/24", "2001:db8::/32"] }
        app_id                  = { equals = ["DROP", "é"], regex = "(?i)^ann.*com$" }
        "com.acme.user.email"   = { equals = ["0", "-1", "1.5", "true", "1e-07", "48213"], networks = ["::/0"] }
        "com.acme.user.address" = { regex = ["^-?[0-9.]+$", "^.$"] }
      }
    }
"""
STEPS = {
    "drop": use("opensnowcat", DROPPING),
    "mask": use("opensnowcat", MASKING.replace('"com.acme.user.address.zip"', "# ")),
    "usual masking": use("opensnowcat", jobs.MASKING),
    "mask twice": use("opensnowcat", MASKING + "copies = false"),
    "keep shapes": use("opensnowcat", KEEPING_SHAPES),
    "scrub": use("scrub", SCRUBBING),
    "scrub everything": use("scrub", EVERYTHING),
    "scrub some": use(
        "scrub", SCRUBBING + 'url_parameters = { q = "remove" }\nexcept = ["user_id", "com.acme.user.address"]'
    ),
}


@cache
def _writers():
    return [
        (formats.native_writer("json"), formats._flat, bytes),
        (formats.native_writer("enriched_json"), formats._nested, bytes),
        (formats.native_writer("json", _KEYS), lambda event: formats._flat_subset(event, _KEYS), _members),
    ]


def _members(text):
    return json.loads(text, parse_int=str, parse_float=str)


@cache
def _steps(name):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "config.hcl")).write_text(chain(STEPS[name]))
        (fast,), (plain,) = (steps_of(load_config(str(path), {})) for _ in range(2))
    fast._native, plain._native = _Counting(name, fast._native), None
    return fast, plain


class _Counting:
    def __init__(self, name, accelerated):
        self._name, self._accelerated = name, accelerated

    def one(self, *arguments):
        result = self._accelerated.one(*arguments)
        taken[self._name] += result is not None
        return result


def _outcome(step, data):
    step.counters.clear()
    (outcome,) = step.apply_batch([Message(data)])
    return (outcome.data, outcome.format, step.counters) if isinstance(outcome, Message) else outcome


def accelerated_events(data):
    for writer, reference, compared in _writers():
        if (written := writer.one(data)) is not None:
            taken["json"] += 1
            assert compared(written) == compared(reference(Event.parse(data)))
            assert writer.batch(data + b"\n", [len(data)]) == (written + b"\n", [len(written)])
    column = COLUMNS[len(data) % len(COLUMNS)]
    texts = NATIVE_LAYOUT.texts(data + b"\n", [len(data)], column.index)
    assert NATIVE_LAYOUT.is_event(data) == (texts is not None)
    assert texts is None or texts == [Event.parse(data).text(column)]
    for name in STEPS:
        fast, plain = _steps(name)
        assert _outcome(fast, data) == _outcome(plain, data), name


def accelerated_bytes(data):
    if sizes := native.line_sizes(data):
        taken["lines"] += 1
        assert sizes == [len(bare(line)) for line in data.split(b"\n") if bare(line).strip()]
        assert sum(sizes) + len(sizes) == len(data)
    if (fields := payload._NATIVE.fields(data)) is not None:
        taken["payload"] += 1
        assert fields == payload._read_fields(data)
    if (text := native.ascii_json(data)) is not None:
        assert text == data.decode().encode("ascii", json_values._ESCAPING).decode()
