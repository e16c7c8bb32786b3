"""A journal in an SQLite file, for the processes of one host, or in memory, for one guard."""

import os
import secrets
import sqlite3
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path

import fasteners  # type: ignore[import-untyped]

from recov_env.guard.journal.journal import Journal

_BUSY_SECONDS = 10


class MemoryJournal(Journal):
    _errors = (sqlite3.Error,)

    def __init__(self) -> None:
        super().__init__(":memory:")

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)

    def _begin(self, scope: str) -> None:
        self._execute("BEGIN")

    def _sign_on(self) -> None:
        self.process = secrets.token_hex(8)

    def _is_running(self, process: str) -> bool:
        return False

    def after_fork(self) -> None:
        # The child has a copy, in which the parent's calls will never end.
        self._lock, self.process, self._unsaved = threading.Lock(), "", []
        self._roll_back()


class FileJournal(Journal):
    """A journal in a file. Each live process locks a file of its own, in a folder beside it."""

    _errors = (sqlite3.Error,)

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path, self._senders = path, path.with_name(f"{path.name}-senders")
        self._alive: fasteners.InterProcessLock | None = None
        _files.add(self)

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._path.exists():  # closing it again would free this process's locks on it
            self._path.touch(mode=0o600)
        connection = sqlite3.connect(
            self._path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute("PRAGMA page_size = 1024")  # each call rewrites several pages
            _use_write_ahead_log(connection)
            connection.execute("PRAGMA wal_autocheckpoint = 8000")  # pages
            connection.execute("PRAGMA fullfsync = ON")  # or macOS stops at the drive's cache
        except BaseException:
            connection.close()
            raise
        return connection

    def _set_durable(self, is_durable: bool) -> None:
        self._execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")

    def _begin(self, scope: str) -> None:
        self._execute("BEGIN IMMEDIATE")

    def _sign_on(self) -> None:
        # This runs in a transaction, so no other process takes the new file for a dead one's.
        if self.process:
            return
        for path in self._senders.glob("*"):
            self._is_running(path.name)  # which clears away the files of the dead
        process = secrets.token_hex(8)
        self._alive = fasteners.InterProcessLock(self._senders / process)
        self._alive.acquire()
        self.process = process

    def _is_running(self, process: str) -> bool:
        lock = fasteners.InterProcessLock(path := self._senders / process)
        if not lock.acquire(blocking=False):
            lock.lockfile.close()
            return True
        lock.release()
        path.unlink(missing_ok=True)
        return False

    def _close(self) -> None:
        if self._alive:
            self._alive.release()
            with suppress(OSError):
                (self._senders / self.process).unlink()
        self._alive = None
        super()._close()

    def after_fork(self) -> None:
        if self._alive:
            self._alive.lockfile.close()  # the lock is the parent's, and stays so
        self._lock, self._alive, self.process, self._unsaved = threading.Lock(), None, "", []


_files = weakref.WeakSet[FileJournal]()
_held_for_fork: list[FileJournal] = []
_forking = threading.Lock()


def _before_fork() -> None:
    """Closes each journal's connection, since one that crosses a fork can corrupt the file."""
    _forking.acquire()
    for journal in list(_files):
        journal._lock.acquire()
        _held_for_fork.append(journal)
        journal._disconnect()


def _after_fork(is_parent: bool) -> None:
    for journal in _held_for_fork if is_parent else ():  # a child gets new locks
        journal._lock.release()
    _held_for_fork.clear()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(is_parent=True),
        after_in_child=lambda: _after_fork(is_parent=False),
    )


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Turns on WAL mode, with retries, since SQLite does not wait here for other processes."""
    until = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > until:
                raise
            time.sleep(0.01)
