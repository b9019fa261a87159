import json
import random

import pytest

from snowbridge_py.targets.http.template import BodyTemplate, decode_message
from tests.support.command import FAILURE_FILE, block, hcl

JSON = "application/json"
MESSAGE = b"""{"s": "h\xc3\xa9 <b>", "n": 1000000, "id": 12345678901234567890123, "f": 1.50, "one": 1.0, "z": null,
               "l": [1, "q", null], "o": {"b": 2, "a": 1}, "t": true, "e": {}, "items": 7}"""


def render(text, content_type="text/plain", **fields):
    template = BodyTemplate("t", "{{ range . }}" + text + "{{ end }}")
    return template.render([decode_message(MESSAGE) | fields], content_type).decode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a {{- /* note */ -}} b\n", "ab\n"),
        ("{{ .s }}|{{ .t }}|{{ .n }}|{{ .id }}|{{ .f }}|{{ .one }}", "hé <b>|true|1000000|12345678901234567890123|1.5|1"),
        ("{{ .z }} {{ .missing }} {{ .missing.a }} {{ .o.keys }}", " ".join(["<no value>"] * 4)),
        ("{{ .l }} {{ .o }} {{ .items }}", "[1 q <nil>] map[a:1 b:2] 7"),
        ("{{ prettyPrint .o }} {{ .id | prettyPrint }} {{ prettyPrint .missing }}", '{"a":1,"b":2} 12345678901234567890123 null'),
        ("{{ $v := .o }}{{ $v = $v.a }}{{ $v }}{{ (index $ 0).o.b }}{{ `r` }}", "12r"),
        ("{{ if .e }}a{{ else if 0 }}b{{ else }}c{{ end }}{{ with .o }}{{ .a }}{{ end }}", "c1"),
        ("{{ range $k, $v := .o }}{{ $k }}{{ $v }}{{ end }}{{ range .missing }}{{ else }}none{{ end }}", "a1b2none"),
        ("{{ range $n, $e := .l }}{{ if not $n }}{{ continue }}{{ end }}{{ $e }}{{ break }}{{ end }}", "q"),
        ('{{ or .missing "none" }} {{ and .z .z.a }}', "none <no value>"),
        ('{{ eq .n 1 1e6 }} {{ lt .f 2 }} {{ ge .s "a" }} {{ ne .z "a" }} {{ eq .missing "a" }} {{ eq .z nil }}', "true true true true false true"),
        ('{{ len .s }} {{ slice .s 0 3 }} {{ index . "l" 1 }} {{ index .o "x" }}', "7 hé q <no value>"),
        ('{{ printf "%d%% %.2f %.1f %q %v %t %s" .n .f .n .s .l .t .s }}', '1000000% 1.50 1000000.0 "hé <b>" [1 q <nil>] true hé <b>'),
        ('{{ urlquery .s }} {{ html .s }} {{ js "\'" }} {{ print 1 2 }}{{ println }}', "h%C3%A9+%3Cb%3E hé &lt;b&gt; \\' 1 2\n"),
    ],
)  # fmt: skip
def test_output(text, expected):
    assert render(text) == expected
    if "js " not in text and "\n" not in text:
        assert json.loads(render(f'["{text}"]', JSON)) == [expected]


@pytest.mark.parametrize(
    "text",
    [".s.upper", ".s.__class__", ".l.pop", ".n.real", ".z.a", "(index .l 1).upper", "eq .s 1", "lt .z 1", "index .l 3"],
)
def test_errors_and_no_way_into_python(text):
    with pytest.raises(ValueError, match="executing"):
        render("{{ " + text + " }}")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("\n{{ upper . }}", "t:2.*upper"),
        ("{{ call . }}", "call"),
        ('{{ define "a" }}b{{ end }}', "define"),
        ('{{ template "a" }}', "not supported"),
        ("{{ if", "t:1"),
    ],
)
def test_what_stops_the_start(text, error):
    with pytest.raises(ValueError, match=error):
        BodyTemplate("t", text)


@pytest.mark.parametrize(
    ("text", "only_first"),
    [
        ("{{ with index . 0 }}{{ .a }}{{ . }}{{ end }}{{ index $ 0 `b` }}", True),
        ("{{ $e := index . 0 }}{{ range $e.list }}{{ . }}{{ end }}", True),
        ("{{ (index . 0).a }}{{ range . }}{{ end }}", False),
        ("{{ with index . 0 }}{{ prettyPrint $ }}{{ end }}", False),
        ("{{ index . 0 }}{{ index . 1 }}", False),
        ("{{ if . }}{{ index . 0 }}{{ end }}{{ if gt (len .) 0 }}{{ end }}", True),
        ("{{ $all := . }}{{ index $all 0 }}", True),
        ("{{ with . }}{{ index . 0 }}{{ end }}", True),
        ("{{ $all := . }}{{ index . 0 }}{{ range $all }}{{ end }}", False),
    ],
)
def test_templates_that_would_drop_the_rest_of_a_batch(text, only_first):
    assert BodyTemplate("t", text).reads_only_first == only_first


def test_a_field_of_a_text_is_refused_in_the_users_words():
    with pytest.raises(ValueError, match="no field 'upper'"):
        render("{{ .s.upper }}")


def test_a_visitors_text_stays_text_and_cannot_add_a_key(daemon, receiver):
    template = '{"q": "{{ (index . 0).q }}", "n": {{ (index . 0).n }}}'
    texts = ['27" monitor', '", "admin": "yes', "a\\\nb"]
    messages = [{"q": text, "n": 1} for text in texts] + [{"q": "", "n": '1, "admin": "hunter2"'}]
    config = block("target", "http", hcl(url=receiver.url, template=template)) + FAILURE_FILE
    done = daemon.run(config, "\n".join(map(json.dumps, messages)).encode())
    sent = [json.loads(request.body) for request in receiver.requests]
    assert sorted(sent, key=str) == sorted(messages[:3], key=str)
    (error,) = done.errors
    assert ("template:1:39" in error, "one JSON value" in error, "hunter2" in error + done.stderr) == (
        True,
        True,
        False,
    )


def test_the_content_type_in_the_headers_decides(daemon, receiver):
    options = hcl(url=receiver.url, template="[INFO] {{ index . 0 }}", headers={"content-type": "text/plain"})
    daemon.run(block("target", "http", options), rb'"a, \"b"')
    assert [request.body for request in receiver.requests] == [b'[INFO] a, "b']


@pytest.mark.parametrize("content_type", [JSON, "text/plain"])
def test_a_missing_value_passes_through_a_pipe(content_type):
    text = "[{{ (index . 0).no | prettyPrint }}, {{ range . }}{{ if .no | and .yes }}1{{ else }}2{{ end }}{{ end }}]"
    assert BodyTemplate("t", text).render([{"yes": True}], content_type) == b"[null, 2]"


@pytest.mark.parametrize(
    "guard", ["if gt (. | len) 0", "if and . (index . 0).id", "if or (.) false", "with $m := and . (0 | index .)"]
)
def test_no_guard_hides_that_only_the_first_message_is_sent(guard):
    assert BodyTemplate("t", "{{ " + guard + " }}{{ index $ 0 | prettyPrint }}{{ end }}").reads_only_first
    assert not BodyTemplate("t", "{{ " + guard + " }}{{ $ | prettyPrint }}{{ end }}").reads_only_first


def test_a_verb_applies_to_each_member():
    template = BodyTemplate("t", '{{ range . }}{{ printf "%s, %.2f, %q" .tags .prices .o }}{{ end }}')
    body = template.render([{"tags": ["a", "b"], "prices": [1, 2.5], "o": {"k": ["v"]}}], "text/plain")
    assert body == b'[a b], [1.00 2.50], map["k":["v"]]'


# Each gives {"k": <the text>}.
WAYS_TO_QUOTE = [
    '{"k": "{{ .q }}"}',
    '{"k": "{{ with .q }}{{ . }}{{ end }}"}',
    '{"k": {{ if .t }}"{{ else }}[{{ end }}{{ $q := .q }}{{ $q }}{{ if .t }}"{{ end }}}',
    '{"k": "{{ js .q }}"}',
    '{"k": "{{ printf "%s" (js .q) }}"}',
    '{"k": {{ prettyPrint .q }}}',
    '{"k": {{ print .q | prettyPrint }}}',
    '{"k": {{ printf "\\"%s\\"" .q }}}',
    '{{ printf `{%q: "%v"}` "k" .q }}',
    '{{ print `{"k": "` .q `"}` }}',
    '{ {{- println `"k":` (prettyPrint .q) -}} }',
]


@pytest.mark.parametrize("inner", [r"{\"q\": \"{{ .q | js | js }}\"}", '{{ printf `{"q": "%s"}` (js .q) | js }}'])
def test_text_that_is_escaped_twice_stays_text_in_json_inside_a_string(inner):
    q = 'it\'s 27", "admin": true, "z": "\\'
    body = BodyTemplate("t", '{{ range . }}{"k": "' + inner + '"}{{ end }}').render([{"q": q}], JSON)
    assert json.loads(json.loads(body)["k"]) == {"q": q}


@pytest.mark.parametrize("text", WAYS_TO_QUOTE)
def test_any_text_arrives_as_it_was(text):
    template, chance = BodyTemplate("t", "{{ range . }}" + text + "{{ end }}"), random.Random(1)
    for _ in range(200):
        q = "".join(chance.choices('""\\\\,:{}[]\' u0%s\n\r\0\x7f<é\u2028😀', k=chance.randrange(8)))
        assert json.loads(template.render([{"q": q, "t": True}], JSON)) == {"k": q}


def test_outside_a_string_any_text_is_one_value_or_fails():
    template, chance, passed = BodyTemplate("t", '{"k": [{{ index . 0 }}]}'), random.Random(1), 0
    for _ in range(3000):
        text = "".join(chance.choices(["1", ",", '"a"', '"', ":", "[", "]", "{", "}", "\n"], k=chance.randrange(1, 6)))
        try:
            body = template.render([text], JSON)
        except ValueError:
            continue
        passed += 1
        assert (json.loads(body), b"\n" in body) == ({"k": [json.loads(text)]}, False)
    assert 100 < passed < 1000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'{"a\"": "\\{{ .q }}\"", "{{ .q }}": 1}', r'{"a\"": "\\\"\"", "\"": 1}'),
        ('["{{ prettyPrint .o }}", "{{ env "KEY" }}", "{{ or .z `"` }}"]', r'["{\"a\":1,\"b\":2}", "\"a\": 1", "\""]'),
        ('{ {{ env "KEY" }} }', '{ "a": 1 }'),
        ('[{{ $s := "" }}{{ range .o }}{{ $s }}{{ . }}{{ $s = ", " }}{{ end }}]', "[1, 2]"),
        ('[{{ .n }}.{{ printf "%02d" 5 }}, {{ .t }}, {{ .id }}, {{ .json }}]', '[1000000.05, true, 12345678901234567890123, {"a": 1}]'),
        ('[{{ prettyPrint "a" }}, {{ eq "x" (print "x") }}, {{ lt "a" .s }}, {{ printf "%[2]d" 1 2 }}]', '["a", true, true, 2]'),
        (r'[{{ printf "%q" "\U0001fa77\v" }}]', '["\U0001fa77\\u000b"]'),
        ('[{{ printf "%q" (env "KEY") }}]', r'["\"a\": 1"]'),
        ('"{{ .q }}"', r'"\""'),
        ("{{ .q }} and {{ .l }}", '" and [1 q <nil>]'),
    ],
)  # fmt: skip
def test_json_output(monkeypatch, text, expected):
    monkeypatch.setenv("KEY", '"a": 1')
    assert render(text, "application/x-ndjson", q='"', json='{"a":\n1}') == expected


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[{{ .s }}]", "one JSON value"),
        ("[{{ .missing }}]", "one JSON value"),
        ("[{{ .o }}]", "one JSON value"),
        ('{{ printf "[%s]" .s }}', "one JSON value"),
        ("[{{ printf .layout 1 }}]", "one JSON value"),
        ('[{{ printf "%03d" 7 }}]', "one JSON value"),
        ("[{{ slice .s 0 0 }}]", "one JSON value"),
        (r'[{{ printf "[\"%[1]s\"]" .s }}]', "one plain verb"),
        (r'["C:\{{ .s }}"]', "follows a backslash"),
        ('["{{ .s }}]', "leaves a JSON string open"),
    ],
)
def test_what_would_not_be_json_fails(text, error):
    with pytest.raises(ValueError, match=error):
        render(text, JSON, layout="%d, 2")


def test_an_object_is_json_under_any_content_type():
    assert render('[ {\n"q": "{{ .q }}"}]', "text/plain", q='"') == '[ {\n"q": "\\""}]'
    assert render('<a q="{{ html .q }}">[{{ .q }}]</a>', "text/xml", q='"') == '<a q="&#34;">["]</a>'
