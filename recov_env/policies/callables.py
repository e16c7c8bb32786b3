"""Users' own policies: callables from an observation to an action, or from a chat to a reply."""

import copy
import inspect
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, SupportsIndex

import numpy as np

from recov_env._util.errors import brief
from recov_env._util.hashing import identity_of
from recov_env.core.actions import checked_action
from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import Floats, Records
from recov_env.core.plans.observation import Observation
from recov_env.envs.live.interface import Episode
from recov_env.policies.batch import BatchPolicy, Memory, certainly

_CHAT_HINT = "; a chat policy takes (messages, tools)"
_LOOP_HINT = "; an agent that runs its own loop is scored by live.evaluate, or recov live"
_OF_AN_EPISODE = {*dir(Episode), *Episode.__annotations__}


class Policy(Protocol):
    """Anything that can be called on an observation of ToolRecovery-v0, and gives an action.

    A plain function will do. A policy that remembers earlier turns also has a `reset()` method:
    each episode then gets its own copy, which is reset first.

    Example:
        >>> def stubborn(obs):
        ...     return Action.CALL if describe(obs).calls_left else Action.FINISH
        >>> policy: Policy = stubborn
        >>> evaluate(policy, noise=0, episodes=100).tsr
        1.0
    """

    def __call__(self, obs: Observation, /) -> SupportsIndex:
        """Choose an `Action`, or its number. `describe` names the fields of `obs`."""


class CallablePolicy(BatchPolicy):
    """A user's callable. One with `reset()` has memory, so each episode gets its own copy."""

    def __init__(self, policy: Callable[..., Any], name: str | None = None) -> None:
        super().__init__(name or getattr(policy, "__name__", type(policy).__name__))
        self._policy = policy
        self._has_memory = callable(getattr(policy, "reset", None))
        if self._has_memory:
            self.width = 1  # memory kept in a closure or a global is not copied

    def identity(self) -> str:
        return identity_of(self._policy, self.name)

    def blank_memory(self, count: int) -> Memory:
        if not self._has_memory:
            return super().blank_memory(count)
        memory = np.empty(count, object)
        for index in range(count):
            memory[index] = self.for_episode()
        return memory

    @property
    def reads_text(self) -> bool:
        """Whether it takes `(messages, tools)` in place of an observation."""
        return len(self._needed()) == 2

    @property
    def runs_own_loop(self) -> bool:
        """Whether its one argument is an episode, by name or by type, or it is async."""
        if not self.takes_one_argument:
            return False
        (parameter,) = self._needed()
        is_typed = re.search(r"\bEpisode\b", str(parameter.annotation)) is not None
        return parameter.name == "episode" or is_typed or inspect.iscoroutinefunction(self._policy)

    @property
    def takes_one_argument(self) -> bool:
        return len(self._needed()) == 1

    def _needed(self) -> list[inspect.Parameter]:
        try:
            parameters = inspect.signature(self._policy).parameters.values()
        except ValueError:
            return []
        return [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]

    def blaming(self) -> AbstractContextManager[None]:
        """A context for each use of the user's code, which says where an error came from."""
        return nullcontext()

    def for_episode(self) -> Any:
        if not self._has_memory:
            return self._policy
        try:
            fresh: Any = copy.deepcopy(self._policy)
        except TypeError as error:
            raise TypeError(
                f"policy {self.name} has reset(), so each episode needs a copy of it: {error}"
            ) from error
        with self.blaming():
            fresh.reset()
        return fresh

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        policies = memory if self._has_memory else [self._policy] * len(lanes)
        pairs = zip(policies, engine.observe(lanes), strict=True)
        with self.blaming():
            try:
                returned = [policy(obs) for policy, obs in pairs]
            except AttributeError as error:
                if isinstance(error.obj, np.ndarray) and error.name in _OF_AN_EPISODE:
                    raise TypeError(
                        f"policy {self.name} asked an observation for .{error.name}{_LOOP_HINT}"
                    ) from error
                raise
        return certainly([self._action(each) for each in returned]), memory

    def _action(self, returned: object) -> int:
        try:
            return checked_action(returned)
        except (TypeError, ValueError):
            hint = _CHAT_HINT + _LOOP_HINT if isinstance(returned, str | dict | None) else ""
            raise ValueError(
                f"policy {self.name} must return an action from 0 to 7, not {brief(returned)}{hint}"
            ) from None
