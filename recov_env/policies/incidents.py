"""Policies for the incident model: the built-in recoveries, and those that read its observation."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from recov_env._util.errors import brief, suggestion
from recov_env.core.actions import ACTIONS, Action, checked_action
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.recoveries import RECOVERIES, History, Recovery
from recov_env.envs.incident_observation import action_mask, observe
from recov_env.envs.incident_settings import VERSIONS
from recov_env.policies.batch import BatchPolicy, Memory
from recov_env.policies.builtin import built_in
from recov_env.policies.callables import CallablePolicy
from recov_env.policies.chat import ChatPolicy
from recov_env.policies.loading import PolicyArgument, read_policy
from recov_env.policies.stepwise import StepwiseRecovery
from recov_env.policies.wrappers.policy import FunctionAgent, ObservingAgent

Known = tuple[Belief, History]


class IncidentPolicy(ABC):
    """Decides for several incidents at once."""

    name: str
    width = 1024  # the most incidents to play side by side
    needs_replay = False  # whether it could change while its identity does not

    def identity(self) -> str:
        return self.name

    def blank_memory(self, count: int) -> Memory:
        return np.zeros(count, np.int64)

    @abstractmethod
    def decide(self, known: Sequence[Known], memory: Memory) -> tuple[list[int], Memory]:
        """An action for each incident, and the memory for the next turn."""


class RulePolicy(IncidentPolicy):
    def __init__(self, name: str) -> None:
        self.name = name

    def decide(self, known: Sequence[Known], memory: Memory) -> tuple[list[int], Memory]:
        return [RECOVERIES[self.name](*each) for each in known], memory


class ObservingPolicy(IncidentPolicy):
    """A model or a user's function, which is shown ToolIncident's observation of one version."""

    def __init__(self, agent: ObservingAgent, version: int) -> None:
        self.name, self.width, self._agent, self._version = agent.name, agent.width, agent, version
        self.needs_replay = isinstance(agent, FunctionAgent)

    def identity(self) -> str:
        return self._agent.identity()

    def blank_memory(self, count: int) -> Memory:
        return self._agent.blank_memory(count)

    def decide(self, known: Sequence[Known], memory: Memory) -> tuple[list[int], Memory]:
        observations = [observe(belief, self._version) for belief, _ in known]
        actions, memory = self._agent.respond(
            observations, lambda: [action_mask(belief) for belief, _ in known], memory
        )
        return list(map(self._action, actions)), memory

    def _action(self, returned: object) -> int:
        try:
            return checked_action(returned)
        except (TypeError, ValueError):
            raise ValueError(
                f"policy {self.name} must return an action from 0 to {ACTIONS - 1}, not "
                f"{brief(returned)}"
            ) from None

    def as_recovery(self) -> Recovery:
        """This policy as a `Recovery` for live play, which asks about each incident anew."""
        if (memory := self.blank_memory(1)).dtype != np.int64:
            raise ValueError(
                f"{self.name} has memory, so it cannot play live. The observation holds all that "
                "the oracle knows, so a model without memory loses nothing"
            )
        act = functools.lru_cache(2**16)(lambda belief: self.decide([(belief, ())], memory)[0][0])
        return lambda belief, _: Action(act(belief))


def read_any(policy: PolicyArgument) -> PolicyArgument:
    """Loads a policy, unless it is a built-in, whose name can serve in either model."""
    is_named = isinstance(policy, str) and (policy in RECOVERIES or built_in(policy))
    return policy if is_named or isinstance(policy, StepwiseRecovery) else read_policy(policy)


def env_trained_on(policy: object) -> str | None:
    """The id of the incident env that a loaded model was trained on, if any."""
    version = policy.incident_version if isinstance(policy, BatchPolicy) else None
    return None if version is None else list(VERSIONS)[version]


def load_incident_policy(policy: PolicyArgument, version: int) -> IncidentPolicy:
    """Loads a policy for incidents. A model sees its own version, and a function `version`."""
    loaded = policy.name if isinstance(policy, StepwiseRecovery) else read_any(policy)
    if isinstance(loaded, str):
        if loaded not in RECOVERIES:
            raise ValueError(f"{loaded!r} plays only on plans; {suggestion(loaded, RECOVERIES)}")
        return RulePolicy(loaded)
    assert isinstance(loaded, BatchPolicy | ChatPolicy)
    if isinstance(loaded, CallablePolicy) and not loaded.runs_own_loop:
        return ObservingPolicy(FunctionAgent(loaded), version)
    if isinstance(loaded, BatchPolicy) and loaded.incident_version is not None:
        assert isinstance(loaded, ObservingAgent)
        return ObservingPolicy(loaded, loaded.incident_version)
    raise ValueError(
        f"{loaded.name} cannot play an incident env. Give a built-in, a function of the "
        "observation, or a model that was trained on that env. live.evaluate scores language "
        "models, and agents that run their own loop"
    )
