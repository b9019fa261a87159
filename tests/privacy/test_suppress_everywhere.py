"""Today's list reaches the events that passed `suppress` earlier, and those that never get that far."""

import base64
import hashlib
import json

import pytest

from tests.support.command import FAILURE_FILE, block, chain, hcl, read_lines, route, step, wait_until
from tests.support.events import entity, line, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, PAGE_VIEW, SP, payload, post

UUID = "c6ef3124-b53a-4b13-a233-0088f79dcbcb"
EMAIL = "com.acme.userInfo.email"
QUICKLY = "retry {\n transient {\n delay_ms = 20\n max_attempts = 0\n }\n}\n"


def suppress(*fields, **options):
    return step("suppress", fields=list(fields or ["user_id"]), list="erased", **options)


def masking(name, strategy="hash", **options):
    rules = {"salt": "sixteen bytes or more", "fields": {name: {"strategy": strategy}}}
    return step("opensnowcat", filters={"transform": rules}, **options)


def event_of(name):
    user = entity("com.acme/userInfo", {"email": f"{name}@example.com"})
    return line(app_id=f"of-{name}", user_id=name, user_ipaddress="203.0.113.7", contexts=[user])


def put_list(daemon, text):
    (daemon.folder / "new").write_text(text)
    (daemon.folder / "new").rename(daemon.folder / "erased")


@pytest.mark.parametrize(
    ("listed", "sent", "is_dropped"),
    [
        ("Ann@Example.com", "ann@example.COM ", True),
        (UUID.upper(), UUID, True),
        (hashlib.sha256(UUID.encode()).hexdigest(), UUID.upper(), True),
        (hashlib.sha256(UUID.upper().encode()).hexdigest(), UUID, True),
        ("cust-1001", " cust-1001", True),
        ("cust-1001", "CUST-1001", False),
        ('["cust-1001"]', "cust-1001", True),
        ('\n[\n  "other",\n  1001\n]\n', "1001", True),
        ("[]", "[]", False),
        ("48213.0", "48213", True),
        ("48213", "48213.0", True),
        ("48213.10", "48213.1", False),
    ],
)
def test_spellings(daemon, listed, sent, is_dropped):
    put_list(daemon, listed)
    assert daemon.transform(suppress(), [line(user_id=sent)]).totals["filtered"] == is_dropped


@pytest.mark.parametrize(
    "text", ["['cust-1']", '[{"id": 1}]', '{"id": "cust-1"}', "- cust-1", 'ids = ["a"]', "'cust-1',", '["a"]\n["b"]']
)
def test_a_list_in_another_notation_is_refused(daemon, text):
    put_list(daemon, text)
    assert "JSON" in daemon.run(chain(suppress()), b"").cause


def test_its_paths_are_checked(daemon):
    put_list(daemon, "\n")
    configs = [
        chain(suppress("com.acme.usr.email", schemas_path=EXAMPLE_SCHEMAS, optional=one)) for one in (False, True)
    ]
    refused, accepted = (daemon.run(config, b"", "validate") for config in configs)
    assert (refused.status, 'did you mean "com.acme.user.email"' in refused.stderr, accepted.status) == (1, True, 0)


@pytest.fixture
def replayed(daemon):
    """The target refuses both events, and Ann is listed before they are replayed."""

    def run(steps, *options, events=None):
        target = block("target", "file", 'path = "out"\n%s')
        put_list(daemon, "\n")
        events = events or [event_of("ann"), event_of("bob")]
        daemon.run(chain(steps) + target % "batching { max_message_bytes = 1 }" + FAILURE_FILE, b"\n".join(events))
        (daemon.folder / "failed-events.jsonl").rename(daemon.folder / "old")
        put_list(daemon, "ann\nann@example.com\n")
        done = daemon.run(chain(steps) + target % "" + FAILURE_FILE, b"", "replay", "old", *options)
        out = b"".join(read_lines(daemon.folder / "out"))
        return done.status, [name for name in ("ann", "bob") if f"of-{name}".encode() in out], done.stderr

    return run


@pytest.mark.parametrize("output_format", ["tsv", "json", "enriched_json"])
@pytest.mark.parametrize("field", ["user_id", EMAIL])
def test_replay_applies_todays_list(replayed, field, output_format):
    status, sent, said = replayed(suppress(field) + masking("user_ipaddress", output_format=output_format))
    assert (status, sent, "1 record suppressed" in said) == (0, ["bob"], True)


def test_so_does_a_replay_without_transforms(replayed):
    assert replayed(suppress() + masking("user_ipaddress"), "--no-transforms")[:2] == (0, ["bob"])


@pytest.mark.parametrize(
    "later",
    [masking("user_id"), step("keep", fields=["app_id"]), step("jq", jq_command="{app_id}", snowplow_mode=True)],
    ids=["a rule", "keep", "a script"],
)
@pytest.mark.parametrize("is_vouched_for", [False, True])
def test_replay_refuses_what_it_cannot_check(replayed, later, is_vouched_for):
    status, sent, said = replayed(suppress() + later, *["--nobody-listed-since"] * is_vouched_for)
    assert (status, sent) == ((0, ["ann", "bob"]) if is_vouched_for else (1, []))
    assert ("--nobody-listed-since" in said) is not is_vouched_for


def test_replay_refuses_a_field_that_was_masked_as_a_copy(replayed):
    events = [event_of("ann").replace(b"\tann\t", b"\tann@example.com\t"), event_of("bob")]
    assert replayed(suppress() + masking(EMAIL), events=events)[:2] == (1, ["bob"])


@pytest.mark.parametrize("strategy", ["hash", "pseudonymize", "redact"])
def test_replay_refuses_an_address_that_was_masked_for_a_part_of_it(replayed, strategy):
    events = [line(app_id="of-ann", user_id="example.com", se_label="ann@example.com"), event_of("bob")]
    steps = suppress("se_label") + masking("user_id", strategy)
    assert replayed(steps, events=events)[:2] == (1, ["bob"])


def test_replay_refuses_a_possible_copy_whose_original_is_gone(replayed):
    steps = suppress("se_label") + masking("user_id", "pseudonymize") + step("keep", fields=["app_id", "se_label"])
    assert replayed(steps, events=[line(app_id="of-ann", user_id="552817", se_label="552817")])[:2] == (1, [])


@pytest.mark.parametrize("field", ["com.acme.userInfo.ids.crm", "com.acme.userInfo.ids", "com.acme.userInfo"])
def test_replay_refuses_a_number_that_became_null_as_a_copy(replayed, field):
    user = entity("com.acme/userInfo", {"ids": {"crm": 8842131}})
    events = [line(app_id="of-ann", user_id="8842131", contexts=[user]), event_of("bob")]
    assert replayed(suppress(field) + masking("user_id"), events=events)[:2] == (1, ["bob"])


def test_replay_refuses_a_field_from_which_a_copy_may_have_been_cut(replayed):
    rules = {"salt": "", "fields": {"domain_userid": {"strategy": "redact", "redact_value": ""}}}
    event = line(app_id="of-ann", user_id="auth0|5f7c8ec7c33c", domain_userid="5f7c8ec7c33c")
    assert replayed(suppress() + step("opensnowcat", filters={"transform": rules}), events=[event])[:2] == (1, [])


@pytest.fixture
def sink(receiver):
    def answer(request):
        if receiver.is_up:
            receiver.arrived += [one["user_id"] for one in json.loads(request.body)]
        return 200 if receiver.is_up else 503

    receiver.is_up, receiver.arrived, receiver.answer = False, [], answer
    return receiver


def to(sink, *steps, extra=""):
    own = route("api", block("target", "http", hcl(url=sink.url)), *steps, step("spEnrichedToJson"), extra=extra)
    return chain(suppress()) + own + FAILURE_FILE + QUICKLY


def started_on(daemon, sink, config, *names):
    put_list(daemon, "\n")
    process = daemon.start(config)
    process.stdin.write(b"".join(event_of(name) + b"\n" for name in names))
    process.stdin.flush()
    wait_until(lambda: sink.requests)
    return process


@pytest.mark.parametrize("extra", ["", 'buffer { path = "spool" }'], ids=["in memory", "in a buffer"])
def test_an_event_that_waits_for_its_target_is_checked_again(daemon, sink, extra):
    process = started_on(daemon, sink, to(sink, extra=extra), "ann", "bob")
    put_list(daemon, "ann\n")
    wait_until(lambda: b'"ann"' not in sink.requests[-1].body)
    sink.is_up = True
    done = daemon.finish(process)
    assert (done.status, sink.arrived, done.totals["filtered"], done.failures) == (0, ["bob"], 1, [])


def test_a_backlog_is_checked_after_a_restart(daemon, sink):
    config = to(sink, extra='buffer { path = "spool" }')
    process = started_on(daemon, sink, config, "ann", "bob")
    process.kill()
    process.wait()
    put_list(daemon, "ann\n")
    sink.is_up = True
    assert (daemon.run(config).totals["buffered"], sink.arrived) == (0, ["bob"])


@pytest.mark.parametrize(
    "later",
    [masking("user_id", "pseudonymize"), step("scrub", salt="s" * 16, patterns={"(C-)?[0-9]{5}": "pseudonymize"})],
    ids=["a rule", "a pattern"],
)
def test_a_pseudonym_in_a_backlog_is_not_taken_for_a_listed_id(daemon, sink, later):
    config = to(sink, later, extra='buffer { path = "spool" }')
    process = started_on(daemon, sink, config, "48213")
    process.kill()
    process.wait()
    put_list(daemon, pseudonym := json.loads(sink.requests[0].body)[0]["user_id"])
    sink.is_up = True
    daemon.run(config)
    assert sink.arrived == [pseudonym]


def invalid(name):
    user = entity("com.acme/user", {"email": f"{name}@example.com", "plan": 7})
    return {"uid": name, "aid": f"of-{name}", "co": wrap([user])}


@pytest.fixture
def bad_rows(daemon):
    def run(requests, *steps, routes=""):
        put_list(daemon, "ann\nann@example.com\n")
        config = chain(step("base64Decode"), step("enrich", schemas_path=EXAMPLE_SCHEMAS), *steps) + routes
        done = daemon.run(config + FAILURE_FILE, b"\n".join(map(base64.b64encode, requests)))
        assert done.status == 0, done.stderr
        return [[name for name in ("ann", "bob") if f"of-{name}" in json.dumps(row)] for row in done.failures]

    return run


@pytest.mark.parametrize("field", ["user_id", "com.acme.user.email"])
def test_a_listed_persons_invalid_event_is_not_stored(bad_rows, field):
    assert bad_rows([post(invalid("ann"), invalid("bob"))], suppress(field)) == [["bob"]]


def test_nor_is_an_item_or_a_request_that_breaks_the_protocol(bad_rows):
    items = post(invalid("ann") | {"odd": 1}, invalid("bob") | {"odd": 1})
    wholes = [
        post(*map(invalid, names)).replace(b"payload_data", b"payload_dada") for names in (["ann"], ["ann", "bob"])
    ]
    assert bad_rows([items, *wholes], suppress()) == [["bob"], ["ann", "bob"]]


def test_nor_is_a_google_analytics_hit_with_a_wrong_number(bad_rows):
    hits = "\n".join(f"v=1&t=event&ec=of-{name}&ev=12.5&cm1=x&uid={name}&cid=1" for name in ("ann", "bob"))
    listing = suppress("com.google.analytics.measurement-protocol.user.userId", optional=True)
    assert bad_rows([payload(path="/com.google.analytics/v1", body=hits)], listing) == [["bob"]]


@pytest.mark.parametrize(
    ("other", "stored"), [([suppress()], []), ([], [["ann"]]), ([step("spEnrichedToJson")], [["ann"]])]
)
def test_the_row_stays_if_some_route_does_not_suppress(bad_rows, other, stored):
    routes = route("a", block("target", "silent"), suppress()) + route("b", block("target", "silent"), *other)
    assert bad_rows([post(invalid("ann"))], routes=routes) == stored


@pytest.mark.parametrize("steps", [step("spEnrichedToJson") + suppress(), suppress(EMAIL, "user_id")])
def test_an_event_that_fails_before_or_in_the_step_leaves_no_record(daemon, steps):
    put_list(daemon, "ann")
    events = [line(user_id=name, contexts="oops") for name in ("ann", "bob")]
    assert [one["data"]["payload"].encode() for one in daemon.transform(steps, events).failures] == events[1:]


def test_what_an_earlier_step_filters_does_not_reach_the_filter_target(daemon):
    put_list(daemon, "ann")
    nobody = step("spEnrichedFilter", atomic_field="app_id", regex="^x", filter_action="keep")
    daemon.transform(nobody + suppress(), map(event_of, ("ann", "bob")), block("filter_target", "file", 'path = "f"'))
    assert read_lines(daemon.folder / "f") == [event_of("bob")]


def test_replay_refuses_a_copy_that_was_masked_before_the_step_that_it_resumes_at(daemon):
    put_list(daemon, "\n")
    (daemon.folder / "fail.py").write_text("def main(message):\n raise ValueError")
    events = [event_of("ann").replace(b"\tann\t", b"\tann@example.com\t"), event_of("bob")]
    daemon.transform(masking(EMAIL) + step("python", script_path="fail.py") + suppress(), events)
    (daemon.folder / "failed-events.jsonl").rename(daemon.folder / "old")
    (daemon.folder / "fail.py").write_text("def main(message):\n return message")
    put_list(daemon, "ann@example.com")
    done = daemon.run(None, b"", "replay", "old", "--config", "config.hcl")
    assert (done.status, b"of-ann" in done.stdout, b"of-bob" in done.stdout) == (1, False, True)


@pytest.mark.parametrize(
    "later",
    [
        step("scrub", salt="s" * 16, detect={"phone": "pseudonymize"}),
        step("scrub", salt="s" * 16, patterns={"CUST-[0-9]{6}": "pseudonymize"}),
        step("js", script="const main = (m) => m"),
    ],
)
def test_digits_are_checked_again_after_a_step_that_makes_no_pseudonyms(daemon, sink, later):
    process = started_on(daemon, sink, to(sink, later), "48213", "bob")
    put_list(daemon, "48213")
    wait_until(lambda: b"48213" not in sink.requests[-1].body)
    sink.is_up = True
    assert (daemon.finish(process).status, sink.arrived) == (0, ["bob"])


@pytest.mark.parametrize("spared", ["com.acme.account", "com_acme_account.owner.user.id"])
def test_digits_that_scrub_spares_are_checked_again(daemon, sink, spared):
    scrub = step("scrub", salt="s" * 16, detect={"by_name": "pseudonymize"}, **{"except": [spared]})
    config = to(sink, scrub).replace(suppress(), suppress("com.acme.account.owner.user.id"))
    put_list(daemon, "\n")
    process = daemon.start(config)
    process.stdin.write(line(contexts=[entity("com.acme/account", {"owner": {"user": {"id": "48213"}}})]) + b"\n")
    process.stdin.flush()
    wait_until(lambda: sink.requests)
    put_list(daemon, "48213")
    assert daemon.finish(process).totals["filtered"] == 1


def test_a_list_that_never_stops_changing_is_taken_up_but_for_a_cut_off_line(daemon):
    put_list(daemon, "cy\n")
    process = daemon.start(chain(suppress()) + block("target", "file", hcl(path="out")), bufsize=0)
    process.stdin.write(event_of("bob") + b"\n")
    wait_until(lambda: (daemon.folder / "out").exists() and (daemon.folder / "out").read_bytes())

    def lets_only_bob_pass():
        put_list(daemon, "ann\nbob")
        before = (daemon.folder / "out").read_bytes()
        process.stdin.write(b"".join(event_of(name) + b"\n" for name in ("ann", "cy", "bob")))
        wait_until(lambda: b"of-bob" in (daemon.folder / "out").read_bytes()[len(before) :])
        return b"of-ann" not in (daemon.folder / "out").read_bytes()[len(before) :]

    wait_until(lets_only_bob_pass)
    assert (daemon.finish(process).status, b"of-cy" in (daemon.folder / "out").read_bytes()) == (0, False)


def test_a_list_that_is_lost_holds_up_no_waiting_event(daemon, sink):
    process = started_on(daemon, sink, to(sink), "bob")
    (daemon.folder / "erased").unlink()
    seen = len(sink.requests)
    wait_until(lambda: len(sink.requests) > seen + 5)
    sink.is_up = True
    assert (daemon.finish(process, seconds=30).status, sink.arrived) == (0, ["bob"])


def test_what_waits_for_the_filter_target_is_checked_again(daemon, sink):
    nobody = step("spEnrichedFilter", atomic_field="app_id", regex="^x", filter_action="keep")
    config = chain(suppress(), step("spEnrichedToJson"), nobody) + block("filter_target", "http", hcl(url=sink.url))
    process = started_on(daemon, sink, config + QUICKLY, "ann", "bob")
    put_list(daemon, "ann")
    wait_until(lambda: b'"ann"' not in sink.requests[-1].body)
    sink.is_up = True
    assert (daemon.finish(process).totals["filtered"], sink.arrived) == (2, ["bob"])


@pytest.mark.parametrize("name", ["ann", "bob"])
def test_a_request_in_the_wrong_shape_still_names_its_person(bad_rows, name):
    item, user = PAGE_VIEW | {"aid": f"of-{name}"}, entity("com.acme/user", {"email": f"{name}@example.com"})
    requests = [
        payload(path=f"/{SP}/tp2", body=json.dumps(item | {"uid": name})),
        post(item | {"co": json.loads(wrap([user]))}),
        post(item | {"co": wrap([user, {"data": {}}])}),
        post(item | {"co": json.dumps([user])}),
    ]
    assert len(bad_rows(requests, suppress("user_id", "com.acme.user.email"))) == (4 if name == "bob" else 0)


def test_the_pseudonym_of_a_copy_is_not_taken_for_a_listed_id(daemon, sink):
    own = route(
        "api", block("target", "http", hcl(url=sink.url)), masking("user_id", "pseudonymize", output_format="json")
    )
    put_list(daemon, "\n")
    process = daemon.start(chain(suppress("se_label")) + own + FAILURE_FILE + QUICKLY)
    process.stdin.write(
        line(user_id="77123456", se_label="77123456") + b"\n" + line(user_id="x", se_label="ann") + b"\n"
    )
    process.stdin.flush()
    wait_until(lambda: any(b'"ann"' in one.body for one in sink.requests))
    pseudonym = json.loads(sink.requests[0].body)[0]["se_label"]
    put_list(daemon, f"{pseudonym}\nann")
    wait_until(lambda: b'"ann"' not in sink.requests[-1].body)
    sink.is_up = True
    assert (daemon.finish(process).status, sink.arrived) == (0, [pseudonym])


@pytest.mark.parametrize("earlier", ["", step("spEnrichedToJson")], ids=["in the step", "before it"])
@pytest.mark.parametrize(("field", "listed"), [("user_id", "änn"), (EMAIL, "änn@example.com")])
def test_a_damaged_line_still_names_its_person(daemon, earlier, field, listed):
    def damaged(event):
        return [event.decode().encode("latin-1"), event + b"\xff", event + b"\tmore", event[:-3]]

    put_list(daemon, listed)
    steps = earlier + suppress(field)
    assert daemon.transform(steps, damaged(event_of("änn"))).failures == []
    assert len(daemon.transform(steps, damaged(event_of("böb"))).failures) == 4


@pytest.mark.parametrize("earlier", ["", step("spEnrichedToJson")], ids=["in the step", "before it"])
def test_a_broken_json_column_does_not_hide_the_person_in_another(daemon, earlier):
    def cut_off(name):
        user = entity("com.acme/userInfo", {"email": f"{name}@example.com"})
        whole = line(contexts=[user], derived_contexts=[entity("com.acme/late", {"note": "cut here"})])
        return [whole.partition(b"cut here")[0], whole.replace(b'cut here"', b"")]

    put_list(daemon, "ann@example.com")
    steps = earlier + suppress(EMAIL)
    assert daemon.transform(steps, cut_off("ann")).failures == []
    assert len(daemon.transform(steps, cut_off("bob")).failures) == 2


@pytest.mark.parametrize("broken", [{"schema": "iglu:com.acme/late", "data": {}}, {"data": {}}, 7])
def test_a_broken_entity_does_not_hide_the_person_in_the_next(daemon, broken):
    put_list(daemon, "ann@example.com")
    for name, failures in (("ann", 0), ("bob", 1)):
        event = line(contexts=[broken, entity("com.acme/userInfo", {"email": f"{name}@example.com"})])
        assert len(daemon.transform(suppress(EMAIL), [event]).failures) == failures


def test_each_field_counts_the_events_that_it_suppressed(daemon):
    put_list(daemon, "ann\nbob@example.com\ncat@example.com\n")
    log = daemon.transform(suppress("user_id", EMAIL), map(event_of, ["ann", "bob", "cat", "dan"])).stderr
    for counted in ('suppress user_id" count=1', f'suppress {EMAIL}" count=2', 'suppressed" count=3'):
        assert counted in log


def with_odd_values(name):
    """Returns the texts of some `contexts` that name the person, and that cannot be read for more than one reason."""
    user, late = ("iglu:com.acme/userInfo/jsonschema/1-0-0", {"email": f"{name}@example.com"}), "iglu:com.acme/late"
    odd = {"odd": "ODD"}
    lists = [[(late, odd), user], [(late, {}), (user[0], odd | user[1])], [("iglu:com.acme/userInfo", odd | user[1])]]
    texts = [wrap([{"schema": uri, "data": data} for uri, data in one]) for one in lists]
    return [text.replace('"ODD"', value) for text in texts for value in ('"\\ud83d"', "7" * 5000)]


def test_no_mix_of_faults_hides_the_person(daemon, bad_rows):
    put_list(daemon, "ann@example.com")
    events = [line(app_id=name, contexts=text) for name in ("ann", "bob") for text in with_odd_values(name)]
    assert [one["data"]["payload"][:3] for one in daemon.transform(suppress(EMAIL), events).failures] == ["bob"] * 6
    (daemon.folder / "failed-events.jsonl").unlink()
    items = [{"aid": f"of-{name}", "co": text} for name in ("ann", "bob") for text in with_odd_values(name)[:4]]
    assert bad_rows(list(map(post, items)), suppress(EMAIL, optional=True)) == [["bob"]] * 4
