"""For a staged destination that must abandon messages whose data it no longer has."""

from collections.abc import Iterable

from snowbridge_py.engine.acknowledgement import Origins, Token
from snowbridge_py.engine.buffer.buffer import Buffer
from snowbridge_py.engine.buffer.rereading import Rereading


def can_give_again(token: Token) -> bool:
    """Whether its messages came from a buffer: the route's own, or the one after the source."""
    return _rereading_of(token) is not None


def give_again(holds: Iterable[tuple[Token, Origins]]) -> None:
    """Takes these holds over, so the caller must not release them. `can_give_again` must be true of each token.

    The messages come again to the destination that then has the route's name, once it has room, and to no other route.
    From the buffer after the source, they pass the steps again. The run does not end by itself before they are stored,
    provided that the caller takes them off its own budget only after this call.
    """
    by_token: dict[Token, list[int]] = {}
    for token, origins in holds:
        by_token.setdefault(token, []).extend(origins)
    for token, origins in by_token.items():
        rereading = _rereading_of(token)
        assert rereading
        rereading.add(token, origins)


def _rereading_of(token: Token) -> Rereading | None:
    source = token.acknowledger.source
    if isinstance(source, Buffer):
        return source.rereading
    return source if isinstance(source, Rereading) else None
