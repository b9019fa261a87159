"""The databases of `make chaos-databases`. One joins with a class here and a line in STORES.

Each has a `proxy` through which the daemons reach it, their `target` block, and a `write_marker`, which are bytes of
the request that stores a batch. `expected(event)` and `stored()` give rows in one form, which can be counted.
"""

from tests.chaos.proxy import Proxy
from tests.support.clickhouse import serve_clickhouse
from tests.support.databases import serve_database

_PLAIN = ("event_id", "user_id", "page_url", "txn_id")
# A value that tells each entity of the events from all others of its schema.
_MARKS = {"com_acme_cart_1": "size", "com_acme_user_1": "email", "com_acme_page_1": "section"}
_MARKS |= {"com_acme_checkout_1": "total"}


class PostgreSqlStore:
    write_marker = b"COMMIT\0"
    needs_a_buffer = False

    def __init__(self, folder, stack):
        self._server = stack.enter_context(serve_database("postgresql"))
        self._warehouse, self.proxy = self._server.new_warehouse(), stack.enter_context(Proxy(self._server.port))
        self.target = self._warehouse.target(url=f"{self._warehouse.url(self.proxy.port)}?sslmode=disable")

    def crash(self):
        self._server.stop()
        self._server.start()

    def expected(self, event):
        row = event.row
        yield "events", *(row[name] for name in _PLAIN)
        for table, mark in _MARKS.items():
            for data in [*row.get(f"contexts_{table}", []), *filter(None, [row.get(f"unstruct_event_{table}")])]:
                yield table, row["event_id"], data[mark], data.get("coupon_code")

    def stored(self):
        yield from (("events", *(row[name] for name in _PLAIN)) for row in self._warehouse.rows())
        for table, mark in _MARKS.items():
            yield from (
                (table, row["root_id"], row[mark], row.get("coupon_code")) for row in self._warehouse.rows(table)
            )


class ClickHouseStore:
    write_marker = b"INSERT%20INTO"
    needs_a_buffer = True
    expected = PostgreSqlStore.expected

    def __init__(self, folder, stack):
        self._server = stack.enter_context(serve_clickhouse())
        self.proxy, self.crash = stack.enter_context(Proxy(self._server.port)), self._server.crash
        self.target = self._server.config(url=f"http://{self.proxy.address}", max_insert_seconds=1)

    def stored(self):
        """It reads the view, as users do."""
        for row in self._server.rows():
            yield "events", *(row[name] for name in _PLAIN)
            for table, mark in _MARKS.items():
                for data in [*row.get(f"contexts_{table}", []), row.get(f"unstruct_event_{table}", {})]:
                    if data.get(mark) is not None:
                        yield table, row["event_id"], data[mark], data.get("coupon_code")


STORES = {"postgresql": PostgreSqlStore, "clickhouse": ClickHouseStore}
