"""What `check` asks of the database. It only reads the catalog."""

from snowbridge_py.plugin import AccessReport

from .catalog import StoredTable, read_table
from .connections import SqlCursor, Transactions, database_name
from .layout import EVENTS, KEY_COLUMNS, grants, quoted
from .settings import PostgreSqlSettings

_READ_RIGHTS = """
    SELECT current_user, current_database(), current_setting('transaction_read_only') = 'on',
        has_database_privilege(current_database(), 'CREATE'),
        (SELECT has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
            FROM pg_namespace WHERE nspname = $1)
"""
_MAY_SELECT = """
    SELECT bool_and(has_column_privilege(t.oid, attnum, 'SELECT'))
    FROM pg_class t JOIN pg_namespace s ON s.oid = relnamespace JOIN pg_attribute ON attrelid = t.oid
    WHERE nspname = $1 AND relname = $2 AND attname::text = ANY($3)
"""
_READ_GUARDED_TABLES = """
    SELECT relname FROM pg_class t JOIN pg_namespace s ON s.oid = relnamespace
    WHERE nspname = $1 AND relkind IN ('r', 'p') AND NOT relispartition AND row_security_active(t.oid)
        AND (relname = $2 OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = t.oid AND attname = 'root_id'))
    ORDER BY relname
"""


async def check_database(settings: PostgreSqlSettings, report: AccessReport) -> None:
    transactions = Transactions(settings.url)
    report.advice = "mend the url, or the server's rules for this user"
    try:
        async with transactions.new() as cursor:
            report.passed.append(f"PostgreSQL at {database_name(settings.url)} takes the login")
            report.advice = ""
            await _check_rights(cursor, settings.schema, report)
    finally:
        await transactions.close()


async def _check_rights(cursor: SqlCursor, schema: str, report: AccessReport) -> None:
    await cursor.execute(_READ_RIGHTS, [schema])
    ((user, database, is_read_only, may_make_schemas, may_make_tables),) = await cursor.fetchall()
    if is_read_only:
        report.faults.append("the connection is read-only; name the primary server, and a user who may write")
    if stored := await read_table(cursor, schema, EVENTS):
        await _check_events(cursor, schema, stored, report)
    await _check_row_security(cursor, schema, user, report)
    if may_make_tables is None:  # The schema is missing.
        may_make_tables, grant = may_make_schemas, f"GRANT CREATE ON DATABASE {quoted(database)} TO {quoted(user)}"
    else:
        grant = f"GRANT USAGE, CREATE ON SCHEMA {quoted(schema)} TO {quoted(user)}"
    if may_make_tables:
        report.passed.append(f"the user has the right to make tables in the schema {schema}")
    elif stored:
        report.unchecked.append("whether each entity has its table, which this user may not make")
    else:
        report.faults.append(f"the user may not make the missing table {schema}.events; have the owner run: {grant}")
    if stored:
        report.unchecked.append("the rights to add columns, and to insert into the entities' tables")


async def _check_events(cursor: SqlCursor, schema: str, stored: StoredTable, report: AccessReport) -> None:
    await cursor.execute(_MAY_SELECT, [schema, EVENTS.name, list(KEY_COLUMNS)])
    ((may_select,),) = await cursor.fetchall()
    if stored.needs_a_grant(EVENTS) or not may_select:
        script = "; ".join(grants(schema, EVENTS, stored.user))
        report.faults.append(f"the user may not load {schema}.events; have its owner run: {script}")
    else:
        report.passed.append(f"the user has the right to insert into {schema}.events")


async def _check_row_security(cursor: SqlCursor, schema: str, user: str, report: AccessReport) -> None:
    """PostgreSQL refuses COPY into such a table, whatever its policies allow."""
    await cursor.execute(_READ_GUARDED_TABLES, [schema, EVENTS.name])
    if tables := ", ".join(f"{schema}.{name}" for (name,) in await cursor.fetchall()):
        advice = f"have a superuser run: ALTER ROLE {quoted(user)} BYPASSRLS"
        report.faults.append(f"row-level security keeps the user from loading {tables}; {advice}")
