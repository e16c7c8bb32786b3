"""A user's own function, with what the oracle must know of it."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, get_args

from recov_env._util.errors import brief, flag, one_of, real_number, unknown
from recov_env.core.incidents.costs import HELPER_ROLES, ToolEffect, ToolSpec
from recov_env.core.tools.arguments import parameters_of
from recov_env.faults import ToolError

Function = Callable[..., Any]
ErrorHook = Callable[[ToolError], Exception]

_USUAL_KEY = "idempotency_key"


@dataclass(frozen=True)
class Tool:
    """One of your functions or methods, sync or async, and the helpers that it has to recover with.

    Args:
        function: What really runs.
        effect: "read"; "write", which must happen once; "idempotent", a write that is safe to
            repeat; or "keyed", one that is safe to repeat with the same idempotency key.
        fallback: Another function that does the same.
        check: Takes the write's arguments, or some of them. It returns the result if the write
            landed, and otherwise something false.
        reauth: Refreshes the credentials.
        inspect: Reads the current schema.
        key: The argument that holds a keyed tool's key. By default `idempotency_key`.
        same: The arguments in which two calls must agree to be the same call, or fields of
            them, as in "order.id". Without it, calls are compared by value, and prose, uuids and
            timestamps may differ in a retry.
        settles_within: The seconds after which a write that has not taken effect never will.
        atomic: For a guard: the function makes one request, with no retries of its own. So if it
            is refused, nothing has been written.
        required: False for a tool whose result the task can do without. It gets no faults.
        errors: Turns one of `recov_env.faults` into the exception that this tool's users catch,
            as `httpx_errors` and `requests_errors` do.
    """

    function: Function
    effect: ToolEffect
    _: KW_ONLY
    fallback: Function | None = None
    check: Function | None = None
    reauth: Function | None = None
    inspect: Function | None = None
    key: str | None = None
    same: Sequence[str] | None = None
    settles_within: float | None = None
    atomic: bool = False
    required: bool = True
    errors: ErrorHook | None = None

    def __post_init__(self) -> None:
        for role in ("function", *HELPER_ROLES, "errors"):
            if not callable(given := getattr(self, role)) and (given or role == "function"):
                raise TypeError(f"a Tool's {role} must be a function, not {_as_given(given)}")
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise TypeError(f"{self.name} yields, so calling it does nothing yet; make it return")
        one_of(f"the effect of {self.name}", self.effect, get_args(ToolEffect))
        flag("required", self.required)
        flag("atomic", self.atomic)
        if self.check and self.effect == "read":
            raise ValueError(f"{self.name} only reads, so there is nothing for a check to find")
        if self.settles_within is not None:
            if self.effect == "read":
                raise ValueError(f"{self.name} only reads, so it has no write to settle")
            real_number(f"settles_within of {self.name}", self.settles_within, 0, 1e9)
        if self.key and self.effect != "keyed":
            raise ValueError(f"{self.name} has a key, so its effect must be 'keyed'")
        if self.effect == "keyed":
            object.__setattr__(self, "key", self.key or _USUAL_KEY)
        if isinstance(self.same, str):
            object.__setattr__(self, "same", (self.same,))
        parameters = parameters_of(self.function) if self.key or self.same else None
        for name in filter(None, (self.key, *(self.same or ()))):
            if parameters and not parameters.takes(name.partition(".")[0]):
                problem = unknown("argument", name, parameters.names)
                raise ValueError(f"key and same of {self.name}: {problem}")
        roles = [self.name, *(name_of(helper) for _, helper in helpers_of(self))]
        if len(set(roles)) < len(roles):
            raise ValueError(f"{self.name} and its helpers each need a name of their own: {roles}")

    @functools.cached_property
    def name(self) -> str:
        """The function's name, by which the agent knows it.

        Example:
            >>> from recov_env import live
            >>> live.Tool(abs, "read").name
            'abs'
        """
        return name_of(self.function)


def _as_given(value: object) -> str:
    """Describes a wrong argument, and names where a framework's tool keeps its function."""
    for name in ("func", "coroutine", "function", "__wrapped__"):
        if callable(getattr(value, name, None)):
            return f"a {type(value).__name__}; give its .{name}"
    return brief(value)


def name_of(function: Function) -> str:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def helpers_of(tool: Tool) -> Iterator[tuple[str, Function]]:
    return ((role, helper) for role in HELPER_ROLES if (helper := getattr(tool, role)))


def spec_of(tool: Tool) -> ToolSpec:
    helpers = {role: True for role, _ in helpers_of(tool)}
    return ToolSpec(tool.effect, **helpers, settles_within=tool.settles_within)


def can_duplicate(tool: Tool) -> bool:
    return tool.effect in ("write", "keyed")


def checked_tools(tools: object) -> list[Tool]:
    if not isinstance(tools, list | tuple) or not tools:
        raise TypeError(f"tools must be a list of at least one live.Tool, not {brief(tools)}")
    for tool in tools:
        if not isinstance(tool, Tool):
            raise TypeError(
                f"tools must each be a live.Tool, as in live.Tool(f, 'read'), not {brief(tool)}"
            )
    names = [tool.name for tool in tools]
    if len(set(names)) < len(names):
        raise ValueError(f"two tools are named {max(names, key=names.count)!r}")
    functions_of(tools)
    return list(tools)


def functions_of(tools: Iterable[Tool]) -> dict[str, Function]:
    """Every function by name, helpers too. Tools may share a helper."""
    functions: dict[str, Function] = {}
    for tool in tools:
        for function in (tool.function, *(helper for _, helper in helpers_of(tool))):
            if functions.setdefault(name_of(function), function) != function:
                raise ValueError(f"two different functions are named {name_of(function)!r}")
    return functions
