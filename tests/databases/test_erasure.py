"""The daemon loads the events, and the targets erase in this process. `test_erase_everywhere.py` runs the command."""

import re
from decimal import Decimal
from functools import partial

import pytest

from snowbridge_py.plan.loading import load_config
from snowbridge_py.plan.people import ListedPeople
from snowbridge_py.plugin import FatalError, Findings
from snowbridge_py.snowplow.warehouse.stored_fields import texts_in_leaf
from snowbridge_py.targets.clickhouse import erasure as clickhouse_erasure
from snowbridge_py.targets.postgresql import erasure as postgresql_erasure
from snowbridge_py.targets.postgresql import search as postgresql_search
from tests.support.command import FAILURE_FILE
from tests.support.configs import target_of
from tests.support.databases import PASSWORD
from tests.support.events import entity
from tests.support.lake_events import event, lines_of, put_schemas
from tests.support.payloads import put_schema

ANN = "ann-7731@example.com"
ROUND_ID = 1_234_567_890_123_450
TEXT = {"type": "string"}
LONG = "aKeyThatIsSoLongThatPostgresqlCutsTheNameOfItsColumnShort"
ACCOUNT = {
    **dict.fromkeys(("ownerId", "note", "null", "xmin", "имя", LONG), TEXT),
    "number": {"type": "integer"},
    "double": {"type": "number"},
    "decimal": {"type": "number", "multipleOf": 0.01, "minimum": 0, "maximum": 10**18},
    "home": {"type": "object", "properties": {"eMail": TEXT}},
    "members": {"type": "array", "items": {"type": "object", "properties": {"memberId": TEXT, "note": TEXT}}},
    "free": {},
}
# Each field has the data in which it finds Ann.
PATHS = {
    "com.acme.bankAccount.ownerId": {"ownerId": f" {ANN.upper()}"},
    "com_acme_bank_account.OWNERID": {"ownerId": f" {ANN.upper()}"},
    "com.acme.bankAccount.null": {"null": ANN},
    "com.acme.bankAccount.xmin": {"xmin": ANN},
    "com.acme.bankAccount.имя": {"имя": ANN},
    f"com.acme.bankAccount.{LONG}": {LONG: ANN},
    "com.acme.bankAccount.number": {"number": 2**53 + 1},
    "com.acme.bankAccount.double": {"double": ROUND_ID},
    "com.acme.bankAccount.decimal": {"decimal": 2**53 + 1},
    "com.acme.bankAccount.home.email": {"home": {"eMail": ANN}},
    "com.acme.bankAccount.home": {"home": {"eMail": ANN}},
    "com.acme.bankAccount.members.memberId": {"members": [{"memberId": "bob"}, {"memberId": ANN}]},
    "com.acme.bankAccount.free.ids": {"free": {"ids": ["bob", ANN]}},
    "com.acme.bankAccount.unlisted": {"unlisted": ANN},
}


class Store:
    def __init__(self, daemon, database, config):
        self._daemon, self.database, self._config = daemon, database, config

    def load(self, some):
        done = self._daemon.run(self._config() + FAILURE_FILE, lines_of(some))
        assert (done.status, done.failures) == (0, []), done.stderr

    def _call(self, method, *fields, **options):
        (path := self._daemon.folder / "erase.hcl").write_text(self._config(**options))
        people = ListedPeople.of({field: [ANN, str(2**53 + 1), str(ROUND_ID)] for field in fields or ["user_id"]})
        getattr(target_of(load_config(str(path), {})), method)(people, findings := Findings())
        return findings

    def __getattr__(self, method):
        return partial(self._call, method)


@pytest.fixture(autouse=True)
def schemas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_schemas(tmp_path / "iglu")
    put_schema(tmp_path / "iglu", "com.acme/bankAccount", {"type": "object", "properties": ACCOUNT})
    put_schema(tmp_path / "iglu", "com.acme/any", {})


@pytest.fixture
def in_postgresql(daemon, real_postgresql):
    return Store(daemon, real_postgresql, real_postgresql.target)


@pytest.fixture
def in_clickhouse(daemon, clickhouse):
    (store := Store(daemon, clickhouse, clickhouse.config)).load([])
    clickhouse.prepare_for_erasure()
    return store


@pytest.fixture(params=["real_postgresql", "clickhouse_engine"])
def store(request):
    return request.getfixturevalue("in_postgresql" if "postgresql" in request.param else "in_clickhouse")


def of_ann(number, *kinds, **columns):
    return event(number, *kinds).with_columns(user_id=ANN, **columns)


def ids(some):
    return sorted(one.row["event_id"] for one in some)


def test_a_person_goes_from_rows_and_files_over_many_pages(store, monkeypatch):
    monkeypatch.setattr(postgresql_search, "_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(postgresql_erasure, "_EVENTS_AT_ONCE", 4)
    monkeypatch.setattr(clickhouse_erasure, "_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(clickhouse_erasure, "KEYS_AT_ONCE", 4)
    times = ["0001-01-01 00:00:00.000001", "9999-12-31 23:59:59.999", *["2026-01-02 03:04:05.000"] * 9]
    user = [entity("com.acme/user", {"email": ANN})] * 9
    hers = [of_ann(at, collector_tstamp=time, contexts=user) for at, time in enumerate(times)]
    hers.append(event(11).with_columns(contexts=user))
    # One of them has the id and the time of one of her events.
    others = [event(2, "user").with_columns(collector_tstamp=times[2])]
    others += [event(at, "user").with_columns(collector_tstamp=times[at % 11]) for at in range(20, 110)]
    store.load(hers + others)
    fields = "user_id", "com.acme.user.email"
    found = store.search(*fields)
    assert (found.matches, found.total, found.undone) == (12, 103, [])
    assert ANN.encode() in store.database.stored_bytes()

    erased = store.erase(*fields)
    assert (erased.matches, erased.undone, store.database.ids()) == (12, [], ids(others))
    assert ANN.encode() not in store.database.stored_bytes()
    # The others' entities are there too.
    people = ListedPeople.of({fields[1]: [f"{at}@example.com" for at in range(110)]})
    monkeypatch.setattr(ListedPeople, "of", lambda _: people)
    assert store.search().matches == len(others)


def test_a_path_finds_its_own_values_and_no_others(store):
    decoy = {"note": ANN, "number": 2**53, "members": [{"note": ANN}], "free": {"note": ANN}, "other": ANN}
    decoy |= {"decimal": 2**53, "ownerId": f"{ROUND_ID}.5", "xmin": f"{ROUND_ID}e0"}
    every = [*{str(data): data for data in PATHS.values()}.values(), decoy]
    accounts = [entity("com.acme/bankAccount", data) for data in every]
    some = [event(at).with_columns(contexts=[one]) for at, one in enumerate(accounts)]
    some += [event(at).with_columns(unstruct_event=one) for at, one in enumerate(accounts, 100)]
    store.load([*some, event(200).with_columns(contexts=[entity("com.acme/any", {"who": ANN})])])
    found = {field: store.search(field) for field in [*PATHS, "com.acme.any.who"]}
    expected = dict.fromkeys(PATHS, (2, [])) | {"com.acme.any.who": (1, [])}
    assert {field: (one.matches, one.undone) for field, one in found.items()} == expected
    skipped = store.search(*PATHS, skip_schemas=["iglu:com.acme/bankAccount/jsonschema/2-*-*"])
    assert len(skipped.undone) == len(PATHS)
    assert "No column holds contexts" in store.search("contexts").undone[0]


def test_a_number_that_no_float_can_hold_does_not_hide_the_id_beside_it():
    assert list(texts_in_leaf('{"id":5,"size":1E+999}', "id")) == ["5"]


def test_a_stored_number_is_spelt_as_a_list_has_it():
    stored = [Decimal("4710.00"), Decimal(10**30), Decimal("0.50"), 1e16, 70]
    assert list(texts_in_leaf(stored, "")) == ["4710", str(10**30), "0.5", str(10**16), "70"]


def test_nothing_is_made_in_a_database_without_tables(daemon, real_postgresql, clickhouse):
    for store in (Store(daemon, real_postgresql, real_postgresql.target), Store(daemon, clickhouse, clickhouse.config)):
        assert ("does not exist" in store.search().undone[0], store.erase()) == (True, Findings())
    assert (real_postgresql.tables(), clickhouse.count("events_raw")) == ([], 0)


def test_postgresql_says_that_bytes_are_left_until_they_are_gone(in_postgresql, monkeypatch):
    store, database = in_postgresql, in_postgresql.database
    store.load([of_ann(0, "cart"), of_ann(1), event(2, "cart"), event(3)])
    database.execute("ANALYZE")
    monkeypatch.setattr(postgresql_erasure, "_WAIT_SECONDS", 0)
    with database.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        assert ["older transaction" in text for text in store.erase().undone] == [True, True]
        database.execute("VACUUM FULL atomic.events")  # It comes too early, and copies her rows.
    assert database.ids() == ids([event(2), event(3)])

    monkeypatch.setattr(postgresql_erasure, "_WAIT_SECONDS", 60)
    monkeypatch.setattr(postgresql_erasure, "_LARGEST_REWRITTEN", 0)
    advice = [re.search(r"VACUUM FULL \S+", text)[0] for text in store.erase().undone]
    assert (len(advice), ANN.encode() in database.stored_bytes()) == (2, True)
    database.execute(*advice)
    assert (store.erase().undone, ANN.encode() in database.stored_bytes()) == ([], False)
    assert sorted(database.tables()) == ["com_acme_cart_1", "events"]


def test_postgresql_rewrites_only_her_partition_and_waits_briefly_for_it(in_postgresql):
    store, database = in_postgresql, in_postgresql.database
    store.load([])
    database.execute(
        f"SET ROLE {database.name}; SET search_path = atomic; ALTER TABLE events RENAME TO old",
        "CREATE TABLE events (LIKE old INCLUDING ALL) PARTITION BY RANGE (collector_tstamp); DROP TABLE old",
        "CREATE TABLE early PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2026-01-01')",
        "CREATE TABLE late PARTITION OF events DEFAULT",
    )
    others = [event(2), event(3).with_columns(collector_tstamp="2025-01-01 00:00:00.000")]
    store.load([of_ann(0), of_ann(1), *others])
    database.execute("ANALYZE")
    with database.connect() as reader:
        reader.execute("BEGIN; LOCK atomic.events IN ACCESS SHARE MODE")
        (undone,) = store.erase().undone
        assert "VACUUM FULL atomic.late" in undone
        reader.execute("COMMIT; BEGIN; LOCK atomic.early IN ACCESS SHARE MODE")
        assert store.erase().undone == []
    assert (database.ids(), ANN.encode() in database.stored_bytes()) == (ids(others), False)
    assert database.query("SELECT FROM pg_index WHERE indisclustered") == []


def test_postgresql_refuses_a_user_from_whom_rows_are_hidden_and_another_loaders_table(in_postgresql):
    store, database = in_postgresql, in_postgresql.database
    store.load([of_ann(0)])
    user = f"{database.name}_loader"
    database.execute(
        f"CREATE USER {user} PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data",
        "ALTER TABLE atomic.events ENABLE ROW LEVEL SECURITY",
    )
    with pytest.raises(FatalError, match="the tables' owner"):
        store.search(url=database.url(user=user))
    database.execute("ALTER TABLE atomic.events DROP CONSTRAINT events_pkey")
    with pytest.raises(FatalError, match="another loader"):
        store.erase()
    assert len(database.ids()) == 1


def test_postgresql_says_what_a_published_table_needs(in_postgresql):
    store, database = in_postgresql, in_postgresql.database
    store.load([of_ann(0, "cart"), event(1, "cart")])
    database.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    with pytest.raises(FatalError, match="REPLICA IDENTITY FULL"):
        store.erase()
    database.execute("ALTER TABLE atomic.com_acme_cart_1 REPLICA IDENTITY FULL")
    assert (store.erase().undone, database.ids()) == ([], ids([event(1)]))


def test_clickhouse_does_not_take_what_the_user_may_not_see_for_absent(in_clickhouse):
    store, database = in_clickhouse, in_clickhouse.database
    store.load([of_ann(0), event(1)])
    database.execute("SET additional_table_filters = {'$db.events_raw': 'txn_id = 1'}")
    try:
        found = store.search()
    finally:
        database.execute("SET additional_table_filters = DEFAULT")
    assert (found.matches, "hides rows" in found.undone[0]) == (0, True)
    database.spoil({"on": "DESCRIBE", "code": 497})
    with pytest.raises(FatalError, match="497"):
        store.search()


def test_clickhouse_erases_hidden_rows_and_repeats_and_is_never_told_the_id(in_clickhouse):
    store, database = in_clickhouse, in_clickhouse.database
    store.load([of_ann(0, collector_tstamp="2025-01-01 00:00:00.000"), of_ann(1), event(2)])
    database.execute("INSERT INTO $db.events_raw SELECT * FROM $db.events_raw WHERE txn_id = 1")
    database.execute("DELETE FROM $db.events_raw WHERE txn_id = 0")
    assert store.search().matches >= 2
    assert (store.erase().undone, database.ids()) == ([], ids([event(2)]))
    assert ANN.encode() not in database.stored_bytes()
    assert ANN not in str([database.spoil(), database.select("SELECT command FROM system.mutations")])


def test_clickhouse_names_what_is_left(in_clickhouse, monkeypatch):
    store, database = in_clickhouse, in_clickhouse.database
    database.execute("CREATE MATERIALIZED VIEW $db.seen ENGINE = Memory AS SELECT user_id FROM $db.events_raw")
    database.execute("ALTER TABLE $db.events_raw MODIFY SETTING old_parts_lifetime = 1000")
    store.load([of_ann(0), event(1), of_ann(2, collector_tstamp="2025-01-01 00:00:00.000")])
    database.execute("ALTER TABLE $db.events_raw DETACH PARTITION 202501")
    found = store.search()
    assert ("detached parts" in found.undone[0], "view seen" in found.remarks[0]) == (True, True)
    assert "1000 s" in found.remarks[1]
    monkeypatch.setattr(clickhouse_erasure, "_CLEANUP_SECONDS", -1000)
    for _ in range(2):  # The second run finds no row, and must still know.
        with pytest.raises(FatalError, match="still keeps old parts"):
            store.erase()
    assert database.ids() == ids([event(1)])


def test_clickhouse_takes_shorter_pages_of_long_values(in_clickhouse, monkeypatch):
    monkeypatch.setattr(clickhouse_erasure, "_LONGEST_ANSWER", 30_000)
    in_clickhouse.load([*(event(at).with_columns(user_id="x" * 4000) for at in range(20)), of_ann(20)])
    found = in_clickhouse.search()
    assert (found.matches, found.total) == (1, 21)
