import pytest

from tests.support.command import block, chain, route, step, use

CASES = """
    case "typed" {
      columns = { br_cookies = true, tr_total = "1.50", true_tstamp = "2026-01-02 03:04:05.100", user_id = "007"
                  unstruct_event = { schema = "iglu:a/b/jsonschema/1-0-0", data = { list = [1, 2.5], in = { x = "y" } } } }
      expect {
        fields = { br_cookies = true, tr_total = 1.5, true_tstamp = "2026-01-02T03:04:05.1Z", user_id = "007", app_id = null
                   "a.b.list" = [1, 2.5], "a.b.in" = { x = "y" } }
        key = "007"
      }
    }
"""


@pytest.fixture
def run(daemon):
    def run(steps, cases):
        (daemon.folder / "cases.hcl").write_text(cases)
        done = daemon.run(chain(steps), b"", "test", "cases.hcl")
        return done.status, " ".join((done.stdout.decode() + done.stderr).split())

    return run


@pytest.mark.parametrize("output_format", ["tsv", "json", "enriched_json"])
def test_one_case_holds_in_any_format(run, output_format):
    steps = step("spEnrichedSetPk", atomic_field="user_id") + step("opensnowcat", output_format=output_format)
    assert run(steps, CASES) == (0, "ok typed 1 case, 0 missed")


def test_each_miss_has_a_diff(run):
    changes = {
        'user_id = "007", app': "user_id = 7, app",
        "app_id = null": "usr_id = null",
        '"a.b.list" = [1, ': '"a.b.list" = [',
    }
    cases = CASES.replace('"a.b.in" = { x = "y" }', '"a.b.in" = null')
    for old, new in changes.items():
        cases = cases.replace(old, new)
    status, text = run(step("opensnowcat"), cases)
    assert (status, text.startswith("MISS typed (cases.hcl:2)")) == (1, True)
    for miss in [
        "user_id - 7 + 007",
        'did you mean "user_id"?',
        "a.b.list - 2.5 + 1, 2.5",
        "a.b.in.x - (nothing) + y",
        "key - 007 +",
    ]:
        assert miss in text


def test_a_case_is_checked_on_the_routes_that_it_names(daemon):
    silent = block("target", "silent")
    config = route("plain", silent) + route("coded", silent, step("base64Encode"))
    cases = 'case "c" {\n input = "a"\n expect {\n route = "plain"\n data = "a"\n }\n expect {\n route = "coded"\n data = "%s"\n }\n}'
    for data, status in (("YQ==", 0), ("a", 1)):
        (daemon.folder / "cases.hcl").write_text(cases % data)
        done = daemon.run(config, b"", "test", "cases.hcl")
        assert (done.status, b"route coded: " in done.stdout) == (status, bool(status))


def test_null_does_not_pass_where_nothing_can_be_read(run):
    case = 'case "a" {\n columns = { user_id = "ann" }\n expect { fields = { %s = null } }\n}'
    assert "cannot be read" in run(step("base64Encode"), case % "user_id")[1]
    assert "contexts is no field" in run("", case % "contexts")[1]


def test_splits_whole_data_and_errors(run):
    cases = """
        case "split" {
          input_base64 = "c3BsaXQgYSxi"
          expect { data = "a" }
          expect { data = "%s" }
        }
        case "fails" {
          input = <<-END
            fail now
          END
          expect {
            outcome = "failed"
            error   = "%s"
          }
        }
    """
    assert run(use("scripted"), cases % ("b", "as asked"))[0] == 0
    status, text = run(use("scripted"), cases % ("c", "other"))
    assert (status, "data, of message 2 - c + b" in text, "- other + scripted failure: as asked" in text) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ("# nothing", "cases.hcl: it has no case"),
        ('case "a" { input = "x" }', 'the option "expect" is required'),
        ('case "a" {\n expect {}\n}', 'set one of "input"'),
        (
            'case "a" {\n columns = { appid = 1 }\n expect {}\n}',
            'cases.hcl:2:14: unknown column "appid"; did you mean "app_id"?',
        ),
        ('case "a" {\n columns = { contexts = { a = 1 } }\n expect {}\n}', "contexts: Expected `array`"),
        ('cases "a" {}', 'did you mean "case"?'),
    ],
)
def test_mistakes(run, cases, said):
    status, text = run("", cases)
    assert (status, said in text) == (1, True), text
