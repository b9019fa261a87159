"""A page with Snowplow's browser tracker, and Chromium to visit it."""

import contextlib
import os
import shutil
import subprocess

from playwright.sync_api import sync_playwright

from tests.support.tools import npm_packages

# A plugin asks for the tracker of its own release.
TRACKER = ["@snowplow/browser-tracker@4.10.1", "@snowplow/browser-plugin-snowplow-ecommerce@4.10.1"]
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *["--no-sandbox"] * (os.geteuid() == 0),  # it does not start as root otherwise
]


def serve(receiver, script, port):
    modules = npm_packages("tracker", *TRACKER, "esbuild@0.25")
    bundle = subprocess.check_output(
        [modules / ".bin" / "esbuild", "--bundle"], input=script.replace("PORT", str(port)).encode(), cwd=modules.parent
    )
    page = b'<!doctype html><meta charset="utf-8"><title>Shop</title><body><script src="/app.js"></script>'
    receiver.answer = lambda r: (200, bundle) if r.path == "/app.js" else (200, page, {"Content-Type": "text/html"})


@contextlib.contextmanager
def visiting(url, folder):
    with subprocess.Popen(
        ["chromium", *FLAGS, f"--user-data-dir={folder}/profile", url], stderr=subprocess.DEVNULL
    ) as browser:
        try:
            yield
        finally:
            browser.terminate()


@contextlib.contextmanager
def playwright_context():
    """In this browser, the name rebound.test leads to loopback."""
    flags = [flag.replace("MAP *", "MAP rebound.test 127.0.0.1, MAP *") for flag in FLAGS if flag != "--headless"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield chromium.new_context(viewport={"width": 1280, "height": 760})
        chromium.close()


def photograph(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")
