import re
from collections.abc import Iterable
from typing import Literal

from snowbridge_py.compat.patterns import Regex
from snowbridge_py.plugin import ConfigError, Settings, option
from snowbridge_py.snowplow.columns import Column
from snowbridge_py.snowplow.schemas import FLAT_KEY

from .paths import PropertyPath


class FilterSettings(Settings):
    regex: Regex = option("RE2; found anywhere in any value. With no value, the empty string is tested.")
    filter_action: Literal["keep", "drop"] = option("What happens to events that match.")
    optional: bool = option("The field is yet to come, so it need not be in the sample of `try`.", default=False)


class ColumnFilterSettings(FilterSettings):
    atomic_field: Column = option("The column.")


class EntityFilterSettings(FilterSettings):
    custom_field_path: PropertyPath = option(
        "A path in the entity's data, such as `lines[0].sku`; empty for all of it."
    )

    def check(self) -> Iterable[ConfigError]:
        if self.custom_field_path.looks_like_jsonpath:
            advice = "with no $, quotes, wildcards or negative indexes, like optOut or lines[0].sku"
            yield _finds_nothing("custom_field_path", f"it is not JSONPath, so write it {advice}")


class ContextFilterSettings(EntityFilterSettings):
    context_full_name: str = option("The entity's flattened key, such as `contexts_com_shop_basket_1`.")

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not re.fullmatch(r"contexts_[a-z0-9_-]+_[1-9][0-9]*", self.context_full_name):
            yield _finds_nothing("context_full_name", "write it like contexts_com_shop_basket_1")


class UnstructEventFilterSettings(EntityFilterSettings):
    unstruct_event_name: str = option("Only events with this `event_name` have a value.")
    unstruct_event_version_regex: Regex = option("And only those whose `event_version` matches.", default=Regex(".*"))

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        name = self.unstruct_event_name
        if not name or "/" in name or "." in name or FLAT_KEY.fullmatch(name):
            yield _finds_nothing("unstruct_event_name", "write only the name of the schema, like add_to_cart")


def _finds_nothing(name: str, advice: str) -> ConfigError:
    """A warning is not enough, because a filter that drops people who have opted out would pass them all."""
    return ConfigError(f"{name} can never find anything; {advice}", name)
