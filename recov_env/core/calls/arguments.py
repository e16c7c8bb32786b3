"""A call's arguments: by name, as a copy, and as another function takes them."""

import copy
import dataclasses
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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


class _Incidental(str):
    """A framework's argument. It is passed over as prose is, but a call's id can still be a key."""


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # some built-ins have none
        return inspect.signature(lambda *args, **kwargs: None)


def parameter_names(function: Callable[..., Any]) -> list[str] | None:
    """None if it takes any."""
    parameters = _signature(function).parameters.values()
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return None if takes_any else [each.name for each in parameters]


def taken_by(function: Callable[..., Any], arguments: Arguments) -> Arguments:
    names = parameter_names(function)
    return {name: value for name, value in arguments.items() if names is None or name in names}


def quick_namer(function: Callable[..., Any]) -> Callable[[Sequence[Any], Arguments], Arguments]:
    """Names a call's arguments many times faster than `by_name`, but checks and copies nothing."""
    parameters = _signature(function).parameters.values()
    places = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    return lambda args, kwargs: {**defaults, **dict(zip(places, args, strict=False)), **kwargs}


def _bound(function: Callable[..., Any], call: Call) -> inspect.BoundArguments | None:
    try:
        return _signature(function).bind(*call.args, **call.kwargs)
    except TypeError:
        return None


def _named(bound: inspect.BoundArguments) -> Iterator[tuple[str, Any, inspect.Parameter]]:
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        parameter = bound.signature.parameters[name]
        items = value.items() if parameter.kind is parameter.VAR_KEYWORD else [(name, value)]
        yield from ((key, item, parameter) for key, item in items)


def by_name(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Arguments
) -> Arguments | None:
    """A call's arguments as they are now, with defaults. None if the function refuses them."""
    if (bound := _bound(function, Call(args, kwargs))) is None:
        return None
    named = {}
    for name, value, parameter in _named(bound):
        if _FRAMEWORK_TYPES.search(f"{parameter.annotation} {type(value).__name__}"):
            value = _Incidental(value if isinstance(value, str) else "")
        named[name] = _snapshot(value, _DEEPEST)
    return named


def passed_on(function: Callable[..., Any], call: Call, helper: Callable[..., Any]) -> Call:
    """A call to `function`, for its helper: the arguments that it names, or else the same ones."""
    bound = _bound(function, call)
    named = {
        name: value
        for name, value, parameter in (_named(bound) if bound else ())
        if parameter.kind is not parameter.VAR_POSITIONAL
    }
    by_names = Call((), taken_by(helper, named))
    kinds = {each.kind for each in _signature(helper).parameters.values()}
    takes_any = kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}
    is_lossy = takes_any and len(by_names.kwargs) < len(call.args) + len(call.kwargs)
    if _bound(helper, by_names) and not is_lossy:
        return by_names
    needs_places = is_lossy and not _bound(helper, call)
    return Call(bound.args, bound.kwargs) if bound and needs_places else call


def with_argument(function: Callable[..., Any], call: Call, name: str, value: object) -> Call:
    positional = list(_signature(function).bind_partial(*call.args).arguments)
    if name not in positional:
        return Call(call.args, {**call.kwargs, name: value})
    place = positional.index(name)
    return Call([*call.args[:place], value, *call.args[place + 1 :]], call.kwargs)


def _snapshot(value: Any, depth: int) -> Any:
    """Containers are copied, since an agent may change one and pass it again."""
    if not depth:
        return id(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping | BaseModel):
        return {key: _snapshot(item, depth - 1) for key, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [_snapshot(item, depth - 1) for item in value]
    return value.tolist() if hasattr(type(value), "tolist") else value


def agree(first: Arguments, then: Arguments, same: Collection[str] | None, key: str | None) -> bool:
    """In the arguments that both calls have: those in `same`, or else all but the key and prose."""
    names = first.keys() & then.keys() & set(first.keys() - {key} if same is None else same)
    return all(_equal(first[name], then[name], ignores_prose=same is None) for name in names)


def are_worded_alike(first: Arguments, then: Arguments, key: str | None) -> bool:
    """Whether they agree in their prose too."""
    names = [name for name in first if name != key and not isinstance(first[name], _Incidental)]
    return agree(first, then, names, key)


def plain_form(value: object) -> str | None:
    """Two values that both have one agree only if it is the same."""
    return str(value) if type(value) in (int, str) and not _is_prose(value) else None


def _equal(first: Any, then: Any, ignores_prose: bool) -> bool:
    if isinstance(first, dict) and isinstance(then, dict):
        return all(_equal(first.get(k), then.get(k), ignores_prose) for k in {*first, *then})
    if isinstance(first, list) and isinstance(then, list):
        pairs = zip(first, then, strict=False)
        return len(first) == len(then) and all(_equal(*pair, ignores_prose) for pair in pairs)
    if ignores_prose and (_is_prose(first) or _is_prose(then)):
        return True
    if isinstance(first, str) != isinstance(then, str):  # a model writes 7 now and "7" later
        return str(first) == str(then)
    return first is then or (first == then) is True


def _is_prose(value: object) -> bool:
    has_words = isinstance(value, str) and len(value.split(maxsplit=1)) > 1
    return has_words or isinstance(value, _Incidental)
