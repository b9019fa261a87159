"""Three incidents, as the status page in Chromium, `status` and the log tell them.

With SCREENSHOTS set to a folder, the tests leave pictures there.
"""

import json
import os
import re
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import FLAGS
from tests.support.collector import TP2, Collector
from tests.support.command import block, chain, hcl, read_lines, route, step, wait_until
from tests.support.events import entity, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, PAGE_VIEW, body
from tests.support.reporters import probe

pytestmark = [pytest.mark.integration, pytest.mark.timeout(300), pytest.mark.xdist_group("status page")]
expect.set_options(timeout=60_000)

SERVER = 'monitoring {\n server { address = "127.0.0.1:0" }\n}\n'
PLANTED, TOKEN = "ann.planted@example.com", "hunter-two"


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        flags = [flag for flag in FLAGS if flag != "--headless"]
        yield (browser := playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags))
        browser.close()


class OnCall:
    """What a person on call can see of one daemon."""

    def __init__(self, daemon, page):
        self._daemon, self.page, self._asked, self._errors = daemon, page, [], []
        page.on("request", lambda request: self._asked.append(request.url))
        page.on("pageerror", lambda error: self._errors.append(error))

    def look_at(self, process):
        self._process = process
        port = wait_until(lambda: re.search(r"name=monitoring port=(\d+)", process.log()))[1]
        self._url = f"http://127.0.0.1:{port}/"
        self.page.goto(self._url)
        return self.page.locator("#problems li")

    def status(self, *options):
        done = self._daemon.run(None, b"", "status", "--pid", str(self._process.pid), *options)
        assert done.status == 0, done.stderr
        return " ".join(done.stdout.decode().split())

    def all_say(self, *texts, log):
        said = self.status()
        for text in texts:
            expect(self.page.locator("#problems")).to_contain_text(text)
            assert text in said.partition(" Flow ")[0]
        wait_until(lambda: re.search(log, self._process.log()))
        probed = [probe(self._process, path)[1] for path in ("/status", "/ready", "/metrics")]
        for shown in (self.page.content(), said, self._process.log(), *probed):
            assert "planted" not in shown
            assert TOKEN not in shown
        assert (self._errors, [url for url in self._asked if not url.startswith(self._url)]) == ([], [])

    def photograph(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.screenshot(path=f"{folder}/{name}.png", full_page=True)


@pytest.fixture
def on_call(daemon, chromium, tmp_path_factory):
    daemon.environment["TMPDIR"] = str(tmp_path_factory.mktemp("t"))
    with chromium.new_context(viewport={"width": 1280, "height": 760}) as context:
        yield OnCall(daemon, context.new_page())


def send(process, count):
    process.stdin.write(f"{json.dumps({'email': PLANTED})}\n".encode() * count)
    process.stdin.flush()


def test_a_release_that_breaks_orders(daemon, on_call):
    collector = Collector(daemon, SERVER, chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS)))
    problems = on_call.look_at(collector.process)
    expect(on_call.page.locator("#headline")).to_contain_text("Nothing is wrong")
    on_call.photograph("well")

    def order(price):
        product = entity("com.acme/product", {"sku": "A", "price": price})
        return PAGE_VIEW | {"aid": "shop", "uid": PLANTED, "co": wrap([product])}

    orders = body(*[order(PLANTED)] * 208, *[order(5)] * 12)
    assert collector.ask("POST", TP2, orders, Content_Type="application/json").status == 200
    assert len(read_lines(daemon.folder / "failed-events.jsonl")) == 208
    cause = "$.price breaks the rule type of iglu:com.acme/product/jsonschema/1-0-0, app_id shop"
    on_call.all_say("208 messages failed", cause, log=r"\$\.price.*com\.acme/product|com\.acme/product.*\$\.price")
    expect(problems).to_have_count(1)
    expect(on_call.page.locator("#failures td").first).to_have_text("208")

    on_call.page.set_viewport_size({"width": 360, "height": 700})
    assert on_call.page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(problems.get_by_text(cause)).to_be_in_viewport()
    on_call.photograph("orders-phone")


def test_a_token_that_expires(daemon, receiver, on_call):
    receiver.answer = lambda request: (401, f"{request.headers['Authorization']} has expired: {PLANTED}".encode())
    target = block("target", "http", hcl(url=receiver.url) + f'headers = {{ Authorization = "Bearer {TOKEN}" }}')
    retry = "retry {\n setup {\n delay_ms = 200\n max_attempts = 0\n }\n}\n"
    process = daemon.start(SERVER + retry + route("ads", target) + route("lake", block("target", "silent")))
    send(process, 3)
    problems = on_call.look_at(process)
    wait_until(lambda: probe(process, "/ready")[0] == 503 and receiver.requests)
    on_call.all_say("The target of route ads keeps failing", "HTTP 401 Unauthorized", "3 messages wait", log="401")
    assert f"<hidden> has expired: {PLANTED}" in (answers := on_call.status("--answers"))
    assert TOKEN not in answers
    on_call.page.emulate_media(color_scheme="dark")
    on_call.photograph("token-dark")

    receiver.answer = lambda _: 200
    expect(problems).to_have_count(0)
    on_call.page.keyboard.press("Tab")
    on_call.page.keyboard.press("Enter")
    expect(on_call.page.get_by_role("alert")).to_contain_text("Paused")
    process.kill()
    on_call.page.keyboard.press("Enter")
    expect(on_call.page.get_by_role("alert")).to_contain_text("The daemon does not answer")


def test_a_slow_api_behind_a_buffer(daemon, receiver, on_call):
    has_recovered = threading.Event()
    receiver.answer = lambda _: (has_recovered.wait(1), 200)[1]
    batching = "batching {\n max_batch_messages = 1\n max_concurrent_batches = 1\n}"
    slow = route("ads", block("target", "http", hcl(url=receiver.url) + batching), extra='buffer { path = "a" }\n')
    lake = route("lake", block("target", "archive", hcl(url="lake")), extra='buffer { path = "b" }\n')
    process = daemon.start(SERVER + slow + lake)
    send(process, 400)
    problems = on_call.look_at(process)
    ready = wait_until(lambda: "open files" in (text := probe(process, "/ready")[1]) and "ads" in text and text)
    assert re.match(r"flowing: \d+ messages wait for the target of route ads, the oldest for \d+ s; ", ready)
    assert "400 messages wait for the target of route lake to finish its open files" in ready
    assert float(re.search(r"^snowbridge_source_lag_seconds (.*)", probe(process, "/metrics")[1], re.M)[1]) >= 10
    on_call.all_say("The target of route ads is behind", "messages wait", log="target of route ads is behind")
    expect(problems).to_have_count(1)
    expect(problems).to_contain_text(re.compile(r"The last write took .* drains in \d+ min"))
    on_call.photograph("slow")

    has_recovered.set()
    wait_until(lambda: not json.loads(probe(process, "/status")[1])["problems"])
