"""Recovery on your own tools: score an agent on them, and guard them in production."""

import importlib
from typing import TYPE_CHECKING, Any

from recov_env.core.tools.tool import Tool
from recov_env.envs.live.errors import httpx_errors, requests_errors

if TYPE_CHECKING:
    from recov_env.evaluation.incidents.report import LiveComparison, LiveReport
    from recov_env.guard.events import GuardEvent
    from recov_env.guard.guard import guard
    from recov_env.live.evaluating import evaluate
    from recov_env.tasks.live.task import Task

__all__ = [
    "GuardEvent",
    "LiveComparison",
    "LiveReport",
    "Task",
    "Tool",
    "evaluate",
    "guard",
    "httpx_errors",
    "requests_errors",
]

# Loaded on first use, since most bring in the simulator.
_LAZY = {
    "GuardEvent": "recov_env.guard.events",
    "LiveComparison": "recov_env.evaluation.incidents.report",
    "LiveReport": "recov_env.evaluation.incidents.report",
    "Task": "recov_env.tasks.live.task",
    "evaluate": "recov_env.live.evaluating",
    "guard": "recov_env.guard.guard",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
