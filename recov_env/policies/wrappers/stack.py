"""All the wrappers between a policy and the env, and episodes in progress inside copies of them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import gymnasium as gym
import numpy as np

from recov_env._util.errors import brief
from recov_env.core import defaults
from recov_env.core.actions import checked_action
from recov_env.core.plans.engine.records import Records
from recov_env.core.plans.observation import Observation
from recov_env.envs import common
from recov_env.envs.episodic import EpisodicEnv
from recov_env.envs.settings import Settings
from recov_env.envs.single import ToolRecoveryEnv
from recov_env.policies.wrappers import kinds
from recov_env.policies.wrappers.snapshot import Snapshot, UncopyableError

_MOST_RESETS = 100

Wrap = Callable[[Any], Any]  # from an env to its wrapper: Gymnasium's, or an SB3 VecEnv

_VEC_WIDTH = 64  # of the VecEnvs that are built here


class StandIn(ToolRecoveryEnv):
    """Plays the one episode that it is given, whatever `reset` asks for, and notes its actions.

    Draws are keyed, so the same actions make the same episode again when they are scored.
    """

    def __init__(self, settings: Settings, reward: str | None = None) -> None:
        EpisodicEnv.__init__(self, settings, None)
        self.observation_space = common.observation_space(settings.observation)
        self.action_space = common.action_space()
        self._pays_regret = (reward or settings.reward) == "regret"
        self._start = settings.engine.begin(0)
        self._resets = 0
        self.actions: list[int] = []
        self.has_ended = False
        self.is_over = False  # it has ended, or a wrapper has cut it short

    def playing(self, lane: Records) -> Self:
        """A copy for the episode at whose start `lane` stands."""
        twin = copy.copy(self)
        twin._start, twin._given, twin.actions = lane.copy(), dict(self._given), []
        return twin

    @property
    def key(self) -> int:
        return int(self._start["key"][0])

    @property
    def lane(self) -> Records:
        return self._lanes

    def move_to(self, lane: Records) -> None:
        self._lanes, self._episode, self._running = lane, 0, True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        # A VecEnv goes on resetting and stepping this until its other envs are done too.
        self.is_over = self.is_over or bool(self.actions)
        if self._resets == 0:
            gym.Env.reset(self, seed=self.key)
        self._resets += 1
        if self._resets > _MOST_RESETS and not self.is_over:
            raise ValueError("a wrapper keeps resetting the env: pass wrap= without that wrapper")
        self._settings = self._playing  # the evaluation's, whatever a curriculum has set
        self.move_to(self._start.copy())
        task = self._playing.tasks[self._lanes["task"][0]]
        return self._engine.observe(self._lanes)[0], {"task": task.id}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        stepped = super().step(action)
        if not self.is_over:
            self.actions.append(checked_action(action))
            self.is_over = self.has_ended = stepped[2]
        return stepped


class _Rewrap:
    """Stands for a Snapshot where what `wrap` makes cannot be copied, by calling it again."""

    size = 2**20  # unknown, so few are made at a time

    def __init__(self, wrap: Wrap, wrappers: Sequence[Any]) -> None:
        self._wrap = wrap
        self.kinds = [type(wrapper) for wrapper in wrappers]
        self.statistics = kinds.statistics_of(wrappers)

    def around(self, env: Any, key: int) -> Any:
        outermost = _called(self._wrap, env)
        for wrapper in wrappers_of(outermost):
            kinds.freeze(wrapper)
        return outermost


@dataclass(frozen=True)
class Stack:
    """The wrappers between a policy and the env, ready to be copied around each episode."""

    inner: Snapshot | _Rewrap  # around each env
    outer: Snapshot | None = None  # around a VecEnv of `num_envs`, for which they may be sized
    num_envs: int = 1
    reward: str | None = None  # as in training, since a wrapper may show rewards to the policy
    is_vec: bool = False
    observation: str = defaults.OBSERVATION  # of the env inside

    @classmethod
    def made_by(cls, wrap: Wrap, settings: Settings) -> Self:
        """The stack that a user's `wrap` argument makes."""
        if not callable(wrap):
            raise TypeError(f"wrap must be a function from an env to an env, not {brief(wrap)}")
        env = StandIn(settings)
        outermost = _called(wrap, env)
        layers, vec_layers = _both_layers(outermost)
        if not layers or layers[0] is not env:
            raise TypeError(
                f"wrap must return the env that it is given, in wrappers, not {brief(outermost)}"
            )
        wrappers = wrappers_of(outermost)
        for scaler in filter(kinds.normalizes, wrappers):
            if any(each.count < 1 and not each.mean.any() for each in kinds.running_means(scaler)):
                raise ValueError(
                    f"wrap made a {type(scaler).__name__} with no statistics: "
                    "give it those of training, as its obs_rms"
                )
        is_vec = bool(vec_layers)
        try:
            outer = Snapshot(vec_layers, kinds.seen(vec_layers[1:])) if is_vec else None
            return cls(
                Snapshot(layers, kinds.seen(layers[1:])),
                outer,
                is_vec=is_vec,
                observation=settings.observation,
            )
        except UncopyableError:
            return cls(_Rewrap(wrap, wrappers), is_vec=is_vec, observation=settings.observation)

    @classmethod
    def empty(cls, observation: str | None = None) -> Self:
        return cls(Snapshot([], []), observation=observation or defaults.OBSERVATION)

    def stand_in(self) -> StandIn:
        """An env with the spaces that these wrappers are made for."""
        return StandIn(replace(Settings.of(), observation=self.observation))

    def inside(self, vec_layers: Sequence[Any]) -> Self:
        """This stack with the wrappers of a VecEnv around it."""
        if not (kept := kinds.that_matter(vec_layers[1:])):
            return self
        outer = Snapshot(vec_layers, kept)
        return replace(self, outer=outer, num_envs=vec_layers[0].num_envs, is_vec=True)

    def inside_new(self, wrap: Wrap) -> Self:
        """This stack with the wrappers that `wrap` puts around a VecEnv."""
        env = self.stand_in()
        envs = self.open([env.playing(env.lane) for _ in range(_VEC_WIDTH)], vectorized=True)
        return self.inside(kinds.layers_of(wrap(envs.outermost)))

    @property
    def _parts(self) -> list[Snapshot | _Rewrap]:
        return [self.inner, self.outer] if self.outer else [self.inner]

    @property
    def names(self) -> list[str]:
        return [kind.__name__ for part in self._parts for kind in part.kinds]

    @property
    def statistics(self) -> str:
        return "".join(part.statistics for part in self._parts)

    @property
    def size(self) -> int:
        """Roughly, the bytes that an episode's copy takes."""
        return 1 + self.inner.size + (self.outer.size // self.num_envs if self.outer else 0)

    def open(self, envs: Sequence[StandIn], vectorized: bool = False) -> "Group":
        wrapped = [self.inner.around(env, env.key) for env in envs]
        if not (vectorized or self.outer):
            return Group(wrapped[0], envs)
        venv = _vectorized(wrapped)
        return Group(self.outer.around(venv, envs[0].key) if self.outer else venv, envs)


class Group:
    """Episodes that step together: one in Gymnasium's wrappers, or those of a VecEnv."""

    def __init__(self, outermost: Any, envs: Sequence[StandIn]) -> None:
        self.outermost, self.envs = outermost, envs
        self._is_vec = not isinstance(outermost, gym.Env)
        self._observed: Any = None

    def reset(self) -> None:
        self._observed = self.outermost.reset() if self._is_vec else self.outermost.reset()[0]

    def step(self, actions: dict[int, Any]) -> None:
        """Steps the group, given an action for each env whose episode is not over."""
        if self._is_vec:
            spare = next(iter(actions.values()))
            every = np.array([actions.get(index, spare) for index in range(len(self.envs))])
            self._observed, _, dones, _ = self.outermost.step(every)
        else:
            self._observed, _, terminated, truncated, _ = self.outermost.step(actions[0])
            dones = [terminated or truncated]
        for index in np.flatnonzero(dones).tolist():
            self.envs[index].is_over = True

    def observation(self, index: int) -> Any:
        if not self._is_vec:
            return self._observed
        if isinstance(self._observed, dict):
            return {key: rows[index] for key, rows in self._observed.items()}
        return self._observed[index]

    def masks(self, index: int) -> Any:
        if self._is_vec:
            return self.outermost.env_method("action_masks", indices=[index])[0]
        return self.outermost.get_wrapper_attr("action_masks")()


def wrappers_of(outermost: Any) -> list[Any]:
    """All the wrappers, from the inside out. Under a VecEnv, those of its first env."""
    layers, vec_layers = _both_layers(outermost)
    return layers[1:] + vec_layers[1:]


def _both_layers(outermost: Any) -> tuple[list[Any], list[Any]]:
    layers = kinds.layers_of(outermost)
    if kinds.is_a(layers[0], "DummyVecEnv"):
        return kinds.layers_of(layers[0].envs[0]), layers
    return (layers, []) if isinstance(outermost, gym.Env) else ([], [])


def _called(wrap: Wrap, env: Any) -> Any:
    try:
        return wrap(env)
    except AttributeError as error:
        if error.name != "num_envs":
            raise
    return wrap(_vectorized([env]))  # it is a VecEnv's wrapper


def _vectorized(envs: Sequence[Any]) -> Any:
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([lambda env=env: env for env in envs])  # type: ignore[misc]
