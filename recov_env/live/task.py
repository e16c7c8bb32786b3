"""What one live episode is about, and where each episode's task comes from."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from recov_env._util.errors import brief
from recov_env.core.calls.arguments import Arguments
from recov_env.core.calls.tool import Tool, checked_tools, means_of
from recov_env.core.tools import ToolSchema
from recov_env.envs.live.tracker import Needed
from recov_env.policies.callables import CallablePolicy

ToolsArgument = Sequence[Tool] | Callable[[], Sequence[Tool]]


class Solution(NamedTuple):
    """One way to do a task, for the built-in agents."""

    calls: Sequence[tuple[str, Arguments]]
    answer: str


class LiveTask(NamedTuple):
    """Only a built-in suite knows the fields after the first three."""

    id: str
    prompt: str
    tools: Sequence[Tool]
    schemas: Mapping[str, ToolSchema] = {}  # by name. The others are read from signatures.
    needed: Needed | None = None
    is_done: Callable[[str], bool] | None = None  # judges the final state, and the answer
    solution: Solution | None = None


class TaskSource(Protocol):
    suite: str | None  # a built-in suite's name. Its tasks have solutions.
    has_prompts: bool
    shares_state: bool  # whether one episode can see another's writes

    def task(self, seed: int, episode: int) -> LiveTask:
        """Called once for each episode. Its tools may be used from any thread."""

    def identity(self) -> object:
        """JSON that a stored run is bound to."""

    def to_dict(self) -> dict[str, Any]:
        """What two runs must share to be compared."""


class OwnTools:
    """A user's tools, with prompts that are taken in turn."""

    suite: str | None = None

    def __init__(self, tools: ToolsArgument, prompts: Sequence[str] | None) -> None:
        self._tools = tools if callable(tools) else checked_tools(tools)
        self._prompts = [""] if prompts is None else _checked_prompts(prompts)
        self.has_prompts = prompts is not None
        self.shares_state = not callable(tools) and any(tool.effect != "read" for tool in tools)

    def task(self, seed: int, episode: int) -> LiveTask:
        place = episode % len(self._prompts)
        tools = checked_tools(self._tools()) if callable(self._tools) else self._tools
        return LiveTask(f"prompts[{place}]", self._prompts[place], tools)

    def identity(self) -> object:
        if callable(self._tools):
            return CallablePolicy(self._tools).identity()
        return {
            tool.name: [*means_of(tool), tool.key, tool.same, tool.required] for tool in self._tools
        }

    def to_dict(self) -> dict[str, Any]:
        return {"prompts_sha256": hashlib.sha256(ascii(self._prompts).encode()).hexdigest()}


def _checked_prompts(prompts: Any) -> list[str]:
    listed = list(prompts) if isinstance(prompts, list | tuple) else [prompts]
    if not listed or not all(isinstance(prompt, str) for prompt in listed):
        raise TypeError(f"prompts must be a list of at least one string, not {brief(prompts)}")
    return listed
