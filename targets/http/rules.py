"""The `response_rules` block."""

from collections.abc import Iterable
from typing import Literal

from snowbridge_py.plugin import ConfigError, ConfigWarning, Settings, option


class Items:
    """A jq program. libjq is loaded only for a config that has one."""

    def __init__(self, text: str) -> None:
        from .items import ItemsProgram

        self.program = ItemsProgram(text)

    @classmethod
    def from_text(cls, text: str) -> "Items | None":
        return cls(text) if text.strip() else None


class ResponseRule(Settings):
    type: Literal["invalid", "throttle", "setup", "fatal"] = option("What a match means.")
    http_codes: list[int] = option("Statuses that match; 0 stands for no response.", factory=list)
    body: str = option("A text that the response must hold too.", default="")
    items: Items | None = option(
        "A jq program over the response. It gives the indexes, from 0, of the messages that the rule is for.",
        default=None,
        secret=True,
    )
    others: Literal["delivered", "retry"] | None = option(
        "What becomes of the messages that `items` does not name.", default=None
    )
    halve: bool | None = option(
        "With `false`, a request is not halved to find the invalid message. A 2xx status or 0 never is.", default=None
    )

    def check(self) -> Iterable[ConfigError]:
        has_success = any(200 <= code < 300 for code in self.http_codes)
        if has_success and not (self.body or self.items):
            yield ConfigError("a rule for a 2xx status needs a body or items, or nothing could succeed", "http_codes")
        if not self.http_codes:
            yield ConfigWarning("a rule without http_codes matches nothing")
        if self.items and not self.others:
            yield ConfigError(
                'items needs others: "delivered" if the receiver stored the other messages, or else "retry"',
                "items",
            )
        if self.others and not self.items:
            yield ConfigError("others needs items, which names the messages that the rule is for", "others")
        if self.items and 0 in self.http_codes:
            yield ConfigError("items reads a response, and status 0 stands for none", "http_codes")
        if self.halve and (has_success or 0 in self.http_codes or self.type != "invalid"):
            yield ConfigError("only an invalid rule halves, and never for a 2xx status or 0; remove halve", "halve")

    def may_halve(self, status: int) -> bool:
        """After a 2xx or no response, the receiver may have stored messages, which the halves would repeat."""
        return self.halve is not False and status >= 300


class ResponseRules(Settings):
    rule: list[ResponseRule] = option("Tried in file order; the first match decides.", factory=list)
