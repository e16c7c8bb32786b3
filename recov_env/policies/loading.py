"""Turns a `policy` argument into a BatchPolicy, or a ChatPolicy for chat."""

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from recov_env._util.errors import brief, require, suggestion
from recov_env._util.files import StrPath, read_document
from recov_env.core import defaults
from recov_env.core.incidents.recoveries import RECOVERIES
from recov_env.policies.batch import BatchPolicy
from recov_env.policies.builtin import BUILT_IN, built_in
from recov_env.policies.callables import CallablePolicy, Policy
from recov_env.policies.chat import CallableChatPolicy, ChatPolicy, NumericChatPolicy
from recov_env.policies.exemplars.policy import ExemplarConfig, ExemplarPolicy
from recov_env.policies.llm.config import VERSION, LlmConfig
from recov_env.policies.llm.policy import LlmPolicy
from recov_env.policies.python_file import FilePolicy, PythonFile
from recov_env.policies.stepwise import StepwisePolicy, StepwiseRecovery
from recov_env.policies.wrappers.policy import FunctionAgent, WrappedPolicy
from recov_env.policies.wrappers.stack import Stack

_NAMES = [*dict.fromkeys([*BUILT_IN, "exemplar", *RECOVERIES])]


class Sb3Model(Protocol):
    def predict(self, observation: Any) -> Any: ...


ChatFunction = Callable[[list[Any], list[Any]], object]  # of the messages and the tools
OwnLoop = Callable[[Any], object]  # of an Episode, which only a live run has
PolicyArgument = StrPath | Policy | ChatFunction | OwnLoop | Sb3Model | BatchPolicy | ChatPolicy


def load_plan_policy(
    policy: PolicyArgument, chat: bool = False, stack: Stack | None = None
) -> BatchPolicy | ChatPolicy:
    """Loads a policy for plans. One that reads text plays in chat, and with `chat` any does."""
    loaded = read_policy(policy, stack)
    if isinstance(loaded, BatchPolicy) and loaded.incident_version is not None:
        raise ValueError(_not_for_plans(loaded.name))
    if isinstance(loaded, CallablePolicy) and loaded.runs_own_loop:
        raise ValueError(
            f"{loaded.name} runs its own loop, and such an agent is scored on live tools, in any "
            'order: use live.evaluate(agent, "operations"), or recov live AGENT.py --tools '
            "operations. In place of that suite's name, live.evaluate takes another's, a Domain, "
            "or your own tools"
        )
    if stack is not None and not isinstance(loaded, WrappedPolicy):
        loaded = _function_in(stack, loaded)
    return NumericChatPolicy(loaded) if chat and isinstance(loaded, BatchPolicy) else loaded


def _not_for_plans(name: str) -> str:
    return (
        f"{name} recovers from one failed call, and cannot play a plan: pass "
        f'env_id="{defaults.INCIDENT_ENV_ID}" (--env-id), or use live.evaluate (recov live)'
    )


def read_policy(
    policy: PolicyArgument, stack: Stack | None = None, built_ins: Sequence[str] = _NAMES
) -> BatchPolicy | ChatPolicy:
    """Loads a policy for any model. An agent that runs its own loop stays a CallablePolicy.

    `built_ins` are the names to suggest for a file that is not found.
    """
    loaded = _load(policy, stack, built_ins)
    if isinstance(loaded, CallablePolicy) and loaded.reads_text and not loaded.runs_own_loop:
        return CallableChatPolicy(loaded)
    return loaded


def _function_in(stack: Stack, policy: BatchPolicy | ChatPolicy) -> BatchPolicy:
    if not isinstance(policy, CallablePolicy):
        raise ValueError(
            f"wrap is for an SB3 model or a function of the observation, and {policy.name} is "
            "neither; without wrap it faces the same episodes"
        )
    return WrappedPolicy(FunctionAgent(policy), stack)


def _load(policy: Any, stack: Stack | None, built_ins: Sequence[str]) -> BatchPolicy | ChatPolicy:
    if isinstance(policy, BatchPolicy | ChatPolicy):
        return policy
    if isinstance(policy, StepwisePolicy):
        return policy.built_in
    if named := built_in(policy):
        return named
    if isinstance(policy, StepwiseRecovery) or (isinstance(policy, str) and policy in RECOVERIES):
        raise ValueError(_not_for_plans(repr(policy)))
    if isinstance(policy, str) and policy == "exemplar":
        return ExemplarPolicy(policy)
    if isinstance(policy, str | os.PathLike):
        return _load_file(Path(policy), stack, built_ins)
    # An SB3 model cannot exist unless SB3 is loaded, so this never needs to import it.
    sb3 = sys.modules.get("stable_baselines3.common.base_class")
    if sb3 is not None and isinstance(policy, sb3.BaseAlgorithm):
        from recov_env.policies.sb3 import loading

        return loading.policy_of(policy, stack)
    if inspect.isclass(policy):
        raise TypeError(f"policy must be an instance, not the class {policy.__name__}")
    if callable(policy):
        return CallablePolicy(policy)
    raise TypeError(
        "policy must be a built-in's name, an SB3 model, a callable or a file's path, "
        f"not {brief(policy)}"
    )


def _load_file(
    given: Path, stack: Stack | None, built_ins: Sequence[str]
) -> BatchPolicy | ChatPolicy:
    candidates = (given, given / "model.zip", given / "policy.yaml", Path(f"{given}.zip"))
    path = next((path for path in candidates if path.is_file()), None)
    if path is None:
        advice = suggestion(given, built_ins)
        raise ValueError(f"policy {str(given)!r} is neither a file nor a built-in; {advice}")
    if (suffix := path.suffix.lower()) == ".py":
        return FilePolicy(PythonFile(path, path.read_bytes()))
    if suffix in (".yaml", ".yml"):
        return _load_yaml(path)
    if suffix != ".zip":
        raise ValueError(f"policy {str(path)!r} must be a saved SB3 model (.zip), .py or .yaml")
    require("train", "stable_baselines3", "sb3_contrib")
    from recov_env.policies.sb3 import loading

    return loading.load(path, stack)


def _load_yaml(path: Path) -> ChatPolicy:
    fields = read_document(path)
    if isinstance(fields, dict) and fields.get("agent") == "exemplar":
        config = ExemplarConfig.read_file(path, VERSION)
        return ExemplarPolicy(str(path), config.retrieval, config.bank)
    return LlmPolicy(LlmConfig.read(path), str(path))
