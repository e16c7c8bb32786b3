"""The built-in policies, for a loop that the user runs."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from recov_env._util.errors import brief, one_of, unknown
from recov_env.core.actions import ACTIONS, Action
from recov_env.core.incidents.recoveries import RECOVERIES
from recov_env.core.plans.engine.records import Ints
from recov_env.core.plans.situation import describe
from recov_env.envs.incident import ToolIncidentEnv
from recov_env.envs.incident_observation import version_behind
from recov_env.envs.single import ToolRecoveryEnv
from recov_env.envs.vector import ToolRecoveryVectorEnv
from recov_env.policies.batch import BatchPolicy, sample_actions
from recov_env.policies.builtin import BUILT_IN, Oracle, Scripted, built_in

NumericEnv = ToolRecoveryEnv | ToolRecoveryVectorEnv


def load_policy(name: str, env: Any = None) -> "StepwisePolicy | StepwiseRecovery":
    """Get a built-in policy as a function from an observation to an action.

    Call it once for each step. It needs no reset between episodes.

    Args:
        name: A built-in's name, such as "playbook", "backoff", "oracle" or "noisy-oracle:0.2". On
            an incident env: "oracle", "careful", "backoff", "retry", "give-up" or "bluff".
        env: The env that it will play: single, vector or from `make_sb3_env`, inside any wrappers.
            The policy then reads from it what is known so far, never a hidden draw, and acts just
            as it does in `evaluate`. Without one, the observation must be "summary" or "full", the
            oracles are refused, and "random" has no seed.

    Returns:
        A `Policy`. Given a vector env's observations, it gives an array of actions.

    Example:
        >>> env = gymnasium.make("ToolRecovery-v0")
        >>> obs, info = env.reset(seed=0)
        >>> load_policy("playbook")(obs).name
        'CALL'
        >>> oracle = load_policy("oracle", env)
        >>> env.step(oracle(obs))[-1]["regret"]
        0.0
    """
    if env is not None and _is_incident_env(env):
        return StepwiseRecovery(one_of("on an incident env, name", name, RECOVERIES), env)
    if (policy := built_in(name)) is None:
        if isinstance(name, str) and name in RECOVERIES:
            raise ValueError(f"{name} plays incidents: call load_policy({name!r}, an_incident_env)")
        raise ValueError(unknown("built-in policy", name, BUILT_IN))
    if env is None and isinstance(policy, Oracle):
        raise ValueError(f"{name} must know the whole task: call load_policy({name!r}, env)")
    return StepwisePolicy(policy, None if env is None else _inside(env))


def _inside(env: Any) -> NumericEnv:
    inner = getattr(env, "unwrapped", env)
    inner = getattr(inner, "vector_env", inner)  # of make_sb3_env
    if not isinstance(inner, NumericEnv):
        raise TypeError(
            "env must be ToolRecovery-v0, ToolRecoveryHard-v0 or ToolIncident-v1, from gym.make, "
            f"gym.make_vec or make_sb3_env, not {brief(inner)}"
        )
    return inner


def _is_incident_env(env: Any) -> bool:
    inner = getattr(env, "unwrapped", env)
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv) or hasattr(inner, "env_method"):
        return version_behind(_single_space(inner).shape) is not None
    return isinstance(inner, ToolIncidentEnv)


def _single_space(envs: Any) -> Any:
    return getattr(envs, "single_observation_space", envs.observation_space)


class StepwiseRecovery:
    """A built-in on an incident env: single, Gymnasium's vector env, or SB3's."""

    def __init__(self, name: str, env: Any) -> None:
        self.name, self._env = name, env.unwrapped

    def __repr__(self) -> str:
        return f"load_policy({self.name!r})"

    def __call__(self, obs: Any) -> Any:
        recovery, env = RECOVERIES[self.name], self._env
        if isinstance(env, ToolIncidentEnv):
            return recovery(*env.known())
        call = env.env_method if hasattr(env, "env_method") else env.call
        return np.array([recovery(*known) for known in call("known")], np.int64)


class StepwisePolicy:
    """A built-in on a plan's env. A rule's count restarts with each step that has no fault."""

    def __init__(self, policy: BatchPolicy, env: NumericEnv | None) -> None:
        self.built_in = policy
        self._env = env
        self._memory = policy.blank_memory(0)

    def __repr__(self) -> str:
        return f"load_policy({self.built_in.name!r})"

    def __call__(self, obs: Any) -> Any:
        if self._env is None:
            actions, is_single = self._from_observations(np.atleast_2d(obs)), np.ndim(obs) < 2
        else:
            actions, is_single = self._from_env(self._env), isinstance(self._env, ToolRecoveryEnv)
        return Action(actions[0]) if is_single else actions

    def _blank_actions(self, count: int) -> Ints:
        if len(self._memory) != count:
            self._memory = self.built_in.blank_memory(count)
        return np.empty(count, np.int64)

    def _from_observations(self, rows: Any) -> Ints:
        if not isinstance(self.built_in, Scripted):
            return np.random.default_rng().integers(ACTIONS, size=len(rows))
        actions = self._blank_actions(len(rows))
        for index, row in enumerate(rows):
            try:
                now = describe(row)
            except ValueError as error:
                advice = f"call load_policy({self.built_in.name!r}, env) for any observation"
                raise ValueError(f"{error}; {advice}") from None
            actions[index], self._memory[index] = self.built_in.rule(now, self._memory[index])
        return actions

    def _from_env(self, env: NumericEnv) -> Ints:
        actions = self._blank_actions(getattr(env, "num_envs", 1))
        for engine, lanes, envs in env._in_play():
            chances, self._memory[envs] = self.built_in.decide(engine, lanes, self._memory[envs])
            actions[envs] = sample_actions(chances, lanes)
        return actions
