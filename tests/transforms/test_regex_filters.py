import pytest

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.plugin import FILTERED, Message
from tests.support.command import chain, step
from tests.support.events import entity, line

BASKET = "contexts_com_shop_basket_1"


def column(name, regex, action="keep"):
    return step("spEnrichedFilter", atomic_field=name, regex=regex, filter_action=action)


def context(path, regex, name=BASKET):
    options = {"context_full_name": name, "custom_field_path": path}
    return step("spEnrichedFilterContext", regex=regex, filter_action="keep", **options)


def unstruct(regex, **options):
    options = {"unstruct_event_name": "order", "custom_field_path": "id"} | options
    return step("spEnrichedFilterUnstructEvent", regex=regex, filter_action="keep", **options)


def exactly(text):
    return rf"^\Q{text}\E$"


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("app_id", "", ""),
        ("txn_id", "", ""),
        ("br_cookies", "1", "true"),
        ("txn_id", "+012345678901234567890123", "12345678901234567890123"),
        *[("tr_tax", value, text) for value, text in [("45.50", "45.5"), ("3.0", "3"), ("999999", "999999")]],
        *[("tr_tax", value, text) for value, text in [("1000000", "1e+06"), ("1234567.5", "1.2345675e+06")]],
        *[("tr_tax", value, text) for value, text in [("0.00001", "1e-05"), ("0.0001", "0.0001"), ("0", "0")]],
        ("refr_dvce_tstamp", "2026-03-04 05:06:07.120", "2026-03-04 05:06:07.12 +0000 UTC"),
        ("unstruct_event", entity("com.shop/order", {"id": 7}), "map[unstruct_event_com_shop_order_1:map[id:7]]"),
    ],
)
def test_column_texts_in_filters_and_keys(apply, name, value, text):
    message = Message(line(**{name.replace("_dvce_", "_device_"): value}))
    assert apply(column(name, exactly(text)), message).data == message.data
    assert apply(column(name, exactly(text), "drop"), message) is FILTERED
    assert apply(column(name, exactly(text + "?")), message) is FILTERED
    keyed = apply(step("spEnrichedSetPk", atomic_field=name), message)
    assert keyed.key == text if text else keyed.description == "failed to get value of the provided atomic field"


DATA = {"lines": [{"sku": "A"}], "n": 1234567, "id": 12345678901234567890, "list": [1, "a", None], "a.b": 1, "no": None}
DATA |= {"xml": {"$": {"id": 7}}, "$id": 8}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("lines[0].sku", "A"),
        ("n", "1234567"),
        ("xml.$.id", "7"),
        ("$id", "8"),
        ("n", "1.234567e+06"),
        ("id", "12345678901234567890"),
        ("list", "[1 a <nil>]"),
        ("lines[0]", "map[sku:A]"),
        *[(path, "") for path in ["no", "lines.0", "lines[1]", "Lines", "n.x", "a.b"]],
    ],
)
def test_entity_paths(apply, path, text):
    message = Message(line(derived_contexts=[entity("com.shop/basket", DATA)]))
    assert apply(context(path, exactly(text)), message) is not FILTERED


def test_every_entity_of_that_key_counts_and_an_absent_path_adds_nothing(apply):
    baskets = [entity("com.shop/basket", {"b": 1, "a": "x"}), entity("com.shop/basket", {"c": "y"}, "1-1-0")]
    message = Message(line(contexts=[*baskets, entity("com.shop/basket", {"c": "z"}, "2-0-0")]))
    kept = [apply(context(*args), message) is not FILTERED for args in [("c", "y"), ("c", "z"), ("c", "^$")]]
    assert kept == [True, False, False]
    assert apply(context("", exactly("map[a:x b:1]")), message) is not FILTERED


def test_unstruct_event_filter(daemon):
    order = {"event_name": "order", "event_version": "1-0-0", "unstruct_event": entity("any/thing", {"id": 7})}
    changes = [{}, {"event_name": "other", "event_version": ""}, {"event_version": "2-0-0"}]
    changes += [{"event_name": ""}, {"event_version": ""}, {"unstruct_event": "{"}]
    events = [line(**order | change) for change in changes]
    done = daemon.transform(unstruct("^7$", unstruct_event_version_regex="^1-"), events)
    assert (done.lines, done.totals["filtered"]) == (events[:1], 2)
    assert [error.split(": ")[0] for error in done.errors] == ["failed to get value of parsed event"] * 3


def test_only_columns_that_are_read_can_fail(daemon):
    events = [line(txn_id="1", contexts="{"), line(txn_id="x"), b"no event"]
    done = daemon.transform(column("txn_id", "1"), events)
    assert done.lines == events[:1]
    assert done.errors == [
        "failed to get value of parsed event: txn_id is not an integer",
        "intermediate state cannot be parsed as parsedEvent: expected 131 columns, found 1",
    ]


@pytest.mark.parametrize(
    ("regex", "text", "matches"),
    [
        (r"^\p{Greek}\pL[[:alpha:]]\x{e9}\z", "Ωéaé", True),
        (r"(?<n>a)(?i)(?P<m>B)", "ab", True),
        (r"\d", "٣", False),
        (r"^.$", "🎉", True),
        (r"(a+)+$", "a" * 5000 + "b", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_flavour_is_re2(apply, regex, text, matches):
    assert (apply(column("app_id", regex), Message(line(app_id=text))) is not FILTERED) == matches


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (column("appid", "a"), 'did you mean "app_id"'),
        (column("app_id", "(?=a)"), "invalid regular expression"),
        (column("app_id", "a", "Keep"), 'did you mean "keep"'),
        (context("a[0", "a"), "no partner"),
        (step("spEnrichedFilter", atomic_field="app_id", regex="a"), '"filter_action" is required'),
        (step("spEnrichedFilter", regex_timeout=1), "option of Snowbridge 1"),
        (step("js", source_b64="", disable_source_maps=True), 'write "script_path"'),
    ],
    ids=lambda value: value[-20:],
)
def test_config_errors(build, text, error):
    with pytest.raises(InvalidConfigError, match=error):
        build(text)


@pytest.mark.parametrize(
    "text",
    [
        *(context(path, "") for path in ["$", "$..a", "$['a']", "@.a", 'a["b"]', "a.*", "list[*]", "list[-1]", "a[]"]),
        *(context("a", "", name) for name in ["com.shop.basket", "contexts_com_shop_basket", f"{BASKET}_0_0"]),
        unstruct("", custom_field_path="$.id"),
        *(
            unstruct("", unstruct_event_name=name)
            for name in ["", "com.shop.order", "iglu:shop/order/jsonschema/1-0-0", "unstruct_event_com_shop_order_1"]
        ),
    ],
)
def test_names_that_can_find_nothing_are_refused(build, text):
    with pytest.raises(InvalidConfigError, match="can never find anything"):
        build(text)


def test_a_path_in_jsonpath_cannot_pass_a_person_who_opted_out(daemon):
    def dropping(path):
        options = {"context_full_name": BASKET, "custom_field_path": path, "optional": True}
        return step("spEnrichedFilterContext", regex="true", filter_action="drop", **options)

    events = [line(contexts=[entity("com.shop/basket", {"optOut": choice})]) for choice in (True, False)]
    for command in ([], ["validate"]):
        done = daemon.run(chain(dropping("$.optOut")), events[0], *command)
        assert (done.status, done.stdout, "custom_field_path can never find anything" in done.stderr) == (1, b"", True)
    assert daemon.transform(dropping("optOut"), events).lines == events[1:]
