import re

import pytest

from snowbridge_py import __version__
from tests.support.command import DATA_ONLY, block

NO_LICENCE = {"ACCEPT_LIMITED_USE_LICENSE": ""}


@pytest.mark.parametrize("config", [None, "", "# nothing\n"])
def test_no_config_copies_stdin_to_stdout(daemon, config):
    time = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d*[1-9])? \+0000 UTC"
    unset = r"0001-01-01 00:00:00 \+0000 UTC"
    expected = rf"PartitionKey:[0-9a-f-]{{36}},TimeCreated:{time},TimePulled:{time},TimeTransformed:{unset},Data:hi\n"
    assert re.fullmatch(expected, daemon.run(config, b"hi\n").stdout.decode())


def test_the_licence_gate(daemon):
    refused = daemon.run(None, b"hi", env=NO_LICENCE)
    assert (refused.status, refused.stdout) == (1, b"")
    assert "ACCEPT_LIMITED_USE_LICENSE=yes" in refused.stderr
    assert "license { accept = true }" in refused.stderr
    assert daemon.run("license { accept = true }", env=NO_LICENCE).status == 0
    assert daemon.run(None, env={"ACCEPT_LIMITED_USE_LICENSE": "On"}).status == 0


def test_an_unset_variable_in_the_licence_block_only_means_no(daemon):
    config = 'license { accept = env("NOT_SET") }'
    (daemon.folder / "sample").write_text("hi")
    for command in (["validate"], ["try", "sample"]):
        assert daemon.run(config, b"", *command, env=NO_LICENCE).status == 0
    assert "ACCEPT_LIMITED_USE_LICENSE=yes" in daemon.run(config, env=NO_LICENCE).stderr
    assert daemon.run(config).status == daemon.run(config, env=NO_LICENCE | {"NOT_SET": "yes"}).status == 0
    assert daemon.run("license { accept = false }", env=NO_LICENCE).status == 1


@pytest.mark.parametrize(("flag", "expected"), [("-v", __version__), ("--version", __version__), ("-h", "validate")])
def test_help_and_version_need_no_config_or_licence(daemon, flag, expected):
    done = daemon.run("{ broken", b"", flag, env=NO_LICENCE)
    assert done.status == 0
    assert expected in done.stdout.decode()


def test_the_flag_wins_over_the_variable(daemon):
    (daemon.folder / "other.hcl").write_text(DATA_ONLY)
    assert daemon.run("{ broken", b"hi", "--config", "other.hcl").stdout == b"hi\n"
    assert daemon.run("{ broken", b"", "--config", "other.hcl", "validate").status == 0
    assert daemon.run("{ broken", b"", "validate", "--config", "other.hcl").status == 0


def test_a_missing_config_is_an_error(daemon):
    done = daemon.run(None, b"", "--config", "absent.hcl")
    assert (done.status, done.stderr) == (1, "cannot read absent.hcl: No such file or directory\n")


def test_validate_opens_nothing(daemon):
    assert daemon.run(block("target", "file", 'path = "out"'), b"", "validate", env=NO_LICENCE).status == 0
    assert not (daemon.folder / "out").exists()


def test_log_level(daemon):
    assert re.search(r'\ntime="[\d-]+T[\d:]+Z" level=warning msg="--profile', daemon.run("", b"", "-p").stderr)
    assert daemon.run('log_level = "error"', b"", "-p").stderr == ""


def test_the_outcomes_server_is_refused_before_the_config_is_read(daemon):
    done = daemon.run("not a config", b"1", "--outcomes-server")
    assert (done.status, done.stdout, "--outcomes-server is not supported" in done.stderr) == (1, b"", True)
