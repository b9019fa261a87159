"""Why a connection to a SQL database failed, in words that quote no password."""

import re
import traceback

_REFUSED_LOGIN = (
    "certificate|password authentication failed|SASL authentication failed|no password supplied|access denied"
    "|pg_hba.conf|not permitted to log in|permission denied|does not exist|unknown database|does not support SSL"
)
_MAY_PASS = "refused|too many|resolve host|max_user_connections|starting up|shutting down|timeout expired"


def why_not_connected(error: Exception) -> str:
    # MySQL's library hides a failed handshake behind an error of its own cleaning up.
    said = "".join(traceback.format_exception(error, limit=0))
    found = re.search(f"{_REFUSED_LOGIN}|{_MAY_PASS}", said, re.IGNORECASE)
    return found[0].lower() if found else type(error).__name__


def is_a_refused_login(reason: str) -> bool:
    return bool(re.fullmatch(_REFUSED_LOGIN, reason, re.IGNORECASE))
