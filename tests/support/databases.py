"""Real PostgreSQL and MySQL servers on loopback, with TLS, a database `crm` and a user `reader`."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import mysql.connector
import psycopg
from psycopg.rows import dict_row

from tests.support.certificates import Certificates
from tests.support.command import block, free_port, hcl, wait_until
from tests.support.tools import conda_program, listening

PASSWORD = "s3cret-pass"
_USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root


def postgresql_programs():
    """Their folder, or None."""
    initdb = shutil.which("initdb")
    return max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or (initdb and Path(initdb).parent)


class Database:
    def __init__(self, kind, folder):
        self.kind, self._folder, self.port = kind, folder, free_port()
        self.ca_file = (certificates := Certificates(folder)).ca_file
        self._pem, self._running = certificates.server_file, contextlib.ExitStack()

    def parameters(self, **changes):
        usual = {"host": "127.0.0.1", "port": self.port, "sslMode": False, "database": "crm"}
        return {self.kind: usual | {"username": "reader", "password": PASSWORD} | changes}

    def start(self):
        self._running.enter_context(listening(self._command, self.port, self._user))
        wait_until(self._is_ready)

    def stop(self):
        self._running.close()

    def _is_ready(self):
        with contextlib.suppress(psycopg.Error, mysql.connector.Error), self._connect(None):
            return True

    def execute(self, *statements, database="crm"):
        with self._connect(database) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def running_queries(self):
        """How many of `reader`."""
        with self._connect(None) as connection, connection.cursor() as cursor:
            cursor.execute(self._COUNT_QUERIES)
            return cursor.fetchone()[0]


class PostgreSql(Database):
    _COUNT_QUERIES = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader' AND state = 'active'"

    def __init__(self, folder):
        super().__init__("postgresql", folder)
        programs = postgresql_programs()
        self._user, data = _USER, folder / "data"
        os.chmod(self._pem, 0o600)
        for path in (folder, self._pem) if _USER else ():
            shutil.chown(path, _USER)
        init = [programs / "initdb", "--username=admin", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C"]
        subprocess.run([*init, data], user=_USER, cwd=folder, check=True, capture_output=True)
        (data / "pg_hba.conf").write_text(
            "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        tls = ["--ssl=on", f"--ssl_cert_file={self._pem}", f"--ssl_key_file={self._pem}"]
        self._command = [
            programs / "postgres",
            "-D",
            data,
            "-p",
            str(self.port),
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-F",
            *tls,
        ]
        self.start()
        user = f"CREATE USER reader PASSWORD '{PASSWORD}' CONNECTION LIMIT 6 IN ROLE pg_read_all_data"
        self.execute("CREATE DATABASE crm", user, database=None)

    def new_warehouse(self):
        return Warehouse(self)

    def stop(self):
        """Its sessions would outlive a kill."""
        stop = [self._command[0].with_name("pg_ctl"), "stop", "--mode=immediate", "-D", self._folder / "data"]
        subprocess.run(stop, user=_USER, cwd=self._folder, capture_output=True, check=False)
        super().stop()

    def _connect(self, database):
        return psycopg.connect(
            host="127.0.0.1", port=self.port, user="admin", dbname=database or "postgres", autocommit=True
        )


class Warehouse:
    """An empty database with an owner of the same name, and defaults that a loader must not rely on."""

    def __init__(self, server):
        self.server, self.name = server, f"shop_{uuid.uuid4().hex[:8]}"
        server.execute(
            f"CREATE USER {self.name} PASSWORD '{PASSWORD}'",
            f"CREATE DATABASE {self.name} OWNER {self.name}",
            f"ALTER USER {self.name} SET timezone = 'Asia/Kathmandu'",
            f"ALTER USER {self.name} SET datestyle = 'SQL, DMY'",
            f"ALTER USER {self.name} SET default_transaction_isolation = 'repeatable read'",
            f"ALTER USER {self.name} SET synchronous_commit = off",
            database=None,
        )

    def url(self, port=None, user=None, password=PASSWORD):
        return f"postgresql://{user or self.name}:{password}@127.0.0.1:{port or self.server.port}/{self.name}"

    def target(self, role="target", **options):
        return block(role, "postgresql", hcl(**{"url": self.url(), "schemas_path": "iglu"} | options))

    def connect(self):
        return self.server._connect(self.name)

    def execute(self, *statements):
        self.server.execute(*statements, database=self.name)

    def query(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()

    def tables(self):
        return [name for (name,) in self.query("SELECT tablename FROM pg_tables WHERE schemaname = 'atomic'")]

    def rows(self, table="events"):
        """Without their nulls. A table that does not exist has none."""
        with self.connect() as connection, contextlib.suppress(psycopg.errors.UndefinedTable):
            found = connection.cursor(row_factory=dict_row).execute(f'SELECT * FROM atomic."{table}"')
            return [{name: value for name, value in row.items() if value is not None} for row in found]
        return []

    def stored_bytes(self):
        """The files of the tables and their indexes, and what the statistics quote."""
        self.execute("CHECKPOINT")
        paths = self.query("SELECT pg_relation_filepath(oid) FROM pg_class WHERE oid >= 16384 AND relfilenode > 0")
        files = [(self.server._folder / "data" / path).read_bytes() for (path,) in paths]
        return b"".join(files) + str(self.query("SELECT s::text FROM pg_stats s WHERE schemaname = 'atomic'")).encode()

    def ids(self):
        return sorted(row["event_id"] for row in self.rows())


class MySql(Database):
    _COUNT_QUERIES = "SELECT count(*) FROM performance_schema.processlist WHERE user = 'reader' AND command = 'Execute'"

    def __init__(self, folder):
        super().__init__("mysql", folder)
        program, self._user = Path(conda_program("mysqld", "mysql-server")), None
        server = [
            program,
            "--no-defaults",
            f"--basedir={program.parents[1]}",
            f"--datadir={folder}/data",
            "--user=root",
        ]
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        place = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={folder}/socket", "--mysqlx=OFF"]
        self._command = [*server, *place, f"--ssl-cert={self._pem}", f"--ssl-key={self._pem}"]
        self.start()
        user = f"CREATE USER reader IDENTIFIED BY '{PASSWORD}' WITH MAX_USER_CONNECTIONS 6"
        self.execute("CREATE DATABASE crm", user, "GRANT SELECT ON crm.* TO reader", database=None)

    @contextlib.contextmanager
    def without_tls(self):
        """The server also forgets earlier logins, after which it asks for the password itself."""
        self.execute(
            "SET GLOBAL tls_version = ''", "ALTER INSTANCE RELOAD TLS NO ROLLBACK ON ERROR", "FLUSH PRIVILEGES"
        )
        try:
            yield
        finally:
            self.stop()
            self.start()

    def _connect(self, database):
        return mysql.connector.connect(
            host="127.0.0.1", port=self.port, user="root", database=database, autocommit=True
        )


@contextlib.contextmanager
def serve_database(kind):
    with tempfile.TemporaryDirectory() as folder:  # another user cannot enter pytest's own
        database = {"postgresql": PostgreSql, "mysql": MySql}[kind](Path(folder))
        try:
            yield database
        finally:
            database.stop()
