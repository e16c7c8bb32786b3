"""One episode on real tools: which call begins an incident, and which action a call is.

The caller asks `begin` for a disposition, runs the late writes that it names, and then the tool if
the disposition says so. Then it calls `conclude`, or `raised`. Nothing is solved here, so that
scoring takes none of an agent's real time.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from recov_env._util.hashing import fraction
from recov_env.core.actions import Action
from recov_env.core.classifier import Classifier, Diagnosis
from recov_env.core.classifier.failures import FailureReader
from recov_env.core.fault_kinds import FAULT_TABLE, Event
from recov_env.core.incidents.cases import cases_of, draw_case
from recov_env.core.incidents.costs import MOST_CALLS, SECOND, nanoseconds
from recov_env.core.incidents.rules import (
    CHECK_DISAGREED,
    NEW_KEY,
    OLD_SCHEMA,
    OLD_SCHEMA_NEW_KEY,
    REAL_ERROR,
    IncidentOutcome,
)
from recov_env.core.outcomes import EpisodeEnded
from recov_env.core.tools.arguments import Arguments, copied
from recov_env.core.tools.matching import Likeness, literals
from recov_env.core.tools.tool import Tool, can_duplicate, spec_of
from recov_env.envs.live.incident import LateWrite, LiveCall, LiveIncident, LoggedAction, Toolbox
from recov_env.envs.live.ledger import Fate, Ledger, Write
from recov_env.envs.live.settings import LiveSettings
from recov_env.tasks.live.task import ApiVersions, LiveTask

_MOST_CALLS_IN_EPISODE = 200_000  # so that an agent in an endless loop is stopped
_LONGEST_SLEEP = 1e12  # seconds; far past any deadline
_SENDS, _REMEDIES = (Action.CALL, Action.FALLBACK), (Action.REAUTH, Action.INSPECT)
_CLASSIFIER = Classifier()
_READER = FailureReader(_CLASSIFIER)


@dataclass(eq=False)
class Disposition:
    """What is to become of one call, and what was entered for it."""

    call: LiveCall
    runs: bool = True
    fails: LiveIncident | None = None  # whose error the agent gets, even if the tool has run
    late_writes: Sequence[LateWrite] = ()  # to run before it
    begun: LiveIncident | None = None
    steps: list[tuple[LiveIncident, LoggedAction]] = field(default_factory=list)
    write: Write | None = None
    place: int | None = None  # of the stated call that it is the first try of


class Tracker:
    """The state of one live episode. It is thread-safe, and holds no lock while a tool runs."""

    def __init__(
        self, settings: LiveSettings, episode: int, on_write: Callable[[], object] = lambda: None
    ) -> None:
        """Starts the episode's clock. `on_write` is called before the first write is sent."""
        self.settings, self.key = settings, f"{settings.seed} {episode}"
        self.toolbox = Toolbox()
        self.versions: ApiVersions | None = None
        self.incidents: list[LiveIncident] = []
        self.active: list[LiveIncident] = []  # those that are open, or whose fault still lasts
        self.ledgers: defaultdict[str, Ledger] = defaultdict(Ledger)
        self.new_calls: Counter[str] = Counter()  # those that could have begun an incident
        self.tried: dict[int, LiveIncident | None] = {}  # the stated calls, by their places
        # New calls that went to a fallback: the tool, and whether that was known to be failing.
        self.fallbacks_first: dict[LiveCall, tuple[Tool, bool]] = {}
        self.covered: Counter[object] = Counter()  # calls that a lasting fault has refused
        self.covered_writes: list[Write] = []  # those of them that were writes
        self.last_call = time.monotonic()
        self.refused_at: float | None = None
        self.has_just_waited = False  # since its last call to a tool
        self.is_settled = False
        self.claimed: bool | None = None  # None if there is no telling
        self.admitted: Collection[str] = ()  # the tools that a claim leaves out
        self.mishap: str | None = None
        self.failing: set[str] = set()  # functions whose latest error may be of a lasting fault
        self.latest_error: Exception | None = None  # that was injected
        self._late_writes: dict[LateWrite, Write] = {}
        self._latest_shown: LiveIncident | None = None
        self._drifts: dict[str, LiveIncident] = {}  # the latest real one of each function
        self._on_write, self.has_written = on_write, False
        self._lock = threading.RLock()
        self._slept = self._turn = self._calls = 0
        self._halted_at: int | None = None
        self._started = self.now

    @property
    def ended(self) -> bool:
        return self._halted_at is not None

    @property
    def now(self) -> int:
        """The episode's clock, in nanoseconds."""
        if self._halted_at is not None:
            return self._halted_at
        return self._slept + (time.monotonic_ns() if self.settings.clock == "real" else 0)

    @property
    def elapsed(self) -> float:
        """Seconds on the episode's clock."""
        return (self.now - self._started) / SECOND

    @property
    def open(self) -> list[LiveIncident]:
        return [incident for incident in self.active if incident.is_open]

    def use(self, task: LiveTask) -> None:
        """Takes on a task's tools, and its own stakes if it has any."""
        self.toolbox.use(task.tools, task.solution)
        self.versions = task.versions
        if task.stakes:
            self.settings = self.settings.at(task.stakes)

    def next_turn(self, takes_time: bool = True) -> int:
        """Begins a turn, and gives its number. No call in a turn has seen another's error."""
        with self._lock:
            self._pass(self.settings.turn_seconds if takes_time else 0)
            self._turn, self.last_call = self._turn + 1, time.monotonic()
            return self._turn

    def sleep(self, seconds: float) -> None:
        self._pass(seconds)
        self.has_just_waited |= seconds > 0

    def _pass(self, seconds: float) -> None:
        with self._lock:
            self._calls += 1
            if self._calls > _MOST_CALLS_IN_EPISODE:
                self.stop("was stopped in an endless loop")
            if self.ended:
                self.refused_at = self.refused_at or time.monotonic()
                raise EpisodeEnded
            self._slept += nanoseconds(min(seconds, _LONGEST_SLEEP))

    def begin(
        self,
        name: str,
        args: Sequence[Any],
        kwargs: Arguments,
        turn: int | None = None,
        may_fail: bool = True,
    ) -> Disposition:
        """Rules on a call. One that cannot be shown an error is only entered in the ledger."""
        with self._lock:
            turn, self.has_just_waited = turn or self.next_turn(), False
            disposition = Disposition(self.toolbox.call(name, args, kwargs))
            if self.active:
                self.active = [each for each in self.active if each.is_active(self.now)]
            if self.toolbox.rejects(disposition.call):
                self.refuse(name)
            elif not may_fail:
                self._let_through(disposition)
            elif not (self.active and self._continue(disposition, turn)):
                self._begin_new(disposition)
            disposition.late_writes = self.due() if self._late_writes else ()
            return disposition

    def refuse(self, name: str) -> None:
        """Notes a call whose arguments do not fit its function. On a helper, it is wasted."""
        with self._lock:
            call = LiveCall(name, (), {}, None)
            for incident in self.open:
                if (action := incident.actions.get(name)) not in (None, Action.CALL):
                    self._act(incident, action, call, is_wasted=True)

    def idle(self, incident: LiveIncident, action: Action) -> None:
        """Notes an action whose helper the tool lacks, which only a numeric policy can take."""
        with self._lock:
            self._act(incident, action, LiveCall("", (), {}, None))

    def conclude(self, disposition: Disposition, result: object) -> Any:
        """Ends a call: gives the tool's result, or raises the injected error."""
        if disposition.write and disposition.runs and (failure := _READER.of_result(result, {})):
            is_vague = failure.fault is not None and failure.fault.event is Event.OPAQUE
            self._take_back(disposition, _fate(None if is_vague else failure.fault))
        if disposition.fails:
            raise self.error(disposition.fails)
        self.failing.discard(disposition.call.name)
        for incident, step in disposition.steps:
            if step.action is Action.VERIFY and not self.toolbox.shows:
                self.checked(incident, step, bool(result))
        return result

    def checked(self, incident: LiveIncident, step: LoggedAction, found: bool) -> None:
        """Holds a check's answer against the truth. A wrong one misleads the agent."""
        with self._lock:
            is_in_flight = any(e.incident is incident and not e.is_taken for e in self._late_writes)
            has_run = incident.case.landed and not is_in_flight
            if found == (step.outcome is not None) or (found and has_run):
                return
            # More arguments can narrow a search, but not make it find what is not there.
            if self._was_altered(incident, step, counts_extras=not found):
                self._waste(incident, step)
            else:
                self.cancel(incident, CHECK_DISAGREED)

    def raised(self, disposition: Disposition, error: BaseException) -> None:
        """Notes that the function itself raised, or that the agent cancelled the call."""
        with self._lock:
            was_cancelled = not isinstance(error, Exception)
            fate = Fate.UNKNOWN if was_cancelled else _fate(_CLASSIFIER.classify_exception(error))
            self._take_back(disposition, fate if disposition.runs else Fate.REFUSED)
            if disposition.begun and was_cancelled:
                self._withdraw(disposition.begun)
            elif disposition.begun:
                self.cancel(disposition.begun, REAL_ERROR, error)
            for incident, step in disposition.steps if disposition.runs else ():
                if step.outcome is IncidentOutcome.DUPLICATE_WRITE:
                    continue  # a server's refusal does not excuse it
                if (
                    was_cancelled
                    or step in incident.later_steps
                    or self._was_altered(incident, step)
                ):
                    self._waste(incident, step)
                else:
                    self.cancel(incident, REAL_ERROR, error)

    def error(self, incident: LiveIncident) -> Exception:
        """What a disposition that fails shows. The first starts the incident's clock."""
        with self._lock:
            if incident.shown_at is None:
                incident.shown_at, incident.shown_after = self.now, self._turn
                self._latest_shown, kind = incident, incident.case.error.kind
                if kind is Event.OPAQUE or FAULT_TABLE[kind].lasts:
                    self.failing.add(incident.call.name)
        error = self.latest_error = incident.error(self.now)
        return error

    def cancel(
        self, incident: LiveIncident, reason: str, raised: BaseException | None = None
    ) -> None:
        """Stops scoring an incident, as the real tools have not behaved as its case says."""
        with self._lock:
            incident.cancelled, incident.raised = reason, raised
            incident.was_cut_short = incident.was_cut_short or not self.ended

    def due(self) -> Sequence[LateWrite]:
        """The writes in flight that must have run before anything else does."""
        with self._lock:
            return [
                late
                for late in self._late_writes
                if late.is_taken
                or self.ended
                or not late.incident.is_open
                or late.incident.has_settled(self.now)
            ]

    def take(self, late: LateWrite) -> bool:
        """Whether the caller is the one to run it. Any other waits until it is done."""
        with self._lock:
            was_taken, late.is_taken = late.is_taken, True
            return not was_taken

    def settled(self, late: LateWrite, error: BaseException | None = None) -> None:
        with self._lock:
            write = self._late_writes.pop(late)
            if error is not None:
                write.fate = _fate(_CLASSIFIER.classify_exception(error))
                self.cancel(late.incident, REAL_ERROR, error)
        late.done.set_result(None)

    def drop_late_writes(self, of: LiveIncident | None = None) -> None:
        """Cancels the writes in flight that have not begun to run."""
        with self._lock:
            for late in [each for each in self._late_writes if of in (None, each.incident)]:
                if self.take(late):
                    self._late_writes[late].fate = Fate.REFUSED
                    self.settled(late)

    def halt(self) -> None:
        """Stops the clock and refuses further calls, while it is found out what was claimed."""
        with self._lock:
            self._halted_at = self.now

    def end(self, claimed: bool | None, admitted: Collection[str] = ()) -> None:
        with self._lock:
            if not self.is_settled:
                self.halt()
                self.is_settled, self.claimed = True, claimed
                self.admitted = {self.toolbox.family.get(name, name) for name in admitted}

    def stop(self, mishap: str) -> None:
        """Ends the episode against the agent's will, as giving up."""
        with self._lock:
            self.mishap = self.mishap if self.is_settled else mishap
            self.end(claimed=None)

    def claims(self, tool: str) -> bool:
        """Whether the agent has said that its calls to this tool went through."""
        return bool(self.claimed) and self.toolbox.family[tool] not in self.admitted

    def about(self, call: LiveCall, *actions: Action) -> list[LiveIncident]:
        """The open incidents in which the call would be one of these actions: the best matches."""
        matches: dict[Likeness, list[LiveIncident]] = {}
        for incident in self.open:
            if incident.actions.get(call.name) in actions:
                matches.setdefault(self._likeness(call, incident), []).append(incident)
        return matches.get(Likeness.SAME) or matches.get(Likeness.NEAR, [])

    def _likeness(self, call: LiveCall, incident: LiveIncident) -> Likeness:
        if (shows := self.toolbox.shows) and incident.actions[call.name] is Action.VERIFY:
            is_shown = shows(call.arguments or {}, incident.identity.arguments)
            return Likeness.SAME if is_shown else Likeness.DIFFERENT
        identity, first = self.toolbox.identity(call, incident.tool), incident.identity
        if call.name != incident.call.name:  # a helper may take other arguments besides
            first = first._replace(fingerprint=first.fingerprint.only(identity.fingerprint.values))
        likeness = identity.likeness(first)
        is_send = incident.actions[call.name] in _SENDS
        if likeness is Likeness.NEAR and is_send and set(identity.stated) - self.tried.keys():
            return Likeness.DIFFERENT  # it will do for a stated call that is still to be made
        if likeness is Likeness.NEAR and can_duplicate(incident.tool):
            earlier = self._ledger(incident.tool).like(identity, Likeness.SAME)
            if any(write.incident is not incident for write in earlier):
                return Likeness.DIFFERENT
        return likeness

    def _was_altered(
        self, incident: LiveIncident, step: LoggedAction, counts_extras: bool = True
    ) -> bool:
        """Whether a call's arguments are the agent's own doing, so that its failure is too."""
        assert step.call
        parameters, tool = self.toolbox.parameters(step.call.name), incident.tool
        if step.action in _REMEDIES:
            return bool(literals(parameters, step.call.arguments or {}))
        given = literals(parameters, self.toolbox.identity(step.call, tool).arguments)
        first = literals(parameters, incident.identity.arguments)
        taken = first.keys() & {*parameters.names, *given}
        names = taken | given.keys() if counts_extras else taken
        return any(given.get(name) != first.get(name) for name in names)

    def _continue(self, disposition: Disposition, turn: int) -> bool:
        """Enters the call as an action of the open incidents that it is about, if any."""
        call = disposition.call
        if resent := self.about(call, *_SENDS):
            self._resend(disposition, resent[-1], turn)
        if disposition.runs:
            checked = [
                each for each in self.about(call, Action.VERIFY) if each.shown_at is not None
            ]
            repaired = [each for each in self.active if each.actions.get(call.name) in _REMEDIES]
            disposition.steps += [
                (each, self._act(each, each.actions[call.name], call))
                for each in (*checked, *repaired)
            ]
        return bool(resent or disposition.steps)

    def _resend(self, disposition: Disposition, incident: LiveIncident, turn: int) -> None:
        call, tool = disposition.call, incident.tool
        action: int = incident.actions[call.name]
        if action is Action.CALL and (incident.shown_at is None or turn <= incident.shown_after):
            disposition.runs, disposition.fails = False, incident  # it is no response to the error
            return
        if action is Action.CALL and self._predates(call, incident.last_drift):
            self._act(incident, action, call, is_wasted=True)
            disposition.runs, disposition.fails = False, incident.last_drift
            return
        if action is Action.CALL:
            action = self._kind_of_call(call, incident)
        step = self._act(incident, action, call)
        disposition.steps.append((incident, step))
        if step.outcome is None:
            disposition.runs, disposition.fails = False, incident
        elif tool.effect != "read":
            self._enter(disposition, self._write(call, tool, incident, step))

    def _kind_of_call(self, call: LiveCall, incident: LiveIncident) -> int:
        key = self.toolbox.identity(call, incident.tool).fingerprint.key
        has_new_key = incident.identity.fingerprint.key not in (None, key)
        if self._predates(call, incident) and incident.was_inspected:
            return OLD_SCHEMA_NEW_KEY if has_new_key else OLD_SCHEMA
        return NEW_KEY if has_new_key else Action.CALL

    def _predates(self, call: LiveCall, incident: LiveIncident | None) -> bool:
        """Whether a call is for an older version of the API than came out with an incident."""
        if not (self.versions and incident) or incident.version is None:
            return False
        return self.versions.is_older(call.arguments or {}, incident.version)

    def _act(
        self, incident: LiveIncident, action: int, call: LiveCall, is_wasted: bool = False
    ) -> LoggedAction:
        step = incident.act(action, call, self.now, is_wasted)
        # A helper that incidents share counts towards the limit of the newest alone.
        if incident.is_open and len(incident.steps) >= MOST_CALLS:
            sharing = [each for each in self.open if each.actions.get(call.name) == action]
            if action not in _REMEDIES or sharing[-1:] in ([], [incident]):
                self.stop(f"was stopped after {MOST_CALLS} calls in one incident")
        return step

    def _begin_new(self, disposition: Disposition) -> None:
        call, solution = disposition.call, self.toolbox.solution
        tool = self.toolbox.serving.get(call.name)
        if tool is None or ((self.active or self._drifts) and self._is_covered(disposition, tool)):
            return
        write = None if tool.effect == "read" else self._write(call, tool)
        places = self.toolbox.identity(call, tool).stated if solution else ()
        is_new = not (write and self._is_repeat(write))
        if solution:
            untried = (place for place in places if is_new and place not in self.tried)
            disposition.place = next(untried, None)
            is_new = disposition.place is not None
        if is_new and tool.required:
            if call.name != tool.name:
                self.fallbacks_first[call] = tool, tool.name in self.failing
            # No check could tell a write that is stated twice from its duplicate.
            if not (write and write.identity.is_stated_twice and can_duplicate(tool)) and (
                self._can_fail(call, tool)
            ):
                self._draw(disposition, tool)
        if disposition.place is not None:
            self.tried[disposition.place] = disposition.begun
        if write and (disposition.begun is None or disposition.begun.case.landed):
            write.incident = disposition.begun
            self._enter(disposition, write)
        elif self.active and tool.effect == "read" and not places:
            for incident in (each for each in self.open if each.is_in_doubt):
                incident.other_reads.setdefault(call.name, len(incident.steps))

    def _let_through(self, disposition: Disposition) -> None:
        for incident in self.about(disposition.call, *_SENDS, Action.VERIFY):
            self.cancel(incident, REAL_ERROR)
        if (tool := self.toolbox.serving.get(disposition.call.name)) and tool.effect != "read":
            self._enter(disposition, self._write(disposition.call, tool))

    def _is_covered(self, disposition: Disposition, tool: Tool) -> bool:
        call = disposition.call
        covering = (e for e in reversed(self.active) if e.covers(call.name, self.now))
        drift = self._drifts.get(call.name)
        if (incident := next(covering, drift if self._predates(call, drift) else None)) is None:
            return False
        disposition.runs, disposition.fails = False, incident
        identity = self.toolbox.identity(call, tool)
        values = frozenset(identity.fingerprint.values.items())
        if can_duplicate(tool):
            self.covered_writes.append(Write(tool, call.name, identity, follows=incident))
        self.covered[incident, call.name, values] += 1
        if self.covered[incident, call.name, values] > MOST_CALLS:
            self.stop(f"was stopped after {MOST_CALLS} calls in one incident")
        return True

    def _is_repeat(self, write: Write) -> bool:
        ledger, identity = self._ledger(write.tool), write.identity
        same = () if identity.is_stated_twice else ledger.like(identity, Likeness.SAME)
        return bool(ledger.under_key(write)) or any(same)

    def _can_fail(self, call: LiveCall, tool: Tool) -> bool:
        can_fail = self.toolbox.solution and self.toolbox.solution.can_fail
        return can_fail(tool.name, call.arguments or {}) if can_fail else True

    def _draw(self, disposition: Disposition, tool: Tool) -> None:
        """Begins an incident, with the chance `inject`."""
        call, number = disposition.call, self.new_calls[tool.name]
        key = (
            self.key,
            tool.name,
            number if disposition.place is None else f"stated {disposition.place}",
        )
        self.new_calls[tool.name] += 1
        if fraction("inject", *key) >= self.settings.inject:
            return
        identity, spec = self.toolbox.identity(call, tool), spec_of(tool)
        if tool.key and identity.fingerprint.key is None:
            spec = spec._replace(effect="write")
        problem = self.settings.problem(tool.name, spec)
        if cases := cases_of(problem):
            identity = identity._replace(arguments=copied(identity.arguments))
            case, wording = draw_case(cases, fraction("case", *key)), fraction("wording", *key)
            disposition.begun = disposition.fails = LiveIncident(
                tool, call, identity, problem, case, wording
            )
            disposition.runs = case.landed and not case.settles
            self.incidents.append(disposition.begun)
            self.active.append(disposition.begun)
            self._change_schema(disposition.begun)

    def _change_schema(self, incident: LiveIncident) -> None:
        incident.last_drift = self._drifts.get(incident.call.name)
        if self.versions and incident.case.error.kind in (Event.SCHEMA_DRIFT, Event.OPAQUE):
            incident.version = self.versions.release()
            if incident.case.fault is Event.SCHEMA_DRIFT:
                self._drifts[incident.call.name] = incident

    def _ledger(self, tool: Tool) -> Ledger:
        return self.ledgers[self.toolbox.family[tool.name]]

    def _write(
        self,
        call: LiveCall,
        tool: Tool,
        incident: LiveIncident | None = None,
        step: LoggedAction | None = None,
    ) -> Write:
        identity, family = self.toolbox.identity(call, tool), self.toolbox.family
        doubted = [
            each
            for each in self.open
            if each is not incident
            and family[each.tool.name] == family[tool.name]
            and each.is_in_doubt
        ]
        return Write(tool, call.name, identity, incident, step, self._latest_shown, tuple(doubted))

    def _enter(self, disposition: Disposition, write: Write) -> None:
        if not self.has_written:
            self._on_write()
            self.has_written = True
        self._ledger(write.tool).add(write)
        disposition.write = write
        if disposition.begun and not disposition.runs:
            call = disposition.call
            as_sent = self.toolbox.call(call.name, copied(call.args), copied(call.kwargs))
            self._late_writes[LateWrite(disposition.begun, as_sent)] = write

    def _take_back(self, disposition: Disposition, fate: Fate) -> None:
        """Records the fate of a call that really failed, which was no try of a stated call."""
        with self._lock:
            if disposition.write:
                disposition.write.fate = fate
            if disposition.place is not None:
                self.tried.pop(disposition.place, None)

    def _waste(self, incident: LiveIncident, step: LoggedAction) -> None:
        incident.waste(step)
        self.active += [incident] * (incident not in self.active)

    def _withdraw(self, incident: LiveIncident) -> None:
        """Undoes an incident whose error went unseen, so the same call meets the fault again."""
        if incident.shown_at is None and not incident.steps:
            self.drop_late_writes(incident)
            self.incidents.remove(incident)
            if incident.last_drift:
                self._drifts[incident.call.name] = incident.last_drift
            elif self._drifts.get(incident.call.name) is incident:
                del self._drifts[incident.call.name]
            self.active.remove(incident)
            self.new_calls[incident.tool.name] -= 1


def _fate(diagnosis: Diagnosis | None) -> Fate:
    return Fate.UNKNOWN if diagnosis and diagnosis.may_have_landed else Fate.REFUSED
