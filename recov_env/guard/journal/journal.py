"""The journal's entries, its table and its queries, in SQL that SQLite and PostgreSQL both take."""

import dataclasses
import functools
import hashlib
import json
import logging
import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, NamedTuple, Self

from recov_env.core.tools.matching import Fingerprint, as_text

_VERSION = 1  # of a record. It covers how `Digests` are made, too.

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS recov_salt (salt TEXT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS recov_writes (
        version INTEGER NOT NULL, id TEXT PRIMARY KEY, scope TEXT NOT NULL, call TEXT NOT NULL,
        shape TEXT NOT NULL, anchor TEXT NOT NULL, state TEXT NOT NULL, owner TEXT,
        began_at DOUBLE PRECISION NOT NULL, ended_at DOUBLE PRECISION, keyed_at DOUBLE PRECISION,
        expires_at DOUBLE PRECISION, probe TEXT, was_absent INTEGER,
        has_met_fault INTEGER NOT NULL, is_contested INTEGER NOT NULL,
        is_awaited INTEGER NOT NULL)""",
    "CREATE INDEX IF NOT EXISTS recov_by_call ON recov_writes (scope, shape, anchor)",
    """CREATE INDEX IF NOT EXISTS recov_by_probe
        ON recov_writes (scope, probe, is_contested, ended_at) WHERE probe IS NOT NULL""",
    """CREATE INDEX IF NOT EXISTS recov_by_expiry
        ON recov_writes (expires_at) WHERE expires_at IS NOT NULL""",
)

_log = logging.getLogger("recov_env.guard")


def digest(salt: bytes, text: str) -> str:
    data = text.encode(errors="surrogatepass")
    return hashlib.blake2b(data, key=salt, digest_size=12).hexdigest()


_shape = functools.lru_cache(maxsize=1024)(lambda *parts: json.dumps(parts))
_parsed = functools.lru_cache(maxsize=1024)(json.loads)


class Digests(NamedTuple):
    """A call, with a salted digest in the place of each value."""

    values: Mapping[str, str]
    identifying: Mapping[str, str]
    key: str | None
    literal: str  # of all its arguments, just as they were written
    check: str | None  # the same, of those that its check is given

    @classmethod
    def of(cls, salt: bytes, call: Fingerprint, literal: str, check: str | None) -> Self:
        values = {name: digest(salt, name + as_text(each)) for name, each in call.values.items()}
        identifying = {
            name: values[name] if each == call.values[name] else digest(salt, name + as_text(each))
            for name, each in call.identifying.items()
        }
        key, check = (None if each is None else digest(salt, each) for each in (call.key, check))
        return cls(values, identifying, key, digest(salt, literal), check)

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.values, self.identifying, self.key)

    @property
    def shape(self) -> str:
        """The arguments by which the call is indexed: those that identify it, or else all."""
        return _shape(bool(self.identifying), *sorted(self.identifying or self.values))

    def anchor(self, shape: str) -> str | None:
        """What a matching call of that shape is indexed by. None if this one lacks an argument."""
        is_identifying, *names = _parsed(shape)
        own = self.identifying if is_identifying else self.values
        return "".join(own[name] for name in names)[:240] if own.keys() >= set(names) else None

    def shared_with(self, shape: str) -> list[str]:
        """Digests that a matching call of that shape must have."""
        is_identifying, *names = _parsed(shape)
        anchors = [self.identifying[n] for n in names if is_identifying and n in self.identifying]
        return anchors or [self.values[name] for name in names if name in self.values]


class EntryState(StrEnum):
    UNSENT = auto()  # nothing of it can have landed
    IN_DOUBT = auto()  # as it is from just before it is sent
    LANDED = auto()  # it was left in doubt, and found later
    DELIVERED = auto()  # it went through after a fault, while another such call was waiting


@dataclass
class JournalEntry:
    """One write. Times are seconds since 1970."""

    id: str
    scope: str
    call: Digests
    state: EntryState
    began_at: float
    owner: str | None  # the call that is working on it. None once it is left behind.
    ended_at: float | None = None  # of the last send that may have landed. None during a send.
    keyed_at: float | None = None  # of the first such send, if all were under its key
    expires_at: float | None = None
    probe: str | None = None  # its check's arguments by value, to notice others that share them
    was_absent: bool | None = None  # whether its check found nothing beforehand, if it was asked
    has_met_fault: bool = False  # so a matching call is likely to be its resend
    is_contested: bool = False  # its check may find another write
    is_awaited: bool = False  # a matching call has waited for it


_FIELDS = [field.name for field in dataclasses.fields(JournalEntry)]
_SELECT = f"SELECT version, {', '.join(_FIELDS)} FROM recov_writes"
_INSERT = (
    f"INSERT INTO recov_writes (version, {', '.join(_FIELDS)}, shape, anchor)"
    f" VALUES ({', '.join('?' * (len(_FIELDS) + 3))})"
)


class JournalError(OSError):
    """The journal cannot be read or written."""


class Journal(ABC):
    """One connection, opened on first use. Every query needs a `transaction` around it."""

    skew = 0.0  # seconds by which the journal's clock is ahead of this host's
    _errors: tuple[type[Exception], ...]  # of its driver

    def __init__(self, name: str) -> None:
        # `name` says where it is, and holds no password.
        self.name = name
        self.salt = b""
        self.process = ""  # this one's name, while it holds the lock that shows it to be alive
        self._connection: Any = None
        self._lock = threading.Lock()
        self._unsaved: list[tuple[str, Callable[[], object]]] = []

    @abstractmethod
    def _connect(self) -> Any:
        """A connection that commits only when told to."""

    @abstractmethod
    def _begin(self, scope: str) -> None:
        """Starts a transaction, once no other in that scope is under way."""

    @abstractmethod
    def _sign_on(self) -> None:
        """Sets `process`, and takes its lock."""

    @abstractmethod
    def _is_running(self, process: str) -> bool: ...

    def _set_durable(self, is_durable: bool) -> None:  # noqa: B027
        """Says whether the next commits must reach the disk first. A server sees to that itself."""

    def _execute(self, statement: str, *values: object) -> Any:
        return self._connection.execute(statement, values)

    @contextmanager
    def transaction(self, scope: str, is_durable: bool = True) -> Iterator[None]:
        with self._lock:
            try:
                while self._unsaved:
                    self._start(self._unsaved[0][0], is_durable=False)
                    self._unsaved[0][1]()
                    self._execute("COMMIT")
                    del self._unsaved[0]
                self._start(scope, is_durable)
                yield
                self._execute("COMMIT")
            except BaseException as error:
                self._roll_back()
                if isinstance(error, (*self._errors, OSError)):
                    cause = str(error).partition("\n")[0]
                    raise JournalError(f"the journal {self.name} cannot be used: {cause}") from None
                raise

    def save(self, scope: str, change: Callable[[], object]) -> None:
        """Makes a change that is too late to refuse. If it cannot now, it does so when it can.

        A power cut may undo the change, which only leaves a write in doubt.
        """
        try:
            with self.transaction(scope, is_durable=False):
                change()
        except JournalError as error:
            _log.warning("%s", error)
            self._unsaved.append((scope, change))

    def _start(self, scope: str, is_durable: bool) -> None:
        if self._connection is None:
            self._connection = self._connect()
        self._set_durable(is_durable)
        if not (self.salt and self.process):
            self._set_up()
        self._begin(scope)

    def _set_up(self) -> None:
        self._begin("")
        for statement in () if self._has_tables() else _SCHEMA:
            self._execute(statement)
        if (row := self._execute("SELECT salt FROM recov_salt").fetchone()) is None:
            self._execute("INSERT INTO recov_salt VALUES (?)", *(row := [secrets.token_hex(16)]))
        self._sign_on()
        self._execute("COMMIT")
        self.salt = bytes.fromhex(row[0])

    def _has_tables(self) -> bool:
        return False

    def _roll_back(self) -> None:
        try:
            if self._connection is not None:
                self._connection.rollback()
        except self._errors:
            self._connection = None

    def close(self) -> None:
        """Closes the connection. A thread that is still sending then counts as dead."""
        if self._lock.acquire(timeout=1):
            try:
                self._close()
            finally:
                self._lock.release()

    __del__ = close

    def _close(self) -> None:
        self.process = ""
        self._disconnect()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def is_alive(self, owner: str) -> bool:
        process = owner.partition(".")[0]
        return process == self.process or self._is_running(process)

    def candidates(self, scope: str, call: Digests) -> list[JournalEntry]:
        """The entries that may match the call, and few others."""
        found: list[JournalEntry] = []
        for shape in self._shapes(scope):
            if (anchor := call.anchor(shape)) is not None:
                tests, values = " AND anchor = ?", [anchor]
            else:
                values = [f"%{each}%" for each in call.shared_with(shape)]
                tests = " AND call LIKE ?" * len(values)
            found += self._entries(f"scope = ? AND shape = ?{tests}", scope, shape, *values)
        return found

    def _shapes(self, scope: str) -> Iterator[str]:
        """Each shape in a scope. It steps through the index, as DISTINCT would read every row."""
        query, shape = "SELECT min(shape) FROM recov_writes WHERE scope = ? AND shape > ?", ""
        while shape := self._execute(query, scope, shape).fetchall()[0][0]:
            yield shape

    def get(self, id: str) -> JournalEntry | None:
        return next(self._entries("id = ?", id), None)

    def all(self) -> Iterator[JournalEntry]:
        return self._entries("1 = 1 ORDER BY began_at")

    def add(self, entry: JournalEntry) -> None:
        self._execute(_INSERT, _VERSION, *_columns(vars(entry)).values())

    def change(self, id: str, **fields: Any) -> None:
        columns = _columns(fields)
        changes = ", ".join(f"{name} = ?" for name in columns)
        self._execute(f"UPDATE recov_writes SET {changes} WHERE id = ?", *columns.values(), id)

    def remove(self, id: str) -> None:
        self._execute("DELETE FROM recov_writes WHERE id = ?", id)

    def keep_as_rival(self, id: str, ended_at: float, expires_at: float) -> None:
        """Keeps a done write, which holds no call back but which another's check may find."""
        times = {"ended_at": ended_at, "expires_at": expires_at}
        self.change(
            id, shape="", state=EntryState.DELIVERED, owner=None, is_contested=True, **times
        )

    def remove_expired(self, now: float) -> None:
        self._execute("DELETE FROM recov_writes WHERE expires_at < ?", now)

    def contest(self, entry: JournalEntry) -> None:
        """Marks the others whose check could find this entry's write."""
        self._execute(
            "UPDATE recov_writes SET is_contested = 1"
            " WHERE scope = ? AND probe = ? AND is_contested = 0 AND id <> ?",
            *(entry.scope, entry.probe, entry.id),
        )

    def has_rival(self, entry: JournalEntry, since: float) -> bool:
        """Whether its check could find another write, under way or sent after that time."""
        query = (
            "SELECT 1 FROM recov_writes WHERE scope = ? AND probe = ? AND is_contested IN (0, 1)"
            " AND {} AND id <> ? LIMIT 1"
        )
        tests: dict[str, list[float]] = {
            "ended_at IS NULL AND expires_at IS NULL": [],
            "ended_at > ?": [since],
        }
        return any(
            self._execute(query.format(test), entry.scope, entry.probe, *time, entry.id).fetchall()
            for test, time in tests.items()
        )

    def _entries(self, condition: str, *values: object) -> Iterator[JournalEntry]:
        return map(self._entry, self._execute(f"{_SELECT} WHERE {condition}", *values))

    def _entry(self, row: Sequence[Any]) -> JournalEntry:
        if row[0] != _VERSION:
            raise OSError(f"it has a record of version {row[0]}, so upgrade recov-env")
        fields = dict(zip(_FIELDS, row[1:], strict=True))
        for name in ("was_absent", "has_met_fault", "is_contested", "is_awaited"):
            fields[name] = None if fields[name] is None else bool(fields[name])
        fields |= {
            "call": Digests(**json.loads(fields["call"])),
            "state": EntryState(fields["state"]),
        }
        return JournalEntry(**fields)


def _columns(fields: dict[str, Any]) -> dict[str, Any]:
    columns = {name: int(each) if isinstance(each, bool) else each for name, each in fields.items()}
    if "state" in fields:
        columns["state"] = fields["state"].value
    if call := fields.get("call"):
        shape = call.shape
        columns |= {
            "call": json.dumps(call._asdict()),
            "shape": shape,
            "anchor": call.anchor(shape),
        }
    return columns
