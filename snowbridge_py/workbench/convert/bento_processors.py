"""Bento's `opensnowcat` processor as our step, and the results in which the two differ."""

import re

from snowbridge_py.workbench.convert.bento_fields import BentoFields
from snowbridge_py.workbench.convert.hcl_writing import HclBlock, HclExpression, HclText, HclValue, code_of, either

_STRATEGIES = ("hash", "redact", "anonymize_ip")
_BENTOS_GROUPS = {"anon_octets": 2, "anon_segments": 4}


def convert_processors(owner: BentoFields, transform: HclBlock) -> None:
    for processor in owner.groups("processors"):
        processor.as_comment(transform, "label")
        if found := processor.component(["opensnowcat"]):
            _opensnowcat(found[1], transform.add('use "opensnowcat"', found[1].line))


def _opensnowcat(fields: BentoFields, use: HclBlock) -> None:
    fields.copy("output_format", use)
    if fields.text("output_format").literal in ("enriched_json", None):
        fields.warn(
            "output_format",
            "enriched_json keys unstruct_event by the event's own schema, and Bento by that of its wrapper. No option "
            "changes that, so change what reads it.",
        )
    filters = fields.group("filters")
    block, masking = use.add("filters", filters.line), filters.group("transform")
    _drop_rules(filters.group("drop"), block)
    _masking(masking, block.add("transform", masking.line))

    metadata = fields.group("set_metadata")
    block = use.add_object("set_metadata", metadata.line)
    for name in metadata.names():
        metadata.copy(name, block, required=True)
    if metadata.names() and masking.has("fields"):
        metadata.warn(
            "",
            "set_metadata reads masked values, and Bento reads them before masking. For Bento's result, move it to an "
            "opensnowcat step of its own before this one, and set copies = false in this one.",
        )

    discovery = fields.group("schema_discovery")
    block = use.add("schema_discovery", discovery.line)
    if enabled := discovery.flag("enabled"):
        block.set("enabled", enabled, discovery.line_of("enabled"))
    for name in ("flush_interval", "endpoint", "template"):
        discovery.copy(name, block)


def _drop_rules(rules: BentoFields, filters: HclBlock) -> None:
    block = filters.add_object("drop", rules.line)
    for name, rule in rules.named_groups():
        block.add_object(name, rule.line).set("contains", list(rule.texts("contains")), rule.line_of("contains"))
        if "." in name:
            rule.warn(
                "",
                f"The rule on {name} may drop more events than in Bento, which looks only at a schema's first entity, "
                "in one letter case, and finds no schema that is spelt with dots. If it dropped nothing there, remove "
                "it for Bento's result.",
            )


def _masking(masking: BentoFields, block: HclBlock) -> None:
    shared_salt, rules = masking.text("salt"), masking.group("fields")
    if rules.names():
        block.set("salt", shared_salt, masking.line_of("salt"))
        rules.warn(
            "",
            "The copies of a masked value, such as a user's id in page_url, are masked too. For Bento's result, set "
            "copies = false in the step.",
        )
        rules.warn(
            "",
            "event_fingerprint is replaced, since masked values could be guessed from it. For Bento's result, set "
            "protect_fingerprint = false in the step.",
        )
    masking.copy("hash_algo", block)
    written = block.add_object("fields", rules.line)
    for name, rule in rules.named_groups():
        _masking_rule(name, rule, written.add_object(name, rule.line), shared_salt)
        if "." in name:
            rule.warn("", f"{name} is masked, where Bento lets it pass. For Bento's result, remove the rule.")


def _masking_rule(name: str, rule: BentoFields, block: HclBlock, shared_salt: HclText) -> None:
    strategy = rule.text("strategy", required=True)
    if strategy and strategy.literal not in (*_STRATEGIES, None):
        rule.refuse("strategy", f"must be one of {', '.join(_STRATEGIES)}; with any other, Bento masks nothing")
    block.set("strategy", strategy, rule.line_of("strategy"))
    rule.copy("hash_algo", block)
    if salt := rule.text("salt"):
        block.set("salt", _own_or_shared(salt, shared_salt), rule.line_of("salt"))
    elif strategy.literal == "hash" and not shared_salt:
        rule.warn("", f"As in Bento, {name} is hashed without a salt, so a list of likely values reverses it.")
    if strategy.literal in ("redact", None) and "redact_value" in rule.names():
        block.set("redact_value", rule.text("redact_value"), rule.line_of("redact_value"))
    if strategy.literal in ("anonymize_ip", None):
        _address_groups(name, rule, block)
    rule.skip("redact_value", *_BENTOS_GROUPS)


def _own_or_shared(own: HclText, shared: HclText) -> HclValue:
    """In Bento an empty salt yields to the shared one. Here it would win, and give a bare digest."""
    may_be_empty = all(isinstance(part, HclExpression) and part.default == "" for part in own.parts)
    return either(HclExpression(f'{code_of(own)} == ""'), shared, own) if may_be_empty else own


def _address_groups(name: str, rule: BentoFields, block: HclBlock) -> None:
    for option, bentos in _BENTOS_GROUPS.items():
        text = rule.text(option)
        number = int(text.with_defaults) if re.fullmatch("[0-9]{1,9}", text.literal or "") else None
        block.set(option, (text or None) if number is None else number, rule.line_of(option))
        if text and number != bentos:
            here = "0 leaves such addresses unmasked" if number == 0 else "the number counts"
            rule.warn(
                option,
                f"Bento ignores an integer in {option}, and uses {bentos}. Here {here}. For Bento's result, write "
                f"{option} = {bentos}.",
            )
    if not rule.has("anon_segments"):
        rule.warn(
            "",
            f"An IPv6 address in {name} loses 5 groups, and in Bento 4. For Bento's result, add anon_segments = 4.",
        )
    rule.warn(
        "",
        f"An IPv6 address in {name} is expanded before it is masked, and text that is no address becomes x.x.x.x, "
        "where Bento lets it pass. No option changes that.",
    )
