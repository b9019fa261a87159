import http.client
import itertools
import json
import shutil
import signal
import threading
import time
from pathlib import Path

import duckdb
import psutil
import pytest

from tests.support.certificates import Certificates
from tests.support.command import (
    DATA_ONLY,
    FAILURE_FILE,
    HASHING,
    block,
    chain,
    free_port,
    hcl,
    own_mb,
    read_lines,
    route,
    step,
    wait_until,
)
from tests.support.enrichments import as_lines, enrich_steps
from tests.support.events import entity, line, wrap
from tests.support.object_stores import all_lines_in
from tests.support.payloads import post, put_enrichment, put_schema, resolver_file
from tests.support.receiver import Receiver
from tests.support.reporters import probe

pytestmark = pytest.mark.slow

PROBES = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'
ENDLESS = "retry {\n transient {\n delay_ms = 100\n max_attempts = 0\n }\n}\n"


class Running:
    def __init__(self, daemon, config, *options, failures=FAILURE_FILE):
        self._daemon, self._failures, self.path = daemon, failures, daemon.folder / "config.hcl"
        self.process = daemon.start(config + failures, *options)
        # By then it handles SIGHUP.
        wait_until(
            lambda: any(one.laddr.endswith(".tap") for one in psutil.Process(self.process.pid).net_connections("unix"))
        )

    def outcomes(self):
        return [text for text in self.process.log().splitlines() if "Reloaded the" in text or "was refused" in text]

    def reload(self, config=None):
        """Returns the line that it logs."""
        count = len(self.outcomes())
        if config is not None:
            self.path.write_text(config + self._failures)
        self.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: self.outcomes()[count:])[0].replace('\\"', '"')

    def send(self, *lines):
        self.process.stdin.write(b"\n".join([*lines, b""]))
        self.process.stdin.flush()

    def through(self, data):
        count = len(read_lines(self.process.out))
        self.send(data)
        return wait_until(lambda: read_lines(self.process.out)[count:])[0]

    def finish(self):
        done = self._daemon.finish(self.process)
        assert done.status == 0, done.stderr
        return done


def http_target(url, **options):
    return block("target", "http", hcl(url=url, **options))


def file_target(path):
    return block("target", "file", hcl(path=path))


def versioned(version):
    return chain(*(step("jq", jq_command=f".{key} = {version}") for key in "ab"))


def post_to(port, body):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/", body)
    return connection.getresponse().status


def test_under_load_no_request_is_refused_and_each_message_meets_one_version_in_order(daemon):
    source = block("source", "http", hcl(url=f"127.0.0.1:{(port := free_port())}"))
    running = Running(daemon, source + versioned(0) + DATA_ONLY)
    wait_until(lambda: "name=source" in running.process.log())
    statuses, is_done = [], threading.Event()

    def keep_sending():
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.auto_open = False
        connection.connect()
        for start in itertools.count(0, 20):
            connection.request("POST", "/", b"\n".join(b'{"n":%d}' % n for n in range(start, start + 20)))
            with connection.getresponse() as response:
                statuses.append((response.status, response.read()))
            if is_done.wait(0.005):
                return

    (sender := threading.Thread(target=keep_sending)).start()
    for config in (versioned(1) + DATA_ONLY, versioned(2) + route("a", DATA_ONLY), versioned(3) + DATA_ONLY):
        assert "Reloaded" in running.reload(source + config)
        wait_until(lambda count=len(statuses): len(statuses) > count + 2)  # noqa: B008
    assert sender.is_alive()
    is_done.set()
    sender.join()
    running.process.terminate()
    found = running.finish().objects
    assert (set(statuses), [one["n"] for one in found]) == ({(202, b"")}, list(range(20 * len(statuses))))
    assert [key for key, _ in itertools.groupby((one["a"], one["b"]) for one in found)][-3:] == [(1, 1), (2, 2), (3, 3)]


def test_messages_that_wait_for_a_dead_url_go_to_the_mended_one_in_order(daemon, receiver):
    ordered = {"batching": {"max_concurrent_batches": 1, "max_batch_messages": 3}}
    running = Running(daemon, versioned(0) + ENDLESS + http_target(f"http://127.0.0.1:{free_port()}", **ordered))
    running.send(*(b'{"n":%d}' % n for n in range(20)))
    wait_until(lambda: "Retrying" in running.process.log())
    workers = psutil.Process(running.process.pid).children()
    assert "Reloaded" in running.reload(versioned(0) + ENDLESS + http_target(receiver.url, **ordered))
    assert psutil.Process(running.process.pid).children() == workers  # the chain is unchanged
    assert running.finish().totals["unacknowledged"] == 0
    assert [one["n"] for request in receiver.requests for one in json.loads(request.body)] == list(range(20))


def test_concurrent_batches_reach_the_next_target_in_order(daemon):
    dead = http_target(
        f"http://127.0.0.1:{free_port()}", batching={"max_batch_messages": 2, "max_concurrent_batches": 20}
    )
    running = Running(daemon, ENDLESS + dead)
    running.send(*(sent := [b"%d" % n for n in range(60)]))
    wait_until(lambda: running.process.log().count("Retry failed") > 3)
    assert "Reloaded" in running.reload(ENDLESS + file_target("out"))
    running.finish()
    assert read_lines(daemon.folder / "out") == sent


def test_a_dead_url_is_mended_after_a_step_that_is_always_built_again(daemon, receiver):
    (daemon.folder / "resolver.json").write_text(resolver_file(f"{receiver.url}/iglu"))
    steps = chain(enrich_steps(daemon.folder, resolver_path="resolver.json"), step("spEnrichedToJson")) + ENDLESS
    running = Running(daemon, steps + http_target(f"http://127.0.0.1:{free_port()}"))
    running.send(*as_lines(post({})))
    wait_until(lambda: "Retrying" in running.process.log())
    assert "Reloaded" in running.reload(steps + http_target(receiver.url))
    assert running.finish().totals["kept"] == 1


def test_other_retries_do_not_cut_a_write_off(daemon, receiver):
    reloaded = threading.Event()
    receiver.answer = lambda request: reloaded.wait(60) and 200
    running = Running(daemon, target := http_target(receiver.url, request_timeout_in_millis=60_000))
    running.send(b"1")
    wait_until(lambda: receiver.requests)
    assert "Reloaded" in running.reload(target + ENDLESS)
    reloaded.set()
    assert (running.finish().totals["kept"], len(receiver.requests)) == (1, 1)


def test_other_retries_apply_to_a_target_that_stays(daemon):
    running = Running(daemon, (dead := http_target(f"http://127.0.0.1:{free_port()}")) + ENDLESS)
    assert "Reloaded" in running.reload(dead + ENDLESS.replace("max_attempts = 0", "max_attempts = 1"))
    running.send(b"1")
    assert running.process.wait(40) == 1


def test_a_write_that_hangs_is_cut_off(daemon, receiver):
    never = threading.Event()
    receiver.answer = lambda request: 200 if request.path == "/new" else never.wait(60) and None
    impatient = "engine { shutdown_timeout_seconds = 2 }\n"
    running = Running(daemon, http_target(f"{receiver.url}/old", request_timeout_in_millis=60_000) + impatient)
    running.send(b"1")
    wait_until(lambda: receiver.requests)
    assert "Reloaded" in running.reload(http_target(f"{receiver.url}/new") + impatient)
    running.finish()
    assert [(one.path, one.body) for one in receiver.requests] == [("/old", b"[1]"), ("/new", b"[1]")]


def test_a_target_behind_a_buffer_that_never_opened_is_mended(daemon):
    source = block("source", "http", hcl(url=f"127.0.0.1:{(port := free_port())}")) + 'buffer { path = "spool" }\n'
    running = Running(daemon, source + file_target("absent/out"))
    wait_until(lambda: "name=source" in running.process.log())
    assert post_to(port, b"1") == 202
    assert "Reloaded" in running.reload(source + file_target("out"))
    wait_until(lambda: read_lines(daemon.folder / "out") == [b"1"])


def test_an_archive_behind_a_buffer_that_never_opened_is_mended(daemon):
    source = block("source", "http", hcl(url=f"127.0.0.1:{(port := free_port())}")) + 'buffer { path = "spool" }\n'
    (daemon.folder / "old").touch()
    running = Running(daemon, source + block("target", "archive", hcl(url="old")))
    wait_until(lambda: "wait in the buffer" in running.process.log())
    assert post_to(port, b"1") == 202
    assert "Reloaded" in running.reload(source + block("target", "archive", hcl(url="new", max_file_seconds=1)))
    wait_until(lambda: all_lines_in(daemon.folder / "new") == [b"1"])


def test_a_batch_that_waits_for_a_dead_registry_goes_through_the_new_chain(daemon):
    (daemon.folder / "resolver.json").write_text(resolver_file(f"http://127.0.0.1:{free_port()}"))
    put_schema(daemon.folder / "iglu", "com.shop/other", {})
    running = Running(daemon, chain(enrich_steps(daemon.folder, resolver_path="resolver.json")) + DATA_ONLY)
    running.send(*as_lines(post({"co": wrap([entity("com.shop/item", {})])})))
    wait_until(lambda: "service is down" in running.process.log())
    put_schema(daemon.folder / "iglu", "com.shop/item", {})
    assert "Reloaded" in running.reload(chain(enrich_steps(daemon.folder)) + DATA_ONLY)
    assert len(running.finish().lines) == 1


def test_a_removed_route_is_drained_first(daemon, receiver):
    receiver.answer = lambda request: None
    staying = route("kept", DATA_ONLY) + ENDLESS + "engine { shutdown_timeout_seconds = 2 }\n" + PROBES
    running = Running(daemon, staying + route("gone", http_target(receiver.url)))
    running.through(b"1")
    assert "the target of route gone did not drain in 2 s" in running.reload(staying)
    assert running.through(b"2") == b"2"
    receiver.answer = lambda request: 200
    assert "Reloaded" in running.reload()
    assert 'The route \\"gone\\" is removed' in running.process.log()
    running.through(b"3")
    wait_until(lambda: 'snowbridge_messages_total{outcome="kept"} 5' in probe(running.process, "/metrics")[1])
    running.finish()
    assert {n for request in receiver.requests for n in json.loads(request.body)} == {1, 2}


def test_a_new_target_gets_nothing_that_has_not_passed_its_new_steps(daemon, receiver):
    receiver.answer = lambda request: 200 if request.path == "/new" else 503
    others = route("out", DATA_ONLY) + ENDLESS + "engine { shutdown_timeout_seconds = 2 }\n"
    running = Running(daemon, others + route("ads", http_target(receiver.url)))
    running.through(b'{"e":"ann@example.com"}')
    wait_until(lambda: "Retrying" in running.process.log())
    scrubbed = route("ads", http_target(f"{receiver.url}/new"), step("scrub", detect={"email": "redact"}))
    (daemon.folder / "config.hcl").write_text(others + scrubbed + FAILURE_FILE)
    running.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "Reloading" in running.process.log())
    running.through(b"{}")
    assert "route ads did not drain" in wait_until(running.outcomes)[0]
    assert "/new" not in {request.path for request in receiver.requests}


def test_a_renewed_certificate_is_read(daemon, tmp_path_factory):
    ours, others = (Certificates(tmp_path_factory.mktemp("tls")) for _ in range(2))
    (trusted := daemon.folder / "ca.pem").write_bytes(Path(others.ca_file).read_bytes())
    with Receiver(tls=ours.server_context()) as receiver:
        running = Running(daemon, http_target(receiver.url, ca_file="ca.pem") + ENDLESS)
        running.send(b"1")
        wait_until(lambda: "Retrying" in running.process.log())
        trusted.write_bytes(Path(ours.ca_file).read_bytes())
        assert "Reloaded" in running.reload()
        wait_until(lambda: receiver.requests)


def test_an_archives_open_file_is_finished(daemon):
    def archive(url):
        return route("out", DATA_ONLY) + route("lake", block("target", "archive", hcl(url=url))) + PROBES

    running = Running(daemon, archive("a"))
    for data, url in ((b"1", "a"), (b"2", "b")):
        running.through(data)
        wait_until(lambda: 'messages_in_flight{route="lake"} 0' in probe(running.process, "/metrics")[1])
        assert "Reloaded" in running.reload(archive(url))
        wait_until(lambda: len(list(daemon.folder.glob("a/**/*.*z*"))) == int(data))  # noqa: B023
    running.through(b"3")
    assert (running.finish().totals["kept"], len(list(daemon.folder.glob("b/**/*.*z*")))) == (6, 1)


def test_what_is_refused_is_told_and_changes_nothing(daemon, receiver):
    monitors = f'monitoring {{\n server {{ address = "127.0.0.1:0" }}\n webhook {{ endpoint = "{receiver.url}" }}\n}}\n'
    source, picking = block("source", "stdin"), step("jq", snowplow_mode=True, jq_command=".")
    (daemon.folder / "exits.py").write_text("import os\nos._exit(3)")
    running = Running(daemon, source + chain(HASHING) + DATA_ONLY + monitors)
    refused = {
        "transform {": "config.hcl:",
        chain(HASHING) + DATA_ONLY: "it has no source block",
        source + chain(HASHING): "it has no target block",
        source + DATA_ONLY: "user_id would no longer be masked",
        source + chain(picking) + DATA_ONLY: "user_id would no longer be masked",
        source + chain(HASHING) + DATA_ONLY + 'buffer { path = "spool" }\n': "it changes a buffer",
        source + chain(HASHING) + file_target("absent/out"): "Failed to open target",
        source + chain(HASHING, step("python", script_path="exits.py")) + DATA_ONLY: "ended the process that tried it",
    }
    for config, said in refused.items():
        assert said in running.reload(config)
    assert b"someone" not in running.through(line(user_id="someone"))
    metrics = probe(running.process, "/metrics")[1]
    assert 'snowbridge_reloads_total{outcome="refused"} 8' in metrics
    assert "snowbridge_config_is_stale 1" in metrics
    wait_until(lambda: any(b"it changes a buffer" in request.body for request in receiver.requests))


def test_a_route_cannot_lose_its_masking_under_another_name(daemon):
    running = Running(daemon, route("a", DATA_ONLY, HASHING))
    assert 'on the route "b", user_id would no longer be masked' in running.reload(route("b", DATA_ONLY))
    assert "Reloaded" in running.reload(route("a", DATA_ONLY, HASHING) + route("raw", file_target("raw")))


def test_neither_suppress_nor_one_of_two_masking_enrichments_can_vanish(daemon):
    (folder := daemon.folder / "enrichments").mkdir()
    (daemon.folder / "erased").write_text("ann\n")
    put_schema(daemon.folder / "iglu", "com.shop/item", {})
    put_enrichment(folder, "anon_ip", {"anonOctets": 2})
    strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": "pepper"}}
    put_enrichment(folder, "pii_enrichment_config", {"pii": [{"pojo": {"field": "se_label"}}], "strategy": strategy})
    steps = enrich_steps(daemon.folder)
    running = Running(daemon, config := chain(steps, step("suppress", fields=["user_id"], list="erased")) + DATA_ONLY)
    assert "no longer be suppressed by user_id" in running.reload(chain(steps) + DATA_ONLY)
    (folder / "pii_enrichment_config.json").unlink()
    assert "se_label would no longer be masked" in running.reload(config)


def test_removing_the_only_route_that_masks_uncovers_no_failure(daemon):
    put_schema(daemon.folder / "iglu", "com.shop/item", {})
    failed_events = 'failed_events_target {\n use "silent" {}\n transform {}\n}\n'
    start = chain(enrich_steps(daemon.folder)) + failed_events + route("raw", file_target("raw"))
    said = Running(daemon, start + route("ads", file_target("ads"), HASHING), failures="").reload(start)
    assert ("records would go to stdout" in said, "events would quote their values" in said) == (True, True)


@pytest.mark.parametrize("option", [{"script_path": "main.py"}, {"module": "main"}])
def test_a_new_worker_runs_the_modules_of_the_running_config(daemon, option):
    (daemon.folder / "main.py").write_text("from kit.helper import DATA\ndef main(m):\n    m.data = DATA\n    return m")
    (daemon.folder / "kit").mkdir()
    (daemon.folder / "kit" / "__init__.py").touch()
    (helper := daemon.folder / "kit" / "helper.py").write_text("DATA = b'masked'")
    running = Running(daemon, chain(step("python", **option)) + DATA_ONLY)
    helper.write_text("DATA = b'half saved'")
    assert "was refused" in running.reload("}")
    assert running.through(b"1") == b"masked"


def test_a_half_saved_schema_is_named_and_an_empty_template_is_refused(daemon, receiver):
    put_schema(daemon.folder / "iglu", "com.shop/item", {})
    (template := daemon.folder / "body").write_text("{{ . }}")
    steps = chain(enrich_steps(daemon.folder), step("spEnrichedToJson"))
    running = Running(daemon, steps + http_target(receiver.url, template_file="body"))
    (daemon.folder / "iglu/schemas/com.shop/item/jsonschema/1-0-0").write_text('{"type": "obj')
    assert "Reloaded" in running.reload()
    assert "com.shop/item/jsonschema/1-0-0 counts as missing, because it is not JSON" in running.process.log()
    template.write_text("")
    assert "body is empty" in running.reload()


def test_scripts_their_modules_and_templates_are_read_again(daemon, receiver):
    files = {
        "main.py": "import helper\ndef main(m):\n    m.data = helper.DATA\n    return m",
        "helper.py": "DATA = b'1'",
        "body": "old {{ index . 0 }}",
    }
    for name, text in files.items():
        (daemon.folder / name).write_text(text)
    running = Running(
        daemon, chain(step("python", script_path="main.py")) + http_target(receiver.url, template_file="body")
    )
    for count, (name, text) in enumerate(
        {"other": "", "helper.py": "DATA = b'22'", "body": "new {{ index . 0 }}"}.items(), 1
    ):
        (daemon.folder / name).write_text(text)
        assert "Reloaded" in running.reload()
        running.send(b"0")
        wait_until(lambda: len(receiver.requests) == count)  # noqa: B023
    assert [request.body for request in receiver.requests] == [b"old 1", b"old 22", b"new 22"]


def test_watch_follows_a_config_map_and_a_script_that_only_a_refused_config_names(daemon):
    def publish(version, script, config):
        (folder := daemon.folder / f"..{version}").mkdir()
        (folder / "main.js").write_text(f"function main(input) {{ input.Data = {script}; return input; }}")
        (folder / "watched.hcl").write_text(config + DATA_ONLY + FAILURE_FILE)
        (daemon.folder / "..next").symlink_to(folder.name)
        (daemon.folder / "..next").rename(daemon.folder / "..data")

    publish(1, '"one"', config := chain(step("js", script_path="main.js")))
    for name in ("main.js", "watched.hcl"):
        (daemon.folder / name).symlink_to(f"..data/{name}")
    running = Running(daemon, "", "--watch", "--config", "watched.hcl")
    assert running.through(b"x") == b"one"
    publish(2, '"two"', config)
    wait_until(running.outcomes)
    assert running.through(b"x") == b"two"
    publish(3, '"three"', chain(step("js", script_path="other.js")))
    wait_until(lambda: "cannot read other.js" in running.process.log())
    (daemon.folder / "other.js").write_text('function main(input) { input.Data = "other"; return input; }')
    wait_until(lambda: len(running.outcomes()) == 3)
    assert running.through(b"x") == b"other"


def test_a_changed_source_is_replaced_and_comes_back_after_a_failure(daemon, receiver):
    def listening_on(port):
        return block("source", "http", hcl(url=f"127.0.0.1:{port}")) + DATA_ONLY

    running = Running(daemon, listening_on(free_port()))
    assert "Reloaded" in running.reload(listening_on(port := free_port()))
    assert post_to(port, b"1") == 202
    assert "cannot listen" in running.reload(listening_on(receiver.server_port))
    assert post_to(port, b"2") == 202
    running.process.terminate()
    assert running.finish().lines == [b"1", b"2"]


def test_monitoring_and_logs_change_too(daemon):
    running = Running(daemon, DATA_ONLY)
    assert json.loads(running.reload(DATA_ONLY + PROBES + 'log_format = "json"\n'))["msg"] == "Reloaded the config"
    assert "snowbridge_config_is_stale 0" in probe(running.process, "/metrics")[1]


@pytest.mark.timeout(600)
def test_many_reloads_leave_memory_and_descriptors_flat(daemon, receiver):
    (daemon.folder / "main.py").write_text("BALLAST = b'x' * 4 * 10**6\ndef main(m):\n    return m")

    def config(number):
        steps = chain(step("python", script_path="main.py"), step("jq", jq_command=f".n = {number}"))
        return steps + route("out", DATA_ONLY) + route(f"r{number % 2}", http_target(f"{receiver.url}/{number}"))

    running, samples = Running(daemon, config(0)), []
    main = psutil.Process(running.process.pid)
    for number in range(1, 41):
        assert ("refused" if number % 10 == 5 else "Reloaded") in running.reload(
            "}" if number % 10 == 5 else config(number)
        )
        running.through(b"{}")
        if number in (20, 40):
            time.sleep(0.5)
            samples.append((own_mb(main), main.num_fds(), main.num_threads(), len(main.children())))
    (megabytes, *counts), (megabytes_after, *counts_after) = samples
    print(samples)
    # A thread's first reload adds up to 4 MB, once. Configs that stayed alive would add 70.
    assert megabytes_after < megabytes + 10, samples
    assert all(after <= before + 1 for before, after in zip(counts, counts_after, strict=True)), samples


def test_a_parked_message_of_a_removed_route_goes_to_the_failure_target_once_an_outage_is_ruled_out(daemon, receiver):
    receiver.answer = lambda request: 500 if request.body == b"[1]" else 200
    staying = route("kept", DATA_ONLY) + PROBES + "engine { shutdown_timeout_seconds = 1 }\n"
    running = Running(daemon, staying + route("gone", http_target(receiver.url)))
    running.through(b"1")
    wait_until(lambda: 'route_suspects{route="gone"} 1' in probe(running.process, "/metrics")[1])
    assert "did not drain" in running.reload(staying)
    running.through(b"2")
    assert "Reloaded" in running.reload()
    assert [record["data"]["payload"] for record in running.finish().failures] == ["1"]


def break_folder(folder):
    shutil.rmtree(folder)
    folder.touch()


def test_a_route_is_not_removed_while_a_buffer_gives_it_an_abandoned_backlog(daemon, receiver):
    rest = 'buffer { path = "spool" }\nengine { max_in_flight_messages = 100 }\n' + route("out", DATA_ONLY) + PROBES
    running = Running(daemon, rest + route("lake", block("target", "archive", hcl(url="old"))))
    running.through(b"-1")
    break_folder(daemon.folder / "old")
    for start in range(0, 1000, 100):
        running.send(*(b"%d" % number for number in range(start, start + 100)))
        wait_until(lambda start=start: len(read_lines(running.process.out)) == start + 101)
    receiver.answer = lambda request: time.sleep(0.3) or 200
    assert "Reloaded" in running.reload(rest + route("lake", http_target(receiver.url)))
    assert "Reloaded" in running.reload(rest)
    running.finish()
    assert sorted(number for one in receiver.requests for number in json.loads(one.body)) == list(range(-1, 1000))


def test_what_a_filter_archive_abandons_and_the_new_steps_keep_reaches_the_target(daemon):
    def config(url, kept):
        filtered = block("filter_target", "archive", hcl(url=url, batching={"flush_period_millis": 1}))
        return 'buffer { path = "spool" }\n' + chain(step("jqFilter", jq_command=kept)) + DATA_ONLY + filtered

    running = Running(daemon, config("old", ".n == 1"))
    running.through(b'{"n":1}')
    break_folder(daemon.folder / "old")
    running.through(b'{"n":2}\n{"n":1}')
    assert "Reloaded" in running.reload(config("new", "true"))
    assert running.finish().objects == [{"n": 1}, {"n": 1}, {"n": 2}]


@pytest.mark.parametrize("place", ["in the route", "after the source"])
@pytest.mark.parametrize("trouble", ["url", "registry"])
def test_a_buffered_archive_in_trouble_is_named_and_mended_without_a_pause(daemon, place, trouble):
    source = block("source", "http", hcl(url=f"127.0.0.1:{(port := free_port())}", ack_timeout_ms=2000)) + PROBES
    (daemon.folder / "resolver.json").write_text(resolver_file(f"http://127.0.0.1:{free_port()}"))
    put_schema(daemon.folder / "iglu", "com.shop/item", {"type": "string"})
    buffer, mended = 'buffer { path = "spool" }\n', {"url": "lake", "schemas_path": "iglu"}
    broken = {"url": "lake", "resolver_path": "resolver.json"} if trouble == "registry" else mended | {"url": "old"}

    def config(options):
        archive = block("target", "archive", hcl(format="parquet", max_file_seconds=1, **options))
        lake = route("lake", archive, extra=buffer * (place == "in the route"))
        return source + buffer * (place == "after the source") + lake + route("out", file_target("out"))

    sent = []

    def send():
        required = {"collector_tstamp": "2026-01-02 03:04:05", "v_collector": "c", "v_etl": "e"}
        sent.append(f"{len(sent):04}")
        assert post_to(port, line(event_id=sent[-1], unstruct_event=entity("com.shop/item", "x"), **required)) == 202

    running = Running(daemon, config(broken))
    wait_until(lambda: "name=source" in running.process.log())
    if trouble == "url":
        wait_until(lambda: any(daemon.folder.glob("old/*")))  # Behind a buffer, a target opens while the source runs.
        break_folder(daemon.folder / "old")
    named = (200, "flowing: into a buffer, since the target of route lake keeps failing")
    wait_until(lambda: send() or ((ready := probe(running.process, "/ready"))[1].startswith(named[1]) and ready))
    time.sleep(1)
    status, text = probe(running.process, "/ready")
    assert (status, text[: len(named[1])]) == named
    (daemon.folder / "config.hcl").write_text(config(mended) + FAILURE_FILE)
    running.process.send_signal(signal.SIGHUP)
    assert "Reloaded" in wait_until(lambda: send() or running.outcomes())[0]
    wait_until(lambda: f'outcome="kept",route="lake"}} {len(sent)}' in probe(running.process, "/metrics")[1])
    running.process.terminate()
    assert running.finish().totals["buffered"] == 0
    rows = duckdb.sql(f"SELECT event_id FROM '{daemon.folder}/lake/**/*.parquet' ORDER BY 1").fetchall()
    assert ([row[0] for row in rows], len(read_lines(daemon.folder / "out"))) == (sent, len(sent))
