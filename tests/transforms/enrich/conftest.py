import json

import pytest

from snowbridge_py.plugin import FILTERED, Ended, Message
from tests.support.command import ROOT, step
from tests.support.events import assert_matches_schema, columns_of
from tests.support.payloads import EXAMPLE_SCHEMAS


class Row(dict):
    """A bad row's `data`."""

    @property
    def messages(self):
        return self["failure"]["messages"]

    @property
    def reports(self):
        return [(r["path"], r["keyword"]) for message in self.messages for r in message["error"]["dataReports"]]


def _read(piece):
    if not isinstance(piece, Ended):
        return columns_of(piece.data)
    if piece.outcome is FILTERED:
        return FILTERED
    document = json.loads(piece.data.decode())
    if (ROOT.parent / "shared").exists():
        assert_matches_schema(document)
    return Row(document["data"], kind=document["schema"].split("/")[1])


@pytest.fixture
def enricher(build, tmp_path):
    """Makes a function from a record to its events and bad rows. It uses the folder `enrichments`, if any."""

    def enricher(**options):
        usual = {"schemas_path": EXAMPLE_SCHEMAS}
        usual |= {"enrichments_path": "enrichments"} if (tmp_path / "enrichments").exists() else {}
        built = build(step("enrich", **usual | options))

        def enrich(record):
            return list(map(_read, built.apply(Message(record))))

        enrich.step = built
        return enrich

    return enricher


@pytest.fixture
def enrich(enricher):
    return enricher()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "enrichments").mkdir()
    return tmp_path / "enrichments"
