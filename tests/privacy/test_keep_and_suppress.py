import asyncio
import hashlib
import os
from itertools import count
from unittest.mock import Mock

import pytest

from snowbridge_py.transforms.privacy import suppress as suppress_module
from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, hcl, read_lines, route, step, wait_until
from tests.support.events import columns_of, entities_of, entity, line

ANN, BOB = line(user_id="änn"), line(user_id="bob")
FILTER_FILE = block("filter_target", "file", hcl(path="filtered"))


def suppress(**options):
    return step("suppress", **{"fields": ["user_id"], "list": "erased.csv"} | options)


def test_keep(daemon):
    user = {"plan": "free", "email": "e", "homes": [{"city": "Oslo", "street": "s"}, "text"]}
    contexts = [entity("com.acme/user", user), entity("com.acme/new", {"a": 1}), entity("com.acme/cart", {"n": 1.5})]
    event = line(app_id="shop", user_id="cust-1", contexts=contexts, unstruct_event=entity("com.acme/new", {}))
    steps = step("spEnrichedSetPk", atomic_field="user_id")
    steps += step("keep", fields=["app_id", "com.acme.cart", "com.acme.user.plan", "com.acme.user.homes.city"])
    kept = [entity("com.acme/user", {"plan": "free", "homes": [{"city": "Oslo"}, None]}), contexts[2]]
    head, _, data = daemon.run(chain(steps), event).lines[0].partition(b"Data:")
    assert (list(columns_of(data)), entities_of(data), b"cust-1" in head) == (["app_id", "contexts"], kept, False)


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("\ufeff änn \r\n\r\nother", ""),
        (hashlib.sha256("änn".encode()).hexdigest().upper(), ""),
        ('\ufeffWhy;User ID\r\n"a;\r\nb";"änn"\r\n;\r\n', "user id"),
        ("a\u0308nn", ""),
        ("sep=,\rid,why\ränn,x", "id"),
    ],
)
def test_suppressed_events_go_nowhere(daemon, text, column):
    (daemon.folder / "erased.csv").write_text(text)
    done = daemon.transform(suppress(column=column), [ANN, BOB], FILTER_FILE)
    assert (done.lines, done.totals["filtered"], read_lines(daemon.folder / "filtered")) == ([BOB], 1, [])


def test_not_even_when_the_other_routes_filter_them(daemon):
    (daemon.folder / "erased.csv").write_text("änn")
    nobody = step("spEnrichedFilter", atomic_field="user_id", regex="x", filter_action="keep")
    routes = route("a", block("target", "file", hcl(path="a")), suppress()) + route(
        "b", block("target", "file", hcl(path="b")), nobody
    )
    done = daemon.run(routes + FILTER_FILE, ANN + b"\n" + BOB)
    assert (done.status, read_lines(daemon.folder / "a"), read_lines(daemon.folder / "filtered")) == (0, [BOB], [])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "has no bytes"),
        (b"a,b\n", "has several columns"),
        ("änn".encode("utf-16"), "not UTF-8"),
        (b"1e+15", "rounded the number"),
        (b"8.84213E+11", "rounded the number in line 1"),
        (b'"a\nb', "unexpected end of data"),
    ],
)
def test_a_list_that_is_unclear_stops_the_start(daemon, data, cause):
    (daemon.folder / "erased.csv").write_bytes(data)
    assert cause in daemon.run(chain(suppress()), ANN).cause


def test_a_changed_list_is_taken_up_and_a_lost_one_is_not(daemon):
    (path := daemon.folder / "erased.csv").write_text("\n")
    process = daemon.start(chain(suppress()) + DATA_ONLY + "engine { max_in_flight_messages = 100 }")

    def only_bob_passes():
        before = len(read_lines(process.out))
        process.stdin.write(ANN + b"\n" + BOB + b"\n")
        process.stdin.flush()
        wait_until(lambda: BOB in read_lines(process.out)[before:])
        return ANN not in read_lines(process.out)[before:]

    assert not only_bob_passes()
    path.write_text("änn")
    wait_until(only_bob_passes)
    path.unlink()
    seen = []
    wait_until(lambda: seen.append(only_bob_passes()) or "was not renewed" in process.log())
    assert all(seen)


def masking(name):
    return step("opensnowcat", filters={"transform": {"fields": {name: {"strategy": "redact"}}}})


@pytest.mark.parametrize(
    ("earlier", "is_refused"),
    [
        (masking("com.acme.user"), True),
        (masking("com_acme_user.EMAIL"), True),
        (masking("com.acme.user.email"), True),
        (masking("com.acme.user.email_hint"), False),
        (masking("user_id"), False),
        (step("keep", fields=["app_id"]), True),
        (step("scrub", detect={"email": "redact"}), True),
    ],
)
def test_it_is_refused_where_it_could_never_match(daemon, earlier, is_refused):
    (daemon.folder / "erased.csv").write_text("ann@example.com")
    event = line(user_id="ann@example.com", contexts=[entity("com.acme/user", {"email": "ann@example.com"})])
    steps = earlier + step("spEnrichedToJson") + suppress(fields=["com.acme.user.email"])
    done = daemon.run(chain(steps) + FAILURE_FILE, event)
    assert (done.stdout, "might never match" in done.stderr, done.status) == (b"", is_refused, is_refused)


def test_a_table_whose_column_is_empty_in_every_row_is_not_taken_for_nobody(daemon):
    (path := daemon.folder / "erased.csv").write_text("id,email\n,ann@example.com\n ,bob@example.com\n")
    assert 'the column "id" is empty in every row' in daemon.run(chain(suppress(column="id")), ANN).cause
    for rows, passed in [(",\n", [ANN, BOB]), (",bob@example.com\nänn,\n", [BOB])]:
        path.write_text(f"id,email\n{rows}")
        assert daemon.transform(suppress(column="id"), [ANN, BOB]).lines == passed


@pytest.mark.parametrize(("text", "reads"), [("ann\nbob\n", 1), ('["ann", "bob"]', 1), ("ann\nbob", 2)])
def test_a_changed_list_is_read_again_only_for_a_last_line_without_an_end(tmp_path, monkeypatch, text, reads):
    (path := tmp_path / "erased").write_text("cy\n")
    suppressor = suppress_module.Suppress(suppress_module.SuppressSettings(fields=[], list=str(path)))
    asyncio.run(suppressor.open())
    path.write_text(text)
    os.utime(path, (1000, 1000))
    clock = Mock(**{"time.side_effect": [1000.1, 1002], "monotonic.side_effect": count(step=2)})
    monkeypatch.setattr(suppress_module, "time", clock)
    monkeypatch.setattr(suppress_module, "SuppressionList", read := Mock(wraps=suppress_module.SuppressionList))
    assert [suppressor.lists(name) for name in ("cy", "bob", "cy")] == [True, True, False]
    assert read.call_count == reads
