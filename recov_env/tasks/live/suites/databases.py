"""The tasks of a Domain as live scenarios, on a SQLite database for each episode."""

import functools
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from recov_env._util.errors import brief
from recov_env._util.json_values import value_in
from recov_env.core.plans.task import Task
from recov_env.core.tools.arguments import Arguments, copied
from recov_env.core.tools.schemas import ToolSchema
from recov_env.tasks.live.suites.scenario import Scenario
from recov_env.tasks.live.suites.selection import StatedCall
from recov_env.tasks.operation import Operation, RejectedCallError
from recov_env.tasks.plans import execution
from recov_env.tasks.plans.execution import DatabaseTask

_MOST_REMEMBERED_BYTES = 2**16  # of a database
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
_KEYS = f"SELECT c.name, t.name FROM ({_TABLES}) AS t, pragma_table_info(t.name) AS c WHERE c.pk"


class _Database:
    def __init__(self, start: bytes, checks_ids: bool) -> None:
        # With `checks_ids`, an argument that is named after a primary key must be in its table.
        self._start, self._checks_ids = start, checks_ids

    @functools.cached_property
    def _table_of(self) -> dict[str, str]:
        """Each table, by the name of its primary key."""
        with _opened(self._start) as database:
            return dict(database.execute(_KEYS)) if self._checks_ids else {}

    def run(self, state: bytes, operation: Operation, arguments: Arguments) -> tuple[bytes, Any]:
        """`execute` with its results remembered, since a Domain's tools and tasks repeat."""
        if len(state) > _MOST_REMEMBERED_BYTES:
            return self.execute(state, operation, arguments)
        after, result = _remembered(self, state, _Request(operation, arguments))
        return after, copied(result)

    def execute(
        self, state: bytes, operation: Operation, arguments: Arguments
    ) -> tuple[bytes, Any]:
        with _opened(state) as database:
            try:
                self._check_ids(database, arguments)
                result = execution.call(operation.code, database, arguments)
            except RejectedCallError:
                raise
            except Exception as error:  # such as a broken constraint, or a number too large
                raise RejectedCallError(f"{type(error).__name__}: {error}") from error
            if result is None:
                raise RejectedCallError(f"nothing was found for {brief(arguments)}")
            return state if (after := database.serialize()) == state else after, result

    def _check_ids(self, database: sqlite3.Connection, arguments: Arguments) -> None:
        for key, value in arguments.items():
            table = self._table_of.get(key)
            sql = f"SELECT 1 FROM {table} WHERE {key} = ?"
            if table and not database.execute(sql, [value]).fetchall():
                raise RejectedCallError(f"there is no {key} {value}")

    def view(self, state: bytes) -> dict[str, list[list[Any]]]:
        return (_rows if len(state) > _MOST_REMEMBERED_BYTES else _remembered_rows)(state)


def _rows(state: bytes) -> dict[str, list[list[Any]]]:
    with _opened(state) as database:
        tables = {name: name.replace('"', '""') for (name,) in database.execute(_TABLES)}
        return {
            name: [list(row) for row in database.execute(f'SELECT * FROM "{escaped}"')]
            for name, escaped in tables.items()
        }


_remembered_rows = functools.lru_cache(maxsize=512)(_rows)


class _Request:
    """A call as a key, which tells 1 from 1.0 and from True."""

    def __init__(self, operation: Operation, arguments: Arguments) -> None:
        self.operation, self.arguments = operation, arguments
        self._text = f"{operation.name} {arguments!r}"

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Request) and self._text == other._text


@functools.lru_cache(maxsize=1024)
def _remembered(database: _Database, state: bytes, request: _Request) -> tuple[bytes, Any]:
    return database.execute(state, request.operation, request.arguments)


@contextmanager
def _opened(state: bytes) -> Iterator[sqlite3.Connection]:
    with closing(execution.connect()) as database:
        database.deserialize(state)
        yield database


def scenarios_of(tasks: Sequence[Task], split: str, checks_ids: bool = False) -> list[Scenario]:
    made = [task for task in tasks if isinstance(task, DatabaseTask)]
    operations = {each.name: each for task in made for each in _operations(task)}
    chosen = [task for task in made if split in (task.split, "all")]
    return [_scenario(task, operations, checks_ids) for task in chosen]


def _operations(task: DatabaseTask) -> Iterator[Operation]:
    schemas = _schemas(task)
    for step in task.steps:
        code = task._functions[step.tool]
        yield Operation(schemas[step.tool], code, step.effect, step.fallback, step.check)


def _schemas(task: DatabaseTask) -> dict[str, ToolSchema]:
    return {schema.name: schema for schema in map(ToolSchema.from_openai, task.tools or ())}


def _scenario(
    task: DatabaseTask, operations: Mapping[str, Operation], checks_ids: bool
) -> Scenario:
    own = {step.tool: operations[step.tool] for step in task.steps}
    return Scenario(
        task.id,
        task.prompt or "",
        _Database(task._database, checks_ids),
        task._database,
        own,
        calls=[StatedCall(step.tool, step.arguments or {}) for step in task.steps],
        answer=[value_in(task.steps[-1].result, path) for path in task.answer or ()],
        others=[operations[n] for n in _schemas(task) if n in operations and n not in own],
    )
