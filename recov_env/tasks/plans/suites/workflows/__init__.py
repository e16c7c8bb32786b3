"""The suite `workflows`: retail, travel and cloud operations, on real SQLite state."""

import functools

from recov_env.core.plans.task import Task
from recov_env.tasks.plans.suites.workflows.cloud import cloud
from recov_env.tasks.plans.suites.workflows.retail import retail
from recov_env.tasks.plans.suites.workflows.travel import travel


@functools.cache
def workflows() -> tuple[Task, ...]:
    return tuple(task for domain in (retail, travel, cloud) for task in domain.tasks(8))
