"""From a benchmark's reference calls to a task: the rules that every importer shares."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

from recov_env.errors import one_of, real_number, whole_number
from recov_env.model.task import Effect, Task
from recov_env.suites.hashing import fraction, split_of

_READING_VERBS = {
    *("calculate", "check", "compute", "describe", "display", "estimate", "fetch", "find"),
    *("get", "list", "lookup", "query", "read", "retrieve", "search", "show", "view"),
}


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    asked: str  # all that the user had said by then


@dataclass
class Import:
    """Gathers tasks, and accounts for every record that does not become one."""

    fallbacks: float = 0.6
    checks: float = 0.8
    seed: int = 0
    effects: Mapping[str, str] = field(default_factory=dict)  # the user's, over any table

    tasks: dict[str, Task] = field(default_factory=dict, init=False)
    skipped: list[str] = field(default_factory=list, init=False)
    guessed: dict[str, Effect] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        real_number("fallbacks", self.fallbacks, 0, 1)
        real_number("checks", self.checks, 0, 1)
        whole_number("seed", self.seed, 0)
        for tool, effect in self.effects.items():
            one_of(f"the effect of {tool!r}", effect, get_args(Effect))

    def skip(self, where: str, reason: object) -> None:
        self.skipped.append(f"{where}: {reason}")

    def add(self, task_id: str, calls: Sequence[Call], table: Mapping[str, Effect]) -> None:
        """Make a task of these calls, or raise a ValueError that says why not."""
        if task_id in self.tasks:
            raise ValueError(f"the id {task_id!r} is already used")
        effects = {call.tool: self._effect(call.tool, table) for call in calls}
        kept = [
            call
            for call, before in zip(calls, (None, *calls), strict=False)
            if not (before and call[:2] == before[:2] and effects[call.tool] == "read")
        ]
        if not kept:
            raise ValueError("it has no calls")
        steps = [self._step(task_id, kept, n, effects[call.tool]) for n, call in enumerate(kept)]
        task = Task.parse({"id": task_id, "split": split_of(task_id), "steps": steps}, task_id)
        task.budget_under(None)
        self.tasks[task_id] = task

    def _effect(self, tool: str, table: Mapping[str, Effect]) -> str:
        if known := self.effects.get(tool) or table.get(tool):
            return known
        words = re.findall(r"[A-Z]?[a-z]+", tool)
        self.guessed[tool] = "read" if words and words[0].lower() in _READING_VERBS else "write"
        return self.guessed[tool]

    def _step(self, task_id: str, calls: Sequence[Call], index: int, effect: str) -> dict[str, Any]:
        tool, arguments, _ = calls[index]
        step: dict[str, Any] = {"tool": tool, "effect": effect, "arguments": arguments}
        if fraction("fallback", self.seed, task_id, tool) < self.fallbacks:
            step["fallback"] = f"{tool}_backup"
        if effect == "write" and fraction("check", self.seed, task_id, tool) < self.checks:
            step["check"] = f"check_{tool}"
        if effect == "read" and not _result_is_used(calls, index):
            step["noise"] = {"stale": 0.0}
            if "fallback" in step:
                step["fallback_noise"] = {"stale": 0.0}
        return step


def _result_is_used(calls: Sequence[Call], index: int) -> bool:
    """The last result is the answer. Another is used if the next call has an unexplained value."""
    if index + 1 == len(calls):
        return True
    following = calls[index + 1]
    earlier = json.dumps([call.arguments for call in calls[: index + 1]], ensure_ascii=False)
    known = f"{following.asked} {earlier}".casefold()
    return any(value.casefold() not in known for value in _values(following.arguments))


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif isinstance(value, str):
        yield value
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield str(value).removesuffix(".0")
