"""One daemon writes to every kind of store, and goes on running while the command erases a person from them."""

import base64
import gzip
import json
import re
from collections import Counter

import pyarrow.parquet as pq
import requests

from tests.support import duck
from tests.support.collector import TP2
from tests.support.command import QUICK_RETRIES, block, chain, free_port, hcl, route, step, wait_until
from tests.support.events import entity, wrap
from tests.support.lakes import ICEBERG, table_in
from tests.support.payloads import EXAMPLE_SCHEMAS, PAGE_VIEW, body, in_base64

PEOPLE = ANN, BOB, CAT = "ann-7731x", "bob-5512y", "ann-7731x2"
KINDS = {"good": {}, "invalid": {"co": wrap([entity("com.acme/user", {})])}, "filtered": {"aid": "test"}}
JSON = {"Content-Type": "application/json"}
MARK = re.compile(rb"(?:good|invalid|filtered)-of-\d-in-\d")
BASE64 = re.compile(rb"[\w+/-]{16,}")


def config_for(port, postgresql, clickhouse, receiver):
    def masking(strategy, salt):
        fields = {name: {"strategy": strategy} for name in ("user_id", "com.acme.user.email")}
        return step("opensnowcat", filters={"transform": {"salt": salt * 16, "fields": fields}})

    def archive(url, role="target", **options):
        return block(role, "archive", hcl(url=url, max_file_seconds=3600, **options))

    schemas, as_json = {"schemas_path": EXAMPLE_SCHEMAS}, step("spEnrichedToJson")
    drop_tests = step("spEnrichedFilter", atomic_field="app_id", regex="^test$", filter_action="drop")
    parts = [
        block("source", "collector", hcl(url=f"127.0.0.1:{port}")),
        'buffer { path = "spool" }\n',
        chain(step("enrich", **schemas), drop_tests),
        route("table", archive("table", iceberg=ICEBERG, **schemas), masking("hash", "a")),
        route("folder", archive("folder", format="parquet", **schemas), masking("pseudonymize", "b")),
        route("lines", archive("lines")),
        route("file", block("target", "file", hcl(path="events.jsonl")), masking("hash", "c"), as_json),
        route("postgresql", postgresql.target(**schemas), masking("pseudonymize", "d")),
        route("clickhouse", clickhouse.config(max_insert_seconds=0, **schemas), masking("hash", "e")),
        route(
            "api",
            block("target", "http", hcl(url=receiver.url)),
            masking("hash", "f"),
            as_json,
            extra='buffer { path = "api-spool" }\n',
        ),
        block("filter_target", "file", hcl(path="filtered.tsv")),
        archive("failed", "failure_target"),
        f"failed_events_target {{\n{chain(masking('hash', 'g'))}{step('file', path='invalid.tsv')}}}\n",
    ]
    return "".join(parts) + QUICK_RETRIES


def request_of(visit):
    """It has each kind of event for each person. An event's title marks it, and names nobody."""
    items = []
    for number, person in enumerate(PEOPLE):
        user = in_base64(wrap([entity("com.acme/user", {"email": f"{person}@example.com"})]))
        for kind, parameters in KINDS.items():
            own = {"uid": person, "url": f"https://shop.example/{person}/", "page": f"{kind}-of-{number}-in-{visit}"}
            items.append(PAGE_VIEW | own | ({} if "co" in parameters else {"cx": user}) | parameters)
    return body(*items)


def marks(kind, people, visits):
    return Counter(f"{kind}-of-{PEOPLE.index(one)}-in-{visit}".encode() for one in people for visit in visits)


def with_base64_decoded(data, depth=2):
    """A run of letters may have begun before the base64 did, so each of the four starts is tried."""
    runs = (run[start:] for run in set(BASE64.findall(data)) for start in range(4) if depth)
    decoded = b"\n".join(base64.b64decode(run[: len(run) // 4 * 4], b"-_") for run in runs)
    return data + with_base64_decoded(decoded, depth - 1) if depth else data


def content_of(path):
    """The file's bytes, and what a reader makes of them."""
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    if path.suffix == ".parquet":
        return data + str(pq.read_table(path).to_pylist()).encode()
    if path.suffix == ".avro":
        return data + str(duck.avro_rows(path)).encode()
    return data


def lines_in(path):
    files = [path] if path.is_file() else sorted(path.rglob("*.gz"))
    return b"".join(map(content_of, files)).splitlines()


def test_a_person_goes_from_every_store_of_a_running_daemon(daemon, real_postgresql, clickhouse, receiver):
    folder, arrived, port = daemon.folder, [], free_port()
    (folder / "tmp").mkdir(0o700)
    daemon.environment["TMPDIR"] = str(folder / "tmp")
    config = config_for(port, real_postgresql, clickhouse, receiver)
    receiver.answer = lambda _: 503

    def start():
        process = daemon.start(config)
        wait_until(lambda: "Listening name=source" in process.log() or process.poll() is not None, 120)
        assert process.poll() is None, process.log()
        return process

    def visit(number):
        assert (
            requests.post(f"http://127.0.0.1:{port}{TP2}", request_of(number), headers=JSON, timeout=60).status_code
            == 200
        )
        last = f"good-of-2-in-{number}"
        wait_until(lambda: last in str(real_postgresql.rows()) and last in str(clickhouse.rows()), 60)

    def stop(process):
        process.terminate()
        assert process.wait(120) == 0, process.log()

    def tables():
        return {
            "table": duck.table_rows(table_in(folder).metadata_location),
            "folder": duck.folder_rows(folder / "folder"),
            "postgresql": real_postgresql.rows(),
            "clickhouse": clickhouse.rows("$db.events_raw"),
            "file": list(map(json.loads, lines_in(folder / "events.jsonl"))),
        }

    def holders_of(values):
        paths = [path for path in folder.rglob("*") if path.is_file() and path.name != "erased.txt"]
        contents = {str(path.relative_to(folder)): with_base64_decoded(content_of(path)) for path in paths}
        contents |= {"postgresql": real_postgresql.stored_bytes(), "clickhouse": clickhouse.stored_bytes()}
        contents["clickhouse"] += str(clickhouse.rows("$db.events_raw")).encode()
        # A manifest keeps the first 16 characters of a value. The id of another person begins with hers.
        hers = re.compile("|".join(f"{re.escape(one[:16])}{'(?!2)' * (one == ANN)}" for one in values).encode())
        return {name.split("/")[0] for name, data in contents.items() if hers.search(data)}

    assert daemon.run(clickhouse.config(schemas_path=EXAMPLE_SCHEMAS)).status == 0
    clickhouse.prepare_for_erasure()
    # The first visit is in finished files. The second is still in open ones, and in the source's buffer.
    process = start()
    visit(1)
    stop(process)
    process = start()
    visit(2)

    wait_until(lambda: receiver.requests)
    rows = [*(row for some in tables().values() for row in some), *json.loads(receiver.requests[-1].body)]
    forms = {row["user_id"] for row in rows if "-of-0-" in row["page_title"]}
    forms |= {line.split(b"\t")[12].decode() for line in lines_in(folder / "invalid.tsv") if b"-of-0-" in line}
    forms.add(ANN)
    assert len(forms) == 8
    stores = {"table", "folder", "lines", "events.jsonl", "postgresql", "clickhouse", "spool", "api-spool"}
    assert holders_of(forms) >= stores | {"filtered.tsv", "failed", "invalid.tsv"}

    (folder / "erased.txt").write_text(f"{ANN}\n")
    arguments = "erase", "--config", "config.hcl", "--field", "user_id", "--list", "erased.txt", "--apply", "--json"
    done = daemon.finish(daemon.start(None, *arguments), seconds=300)
    receipt = json.loads(done.stdout)
    assert (done.status, [store for store in receipt["stores"] if store["undone"] or store["left"]]) == (0, [])
    assert [one["target"] for one in receipt["elsewhere"]] == ["http"]
    assert (holders_of(forms), process.poll()) == (set(), None)

    def accept(request):
        arrived.extend(json.loads(request.body))
        return 200

    receiver.answer = accept
    wait_until(lambda: len(arrived) >= 4, 120)
    stop(process)
    assert holders_of(forms) == set()

    def others(kind):
        return marks(kind, (BOB, CAT), (1, 2))

    for name, rows in (tables() | {"api": arrived}).items():
        assert Counter(row["page_title"].encode() for row in rows) == others("good"), name
    assert len(real_postgresql.rows("com_acme_user_1")) == 4
    for name, kind in {
        "lines": "good",
        "filtered.tsv": "filtered",
        "invalid.tsv": "invalid",
        "failed": "invalid",
    }.items():
        assert Counter(MARK.search(line)[0] for line in lines_in(folder / name)) == others(kind), name
