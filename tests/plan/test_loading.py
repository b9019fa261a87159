import pytest

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plan.loading import load_config
from tests.support.command import block, chain, use
from tests.support.configs import target_of

MASKING = chain(use("opensnowcat", 'filters = { transform = { fields = { user_id = { strategy = "redact" } } } }'))


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, **environment):
        (tmp_path / "config.hcl").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config("config.hcl", environment)

    return load


def test_all_errors_are_shown_at_once(daemon):
    config = """\
log_level = "warn"
transform {
  use "opensnowcat" {
    output_fromat = "json"
    filters {
      drop = { appid = { contains = [] } }
      transform { salt = env.NO_SALT }
    }
  }
  use "opensnowcta" {}
}
target {
  use "file" {}
}
sorce {}
"""
    done = daemon.run(config, b"", "validate")
    assert done.status == 1
    assert done.stderr.splitlines() == [
        'config.hcl:1:13: log_level: must be one of "debug", "info", "warning", "error", "fatal", "panic"; '
        'did you mean "warning"?',
        'config.hcl:4:5: unknown option "output_fromat"; did you mean "output_format"?',
        'config.hcl:6:16: unknown column "appid"; did you mean "app_id"?',
        "config.hcl:6:26: a drop rule needs at least one text in contains, equals, regex or networks",
        "config.hcl:7:26: the environment variable NO_SALT is not set",
        'config.hcl:10:3: unknown transform "opensnowcta"; did you mean "opensnowcat"?',
        'config.hcl:13:3: the option "path" is required',
        'config.hcl:15:1: unknown block "sorce"; did you mean "source"?',
    ]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('log_level = "info"\nlog_level = "info"', '2:1: "log_level" is already set on line 1'),
        ("target {}\ntarget {}", '"target" is already set'),
        ("target {\n use stdout {}\n use silent {}\n}", '"use" is already set'),
        ("target {\n use {}\n}", 'use "<name>"'),
        ('target "stdout" {}', 'use "<name>"'),
        ('retry "x" {}', "takes no label"),
        (chain(use("lua")), '"js" or "jq"'),
        (block("target", "stdout", "batching { flush_period_millis = 0 }"), "must be at least 1"),
        (block("target", "stdout", "batching { max_batch_bytes = 10 }"), "is above max_batch_bytes"),
        (block("failure_target", "stdout", "batching { max_message_bytes = 100 }"), "max_message_bytes of at least"),
        ("retry {\n setup { max_attempts = -1 }\n}", "must be at least 0"),
        (MASKING + block("target", "file", 'path = "./failed-events.jsonl"'), "cannot share the target's file"),
        ("license {}\nlicence {}", "older spelling of license, which is already set"),
        ("log_level = 1".encode("utf-16"), "save it as UTF-8"),
        ("#" * 1_000_001, "at most 1000000 characters"),
    ],
    ids=lambda text: repr(text[:30]),
)
def test_mistakes(load, text, error):
    with pytest.raises(InvalidConfigError) as caught:
        load(text)
    assert error in str(caught.value)


def test_a_config_saved_on_windows_is_the_same(load):
    text = "\n" + block("target", "file", "path = <<E\nout\nE") + "# no final newline"
    assert (
        target_of(load(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())).settings
        == target_of(load(text)).settings
    )


def test_older_spellings(load):
    config = load(
        chain(use("opensnowcat"))
        + "licence { accept = true }\n"
        + chain(use("opensnowcat", 'output_format = "json"'))
        + 'failure_target {\n format = "event_forwarding"\n use "stdout" {}\n}\n'
        + block("source", "stdin", "concurrent_writes = 7")
        + block("target", "silent")
    )
    assert [step.transform.settings.output_format for step in config.plan.shared_steps] == ["tsv", "json"]
    assert config.plan.settings.license.accept == "true"
    assert config.plan.settings.failure_parser.format == "event_forwarding"
    assert target_of(config).limits.max_concurrent_batches == 7
    assert len(config.warnings) == 4


def test_stdout_stays_in_order_whatever_concurrent_writes_says(load):
    config = load(block("source", "stdin", "concurrent_writes = 7") + block("target", "stdout"))
    assert target_of(config).limits.max_concurrent_batches == 1


def test_settings_in_variables_are_refused():
    with pytest.raises(InvalidConfigError, match="SOURCE_NAME"):
        load_config(None, {"SOURCE_NAME": "kafka"})


def test_an_unset_variable_is_a_warning(load):
    (warning,) = load('user_provided_id = "a${env("WHO")}"').warnings
    assert "WHO is not set" in warning


def test_a_masking_chain_on_a_stream_must_name_its_failure_target(daemon):
    done = daemon.run(block("source", "scripted", "messages = []") + MASKING, b"", "validate")
    assert done.status == 1
    assert 'failure_target { use "file"' in done.stderr


def test_a_masking_chain_keeps_failures_out_of_stdout(daemon):
    assert daemon.run(MASKING).status == 0
    assert not (daemon.folder / "failed-events.jsonl").exists()
    done = daemon.run(MASKING, b"ann@example.com")
    assert (done.stdout, done.failures[0]["data"]["payload"]) == (b"", "ann@example.com")
    assert (daemon.folder / "failed-events.jsonl").stat().st_mode & 0o777 == 0o600
    assert "failed-events.jsonl" in done.stderr
    assert "ann@" not in done.stderr


def test_without_masking_failures_go_to_stdout(daemon):
    assert b"generic_error" in daemon.run(chain(use("opensnowcat")), b"no event").stdout
