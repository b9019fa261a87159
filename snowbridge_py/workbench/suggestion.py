"""A first masking block for a sample."""

import contextlib
import json
from collections.abc import Iterator
from itertools import accumulate

from snowbridge_py.plugin import Field
from snowbridge_py.privacy.catalogue import FieldVerdict, entries, entry_of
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
    salt = env.PII_SALT
    detect = {
      email   = "pseudonymize"
      ip      = "anonymize_ip"
      card    = "redact"
      phone   = "redact"
      iban    = "redact"
      secret  = "redact"
      by_name = "pseudonymize"
    }
  }
}"""
_INDENT = " " * 10
_WIDEST_ALIGNED = 40
_BY_MARK = {"e-mail": FieldVerdict("contact", "pseudonymize"), "IP": FieldVerdict("identifier", "anonymize_ip")}
_OTHER_MARKS = FieldVerdict("identifier", "redact")
# Any tracker may start to send these schemas, while a webhook's come only if it is set up.
_VENDORS_OF_TRACKERS = ("com.snowplowanalytics.", "org.ietf.")


def suggested_block(fields: list[SampleField]) -> str:
    found = dict(_rules_for(fields))
    schemas = {"", *(entry.schema for one in fields if (entry := entry_of(one.name)))}
    absent = {
        entry.name: entry.verdict
        for entry in entries()
        if entry.verdict.is_personal and (entry.schema in schemas or entry.schema.startswith(_VENDORS_OF_TRACKERS))
        if entry.name not in found
    }
    # Two rules on one value would pseudonymize a pseudonym, or give everybody the pseudonym of one redaction.
    pseudonymized = {name.casefold() for name, one in (found | absent).items() if one.strategy == "pseudonymize"}
    rules = {name: one for name, one in (found | absent).items() if pseudonymized.isdisjoint(_holders_of(name))}
    holders = {holder for name in rules for holder in _holders_of(name)}
    wholes = {name: rules.pop(name) for name in sorted(rules, reverse=True) if name.casefold() in holders}
    found, absent = ({name: one for name, one in some.items() if name in rules} for some in (found, absent))
    lines = [*_lines(found, ""), "", f"{_INDENT}# The sample lacks these.", *_lines(absent, ", optional = true")]
    if wholes:
        lines += [
            "",
            f"{_INDENT}# These hold fields from above, so they come last.",
            *_lines(wholes, ", optional = true"),
        ]
    return _BLOCK % "\n".join(lines)


def _holders_of(name: str) -> Iterator[str]:
    return accumulate(name.casefold().split(".")[:-1], "{}.{}".format)


def _rules_for(fields: list[SampleField]) -> Iterator[tuple[str, FieldVerdict]]:
    seen = set()
    for found in fields:
        if (entry := entry_of(found.name)) and entry.verdict.is_personal:
            # The catalogue knows `snowplow_id` as `snowplowId` too, and a rule does not.
            yield entry.name if entry.path.casefold() in found.name.casefold() else found.name, entry.verdict
        elif (verdict := _own_verdict(found)) and found.schema not in ("", OTHER_KEYS) and "<" not in found.name:
            with contextlib.suppress(ValueError):  # A key that no path can name is left to `scrub`.
                if (field := Field.from_text(found.name)) not in seen:
                    seen.add(field)
                    yield found.name, verdict


def _own_verdict(found: SampleField) -> FieldVerdict | None:
    """Judges a field that is not in the catalogue by its name, or else by what it always holds."""
    if found.verdict and found.verdict.is_personal:
        return found.verdict
    is_one_kind = len(found.looks_like) == 1 and not found.holds_more and not found.verdict
    return _BY_MARK.get(min(found.looks_like), _OTHER_MARKS) if is_one_kind else None


def _lines(rules: dict[str, FieldVerdict], ending: str) -> Iterator[str]:
    width = max((len(key) for key in map(_as_key, rules) if len(key) <= _WIDEST_ALIGNED), default=0)
    for name, verdict in rules.items():
        value = f', redact_value = "{verdict.redact_value}"' if verdict.redact_value else ""
        yield f'{_INDENT}{_as_key(name):{width}} = {{ strategy = "{verdict.strategy}"{value}{ending} }}'


def _as_key(name: str) -> str:
    return json.dumps(name, ensure_ascii=False).replace("${", "$${").replace("%{", "%%{") if "." in name else name
