"""`try` and `dev` judge what a vendor gets, and not the whole event."""

import json

import pytest

from tests.support.command import FAILURE_FILE, block, chain, route, use
from tests.support.dev import Dev
from tests.support.events import entity
from tests.support.vendors.events import ADDRESS, page_view, purchase, shop_entity

PSEUDONYMS = chain(
    use(
        "opensnowcat",
        'filters { transform {\nsalt = "0123456789abcdef"\nfields = { user_id = { strategy = "pseudonymize" } }\n} }',
    )
)
ACCOUNTS = {
    "meta_conversions": 'pixel_id = env.UNSET\naccess_token = "s3cret/+"',
    "amplitude": 'api_key = "s3cret/+"',
    "mixpanel": 'project_token = "s3cret/+"',
    "braze": 'api_key = "s3cret/+"\nurl = env.UNSET',
    "ga4": 'measurement_id = "G-1"\napi_secret = "s3cret/+"',
}
UNMAPPED = entity("com.acme/user", {"email": "bob@example.com"})
EVENT = purchase(1, shop_entity("user", id="u", email="ann@example.com"), UNMAPPED, user_id="customer-4711")


def tried(daemon, config, *lines, options=("--json", "--show", "1")):
    (daemon.folder / "in.tsv").write_bytes(b"\n".join(lines))
    return daemon.run(config + FAILURE_FILE, b"", "try", "in.tsv", *options)


def test_each_vendors_request_and_personal_fields_are_shown_and_are_no_failure(daemon):
    routes = "".join(route(name, block("target", name, options)) for name, options in ACCOUNTS.items())
    done = tried(daemon, PSEUDONYMS + routes, EVENT)
    reports = json.loads(done.stdout)["routes"]
    assert done.status == 0
    assert {name: sorted(one["field"] for one in report["sent_on_purpose"]) for name, report in reports.items()} == {
        "meta_conversions": [
            f"user_data.{key}" for key in ("client_ip_address", "client_user_agent", "em", "external_id")
        ],
        "amplitude": ["device_id", "ip", "user_agent"],
        "mixpanel": ["properties.$device_id", "properties.ip"],
        "braze": [],
        "ga4": ["client_id", "ip_override", "user_agent"],
    }
    assert (reports["amplitude"]["fields"]["masked"], reports["ga4"]["fields"]["masked"]) == (["user_id"], ["user_id"])
    for report in reports.values():
        head, _, body = report["request"].partition("\n\n")
        assert head.startswith("POST https://")
        assert json.loads(body)
        assert "<hidden>" in report["request"]
        assert not any(text in report["request"] for text in ("s3cret", "czNjcmV0", "example.com", "customer-4711"))


def test_the_request_is_the_one_that_is_sent(daemon, receiver):
    config = block("target", "braze", f'api_key = "k"\nurl = "{receiver.url}"')
    shown = json.loads(tried(daemon, config, EVENT).stdout)["request"]
    assert not receiver.requests
    receiver.answer = lambda _: (201, b'{"message": "success"}')
    assert daemon.run(config, EVENT).status == 0
    assert [request.body.decode() for request in receiver.requests] == [shown.partition("\n\n")[2]]


@pytest.mark.parametrize(
    ("fields", "columns", "field"),
    [
        ('"user_properties.x" = ".contexts_com_acme_user_1[0].email"', {}, "user_properties.x"),
        ('"user_properties.x" = ".domain_userid"', {}, "user_properties.x"),
        ("", {"page_url": "https://shop.example/?to=eve@example.com"}, "event_properties.page_url"),
    ],
)
def test_personal_data_in_any_other_field_fails_a_route_that_masks(daemon, fields, columns, field):
    target = block("target", "amplitude", f'api_key = "k"\nfields = {{ {fields} }}')
    done = tried(daemon, PSEUDONYMS + target, page_view(1, contexts=[UNMAPPED], user_id="customer-4711", **columns))
    assert (done.status, [one["field"] for one in json.loads(done.stdout)["personal_data"]]) == (1, [field])


def test_an_old_sample_is_refused_and_still_shows_which_fields_leave(daemon):
    old = page_view(1, derived_tstamp="2020-01-01 00:00:00.000")
    done = tried(daemon, block("target", "meta_conversions", ACCOUNTS["meta_conversions"]), old, options=())
    text = done.stdout.decode()
    assert (done.status, "event_time is more than 7 days old" in text, ADDRESS in text) == (1, True, False)
    assert "user_data.client_ip_address: IP" in text.partition("sends on purpose")[2]


def test_mixpanels_address_of_nobody_is_not_personal(daemon):
    done = tried(daemon, block("target", "mixpanel", ACCOUNTS["mixpanel"]), page_view(1, user_ipaddress="198.51.x.x"))
    assert "properties.ip" not in json.loads(done.stdout)["fields"]["personal"]


def test_dev_shows_the_request_and_its_personal_fields(daemon):
    (daemon.folder / "own.hcl").write_text(block("target", "amplitude", ACCOUNTS["amplitude"]))
    dev = Dev(daemon, "--config", "own.hcl")
    dev.track({"uid": "customer-4711"})
    ((message,),) = [one["messages"] for one in dev.micro("ui/event/1")["trace"]["routes"]]
    assert message["text"].startswith("POST https://api2.amplitude.com/2/httpapi\n")
    assert '"api_key":"<hidden>"' in message["text"]
    sorts = {one["field"]: one["sort"] for one in message["fields"]}
    assert (sorts["user_id"], sorts["ip"], "network_userid" in sorts) == ("personal", "personal", False)


def test_only_the_contact_fields_that_ga4_gets_as_digests_are_called_hashed(daemon):
    fields = """fields = {
      "user_data.sha256_email_address" = ".contexts_com_acme_user_1[0].email"
      "user_data.address" = "[{sha256_last_name: .user_id, city: .app_id}]"
    }"""
    report = json.loads(tried(daemon, block("target", "ga4", f"{ACCOUNTS['ga4']}\n{fields}"), EVENT).stdout)
    sent = {one["field"]: "hashed" in str(one) for one in report["sent_on_purpose"] if "user_data" in one["field"]}
    hashed = dict.fromkeys(["user_data.sha256_email_address", "user_data.address.sha256_last_name"], True)
    assert (sent, "example.com" in report["request"]) == (hashed | {"user_data.address.city": False}, False)


@pytest.mark.parametrize("user_id", ["1", "-1", "2"])
def test_a_small_number_is_not_taken_for_a_short_id_that_equals_it(daemon, user_id):
    event = purchase(1, shop_entity("product", id="P1", price=9.75, quantity=2), user_id=user_id)
    done = tried(daemon, PSEUDONYMS + block("target", "ga4", ACCOUNTS["ga4"]), event)
    assert (done.status, json.loads(done.stdout)["personal_data"]) == (0, [])
