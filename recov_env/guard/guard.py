"""`live.guard`: a function that recovers as the oracle would, and writes at most once."""

import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Unpack

from recov_env._util.errors import brief, flag, one_of
from recov_env._util.files import StrPath
from recov_env.core import defaults
from recov_env.core.classifier import Classifier, RulesArgument
from recov_env.core.classifier.failures import FailureReader, is_control_flow, is_response
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.costs import CostArguments, Costs
from recov_env.core.noise import NoiseArgument, load_noise
from recov_env.core.tools.arguments import CallArguments, Parameters
from recov_env.core.tools.functions import disguised, is_async
from recov_env.core.tools.tool import Function, Tool, can_duplicate, helpers_of, name_of, spec_of
from recov_env.guard import wording
from recov_env.guard.attempts import Attempts, GuardSetup
from recov_env.guard.doubts import Doubts
from recov_env.guard.driving import Block, GuardClock, Invoke, SleepFn, Steps, drive, drive_async
from recov_env.guard.events import Announcer, OnEvent
from recov_env.guard.health import Health, refresh_of
from recov_env.guard.journal.locating import MEMORY, journal_at, location_of
from recov_env.guard.write import GuardedWrite

SETTLES_WITHIN = 900.0  # seconds, for a tool that does not declare it

_PLAIN = frozenset({str, bytes, int, float, bool, dict, list, tuple, type(None)})
_OF_A_FUNCTION = (
    *functools.WRAPPER_ASSIGNMENTS,
    *("__code__", "__defaults__", "__kwdefaults__"),
)
_NOTHING_LAST = Block(lambda: None, None)


def guard(
    tool: Tool,
    noise: NoiseArgument = defaults.NOISE,
    *,
    journal: StrPath | None = None,
    scope: str | None = None,
    precheck: bool = True,
    errors: Literal["raise", "return"] = "raise",
    on_event: OnEvent | None = None,
    sleep: SleepFn | None = None,
    rules: RulesArgument = None,
    **costs: Unpack[CostArguments],
) -> Function:
    """Put the oracle's recovery around a real tool, so that its caller sees no fault that can pass.

    A write is entered in a journal before it is sent, and is not sent again until something proves
    that safe. An exception that is no fault, such as a bug in the tool, passes straight through.

    Args:
        tool: The function, with its effect and its helpers.
        noise: How long its faults last: a mapping, or a file from `recov fit`.
        journal: An SQLite file, ":memory:" or a PostgreSQL URL. By default the variable
            RECOV_JOURNAL, or else a file in the user's state folder.
        scope: Keeps this guard's doubts apart from those of others on the same function, as for
            two tenants.
        precheck: False declares that the check can find no other write than this call's, so it is
            not asked before the first send.
        errors: With "return", a failure is returned as text that begins with "Error".
        on_event: Is given a `GuardEvent` for each fault, step and ending.
        sleep: Takes seconds, in place of `time.sleep` or `asyncio.sleep`. They count as gone even
            if it returns at once. The journal is then in memory, unless one is named here.
        rules: Your own rules for telling what an error means: a list, or a YAML file.
        **costs: `deadline` and `tick` in seconds, `time_cost`, `call_cost`, `fallback_cost` and
            `harm`, as for ToolIncident-v1. Any positive deadline will do.

    Returns:
        A function with the tool's name, signature and docstring, async if the tool is. When it
        gives up it raises the tool's last error, or `faults.WriteInDoubtError`.

    Example:
        >>> from recov_env import live
        >>> errors = [ConnectionResetError()]
        >>> def weather(city: str) -> str:
        ...     if errors:
        ...         raise errors.pop()
        ...     return "sunny"
        >>> live.guard(live.Tool(weather, "read"))("Oslo")
        'sunny'
    """
    if not isinstance(tool, Tool):
        raise TypeError(f"tool must be a live.Tool, as in live.Tool(f, 'read'), not {brief(tool)}")
    for name, given in {"sleep": sleep, "on_event": on_event}.items():
        if not (given is None or callable(given)):
            raise TypeError(f"{name} must be a function, not {brief(given)}")
    if on_event and is_async(on_event):
        raise TypeError("on_event must be a plain function, since nothing would await it")
    if not isinstance(scope, str | None):
        raise TypeError(f"scope must be text, not {brief(scope)}")
    needs_none = journal is None and (sleep is not None or not can_duplicate(tool))
    return Guarded(
        functools.partial(
            Guard,
            tool,
            Problem.of(spec_of(tool), Costs.fitted(costs), load_noise(noise), tool.name),
            FailureReader(Classifier.of(rules), tool.atomic),
            journal=MEMORY if needs_none else location_of(journal),
            scope=qualified_name(tool.function) + ("" if scope is None else f" ({scope})"),
            precheck=flag("precheck", precheck),
            on_event=on_event,
            clock=GuardClock(sleep),
        ),
        one_of("errors", errors, ("raise", "return")) == "raise",
    )


def qualified_name(function: Function) -> str:
    """A function's full name, which is the same whether its file was run or imported."""
    while isinstance(function, functools.partial) and not hasattr(function, "__qualname__"):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    module, name = named.__module__, named.__qualname__
    if inspect.ismethod(function):  # two classes may inherit one method
        owner = function.__self__ if inspect.isclass(function.__self__) else type(function.__self__)
        module, name = owner.__module__, f"{owner.__qualname__}.{name_of(function)}"
    elif name.rpartition(".")[2] != name_of(function):  # and a factory may name what it makes
        name = f"{name}.{name_of(function)}"
    if module in ("__main__", "__mp_main__") and (main := sys.modules.get(module)):
        spec, file = getattr(main, "__spec__", None), getattr(main, "__file__", "__main__")
        module = spec.name if spec else Path(file).stem
    return f"{module}.{name}"


class Guard:
    """One tool's guard. Of a fallback's failures, `reader` takes the same view as of the tool's."""

    def __init__(
        self,
        tool: Tool,
        problem: Problem,
        reader: FailureReader,
        *,
        journal: str = MEMORY,
        scope: str = "",
        precheck: bool = True,
        on_event: OnEvent | None = None,
        clock: GuardClock,
    ) -> None:
        hides_async = is_async(inspect.unwrap(tool.function))
        for helper in filter(None, (clock.sleep, *(helper for _, helper in helpers_of(tool)))):
            if is_async(helper) and not (hides_async or is_async(tool.function)):
                raise TypeError(f"{name_of(helper)} is async, so {tool.name} must be async too")
        functions = {"function": tool.function, **dict(helpers_of(tool))}
        self._setup = GuardSetup(
            tool,
            problem,
            reader,
            clock,
            Announcer(on_event),
            {role: Parameters(function) for role, function in functions.items()},
            {role: Health(problem.costs.deadline, clock.monotonic) for role in functions},
            refresh_of(tool.reauth),
            hides_async,
        )
        self._precheck, self._doubts = precheck, None
        if can_duplicate(tool):
            settles = SETTLES_WITHIN if tool.settles_within is None else tool.settles_within
            self._doubts = Doubts(journal_at(journal), scope, settles, clock.wall)

    def as_function(self) -> Function:
        """The guarded function. A read's first attempt is direct, so a success costs little."""
        setup, tool, clock = self._setup, self._setup.tool, self._setup.clock
        call, health, refresh = tool.function, setup.health["function"], setup.refresh
        reads = tool.effect == "read"

        def function(*args: Any, **kwargs: Any) -> Any:
            if not reads or health.is_troubled:
                return drive(*self._whole(CallArguments(args, kwargs)))
            refreshes, failure, result = refresh.count, None, None
            try:
                result = call(*args, **kwargs)
                if type(result) in _PLAIN:
                    health.is_troubled = False
                    return result
            except Exception as error:
                failure = error
            if inspect.isawaitable(result):
                return first_async(args, kwargs, result, refreshes)
            if failure is None and not is_response(result):
                health.is_troubled = False
                return result
            return drive(self._rest(args, kwargs, failure, result, refreshes), clock, _NOTHING_LAST)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            if not reads or health.is_troubled:
                return await drive_async(*self._whole(CallArguments(args, kwargs)))
            return await first_async(args, kwargs, None, refresh.count)

        async def first_async(args: Any, kwargs: Any, started: Any, refreshes: int) -> Any:
            failure, result = None, None
            try:
                result = await (started or call(*args, **kwargs))
                if type(result) in _PLAIN or not is_response(result):
                    health.is_troubled = False
                    return result
            except Exception as error:
                failure = error
            rest = self._rest(args, kwargs, failure, result, refreshes)
            return await drive_async(rest, clock, _NOTHING_LAST)

        return disguised(coroutine if is_async(call) else function, call)

    def _whole(self, call: CallArguments) -> tuple[Steps[Any], GuardClock, Block]:
        setup = self._setup
        if (arguments := setup.parameters["function"].given(*call)) is None:
            return _unguarded(setup.tool.function, call), setup.clock, _NOTHING_LAST
        if self._doubts is None:
            return Attempts(setup, call, arguments).run(), setup.clock, _NOTHING_LAST
        write = GuardedWrite(setup, call, arguments, self._doubts, self._precheck)
        return write.run(), setup.clock, write.last_step

    def _rest(
        self, args: Any, kwargs: Any, error: Exception | None, result: object, refreshes: int
    ) -> Steps[Any]:
        arguments = self._setup.parameters["function"].given(args, kwargs) or {}
        return Attempts(self._setup, CallArguments(args, kwargs), arguments).run_after(
            error, result, refreshes
        )


def _unguarded(function: Function, call: CallArguments) -> Steps[Any]:
    """Passes on a call whose arguments do not fit the signature, for the function to refuse."""
    return (yield Invoke(functools.partial(function, *call.args, **call.kwargs), True))


class Guarded:
    """A guarded function, which can be pickled as no closure can.

    It has the attributes by which `inspect`, and so every framework, knows a function.
    """

    __call__: Any = property(operator.attrgetter("_function"))  # which spares a frame

    def __init__(self, make: Callable[[], Guard], raises: bool) -> None:
        function = make().as_function()
        self._function = function if raises else _returning_errors(function)
        self._recipe = make, raises
        functools.update_wrapper(self, self._function, _OF_A_FUNCTION, updated=())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<guarded {name_of(self)}>"

    def __reduce__(self) -> Any:
        # It is pickled by name, if it has taken the name of its function.
        name, module = name_of(self), sys.modules.get(self.__module__)
        return name if getattr(module, name, None) is self else (Guarded, self._recipe)


def _returning_errors(guarded: Function) -> Function:
    def in_words(error: Exception) -> str:
        if is_control_flow(error):
            raise error
        return wording.as_reply(error)

    async def awaited(started: Any) -> Any:
        try:
            return await started
        except Exception as error:
            return in_words(error)

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            result = guarded(*args, **kwargs)
        except Exception as error:
            return in_words(error)
        return awaited(result) if inspect.isawaitable(result) else result

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await awaited(guarded(*args, **kwargs))

    return disguised(coroutine if is_async(guarded) else function, guarded)
