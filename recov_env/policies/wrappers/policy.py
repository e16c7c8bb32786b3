"""A policy together with its wrappers, as one policy of the plain env.

A wrapper calls `step` itself: once, several times or not at all. So each episode is first
rehearsed on a stand-in env, inside its own copy of the wrappers. The actions that reach the
stand-in are the policy's, and are scored like those of any other.
"""

import copy
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from recov_env.core.actions import Action, checked_action
from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import Floats, Records
from recov_env.envs.settings import Settings
from recov_env.policies.batch import BatchPolicy, Memory, certainly
from recov_env.policies.callables import CallablePolicy
from recov_env.policies.wrappers import kinds
from recov_env.policies.wrappers.stack import Group, Stack, StandIn, wrappers_of

Masks = Callable[[], Any]  # gives the action mask that goes with each observation

_COPIED_BYTES = 2**26  # for the copies of wrappers that are in use at once
_MOST_TURNS_PER_UNIT = 100  # beyond this, the wrappers are taken to swallow actions for ever
_PROBES = 512  # episodes that must show no memory, before exact evaluation


@runtime_checkable
class ObservingAgent(Protocol):
    """A policy that is shown observations, which need not be the env's own."""

    name: str
    width: int

    def identity(self) -> str: ...

    def blank_memory(self, count: int) -> Memory: ...

    def respond(
        self, observations: Sequence[Any], masks: Masks, memory: Memory
    ) -> tuple[Sequence[Any], Memory]: ...


class FunctionAgent:
    def __init__(self, policy: CallablePolicy) -> None:
        self.name, self.width, self._policy = policy.name, policy.width, policy

    def identity(self) -> str:
        return self._policy.identity()

    def blank_memory(self, count: int) -> Memory:
        return self._policy.blank_memory(count)

    def respond(
        self, observations: Sequence[Any], masks: Masks, memory: Memory
    ) -> tuple[Sequence[Any], Memory]:
        own = memory if memory.dtype == object else [self._policy.for_episode()] * len(memory)
        with self._policy.blaming():
            return [policy(obs) for policy, obs in zip(own, observations, strict=True)], memory


class _Slot(NamedTuple):
    group: Group
    place: int

    @property
    def env(self) -> StandIn:
        return self.group.envs[self.place]


class WrappedPolicy(BatchPolicy):
    """An agent in its wrappers. An episode that a wrapper cuts short counts as giving up."""

    def __init__(self, agent: ObservingAgent, stack: Stack) -> None:
        super().__init__(agent.name)
        self.width = min(agent.width, max(stack.num_envs, _COPIED_BYTES // stack.size))
        self._agent, self._stack = agent, stack
        self.observation = stack.observation
        self._env: StandIn | None = None

    def identity(self) -> str:
        return self._agent.identity() + self._stack.statistics

    def under(self, settings: Settings, exact: bool = False) -> BatchPolicy:
        super().under(settings)
        bound = self
        if self._env is None or self._env.settings is not settings:
            bound = copy.copy(self)
            bound._env = StandIn(settings, self._stack.reward)
        return bound._without_memory(settings) if exact else bound

    def blank_memory(self, count: int) -> Memory:
        return np.empty(count, object)

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        if memory[0] is None:
            for index, actions in enumerate(self._rehearse(lanes)):
                memory[index] = iter(actions)
        return certainly([next(actions, Action.GIVE_UP) for actions in memory]), memory

    def _slots(self, lanes: Records) -> list[_Slot]:
        assert self._env is not None, "`under` comes first"
        size, slots = self._stack.num_envs, []
        for start in range(0, len(lanes), size):
            part = lanes[start : start + size]
            envs = [self._env.playing(lane) for lane in np.resize(part, size)[:, None]]
            group = self._stack.open(envs)
            group.reset()
            slots += [_Slot(group, place) for place in range(len(part))]
        return slots

    def _rehearse(
        self, lanes: Records, watch: Callable[[Sequence[_Slot]], None] = lambda _: None
    ) -> list[list[int]]:
        """The actions that reach the env in each of these episodes."""
        with _global_draws_from(int(lanes["key"][0])):
            slots = everyone = self._slots(lanes)
            memory = self._agent.blank_memory(len(slots))
            for _ in range(_MOST_TURNS_PER_UNIT * (1 + int(lanes["units"].max()))):
                running = [index for index, slot in enumerate(slots) if not slot.env.is_over]
                if not running:
                    return [slot.env.actions for slot in everyone]
                slots = [slots[index] for index in running]
                watch(slots)
                memory = self._take_turn(slots, memory[running])
        raise ValueError(
            f"an episode of {self.name} never ends, as its wrappers keep its actions from the env: "
            "pass wrap= with a TimeLimit outside them"
        )

    def _take_turn(self, slots: Sequence[_Slot], memory: Memory) -> Memory:
        observations = [group.observation(place) for group, place in slots]
        actions, memory = self._agent.respond(
            observations, lambda: [group.masks(place) for group, place in slots], memory
        )
        by_group: defaultdict[Group, dict[int, Any]] = defaultdict(dict)
        for (group, place), action in zip(slots, actions, strict=True):
            by_group[group][place] = action
        for group, chosen in by_group.items():
            group.step(chosen)
        return memory

    def _without_memory(self, settings: Settings) -> BatchPolicy:
        """A form for exact evaluation, refused unless it acts like this one on some probes."""
        if self._agent.blank_memory(1).dtype != np.int64:
            return self  # which is refused, as any policy with memory is
        engine = settings.engine
        # A class does not tell what its wrapper remembers, so the two forms are compared.
        lanes = engine.begin(0, range(_PROBES))
        direct = _DirectPolicy(self._agent, self._slots(lanes[:1])[0].group, self.identity())
        refusal = ValueError(
            f"exact evaluation needs a function of the observation, and {self.name} in its "
            f"wrappers ({', '.join(self._stack.names)}) has memory, samples or can be cut short; "
            "evaluate it on sampled episodes, without exact"
        )
        expected: dict[int, list[int]] = {key: [] for key in lanes["key"].tolist()}

        def watch(slots: Sequence[_Slot]) -> None:
            now = np.concatenate([slot.env.lane for slot in slots])
            for (group, place), obs in zip(slots, direct.observe(engine, now), strict=True):
                if not _alike(group.observation(place), obs):
                    raise refusal
            chances, _ = direct.decide(engine, now, direct.blank_memory(len(now)))
            for slot, action in zip(slots, chances.argmax(axis=1).tolist(), strict=True):
                expected[slot.env.key].append(action)
                watched.add(slot.env)

        watched: set[StandIn] = set()
        if direct.time_limit <= max(plan.budget for plan in engine.problem.plans):
            raise refusal
        for start in range(0, _PROBES, self.width):
            self._rehearse(lanes[start : start + self.width], watch)
        if not all(env.has_ended and env.actions == expected[env.key] for env in watched):
            raise refusal
        return direct


class _DirectPolicy(BatchPolicy):
    """Applies only each wrapper's `observation` or `action`, so it can decide in any state."""

    def __init__(self, agent: ObservingAgent, group: Group, identity: str) -> None:
        super().__init__(agent.name)
        self._agent, self._group, self._identity = agent, group, identity
        wrappers = wrappers_of(group.outermost)
        self._views = [view for view in map(_view_of, wrappers) if view]
        self._moves = [each.action for each in wrappers if isinstance(each, gym.ActionWrapper)]
        limits = [each._max_episode_steps for each in wrappers if kinds.is_a(each, "TimeLimit")]
        self.time_limit = min(limits, default=np.inf)

    def identity(self) -> str:
        return self._identity

    def _visit(self, lanes: Records) -> Iterator[int]:
        """Puts the env in each state in turn, since a wrapper may ask it for more."""
        for index, lane in enumerate(lanes[:, None]):
            self._group.envs[0].move_to(lane)
            yield index

    def observe(self, engine: Engine, lanes: Records) -> list[Any]:
        plain = engine.observe(lanes)
        return [_through(self._views, plain[index]) for index in self._visit(lanes)]

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        chosen, memory = self._agent.respond(
            self.observe(engine, lanes),
            lambda: [self._group.masks(0) for _ in self._visit(lanes)],
            memory,
        )
        moves = [*reversed(self._moves), checked_action]
        return certainly([_through(moves, chosen[index]) for index in self._visit(lanes)]), memory


def _view_of(wrapper: Any) -> Callable[[Any], Any] | None:
    if isinstance(wrapper, gym.ObservationWrapper):
        return wrapper.observation
    return wrapper.normalize_obs if kinds.is_a(wrapper, "VecNormalize") else None


def _through(functions: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def _alike(shown: Any, other: Any) -> bool:
    """Whether two observations are equal but for rounding, since a VecEnv casts their type."""
    if isinstance(shown, dict) and isinstance(other, dict):
        return shown.keys() == other.keys() and all(_alike(shown[k], other[k]) for k in shown)
    if isinstance(shown, np.ndarray) and isinstance(other, np.ndarray):
        return shown.shape == other.shape and bool((abs(shown - other) < 1e-5).all())
    return bool(data_equivalence(shown, other))


@contextmanager
def _global_draws_from(key: int) -> Iterator[None]:
    """Seeds the global generators for a wrapper that uses them, and then restores training's."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    np.random.seed(key % 2**32)  # noqa: NPY002
    random.seed(key)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
