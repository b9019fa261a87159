import base64
import json
from urllib.parse import quote, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snowbridge_py.plugin import Message
from snowbridge_py.privacy.encodings import edited, texts_in_base64
from snowbridge_py.privacy.pseudonyms import Pseudonyms
from tests.support.command import DATA_ONLY, chain, step
from tests.support.events import columns_of, entities_of, entity, line
from tests.support.payloads import EXAMPLE_SCHEMAS, in_base64

SECRET = "sixteen bytes or more"
ALL = dict.fromkeys(("email", "ip", "card", "phone", "iban", "secret", "by_name"), "redact")
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiI0MiJ9.c2lnbmF0dXJlLWJ5dGVz"
pseudonym = Pseudonyms(SECRET).of


def b64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def scrubbed(daemon):
    """Gives each value its own event, which the accelerator takes, and its own JSON message, which Python takes."""

    def run(values, **options):
        scrub = step("scrub", **{"salt": SECRET, "detect": ALL} | options)
        events = [line(contexts=[entity("com.acme/any", value)]) for value in values]
        done = daemon.transform(scrub, [*events, *(json.dumps(value).encode() for value in values)]).lines
        results = [entities_of(one)[0]["data"] for one in done[: len(values)]]
        assert results == list(map(json.loads, done[len(values) :]))
        return results

    return run


# Each `{}` stands for the value, which must go.
IN_TEXT = [
    ("sent {} twice", JWT),
    ("Authorization: Bearer {}", "abc123def456"),
    ("sent Authorization: Basic {} twice", "YW5uOmh1bnRlcjI="),
    ("https://app:{}@db.internal/shop", "hunter2"),
    ("key {} failed", "sk_live_" + "abcdefghijklmnopqrstuvwx"),
    ("/cb?state=x&code={}&next=1", "4%2F0AX4XfWh7"),
    ("/cb#access_token={}&expires_in=3600", "a1b2c3d4"),
    ("/login?password={}", "correct+horse"),
    ("/reset-password/{}?lang=de", "9f8e7d6c5b4a3210"),
    ("/users/{}/orders", "48213"),
    ("/?next=%2Fform%3Ffirst_name%3D{}%26step%3D2", "Mary%2520Ann"),
    ("/?user%5Bdob%5D={}", "03.02.1990"),
    ("/?gclid={}", "Cj0KCQiA7"),
    ("lang=de; _ga={}; theme=dark", "GA1.2.1234.5678"),
    ('body {{"user":{{"id":"{}"}},"plan":"pro"}} was refused', "c-77"),
    ('[{{"name":"last_name","value":"{}"}}]', "O\\u0027Neil"),
    ("User(firstName='{}', plan='pro')", "Mary Ann"),
    ("{{'password': '{}'}}", "open sesame"),
    ("no match for SSN: {}.", "078-05-1120"),
    ("Telefon: {} (abends)", "030 12345678"),
    ("pay to {} today", "DE89 3704 0044 0532 0130 00"),
    ("pay to {}", "gb82west12345698765432"),
    ("Maestro {}", "6759649826438453"),
    ("Mir {}", "2200 0000 0000 0004"),
    ("Visa {}", "4111111111111111110"),
    ("Visa {}", "4111 1111 1111 1111 110"),
    ("Visa {} 123", "4111 1111 1111 1111"),
    ("/users/{}.json", "48213"),
    ("/users/{}/x", "auth0%7C5f7c8ec7c33c"),
    ("/?user_id={}&a=1", "annlee"),
    ("password={}&a=1", "correct horse"),
    ("Thank you, {}! It is on its way", "Ann van Lee"),
    ("Delivery to {} - Shop", "27 Larkspur Close"),
    ("at open (C:\\Users\\{}\\app.js:41:7)", "nlee"),
    ("/map/@{},17z", "-33.868412,151.207735"),
    ("Rappeler au {}", "06 39 98 41 27"),
    ("/uploads/{}_CV_2026.pdf", "Ann_Lee"),
    ("client/{}", "20.14.1.7"),
    ("api.example.com/{}:443", "20.14.1.7"),
    ("TEL-{}", "219-508-3867"),
]
LOOK_ALIKES = [
    "onPress@index.android.bundle:459:333",
    "render@app.chunk.abc:12:5",
    "git@github.com:acme/shop.git",
    "shop-app/2.14.1.7",
    "firmware 2.14.1.7",
    "setup-2.14.1.7.exe",
    "ORD-219-508-3867",
    "Order #219-508-3867",
    "/track?order_id=4111111111111111",
    "/cart?code=SUMMER20&page_token=a1b2c3d4&email=weekly&mobile=1",
    "Error code: 0x80070005, password: required",
    "/account/password/change",
    "/phone/4821300",
    "/home/garden/chairs",
    "/account/order_history",
    "/profile/index.html",
    "Men's Laptop Bags",
    "Welcome, Please Sign In",
    "Watch Mr. Robot and 21 Jump Street",
    "MyApp 3.2.1.9",
    "DE89 3704 0044 0532 0130 01",
    b64("nothing to see here"),
    f"{'0' * 32}@pseudonym.invalid",
]


def test_values_inside_a_text(scrubbed):
    results = scrubbed([{"v": text.format(value)} for text, value in IN_TEXT])
    shown = [one["v"].replace(quote("[REDACTED]"), "[REDACTED]") for one in results]
    assert shown == [text.format("[REDACTED]") for text, _ in IN_TEXT]


def test_look_alikes_stay(scrubbed):
    values = [{"v": text} for text in LOOK_ALIKES]
    values += [
        {"firmware": "2.14.1.7", "orderId": "219-508-3867", "productId": 4111111111111111},
        {"mobile": "iOS", "email": "weekly", "hotel": "12345678", "has_password": True, "token": "none"},
        {"name": "Trail Shoes", "store": {"city": "Bonn"}, "code": "E_TIMEOUT", "address": "0x7ffe"},
        {"zip": "export-09263.zip", "login": "sso", "entry": {"uid": "blta7fa7f1e8"}},
        {"name": "theme", "value": "dark"},
    ]
    assert scrubbed(values) == values


def test_a_key_or_a_name_beside_it_makes_a_value_personal(scrubbed):
    gone = "[REDACTED]"
    cases = [
        ({"billingFirstName": "Jo", "plan": "pro"}, {"billingFirstName": gone, "plan": "pro"}),
        ({"customer": {"id": 48213, "name": "Jo"}}, {"customer": {"id": None, "name": gone}}),
        ({"pos": {"lat": 52.52001, "zoom": 1.25}}, {"pos": {"lat": None, "zoom": 1.25}}),
        ({"user_id": 7, "password": "guest", "token": "abcdef"}, {"user_id": None, "password": gone, "token": gone}),
        ({"shop": {"first_name": "Jo", "name": "Jo Co"}}, {"shop": {"first_name": gone, "name": "Jo Co"}}),
        ({"street": f"1 Elm St, {'0' * 32}@pseudonym.invalid"}, {"street": gone}),
        ({"phones": ["030 12345678"], "X-Api-Key": "k"}, {"phones": [gone], "X-Api-Key": gone}),
        ({"form": [{"value": "1 Elm St", "name": "street"}]}, {"form": [{"value": gone, "name": "street"}]}),
        ({"elementId": "f1", "type": "password", "value": "x"}, {"elementId": "f1", "type": "password", "value": gone}),
    ]
    assert scrubbed([given for given, _ in cases]) == [expected for _, expected in cases]


def test_a_name_helps_the_kind_that_it_names_and_no_other(scrubbed):
    given = {"phone": "030 12345678", "card_number": "5018 0000 0009", "street": "Elm St", "password": "x"}
    (result,) = scrubbed([given], detect={"phone": "redact", "card": "redact"})
    assert result == given | {"phone": "[REDACTED]", "card_number": "[REDACTED]"}


def test_base64_is_searched_and_stays_base64(scrubbed):
    def wrapped(address):
        inner = json.dumps({"to": address, "n": 1})
        bare = base64.urlsafe_b64encode(address.encode()).decode().rstrip("=")
        return {"whole": b64(inner), "twice": b64(b64(inner)), "path": f"https://a.example/u/{bare}/edit"}

    (result,) = scrubbed([wrapped("ann@example.com.")], detect={"email": "pseudonymize"})
    masked = f"{pseudonym('ann@example.com')}."
    assert json.loads(base64.b64decode(result["whole"])) == {"to": masked, "n": 1}
    assert json.loads(base64.b64decode(base64.b64decode(result["twice"])))["to"] == masked
    assert result["path"] == wrapped(masked)["path"]


@given(*[st.text(st.characters(codec="utf-8", min_codepoint=128), min_size=5)] * 2, st.sampled_from([None, b"-_"]))
def test_base64_round_trip(old, new, alphabet):
    text = f"a {base64.b64encode(old.encode(), alphabet).decode()} b"
    (inner,) = texts_in_base64(text)
    assert (inner.text, [one.text for one in texts_in_base64(edited(text, [inner.replaced_by(new)]))]) == (old, [new])


def test_scrub_and_a_rule_give_one_pseudonym_and_neither_repeats_the_other(daemon):
    rules = {"user_id": {"strategy": "pseudonymize"}, "com.acme.user.lat": {"strategy": "round", "decimals": 2}}
    steps = step("opensnowcat", filters={"transform": {"salt": SECRET, "fields": rules}})
    steps += step("scrub", salt=SECRET, detect={"email": "pseudonymize", "by_name": "pseudonymize"})
    user = entity("com.acme/user", {"id": 48213, "lat": 52.52501})
    events = [
        line(user_id="48213", page_url="/users/48213?uid=48213", contexts=[user]),
        line(page_url="/users/48213?uid=48213", contexts=[user]),
        line(user_id="Ann@Example.com"),
        line(page_title="ann@example.com"),
    ]
    *numbered, by_rule, by_form = daemon.transform(steps, events).lines
    number = pseudonym("48213")
    assert [columns_of(one)["page_url"] for one in numbered] == [f"/users/{number}?uid={number}"] * 2
    assert [entities_of(one)[0]["data"] for one in numbered] == [{"id": int(number), "lat": 52.53}] * 2
    assert columns_of(numbered[0])["user_id"] == number
    assert columns_of(by_rule)["user_id"] == columns_of(by_form)["page_title"] == pseudonym("ann@example.com")


def test_a_field_that_a_script_may_have_filled_is_searched_again(daemon):
    rule = step("opensnowcat", filters={"transform": {"fields": {"user_id": {"strategy": "redact"}}}})
    (masked,) = daemon.transform(
        rule + step("jq", jq_command="{user_id: .se_label}", snowplow_mode=True) + step("scrub", detect=ALL),
        [line(user_id="u", se_label="ann@example.com")],
    ).lines
    assert json.loads(masked) == {"user_id": "[REDACTED]"}


def test_a_date_stays_a_date_and_a_coordinate_a_number(scrubbed):
    given = {"dob": "1990-01-02", "birthDate": "1990-01-02T10:00:00Z", "lat": 52.52001, "birth_year": 1990}
    assert scrubbed([given], detect={"by_name": "pseudonymize"}) == [
        {"dob": "1970-01-01", "birthDate": "1970-01-01T00:00:00Z", "lat": 52.5, "birth_year": int(pseudonym("1990"))}
    ]


def test_each_spelling_of_a_value_gets_one_pseudonym(scrubbed):
    def link(device, user):
        return f"/?_sp={device}.1700000000000..{in_base64(user)}.YXBw.web."

    texts = ["/?first_name=Ann+Marie", "/?first_name=Ann%20Marie", link("d-1", "48213"), f"/?e={b64('a@ex.com')}"]
    results = scrubbed([{"v": text} for text in texts], detect={"by_name": "pseudonymize", "email": "redact"})
    assert [one["v"] for one in results] == [
        *[f"/?first_name={pseudonym('Ann Marie')}"] * 2,
        link(pseudonym("d-1"), pseudonym("48213")),
        f"/?e={quote(b64('[REDACTED]'))}",
    ]


def test_only(daemon):
    address = "ann@example.com"
    data = {"note": {address: address}, address: address}
    event = line(page_title=address, se_label=address, contexts=[entity("com.acme/call", data)])
    scrub = step("scrub", detect=ALL, only=["page_title", "com.acme.call.note"])
    (masked,) = daemon.transform(scrub, [event]).lines
    assert [columns_of(masked)[name] for name in ("page_title", "se_label")] == ["[REDACTED]", address]
    assert entities_of(masked)[0]["data"] == {"note": {"[REDACTED]": "[REDACTED]"}, address: address}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"only": ["page_ulr"]}, 'did you mean "page_url"'),
        ({"only": ["contexts"]}, "only takes entities"),
        *[({"only": [path]}, "cannot follow") for path in ("$.email", ".email", "users[0].email", "users.0.email")],
        ({"only": []}, "only needs at least one name"),
        ({"detect": {"email": "pseudonymize"}, "salt": "short"}, "at least 16 bytes"),
    ],
)
def test_mistakes(daemon, options, said):
    done = daemon.run(chain(step("scrub", **{"detect": ALL} | options)), b"", "validate")
    assert said in done.stdout.decode() + done.stderr


@pytest.mark.parametrize(("path", "is_misspelt"), [("com.acme.usr.email", True), ("com.acme.user.email", False)])
def test_a_misspelt_schema_path_in_only_is_pointed_out(daemon, path, is_misspelt):
    config = chain(step("opensnowcat", schemas_path=EXAMPLE_SCHEMAS), step("scrub", detect=ALL, only=[path]))
    done = daemon.run(config, b"", "validate")
    assert (done.status, 'did you mean "com.acme.user.email"' in done.stderr) == (0, is_misspelt)
    config = chain(step("scrub", detect=ALL, only=[path]))
    done = daemon.run(config, line(contexts=[entity("com.acme/user", {"email": "none"})]), "try", "-")
    assert (done.status, f"search in {path}" in done.stdout.decode()) == (is_misspelt, is_misspelt)
    assert daemon.run(config, b'{"other": "JSON"}', "try", "-").status == 0


@pytest.mark.parametrize(("option", "masked"), [("only", "email"), ("except", "other")])
def test_a_path_may_start_with_a_key_of_flattened_json(daemon, option, masked):
    given = {"email": "ann@example.com", "other": "bob@example.com"}
    scrub = step("scrub", detect={"email": "redact"}, **{option: ["contexts_com_acme_account_1.email"]})
    done = daemon.transform(step("spEnrichedToJson") + scrub, [line(contexts=[entity("com.acme/account", given)])])
    assert done.objects == [{"contexts_com_acme_account_1": [given | {masked: "[REDACTED]"}]}]


@pytest.mark.parametrize(
    "options", [{}, {"detect": {}, "url_parameters": {"jsessionid": "redact", "userId": "redact"}}]
)
def test_a_parameter_in_a_path_is_masked_whole_and_alone(scrubbed, options):
    texts = {
        "/cart;jsessionid={}?utm_source=news&a=b": "A1B2C3D4E5F6A7B8C9D0",
        "https://a.example/orders;userId={}/detail/77": "48213",
        "see https://a.example/orders;userId={};tab=2?page=3 now": "48213",
        "https://a.example/#/orders;userId={}/detail?tab=2": "48213",
        "myapp://open/orders;userId={}/detail": "48213",
        "https://a.example/cart;jsessionid={}": "A1B2C3D4E5/F6A7B8C9D0",
        "https://a.example;userId={}": "48213/77",
        "/orders?a=1;userId={}": "48213/77",
        "path=/;jsessionid={}": "A1B2C3D4E5/F6A7B8C9D0",
    }
    for key in ("url", "note"):
        results = scrubbed([{key: text.format(value)} for text, value in texts.items()], **options)
        assert [unquote(one[key]) for one in results] == [text.format("[REDACTED]") for text in texts]


def test_a_secret_or_a_date_after_a_url_is_masked_whole(scrubbed):
    texts = {
        "endpoint=https://a.example/;accesskey={}": "/Zk3x9QpL/7bN2vR8sT1uW4yA6cE0gH5j==",
        "Url=https://a.example/db;Password={}": "Su;n/shine 99?x",
        "/signup;dob={}": "12/03/1985",
    }
    results = scrubbed([{"note": text.format(value)} for text, value in texts.items()])
    assert [unquote(one["note"]) for one in results] == [text.format("[REDACTED]") for text in texts]


def test_a_value_that_fits_only_up_to_the_next_parameter_is_masked(scrubbed):
    texts = {
        "/stores;lat={};lng={};zoom=15": ("52.520008", "13.404954"),
        "/signup;firstName={};lastName={};dob={}": ("Annika", "Lee", "12/03/1985"),
        "/search;phone={}/results": ("03012345678",),
        "/#/search;zip={};tab=2": ("10115",),
        "/x?lat={};lng={}": ("52.520008", "13.404954"),
        "firstName={},lastName={},phone={},x=1": ("Annika", "Lee", "03012345678"),
    }
    results = scrubbed([{"note": text.format(*values)} for text, values in texts.items()])
    assert [unquote(one["note"]) for one in results] == [text.replace("{}", "[REDACTED]") for text in texts]


@pytest.mark.parametrize("options", [{}, {"detect": {}, "url_parameters": {"token": "redact", "user_id": "redact"}}])
def test_the_first_parameter_of_an_encoded_query_is_masked_too(scrubbed, options):
    urls = {"/?state=token%3D{}%26a%3D1&b=2": "9f8e7d6c5b4a3210", "/?id=app&referrer=user_id%3D{}": "48213"}
    results = scrubbed([{"url": url.format(value)} for url, value in urls.items()], **options)
    assert results == [{"url": url.format("%5BREDACTED%5D")} for url in urls]


def test_a_parameter_inside_a_value_goes_whole_and_alone(scrubbed):
    urls = {
        "/?state=full_name%3DAnn%20Lee%26x%3D1&b=2": "/?state=full_name%3D%5BREDACTED%5D%26x%3D1&b=2",
        "/?state=phone%3D030%201234%205678": "/?state=phone%3D%5BREDACTED%5D",
        "/?state=ref=ann&utm_source=news": "/?state=&utm_source=news",
        "/?state=ref%3Dann%20lee%26x%3D1&b=2": "/?state=%26x%3D1&b=2",
    }
    results = scrubbed([{"url": url} for url in urls], url_parameters={"ref": "remove"})
    assert results == [{"url": url} for url in urls.values()]


def test_a_password_in_a_url_goes_whole_and_its_host_stays(scrubbed):
    texts = {
        "postgres://app:{}@db:5432/shop": "wJalrXUtn%2FK7MDENG",
        "postgres://app:{}@db.example.com:5432/shop": "wJalrXUtnFEMI7MDENG%2FbP",
        "redis://app:{}@db.example.com/shop": "hunter22",
        "https://app:{}@db/x": "Tr0ub4dor%40horse9",
        "smtp://{0}:{0}@mail:587": "ann%40example.com",
        "https://a.example:8080?to={}": "ann@example.com",
        "postgres://app:{}@db/x": "2024#Winter",
        "mongodb://app:{}@db:27017/x": "P@ssw0rd99",
        "/?ref=https://b.example&ts=10:00&email={}": "ann@example.com",
        "/?next=https://b.example:8443&a=1&email={}": "ann@example.com",
        "http://[::]:8080?to={}": "ann@example.com",
    }
    results = scrubbed([{"note": text.format(value)} for text, value in texts.items()])
    assert [unquote(one["note"]) for one in results] == [text.format("[REDACTED]") for text in texts]


def test_url_parameters_to_keep(daemon):
    query = "x=1&utm_source=news&y=2&code=abc123&q=ann%40example.com&uid=u-1&z="
    kept = "utm_source=news&code=abc123&q=%5BREDACTED%5D&uid=%5BREDACTED%5D"
    scrub = step("scrub", detect=ALL, keep_url_parameters=["UTM_*", "code", "q"], url_parameters={"uid": "redact"})
    event = line(page_url=f"https://a.example/?{query}#t=9", page_urlquery=query, page_title="a=b")
    (masked,) = daemon.transform(scrub, [event]).lines
    assert [columns_of(masked)[name] for name in ("page_url", "page_urlquery", "page_title")] == [
        f"https://a.example/?{kept}#",
        kept,
        "a=b",
    ]


@pytest.mark.parametrize("options", [{"keep_url_parameters": ["q", "z"]}, {"url_parameters": {"my name": "remove"}}])
def test_a_parameter_is_removed_whole_and_its_neighbours_stay(daemon, options):
    queries = {
        "my name=Ann Lee&q=1": "q=1",
        "q=red shoes&my name=O'Neil <b>": "q=red shoes",
        'q=1&my name={"first":"Ann"}&z=2': "q=1&z=2",
        "q=1&my name=Ann%20Lee%23b&z=2": "q=1&z=2",
        "q=1&my%20name=Ann&z=2": "q=1&z=2",
        "q=1;my name=Ann&z=2": "q=1&z=2",
        "q=a;b&amp;my name=Ann;Lee&amp;z=2": "q=a;b&amp;z=2",
    }

    def event(query):
        link = entity("com.acme/click", {"targetUrl": f"/a;v=1?{query}"})
        return line(page_url=f"https://a.example/?{query}", page_urlquery=query, contexts=[link])

    assert daemon.transform(step("scrub", **options), map(event, queries)).lines == list(map(event, queries.values()))


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"url_parameters": {"user[full name]": "remove"}}, "q=1&z%5B%5D=2"),
        ({"url_parameters": {"user[full name]": "redact"}}, "q=1&{}=%5BREDACTED%5D&z%5B%5D=2"),
        ({"keep_url_parameters": ["q", "z[*]"]}, "q=1&z%5B%5D=2"),
    ],
)
def test_a_listed_name_counts_as_a_browser_encodes_it(scrubbed, options, left):
    names = ["user%5Bfull%20name%5D", "user%5bfull+name%5d"]
    given = [{"url": f"/?q=1&{name}=Ann%20Lee%26Co&z%5B%5D=2"} for name in names]
    assert scrubbed(given, detect={}, **options) == [{"url": f"/?{left.format(name)}"} for name in names]


def test_a_personal_parameter_with_raw_spaces_is_masked_whole(scrubbed):
    texts = {
        "/?first_name=Ann Marie&street=27 Elm Road&phone=030 1234 5678": "/?first_name=_&street=_&phone=_",
        "/?uid=48213 was not found": "/?uid=_ was not found",
        "see /?first_name=Ann for more": "see /?first_name=_ for more",
    }
    expected = [{"note": text.replace("=_", "=%5BREDACTED%5D")} for text in texts.values()]
    assert scrubbed([{"note": text} for text in texts]) == expected


def test_a_personal_parameter_with_encoded_brackets_is_masked_whole(scrubbed):
    query = "/?user%5Bpassword%5D={}&user%5bstreet%5d={}&filter%5Bcity%5D=Paris"
    given = {"url": query.format("a1%26b%232", "27+Elm+Road+%234")}
    expected = {"url": query.format("%5BREDACTED%5D", "%5BREDACTED%5D")}
    assert scrubbed([given], url_parameters={"filter[city]": "keep"}) == [expected]


def test_encoded_parameters_in_prose(scrubbed):
    texts = {
        "see /?q=1&x=Ann%20Lee&z=2 for more": "see /?q=1&z=2 for more",
        "see /?q=%2Fp%3Fx%3D1&z=2 for more": "see /?q=%2Fp%3F&z=2 for more",
        "see /?q=%2Fp%3Fz%3D1%26x%3DAnn%2520Lee%26q%3D2&x=3": "see /?q=%2Fp%3Fz%3D1%26q%3D2",
        "text/html;charset=utf-8": "text/html;charset=utf-8",
    }
    assert scrubbed([{"note": text} for text in texts], keep_url_parameters=["q", "z"]) == [
        {"note": text} for text in texts.values()
    ]


def test_a_parameter_of_a_url_inside_a_url_is_masked_whole(scrubbed):
    urls = {
        "/?next=%2Fp%3Fwho%3DAnn%20Lee%26z%3D1&z=2": "/?next=%2Fp%3Fwho%3D_%26z%3D1&z=2",
        "/?z=2&state=z%3D1%26who%3DAnn%20Lee": "/?z=2&state=z%3D1%26who%3D_",
        "/?state=%5B%22%2Fp%3Fwho%3DAnn%22%2C1%5D": "/?state=%5B%22%2Fp%3Fwho%3D_%22%2C1%5D",
    }
    expected = [{"url": url.replace("_", "%5BREDACTED%5D")} for url in urls.values()]
    assert scrubbed([{"url": url} for url in urls], detect={}, url_parameters={"who": "redact"}) == expected


@pytest.mark.parametrize(
    ("name", "options"),
    [("who", {"url_parameters": {"who": "pseudonymize"}}), ("surname", {"detect": {"by_name": "pseudonymize"}})],
)
def test_a_parameter_gets_the_pseudonym_of_what_was_typed(scrubbed, name, options):
    typed = {"Ann+Lee": "Ann Lee", "Ann%20Lee": "Ann Lee", "Ann%2BLee": "Ann+Lee"}
    expected = [{"url": f"/?{name}={pseudonym(value)}"} for value in typed.values()]
    assert scrubbed([{"url": f"/?{name}={value}"} for value in typed], **options) == expected


def test_a_kept_search_term_is_not_taken_for_a_query(scrubbed):
    urls = [{"url": "/?q=" + quote(term)} for term in ("salt & pepper size=large", "C# int x=1", "int i;x=1")]
    assert scrubbed(urls, keep_url_parameters=["q"]) == urls


def test_a_listed_parameter_is_still_found_by_its_name_outside_urls(scrubbed):
    notes = [{"note": text} for text in ("failed: password=hunter2", "User(surname=van Dam)", 'GET /?token="Zx81kq0P"')]
    listed = {"password": "remove", "token": "redact", "surname": "redact"}
    assert scrubbed(notes, url_parameters=listed) == scrubbed(notes) != notes


def test_punctuation_neither_cuts_a_value_short_nor_takes_the_next_parameters(scrubbed):
    texts = [
        *(("/?password={}&x=1", one) for one in ("a)Xk29fjq!", "ab,cdef123456", "Tr0ub;4dor", "%22abc123")),
        ("Server=db;Password={};User Id=app", "a;b,c"),
        ("/?city={}&utm_source=news&q=it%27s#top", "%27s-Hertogenbosch"),
        ("/?city='{}&utm_source=news&q=it's#top", "s-Hertogenbosch"),
    ]
    expected = [{"note": text.format("%5BREDACTED%5D")} for text, _ in texts]
    assert scrubbed([{"note": text.format(value)} for text, value in texts]) == expected


def test_a_parameter_can_be_called_harmless(apply):
    scrub = step("scrub", detect=ALL, url_parameters={"code": "keep"})
    assert apply(scrub, Message(b'["/?code=abc123&token=abc123"]')).data == b'["/?code=abc123&token=%5BREDACTED%5D"]'


def test_long_runs_are_searched_without_running_out_of_time(daemon):
    runs = ["?code=", "?a=", "token: ", "a b c:", '{"', '\\"', '"a":', "/users/", "/users/1", "eyJ", "eyJaaaaaaaa."]
    runs += [
        "Bearer ",
        "://a:",
        "DE89",
        "YWFh",
        "YWFh/",
        "-",
        "x='",
        "password=-",
        "1.2.3.4 ",
        "ip=1&",
        "219-508-3867 ",
    ]
    scrub = step("scrub", detect=ALL, keep_url_parameters=["a*"])
    texts = [(run * 300_000)[:300_000] + '@":=' for run in runs]
    assert len(daemon.transform(scrub, [line(page_url=text) for text in texts]).lines) == len(runs)


def rules(**fields):
    return step("opensnowcat", filters={"transform": {"salt": SECRET, "fields": fields}})


def test_what_an_earlier_rule_has_passed_by_is_still_searched(daemon):
    earlier = rules(**{"com.acme.user.address": {"strategy": "redact"}, "com.acme.place": {"strategy": "round"}})
    entities = [
        entity("com.acme/user_address", {"street": "Elm St"}),
        entity("com.acme/place", {"lat": 52.52, "zip": "10115"}),
    ]
    (masked,) = daemon.transform(earlier + step("scrub", detect=ALL), [event := line(contexts=entities)]).lines
    assert [one["data"] for one in entities_of(masked)] == [
        {"street": "[REDACTED]"},
        {"lat": 52.5, "zip": "[REDACTED]"},
    ]
    report = json.loads(daemon.run(chain(earlier), event, "try", "--json", "-").stdout)
    assert report["fields"]["personal"] == ["com.acme.place.zip", "com.acme.user_address.street"]


@pytest.mark.parametrize(
    "option", [{"url_parameters": {"n": "pseudonymize"}}, {"patterns": {"[0-9]{6}": "pseudonymize"}}]
)
def test_a_copy_is_not_masked_again_as_a_parameter_or_a_pattern(daemon, option):
    steps = rules(user_id={"strategy": "pseudonymize"}) + step("scrub", salt=SECRET, **option)
    done = daemon.transform(steps, [line(user_id=user, page_url="/?n=482137") for user in ("482137", "")])
    assert [columns_of(one)["page_url"] for one in done.lines] == [f"/?n={pseudonym('482137')}"] * 2


@pytest.mark.parametrize("strategy", ["pseudonymize", "redact"])
@pytest.mark.parametrize("detect", [None, {"email": "hash", "by_name": "pseudonymize"}])
def test_an_address_with_a_copy_in_it_is_masked_whole_and_once(daemon, strategy, detect):
    steps = rules(user_id={"strategy": strategy}) + (step("scrub", salt=SECRET, detect=detect) if detect else "")
    users = ("ann.lee", "lee@annlee.dev", "annlee.dev")
    done = daemon.transform(steps, [line(user_id=user, page_url="/?uid=Ann.Lee%40annlee.dev&n=1") for user in users])
    expected = quote(pseudonym("ann.lee@annlee.dev") if strategy == "pseudonymize" else "[REDACTED]")
    assert [columns_of(one)["page_url"] for one in done.lines] == [f"/?uid={expected}&n=1"] * len(users)


def test_a_masked_value_with_such_an_address_in_it_is_still_one_copy(daemon):
    steps = rules(user_id={"strategy": "pseudonymize"}, page_urlquery={"strategy": "redact"})
    query = "email=annlee84%40ex.com&condition=diabetes"
    event = line(user_id="annlee84", page_url=f"/?{query}", page_urlquery=query)
    (masked,) = daemon.transform(steps + step("scrub", detect=ALL), [event]).lines
    assert columns_of(masked)["page_url"] == "/?%5BREDACTED%5D"


@pytest.mark.parametrize("output_format", ["tsv", "json", "enriched_json"])
def test_a_replay_does_not_mask_a_copy_again(daemon, output_format):
    def steps(**options):
        fields = {"user_id": {"strategy": "pseudonymize"}, "com.acme.user.id": {"strategy": "pseudonymize"}}
        filters = {"transform": {"salt": SECRET, "fields": fields}}
        masking = step("opensnowcat", output_format=output_format, filters=filters)
        return masking + step("scrub", salt=SECRET, detect={"by_name": "pseudonymize"}, **options)

    url, contexts = "/?uid={}&user_id={}", [entity("com.acme/user", {"id": 552817})]
    # Only `scrub` looks into base64, where this text is encoded too often to be searched.
    deep = b64("%" + "25" * 20 + "41")
    event = line(user_id="cust-884213", page_url=url.format("cust-884213", 552817), contexts=contexts, page_title=deep)
    (failure,) = daemon.transform(steps(), [event]).failures
    (daemon.folder / "old.jsonl").write_text(json.dumps(failure))
    (sent,) = daemon.run(chain(steps(**{"except": ["page_title"]})), b"", "replay", "old.jsonl").lines
    assert url.format(pseudonym("cust-884213"), pseudonym("552817")).encode() in sent


def test_a_replay_takes_no_raw_value_for_a_replacement(daemon):
    def steps(**options):
        return rules(**{"com.acme.user.email": {"strategy": "redact"}}) + step("scrub", detect=ALL, **options)

    other = entity("com.acme/user_email", {"to": "ann@example.com"})
    event = line(page_url="/?e=ann%40example.com", contexts=[other], page_title=b64("%" + "25" * 20 + "41"))
    (failure,) = daemon.transform(steps(), [event]).failures
    (daemon.folder / "old.jsonl").write_text(json.dumps(failure))
    (sent,) = daemon.run(chain(steps(**{"except": ["page_title"]})), b"", "replay", "old.jsonl").lines
    assert b"example.com" not in sent


def test_an_address_with_a_copy_in_it_follows_its_own_later_rule(daemon):
    steps = rules(user_id={"strategy": "hash"}) + rules(se_label={"strategy": "redact"})
    event = line(user_id="ann.lee", se_label="ann.lee@example.com", page_url="/?e=ann.lee%40example.com")
    assert columns_of(daemon.transform(steps, [event]).lines[0])["page_url"] == "/?e=%5BREDACTED%5D"


def test_an_address_with_a_copy_in_it_is_masked_as_often_as_the_copy(daemon):
    steps = rules(user_id={"strategy": "hash"}) + rules(user_id={"strategy": "redact"})
    (masked,) = daemon.transform(steps, [line(user_id="jsmith84", se_label="jsmith84@example.com")]).lines
    assert columns_of(masked)["se_label"] == "[REDACTED]"


def test_a_pseudonymous_address_is_not_masked_again_in_a_path_or_a_listed_parameter(scrubbed):
    address = pseudonym("ann@example.com")
    urls = [{"url": f"/users/{one}?n={one}"} for one in (address, quote(address))]
    done = scrubbed(urls, detect={"by_name": "pseudonymize"}, url_parameters={"n": "pseudonymize"})
    assert [unquote(one["url"]) for one in done] == [urls[0]["url"]] * 2


def test_a_listed_parameter_gets_its_own_strategy_in_any_text(scrubbed):
    notes = [{"note": "/?city=New York&x=1"}, {"note": "GET /a?password=abc123 returned 500"}]
    options = {"url_parameters": {"city": "redact", "password": "remove"}}
    assert scrubbed(notes, detect={"by_name": "pseudonymize"}, **options) == scrubbed(notes, detect={}, **options)


def fields_that_leave(daemon, steps, data):
    event = line(contexts=[entity("com.acme/thread", {"readBy": data})])
    return json.loads(daemon.run(chain(steps), event, "try", "--json", "-").stdout)["fields"]


@pytest.mark.parametrize("data", [{"cust-884213": True}, {"Ann Lee": {}}, {"c@ex.com": 1}])
def test_try_calls_a_key_that_is_data_neither_safe_nor_personal(daemon, data):
    fields = fields_that_leave(daemon, step("scrub", salt=SECRET, detect={"email": "pseudonymize"}), data)
    assert (fields["personal"], "(a key of an object)" in fields["not_judged"]) == ([], True)


def test_try_sees_a_key_whose_value_was_redacted_to_null(daemon):
    redacting = rules(**{"com.acme.thread.readBy": {"strategy": "redact"}})
    assert fields_that_leave(daemon, redacting, {"bob@ex.com": True})["personal"] == ["(a key of an object)"]


def test_a_listed_parameter_redacts_a_pseudonymous_address_too(scrubbed):
    url = {"url": f"/?e={quote(pseudonym('ann@example.com'))}"}
    assert scrubbed([url], url_parameters={"e": "redact"}) == [{"url": "/?e=%5BREDACTED%5D"}]


def test_try_takes_a_short_number_for_no_copy(daemon):
    event = line(user_id="48213", contexts=[entity("com.acme/order", {"total": 48213})])
    assert daemon.run(chain(rules(user_id={"strategy": "pseudonymize"})), event, "try", "-").status == 0


def test_a_plus_that_was_not_encoded_is_part_of_its_address(scrubbed):
    texts = [
        *((text, "ann+news@x.com") for text in ("email={}", "/?a=1&to={}&b=2", "/u/{}/edit", "/?email=+{}")),
        ("/?user_email={}", "ann+news+de@x.com"),
        ("/?q=contact+{}", "ann@x.com"),
        ("/?text=write+to+{}", "ann@x.com"),
    ]
    done = scrubbed([{"note": text.format(quote(one, "+"))} for text, one in texts], detect={"email": "pseudonymize"})
    assert [unquote(one["note"]) for one in done] == [text.format(pseudonym(one)) for text, one in texts]


def test_a_quote_ends_a_value_only_if_it_can_close_something(scrubbed):
    texts = [
        *(("/?password={0}&password_confirm={0}&x=1", one) for one in ('ab"cd', 'a!"$b', 'abc"', 'a",b')),
        *((text, 'Zx81"kq0P') for text in ("/?token={}&x=1", '"GET /?password={}" 200', '/?password="{}"&x=1')),
        ('{{"url":"/?password={}&x=1"}}', 'ab\\"cd'),
        *((text, "abc123") for text in ('{{"url":"/?password={}","x":1}}', '<a href="/?password={}">x</a>')),
    ]
    done = scrubbed([{"note": text.format(value)} for text, value in texts])
    assert [unquote(one["note"]) for one in done] == [text.format("[REDACTED]") for text, _ in texts]


def test_a_listed_parameter_keeps_its_spaces_in_any_field(scrubbed):
    texts = [
        *((text, "Ann van Lee") for text in ("/?who={}", "https://a.example/?who={}#top", "see /?who={}&x=1 for more")),
        ("GET /?password={}", "correct horse"),
        *((text, "48213") for text in ("/?uid={} was not found", "see /?who={} or /?a=1&b=2", "see /?who={} now")),
    ]
    listed = dict.fromkeys(("who", "uid", "password"), "redact")
    done = scrubbed([{"note": text.format(value)} for text, value in texts], detect={}, url_parameters=listed)
    assert [unquote(one["note"]) for one in done] == [text.format("[REDACTED]") for text, _ in texts]


def test_an_ip_address_that_is_stored_as_an_integer(scrubbed, daemon):
    harmless = {"ip_count": 3405803783, "requests_per_ip": 250, "bytes": 3405803783}
    given = {"ip": 3405803783, "client_ip_int": -889163513, "ipAddress": "167772161"}
    expected = {"ip": None, "client_ip_int": None, "ipAddress": "x.x.x.x"}
    assert scrubbed([given, harmless], detect={"ip": "anonymize_ip"}) == [expected, harmless]
    event = line(contexts=[entity("com.acme/visit", given)])
    config = daemon.run(None, event, "fields", "--suggest", "-").stdout.decode()
    assert all(f'"com.acme.visit.{key}"' in config for key in given)
    (masked,) = daemon.run(config + DATA_ONLY, event, env={"PII_SALT": SECRET}).lines
    assert entities_of(masked)[0]["data"] == expected


def test_the_target_of_a_share_link_is_searched_and_not_taken_for_a_user(scrubbed):
    link = "https://social.example/sharer.php?u="
    page, private = (quote(f"https://shop.example/p/123{query}", safe="") for query in ("", "?uid=48213"))
    results = scrubbed([{"targetUrl": link + target} for target in (page, private, "ann84")])
    kept, searched, user = (one["targetUrl"].removeprefix(link) for one in results)
    assert kept == page
    assert unquote(unquote(searched)) == "https://shop.example/p/123?uid=[REDACTED]"
    assert unquote(user) == "[REDACTED]"


def test_the_signature_of_a_link_or_a_request_is_a_secret(scrubbed):
    digest = "5d672d79c15b13162d9279b0855cfba6"
    names = ["X-Amz-Signature", "X-Goog-Signature", "oauth_signature", "X-Hub-Signature-256", "hmac", "hdnts"]

    def holding(text):
        return [{"url": f"/a.pdf?{name}={text}&v=2", "header": {"name": name, "value": text}} for name in names]

    results = scrubbed(holding(digest), detect={"secret": "redact"})
    assert [one | {"url": unquote(one["url"])} for one in results] == holding("[REDACTED]")
    others = [{"crashSignature": digest, "error_signature": digest, "url": "/?X-Amz-SignedHeaders=host&signature=on"}]
    assert scrubbed(others) == others


def test_names_count_in_json_that_is_a_string_of_other_json(scrubbed):
    def holding(text):
        body = {"plan": "pro", "password": text, "user": {"id": text}}
        bodies = [json.dumps(body), json.dumps([body], indent=2), f"POST /{{id}} with {json.dumps(body)} was refused"]
        errors = [json.dumps({"method": "post", "data": one, "sent": one, "token": text}) for one in bodies]
        return [{"message": one} for one in [*errors, *(json.dumps({"cause": one}) for one in errors)]]

    assert scrubbed(holding("hunter2")) == holding("[REDACTED]")


@pytest.mark.parametrize(
    "element",
    [
        {"value": "Zelmira", "name": "first_name"},
        {"values": ["Zelmira"], "rules": {"type": "text"}, "key": "first_name"},
        {"type": "category", "label": "First name", "value": "Zelmira"},
    ],
)
def test_a_name_beside_a_value_counts_in_a_text_as_it_does_in_an_entity(scrubbed, element):
    form = json.dumps([{"value": "Blue", "name": "colour"}, element, {"value": "Large"}])
    cut_off = json.dumps(element)[:-1]
    values = [element, *({"message": text} for text in (form, cut_off, json.dumps({"data": form})))]
    assert scrubbed(values) == json.loads(json.dumps(values).replace("Zelmira", "[REDACTED]"))


@pytest.mark.parametrize("before", ['{"city":"Leeds"}', '[{"city":"Leeds"},{"city":"York"}]', 'got {"a":1}, not {}'])
def test_each_string_of_json_is_judged_with_its_own_key(scrubbed, before):
    def holding(text):
        inner = {"store": before, "user": json.dumps({"name": text}), "form": json.dumps({"city": text}), "pwd": text}
        return [{"message": json.dumps(inner)}, {"message": json.dumps({"cause": json.dumps(inner)})}]

    assert scrubbed(holding("Zelmira Quill")) == holding("[REDACTED]")


@pytest.mark.parametrize(
    "before", ['27" monitor', 'monitor 27"', '{"a":1,"b":...', '{"a":1,"b":', {"size": '27" wide'}]
)
def test_a_lone_quote_in_a_string_does_not_hide_the_key_of_later_json(scrubbed, before):
    def holding(text):
        inner = {"store": before, "user": json.dumps({"name": text}), "form": json.dumps({"city": text})}
        return [{"message": json.dumps(inner)}, {"message": json.dumps({"cause": json.dumps(inner)})}]

    assert scrubbed(holding("Zelmira Quill")) == holding("[REDACTED]")


BEFORE_A_USER = [
    {"size": ['monitor 27"', None]},
    ['{"a":1,"b":...', {"note": 7}],
    {"error": 'Expected "{" at 3', "url": "/s?q=27%22"},
]


@pytest.mark.parametrize("before", BEFORE_A_USER)
def test_what_a_string_holds_does_not_change_how_the_json_around_it_is_read(scrubbed, before):
    def holding(text):
        user, store = json.dumps({"name": text, "age": 31}), json.dumps({"name": "Corner Shop", "city": "Leeds"})
        inner = [json.dumps({"cart": before, "user": user, "store": store})]
        inner += [json.dumps({"user": json.dumps({"cart": before, "name": text})})]
        inner += [json.dumps({"cause": one}) for one in inner]
        return [*inner, *(f"/error?state={quote(one, safe=safe)}" for one in inner for safe in ("", "{}[]:,\\"))]

    results = scrubbed([{"message": one} for one in holding("Zelmira Quill")])
    assert [unquote(one["message"]) for one in results] == list(map(unquote, holding("[REDACTED]")))


@pytest.mark.parametrize(
    "text",
    [
        '{"store":"{"city":"Leeds"}","user":"{"name":"NAME"}","form":{"city":"NAME"}}',
        'sent {"title":"cut o... and then {"user":{"name":"NAME"}}',
        r"body={\"title\":\"27\\\" monitor\",\"user\":{\"name\":\"NAME\"}}",
        r'{"{\"first_name\":\"NAME\"}":""}',
        r'{"first\u005fname":"NAME"}',
        '/s?f={"first_name"%3A"NAME"%2C"page"%3A2}',
    ],
)
def test_names_count_in_json_that_is_broken_or_partly_encoded(scrubbed, text):
    [result] = scrubbed([{"message": text.replace("NAME", "Zelmira Quill")}])
    assert unquote(result["message"]) == unquote(text.replace("NAME", "[REDACTED]"))


def as_programs_print_it(name):
    body = {"user": {"name": name}, "first_name": name, "title": "Desk Lamp", "size": 20}
    by_apple = json.dumps(body, indent=2, separators=(",", " : "))
    return [
        f"Decoding failed: {by_apple}",
        f"Optional({json.dumps(by_apple)})",
        "d=" + quote(by_apple).replace("%20", "+"),
        *(repr(json.dumps({"body": json.dumps(body, indent=indent)})) for indent in (None, 2)),
        *("/s?d=" + quote(json.dumps(body), safe=safe) for safe in ('":,{}', '":,', '": ')),
        f'User(firstName: "{name}", lastName: Optional("{name}"), plan: "Pro Plus")',
        json.dumps({"query": f'mutation {{ signUp(password: "{name}") }}'}),
        json.dumps(["Password: ", 12, "First name: ", {"hint": "Password:"}, "Desk Lamp"]),
    ]


def test_names_count_however_a_program_prints_them(scrubbed):
    results = scrubbed([{"message": one} for one in as_programs_print_it("Zelmira Quill")])
    assert [unquote(one["message"]) for one in results] == list(map(unquote, as_programs_print_it("[REDACTED]")))
