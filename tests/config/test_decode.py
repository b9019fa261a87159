import pytest

from snowbridge_py.config.decode import Decoder
from snowbridge_py.config.evaluate import evaluate_file
from snowbridge_py.config.nodes import NOWHERE, Value
from snowbridge_py.config.problems import InvalidConfigError, Problems
from snowbridge_py.plugin import Duration, HttpUrl, Settings, option


class Example(Settings):
    text: str = option("", default="default")
    count: int = option("", default=0)
    flag: bool = option("", default=False)
    counts: list[int] = option("", factory=list)
    names: dict[str, str] = option("", factory=dict)
    period: Duration | None = option("", default=None)
    url: HttpUrl | None = option("", default=None)
    password: str = option("", default="", secret=True)


def decode(text):
    problems = Problems("c.hcl")
    settings = Decoder(problems).settings(Example, Value(evaluate_file(text, {}, problems), NOWHERE))
    problems.raise_errors()
    return settings


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        *[("text", w, e) for w, e in [("1e3", "1000"), ("1.50", "1.5"), ("true", "true"), ('""', "")]],
        *[("count", w, e) for w, e in [("2e9", 2 * 10**9), ("5.0", 5), ('"-2"', -2), ('"2e9"', 2 * 10**9)]],
        *[("flag", w, e) for w, e in [('"true"', True), ('"1"', True), ('"false"', False), ('"0"', False)]],
        ("counts", '[1, "2"]', [1, 2]),
        ("counts", "null", []),
        ("names", "{ a = 1 }", {"a": "1"}),
        ("names", "null", {}),
        ("period", '"1h30m0.5s"', Duration("1h30m0.5s", 5400.5)),
        ("period", '"250ms"', Duration("250ms", 0.25)),
    ],
)
def test_conversions(name, written, expected):
    assert getattr(decode(f"{name} = {written}"), name) == expected


@pytest.mark.parametrize(
    ("name", "written"),
    [
        *[("text", written) for written in ["[]", "{}", "null"]],
        *[("count", written) for written in ["1.5", '""', '" 5"', '"1_000"', '"0x10"', "true", "null", "1e19"]],
        *[("flag", written) for written in ['"True"', '"yes"', '""', "1", "0", "null"]],
        *[("period", written) for written in ['"5"', '"0s"', '"5 m"', '"1d"']],
        *[("url", written) for written in ['"example.com"', '"ftp://a"', '"http://"', '"http://a:b"']],
        ("counts", "1"),
        ("names", '"a"'),
    ],
)
def test_refusals_name_the_option(name, written):
    with pytest.raises(InvalidConfigError, match=rf"^c\.hcl:1:\d+: {name}: expected "):
        decode(f"{name} = {written}")


def test_settings_print_no_secret():
    assert "hunter2" not in repr(decode('password = "hunter2"\nurl = "http://me:hunter2@host/path?key=hunter2"'))
