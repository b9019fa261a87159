"""What each error of the server means for a write. Its own words quote values, so only codes and names leave here."""

import psycopg

from snowbridge_py.connectors.errors import ServiceError
from snowbridge_py.connectors.sql import is_a_refused_login, why_not_connected
from snowbridge_py.plugin import Refused, Retry, WriteOutcome

DUPLICATE_KEY, NO_RIGHT, LOCK_IS_TAKEN = "23505", "42501", "55P03"
HOLDS_UP_ONE_TABLE = (NO_RIGHT, LOCK_IS_TAKEN)
LOST_A_RACE = ("40P01", "40001")
STALE_CATALOG = ("42P01", "42703", "3F000")

_FAILED_CHECK, _READ_ONLY, _NOT_SUPPORTED = "23514", "25006", "0A000"
_OF_THE_DATA = ("22", "23", "54")
_OF_THE_SETUP = ("28", "3D000", NO_RIGHT, _READ_ONLY)
# The server names the object only in its own words.
_RIGHTS_NEEDED = (
    "; the user needs INSERT, SELECT on the key of events, and USAGE on any sequence behind a column of your own"
)


class PostgreSqlError(ServiceError):
    """`may_pass` is false if someone has to mend something."""

    def __init__(self, text: str, code: str = "", *, may_pass: bool = False, is_of_the_data: bool = False) -> None:
        super().__init__(text, code, may_pass=may_pass)
        self.is_of_the_data = is_of_the_data

    def as_outcome(self, *, lets_others_pass: bool = False) -> WriteOutcome:
        if self.is_of_the_data:
            return Refused(self.as_failure())
        # A backup or a long query can hold a lock for hours, and nothing is broken meanwhile.
        is_waiting = self.code == LOCK_IS_TAKEN
        return Retry(
            self.as_failure(),
            "transient" if self.may_pass else "setup",
            uses_an_attempt=not is_waiting,
            lets_others_pass=lets_others_pass,
        )


def from_a_statement(error: psycopg.Error) -> PostgreSqlError:
    if not (code := error.sqlstate):
        return PostgreSqlError("the connection to PostgreSQL was lost", may_pass=True)
    names = {"table": error.diag.table_name, "column": error.diag.column_name, "constraint": error.diag.constraint_name}
    lacks_a_partition = code == _FAILED_CHECK and not names["constraint"]
    what = "no partition for a row" if lacks_a_partition else type(error).__name__
    text = f"PostgreSQL answered {code} ({what})" + "".join(f", {kind} {name}" for kind, name in names.items() if name)
    if code == NO_RIGHT:
        text += _RIGHTS_NEEDED
    elif code == _NOT_SUPPORTED:
        text += "; if a table has row-level security, the user needs BYPASSRLS"
    if lacks_a_partition or code.startswith(_OF_THE_SETUP):
        return PostgreSqlError(text, code)
    return PostgreSqlError(text, code, may_pass=True, is_of_the_data=code.startswith(_OF_THE_DATA))


def from_connecting(error: psycopg.Error) -> PostgreSqlError:
    """libpq gives no SQLSTATE for these."""
    reason = why_not_connected(error)
    return PostgreSqlError(f"cannot connect to PostgreSQL: {reason}", may_pass=not is_a_refused_login(reason))
