"""The `erase` command on files that the daemon has written. Each other kind of store has tests of its own."""

import base64
import hashlib
import json
import os
import pty
import random

import pytest

from snowbridge_py.plan.loading import load_config
from snowbridge_py.plan.people import ListedPeople
from snowbridge_py.plugin import Event, Fate, Field, normalised_id
from snowbridge_py.privacy.pseudonyms import Pseudonyms
from snowbridge_py.snowplow.payload import decode_payload
from snowbridge_py.workbench.erase.forms import Stages
from tests.support.command import FAILURE_FILE, block, chain, hcl, read_lines, route, step, use
from tests.support.events import columns_of, entity, line, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, PAGE_VIEW, body, in_base64, payload, post, put_enrichment

ANN, BOB = "ann@shop.test", "bob@shop.test"
SALT, OLD_SALT = "a-secret-of-20-bytes", "an-older-secret-of-27-bytes"
PATH, FAILURES = "com.acme.user.email", "failed-events.jsonl"
KILLER = """
import os
from snowbridge_py.workbench.erase.live import Live
Live.erase = lambda _: os.kill(os.getpid(), 9)
"""


def masking(strategy, field="user_id", salt=SALT):
    rules = f'salt = "{salt}"\nfields = {{ "{field}" = {{ strategy = "{strategy}" }} }}'
    return use("opensnowcat", f"filters {{ transform {{\n{rules}\n}} }}")


def to_file(name, block_name="target", extra=""):
    return block(block_name, "file", hcl(path=name) + extra)


def store(daemon, config, events):
    assert daemon.run(config, b"\n".join(events)).status == 0


def erase(daemon, config, ids, *arguments, fields=("user_id",), env=None):
    (daemon.folder / "ids.csv").write_text("".join(f"{one}\n" for one in ids))
    named = [word for field in fields for word in ("--field", field)]
    environment = {"TMPDIR": str(daemon.folder)} | (env or {})
    done = daemon.run(config, b"", "erase", "--list", "ids.csv", "--json", *named, *arguments, env=environment)
    assert not any(one in done.stdout.decode() + done.stderr for one in ids if len(one) > 5)
    receipt = json.loads(done.stdout)
    assert done.status == (not receipt["complete"])
    return receipt | {"stores": {(one["places"] or [one["name"]])[0]: one for one in receipt["stores"]}}


def titles(daemon, name):
    return [columns_of(one)["page_title"] for one in read_lines(daemon.folder / name)]


def events_of(*ids):
    return [line(user_id=one, page_title=f"event {at}") for at, one in enumerate(ids)]


def test_each_route_is_searched_for_what_its_masking_made_and_the_rest_is_named(daemon):
    config = FAILURE_FILE + "".join(
        [
            route("raw", to_file("raw")),
            route("hashed", to_file("hashed"), masking("hash")),
            route("twice", to_file("twice"), masking("pseudonymize"), masking("hash")),
            route("scrubbed", to_file("scrubbed"), use("scrub", f'salt = "{SALT}"\ndetect = {{ email = "hash" }}')),
            route("both", to_file("both"), scrubbing('email = "pseudonymize"'), masking("hash")),
            route("redacted", to_file("redacted"), masking("redact")),
            route("ads", block("target", "stdout"), masking("hash", salt="")),
        ]
    )
    store(daemon, config, [*events_of(ANN, BOB, ANN), line(user_id=ANN)[:70], line(user_id=BOB)[:70]])
    before = {path: path.read_bytes() for path in daemon.folder.glob("[rhts]*") if path.is_file()}
    dry = erase(daemon, config, [ANN, "nobody"])
    assert (dry["applied"], dry["people_without_a_match"], dry["stores"]["route twice"]["matches"]) == (False, 1, 2)
    assert {path: path.read_bytes() for path in before} == before

    receipt = erase(daemon, config, [ANN], "--apply", "--ids-for-others", "others.json")
    assert [titles(daemon, name) for name in ("hashed", "twice", "scrubbed", "both")] == [["event 1"]] * 4
    assert read_lines(daemon.folder / "raw") == [events_of(ANN, BOB)[1], line(user_id=BOB)[:70]]
    failures = (daemon.folder / FAILURES).read_text()
    assert (ANN in failures, failures.count(BOB), len(titles(daemon, "redacted"))) == (False, 6, 3)
    assert {name: one["undone"] for name, one in receipt["stores"].items() if one["undone"]} == {
        "route redacted": ["it was left alone, since step 1 (opensnowcat) of route redacted removes or redacts user_id"]
    }
    assert [receipt["stores"]["route hashed"][count] for count in ("total", "erased", "left")] == [3, 2, 0]
    assert receipt["elsewhere"] == [{"place": "route ads", "target": "stdout"}]
    (ads,) = json.loads((others := daemon.folder / "others.json").read_text())["ids_for_others"]
    assert (ads["ids"], others.stat().st_mode & 0o777) == (
        {"user_id": [hashlib.sha256(ANN.encode()).hexdigest()]},
        0o600,
    )


def test_an_earlier_salt_and_the_time_before_masking_are_searched_too(daemon):
    for steps in ("", masking("hash", salt=OLD_SALT), masking("hash")):
        store(daemon, config := chain(steps) + to_file("out") + FAILURE_FILE, events_of(ANN, BOB))
    receipt = erase(daemon, config, [ANN], "--apply", "--old-salt-env", "OLD", env={"OLD": OLD_SALT})
    assert (receipt["complete"], titles(daemon, "out")) == (True, ["event 1"] * 3)
    assert receipt["warnings"] == ["no suppress step lists these people, so their new events would be stored again"]


def test_a_number_that_is_somebody_elses_pseudonym_erases_only_its_own_person(daemon):
    other = Pseudonyms(SALT).of(own := "4711")
    limit = "batching { max_message_bytes = 1000 }"
    config = chain(masking("pseudonymize")) + to_file("out", extra=limit) + FAILURE_FILE
    failing = [line(user_id=one, page_title=name * 1000) for one, name in ((own, "A"), (other, "B"))]
    failing += [line(user_id=one, page_title=name * 9)[:-9] for one, name in ((own, "C"), (other, "D"))]
    store(daemon, config, events_of(own, other) + failing)
    assert erase(daemon, config, [other], "--apply")["complete"]
    failures = (daemon.folder / FAILURES).read_text()
    assert (titles(daemon, "out"), [name for name in "ABCD" if name * 9 in failures]) == (["event 0"], ["A", "C"])

    receipt = erase(daemon, config, [own], "--apply", "--old-salt-env", "OLD", env={"OLD": OLD_SALT})
    assert (receipt["stores"]["route default"]["doubtful"], receipt["complete"]) == (1, False)
    assert titles(daemon, "out") == ["event 0"]


def test_an_id_in_what_enrich_could_not_read_is_erased_or_counted(daemon):
    def items(one):
        user = entity("com.acme/user", {"email": one})
        readable = [{"co": json.dumps([user])}, {"e": "ue", "ue_pr": json.dumps(user)}, {"sid": one}, {"duid": one}]
        unreadable = [user | {"schema": user["schema"][:-2]}, user | {"data": json.dumps(user["data"])}, user["data"]]
        return readable + [{"co": wrap([broken])} for broken in unreadable] + [{"co": wrap([user])[:-4]}]

    enrich = step("enrich", schemas_path=EXAMPLE_SCHEMAS, atomic_fields_limits={"domain_userid": 5})
    config = chain(use("base64Decode"), enrich) + to_file("good") + to_file("bad", "failed_events_target")
    store(daemon, config := config + FAILURE_FILE, [base64.b64encode(post(*items(one))) for one in (ANN, BOB)])
    receipt = erase(daemon, config, [ANN], "--apply", fields=(PATH, "domain_sessionid", "domain_userid"))
    for place, name in (("route failed_events", "bad"), ("failure target", FAILURES)):
        left = [sum(one.encode() in row for row in read_lines(daemon.folder / name)) for one in (ANN, BOB)]
        assert (left, receipt["stores"][place]["unreadable"]) == ([4, 8], 4), name


def test_bad_rows_failed_events_and_refused_requests_lose_only_the_person(daemon):
    invalid = wrap([entity("com.acme/user", {"email": ANN})])
    wrong = body(*(PAGE_VIEW | {"uid": one} for one in (ANN, BOB))).replace("payload_data", "other_data")
    requests = [
        post({"uid": ANN, "page": "good"}, {"uid": BOB, "page": "good"}, {"uid": BOB, "tid": "x", "page": "bad"}),
        post({"uid": ANN, "tid": "x"}, {"uid": ANN, "odd": "1"}, {"co": invalid, "page": "x" * 600}),
        payload(path="/com.snowplowanalytics.snowplow/tp2", body=wrong),
        post({"uid": ANN}, {"uid": BOB}, encoding=None),
    ]
    config = chain(use("base64Decode"), step("enrich", schemas_path=EXAMPLE_SCHEMAS)) + FAILURE_FILE
    config += to_file("good") + to_file("bad", "failed_events_target")
    store(daemon, config, map(base64.b64encode, requests))
    receipt = erase(daemon, config, [ANN], "--apply", fields=("user_id", PATH))
    assert (receipt["complete"], titles(daemon, "good"), titles(daemon, "bad")) == (True, ["good"], ["bad"])
    event, refused, misshapen = (json.loads(one)["data"]["payload"] for one in read_lines(daemon.folder / FAILURES))
    bodies = [refused["body"], decode_payload(base64.b64decode(misshapen)).body]
    assert [[item["uid"] for item in json.loads(one)["data"]] for one in bodies] == [[BOB], [BOB]]
    assert (event["enriched"]["user_id"], ANN in (daemon.folder / FAILURES).read_text()) == (BOB, False)


def test_the_other_events_of_a_request_keep_their_derived_ids(daemon):
    own_id, cat = "c6ef3124-b53a-4b13-a233-0088f79dcbcb", "cat@shop.test"
    request = post({"uid": ANN}, {"uid": BOB}, {"uid": cat}, {"uid": BOB}, {"uid": BOB, "eid": own_id})
    store(daemon, to_file("raw"), [base64.b64encode(request)])

    def enriched():
        config = chain(use("base64Decode"), step("enrich", schemas_path=EXAMPLE_SCHEMAS)) + FAILURE_FILE
        done = daemon.run(config, (daemon.folder / "raw").read_bytes())
        return [(one["user_id"], one["event_id"]) for one in map(columns_of, done.stdout.splitlines())]

    before = enriched()
    for person in (ANN, cat):
        assert erase(daemon, to_file("raw"), [person], "--apply")["complete"]
    assert (len(set(before)), enriched()) == (5, [one for one in before if one[0] == BOB])


def test_an_entry_that_may_be_a_digest_is_not_done_until_it_is_called_raw(daemon):
    digest, hex_id = hashlib.sha256(ANN.encode()).hexdigest(), "5a" * 32
    store(daemon, to_file("out"), events_of(ANN, BOB, hex_id))
    receipt = erase(daemon, to_file("out"), [digest, BOB], "--apply")
    assert (receipt["complete"], titles(daemon, "out")) == (False, ["event 0", "event 2"])
    assert "the form of a SHA-256 digest" in receipt["undone"][0]
    assert erase(daemon, to_file("out"), [hex_id], "--apply", "--hex-ids")["complete"]
    assert titles(daemon, "out") == ["event 0"]


def test_a_run_that_stopped_between_the_parts_of_a_record_is_finished_by_the_next(daemon):
    limit = "batching { max_message_bytes = 1000 }"
    config = to_file("out", extra=limit) + to_file(FAILURES, "failure_target", limit)
    store(daemon, config, [line(user_id=one, page_title="x" * 2000) for one in (ANN, BOB)])
    records = read_lines(path := daemon.folder / FAILURES)
    own, others = records[: len(records) // 2], records[len(records) // 2 :]
    path.write_bytes(b"".join(one + b"\n" for one in own[1:] + others))
    assert erase(daemon, config, [ANN], "--apply")["stores"]["failure target"]["unreadable"] == 1

    # The run is killed as soon as it has written its journal, and the first part goes by hand.
    path.write_bytes(b"".join(one + b"\n" for one in records))
    (killer := daemon.folder / "killer").mkdir()
    (killer / "sitecustomize.py").write_text(KILLER)
    environment = {"PYTHONPATH": str(killer), "TMPDIR": str(daemon.folder)}
    assert (
        daemon.run(config, b"", "erase", "--field=user_id", "--list=ids.csv", "--apply", env=environment).status == -9
    )
    (journal,) = daemon.folder.glob("snowbridge-py-*/erase-*")
    assert ANN not in journal.read_text()
    path.write_bytes(b"".join(one + b"\n" for one in own[1:] + others))
    assert erase(daemon, config, [ANN], "--apply")["complete"]
    assert (read_lines(path), journal.exists()) == (others, False)


def test_a_list_that_matches_too_much_needs_force_and_a_terminal_shows_progress(daemon):
    (daemon.folder / "stop.csv").write_text("anonymous\n")
    config = chain(step("suppress", fields=["user_id"], list="stop.csv")) + to_file("out") + FAILURE_FILE
    (daemon.folder / "out").write_bytes(b"\n".join(events_of(BOB, ANN, *["anonymous"] * 1000)) + b"\n")
    receipt = erase(daemon, config, ["anonymous", ANN], "--apply")
    assert (receipt["applied"], len(titles(daemon, "out"))) == (False, 1002)
    assert "without --force, since the list matches 1,001 of the 1,002 rows" in receipt["undone"][0]
    assert receipt["warnings"][0].startswith("no suppress step lists 1 of these people")

    screen, terminal = pty.openpty()
    arguments = ["erase", "--field=user_id", "--list=ids.csv", "--apply", "--force"]
    done = daemon.finish(daemon.start(config, *arguments, env={"TMPDIR": str(daemon.folder)}, stderr=terminal))
    assert (done.status, titles(daemon, "out")) == (0, ["event 0"])
    assert b"1,001 of 1,002 rows matched, in 1 file; 0 left" in done.stdout
    assert b" rows\x1b[K" in os.read(screen, 4096)
    for descriptor in (screen, terminal):
        os.close(descriptor)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--field=contexts"], "the column contexts holds no id"),
        (["--field=user_id", f"--old-salt-env={SALT}"], "give its name, and not its value"),
        (["--field=user_id"], "has several columns; name the one to use, as in --column user_id"),
        (["--field=user_id", "--column=id", "--ids-for-others=ids.csv"], "ids.csv exists and holds something else"),
    ],
)
def test_mistakes_are_refused_before_anything_is_changed(daemon, arguments, cause):
    (daemon.folder / "ids.csv").write_text(f"id,day\n{ANN},1\n")
    (daemon.folder / "out").write_bytes(events_of(ANN)[0] + b"\n")
    done = daemon.run(to_file("out"), b"", "erase", "--list=ids.csv", "--apply", *arguments)
    assert (bool(done.status), cause in done.stderr, SALT in done.stderr) == (True, True, False)
    assert titles(daemon, "out") == ["event 0"]


def planned(tmp_path, steps):
    (path := tmp_path / "config.hcl").write_text(chain(*steps) + FAILURE_FILE)
    return load_config(str(path), {}, "erase")


def scrubbing(detect, extra=""):
    return use("scrub", f'salt = "{SALT}"\ndetect = {{ {detect} }}\n{extra}')


def wanted_of(built, field, listed, old_salts=()):
    return Stages(built, [Field.from_text(field)], [listed], old_salts).wanted_after([built.plan.shared_steps])


ROUTES = 40
STEPS = [
    masking("hash"),
    masking("pseudonymize", salt=OLD_SALT),
    masking("hash", "com_acme_user.email", OLD_SALT),
    masking("pseudonymize", PATH),
    masking("redact", PATH),
    scrubbing('email = "pseudonymize"'),
    scrubbing('by_name = "hash"', 'except = ["user_id"]'),
    step("keep", fields=["user_id", "com.acme.user"]),
]


def test_the_values_sought_are_those_that_the_real_steps_write(daemon):
    chance, other, searched = random.Random(1), "somebody-9", 0
    ids = (ANN, "cust-100417", "0C1E0A52-5F0E-4A3B-9A57-1F2D3C4B5A69")
    pairs = [pair for one in ids for pair in ((one, one), (one, other), (other, one))]
    chains = {f"r{at}": chance.choices(STEPS, k=chance.randint(1, 3)) for at in range(ROUTES)}
    chains["copy-of-a-scrubbed-value"] = [STEPS[6], STEPS[0], STEPS[2]]
    chains["same-result-as-scrub"] = [STEPS[5], STEPS[3], STEPS[2]]
    config = FAILURE_FILE + "".join(route(name, to_file(name), *steps) for name, steps in chains.items())
    events = [line(user_id=first, contexts=[entity("com.acme/user", {"email": second})]) for first, second in pairs]
    store(daemon, config, events)
    built = load_config(str(daemon.folder / "config.hcl"), {}, "erase")
    for at, field in enumerate(map(Field.from_text, ("user_id", PATH))):
        stages = Stages(built, [field], ids, [])
        for one in built.plan.routes:
            if (wanted := stages.wanted_after([one.steps])).obstacles:
                continue
            searched += 1
            for pair, stored in zip(pairs, read_lines(daemon.folder / one.name), strict=True):
                (value,) = map(normalised_id, field.texts(Event.parse(stored)))
                sought = wanted.doubtful if value == "[REDACTED]" else wanted.certain
                assert (value in sought[field.name]) == (pair[at] != other), (chains[one.name], field.name, pair)
    assert searched > ROUTES


@pytest.mark.parametrize(("masked", "is_erased"), [("domain_userid", True), (PATH, True), ("com.acme.user.id", False)])
def test_a_number_is_doubtful_only_if_it_may_be_the_copy_of_a_masked_number(tmp_path, masked, is_erased):
    wanted = wanted_of(planned(tmp_path, [masking("pseudonymize", masked)]), "user_id", "47110815")
    assert (wanted.certain, bool(wanted.doubtful)) == (
        {"user_id": {"47110815"} if is_erased else set()},
        not is_erased,
    )


@pytest.mark.parametrize(
    ("one", "field", "obstacle"),
    [
        (step("jq", jq_command=".", snowplow_mode=True), "user_id", "runs a script"),
        (step("keep", fields=["app_id"]), "user_id", "removes or redacts"),
        (masking("anonymize_ip", "user_ipaddress"), "user_ipaddress", "removes or redacts"),
        (masking("redact", "com.acme.user"), PATH, "removes or redacts"),
        (scrubbing('email = "redact"'), "user_id", "may hide"),
    ],
    ids=range(5),
)
def test_a_field_whose_values_no_longer_tell_people_apart_is_not_searched(tmp_path, one, field, obstacle):
    wanted = wanted_of(planned(tmp_path, [one]), field, ANN)
    assert (wanted.certain, obstacle in wanted.obstacles[0]) == ({}, True)


def test_the_enrichment_that_hashes_takes_an_earlier_salt_too(tmp_path):
    hashing = {
        "pii": [{"pojo": {"field": "user_id"}}],
        "strategy": {"pseudonymize": {"hashFunction": "MD5", "salt": SALT}},
    }
    put_enrichment(tmp_path / "enrichments", "pii_enrichment_config", hashing)
    built = planned(
        tmp_path, [step("enrich", schemas_path=EXAMPLE_SCHEMAS, enrichments_path=str(tmp_path / "enrichments"))]
    )
    digests = {hashlib.md5((ANN + salt).encode()).hexdigest() for salt in (SALT, OLD_SALT)}
    assert wanted_of(built, "user_id", ANN, [OLD_SALT]).certain == {"user_id": {ANN, *digests}}


def test_only_a_file_that_may_never_have_been_needed_may_be_missing(daemon):
    config = FAILURE_FILE + to_file("out")
    assert not erase(daemon, config, [ANN], "--apply")["complete"]
    store(daemon, config, events_of(ANN))
    assert not (daemon.folder / FAILURES).exists()
    assert erase(daemon, config, [ANN], "--apply")["complete"]


def test_a_buffer_that_does_not_exist_proves_nothing(daemon):
    config = 'buffer { path = "spool" }\n' + block("target", "stdout")
    (reason,) = erase(daemon, config, [ANN], "--apply")["stores"]["buffer after the source"]["undone"]
    assert "does not exist" in reason
    store(daemon, config, events_of(ANN))
    assert erase(daemon, config, [ANN], "--apply")["complete"]


def test_an_error_that_quotes_a_longer_id_keeps_its_text(daemon, receiver):
    listed, others = [ANN, "customer-1234"], [f"jo{ANN}", "customer-12345"]
    errors = [f"{one} is unknown" for one in others] + [rf"refused:\n{ANN}", "u%3Dcustomer-1234."]
    receiver.answer = lambda request: (400, errors[int(json.loads(request.body)[0]["page_title"][-1])].encode())
    options = hcl(url=receiver.url, batching={"max_batch_messages": 1})
    target = block("target", "http", options + "\nresponse_rules { invalid { http_codes = [400] } }")
    store(daemon, config := chain(step("spEnrichedToJson")) + target + FAILURE_FILE, events_of(*others, BOB, BOB))
    assert erase(daemon, config, listed, "--apply")["complete"]
    left = (daemon.folder / FAILURES).read_text()
    assert (left.count(" is unknown"), left.count("this text was erased")) == (2, 2)


@pytest.mark.parametrize(
    ("listed", "error", "is_erased"),
    [
        ("4711023", "unknown user 4711023", False),
        (ANN, f"jo.{ANN} is unknown", True),
        (ANN, f"jo+{ANN} is unknown", True),
        ("jo+ann@shop.test", "user 'jo+ann@shop.test' is unknown", True),
        ("customer1234", "用户customer1234不存在", True),
    ],
)
def test_an_error_that_quotes_the_id_is_erased_unless_the_id_is_short(daemon, receiver, listed, error, is_erased):
    receiver.answer = lambda _: (400, error.encode())
    target = block("target", "http", hcl(url=receiver.url) + "\nresponse_rules { invalid { http_codes = [400] } }")
    store(daemon, config := chain(step("spEnrichedToJson")) + target + FAILURE_FILE, events_of(BOB))
    assert listed in (before := (daemon.folder / FAILURES).read_text())
    is_complete = erase(daemon, config, [listed], "--apply")["complete"]
    left = (daemon.folder / FAILURES).read_text()
    assert (is_complete, listed not in left, left != before) == (is_erased,) * 3


@pytest.mark.parametrize(("listed", "is_erased"), [(ANN, True), ("4711023", False)])
def test_the_errors_of_somebody_elses_bad_row_follow_the_same_rule(daemon, listed, is_erased):
    script = f'function process(event) {{ throw new Error("the card belongs to {listed}") }}'
    parameters = {"script": base64.b64encode(script.encode()).decode()}
    put_enrichment(daemon.folder / "enrichments", "javascript_script_config", parameters)
    enrich = step("enrich", schemas_path=EXAMPLE_SCHEMAS, enrichments_path="enrichments")
    config = chain(use("base64Decode"), enrich) + FAILURE_FILE + block("target", "stdout")
    store(daemon, config, [base64.b64encode(post({"uid": BOB}))])
    assert listed in (before := (daemon.folder / FAILURES).read_text())
    is_complete = erase(daemon, config, [listed], "--apply")["complete"]
    left = (daemon.folder / FAILURES).read_text()
    assert (is_complete, listed not in left, left != before) == (is_erased,) * 3
    assert json.loads(left)["data"]["payload"] == json.loads(before)["data"]["payload"]

    mended = chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS)) + to_file("again", "failure_target") + to_file("good")
    assert daemon.run(mended, b"", "replay", FAILURES).status == 0
    assert [columns_of(one)["user_id"] for one in read_lines(daemon.folder / "good")] == [BOB]


def test_a_bad_row_is_judged_by_the_whole_of_a_long_parameter(daemon):
    config = chain(use("base64Decode"), step("enrich", schemas_path=EXAMPLE_SCHEMAS)) + FAILURE_FILE
    padding = [entity("com.acme/user", {"email": BOB})] * 9
    broken = [{"schema": "iglu:com.acme/user/1-0-0", "data": {"email": one}} for one in (ANN, BOB)]
    store(daemon, config, [base64.b64encode(post({"cx": in_base64(wrap([*padding, one]))})) for one in broken])
    before = (daemon.folder / FAILURES).read_text()
    receipt = erase(daemon, config, [ANN], "--apply", fields=[PATH])
    assert (receipt["stores"]["failure target"]["unreadable"], receipt["complete"]) == (1, False)
    assert (daemon.folder / FAILURES).read_text() == before


def test_a_refused_request_whose_path_was_cut_inside_the_id_is_not_done(daemon):
    config = chain(use("base64Decode"), step("enrich", schemas_path=EXAMPLE_SCHEMAS)) + FAILURE_FILE
    store(daemon, config, [base64.b64encode(payload(path=f"/unsubscribe/mary-{one}")) for one in (ANN, BOB)])
    before = (daemon.folder / FAILURES).read_text()
    assert erase(daemon, config, [f"mary-{ANN}"], "--apply")["stores"]["failure target"]["unreadable"] == 1
    assert (daemon.folder / FAILURES).read_text() == before


def test_an_id_is_seen_in_an_error_page_that_escapes_it_as_html(daemon, receiver):
    receiver.answer = lambda _: (400, b"<pre>unknown user &quot;o&#39;brien@shop.test&quot;</pre>")
    target = block("target", "http", hcl(url=receiver.url) + "\nresponse_rules { invalid { http_codes = [400] } }")
    store(daemon, config := chain(step("spEnrichedToJson")) + target + FAILURE_FILE, events_of(BOB))
    assert erase(daemon, config, ["o'brien@shop.test"], "--apply")["complete"]
    assert "brien" not in (daemon.folder / FAILURES).read_text()


@pytest.mark.parametrize("listed", [ANN, 43400434])
def test_a_refused_request_keeps_no_copy_of_the_erased_events_in_its_messages(daemon, listed):
    own = PAGE_VIEW | {"page": "Her diagnosis", "ua": "Mozilla/5.0 (X11; Linux)", "uid": listed}
    items = [own, PAGE_VIEW | {"uid": BOB}]
    bodies = [items, {"data": items}, {"schema": "payload_data", "data": items}]
    requests = [payload(path="/com.snowplowanalytics.snowplow/tp2", body=json.dumps(one)) for one in bodies]
    requests.append(payload(path="/com.mailgun/v1", body=json.dumps(items), content_type="application/json"))
    config = chain(use("base64Decode"), step("enrich", schemas_path=EXAMPLE_SCHEMAS)) + FAILURE_FILE + to_file("good")
    store(daemon, config, map(base64.b64encode, requests))
    assert erase(daemon, config, [str(listed)], "--apply")["complete"]
    rows = [one.decode() for one in read_lines(daemon.folder / FAILURES)]
    assert [(str(listed) in row, "diagnosis" in row) for row in rows] == [(False, False)] * 4
    assert all(BOB in json.loads(row)["data"]["payload"]["body"] for row in rows)


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("/com.shop/v1", {"customer": ANN, "data": [{"sku": "1"}]}),
        ("/com.shop/v1", {"e": "signup", "customer": ANN}),
        ("/com.snowplowanalytics.snowplow/tp2", {"customer": ANN, "data": [PAGE_VIEW]}),
        ("/com.snowplowanalytics.snowplow/tp2", {"customer": ANN}),
    ],
)
def test_an_id_in_a_body_outside_any_trackers_event_is_not_overlooked(path, sent):
    request = payload(path=path, body=json.dumps(sent))
    fates = [ListedPeople.of({"user_id": [one]}).fate_of(request) for one in (ANN, BOB)]
    assert fates == [Fate.UNREADABLE, Fate.KEPT]


def test_the_ids_for_others_keep_the_letter_case_in_which_they_were_sent(daemon):
    ids = ["Ann.Lee@Shop.test", "E621E1F8-C36C-495A-93FC-0C247A3E6E5F"]
    erase(daemon, block("target", "stdout") + FAILURE_FILE, ids, "--ids-for-others", "others.json")
    (target,) = json.loads((daemon.folder / "others.json").read_text())["ids_for_others"]
    assert target["ids"]["user_id"] == sorted([*ids, *map(str.lower, ids)])
