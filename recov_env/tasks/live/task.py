"""A task on real tools: as a user states it, and as an episode plays it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from recov_env._util.errors import brief, unknown
from recov_env._util.hashing import fraction
from recov_env.core.incidents.stakes import Stakes
from recov_env.core.tools.arguments import Arguments, Parameters
from recov_env.core.tools.schemas import ToolSchema
from recov_env.core.tools.tool import Tool, checked_tools

API_VERSION = "api_version"  # an optional parameter of each tool

Judge = Callable[[Any], object]  # given the agent's answer, tells whether the task is done
CallPair = tuple[str, Arguments]  # a tool's name, and the arguments by name


class ApiVersions:
    """The API versions released in one episode. Only reading the schema tells the latest.

    One comes out with each error that may be a change of schema, so that reading it does not give
    away the cause of an unexplained error. A real change also retires its tool's older versions.
    """

    def __init__(self, *key: object) -> None:
        self._key, self._names = key, list[str]()
        self.last_read: str | None = None
        self.release()

    def release(self) -> int:
        """Brings out a new version, and gives its number."""
        number = len(self._names)
        self._names.append(f"v{number + 1}-{int(fraction('api', number, *self._key) * 16**4):04x}")
        return number

    def read(self) -> str:
        self.last_read = self._names[-1]
        return self.last_read

    def is_older(self, arguments: Arguments, number: int) -> bool:
        """Whether a call is for a version before that one. One that names none is."""
        return str(arguments.get(API_VERSION)).strip().lower() not in self._names[number:]


@dataclass(frozen=True)
class Task:
    """A task on your own tools, with the calls that do it.

    Stating the calls lets the score see work that was left undone, and gives the report a `payoff`.

    Args:
        prompt: What the agent is asked to do.
        tools: A list of `Tool`.
        calls: One way to do the task, as pairs of a tool's name and its arguments by name. Only
            these calls meet faults, and a write beyond them is a duplicate or a stray.
        is_done: Takes the agent's answer, and tells whether the task got done.

    Example:
        >>> from recov_env import live
        >>> def task(rng):
        ...     order, refunds = rng.randrange(1000), []
        ...     def refund(order_id: int) -> None:
        ...         refunds.append(order_id)
        ...     return live.Task(
        ...         f"Refund order {order}.",
        ...         [live.Tool(refund, "write")],
        ...         calls=[("refund", {"order_id": order})],
        ...         is_done=lambda answer: refunds == [order],
        ...     )
        >>> live.evaluate("oracle", task, episodes=200).err
        0.0
    """

    prompt: str
    tools: Sequence[Tool]
    calls: Sequence[CallPair] | None = None
    is_done: Judge | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.prompt, str):
            raise TypeError(f"a Task's prompt must be text, not {brief(self.prompt)}")
        tools = {tool.name: tool for tool in checked_tools(self.tools)}
        checked_judge(self.is_done)
        if self.calls is None:
            return
        if not isinstance(self.calls, list | tuple) or not self.calls:
            raise TypeError(f"calls must be a list of at least one call, not {brief(self.calls)}")
        for call in self.calls:
            _check_call(call, tools)


def checked_judge(is_done: Judge | None) -> Judge | None:
    if not (is_done is None or callable(is_done)):
        raise TypeError(f"is_done must be a function of the answer, not {brief(is_done)}")
    return is_done


def _check_call(call: object, tools: Mapping[str, Tool]) -> None:
    match call:
        case [str(name), Mapping() as arguments]:
            if name not in tools:
                raise ValueError(f"calls: {unknown('tool', name, tools)}")
            if problem := Parameters(tools[name].function).problem_with(arguments):
                raise ValueError(f"calls: {name} {problem}")
        case _:
            example = '("refund", {"order_id": 7})'
            raise TypeError(f"calls must each look like {example}, not {brief(call)}")


class Solution(NamedTuple):
    """One way to do a task. Only a built-in suite knows more than the calls."""

    calls: Sequence[CallPair]
    answer: str | None = None
    # The places in `calls` for which a call to a tool, with some arguments, would do.
    places_of: Callable[[str, Arguments], Sequence[int]] | None = None
    # Whether the tool would now treat such a call as the oracle assumes.
    can_fail: Callable[[str, Arguments], bool] | None = None
    # For each call, the places of those whose results it needs. None if all are independent.
    needs: Sequence[Collection[int]] | None = None
    # Where checks are ordinary reads: whether one with some arguments would show a write with its.
    shows: Callable[[Arguments, Arguments], bool] | None = None
    # Whether a tool would reject such a call for its form, before any fault could strike it.
    rejects: Callable[[str, Arguments], bool] | None = None
    # Whether an idempotent write that is not stated can be a fair step, as signing in can.
    allows_other_settings: bool = False


class LiveTask(NamedTuple):
    """What one live episode is about."""

    id: str
    prompt: str
    tools: Sequence[Tool]
    schemas: Mapping[str, ToolSchema] = {}  # by name. The others are read from signatures.
    is_done: Judge | None = None
    solution: Solution | None = None
    stakes: Stakes | None = None  # which its prompt states. They replace the run's.
    versions: ApiVersions | None = None  # where a change of schema really changes the calls
