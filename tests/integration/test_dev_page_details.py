"""Sorting, searching, clicking and waiting on the page of `dev`. The tests share one daemon and one browser."""

import json
import random
import signal
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from snowbridge_py.workbench.dev.origins import origin_from_text
from tests.support.browser import photograph, playwright_context
from tests.support.collector import TP2
from tests.support.command import Command, block, chain, route, step
from tests.support.dev import Dev
from tests.support.events import entity, wrap
from tests.support.payloads import SP, put_schema
from tests.support.receiver import Receiver

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]
expect.set_options(timeout=60_000)

PRICE = "contexts_com_acme_product_1.price"
TARGET_URL = "unstruct_event_com_snowplowanalytics_snowplow_link_click_1.targetUrl"
ARABIC = "مرحبا بالعالم!"
SCRIPT = 'function process(event) { if (event.getApp_id() === "throws") throw new Error("no"); }'
DROP = 'filters { drop { user_id = { equals = ["robot"] } } }'
CONFIG = (
    chain(
        step("enrich", schemas_path="."),
        f'use "opensnowcat" {{\n{DROP}\n}}',
        step("spEnrichedFilter", atomic_field="app_id", regex="^test", filter_action="drop"),
        step("jqFilter", snowplow_mode=True, jq_command='.platform != "tv" or .unstruct_event_a_1.b[0].c'),
    )
    + route(
        "ads",
        block("target", "stdout"),
        step("jq", snowplow_mode=True, jq_command='if .app_id == "breaks" then error("no") else {app_id} end'),
    )
    + block("filter_target", "file", 'path = "filtered.tsv"')
    + block("failure_target", "http", 'url = "https://failures.example/"\nbasic_auth_username = env.NOT_SET')
)


@pytest.fixture(scope="module")
def site():
    with Receiver() as receiver:
        receiver.answer = lambda request: (200, b"<body>", {"Content-Type": "text/html"})
        yield receiver


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    command = Command(tmp_path_factory.mktemp("dev"))
    put_schema(command.folder, "com.acme/product", {"properties": {"price": {"type": "number"}}})
    put_schema(command.folder, f"{SP}/link_click", {"properties": {"elementId": {"type": "string"}}})
    yield command
    command.kill_all()


@pytest.fixture(scope="module")
def dev(command, site):
    (command.folder / "scripts").mkdir()
    (command.folder / "scripts" / "label.js").write_text(SCRIPT)
    return Dev(command, "--schemas", ".", "--enrichments", "scripts", "--allow-origin", f"{site.url}/")


@pytest.fixture(scope="module")
def browser():
    with playwright_context() as context:
        yield context


@pytest.fixture
def page(dev, browser):
    dev.micro("reset")
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.goto(f"{dev.url}/micro/ui")
    expect(page.get_by_text("No events yet")).to_be_visible()
    yield page
    page.close()
    assert errors == []


def products(*data):
    return {"co": wrap([entity("com.acme/product", one) for one in data])}


def own_event(name, data):
    return {"e": "ue", "ue_pr": json.dumps(entity(f"{SP}/unstruct_event", entity(name, data)))}


def rows(page):
    return page.locator("tbody tr[data-key]")


def cells(page, number):
    return rows(page).locator(f"td:nth-child({number + 2})")


def panel(page):
    return page.get_by_role("complementary")


def go_to(page, /, **view):
    page.evaluate("(fragment) => { location.hash = fragment }", quote(json.dumps(view)))


def test_numbers_and_times_sort_by_their_size(dev, page):
    prices, times = [10, 0.5, 100, -3, 2], [1767323045120, 1767323045000, 1767323046000, 1767323044999, 1767323045001]
    pairs = zip(prices, times, strict=True)
    dev.track(*(products({"price": one}) | {"se_va": str(one), "dtm": str(time)} for one, time in pairs), {})
    go_to(page, columns=[PRICE])
    for order in (["-3", "0.5", "2", "10", "100", ""], ["100", "10", "2", "0.5", "-3", ""]):
        page.get_by_title(f"Sort by {PRICE}").click()
        expect(cells(page, 1)).to_have_text(order)

    def values_by(column):
        found = dev.micro("events", {"page": 1, "pageSize": 9, "filters": [], "sorting": {"column": column}})
        return [event["se_value"] for event in found["events"]]

    assert values_by("se_value") == [-3, 0.5, 2, 10, 100, None]
    assert values_by("dvce_created_tstamp") == [-3, 0.5, 2, 10, 100, None]
    assert dev.micro("columnStats", {"columns": ["se_value"]})["se_value"]["values"] == ["-3", "0.5", "2", "10", "100"]


def test_a_failed_event_has_its_name_its_value_and_its_place(dev, page):
    click = own_event(f"{SP}/link_click", {"elementId": 48213, "targetUrl": "https://shop.test/sale"})
    dev.track(click, own_event("com.acme/unknown", {}), products({"price": 1}, {"price": "9,99"}, {"price": 3}))
    expect(cells(page, 1)).to_have_text(["page_view", "unknown", "link_click"])
    rows(page).first.click()
    expect(panel(page).get_by_role("listitem")).to_contain_text(["product 2 of 3: The field price"])
    expect(panel(page).locator("code")).to_have_text('"9,99"')
    expect(panel(page).locator("summary", has=page.locator(".failed"))).to_contain_text("2 of 3")
    photograph(page, "products")

    page.get_by_role("button", name="Filter by event_name").click()
    page.get_by_label("Value", exact=True).fill("link_click")
    photograph(page, "filter")
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(1)
    rows(page).first.click()
    expect(panel(page).get_by_role("heading", level=2)).to_contain_text("link_click")
    expect(panel(page).locator("code")).to_have_text("48213")
    expect(panel(page).locator("pre:visible").first).to_contain_text('"targetUrl": "https://shop.test/sale"')

    page.get_by_role("button", name="Columns").click()
    page.get_by_label("Find a column").fill("targetUrl")
    page.get_by_role("checkbox", name=TARGET_URL).check()
    page.get_by_role("button", name="Done").click()
    expect(cells(page, 4)).to_have_text("https://shop.test/sale")
    heading = page.get_by_title(f"Sort by {TARGET_URL}")
    expect(heading).to_have_text("targetUrl")
    assert heading.evaluate(
        "(it) => it.getBoundingClientRect().right <= it.closest('th').getBoundingClientRect().right"
    )
    photograph(page, "link-click")
    assert "48213" not in dev.process.log().partition("BAD")[2].partition("\n")[0]


def test_the_time_sorts_and_a_timestamp_is_whole(dev, page):
    dev.track({"aid": "first", "dtm": "1767323045120"})
    expect(rows(page)).to_have_count(1)
    dev.track({"aid": "second"})
    go_to(page, columns=["app_id", "dvce_created_tstamp", "event_name", "page_url", "user_id", "platform", "event"])
    expect(cells(page, 1)).to_have_text(["second", "first"])
    page.get_by_role("button", name="time", exact=True).click()
    expect(cells(page, 1)).to_have_text(["first", "second"])
    assert cells(page, 2).first.evaluate("(it) => it.scrollWidth <= it.clientWidth")


def test_a_malformed_entity_is_named_among_three(dev, page):
    good, uri = entity("com.acme/product", {"price": 1}), "iglu:com.acme/product/jsonschema/1.0.0"
    dev.track(*({"co": wrap([good, odd, good])} for odd in ({"price": 2}, {"schema": uri, "data": {"price": 2}})))
    for number, said in ((0, f'The value is "{uri}"'), (1, "Entity 2 breaks")):
        rows(page).nth(number).click()
        expect(panel(page).get_by_role("listitem")).to_contain_text(said)
        expect(panel(page).locator("pre").first).to_contain_text('"price": 2')


def test_a_missing_wrapper_is_not_blamed_on_its_entities_alone(dev, page):
    dev.track({"co": json.dumps([entity("com.acme/product", {"price": 1})])})
    expect(page.locator("td.error")).to_contain_text("the wrapper around the entities")


def test_a_phone_shows_reasons_notices_and_filters(dev, page):
    page.set_viewport_size({"width": 375, "height": 667})
    dev.track(products({"price": "9,99"}) | {"aid": "shop"})
    expect(page.locator("td.error div")).to_be_in_viewport(ratio=1)
    photograph(page, "phone-list")
    cells(page, 1).click()
    expect(panel(page)).to_contain_text("Why it failed")
    dev.process.send_signal(signal.SIGSTOP)
    try:
        page.get_by_text("has stopped answering").click(trial=True)  # This fails if the panel covers it.
        photograph(page, "phone-frozen")
    finally:
        dev.process.send_signal(signal.SIGCONT)
    expect(page.locator("#problems")).to_be_empty()
    panel(page).get_by_role("button", name="shop").click()
    expect(panel(page)).to_be_hidden()
    expect(page.locator(".chip")).to_be_in_viewport()


def test_search_finds_values_and_no_json(dev, page):
    name = {"name": 'Screen 27" C:\\'}
    dev.track(products(name) | {"aid": "good"}, products(name | {"price": "x"}) | {"aid": "bad"}, {"vid": "x"})
    dev.track({"aid": "Geology"})
    for words, found in (('27" c:\\', ["bad", "good"]), ("geo", ["Geology"]), ("com.acme/product price", ["bad"])):
        page.get_by_label("Search events").fill(words)
        expect(cells(page, 2)).to_have_text(found)


def test_a_click_counts_while_events_arrive_and_keeps_the_pause(dev, page):
    dev.track({"aid": "first"})
    rows(page).first.hover()
    page.mouse.down()
    with page.expect_response(lambda answer: answer.url.endswith("/view") and answer.json()["totalItems"] == 2):
        dev.track({"aid": "second"})
    page.mouse.up()
    expect(panel(page).get_by_role("button", name="first")).to_be_visible()
    expect(rows(page)).to_have_count(2)

    (pause := page.get_by_role("button", name="Pause")).click()
    dev.track({"aid": "third"})
    expect(pause).to_contain_text("1 new")
    rows(page).first.click()
    expect(rows(page).first).to_have_class("chosen")
    assert cells(page, 2).all_inner_texts() == ["second", "first"]
    pause.click()
    expect(rows(page)).to_have_count(3)


def test_the_panel_starts_at_its_top_and_ends_with_a_reset(dev, page):
    dev.track(*(products(*[{"price": 1}] * 20) | {"aid": name} for name in ("first", "second")))
    rows(page).first.click()
    panel(page).get_by_role("button", name="second").scroll_into_view_if_needed()
    assert panel(page).evaluate("(it) => it.scrollTop") > 0
    rows(page).last.click()
    expect(panel(page)).to_contain_text("first")
    assert panel(page).evaluate("(it) => it.scrollTop") == 0
    dev.micro("reset")
    expect(panel(page)).to_be_hidden()

    dev.track({})
    page.locator("#timeline button:enabled").click()
    expect(page.locator(".chip")).to_have_count(1)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_text("No events yet")).to_be_visible()
    dev.track({})
    expect(rows(page)).to_be_visible()
    expect(page.locator(".chip")).to_have_count(0)


def test_a_changed_address_is_followed_and_a_damaged_one_is_named(dev, page):
    dev.track({"aid": "first"}, {"aid": "second"})
    damages = [{"filters": [5]}, {"page": 0}, {"span": {"start": "x"}}, {"sorting": {}}, {"columns": ["\ud800"]}]
    for damage in [*damages, {"status": "x"}, {"constructor": 1}]:
        go_to(page, search="first")
        expect(cells(page, 2)).to_have_text(["first"])
        expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()
        go_to(page, search="second", **damage)
        expect(cells(page, 2)).to_have_text(["second"])
        expect(page.get_by_role("alert")).to_contain_text("This address is damaged")
    expect(page.get_by_label("Search events")).to_have_value("second")
    page.goto(f"{dev.url}/micro/ui/#%7B%2")
    expect(rows(page)).to_have_count(2)
    expect(page.get_by_role("alert")).to_contain_text("This address is damaged")


def test_long_values_and_arabic_fit(dev, page):
    url = "https://shop.test/" + "long/" * 580
    dev.track(products({"name": ARABIC}) | {"aid": ARABIC, "url": url})
    go_to(page, filters=[{"column": "page_url", "values": [url]}, {"column": "app_id", "value": ARABIC}])
    expect(page.locator(".chip")).to_have_count(2)
    expect(rows(page).first).to_be_in_viewport(ratio=0.9)
    assert page.locator("#chips").bounding_box()["height"] < 100
    rows(page).first.click()
    for place in (
        cells(page, 2),
        page.locator(".chip bdi").last,
        panel(page).locator("pre bdi, button[dir]", has_text=ARABIC),
    ):
        for one in (place.first, place.last):
            expect(one).to_have_css("direction", "rtl")
    photograph(page, "arabic")


def test_a_frozen_daemon_and_a_reload_show(dev, command, page):
    dev.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("has stopped answering")
        photograph(page, "frozen")
    finally:
        dev.process.send_signal(signal.SIGCONT)
    expect(page.locator("#problems")).to_be_empty()
    # The script keeps the reload going for longer than the page waits between two questions.
    slow = "for (const end = Date.now() + 500; Date.now() < end; );"
    (command.folder / "scripts" / "label.js").write_text(f"{SCRIPT}\n{slow}")
    expect(page.locator("#activity")).to_contain_text("being loaded")
    photograph(page, "reloading")
    expect(page.locator("#activity")).to_be_empty()


def test_a_scripts_error_names_the_users_file(dev):
    dev.micro("reset")
    dev.track({"aid": "throws"})
    event = dev.micro(f"ui/event/{dev.micro('ui/state')['newest']}")
    for text in (*map(json.dumps, (event, dev.micro("bad"), dev.micro("events"))), dev.process.log()):
        assert ("scripts/label.js:1" in text, "snowbridge-dev" in text) == (True, False)


def test_only_a_named_origin_can_read(dev, site, page):
    dev.track({})
    read = """(url) => fetch(`${url}/micro/good`, {
        method: "POST", body: "{}", headers: { "Content-Type": "application/json" }
    }).then(async (answer) => (await answer.json()).length, () => "refused")"""
    page.goto(site.url)
    assert page.evaluate(read, dev.url) == 1
    page.goto(site.url.replace("127.0.0.1", "rebound.test"))
    assert page.evaluate(read, dev.url) == "refused"
    for origin in ("null", f"{site.url}0", site.url.replace("http", "https")):
        answer = dev.ask("/micro/reset", headers={"Origin": origin})
        assert (answer.status_code, "Access-Control-Allow-Origin" in answer.headers) == (403, False)
    assert dev.ask("/micro/reset", headers={"Origin": site.url}).json()["total"] == 0


def test_an_origin_is_exact():
    given = ["HTTP://Localhost:80/", "https://shop.test:443", "http://[::1]:3000"]
    assert list(map(origin_from_text, given)) == ["http://localhost", "https://shop.test", "http://[::1]:3000"]
    for text in ("*", "null", "", "https://*.shop.test", "localhost:3000", "http://shop.test/page", "file://"):
        with pytest.raises(ValueError, match="name one origin"):
            origin_from_text(text)


def test_any_failed_event_can_be_listed_searched_and_opened(dev):
    dev.micro("reset")
    odd = [
        "null",
        "5",
        "[]",
        "{}",
        '"\\ud800"',
        "1e999",
        "9" * 5000,
        '"a\\tb"',
        "[" * 45 + "]" * 45,
        "[" * 900 + "]" * 900,
    ]
    odd += ['{"price": 1e999}', '{"price": null}', '{"price": [1.10], "a.b[0]": 1}', '"2026-13-45"', "{"]
    uris = [json.dumps(entity(name, {})["schema"]) for name in ("com.acme/product", "com.acme/absent")] + ['"x"', "5"]
    pick = random.Random(1).choice

    def item():
        return pick([pick(odd), *[f'{{"schema": {pick([uris[0], *uris])}, "data": {pick(odd)}}}'] * 5])

    def wrapped(name, data):
        return pick([pick(odd), *[f'{{"schema": "iglu:{SP}/{name}/jsonschema/1-0-0", "data": {data}}}'] * 5])

    for _ in range(4):
        events = [{"co": wrapped("contexts", f"[{item()}, {item()}]")} for _ in range(15)]
        events += [
            {"e": "ue", "ue_pr": wrapped("unstruct_event", item()), pick(["dtm", "aid"]): pick(odd)} for _ in range(15)
        ]
        assert dev.track(*events) == 200
    for body in odd:
        dev.ask(TP2, method="POST", data=body)
    view = {"page": 1, "pageSize": 200, "filters": [], "search": "e", "columns": dev.micro("ui/columns")}
    found = dev.micro("ui/view", view | {"sorting": {"column": "contexts_com_acme_product_1"}})["rows"]
    assert len(found) == 120 + len(odd)
    for row in found:
        assert bool(dev.micro(f"ui/event/{row['number']}")["faults"]) == (row["status"] == "failed")


def test_a_filter_names_its_value_and_the_other_targets_show(command, page):
    (command.folder / "routes.hcl").write_text(CONFIG)
    dev = Dev(command, "--config", "routes.hcl")
    dev.track({"vid": "x"}, {"aid": "breaks"}, {"p": "tv"}, {"uid": "robot"}, {"aid": "test-shop"})
    page.goto(dev.url)
    decisions = [["app_idtest-shop"], ["user_idrobot"], ["platformtv", "unstruct_event_a_1no value"]]
    for number, decided in enumerate(decisions):
        rows(page).nth(number).click()
        expect(panel(page).locator("details", has_text="filtered it out").get_by_role("row")).to_have_text(decided)
        expect(panel(page).locator("section", has_text="Filter target: file")).to_contain_text("user_ipaddress")
    photograph(page, "filtered")
    for number, record in ((3, "failed at step 5 (jq) of route ads"), (4, "badrows/schema_violations")):
        rows(page).nth(number).click()
        expect(panel(page).locator("section", has_text="Failure target: http")).to_contain_text(record)
        expect(panel(page)).not_to_contain_text("Filter target")
        photograph(page, f"failure-{number}")
    assert not (command.folder / "filtered.tsv").exists()
