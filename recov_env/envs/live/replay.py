"""An episode's incidents played again beside the oracle, which gives each decision's regret."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from recov_env.core.actions import Action
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Case, Problem
from recov_env.core.incidents.incident import Decision, Incident
from recov_env.core.incidents.oracle import Belief
from recov_env.envs.live.incident import LiveIncident, Step


@dataclass
class Move:
    """A step as a decision, with the waits that led up to it."""

    step: Step
    waits: list[Decision]
    decision: Decision
    is_charged: bool  # a call to a shared helper is charged to one incident only

    @property
    def _cost(self) -> float:
        return rules.cost(self.step.action, self.decision.belief.table.problem.terms)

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
            steps.append(Step(ending, steps[-1].tick if steps else 0))
        played[live] = _moves(live, steps, free)
    return played


def belief_after(live: LiveIncident, steps: Sequence[Step]) -> Belief:
    """What can be known after these of its actions."""
    return _played(live.problem, live.case, _plain(steps))[1]


def _uncharged(incidents: Sequence[LiveIncident]) -> set[Step]:
    """Of the steps that one call made, all but that with the least regret, or else the newest."""
    by_call: defaultdict[object, list[Move]] = defaultdict(list)
    for live in reversed(incidents):
        for move in _moves(live, live.steps, set()):
            by_call[move.step.call].append(move)
    free: set[Step] = set()
    for moves in (each for each in by_call.values() if len(each) > 1):
        least = min(moves, key=lambda move: move.regret + sum(wait.regret for wait in move.waits))
        free |= {move.step for move in moves if move is not least}
    return free


def _moves(live: LiveIncident, steps: Sequence[Step], free: set[Step]) -> list[Move]:
    played, _ = _played(live.problem, live.case, _plain(steps))
    return [Move(step, *each, step not in free) for step, each in zip(steps, played, strict=True)]


def _plain(steps: Sequence[Step]) -> tuple[tuple[int, int, bool], ...]:
    return tuple((step.action, step.tick, step.is_wasted) for step in steps)


@functools.lru_cache(maxsize=4096)
def _played(
    problem: Problem, case: Case, steps: tuple[tuple[int, int, bool], ...]
) -> tuple[list[tuple[list[Decision], Decision]], Belief]:
    """Each step's waits and decision, and the last belief. A proxy asks again after every call."""
    incident, played = Incident(problem, case), []
    for action, tick, is_wasted in steps:
        waits = incident.wait_until(tick)
        wasted = Decision(incident.belief, action, -rules.cost(action, problem.terms), None)
        played.append((waits, wasted if is_wasted else incident.act(action)))
    return played, incident.belief
