import re
from collections.abc import Iterable
from typing import Literal

from snowbridge_py.compat.patterns import Regex
from snowbridge_py.plugin import ConfigError, ConfigWarning, Settings, option
from snowbridge_py.snowplow.columns import Column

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
            text = "custom_field_path is not JSONPath and will find nothing; write it like lines[0].sku"
            yield ConfigWarning(text, "custom_field_path")


class ContextFilterSettings(EntityFilterSettings):
    context_full_name: str = option("The entity's flattened key, such as `contexts_com_shop_basket_1`.")

    def check(self) -> Iterable[ConfigError]:
        yield from super().check()
        if not re.fullmatch(r"contexts_[a-z0-9_-]+_[0-9]+", self.context_full_name):
            text = "context_full_name will find nothing; write it like contexts_com_shop_basket_1"
            yield ConfigWarning(text, "context_full_name")


class UnstructEventFilterSettings(EntityFilterSettings):
    unstruct_event_name: str = option("Only events with this `event_name` have a value.")
    unstruct_event_version_regex: Regex = option("And only those whose `event_version` matches.", default=Regex(".*"))
