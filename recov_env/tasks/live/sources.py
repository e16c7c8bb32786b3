"""Where each live episode's task comes from."""

import hashlib
import inspect
import random
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from recov_env._util.errors import brief
from recov_env._util.hashing import identity_of
from recov_env.core.tools.tool import Tool, checked_tools, spec_of
from recov_env.tasks.live.task import Judge, LiveTask, Solution, Task, checked_judge

ToolsArgument = Sequence[Tool] | Task | Callable[..., Sequence[Tool] | Task]


class TaskSource(Protocol):
    suite: str | None  # a built-in suite's name
    shares_state: bool  # whether one episode can see another's writes

    def task(self, seed: int, episode: int) -> LiveTask:
        """Makes an episode's task, once for each. Its tools may be used from any thread."""

    def identity(self) -> object:
        """JSON that a stored run is bound to."""

    def to_dict(self) -> dict[str, Any]:
        """What two runs must share to be compared."""


class OwnTools:
    """A user's tools with prompts that are taken in turn, or a user's tasks."""

    suite: str | None = None

    def __init__(
        self, tools: ToolsArgument, prompts: Sequence[str] | None, is_done: Judge | None = None
    ) -> None:
        self._tools, self._is_done = tools, checked_judge(is_done)
        self._prompts = None if prompts is None else _checked_prompts(prompts)
        self.fixed = None if callable(tools) else self._as_task(tools, 0)  # if all get the same
        self.shares_state = (
            any(t.effect != "read" for t in self.fixed.tools) if self.fixed else False
        )

    def task(self, seed: int, episode: int) -> LiveTask:
        made = self._tools
        if callable(made):
            made = made(random.Random(f"{seed} {episode}")) if _takes_rng(made) else made()
        return self._as_task(made, episode)

    def _as_task(self, made: Sequence[Tool] | Task, episode: int) -> LiveTask:
        if not isinstance(made, Task):
            prompts = self._prompts or [""]
            place = episode % len(prompts)
            return LiveTask(
                f"prompts[{place}]", prompts[place], checked_tools(made), {}, self._is_done
            )
        if self._prompts:
            raise ValueError("a Task has its own prompt, so give no prompts")
        if self._is_done and made.is_done:
            raise ValueError("the Task has its own is_done, so give no other")
        solution = Solution(made.calls) if made.calls else None
        return LiveTask(
            "task", made.prompt, made.tools, {}, made.is_done or self._is_done, solution
        )

    def identity(self) -> object:
        if self.fixed is None:
            assert callable(self._tools)
            return identity_of(self._tools)
        return {t.name: [*spec_of(t), t.key, t.same, t.required] for t in self.fixed.tools}

    def to_dict(self) -> dict[str, Any]:
        prompts = self._prompts or [self.fixed.prompt if self.fixed else ""]
        return {"prompts_sha256": hashlib.sha256(ascii(prompts).encode()).hexdigest()}


def _takes_rng(make: Callable[..., Any]) -> bool:
    parameters = inspect.signature(make).parameters.values()
    needed = (each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
    return any(each.default is each.empty or each.name == "rng" for each in needed)


def _checked_prompts(prompts: Any) -> list[str]:
    listed = list(prompts) if isinstance(prompts, list | tuple) else [prompts]
    if not listed or not all(isinstance(prompt, str) for prompt in listed):
        raise TypeError(f"prompts must be a list of at least one string, not {brief(prompts)}")
    return listed
