"""Tool-use tasks under random faults, with an exact oracle for the regret of every decision."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from recov_env import faults
from recov_env.core import defaults
from recov_env.core.actions import Action

if TYPE_CHECKING:
    from recov_env import live, pipeline_v0
    from recov_env.core.plans.situation import Situation, describe
    from recov_env.envs.live.interface import Episode
    from recov_env.envs.sb3 import make_sb3_env
    from recov_env.evaluation.comparing import aggregate, compare
    from recov_env.evaluation.evaluating import evaluate
    from recov_env.evaluation.plans.report import Aggregate, Comparison, Report
    from recov_env.policies.callables import Policy
    from recov_env.policies.stepwise import load_policy
    from recov_env.tasks.plans.domain import Domain
    from recov_env.tasks.plans.suites.varied import generate_tasks
    from recov_env.training.grpo.arguments import trl_arguments
    from recov_env.training.sb3.callback import RegretCallback

__version__ = "0.1.0"

__all__ = [
    "Action",
    "Aggregate",
    "Comparison",
    "Domain",
    "Episode",
    "Policy",
    "RegretCallback",
    "Report",
    "Situation",
    "aggregate",
    "compare",
    "describe",
    "evaluate",
    "faults",
    "generate_tasks",
    "live",
    "load_policy",
    "make_sb3_env",
    "pipeline_v0",
    "trl_arguments",
]

# Loaded on first use, so that importing the package stays quick and needs no extra.
_LAZY = {
    "core.plans.situation": ("Situation", "describe"),
    "envs.live.interface": ("Episode",),
    "envs.sb3": ("make_sb3_env",),
    "evaluation.comparing": ("aggregate", "compare"),
    "evaluation.evaluating": ("evaluate",),
    "evaluation.plans.report": ("Aggregate", "Comparison", "Report"),
    "policies.callables": ("Policy",),
    "policies.stepwise": ("load_policy",),
    "tasks.plans.domain": ("Domain",),
    "tasks.plans.suites.varied": ("generate_tasks",),
    "training.grpo.arguments": ("trl_arguments",),
    "training.sb3.callback": ("RegretCallback",),
}


def __getattr__(name: str) -> Any:
    if name in ("live", "pipeline_v0"):
        return importlib.import_module(f"{__name__}.{name}")
    for module, names in _LAZY.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


for _env_id, _arguments in defaults.PRESETS.items():
    gymnasium.register(
        _env_id,
        entry_point="recov_env.envs.single:ToolRecoveryEnv",
        vector_entry_point="recov_env.envs.vector:ToolRecoveryVectorEnv",
        kwargs=dict(_arguments),
    )
gymnasium.register(defaults.LIVE_ENV_ID, entry_point="recov_env.envs.live.env:ToolRecoveryLiveEnv")
for _version in (0, 1):
    gymnasium.register(
        f"ToolIncident-v{_version}",
        entry_point="recov_env.envs.incident:ToolIncidentEnv",
        kwargs={"version": _version},
    )
    gymnasium.register(
        f"ToolRecoveryChat-v{_version}",
        entry_point="recov_env.envs.chat:ToolRecoveryChatEnv",
        kwargs={"version": _version},
    )
