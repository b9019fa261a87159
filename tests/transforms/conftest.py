import pytest

from snowbridge_py.config.load import load_config
from tests.support.command import chain


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Builds one step in this process, for tables too long to start a daemon for each row."""
    monkeypatch.chdir(tmp_path)

    def build(text):
        (tmp_path / "config.hcl").write_text(chain(text))
        return load_config("config.hcl", {}).steps[0].transform

    return build


@pytest.fixture
def apply(build):
    return lambda text, *messages: build(text).apply_batch(messages)[0]
