"""Tunes the built-in `careful`: the best fixed schedules on the train split of `operations`.

Run `python baselines/careful.py` in the checkout. It rewrites the package's careful.yaml.

A schedule's expected payoff is computed exactly, so no episode is played. The search begins at each
schedule that the oracle follows under some stakes, and changes it for as long as that pays.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np
import yaml

from recov_env.core import defaults
from recov_env.core.actions import TIE, Action
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.incidents import recoveries, rules
from recov_env.core.incidents.cases import Error, Problem, errors_of
from recov_env.core.incidents.costs import Costs, ToolSpec
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.stakes import Stakes
from recov_env.core.noise import Noise
from recov_env.tasks.live.suites.source import load_suite

Steps = tuple[tuple[float, Action], ...]
Starts = list[tuple[Belief, float]]  # at one first error, under each of the stakes, with its share

SECONDS = 0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 60, 90, 120, 150
ACTING = Action.CALL, Action.FALLBACK, Action.VERIFY, Action.REAUTH, Action.INSPECT
SEARCHES = 2  # from the best of the oracle's schedules
TOOLS = [
    ToolSpec(effect, fallback, check, reauth=True, inspect=True)
    for effect in ("read", "keyed", "write")
    for check, fallback in itertools.product((False, True), repeat=2)
    if not (effect == "read" and check)
]


@functools.cache
def train_stakes() -> dict[Stakes, float]:
    """With their shares of the calls. A payoff is linear in the costs, so their means will do."""
    groups = defaultdict[tuple[float, float], list[Costs]](list)
    for task in load_suite("operations", "train").selection.scenarios:
        assert task.stakes
        costs, delay = task.stakes
        groups[costs.deadline, delay] += [costs] * len(task.calls)
    calls, shares = sum(map(len, groups.values())), {}
    for (deadline, delay), group in groups.items():
        time_cost, harm = fmean(t.time_cost for t in group), fmean(t.harm for t in group)
        shares[Stakes(Costs(deadline, time_cost=time_cost, harm=harm), delay)] = len(group) / calls
    return shares


def starts_of(tool: ToolSpec) -> dict[Error, Starts]:
    starts, noise = defaultdict[Error, Starts](list), Noise.at_level(defaults.NOISE)
    for stakes, share in train_stakes().items():
        problem = Problem.of(stakes.applied_to(tool), stakes.costs, noise, "")
        for error in errors_of(problem):
            starts[error].append((Belief.on(problem, error), share))
    return starts


def payoff(starts: Starts, steps: recoveries._Timetable) -> float:
    """Times the error's chance."""
    total = 0.0
    for (table, subset, tick, _), share in starts:
        costs = table.problem.costs
        for seconds, action in (step for step in steps if step[0] <= costs.deadline):
            due, effects = int(seconds), table.effects(action)  # every tick here is 1 s
            gains = np.where(
                effects.since <= due, table.rewards(action), -rules.cost(action, costs)
            )
            waited = (due - tick) * rules.cost(Action.WAIT, costs)
            total += share * float(table.weights(subset) @ (gains - waited))
            table, subset, tick = table.after(action), subset & effects.survivors[due], due
    return total


def oracle_steps(belief: Belief) -> Iterator[tuple[float, Action]]:
    while belief.subset and (action := belief.best_action()) in (Action.WAIT, *ACTING):
        if belief.late:
            return
        if action is not Action.WAIT:
            yield belief.tick, action
        belief = belief.after(action)


def neighbours(steps: Steps, tool: ToolSpec) -> Iterator[Steps]:
    """With up to two steps in a row taken out, and up to two put in there."""
    actions = [action for action in ACTING if not tool.lacks(action)]
    sends = [action for action in actions if action in (Action.CALL, Action.FALLBACK)]
    groups = [(), *zip(actions), *itertools.product(actions[len(sends) :], sends)]
    for start, length in itertools.product(range(len(steps) + 1), range(3)):
        before, after = steps[:start], steps[start + length :]
        earliest, latest = before[-1][0] if before else 0, after[0][0] if after else SECONDS[-1]
        times = {earliest, latest, *(each for each in SECONDS if earliest < each < latest)}
        for seconds, group in itertools.product(sorted(times), groups):
            yield (*before, *((seconds, action) for action in group), *after)


def best_steps(starts: Starts, tool: ToolSpec) -> Steps:
    @functools.cache
    def worth(steps: Steps) -> float:
        return payoff(starts, steps) - TIE * len(steps)  # of equals, the shorter

    def climb(steps: Steps) -> Steps:
        better = max(neighbours(steps, tool), key=worth)
        return climb(better) if worth(better) > worth(steps) else steps

    seeds = dict.fromkeys(tuple(oracle_steps(belief)) for belief, _ in starts)
    return max(map(climb, sorted(seeds, key=worth)[-SEARCHES:]), key=worth)


def best_limits(starts: dict[Error, Starts], tool: ToolSpec) -> dict[str, float]:
    hinted = {error.retry_after: each for error, each in starts.items() if error.retry_after}

    def worth(limits: dict[str, float]) -> float:
        rules = {seconds: recoveries.after_retry_after(seconds, **limits) for seconds in hinted}
        return sum(payoff(hinted[seconds], steps) for seconds, steps in rules.items())

    options = itertools.product(SECONDS, (*SECONDS, np.inf) if tool.fallback else [np.inf])
    return max(({"longest_wait": a, "fallback_above": b} for a, b in options), key=worth)


def tune(tool: ToolSpec) -> dict[str, Any]:
    starts = starts_of(tool)
    found = {e.kind: best_steps(each, tool) for e, each in starts.items() if not e.retry_after}
    written = {
        EVENT_NAMES[kind]: " ".join(f"{action.name}@{seconds:g}" for seconds, action in steps)
        for kind, steps in sorted(found.items())
    }
    return written | {"retry_after": best_limits(starts, tool)}


if __name__ == "__main__":
    tuned = {recoveries.kind_of(tool): tune(tool) for tool in TOOLS}
    header = "# Written by baselines/careful.py. CALL@5 is a call 5 s after the first error.\n"
    text = yaml.safe_dump(tuned, sort_keys=False, default_flow_style=None, width=1000)
    recoveries.SCHEDULES.write_text(header + text, "utf-8")
