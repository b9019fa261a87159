import decimal
import math
from datetime import UTC, datetime
from decimal import ROUND_HALF_EVEN, Decimal
from typing import Literal
from urllib.parse import urlencode

import iso4217
import msgspec

from snowbridge_py.snowplow.enrichment_file import EnrichmentFile

from ..draft import Draft
from ..lookups.asking import Key, KeyFailedError, Lookups, Policy
from ..lookups.http import JsonClient
from .base import Context, Enrichment, Parameters

_IDENTIFIER = "currency-conversion"
_CURRENCY_OF = {
    "tr_total": "tr_currency",
    "tr_tax": "tr_currency",
    "tr_shipping": "tr_currency",
    "ti_price": "ti_currency",
}
_DECIMALS = {currency.code: currency.exponent for currency in iso4217.Currency}
_FIRST_DAY = "1999-01-01"
_TIMEOUT_SECONDS = 10
# An amount has at most 1000 digits.
_EXACT = decimal.Context(prec=2500, rounding=ROUND_HALF_EVEN)

_Rates = dict[str, Decimal]


class _CurrencyConversionParameters(Parameters):
    api_key: str
    base_currency: str
    account_type: Literal["DEVELOPER", "ENTERPRISE", "UNLIMITED"]
    rate_at: Literal["EOD_PRIOR"]


class _RatesAnswer(msgspec.Struct):
    rates: dict[str, Decimal | None]


def _is_plausible(rate: Decimal) -> bool:
    return rate.is_finite() and rate > 0 and abs(rate.adjusted()) < 50


class CurrencyConversion(Enrichment):
    def __init__(self, file: EnrichmentFile, context: Context) -> None:
        super().__init__(file, context)
        given = self.parameters(_CurrencyConversionParameters)
        if given.base_currency not in _DECIMALS:
            raise ValueError(f"{file}: baseCurrency is not an ISO 4217 code in capitals, such as EUR")
        self._base, self._unit = given.base_currency, Decimal(1).scaleb(-(_DECIMALS[given.base_currency] or 0))
        base = {} if given.account_type == "DEVELOPER" else {"base": self._base}
        self._query = urlencode({"app_id": given.api_key, **base})
        self._client = JsonClient(_TIMEOUT_SECONDS, {})
        policy = Policy(_IDENTIFIER, most_at_once=4, cache_size=1000, ttl_seconds=math.inf)
        self._lookups = Lookups(self._ask, policy, made_up=lambda _: (_FIRST_DAY,))

    async def _ask(self, key: Key) -> _Rates:
        url = f"{self.context.options.exchange_rates_url.full.rstrip('/')}/historical/{key[0]}.json?{self._query}"
        answer = msgspec.json.encode(await self._client.ask("GET", url))
        try:
            rates = msgspec.json.decode(answer, type=_RatesAnswer).rates
        except msgspec.DecodeError:
            raise KeyFailedError("the answer has no rates") from None
        usable = {code: rate for code, rate in rates.items() if rate and _is_plausible(rate)}
        if self._base not in usable:  # Such an answer would otherwise stay in the cache for good.
            raise KeyFailedError("the answer has no rate for the base currency")
        return usable

    def enrich_all(self, events: list[Draft]) -> None:
        selling = []
        for event in events:
            event["base_currency"] = self._base
            if amounts := [amount for amount, currency in _CURRENCY_OF.items() if event[amount] and event[currency]]:
                selling.append((event, amounts, (event["collector_tstamp"][:10],)))
        today = datetime.now(UTC).date().isoformat()
        rates = self._lookups.results(
            day
            for event, amounts, day in selling
            if _FIRST_DAY <= day[0] <= today and any(self._needs_rates(event[_CURRENCY_OF[one]]) for one in amounts)
        )
        for event, amounts, day in selling:
            found = rates.get(day, KeyFailedError("there are no rates for a day before 1999, or in the future"))
            converted = {f"{amount}_base": self._convert(event, amount, found) for amount in amounts}
            if all(converted.values()):
                for column, text in converted.items():
                    event[column] = text

    def _needs_rates(self, code: str) -> bool:
        return code in _DECIMALS and code != self._base

    def _convert(self, event: Draft, amount: str, rates: _Rates | KeyFailedError) -> str:
        """Returns the empty text after failing the event."""
        code, rate = event[field := _CURRENCY_OF[amount]], Decimal(1)
        if code not in _DECIMALS:
            message = {"field": field, "value": code, "expectation": "an ISO 4217 currency code in capitals"}
            event.fail(message, {"schemaKey": self.file.schema, "identifier": _IDENTIFIER})
            return ""
        if code != self._base:
            if isinstance(rates, KeyFailedError) or code not in rates:
                cause = str(rates) if isinstance(rates, KeyFailedError) else f"no rate for {field}"
                self.fail(event, _IDENTIFIER, cause)
                return ""
            rate = _EXACT.divide(rates[self._base], rates[code])
        return f"{_EXACT.plus(_EXACT.quantize(_EXACT.multiply(Decimal(event[amount]), rate), self._unit)):f}"
