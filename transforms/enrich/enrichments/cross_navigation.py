from snowbridge_py.snowplow import values
from snowbridge_py.snowplow.entities import make_entity
from snowbridge_py.snowplow.requests import UUID

from ..always_on import link_parts
from ..conversions import PLATFORMS
from ..draft import Draft
from ..tracker_json import SNOWPLOW, from_base64
from .base import LONGEST_VALUE, Enrichment


class CrossNavigation(Enrichment):
    def enrich(self, event: Draft) -> None:
        if not (event["refr_domain_userid"].strip() and event["refr_device_tstamp"]):
            return
        session, user, source, platform, reason = (part if part.strip() else None for part in link_parts(event)[2:])
        user, source, reason = (from_base64(part or "") or None for part in (user, source, reason))
        too_long = any(len(text or "") > LONGEST_VALUE for text in (user, source, reason))
        if too_long or (session and not UUID.fullmatch(session)) or platform not in (None, *PLATFORMS):
            self.context.counters["left out an invalid cross_navigation entity"] += 1
            return
        data = {
            "domain_user_id": event["refr_domain_userid"],
            "timestamp": values.timestamp(event["refr_device_tstamp"]),
            "session_id": session,
            "user_id": user,
            "source_id": source,
            "source_platform": platform,
            "reason": reason,
        }
        event.derive([make_entity(f"{SNOWPLOW}/cross_navigation/jsonschema/1-0-0", data)])
