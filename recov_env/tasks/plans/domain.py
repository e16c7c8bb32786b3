"""Suites from typed Python functions that work on a SQLite database."""

import inspect
import random
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from recov_env._util.errors import count_in_memory, one_of, unknown
from recov_env._util.hashing import identity_of, split_of
from recov_env.core.plans.task import Effect, Task
from recov_env.core.tools.schemas import ToolSchema
from recov_env.core.tools.tool import Function
from recov_env.tasks.operation import Operation, schema_of
from recov_env.tasks.plans import execution

Decorated = TypeVar("Decorated", bound=Function)
Setup = Callable[[sqlite3.Connection, random.Random], Mapping[str, Any] | sqlite3.Row]

_PROMISES = {
    "read": "Read-only.",
    "write": "Must happen exactly once.",
    "idempotent": "Safe to repeat.",
}


class _Workflow(NamedTuple):
    name: str
    prompt: str
    tools: tuple[str, ...]
    answer: tuple[str, ...]
    split: Literal["train", "test"] | None


class Domain:
    """Your own tasks, from Python functions that work on a SQLite database.

    Register the functions with `tool`, chain them with `workflow`, and collect the `tasks`. A
    Domain can also be the `tools` of `live.evaluate` or of ToolRecoveryLive-v0.

    Your functions run many times. `tasks` runs `setup` once for each task, and each step twice, to
    record its result and to see that it repeats. In chat, every episode runs them again on a fresh
    copy of the database. So they must change nothing but `db`: no mail, payment or other real call.
    To score an agent on tools with real effects, use `recov_env.live`.

    Args:
        name: The start of each task's id.
        schema: SQL that makes the tables.
        setup: `setup(db, rng)` fills the tables for one task, and returns that task's facts: a
            mapping of the values that its prompt may mention.

    Example:
        >>> shop = Domain("shop", "CREATE TABLE sales (item)", lambda db, rng: {"item": "tea"})
        >>> @shop.tool("write", check=True)
        ... def sell(db, item: str):
        ...     "Record a sale."
        ...     return {"sale": db.execute("INSERT INTO sales VALUES (?)", [item]).lastrowid}
        >>> shop.workflow("sale", "Sell some {item}.", [sell])
        >>> evaluate("playbook", tasks=shop.tasks(), split="all", noise=0, episodes=100).tsr
        1.0
    """

    def __init__(self, name: str, schema: str, setup: Setup) -> None:
        self._name, self._schema, self._setup = name, schema, setup
        self._operations: dict[str, Operation] = {}
        self._workflows: list[_Workflow] = []

    def tool(
        self, effect: Effect, *, fallback: bool = False, check: bool = False
    ) -> Callable[[Decorated], Decorated]:
        """Register a function of the database and of typed arguments as a tool.

        It must be deterministic, and return a dict or a cursor whose first row is the result. Its
        docstring is the description that an agent reads. It runs many times, so it must change
        nothing but the database.

        Args:
            effect: "read", "write" (must happen exactly once) or "idempotent" (safe to repeat).
            fallback: Add a second tool that does the same, named `<tool>_backup`.
            check: Add a tool that tells whether the write landed, named `check_<tool>`.

        Returns:
            A decorator, which leaves the function as it is.
        """
        one_of("effect", effect, get_args(Effect))

        def register(function: Decorated) -> Decorated:
            name = function.__name__
            description = f"{inspect.getdoc(function) or ''} {_PROMISES[effect]}".strip()
            tool = ToolSchema(name, description, schema_of(function))
            helpers = f"{name}_backup" if fallback else None, f"check_{name}" if check else None
            self._operations[name] = Operation(tool, function, effect, *helpers)
            return function

        return register

    def workflow(
        self,
        name: str,
        prompt: str,
        tools: Sequence[Function],
        *,
        answer: Sequence[str] = (),
        split: Literal["train", "test"] | None = None,
    ) -> None:
        """Add a kind of task: a prompt, and the tools to call in order.

        If the prompt mentions `{item}`, a tool's `item` argument gets that fact. Any other
        argument gets the field of the same name from the latest result that has one.

        Args:
            name: The middle of each task's id.
            prompt: What the user asks for, with facts in braces.
            tools: Functions that were registered with `tool`.
            answer: The fields of the last result that the agent must report.
            split: The split of all its tasks. With None, about one in five is a test task.

        Example:
            >>> shop = Domain("shop", "CREATE TABLE sales (item)", lambda db, rng: {"item": "tea"})
            >>> @shop.tool("read")
            ... def quote(db, item: str):
            ...     return {"price": len(item)}
            >>> shop.workflow("price", "What does {item} cost?", [quote], answer=["price"])
            >>> shop.tasks(1)[0].prompt
            'What does tea cost?'
        """
        names = tuple(getattr(tool, "__name__", str(tool)) for tool in tools)
        for tool in names:
            if tool not in self._operations:
                raise ValueError(f"workflow {name!r}: {unknown('tool', tool, self._operations)}")
        fields = (answer,) if isinstance(answer, str) else tuple(answer)
        self._workflows.append(_Workflow(name, prompt, names, fields, split))

    def tasks(self, count: int = 10) -> list[Task]:
        """Make the tasks. They are the same on every call.

        Args:
            count: How many to make of each workflow.

        Returns:
            A list for the `tasks` argument of an environment or of `evaluate`.

        Example:
            >>> shop = Domain("shop", "CREATE TABLE sales (item)", lambda db, rng: {"item": "tea"})
            >>> @shop.tool("read")
            ... def quote(db, item: str):
            ...     return {"price": len(item)}
            >>> shop.workflow("price", "What does {item} cost?", [quote])
            >>> [task.id for task in shop.tasks(2)]
            ['shop-price-00', 'shop-price-01']
        """
        numbers = range(count_in_memory("count", count, bytes_each=1000))
        with closing(execution.connect()) as database:
            database.execute("PRAGMA page_size = 512")  # each episode copies the database
            database.executescript(f"{self._schema}; {execution.JOURNAL}")
            empty = database.serialize()
        return [self._task(workflow, n, empty) for workflow in self._workflows for n in numbers]

    def _identity(self) -> object:
        """What a stored live run is bound to, besides the tasks' prompts and calls."""
        tools = {
            name: [identity_of(each.code), each.effect, each.fallback, each.check]
            for name, each in self._operations.items()
        }
        return {"schema": self._schema, "setup": identity_of(self._setup), "tools": tools}

    def _task(self, workflow: _Workflow, number: int, empty: bytes) -> Task:
        task_id = f"{self._name}-{workflow.name}-{number:02}"
        split = workflow.split or split_of(task_id)
        with closing(execution.connect()) as database:
            database.deserialize(empty)
            facts = dict(self._setup(database, random.Random(task_id)))
            start = database.serialize()
            try:
                prompt = workflow.prompt.format(**facts)
            except KeyError as error:
                raise ValueError(f"{task_id}: {unknown('fact', error.args[0], facts)}") from None
            told = {
                name: value for name, value in facts.items() if f"{{{name}}}" in workflow.prompt
            }
            steps = self._play(task_id, workflow, told, database)
            database.deserialize(start)
            if steps != self._play(task_id, workflow, told, database):
                raise ValueError(f"{task_id}: its tools must give the same results on every run")
        plan = {"id": task_id, "split": split, "steps": steps, "answer": workflow.answer or None}
        task = execution.DatabaseTask.parse(
            {**plan, "prompt": prompt, "tools": self._listed(split)}, task_id
        )
        task._database = start
        task._functions = {name: self._operations[name].code for name in workflow.tools}
        return task

    def _play(
        self, task_id: str, workflow: _Workflow, told: dict[str, Any], database: sqlite3.Connection
    ) -> list[dict[str, Any]]:
        """Run the plan once with no faults, and record it."""
        steps: list[dict[str, Any]] = []
        known: dict[str, Any] = {}
        latest: dict[str, Any] = {}
        for name in workflow.tools:
            operation = self._operations[name]
            tool = operation.schema
            known = known | latest | told
            for needed in tool.required:
                if needed not in known:
                    raise ValueError(
                        f"{task_id}: no fact or earlier result gives {name} its {needed}"
                    )
            arguments = {key: known[key] for key in tool.parameters if key in known}
            uses = {key: key for key in arguments if key in latest and key not in told}
            latest = execution.call(operation.code, database, arguments)
            if not isinstance(latest, dict):
                raise ValueError(f"{task_id}: {name} must return a dict or a row, not {latest!r}")
            planned: dict[str, Any] = {"tool": name, "effect": operation.effect}
            planned |= {"fallback": operation.fallback, "check": operation.check}
            steps.append(
                {**planned, "arguments": arguments, "result": latest, "uses": uses or None}
            )
        spare_unused_reads(steps, [*(step["uses"] for step in steps[1:]), workflow.answer])
        return steps

    def _listed(self, split: str) -> list[dict[str, Any]]:
        """The tools that a task shows. A train task hides those that only test workflows use."""
        tested = {name for flow in self._workflows if flow.split == "test" for name in flow.tools}
        trained = {name for flow in self._workflows if flow.split != "test" for name in flow.tools}
        hidden = tested - trained if split == "train" else set()
        entries = [entry for name, entry in sorted(self._operations.items()) if name not in hidden]
        return [tool.to_openai() for entry in entries for tool in _with_helpers(entry)]


def _with_helpers(operation: Operation) -> list[ToolSchema]:
    tool = operation.schema
    fallback = [tool.fallback(operation.fallback)] if operation.fallback else []
    return [tool, *fallback, *([tool.check(operation.check)] if operation.check else [])]


def spare_unused_reads(steps: Sequence[dict[str, Any]], used: Sequence[object]) -> None:
    """Sets `stale` to 0 for each read whose result is not used, as nothing would show it."""
    for step, is_used in zip(steps, used, strict=True):
        if step["effect"] == "read" and not is_used:
            step["noise"] = {"stale": 0.0}
            step["fallback_noise"] = {"stale": 0.0} if step.get("fallback") else None
