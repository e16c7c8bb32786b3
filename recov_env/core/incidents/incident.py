"""One incident in progress: its hidden case, and what can be known of it."""

from collections.abc import Iterator
from typing import NamedTuple

from recov_env.core.actions import Action
from recov_env.core.incidents import rules
from recov_env.core.incidents.cases import Case, Problem
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.rules import IncidentOutcome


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
    def __init__(self, problem: Problem, case: Case) -> None:
        self.problem, self.case = problem, case
        self.belief = Belief.on(problem, case.error)
        self.calls = 0

    def act(self, action: int) -> Decision:
        before = self.belief
        since, ending = rules.ending(self.case, action, self.problem)
        outcome = ending if since <= before.tick else None
        self.calls += action != Action.WAIT
        if outcome in (None, IncidentOutcome.OUT_OF_TIME):
            self.case = rules.after(self.case, action, self.problem)
            self.belief = before.after(action)
        reward = rules.reward(action, outcome, self.problem.terms, before.late)
        return Decision(before, action, reward, outcome)

    def wait_until(self, tick: int) -> list[Decision]:
        """A WAIT for each tick boundary. A live agent's clock can run past the deadline."""
        waits = []
        while self.belief.tick < tick and not self.belief.late:
            waits.append(self.act(Action.WAIT))
        if self.belief.late:
            self.case = rules.overdue(self.case, tick, self.problem)
            self.belief = self.belief.overdue(tick)
        return waits


def oracle_decisions(problem: Problem, case: Case) -> Iterator[Decision]:
    """What the oracle does in this case, which it does not see."""
    incident, outcome = Incident(problem, case), None
    while outcome is None:
        decision = incident.act(incident.belief.best_action())
        outcome = decision.outcome
        yield decision
