"""The held-out episodes that go with the envs that a model trains on."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from recov_env.core import defaults
from recov_env.envs.incident_settings import IncidentSettings
from recov_env.envs.settings import DEFAULTS, Settings
from recov_env.evaluation.evaluating import refuse_plan_options
from recov_env.evaluation.incidents.evaluation import IncidentEvaluation
from recov_env.evaluation.incidents.report import LiveReport
from recov_env.evaluation.plans.evaluation import Sample
from recov_env.evaluation.plans.report import Report, make_report
from recov_env.policies.batch import BatchPolicy
from recov_env.policies.builtin import BUILT_IN
from recov_env.policies.incidents import IncidentPolicy
from recov_env.policies.sb3.loading import policy_of
from recov_env.policies.sb3.training_env import visit
from recov_env.policies.wrappers.stack import Stack, Wrap

_PAYOFFS = ("effort", "harm", "gamma")
# Wrappers that gym.make and SB3 add. None has an attribute named like an argument of the env.
_ADDED = {"Monitor", "OrderEnforcing", "PassiveEnvChecker", "TimeLimit"}


class HeldOutTasks:
    """Episodes on the test split. Where the training envs differ, each kind gets its share."""

    references = "oracle", "playbook"

    def __init__(self, training: Sequence[Settings], episodes: int, seed: int) -> None:
        for name in _PAYOFFS:
            if len({getattr(each, name) for each in training}) > 1:
                raise ValueError(
                    f"RegretCallback cannot add up the regrets of envs that differ in {name}; "
                    "call evaluate on the model for each value"
                )
        self.training = list(training)
        kinds = [each for index, each in enumerate(training) if training.index(each) == index]
        if episodes < len(training) and len(kinds) > 1:
            raise ValueError(f"episodes must be at least {len(training)}, as that many envs differ")
        shares = np.cumsum([0, *map(training.count, kinds)]) * episodes // len(training)
        self._parts = [
            Sample(evaluation_settings(settings), seed, range(start, end))
            for settings, (start, end) in zip(kinds, itertools.pairwise(shares), strict=True)
        ]
        self._whole = dataclasses.replace(self._parts[0], numbers=range(episodes))
        self.settings = self._whole.settings

    @property
    def config(self) -> dict[str, Any]:
        return {"observation": self.settings.observation, **self.settings.to_dict()}

    @property
    def caption(self) -> str:
        tasks = f"{len(self.settings.tasks)} {'held-out ' * self.settings.held_out}tasks"
        return f"{len(self._whole.numbers)} episodes on {tasks}"

    def load(self, policy: Any, wrap: Wrap | None = None) -> BatchPolicy:
        stack = None if wrap is None else Stack.made_by(wrap, self.settings)
        return BUILT_IN[policy] if isinstance(policy, str) else policy_of(policy, stack)

    def report(self, policy: BatchPolicy) -> Report:
        batches = (batch for part in self._parts for batch in part.numeric(policy, None))
        sums, breakdown = self._whole.summed(batches)
        return make_report(policy.name, self.settings, self._whole.seed, sums, breakdown)


class HeldOutIncidents:
    """Fresh incidents, drawn as in training from seeds of their own, as they have no split."""

    references = "oracle", "careful"

    def __init__(self, training: Sequence[IncidentSettings], episodes: int, seed: int) -> None:
        if any(each != training[0] for each in training):
            raise ValueError(
                "RegretCallback needs incident envs with the same arguments; to mix tools, "
                'give them tool="varied"'
            )
        self.training, self.caption = list(training), f"{episodes} incidents"
        self.evaluation = IncidentEvaluation(training[0], episodes, seed)
        self.config = {"env_id": training[0].env_id, **training[0].to_dict()}

    def load(self, policy: Any, wrap: Wrap | None = None) -> IncidentPolicy:
        refuse_plan_options(wrap=wrap)
        return self.evaluation.load(policy)

    def report(self, policy: IncidentPolicy) -> LiveReport:
        return self.evaluation.report(policy)


def held_out_for(training: Sequence[Any], episodes: int, seed: int) -> Any:
    """A HeldOutTasks or a HeldOutIncidents, for envs with these settings."""
    kind = HeldOutIncidents if isinstance(training[0], IncidentSettings) else HeldOutTasks
    return kind(training, episodes, seed)


def evaluation_settings(training: Settings) -> Settings:
    """The test split of the same tasks, if they have one."""
    has_test = any(task.split != "train" for task in training.suite)
    return dataclasses.replace(training, split="test" if has_test else training.split, regret=True)


def training_settings(venv: VecEnv) -> list[Settings] | list[IncidentSettings]:
    """The settings of each training env, as they are now."""
    if not venv.has_attr("settings"):
        ids = ", ".join(defaults.NUMERIC_ENV_IDS)
        raise ValueError(f"RegretCallback needs a model that trains on one of {ids}")
    for name in filter(None, visit(venv.unwrapped, _lost_argument)):
        raise ValueError(
            f"set_attr({name!r}, ...) reached only a wrapper, so training is unchanged; "
            f"use env_method('set_wrapper_attr', {name!r}, value)"
        )
    return venv.get_attr("settings")


def _lost_argument(outermost: Any) -> str | None:
    """An argument that SB3's `set_attr` has left on this wrapper, where the env never sees it."""
    names = DEFAULTS.keys() & vars(outermost) if type(outermost).__name__ in _ADDED else ()
    return min(names, default=None)
