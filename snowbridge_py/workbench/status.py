"""Asks each pipeline of a running daemon for its status, and merges the replies."""

import contextlib
import socket
import time

import msgspec

from snowbridge_py.engine.control.status_requests import StatusReply, StatusWish
from snowbridge_py.monitoring.snapshot import Verdict, merged
from snowbridge_py.plugin import FatalError
from snowbridge_py.support import framing

_ANSWER_SECONDS = 10


def ask_for_status(clients: list[socket.socket], wish: StatusWish) -> StatusReply:
    """Raises FatalError if no pipeline answers."""
    replies, deadline = [], time.monotonic() + _ANSWER_SECONDS
    for client in clients:
        with contextlib.suppress(OSError):
            client.sendall(msgspec.json.encode(wish) + b"\n")
    for client in clients:
        with client, contextlib.suppress(OSError, EOFError, msgspec.DecodeError):
            client.settimeout(max(deadline - time.monotonic(), 0.1))
            with client.makefile("rb") as stream:
                replies.append(msgspec.msgpack.decode(framing.receive(stream), type=StatusReply))
    if not replies:
        raise FatalError(f"the daemon gave no status in {_ANSWER_SECONDS} s; it hangs, or it is of another version")
    reply = merged(StatusReply, replies)
    if silent := max(reply.expected_pipelines - len(replies), 0):
        text = f"{silent} of {reply.expected_pipelines} pipelines gave no answer, so these figures are incomplete"
        reply.snapshot.hung, reply.snapshot.verdict = text, Verdict("stuck", text)
    return reply
