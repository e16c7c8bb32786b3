"""A journal in PostgreSQL, for several hosts."""

import os
import secrets
import threading
import time
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from recov_env.guard.journal.journal import Journal

_SECONDS = 10  # to wait for a connection, a lock or a silent peer
_SETTINGS = {
    "lock_timeout": f"{_SECONDS}s",
    "idle_in_transaction_session_timeout": f"{_SECONDS}s",
    "default_transaction_isolation": "read committed",  # so that it sees what it has waited for
    # So that a host which vanishes loses its lock.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
}


class PostgresJournal(Journal):
    """A journal in which each live process holds an advisory lock, through its connection."""

    _errors = (psycopg.Error,)

    def __init__(self, url: str) -> None:
        super().__init__("PostgreSQL")
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # whose message may quote the password
            raise ValueError("journal is not a valid PostgreSQL URL") from None
        self.name = f"{given.get('dbname', '')} on {given.get('host', 'PostgreSQL')}"
        waits = {"connect_timeout": _SECONDS, "tcp_user_timeout": 1000 * _SECONDS}
        self._options: dict[str, Any] = waits | given

    def _connect(self) -> psycopg.Connection[Any]:
        self.process = ""  # its lock went with the last connection
        connection = psycopg.connect(**self._options, autocommit=True)
        for setting in _SETTINGS.items():
            connection.execute("SELECT set_config(%s, %s, false)", setting)
        return connection

    def _execute(self, statement: str, *values: object) -> Any:
        return self._connection.execute(statement.replace("?", "%s"), values)

    def _start(self, scope: str, is_durable: bool) -> None:
        was_connected = self._connection is not None
        try:
            super()._start(scope, is_durable)
        except psycopg.OperationalError:
            if not (was_connected and self._connection.closed):
                raise
            self._connection = None  # it was cut while idle, as by a restart
            super()._start(scope, is_durable)

    def _begin(self, scope: str) -> None:
        self._execute("BEGIN")
        self._execute("SELECT pg_advisory_xact_lock(hashtext('recov-env'), hashtext(?))", scope)

    def _has_tables(self) -> bool:
        # This is asked first, since a role may have no right to create them.
        return bool(self._execute("SELECT to_regclass('recov_by_expiry')").fetchone()[0])

    def _sign_on(self) -> None:
        process = secrets.randbits(63)
        query = "SELECT extract(epoch FROM clock_timestamp()), pg_advisory_lock(?)"
        self.skew = float(self._execute(query, process).fetchone()[0]) - time.time()
        self.process = str(process)

    def _is_running(self, process: str) -> bool:
        query = "SELECT pg_try_advisory_xact_lock_shared(?::bigint)"
        return not self._execute(query, int(process)).fetchone()[0]

    def after_fork(self) -> None:
        # The child lets go of the socket without a word, so that the parent's death closes it.
        if self._connection is not None:
            with suppress(psycopg.Error):
                os.close(self._connection.fileno())
            _INHERITED.append(self._connection)
        self._lock, self._connection, self.process, self._unsaved = threading.Lock(), None, "", []


_INHERITED: list[object] = []  # never collected, as that would warn of an open connection
