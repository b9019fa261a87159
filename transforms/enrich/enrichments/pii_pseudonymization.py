import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import chain, islice, product, starmap, takewhile
from operator import getitem
from typing import Any, Literal

from jsonpath.segments import JSONPathChildSegment
from jsonpath.selectors import NameSelector

from snowbridge_py.compat.hocon import convert
from snowbridge_py.plugin import Field, MaskedField, Rewriting, Rule
from snowbridge_py.privacy.fingerprints import Fingerprints
from snowbridge_py.snowplow.enrichment_file import EnrichmentFile
from snowbridge_py.snowplow.entities import Entity, decode_exactly, make_entity
from snowbridge_py.snowplow.event import Masked
from snowbridge_py.snowplow.iglu.catalog import Catalog
from snowbridge_py.snowplow.iglu.path_checks import Doubt, doubt_about_paths
from snowbridge_py.snowplow.iglu.paths import Shape
from snowbridge_py.snowplow.schemas import Criterion

from ..draft import Draft
from .base import Context, Enrichment, Parameters
from .json_paths import EntityPath, JsonPath, Keys

_Column = Literal[
    "user_id", "user_ipaddress", "user_fingerprint", "domain_userid", "network_userid", "domain_sessionid",
    "refr_domain_userid", "ip_organization", "ip_domain", "tr_orderid", "ti_orderid", "mkt_term", "mkt_content",
    "mkt_clickid", "se_category", "se_action", "se_label", "se_property",
]  # fmt: skip
_ALSO_IN_THE_URL = ("mkt_term", "mkt_content", "mkt_clickid", "refr_domain_userid")
_MOST_PATHS = 100
_BEFORE_SALTS = "1-0-0"


class _PiiColumn(Parameters):
    field: _Column


class _Item(Parameters):
    pojo: _PiiColumn | None = None
    json: EntityPath | None = None
    optional: bool = False


class _Pseudonymize(Parameters):
    hash_function: Literal["MD5", "SHA-1", "SHA-256", "SHA-384", "SHA-512"]
    salt: str | None = None


class _Strategy(Parameters):
    pseudonymize: _Pseudonymize


class _PiiPseudonymizationParameters(Parameters):
    pii: list[_Item]
    strategy: _Strategy


class _PathRule:
    def __init__(self, given: EntityPath, is_optional: bool, file: EnrichmentFile) -> None:
        self._given, self.column, self.is_optional = given, given.field, is_optional
        self.label = f"hash {given.field} {given.schema_criterion} {given.json_path}"
        self.criterion = Criterion.from_text(given.schema_criterion).pattern
        self.path = JsonPath(given.json_path, file)
        self._vendor_and_name = given.schema_criterion.removeprefix("iglu:").split("/")[:2]

    def doubts(self, catalog: Catalog) -> Iterator[Doubt]:
        """The path's keys are checked as far as the path names them one by one."""
        name = "/".join(self._vendor_and_name)
        name = next((listed for listed in catalog.listed if listed.lower() == name.lower()), name)
        if any(doubt.is_certain for doubt in self._doubts_in(name, catalog)):
            catalog.search_past_gaps([name])
        return self._doubts_in(name, catalog)

    def _doubts_in(self, name: str, catalog: Catalog) -> Iterator[Doubt]:
        shapes = [Shape(schema) for uri, schema in catalog.versions(name).items() if self.criterion.fullmatch(uri)]
        for keys in self._named_keys():
            written = f"{'.'.join(('$', *keys))} in {self._given.schema_criterion}"
            if doubt := doubt_about_paths(written, dict.fromkeys(shapes, ("$", ".".join(keys))), catalog):
                yield doubt

    def fields(self) -> Iterator[tuple[Field, set[str]]]:
        """Each comes with what makes the rule narrower than that field, such as a version or a key's letter case."""
        name, _, version = self._given.schema_criterion.rpartition("/")
        limits = {
            self.column,
            name,
            *(f"version {at} {part}" for at, part in enumerate(version.split("-")) if part != "*"),
        }
        segments = getattr(self.path.compiled, "segments", None)
        if segments is None or not all(map(_keys_in, segments)):
            limits.add(self._given.json_path)
        for keys in self._named_keys():
            path = ".".join([*self._vendor_and_name, *keys])
            yield Field(path, None, path.casefold()), limits | {f"key {at} {key}" for at, key in enumerate(keys)}

    def name_at(self, keys: Keys) -> str:
        return ".".join([*self._vendor_and_name, *(key for key in keys if isinstance(key, str))])

    def _named_keys(self) -> Iterator[tuple[str, ...]]:
        keys_by_segment = map(_keys_in, getattr(self.path.compiled, "segments", ()))
        return islice(product(*takewhile(bool, keys_by_segment)), _MOST_PATHS)


def _keys_in(segment: Any) -> list[str]:
    keys = [selector.name for selector in segment.selectors if isinstance(selector, NameSelector)]
    return keys if len(keys) == len(segment.selectors) and isinstance(segment, JSONPathChildSegment) else []


class PiiPseudonymization(Enrichment):
    lists_masks = True

    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_PiiPseudonymizationParameters)
        if any(bool(item.pojo) == bool(item.json) for item in given.pii):
            raise ValueError(f'{file}: each item of pii needs one of "pojo" and "json"')
        self._anonymous_only = convert(file.data.get("anonymousOnly", False), bool, f"{file}, anonymousOnly")
        if given.strategy.pseudonymize.salt is None and file.version != _BEFORE_SALTS:
            raise ValueError(f"{file}: pseudonymize needs a salt")
        self._salt = given.strategy.pseudonymize.salt or ""
        self.salt_sizes = (len(self._salt.encode()),)
        self._digest = getattr(hashlib, given.strategy.pseudonymize.hash_function.replace("-", "").lower())
        self._digest_of = self._with_salt(self._salt)
        self._columns = [item.pojo.field for item in given.pii if item.pojo]
        self._rules = [_PathRule(item.json, item.optional, file) for item in given.pii if item.json]
        # The step's input is a request, so `try` cannot read a rule's field from it.
        self.rules = [Rule(f"hash {item.pojo.field}", None, True, item.optional) for item in given.pii if item.pojo]
        self.rules += [Rule(rule.label, None, True, rule.is_optional) for rule in self._rules]
        copies, limits = context.options.copies, frozenset(["anonymous events"] if self._anonymous_only else [])
        self.masks = [MaskedField(Field.from_text(column), "hash", copies, limits) for column in self._columns]
        for rule in self._rules:
            self.masks += [MaskedField(field, "hash", copies, limits | own) for field, own in rule.fields()]
        self.rewritings = [Rewriting(one.field, self._digest_of, not one.limits, self._with_salt) for one in self.masks]
        self.masks += context.options.fingerprint_masks
        self._fingerprints = Fingerprints(self._salt) if context.options.protect_fingerprint else None
        if not context.options.copies:
            for column in set(self._columns).intersection(_ALSO_IN_THE_URL):
                context.warnings.add(f"{column} is hashed, but its original stays in page_url and page_urlquery")

    def doubts_about_paths(self, catalog: Catalog) -> Iterator[Doubt]:
        for doubt in (doubt for rule in self._rules if not rule.is_optional for doubt in rule.doubts(catalog)):
            advice = 'the item of a field that is yet to come takes "optional": true'
            yield doubt._replace(text=f"{self.file}: {doubt.text} ({advice})")

    def enrich(self, event: Draft) -> None:
        if self._anonymous_only and not event.request.is_anonymous:
            return
        event.fingerprints = self._fingerprints
        for column in self._columns:
            if event[column]:
                event[column] = self._hash(event[column], event, column)
                self.context.counters[f"hash {column}"] += 1
        numbers: dict[tuple[str, int], list[Keys]] = {}
        for rule in self._rules:
            entities = event.entities[rule.column]
            # A schema that was superseded is still the one that the rule names.
            successors = {new for old, new in event.renamed if rule.criterion.fullmatch(old)}
            for at, entity in enumerate(entities):
                if rule.criterion.fullmatch(entity.schema) or entity.schema in successors:
                    entities[at] = self._hashed(entity, rule, event, numbers.setdefault((rule.column, at), []))
                    if entity.identity() in (trusted := event.trusted.get(rule.column, set())):
                        trusted.add(entities[at].identity())
        # A digest would not fit a number's type, so it becomes null.
        for (name, at), places in numbers.items():
            if places:
                entity = event.entities[name][at]
                event.data_after_validation[bytes(entity.data)] = _with_values(entity, dict.fromkeys(places)).data

    def _with_salt(self, salt: str) -> Callable[[str], str]:
        return lambda text: str(self._digest((text + salt).encode()).hexdigest())

    def _hash(self, text: str, event: Draft, field_name: str) -> str:
        digest = self._digest_of(text)
        event.masked.append(Masked(text, digest, field_name))
        return digest

    def _hashed(self, entity: Entity, rule: _PathRule, event: Draft, numbers: list[Keys]) -> Entity:
        """Adds the places of the matched numbers to `numbers`."""
        found = dict(chain.from_iterable(starmap(_identifiers, rule.path.find(entity.data))))
        if not found:
            return entity
        self.context.counters[rule.label] += 1
        # A number is hashed too, so that its copies are replaced.
        digests = {keys: self._hash(str(value), event, rule.name_at(keys)) for keys, value in found.items()}
        numbers += [keys for keys, value in found.items() if not isinstance(value, str)]
        return _with_values(entity, {keys: digests[keys] for keys, value in found.items() if isinstance(value, str)})


def _identifiers(keys: Keys, value: Any) -> Iterator[tuple[Keys, str | float]]:
    """The strings and numbers in a value, with their places."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _identifiers((*keys, key), item)
    elif not isinstance(value, bool | None):
        yield keys, value


def _with_values(entity: Entity, values: Mapping[Keys, str | None]) -> Entity:
    root = [decode_exactly(entity.data)]  # The entity's other numbers keep their digits.
    for keys, value in values.items():
        *steps, last = (0, *keys)
        reduce(getitem, steps, root)[last] = value
    return make_entity(entity.schema, root[0])
