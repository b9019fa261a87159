"""The page of `dev`, in Chromium. With SCREENSHOTS set to a folder, it leaves pictures there."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.support.browser import photograph, playwright_context, serve
from tests.support.command import ROOT
from tests.support.dev import Dev
from tests.support.events import entity, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, SP, put_schema

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]
expect.set_options(timeout=60_000)

SCRIPT = """
    import { newTracker, trackPageView, trackSelfDescribingEvent } from "@snowplow/browser-tracker";
    const acme = (name, data) => ({ schema: `iglu:com.acme/${name}/jsonschema/1-0-0`, data });
    newTracker("main", "http://127.0.0.1:PORT", { appId: "shop" });
    trackPageView({ context: [acme("user", { email: "ann@example.com" })] });
    window.sendProduct = () => trackSelfDescribingEvent({ event: acme("product", { sku: 5 }) });
"""
MARKUP = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture
def browser():
    with playwright_context() as context:
        yield context


def test_a_failed_event_is_explained_and_mended(daemon, receiver, browser):
    shutil.copytree(EXAMPLE_SCHEMAS, iglu := daemon.folder / "iglu")
    put_schema(iglu, f"{SP}/web_page", {"required": ["id"]})  # stands in for Iglu Central's
    dev = Dev(daemon, "--schemas", "iglu", "--config", ROOT / "examples" / "collector" / "routes.hcl")
    serve(receiver, SCRIPT, dev.port)
    shop, page, asked, errors = browser.new_page(), browser.new_page(), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(dev.url)
    expect(page.get_by_text("No events yet")).to_be_visible()
    photograph(page, "empty")

    shop.goto(f"{receiver.url}/shoes")
    shop.evaluate("sendProduct()")
    rows, panel = page.locator("tbody tr[data-key]"), page.get_by_role("complementary")
    expect(rows.locator(".badge")).to_have_text(["failed", "good"])
    rows.first.click()
    expect(panel).to_contain_text('The field sku breaks the rule "type" of iglu:com.acme/product/jsonschema/1-0-0')
    page.emulate_media(color_scheme="dark")
    photograph(page, "failed-dark")
    page.emulate_media(color_scheme="light")

    put_schema(iglu, "com.acme/product", {"properties": {"sku": {"type": ["string", "integer"]}}})
    shop.evaluate("sendProduct()")
    expect(rows.locator(".badge")).to_have_text(["good", "failed", "good"])

    page.keyboard.press("Escape")
    expect(rows.nth(1)).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(panel.locator("del")).to_have_text("ann@example.com")
    expect(panel.locator("mark:visible").first).to_have_text("IP")
    photograph(page, "dev")
    assert (errors, [url for url in asked if not url.startswith(dev.url)]) == ([], [])


def test_ten_thousand_events_and_text_that_stays_text(daemon, browser):
    dev = Dev(daemon, "--schemas", EXAMPLE_SCHEMAS)
    for start in range(0, 10_500, 500):
        dev.track(*({"aid": f"app{at % 7}", "url": f"https://shop.test/{at}/"} for at in range(start, start + 500)))
    dev.track({"aid": MARKUP, "co": wrap([entity("com.acme/product", {"sku": "A", "name": MARKUP})])})
    page = browser.new_page()
    page.goto(f"{dev.url}/micro/ui")
    rows, position = page.locator("tbody tr[data-key]"), page.locator("#position")
    expect(position).to_contain_text("of 10,000 events")
    expect(rows).to_have_count(50)

    page.get_by_role("button", name="Columns").click()
    page.get_by_label("Find a column").fill("product_1.name")
    page.get_by_role("checkbox").check()
    photograph(page, "columns")
    page.keyboard.press("Escape")
    expect(rows.first.locator("td").last).to_have_text(MARKUP)
    rows.first.click()
    expect(page.get_by_role("complementary")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0

    rows.nth(1).click()
    page.get_by_role("complementary").get_by_role("button", name="app6").click()
    expect(position).to_contain_text("of 1,429 events")
    page.keyboard.press("/")
    page.keyboard.type("test/10499/")
    expect(position).to_contain_text("of 1 event")
    page.reload()
    expect(position).to_contain_text("of 1 event")


def test_another_site_can_neither_read_nor_reset(daemon, receiver, browser):
    dev = Dev(daemon)
    dev.track({})
    receiver.answer = lambda request: (200, b"<body>", {"Content-Type": "text/html"})
    page = browser.new_page()
    page.goto(receiver.url)
    attempts = """async (url) => {
        await fetch(`${url}/micro/reset`, { mode: "no-cors", method: "POST" }).catch(() => null);
        const image = { referrerPolicy: "no-referrer", src: `${url}/micro/reset` };
        await new Promise((done) => Object.assign(new Image(), { onerror: done, ...image }));
        return fetch(`${url}/micro/good`).then((answer) => answer.text(), () => "refused");
    }"""
    assert page.evaluate(attempts, dev.url) == "refused"
    assert [page.goto(f"http://rebound.test:{dev.port}/micro/{path}").status for path in ("good", "reset")] == [
        403,
        403,
    ]
    assert dev.micro("all")["total"] == 1
