"""The engine as Python sees it: array operations on lanes, each an episode in progress."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recov_env.core import defaults
from recov_env.core.actions import ACTIONS, TIE, UNITS, Action, Slot
from recov_env.core.outcomes import Outcome
from recov_env.core.plans.engine import kernels, oracle, simulator
from recov_env.core.plans.engine.building import (
    CACHE_BYTES,
    PlanProblem,
    build_tables,
    task_groups,
    with_view,
)
from recov_env.core.plans.engine.records import LANE, NONE, Flags, Floats, Ints, Records, Tables
from recov_env.core.plans.observation import Observation
from recov_env.core.plans.tables import question_of
from recov_env.core.plans.tails import Tails
from recov_env.core.plans.views import VIEWS
from recov_env.core.plans.world import Draw


class Transition(NamedTuple):
    """The fields of a lane that tell of its latest action."""

    reward: float
    regret: float
    episode_regret: float
    event: int
    outcome: int
    state: int
    step: int


class Engine:
    """Simulates and solves one problem. It holds no episode, so environments can share it."""

    def __init__(self, problem: PlanProblem, cache_bytes: int = CACHE_BYTES) -> None:
        self.problem = problem
        self._tails = Tails.of(problem.plans)
        self.tables = build_tables(problem, self._tails, cache_bytes)
        self.view = defaults.OBSERVATION
        self._summary: Engine | None = None  # the one that this was made from
        self._others: dict[str, Tables] = {}

    def __reduce__(self) -> tuple[Callable[[PlanProblem, str], "Engine"], tuple[Any, ...]]:
        return _restored, (self.problem, self.view)

    def showing(self, view: str) -> "Engine":
        """The same engine with another observation, which must be able to hold the tasks."""
        summary = self._summary or self
        if view in (self.view, summary.view):
            return self if view == self.view else summary
        if view not in self._others:
            self._others[view] = with_view(summary.tables, view, self.problem, self._tails)
        other = object.__new__(type(self))
        vars(other).update(vars(self), tables=self._others[view], view=view, _summary=summary)
        return other

    @property
    def observation_size(self) -> int:
        return len(VIEWS[self.view].fields)

    def begin(self, seeds: ArrayLike, episodes: ArrayLike = 0, tasks: ArrayLike = NONE) -> Records:
        """New lanes at the start of these episodes. The three arguments broadcast."""
        columns = np.broadcast_arrays(np.array(seeds, np.uint64, ndmin=1), episodes, tasks)
        lanes = np.zeros(len(columns[0]), LANE)
        lanes["seed"] = columns[0]
        kernels.begin(self.tables, lanes, columns[1].astype(np.int64), columns[2].astype(np.int64))
        return lanes

    def cache_groups(self, lanes: Records) -> list[Records]:
        """The lanes in groups that are best played one after another, so as to solve tasks once."""
        groups = task_groups(self.tables)[lanes["task"]]
        return [lanes[groups == group] for group in np.unique(groups)]

    def act(self, lanes: Records, actions: Ints) -> None:
        kernels.act(self.tables, lanes, actions)

    def observe(self, lanes: Records) -> Observation:
        out = np.empty((len(lanes), self.observation_size), np.float32)
        kernels.observe(self.tables, lanes, out)
        return out

    def summarise(self, lanes: Records) -> Observation:
        """The observations that `describe` reads, whichever this engine shows."""
        return self.showing(defaults.OBSERVATION).observe(lanes)

    def action_masks(self, lanes: Records) -> Flags:
        out = np.empty((len(lanes), ACTIONS), np.bool_)
        kernels.action_masks(self.tables, lanes, out)
        return out

    def q_values(self, lanes: Records) -> Floats:
        self._require_oracle()
        out = np.empty((len(lanes), ACTIONS))
        oracle.q_values(self.tables, lanes, out)
        return out

    def _require_oracle(self) -> None:
        if not self.problem.has_oracle:
            raise ValueError("with regret=False there is no oracle to ask; use regret=True")

    # The next five serve the chat env, on its one lane.

    def restart(self, lanes: Records, episode: int, task: int) -> None:
        kernels.begin(self.tables, lanes, np.array([episode]), np.array([task]))

    def act_once(self, lanes: Records, action: Action) -> Transition:
        return Transition(*kernels.act_one(self.tables, lanes, int(action)))

    def drawn(self, lanes: Records, slot: Slot, draw: Draw) -> int:
        """A hidden draw of the tool's latest attempt."""
        return kernels.answer(self.tables, lanes, question_of(slot, draw))

    def idle_action(self, lanes: Records) -> Action:
        """An action that only spends a unit. There always is one, and a no-op has its Q."""
        useful = self.action_masks(lanes)[0]
        return next(action for action in Action if UNITS[action] == 1 and not useful[action])

    def misreport(self, lanes: Records) -> Transition:
        """FINISH with an answer that is sure to be wrong, and charge it the regret of that."""
        harm, lane = self.problem.harm, lanes[0]
        regret = max(0.0, self.q_values(lanes).max() + harm)
        episode_regret = lane["episode_regret"] + lane["discount"] * regret
        self.act_once(lanes, Action.FINISH)
        lane["outcome"], lane["reward"] = Outcome.WRONG_DATA, 0.0 - harm
        lane["regret"], lane["episode_regret"] = regret, episode_regret
        return Transition(*(lane[name].item() for name in Transition._fields))

    def budgets(self, lanes: Records) -> Ints:
        budgets: Ints = self.tables.tails["budget"][lanes["tail"]].astype(np.int64)
        return budgets

    def successors(self, lanes: Records, actions: Ints) -> tuple[Records, Ints, Floats]:
        """All that these actions can lead to: lanes, each one's parent's index, and its chance."""
        self._require_oracle()
        branches = np.diff(self.tables.first_branch).reshape(-1, ACTIONS)
        # An action that carries over also takes the branches of the next step's fresh state.
        most = int((branches[lanes["state"], actions] + branches[0, actions] + 1).sum())
        out, parents, chances = np.empty(most, LANE), np.empty(most, np.int64), np.empty(most)
        count = kernels.successors(self.tables, lanes, actions, out, parents, chances)
        kept = np.flatnonzero(chances[:count])
        return out.take(kept), parents[kept], chances[kept]


@functools.lru_cache(maxsize=2)  # a training split and its test split
def engine_for(problem: PlanProblem) -> Engine:
    return Engine(problem)


def _restored(problem: PlanProblem, view: str) -> Engine:
    return engine_for(problem).showing(view)


def best_actions(q_values: Floats) -> Ints:
    """The oracle's choice in each row: among equal values GIVE_UP, then the lowest index."""
    tied = q_values.max(axis=-1, keepdims=True) - q_values <= TIE
    return np.where(tied[..., Action.GIVE_UP], Action.GIVE_UP, tied.argmax(axis=-1))


def policy_draws(lanes: Records) -> Floats:
    out = np.empty(len(lanes))
    simulator.policy_draws(lanes, out)
    return out
