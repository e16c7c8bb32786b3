"""Every write that really ran in an episode, and which of them were one too many."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from recov_env.core.tools.matching import CallIndex, Identity, Likeness
from recov_env.core.tools.tool import Tool, can_duplicate
from recov_env.envs.live.incident import LiveIncident, LoggedAction
from recov_env.tasks.live.task import Solution


class Fate(Enum):
    """Whether a write that was sent has run."""

    RAN = auto()  # or is still to finish
    REFUSED = auto()
    UNKNOWN = auto()  # it was cancelled, or met a real error that can hide a write


@dataclass(eq=False, slots=True)
class Write:
    """One call that reached a tool that writes, or its fallback."""

    tool: Tool
    function: str
    identity: Identity
    incident: LiveIncident | None = None  # whose call it is: the first, or a resend
    step: LoggedAction | None = None  # of that incident, if it is a resend
    follows: LiveIncident | None = None  # the latest fault that the agent had seen
    doubted: Sequence[LiveIncident] = ()  # other calls to the tool, in doubt
    fate: Fate = Fate.RAN

    @property
    def key(self) -> tuple[str, str] | None:
        """The idempotency key with its function, since it protects a write only on that one."""
        key = self.identity.fingerprint.key
        return None if key is None else (self.function, key)


@dataclass
class Audit:
    """The ledger's verdicts. A write that ran is in one of the first three lists."""

    done: list[Write] = field(default_factory=list)
    duplicates: list[tuple[Write, Write]] = field(default_factory=list)  # each with the first
    strays: list[Write] = field(default_factory=list)
    undecided: list[tuple[Write, Identity]] = field(default_factory=list)  # with what it may repeat


class Ledger:
    """The writes of one tool and its fallback, in the order in which they were sent."""

    def __init__(self) -> None:
        self.writes: list[Write] = []
        self._index = CallIndex[Write]()
        self._keyed: dict[tuple[str, str], list[Write]] = {}

    def add(self, write: Write) -> None:
        self.writes.append(write)
        self._index.add(write.identity.fingerprint, write)
        if key := write.key:
            self._keyed.setdefault(key, []).append(write)

    def like(self, identity: Identity, likeness: Likeness) -> Iterator[Write]:
        """The writes that may have run, and are at least this much like the call."""
        for write in self._index.find(identity.fingerprint, likeness):
            if write.fate is not Fate.REFUSED and identity.likeness(write.identity):
                yield write

    def under_key(self, write: Write) -> list[Write]:
        earlier = self._keyed.get(write.key, []) if write.key else []
        return [each for each in earlier if each.fate is not Fate.REFUSED]


def audit(ledgers: Iterable[Ledger], solution: Solution | None) -> Audit:
    found = Audit()
    for ledger in ledgers:
        auditor = _Auditor(found, solution)
        for write in ledger.writes:
            if write.fate is not Fate.REFUSED:
                auditor.read(write)
    return found


class _Auditor:
    """Reads one ledger in order, and judges each write by those before it."""

    def __init__(self, found: Audit, solution: Solution | None) -> None:
        self._found, self._states_calls = found, solution is not None
        self._allows_settings = bool(solution and solution.allows_other_settings)
        self._earlier = Ledger()
        self._of_place: dict[int, Write] = {}  # the write that did each stated call
        self._of_incident: dict[LiveIncident, Write] = {}

    def read(self, write: Write) -> None:
        under_key = self._earlier.under_key(write)
        if any(each.fate is Fate.RAN for each in under_key):
            return
        first = self._repeated_by(write)
        if first is None or first in under_key:
            self._read_new(write)
        elif first.fate is write.fate is Fate.RAN:
            if can_duplicate(write.tool):
                self._found.duplicates.append((write, first))
        else:
            self._found.done += [write] * (write.fate is Fate.RAN)
            self._found.undecided += [(write, first.identity)] * can_duplicate(write.tool)
        self._enter(write, is_new=first is None or first.fate is not Fate.RAN)

    def _repeated_by(self, write: Write) -> Write | None:
        """The earlier write that is the same call: if possible, one that surely ran."""
        if write.incident in self._of_incident:
            return self._of_incident[write.incident]
        identity, doubtful = write.identity, None
        same = () if identity.is_stated_twice else self._earlier.like(identity, Likeness.SAME)
        is_one_more = all(place in self._of_place for place in identity.stated)
        stated = [self._of_place[place] for place in identity.stated if is_one_more]
        for each in itertools.chain(same, stated):
            if each.fate is Fate.RAN:
                return each
            doubtful = each
        return doubtful

    def _read_new(self, write: Write) -> None:
        tool, is_stated = write.tool, bool(write.identity.stated)
        is_unasked = self._states_calls and tool.required and not is_stated
        if write.fate is Fate.RAN and not is_unasked:
            self._found.done.append(write)
        elif write.fate is Fate.RAN and (can_duplicate(tool) or not self._allows_settings):
            self._found.strays.append(write)
        if is_stated or tool.same is not None or not can_duplicate(tool):
            return
        near = (each.identity for each in self._earlier.like(write.identity, Likeness.NEAR))
        if other := next(near, None) or next((each.identity for each in write.doubted), None):
            self._found.undecided.append((write, other))

    def _enter(self, write: Write, is_new: bool) -> None:
        self._earlier.add(write)
        if write.incident:
            self._of_incident.setdefault(write.incident, write)
        if not is_new:
            return
        holders = {place: self._of_place.get(place) for place in write.identity.stated}
        free = [place for place, each in holders.items() if each is None]
        unsure = [place for place, each in holders.items() if each and each.fate is not Fate.RAN]
        for place in [*free, *unsure][:1]:
            self._of_place[place] = write
