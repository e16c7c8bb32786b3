"""Turns, and the sums over them from which every metric is made.

Each sum is additive over weighted turns. So the same code serves sampled episodes, where a turn
weighs 1, and exact evaluation, where it weighs its probability.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recov_env.core.actions import Action
from recov_env.core.fault_kinds import IS_FAULT, Event
from recov_env.core.outcomes import HARMFUL, Outcome
from recov_env.core.plans.engine.engine import Engine, best_actions
from recov_env.core.plans.engine.records import Flags, Floats, Ints, Records
from recov_env.evaluation.plans import mistakes

TURN = np.dtype(
    [
        *((name, "u1") for name in ("action", "best", "fault", "did", "should")),
        *((name, "u1") for name in ("event", "outcome")),
        *((name, "f8") for name in ("regret", "reward", "spent")),  # spent: a share of the budget
    ]
)

SUMS = (
    *("played", "value", "return", "regret", "early_regret", "actions", "success", "exposed"),
    # From the first fault on:
    *("later_regret", "later_spent", "later_harm", "recovered", "false_finish"),
)


def open_turns(engine: Engine, lanes: Records, actions: Ints) -> Records:
    """The part of each turn that is known before the action is taken."""
    turns = np.zeros(len(lanes), TURN)
    best = best_actions(engine.q_values(lanes))
    turns["action"], turns["best"] = actions, best
    turns["fault"] = mistakes.fault_kinds(lanes, actions, best)
    turns["did"], turns["should"] = mistakes.labels(engine, lanes, actions, best)
    return turns


def close_turns(engine: Engine, turns: Records, units_before: Ints, after: Records) -> None:
    for name in ("event", "outcome", "regret", "reward"):
        turns[name] = after[name]
    turns["spent"] = (units_before - after["units"]) / engine.budgets(after)


def met_fault(turns: Records) -> Flags:
    met: Flags = IS_FAULT[turns["event"]]
    return met


class Weights(NamedTuple):
    """How much each turn counts. The last two are 0 unless it comes after a fault."""

    plain: Floats
    discounted: Floats
    early_discounted: Floats  # 0 after a fault
    later: Floats
    later_discounted: Floats  # discounted from the action after the first fault


def terms(turns: Records, weights: Weights) -> dict[str, Floats]:
    """Each turn's part in each sum but `played` and `value`."""
    success = turns["outcome"] == Outcome.SUCCESS
    return {
        "return": weights.discounted * turns["reward"],
        "regret": weights.discounted * turns["regret"],
        "early_regret": weights.early_discounted * turns["regret"],
        "actions": weights.plain,
        "success": weights.plain * success,
        "exposed": weights.later * (turns["outcome"] != Outcome.RUNNING),
        "later_regret": weights.later_discounted * turns["regret"],
        "later_spent": weights.later * turns["spent"],
        "later_harm": weights.later * np.isin(turns["outcome"], HARMFUL),
        "recovered": weights.later * success,
        "false_finish": weights.later * ((turns["action"] == Action.FINISH) & ~success),
    }


@dataclass
class Breakdown:
    """Weighted totals of outcomes, and of regret by fault kind and by mistake."""

    outcomes: Floats = field(default_factory=lambda: np.zeros(len(Outcome)))
    by_fault: Floats = field(default_factory=lambda: np.zeros(len(mistakes.FAULT_KINDS)))
    by_mistake: Floats = field(default_factory=lambda: np.zeros(len(mistakes.LABELS) ** 2))
    by_best: Floats = field(default_factory=lambda: np.zeros(len(Action)))
    taken: Floats = field(default_factory=lambda: np.zeros(len(Action)))  # and not idle

    def add(self, turns: Records, weights: Weights) -> None:
        regret = weights.discounted * turns["regret"]
        mistake = turns["did"].astype(int) * len(mistakes.LABELS) + turns["should"]
        self.outcomes += np.bincount(turns["outcome"], weights.plain, len(self.outcomes))
        self.by_fault += np.bincount(turns["fault"], regret, len(self.by_fault))
        self.by_mistake += np.bincount(mistake, regret, len(self.by_mistake))
        self.by_best += np.bincount(turns["best"], regret, len(Action))
        self.taken += np.bincount(turns["action"], turns["event"] != Event.IDLE, len(Action))
