"""A person's view of the journal: listing its doubts, and settling them."""

import time
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

from recov_env._util.errors import brief
from recov_env.guard.doubts import LANDED_SECONDS, noticing_death
from recov_env.guard.journal.entry import Entry, State
from recov_env.guard.journal.journal import Journal
from recov_env.guard.journal.locating import MEMORY, journal_at, location_of


def existing_journal(given: str | None) -> Journal | None:
    """None if the guard's own has not been made yet."""
    location = location_of(given)
    if location == MEMORY:
        raise ValueError("a journal in memory can be read only by its own guard")
    if Path(location).is_absolute() and not Path(location).exists():
        if given:
            raise ValueError(f"there is no journal at {location}")
        return None
    return journal_at(location)


def listed(journal: Journal) -> list[dict[str, str]]:
    """The oldest first. Nothing is changed."""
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


def _holds_calls_back(entry: Entry, now: float) -> bool:
    is_remembered = entry.state is State.LANDED and (entry.expires_at or 0) > now
    return entry.state is State.IN_DOUBT or is_remembered


def settle(journal: Journal, landed: Collection[str], not_landed: Collection[str]) -> None:
    """If any id is unknown, none is settled."""
    for id in set(landed) & set(not_landed):
        raise ValueError(f"the doubt {brief(id)} cannot have both landed and not")
    with journal.transaction(""):
        scopes = {id: _left_behind(journal, id).scope for id in (*landed, *not_landed)}
    for id, scope in scopes.items():
        with journal.transaction(scope):
            now = time.time() + journal.skew
            noticing_death(journal, _left_behind(journal, id), now)
            if id in landed:
                journal.change(id, state=State.LANDED, expires_at=now + LANDED_SECONDS)
            else:
                journal.remove(id)


def _left_behind(journal: Journal, id: str) -> Entry:
    if (entry := journal.get(id)) is None:
        raise ValueError(f"the journal {journal.name} has no doubt {brief(id)}")
    if entry.owner and journal.is_alive(entry.owner):
        raise ValueError(f"the write {id} is still under way, so it cannot be settled yet")
    return entry
