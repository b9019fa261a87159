"""Numbered events, each with the row that a reader of the lake must find. The released lakes hold such events."""

from dataclasses import dataclass

from tests.support.events import columns_of, entity, line
from tests.support.payloads import put_schema

CART, USER, PAGE = (f"contexts_com_acme_{name}_1" for name in ("cart", "user", "page"))
CHECKOUT = "unstruct_event_com_acme_checkout_1"

_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}


def _closed(*required, **properties):
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def put_schemas(folder):
    def cart(item, **more):
        return _closed("size", size=_INTEGER, items={"type": "array", "items": item}, **more)

    put_schema(folder, "com.acme/cart", cart(_closed("sku", sku=_TEXT)))
    put_schema(folder, "com.acme/cart", cart(_closed("sku", sku=_TEXT, count=_INTEGER), couponCode=_TEXT), "1-0-1")
    put_schema(folder, "com.acme/user", {"type": "object", "properties": {"email": _TEXT, "home": _closed(city=_TEXT)}})
    put_schema(folder, "com.acme/page", _closed(section=_TEXT))
    put_schema(folder, "com.acme/checkout", _closed(total={"type": "number"}, paidAt=_TEXT | {"format": "date-time"}))


@dataclass
class Event:
    line: bytes
    row: dict

    def with_columns(self, **columns):
        """The caller brings the row up to date."""
        return Event(line(**columns_of(self.line) | columns), self.row)


def event(number, *kinds):
    """`kinds` are its entities: "cart" or the later "cart with coupon", "user", "page" and "checkout"."""
    time = f"2026-01-02 03:04:05.{number % 1000:03}"
    texts = {
        "event_id": f"00000000-0000-4000-8000-{number:012}",
        "event_name": "checkout" if "checkout" in kinds else ("page_view", "page_ping", "")[number % 3],
        "user_id": f"üser-{number}",
        "page_url": f"https://shop.example/{number}",
        "v_collector": "c",
        "v_etl": "e",
    }
    columns = texts | {"collector_tstamp": time, "txn_id": str(number), "tr_total": "29.99", "br_cookies": "1"}
    row = {name: text for name, text in texts.items() if text}
    row |= {"collector_tstamp": f"{time}000", "txn_id": number, "tr_total": 29.99, "br_cookies": True}

    def add_context(name, data, stored=None, version="1-0-0"):
        columns.setdefault("contexts", []).append(entity(f"com.acme/{name}", data, version))
        row[f"contexts_com_acme_{name}_1"] = [{"_schema_version": version} | (stored or data)]

    if "cart" in kinds:
        add_context("cart", {"size": number, "items": [{"sku": "a"}, {"sku": f"b{number}"}]})
    if "cart with coupon" in kinds:
        cart = {"size": number, "items": [{"sku": "a", "count": 2}]}
        add_context("cart", cart | {"couponCode": f"c{number}"}, cart | {"coupon_code": f"c{number}"}, "1-0-1")
    if "user" in kinds:
        add_context("user", {"email": f"{number}@example.com", "home": {"city": "Zürich"}})
    if "page" in kinds:
        add_context("page", {"section": f"s{number}"})
    if "checkout" in kinds:
        columns["unstruct_event"] = entity(
            "com.acme/checkout", {"total": number + 0.5, "paidAt": "2026-01-02T03:00:00Z"}
        )
        row[CHECKOUT] = {"total": number + 0.5, "paid_at": "2026-01-02 03:00:00.000000"}
    return Event(line(**columns), row)


def events(numbers, *kinds):
    return [event(number, *kinds) for number in numbers]


def lines_of(some):
    return b"".join(one.line + b"\n" for one in some)


def rows_of(some):
    return sorted((one.row for one in some), key=lambda row: row["event_id"])


def without(rows, *columns):
    return [{name: value for name, value in row.items() if name not in columns} for row in rows]
