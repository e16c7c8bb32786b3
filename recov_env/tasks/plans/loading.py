"""The `tasks` argument: a suite's name, a list, or a task file with one task on each line."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from recov_env._util.errors import brief, suggestion
from recov_env._util.files import StrPath, read_records, replacing
from recov_env._util.schema import without_version
from recov_env.core.plans.task import Task

VERSION = 1

TasksArgument = StrPath | Sequence[Task | Mapping[str, Any]]

SUITES = ("controlled", "workflows", "diagnostic")  # those that the argument `noise` bears on
OWN_NOISE_SUITES = ("varied", "shifted")
# Each suite is a function of its name, in this module of `suites`. It is imported on first use.
ALL_SUITES = dict.fromkeys(SUITES, "generated") | {"workflows": "workflows"}
ALL_SUITES |= dict.fromkeys(OWN_NOISE_SUITES, "varied")


def _parse_tasks(records: Iterable[tuple[str, object]]) -> tuple[Task, ...]:
    """Validate records, each given after where it stands, and refuse an id used twice."""
    tasks = []
    places: dict[str, str] = {}
    for where, record in records:
        task = Task.parse(without_version(record, VERSION, where), where)
        if task.id in places:
            raise ValueError(f"{where}: the id {task.id!r} is already used ({places[task.id]})")
        places[task.id] = where
        tasks.append(task)
    return tuple(tasks)


def read_tasks(path: Path) -> tuple[Task, ...]:
    tasks = _parse_tasks(read_records(path))
    if not tasks:
        raise ValueError(f"{path} is empty: line 1 should hold a task")
    return tasks


def task_line(task: Task) -> str:
    return json.dumps({"version": VERSION, **task.model_dump(mode="json", exclude_defaults=True)})


def write_tasks(path: Path, tasks: Iterable[Task]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(task_line(task) + "\n" for task in tasks)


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
    return _parse_tasks((f"tasks[{index}]", task) for index, task in enumerate(tasks))
