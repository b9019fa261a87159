"""Generated values that are not personal, but resemble personal data or stand under misleading names.

The set is model-labelled and was written apart from the detectors.
"""

import base64
import random
import uuid
from collections.abc import Callable

from .places import NEWS, SAAS, SHOP, SP, TRIP, Case, Place, col, ctx, der, se, ue

Maker = Callable[[random.Random], object]
PER_KIND = 60
ECOM = f"{SP}.ecommerce"
ALPHABETS = {
    "#": "0123456789",
    "!": "123456789",
    "^": "ABCDEFGHJKLMNPRSTUVWXYZ",
    "~": "0123456789abcdef",
    "*": "ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz0123456789",
}


def _shape(*shapes: str) -> Maker:
    """Fill one of the shapes, drawing each sign in it from its alphabet."""
    return lambda r: "".join(r.choice(ALPHABETS.get(sign, sign)) for sign in r.choice(shapes))


def _words(*parts: str) -> Maker:
    """Join one choice from each part, where bars divide the choices."""
    return lambda r: "".join(r.choice(part.split("|")) for part in parts)


def _number(low: int, high: int) -> Maker:
    return lambda r: r.randint(low, high)


def _decimal(low: float, high: float, digits: int) -> Maker:
    return lambda r: round(r.uniform(low, high), digits)


def _date(layout: str) -> Maker:
    return lambda r: layout.format(y=r.randint(2025, 2027), m=r.randint(1, 12), d=r.randint(1, 28))


def _uuid(r: random.Random) -> str:
    return str(uuid.UUID(int=r.getrandbits(128), version=4))


def _ean(r: random.Random) -> str:
    body = r.choice(["40", "42", "50", "54", "87"]) + f"{r.randrange(10**10):010}"
    return body + str(-sum(int(digit) * (3 if at % 2 else 1) for at, digit in enumerate(body)) % 10)


def _cursor(r: random.Random) -> str:
    return base64.urlsafe_b64encode(f'{{"offset":{r.randrange(9000)},"sort":"new"}}'.encode()).decode().rstrip("=")


def _url(around: str) -> Place:
    return col("page_url", f"https://www.example.com{around}", event="page_view")


def _product(key: str) -> Place:
    return ctx(f"{ECOM}/product", key, category="women", currency="EUR")


def _error(key: str, around: str = "§") -> Place:
    return ue(f"{SP}/application_error", key, around, programmingLanguage="JAVASCRIPT")


LABELS = "Calvin Klein|Ralph Lauren|Tommy Hilfiger|Ted Baker|Michael Kors|Hugo Boss|Paul Smith|Stella McCartney"
GIVEN = "Olivia|Chelsea|Harper|Audrey|Oscar|Clara|Jackson|Sienna|Florence|Henry"
CITIES = "Florence|Charlotte|Victoria|Nancy|Austin|Sofia|Orlando|Santiago|Madison|Adelaide|Lincoln|Eugene"
INPUTS = "email|phone|first_name|last_name|password|postcode|dob|card_number|address1"
UA = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/§ Safari/537.36"

# fmt: off
KINDS: dict[str, tuple[Place, Maker]] = {
    # These resemble network addresses.
    "chrome_version": (col("useragent", UA), _shape("13#.0.0.0", "12#.0.6###.1##")),
    "browser_version": (col("br_version"), _shape("13#.0.0.0", "11#.0.!#.!#")),
    "agent_version": (der("nl.basjes/yauaa_context", "agentNameVersion"), _shape("Chrome 13#.0.0.0")),
    "app_version": (ctx("com.snowplowanalytics.mobile/application", "version"), _shape("!.!#.#.1##")),
    "release": (ctx(f"{SAAS}/deployment", "release"), _shape("!.#.!#.!")),
    "version_in_error": (_error("message", "Player SDK § failed to start"), _shape("!.!#.#.!#")),
    "docs_section": (col("page_title", "Section § - Admin guide"), _shape("!.!.!.!")),
    "native_frame": (_error("stackTrace", "at § (libcore.so)"), _words("Db|Cache|Feed", "::", "add|read|face")),
    # These resemble email addresses.
    "retina_image": (ctx(f"{SHOP}/banner", "image", "https://cdn.example.com/§"), _shape("hero-####@2x.png")),
    "package_version": (_error("fileName", "https://cdn.example.com/npm/§/index.js"), _shape("swiper@!.#.!#")),
    "safari_frame": (_error("stackTrace"), _shape("render@main.~~~~~~~~.js:!:!###")),
    "java_object": (_error("message", "Fragment § not attached"), _shape("com.example.CartFragment@~~~~~~~")),
    "own_social_page": (ue(f"{SP}/link_click", "targetUrl", "https://video.example.net/§"),
                        _words("@examplenews", "|.sport|.world|_uk|_de")),
    # These resemble card, bank and government numbers.
    "ean": (_product("id"), _ean),
    "ean_in_path": (col("page_urlpath", "/p/linen-shirt/§"), _ean),
    "variant_id": (_url("/products/wool-coat?variant=§"), _shape("4#############")),
    "ad_campaign_id": (col("mkt_campaign"), _shape("2385#############", "12020#############")),
    "ad_creative_id": (_url("/sale?utm_source=meta&ad_id=§"), _shape("6############")),
    "post_id": (ctx(f"{NEWS}/embed", "post_id"), _shape("18#################")),
    "micros": (ctx(f"{SAAS}/timing", "started_us"), _number(1764000000000000, 1767000000000000)),
    "sku_like_ssn": (col("ti_sku", event="transaction_item"), _shape("!##-##-####")),
    "sku_like_iban": (ue(f"{SP}/add_to_cart", "sku", quantity=1), _shape("DE##^^^^##########")),
    "style_like_passport": (ctx(f"{SHOP}/article", "style_number"), _shape("^########")),
    "isbn": (ctx(f"{NEWS}/book_review", "isbn"), _shape("978-#-####-####-#")),
    "fund_isin": (ue(f"{NEWS}/quote_viewed", "isin"), _shape("DE000^^^####", "US##########")),
    # These resemble phone numbers.
    "epoch_seconds": (_url("/live?t=§"), _number(1764000000, 1767000000)),
    "epoch_millis": (ctx("org.w3/PerformanceTiming", "navigationStart"), _number(1764000000000, 1767000000000)),
    "article_id": (col("page_urlpath", "/world/budget-talks-stall-§.html"), _shape("!#########")),
    "sku_like_phone": (se("se_label", "product", "quick_view"), _shape("!##-!##-####")),
    "searched_sku": (ue(f"{SP}/site_search", "terms[]"), _shape("0#########", "####/###/###")),
    "ad_line_item": (ue(f"{SP}/ad_impression", "campaignId"), _shape("!#########")),
    "ad_unit": (ctx(f"{NEWS}/ad_slot", "path"), _shape("/2##########/news/home")),
    "memory": (ctx(f"{SP}/mobile_context", "physicalMemory", osType="ios"), _number(2 * 10**9, 8 * 10**9)),
    "price_change": (ctx(f"{NEWS}/ticker", "change"), _shape("+!###.##", "+! ### ###")),
    "ci_run": (col("page_title", "Build § passed"), _shape("!##########")),
    # These resemble identifiers of people and devices, or secrets.
    "event_id": (col("event_id"), _uuid),
    "page_view_id": (ctx(f"{SP}/web_page", "id"), _uuid),
    "screen_id": (ue("com.snowplowanalytics.mobile/screen_view", "id", name="Home"), _uuid),
    "content_id": (ctx(f"{NEWS}/article", "uuid"), _uuid),
    "hotel_in_path": (_url("/hotels/§/rooms"), _uuid),
    "content_uid": (ctx(f"{NEWS}/cms_entry", "uid", content_type="story"), _shape("blt" + "~" * 16)),
    "commit": (ctx(f"{SAAS}/deployment", "sha"), _shape("~" * 40)),
    "asset_hash": (ctx(f"{SHOP}/image", "hash"), _shape("~" * 32)),
    "trace_id": (ue(f"{SAAS}/api_error", "trace_id"), _shape("~" * 32)),
    "cursor": (_url("/women/dresses?page_token=§"), _cursor),
    "price_id": (ctx(f"{SAAS}/plan", "price_id"), _shape("price_1" + "*" * 23)),
    "conference_session": (ue(f"{NEWS}/agenda_viewed", "session_name"), _words("Keynote|Panel", ": ", "AI|Trade")),
    "flag_key": (ctx(f"{SAAS}/feature_flag", "key"), _words("user|email|password", "-", "reset|menu", "-v2|-v3")),
    "design_token": (ue(f"{SAAS}/theme_changed", "token"), _words("color.", "brand|text|border", ".100|.500|.900")),
    "promo_code": (_url("/sale?code=§"), _shape("WINTER!0", "SAVE!5", "VIP202#")),
    # These resemble coordinates, postcodes and addresses.
    "layout_shift": (ue(f"{SP}/web_vitals", "cls"), _decimal(0, 0.6, 6)),
    "playhead": (se("se_value", "video", "pause"), _decimal(1, 89, 5)),
    "click_position": (ue(f"{SHOP}/heatmap_click", "position"), _shape("!#.####,!#.####")),
    "latency": (ctx(f"{SAAS}/timing", "lat_ms"), _decimal(5, 90, 4)),
    "exchange_rate": (ctx(f"{TRIP}/price", "fx_rate"), _decimal(0.5, 12, 6)),
    "store_number": (ctx(f"{SHOP}/store", "location_id"), _shape("!####")),
    "flight_number": (ctx(f"{TRIP}/flight", "number"), _shape("BA! ###", "LH!###", "U2 !###")),
    "landmark_headline": (col("page_title"), _words("10 Downing Street|11 Wall Street|1600 Pennsylvania Avenue",
                                                    " braces for ", "a long week|new rules|the vote")),
    "placement": (ue(f"{SHOP}/cta_click", "location"), _words("header|footer|pdp|basket", "_", "top|left|sticky")),
    "address_type": (ue(f"{SHOP}/delivery_chosen", "address_type"), _words("home|work|locker|store")),
    "zip_archive": (ue(f"{SAAS}/export_done", "zip"), _shape("export-#####.zip")),
    # These resemble dates of birth.
    "check_in_date": (_url("/hotels/search?checkin=§&adults=2"), _date("{y}-{m:02}-{d:02}")),
    "departure_date": (ue(f"{TRIP}/flight_search", "departure"), _date("{d:02}/{m:02}/{y}")),
    "archive_date": (ctx(f"{NEWS}/article", "published"), _shape("19!#-0!-1#")),
    "cache_age": (ctx(f"{NEWS}/cdn", "age", cache="HIT"), _number(1, 95)),
    # These resemble the names of people.
    "designer_brand": (_product("brand"), _words(LABELS)),
    "product_name": (_product("name"), _words(GIVEN, " ", "Dress|Boot|Coat|Blazer|Tote")),
    "line_item_name": (col("ti_name", event="transaction_item"), _words(LABELS, " ", "Jeans|Polo|Belt")),
    "brand_title": (col("page_title", "§ | Example Shop"), _words(LABELS)),
    "brand_search": (_url("/search?q=§"), _words("ted+baker|paul+smith|mary+jane", "+", "shoes|sale|black")),
    "colour_name": (ctx(f"{SHOP}/swatch", "display_name"), _words("Kelly|Hunter|Ruby|Olive", " ", "Green|Rose|Grey")),
    "hotel_name": (ctx(f"{TRIP}/hotel", "name"), _words("Sir Francis Drake|Lord Byron|George V", " Hotel| Inn")),
    "airport_name": (ctx(f"{TRIP}/airport", "full_name"), _words("John F. Kennedy|Charles de Gaulle|Marco Polo")),
    "destination": (ue(f"{TRIP}/flight_search", "to"), _words(CITIES)),
    "team_name": (ctx(f"{NEWS}/fixture", "home.name"), _words("Aston Villa|St Johnstone|Hertha Berlin|Willem II")),
    "repository": (ctx(f"{SAAS}/repository", "full_name"), _words("example/", "billing|web|docs", "-api|-ui|-ci")),
    "phone_model": (ctx(f"{SHOP}/accessory", "phone_model"), _shape("iPhone 1! Pro", "Galaxy S2#", "Pixel !a")),
    # These stand under names that suggest personal data.
    "input_name": (ue(f"{SP}/submit_form", "elements[].name", nodeName="INPUT", value=None), _words(INPUTS)),
    "focused_input": (ue(f"{SP}/focus_form", "elementId", nodeName="INPUT"), _words("billing_|shipping_", INPUTS)),
    "form_choice": (ue(f"{SP}/change_form", "value", elementId="sort-order", nodeName="SELECT"),
                    _words("price|name|date", "_asc|_desc")),
    "validation_text": (_error("message"), _words(INPUTS, ": ", "required|invalid format|too short")),
    "email_campaign": (ctx(f"{SHOP}/crm", "email_campaign_id"), _shape("cmp_######")),
    "email_template": (ue(f"{NEWS}/newsletter_opened", "email_name"), _words("Morning|Weekend", " Brief| Digest")),
    "email_consent": (ctx(f"{SHOP}/preferences", "email"), _words("opted_in|opted_out|weekly|daily")),
    "login_method": (ue(f"{SAAS}/signed_in", "login"), _words("password|sso|magic_link|passkey")),
    "user_role": (ctx(f"{SAAS}/user", "user_type"), _words("admin|viewer|editor|guest")),
    "seat_count": (ctx(f"{SAAS}/account", "users"), _number(2, 25000)),
    "card_component": (ue(f"{NEWS}/teaser_click", "card_id"), _shape("top-stories-!#")),
    "passenger_count": (_url("/flights?passengers=§&cabin=economy"), _shape("!")),
    "json_product": (se("se_property", "list", "impression", '{"name":"§","position":3}'),
                     _words(GIVEN, " Sandal| Skirt| Cardigan")),
    "consent_cookie": (der("org.ietf/http_cookie", "value", name="consent_version"), _shape("202#.!.!")),
}
# fmt: on


def look_alikes(seed: int = 3) -> list[Case]:
    """Return the same number of values of every kind, each in an event of its own."""
    cases = []
    for kind, (place, make) in KINDS.items():
        source = random.Random(f"{seed}:{kind}")
        cases += [place(kind, make(source)) for _ in range(PER_KIND)]
    return cases
