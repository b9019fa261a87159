from tests.support.enrichments import put_currency, run_enrich
from tests.support.payloads import post

CONVERTED = ("tr_total_base", "tr_tax_base", "tr_shipping_base", "ti_price_base")


def test_conversions(daemon, folder, receiver):
    put_currency(folder)
    receiver.answer_in_turn(503, 503, then=(200, b'{"rates": {"USD": 1, "JPY": 150}}'))
    items = [
        {"tr_cu": "JPY", "tr_tt": "100000", "tr_tx": "0", "ti_cu": "USD", "ti_pr": "5"},
        {"tr_tt": "5"},
        {"ti_cu": "x"},
    ]
    done = run_enrich(daemon, post(*items), exchange_rates_url=f"{receiver.url}/api")
    assert [[event.get(name) for name in CONVERTED] for event in done.events] == [
        ["666.67", "0.00", None, "5.00"],
        *[[None] * 4] * 2,
    ]
    assert {event["base_currency"] for event in done.events} == {"USD"}
    assert (receiver.requests[-1].path, "s3cret" in done.stderr) == (
        "/api/historical/2026-01-02.json?app_id=s3cret",
        False,
    )


def test_a_weak_currency_and_answers_that_lack_rates(daemon, folder, receiver):
    put_currency(folder, "EUR")
    rates = b'{"rates": {"EUR": 0.9, "IRR": 4200000, "VEF": null}}'
    receiver.answer = lambda request: (200, rates if "2026" in request.path else b'{"rates": {}}')
    order = {"tr_cu": "IRR", "tr_tt": "420000000"}
    done = run_enrich(daemon, post(order), post(order, timestamp=10**12), exchange_rates_url=receiver.url)
    assert [event["tr_total_base"] for event in done.events] == ["90.00"]
    assert done.rows[0][0]["message"] == {"error": "the answer has no rate for the base currency"}


def test_another_base_and_errors(daemon, folder, receiver):
    put_currency(folder, "EUR", "ENTERPRISE")
    rates = (200, b'{"rates": {"EUR": 0.9, "GBP": 0.75}}')
    receiver.answer = lambda request: rates if "2026" in request.path else (401, b'{"message": "s3cret"}')
    pounds = {"tr_cu": "GBP", "tr_tt": "100"}
    others = [{"tr_cu": "eur", "tr_tt": "5", "tr_sh": "1"}, pounds | {"ti_cu": "CHF", "ti_pr": "1"}]
    days = [post(pounds, timestamp=time) for time in (0, 10**13, 10**12)]
    done = run_enrich(daemon, post(pounds, *others), *days, exchange_rates_url=receiver.url)
    assert [event["tr_total_base"] for event in done.events] == ["120.00"]
    wrong_code = {"field": "tr_currency", "value": "eur", "expectation": "an ISO 4217 currency code in capitals"}
    no_day = [{"error": "there are no rates for a day before 1999, or in the future"}]
    assert [[one["message"] for one in row] for row in done.rows] == [
        *([wrong_code] * 2, [{"error": "no rate for ti_currency"}]),
        *(no_day, no_day, [{"error": "status 401"}]),
    ]
    assert done.failures[1]["data"]["payload"]["enriched"]["tr_total_base"] is None
    assert all(request.path.endswith("&base=EUR") for request in receiver.requests)
