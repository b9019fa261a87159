"""The tracker protocol: which parameter fills which column."""

from collections.abc import Callable, Mapping

from snowbridge_py.snowplow.columns import BY_NAME
from snowbridge_py.snowplow.tracker_parameters import ADDRESSES, FREE_TEXTS, UUIDS

from . import conversions as to

# Written as parameter=column.
_BY_CONVERSION: dict[Callable[[str], str], str] = {
    to.event: "e=event",
    to.platform: "p=platform",
    to.clean: FREE_TEXTS,
    to.address: ADDRESSES,
    to.uuid: UUIDS,
    to.timestamp: "dtm=dvce_created_tstamp stm=dvce_sent_tstamp ttm=true_tstamp",
    to.integer: """
        tid=txn_id vid=domain_sessionidx ti_qu=ti_quantity
        pp_mix=pp_xoffset_min pp_max=pp_xoffset_max pp_miy=pp_yoffset_min pp_may=pp_yoffset_max
    """,
    to.decimal: "se_va=se_value ev_va=se_value tr_tt=tr_total tr_tx=tr_tax tr_sh=tr_shipping ti_pr=ti_price",
    to.boolean: """
        cookie=br_cookies f_pdf=br_features_pdf f_fla=br_features_flash f_java=br_features_java
        f_dir=br_features_director f_qt=br_features_quicktime f_realp=br_features_realplayer
        f_wma=br_features_windowsmedia f_gears=br_features_gears f_ag=br_features_silverlight
    """,
}
_GIVES_WAY_TO = {"nuid": "tnuid", "ti_na": "ti_nm"} | {
    f"ev_{end}": f"se_{end}" for end in ("ca", "ac", "la", "pr", "va")
}
_COLUMNS = {
    name: (BY_NAME[column].index, convert, _GIVES_WAY_TO.get(name))
    for convert, pairs in _BY_CONVERSION.items()
    for name, column in (pair.split("=") for pair in pairs.split())
}
_TEXT_COLUMNS = {name: index for name, (index, convert, rival) in _COLUMNS.items() if convert is to.clean and not rival}
_SIZES = {
    name: (BY_NAME[f"{start}width"].index, BY_NAME[f"{start}height"].index)
    for name, start in (("res", "dvce_screen"), ("vp", "br_view"), ("ds", "doc_"))
}
_WITHOUT_COLUMN = ("ctype", "mac", "ad_ba", "ad_ca", "ad_ad", "ad_uid", "sa", "sn", "st", "sp", "ue_na")

# What an item of a POST body may hold.
BODY_PARAMETERS = frozenset(
    name
    for name in (*_COLUMNS, *_SIZES, *_WITHOUT_COLUMN, "ue_pr", "ue_px", "co", "cx")
    if name != "cv" and not name.startswith("ev_")
)


def fill_columns(texts: list[str], parameters: Mapping[str, str]) -> list[tuple[str, str]]:
    """Returns each parameter that does not convert, and why. Its column stays as it was."""
    problems = []
    for name, value in parameters.items():
        if (index := _TEXT_COLUMNS.get(name)) is not None and value.isprintable():  # most of them
            texts[index] = value
            continue
        try:
            if rule := _COLUMNS.get(name):
                index, convert, rival = rule
                if rival not in parameters:
                    texts[index] = convert(value)
            elif name in _SIZES:
                width, height = _SIZES[name]
                texts[width], texts[height] = to.size(value)
        except ValueError as error:
            problems.append((name, str(error)))
    return problems
