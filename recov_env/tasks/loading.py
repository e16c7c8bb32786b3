"""Turns the `tasks` argument into tasks."""

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from recov_env._util.errors import brief, suggestion
from recov_env._util.files import StrPath
from recov_env.core.task import Task
from recov_env.tasks.task_file import parse_tasks, read_tasks

TasksArgument = StrPath | Sequence[Task | Mapping[str, Any]]

SUITES = ("controlled", "workflows", "diagnostic")  # those that the argument `noise` bears on
OWN_NOISE_SUITES = ("varied", "shifted")
# Each suite is a function of its name, in this module of `suites`. It is imported on first use.
ALL_SUITES = {name: name for name in SUITES} | dict.fromkeys(OWN_NOISE_SUITES, "varied")


def load_tasks(tasks: TasksArgument) -> tuple[Task, ...]:
    if isinstance(tasks, str) and tasks in ALL_SUITES:
        module = import_module(f"{__package__}.suites.{ALL_SUITES[tasks]}")
        suite: tuple[Task, ...] = getattr(module, tasks)()
        return suite
    if isinstance(tasks, str | os.PathLike):
        if not Path(tasks).exists():
            advice = suggestion(tasks, ALL_SUITES)
            raise ValueError(f"tasks {str(tasks)!r} is neither a file nor a suite; {advice}")
        return read_tasks(Path(tasks))
    if not isinstance(tasks, Sequence):
        raise TypeError(
            f"tasks must be a suite's name, a task file's path or a list, not {brief(tasks)}"
        )
    if not tasks:
        raise ValueError("tasks must hold at least one task, not an empty list")
    return parse_tasks((f"tasks[{index}]", task) for index, task in enumerate(tasks))
