"""Model-labelled harmless values that resemble personal data, or that stand under misleading names.

Each kind has patterns for its values and a list of the places where such values occur. All values are invented.

In a pattern, `{3-40}` is a number in that range (padded like its lower bound), `{d8}` is eight characters of an
alphabet, `{a,b}` is one of the choices, and `{uuid}` or another name calls a maker or draws from a word list.

A place is `url:`, `referrer:` or `link:` and a path, a column, or `<entity>:<dotted keys>`. A column or a key may be
followed by `=` and the text around the value, which stands at `$`. A key that ends in `#` holds a JSON number.
"""

import json
import re
from base64 import b64encode
from collections.abc import Callable
from random import Random
from string import ascii_letters, ascii_uppercase, digits
from typing import Any, NamedTuple
from urllib.parse import quote

from benchmarks.masking_sets.tuning.events import ECOMMERCE, MOBILE, SNOWPLOW, Draft, Entity, build, uuid

VALUES_PER_KIND = 100
SITE = "https://www.fernhollow.example"


class LookAlike(NamedTuple):
    """A harmless value, which is kept if `written` is still in the decoded value of `field` after masking."""

    line: bytes
    field: str
    written: str
    kind: str


def look_alikes() -> list[LookAlike]:
    """Return the values, each in an event of its own. Kinds with a small vocabulary repeat some values."""
    random = Random(9203)
    found: list[LookAlike] = []
    for kind, (patterns, places) in _KINDS.items():
        choices = places.split(" ; ")
        for index in range(VALUES_PER_KIND):
            value = _expand(random.choice(patterns.split(" ; ")), random)
            draft = _place(choices[index % len(choices)], kind, value)
            draft.columns["user_id"] = _expand(random.choice(_USER_IDS), random)
            line, marked = build(draft, random)
            found += [LookAlike(line, *label) for label in marked]
    return found


def _expand(pattern: str, random: Random) -> str:
    def fill(match: re.Match[str]) -> str:
        slot = match[1]
        if slot in _MAKERS:
            return _MAKERS[slot](random)
        if "," in slot or slot in _WORDS:
            return random.choice(_WORDS.get(slot, slot).split(","))
        if "-" in slot:
            low, high = slot.split("-")
            return str(random.randint(int(low), int(high))).zfill(len(low))
        return "".join(random.choices(_ALPHABETS[slot[0]], k=int(slot[1:])))

    return re.sub(r"\{([^{}]+)\}", fill, pattern)


def _place(place: str, kind: str, value: str) -> Draft:
    target, _, path = place.partition(":")
    if target in ("url", "referrer", "link"):
        url = SITE + path.replace("$", f"<<{kind}|{quote(value, safe='/:,@')}>>")
        if target == "link":
            return Draft({}, Entity(SNOWPLOW, "link_click", {"targetUrl": url}, "1-0-1"))
        return Draft({"page_url" if target == "url" else "page_referrer": url})
    location, _, around = place.partition("=")
    text = (around or "$").replace("$", f"<<{kind}|{value}>>")
    if ":" not in location:
        return Draft(_COMPANION_COLUMNS.get(location[:3], {}) | {location: text})
    target, _, path = location.partition(":")
    *parents, key = path.removesuffix("#").split(".")
    held: Any = f"<<#{kind}|{value}>>" if path.endswith("#") else text
    data = {key: [held] if key in ("terms", "product_ids") else held}
    for parent in reversed(parents):
        data = {parent: data}
    if target not in _STANDARD:
        company, name = target.split("/")
        entity = Entity(_VENDORS[company], name, data)
        return Draft({}, entity) if name.endswith("ed") else Draft({}, contexts=[entity])
    entity = _STANDARD[target]._replace(data=_STANDARD[target].data | data)
    columns = {"platform": "mob"} if target in ("app", "device", "screen", "crash") else {}
    if target in ("error", "crash", "search", "screen", "timing", "button", "bounce"):
        return Draft({"platform": "srv"} if target == "bounce" else columns, entity)
    return Draft(columns, _STANDARD["screen"] if columns else None, [entity])


def _with_check_digit(body: str) -> str:
    """Return an EAN, a UPC or an ISBN-13, which all weigh their digits alike."""
    total = sum(int(digit) * (1 if index % 2 else 3) for index, digit in enumerate(reversed(body)))
    return f"{body}{-total % 10}"


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()


def _json_filter(random: Random) -> str:
    return json.dumps({"name": _expand("{thing}", random), "id": random.randint(1000, 999999), "state": "in_stock"})


_ALPHABETS = {"d": digits, "x": "0123456789abcdef", "A": ascii_uppercase, "N": ascii_uppercase + digits}
_ALPHABETS["t"] = ascii_letters + digits
_USER_IDS = ("", "{1-9}{d6}", "{uuid}", "user_{t12}", "CUST-{d7}", "{x24}", "shopper{d4}@example.com", "{1000-99999}")
_MAKERS: dict[str, Callable[[Random], str]] = {
    "uuid": uuid,
    "date": lambda random: _expand("{2024-2026}-{01-12}-{01-28}", random),
    "time": lambda random: _expand("{00-23}:{00-59}:{00-59}", random),
    "ean": lambda random: _with_check_digit(_expand("{40,50,54,87,30,76}{d10}", random)),
    "upc": lambda random: _with_check_digit(_expand("{0,6,7,8}{d10}", random)),
    "isbn": lambda random: _with_check_digit(_expand("978{d9}", random)),
    "cursor": lambda random: _encoded(_expand("{arrayconnection,cursor:v2,offset}:{20-90000}", random)),
    "global_id": lambda random: _encoded(_expand("gid://shop/{Product,Collection}/{1-9}{d12}", random)),
    "filter": _json_filter,
    "encoded_filter": lambda random: _encoded(_json_filter(random)),
}
_WORDS = {
    "thing": "Armchair,Table Lamp,Rain Jacket,Desk,Sofa,Backpack,Kettle,Boots,Duvet,Bookcase,Rug,Headphones",
    "first": "Charlotte,Oscar,Billy,Florence,Harper,Amelia,Jasper,Chelsea,Madison,Hugo,Olivia,Victoria",
    "last": "Ashby,Marlowe,Whitcombe,Hartley,Bennett,Sinclair,Fletcher,Calloway,Lindgren,Moreau",
    "town": "Leeds,Austin,Lyon,Utrecht,Denver,Bristol,Hamburg,Porto,Malmo,Adelaide",
    "slug": "checkout,search,header,pricing,onboarding,basket,gallery,reviews,wishlist,banner",
    "season": "spring,summer,autumn,winter,blackfriday,easter",
}
_VENDORS = {"shop": "com.fernhollow", "bank": "com.quillbank", "air": "com.skerryair", "crm": "io.lumencrm"}
_VENDORS |= {"tv": "tv.reelmoor", "iot": "io.hearthlink", "de": "de.kranichwerk", "fr": "fr.maisonlierre"}
_COMPANION_COLUMNS = {
    "se_": {"se_category": "site", "se_action": "select"},
    "tr_": {"tr_orderid": "1042", "tr_total": "59.9"},
    "ti_": {"ti_orderid": "1042", "ti_sku": "A1", "ti_price": "59.9", "ti_quantity": "1"},
}

# The formatter would give every item a line of its own, which makes these tables several times as long.
# fmt: off
_STANDARD = {
    "error": Entity(SNOWPLOW, "application_error", {"programmingLanguage": "JAVASCRIPT", "message": "Failed"}, "1-0-2"),
    "crash": Entity(SNOWPLOW, "application_error", {"programmingLanguage": "JAVA", "message": "Failed"}, "1-0-2"),
    "search": Entity(SNOWPLOW, "site_search", {"terms": ["sale"], "totalResults": 31}),
    "timing": Entity(SNOWPLOW, "timing", {"category": "load", "variable": "asset", "timing": 212}),
    "button": Entity(SNOWPLOW, "button_click", {"label": "Continue"}),
    "device": Entity(SNOWPLOW, "mobile_context", {"osType": "android", "osVersion": "14", "deviceModel": "Pixel 8",
                                                  "deviceManufacturer": "Google"}, "1-0-3"),
    "app": Entity(MOBILE, "application", {"version": "5.2", "build": "417"}),
    "screen": Entity(MOBILE, "screen_view", {"name": "Home", "id": "5d79770b-015b-4af8-8c91-b2ed6faf4b1e"}),
    "product": Entity(ECOMMERCE, "product", {"id": "A1", "category": "home", "price": 59.9, "currency": "EUR"}),
    "promotion": Entity(ECOMMERCE, "promotion", {"id": "hero"}),
    "sale": Entity(ECOMMERCE, "transaction", {"transaction_id": "1042", "revenue": 59.9, "currency": "EUR",
                                              "payment_method": "card", "total_quantity": 1}),
    "decline": Entity(ECOMMERCE, "transaction_error", {"error_type": "soft"}),
    "step": Entity(ECOMMERCE, "checkout_step", {"step": 2}),
    "bounce": Entity("com.sendgrid", "bounce", {"email": "reader@example.com", "type": "bounce"}, "3-0-0"),
}

# Each kind has its patterns and then its places, both separated by " ; ".
_KINDS = {
    "four_part_version": ("{1-12}.{0-20}.{0-9}.{0-250}",
        "app:version ; shop/build:app_version ; url:/download?v=$ ; page_title=Release notes $ ; se_label=updated to $"
        " ; link:/releases/$/setup.exe"),
    "firmware": ("{1-9}.{0-40}.{0-99}.{1-200} ; G99{d1}BXXU{1-9}{A3}{1-9} ; {1-4}.{0-9}.{0-9}-r{d5}",
        "iot/hub:firmware ; iot/hub:fw ; iot/update_installed:to ; se_property=firmware $"),
    "product_token": ("Fernhollow/{1-9}.{0-30}.{0-9}.{0-200} ; Edg/{110-135}.0.{1500-3100}.{10-99}",
        "useragent=Mozilla/5.0 (Linux; Android 14) $ ; crm/request:client ; error:message=Unsupported client $"),
    "build_number": ("20{24-26}{01-12}{01-28}{01-99} ; {1-9}{d8} ; 10.0.{19041-26100}.{100-4999}",
        "app:build ; shop/build:number ; url:/changelog?build=$"),
    "browser_stack_frame": (
        "{render,onClick,dispatch}@https://cdn.example.com/{slug}.{x8}.js:{1-900}:{1-9999}"
        " ; {commit,flush,value}@{main,index,vendor}.{bundle,jsbundle,js}:{1-900}:{1-9999}",
        "error:stackTrace ; error:stackTrace=TypeError: x is undefined\n$\n[native code] ; crm/error_logged:stack"),
    "jvm_object": ("com.fernhollow.{slug}.{Presenter,UserAdapter,Session}@{x7} ; StandaloneCoroutine@{x7}",
        "crash:message=Cannot cast $ ; crash:stackTrace=java.lang.IllegalStateException: $ was cancelled"),
    "retina_file": ("{slug}-{1-99}@{2,3}x.{png,jpg,webp}",
        "link:/assets/$ ; timing:label ; shop/image:src=https://cdn.example.com/$ ; error:message=Could not load $"),
    "file_name": ("IMG_2025{01-12}{01-28}_{d6}.jpg ; price-list-{date}.pdf ; manual_{d10}_en.pdf",
        "crm/file_downloaded:name ; crm/file_downloaded:file_name ; link:/files/$ ; se_label"),
    "package_spec": ("{react-dom,lodash,core-js,@lumen/ui}@{1-19}.{0-30}.{0-20}{,,-beta.2,-rc.final}",
        "error:fileName=https://cdn.example.com/npm/$/index.js ; url:/package/$ ; se_label=npm i $ ; crm/build:sdk"),
    "order_number": ("{100-799}-{d7}-{d7} ; ORD-{2024-2026}-{d6} ; {1-9}{d9} ; {1-9}{d8}",
        "tr_orderid ; sale:transaction_id ; url:/checkout/complete?order=$ ; page_title=Order $ confirmed"
        " ; de/bestellung:bestellnummer"),
    "invoice_number": ("INV-{2024-2026}-{d5} ; {2024-2026}/{d4}/{d4} ; RE{d10}",
        "crm/invoice_paid:number ; fr/facture:numero ; se_label ; page_title=Invoice $"),
    "tracking_number": ("1Z{N6}{d10} ; 9400 {d4} {d4} {d4} {d4} {d2} ; {A2}{d9}GB ; {1-9}{d11}",
        "shop/parcel_shipped:tracking_number ; url:/track?number=$ ; se_label ; de/paket:sendungsnummer"),
    "sku": ("{A3}-{d4}-{A2} ; {d3}.{d3}.{d2} ; {d3}-{d2}-{d4} ; {A2}{d6}{A1} ; B0{N8}",
        "ti_sku ; product:id ; url:/p/$ ; promotion:product_ids ; de/artikel:artikelnummer"),
    "barcode": ("{ean} ; {upc}", "product:id ; shop/item:gtin ; shop/barcode_scanned:code ; search:terms ; url:/p/$"),
    "isbn": ("{isbn} ; 978-{0-1}-{d3}-{d5}-{d1} ; 0-{d3}-{d5}-{d1}",
        "shop/book:isbn ; url:/books/$ ; page_title=The Salt Road (ISBN $) ; search:terms"),
    "part_number": ("{d4} {d3} {d3} ; {d3}-{d3}-{d4} ; {d5}-{N5}",
        "de/artikel:mpn ; product:variant ; page_title=Oil filter $ | Parts ; url:/parts?oem=$"),
    "long_content_id": ("{1-9}{d15} ; 1{d18} ; {4-5}{d13}",
        "tv/post:id ; tv/post:post_id# ; url:/status/$ ; url:/p/desk?variant=$ ; se_label"),
    "ad_object_id": ("238{d14} ; 120{d15} ; {1-2}{d10}",
        "url:/?utm_source=meta&utm_campaign=$ ; url:/?ad_id=$ ; url:/?utm_id=$ ; shop/ad:adset_id"),
    "catalogue_uuid": ("{uuid}",
        "product:id ; tv/video:content_id ; url:/watch/$ ; crm/experiment:id ; url:/list?category=$"),
    "epoch_time": ("17{d8} ; 17{d11} ; 17{d14}",
        "iot/reading:ts# ; crm/job:started ; url:/feed?since=$ ; url:/feed?_=$ ; se_property"),
    "date_time": ("{date}T{time}Z ; {date} {time} ; {date}T{time}.{d3}+0{1-9}00 ; 2025{01-12}{01-28}{10-23}{10-59}00",
        "crm/job:updated_at ; tv/programme:starts ; se_label ; error:message=Lock expired at $"),
    "date": ("{date} ; {01-28}/{01-12}/{2025-2026} ; {01-28}.{01-12}.{2025-2026}",
        "url:/search?checkin=$ ; air/flight:departure_date ; shop/delivery:date ; page_title=Timetable for $"),
    "historic_date": ("{1950-2005}-{01-12}-{01-28}",
        "tv/film:release_date ; url:/archive/$ ; page_title=Front page of $ ; crm/company:founded"),
    "price": ("{1-999}.{d2} ; {1-9}.{d3}.{d3},00 ; {1-9} {d3} {d3} ; {1-99},{d3}.{d2}",
        "se_label=EUR $ ; shop/item:display_price ; page_title=Houses from $ kr ; url:/search?max_price=$"),
    "decimal_measure": ("{0-89}.{d5}{1-9} ; 0.{d14}{1-9}",
        "tv/playback:position# ; crm/model:score# ; bank/quote:rate# ; se_value ; timing:timing#"),
    "decimal_pair": ("{1-80}.{d4},{1-99}.{d4}",
        "shop/heatmap_clicked:xy ; url:/editor?pan=$ ; bank/quote:bid_ask ; se_property=scroll $"),
    "dimensions": ("{100-240} x {100-200} x {10-99} cm ; {800-3840}x{600-2160} ; {185-255}/{40-65} R{15-19}",
        "product:size ; search:terms ; ti_name=Frame $ ; url:/search?size=$"),
    "number_list": ("{100-999} {100-999} {1000-9999} ; {10-49} {10-49} {10-49} {10-49} {10-49} ; {d4},{d4},{d4},{d4}",
        "shop/list_viewed:item_ids ; url:/compare?ids=$ ; se_property"),
    "byte_count": ("{2-9}{d9} ; {1-9}{d10}",
        "device:totalStorage# ; device:physicalMemory# ; tv/playback:bytes# ; crash:message=Failed to allocate $ bytes"
        ),
    "content_hash": ("{x32} ; {x40} ; {x64}",
        "crm/build:commit ; tv/video:checksum ; link:/static/$.pdf ; url:/commit/$ ; shop/image:etag"),
    "trace_id": ("00-{x32}-{x16}-01 ; 1-{x8}-{x24} ; req_{t14} ; {uuid}",
        "crm/request:trace_id ; crm/request:requestId ; error:message=Upstream timeout (request $) ; se_property"),
    "harmless_base64": ("{global_id} ; {encoded_filter}", "url:/search?f=$ ; shop/item:node ; se_property"),
    "page_token": ("{cursor} ; C{A3}QAA ; {t24}",
        "url:/list?page_token=$ ; url:/list?after=$ ; crm/list_paged:nextPageToken ; crm/list_paged:cursor"),
    "promo_code": ("{SAVE,WELCOME,SPRING,FREESHIP}{10-50} ; BF{24-26}-{A4}",
        "url:/basket?code=$ ; url:/sale?promo=$ ; sale:discount_code ; step:coupon_code ; shop/coupon_applied:code"),
    "error_code": ("0x8007{x4} ; E{d4} ; ERR_{AUTH,TOKEN,CARD}_{EXPIRED,INVALID} ; -10737{d5}",
        "decline:error_code ; crm/error_logged:code ; url:/error?code=$ ; error:message=Failed with $"),
    "credential_message": (
        "{Password,Token,Email,Phone number}{ is,:} {required,invalid,expired,missing}"
        " ; Password must have {8-16} characters ; Bearer token {missing,expired} ; Basic {plan,authentication} failed",
        "error:message ; se_label ; decline:error_description ; shop/validation_failed:message"),
    "mail_status": ("{421,450,550,552} {4-5}.{1-7}.{0-9} {Mailbox full,User unknown,Try again later}",
        "bounce:reason ; crm/mail_bounced:email_status"),
    "product_name": ("{first} {thing} ; {first} {last} {thing}",
        "product:name ; ti_name ; page_title=$ | Fernhollow ; shop/item:name ; fr/produit:nom ; shop/item:full_name"),
    "brand_name": ("{first} {last} ; {last} & {last} ; Dr. {last}",
        "product:brand ; url:/search?brand=$ ; shop/brand:name ; shop/item:manufacturer_name"),
    "store_name": ("{town} {High Street,Station Road,Market Square,5th Avenue} ; St {first}'s Centre",
        "shop/store:name ; shop/store:location ; tr_affiliation ; se_label ; page_title=Opening hours: $"),
    "media_title": ("The Life of {first} {last} ; {2-99} {last} Street ; Dear {first} ; Welcome to {town}",
        "tv/video:title ; tv/video:display_name ; page_title=$ - Watch now ; se_label"),
    "technical_name": ("{slug}_{v2,test,redesign,top}_{1-40}",
        "crm/experiment:name ; crm/flag:key ; promotion:name ; url:/widget?name=$ ; button:name"
        " ; crm/funnel:last_step_name"),
    "screen_name": ("{Email,Password,Address,Phone,Profile}{Entry,Edit,Confirm}{Screen,Fragment,ViewController}",
        "screen:name ; screen:previousName ; crm/view:screen_name ; crash:className"),
    "small_id": ("{1-9}{d2} ; {1-9}{d4} ; {1-9}{d6}",
        "url:/article?id=$ ; shop/category:id# ; shop/store:id ; url:/products/$/reviews ; url:/list?cid=$"),
    "state_word": ("{playing,paused,open,closed,expanded,pending,CA,TX,NSW,Bavaria}",
        "tv/playback:state ; url:/issues?state=$ ; crm/ticket:state ; url:/stores?state=$"),
    "short_code": ("{en-GB,de-DE,pt-BR,EUR,USD,LHR,JFK,CDG,SEK}",
        "air/option:code ; url:/switch?code=$ ; crm/setting:key ; crm/user_settings:default_code"),
    "channel_flag": ("{true,false,yes,no,enabled,disabled}",
        "shop/consent:email ; shop/consent:phone ; shop/layout:mobile ; url:/home?mobile=$ ; shop/consent:email_opt_in"
        " ; bank/security:has_password ; bank/security:phone_verified"),
    "personal_key_metadata": ("{home,work,primary,billing,missing,valid,unverified}",
        "shop/address_saved:address_type ; crm/contact:phone_type ; crm/contact:email_status"
        " ; shop/form_checked:address ; bank/kyc:passport_status"),
    "personal_key_count": ("{1-400}",
        "crm/usage:email_count# ; bank/security:password_length# ; crm/usage:tokens# ; crm/usage:users#"
        " ; crm/usage:phone_calls# ; bank/security:token_ttl#"),
    "field_name": ("{billing,shipping,user}{_,.}{email,phone,first_name,password,postcode,card_number}",
        "shop/validation_failed:field ; shop/validation_failed:name ; se_label ; button:id ; url:/help?topic=$"),
    "machine_address": ("0x{x12} ; 0x0000000{x9} ; {A1}{1-40}:{A1}{41-99}",
        "crm/fault_logged:address ; crm/fault_logged:location ; crash:message=Bad reference at $"),
    "ui_location": ("{slug}_{top,footer,sidebar,modal}",
        "shop/cta_clicked:location ; shop/cta_clicked:card ; shop/cta_clicked:cell ; shop/pin_clicked:pin"),
    "token_symbol": ("{ETH,USDC,SOL,DAI} ; color.{primary,surface}.{1-9}00",
        "bank/asset:token ; url:/explore?token=$ ; crm/theme:token_name"),
    "phone_model": ("iPhone {12-16} Pro ; SM-S9{d2}B ; iPhone{12-17},{1-5} ; Galaxy A{15-55}",
        "device:deviceModel ; shop/trade_in:phone ; url:/cases?phone=$ ; shop/trade_in:device_name"),
    "campaign_name": ("2025{01-12}{01-28}_{season}_email_{d4} ; {season}@{home,work}-{24-26} ; UK|{season}|{18-25}-54",
        "url:/?utm_medium=email&utm_campaign=$ ; url:/?utm_content=$ ; bounce:marketing_campaign_name"
        " ; crm/mail_opened:email_name"),
    "search_term": ("{first} {thing} ; {thing} under {50-900} ; rtx {30-50}70 {8-16}gb ; {reset password,change email}",
        "search:terms ; url:/search?q=$ ; referrer:/search?query=$ ; url:/?utm_term=$ ; page_title=Results for $"),
    "account_route": (
        "{users,account,profile,customers}/{settings,sign_in,edit,orders,new,preferences}"
        " ; {reset-password,verify,invite,token}/{success,expired,request-sent}",
        "url:/$ ; referrer:/$ ; link:/en/$"),
    "article_slug": ("{10-50}-best-{slug}-ideas-for-{season}-{2024-2026}-{d8} ; {2024-2026}/{01-12}/{01-28}/{d6}",
        "url:/journal/$ ; referrer:/news/$ ; link:/blog/$.html"),
    "opaque_content_id": ("{t11} ; {t22} ; price_1{t23} ; 01J{N23}",
        "url:/watch?v=$ ; tv/track:id ; url:/playlist/$ ; crm/plan:key ; se_label"),
    "flight": ("{BA,LH,AF,SK}{100-9999} ; {LHR,AMS,FRA}-{JFK,SIN,DXB}-2025{01-12}{01-28}-{d4}",
        "air/flight:number ; url:/status?flight=$ ; se_label"),
    "security_number": ("{US,GB,DE,IE}00{d7}{0-9} ; IE00B{N6}{d1}",
        "bank/fund:isin ; url:/funds/$ ; page_title=Global Equity ($) ; search:terms"),
    "clause_number": ("{1-14}.{1-9}.{1-9}.{1-12}",
        "page_title=Section $ Fire doors ; url:/handbook#$ ; shop/category:path ; crm/lesson:chapter"),
    "colon_notation": ("{time}:{00-24} ; Cache::{add,fade,get} ; {1-9}::{1-9}::{10-99} ; {00-23}:{00-59}-{time}",
        "tv/playback:marker ; se_label ; error:message=Stalled at $"),
    "at_notation": ("{1080p,720p,2160p}@{30,60,59.94}fps ; {2-20}@{1-99}.{d2} ; {slug}@v{1-9}.{prod,beta,live}",
        "tv/playback:profile ; se_property ; crm/experiment:variant"),
    "signed_number": ("+{1-9}{d6} ; +{1-99}.{d2} ; +{10-99} {100-999} {100-999}",
        "tv/game_scored:points ; se_label=score $ ; bank/fund:change"),
    "harmless_json": ("{filter}", "se_property ; shop/filter_applied:payload ; url:/search?filters=$"),
    "payment_method": ("{visa,mastercard,amex,sepa_debit,paypal,apple_pay}",
        "sale:payment_method ; bank/payment:card_type ; bank/payment:card ; shop/payment:credit_card_brand"),
    "ticket_reference": ("CVE-{2019-2026}-{d5} ; {OPS,WEB}-{1000-9999} ; ISO {9001-27001}:{2013-2022} ; PO {d4}-{d6}",
        "crm/ticket:reference ; page_title=$ - Tracker ; url:/browse/$ ; search:terms"),
}
# fmt: on
