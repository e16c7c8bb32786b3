"""The vector env behind Stable-Baselines3's own vector API."""

# ruff: noqa: E402

import functools
from collections.abc import Sequence
from typing import Any, cast

from recov_env._util.errors import require
from recov_env.core import defaults

require("train", "stable_baselines3")

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from recov_env._util.errors import checked_seed
from recov_env.core.plans.observation import Observation
from recov_env.envs.incident import ToolIncidentEnv
from recov_env.envs.incident_settings import VERSIONS, incident_env_of
from recov_env.envs.settings import EnvArguments, preset
from recov_env.envs.vector import ToolRecoveryVectorEnv

_PER_ENV_METHODS = ("action_masks", "q_values", "render")


def make_sb3_env(
    n_envs: int = 256,
    seed: int | None = None,
    render_mode: str | None = None,
    env_id: str = defaults.ENV_ID,
    **arguments: Any,
) -> VecEnv:
    """Make a numeric env for Stable-Baselines3, with all its envs stepped in one call.

    Args:
        n_envs: How many episodes run side by side.
        seed: Env `i` is seeded with `seed + i`. With None, the episodes are random.
        render_mode: "ansi", "human", "rgb_array" or None.
        env_id: "ToolRecovery-v0", "ToolRecoveryHard-v0", "ToolIncident-v1" or "ToolIncident-v0".
        **arguments: The environment's: `tasks`, `split`, `noise`, `budget`, `effort`, `harm`,
            `gamma`, `reward`, `observation` and `regret`. `EnvArguments` explains them. For an
            incident env, those of `IncidentArguments`, such as `tool="varied"`.

    Returns:
        A `VecEnv` inside a `VecMonitor`, to hand to an algorithm.

    Example:
        >>> from stable_baselines3 import PPO
        >>> model = PPO("MlpPolicy", make_sb3_env(n_envs=8, noise=0.5), n_steps=8, device="cpu")
        >>> model.learn(64).num_timesteps
        64
    """
    count = defaults.checked_num_envs("n_envs", n_envs)
    venv: VecEnv
    if incident_id := incident_env_of(env_id, arguments):
        arguments |= {"version": VERSIONS[incident_id], "render_mode": render_mode}
        venv = _IncidentVecEnv([functools.partial(ToolIncidentEnv, **arguments)] * count)
    else:
        mode, given = AutoresetMode.SAME_STEP, preset(env_id) | cast(EnvArguments, arguments)
        venv = Sb3Adapter(ToolRecoveryVectorEnv(count, mode, render_mode, None, False, **given))
    if seed is not None:
        venv.seed(checked_seed(seed))
    monitored = VecMonitor(venv)
    monitored.reset_infos = venv.reset_infos  # SB3 never fills in a wrapper's own
    return monitored


class _IncidentVecEnv(DummyVecEnv):
    """A DummyVecEnv with no deep copy of each info, which takes longer than the step itself."""

    def step_wait(self) -> VecEnvStepReturn:
        (rows,), infos = self.buf_obs.values(), []
        for index, (env, action) in enumerate(zip(self.envs, self.actions.tolist(), strict=True)):
            obs, self.buf_rews[index], terminated, truncated, info = env.step(action)
            self.buf_dones[index], info["TimeLimit.truncated"] = terminated or truncated, truncated
            if terminated or truncated:
                info["terminal_observation"] = obs
                obs, self.reset_infos[index] = env.reset()
            rows[index] = obs
            infos.append(info)
        return rows.copy(), self.buf_rews.copy(), self.buf_dones.copy(), infos

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        # This way the env refuses a change of its arguments, which would otherwise be ignored.
        self.env_method("set_wrapper_attr", attr_name, value, indices=indices)


class Sb3Adapter(VecEnv):
    """The vector env as an SB3 VecEnv. It holds no separate envs, so all share each attribute."""

    def __init__(self, envs: ToolRecoveryVectorEnv) -> None:
        self.vector_env = envs
        self._actions: NDArray[Any] | None = None
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Observation:
        if any(options != self._options[0] for options in self._options):
            raise ValueError("set_options must give the same options to every env")
        obs, info = self.vector_env.reset(seed=self._seeds, options=self._options[0])
        self.reset_infos[:] = [{"task": task} for task in info["task"]]
        self._reset_seeds()
        self._reset_options()
        return obs

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        assert self._actions is not None, "step_async comes first"
        obs, rewards, ended, _, info = self.vector_env.step(self._actions)
        infos: list[dict[str, Any]] = [
            {"event": event, "TimeLimit.truncated": False} for event in info["event"].tolist()
        ]
        if has_regret := "regret" in info:
            for each, regret in zip(infos, info["regret"].tolist(), strict=True):
                each["regret"] = regret
        for index in np.flatnonzero(ended).tolist():
            infos[index].update(
                outcome=str(info["outcome"][index]),
                is_success=bool(info["is_success"][index]),
                terminal_observation=info["final_obs"][index],
            )
            if has_regret:
                infos[index]["episode_regret"] = float(info["episode_regret"][index])
            self.reset_infos[index] = {"task": str(info["task"][index])}
        return obs, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.vector_env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        values = self.vector_env.get_attr(attr_name)
        return [values[index] for index in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise ValueError(
                f"indices must name every env, as they share {attr_name!r}; "
                "to mix values, use SB3's make_vec_env"
            )
        setattr(self.vector_env, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "set_wrapper_attr":  # the one way that reaches the env in any VecEnv
            name, value = args
            self.set_attr(name, value, indices)
            return [True] * self.num_envs
        if method_name not in _PER_ENV_METHODS:
            allowed = ", ".join((*_PER_ENV_METHODS, "set_wrapper_attr"))
            raise AttributeError(f"env_method can call {allowed}, not {method_name!r}")
        rows = getattr(self.vector_env, method_name)(*args, **kwargs)
        return [None if rows is None else rows[index] for index in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[NDArray[Any] | None]:
        return self.env_method("render")
