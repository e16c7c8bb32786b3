"""Writes in doubt: what holds a call back, what is remembered of it, and how a person settles it.

A write is entered before it is sent. It stays in doubt however its call ends, until something
proves what became of it.
"""

import time
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from recov_env._util.errors import brief
from recov_env.core.tools.matching import Fingerprint, Likeness
from recov_env.guard.journal.journal import (
    Digests,
    EntryState,
    Journal,
    JournalEntry,
    JournalError,
    digest,
)
from recov_env.guard.journal.locating import MEMORY, journal_at, location_of

HOUR, DAY = 3600, 86_400
NEAR_SECONDS = HOUR  # for which a doubt holds back the calls that are only near it
KEY_SECONDS = DAY  # for which a server is trusted to remember a key
_LANDED_SECONDS = DAY  # for which a write that was found late is remembered


class Doubts(NamedTuple):
    """One tool's part of a journal."""

    journal: Journal
    scope: str
    settles_within: float
    wall_time: Callable[[], float]

    def now(self) -> float:
        return self.wall_time() + self.journal.skew


class Described(NamedTuple):
    """A call, in the forms that the journal keeps digests of."""

    fingerprint: Fingerprint
    literal: str
    check: str | None = None  # its check's arguments, just as they are written
    probe: str | None = None  # the same by value, unless the check can find no other write
    has_same: bool = False  # the user has said which arguments decide


class Hold(Enum):
    """What an entry means for a call that matches it."""

    BUSY = auto()  # a matching call is under way
    NEAR = auto()  # one that may be this write is in doubt
    SAME = auto()  # this write is in doubt, and no check can tell
    LANDED = auto()
    LANDED_UNDER_KEY = auto()  # it may be sent for its result, but only under that key
    VACANT = auto()  # it may be sent, in the place of one that others are waiting for


_PASSABLE = Hold.LANDED_UNDER_KEY, Hold.VACANT


class Held(NamedTuple):
    """Why a call is held back, and by which entry."""

    why: Hold
    by: JournalEntry


def _vacate(journal: Journal, stored: JournalEntry, now: float) -> None:
    """Clears the entry of a write that never landed, but keeps its place for waiting resends."""
    if stored.is_awaited and stored.has_met_fault:
        journal.remove_expired(now)
        vacant = {"state": EntryState.UNSENT, "ended_at": None, "has_met_fault": True}
        journal.change(stored.id, **vacant, owner=None, expires_at=now + HOUR)
    else:
        journal.remove(stored.id)


def noticing_death(journal: Journal, entry: JournalEntry, now: float) -> JournalEntry | None:
    """The entry, left behind if its sender has died. None if nothing is left of it."""
    if entry.owner is None or journal.is_alive(entry.owner):
        return entry
    if entry.state is EntryState.UNSENT:
        _vacate(journal, entry, now)
        return journal.get(entry.id)
    entry.owner, entry.ended_at = None, entry.ended_at or now
    journal.change(entry.id, owner=None, ended_at=entry.ended_at)
    return entry


class Claim:
    """One write's hold on its entry in the journal.

    Its methods may block. `release` must be called in the end, however the call went.
    """

    def __init__(self, doubts: Doubts, id: str) -> None:
        self._entry: JournalEntry | None = None
        self.is_taken_over = False  # an earlier call had left it in doubt
        self.is_marked = False  # the journal already says that it is being sent
        self.is_sending = False  # it really is
        self.has_met_fault = False
        self._doubts, self._journal, self._id = doubts, doubts.journal, id
        self._described: Described
        self._call: Digests
        self._awaited: set[str] = set()
        self._ending: EntryState | None = None

    @property
    def entry(self) -> JournalEntry:
        """The journal's entry as this call knows it, once the claim is made."""
        assert self._entry
        return self._entry

    @property
    def is_in_doubt(self) -> bool:
        """Whether a send that has ended may have landed."""
        return self._entry is not None and self.entry.ended_at is not None

    @property
    def is_protected_by_key(self) -> bool:
        """Whether it is safe to send on the tool itself, whatever became of the earlier sends."""
        if self._call.key is None:
            return False
        return not self.is_in_doubt or self._shares_key(self.entry)

    @property
    def seconds_to_settle(self) -> float:
        ended_at = self.entry.ended_at or 0
        return max(0.0, ended_at + self._doubts.settles_within - self._doubts.now())

    def is_exactly(self, entry: JournalEntry) -> bool:
        return entry.call.literal == self._call.literal

    def make(self, call: Described, sends_at_once: bool, was_absent: bool | None) -> Held | None:
        """Enters the call, or takes over its doubt, unless something holds it back."""
        journal, doubts, self._described = self._journal, self._doubts, call
        with journal.transaction(doubts.scope):
            self._call = Digests.of(journal.salt, call.fingerprint, call.literal, call.check)
            candidates = journal.candidates(doubts.scope, self._call)
            holds = list(filter(None, map(self._hold_by, candidates)))
            passed = {held.why: held.by for held in holds if held.why in _PASSABLE}
            if not (holds := [held for held in holds if held.why not in _PASSABLE]):
                self._enter(sends_at_once, was_absent, passed)
                return None
            for entry in (held.by for held in holds if held.why is Hold.BUSY):
                self._awaited.add(entry.id)
                journal.change(entry.id, is_awaited=True)
            if [held.why for held in holds] == [Hold.SAME] and self._can_settle(holds[0].by):
                self._take_over(holds[0].by)
                return None
            return min(
                holds, key=lambda held: (held.why is Hold.BUSY, not self.is_exactly(held.by))
            )

    def _hold_by(self, found: JournalEntry) -> Held | None:
        likeness, now = self._likeness(found), self._doubts.now()
        entry = noticing_death(self._journal, found, now) if likeness else None
        if entry is None or (entry.expires_at or now) < now:
            return None
        if entry.owner is not None:
            return Held(Hold.BUSY, entry)
        if entry.state is EntryState.UNSENT:
            return Held(Hold.VACANT, entry)
        if entry.state is EntryState.DELIVERED and entry.id not in self._awaited:
            return None
        if entry.state is not EntryState.IN_DOUBT:
            is_safe = self.is_exactly(entry) and self._shares_key(entry)
            return Held(Hold.LANDED_UNDER_KEY if is_safe else Hold.LANDED, entry)
        if likeness is Likeness.SAME and entry.call.key in (None, self._call.key):
            return Held(Hold.SAME, entry)
        lasts = max(NEAR_SECONDS, self._doubts.settles_within)
        return Held(Hold.NEAR, entry) if now < (entry.ended_at or now) + lasts else None

    def _likeness(self, entry: JournalEntry) -> Likeness:
        """How alike this call and an entry's are. The entry may predate the tool's `same`."""
        own, other = self._call.fingerprint, entry.call.fingerprint
        if self._described.has_same:
            other = other._replace(identifying=other.values)
        return Likeness.SAME if self.is_exactly(entry) else own.likeness(other)

    def _shares_key(self, entry: JournalEntry) -> bool:
        is_recent = entry.keyed_at is not None and self._doubts.now() < entry.keyed_at + KEY_SECONDS
        return is_recent and entry.call.key == self._call.key

    def _can_settle(self, entry: JournalEntry) -> bool:
        """Whether this call's key or check can settle the entry. Other spellings could miss it."""
        asks_the_same = self._call.check is not None and self._call.check == entry.call.check
        is_resend = self._shares_key(entry) and self.is_exactly(entry)
        return is_resend or (asks_the_same and entry.was_absent is not False)

    def _enter(
        self, sends_at_once: bool, was_absent: bool | None, passed: dict[Hold, JournalEntry]
    ) -> None:
        journal, scope, now = self._journal, self._doubts.scope, self._doubts.now()
        entry = JournalEntry(self._id, scope, self._call, EntryState.UNSENT, now, self._owner)
        if landed := passed.get(Hold.LANDED_UNDER_KEY):
            entry.ended_at, entry.keyed_at, was_absent = now, landed.keyed_at, False
            entry.state, self.has_met_fault = EntryState.IN_DOUBT, True
        if vacant := passed.get(Hold.VACANT):
            journal.remove(vacant.id)
            entry.id, entry.is_awaited, self.has_met_fault = vacant.id, True, True
        entry.was_absent, entry.has_met_fault = was_absent, self.has_met_fault
        if self._described.probe is not None:
            entry.probe = digest(journal.salt, self._described.probe)
            entry.is_contested = journal.has_rival(entry, now - self._doubts.settles_within)
        self._entry = entry
        if sends_at_once:
            self._mark_sending(entry, on_fallback=False)
        journal.add(entry)

    def _take_over(self, entry: JournalEntry) -> None:
        self._entry, self.is_taken_over, self.has_met_fault = entry, True, True
        entry.owner = self._owner
        self._journal.change(entry.id, owner=entry.owner, has_met_fault=True)

    @property
    def _owner(self) -> str:
        return f"{self._journal.process}.{self._id}"

    def before_send(self, on_fallback: bool) -> None:
        """Marks the entry as being sent, or raises JournalError if the write must not be."""
        entry = self.entry
        with self._journal.transaction(entry.scope):
            if not self._is_still_held(entry):
                raise JournalError("its entry has been settled or taken by another")
            self._mark_sending(entry, on_fallback)
            self._store(entry, owner=self._owner, ended_at=None)
        entry.owner = self._owner

    def _mark_sending(self, entry: JournalEntry, on_fallback: bool) -> None:
        is_keyed = self._call.key is not None and not on_fallback
        if not (is_keyed and self.is_in_doubt):
            entry.keyed_at = self._doubts.now() if is_keyed else None
        if entry.probe:
            self._journal.contest(entry)
        entry.state, entry.call, self.is_marked = EntryState.IN_DOUBT, self._call, True

    def _is_still_held(self, entry: JournalEntry) -> bool:
        """Whether the entry is still this call's. A lost connection makes a process look dead."""
        stored = self._journal.get(entry.id)
        return stored is not None and stored.owner == entry.owner

    def after_failure(self, may_have_landed: bool) -> None:
        """Records a failed send. A refusal clears only its own attempt."""
        entry = self.entry
        self.is_marked, self.is_sending, self.has_met_fault = False, False, True
        entry.ended_at = self._doubts.now() if may_have_landed else entry.ended_at
        entry.state = EntryState.IN_DOUBT if self.is_in_doubt else EntryState.UNSENT
        self._journal.save(
            entry.scope, lambda: self._store(entry) if self._is_still_held(entry) else None
        )

    def did_not_land(self) -> None:
        entry = self.entry
        entry.state, entry.ended_at, entry.was_absent = EntryState.UNSENT, None, True

    def is_contested(self, entry: JournalEntry) -> bool:
        """Whether a rival has marked the entry, as it does before sending. Ask after the check."""
        with self._journal.transaction(entry.scope):
            stored = self._journal.get(entry.id)
        return stored is None or stored.is_contested

    def landed(self, was_found: bool) -> None:
        """Notes that the write has landed, as its check found or else as its reply said."""
        self._ending = (
            EntryState.LANDED if was_found and self.is_taken_over else EntryState.DELIVERED
        )

    def landed_later(self, entry: JournalEntry) -> None:
        """Clears the doubt that this call left, now that its write is known to have landed."""
        self._journal.save(entry.scope, lambda: self._forget(entry, self._doubts.now()))

    def release(self) -> None:
        entry, self._entry = self._entry, None
        if entry:
            now = self._doubts.now()
            self._journal.save(entry.scope, lambda: self._leave(entry, now))

    def _leave(self, entry: JournalEntry, now: float) -> None:
        journal, ending = self._journal, self._ending
        if ending and not self.has_met_fault:
            self._forget(entry, now)
        elif (stored := journal.get(entry.id)) is None:
            return
        elif ending is EntryState.LANDED or (ending and stored.is_awaited):
            journal.remove_expired(now)
            times = {"ended_at": now, "expires_at": now + _LANDED_SECONDS}
            self._store(entry, state=ending, owner=None, **times)
        elif ending:
            self._forget(entry, now)
        elif stored.owner != entry.owner:
            if self.is_sending and stored.ended_at:  # it was taken for dead too early
                journal.change(entry.id, ended_at=now)
        elif entry.ended_at is None and not self.is_sending:
            stored.has_met_fault = self.has_met_fault
            _vacate(journal, stored, now)
        else:
            self._store(entry, owner=None, ended_at=now if self.is_sending else entry.ended_at)

    def _forget(self, entry: JournalEntry, now: float) -> None:
        """Removes a done write's entry, or keeps it while a later write's check could be misled."""
        if entry.probe is None or entry.was_absent is False:
            self._journal.remove(entry.id)
        else:
            self._journal.remove_expired(now)
            self._journal.keep_as_rival(entry.id, now, now + self._doubts.settles_within)

    def _store(self, entry: JournalEntry, **changes: object) -> None:
        """The fields that are the owner's to keep."""
        entry.has_met_fault = self.has_met_fault
        own = "call", "state", "ended_at", "keyed_at", "was_absent", "has_met_fault"
        self._journal.change(entry.id, **{name: getattr(entry, name) for name in own} | changes)


def existing_journal(given: str | None) -> Journal | None:
    """The journal given, or else the default one. None if the default has not been made yet."""
    location = location_of(given)
    if location == MEMORY:
        raise ValueError("a journal in memory can be read only by its own guard")
    if Path(location).is_absolute() and not Path(location).exists():
        if given:
            raise ValueError(f"there is no journal at {location}")
        return None
    return journal_at(location)


def listed(journal: Journal) -> list[dict[str, str]]:
    """The writes that are under way or hold calls back, the oldest first. Nothing is changed."""
    with journal.transaction(""):
        entries = list(journal.all())
        running = {each.owner for each in entries if each.owner and journal.is_alive(each.owner)}
    now = time.time() + journal.skew
    return [
        {
            "id": entry.id,
            "tool": entry.scope,
            "state": "under way" if entry.owner in running else entry.state.replace("_", " "),
            "began": datetime.fromtimestamp(entry.began_at, UTC).strftime("%Y-%m-%d %H:%M:%S"),
        }
        for entry in entries
        if entry.owner in running or _holds_calls_back(entry, now)
    ]


def _holds_calls_back(entry: JournalEntry, now: float) -> bool:
    is_remembered = entry.state is EntryState.LANDED and (entry.expires_at or 0) > now
    return entry.state is EntryState.IN_DOUBT or is_remembered


def settle(journal: Journal, landed: Collection[str], not_landed: Collection[str]) -> None:
    """Records which doubts have landed and which have not. An unknown id stops them all."""
    for id in set(landed) & set(not_landed):
        raise ValueError(f"the doubt {brief(id)} cannot have both landed and not")
    with journal.transaction(""):
        scopes = {id: _left_behind(journal, id).scope for id in (*landed, *not_landed)}
    for id, scope in scopes.items():
        with journal.transaction(scope):
            now = time.time() + journal.skew
            noticing_death(journal, _left_behind(journal, id), now)
            if id in landed:
                journal.change(id, state=EntryState.LANDED, expires_at=now + _LANDED_SECONDS)
            else:
                journal.remove(id)


def _left_behind(journal: Journal, id: str) -> JournalEntry:
    if (entry := journal.get(id)) is None:
        raise ValueError(f"the journal {journal.name} has no doubt {brief(id)}")
    if entry.owner and journal.is_alive(entry.owner):
        raise ValueError(f"the write {id} is still under way, so it cannot be settled yet")
    return entry
