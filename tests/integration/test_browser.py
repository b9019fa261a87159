"""Snowplow's browser tracker, with its default settings, in Chromium, from another origin."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support.command import DATA_ONLY, FAILURE_FILE, block, chain, free_port, hcl, read_lines, step, wait_until
from tests.support.events import columns_of, entities_of
from tests.support.payloads import EXAMPLE_SCHEMAS, SP, put_schema
from tests.support.tools import npm_packages

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]

SCRIPT = """
    import { newTracker, trackPageView, trackSelfDescribingEvent, trackStructEvent } from "@snowplow/browser-tracker";
    const product = (data) => ({ schema: "iglu:com.acme/product/jsonschema/1-0-0", data });
    newTracker("main", "http://127.0.0.1:PORT", { appId: "shop" });
    trackPageView({ context: [product({ sku: "é🎉" })] });
    trackStructEvent({ category: "cart", action: "add", value: 2.5 });
    trackPageView({ context: [product({ sku: 5 })] });
    trackSelfDescribingEvent({ event: product({ sku: "B" }) });
"""
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *["--no-sandbox"] * (os.geteuid() == 0),  # it does not start as root otherwise
]


def test_events_from_a_page(daemon, receiver):
    modules, port = npm_packages("tracker", "@snowplow/browser-tracker@4", "esbuild@0.25"), free_port()
    bundle = subprocess.check_output(
        [modules / ".bin" / "esbuild", "--bundle"], input=SCRIPT.replace("PORT", str(port)).encode(), cwd=modules.parent
    )
    page = b'<!doctype html><meta charset="utf-8"><title>Shop</title><body><script src="/app.js"></script>'
    receiver.answer = lambda r: (200, bundle) if r.path == "/app.js" else (200, page, {"Content-Type": "text/html"})
    shutil.copytree(EXAMPLE_SCHEMAS, daemon.folder / "iglu")
    put_schema(daemon.folder / "iglu", f"{SP}/web_page", {"required": ["id"]})  # stands in for Iglu Central's
    source = block("source", "collector", hcl(url=f"127.0.0.1:{port}"))
    process = daemon.start(source + chain(step("enrich", schemas_path="iglu")) + DATA_ONLY + FAILURE_FILE)
    wait_until(lambda: "Listening" in process.log())

    command = ["chromium", *FLAGS, f"--user-data-dir={daemon.folder}/profile", f"{receiver.url}/shop?a=b"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
        try:
            wait_until(
                lambda: len(read_lines(process.out)) >= 3 and read_lines(daemon.folder / "failed-events.jsonl"), 120
            )
        finally:
            browser.terminate()
    process.terminate()
    done = daemon.finish(process)

    view, structured, described = events = list(map(columns_of, done.lines))
    assert (view["page_title"], view["page_urlpath"], view["page_urlport"]) == (
        "Shop",
        "/shop",
        str(receiver.server_port),
    )
    assert {"sku": "é🎉"} in [one["data"] for one in entities_of(done.lines[0])]
    assert (structured["se_value"], json.loads(described["unstruct_event"])["data"]["data"]) == ("2.5", {"sku": "B"})
    assert all("Chrome" in event["useragent"] and int(event["br_viewwidth"]) for event in events)
    assert len({(event["network_userid"], event["domain_userid"]) for event in events}) == 1  # so the cookie came back
    (row,) = done.failures
    assert ("schema_violations" in row["schema"], "$.sku" in json.dumps(row)) == (True, True)
