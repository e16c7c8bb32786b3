"""Turns an `agent` argument into a policy that can play live."""

from recov_env._util.errors import suggestion
from recov_env.core import defaults
from recov_env.core.incidents.recoveries import RECOVERIES
from recov_env.core.incidents.rules import VERSION
from recov_env.live.builtin import RecoveryAgent
from recov_env.policies.builtin import BUILT_IN
from recov_env.policies.callables import CallablePolicy
from recov_env.policies.chat import TurnPolicy
from recov_env.policies.incidents import ObservingPolicy, env_trained_on, load_incident_policy
from recov_env.policies.loading import PolicyArgument, read_policy
from recov_env.policies.own_loop import OwnLoopPolicy
from recov_env.policies.python_file import FilePolicy

Agent = OwnLoopPolicy | TurnPolicy


def needs_stated_calls(name: str) -> str:
    return (
        f"{name!r} must know which calls to make: give a built-in suite, or a "
        "live.Task with calls. Or give a function of `episode` that calls your tools"
    )


def load_agent(agent: PolicyArgument, timeout: float) -> Agent:
    if isinstance(agent, str) and agent in RECOVERIES:
        return RecoveryAgent(agent, RECOVERIES[agent], agent, timeout)
    if isinstance(agent, str) and agent in BUILT_IN:
        raise ValueError(f"{agent!r} does not play live; {suggestion(agent, RECOVERIES)}")
    loaded = read_policy(agent, built_ins=list(RECOVERIES))
    if env_trained_on(loaded):
        model = load_incident_policy(loaded, VERSION)
        assert isinstance(model, ObservingPolicy)
        return RecoveryAgent(model.name, model.as_recovery(), model.identity(), timeout)
    if isinstance(loaded, CallablePolicy) and loaded.runs_own_loop:
        return OwnLoopPolicy(loaded, timeout)
    if isinstance(loaded, TurnPolicy) and not loaded.needs_plan:
        return loaded
    is_function = isinstance(loaded, CallablePolicy) and not isinstance(loaded, FilePolicy)
    if is_function and isinstance(loaded, CallablePolicy) and loaded.takes_one_argument:
        return OwnLoopPolicy(loaded, timeout)
    raise ValueError(
        f"{loaded.name} cannot play live, where there is no plan and no observation. Give a "
        "function of `episode`, a function of `(messages, tools)`, a language model in native or "
        f"prompted mode, or a model that was trained on {defaults.INCIDENT_ENV_ID}"
    )
