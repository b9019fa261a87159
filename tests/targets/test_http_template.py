import pytest

from snowbridge_py.targets.http.template import BodyTemplate, decode_message

MESSAGE = b"""{"s": "h\xc3\xa9 <b>", "n": 1000000, "id": 12345678901234567890123, "f": 1.50, "one": 1.0, "z": null,
               "l": [1, "q", null], "o": {"b": 2, "a": 1}, "t": true, "e": {}, "items": 7}"""


def render(text):
    return BodyTemplate("t", "{{ range . }}" + text + "{{ end }}").render([decode_message(MESSAGE)]).decode()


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
