"""Each takes any bytes, and must give a result or the parser's own clear error. `SEEDS` are where a fuzzer starts."""

import contextlib
import gzip
import json
import tempfile
from functools import cache
from pathlib import Path

from snowbridge_py.config.evaluate import evaluate_file
from snowbridge_py.config.problems import InvalidConfigError, Problems
from snowbridge_py.connectors.object_stores.local import LocalStore
from snowbridge_py.connectors.object_stores.store import StoredObject
from snowbridge_py.connectors.packed_records import TooMuchError, unpack, zstd
from snowbridge_py.plan.loading import load_config
from snowbridge_py.plugin import BadEventError, Ended, Failure, FatalError, Message
from snowbridge_py.privacy.id_list import UnreadableListError
from snowbridge_py.snowplow.event import Event
from snowbridge_py.snowplow.fields import Field
from snowbridge_py.snowplow.formats import WRITERS
from snowbridge_py.snowplow.payload import decode_payload, encode_payload
from snowbridge_py.snowplow.stored_records import read_record
from snowbridge_py.sources.archive.checkpoint import BackfillCheckpoint
from snowbridge_py.support.accelerator import IS_ACCELERATED
from snowbridge_py.transforms.enrich.adapters.vendors import VENDORS
from snowbridge_py.transforms.privacy.suppression_list import SuppressionList
from snowbridge_py.transforms.regex_filters.paths import PropertyPath
from tests.fuzz.both_paths import STEPS, accelerated_bytes, accelerated_events
from tests.support.command import ROOT, chain, step
from tests.support.configs import steps_of
from tests.support.events import entity, line, shop_events, wrap
from tests.support.payloads import EXAMPLE_SCHEMAS, PAGE_VIEW, SP, body, payload, post, put_enrichment

_FOLDER = tempfile.TemporaryDirectory()
_EVENT = line(app_id="a", contexts=[entity("com.acme/user", {"email": "a@b", "l": [{"a.b": 1.5}]})])
_PATHS = [f"/{SP}/tp2", "/i", "/r/tp2", "/com.snowplowanalytics.iglu/v1"]
_WEBHOOKS = [f"/{vendor.name}/{vendor.version}" for vendor in VENDORS]
_WEBHOOKS += ["/com.google.analytics/v1", "/com.amazon.aws.cloudfront/wd_access_log"]
_FORM = "application/x-www-form-urlencoded"


def _load(text):
    (path := Path(_FOLDER.name, "config.hcl")).write_bytes(text)
    return load_config(str(path), {"A": "1"})


def hcl(data):
    evaluate_file(data.decode(errors="replace"), {"A": "1"}, Problems("config"))


def configs(data):
    # These would run a program of the input's choosing, or read any file that it names.
    if not any(word in data for word in (b"python", b"_path", b"_file", b"\\u", b"\\U")):
        with contextlib.suppress(InvalidConfigError):
            _load(data)


def events(data):
    with contextlib.suppress(BadEventError):
        masked = Field.from_text("com.acme.user").rewrite(Event.parse(data), lambda _: "x")
        assert masked.to_tsv().count(b"\t") == 130
        for name in ("json", "enriched_json"):
            text = WRITERS[name](masked)
            assert (type(json.loads(text, parse_int=str)), b"\n" in text) == (dict, False)


def paths(data):
    text = data.decode(errors="replace")
    with contextlib.suppress(ValueError):
        PropertyPath.from_text(text).find({"l": [{"a": 1}]})
    try:
        field = Field.from_text(text)
    except ValueError:
        return
    field.texts(Event.parse(_EVENT))


def thrift(data):
    try:
        decoded = decode_payload(data)
    except ValueError:
        decoded = None
    assert decoded is None or decode_payload(encode_payload(decoded)) == decoded
    _check_enriched(data)


def requests(data):
    """Lines: which endpoint, the query, one header, and the body."""
    which, query, header, text = [*data.decode(errors="replace").split("\n", 3), "", "", ""][:4]
    _check_enriched(
        payload(path=_PATHS[len(which) % 4], querystring=query, headers=[header], content_type=which, body=text)
    )


def webhooks(data):
    """Lines: which vendor, whether the body is a form, and the body."""
    which, kind, text = [*data.decode(errors="replace").split("\n", 2), "", ""][:3]
    path, content_type = _WEBHOOKS[sum(which.encode()) % len(_WEBHOOKS)], _FORM if kind else "application/json"
    _check_enriched(payload(path=path, content_type=content_type, body=text))


def packed(data):
    """As it is, and as the content of a record."""
    with contextlib.suppress(TooMuchError):
        unpack(data)
    if not (unpacked := unpack(zstd.compress(data, 1))).problem:
        assert data == b"\1\1" + b"".join(len(one).to_bytes(4) + one for one in unpacked.payloads)


def scrub(data):
    """Whatever stands before it, an address is masked, or else the message fails."""
    text = data.decode(errors="replace")
    (outcome,) = _scrub().apply_batch([Message(json.dumps({"a": f"{text} !planted@example.org"}).encode())])
    assert isinstance(outcome, Failure) or "planted@example.org" not in json.loads(outcome.data)["a"]


def lists(data):
    (path := Path(_FOLDER.name, "list.csv")).write_bytes(data)
    with contextlib.suppress(UnreadableListError):
        SuppressionList(str(path), "id" * (len(data) % 2))


def checkpoints(data):
    """The file of a backfill's state, and after a NUL a file of finished objects."""
    (folder := Path(_FOLDER.name, "checkpoint", "shard-0-of-1")).mkdir(parents=True, exist_ok=True)
    for name, content in zip(["state.json", "done-000000"], data.partition(b"\0")[::2], strict=True):
        (folder / name).write_bytes(content)
    with contextlib.suppress(FatalError):
        BackfillCheckpoint(LocalStore(str(folder.parent)), (0, 1), "u").was_done(StoredObject("a", 1, 0))


@cache
def _scrub():
    return steps_of(_load(chain(STEPS["scrub some"]).encode()))[0]


def records(data):
    read_record(data, 1000)


@cache
def _enrich():
    folder = Path(_FOLDER.name, "enrichments")
    referrers = {"search": {"S": {"domains": ["a.test"], "parameters": ["q"]}}}
    lists = {f"mkt{name}": ["m"] for name in ("Medium", "Source", "Term", "Content", "Campaign")}
    rule = {"field": "contexts", "schemaCriterion": "iglu:com.acme/product/jsonschema/*-*-*", "jsonPath": "$..*"}
    for name, parameters in {
        "referer_parser": {"internalDomains": [], "uri": _FOLDER.name, "database": "none.json", "referrers": referrers},
        "campaign_attribution": {"fields": lists},
        "cross_navigation_config": {},
        "event_fingerprint_config": {"hashAlgorithm": "MD5", "excludeParameters": []},
        "cookie_extractor_config": {"cookies": ["a"]},
        "http_header_extractor_config": {"headersPattern": ".*"},
        "anon_ip": {"anonOctets": 2},
        "pii_enrichment_config": {
            "pii": [{"json": rule}],
            "strategy": {"pseudonymize": {"hashFunction": "MD5", "salt": ""}},
        },
    }.items():
        put_enrichment(folder, name, parameters)
    Path(_FOLDER.name, "none.json").write_text("{}")
    config = chain(step("enrich", schemas_path=EXAMPLE_SCHEMAS, enrichments_path=str(folder)))
    return steps_of(_load(config.encode()))[0]


def _check_enriched(record):
    for piece in _enrich().apply(Message(record)):
        if isinstance(piece, Ended):
            row = json.loads(piece.data, parse_int=str)
            assert not any(
                "unexpected" in str(one.get("message")) for one in row["data"]["failure"].get("messages", [])
            )
        else:
            assert (piece.data.count(b"\t"), b"\n" in piece.data, b"\r" in piece.data) == (130, False, False)
            Event.parse(piece.data)


_CONTEXTS = wrap([entity("com.acme/product", {"sku": "a", "price": 1.5, "tags": ["x"]})])
_LINKS = (
    "url=http://u@a.test:1/p?m=1%26_sp=d.1..YQ..web%23f&refr=http://a.test/?q=x&ip=::1&se_va=1e3&dtm=1&stm=2&res=1x2"
)
_RECORD = {
    "processor": {"artifact": "snowbridge-py"},
    "failure": {"errors": ["e", "payload is base64"]},
    "payload": "YQ==",
}
SEEDS = {
    hcl: [
        b'a { b = [1, "${env.A}"] }',
        b'user_provided_id = "%{for k, v in {a = [1, 2e3]}}${k}${v[0] * -2 % 3}'
        b'%{if env.A == "1"}x%{else}y%{endif}%{endfor}"',
        b'log_level = <<-E\n  ${[for x in [{a = 1}][*].a : x if !false][0] > 0 ? env("A") : 2 / 1}\n  E\n',
    ],
    configs: [
        (ROOT / "config.hcl.example").read_bytes().replace(b"env.PII_SALT", b'"pepper"'),
        b'retry {\n transient { delay_ms = 5 }\n}\ntarget {\n use "file" { batching = { max_batch_bytes = "1" } }\n}',
    ],
    events: [_EVENT, *shop_events(2)],
    paths: [b"com.acme.user.l.a.b", b"l[0].a", b"user_id"],
    thrift: [one := post({"co": _CONTEXTS}, headers=["a: b"]), gzip.compress(b"\1\1" + len(one).to_bytes(4) + one)],
    requests: [
        f"\n{_LINKS}\nCookie: a=1\n{body(PAGE_VIEW | {'co': _CONTEXTS})}".encode(),
        f"1\ne=pv&{_LINKS}&co={_CONTEXTS}\nForwarded: for=1.2.3.4".encode(),
        f"12\ne=pv&u=http://a&co={_CONTEXTS}".encode(),
        b'123\nschema=iglu:com.acme/product/jsonschema/1-0-0\n\n[{"sku": "a"}]',
    ],
    records: [json.dumps(entity(f"{SP}.badrows/generic_error", _RECORD)).encode()],
    webhooks: [
        f"{chr(48 + number)}\n{text}".encode()
        for number in range(len(_WEBHOOKS))
        for text in (
            '\n[{"event": "open", "type": "a", "timestamp": 1}]',
            "1\nt=event&type=subscribe&data[a]=1&pr1id=2",
        )
    ],
    packed: [b"\1\1\0\0\0\1a", gzip.compress(b"\1\1\0\0\0\1a"), zstd.compress(b"\1\1\0\0\0\0")],
    scrub: [b"a%40b.co 4111 1111 1111 1111 ?q=1&r=2 +1 (415) 555-2671 2001:db8::1 1.2.3.4 \\u0040"],
    lists: [b'\xef\xbb\xbfname;id\r\n"a";1E+5\r\n', b"a\nb\n"],
    checkpoints: [b'{"format":1,"url":"u","done_files":1,"done":[1],"lines":{"2":3}}\0' + bytes(16)],
}
if IS_ACCELERATED:
    _USER = entity("com.acme/user", {"email": "ann@example.com", "address": {"zip": 4111111111111111}})
    _TYPED = {"txn_id": "7", "geo_latitude": "1.50", "true_tstamp": "2024-02-29 23:59:59.10", "br_cookies": "1"}
    SEEDS[accelerated_events] = [line(user_id="ann%40b.co", contexts=[_USER], unstruct_event=_USER, **_TYPED)]
    SEEDS[accelerated_bytes] = [one, "a\né\r\n🎉\n".encode()]
# What a fuzzer would take long to spell for itself.
WORDS = r"""
    null true [] {} [[ ]] -0 1e999 1e-999 99999999999999999999 NaN \ud800 \u0000 \u2028 \t \n \r %09 %0A %0D %00 %FF
    ${ %{ ~} ... => [*] .* && == [-1] env( /0 é İ ² ٣ ::ffff: :99999 [:: @ & =
    &cx= &ue_pr= &ue_px= &e=ue &e=se &e=tr &ttm= &dtm=- &tid= &eid= &nuid= &vid= &tr_tt= &tz= &ua= &vp=
"""
