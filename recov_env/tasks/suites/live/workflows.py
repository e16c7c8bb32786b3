"""The suite `workflows`, on a SQLite database for each episode."""

import functools
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from recov_env._util.errors import brief
from recov_env._util.json_paths import value_in
from recov_env.core.calls.arguments import Arguments
from recov_env.core.tools import ToolSchema
from recov_env.tasks import execution
from recov_env.tasks.execution import DatabaseTask
from recov_env.tasks.suites.live.operation import Operation, RequestError
from recov_env.tasks.suites.live.scenario import Call, Scenario, Selection
from recov_env.tasks.suites.workflows import workflows

_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'"
_KEYS = f"SELECT c.name, t.name FROM ({_TABLES}) AS t, pragma_table_info(t.name) AS c WHERE c.pk"


class _Database:
    def __init__(self, start: bytes) -> None:
        self._start = start

    @functools.cached_property
    def _table_of(self) -> dict[str, str]:
        """By the name of its primary key."""
        with _opened(self._start) as database:
            return dict(database.execute(_KEYS))

    def run(self, state: bytes, operation: Operation, arguments: Arguments) -> tuple[bytes, Any]:
        with _opened(state) as database:
            try:
                self._check_ids(database, arguments)
                result = execution.call(operation.code, database, arguments)
            except (OverflowError, UnicodeError) as error:  # a value that SQLite cannot hold
                raise RequestError(str(error)) from None
            if result is None:
                raise RequestError(f"nothing was found for {brief(arguments)}")
            return database.serialize(), result

    def _check_ids(self, database: sqlite3.Connection, arguments: Arguments) -> None:
        for key, value in arguments.items():
            table = self._table_of.get(key)
            sql = f"SELECT 1 FROM {table} WHERE {key} = ?"
            if table and not database.execute(sql, [value]).fetchall():
                raise RequestError(f"there is no {key} {value}")

    def view(self, state: bytes) -> dict[str, list[list[Any]]]:
        with _opened(state) as database:
            return {
                table: [list(row) for row in database.execute(f"SELECT * FROM {table}")]
                for table in self._table_of.values()
            }


@contextmanager
def _opened(state: bytes) -> Iterator[sqlite3.Connection]:
    with closing(execution.connect()) as database:
        database.deserialize(state)
        yield database


def select(split: str) -> Selection:
    tasks = [task for task in workflows() if isinstance(task, DatabaseTask)]
    operations = {each.name: each for task in tasks for each in _operations(task)}
    chosen = [task for task in tasks if split in (task.split, "all")]
    return Selection([_scenario(task, operations) for task in chosen], left_out={})


def _operations(task: DatabaseTask) -> Iterator[Operation]:
    schemas = _schemas(task)
    for step in task.steps:
        code = task._functions[step.tool]
        yield Operation(schemas[step.tool], code, step.effect, step.fallback, step.check)


def _schemas(task: DatabaseTask) -> dict[str, ToolSchema]:
    return {schema.name: schema for schema in map(ToolSchema.from_openai, task.tools or ())}


def _scenario(task: DatabaseTask, operations: Mapping[str, Operation]) -> Scenario:
    own = {step.tool: operations[step.tool] for step in task.steps}
    writes = [place for place, step in enumerate(task.steps) if step.effect != "read"]
    return Scenario(
        task.id,
        task.prompt or "",
        _Database(task._database),
        task._database,
        own,
        calls=[Call(step.tool, step.arguments or {}) for step in task.steps],
        answer=[value_in(task.steps[-1].result, path) for path in task.answer or ()],
        others=[operations[n] for n in _schemas(task) if n in operations and n not in own],
        ends_with=writes[-1] if ", and then " in (task.prompt or "") else None,
    )
