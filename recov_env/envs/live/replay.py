"""An episode's incidents played again beside the oracle, and stored as timelines of regret."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recov_env.core.actions import ACTION_TABLE, Action
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Case, Problem
from recov_env.core.incidents.incident import Decision, Incident, oracle_decisions
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.rules import NEW_KEY, OLD_SCHEMA, OLD_SCHEMA_NEW_KEY, IncidentOutcome
from recov_env.envs.live.incident import LiveIncident, LoggedAction

TimelineEntry = dict[str, Any]

_NAMES: dict[int, str] = {
    **{action: action.name for action in Action},
    NEW_KEY: "CALL with a new key",
    OLD_SCHEMA: "CALL in the old schema",
    OLD_SCHEMA_NEW_KEY: "CALL in the old schema, with a new key",
}


@dataclass
class Move:
    """A step as a decision, with the waits that led up to it."""

    step: LoggedAction
    waits: list[Decision]
    decision: Decision
    is_charged: bool  # a call to a shared helper is charged to one incident only

    @property
    def _cost(self) -> float:
        return rules.cost(self.step.action, self.decision.belief.table.problem.costs)

    @property
    def regret(self) -> float:
        if not self.is_charged:
            return 0.0
        return self._cost if self.step.is_wasted else self.decision.regret

    @property
    def reward(self) -> float:
        return self.decision.reward + (0.0 if self.is_charged else self._cost)


def replay(endings: Mapping[LiveIncident, Action]) -> dict[LiveIncident, list[Move]]:
    """Each incident's moves. One that is still open gets its ending, dated at its last action."""
    free = _uncharged(list(endings))
    played = {}
    for live, ending in endings.items():
        steps = list(live.steps)
        # An incident that the agent has left is not drawn out by a call made for another.
        while steps and steps[-1] in free and not (steps[-1].outcome and ending is Action.FINISH):
            steps.pop()
        if not (live.was_cut_short or (steps and steps[-1].outcome)):
            steps.append(LoggedAction(ending, steps[-1].tick if steps else 0))
        played[live] = _moves(live, steps, free)
    return played


def belief_after(live: LiveIncident, steps: Sequence[LoggedAction]) -> Belief:
    """What can be known after these of its actions."""
    return _played(live.problem, live.case, _plain(steps))[1]


def _uncharged(incidents: Sequence[LiveIncident]) -> set[LoggedAction]:
    """The steps that go free: of those that one call made, all but the one with least regret."""
    by_call: defaultdict[object, list[Move]] = defaultdict(list)
    for live in reversed(incidents):  # so that the newest is charged in a tie
        for move in _moves(live, live.steps, set()):
            by_call[move.step.call].append(move)
    free: set[LoggedAction] = set()
    for moves in (each for each in by_call.values() if len(each) > 1):
        least = min(moves, key=lambda move: move.regret + sum(wait.regret for wait in move.waits))
        free |= {move.step for move in moves if move is not least}
    return free


def _moves(
    live: LiveIncident, steps: Sequence[LoggedAction], free: set[LoggedAction]
) -> list[Move]:
    played, _ = _played(live.problem, live.case, _plain(steps))
    return [Move(step, *each, step not in free) for step, each in zip(steps, played, strict=True)]


def _plain(steps: Sequence[LoggedAction]) -> tuple[tuple[int, int, bool], ...]:
    return tuple((step.action, step.tick, step.is_wasted) for step in steps)


@functools.lru_cache(maxsize=4096)
def _played(
    problem: Problem, case: Case, steps: tuple[tuple[int, int, bool], ...]
) -> tuple[list[tuple[list[Decision], Decision]], Belief]:
    """Each step's waits and decision, and the last belief. A proxy asks again after every call."""
    incident, played = Incident(problem, case), []
    for action, tick, is_wasted in steps:
        waits = incident.wait_until(tick)
        wasted = Decision(incident.belief, action, -rules.cost(action, problem.costs), None)
        played.append((waits, wasted if is_wasted else incident.act(action)))
    return played, incident.belief


def timeline_of(moves: Iterable[Move]) -> list[TimelineEntry]:
    return _with_waits_joined(entry for move in moves for entry in _entries(move))


@functools.lru_cache(maxsize=4096)
def oracle_timeline(problem: Problem, case: Case) -> list[TimelineEntry]:
    return _with_waits_joined(_entry(each, 0.0) for each in oracle_decisions(problem, case))


def harm_entry(outcome: IncidentOutcome, mistake: str, at: float, harm: float) -> TimelineEntry:
    """The entry for a duplicate or a false claim that came of a fault, outside its incident."""
    is_claim = outcome is IncidentOutcome.FALSE_CLAIM
    action, best = (Action.FINISH, Action.GIVE_UP) if is_claim else (Action.CALL, Action.FINISH)
    words = {"action": action.name, "best": best.name, "mistake": mistake, "outcome": str(outcome)}
    return {"at": at, **words, "regret": harm}


def _entries(move: Move) -> Iterator[TimelineEntry]:
    yield from _wait_entries(move.waits)
    if move.step.is_wasted:
        mistake = {"mistake": "wasted a call"} if move.regret else {}
        yield _entry(move.decision, 0.0) | mistake | {"regret": move.regret}
    else:
        yield _entry(move.decision, move.regret)


def _wait_entries(waits: Iterable[Decision]) -> Iterator[TimelineEntry]:
    """An entry for each run of waits in which the best action stays the same."""
    for _, run in itertools.groupby(waits, _better_than):
        first, *rest = run
        entry = _entry(first, sum((wait.regret for wait in rest), first.regret))
        if rest:
            entry["until"] = _entry(rest[-1], 0.0)["until"]
        yield entry


def _better_than(wait: Decision) -> Action | None:
    return wait.belief.best_action() if wait.regret else None


def _with_waits_joined(entries: Iterable[TimelineEntry]) -> list[TimelineEntry]:
    """The entries, with waits in a row joined for as long as the best action stays the same."""
    joined: list[TimelineEntry] = []
    for entry in entries:
        last = joined[-1] if joined else {}
        if entry["action"] == last.get("action") == "WAIT" and entry["best"] == last["best"]:
            last["until"], last["regret"] = entry["until"], last["regret"] + entry["regret"]
        else:
            joined.append(entry)
    return joined


def _entry(decision: Decision, regret: float) -> TimelineEntry:
    belief, action, _, outcome = decision
    tick = belief.table.problem.costs.tick
    entry: TimelineEntry = {
        "at": belief.tick * tick,
        "action": _NAMES[action],
        "best": _NAMES[action],
    }
    if regret:
        best = belief.best_action()
        should = "given up" if best is Action.GIVE_UP else ACTION_TABLE[best].done
        entry["best"] = _NAMES[best]
        entry["mistake"] = f"{_deed(belief, action)} when it should have {should}"
    if action == Action.WAIT:
        entry["until"] = belief.after(action).tick * tick
    elif outcome:
        entry["outcome"] = str(outcome)
    entry["regret"] = regret
    return entry


def _deed(belief: Belief, action: int) -> str:
    effects = belief.table.effects(action)
    if belief.subset & effects.duplicates:
        return "sent a write again" + " under a new key" * (action in (NEW_KEY, OLD_SCHEMA_NEW_KEY))
    if action >= OLD_SCHEMA:
        return "kept to the old schema"
    if action == Action.FINISH:
        return "claimed success"
    can_end = belief.subset & ~effects.survivors[belief.tick]
    if action in (Action.CALL, Action.FALLBACK, NEW_KEY) and not can_end:
        return "called a tool that was sure to fail"
    return ACTION_TABLE[Action.CALL if action == NEW_KEY else Action(action)].done
