"""Model-labelled personal values, planted in events of the kinds that real pipelines carry.

Only marked values are labelled: the same events hold unlabelled identity columns, and unlabelled copies of parts of
their URLs. People, domains and secrets are invented; cards, IBANs and IP addresses are those meant for tests.
"""

import json
from base64 import b64encode, urlsafe_b64encode
from hashlib import md5, sha256
from random import Random
from string import ascii_letters, digits
from typing import Any, NamedTuple

from benchmarks.masking_sets.tuning.events import ECOMMERCE, MOBILE, SNOWPLOW, Draft, Entity, build, uuid

SHOP = "https://www.fernhollow.example"
BANK = "https://app.quillbank.example"
TRAVEL = "https://book.skerryair.example"
WHEN = "2025-03-04T09:12:44.000Z"


class Planted(NamedTuple):
    """A personal value, which has left if `written` is still in the decoded value of `field` after masking."""

    line: bytes
    field: str
    written: str
    kind: str


def planted() -> list[Planted]:
    random = Random(4127)
    found: list[Planted] = []
    for group in (_identity_columns, _urls, _text_columns, _standard, _forms, _errors, _webhooks, _custom):
        for draft in group(_Invented(random)):
            line, marked = build(draft, random)
            found += [Planted(line, *value) for value in marked]
    return found


class _Invented:
    """Makes marked values that have no meaning worth spelling out in the tables."""

    def __init__(self, random: Random) -> None:
        self.random = random

    def text(self, length: int, alphabet: str = ascii_letters + digits) -> str:
        return "".join(self.random.choices(alphabet, k=length))

    def uuid(self, kind: str = "online_id") -> str:
        return f"<<{kind}|{uuid(self.random)}>>"

    def token(self, length: int, prefix: str = "", kind: str = "secret") -> str:
        return f"<<{kind}|{prefix}{self.text(length)}>>"

    def hex(self, length: int, kind: str = "secret") -> str:
        return f"<<{kind}|{self.text(length, '0123456789abcdef')}>>"

    def jwt(self, **claims: str) -> str:
        header, body = _url_base64('{"alg":"HS256","typ":"JWT"}'), _url_base64(json.dumps(claims))
        return f"{header}.<<jwt|{body}>>.{self.text(43)}"


def _url_base64(text: str) -> str:
    return urlsafe_b64encode(text.encode()).decode().rstrip("=")


def _base64(text: str) -> str:
    return f"<<base64|{b64encode(text.encode()).decode()}>>"


def _hashed(address: str) -> str:
    return f"<<hashed_email|{sha256(address.encode()).hexdigest()}>>"


def _page(url: str, **columns: str) -> Draft:
    return Draft({"page_url": url, **columns})


def _struct(category: str, action: str, label: str, se_property: str = "") -> Draft:
    return Draft({"se_category": category, "se_action": action, "se_label": label, "se_property": se_property})


def _entity(schema: str, data: dict[str, Any]) -> Entity:
    vendor, name, *version = schema.split("/")
    return Entity(vendor, name, data, *version)


def _event(schema: str, platform: str = "web", /, **data: Any) -> Draft:
    return Draft({"platform": platform}, event=_entity(schema, data))


def _context(schema: str, platform: str = "web", /, **data: Any) -> Draft:
    screen = Entity(MOBILE, "screen_view", {"name": "Home", "id": "5d79770b-015b-4af8-8c91-b2ed6faf4b1e"})
    return Draft({"platform": platform}, screen if platform == "mob" else None, [_entity(schema, data)])


def _derived(schema: str, /, **data: Any) -> Draft:
    return Draft({}, derived=[_entity(schema, data)])


def _form(form: str, *fields: tuple[str, str, str]) -> Draft:
    elements = [
        {"name": name, "value": value} | ({"nodeName": "INPUT", "type": kind} if kind else {"nodeName": "TEXTAREA"})
        for name, kind, value in fields
    ]
    return _event(f"{SNOWPLOW}/submit_form", formId=form, elements=elements)


# The formatter would give every argument a line of its own, which makes these tables several times as long.
# fmt: off
def _identity_columns(new: _Invented) -> list[Draft]:
    users = ("<<email|marit.oyelaran@example.com>>", "<<user_id|48201937>>", new.uuid("user_id"),
             new.token(24, "auth0|", "user_id"), "<<username|tobiasq_88>>", "<<phone|+447700900418>>",
             _hashed("wren.adeyo@example.org"), "<<user_id|CUST-0073914>>")
    addresses = ("203.0.113.187", "198.51.100.243", "2001:db8:85a3:41c2:9d1e:8a2e:370:7334", "192.0.2.119")
    return [
        *(Draft({"user_id": user}) for user in users),
        *(Draft({"user_ipaddress": f"<<ip|{address}>>", "domain_userid": new.uuid(), "network_userid": new.uuid()})
          for address in addresses),
        Draft({"user_fingerprint": "<<online_id|2161814971>>", "domain_userid": new.hex(16, "online_id")}),
        Draft({"geo_country": "GB", "geo_city": "Leeds", "geo_zipcode": "<<postcode|LS6 9ZQ>>",
               "geo_latitude": "<<coordinate|53.8197>>", "geo_longitude": "<<coordinate|-1.5684>>"}),
    ]


def _urls(new: _Invented) -> list[Draft]:
    google, microsoft = new.token(60, "Cj0KCQiA", "click_id"), new.hex(32, "click_id")
    visitor, linked = new.uuid(), new.uuid()
    member = f"<<base64|{_url_base64('ines.valdorre@example.net')}>>"
    query = "email=<<email|piet.vanhoorn%40example.org>>&list=weekly"
    state = _url_base64('{"email":"noor.halvik@example.com","next":"/cart"}')
    return [*map(_page, (
        f"{SHOP}/newsletter/confirm?email=<<email|greta.lindqvar%40example.com>>",
        f"{SHOP}/unsubscribe?e=<<email|d.okonjo+shop@mailhaven.example>>&list=12",
        f"{SHOP}/unsubscribe/<<email|yusuf.karadel@example.net>>/done",
        f"{SHOP}/login?next=%2Faccount%3Femail%3D<<email|lotte.brisk%2540example.com>>",
        f"{SHOP}/sale?utm_source=klaviyo&utm_medium=email&utm_content=<<email|rhea.tamblin%40example.org>>",
        f"{SHOP}/#/welcome?user=<<email|kofi.brandell@example.com>>",
        f"{SHOP}/thanks?first_name=<<name|Ottilie>>&last_name=<<name|Marchbank>>&phone=<<phone|%2B12025550147>>",
        f"{SHOP}/quote?fname=<<name|Dashiell>>&dob=<<birth_date|1984-07-19>>&zip=<<postcode|97219>>&plan=gold",
        f"{SHOP}/delivery?address=<<street|41+Larkspur+Hollow+Rd>>&postcode=<<postcode|BS7+9ZX>>",
        f"{SHOP}/de/danke?vorname=<<name|J%C3%B6rn-Ulf>>&telefon=<<phone|030+23125417>>",
        f"{SHOP}/stores?lat=<<coordinate|48.137412>>&lng=<<coordinate|11.575491>>&near=me",
        f"{SHOP}/map?origin=<<coordinate|59.334591,18.063240>>&mode=walk",
        f"{SHOP}/users/<<user_id|7730194>>/orders",
        f"{SHOP}/customers/{new.uuid('user_id')}/addresses",
        f"{SHOP}/profile/<<username|imogen.thrale>>",
        f"{SHOP}/offers?customer_id=<<user_id|C88213407>>&tier=2",
        f"{SHOP}/offers?uid={new.hex(24, 'user_id')}",
        f"{SHOP}/spring?fbclid={new.token(55, 'IwAR', 'click_id')}",
        f"{SHOP}/spring?ttclid={new.token(48, 'E.C.P.', 'click_id')}&utm_source=tiktok",
        f"{SHOP}/spring?gad_source=1&wbraid={new.token(40, 'Cl4K', 'click_id')}",
        f"{SHOP}/journal?mc_cid=4be1a07c55&mc_eid={new.hex(10, 'online_id')}",
        f"{SHOP}/journal?_hsenc={new.token(64, 'p2ANqtz-', 'online_id')}&_hsmi=29817345",
        f"{SHOP}/journal?_kx={new.token(43, '', 'online_id')}.Xy7Qp2",
        f"{SHOP}/journal?_ga=2.41822.90311.1741079-<<online_id|1873340921.1738801422>>",
        f"{SHOP}/preferences?u={_base64('callum.ferrisby@example.com')}",
        f"{SHOP}/offers?em={_hashed('ada.quennell@example.com')}",
        f"{BANK}/password/reset?token={new.hex(40)}",
        f"{BANK}/reset-password/{new.token(32)}",
        f"{BANK}/users/password/edit?reset_password_token={new.token(20)}",
        f"{BANK}/auth/action?mode=verifyEmail&oobCode={new.token(54)}&lang=en",
        f"{BANK}/oauth/callback?code={new.token(44)}&state=<<base64|{state}>>",
        f"{BANK}/callback#access_token={new.token(60)}&token_type=Bearer&expires_in=3600",
        f"{BANK}/magic?t={new.jwt(sub='551902', email='esme.dunmore@example.org')}",
        f"{BANK}/signin?username=<<username|hvanterpool>>&password=<<password|Gl4cier%21Moth>>",
        f"{BANK}/home;jsessionid={new.hex(32)}?tab=cards",
        f"{BANK}/invite/accept/{new.uuid('secret')}",
        f"{BANK}/verify?msisdn=<<phone|61491570156>>&otp=<<secret|739184>>",
        f"{TRAVEL}/manage?pnr=<<booking_reference|K7XQ2M>>&surname=<<name|Abernethy-Voss>>",
        )),
        _page(f"{SHOP}/boots?gclid={google}", mkt_clickid=google),
        _page(f"{SHOP}/boots?msclkid={microsoft}&utm_source=bing", mkt_clickid=microsoft),
        _page(f"{SHOP}/join?{query}", page_urlquery=query),
        _page(f"{TRAVEL}/?_sp={visitor}.1741079564000", refr_domain_userid=visitor),
        _page(f"{TRAVEL}/?_sp={linked}.1741079564000..{member}")._replace(derived=[Entity(
            SNOWPLOW, "cross_navigation",
            {"domain_user_id": linked, "timestamp": WHEN, "user_id": "<<email|ines.valdorre@example.net>>"})]),
        _page(f"{SHOP}/account", page_referrer=f"{SHOP}/login?login_hint=<<email|sunniva.roake%40example.com>>"),
        _page(f"{BANK}/home", page_referrer=f"{BANK}/sso?id_token={new.jwt(sub='90417', name='Anouk Deverel')}"),
        _page(f"{SHOP}/", page_referrer="https://www.bing.com/search?q=fernhollow+login+b.tarrant%40example.net",
              refr_term="fernhollow login <<email|b.tarrant@example.net>>"),
    ]


def _text_columns(new: _Invented) -> list[Draft]:
    titles = ("Inbox (3) - <<email|farid.belmonde@example.com>> - Mailhaven", "Welcome back, <<name|Philippa Strake>>",
              "<<name|Ravi Chandrel>> | Contacts | Lumen CRM", "We sent a code to <<phone|+1 415-555-0132>>",
              "Search results for '<<email|j.moravec@example.org>>'")
    return [
        *(Draft({"page_title": title}) for title in titles),
        _struct("newsletter", "subscribe", "<<email|Helga.Torvund@Example.COM>>"),
        _struct("auth", "login_failed", "Unknown user <<email|milo_ashgrove@example.co.uk>>", "attempt 2"),
        _struct("callback", "request", "<<phone|(312) 555-0178>>"),
        _struct("rappel", "demande", "Rappeler au <<phone|06 39 98 41 27>>"),
        _struct("account", "upgrade", "pro", "user_id=<<user_id|60418823>>;seats=4"),
        _struct("checkout", "address_selected", "<<street|2218 Alder Crest Avenue>>, Portland, OR"),
        _struct("lead", "submit", "demo", '{"name":"<<name|Corwin Baptey>>","tel":"<<phone|0113 496 0721>>"}'),
        _struct("payment", "card_rejected", "<<card|4012 8888 8888 1881>>"),
        _struct("referral", "invite", "<<email|ana.prell@example.com>>,<<email|teo.prell@example.net>>"),
        _struct("security", "new_device", "Sign-in from <<ip|198.51.100.171>>"),
        _struct("admin", "impersonate", "<<name|Beatrix Olander>>"),
    ]


def _standard(new: _Invented) -> list[Draft]:
    session = {"sessionId": uuid(new.random), "sessionIndex": 7, "previousSessionId": None}
    iphone = {"osType": "ios", "osVersion": "18.3.1", "deviceManufacturer": "Apple Inc.", "deviceModel": "iPhone15,2"}
    pixel = {"osType": "android", "osVersion": "15", "deviceManufacturer": "Google", "deviceModel": "Pixel 8"}
    cookie, header, link = "org.ietf/http_cookie", "org.ietf/http_header", f"{SNOWPLOW}/link_click/1-0-1"
    return [
        _context(f"{SNOWPLOW}/client_session/1-0-2", "mob", userId=new.uuid(), storageMechanism="SQLITE", **session),
        _context(f"{SNOWPLOW}/client_session/1-0-1", userId=new.uuid(), storageMechanism="COOKIE_1", **session),
        _context(f"{SNOWPLOW}/mobile_context/1-0-3", "mob", **iphone, appleIdfa=new.uuid("device_id"),
                 appleIdfv=new.uuid("device_id")),
        _context(f"{SNOWPLOW}/mobile_context/1-0-3", "mob", **pixel, androidIdfa=new.uuid("device_id"),
                 appSetId=new.uuid("device_id")),
        _context(f"{SNOWPLOW}/geolocation_context/1-1-0", "mob", latitude="<<#coordinate|52.370216>>",
                 longitude="<<#coordinate|4.895168>>", latitudeLongitudeAccuracy=12),
        _context(f"{SNOWPLOW}/geolocation_context", latitude="<<#coordinate|-33.86785>>",
                 longitude="<<#coordinate|151.20732>>"),
        _event(f"{SNOWPLOW}/identify", id="<<user_id|u_5520913>>", email="<<email|leonie.haskard@example.com>>"),
        _context(f"{ECOMMERCE}/user", id="<<user_id|6093318274>>", is_guest=False,
                 email="<<email|omar.tesfal@postbox.example>>"),
        _context(f"{ECOMMERCE}/checkout_step", step=2, shipping_postcode="<<postcode|EH9 7ZW>>",
                 shipping_full_address="<<street|Flat 3, 18 Corrie Wynd>>, Edinburgh", delivery_method="courier",
                 billing_postcode="<<postcode|10437>>", billing_full_address="<<street|Ginsterpfad 27>>, Berlin"),
        _event(f"{ECOMMERCE}/snowplow_ecommerce_action/1-0-2", type="refund")._replace(contexts=[Entity(
            ECOMMERCE, "refund", {"transaction_id": "T-88120", "currency": "EUR", "refund_amount": 59.9,
                                  "refund_reason": "Card closed, pay to <<iban|NL91ABNA0417164300>>"})]),
        _event(link, targetUrl="mailto:<<email|saskia.wendt@example.org>>?subject=Your%20listing"),
        _event(link, targetUrl="tel:<<phone|+442079460583>>", elementContent="Call seller: <<phone|020 7946 0583>>"),
        _event(link, targetUrl="https://wa.me/<<phone|5511955501234>>?text=Oi"),
        _event(link, targetUrl=f"{BANK}/statements/march.pdf?api_key={new.token(32)}"),
        _event(f"{SNOWPLOW}/button_click", label="Continue as <<email|ivo.kestrel@example.com>>"),
        _event(f"{SNOWPLOW}/site_search", terms=["<<email|nadia.ferrow@example.net>>"], totalResults=0),
        _event(f"{SNOWPLOW}/site_search", terms=["order", "<<phone|07700900962>>"],
               filters={"customer_name": "<<name|Edwin Pargeter>>"}),
        _event(f"{MOBILE}/deep_link_received", "mob", url=f"fernhollow://login?magic_token={new.token(36)}",
               referrer=f"{SHOP}/app?email=<<email|zara.quilter%40example.com>>"),
        _context(f"{MOBILE}/deep_link", "mob", url=f"{SHOP}/refer?referrer_id=<<user_id|30917745>>"),
        _event(f"{MOBILE}/message_notification", "mob", trigger="push", title="<<name|Jonas Ekwall>> sent a message",
               body="Your parcel is on its way to <<street|77 Wrenfield Close>>"),
        _derived(cookie, name="_ga", value="GA1.2.<<online_id|904417236.1736620118>>"),
        _derived(cookie, name="_fbp", value="fb.1.1736620118201.<<online_id|1480223957>>"),
        _derived(cookie, name="sessionid", value=new.token(32)),
        _derived(header, name="X-Forwarded-For", value="<<ip|203.0.113.209>>, 192.0.2.1"),
        _derived(header, name="Authorization", value=f"Bearer {new.jwt(sub='user-77120')}"),
        _derived(header, name="Cookie", value=f"theme=dark; sp={new.uuid()}; remember={new.hex(32)}"),
        _context("com.google.analytics/cookies", _ga="GA1.1.<<online_id|1290448173.1739002257>>"),
    ]


def _forms(new: _Invented) -> list[Draft]:
    change = {"formId": "checkout", "nodeName": "INPUT"}
    return [
        _form("signup", ("firstName", "text", "<<name|Annika>>"), ("lastName", "text", "<<name|Sorvald>>"),
              ("email", "email", "<<email|annika.sorvald@example.com>>"), ("pw", "text", "<<password|tundra-Fig-42>>")),
        _form("gform_4", ("input_1", "text", "<<name|Mateus Arrabal>>"), ("input_3", "tel", "<<phone|912 000 417>>"),
              ("input_7", "", "<<free_text|I am away for surgery until May>>")),
        _form("apply", ("ssn", "text", "<<national_id|219-09-9999>>"), ("born", "date", "<<birth_date|1979-11-03>>"),
              ("line1", "text", "<<street|905 Quarry Bend>>")),
        _event(f"{SNOWPLOW}/change_form", **change, elementId="cc", type="text", value="<<card|5555555555554444>>"),
        _event(f"{SNOWPLOW}/change_form", **change, elementId="f2", type="text", value="<<name|Wiebke Tholen>>"),
        _event(f"{SNOWPLOW}/change_form", **change, elementId="mail", type="email", value="<<email|r.osgood@exam>>"),
        _event(f"{SNOWPLOW}/focus_form", **change, elementId="tel", elementType="tel", value="<<phone|0491 570 110>>"),
    ]


def _errors(new: _Invented) -> list[Draft]:
    errors = (
        ("JAVASCRIPT", "No account found for <<email|petra.ilves@example.org>>", None),
        ("JAVASCRIPT", "Request failed: GET /api/users/<<user_id|5518207>>/cart returned 500", None),
        ("JAVASCRIPT", "Failed to fetch", f"TypeError: Failed to fetch\n    at {BANK}/pay?session={new.token(28)}:4:9"),
        ("JAVASCRIPT", '422 {"phone":"<<phone|+46701740625>>","last_name":"<<name|Hedlycke>>"}', None),
        ("KOTLIN", f"401 Unauthorized (Authorization: Bearer {new.token(40)})", None),
        ("KOTLIN", "Cannot save User(id=<<user_id|88410236>>, fullName=<<name|Ilse Maartok>>, verified=true)", None),
        ("JAVA", "Duplicate key", "PSQLException: Key (email)=(<<email|t.nakagome@example.jp>>) already exists."),
        ("CSHARP", "Access to C:\\Users\\<<username|gwendolyn.marsk>>\\AppData\\cache.db is denied", None),
    )
    return [_event(f"{SNOWPLOW}/application_error/1-0-2", "web" if language == "JAVASCRIPT" else "mob",
                   programmingLanguage=language, message=message, stackTrace=stack)
            for language, message, stack in errors]


def _webhooks(new: _Invented) -> list[Draft]:
    subscriber, bounced = "<<email|elio.marchand@example.com>>", "<<email|v.drummel@example.net>>"
    return [
        _event("com.mailchimp/subscribe", "srv", type="subscribe", fired_at=WHEN, data={
            "email": subscriber, "ip_opt": "<<ip|198.51.100.137>>", "list_id": "a6b5da1054", "merges": {
                "EMAIL": subscriber, "FNAME": "<<name|Eliot>>", "LNAME": "<<name|Marchandel>>",
                "MMERGE5": "<<phone|617-555-0119>>", "BIRTHDAY": "<<birth_date|04/23>>"}}),
        _event("com.mailchimp/email_address_change", "srv", type="upemail", data={
            "old_email": "<<email|bo.renner@example.org>>", "new_email": "<<email|bo@rennerhof.example>>"}),
        _event("com.sendgrid/bounce/3-0-0", "srv", email=bounced, status="5.1.1", timestamp=WHEN,
               reason=f"550 5.1.1 {bounced}: Recipient address rejected"),
        _event("com.sendgrid/click/3-0-0", "srv", email="<<email|cora.whitlow@example.com>>", timestamp=WHEN,
               ip="<<ip|203.0.113.154>>", url=f"{SHOP}/verify?key={new.token(30)}", userid="<<user_id|2290471>>"),
        _event("com.mailgun/message_opened", "srv", recipient="<<email|jin.harada@example.net>>",
               ip="<<ip|192.0.2.201>>", domain="mg.fernhollow.example", deviceType="desktop"),
        _event("com.mailgun/message_delivered", "srv", event="delivered", messageHeaders=json.dumps(
            [["To", "<<name|Livia Santorel>> (<<email|livia.s@example.org>>)"], ["Subject", "Your receipt"]])),
        _event("com.mandrill/message_opened/1-0-3", "srv", ip="<<ip|198.51.100.196>>", ts=WHEN,
               location={"latitude": "<<#coordinate|35.4675598>>", "longitude": "<<#coordinate|-97.5164337>>"},
               msg={"email": "<<email|hal.brogden@example.com>>", "metadata": {"user_id": "<<#user_id|1174093>>"},
                    "subject": "<<name|Halvard>>, your order has shipped", "opens": [{"ip": "<<ip|192.0.2.178>>"}]}),
        *(_event("com.hubspot/contact_change", "srv", portalId=62515, propertyName=name, propertyValue=value)
          for name, value in (("email", "<<email|m.okafure@example.org>>"), ("lastname", "<<name|Okafure>>"),
                              ("mobilephone", "<<phone|+353 20 915 0142>>"))),
        _event("com.callrail/call_complete/1-0-2", "srv", id="CAL8154", datetime=WHEN, duration=184,
               customer_name="<<name|Darlene Voskuil>>", customer_phone_number="<<phone|+13035550164>>",
               callername="<<name|VOSKUIL DARLENE>>", callernum="<<phone|3035550164>>",
               gclid=new.token(40, "EAIaIQob", "click_id"),
               transcription="Hi, I am calling about the leak at <<street|sixteen Maple Row>>."),
        _event("com.olark/transcript", "srv", kind="Conversation", visitor={
            "fullName": "<<name|Tamsin Rookwell>>", "emailAddress": "<<email|tamsin.r@example.com>>",
            "phoneNumber": "<<phone|(503) 555-0186>>", "ip": "<<ip|203.0.113.166>>"},
            items=[{"kind": "MessageToOperator", "body": "my date of birth is <<birth_date|2 March 1991>>"}]),
        _event("com.unbounce/form_post", "srv", pageName="Webinar", variant="b", **{"data.json": {
            "your_name": ["<<name|Gideon Farquay>>"], "work_email": ["<<email|gideon@farquay.example>>"],
            "ip_address": ["<<ip|192.0.2.233>>"]}}),
    ]


def _custom(new: _Invented) -> list[Draft]:
    avatar = md5(b"lena.korrigan@example.com", usedforsecurity=False).hexdigest()
    return [
        _context("com.fernhollow/customer", customer_id="<<user_id|FH-2209184>>", first_name="<<name|Rosalind>>",
                 last_name="<<name|Achterberg>>", email="<<email|ros.achterberg@example.com>>", tier="gold",
                 date_of_birth="<<birth_date|1990-02-14>>", loyalty_card="<<user_id|6341770012984455>>",
                 email_sha256=_hashed("ros.achterberg@example.com")),
        _event("com.fernhollow/order_placed", order_id="FH10023918", shipping={
            "name": "<<name|Declan Morrissy>>", "address1": "<<street|14 Tanners Reach>>", "city": "York",
            "zip": "<<postcode|YO31 9ZT>>", "phone": "<<phone|07700 900731>>"},
            gift={"to": "<<name|Maeve Morrissy>>", "note": "Ring <<phone|+44 7700 900255>> when you are outside"}),
        _event("com.fernhollow/review_posted", author="<<name|Lena Korrigan>>", stars=2,
               avatar=f"https://img.example.com/avatar/<<hashed_email|{avatar}>>",
               text="Wrong size. Write to <<email|lena.korrigan at example dot com>>"),
        _context("com.quillbank/applicant", "mob", givenName="<<name|Thaddeus>>", familyName="<<name|Okwuosa>>",
                 ssn="<<national_id|078051120>>", mobileNumber="<<#phone|2125550193>>",
                 driversLicense="<<national_id|D4417-20981-55302>>", nino="<<national_id|QQ 12 34 56 C>>"),
        _event("com.quillbank/transfer_made", "mob", amount=250, beneficiary={
            "holder": "<<name|Yevgenia Tarasko>>", "iban": "<<iban|GB82 WEST 1234 5698 7654 32>>"},
            source={"accountNumber": "<<bank_account|31926819>>"}, reference="Rent <<iban|BE68539007547034>>"),
        _event("com.quillbank/card_added", "mob", pan="<<card|4111111111111111>>", cvv="<<card_code|737>>",
               nameOnCard="<<name|T R OKWUOSA>>", rawInput="<<card|3782-822463-10005>>"),
        _event("com.quillbank/api_call", "srv", status=200, clientIp="<<ip|2001:db8:4f:a1::5e2>>",
               headers={"x-api-key": new.token(32, "qb_")}, refreshToken=new.token(48),
               requestBody=json.dumps({"login": "<<username|kpemberly>>", "password": "<<password|Otter&Lamp77>>"})),
        _context("com.quillbank/device", "mob", deviceId=new.hex(16, "device_id"), pushToken=new.hex(64, "device_id"),
                 deviceName="<<name|Marisol>>'s iPhone", imei="<<device_id|490154203237518>>",
                 wifiMac="<<device_id|00:00:5E:00:53:AF>>"),
        _event("de.kranichwerk/bestellung", kundennummer="<<user_id|KD-771204>>", vorname="<<name|Friedhelm>>",
               nachname="<<name|Große-Wiehl>>", strasse="<<street|Am Erlengrund 12a>>", plz="<<postcode|79117>>",
               geburtsdatum="<<birth_date|23.08.1967>>", handy="<<phone|0171 3920045>>",
               lastschrift="<<iban|DE89 3704 0044 0532 0130 00>>"),
        _context("fr.maisonlierre/client", prenom="<<name|Maëlys>>", nom="<<name|De Kervadec>>",
                 courriel="<<email|maëlys.k@exemple.example>>", adresse="<<street|8 bis rue des Alouettes>>",
                 portable="<<phone|06.39.98.77.15>>", dateNaissance="<<birth_date|05/12/1988>>"),
        _event("es.tiendalumbre/registro", nombre="<<name|Itziar>>", apellidos="<<name|Olmedo Barrantes>>",
               dni="<<national_id|12345678Z>>", movil="<<phone|+34 600 000 417>>",
               direccion="<<street|Calle del Almez 31, 2B>>"),
        _context("br.com.feirazul/cliente", nome_completo="<<name|Thaís Albuquerque Rios>>",
                 cpf="<<national_id|123.456.789-09>>", celular="<<phone|(21) 95550-1876>>",
                 cep="<<postcode|22071-900>>"),
        _context("nl.fietsvlug/klant", achternaam="<<name|van der Sluijter>>", bsn="<<#national_id|999990019>>",
                 postcode="<<postcode|3511 ZX>>"),
        _context("se.nordlyst/kund", personnummer="<<national_id|19121212-1212>>", epost="<<email|s.ek@example.se>>"),
        _context("jp.hoshimart/member", shimei="<<name|星川 美緒>>", tel="<<phone|090-0000-4172>>",
                 address="<<street|東京都港区星見台3-14-2>>"),
        _event("com.skerryair/booking", Passengers=[
            {"FullName": "<<name|Priyanka Velloor>>", "PassportNo": "<<national_id|Z4410982>>"},
            {"FullName": "<<name|Arjun Velloor>>", "DOB": "<<birth_date|17JUN2015>>"}],
            Contact="<<phone|+91 55501 23417>>", FrequentFlyer="<<user_id|SK77120934>>"),
        _event("io.hopcab/ride_requested", "mob", rider=new.uuid("user_id"), plate="<<vehicle|KX19 ZZR>>",
               pickup={"lat": "<<#coordinate|40.741895>>", "lon": "<<#coordinate|-73.989308>>"},
               dropoff={"coordinates": ["<<#coordinate|-73.95712>>", "<<#coordinate|40.71773>>"],
                        "label": "<<street|318 Kestrel St, Apt 4F>>"}),
        _event("io.lumencrm/record_shared", owner="<<email|w.castellan@lumen.example>>",
               assignee="<<name|Bronwyn Sayle>>", createdBy="<<#user_id|9041172>>",
               recipients=["<<email|fin.oakes@example.com>>", "<<email|uma.reddel@example.org>>"],
               attachment="CV_<<name|Joaquin_Estrel>>.pdf", context=_base64('{"email":"p.lindo@example.com"}')),
        _context("io.lumencrm/traits", properties=[
            {"key": "surname", "value": "<<name|Wetherell>>"}, {"key": "cell", "value": "<<phone|646.555.0171>>"}],
            raw=json.dumps({"user": {"displayName": "<<name|Odile Farrant>>", "birthday": "<<birth_date|1975-09-30>>"}})
        ),
        _event("org.wellspringcare/appointment", patient_name="<<name|Cedric Amankwa>>", clinic="North",
               mrn="<<user_id|MRN0048213>>", nhs_number="<<national_id|999 123 4578>>"),
    ]
# fmt: on
