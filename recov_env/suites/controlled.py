"""The default suite. Its noise is the environment's alone."""

import functools

from recov_env.model.task import Task
from recov_env.suites.generating import generate


@functools.cache
def controlled() -> tuple[Task, ...]:
    return generate("controlled")
