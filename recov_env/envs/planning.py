"""The true transition model of ToolRecovery-v0, for planners."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, SupportsIndex

import numpy as np

from recov_env.core.actions import checked_action
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.outcomes import OUTCOME_NAMES
from recov_env.core.plans.engine.building import PlanProblem
from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import LANE, Flags, Floats, Record, Records
from recov_env.core.plans.observation import Observation

_PLACE = ["tail", "state", "units"]  # all of a lane that bears on its future, apart from luck
_RESULT = [*_PLACE, "shown", "event", "outcome"]


class Branch(NamedTuple):
    """One way that an action can go, with what `step` would then give."""

    chance: float
    observation: Observation
    reward: float
    event: str
    outcome: str | None  # None while the episode goes on
    state: "ModelState | None"  # None once it has ended


@dataclass(frozen=True)
class ModelState:
    """All that can be known at one point of an episode. It holds no seed, and so no hidden draw.

    States are hashable, and equal ones have the same future, so a search can cache its values.
    """

    _place: tuple[int, ...]
    _pays_regret: bool
    _problem: PlanProblem = field(hash=False, repr=False)
    _engine: Engine = field(compare=False, repr=False)

    @classmethod
    def of(cls, engine: Engine, lane: Record, pays_regret: bool) -> Self:
        return cls(lane[_PLACE].item(), pays_regret, engine.problem, engine)

    def transitions(self, action: SupportsIndex) -> list[Branch]:
        """Every result of an action that the agent could tell apart. The chances sum to 1."""
        actions = np.array([checked_action(action)])
        lanes, _, chances = self._engine.successors(self._lanes(), actions)
        _, first, places = np.unique(lanes[_RESULT], return_index=True, return_inverse=True)
        distinct, summed = lanes[first], np.bincount(places, chances).astype(float).tolist()
        return list(map(self._branch, distinct, summed, self._engine.observe(distinct)))

    def q_values(self) -> Floats:
        """The optimal value of each of the eight actions, in terms of the return."""
        values: Floats = self._engine.q_values(self._lanes())[0]
        return values

    def action_masks(self) -> Flags:
        """False for the actions that are idle or that the budget cannot pay for."""
        masks: Flags = self._engine.action_masks(self._lanes())[0]
        return masks

    def _lanes(self) -> Records:
        lanes = np.zeros(1, LANE)
        lanes[_PLACE] = self._place
        return lanes

    def _branch(self, lane: Record, chance: float, observation: Observation) -> Branch:
        reward = float(0.0 - lane["regret"] if self._pays_regret else lane["reward"])
        outcome = OUTCOME_NAMES[lane["outcome"]] if lane["outcome"] else None
        state = None if outcome else replace(self, _place=lane[_PLACE].item())
        return Branch(chance, observation, reward, EVENT_NAMES[lane["event"]], outcome, state)
