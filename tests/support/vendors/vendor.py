"""What the mocks of the five vendors share. They follow the vendors' references, and use none of the product's code."""

import ipaddress
import json
import threading
from collections import deque
from urllib.parse import urlsplit

from tests.support.command import block, hcl
from tests.support.receiver import Receiver

KEY = "k3y-0f-the-acc0unt"
ZERO_UUID = "00000000-0000-0000-0000-000000000000"


def answer(status, body, **headers):
    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return status, json.dumps(body).encode(), {"Content-Type": "application/json", **named}


def is_integer(value):
    return type(value) is int


def is_number(value):
    return type(value) in (int, float)


def is_text(value, longest=float("inf")):
    return isinstance(value, str) and 0 < len(value) <= longest


def is_address(value):
    try:
        return isinstance(value, str) and bool(ipaddress.ip_address(value))
    except ValueError:
        return False


def walk(value):
    """The value, and all that lies inside it."""
    yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from walk(inner)


def has_longer_text(value, longest):
    return any(isinstance(inner, str) and len(inner) > longest for inner in walk(value))


def first_broken(rules):
    """`rules` yields (field, holds). No rule after a broken one is evaluated, so each may rely on those before it."""
    return next((field for field, holds in rules if not holds), None)


def _refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


class Vendor(Receiver):
    """A vendor's API on loopback.

    `stored` holds the events that the vendor took. `mistakes` says what a sender should never have sent, including
    what the real service would drop or alter in silence. `dislikes` is a rule that no sender can know in advance.
    """

    target: str
    key_option: str
    path: str
    most_bytes: int

    def __init__(self, port=0, tls=None):
        super().__init__(port, tls)
        self.key = KEY
        self.stored = []
        self.mistakes = []
        self.dislikes = lambda event: False
        self.answer = self._answer
        self._scripted = deque()
        self._lock = threading.Lock()

    @property
    def account(self):
        """The target's required options, other than the key."""
        return {}

    @property
    def options(self):
        return {"url": self.url, self.key_option: KEY, **self.account}

    def target_block(self, extra="", **options):
        return block("target", self.target, hcl(**self.options | options) + extra)

    @property
    def stored_ids(self):
        return [self.id_of(event) for event in self.stored]

    def answer_first(self, *answers):
        """The next requests get these answers, or what these functions of the request return, and store nothing."""
        self._scripted.extend(answers)

    def id_of(self, event):
        """The `event_id` of the Snowplow event behind one of the vendor's."""
        raise NotImplementedError

    def judge(self, request, body):
        """Answer a request whose path, size and JSON are in order."""
        raise NotImplementedError

    def refusal(self, status, reason):
        """The answer to a whole request with a wrong path (404), too many bytes or events (413), or no JSON (400)."""
        raise NotImplementedError

    def throttled(self, **headers):
        """The answer that asks a sender to slow down."""
        raise NotImplementedError

    def content_of(self, request):
        return request.body

    def refuse(self, status, reason):
        self.mistakes.append(reason)
        return self.refusal(status, reason)

    def faults(self, events, rules, disliked_field):
        """The field at fault in each bad event, by index."""
        found = {}
        for index, event in enumerate(events):
            if field := first_broken(rules(event)) if isinstance(event, dict) else disliked_field:
                self.mistakes.append(f"invalid {field}")
                found[index] = field
            elif self.dislikes(event):
                found[index] = disliked_field
        return found

    def _answer(self, request):
        with self._lock:
            if self._scripted:
                scripted = self._scripted.popleft()
                return scripted(request) if callable(scripted) else scripted
            if (request.method, urlsplit(request.path).path) != ("POST", self.path):
                return self.refuse(404, "Invalid request path")
            if request.headers.get_content_type() != "application/json":
                return self.refuse(400, "Invalid content type")
            content = self.content_of(request)
            if len(content) > self.most_bytes:
                return self.refuse(413, "Payload too large")
            try:
                body = json.loads(content.decode(), parse_constant=_refuse_constant)
            except ValueError:
                return self.refuse(400, "Invalid JSON request body")
            return self.judge(request, body)
