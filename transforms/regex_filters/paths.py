"""Paths into an entity, such as `lines[0].sku`."""

import re
from dataclasses import dataclass
from typing import Any

_STEP = re.compile(r"\[([0-9]{1,9})\]|(\[[^\]]*\]|[^.\[]+)")


@dataclass(frozen=True)
class PropertyPath:
    steps: tuple[str | int, ...]

    @classmethod
    def from_text(cls, text: str) -> "PropertyPath":
        if text.count("[") != text.count("]"):
            raise ValueError("a [ or ] has no partner")
        return cls(tuple(int(index) if index else key for index, key in _STEP.findall(text)))

    def __str__(self) -> str:
        """Each key has a dot before it, so that the path can follow the entity's name."""
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.steps)

    @property
    def looks_like_jsonpath(self) -> bool:
        """Only the first key can be JSONPath's root. Further in, `$` is a key in JSON that was made from XML."""
        keys = [step for step in self.steps if isinstance(step, str)]
        return self.steps[:1] in [("$",), ("@",)] or any(key == "*" or key.startswith("[") for key in keys)

    def find(self, value: Any) -> list[Any]:
        """The value at the path, or nothing."""
        for step in self.steps:
            if isinstance(step, int):
                if not isinstance(value, list) or step >= len(value):
                    return []
            elif not isinstance(value, dict) or step not in value:
                return []
            value = value[step]
        return [value]
