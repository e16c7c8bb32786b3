"""The default suite. Its noise is the environment's alone."""

import functools

from recov_env.core.plans.task import Task
from recov_env.tasks.plans.suites.generating import generate


@functools.cache
def controlled() -> tuple[Task, ...]:
    return generate("controlled")
