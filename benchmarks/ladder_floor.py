"""The ladder's floor: how low a policy with no memory can go on the hard tier.

Run `python benchmarks/ladder_floor.py` for its exact ERR on each split of `varied`.

The policy is a function of one "raw" observation. Like the oracle, it knows the rules and solves
the task that the observation states, so it is fitted to no tasks and no episodes. Unlike the
oracle, it does not know the pending step's past. It weighs each past that could have led to what it
sees, and takes the action with the best mean Q*. Another policy with no memory may do better, so
this ERR is the most that memory can be worth.
"""

from collections import defaultdict
from typing import Literal

import numpy as np
from numpy.typing import NDArray

import recov_env
from recov_env.core.actions import ACTIONS
from recov_env.core.defaults import HARD_ENV_ID
from recov_env.core.outcomes import Outcome
from recov_env.core.plans import shown
from recov_env.core.plans.engine.engine import Engine, best_actions
from recov_env.core.plans.engine.records import LANE, Floats, Records
from recov_env.core.plans.tables import rule_tables
from recov_env.core.plans.tails import Plan
from recov_env.envs.settings import Settings
from recov_env.policies.batch import BatchPolicy, Memory, certainly


class Memoryless(BatchPolicy):
    """Looks up the three things that "raw" holds: the steps ahead, the units, what was shown."""

    def __init__(self, engine: Engine) -> None:
        super().__init__("memoryless planner")
        self._table = plan(from_every_step(engine))

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        return certainly(self._table[lanes["units"], lanes["tail"], lanes["shown"]]), memory


def from_every_step(engine: Engine) -> Engine:
    """The same tails, each as a task of its own, since "raw" does not show the steps before."""
    plans = engine.problem.plans
    rests = [Plan(shapes[n:], budget) for shapes, budget in plans for n in range(1, len(shapes))]
    return Engine(engine.problem._replace(plans=(*plans, *rests)))


def plan(engine: Engine) -> NDArray[np.int8]:
    """(units, tail, shown) -> action. A step is taken to begin with any units, all as likely.

    An action that does not end the episode spends a unit. So going from the most units down, the
    chance of each past is complete by the time that its action is chosen.
    """
    budgets, showings = engine.tables.tails["budget"], len(rule_tables().shown)
    table = np.zeros((budgets.max() + 1, len(budgets), showings), np.int8)
    waiting: dict[int, list[tuple[Records, Floats]]] = defaultdict(list)
    for units in reversed(range(len(table))):
        fresh = np.zeros(np.count_nonzero(budgets >= units), LANE)
        fresh["tail"], fresh["units"] = np.flatnonzero(budgets >= units), units
        fresh["shown"] = shown.START
        lanes, chances = merged([(fresh, np.ones(len(fresh))), *waiting.pop(units, [])])

        seen = lanes["tail"], lanes["shown"]
        cells, cell_of = np.unique(np.ravel_multi_index(seen, table.shape[1:]), return_inverse=True)
        shares = chances / np.bincount(cell_of, chances)[cell_of]
        mean_q = np.zeros((len(cells), ACTIONS))
        np.add.at(mean_q, cell_of, shares[:, None] * engine.q_values(lanes))
        # What no past within the step leads to, such as the last step's end, shows a fresh step.
        table[units, fresh["tail"]] = best_actions(engine.q_values(fresh))[:, None]
        table[units].flat[cells] = best_actions(mean_q)

        after, parents, odds = engine.successors(lanes, table[units][seen].astype(np.int64))
        stays = (after["outcome"] == Outcome.RUNNING) & (after["tail"] == lanes["tail"][parents])
        for left in np.unique(after["units"][stays]).tolist():
            these = stays & (after["units"] == left)
            waiting[left].append((after[these], (chances[parents] * odds)[these]))
    return table


def merged(parts: list[tuple[Records, Floats]]) -> tuple[Records, Floats]:
    """Lanes with the same units and their chances, with those that are alike added up."""
    lanes, chances = map(np.concatenate, zip(*parts, strict=True))
    columns = [lanes[name].astype(np.int64) for name in ("tail", "state", "shown")]
    keys = np.ravel_multi_index(columns, [column.max() + 1 for column in columns])
    _, first, where = np.unique(keys, return_index=True, return_inverse=True)
    return lanes.take(first).astype(LANE), np.bincount(where, chances).astype(float)


def floor(split: Literal["train", "test"] = "test") -> float:
    engine = Settings.of(tasks="varied", split=split).engine
    return recov_env.evaluate(Memoryless(engine), env_id=HARD_ENV_ID, split=split, exact=True).err


if __name__ == "__main__":
    for split in ("train", "test"):
        print(f"{split}: {floor(split):.4f}")
