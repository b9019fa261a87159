import pytest

from tests.chaos.proxy import Proxy
from tests.support.certificates import Certificates
from tests.support.command import read_lines, wait_until
from tests.support.databases import PASSWORD, serve_database
from tests.support.enrichments import (
    NO_CACHE,
    derived,
    derived_entities,
    put_sql,
    run_enrich,
    send_payloads,
    start_enrich,
)
from tests.support.payloads import post, put_schema

PLAN = "SELECT plan_name FROM accounts WHERE login = ?"


@pytest.fixture(scope="module", params=["postgresql", "mysql"])
def real_database(request):
    with serve_database(request.param) as database:
        database.execute(
            "CREATE TABLE accounts (login varchar(40), plan_name text)",
            "INSERT INTO accounts VALUES ('ann', 'gold'), ('two', 'a'), ('two', 'b'), ('007', 'spy'), ('7', 'plain')",
            "CREATE TABLE kinds (id int, price decimal(8, 2), day date, seen timestamp(3), extra json, planName2 text)",
            """INSERT INTO kinds VALUES (7, 19.90, '2026-01-02', '2026-01-02 03:04:05', '{"a": [1]}', '12')""",
        )
        yield database


@pytest.fixture(autouse=True)
def _schemas(daemon):
    put_schema(daemon.folder / "iglu", "com.shop/account", {})


def users(*names):
    return post(*({"uid": name} for name in names))


def test_rows_and_bound_values(daemon, folder, real_database):
    put_sql(folder, real_database.parameters(), f"{PLAN} AND 'a?%s' LIKE '%s' /* ? isn't */")
    others = [f"user{at}" for at in range(60)]  # more at once than the server allows connections
    done = run_enrich(daemon, users("ann", "bob", "two", "", "007", "x' OR '1'='1", "x\\' OR 1=1 -- ", *others))
    assert [derived(event, "account") for event in done.events] == [
        {"planName": "gold"},
        None,
        None,
        {"planName": "spy"},
        *[None] * 62,
    ]
    ((error,),) = done.rows
    assert error["message"] == {"error": "the query gave 2 rows, and expectedRows is AT_MOST_ONE"}
    assert "service is down" not in done.stderr


def test_all_rows_and_every_row(daemon, folder, real_database):
    def found(**output):
        put_sql(folder, real_database.parameters(), f"{PLAN} ORDER BY 1", **output)
        return [
            [one["data"] for one in derived_entities(event)] for event in run_enrich(daemon, users("two", "bob")).events
        ]

    assert found(rows="AT_LEAST_ZERO", describes="ALL_ROWS", names="PASCAL_CASE") == [
        [[{"PlanName": "a"}, {"PlanName": "b"}]],
        [[]],
    ]
    assert found(rows="AT_LEAST_ONE", names="UPPER_CASE") == [[{"PLAN_NAME": "a"}, {"PLAN_NAME": "b"}]]


def test_types(daemon, folder, real_database):
    sql = 'SELECT id, price, day, seen, extra, planName2 AS "planName2", NULL AS nothing FROM kinds WHERE id = ?'
    put_sql(folder, real_database.parameters(), sql, names="SNAKE_CASE")
    done = run_enrich(daemon, users("7", "seven"))
    assert (
        b'{"id":7,"price":19.90,"day":"2026-01-02T00:00:00.000Z","seen":"2026-01-02 03:04:05.0","extra":{"a":[1]},'
        b'"plan_name_2":"12","nothing":null}'
    ) in done.lines[0]
    assert (len(done.lines) + len(done.rows), "seven" in str(done.rows)) == (2, False)


def test_times_booleans_and_floats_are_the_same_in_both_databases(daemon, folder, real_database):
    real_database.execute(
        "CREATE TABLE more (id int, opens time, paid boolean, share float4)",
        "INSERT INTO more VALUES (7, '03:04:05', true, 0.1)",
    )
    put_sql(folder, real_database.parameters(), "SELECT opens, paid, share FROM more WHERE id = ?")
    assert b'{"opens":"03:04:05","paid":true,"share":0.1}' in run_enrich(daemon, users("7")).lines[0]


@pytest.mark.parametrize("real_database", ["mysql"], indirect=True)
def test_mysql_checks_the_name_in_the_certificate(daemon, folder, real_database):
    put_sql(folder, real_database.parameters(sslMode=True, host="127.1"), PLAN)  # the same address, by another name
    process = start_enrich(daemon, users("ann"), sql_ca_file=real_database.ca_file)
    wait_until(lambda: "cannot connect: certificate" in process.log())


@pytest.mark.parametrize("real_database", ["mysql"], indirect=True)
def test_mysql_without_tls_and_its_own_types(daemon, folder, real_database):
    with real_database.without_tls():
        sql = "SELECT CAST(2024 AS YEAR) AS y, CAST('-05:00:01' AS TIME) AS t, ? AS u"
        put_sql(folder, real_database.parameters(), sql)
        assert b'{"y":2024,"t":"-05:00:01","u":"ann"}' in run_enrich(daemon, users("ann")).lines[0]
        put_sql(folder, real_database.parameters(sslMode=True), PLAN)
        process = start_enrich(daemon, users("ann"))
        wait_until(lambda: "does not support ssl" in process.log())


def test_an_outage_is_waited_out(daemon, folder, real_database):
    put_sql(folder, real_database.parameters(), PLAN, cache=NO_CACHE)
    process = start_enrich(daemon, users("ann"))
    wait_until(lambda: read_lines(process.out))
    real_database.stop()
    try:
        send_payloads(process, users("ann"))
        wait_until(lambda: "sql-query: cannot connect" in process.log())
    finally:
        real_database.start()
    done = daemon.finish(process)
    assert (done.stdout.count(b"gold"), done.failures, PASSWORD in done.stderr) == (2, [], False)


def endless(database, selected):
    """A query over 25 thousand million rows."""
    numbers = ", ".join(f"({number})" for number in range(160_000))
    database.execute("DROP TABLE IF EXISTS many", "CREATE TABLE many (n int)", f"INSERT INTO many VALUES {numbers}")
    return f"SELECT {selected} FROM many a, many b WHERE ? <> ''"


def test_a_query_that_timed_out_ends_in_the_server_too(daemon, folder, real_database):
    put_sql(folder, real_database.parameters(), endless(real_database, "sum(a.n + b.n)"), ignoreOnError=True)
    process = start_enrich(daemon, users("ann"), sql_timeout_sec=6)
    wait_until(real_database.running_queries)
    wait_until(lambda: read_lines(process.out) and not real_database.running_queries())


def test_a_server_that_falls_silent_does_not_hold_the_event_for_ever(daemon, folder, real_database):
    with Proxy(real_database.port) as proxy:
        port = int(proxy.address.rpartition(":")[2])
        put_sql(folder, real_database.parameters(port=port), PLAN, ignoreOnError=True, cache=NO_CACHE)
        process = start_enrich(daemon, users("ann"), sql_timeout_sec=6)
        wait_until(lambda: read_lines(process.out))
        with proxy.stalled():
            send_payloads(process, users("ann"))
            wait_until(lambda: len(read_lines(process.out)) == 2, 60)
    assert [b"gold" in line for line in read_lines(process.out)] == [True, False]


def test_too_many_rows_are_refused_without_reading_them(daemon, folder, real_database):
    put_sql(folder, real_database.parameters(), endless(real_database, "a.n"), rows="AT_LEAST_ZERO", cache=NO_CACHE)
    done = run_enrich(daemon, users(*(f"user{at}" for at in range(20))))  # more than the server allows connections
    said = "the query gave more than 1000 rows, and expectedRows is AT_LEAST_ZERO"
    assert [error["message"]["error"] for (error,) in done.rows] == [said] * 20


def test_an_error_after_the_first_row_fails_the_event(daemon, folder, real_database):
    plan = "SELECT b.plan_name FROM accounts b WHERE b.login = a.login"  # "two" has two
    put_sql(folder, real_database.parameters(), f"SELECT ({plan}) FROM accounts a WHERE ? <> ''", rows="AT_LEAST_ZERO")
    ((error,),) = run_enrich(daemon, users("ann")).rows
    assert "SQLSTATE 21000" in error["message"]["error"]


@pytest.mark.parametrize("real_database", ["mysql"], indirect=True)
def test_a_mysql_procedure_keeps_its_connection(daemon, folder, real_database):
    procedure = "CREATE PROCEDURE plan(name text) BEGIN SELECT connection_id() AS id; SELECT name; END"
    real_database.execute(procedure, "GRANT EXECUTE ON crm.* TO reader")
    put_sql(folder, real_database.parameters(), "CALL plan(?)")
    first, second = run_enrich(daemon, users("bob", "eve"), max_sql_connections=1).events
    assert derived(first, "account")["id"] == derived(second, "account")["id"]


@pytest.mark.parametrize("real_database", ["mysql"], indirect=True)
def test_a_value_that_mysql_cannot_convert_fails_its_event(daemon, folder, real_database):
    real_database.execute("CREATE TABLE old (login varchar(40) CHARACTER SET latin1)")
    put_sql(folder, real_database.parameters(), "SELECT login FROM old WHERE login = ?")
    ((error,),) = run_enrich(daemon, users("bob😀")).rows
    assert error["message"] == {"error": "DatabaseError, SQLSTATE HY000"}


def test_a_ca_file_is_refused_without_ssl_mode(daemon, folder):
    server = {"host": "127.0.0.1", "port": 1, "sslMode": False, "database": "crm", "username": "a", "password": "b"}
    put_sql(folder, {"postgresql": server}, PLAN)
    done = daemon.finish(start_enrich(daemon, users("ann"), sql_ca_file=Certificates(daemon.folder).ca_file))
    assert (done.status, 'sql_ca_file needs "sslMode": true' in done.stderr) == (1, True)


def test_the_certificate_is_verified(daemon, folder, real_database):
    put_sql(folder, real_database.parameters(sslMode=True), PLAN)
    process = start_enrich(daemon, users("ann"))
    wait_until(lambda: "cannot connect: certificate" in process.log())
    process.kill()
    for options in ({"sql_ca_file": real_database.ca_file}, {"sql_skip_verify_tls": True}):
        assert b"gold" in run_enrich(daemon, users("ann"), **options).stdout
