"""A call's arguments: by name, as a copy, and as another function takes them."""

import copy
import dataclasses
import functools
import inspect
import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from pydantic import BaseModel

Arguments = Mapping[str, Any]

PROTOTYPE = "_recov_prototype"  # of a function: another, with the same signature, that many share

_DEEPEST = 8  # below this, values are not copied, which also ends a cycle
# What agent frameworks pass to a tool beside the model's arguments. It is new for each call.
_FRAMEWORK_TYPES = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig"
    r"|InjectedState|InjectedToolCallId)\b|mcp\.server\.[\w.]*\.Context\b"
)
_SINGLE = Enum, ModuleType, type  # of which there can be no copy


class CallArguments(NamedTuple):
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
        self._is_simple = kinds.keys() <= {inspect.Parameter.POSITIONAL_OR_KEYWORD}
        self._known, self._required = set(self.names), self.names - self.defaults.keys()
        self._contexts = {e.name for e in every if _FRAMEWORK_TYPES.search(str(e.annotation))}

    def given(self, args: Sequence[Any], kwargs: Arguments) -> Arguments | None:
        """A call's arguments by name, without defaults. None if the function would refuse them."""
        if self._is_simple:  # binding would take most of a wrapped call's time
            named = dict(zip(self.names, args, strict=False), **kwargs)
            is_once = len(named) == len(args) + len(kwargs)
            return named if is_once and self._required <= named.keys() <= self._known else None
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

    def pass_on(self, call: CallArguments, helper: "Parameters") -> CallArguments:
        """A call to this function, for a helper: the arguments that it names, or else the same."""
        if (given := self.given(*call)) is None:
            return call
        named = {**self.defaults, **given}
        by_name = {n: value for n, value in named.items() if n != self._args and helper.takes(n)}
        takes_any = helper._args or helper._kwargs
        is_lossy = takes_any and len(by_name) < len(call.args) + len(call.kwargs)
        if helper.given((), by_name) is not None and not is_lossy:
            return CallArguments((), by_name)
        if is_lossy and helper.given(*call) is None:  # it takes them by position only
            bound = self._signature.bind(*call.args, **call.kwargs)
            bound.apply_defaults()
            return CallArguments(bound.args, bound.kwargs)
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
        is_context = not is_plain and _FRAMEWORK_TYPES.search(str(type(value))) is not None
        return is_context or name in self._contexts

    def renamed(self, arguments: Arguments, like: "Parameters") -> Arguments:
        """The arguments under another function's names, where it only calls them otherwise."""
        pairs = zip(self.names, like.names, strict=False)
        names = {own: its for own, its in pairs if own not in like.names and its not in self.names}
        return {names.get(name, name): value for name, value in arguments.items()}


def prototype_of(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """What stands for the many functions of one signature that episodes make, if anything does."""
    if isinstance(function, MethodType) and isinstance(function.__func__, FunctionType):
        return MethodType(function.__func__, Ellipsis)  # so that no cache keeps its object alive
    return vars(function).get(PROTOTYPE) if isinstance(function, FunctionType) else None


def parameters_of(function: Callable[..., Any]) -> Parameters:
    prototype = prototype_of(function)
    return Parameters(function) if prototype is None else _shared_parameters(prototype)


_shared_parameters = functools.lru_cache(maxsize=1024)(Parameters)


def is_record(value: object) -> bool:
    """Whether an object only holds data. One with methods may be a client, or a whole program."""
    kind = type(value)
    if isinstance(value, BaseModel | SimpleNamespace) or dataclasses.is_dataclass(kind):
        return True
    members = (each for base in kind.__mro__[:-1] for each in vars(base).items())
    has_methods = any(callable(each) and (n[0] != "_" or n == "__call__") for n, each in members)
    return hasattr(value, "__dict__") and not (has_methods or isinstance(value, _SINGLE))


def copied(value: Any, depth: int = _DEEPEST) -> Any:
    """A deep copy of plain data. Other objects, such as clients, are passed on as they are."""
    if not depth or type(value) in (str, int, float, bool, type(None)):
        return value
    if type(value) in (list, tuple, set):
        return type(value)(copied(item, depth - 1) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(copied(item, depth - 1) for item in value)
    if not (isinstance(value, dict | list | deque | bytearray) or is_record(value)):
        return value
    twin = copy.copy(value)
    if isinstance(twin, dict | list | deque):
        for key, item in list(twin.items() if isinstance(twin, dict) else enumerate(twin)):
            twin[key] = copied(item, depth - 1)
    elif not isinstance(twin, bytearray):
        for name, item in fields_of(twin).items():
            object.__setattr__(twin, name, copied(item, depth - 1))
    return twin


def fields_of(value: Any) -> dict[str, Any]:
    """An object's public attributes."""
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {name: each for name, each in getattr(value, "__dict__", {}).items() if name[0] != "_"}


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # some built-ins have none
        return inspect.signature(lambda *args, **kwargs: None)


def taken_by(function: Callable[..., Any], arguments: Arguments) -> Arguments:
    parameters = parameters_of(function)
    return {name: value for name, value in arguments.items() if parameters.takes(name)}
