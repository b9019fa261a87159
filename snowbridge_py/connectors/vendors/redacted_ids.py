"""Leaves out the redacted ids that `fields` or an event's own data put into a vendor's event.

A vendor takes all orders, products or devices with one id for the same. GA4 would count only one purchase.
"""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

from snowbridge_py.connectors.vendors.facts import Facts
from snowbridge_py.privacy.identities import is_id

Keys = tuple[str, ...]


def drop_redacted_ids(tree: dict[str, Any], event: Facts, with_rule: Collection[Keys], above: Keys = ()) -> bool:
    """Returns whether anything was removed. A text at a path in `with_rule` is left to that rule."""
    gone, has_changed = [], False
    for key, value in tree.items():
        kind = type(value)
        # GA4 wraps each user property in an object with the one key `value`.
        text = value.get("value") if kind is dict and len(value) == 1 else value
        if type(text) is str:
            if _is_name_of_ids(key) and event.holds_redaction(text) and (*above, key) not in with_rule:
                _note(event, (*above, key))
                gone.append(key)
        elif (kind is dict and drop_redacted_ids(value, event, with_rule, (*above, key))) or (
            kind is list and _drop_from_list(value, event, with_rule, (*above, key))
        ):
            has_changed = True
            if not value:
                gone.append(key)
    for key in gone:
        del tree[key]
    return has_changed or bool(gone)


def _drop_from_list(values: list[Any], event: Facts, with_rule: Collection[Keys], keys: Keys) -> bool:
    """Each element is judged as if it stood under the list's key alone."""
    holders = [{keys[-1]: one} for one in values]
    changes = [drop_redacted_ids(holder, event, with_rule, keys[:-1]) for holder in holders]
    values[:] = [one for holder in holders for one in holder.values()]
    return any(changes)


@lru_cache(maxsize=4096)
def _is_name_of_ids(key: str) -> bool:
    return is_id(key) or is_id(key.removesuffix("s"))


def _note(event: Facts, keys: Keys) -> None:
    is_plain = len(keys) == 1 or keys[-1] == "transaction_id"
    event.note(keys[-1] if is_plain else event.safe_name(*keys[:2]), "left_out")
