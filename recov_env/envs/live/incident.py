"""An incident on real tools: what each call amounts to, its true case, and what the agent did."""

import asyncio
import contextvars
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from recov_env.core.actions import Action
from recov_env.core.fault_kinds import FAULT_TABLE, Event
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Case, Problem, cases_of
from recov_env.core.incidents.costs import HELPER_ROLES, SECOND, nanoseconds
from recov_env.core.incidents.rules import IncidentOutcome
from recov_env.core.tools.arguments import Arguments, Parameters, parameters_of
from recov_env.core.tools.functions import running_loop
from recov_env.core.tools.matching import Fingerprint, Identity, Likeness, fingerprint, is_prose
from recov_env.core.tools.tool import Function, Tool, functions_of, helpers_of, name_of
from recov_env.envs.live.errors import revoked_error, tool_error
from recov_env.tasks.live.task import Solution


@dataclass(eq=False)
class LiveCall:
    """One call to a function of the episode."""

    name: str
    args: Sequence[Any]
    kwargs: Arguments
    arguments: Arguments | None  # those that were given, by name. None if they do not fit.
    identities: dict[str, Identity] = field(default_factory=dict)  # by tool, once asked for


class Toolbox:
    """The tools with their helpers, and the calls that the task states."""

    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self.functions: dict[str, Function] = {}
        self.serving: dict[str, Tool] = {}  # whose work a function does: its own, or as a fallback
        self.family: dict[str, str] = {}  # one name for a tool and its fallback
        self.solution: Solution | None = None
        self._parameters: dict[str, Parameters] = {}
        self._stated: dict[str, dict[int, Fingerprint]] = {}

    def use(self, tools: Sequence[Tool], solution: Solution | None = None) -> None:
        """Adopts a list of tools, as a server's can change. Only the latest list meets faults."""
        self.functions |= functions_of(tools)
        self.tools, self.solution, self._stated = {t.name: t for t in tools}, solution, {}
        for place, (name, arguments) in enumerate(solution.calls if solution else ()):
            stated = fingerprint(self.tools[name], self.parameters(name), arguments)
            self._stated.setdefault(name, {})[place] = stated
        self.serving = dict(self.tools)
        for tool in tools:
            backup = name_of(tool.fallback or tool.function)
            family = self.family.setdefault(tool.name, self.family.get(backup, tool.name))
            self.family.setdefault(backup, family)
            is_stated_instead = tool.name in self._stated and backup not in self._stated
            if backup not in self.serving or is_stated_instead:
                self.serving[backup] = tool

    @property
    def shows(self) -> Callable[[Arguments, Arguments], bool] | None:
        """The test of whether a read would show a write, where checks are ordinary reads."""
        return self.solution.shows if self.solution else None

    def parameters(self, name: str) -> Parameters:
        if name not in self._parameters:
            self._parameters[name] = parameters_of(self.functions[name])
        return self._parameters[name]

    def call(self, name: str, args: Sequence[Any], kwargs: Arguments) -> LiveCall:
        return LiveCall(name, args, kwargs, self.parameters(name).given(args, kwargs))

    def rejects(self, call: LiveCall) -> bool:
        """Whether its arguments are sure to be refused. Then it is no try, and no resend."""
        if call.arguments is None:
            return True
        tool, rejects = self.serving.get(call.name), self.solution and self.solution.rejects
        return bool(tool and rejects and rejects(tool.name, call.arguments))

    def identity(self, call: LiveCall, tool: Tool) -> Identity:
        """What tells a call to the tool, its fallback or its check from other calls."""
        if tool.name not in call.identities:
            arguments, parameters = call.arguments or {}, self.parameters(call.name)
            if tool.fallback and call.name == name_of(tool.fallback):
                arguments = parameters.renamed(arguments, like=self.parameters(tool.name))
            found = fingerprint(tool, parameters, arguments)
            places = self._places(tool, found, arguments)
            is_twin = len(places) > 1 and self._are_twins(tool, places)
            call.identities[tool.name] = Identity(found, places, arguments, is_twin)
        return call.identities[tool.name]

    def _are_twins(self, tool: Tool, places: Sequence[int]) -> bool:
        stated = [self._stated[tool.name][place].values for place in places]
        return any(stated.count(each) > 1 for each in stated)

    def _places(self, tool: Tool, call: Fingerprint, arguments: Arguments) -> Sequence[int]:
        if self.solution is None or tool.name not in self._stated:
            return ()
        if self.solution.places_of:
            return self.solution.places_of(tool.name, arguments)
        fits: dict[tuple[Likeness, bool], list[int]] = {}
        for place, stated in self._stated[tool.name].items():
            likeness = stated.likeness(call)
            is_all_prose = tool.same is None and all(map(is_prose, stated.values.values()))
            if likeness or is_all_prose:  # then nothing but its wording could differ
                fits.setdefault((likeness, stated.values == call.values), []).append(place)
        return fits[max(fits)] if fits else ()


def actions_of(tool: Tool, failed: str) -> dict[str, Action]:
    """What it is to call each function, about a call that `failed` on the tool or its fallback."""
    found = {name_of(helper): HELPER_ROLES[role] for role, helper in helpers_of(tool)}
    return found | {tool.name: Action.FALLBACK} | {failed: Action.CALL}


@dataclass(eq=False)
class LoggedAction:
    """One action of the agent's. The waits before it follow from its tick."""

    action: int
    tick: int  # which may be past the deadline
    call: LiveCall | None = None  # one call to a helper can be a step of several incidents
    outcome: IncidentOutcome | None = None
    is_wasted: bool = False  # the call was a bad one, so it only costs


@dataclass(eq=False)
class LiveIncident:
    """One injected fault on a real tool: its hidden case, and the agent's actions since."""

    tool: Tool
    call: LiveCall  # that failed: to the tool, or to its fallback if the agent went there first
    identity: Identity
    problem: Problem
    case: Case  # as it was drawn
    wording: float  # the draw that picks the error's status
    version: int | None = None  # of the API, if one came out with its error
    last_drift: "LiveIncident | None" = None  # the latest before it, on the same function
    shown_at: int | None = None  # on the clock; None until the agent has the first error
    shown_after: int = 0  # the last turn that was made without seeing it
    steps: list[LoggedAction] = field(default_factory=list)
    later_steps: list[LoggedAction] = field(
        default_factory=list
    )  # remedies, once the incident was over
    other_reads: dict[str, int] = field(default_factory=dict)  # in doubt; after how many steps
    cancelled: str | None = None
    was_cut_short: bool = False  # by being cancelled before the episode ended
    raised: BaseException | None = None  # the real error that cancelled it

    @functools.cached_property
    def actions(self) -> dict[str, Action]:
        return actions_of(self.tool, self.call.name)

    @functools.cached_property
    def is_in_doubt(self) -> bool:
        """Whether its error can hide a write that went through."""
        return any(case.landed and case.error == self.case.error for case in cases_of(self.problem))

    @property
    def was_inspected(self) -> bool:
        return Action.INSPECT in self._done()

    @property
    def is_open(self) -> bool:
        return not (self.was_cut_short or (self.steps and self.steps[-1].outcome))

    def tick_at(self, now: int) -> int:
        passed = 0 if self.shown_at is None else now - self.shown_at
        return passed // nanoseconds(self.problem.costs.tick)

    def act(self, action: int, call: LiveCall, now: int, is_wasted: bool = False) -> LoggedAction:
        step = LoggedAction(action, self.tick_at(now), call, is_wasted=is_wasted)
        if not self.is_open:
            self.later_steps.append(step)
            return step
        case, tick = self._state(now)
        since, outcome = rules.ending(case, action, self.problem)
        step.outcome = outcome if since <= tick and not is_wasted else None
        self.steps.append(step)
        return step

    def waste(self, step: LoggedAction) -> None:
        """Takes back what a step achieved, unless a later one has relied on it."""
        if step in self.later_steps or step is self.steps[-1]:
            step.is_wasted, step.outcome = True, None

    def covers(self, name: str, now: int) -> bool:
        """Whether its fault still makes every other call to that function fail."""
        action = self.actions.get(name)
        if not (action is Action.CALL or (action is Action.FALLBACK and self.case.shared)):
            return False
        if self.case.landed:  # calls that got through would give away that the tool is up
            return self.is_open and self.case.fault is Event.OUTAGE
        case, tick = self._state(now)
        return case.needs is not None or tick < case.ends

    def is_active(self, now: int) -> bool:
        return self.is_open or self.covers(self.call.name, now)

    def has_settled(self, now: int) -> bool:
        case, tick = self._state(now)
        return case.settles <= tick

    def error(self, now: int) -> Exception:
        """What a call that fails shows. Its Retry-After counts down."""
        (kind, hint), costs = self.case.error, self.problem.costs
        if hint is not None:
            ends = (self.shown_at or 0) + costs.ticks_in(hint) * nanoseconds(costs.tick)
            hint = max(0, ends - now) / SECOND
        error = tool_error(kind, hint, self.tool.effect == "read", self.wording)
        if kind is Event.AUTH and FAULT_TABLE[kind].remedy in self._done():
            error = revoked_error()
        return self.tool.errors(error) if self.tool.errors else error

    def _done(self) -> list[int]:
        return [step.action for step in (*self.steps, *self.later_steps) if not step.is_wasted]

    def _state(self, now: int) -> tuple[Case, int]:
        """The case as the agent's actions have left it, and the tick, up to the deadline."""
        case, tick, last = self.case, self.tick_at(now), self.problem.costs.ticks
        for action in self._done():
            case = rules.after(case, action, self.problem)
        return (rules.overdue(case, tick, self.problem), last) if tick > last else (case, tick)


@dataclass(eq=False)
class LateWrite:
    """A write in flight: the agent has its error, and the tool has yet to run."""

    incident: LiveIncident
    call: LiveCall  # with its arguments as they were then
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    loop: asyncio.AbstractEventLoop | None = field(default_factory=running_loop)
    is_taken: bool = False  # by the thread or task that runs it
    done: Future[None] = field(default_factory=Future)  # for the others to wait on
