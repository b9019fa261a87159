"""Hits of Universal Analytics' measurement protocol."""

import decimal
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from snowbridge_py.snowplow.entities import CONTEXTS_WRAPPER
from snowbridge_py.snowplow.payload import Payload
from snowbridge_py.snowplow.requests import parse_query

from .. import conversions as to
from ..tracker_json import InputError
from .base import BadItem, Events, Parameters, body_of, described, self_describing_event, unknown_type, webhook_columns

_VENDOR = "com.google.analytics.measurement-protocol"
_PRODUCT = "Pid=sku Pnm=name Pbr=brand Pca=category Pva=variant Ppr=price$ Pps=position#"

# Written as parameter=key. After the key, # is an integer, $ money, % any number and ? a boolean.
_HITS = {
    "page_view": "dl=documentLocationUrl dh=documentHostName dp=documentPath dt=documentTitle",
    "screen_view": "cd=screenName",
    "event": "ec=category ea=action el=label ev=value#",
    "transaction": "ti=id ta=affiliation tr=revenue$ ts=shipping$ tt=tax$ tcc=couponCode cu=currencyCode",
    "item": "ti=transactionId in=name ip=price$ iq=quantity# ic=code iv=category cu=currencyCode",
    "social": "sn=network sa=action st=actionTarget",
    "exception": "exd=description exf=isFatal?",
    "timing": """
        utc=userTimingCategory utv=userTimingVariableName utl=userTimingLabel utt=userTimingTime# plt=pageLoadTime#
        dns=dnsTime# pdt=pageDownloadTime# rrt=redirectResponseTime# tcp=tcpConnectTime# srt=serverResponseTime#
        dit=domInteractiveTime# clt=contentLoadTime#
    """,
}
# After an entity's name come the keys of the numbers that stand for each N in its parameters.
_ENTITIES = {
    "page_view": _HITS["page_view"],
    "general": "v=protocolVersion tid=trackingId aip=anonymizeIp? ds=dataSource qt=queueTime# z=cacheBuster",
    "hit": "t=type ni=nonInteractionHit?",
    "user": "cid=clientId uid=userId",
    "link": "linkid=id",
    "session": "sc=sessionControl uip=ipOverride ua=userAgentOverride geoid=geographicalOverride",
    "traffic_source": """
        dr=documentReferrer cn=campaignName cs=campaignSource cm=campaignMedium ck=campaignKeyword cc=campaignContent
        ci=campaignId gclid=googleAdwordsId dclid=googleDisplayAdsId
    """,
    "system_info": """
        sr=screenResolution vp=viewportSize de=documentEncoding sd=screenColors ul=userLanguage je=javaEnabled?
        fl=flashVersion
    """,
    "app": "an=name aid=id av=version aiid=installerId",
    "content_experiment": "xid=id xvar=variant",
    "product_action": "pa=productAction pal=productActionList cos=checkoutStep# col=checkoutStepOption",
    "promotion_action": "promoa=promotionAction",
    "undocumented": "a=a jid=jid gjid=gjid",
    "private": "_v=v _u=u _gid=gid _s=s# _r=r#",
    "product index": _PRODUCT.replace("P", "prN") + " prNqt=quantity# prNcc=couponCode",
    "product_custom_dimension productIndex dimensionIndex": "prNcdN=value",
    "product_custom_metric productIndex metricIndex": "prNcmN=value#",
    "product_impression_list index": "ilNnm=name",
    "product_impression listIndex productIndex": _PRODUCT.replace("P", "ilNpiN"),
    "product_impression_custom_dimension listIndex productIndex customDimensionIndex": "ilNpiNcdN=value",
    "product_impression_custom_metric listIndex productIndex customMetricIndex": "ilNpiNcmN=value#",
    "promotion index": "promoNid=id promoNnm=name promoNcr=creative promoNps=position",
    "custom_dimension index": "cdN=value",
    "custom_metric index": "cmN=value%",
    "content_group index": "cgN=value",
}
_WITH_CURRENCY = ("product", "product_impression")
_TRACKER_PARAMETERS = dict(
    pair.split("=")
    for pair in """
        uip=ip ua=ua dl=url dt=page dr=refr de=cs sd=cd ul=lang je=f_java ta=tr_af tr=tr_tt ts=tr_sh tt=tr_tx in=ti_nm
        ip=ti_pr iq=ti_qu ic=ti_sk iv=ti_ca
    """.split()  # noqa: SIM905
)
_NUMBER = re.compile("[0-9]{1,9}")
_EXACT = decimal.Context(prec=1100, rounding=decimal.ROUND_HALF_EVEN)


def _number(text: str) -> str:
    return to.decimal(text) or to.decimal("")  # here, null is no number


_CONVERSIONS: dict[str, Callable[[str], Any]] = {
    "": str,
    "#": lambda text: int(to.integer(text) or to.integer("")),
    "$": lambda text: msgspec.Raw(f"{_EXACT.quantize(decimal.Decimal(_number(text)), decimal.Decimal('0.01')):f}"),
    "%": lambda text: msgspec.Raw(_number(text)),
    "?": lambda text: to.boolean(text) == "1",
}


class _GaField(NamedTuple):
    key: str
    convert: Callable[[str], Any]

    def read(self, name: str, text: str) -> Any:
        try:
            return self.convert(text)
        except ValueError as error:
            raise InputError.of(name, text, f"it {error}") from None


def _fields(table: str) -> dict[str, _GaField]:
    return {name: _GaField(key, _CONVERSIONS[mark]) for name, key, mark in re.findall(r"(\w+)=(\w+)(\S?)", table)}


def _schema(name: str) -> str:
    return f"iglu:{'com.google.analytics' if name in ('undocumented', 'private') else _VENDOR}/{name}/jsonschema/1-0-0"


_BY_TYPE = {name.replace("_", ""): (_schema(name), _fields(table)) for name, table in _HITS.items()}
_BY_PARAMETER = {
    name: (tuple(entity.split()), field)
    for entity, table in _ENTITIES.items()
    for name, field in _fields(table).items()
}


def read_hits(payload: Payload) -> Events:
    events: list[Parameters | BadItem] = []
    for line in filter(None, map(str.strip, body_of(payload).split("\n"))):
        hit = parse_query(line.replace(";", "%3B"))
        try:
            events.append(_event(hit))
        except InputError as error:
            events.append(BadItem(error.args[0], line, _event(_texts_in(hit) | {"t": "pageview"})))
    if not events:
        raise InputError.of("body", payload.body, "it has no hit")
    return events, webhook_columns(payload, f"{_VENDOR}-v1")


def _texts_in(hit: dict[str, str]) -> dict[str, str]:
    """Only a conversion can fail."""
    known = {name: _BY_PARAMETER.get(_NUMBER.sub("N", name)) for name in hit}
    return {name: hit[name] for name, one in known.items() if one and one[1].convert is str}


def _event(hit: dict[str, str]) -> Parameters:
    if (kind := hit.get("t")) not in _BY_TYPE:
        raise unknown_type(kind, {name: schema for name, (schema, _) in _BY_TYPE.items()})
    schema, fields = _BY_TYPE[kind]
    data = {field.key: field.read(name, hit[name]) for name, field in fields.items() if name in hit}
    prefix = "tr" if kind == "transaction" else "ti"
    names = _TRACKER_PARAMETERS | {"ti": f"{prefix}_id", "cu": f"{prefix}_cu"}
    parameters = {parameter: hit[name] for name, parameter in names.items() if name in hit}
    return parameters | self_describing_event(schema, data) | {"co": described(CONTEXTS_WRAPPER, _entities(hit))}


def _entities(hit: dict[str, str]) -> list[dict[str, Any]]:
    found: defaultdict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)
    for name, text in hit.items():
        if "N" in name or not (known := _BY_PARAMETER.get(_NUMBER.sub("N", name))):
            continue
        (entity, *number_keys), field = known
        if not (entity == "page_view" and hit["t"] == "pageview"):
            numbers = list(map(int, _NUMBER.findall(name)))
            found[entity, *numbers] |= dict(zip(number_keys, numbers, strict=True)) | {
                field.key: field.read(name, text)
            }
    currency = {"currencyCode": hit["cu"]} if "cu" in hit else {}
    return [
        {"schema": _schema(entity), "data": data | (currency if entity in _WITH_CURRENCY else {})}
        for (entity, *_), data in found.items()
    ]
