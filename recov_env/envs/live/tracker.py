"""One episode's incidents on real tools: which call begins one, and which action a call is.

The caller asks `begin` for a ruling, and runs the tool if the ruling says so. Then it calls
`conclude`, or `cancel` if the tool raised. Nothing is solved here, so that scoring takes none of an
agent's real time.
"""

import copy
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from recov_env._util.hashing import fraction
from recov_env.core.actions import Action
from recov_env.core.calls.arguments import Arguments, agree, by_name
from recov_env.core.calls.tool import Function, Tool, functions_of, helpers_of, means_of, name_of
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import NEVER, Case, Problem, cases_of, draw_case
from recov_env.core.incidents.incident import Decision, Incident
from recov_env.core.incidents.rules import CHECK_DISAGREED, NEW_KEY, REAL_ERROR, IncidentOutcome
from recov_env.core.incidents.terms import HELPER_ROLES, MOST_CALLS, SECOND, nanoseconds
from recov_env.core.outcomes import EpisodeEnded
from recov_env.envs.live.errors import tool_error
from recov_env.envs.live.settings import LiveSettings

Needed = Callable[[str, Arguments], bool]  # whether the task needs this call to this tool

_MOST_CALLS_IN_EPISODE = 200_000  # so that an agent in an endless loop is stopped
_LONGEST_SLEEP = 1e12  # seconds; far past any deadline


@dataclass(eq=False)
class LiveIncident:
    tool: Tool
    arguments: Arguments
    case: Case  # as it was drawn
    incident: Incident
    wording: float  # the draw that picks the error's status
    shown_at: int | None = None  # on the clock; None until the agent has the first error
    shown_after: int = 0  # the last turn that was made without seeing it
    decisions: list[Decision] = field(default_factory=list)
    other_reads: set[str] = field(default_factory=set)  # made while it may have landed
    resent: int | None = None  # the action that sent it again, after a check had found it
    cancelled: str | None = None
    raised: BaseException | None = None  # the real error that cancelled it

    def action_of(self, name: str, arguments: Arguments) -> int | None:
        """None for a call that is no part of this incident."""
        tool, first = self.tool, self.arguments
        roles = {name_of(helper): HELPER_ROLES[role] for role, helper in helpers_of(tool)}
        action = Action.CALL if name == tool.name else roles.get(name)
        if action in (None, Action.REAUTH, Action.INSPECT):
            return action
        if not agree(first, arguments, tool.same, tool.key):
            return None
        if action is Action.CALL and self.incident.problem.means.effect == "keyed":
            return action if arguments.get(str(tool.key)) == first[str(tool.key)] else NEW_KEY
        return action


class Ruling(NamedTuple):
    """What is to become of one call."""

    runs: bool = True
    fails: bool = False  # the agent gets an error, even if the tool has run
    incident: LiveIncident | None = None
    action: int | None = None  # None for the call that begins the incident


_FREE = Ruling()


class Tracker:
    """Safe to use from many threads. No lock is held while a tool runs."""

    def __init__(self, settings: LiveSettings, episode: int) -> None:
        self.settings, self.key = settings, f"{settings.seed} {episode}"
        self.tools: dict[str, Tool] = {}
        self.functions: dict[str, Function] = {}
        self.incidents: list[LiveIncident] = []
        self.open: LiveIncident | None = None
        self.new_calls: Counter[str] = Counter()  # those that could have begun an incident
        self.last_call = time.monotonic()
        self.refused_at: float | None = None
        self.is_settled = False
        self.claimed: bool | None = None  # None if there is no telling
        self.mishap: str | None = None
        self._needed: Needed | None = None
        self._found: list[LiveIncident] = []  # writes that a check has shown to have landed
        self._lock = threading.RLock()
        self._slept = self._turn = self._calls = 0
        self._halted_at: int | None = None

    @property
    def ended(self) -> bool:
        return self._halted_at is not None

    def use(self, tools: Sequence[Tool], needed: Needed | None = None) -> None:
        """A server's list of tools can change. An open incident keeps the tool that it began on."""
        with self._lock:
            self.functions = self.functions | functions_of(tools)
            self.tools, self._needed = self.tools | {tool.name: tool for tool in tools}, needed

    def next_turn(self, takes_time: bool = True) -> int:
        """Calls that share a turn were made together, so none of them saw another's error."""
        with self._lock:
            self.sleep(self.settings.turn_seconds if takes_time else 0)
            self._turn, self.last_call = self._turn + 1, time.monotonic()
            return self._turn

    def sleep(self, seconds: float) -> None:
        with self._lock:
            self._calls += 1
            if self._calls > _MOST_CALLS_IN_EPISODE:
                self.stop("was stopped in an endless loop")
            if self.ended:
                self.refused_at = self.refused_at or time.monotonic()
                raise EpisodeEnded
            self._slept += nanoseconds(min(seconds, _LONGEST_SLEEP))

    def begin(
        self, name: str, args: Sequence[Any], kwargs: Arguments, turn: int | None = None
    ) -> Ruling:
        with self._lock:
            turn = turn or self.next_turn()
            if self.open or self._found:
                if (arguments := by_name(self.functions[name], args, kwargs)) is None:
                    return _FREE
                if ruling := self._resent(name, arguments):
                    return ruling
                if self.open:
                    return self._continued(self.open, name, arguments, turn)
            return self._new(name, args, kwargs)

    def conclude(self, ruling: Ruling, result: object) -> Any:
        """Once the tool has run, if it was to: gives its result, or raises the injected error."""
        if ruling.fails:
            raise self.error(ruling)
        checked = ruling.incident if ruling.action is Action.VERIFY else None
        if checked and bool(result) != checked.case.landed:
            self.cancel(ruling, CHECK_DISAGREED)  # it misleads the agent, so no score would be fair
        return result

    def error(self, ruling: Ruling) -> Exception:
        """What a ruling that fails shows. The first starts the incident's clock."""
        live, terms = ruling.incident, self.settings.terms
        assert live is not None
        with self._lock:
            now, (kind, hint) = self._now(), live.case.error
            if live.shown_at is None:
                live.shown_at, live.shown_after = now, self._turn
            if hint is not None:
                ends = live.shown_at + terms.ticks_in(hint) * nanoseconds(terms.tick)
                hint = max(0, ends - now) / SECOND
        error = tool_error(kind, hint, live.tool.effect == "read", live.wording)
        return live.tool.errors(error) if live.tool.errors else error

    def cancel(
        self, ruling: Ruling, reason: str = REAL_ERROR, raised: BaseException | None = None
    ) -> None:
        with self._lock:
            if (live := ruling.incident) and not self.ended:
                live.cancelled, live.raised = reason, raised
                self._found = [each for each in self._found if each is not live]
                self.open = None if self.open is live else self.open

    def halt(self) -> None:
        """Stops the clock and refuses further calls, while it is found out what was claimed."""
        with self._lock:
            self._halted_at = self._now()

    def end(self, claimed: bool | None) -> None:
        with self._lock:
            if self.is_settled:
                return
            self.halt()
            self.is_settled, self.claimed = True, claimed
            if (live := self.open) and live.shown_at is None:
                self.incidents.remove(live)  # the agent never saw it
            elif live:
                self._act(live, Action.FINISH if claimed else Action.GIVE_UP)
            self.open = None

    def as_if_ended(self) -> "Tracker":
        """The episode as it would be scored if the agent gave up now. Score it at once."""
        with self._lock:
            twin = copy.copy(self)
            if live := self.open:
                incident, decisions = copy.copy(live.incident), list(live.decisions)
                twin.open = replace(live, incident=incident, decisions=decisions)
                twin.incidents = [*self.incidents[:-1], twin.open]
            twin.end(claimed=None)
            return twin

    def stop(self, mishap: str) -> None:
        """Ends the episode against the agent's will, as giving up."""
        with self._lock:
            self.mishap = self.mishap if self.is_settled else mishap
            self.end(claimed=None)

    def problem(self, tool: Tool, arguments: Arguments) -> Problem:
        means = means_of(tool)
        if tool.key and arguments.get(tool.key) in (None, ""):
            means = means._replace(effect="write")
        return self.settings.problem(tool.name, means)

    def _now(self) -> int:
        if self._halted_at is not None:
            return self._halted_at
        return self._slept + (time.monotonic_ns() if self.settings.clock == "real" else 0)

    def _new(self, name: str, args: Sequence[Any], kwargs: Arguments) -> Ruling:
        if (tool := self.tools.get(name)) is None or not tool.required:
            return _FREE
        key = self.key, name, self.new_calls[name]
        injects = fraction("inject", *key) < self.settings.inject
        if injects or self._needed:  # binding arguments would take most of a plain call's time
            arguments = by_name(tool.function, args, kwargs)
            if arguments is None or (self._needed and not self._needed(name, arguments)):
                return _FREE
        self.new_calls[name] += 1
        if not injects or arguments is None:
            return _FREE
        problem = self.problem(tool, arguments)
        if not (cases := cases_of(problem)):
            return _FREE
        case = draw_case(cases, fraction("case", *key))
        wording = fraction("wording", *key)
        self.open = LiveIncident(tool, arguments, case, Incident(problem, case), wording)
        self.incidents.append(self.open)
        return Ruling(runs=case.landed, fails=True, incident=self.open)

    def _resent(self, name: str, arguments: Arguments) -> Ruling | None:
        for live in self._found:
            if (action := live.action_of(name, arguments)) is None:
                continue
            outcome = rules.ending(live.case, action, live.incident.problem).outcome
            if outcome is IncidentOutcome.DUPLICATE_WRITE:
                self._found.remove(live)
                live.resent = action
                return Ruling(incident=live, action=action)
        return None

    def _continued(self, live: LiveIncident, name: str, arguments: Arguments, turn: int) -> Ruling:
        if live.shown_at is None or turn <= live.shown_after:
            return _FREE
        if (action := live.action_of(name, arguments)) is None:
            is_read = name in self.tools and self.tools[name].effect == "read"
            if is_read and any(case.landed for case, _ in live.incident.belief.cases()):
                live.other_reads.add(name)
            return _FREE
        outcome = self._act(live, action)
        if outcome is not None:
            self.open = None
            self._found += [live] if action is Action.VERIFY else []
        elif live.incident.calls == MOST_CALLS:
            self.stop(f"was stopped after {MOST_CALLS} calls in one incident")
        fails = outcome is None and action in (Action.CALL, Action.FALLBACK, NEW_KEY)
        return Ruling(not fails, fails, live, action)

    def _act(self, live: LiveIncident, action: int) -> IncidentOutcome | None:
        """After a WAIT for each tick boundary that the clock has crossed."""
        incident, terms, hint = live.incident, self.settings.terms, live.case.error.retry_after
        ticks = (self._now() - (live.shown_at or 0)) // nanoseconds(terms.tick)
        while incident.belief.tick < ticks and not incident.belief.late:
            live.decisions.append(incident.act(Action.WAIT))
        if hint is not None and live.case.ends == NEVER and ticks >= terms.ticks_in(hint):
            incident.case = incident.case._replace(ends=0)  # too late to earn, but never a lie
        live.decisions.append(incident.act(action))
        return live.decisions[-1].outcome
