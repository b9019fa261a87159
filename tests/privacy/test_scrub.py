import hashlib
import json
import random
from urllib.parse import quote, quote_plus, unquote

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.plugin import Message
from snowbridge_py.privacy.encodings import Edit, decoded, edited, layers_of
from snowbridge_py.privacy.survey import marks_of
from tests.support.command import FAILURE_FILE, block, chain, hcl, route, step
from tests.support.events import columns_of, entities_of, entity, line, shared, shop_events
from tests.support.payloads import put_schema

DETECT = {"email": "hash", "ip": "anonymize_ip", "card": "redact", "phone": "redact"}
SCRUB = step("scrub", salt="s", detect=DETECT)
ENCODINGS = [
    lambda text: "https://shop.example/?a=1&v=" + quote(text, safe=""),
    lambda text: "q=" + quote_plus(text),
    lambda text: json.dumps({"v": text}),
    lambda text: json.dumps([text], ensure_ascii=False).replace("@", "\\u0040"),
    "sent to {} today".format,
    "<{}>".format,
]
HARMLESS = [
    "Mozilla/5.0 (X11; Linux x86_64) Chrome/131.0.0.0 Safari/537.36 OPR/115.0.5322.68",
    "Chrome 131.0.0.0",
    "version 1.2.3.4",
    "1.2.3.4.5",
    "/img/logo@2x.png",
    "/npm/react@18.2.0/index.min.js",
    "https://key@sentry.example.com/1",
    "2026-01-15 09:00:01",
    "2026-01-15T09:00:01.037+01:00",
    "1768450047120",
    "4155552671",
    "0.4111111111111111",
    "4111111111111112",
    "41111111-1111-1111-1111-415555267100",
    "aaaaaaaa-0207-9460-9581-aaaaaaaaaaaa",
    "+14.155552671",
    "415-5552671-1234567",
    "12:30:45",
    "hero@mobile.webm vue@next.min.js",
    "00:1a:2b:3c:4d:5e",
    "std::bad Feed::add",
    "203.0.x.x ::ffff:203.0.x.x 2001:db8:0:x:x:x:x:x",
]


def hashed(text):
    return hashlib.sha256(f"{text}s".encode()).hexdigest()


def personal_value(rng):
    """With the part of it that must not come out."""
    tag, octet = f"{rng.randrange(1000, 10_000)}", rng.randrange(100, 255)
    name, domain = rng.choice(["Ann", "jörg", "अजय", "ПЁТР", "田中", "a+b"]), rng.choice(["example.com", "почта.рф"])
    card = f"411111{tag}{rng.randrange(10**5):05}"
    card += str(-sum(sum(divmod(int(digit) * (2 - at % 2), 10)) for at, digit in enumerate(card)) % 10)
    return rng.choice(
        [
            (f"{name}.zq{tag}@{domain}", "zq"),
            (f"{rng.choice(['10.1', '192.168', '203.0'])}.113.{octet}", f".113.{octet}"),
            (f"2001:db8::{tag}:beef", ":beef"),
            (card, card),
            (spaced := rng.choice(" -").join(card[at : at + 4] for at in range(0, 16, 4)), spaced[5:]),
            (
                rng.choice(["+44 20 7946 {}", "+1 (415) 555-{}", "(415) 555-{}", "415-555-{}", "+4930123{}"]).format(
                    tag
                ),
                None,
            ),
        ]
    )


def planted(rng, number):
    value, secret = personal_value(rng)
    text = value
    for encode in rng.sample(ENCODINGS, rng.randrange(4)):
        text = encode(text)
    place = rng.choice(["page_url", "page_title", "se_label", "mkt_term", "useragent", "value", "key", "list"])
    data = {"value": {"v": text}, "key": {text: 1}, "list": {"v": [[{"w": text}]]}}.get(place)
    where = {rng.choice(["contexts", "derived_contexts"]): [entity("com.acme/any", data)]} if data else {place: text}
    required = {"collector_tstamp": "2026-01-02 03:04:05", "v_collector": "c", "v_etl": "e"}
    return line(event_id=str(number), **required, **where), secret or value[-8:]


def plain(text):
    for _ in range(5):
        text = unquote(text).replace("+", " ")
    return text


def test_planted_values_reach_no_output(daemon):
    rng = random.Random(1)
    events, secrets = zip(*(planted(rng, number) for number in range(10_000)), strict=True)
    put_schema(daemon.folder / "iglu", "com.acme/any", {"type": "object"})
    lake = hcl(url="lake", format="parquet", schemas_path="iglu")
    config = chain(SCRUB) + block("target", "archive", lake) + FAILURE_FILE
    config += route("tsv", block("target", "file", hcl(path="tsv"))) + route(
        "json", block("target", "file", hcl(path="json")), step("spEnrichedToJson")
    )
    assert daemon.run(config, b"\n".join(events)).totals["failed"] == 0
    rows = duckdb.sql(f"SELECT to_json(e) FROM '{daemon.folder}/lake/*.parquet' e ORDER BY event_id::int").fetchall()
    outputs = [(daemon.folder / name).read_text().split("\n")[:-1] for name in ("tsv", "json")]
    assert sum(secret in plain(event.decode()) for event, secret in zip(events, secrets, strict=True)) == 10_000
    for output in [*outputs, [row for (row,) in rows]]:
        assert [text for text, secret in zip(output, secrets, strict=True) if secret in plain(text)] == []


@pytest.mark.parametrize("text", HARMLESS)
def test_no_false_alarm(text):
    assert marks_of(text) == set()


def test_only_a_version_field_excuses_an_address():
    assert [marks_of("203.0.113.7", key) for key in ("a.appVersion", "a.conversion", "version_ip")] == [
        set(),
        {"IP"},
        {"IP"},
    ]


def test_real_and_generated_events_change_only_where_they_are_personal(daemon):
    def changed(events):
        pairs = zip(events, daemon.transform(SCRUB, events).lines, strict=True)
        return {name for old, new in pairs for name, _ in columns_of(old).items() ^ columns_of(new).items()}

    assert changed(shared("corpus/real/media.tsv").read_bytes().splitlines()) == {"user_ipaddress"}
    without_users = daemon.transform(
        step(
            "opensnowcat",
            filters={
                "transform": {"fields": {name: {"strategy": "redact"} for name in ("user_id", "com.acme.user.email")}}
            },
        ),
        shop_events(3000),
    )
    assert changed(without_users.lines) == {"user_ipaddress"}


@pytest.mark.parametrize("number", ["(415)5552671", "415-5552671", "+1.4155552671", "011 44 20 7946 0958"])
def test_american_ways_to_write_a_phone_number(apply, number):
    scrubbed = apply(step("scrub", detect={"phone": "redact"}), Message(f'["call {number}."]'.encode()))
    assert scrubbed.data == b'["call [REDACTED]."]'


def test_only_the_match_changes_and_one_address_has_one_hash(daemon):
    ann = hashed("ann+x@example.com")
    cases = {
        "Write to ANN+X@Example.com.": f"Write to {ann}.",
        "/?q=hi+ann%2Bx%40example.com+ho": f"/?q=hi+{ann}+ho",
        "/?q=ann+x@example.com+ann+x@example.com": f"/?q={ann}+{ann}",
        r'{"a": "\"ann+x\u0040example.com\"", "n": 4111111111111111}': rf'{{"a": "\"{ann}\"", "n": null}}',
        "请联系ann+x@example.com谢谢": f"请联系{ann}谢谢",
        "/u/ann+x@example.com.png": f"/u/{ann}.png",
        "by /2001:db8:1140:945c:9d1:2b2:3c3:4d4:54321": "by /2001:db8:1140:x:x:x:x:x:54321",
        "2001:db8:1140:945c:0:0:3c3:4d4:443": "2001:db8:1140:x:x:x:x:x:443",
        "[2001:db8::1]:80, ip:10.1.2.3": "[2001:db8:0:x:x:x:x:x]:80, ip:10.1.x.x",
        "Call +44 20 7946 0958 020 7946 0958 or (+1 415 555 2671)": "Call [REDACTED] [REDACTED] or ([REDACTED])",
        "/?TOKEN=a%26b&email=x&email=y&z=1&email=": "/?TOKEN=%5BREDACTED%5D&z=1",
        "/?next=%2F%3Femail%3Dx%26token%3Dy&a=1": "/?next=%2F%3Ftoken%3D%5BREDACTED%5D&a=1",
        "+33\u202f6 12 34 56 78, 020\u20117946\u20110958x12": "[REDACTED], [REDACTED]x12",
        "Phone-020 - 7946 0958, 0044 20 7946 0958": "Phone-[REDACTED], [REDACTED]",
        "4111 - 1111 - 1111 - 1111, 4111\xa01111\xa01111\xa01111": "[REDACTED], [REDACTED]",
        "03.01.2026 10 Uhr": "03.01.2026 10 Uhr",
        "/?e=j%F6rg%40m%FCller.de": f"/?e={hashed('jörg@müller.de')}",
        '{"ids":["x",4111111111111111]}': '{"ids":["x",null]}',
        "<a href='/?b=1&amp;email=a&amp;token=abc'>": "<a href='/?b=1&amp;token=%5BREDACTED%5D'>",
        "for CUST%2D123456": f"for {hashed('CUST-123456')}",
    }
    options = {"url_parameters": {"token": "redact", "email": "remove"}, "patterns": {"CUST-[0-9]{6}": "hash"}}
    scrub = step("scrub", salt="s", detect=DETECT, phone_regions=["GB", "DE"], **options)
    done = daemon.transform(scrub, [line(page_title=text) for text in cases])
    assert [columns_of(one)["page_title"] for one in done.lines] == list(cases.values())


@pytest.mark.parametrize("output_format", ["tsv", "json", "enriched_json"])
def test_except_in_every_format(daemon, output_format):
    support = entity("com.acme/supportCall", {"agentEmail": "bob@example.com", "note": "ann@example.com"})
    event = line(contexts=[support], se_label="bob@example.com", br_version="131.0.6.8", page_title="ann@example.com")
    (converted,) = daemon.transform(step("opensnowcat", output_format=output_format), [event]).lines
    scrub = step("scrub", salt="s", detect=DETECT, **{"except": ["com.acme.supportCall.agentEmail", "se_label"]})
    assert daemon.transform(scrub, [converted]).lines == [
        converted.replace(b"ann@example.com", hashed("ann@example.com").encode())
    ]


def test_nothing_hides_in_repeated_keys_and_what_cannot_be_searched_fails(daemon):
    twice = line(contexts=[entity("a/b", {"v": "ann@example.com", "w": 1})]).replace(b'"w"', b'"v"')
    keys = b'{"ann@example.com": 1, "bob@example.com": 2}'
    done = daemon.transform(
        step("scrub", detect={"email": "redact"}), [twice, keys, b"ann@example.com", line(page_url="%" + "25" * 20)]
    )
    assert (entities_of(done.lines[0])[0]["data"], done.lines[1]) == ({"v": 1}, b'{"[REDACTED]":1,"[REDACTED]~1":2}')
    assert [error.partition(": ")[2][:27] for error in done.errors] == [
        "the message is neither an e",
        "a text is encoded more than",
    ]


def test_long_runs_are_searched_without_running_out_of_time(daemon):
    runs = ["a", "a.", "a@", "@a.", "1", "1 ", "1.", ":", "a:", "%41", "\\n", "+", "(", "&token=\\", "é"]
    scrub = step("scrub", salt="s", detect=DETECT, url_parameters={"token": "remove"})
    assert len(daemon.transform(scrub, [line(page_url=run * 100_000 + "@::=") for run in runs]).lines) == len(runs)


@given(st.text(), st.text(), st.lists(st.sampled_from([quote, lambda text: json.dumps(text)[1:-1]]), max_size=3))
def test_an_edit_beneath_any_encodings_lands_on_its_value(before, after, encodings):
    before, after = (text.replace("\\", "").replace("%", "").replace("+", "") for text in (before, after))
    parts = [before, "é@\U0001f600", after]
    for encode in encodings:
        parts = list(map(encode, parts))
    *_, layer = layers_of(text := "".join(parts))
    assert decoded(text) == f"{before}é@\U0001f600{after}"
    assert edited(text, [layer.original_edit(Edit(len(before), len(before) + 3, "x"))]) == f"{parts[0]}x{parts[2]}"


def test_try_names_fields_and_no_values(daemon):
    event = line(
        user_id="u", page_url="/?e=ann%40example.com", contexts=[entity("com.acme/form", {"bob@example.com": 1})]
    )
    masks = chain(step("opensnowcat", filters={"transform": {"fields": {"user_id": {"strategy": "redact"}}}}))
    done = daemon.run(masks, event, "try", "-")
    assert (done.status, b"page_url: e-mail in 1 message" in done.stdout, b"example.com" in done.stdout) == (
        1,
        True,
        False,
    )
    assert daemon.run(masks, event, "try", "--allow", "page_url", "--allow", "(a key of an object)", "-").status == 0
    unmasked = daemon.run("", event, "try", "-")
    assert (unmasked.status, b"page_url: e-mail" in unmasked.stdout) == (0, True)
