"""The Java classes of enrichment scripts. The known answers are those of OpenJDK 17."""

import base64
import hashlib
import json
import uuid
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.plugin import Message
from tests.support.command import step
from tests.support.events import columns_of, entities_of, line

TOP = """var URLEncoder = Java.type("java.net.URLEncoder"), URLDecoder = java.net.URLDecoder, UUID = Packages.java.util.UUID;
var Base64 = Java.type("java.util.Base64"), String = Java.type("java.lang.String");
var StandardCharsets = Java.type("java.nio.charset.StandardCharsets");"""


def enrichment(body):
    return step("jsEnrichment", script=f"{TOP}\nfunction process(event) {{ {body} }}")


def giving(expression):
    return enrichment(f'return [{{schema: "iglu:a/b/jsonschema/1-0-0", data: {expression}}}]')


def data_of(message):
    return entities_of(message.data, "derived_contexts")[0]["data"]


def test_a_script_that_uses_all_four(daemon):
    body = """var term = URLDecoder.decode(event.getMkt_term(), "UTF-8");
        event.setMkt_term(term);
        event.setSe_label(URLEncoder.encode(term, StandardCharsets.UTF_8.toString()));
        event.setSe_action(Base64.getEncoder().encodeToString(term.getBytes(StandardCharsets.UTF_8)));
        event.setUser_id(new String(Base64.getDecoder().decode(event.getUser_id()), "UTF-8"));
        event.setEvent_id(UUID.nameUUIDFromBytes(term.getBytes()));"""
    events = [line(mkt_term=term, user_id="Wm/Dqw==") for term in ("27%22+%c3%a9cran", "100%")]
    done = daemon.transform(enrichment(body), events)
    (made,), (error,) = done.lines, done.errors
    assert columns_of(made) == {
        "mkt_term": '27" écran',
        "se_label": "27%22+%C3%A9cran",
        "se_action": "MjciIMOpY3Jhbg==",
        "user_id": "Zoë",
        "event_id": str(uuid.UUID(bytes=hashlib.md5('27" écran'.encode()).digest(), version=3)),
    }
    assert "IllegalArgumentException: URLDecoder" in error


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (r'''URLEncoder.encode("a b~*'()!._-\ud800")''', "a+b%7E*%27%28%29%21._-%3F"),
        ('["ISO-8859-1", "us-ascii", "utf8"].map((name) => URLEncoder.encode("é🎉", name))', ["%E9%3F", "%3F%3F", "%C3%A9%F0%9F%8E%89"]),
        ('URLDecoder.decode("é+%2B%e9", java.nio.charset.Charset.forName("ISO-8859-1"))', "é +é"),
        ('URLDecoder.decode("%E9a%F0%9F%8Eb%ED%A0%80c%C0%80%25")', "\ufffda\ufffdb\ufffdc\ufffd\ufffd%"),
        ("String.valueOf(5)", "5"),
        ('Array.from("é".getBytes())', [-61, -87]),
        ('Base64.getUrlEncoder().withoutPadding().encodeToString("???>>>a".getBytes())', "Pz8_Pj4-YQ"),
        ('new String(Base64.getMimeEncoder().encode("a".repeat(114).getBytes()))', "\r\n".join(["YWFh" * 19] * 2)),
        ('new String(Base64.getUrlDecoder().decode("Pz8_Pj4-YQ".getBytes()))', "???>>>a"),
        (r'"aaa".equals(new String(Base64.getMimeDecoder().decode("YW\r\n!Fh")))', True),
        ('UUID.fromString("A-2-3-4-5")', "0000000a-0002-0003-0004-000000000005"),
        ('[UUID.fromString("1-2-3-4-5").equals(UUID.fromString("01-2-3-4-5")), UUID.randomUUID().version()]', [True, 4]),
        ('org.apache.commons.codec.digest.DigestUtils.md5Hex("é".getBytes())', hashlib.md5("é".encode()).hexdigest()),
    ],
    ids=lambda value: repr(value)[:30],
)  # fmt: skip
def test_known_answers(apply, expression, expected):
    assert data_of(apply(giving(expression), Message(line()))) == expected


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("URLEncoder.encode(event.getUser_id())", "NullPointerException"),
        ('URLEncoder.encode("a", "KOI8-R")', "the charset KOI8-R is not available"),
        ('URLDecoder.decode("%zz")', "two hex digits"),
        ('Base64.getEncoder().encodeToString("text")', "bytes are needed"),
        *[(f'Base64.getDecoder().decode("{text}")', "not base64") for text in ["YW Fh", "Pz8_", "Y", "YQ=", "YQ==YQ"]],
        ('UUID.fromString("cust-1")', "Invalid UUID"),
        ("java.util.ArrayList", "no Java"),
    ],
)
def test_what_throws(apply, call, cause):
    assert cause in apply(enrichment(call), Message(line())).text


def test_any_text_is_encoded_as_python_encodes_it_and_comes_back(build):
    calls = """((text) => {
        const form = URLEncoder.encode(text), digits = Base64.getEncoder().encodeToString(text.getBytes());
        return [form, digits, URLDecoder.decode(form), new String(Base64.getDecoder().decode(digits))];
    })(JSON.parse(event.getSe_label()))"""
    script = build(giving(calls))

    @given(st.text(st.characters(codec="utf-8")))
    def check(text):
        form, digits = quote_plus(text, "*").replace("~", "%7E"), base64.b64encode(text.encode()).decode()
        assert data_of(script.apply(Message(line(se_label=json.dumps(text))))) == [form, digits, text, text]

    check()


def test_random_uuids_repeat_neither_in_one_engine_nor_in_the_next(build):
    script = build(giving("[UUID.randomUUID(), UUID.randomUUID().toString()]"))
    found = data_of(script.apply(Message(line())))
    script._runtime._close()  # A timeout does this.
    found += data_of(script.apply(Message(line())))
    assert len(set(found)) == 4
    assert [str(uuid.UUID(text, version=4)) for text in found] == found
