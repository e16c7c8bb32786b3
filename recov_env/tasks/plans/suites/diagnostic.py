"""The suite `diagnostic`: most errors hide their cause, and reads are often stale."""

import functools

from recov_env._util.hashing import fraction
from recov_env.core.noise import NoiseEntries
from recov_env.core.plans.task import Step, Task
from recov_env.tasks.plans.suites.generating import generate

_MURKY = NoiseEntries(opaque=0.95, stale=0.3, flagged=0.5)
# Only three kinds of fault can be opaque, so most steps are spared the three commonest others.
_MURKIER = NoiseEntries(**_MURKY.entries(), timeout=0, outage=0, rate_limit=0)
_MURKIER_SHARE = 0.75


@functools.cache
def diagnostic() -> tuple[Task, ...]:
    return tuple(
        task.model_copy(update={"steps": tuple(_murky(task.id, step) for step in task.steps)})
        for task in generate("diagnostic")
    )


def _murky(task_id: str, step: Step) -> Step:
    noise = _MURKIER if fraction("murkier", task_id, step.tool) < _MURKIER_SHARE else _MURKY
    return step.model_copy(update={"noise": noise, "fallback_noise": step.fallback and noise})
