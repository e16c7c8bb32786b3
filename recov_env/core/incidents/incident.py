"""One incident in progress: its hidden case, and what can be known of it."""

from collections.abc import Iterator
from typing import NamedTuple

from recov_env.core.actions import Action
from recov_env.core.incidents.cases import Case, Problem
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.rules import IncidentOutcome

_WAIT = Action.WAIT  # an enum's members are slow to look up


class Decision(NamedTuple):
    """One action, with what was known before it. Its regret is solved for only when asked."""

    belief: Belief
    action: int
    reward: float
    outcome: IncidentOutcome | None

    @property
    def regret(self) -> float:
        return self.belief.regret(self.action)


class Incident:
    def __init__(self, problem: Problem, case: Case, first: Belief | None = None) -> None:
        # `first` is the belief at the case's error, if that is at hand.
        self.problem, self.calls = problem, 0
        self.belief = first or Belief.on(problem, case.error)
        self._place = self.belief.table.listed.places[case]

    @property
    def case(self) -> Case:
        """The hidden case, as the actions so far have left it."""
        return self.belief.table.cases[self._place]

    def act(self, action: int) -> Decision:
        table, _, tick, late = before = self.belief
        _, outcomes, survivors, _ = table.effects(action)
        outcome = None if survivors[tick] >> self._place & 1 else outcomes[self._place]
        self.calls += action != _WAIT
        if outcome is None or action == _WAIT:
            self.belief = before.after(action)
        return Decision(before, action, table.reward(action, outcome, late), outcome)

    def wait_until(self, tick: int) -> list[Decision]:
        """A WAIT for each tick boundary. A live agent's clock can run past the deadline."""
        waits = []
        while self.belief.tick < tick and not self.belief.late:
            waits.append(self.act(Action.WAIT))
        if self.belief.late:
            self.belief = self.belief.overdue(tick)
        return waits


def oracle_decisions(problem: Problem, case: Case) -> Iterator[Decision]:
    """What the oracle does in this case, which it does not see."""
    incident, outcome = Incident(problem, case), None
    while outcome is None:
        decision = incident.act(incident.belief.best_action())
        outcome = decision.outcome
        yield decision
