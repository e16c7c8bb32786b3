"""Stable-Baselines3 models as policies."""

import hashlib
import inspect
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecNormalize

from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import Floats, Records
from recov_env.core.plans.views import view_behind
from recov_env.envs.incident_observation import version_behind
from recov_env.policies.batch import BatchPolicy, Memory, certainly
from recov_env.policies.wrappers import kinds
from recov_env.policies.wrappers.policy import Masks


class Sb3Policy(BatchPolicy):
    """An SB3 network that acts deterministically, with masks and state if it takes them."""

    def __init__(self, name: str, network: BasePolicy, scaler: VecNormalize | None = None) -> None:
        super().__init__(name)
        self._network: Any = network
        self._scaler = scaler
        self._takes_masks = "action_masks" in inspect.signature(network.predict).parameters
        self._is_recurrent = hasattr(network, "lstm_hidden_state_shape")
        self.incident_version = version_behind(shape := network.observation_space.shape)
        if shape:
            self.observation = view_behind(math.prod(shape))

    def scaled_by(self, scaler: VecNormalize | None) -> Self:
        return type(self)(self.name, self._network, scaler)

    def require_spaces(
        self, observations: spaces.Space[Any], actions: spaces.Space[Any], advice: str
    ) -> None:
        takes, acts_in = self._network.observation_space, self._network.action_space
        if (_outline(takes), _outline(acts_in)) != (_outline(observations), _outline(actions)):
            raise ValueError(
                f"policy {self.name} is not for ToolRecovery-v0 as it is: it takes observations "
                f"of shape {_outline(takes)} and acts in {acts_in}, not {_outline(observations)} "
                f"and {actions}. If it trained on that env, {advice}"
            )

    def identity(self) -> str:
        digest = hashlib.sha256()
        for tensor in self._network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return f"sb3 model {digest.hexdigest()[:16]}{kinds.statistics_of([self._scaler])}"

    def blank_memory(self, count: int) -> Memory:
        if not self._is_recurrent:
            return super().blank_memory(count)
        layers, _, size = self._network.lstm_hidden_state_shape
        return np.zeros((count, 2, layers, size), np.float32)

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        obs = engine.observe(lanes)
        actions, memory = self._predict(obs, lambda: engine.action_masks(lanes), memory)
        return certainly(actions), memory

    def respond(
        self, observations: Sequence[Any], masks: Masks, memory: Memory
    ) -> tuple[Sequence[Any], Memory]:
        return self._predict(_stacked(observations), masks, memory)

    def _predict(self, obs: Any, masks: Masks, memory: Memory) -> tuple[Any, Memory]:
        extras: dict[str, Any] = {}
        if self._scaler is not None:
            obs = self._scaler.normalize_obs(obs)
        if self._takes_masks:
            extras["action_masks"] = np.asarray(masks())
        if self._is_recurrent:  # SB3 wants (hidden, cell), each (layers, lanes, size)
            extras["state"] = tuple(np.ascontiguousarray(memory.transpose(1, 2, 0, 3)))
        actions, state = self._network.predict(obs, deterministic=True, **extras)
        if self._is_recurrent:
            memory = np.stack(state).transpose(2, 0, 1, 3)
        return actions, memory


def _stacked(observations: Sequence[Any]) -> Any:
    if isinstance(observations[0], dict):
        return {key: _stacked([obs[key] for obs in observations]) for key in observations[0]}
    return np.stack(observations)


def _outline(space: spaces.Space[Any]) -> object:
    """What of a space a network is built for. SB3 turns images around by itself."""
    if isinstance(space, spaces.Dict):
        return {key: _outline(part) for key, part in space.items()}
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    return sorted(space.shape or ()) if is_image_space(space) else space.shape
