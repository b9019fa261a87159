"""Iglu schema URIs, and the keys made from them."""

import re
from dataclasses import dataclass

from snowbridge_py.support.memo import memoized

MAX_URI_LENGTH = 512

URI = re.compile(r"iglu:([A-Za-z0-9_.-]+)/([A-Za-z0-9_-]+)/[A-Za-z0-9_-]+/(([1-9][0-9]*)-[0-9]+-[0-9]+)")
FLAT_KEY = re.compile(r"(contexts|unstruct_event)_[\w-]+_[0-9]+")
_MAX_NAME_LENGTH = 128
_STRICT_VERSION = re.compile("[1-9][0-9]*(-(0|[1-9][0-9]*)){2}")
_WORD_START = re.compile(r"(?<=[^_])(?=[A-Z])")


@dataclass(frozen=True, slots=True)
class Schema:
    version: str
    dotted_name: str  # org.w3.PerformanceTiming
    joined_name: str  # org_w3_PerformanceTiming
    contexts_key: str  # contexts_org_w3_performance_timing_1
    unstruct_key: str  # unstruct_event_org_w3_performance_timing_1

    @property
    def flat_name(self) -> str:
        return flat_name_in(self.contexts_key)


def flat_name_in(key: str) -> str:
    """A key of flattened JSON without its column and model: `org_w3_performance_timing`."""
    return key.removeprefix("contexts_" if key.startswith("contexts_") else "unstruct_event_").rpartition("_")[0]


def snake_case(name: str) -> str:
    return _WORD_START.sub("_", name).lower()


@memoized(4096)
def parse_schema(uri: str) -> Schema:
    """Raises ValueError if `uri` is not an Iglu URI."""
    if len(uri) > MAX_URI_LENGTH or not (match := URI.fullmatch(uri)):
        raise ValueError("has a malformed schema URI")
    vendor, name, version, model = match.groups()
    joined_vendor = vendor.replace(".", "_")
    flat = f"{joined_vendor}_{snake_case(name)}_{model}".lower()
    return Schema(version, f"{vendor}.{name}", f"{joined_vendor}_{name}", f"contexts_{flat}", f"unstruct_event_{flat}")


def uri_problem(uri: str) -> str | None:
    """Iglu's code for what is wrong with a URI that is to be looked up, if anything."""
    return _uri_problem(uri) if len(uri) <= MAX_URI_LENGTH else "INVALID_IGLUURI"


@memoized(4096)
def _uri_problem(uri: str) -> str | None:
    match = URI.fullmatch(f"{uri.rpartition('/')[0]}/1-0-0")
    if not match or max(len(match[1]), len(match[2])) > _MAX_NAME_LENGTH:
        return "INVALID_IGLUURI"
    return None if _STRICT_VERSION.fullmatch(uri.rpartition("/")[2]) else "INVALID_SCHEMAVER"


@dataclass(frozen=True)
class Criterion:
    """`iglu:com.acme/cart/jsonschema/1-*-*`."""

    pattern: re.Pattern[str]
    schema: str  # com.acme/cart

    @classmethod
    def from_text(cls, text: str) -> "Criterion":
        if not re.fullmatch(r"iglu:[\w.-]+/[\w-]+/[\w-]+/([1-9]\d*|\*)(-(0|[1-9]\d*|\*)){2}", text):
            raise ValueError('expected schemas such as "iglu:com.acme/cart/jsonschema/1-*-*"')
        pattern = re.compile(re.escape(text).replace(r"\*", r"\d+"), re.IGNORECASE)
        return cls(pattern, text.removeprefix("iglu:").rsplit("/", 2)[0])
