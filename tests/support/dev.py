"""`dev`, and a client for it."""

import requests

from tests.support.collector import TP2
from tests.support.command import free_port, wait_until
from tests.support.payloads import PAGE_VIEW, body


class Dev:
    def __init__(self, daemon, *options, offline=True, env=None, **streams):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        address = ["--address", f"127.0.0.1:{self.port}"]
        self.process = daemon.start(None, "dev", *address, *["--offline"] * offline, *options, env=env, **streams)
        wait_until(lambda: "Point your tracker" in self.process.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.log()

    def ask(self, path, json=None, method=None, **options):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method or ("GET" if json is None else "POST"), self.url + path, json=json, **options)

    def micro(self, path, json=None):
        response = self.ask(f"/micro/{path}", json)
        assert response.status_code == 200, response.text
        return response.json()

    def track(self, *items):
        """Each item is a page view unless it says otherwise."""
        return self.ask(TP2, method="POST", data=body(*(PAGE_VIEW | item for item in items))).status_code
