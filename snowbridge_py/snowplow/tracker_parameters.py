"""The parameters of the tracker protocol that fill columns of text. Each is written as parameter=column."""

FREE_TEXTS = """
    aid=app_id tna=name_tracker tv=v_tracker cv=v_collector uid=user_id duid=domain_userid nuid=network_userid
    tnuid=network_userid fp=user_fingerprint ua=useragent url=page_url page=page_title refr=page_referrer
    lang=br_lang cd=br_colordepth tz=os_timezone cs=doc_charset
    se_ca=se_category se_ac=se_action se_la=se_label se_pr=se_property
    ev_ca=se_category ev_ac=se_action ev_la=se_label ev_pr=se_property
    tr_id=tr_orderid tr_af=tr_affiliation tr_ci=tr_city tr_st=tr_state tr_co=tr_country tr_cu=tr_currency
    ti_id=ti_orderid ti_sk=ti_sku ti_nm=ti_name ti_na=ti_name ti_ca=ti_category ti_cu=ti_currency
"""
ADDRESSES = "ip=user_ipaddress"
UUIDS = "eid=event_id sid=domain_sessionid"
