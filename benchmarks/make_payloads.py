"""Write collector payloads in base64, one a line: a browser's POST of one page view with three entities.

Usage: python -m benchmarks.make_payloads COUNT > payloads.txt
"""

import base64
import random
import sys
import uuid

from benchmarks.make_events import AGENTS, PLACES, SP, TITLES, compact, described
from snowbridge_py.snowplow.payload import SCHEMA, Payload, encode_payload


def make_payload(rng: random.Random) -> bytes:
    def new_id() -> str:
        return str(uuid.UUID(int=rng.getrandbits(128), version=4))

    now, number, visitor = 1_768_467_600_000 + rng.randrange(10**7), rng.randrange(100_000), new_id()
    agent = f"{AGENTS[(build := rng.randrange(1000)) % len(AGENTS)][2]} Build/{build}"  # 1,000 different ones
    product = {"sku": f"S{number}", "name": rng.choice(TITLES), "price": number / 100, "tags": ["new", "sale"]}
    entities = [
        described("com.acme", "user", "1-0-0", {"email": f"user{number}@example.com", "plan": "plus"}),
        described("com.acme", "product", "1-0-0", product),
        described("com.acme", "visit", "1-0-0", {"id": new_id(), "startedAt": "2026-01-15T09:00:00Z", "pages": 3}),
    ]
    *_, zone, language = rng.choice(PLACES)
    event = {
        "e": "pv",
        "p": "web",
        "tv": "js-4.1.0",
        "tna": "sp",
        "aid": "shop-web",
        "cookie": "1",
        "cs": "UTF-8",
        "lang": language,
        "tz": zone,
        "res": "1920x1080",
        "vp": "1905x950",
        "ds": "1905x4200",
        "cd": "24",
        "eid": new_id(),
        "sid": new_id(),
        "duid": new_id(),
        "vid": "3",
        "dtm": str(now - 140),
        "stm": str(now - 90),
        "url": f"https://shop.example.com/products/{number}?utm_source=news&utm_medium=email",
        "page": rng.choice(TITLES),
        "refr": "https://search.example.org/",
        "cx": base64.urlsafe_b64encode(compact(described(SP, "contexts", "1-0-0", entities)).encode()).decode(),
    }
    address = f"203.0.113.{rng.randrange(1, 255)}"
    headers = {
        "Host": "collector.example.com",
        "User-Agent": agent,
        "Accept": "*/*",
        "Accept-Language": language,
        "Origin": "https://shop.example.com",
        "Referer": "https://shop.example.com/",
        "Cookie": f"sp={visitor}",
        "X-Forwarded-For": address,
    }
    payload = Payload(
        ip_address=address,
        timestamp=now,
        encoding="UTF-8",
        collector="ssc-3.4.0-kafka",
        user_agent=agent,
        referer_uri=headers["Referer"],
        path=f"/{SP}/tp2",
        body=compact(described(SP, "payload_data", "1-0-4", [event])),
        headers=[f"{name}: {value}" for name, value in headers.items()] + ["application/json"],
        content_type="application/json",
        hostname=headers["Host"],
        network_user_id=visitor,
        schema=SCHEMA,
    )
    return encode_payload(payload)


if __name__ == "__main__":
    generator = random.Random(1)
    sys.stdout.buffer.writelines(base64.b64encode(make_payload(generator)) + b"\n" for _ in range(int(sys.argv[1])))
