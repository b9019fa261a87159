import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from snowbridge_py.compat.patterns import Regex
from snowbridge_py.plugin import ConfigError, ConfigWarning, Field, option
from snowbridge_py.privacy.finding import KINDS, USUAL_REGIONS
from snowbridge_py.privacy.fingerprints import FingerprintOption
from snowbridge_py.privacy.keyed import utf8
from snowbridge_py.snowplow.columns import BY_NAME, JSON_COLUMNS
from snowbridge_py.snowplow.schemas import FLAT_KEY, flat_name_in, snake_case
from snowbridge_py.support.spelling import did_you_mean

# A path in the spelling of another tool would match nothing, and so nothing would be masked.
_FOREIGN_PATH = re.compile(r"^\$?\.|^iglu:|\[[0-9]*\]|\*|\.[0-9]{1,2}(\.|$)|^\s|\s$")


class ScrubSettings(FingerprintOption):
    salt: str | None = option(
        "The secret of `pseudonymize`, which `hash` appends to each value.",
        default=None,
        secret=True,
        refuse_unset_env=True,
    )
    detect: dict[str, Literal["pseudonymize", "hash", "redact", "anonymize_ip"]] = option(
        "What to do with each of `email`, `ip`, `card`, `phone`, `iban`, `secret` and `by_name`.", factory=dict
    )
    url_parameters: dict[str, Literal["pseudonymize", "hash", "redact", "remove", "keep"]] = option(
        "What to do with the URL parameters of these names, in any letter case.", factory=dict
    )
    keep_url_parameters: list[str] | None = option(
        "Remove all URL parameters but these and those in `url_parameters`. `*` stands for any text.", default=None
    )
    patterns: dict[Regex, Literal["pseudonymize", "hash", "redact"]] = option(
        "What to do with matches of these RE2 patterns.", factory=dict
    )
    only: list[str] | None = option("Search only these columns, schema paths or dotted paths into JSON.", default=None)
    except_: list[str] = option("Columns, schema paths or dotted paths into JSON to leave alone.", factory=list)
    phone_regions: list[str] = option(
        'Countries whose phone numbers are found without a country code too. Default: `["US"]`.',
        factory=lambda: list(USUAL_REGIONS),
    )

    @property
    def changed_parameters(self) -> dict[str, str]:
        return {name: strategy for name, strategy in self.url_parameters.items() if strategy != "keep"}

    @property
    def harmless_parameters(self) -> frozenset[str]:
        kept = self.url_parameters.keys() - self.changed_parameters.keys()
        return frozenset(map(str.lower, [*kept, *(self.keep_url_parameters or ())]))

    @property
    def only_schema_paths(self) -> list[Field]:
        fields = []
        for name in self.only or ():
            with contextlib.suppress(ValueError):  # A path into other JSON may have any form.
                fields.append(Field.from_text(name))
        return [field for field in fields if not field.column]

    @property
    def salt_sizes(self) -> tuple[int, ...]:
        return (len(utf8(self.salt or "")),) * self._strategies().count("hash")

    def _strategies(self) -> list[str]:
        return [*self.detect.values(), *self.url_parameters.values(), *self.patterns.values()]

    def check(self) -> Iterable[ConfigError]:
        if not (self.detect or self.changed_parameters or self.patterns) and self.keep_url_parameters is None:
            yield ConfigError('scrub has nothing to look for; write, for example, detect = { email = "redact" }')
        for kind, strategy in self.detect.items():
            if kind not in KINDS:
                yield ConfigError(f"detect takes {', '.join(KINDS)}{did_you_mean(kind, KINDS)}", "detect", kind)
            elif strategy == "anonymize_ip" and kind != "ip":
                yield ConfigError('only ip can have the strategy "anonymize_ip"', "detect", kind)
        if self.salt is None and "hash" in self._strategies():
            yield ConfigError("a list of likely values reverses a hash without a salt; add salt = env.PII_SALT")
        if "" in [*self.url_parameters, *self.except_, *(self.only or ()), *(self.keep_url_parameters or ())]:
            yield ConfigError("a name in url_parameters, keep_url_parameters, only or except is empty")
        yield from self._check_only()
        yield from self._check_regions()

    def _check_only(self) -> Iterable[ConfigError]:
        if self.only == []:
            yield ConfigError("only needs at least one name; leave it out to search everything", "only")
        for name in self.only or ():
            if (column := BY_NAME.get(name.lower())) in JSON_COLUMNS:
                yield ConfigError(f'only takes entities such as "com.acme.user", and not all of {name}', "only")
            elif _FOREIGN_PATH.search(name):
                advice = 'write keys with dots between them, as in "users.email", with no index, version or wildcard'
                yield ConfigError(f'only cannot follow "{name}"; {advice}', "only")
            elif not column and "." not in name and (hint := did_you_mean(name, BY_NAME)):
                # A misspelt column would pass unmasked, but other JSON than an event may have any key.
                yield ConfigWarning(f'"{name}" is no column of an event{hint}', "only")

    def _check_regions(self) -> Iterable[ConfigError]:
        if "phone" in self.detect:
            from phonenumbers import SUPPORTED_REGIONS  # slow to import

            if not SUPPORTED_REGIONS.issuperset(self.phone_regions):
                yield ConfigError('expected two-letter country codes, such as "GB"', "phone_regions")
        elif self.phone_regions != list(USUAL_REGIONS):
            yield ConfigWarning("phone_regions has no effect unless detect has phone", "phone_regions")


def paths_named(names: Iterable[str]) -> frozenset[str]:
    """Returns each way in which a rewriter may spell these fields, in lower case."""
    return frozenset(path.casefold() for name in names for path in spellings_of(name))


def spellings_of(name: str) -> Iterator[str]:
    """Nothing says where the schema's name ends, so every place is tried."""
    yield name
    parts = name.split(".")
    if FLAT_KEY.fullmatch(parts[0]):
        parts[0] = flat_name_in(parts[0])
        yield ".".join(parts)
    for length in range(1 if "_" in parts[0] else 3, len(parts) + 1):
        *vendor, schema = parts[:length]
        joined, inside = "_".join(parts[:length]), parts[length:]
        yield ".".join(["_".join([*vendor, snake_case(schema)]), *inside])
        yield from (".".join([column.name, joined, "data", *inside]) for column in JSON_COLUMNS)
