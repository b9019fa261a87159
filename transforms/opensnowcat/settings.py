"""The options of `opensnowcat`, with the names and nesting of Bento's."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from snowbridge_py.compat.patterns import Regex
from snowbridge_py.plugin import ConfigError, ConfigWarning, Duration, HttpUrl, Settings, option
from snowbridge_py.privacy.fingerprints import FINGERPRINT, FingerprintOption
from snowbridge_py.privacy.keyed import utf8
from snowbridge_py.privacy.pseudonyms import SHORTEST_SECRET, is_long_enough
from snowbridge_py.snowplow.fields import Field
from snowbridge_py.snowplow.formats import Format
from snowbridge_py.snowplow.iglu.settings import SchemaFolder
from snowbridge_py.snowplow.masking import REDACTED, USUAL_OCTETS, USUAL_SEGMENTS
from snowbridge_py.support.spelling import did_you_mean

from .networks import AddressRange

SCHEMAS_PLACEHOLDER = "{{SCHEMAS}}"

_ALGORITHMS = ("MD5", "SHA-1", "SHA-256", "SHA-384", "SHA-512")
_STRATEGIES_OF_OPTION = {
    "hash_algo": ["hash"],
    "salt": ["hash", "pseudonymize"],
    "normalize": ["hash"],
    "redact_value": ["redact"],
    "anon_octets": ["anonymize_ip"],
    "anon_segments": ["anonymize_ip"],
    "decimals": ["round"],
    "copies": ["pseudonymize", "hash", "redact", "anonymize_ip"],
}
# Every column takes "redact", and a text column takes any strategy.
_STRATEGY_OF_TYPE = {"integer": "pseudonymize", "float": "round"}


@dataclass(frozen=True)
class HashAlgorithm:
    name: str

    @classmethod
    def from_text(cls, text: str) -> "HashAlgorithm":
        if text.upper() not in _ALGORITHMS:
            raise ValueError(f"must be one of {', '.join(_ALGORITHMS)}{did_you_mean(text, _ALGORITHMS)}")
        return cls(text.upper())

    def __str__(self) -> str:
        return self.name


class FieldRule(Settings):
    optional: bool = option("The field is yet to come, so it need not be in a schema or a sample.", default=False)


class DropRule(FieldRule):
    contains: list[str] = option(
        "The event is filtered if any of these occurs in the field, in any letter case.", factory=list
    )
    equals: list[str] = option(
        "The event is filtered if the field is exactly one of these.", factory=list, may_be_single=True
    )
    regex: list[Regex] = option(
        "The event is filtered if any of these RE2 patterns is found in the field.", factory=list, may_be_single=True
    )
    networks: list[AddressRange] = option(
        "The event is filtered if the field is an address in one of these, such as `192.168.0.0/16`.",
        factory=list,
        may_be_single=True,
    )

    def check(self) -> Iterable[ConfigError]:
        if not (self.contains or self.equals or self.regex or self.networks):
            yield ConfigError("a drop rule needs at least one text in contains, equals, regex or networks", "contains")
        if "" in self.contains:
            yield ConfigError("contains holds an empty text, which would drop every event", "contains")
        if "" in self.equals:
            yield ConfigError("equals holds an empty text, but an empty field never matches", "equals")
        for regex in filter(Regex.needs_no_text, self.regex):
            text = f'the regex "{regex}" is found in any value; to drop every event that has the field, write "(?s)."'
            yield ConfigError(text, "regex")


class MaskRule(FieldRule):
    strategy: Literal["pseudonymize", "hash", "redact", "anonymize_ip", "round"] = option("How the field is masked.")
    hash_algo: HashAlgorithm | None = option("For `hash`; wins over the shared one.", default=None)
    salt: str | None = option(
        "For `pseudonymize` and `hash`; wins over the shared one.", default=None, secret=True, refuse_unset_env=True
    )
    normalize: bool | None = option("For `hash`; wins over the shared one.", default=None)
    redact_value: str = option("For `redact`: what replaces a text.", default=REDACTED)
    anon_octets: int = option("For `anonymize_ip`: IPv4 groups to hide.", default=USUAL_OCTETS, minimum=0, maximum=4)
    anon_segments: int = option(
        "For `anonymize_ip`: IPv6 groups to hide.", default=USUAL_SEGMENTS, minimum=0, maximum=8
    )
    copies: bool | None = option(
        "Whether this field's copies are masked too. By default, those of identifiers and contact data are.",
        default=None,
    )
    decimals: int = option("For `round`: digits to keep after the point.", default=1, minimum=0, maximum=10)

    def check(self) -> Iterable[ConfigError]:
        if set(self.redact_value) & set("\t\r\n"):
            yield ConfigError("redact_value cannot hold a tab or a line break", "redact_value")
        defaults = MaskRule(strategy=self.strategy)
        for name, strategies in _STRATEGIES_OF_OPTION.items():
            if self.strategy not in strategies and getattr(self, name) != getattr(defaults, name):
                quoted = " or ".join(f'"{one}"' for one in strategies)
                yield ConfigWarning(f"{name} has no effect unless strategy is {quoted}", name)
        if self.strategy == "anonymize_ip" and self.anon_octets == self.anon_segments == 0:
            yield ConfigWarning("with anon_octets and anon_segments both 0, no address is masked")


class MaskingSettings(Settings):
    salt: str | None = option(
        f"The secret of `pseudonymize`, of at least {SHORTEST_SECRET} bytes. `hash` appends it to each value, and "
        'allows `""`. A rule with either strategy needs this or its own.',
        default=None,
        secret=True,
        refuse_unset_env=True,
    )
    normalize: bool = option("Trim each value and put it in lower case before hashing.", default=False)
    hash_algo: HashAlgorithm = option(f"One of {', '.join(_ALGORITHMS)}.", default=HashAlgorithm("SHA-256"))
    fields: dict[Field, MaskRule] = option("A rule for each column or schema path.", factory=dict)

    @property
    def secret(self) -> str | None:
        """The shared salt comes first, so that a new rule does not change the fingerprints."""
        salts = [self.salt, *(rule.salt for rule in self.fields.values())]
        return next((salt for salt in salts if salt and is_long_enough(salt)), None)

    @property
    def salt_sizes(self) -> tuple[int, ...]:
        return tuple(len(utf8(self.salt_of(rule))) for rule in self.fields.values() if rule.strategy == "hash")

    def salt_of(self, rule: MaskRule) -> str:
        return (self.salt or "") if rule.salt is None else rule.salt

    def check(self) -> Iterable[ConfigError]:
        for field, rule in self.fields.items():
            kind = field.column.type if field.column else "string"
            if kind != "string" and rule.strategy not in ("redact", other := _STRATEGY_OF_TYPE.get(kind)):
                text = f'{field.name} is not a text column, so its strategy must be "redact", which empties it'
                yield ConfigError(f'{text}, or "{other}"' if other else text, "fields", field.name)
            elif rule.strategy == "pseudonymize" and not is_long_enough(self.salt_of(rule)):
                text = (
                    f"{field.name} is pseudonymized, which needs a secret of at least {SHORTEST_SECRET} bytes. "
                    "Make one with `openssl rand -hex 32`, keep it, and write salt = env.PII_SALT"
                )
                yield ConfigError(text, "fields", field.name)
            elif rule.strategy == "hash" and rule.salt is None and self.salt is None:
                text = (
                    f"{field.name} is hashed without a salt, so a list of likely values reverses it. Add "
                    'salt = env.PII_SALT, or salt = "" if the receiver needs the bare digest, as ad platforms do'
                )
                yield ConfigError(text, "fields", field.name)


class Filters(Settings):
    drop: dict[Field, DropRule] = option("A rule for each column or schema path; sees unmasked values.", factory=dict)
    transform: MaskingSettings = option("Masking rules.", factory=MaskingSettings)

    def check(self) -> Iterable[ConfigError]:
        for field, rule in self.drop.items():
            if rule.networks and field.column and field.column.type != "string":
                text = f"{field.name} is not a text column, so networks would never match"
                yield ConfigError(text, "drop", field.name, "networks")


class SchemaDiscovery(Settings):
    enabled: bool = option("Collect the schema URIs in events and post them.", default=False)
    flush_interval: Duration = option("Time between posts.", default=Duration.from_text("5m"))
    endpoint: HttpUrl = option(
        "Where to post.", default=HttpUrl("https://api.snowcatcloud.com/internal/schema-discovery")
    )
    template: str = option(
        f"The body; `{SCHEMAS_PLACEHOLDER}` becomes a sorted JSON array.", default='{"schemas": {{SCHEMAS}}}'
    )

    def check(self) -> Iterable[ConfigError]:
        if self.enabled and SCHEMAS_PLACEHOLDER not in self.template:
            yield ConfigError(f"template must hold {SCHEMAS_PLACEHOLDER}", "template")


class OpenSnowcatSettings(FingerprintOption, SchemaFolder):
    output_format: Format = option("The shape in which events are written.", default="tsv")
    filters: Filters = option("Drop and masking rules.", factory=Filters)
    copies: bool = option(
        "Give the copies of a masked identifier the same replacement. A rule's own `copies` wins.", default=True
    )
    schema_discovery: SchemaDiscovery = option("Reports which schemas occur.", factory=SchemaDiscovery)
    set_metadata: dict[str, Field] = option(
        "Message attributes, each set to a field's first value after masking.", factory=dict
    )

    @property
    def replaces_fingerprint(self) -> bool:
        """A rule on the column wins, unless it is a hash without a salt, which still confirms a guess."""
        masking = self.filters.transform
        rule = masking.fields.get(FINGERPRINT)
        is_open = rule is None or (rule.strategy == "hash" and not masking.salt_of(rule))
        return self.protect_fingerprint and bool(masking.fields) and is_open
