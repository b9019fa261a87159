"""The vendors' mappings and readings of answers, in this process and without a server."""

import json
import re
import string
import time

import amplitude
import mixpanel
import pytest
from amplitude.http_client import Response
from facebook_business.adobjects.serverside.normalize import Normalize
from hypothesis import given, settings
from hypothesis import strategies as st

from snowbridge_py.config.problems import InvalidConfigError
from snowbridge_py.connectors.vendors import MappedEvent, VendorAnswer
from snowbridge_py.connectors.vendors.paths import put, value_at
from snowbridge_py.connectors.vendors.requests import body_of, packed, room_for_items, url_of
from snowbridge_py.plan.loading import load_config
from snowbridge_py.plugin import Event, Message
from snowbridge_py.snowplow.formats import to_enriched_json, to_flat_json
from tests.support.command import FAILURE_FILE, block, chain, hcl, step, use
from tests.support.configs import target_of
from tests.support.enrichments import enrich_steps, put_enrichment
from tests.support.events import entity
from tests.support.vendors.events import SP, described, page_view, purchase, sha256, shop_entity, structured
from tests.support.vendors.vendor import ZERO_UUID

ACCOUNTS = {
    "meta_conversions": {"pixel_id": "12", "access_token": "s3cret"},
    "amplitude": {"api_key": "s3cret"},
    "mixpanel": {"project_token": "s3cret"},
    "braze": {"api_key": "s3cret", "url": "http://127.0.0.1:1"},
    "ga4": {"measurement_id": "G-1", "api_secret": "s3cret"},
}
PROPERTIES = {"amplitude": "event_properties", "mixpanel": "properties", "braze": "properties", "ga4": "params"}
SALT = "0123456789abcdef"


class Mapping:
    def __init__(self, folder, name, fields="", steps="", **options):
        target = block("target", name, hcl(**ACCOUNTS[name] | options) + f"fields = {{\n{fields}\n}}")
        (folder / "config.hcl").write_text(chain(steps) + target + FAILURE_FILE)
        built = load_config(str(folder / "config.hcl"), {})
        self.target, self.vendor = target_of(built), target_of(built).vendor_class(target_of(built).settings)
        self._encoder = built.plan.routes[0].target.effects.encoder(
            self.target.settings, *self.target.encoder_arguments
        )

    def encode(self, *lines):
        return self._encoder.encode([Message(data) for data in lines])

    def __call__(self, data):
        """Returns the vendor's object, or the reason for which there is none."""
        encoded = self.encode(data)
        if encoded.failures:
            return encoded.failures[0].text
        (item,) = encoded.data
        self.notes = [note[:2] for note in item.notes]
        return json.loads(item.shared or "{}") | json.loads(item.json)


@pytest.fixture(scope="module")
def mapping(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("configs"), {}

    def mapping(*arguments, **options):
        if (key := repr((arguments, options))) not in made:
            made[key] = Mapping(folder, *arguments, **options)
        return made[key]

    return mapping


def with_contact(**data):
    return page_view(1, contexts=[entity("com.acme/contact", data)])


def reading(*keys):
    return "\n".join(f'"user_data.{key}" = ".contexts_com_acme_contact_1[0].{key}"' for key in keys)


def masking(field, rule):
    return use(
        "opensnowcat", f'filters {{ transform {{\nsalt = "{SALT}"\nfields = {{ "{field}" = {{ {rule} }} }}\n}} }}'
    )


@pytest.mark.parametrize(
    ("name", "options", "url"),
    [
        ("meta_conversions", {}, "https://graph.facebook.com/v27.0/12/events"),
        ("meta_conversions", {"pixel_id": "1/2?x"}, "https://graph.facebook.com/v27.0/1%2F2%3Fx/events"),
        ("amplitude", {}, "https://api2.amplitude.com/2/httpapi"),
        ("amplitude", {"region": "eu"}, "https://api.eu.amplitude.com/2/httpapi"),
        ("mixpanel", {}, "https://api.mixpanel.com/import?strict=1"),
        ("mixpanel", {"region": "eu"}, "https://api-eu.mixpanel.com/import?strict=1"),
        ("mixpanel", {"region": "in"}, "https://api-in.mixpanel.com/import?strict=1"),
        ("braze", {"url": "http://127.0.0.1:1/proxy/"}, "http://127.0.0.1:1/proxy/users/track"),
        ("ga4", {}, "https://www.google-analytics.com/mp/collect?measurement_id=G-1&api_secret=s3cret"),
        (
            "ga4",
            {"region": "eu", "api_secret": "a&b=c d"},
            "https://region1.google-analytics.com/mp/collect?measurement_id=G-1&api_secret=a%26b%3Dc%20d",
        ),
    ],
)
def test_the_address_as_text(mapping, name, options, url):
    assert url_of(mapping(name, **options).vendor).full == url


@pytest.mark.parametrize(
    ("name", "fields", "options", "said"),
    [
        ("amplitude", "event_type = null", {}, "event_type is required"),
        ("amplitude", "user_id = null\ndevice_id = null", {}, "user_id or device_id is required"),
        ("mixpanel", "properties = null", {}, "properties.time is required"),
        ("braze", "external_id = null", {}, "external_id or user_alias"),
        ("meta_conversions", "user_data = null", {}, "user_data is required"),
        ("ga4", "client_id = null", {}, "client_id is required"),
        ("amplitude", 'ip = ".a | | s3cret"', {}, 'the jq of "ip" does not compile'),
        ("amplitude", 'ip = ""', {}, "write null to remove"),
        ("amplitude", '"a..b" = ".a"', {}, "is no dotted path"),
        ("amplitude", 'groups = { team = ".a" }', {}, "takes jq in a string"),
        ("amplitude", "", {"api_key": ""}, "api_key must be plain text"),
        ("braze", "", {"api_key": "s3cret\n"}, "is there a line break?"),
        ("braze", "", {"url": "http://127.0.0.1:1/?k=s3cret"}, "url takes no user, query"),
        ("meta_conversions", "", {"prehashed": ["email"]}, "prehashed takes only em, ph"),
        ("meta_conversions", "", {"api_version": "27"}, "api_version must be like"),
    ],
)
def test_mistakes_in_a_config(mapping, name, fields, options, said):
    with pytest.raises(InvalidConfigError, match=re.escape(said)) as caught:
        mapping(name, fields, **options)
    assert "s3cret" not in str(caught.value)
    assert "encoder" not in str(caught.value)
    assert str(caught.value).count(said) == 1


@pytest.mark.parametrize("role", ["failure_target", "filter_target"])
def test_a_vendor_gets_no_unmasked_leftovers(tmp_path, role):
    (tmp_path / "config.hcl").write_text(block(role, "amplitude", 'api_key = "k"'))
    with pytest.raises(InvalidConfigError, match="a vendor takes the events of a route"):
        load_config(str(tmp_path / "config.hcl"), {})


def test_entries_apply_in_order_and_replace_what_is_beneath(mapping):
    fields = """
        event_properties     = "{kept: .app_id, absent: null, empty: {}}"
        "event_properties.n" = 3
        "groups.a"           = "empty"
        "plan.first"         = "1, 2"
        external             = true
        ip                   = null
    """
    mapped = mapping("amplitude", fields)(page_view(1))
    assert (mapped["event_properties"], mapped["plan"], mapped["external"]) == (
        {"kept": "shop", "n": 3},
        {"first": 1},
        True,
    )
    assert not {"groups", "ip"} & mapped.keys()
    assert mapping("braze", 'external_id = null\nemail = ".user_id"')(page_view(1, user_id="a@b.c"))["email"] == "a@b.c"


@pytest.mark.parametrize("program", [".user_id + 1", "error(.user_id)", "last(repeat(1))"])
def test_a_failed_program_fails_its_event_and_quotes_nothing(mapping, program):
    said = mapping("amplitude", f'plan = "{program}"')(page_view(1, user_id="ann-smith"))
    assert said.startswith("the jq of plan in fields")
    assert "ann" not in said


@pytest.mark.parametrize("name", ACCOUNTS)
def test_tsv_and_flattened_json_give_the_same_and_nothing_else_is_sent(mapping, name):
    events = [
        page_view(1, app_id="{odd}"),
        structured(2, "add", se_value="2.5"),
        purchase(3, shop_entity("product", id="p", price=1.5)),
        described(4, "com.acme/click", {"a": {"b": None, "c": [1]}}),
    ]
    for data in events:
        assert isinstance(mapped := mapping(name)(data), dict)
        assert mapping(name)(to_flat_json(Event.parse(data))) == mapped
    nested = to_enriched_json(Event.parse(events[2]))
    for data in (nested, b"", b"[]", b"{}", b"{", b'{"app_id": "\xff"}', b"{" + b'"a":{' * 5000, b"a\tb"):
        assert mapping(name)(data).startswith("the message is not an enriched event")


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("name", ACCOUNTS)
@settings(max_examples=60)
@given(value=ANY_JSON, in_entities=st.booleans())
def test_no_value_crashes_a_mapping(mapping, name, value, in_entities):
    keys = ("type", "revenue", "currency", "transaction_id", "id", "email", "userId", "firstEventTimestamp", "value")
    data = dict.fromkeys(keys, value)
    entities = [shop_entity(kind, **data) for kind in ("transaction", "product", "user")]
    entities += [entity("com.snowplowanalytics.snowplow/client_session", data)]
    entities += [entity("org.ietf/http_cookie", data | {"name": cookie}) for cookie in ("_ga", "_fbp", "_fbc")]
    action = "com.snowplowanalytics.snowplow.ecommerce/snowplow_ecommerce_action"
    if in_entities:
        mappings, event = (
            [mapping(name)],
            described(1, action, {"type": "transaction"}, contexts=entities, domain_userid=""),
        )
    else:
        paths = [field.path for field in mapping(name).vendor.event_fields]
        mappings = [mapping(name, f'"{path}" = ".contexts_com_acme_contact_1[0].value"') for path in paths]
        event = with_contact(value=value)
    for one in mappings:
        encoded = one.encode(event)
        assert len(encoded.data) + len(encoded.failures) == 1


OWN_KEYS = st.sampled_from(
    [
        "app_id",
        "sp_app_id",
        "time",
        "sp_time",
        "$os",
        "mp_x",
        "ip",
        "token",
        "a-b",
        "a_b",
        "ga_x",
        "1st",
        "items",
        "",
        "é",
    ]
)


@pytest.mark.parametrize("name", PROPERTIES)
@given(keys=st.lists(OWN_KEYS, unique=True))
def test_each_key_of_own_data_arrives_and_overwrites_nothing(mapping, name, keys):
    data = {key: f"own-{number}" for number, key in enumerate(keys)}
    ours = mapping(name)(described(1, "com.acme/click", {}))[PROPERTIES[name]]
    properties = mapping(name)(described(1, "com.acme/click", data))[PROPERTIES[name]]
    assert {key: properties[key] for key in ours} == ours
    assert sorted(value for key, value in properties.items() if key not in ours) == sorted(data.values())


@pytest.mark.parametrize(("name", "longest"), [("amplitude", 1024), ("mixpanel", 255), ("braze", 255), ("ga4", 100)])
def test_texts_are_cut_at_the_limit_and_ids_never(mapping, name, longest):
    one = mapping(name)
    properties = one(described(1, "com.acme/click", {"fits": "é" * longest, "ann": "é" * (longest + 1)}))[
        PROPERTIES[name]
    ]
    assert (properties["fits"], properties["ann"]) == ("é" * longest, "é" * longest)
    assert one.notes == [(f"{PROPERTIES[name]}.*", "cut")]
    order = shop_entity("transaction", transaction_id="7" * (longest + 1), revenue=1, currency="EUR")
    assert "transaction_id is longer" in one(
        purchase(1).replace(b'"T-1"', json.dumps(order["data"]["transaction_id"]).encode())
    )


@pytest.mark.parametrize("name", ACCOUNTS)
def test_redacted_ids_do_not_make_all_orders_or_products_one(mapping, name):
    mapped = mapping(name)(purchase(1, shop_entity("product", id="T-1", price=1)).replace(b"T-1", b"[REDACTED]"))
    assert (isinstance(mapped, dict), "REDACTED" in json.dumps(mapped)) == (True, False)


@pytest.mark.parametrize("name", PROPERTIES)
def test_redacted_ids_in_an_events_own_data_are_left_out(mapping, name):
    data = {"transaction_id": "[REDACTED]", "shopId": "eu:[REDACTED]", "cart_id": "c-1", "note": "[REDACTED]"}
    vendor = mapping(name)
    properties = vendor(described(1, "com.acme/purchase", data))[PROPERTIES[name]]
    assert properties.keys() & data.keys() == {"cart_id", "note"}
    assert vendor.notes == [("transaction_id", "left_out"), (f"{PROPERTIES[name]}.*", "left_out")]


@pytest.mark.parametrize(
    ("name", "path", "given", "sent"),
    [
        ("ga4", "params.transaction_id", "[REDACTED]", None),
        ("ga4", "params.items", [{"item_id": "[REDACTED]", "price": 1}], [{"price": 1}]),
        ("ga4", "user_properties.customer_id.value", "[REDACTED]", None),
        ("ga4", "user_properties", {"crm_id": {"value": "[REDACTED]"}, "tier": {"value": 2}}, {"tier": {"value": 2}}),
        ("meta_conversions", "custom_data.order_id", "[REDACTED]", None),
        ("meta_conversions", "custom_data.content_ids", ["[REDACTED]", "S-1"], ["S-1"]),
        ("meta_conversions", "custom_data.contents", [{"id": "[REDACTED]", "quantity": 1}, {"id": 7}], [{"id": 7}]),
        ("amplitude", "productId", "[REDACTED]", None),
        ("amplitude", "idfv", "[REDACTED]", None),
        ("amplitude", "idfa", ZERO_UUID, None),
        ("braze", "product_id", "[REDACTED]", "order"),
    ],
)
def test_redacted_ids_from_fields_are_left_out(mapping, name, path, given, sent):
    vendor = mapping(name, f'"{path}" = ".contexts_com_acme_order_1[0].given"')
    mapped = vendor(purchase(1, entity("com.acme/order", {"given": given})))
    assert (isinstance(mapped, dict), value_at(mapped, path.split("."))) == (True, sent)
    assert [change for _, change in vendor.notes] == ["left_out"]


@pytest.mark.parametrize("value", [sha256("x"), "ab" * 16, f"{'ab' * 16}@pseudonym.invalid", "[REDACTED]"])
def test_a_masked_address_goes_to_nobody(mapping, value):
    meta = mapping("meta_conversions", reading("em"))
    assert "em" not in meta(with_contact(em=value))["user_data"]
    assert meta.notes == [("user_data.em", "left_out")]
    assert "email" not in mapping("braze", 'email = ".contexts_com_acme_contact_1[0].em"')(with_contact(em=value))


@pytest.mark.parametrize(
    ("steps", "is_sent"),
    [
        (masking("com.acme.contact.ph", 'strategy = "pseudonymize"'), False),
        (masking("com.acme.contact.p", 'strategy = "pseudonymize", copies = false'), True),
        (masking("user_id", 'strategy = "pseudonymize", copies = false'), True),
        (use("scrub", f'salt = "{SALT}"\npatterns = {{ "[0-9]{{11}}" = "pseudonymize" }}'), False),
        (use("scrub", f'salt = "{SALT}"\ndetect = {{ email = "pseudonymize" }}'), True),
    ],
    ids=["a rule", "another key", "another field", "scrub", "scrub without digits"],
)
def test_the_pseudonym_of_a_phone_number_is_not_taken_for_a_strangers_number(mapping, steps, is_sent):
    user = mapping("meta_conversions", reading("ph"), steps)(with_contact(ph="16505551212"))["user_data"]
    assert user.get("ph") == ([sha256("16505551212")] if is_sent else None)


@pytest.mark.parametrize(
    ("name", "path"),
    [("meta_conversions", "user_data.ph"), ("ga4", "user_data.sha256_phone_number"), ("braze", "phone")],
)
@pytest.mark.parametrize(
    ("strategy", "phone", "is_sent"),
    [
        ("pseudonymize", "+16505551212", False),
        ("pseudonymize", "tel:+16505551212", False),
        ("hash", f"+{sha256('x')}", False),
        ("hash", "+16505551212", True),
    ],
)
def test_a_phone_number_that_may_be_a_masked_copy_is_left_out(mapping, name, path, strategy, phone, is_sent):
    one = mapping(name, f'"{path}" = ".se_label"', masking("user_id", f'strategy = "{strategy}"'))
    assert bool(value_at(one(page_view(1, user_id="u-1", se_label=phone)), path.split("."))) == is_sent


@pytest.mark.parametrize("name", ACCOUNTS)
@pytest.mark.parametrize("redacted", ["shop:[REDACTED]", "u=%5BREDACTED%5D", "[redacted]/7"])
def test_a_partly_redacted_id_counts_as_a_redacted_one(mapping, name, redacted):
    def mapped(text):
        line = purchase(1, shop_entity("product", id="T-1", name="Hat", price=1), user_id=text)
        return mapping(name)(line.replace(b"T-1", text.encode()))

    assert mapped(redacted) == mapped("[REDACTED]") != mapped("shop:7")


def test_a_word_is_a_redacted_part_only_if_a_rule_writes_it(mapping):
    rule, event = masking("se_label", 'strategy = "redact", redact_value = "masked"'), page_view(1, user_id="a:masked")
    assert ["user_id" in mapping("amplitude", "", steps)(event) for steps in ("", rule)] == [True, False]


def test_metas_other_ids_are_left_out_if_partly_redacted(mapping):
    meta = mapping("meta_conversions", reading("subscription_id"))
    assert "subscription_id" not in meta(with_contact(subscription_id="shop:[REDACTED]"))["user_data"]


def test_scrub_by_name_permutes_a_phone_number_unless_it_is_spared(mapping):
    fields = '"user_data.ph" = ".contexts_com_acme_contact_1[0].phone"'
    for spared, is_sent in (([], False), (["com.acme.contact.phone"], True)):
        scrub = step("scrub", salt=SALT, detect={"by_name": "pseudonymize"}, **{"except": spared})
        assert (
            "ph" in mapping("meta_conversions", fields, scrub)(with_contact(phone="16505551212"))["user_data"]
        ) == is_sent


@pytest.mark.parametrize("masked", ["[REDACTED]", "x.x.x.x", sha256("x")])
def test_a_masked_user_agent_or_page_is_not_passed_off_as_real(mapping, masked):
    for name in ("amplitude", "ga4"):
        assert "user_agent" not in mapping(name)(page_view(1, useragent=masked))
    assert "client_user_agent is required" in mapping("meta_conversions")(page_view(1, useragent=masked))
    assert "event_source_url is required" in mapping("meta_conversions")(page_view(1, page_url=masked))
    assert ("user_id" in mapping("amplitude")(page_view(1, user_id=masked))) == (masked == sha256("x"))


@pytest.mark.parametrize(
    ("counts", "kind", "failed"),
    [
        ({"events_processed": 3}, "stored", 0),
        ({"events_processed": 2}, "stored", 3),
        ({}, "stored", 3),
        ({"events_processed": 0}, "resend", 0),
    ],
)
def test_an_error_of_braze_that_names_no_event_neither_repeats_nor_loses_one(mapping, counts, kind, failed):
    answer = VendorAnswer(201, {"message": "success", "errors": [{"type": "bad"}], **counts})
    reaction = mapping("braze").vendor.react(answer, [MappedEvent(b"{}", "events")] * 3)
    assert (reaction.kind, len(reaction.failed)) == (kind, failed)


@pytest.mark.parametrize("click", ["%5BREDACTED%5D", "[REDACTED]", sha256("x")])
def test_a_masked_click_id_is_left_out(mapping, click):
    assert (
        "fbc"
        not in mapping("meta_conversions")(page_view(1, page_url=f"https://a.example/?fbclid={click}"))["user_data"]
    )


WORDS = st.text(string.ascii_letters + "éßÖ李", min_size=1, max_size=12)
CONTACTS = {
    "em": st.builds("{}@{}.{}".format, WORDS, WORDS, WORDS) | st.text("a@.", max_size=6).filter(bool),
    "ph": st.from_regex(r"(\+|00)?(1|44|353) ?\([1-9][0-9]{2}\) [0-9]{3}-[0-9]{4}", fullmatch=True),
    "fn": WORDS,
    "ln": st.builds("{} {}".format, WORDS, WORDS),
    "ct": st.builds("{}. {}-{}".format, WORDS, WORDS, WORDS),
    "st": WORDS,
    "zp": st.from_regex("[0-9]{5}(-[0-9]{4})?|[A-Z]{2}[0-9] [0-9][A-Z]{2}", fullmatch=True),
    "db": st.dates().filter(lambda day: day.year > 1000).map(lambda day: f"{day:%Y%m%d}"),
    "ge": st.sampled_from("fmFM"),
    "country": st.text(string.ascii_letters, min_size=2, max_size=2),
}


@pytest.mark.parametrize("key", CONTACTS)
@given(data=st.data())
def test_contact_fields_get_the_digests_of_metas_sdk(mapping, key, data):
    value = f" {data.draw(CONTACTS[key])} "
    try:
        expected = [Normalize.normalize_field(key, value)]
    except TypeError:
        expected = None
    assert mapping("meta_conversions", reading(key))(with_contact(**{key: value}))["user_data"].get(key) == expected


@pytest.mark.parametrize(
    ("written", "dialled"),
    [
        ("+44 (0)20 7946 0958", "442079460958"),
        ("0044 (0) 20 7946 0958", "442079460958"),
        ("44 (0)20 7946 0958", "442079460958"),
        ("+44 (020) 7946 0958", "442079460958"),
        ("+4407400123456", "447400123456"),
        ("+353 (0)85 012 3456", "353850123456"),
        ("+34 (0)612 34 56 78", "34612345678"),
        ("+39 (0)2 1234 5678", "390212345678"),
        ("+225 01 23 45 67 89", "2250123456789"),
        ("+20 100 123 4567", "201001234567"),
        ("(430) 555-0123", "4305550123"),
        ("+440", "440"),
    ],
)
def test_a_phone_number_is_hashed_as_it_is_dialled_from_abroad(mapping, written, dialled):
    event = with_contact(ph=written)
    assert mapping("meta_conversions", reading("ph"))(event)["user_data"]["ph"] == [sha256(dialled)]
    ga4 = mapping("ga4", '"user_data.sha256_phone_number" = ".contexts_com_acme_contact_1[0].ph"')
    assert ga4(event)["user_data"] == {"sha256_phone_number": sha256(f"+{dialled}")}


def test_the_countries_are_those_of_metas_sdk(mapping):
    codes = [first + second for first in string.ascii_lowercase for second in string.ascii_lowercase]
    sent = mapping("meta_conversions", reading("country"))(with_contact(country=codes))["user_data"]["country"]
    assert sent == [sha256(code) for code in codes if Normalize.is_valid_country_code(code)]


def test_amplitudes_sdk_writes_the_same_event(mapping):
    session = entity("com.snowplowanalytics.snowplow/client_session", {"firstEventTimestamp": "2027-01-01T00:00:00Z"})
    mapped = mapping("amplitude")(purchase(1, session, br_lang="de"))
    assert len(mapped) == 13
    assert amplitude.BaseEvent(**mapped).get_event_body() == mapped


POSITIONS = st.lists(st.integers(0, 9), max_size=3)
BY_FIELD = st.dictionaries(st.sampled_from(["time", "user_id", "ip"]), POSITIONS)
NAMING = {f"events_with_{fault}": BY_FIELD for fault in ("invalid_fields", "missing_fields", "invalid_id_lengths")}


@given(st.fixed_dictionaries({}, optional=NAMING | {"silenced_events": POSITIONS, "throttled_events": POSITIONS}))
def test_amplitudes_sdk_finds_the_same_events_in_a_refusal(mapping, body):
    reaction = mapping("amplitude").vendor.react(VendorAnswer(400, body), [MappedEvent(b"{}")] * 10)
    named = Response(body=body).invalid_or_silenced_index()
    assert (set(reaction.failed), reaction.kind) == (named, "resend" if named else "halve")


def test_mixpanels_sdk_writes_the_same_event(mapping):
    class Consumer:
        def send(self, _endpoint, text, *_, **__):
            self.event = json.loads(text)

    mapped, consumer = mapping("mixpanel")(purchase(1)), Consumer()
    others = dict(mapped["properties"])
    user, millis = others.pop("distinct_id"), others.pop("time")
    mixpanel.Mixpanel("token", consumer=consumer).import_data(None, user, "transaction", millis, others)
    for key in ("token", "mp_lib", "$lib_version"):
        del consumer.event["properties"][key]
    assert consumer.event == mapped


@pytest.mark.parametrize(("name", "days"), [("meta_conversions", 7), ("ga4", 3)])
def test_age_is_checked_at_each_attempt(mapping, monkeypatch, name, days):
    assert isinstance(mapping(name)(page_view(1)), dict)
    later = time.time() + days * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert mapping(name)(page_view(1)).endswith(" old")


@given(
    st.lists(st.tuples(st.sampled_from([b"", b"a", b"bb"]), st.integers(1, 30)), max_size=40),
    st.integers(1, 6),
    st.integers(33, 90),
)
def test_packing_keeps_each_event_once_in_order_and_within_the_limits(events, most_events, room):
    items = [MappedEvent(b"x" * size, shared=shared) for shared, size in events]
    groups = packed(items, most_events, room)
    assert sorted(at for group in groups for request in group for at in request) == list(range(len(items)))
    for group in groups:
        positions = [at for request in group for at in request]
        (shared,) = {items[at].shared for at in positions}
        assert positions == sorted(positions)
        for request in group:
            assert 0 < len(request) <= most_events
            assert len(shared) + sum(len(items[at].json) + 1 for at in request) <= room


@pytest.mark.parametrize("name", ACCOUNTS)
def test_a_full_request_is_under_the_vendors_bytes_and_a_larger_event_fails(mapping, name):
    path = "params.items" if name == "ga4" else "padding"
    vendor = (one := mapping(name, f'"{path}" = "[range(.page_urlport / 100) | {{a: (\\"x\\" * 91)}}]"')).vendor
    small = page_view(1, page_urlport=str(vendor.most_bytes // 10))
    items = one.encode(*[small, purchase(2)] * 12).data
    (requests,) = packed(items, vendor.most_events, room_for_items(vendor))
    sizes = [len(body_of(vendor, [items[at] for at in request])) for request in requests]
    assert vendor.most_bytes * 0.85 < max(sizes) < vendor.most_bytes
    assert "bytes" in one(page_view(1, page_urlport=str(vendor.most_bytes + 100)))


PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=3)


@given(st.lists(st.tuples(PATHS, st.none() | st.integers()), max_size=8))
def test_paths_leave_no_empty_object(entries):
    tree = {}
    for keys, value in entries:
        put(tree, keys, value)
        assert value_at(tree, keys) == value
    assert tree == {} or "{}" not in json.dumps(tree)


def after_masking(daemon, steps, lines):
    done = daemon.run(chain(steps) + FAILURE_FILE, b"\n".join(lines))
    masked = [line.partition(b",Data:")[2] for line in done.stdout.splitlines()]
    assert len(masked) == len(lines), done.stderr
    return masked


def on_ids(strategy):
    names = ("user_id", f"{SP}.client_session.userId")
    return "\n".join(masking(name, f'strategy = "{strategy}"') for name in names)


@pytest.mark.parametrize(
    "steps",
    [
        step("spEnrichedToJson"),
        on_ids("hash"),
        on_ids("pseudonymize"),
        f"{on_ids('pseudonymize')}\n{on_ids('hash')}",
        *(step("scrub", salt=SALT, detect={"by_name": strategy}) for strategy in ("hash", "pseudonymize")),
    ],
    ids=["unmasked", "hash", "pseudonymize", "both", "scrub with hash", "scrub with pseudonymize"],
)
def test_a_placeholder_is_no_id_at_any_vendor_however_it_is_masked(daemon, mapping, steps):
    def visit(user, device):
        session = entity(f"{SP}/client_session", {"userId": device})
        return page_view(1, user_id=user, domain_userid="", contexts=[session])

    lines = [visit("", ""), visit("ann-1", "phone-1"), *(visit(user, ZERO_UUID) for user in ("Anonymous", "NULL", "0"))]
    nobody, known, *anonymous = after_masking(daemon, steps, lines)
    for name in ACCOUNTS:
        mapped = mapping(name, steps=steps)
        assert list(map(mapped, anonymous)) == [mapped(nobody)] * 3, name
        assert mapped(known) != mapped(nobody)


def test_a_placeholder_that_the_pii_enrichment_has_hashed_is_no_id(tmp_path):
    (folder := tmp_path / "enrichments").mkdir()
    strategy = {"pseudonymize": {"hashFunction": "SHA-256", "salt": SALT}}
    put_enrichment(folder, "pii_enrichment_config", {"pii": [{"pojo": {"field": "user_id"}}], "strategy": strategy})
    mapped = Mapping(tmp_path, "amplitude", steps=enrich_steps(tmp_path, enrichments_path=str(folder)))
    lines = [page_view(1, user_id=sha256(user + SALT)) for user in ("anonymous", "0", "ann")]
    assert ["user_id" in mapped(line) for line in lines] == [False, False, True]


@pytest.mark.parametrize("field", ["user_id", "domain_userid"])
def test_the_pseudonym_of_zero_takes_no_real_users_id_away(daemon, mapping, field):
    steps = masking(field, 'strategy = "pseudonymize"')
    lines = after_masking(daemon, steps, [page_view(1, user_id=str(number)) for number in range(10)])
    assert ["user_id" in mapping("ga4", steps=steps)(line) for line in lines] == [False] + [True] * 9


def test_a_name_or_a_country_that_is_spelt_like_a_placeholder_is_real(mapping):
    user = mapping("meta_conversions", reading("ln", "country"))(with_contact(ln="Null", country="NA"))["user_data"]
    assert (user["ln"], user["country"]) == ([sha256("null")], [sha256("na")])


@pytest.mark.parametrize("name", ACCOUNTS)
@pytest.mark.parametrize("field", ["user_id", "com.acme.user.id"])
def test_a_redaction_that_a_later_config_would_not_know_is_refused(mapping, name, field):
    with pytest.raises(InvalidConfigError, match=f"{field} has a redact_value of its own"):
        mapping(name, steps=masking(field, 'strategy = "redact", redact_value = "hidden-user"'))


@pytest.mark.parametrize("text", ["", "[REDACTED]", "masked", "sp_" + "a" * 26, "1970-01-01T00:00:00Z"])
def test_a_redaction_that_is_allowed_is_no_id_after_its_rule_has_gone(mapping, text):
    with_the_rule = mapping("amplitude", steps=masking("user_id", f'strategy = "redact", redact_value = "{text}"'))
    for mapped in (with_the_rule, mapping("amplitude")):
        assert mapped(page_view(1, user_id=text)).keys() & {"user_id", "device_id"} == {"device_id"}


@pytest.mark.parametrize("strategy", ["redact", "hash", "pseudonymize"])
@pytest.mark.parametrize("respelling", ["", ' | gsub(\\"-\\"; \\"\\")'])
def test_meta_does_not_get_scrubs_date_as_a_birthday(daemon, mapping, strategy, respelling):
    steps = step("scrub", salt=SALT, detect={"by_name": strategy}, only=["com.acme.contact"])
    fields = f'"user_data.db" = ".contexts_com_acme_contact_1[0].dob{respelling}"'
    (masked,) = after_masking(daemon, steps, [raw := with_contact(dob="1988-04-12")])
    assert "db" not in mapping("meta_conversions", fields, steps)(masked)["user_data"]
    assert mapping("meta_conversions", fields)(raw)["user_data"]["db"] == [sha256("19880412")]


def test_a_contact_field_that_is_partly_redacted_is_left_out(mapping):
    user = mapping("meta_conversions", reading("ph", "fn"))(with_contact(ph="+44 [REDACTED]", fn="Dr [REDACTED]"))
    assert user["user_data"].keys() & {"ph", "fn"} == set()
