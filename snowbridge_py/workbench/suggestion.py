"""A first masking block for a sample."""

import contextlib
import json
from collections.abc import Iterator

from snowbridge_py.plugin import Field
from snowbridge_py.privacy.copies import IDENTITY_COLUMNS
from snowbridge_py.workbench.inventory import OTHER_KEYS, SampleField

_BLOCK = """transform {
  use "opensnowcat" {
    filters {
      transform {
        salt = env.PII_SALT
        fields = {
%s
        }
      }
    }
  }

  use "scrub" {
    salt   = env.PII_SALT
    detect = { email = "hash", ip = "anonymize_ip", card = "redact", phone = "redact" }
  }
}"""
_STRATEGIES = {"e-mail": "hash", "IP": "anonymize_ip"}
_SNOWPLOW = "com.snowplowanalytics.snowplow"
# The trackers add these fields by themselves, and no detector can tell their values by their form.
_IDENTITIES = (
    *IDENTITY_COLUMNS,
    *(f"{_SNOWPLOW}.client_session.{key}" for key in ("userId", "sessionId", "previousSessionId")),
    *(f"{_SNOWPLOW}.mobile_context.{key}" for key in ("appleIdfa", "appleIdfv", "androidIdfa", "openIdfa", "appSetId")),
)
_COORDINATES = [
    f"{start}{key}" for start in ("geo_", f"{_SNOWPLOW}.geolocation_context.") for key in ("latitude", "longitude")
]


def suggested_block(fields: list[SampleField]) -> str:
    rules = {_as_key(found.name): _options(found, strategy) for found, strategy in _rules(fields)}
    width = max(map(len, rules), default=0)
    return _BLOCK % "\n".join(f"          {key:{width}} = {{ {options} }}" for key, options in rules.items())


def _options(found: SampleField, strategy: str) -> str:
    if strategy == "hash" and "e-mail" in found.looks_like:  # An address must get the hash that `scrub` gives it.
        return 'strategy = "hash", normalize = true'
    return f'strategy = "{strategy}"'


def _rules(fields: list[SampleField]) -> Iterator[tuple[SampleField, str]]:
    seen = set()
    for found in fields:
        if found.name in _IDENTITIES:
            yield found, "anonymize_ip" if found.name == "user_ipaddress" else "hash"
        elif found.name in _COORDINATES:
            yield found, "redact"
        elif len(found.looks_like) == 1 and not (found.holds_more or found.schema == OTHER_KEYS or "<" in found.name):
            with contextlib.suppress(ValueError):  # A key that no path can name is left to `scrub`.
                if (field := Field.from_text(found.name)) not in seen:
                    seen.add(field)
                    yield found, _STRATEGIES.get(min(found.looks_like), "redact")


def _as_key(name: str) -> str:
    return json.dumps(name, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{") if "." in name else name
