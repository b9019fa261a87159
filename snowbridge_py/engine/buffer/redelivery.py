"""Lets a staged destination abandon messages whose data only a buffer still has."""

from collections.abc import Iterable

from snowbridge_py.engine.buffer.buffer import Buffer
from snowbridge_py.engine.buffer.rereading import Rereading
from snowbridge_py.engine.flow.acknowledgement import Origins, Token


def give_again(holds: Iterable[tuple[Token, Origins]]) -> None:
    """Take over the holds, which the caller must not release. Their messages must come from a buffer.

    The messages come again to the destination that then has the route's name, once it has room, and to no other route.
    From the buffer after the source, they pass the steps again. The run does not end by itself before they are stored,
    provided that the caller takes them off its own budget only after this call.
    """
    by_token: dict[Token, list[int]] = {}
    for token, origins in holds:
        by_token.setdefault(token, []).extend(origins)
    for token, origins in by_token.items():
        source = token.acknowledger.source
        rereading = source.rereading if isinstance(source, Buffer) else source
        assert isinstance(rereading, Rereading)
        rereading.add(token, origins)
