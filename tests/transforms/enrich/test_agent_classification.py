import json

import pyarrow.parquet
import pytest

from tests.support.command import block, chain, hcl
from tests.support.enrichments import derived, derived_entities, enrich_steps, run_enrich
from tests.support.events import entity, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, SP, post, put_enrichment

NAME = "agent_classification_enrichment_config"
QUILL = {"operator": "Quill Ltd", "purpose": "SEARCH_INDEX"}


def put_agents(folder, content, **parameters):
    (folder / "agents.json").write_bytes(content)
    put_enrichment(folder, NAME, {"classificationFile": {"uri": str(folder), "database": "agents.json"}} | parameters)


def test_the_agent_that_yauaa_names_is_classified(daemon, folder, jars):
    listed = {"Quillbot": QUILL, "GPTBot": {"operator": "Old", "purpose": "AI_TRAINING", "note": 1}}
    inline = {"gptbot": {"operator": "New"}, "CURL": {"operator": "Anybody", "purpose": None}}
    put_agents(folder, json.dumps(listed).encode(), classification=inline)
    put_enrichment(folder, "yauaa_enrichment_config", {})
    agents = [
        "Quillbot/1.0",
        "Mozilla/5.0 (compatible; GPTBot/1.2; +https://openai.com/gptbot)",
        "curl/8.5.0",
        "Wget/1",
    ]
    events = run_enrich(daemon, post(*({"ua": agent} for agent in agents), {}), jars_path=jars).events
    assert [derived(event, "agent_classification") for event in events] == [
        *(QUILL, {"operator": "New", "purpose": "AI_TRAINING"}, {"operator": "Anybody"}, None, None)
    ]
    assert [one["schema"] for one in derived_entities(events[0])] == [
        f"iglu:{SP}/agent_classification/jsonschema/1-0-0",
        "iglu:nl.basjes/yauaa_context/jsonschema/1-0-5",
    ]


def test_without_yauaa_it_adds_nothing_and_warns(daemon, folder):
    parameters = 'classification { "archive.org_bot" { operator = "Archive" } }'
    uri = f"iglu:{SP}.enrichments/{NAME}/jsonschema/1-0-0"
    text = f'schema = "{uri}"\ndata {{ enabled = true, parameters {{ {parameters} }} }}'
    (folder / "agents.json").write_text(text)
    done = run_enrich(daemon, post({"ua": "archive.org_bot"}))
    assert (derived_entities(done.events[0]), "does nothing without yauaa" in done.stderr) == ([], True)


@pytest.mark.parametrize(
    ("content", "inline", "said"),
    [
        (None, {}, "needs classificationFile, classification, or both"),
        (None, {"classification": {"A": {"purpose": "x"}}}, "`operator`"),
        (None, {"classification": {"A": {"operator": "x", "porpose": "x"}}}, "`porpose`"),
        (b'{"A": {"operator": "x"}, "B": {}}', {}, "the entry 'B': Object missing required field `operator`"),
        (b'{"A": {"operator": "x"},\n}', {}, "at line"),
        (b"[]", {}, "Expected `object`"),
        ('{"A": {"operator": "Café"}}'.encode("cp1252"), {}, "line 1, column 24"),
    ],
)
def test_validate_names_the_mistake(daemon, folder, content, inline, said):
    if content:
        put_agents(folder, content)
    else:
        put_enrichment(folder, NAME, inline)
    done = daemon.run(chain(enrich_steps(daemon.folder)), b"", "validate")
    assert (done.status, said in done.stderr) == (1, True), done.stderr


def test_both_schemas_are_known_although_no_repository_has_them(daemon):
    made = [entity(f"{SP}/agent_classification", QUILL), entity(f"{SP}/utm_referrer", {"source": "a", "medium": "b"})]
    done = run_enrich(daemon, post({"co": wrap(made)}, {"co": wrap([entity(f"{SP}/utm_referrer", {"source": "a"})])}))
    assert [report["keyword"] for report in done.rows[0][0]["error"]["dataReports"]] == ["required"]

    lake = block(
        "target", "archive", hcl(url=str(daemon.folder / "lake"), format="parquet", schemas_path=EXAMPLE_SCHEMAS)
    )
    assert daemon.run(lake, done.lines[0]).status == 0
    (row,) = pyarrow.parquet.read_table(next((daemon.folder / "lake").rglob("*.parquet"))).to_pylist()
    agent, referrer = (
        row[f"contexts_{SP.replace('.', '_')}_{name}_1"][0] for name in ("agent_classification", "utm_referrer")
    )
    assert (agent["operator"], referrer["medium"], referrer["term"]) == ("Quill Ltd", "b", None)
