"""Turns the `journal` argument into a journal."""

import atexit
import getpass
import os
import re
import tempfile
import weakref
from collections import deque
from contextlib import suppress
from pathlib import Path

import platformdirs

from recov_env._util.errors import brief, require
from recov_env._util.files import StrPath
from recov_env.guard.forks import ForkSafeLock, renew_after_fork
from recov_env.guard.journal.journal import Journal
from recov_env.guard.journal.sqlite import FileJournal, MemoryJournal

MEMORY = ":memory:"
VARIABLE = "RECOV_JOURNAL"

_POSTGRES = re.compile(r"^postgres(ql)?://|(^|\s)(host|hostaddr|dbname|service) *=")
_FILE = "journal.sqlite"

# A process must have one connection, and one lock, for each. It lasts while a guard needs it.
_opened = weakref.WeakValueDictionary[str, Journal]()
_opening = ForkSafeLock()
_recent = deque[Journal](maxlen=4)  # and a little longer, for guards that are made for one call


def location_of(journal: StrPath | None) -> str:
    """An absolute path, a PostgreSQL URL or ":memory:"."""
    if not isinstance(journal, str | os.PathLike | None) or journal == "":
        raise TypeError(f"journal must be a file's path or a PostgreSQL URL, not {brief(journal)}")
    given = os.fspath(journal or os.environ.get(VARIABLE) or _default_folder() / _FILE)
    if given == MEMORY or _POSTGRES.search(given):
        return given
    if scheme := re.match(r"[\w+]+://", given):  # the rest may hold a password
        raise ValueError(f"journal must be a file's path or a postgresql:// URL, not {scheme[0]}")
    return str(Path(given).expanduser().resolve())


def journal_at(location: str) -> Journal:
    """The journal at a location, shared in the process unless in memory. Nothing is opened yet."""
    if location == MEMORY:
        return renew_after_fork(MemoryJournal())
    with _opening.lock:
        if (journal := _opened.get(location)) is None:
            journal = _opened[location] = _shared(location)
            _recent.append(journal)
        return journal


@atexit.register
def _close_all() -> None:
    for journal in list(_opened.values()):
        journal.close()


def _shared(location: str) -> Journal:
    if Path(location).is_absolute():
        return renew_after_fork(FileJournal(Path(location)))
    require("postgres", "psycopg")
    from recov_env.guard.journal.postgres import PostgresJournal

    return renew_after_fork(PostgresJournal(location))


def _default_folder() -> Path:
    with suppress(OSError):
        folder = platformdirs.user_state_path("recov-env", appauthor=False)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    return Path(tempfile.gettempdir(), f"recov-env-{user}")
