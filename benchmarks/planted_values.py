"""Invented personal values, planted in enriched events to measure how many of them survive masking.

The set is model-labelled and was written apart from the detectors: its writer neither read them nor ran them.
In the tables, `«kind|text»` marks a planted value inside a string, and `Number` marks a planted JSON number.
"""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urlsplit

Json = dict[str, Any]

MARK = re.compile(r"«(\w+)\|([^»]+)»")
SP = "com.snowplowanalytics.snowplow"
WHEN = "2026-03-14T09:26:53.000Z"


class Planted(NamedTuple):
    """One personal value, which has left if `written` still stands in `field` of `event` after masking."""

    event: Json
    field: str
    written: str
    kind: str


class Number(NamedTuple):
    """A planted value that the event holds as a JSON number."""

    kind: str
    value: int | float


def b64(text: str) -> str:
    """Encode text as unpadded URL-safe base64."""
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def jwt(**claims: str) -> str:
    """Build a marked JWT whose signature is made up."""
    parts = ['{"alg":"HS256","typ":"JWT"}', json.dumps(claims | {"exp": 1773484013}, separators=(",", ":"))]
    return f"«token|{'.'.join(map(b64, parts))}.q7Vd0mXr2LhT9cYbWk4sNf8uAe1ZpJ6gRo3iKxB5tCw»"


def entity(name: str, data: Json, version: str = "1-0-0") -> Json:
    """Wrap data as a self-describing JSON of the schema `vendor/name`."""
    return {"schema": f"iglu:{name}/jsonschema/{version}", "data": data}


def unstruct(name: str, data: Json, version: str = "1-0-0") -> Json:
    """Build a self-describing event."""
    return {"event": "unstruct", "unstruct_event": entity(name, data, version)}


def context(name: str, data: Json, version: str = "1-0-0", column: str = "contexts") -> Json:
    """Build an event that carries one entity."""
    return {column: [entity(name, data, version)]}


def page(url: str, column: str = "page_url", *, in_parts: bool = False) -> Json:
    """Fill a URL column and its parts as enrichment does, counting each value once: in the URL or in its part."""
    plain = MARK.sub(r"\2", url)
    split = urlsplit(url if in_parts else plain)
    prefix = "page_url" if column == "page_url" else "refr_url"
    parts = {"host": split.netloc, "path": split.path, "query": split.query, "fragment": split.fragment}
    return {column: plain if in_parts else url} | {prefix + name: text for name, text in parts.items() if text}


def struct(category: str, action: str, label: str, prop: str = "") -> Json:
    """Build a structured event."""
    event = {"event": "struct", "se_category": category, "se_action": action, "se_label": label}
    return event | ({"se_property": prop} if prop else {})


def submit(form: str, *inputs: tuple[str, str, str]) -> Json:
    """Build a form submission from the name, type and value of each input."""
    elements = [
        {"name": name, "value": value} | ({"nodeName": "INPUT", "type": kind} if kind else {"nodeName": "TEXTAREA"})
        for name, kind, value in inputs
    ]
    return unstruct(f"{SP}/submit_form", {"formId": form, "formClasses": [], "elements": elements})


def change(form: str, element: str, kind: str, value: str) -> Json:
    """Build a change of one form input."""
    data = {"formId": form, "elementId": element, "nodeName": "INPUT", "type": kind, "value": value}
    return unstruct(f"{SP}/change_form", data)


def error(language: str, message: str, **more: str) -> Json:
    """Build an application error."""
    return unstruct(f"{SP}/application_error", {"programmingLanguage": language, "message": message, **more}, "1-0-2")


def pairs(schema: str, *items: tuple[str, str]) -> Json:
    """Build an event with the cookies or headers that enrichment extracted."""
    return {"derived_contexts": [entity(f"org.ietf/{schema}", {"name": n, "value": v}) for n, v in items]}


def unmark(node: Any, field: str, found: list[tuple[str, str, str]]) -> Any:
    """Copy a node without its marks, and add the field, text and kind of each mark to `found`."""
    if isinstance(node, Number):
        found.append((field, json.dumps(node.value), node.kind))
        return node.value
    if isinstance(node, str):
        found.extend((field, text, kind) for kind, text in MARK.findall(node))
        return MARK.sub(r"\2", node)
    if isinstance(node, list):
        return [unmark(item, field, found) for item in node]
    if not isinstance(node, dict):
        return node
    if node.keys() == {"schema", "data"}:
        vendor, name = node["schema"].removeprefix("iglu:").split("/")[:2]
        return {"schema": node["schema"], "data": unmark(node["data"], f"{vendor}.{name}", found)}
    return {key: unmark(value, f"{field}.{key}" if field else key, found) for key, value in node.items()}


def columns() -> Iterator[Json]:
    """Yield events with personal values in the identity, geo, title and structured-event columns."""
    for user, ip, domain, network in [
        ("«email|marit.oyelaran@example.com»", "203.0.113.47", "6f1c9a52-83de-4b07-a914-2c5e7d30b8f6", "d20b74e9"),
        ("«user_id|48213977»", "198.51.100.183", "b83e05d7-1a6c-4f92-8d3b-97c4e2a15f60", "7a95c1f3"),
        ("«user_id|auth0|64f2c81be97a3d05»", "2001:db8:4c1e:92:7d3a:e5ff:18b:c604", "3c7be91d04fa5286", "e4186b0d"),
        ("«username|tobiah_wrenfield»", "192.0.2.219", "19d4f7a0-c65b-42e8-b7f1-0a83d6c92e45", "58cf3a27"),
    ]:
        yield {
            "user_id": user,
            "user_ipaddress": f"«ip|{ip}»",
            "domain_userid": f"«device_id|{domain}»",
            "network_userid": f"«device_id|{network}-5e31-4c8a-9f62-b1d7{network}»",
        }
    yield {"user_fingerprint": "«device_id|2947183605»", "ip_domain": "«ip|host-203-0-113-92».dsl.example.net"}
    yield {"domain_sessionid": "«session_id|a7e2c950-4d18-4b63-92fe-6c01b85d37a4»"}
    yield {"refr_domain_userid": "«device_id|f05a8d31-72c9-4e46-a0b8-d39e614c7f25»"}
    yield {"mkt_clickid": "«click_id|Cj0KCQjw8r2vBhDkARIsAKq7xT4mZp9LuEw3»", "mkt_network": "Google"}
    yield {"mkt_medium": "email", "mkt_content": "«email|ines.karvonen@example.org»"}
    yield {"refr_medium": "search", "refr_term": "cancel account «email|dwrotham71@example.net»"}
    for city, zipcode, latitude, longitude in [
        ("Leeds", "LS6 2QT", "53.8167", "-1.5723"),
        ("Portland", "97213", "45.5382", "-122.6014"),
    ]:
        yield {
            "geo_city": city,
            "geo_zipcode": f"«postcode|{zipcode}»",
            "geo_latitude": f"«coordinate|{latitude}»",
            "geo_longitude": f"«coordinate|{longitude}»",
        }
    for title in [
        "Inbox (3) - «email|p.achterberg@example.com» - Postbox",
        "Thank you, «name|Rosalind Ketterby»! Your order is confirmed",
        "«name|Osric Vandermolen» | Contacts | Pipewise",
        "Call with «phone|+1 (415) 555-0163» - Helpdesk",
        "Delivery to «address|27 Larkspur Close» - Track your parcel",
    ]:
        yield {"event": "page_view", "page_title": title}
    yield struct("newsletter", "subscribe", "«email|Hollis.Brandreth@Example.COM»")
    yield struct("auth", "login_failed", "wrong password for «email|kemi+shop@mail.example.co.uk»")
    yield struct("contact", "callback_request", "«phone|07700 900461»", "«name|Gethin Marlowe»")
    yield struct("account", "upgrade", "user_id:«user_id|7730412»", "plan:pro")
    yield struct("store_locator", "locate", "«coordinate|48.858193,2.347061»")
    yield struct("checkout", "card_declined", "«card|4000 0566 5566 5556»")
    yield struct("lead", "submit", "quote", '{"name":"«name|Petra Lindqvist»","tel":"«phone|0701740632»","cars":2}')


def urls() -> Iterator[Json]:
    """Yield page views with personal values in their URLs and referrers."""
    for index, url in enumerate(
        [
            "/welcome?email=«email|anouk.ferreira%40example.com»&utm_source=newsletter",
            "/unsubscribe?e=«email|j.okonkwo@example.org»&list=weekly",
            "/login?next=%2Fprefs%3Femail%3D«email|silas.penhale%2540example.net»",
            "/subscribers/«email|yuna.takemori@example.com»/preferences",
            f"/offer?d=«email|{b64('corwin.ashdown@example.com')}»",
            "/?gclid=«click_id|EAIaIQobChMI7pXk2vTzhAMVq5FQBh1c8wKrEAAYASAAEgL4»",
            "/sale?utm_source=facebook&fbclid=«click_id|IwAR2xN8kq0Tz5vHc7LmYb3sWd9eRf»",
            "/boots?msclkid=«click_id|5d81c7e03ab94f26b7c2e91a60d4f835»",
            "/new?ttclid=«click_id|E.C.P.Cq8BvT3nKx71aLw0Zr»",
            "/spring?mc_cid=81b2f0c4d7&mc_eid=«user_id|9e47ac03b1»",
            "/webinar?_hsenc=«user_id|p2ANqtz-8Kd3vXw71LmQz0RbTy5»&_hsmi=2841",
            "/basket?_sp=«device_id|82c6e1b4-09f7-4a3d-b5e2-7d41f8a90c63».1773480413000",
            "/book?_gl=1*1k8x2pq*_ga*«device_id|MTg0NzI5MzA1Ni4xNzczNDgwNDEz»",
            "/password/reset?token=«token|c94f1e7ab2d8406395ac7e10fb62d84e»",
            "/reset-password/«token|Xk7pQ2mVz9LrT4bNw8YcH3sD»",
            "/users/confirmation?confirmation_token=«token|zR4y-Hq8sKx2_TnB7wLe»",
            "/oauth/callback?code=«token|4%2F0AeaYSHBq7Lx2Vn9KdT3mWc8Rz»&scope=openid",
            "/callback#access_token=«token|at_7Hq2LxV9nKd4TmWc8RzB1pYs»&token_type=Bearer",
            f"/magic?t={jwt(sub='91824', email='liora.benning@example.com')}",
            "/users/«user_id|5829143»/orders",
            "/profile/«username|maeve.costigan»",
            "/account?customerId=«user_id|C-00418827»&tab=billing",
            "/thanks?first_name=«name|Thaddeus»&last_name=«name|Okereke»&phone=«phone|%2B12025550147»",
            "/quote?dob=«birth_date|1984-07-19»&postcode=«postcode|BS8+4NE»&cover=full",
            "/delivery?address=«address|418+Juniper+Hollow+Rd»&zip=«postcode|30317»",
            "/stores?lat=«coordinate|52.370941»&lng=«coordinate|4.897352»",
            "/map/@«coordinate|-33.868412,151.207735»,17z",
            "/signin?username=«username|rfalkner82»&password=«password|Marzipan%2177»",
            "/manage-booking?pnr=«booking|QX7K2M»&surname=«name|Haverstock»",
            "/cart;jsessionid=«session_id|8F3A61C0D92B47E5A1C7043BE96D5F28»",
        ]
    ):
        yield {"event": "page_view"} | page("https://www.example.com" + url, in_parts=index % 3 == 2)
    for index, url in enumerate(
        [
            "https://mail.example.net/read?user=«email|b.szymanska%40example.net»&folder=inbox",
            "https://sso.example.org/authorize?client_id=web&login_hint=«email|ravi.tellicherry%40example.org»",
            "https://www.example.com/invite/accept?key=«token|b7Tn2Kq9Xw4Lz8Vc1Mh6»",
            "https://pay.example.net/return?payer_id=«user_id|7QK4M9XW2LZ8E»&status=ok",
        ]
    ):
        yield {"event": "page_view"} | page(url, "page_referrer", in_parts=index % 2 == 1)


def standard() -> Iterator[Json]:
    """Yield events with personal values in Snowplow's own schemas."""
    session = {
        "userId": "«device_id|4be07c19-d3a5-4862-9c70-e51f2a8b6d34»",
        "sessionId": "«session_id|c1935f8e-60b2-47da-8e49-3b7a0d25f1c8»",
        "previousSessionId": "«session_id|7d48a2f6-b91e-4053-a6c7-f2e80c149b5d»",
    }
    yield context(f"{SP}/client_session", session | {"sessionIndex": 14, "storageMechanism": "SQLITE"}, "1-0-2")
    ios = {"osType": "ios", "osVersion": "17.4", "deviceManufacturer": "Apple Inc.", "deviceModel": "iPhone15,2"}
    ios["appleIdfa"] = "«device_id|E2A71C94-5B08-4D3F-96E1-8C40B7D52A6F»"
    ios["appleIdfv"] = "«device_id|90D6F3B8-27CA-41E5-B4D9-16A5E8C073F2»"
    android = {"osType": "android", "osVersion": "14", "deviceManufacturer": "Google", "deviceModel": "Pixel 8"}
    android["androidIdfa"] = "«device_id|5a3c8e70-f14d-49b6-82a5-c97b0e6d413f»"
    android["appSetId"] = "«device_id|2f86b0d5-9e43-4c17-ad28-54e1c7f9a0b3»"
    yield from (context(f"{SP}/mobile_context", device, "1-0-3") for device in (ios, android))
    position = {"latitude": Number("coordinate", 59.334817), "longitude": Number("coordinate", 18.063492)}
    yield context(f"{SP}/geolocation_context", position | {"latitudeLongitudeAccuracy": 12}, "1-1-0")
    yield unstruct(f"{SP}/identify", {"id": "«user_id|usr_8k2Qm47xLp»", "email": "«email|n.abernethy@example.com»"})
    yield context(f"{SP}.ecommerce/user", {"id": "«user_id|6018834729»", "email": "«email|fenna.dijk@example.org»"})
    checkout = {
        "step": 2,
        "shipping_postcode": "«postcode|EH10 4BF»",
        "billing_postcode": "«postcode|G12 8RZ»",
        "shipping_full_address": "«address|Flat 3, 58 Tollgate Wynd», Edinburgh",
        "billing_full_address": "«address|9 Kestrel Brae», Glasgow",
    }
    yield context(f"{SP}.ecommerce/checkout_step", checkout)
    yield submit(
        "signup",
        ("firstName", "text", "«name|Wilhelmina»"),
        ("lastName", "text", "«name|Strathearn»"),
        ("email", "email", "«email|w.strathearn@example.net»"),
        ("pwd", "text", "«password|Otter-Lantern-58»"),
        ("birthday", "date", "«birth_date|1991-11-02»"),
    )
    yield submit(
        "gform_4",
        ("input_1", "text", "«name|Dacian Moreau»"),
        ("input_3", "tel", "«phone|06 39 98 41 27»"),
        ("input_5", "", "Please send the replacement to «address|14 rue des Alouettes», I have moved."),
    )
    yield submit("payment", ("cc-number", "text", "«card|5555555555554444»"), ("cvc", "text", "«card_code|8362»"))
    yield change("checkout", "address-line1", "text", "«address|2207 Pinecrest Terrace»")
    yield change("login", "user", "email", "«email|evander.quill@exam»")
    yield change("apply", "ssn", "text", "«national_id|987-65-4327»")
    for link in [
        {"targetUrl": "mailto:«email|saoirse.devane@example.com»?subject=Your%20listing"},
        {"targetUrl": "tel:«phone|+442079460358»", "elementContent": "Call seller"},
        {"targetUrl": "https://chat.example.net/send/«phone|5511955501834»?text=Oi"},
        {"targetUrl": "https://www.example.com/account", "elementContent": "Signed in as «name|Bram Hollander»"},
        {"targetUrl": "https://files.example.com/invoice.pdf?Expires=1773484013&Signature=«token|Vq8Lx2Tn7KdW4mZc9R»"},
    ]:
        yield unstruct(f"{SP}/link_click", link, "1-0-1")
    yield unstruct(f"{SP}/site_search", {"terms": ["«email|g.mbeki-rowe@example.org»"], "totalResults": 0})
    yield unstruct(f"{SP}/site_search", {"terms": ["order", "«phone|312-555-0189»"]})
    yield unstruct(f"{SP}/site_search", {"terms": ["plumber"], "filters": {"near": "«postcode|NR2 3TL»"}})
    yield error("JAVASCRIPT", "No account found for «email|ottoline.marsh@example.com»")
    yield error("JAVASCRIPT", "401 GET https://api.example.com/v2/me?api_key=«token|k_93Lx7Qm2Vt8Zr4Nw6Hb1»")
    yield error("KOTLIN", "Invalid Customer(name=«name|Ilse Brandvold», dob=«birth_date|1978-02-23», tier=GOLD)")
    yield error("JAVA", "Payout to «iban|NL91ABNA0417164300» refused, client «ip|198.51.100.26»")
    yield error("JAVASCRIPT", "ENOENT", stackTrace="at open (C:\\Users\\«username|lmontcrieff»\\AppData\\app.js:41:7)")
    yield error("SWIFT", 'Bad body: {"login":"«username|kasimir_v»","password":"«password|tr0mbone!Sky»"}')
    yield pairs(
        "http_cookie",
        ("_ga", "GA1.2.«device_id|1093847562.1771200341»"),
        ("_fbp", "fb.1.1771200341877.«device_id|1628304957»"),
        ("PHPSESSID", "«session_id|r8k2m5vq71tj0n4hd9c3lb6sfe»"),
        ("remember_me", "«email|tamsin.orlov%40example.com»"),
    )
    yield pairs(
        "http_header",
        ("X-Forwarded-For", "«ip|203.0.113.168», 10.0.4.12"),
        ("CF-Connecting-IP", "«ip|2001:db8:91f::3a7c»"),
        ("Authorization", f"Bearer {jwt(sub='u-55102', name='Aurelio Banks')}"),
        ("Authorization", f"Basic «password|{b64('hfenwick:Quince&Pear921')}»"),
        ("Cookie", "theme=dark; sid=«session_id|s%3AuT7kQ2xLm9Vw4ZrB8nHc»"),
    )
    mobile = "com.snowplowanalytics.mobile"
    yield unstruct(f"{mobile}/deep_link_received", {"url": "shop://verify?otp=«token|739204»&uid=«user_id|88410376»"})
    yield context(f"{mobile}/deep_link", {"url": "https://app.example.com/r?from=«email|cato.lindgren%40example.net»"})
    push = {"title": "Hi «name|Marisol», it is on its way", "body": "Arriving at «address|61 Fennel Street» by 18:00"}
    yield unstruct(f"{mobile}/message_notification", push | {"trigger": "push"})


def webhooks() -> Iterator[Json]:
    """Yield events that came from the webhooks of other services."""
    merges = {"EMAIL": "«email|odile.v@example.org»", "FNAME": "«name|Odile»", "LNAME": "«name|Varenne»"}
    member = {"id": "«user_id|8a25ff1d3c»", "ip_opt": "«ip|192.0.2.74»", "merges": merges}
    yield unstruct("com.mailchimp/subscribe", {"type": "subscribe", "fired_at": WHEN, "data": member})
    moved = {"old_email": "«email|hk1987@example.net»", "new_email": "«email|henrike.kolb@example.com»"}
    yield unstruct("com.mailchimp/email_address_change", {"type": "upemail", "data": moved})
    click = {"email": "«email|zoltan.merrick@example.com»", "ip": "«ip|198.51.100.241»", "timestamp": WHEN}
    yield unstruct("com.sendgrid/click", click, "3-0-0")
    yield unstruct("com.sendgrid/bounce", {"reason": "550 5.1.1 <«email|a.pellow@example.org»>: unknown"}, "3-0-0")
    call = {
        "id": "CAL8154748",
        "datetime": WHEN,
        "callername": "«name|DUNMORE CLETUS»",
        "callernum": "«phone|+16175550128»",
        "callerzip": "«postcode|02143»",
        "customer_phone_number": "«phone|617-555-0194»",
        "transcription": "Hi, this is «name|Loretta Swinburne», call me back on «phone|617 555 0171» please.",
    }
    yield unstruct("com.callrail/call_complete", call, "1-0-2")


CUSTOM_ENTITIES: dict[str, Json] = {
    "com.northwick/customer": {
        "customer_id": Number("user_id", 30958172),
        "first_name": "«name|Peregrine»",
        "last_name": "«name|Adeyemi»",
        "email_address": "«email|padeyemi@example.com»",
        "email_sha256": "«email_hash|7c1e94b05fd3a8627e0b49c5d1f8a3360be27d94c58f01a6e3b7d2904c6f85ae»",
        "date_of_birth": "«birth_date|1969-05-30»",
        "loyalty_card": "«user_id|6340 1187 2295 03»",
        "address": {"line1": "«address|112 Cobbler's Row»", "city": "York", "postcode": "«postcode|YO24 1AQ»"},
        "segment": "frequent",
    },
    "io.pipewise/workspaceMember": {
        "memberId": "«user_id|mem_01HRZ7K4Q9XW»",
        "displayName": "«name|Juniper Castellanos»",
        "workEmail": "«email|juniper@corp.example.com»",
        "invitedBy": "«email|ansel.roth@corp.example.com»",
        "avatarUrl": "https://avatars.example.net/avatar/«email_hash|e3b71c09a54fd8266c0f97b2d41a85e7»?s=80",
        "lastLoginIp": "«ip|192.0.2.156»",
        "apiKey": "«token|pw_live_4Tn8Kq2Xw7Lz9Vc3Mh5B»",
        "role": "admin",
    },
    "de.kaufhalde/kunde": {
        "kundennummer": "«user_id|KD-2291847»",
        "vorname": "«name|Jördis»",
        "nachname": "«name|Eichenbrück»",
        "geburtsdatum": "«birth_date|17.09.1982»",
        "strasse": "«address|Am Mühlgraben 23a»",
        "plz": "«postcode|04229»",
        "telefon": "«phone|030 23125 847»",
        "bankverbindung": "«iban|DE89 3704 0044 0532 0130 00»",
    },
    "fr.mutuelle-azur/adherent": {
        "prenom": "«name|Maëlys»",
        "nom": "«name|Tournebize»",
        "date_naissance": "«birth_date|08/12/1990»",
        "courriel": "«email|maelys.t@example.org»",
        "portable": "«phone|+33 6 39 98 72 05»",
        "num_secu": "«national_id|2 90 12 75 114 238 61»",
    },
    "br.com.lojaviva/cliente": {
        "nome_completo": "«name|Iracema Duarte Falcão»",
        "cpf": "«national_id|123.456.789-09»",
        "celular": "«phone|(21) 95550-4172»",
        "endereco": {"logradouro": "«address|Rua das Acácias, 482»", "cep": "«postcode|22451-060»"},
    },
    "es.viajaluz/reserva": {
        "titular": "«name|Nicanor Ibarrola»",
        "dni": "«national_id|12345678Z»",
        "pasajeros": [{"apellidos": "«name|Quiroga Belmonte»", "pasaporte": "«national_id|PAK482916»"}],
        "destino": "LIS",
    },
    "jp.hoshimart/member": {
        "shimei": "«name|架空 美咲»",
        "tel": "«phone|090-5550-3718»",
        "jusho": "«address|東京都杉並区星見町3-14-8»",
    },
    "com.ledgerly/acct_ctx": {
        "cust_nm": "«name|FAIRWEATHER, DESMOND»",
        "acct_no": "«bank_account|40718263»",
        "nino": "«national_id|QQ 12 34 56 C»",
        "msisdn": Number("phone", 447700900835),
        "pan": "«card|4012888888881881»",
    },
    "com.zipcab/trip": {
        "pickup": {"lat": Number("coordinate", 40.726318), "lon": Number("coordinate", -73.989427)},
        "dropoff": {"coordinates": [Number("coordinate", -73.957614), Number("coordinate", 40.671905)]},
        "dropoff_label": "«address|355 Alder Park Ave, Apt 4F»",
        "driver": {"name": "«name|Yevgeny Amadi»", "plate": "«plate|T482-KLX»"},
        "device": {"name": "«name|Cordelia»'s iPhone", "push_token": "«device_id|dK7x2Lq9:APA91bHt4Vw8Zr3Nm6Yc»"},
    },
    "com.streamloft/data_layer": {
        "attributes": [
            {"key": "phone", "value": "«phone|0491 570 156»"},
            {"key": "full_name", "value": "«name|Lachlan Pemberthy»"},
            {"key": "plan", "value": "family"},
        ],
        "dimension7": "«email|lpemberthy@example.net»",
        "traits": '{"firstName":"«name|Sunniva»","birthday":"«birth_date|1995-03-27»","newsletter":true}',
        "state": "«email|" + b64('{"email":"ida.rennick@example.com","ab":"b"}') + "»",
    },
}

CUSTOM_EVENTS: dict[str, Json] = {
    "com.northwick/gift_sent": {
        "recipient": "«name|Philippa Garrowby»",
        "recipient_contact": "«phone|+353 20 915 0347»",
        "gift_message": "Happy 40th! Love from «name|Barnaby»",
    },
    "io.pipewise/loginAttempt": {
        "identifier": "«email|t.nakagawa@corp.example.org»",
        "password": "«password|Winter2026!fig»",
        "refreshToken": "«token|rt.9Qx4Lm7Vk2Tz8Wn5Hc3Bd»",
        "remoteAddr": "«ip|203.0.113.205»:51844",
    },
    "io.pipewise/invitesSent": {"to": ["«email|mirela.c@example.com»", "«email|oskar.bede@example.net»"], "count": 2},
    "com.ledgerly/support_chat": {
        "messages": [
            {"from": "customer", "text": "My card «card|3782 822463 10005» was charged twice"},
            {"from": "customer", "text": "I'm «name|Anneliese Korrapati», born «birth_date|4 March 1976»"},
            {"from": "customer", "text": "refund to «iban|GB82WEST12345698765432» or ring «phone|0113 496 0572»"},
        ]
    },
    "in.paysetu/kyc_submitted": {
        "applicantName": "«name|Devika Raghunathan»",
        "mobileNo": "«phone|+91 55501 73829»",
        "aadhaar": "«national_id|9999 4105 7058»",
    },
    "nl.fietsplan/aanvraag": {
        "achternaam": "«name|van der Wielink»",
        "bsn": "«national_id|999990019»",
        "adres": "«address|Reigersgracht 71-2»",
    },
    "com.zipcab/api_call": {
        "endpoint": "/v1/riders/«user_id|e6a19c40-3b7d-4f85-9a12-d80c5f47b2e3»/wallet",
        "request_body": "email=«email|r.delacroix%40example.com»&mobile=«phone|6465550112»&promo=SPRING",
    },
}


def planted() -> list[Planted]:
    """Return every planted value with the event that holds it."""
    events = [*columns(), *urls(), *standard(), *webhooks()]
    events += [context(name, data) for name, data in CUSTOM_ENTITIES.items()]
    events += [unstruct(name, data) for name, data in CUSTOM_EVENTS.items()]
    values: list[Planted] = []
    for marked in events:
        found: list[tuple[str, str, str]] = []
        event = unmark(marked, "", found)
        values += [Planted(event, *mark) for mark in found]
    return values
