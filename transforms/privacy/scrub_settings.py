from collections.abc import Iterable, Iterator
from typing import Literal

from snowbridge_py.compat.patterns import Regex
from snowbridge_py.plugin import ConfigError, ConfigWarning, Settings, option
from snowbridge_py.privacy.forms import LABELS, USUAL_REGIONS
from snowbridge_py.snowplow.columns import JSON_COLUMNS
from snowbridge_py.snowplow.schemas import snake_case
from snowbridge_py.support.spelling import did_you_mean


class ScrubSettings(Settings):
    salt: str | None = option(
        "Appended to each value before hashing.", default=None, secret=True, refuse_unset_env=True
    )
    detect: dict[str, Literal["hash", "redact", "anonymize_ip"]] = option(
        "What to do with each of `email`, `ip`, `card` and `phone`.", factory=dict
    )
    url_parameters: dict[str, Literal["hash", "redact", "remove"]] = option(
        "What to do with the URL parameters of these names, in any letter case.", factory=dict
    )
    patterns: dict[Regex, Literal["hash", "redact"]] = option(
        "What to do with matches of these RE2 patterns.", factory=dict
    )
    except_: list[str] = option("Columns, schema paths or dotted paths into JSON to leave alone.", factory=list)
    phone_regions: list[str] = option(
        'Countries whose phone numbers are found without a country code too. Default: `["US"]`.',
        factory=lambda: list(USUAL_REGIONS),
    )

    def check(self) -> Iterable[ConfigError]:
        if not (self.detect or self.url_parameters or self.patterns):
            yield ConfigError('scrub has nothing to look for; write, for example, detect = { email = "redact" }')
        for kind, strategy in self.detect.items():
            if kind not in LABELS:
                yield ConfigError(f"detect takes {', '.join(LABELS)}{did_you_mean(kind, LABELS)}", "detect", kind)
            elif strategy == "anonymize_ip" and kind != "ip":
                yield ConfigError('only ip can have the strategy "anonymize_ip"', "detect", kind)
        strategies = [*self.detect.values(), *self.url_parameters.values(), *self.patterns.values()]
        if self.salt is None and "hash" in strategies:
            yield ConfigError("a list of likely values reverses a hash without a salt; add salt = env.PII_SALT")
        if "" in [*self.url_parameters, *self.except_]:
            yield ConfigError("a name in url_parameters or except is empty")
        yield from self._check_regions()

    def spared_paths(self) -> frozenset[str]:
        return frozenset(path.casefold() for name in self.except_ for path in _spellings(name))

    def _check_regions(self) -> Iterable[ConfigError]:
        if "phone" in self.detect:
            from phonenumbers import SUPPORTED_REGIONS  # slow to import

            if not SUPPORTED_REGIONS.issuperset(self.phone_regions):
                yield ConfigError('expected two-letter country codes, such as "GB"', "phone_regions")
        elif self.phone_regions != list(USUAL_REGIONS):
            yield ConfigWarning("phone_regions has no effect unless detect has phone", "phone_regions")


def _spellings(name: str) -> Iterator[str]:
    """Nothing says where the schema's name ends, so every place is tried."""
    yield name
    parts = name.split(".")
    for length in range(1 if "_" in parts[0] else 3, len(parts) + 1):
        *vendor, schema = parts[:length]
        joined, inside = "_".join(parts[:length]), parts[length:]
        yield ".".join(["_".join([*vendor, snake_case(schema)]), *inside])
        yield from (".".join([column.name, joined, "data", *inside]) for column in JSON_COLUMNS)
