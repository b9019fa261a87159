"""Values that resemble personal data, or stand under misleading names, and that analysts need unchanged.

The set is generated and model-labelled, and was written apart from the detectors: its author neither read nor ran them.
Each event holds one labelled value. Its identity columns are personal and are not part of the label.
"""

import base64
import json
import random
import re
import string
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import quote

PER_KIND = 72


class LookAlike(NamedTuple):
    """An event, the field that holds the harmless value, the value's exact text there, and its kind."""

    event: dict[str, Any]
    field: str
    written: str
    kind: str


Maker = Callable[[random.Random], str]

ALPHABETS = {
    "d": string.digits,
    "x": "0123456789abcdef",
    "X": "0123456789ABCDEF",
    "u": string.ascii_uppercase,
    "a": string.ascii_uppercase + string.digits,
    "b": string.ascii_letters + string.digits,
}
WORDS = {
    "pkg": "react-dom lodash core-js swiper hls.js jquery chart.js alpinejs video.js @sentry/browser @vue/shared",
    "fn": "onClick render dispatchEvent handleSubmit loadUser getAddress validateEmail t.prototype.emit e.exports",
    "asset": "logo hero banner icon-cart sprite avatar-default flag_de tile",
    "thing": "sofa lamp boots jacket kettle desk backpack headphones duvet blender",
    "season": "spring summer autumn winter holiday blackfriday",
    "given": "Billy Harper Chloe Oscar Amelia Hugo Florence Jasper Olivia Felix Madison Theo",
    "host": "shop.example.com www.example.org app.example.net store.example.co.uk",
}
# A schema that starts with "!" is an event, and any other is an entity. Each comes with the other keys of its data.
SP = "com.snowplowanalytics.snowplow"
SCHEMAS: dict[str, tuple[str, dict[str, Any]]] = {
    "error": (f"!{SP}/application_error/1-0-2", {"programmingLanguage": "JAVASCRIPT", "message": "Script error."}),
    "link": (f"!{SP}/link_click/1-0-1", {"targetUrl": "https://www.example.org/help"}),
    "search": (f"!{SP}/site_search/1-0-0", {"totalResults": 14}),
    "timing": (f"!{SP}/timing/1-0-0", {"category": "load", "variable": "resource", "timing": 412}),
    "button": (f"!{SP}/button_click/1-0-0", {"label": "Continue"}),
    "cart": (f"!{SP}/add_to_cart/1-0-0", {"sku": "A-100", "quantity": 1}),
    "screen": ("!com.snowplowanalytics.mobile/screen_view/1-0-0", {"id": "7b1f0c52-3d6e-4a89-9c14-5e2a8d07f6b3"}),
    "app": ("com.snowplowanalytics.mobile/application/1-0-0", {"version": "4.2.0", "build": "812"}),
    "product": (f"{SP}.ecommerce/product/1-0-0", {"id": "P-17", "category": "home", "price": 25, "currency": "EUR"}),
    "sale": (
        f"{SP}.ecommerce/transaction/1-0-0",
        {"transaction_id": "T-17", "revenue": 80, "currency": "USD", "payment_method": "card"},
    ),
    "promo": (f"{SP}.ecommerce/promotion/1-0-0", {"id": "hero-1"}),
    "order": ("!com.larkmart/order_updated/1-0-1", {"channel": "web"}),
    "store": ("com.larkmart/store/1-0-0", {"open": True}),
    "item": ("com.larkmart/catalogue_item/2-0-0", {"in_stock": True}),
    "parcel": ("com.parcelwren/shipment/1-0-0", {"service": "standard"}),
    "api": ("!io.stackfern/api_call/1-1-0", {"method": "GET"}),
    "build": ("io.stackfern/deployment/1-0-0", {"environment": "production"}),
    "flag": ("io.stackfern/experiment/1-0-0", {"variant": "b"}),
    "device": ("de.hausfunk/appliance/1-0-2", {"online": True}),
    "media": ("tv.mossreel/content/1-0-0", {"live": False}),
    "trip": ("!com.tripheron/offer_viewed/1-0-0", {"cabin": "economy"}),
    "bill": ("!uk.co.ledgerbay/invoice_viewed/1-0-0", {"currency": "GBP"}),
    "prefs": ("!com.postfinch/settings_saved/1-0-0", {"section": "general"}),
    "game": ("!com.pixelotter/level_completed/1-0-0", {"stars": 3}),
}


def _fill(rng: random.Random, pattern: str) -> str:
    """Expand `<d5>` (five of an alphabet), `<1-9>` (a range), `<a,b>` (a choice), `<pkg>` (a word) and `<uuid>`."""

    def expand(match: re.Match[str]) -> str:
        token = match[1]
        if token in WORDS:
            return rng.choice(WORDS[token].split())
        if token == "uuid":
            return str(uuid.UUID(int=rng.getrandbits(128), version=4))
        if token.startswith("%"):
            return datetime.fromtimestamp(rng.randint(1_700_000_000, 1_800_000_000), UTC).strftime(token)
        if span := re.fullmatch(r"(\d+)-(\d+)", token):
            return str(rng.randint(int(span[1]), int(span[2])))
        if "," in token:
            return rng.choice(token.split(","))
        return "".join(rng.choices(ALPHABETS[token[0]], k=int(token[1:])))

    return re.sub(r"<([^<>]+)>", expand, rng.choice(pattern.split("|")))


def _gtin(pattern: str) -> Maker:
    """Make numbers that end in a valid GS1 check digit."""

    def make(rng: random.Random) -> str:
        body = _fill(rng, pattern)
        digits = [int(digit) for digit in reversed(body) if digit.isdigit()]
        return f"{body}{-(3 * sum(digits[::2]) + sum(digits[1::2])) % 10}"

    return make


def _base64(pattern: str) -> Maker:
    return lambda rng: base64.b64encode(_fill(rng, pattern).encode()).decode()


# A kind has its patterns and its places, each separated by "|". A place is a column or `schema:keys`, where `[]` marks
# a list and a final `#` a JSON number. After a space comes the text around the value, which stands at `{}`.
KINDS: dict[str, tuple[str | Maker, str]] = {
    "four_part_version": ("<1-12>.<0-30>.<0-9>.<0-250>", "app:version|build:release|page_url /download?version={}"),
    "version_in_text": ("<1-12>.<0-9>.<0-20>.<0-99>", "page_title Release notes for version {}|se_label update to v{}"),
    "browser_version": ("<110-140>.0.0.0|<110-140>.0.<5000-7300>.<10-220>", "br_version|api:client.browser_version"),
    "firmware": ("<1-10>.<0-99>.<0-99>.<0-255>", "device:firmware|device:hub.fw|se_label firmware {} installed"),
    "app_token": ("<Larkmart,Mossreel,Hausfunk>/<1-20>.<0-9>.<0-9>.<0-200>", "useragent {} okhttp/4.12.0|api:client"),
    "build_number": ("<%Y%m%d><d2>|<%Y.%m.%d>.<1-40>|<100-999><d6>", "app:build|build:number"),
    "release_tag": ("<web,checkout,com.larkmart.app>@<1-9>.<0-40>.<0-9>+<100-999>", "build:release|se_property"),
    "stack_frame": ("<fn>@https://<host>/js/main.<x8>.js:<1-90>:<100-90000>", "error:stackTrace"),
    "bare_stack_frame": ("<fn>@<main.jsbundle,index.android.bundle,app.js>:<1-900>:<1-9000>", "error:stackTrace"),
    "java_object": ("com.larkmart.<Cart,ui.HomeFragment,net.Session>@<x7>", "error:message Cannot serialise {}"),
    "retina_file": ("<asset>@<2,3>x.<png,jpg,webp>", "error:message Failed to load {}|timing:label|media:poster.file"),
    "dated_file": ("<report,export,catalogue>_<%Y%m%d_%H%M%S>.<pdf,csv>", "link:targetUrl /files/{}|bill:file.name"),
    "package_spec": ("<pkg>@<1-18>.<0-20>.<0-9>", "error:fileName /npm/{}/dist/index.js|build:dependencies[]"),
    "image_digest": ("stackfern/<api,web,worker>@sha256:<x64>", "build:image|se_label pulled {}"),
    "git_remote": ("git@<github.com,gitlab.com>:stackfern/<api,web,docs,sdk>.git", "build:repository|se_label"),
    "at_as_word": ("<2-9>@<1-99>.<d2>|<1080p,4K,1440p>@<30,59.94,60>fps", "se_label|se_property"),
    "order_number": ("<100-999>-<d7>-<d7>|ORD-<%Y>-<d6>|<1-9><d9>", "tr_orderid|sale:transaction_id|order:order_no"),
    "order_in_text": ("<1-9><d8>|<1-9><d9>|<100-999>-<d7>", "page_title Order #{} confirmed|page_url /orders/{}"),
    "invoice_number": ("INV-<%Y>-<d6>|<%Y>/<d6>|RE<d10>|<100-999>-<d2>-<d4>", "bill:invoice_number|bill:number"),
    "purchase_order": ("45<d8>|PO <d4> <d4>", "bill:purchase_order|order:po_number"),
    "tracking_number": ("1Z<a6><d10>|<u2><d9>GB|JD<d18>", "parcel:tracking_number|link:targetUrl /track?n={}"),
    "numeric_tracking": ("7<d11>|9400 <d4> <d4> <d4> <d4> <d2>|0<d13>", "parcel:tracking|se_label Track parcel {}"),
    "sku": ("<u3>-<d4>-<u2>|<d3>-<d3>-<d4>|<d3>.<d3>.<d2>|<u2><d6><u1>", "ti_sku|cart:sku|product:id"),
    "ean": (_gtin("<40,50,54,37,87><d10>"), "item:ean|ti_sku|page_url /p/{}|search:terms[]"),
    "upc": (_gtin("0<d10>|100<d10>"), "item:barcode|product:id|se_label scan {}"),
    "isbn": (_gtin("978<0,1,3><d8>|978-0-<d3>-<d5>-"), "item:isbn|page_title Paperback, ISBN {}|search:terms[]"),
    "part_number": ("<d2> <d2> <d1> <d3> <d3>|<d5>-<a5>|0 <d3> <d3> <d3>", "item:mpn|page_title Oil filter {}"),
    "listing_id": ("<1-9><d9>|<1-9><d11>|B0<a8>", "page_url /itm/{}|page_referrer /listing/{}|item:id"),
    "long_numeric_id": ("1<d18>|<4,5><d15>", "media:post_id|page_url /articles/{}|item:variant_id"),
    "json_number_id": ("<1-9><d9>|<4,5><d13>|<1-9><d8>", "item:id#|media:asset_id#|order:lines[].product_id#"),
    "global_id": ("gid://shopify/<Product,ProductVariant,Collection>/<4-8><d12>", "product:id|item:ref"),
    "ad_campaign_id": ("120<d15>|2<d10>|238<d14>", "mkt_campaign|mkt_content|page_url /?utm_id={}"),
    "epoch_seconds": ("17<d8>", "api:started#|page_url /live?t={}|se_property"),
    "epoch_millis": ("17<d11>|17<d14>", "api:ts#|page_url /feed?_={}|game:finished_at"),
    "iso_timestamp": ("<%Y-%m-%dT%H:%M:%S>.<d3>Z|<%Y-%m-%d %H:%M:%S>", "order:updated|error:message Timeout at {}"),
    "compact_timestamp": ("<%Y%m%d%H%M%S>|<%Y%m%d-%H%M>", "build:batch|page_url /offers?v={}"),
    "date": ("<%d/%m/%Y>|<%Y-%m-%d>|<%d.%m.%Y>", "trip:departure|parcel:delivery_date|page_url /rooms?checkin={}"),
    "old_date": ("<1950-2005>-0<1-9>-<10-28>", "media:release_date|page_title Front page of {}|item:published"),
    "time_range": ("0<7-9>00-<12-22>00|0<7-9>.30 - <12-22>.00", "store:hours|parcel:slot"),
    "price": ("<1-9> <d3> <d3> kr|EUR <1-9>.<d3>.<d3>|$<10-999>.<d2>", "se_label|page_title House for sale at {}"),
    "float_noise": ("<10-180>.<d2>000000000001|<1-89>.<d14>1", "sale:revenue#|se_value|media:position#"),
    "number_pair": (lambda rng: f"{rng.uniform(0, 80):.5f},{rng.uniform(0, 99):.5f}", "game:sprite_xy|media:crop"),
    "dimensions": ("<40-240> x <30-99> x <10-220> cm|<18-28>5/<4-6>5 R<15-20> <88-99>V", "product:size|item:size"),
    "number_list": ("<100-999> <100-999> <1000-9999>|<10-44>-<10-44>-<10-44>-<10-44>", "game:scores|se_property"),
    "section_number": ("<1-12>.<1-9>.<1-9>.<1-9>", "page_title Section {}: Installation|item:category_path"),
    "commit_hash": ("<x40>|<x12>", "build:commit|page_url /stackfern/api/commit/{}"),
    "content_hash": ("<x32>|<x64>", "api:etag|media:checksum|error:fileName /static/{}.js"),
    "trace_id": ("00-<x32>-<x16>-01|1-<x8>-<x24>", "api:traceparent|error:message Upstream failed, trace {}"),
    "object_uuid": ("<uuid>", "api:request_id|media:id|page_url /collections/{}|flag:id"),
    "base64_id": (_base64("Product:<d8>|gid://shopify/Collection/<d12>"), "item:node_id|page_url /c?node={}"),
    "base64_json": (_base64('{"sort":"<price,new>","q":"<thing>","page":<1-40>}'), "page_url /s?state={}|api:filter"),
    "page_token": (_base64('arrayconnection:<1-900>|{"offset":<1-9000>}'), "api:next_token|page_url /s?pageToken={}"),
    "promo_code": ("<SAVE,WELCOME,EMMA,XMAS><10-50>|<u2><1-9> <1-9><u2>", "sale:discount_code|page_url /sale?code={}"),
    "error_code": ("0x8007<X4>|ORA-<d5>|-<1-2>0<d8>|E-<d3>-<d2>-<d4>", "api:error.code|error:message Error code {}"),
    "memory_address": ("0x0000000<x9>|0x7ff<x9>", "error:message SIGSEGV at address {}|device:fault.address"),
    "scope_operator": ("<Cache,Feed,Db,Face>::<add,fade,decode>|<a,b,c>::before", "error:message Exception in {}"),
    "timecode": ("0<0-2>:<10-59>:<10-59>:<10-24>", "media:timecode|se_label seek {}"),
    "public_reference": ("CVE-<%Y>-<d5>|10.<1000-9999>/s<d5>-0<d2>-<d5>-<d1>", "page_title Notes on {}|media:ref"),
    "flight_number": ("<BA,LH,AF,EK,UA><10-9999>|<LHR-JFK,CDG-SFO,FRA-SIN> <%d%b%y>", "trip:flight|se_label"),
    "product_name": ("<given> <Grey,Brown,White,Green,Rose> <thing>", "product:name|ti_name|item:name|cart:name"),
    "brand_name": (
        "Calvin Klein|Ralph Lauren|Tommy Hilfiger|Hugo Boss|Ted Baker|Michael Kors|Dr. Martens|Laura Ashley",
        "product:brand|item:brand.name|page_title {} Sale - Larkmart|mkt_term",
    ),
    "store_name": ("Larkmart <Oxford Street,Victoria,St. John's Wood,5th Avenue>", "store:name|tr_affiliation"),
    "work_title": (
        "Jane Eyre|Harry Potter|Forrest Gump|10 Cloverfield Lane|21 Jump Street|Mrs. Doubtfire|Dr. No|John Wick",
        "media:name|media:title|page_title Watch {} online|search:terms[]",
    ),
    "screen_name": ("<Edit Address,Change Password,Phone Number,My Account,Verify Email>", "screen:name|button:label"),
    "key_name": ("<checkout,search,nav>_<redesign,ranking>_v<1-9>|Free Shipping", "flag:name|promo:name|game:name"),
    "key_qualified_name": ("<Dark Forest,Crystal Cave,Iron Gate,Red Dragon>", "game:display_name|game:boss.nickname"),
    "key_full_name": ("stackfern/<api,web,docs,sdk>-<core,tools,v2>", "build:repository.full_name"),
    "key_id": ("<hero,footer,nav>-<cta,link>-<1-20>|<1-9999>", "button:id|promo:id|page_url /category?id={}"),
    "key_code": ("<en-GB,de-DE,EUR,LHR,NOT_FOUND,404,503>", "api:code|trip:market.code|page_url /locale?code={}"),
    "key_state": ("<playing,paused,buffering,idle,expanded>", "media:state|device:state|page_url /player?state={}"),
    "key_mobile": ("<true,false,1,0,responsive>", "prefs:mobile|flag:targeting.mobile|page_url /home?mobile={}"),
    "key_email_flag": ("<true,false,yes,no,weekly>", "prefs:email_opt_in|prefs:notify.email|prefs:phone_verified"),
    "key_email_meta": ("<welcome,receipt,winback>_<season>_<1-9>", "prefs:email_template|page_url /?email_name={}"),
    "key_address": ("<shipping,billing,valid,same_as_billing>", "order:address_type|order:steps.address"),
    "key_bus_address": ("0x<X2>|<1-15>/<0-7>/<1-255>", "device:sensor.address|device:bus_address"),
    "key_phone_model": ("iPhone <12-17> Pro|Pixel <6-9>a|Galaxy S<21-25>", "item:compatible.phone|page_url /?phone={}"),
    "key_location": ("<header,footer,sidebar,modal>|Aisle <1-40>", "flag:location|store:shelf.location|promo:slot"),
    "key_token": ("color.<primary,surface>.<1-9>00|<gold,silver>_coin", "flag:theme.token|game:reward.token"),
    "key_card": ("<hero,product,story>_card_<1-12>", "flag:card|media:layout.card|page_url /feed?card={}"),
    "key_count": ("<0-900>", "api:cache.age#|api:usage.tokens#|prefs:emails_sent#|game:pass#|device:gpio.pin#"),
    "campaign_name": ("<%Y%m%d>_<uk,de,us>_email_<season>_<d6>|<given> Collection <%Y>", "mkt_campaign|promo:name"),
    "search_term": (
        "<thing> <100-400> <500-999>|<given> <thing>|rtx 4070 12gb|<passport,credit card,phone> holder|501 32 34",
        "search:terms[]|refr_term|page_url /search?q={}|mkt_term",
    ),
    "validation_message": (
        "<Email,Password,Phone number,Card number,Date of birth><:, is> <required,invalid,too short>",
        "error:message|se_label|api:error.detail",
    ),
    "route_template": ("/<users,accounts>/<:id,{userId},me>/<email,address,password>", "api:route|timing:label"),
}
USER_IDS = "<uuid>|<1-9><d6>|cust_<b14>|auth0-<x24>|<x64>|<anna,tom,priya,luis>.<berg,okafor,shah><d2>@example.com"
ADDRESSES = "<192.0.2,198.51.100,203.0.113>.<1-254>|<192.0.2,203.0.113>.<1-254>|2001:db8:<x4>::<x4>"


def _nest(keys: list[str], value: Any) -> Any:
    for key in reversed(keys):
        value = {key.removesuffix("[]"): [value] if key.endswith("[]") else value}
    return value


def _place(rng: random.Random, kind: str, value: str, place: str) -> LookAlike:
    """Build an event with ordinary identity columns, and put the value in its place."""
    where, _, frame = place.partition(" ")
    site = _fill(rng, "https://<host>")
    event: dict[str, Any] = {
        "event": "page_view",
        "user_id": _fill(rng, USER_IDS),
        "domain_userid": _fill(rng, "<uuid>"),
        "user_ipaddress": _fill(rng, ADDRESSES),
    }
    if frame.startswith("/"):
        value, frame = quote(value, safe="@/"), site + frame
    text = (frame or "{}").replace("{}", value)
    if ":" not in where:
        names = {"se": "struct", "tr": "transaction", "ti": "transaction_item"}
        event["event"] = names.get(where.partition("_")[0], "page_view")
        if event["event"] == "struct":
            event |= {"se_category": "ui", "se_action": _fill(rng, "click|view|select")}
        return LookAlike(event | {where: text}, where, value, kind)

    alias, path = where.split(":")
    schema, others = SCHEMAS[alias]
    vendor, name, version = schema.removeprefix("!").split("/")
    keys = path.removesuffix("#").split(".")
    held: Any = text
    if path.endswith("#"):
        held = json.loads(text)
        value = json.dumps(held)
    entity = {"schema": f"iglu:{vendor}/{name}/jsonschema/{version}", "data": others | _nest(keys, held)}
    event |= {"event": "unstruct", "unstruct_event": entity} if schema.startswith("!") else {"contexts": [entity]}
    return LookAlike(event, ".".join([vendor, name, *(key.removesuffix("[]") for key in keys)]), value, kind)


def look_alikes(seed: int = 1) -> list[LookAlike]:
    """Return `PER_KIND` values of each kind, spread evenly over its places. Kinds with few forms repeat values."""
    found = []
    for kind, (maker, listed) in KINDS.items():
        rng = random.Random(f"{seed}:{kind}")
        places = listed.split("|")
        for index in range(PER_KIND):
            value = _fill(rng, maker) if isinstance(maker, str) else maker(rng)
            found.append(_place(rng, kind, value, places[index % len(places)]))
    return found
