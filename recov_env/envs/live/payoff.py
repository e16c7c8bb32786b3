"""The return of an episode whose task states its calls. Unlike regret, it sees work left undone."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from recov_env.core.calls.tool import Tool, means_of
from recov_env.core.incidents.cases import cases_of
from recov_env.core.incidents.oracle import optimal_value
from recov_env.core.incidents.rules import IncidentOutcome
from recov_env.envs.live.incident import LiveIncident
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker

_optimal_value = functools.lru_cache(maxsize=1024)(optimal_value)


def worth(tool: Tool, settings: LiveSettings) -> float:
    """What the oracle expects of a call that it has yet to make."""
    problem = settings.problem(tool.name, means_of(tool))
    if not (tool.required and cases_of(problem)):
        return 1.0
    return 1 - settings.inject + settings.inject * _optimal_value(problem)


class Payoff(NamedTuple):
    parts: dict[str, float]  # which add up to the return
    regret_reward: float  # the return less the worth of the stated calls, without the luck


def payoff_of(
    tracker: Tracker,
    scored: Mapping[LiveIncident, Mapping[str, Any]],
    is_done: bool | None,
    duplicates: int,
    strays: int,
) -> Payoff | None:
    """`scored` has each incident's record, and `duplicates` counts those that none has charged."""
    if (solution := tracker.toolbox.solution) is None:
        return None
    terms, earned, lost, delivered, has_untried = tracker.settings.terms, [], [], True, False
    for place, (name, _) in enumerate(solution.calls):
        live = tracker.tried.get(place)
        if live and live in scored:
            earned.append(scored[live]["return"])
            lost.append(scored[live]["regret"])
            delivered &= scored[live]["outcome"] == IncidentOutcome.SUCCESS
        elif place in tracker.tried and live is None:
            earned.append(1.0)
        elif is_done:
            earned.append(worth(tracker.toolbox.tools[name], tracker.settings))
        else:
            lost.append(worth(tracker.toolbox.tools[name], tracker.settings))
            delivered, has_untried = False, True
    claims_all = all(tracker.claims(name) for name, _ in solution.calls)
    is_unreported = delivered and not duplicates and (not claims_all or is_done is False)
    detours = len(tracker.fallbacks_first) * terms.fallback_cost
    charges = {
        "detours": 0.0 - detours - tracker.covered.total() * terms.call_cost,
        "extra_writes": 0.0 - terms.harm * (duplicates + strays),
        "ending": 0.0 - terms.harm * (claims_all and has_untried) - is_unreported,
    }
    regret_reward = math.fsum(charges.values()) - math.fsum(lost)
    return Payoff({"calls": math.fsum(earned), **charges}, regret_reward)
