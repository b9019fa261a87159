"""Invented personal values in the events of a shop, a news site, a travel site and a SaaS product.

The set is model-labelled and was written apart from the detectors.
"""

import base64
from urllib.parse import quote

from .places import NEWS, SAAS, SHOP, SP, TRIP, Case, Place, col, ctx, der, se, ue

ECOM = f"{SP}.ecommerce"
MOBILE = "com.snowplowanalytics.mobile"


def _b64(text: str) -> str:
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def _form(name: str, input_type: str = "text") -> Place:
    return ue(f"{SP}/submit_form", "elements[].value", name=name, nodeName="INPUT", type=input_type)


def _change(element: str, node: str = "INPUT") -> Place:
    return ue(f"{SP}/change_form", "value", formId="main-form", elementId=element, nodeName=node)


def _cookie(name: str) -> Place:
    return der("org.ietf/http_cookie", "value", name=name)


def _header(name: str, around: str = "§") -> Place:
    return der("org.ietf/http_header", "value", around, name=name)


def _error(around: str) -> Place:
    return ue(f"{SP}/application_error", "message", around, programmingLanguage="JAVASCRIPT")


def _link(around: str) -> Place:
    return ue(f"{SP}/link_click", "targetUrl", around)


def _url(around: str) -> Place:
    return col("page_url", f"https://www.example.com{around}", event="page_view")


JWT = ".".join([_b64('{"alg":"HS256"}'), _b64('{"sub":"88213","email":"i.kovac@example.org"}'), _b64("invented" * 4)])

# fmt: off
VALUES: dict[str, list[tuple[Place, object]]] = {
    "email": [
        (col("user_id"), "marisol.quenby@example.com"),
        (col("user_id"), "TOBIAS.WENDLAND@EXAMPLE.ORG"),
        (_url("/newsletter/confirm?email=§&list=daily"), quote("h.okonjo@example.net")),
        (_url("/unsubscribe/§"), "petra.lindqvist@example.org"),
        (_url("/sale?utm_source=crm&utm_medium=email&e=§"), _b64("carys.pembroke@example.com")),
        (_url("/login?next=%2Finvite%3Fto%3D§"), quote(quote("d.farrugia@example.com"))),
        (col("page_urlquery", "login_hint=§&prompt=login"), quote("anouk+work@example.org")),
        (col("page_urlpath", "/admin/members/§/roles"), "ravi.thanki@example.net"),
        (col("page_urlfragment", "/reset?user=§"), "lbrandvold@example.com"),
        (col("page_referrer", "https://mail.example.net/click?rcpt=§"), quote("sean.mulvey71@example.net")),
        (col("refr_urlquery", "username=§&error=1"), quote("zofia_wrobel@example.org")),
        (col("page_title", "Inbox (3) - § - Helpdesk"), "gwen.ashby@example.com"),
        (col("mkt_content"), "fenna.dekker@example.org"),
        (se("se_label", "newsletter", "subscribe"), "jmcallister84@example.com"),
        (se("se_property", "auth", "failed", '{"login":"§","attempt":2}'), "o.baptiste@example.net"),
        (_form("email", "email"), "ines.carvalhal@example.com"),
        (_form("field_7"), "noor.elmasri@example.org"),
        (_change("billing-email"), "kurt.vogelsang@example"),
        (_link("mailto:§?subject=Your%20booking"), "host.amalia@example.net"),
        (_error("Account § already exists"), "t.nakagawa@example.com"),
        (ue(f"{SP}/site_search", "terms[]"), "bea.holloway@example.org"),
        (ctx(f"{ECOM}/user", "email", is_guest=True), "lucille.marchand@example.com"),
        (ue("com.sendgrid/open", "email"), "w.achterberg@example.net"),
        (ue("com.sendgrid/bounce", "reason", "550 5.1.1 <§>: user unknown"), "edda.solberg@example.org"),
        (ue("com.mailchimp/subscribe", "data.merges.EMAIL"), "paolo.zanetti@example.com"),
        (ue("com.mandrill/message_opened", "msg.email"), "keisha.rudd@example.net"),
        (ue("com.mailgun/message_delivered", "recipient"), "m.dunleavy@example.org"),
        (ue(f"{SAAS}/invite_sent", "invitees[]", role="editor"), "yusuf.karabulut@example.com"),
        (ctx(f"{SAAS}/user", "traits.email"), "jörg.haßler@example.org"),
        (ue(f"{SAAS}/api_call", "body", '{"owner":{"contact":"§"}}'), "c.ferreyra@example.net"),
        (ue(f"{MOBILE}/deep_link_received", "url", "shop://magic?address=§"), quote("tess.o@example.com")),
        (ue(f"{NEWS}/comment_posted", "text", "Write to me: §"), "hgrimsby [at] example [dot] org"),
    ],
    "hashed_email": [
        (ctx(f"{SHOP}/customer", "email_sha256"), "7c1e9a40b35fd2866e0b4a97c3d15f28e9a6047bb1c8d3f5a2e760941dcb83fa"),
        (ctx(f"{NEWS}/ad_targeting", "hem"), "e4b70d19a6c3528f71d09be2c45a8f3619d7e0b24c6a95f83b1e7d20a4c9f658"),
        (_url("/offers?email_md5=§"), "5fd83a1c07be4926d1a0c7e35b98f246"),
    ],
    "ip_address": [
        (col("user_ipaddress"), "203.0.113.147"),
        (col("user_ipaddress"), "198.51.100.62"),
        (col("user_ipaddress"), "192.0.2.219"),
        (col("user_ipaddress"), "2001:db8:4f2a:91c0:8d3:77ff:fe21:b6e4"),
        (_header("X-Forwarded-For", "§, 10.0.3.7"), "198.51.100.203"),
        (_header("CF-Connecting-IP"), "2001:db8:a7::5c1e"),
        (ue("com.sendgrid/click", "ip"), "203.0.113.88"),
        (ue("com.mailchimp/subscribe", "data.ip_opt"), "192.0.2.174"),
        (ue(f"{SAAS}/login", "remote_addr", "§:51834"), "198.51.100.119"),
        (_error("Too many requests from §, retry later"), "203.0.113.231"),
    ],
    "user_id": [
        (col("user_id"), "48829173"),
        (col("user_id"), "auth0|64f1c2a97be3d05518aa42c7"),
        (col("user_id"), "c81f5a72-3d09-4b6e-a417-92e0d6b3f8c5"),
        (col("user_id"), "CUST-00731946"),
        (ctx(f"{ECOM}/user", "id", is_guest=False), "cust_7719204"),
        (ctx(f"{SAAS}/user", "userId", plan="team"), "usr_9KqT3vLm72Xa"),
        (ctx(f"{NEWS}/subscription", "subscriber_id", tier="digital"), 60417729),
        (ue(f"{SHOP}/return_started", "customer_number"), "K-55810342"),
        (ue(f"{SAAS}/task_assigned", "assignee_id"), "U04HT7ZQ2PB"),
        (_url("/account/orders?customer_id=§"), "91736408"),
        (col("page_urlpath", "/users/§/settings"), "7304816"),
        (_url("/briefing?mc_cid=81ac20f3d7&mc_eid=§"), "b7e41d09c3"),
        (ctx(f"{TRIP}/loyalty", "frequent_flyer_number", tier="gold"), "992004718835"),
    ],
    "username": [
        (col("user_id"), "wren.halvorsen"),
        (_form("username"), "dmitri_vk88"),
        (ctx(f"{NEWS}/commenter", "handle"), "@saskia_rdam"),
        (col("page_urlpath", "/profile/§"), "gemma-tolliver"),
        (ue(f"{SP}/application_error", "stackTrace", "at open (C:\\Users\\§\\AppData\\app.js:4:17)"), "bkowalczyk"),
    ],
    "cookie_id": [
        (col("domain_userid"), "3e9b7c14-52af-4d80-b6c3-0f71a8e2d945"),
        (col("domain_userid"), "a41c9e07d25b83f6"),
        (col("network_userid"), "f06d2b88-97c1-4e35-8a7f-d4c91b5e3062"),
        (col("refr_domain_userid"), "7b52e0d9-1c48-46fa-93b7-58ae20c6f1d3"),
        (_url("/book?_sp=§.1767225600123"), "d9a3f761-08be-4c27-bf45-6e1270c8a9b4"),
        (ctx(f"{SP}/client_session", "userId", sessionIndex=4), "2c70e5b3-a96d-4f18-85c2-b13d7f094e6a"),
        (ctx(f"{SP}/client_session", "userId", sessionIndex=31), "94AD61F0-7E25-4B3C-9D08-C5F2E71B36A4"),
        (_cookie("_ga"), "GA1.2.1837460925.1764412087"),
        (_cookie("_fbp"), "fb.1.1765190233481.904417263"),
        (_header("Cookie", "lang=en; hubspotutk=§"), "c3e81f5a90d74b26a7f05e19d8b42c60"),
        (ctx("com.google.analytics.measurement-protocol/user", "clientId"), "590218374.1763308841"),
        (ctx(f"{SAAS}/segment", "anonymousId"), "61f8c0a5-b342-47d9-ae16-3d95e7c204bf"),
    ],
    "session_id": [
        (col("domain_sessionid"), "b85e13c7-6f20-49ad-81d4-e7a05c39f2b6"),
        (ctx(f"{SP}/client_session", "sessionId"), "0d47a9e2-c5b1-4368-97fa-24b8e6d1c053"),
        (ctx(f"{SP}/client_session", "previousSessionId"), "5a1c86f4-2e97-4d0b-b3a8-79f04d2e6c15"),
        (_cookie("PHPSESSID"), "k7r2m9vq41hd8s3tb6n0plc5ea"),
    ],
    "device_id": [
        (ctx(f"{SP}/mobile_context", "appleIdfa", osType="ios"), "8E2B47D1-F903-4A6C-B758-1C0D39E5A2F7"),
        (ctx(f"{SP}/mobile_context", "appleIdfv", osType="ios"), "47C9A0E6-3B18-4F52-8D7A-E61F25B804C3"),
        (ctx(f"{SP}/mobile_context", "androidIdfa", osType="android"), "e73f0b59-84d2-41c6-a9e0-5b2c68d7f134"),
        (ctx(f"{SP}/mobile_context", "appSetId", osType="android"), "19d6c4a8-70f3-4e9b-82b5-af47e03d61c9"),
        (col("user_fingerprint"), "2871940563"),
        (ctx(f"{SHOP}/device", "android_id"), "9f4c27e1b08d63a5"),
        (ue(f"{NEWS}/push_enabled", "push_token"), "fQ7x2LkT9sE:APA91bHn4Zr8Wc1Yv6Jd3Mp0Ug5Xa7Bq2Ke9Rt"),
        (ctx(f"{TRIP}/wifi_portal", "client_mac"), "00:00:5E:00:53:A7"),
        (ctx(f"{SHOP}/fraud_check", "imei"), "490154203237518"),
    ],
    "location": [
        (col("geo_latitude"), "52.37403"), (col("geo_longitude"), "4.88969"),
        (col("geo_latitude"), "41.8847"), (col("geo_longitude"), "-87.6241"),
        (ctx(f"{SP}/geolocation_context", "latitude", longitude=11.5), 48.139126),
        (ctx(f"{SP}/geolocation_context", "longitude", latitude=37.7), -122.421573),
        (ue(f"{TRIP}/nearby_search", "origin.lat", lng=-9.1), 38.713842),
        (ue(f"{TRIP}/transfer_booked", "pickup_coords"), "45.46837,9.17265"),
        (_url("/stores/near-me?lat=§&lng=-0.1"), "51.538914"),
        (se("se_label", "store_finder", "use_my_location"), "40.67812,-73.97354"),
    ],
    "postcode": [
        (col("geo_zipcode"), "60614"), (col("geo_zipcode"), "1017 KD"),
        (_form("postcode"), "LS17 8QX"), (_change("shipping-zip"), "97214-3310"),
        (ctx(f"{ECOM}/checkout_step", "shipping_postcode", step=2), "BS6 5TJ"),
        (_url("/delivery/check?zip=§"), "30317"),
    ],
    "address": [
        (ctx(f"{ECOM}/checkout_step", "shipping_full_address", step=2), "14 Larkspur Mews, Bristol"),
        (ctx(f"{ECOM}/checkout_step", "billing_full_address", step=3), "2871 Quarry Bend Rd, Apt 6, Austin, TX"),
        (_form("address1"), "905 Tamarack Hollow Drive"), (_form("strasse"), "Falkenriedweg 37b"),
        (_change("addr-line-1"), "18 rue des Charmilles"),
        (ue(f"{SHOP}/order_placed", "shipping.street"), "Wilgenroosstraat 212"),
        (_url("/transfer/quote?pickup_address=§"), "66+Heron+Wharf+Lane"),
        (ue(f"{SHOP}/chat_message", "text", "Please send it to § instead"), "73 Alderney Crescent"),
    ],
    "phone": [
        (_form("phone", "tel"), "(415) 555-0173"), (_form("telefon"), "030 23125 417"),
        (_change("mobile-number"), "07700 900482"), (col("user_id"), "+447700900915"),
        (_url("/verify?phone=§"), "%2B12025550146"),
        (se("se_label", "callback", "requested"), "+33 6 39 98 41 27"),
        (ue("com.callrail/call_complete", "callernum"), "+13125550188"),
        (ue("com.mailchimp/profile_update", "data.merges.PHONE"), "617-555-0129"),
        (ctx(f"{TRIP}/booking", "contact.mobile"), "+44 7700 900236"),
        (ue(f"{SHOP}/sms_opt_in", "msisdn"), 447700900671),
        (ue(f"{SAAS}/ticket_created", "description", "Call me on § after 3pm"), "206.555.0154"),
        (_error("SMS could not be sent to §"), "+16465550112"),
    ],
    "name": [
        (_form("first_name"), "Ottoline"), (_form("lastName"), "Brackenridge"), (_form("nachname"), "Eichelberger"),
        (_form("name"), "Desmond Achebe-Ward"), (_form("passengers[0].surname"), "Vanterpool"),
        (_change("cc-name"), "MIRIAM T OSGOOD"), (_change("prenom"), "Maëlys"),
        (ctx(f"{SHOP}/customer", "firstName"), "Leocadia"), (ctx(f"{SHOP}/customer", "last_name"), "Szczepanik"),
        (ctx(f"{SAAS}/user", "name", role="admin"), "Priyanka Velloor"),
        (ctx(f"{SAAS}/account", "owner.display_name"), "Anders Thulin"),
        (ctx(f"{TRIP}/booking", "passengers[].full_name"), "Ruaridh MacAskill"),
        (ctx(f"{TRIP}/booking", "lead_guest"), "Mrs Henrietta Cawley"),
        (ue(f"{SHOP}/gift_card_sent", "recipient_name"), "Joaquín Arrieta"),
        (ue("com.mailchimp/subscribe", "data.merges.FNAME"), "Thandeka"),
        (ue("com.mailchimp/subscribe", "data.merges.LNAME"), "Rasmussen-Oye"),
        (ue("com.callrail/call_complete", "callername"), "Clifton Yarbrough"),
        (_url("/manage-booking?lastname=§"), "Fairweather"),
        (_url("/thanks?first_name=§"), quote("Søren-Emil")),
        (col("page_title", "§ | Contacts | Example CRM"), "Nadia Belkacem"),
        (col("page_title", "Welcome back, §!"), "Corwin"),
        (ue(f"{MOBILE}/message_notification", "body", "Hi §, your parcel is on its way"), "Annelise"),
        (se("se_property", "checkout", "details", '{"firstName":"§","step":2}'), "Bartholomew"),
        (ue(f"{SAAS}/chat_message", "text", "Hello, my name is § and I cannot log in"), "Elspeth Varga"),
    ],
    "birth_date": [
        (_form("dob", "date"), "1987-03-29"), (_change("geburtsdatum"), "14.11.1972"),
        (ctx(f"{TRIP}/booking", "passengers[].dateOfBirth"), "1994-08-06"),
        (ctx(f"{SHOP}/customer", "birthday"), "07/22/1981"),
        (_url("/insurance/quote?birthdate=§"), "1966-12-17"),
    ],
    "payment": [
        (_form("cardnumber"), "4242 4242 4242 4242"), (_change("input-12"), "5555555555554444"),
        (_error("Payment declined for card §"), "4012888888881881"),
        (ue(f"{SHOP}/chat_message", "text", "I paid with § yesterday"), "3782 822463 10005"),
        (_form("iban"), "DE89 3704 0044 0532 0130 00"),
        (ue(f"{NEWS}/direct_debit_set_up", "mandate.account"), "NL91ABNA0417164300"),
        (ue(f"{SHOP}/refund_requested", "bank_account_number"), "31926819"),
    ],
    "government_id": [
        (ctx(f"{TRIP}/check_in", "passport_number"), "X48201937"), (_form("ssn"), "987-65-4326"),
        (_change("drivers-licence"), "TOLLI857204GM9KT"), (_form("dni"), "00000023T"),
    ],
    "credential": [
        (_form("password"), "Marzipan!Otter47"), (_url("/auth/callback#id_token=§"), JWT),
        (_url("/password/reset?token=§"), "Zk3Vq8Tn1Rw6Yb0Xc5Lm9Hd2"),
        (_header("Authorization", "Basic §"), _b64("lweiss:invented-pass1")),
    ],
    "special_category": [
        (ctx(f"{TRIP}/booking", "passengers[].medical_notes"), "type 1 diabetic, carries insulin"),
    ],
}

# These are the everyday identifiers, which an audit meets again on every site and app of the group.
ROUTINE: list[tuple[str, Place, list[object]]] = [
    ("user_id", col("user_id"), ["rdr_50281774", "0035g00000Qx7LpAAJ", "100483927561", "guest-8f27c1d4"]),
    ("email", col("user_id"), ["ilse.vermaat@example.net", "rj.castellano+trial@example.com"]),
    ("email", _url("/welcome?utm_medium=email&email=§"), ["a.lefebure%40example.org", "moss.kd@example.com"]),
    ("email", _form("emailAddress", "email"), ["birgit.amundsen@example.net", "xqiu1990@example.org"]),
    ("ip_address", col("user_ipaddress"), ["192.0.2.53", "::ffff:203.0.113.19", "2001:db8:1b:e40::9d"]),
    ("cookie_id", col("domain_userid"), ["6ca0f3d5-e817-42b9-9c64-08d5b7a1e2f3", "0b7d52e9c6f1a348"]),
    ("cookie_id", col("network_userid"), ["ab38d6e0-45c7-4f91-b02e-97f1c3a56d84"]),
    ("cookie_id", _cookie("sp"), ["72e5b1c9-d03a-48f6-a5d7-1e64c80f9b23"]),
    ("session_id", col("domain_sessionid"), ["ce146f87-9b5d-40a2-8e39-f2d7035ab6c1"]),
    ("location", col("geo_latitude"), ["59.3326", "33.7712"]),
    ("location", col("geo_longitude"), ["18.0649", "-84.3877"]),
    ("postcode", col("geo_zipcode"), ["80469", "M20 2RN"]),
    ("name", _form("fullName"), ["Imogen Strathearn", "Kwabena Ofori-Lind", "Luca Dell'Orto"]),
    ("phone", ctx(f"{SHOP}/customer", "phone_number"), ["+1 503 555 0167", "02079460358"]),
    ("email", se("se_label", "account", "login"), ["f.oyelaran@example.com", "greta.pihl@example.net"]),
    ("email", ue("com.sendgrid/delivered", "email"), ["n.tsiolis@example.org", "bram.coucke@example.com"]),
    ("email", col("refr_urlquery", "step=2&email=§"), ["alba.roig%40example.net"]),
    ("email", ctx(f"{NEWS}/reader", "emailAddress"), ["walt.jessup52@example.org"]),
    ("user_id", ctx(f"{SHOP}/customer", "id", segment="vip"), ["6620481937", "C0048172"]),
    ("user_id", ctx(f"{TRIP}/member", "memberId"), ["TRV83920571"]),
    ("user_id", _url("/digest?utm_source=email&uid=§"), ["5e91c7b2a04f"]),
    ("user_id", se("se_property", "paywall", "hit", '{"user_id":§,"meter":5}'), [27740615]),
    ("ip_address", _header("X-Real-IP"), ["198.51.100.241"]),
    ("ip_address", ctx(f"{SAAS}/request", "clientIp"), ["192.0.2.108"]),
    ("cookie_id", ctx(f"{SP}/client_session", "userId"), ["8f03a6d2-b7e9-4c51-a284-6d19e5f0c7b3"]),
    ("cookie_id", ctx("com.google.analytics/cookies", "_ga"), ["GA1.1.772045819.1762950376"]),
    ("device_id", ctx(f"{TRIP}/app", "deviceId"), ["D51B7E08-26CA-49F3-B6E1-03A8C4F7925D"]),
    ("name", ue(f"{SHOP}/order_placed", "billing.name"), ["Cosima Brandstetter"]),
    ("name", ue(f"{SAAS}/signed_up", "given_name"), ["Tadhg", "Yevgenia"]),
    ("name", ue(f"{SHOP}/review_submitted", "reviewer"), ["Marguerite D."]),
    ("phone", _form("tel", "tel"), ["8085550191", "06 39 98 72 05"]),
    ("address", ctx(f"{SHOP}/delivery", "address.line1"), ["Calle del Almendral 48", "Flat 3, 27 Cobden Rise"]),
    ("postcode", ctx(f"{SHOP}/delivery", "address.postal_code"), ["75011", "EH9 1QR"]),
    ("username", ctx(f"{SAAS}/user", "username"), ["mhollingworth"]),
]
# fmt: on


def planted() -> list[Case]:
    """Return every personal value in an event of its own."""
    cases = [place(kind, value) for kind, rows in VALUES.items() for place, value in rows]
    return cases + [place(kind, value) for kind, place, values in ROUTINE for value in values]
