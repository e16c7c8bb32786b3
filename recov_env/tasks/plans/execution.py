"""Carrying out a task's steps: on a real database if it has one, and otherwise from its record.

Only the plan's own arguments are ever run. An agent's text decides whether a step runs, and never
reaches a tool.
"""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any

from pydantic import PrivateAttr

from recov_env.core.plans.task import Task
from recov_env.core.tools.tool import Function

JOURNAL = "CREATE TABLE _journal (step INTEGER NOT NULL, result TEXT NOT NULL)"


class DatabaseTask(Task):
    """A task of a Domain. In a task file it is an ordinary task, with recorded results."""

    _database: bytes = PrivateAttr()
    _functions: Mapping[str, Function] = PrivateAttr()


class RecordedTools:
    def __init__(self) -> None:
        self._done: set[int] = set()

    def run(self, step: int, recorded: Any) -> Any:
        self._done.add(step)
        return recorded

    def look_up(self, step: int, recorded: Any) -> dict[str, Any]:
        """What a write's check tool returns."""
        return {"landed": True, "result": recorded} if step in self._done else {"landed": False}


class DatabaseTools:
    def __init__(self, task: DatabaseTask, database: bytes) -> None:
        self._task = task
        self._functions = task._functions
        self.database = connect()
        self.database.deserialize(database)

    def __reduce__(self) -> tuple[Any, ...]:
        return DatabaseTools, (self._task, self.database.serialize())

    def __del__(self) -> None:
        self.database.close()

    def run(self, step: int, recorded: Any) -> Any:
        planned = self._task.steps[step]
        result = call(self._functions[planned.tool], self.database, planned.arguments or {})
        if planned.effect == "write":
            self.database.execute("INSERT INTO _journal VALUES (?, ?)", (step, json.dumps(result)))
        return result

    def look_up(self, step: int, recorded: Any) -> dict[str, Any]:
        row = self.database.execute(
            "SELECT result FROM _journal WHERE step = ?", (step,)
        ).fetchone()
        return {"landed": True, "result": json.loads(row[0])} if row else {"landed": False}


def open_tools(task: Task) -> RecordedTools | DatabaseTools:
    return (
        DatabaseTools(task, task._database) if isinstance(task, DatabaseTask) else RecordedTools()
    )


def connect() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    database.row_factory = sqlite3.Row
    return database


def call(function: Function, database: sqlite3.Connection, arguments: Mapping[str, Any]) -> Any:
    """Run a tool. A cursor stands for its first row."""
    result = function(database, **arguments)
    if isinstance(result, sqlite3.Cursor):
        result = next(iter(result.fetchall()), None)
    return dict(result) if isinstance(result, sqlite3.Row) else result
