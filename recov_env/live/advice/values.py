"""The oracle's values, found so that many tools need few solves."""

from collections import defaultdict

from recov_env.core.fault_kinds import OPAQUE_CAUSES, Event
from recov_env.core.incidents.cases import Error, Problem, cases_of, chance_landed
from recov_env.core.incidents.oracle import Belief
from recov_env.guard.plan import first_belief


def may_have_landed(kind: Event, problem: Problem) -> bool:
    """Whether a call that shows this error can have gone through."""
    causes = OPAQUE_CAUSES if kind is Event.OPAQUE else (kind,)
    return any(chance_landed(cause, problem) for cause in causes)


def belief_on(problem: Problem, error: Error) -> Belief:
    """The belief at a first error. Where nothing can have landed, a read's solve serves a write."""
    if not may_have_landed(error.kind, problem):
        as_read = problem.means._replace(effect="read", check=False, settles_within=None)
        problem = problem._replace(means=as_read)
    return first_belief(problem, error)


def best_value(problem: Problem) -> float:
    """The same as `oracle.optimal_value`."""
    chances = defaultdict[Error, float](float)
    for case, chance in cases_of(problem).items():
        chances[case.error] += chance
    return sum(chance * belief_on(problem, error).value() for error, chance in chances.items())
