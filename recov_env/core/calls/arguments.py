"""A call's arguments: by name, as a copy, and as another function takes them."""

import copy
import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

Arguments = Mapping[str, Any]

_DEEPEST = 8  # below this, values count by identity, which also ends a cycle
# What agent frameworks pass to a tool beside the model's arguments. It is new for each call.
_FRAMEWORK_TYPES = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig"
    r"|InjectedState|InjectedToolCallId)\b"
)


class Call(NamedTuple):
    args: Sequence[Any]
    kwargs: Arguments


class Positional(tuple[Any, ...]):
    """What a function's *args collected. Unlike a list's, their order is their meaning."""


class Parameters:
    """A function's parameters, read once."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = _signature(function)
        every = self._signature.parameters.values()
        kinds = {each.kind: each.name for each in every}
        self._args = kinds.get(inspect.Parameter.VAR_POSITIONAL, "")
        self._kwargs = kinds.get(inspect.Parameter.VAR_KEYWORD, "")
        self.names = [each.name for each in every if each.name not in (self._args, self._kwargs)]
        self.defaults = {
            each.name: each.default for each in every if each.default is not each.empty
        }
        self._contexts = {e.name for e in every if _FRAMEWORK_TYPES.search(str(e.annotation))}

    def given(self, args: Sequence[Any], kwargs: Arguments) -> Arguments | None:
        """A call's arguments by name, without defaults. None if the function would refuse them."""
        try:
            named = self._signature.bind(*args, **kwargs).arguments
        except TypeError:
            return None
        if self._args in named:
            named[self._args] = Positional(named[self._args])
        rest: dict[str, Any] = named.pop(self._kwargs, {})
        return named | rest

    def takes(self, name: str) -> bool:
        return bool(self._kwargs) or name in (*self.names, self._args)

    def pass_on(self, call: Call, helper: "Parameters") -> Call:
        """A call to this function, for a helper: the arguments that it names, or else the same."""
        if (given := self.given(*call)) is None:
            return call
        named = {**self.defaults, **given}
        by_name = {n: value for n, value in named.items() if n != self._args and helper.takes(n)}
        takes_any = helper._args or helper._kwargs
        is_lossy = takes_any and len(by_name) < len(call.args) + len(call.kwargs)
        if helper.given((), by_name) is not None and not is_lossy:
            return Call((), by_name)
        if is_lossy and helper.given(*call) is None:  # it takes them by position only
            bound = self._signature.bind(*call.args, **call.kwargs)
            bound.apply_defaults()
            return Call(bound.args, bound.kwargs)
        return call

    def problem_with(self, arguments: Arguments) -> str | None:
        try:
            self._signature.bind_partial(**arguments)
        except TypeError as error:
            return str(error)
        return None

    def is_incidental(self, name: str, value: object) -> bool:
        """Whether an argument says nothing of the call: a None for "not given", or a context."""
        if value is None:
            return self.defaults.get(name) is None
        is_plain = type(value) in (str, int, float, bool, list, dict)
        is_context = not is_plain and _FRAMEWORK_TYPES.search(type(value).__name__) is not None
        return is_context or name in self._contexts

    def renamed(self, arguments: Arguments, like: "Parameters") -> Arguments:
        """Under the names of another function, where it only calls them something else."""
        pairs = zip(self.names, like.names, strict=False)
        names = {own: its for own, its in pairs if own not in like.names and its not in self.names}
        return {names.get(name, name): value for name, value in arguments.items()}


def copied(value: Any, depth: int = _DEEPEST) -> Any:
    """Data as it is now. Other objects, such as clients, are passed on as they are."""
    if not depth:
        return value
    if type(value) in (list, tuple, set):
        return type(value)(copied(item, depth - 1) for item in value)
    if type(value) is dict:
        return {key: copied(item, depth - 1) for key, item in value.items()}
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value)):
        fields = getattr(twin := copy.copy(value), "__dict__", {})
        fields.update({name: copied(item, depth - 1) for name, item in fields.items()})
        return twin
    return copy.copy(value) if isinstance(value, dict | list | bytearray) else value


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # some built-ins have none
        return inspect.signature(lambda *args, **kwargs: None)


def taken_by(function: Callable[..., Any], arguments: Arguments) -> Arguments:
    parameters = Parameters(function)
    return {name: value for name, value in arguments.items() if parameters.takes(name)}
