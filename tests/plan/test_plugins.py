"""What a plugin from another package can do without a change of the core, through the real command."""

import json

import pytest

from tests.support.command import DATA_ONLY, FAILURE_FILE, HASHING, block, chain, hcl, read_lines, step
from tests.support.events import line


def tried(daemon, config, sample):
    (daemon.folder / "sample").write_bytes(sample)
    return json.loads(daemon.run(config, b"", "try", "--json", "sample").stdout)


def test_try_asks_any_target_what_it_would_refuse(daemon):
    picky = tried(daemon, block("target", "picky"), b"1\n2\n")["refused_by_target"]
    assert picky == [{"reason": "it takes nothing", "count": 2, "first": "sample:1"}]
    table = tried(daemon, block("target", "table"), b"1\nx\n")["refused_by_target"]
    assert table == [{"reason": "it is no number", "count": 1, "first": "sample:2"}]
    queue = block("target", "sqs", 'queue_name = "q"\nregion = "eu-west-1"\nbatching { max_message_bytes = 999 }')
    assert [one["count"] for one in tried(daemon, queue, b"x" * 2000 + b"\nx")["refused_by_target"]] == [1]


def test_try_says_when_it_cannot_ask_the_target(daemon):
    assert tried(daemon, block("target", "picky"), b"1")["target_checked"] is True
    assert tried(daemon, block("target", "not_installed"), b"1")["target_checked"] is False
    assert b"cannot say what it would refuse" in daemon.run(block("target", "not_installed"), b"1", "try", "-").stdout


def test_an_encoder_makes_the_rows_and_fails_one_message_alone(daemon):
    done = daemon.run(block("target", "table") + FAILURE_FILE, b"2\nx\n3\n")
    assert (done.status, read_lines(daemon.folder / "table")) == (0, [b"[2, 4]", b"[3, 9]"])
    assert [record["data"]["payload"] for record in done.failures] == ["x"]


def test_a_named_output_has_a_target_block_of_its_name(daemon):
    config = chain(step("sorter")) + DATA_ONLY
    done = daemon.run(config + block("odd_target", "file", hcl(path="odd")), b"1\n2\n3\n")
    assert (done.lines, read_lines(daemon.folder / "odd")) == ([b"2"], [b"1", b"3"])
    assert 'unknown block "even_target"' in daemon.run(config + block("even_target", "silent"), b"").stderr


@pytest.mark.parametrize("masks", [False, True])
def test_a_steps_flags_may_be_properties(daemon, masks):
    done = daemon.run(block("source", "patient") + chain(step("flagged", masks=masks)), b"", "validate")
    assert ("this step may mask personal data" in done.stderr, done.status) == (masks, int(masks))


def test_a_step_that_makes_new_messages_hides_no_copy_from_suppress(daemon):
    (daemon.folder / "erased").write_text("user-4711\n")
    steps = HASHING.replace('""', '"pepper"') + step("rebuilder") + step("suppress", fields=["se_label"], list="erased")
    done = daemon.transform(steps, [line(user_id=name, se_label=name) for name in ("user-4711", "user-4712")])
    assert (done.totals["kept"], done.totals["filtered"]) == (1, 1)


def test_try_survives_an_encoder_that_raises(daemon):
    (refusal,) = tried(daemon, block("target", "table"), b"1\nbug\n2\n")["refused_by_target"]
    assert (refusal["first"], refusal["count"], "encoder crashed" in refusal["reason"]) == ("sample:2", 1, True)


def test_a_step_that_does_not_describe_itself_may_fill_a_field_again(daemon):
    steps = step("keep", fields=["event"]), step("flagged", masks=False), step("spEnrichedSetPk", atomic_field="app_id")
    assert daemon.run(chain(*steps), b"", "validate").status == 0


def test_a_member_with_the_name_of_a_class_method_is_named(daemon):
    assert "has a member describe" in daemon.run(chain(step("namesake")), b"", "validate").stderr


def test_an_encoder_that_cannot_be_built_is_a_mistake_in_the_config(daemon):
    done = daemon.run(block("target", "table", "max_requests_per_second = 1"), b"", "validate")
    assert (done.status, "its encoder cannot be built" in done.stderr) == (1, True)
