"""`live.guard`: a function that recovers as the oracle would."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import Any, Unpack

from recov_env._util.errors import brief
from recov_env.core import defaults
from recov_env.core.calls.arguments import Call, by_name
from recov_env.core.calls.tool import Function, Tool, helpers_of, means_of, name_of
from recov_env.core.classifier import Classifier, RulesArgument
from recov_env.core.incidents.cases import Problem
from recov_env.core.incidents.terms import Terms, TermsArguments
from recov_env.core.noise_files import NoiseArgument, load_noise
from recov_env.live.guarding.doubts import Doubt, Doubts
from recov_env.live.guarding.recovery import Failure, Recovery, Setup, Sleep, Steps
from recov_env.live.wrapping import disguised, is_async

SleepFn = Callable[[float], object]


def guard(
    tool: Tool,
    noise: NoiseArgument = defaults.NOISE,
    *,
    sleep: SleepFn | None = None,
    rules: RulesArgument = None,
    **terms: Unpack[TermsArguments],
) -> Function:
    """Put the oracle's recovery around a real tool, so that its caller sees no fault that can pass.

    A write whose fate is unknown is never sent again. An exception that is no fault, such as a bug
    in the tool, passes straight through. Decisions are logged to "recov_env.guard".

    Args:
        tool: The function, with its effect and its means of recovery.
        noise: How long its faults last: a mapping, or a file from `recov fit`.
        sleep: Takes seconds, in place of `time.sleep` or `asyncio.sleep`. They count as gone even
            if it returns at once.
        rules: Your own rules for telling what an error means: a list, or a YAML file.
        **terms: As for ToolIncident-v0: `deadline` and `tick` in seconds, `time_cost`,
            `call_cost`, `fallback_cost` and `harm`.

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
    if not (sleep is None or callable(sleep)):
        raise TypeError(f"sleep must be a function of the seconds, not {brief(sleep)}")
    problem = Problem.of(means_of(tool), Terms.of(terms), load_noise(noise), tool.name)
    return Guard(tool, problem, Classifier.of(rules), sleep).as_function()


class Guard:
    def __init__(
        self, tool: Tool, problem: Problem, classifier: Classifier, sleep: SleepFn | None
    ) -> None:
        for helper in filter(None, (sleep, *(helper for _, helper in helpers_of(tool)))):
            if is_async(helper) and not is_async(inspect.unwrap(tool.function)):
                raise TypeError(f"{name_of(helper)} is async, so {tool.name} must be async too")
        self._function, self._sleep, self._doubts = tool.function, sleep, Doubts(tool)
        self._gives_awaitables = False  # as an async function behind a plain decorator does
        self._setup = Setup(tool, problem, classifier, self._doubts)

    def as_function(self) -> Function:
        def function(*args: Any, **kwargs: Any) -> Any:
            return self._call(args, kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            if self._doubts.may_hold(args, kwargs) and (steps := self._resend(Call(args, kwargs))):
                return await self._drive_async(steps)
            return await self._first_async(args, kwargs, None)

        return disguised(coroutine if is_async(self._function) else function, self._function)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._doubts.may_hold(args, kwargs) and (steps := self._resend(Call(args, kwargs))):
            return self._drive(steps)
        try:
            result = self._function(*args, **kwargs)
        except BaseException as error:
            if (steps := self._after(error, Call(args, kwargs))) is None:
                raise
        else:
            if not inspect.isawaitable(result):
                return result
            self._gives_awaitables = True
            return self._first_async(args, kwargs, result)
        return self._drive(steps)

    async def _first_async(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], started: Awaitable[Any] | None
    ) -> Any:
        try:
            return await (started or self._function(*args, **kwargs))
        except BaseException as error:
            if (steps := self._after(error, Call(args, kwargs))) is None:
                raise
        return await self._drive_async(steps)

    def _resend(self, call: Call) -> Steps | None:
        arguments = by_name(self._function, *call)
        doubt = None if arguments is None else self._doubts.take(arguments)
        return Recovery(self._setup, doubt).resend(call) if doubt else None

    def _after(self, error: BaseException, call: Call) -> Steps | None:
        """None for an exception that is to pass through."""
        if not isinstance(error, Exception):
            self._recovery(call).after_cancellation()
        elif fault := self._setup.classifier.classify_exception(error):
            return self._recovery(call).after_failure(Failure(error, fault))
        return None

    def _recovery(self, call: Call) -> Recovery:
        return Recovery(self._setup, Doubt(call, by_name(self._function, *call) or {}))

    def _drive(self, steps: Steps) -> Any:
        if self._gives_awaitables:
            return self._drive_async(steps)
        send, outcome = steps.send, None
        with closing(steps):
            while True:
                try:
                    request = send(outcome)
                except StopIteration as end:
                    return end.value
                try:
                    send, outcome = steps.send, self._start(request, time.sleep)
                except Exception as error:
                    send, outcome = steps.throw, error
                if inspect.isawaitable(outcome):
                    raise TypeError(
                        f"{name_of(self._function)} is not async, and a helper of it is"
                    )

    async def _drive_async(self, steps: Steps) -> Any:
        send, outcome = steps.send, None
        with closing(steps):
            while True:
                try:
                    request = send(outcome)
                except StopIteration as end:
                    return end.value
                try:
                    started = self._start(request, asyncio.sleep)
                    outcome = await started if inspect.isawaitable(started) else started
                    send = steps.send
                except Exception as error:
                    send, outcome = steps.throw, error

    def _start(self, request: Any, default_sleep: SleepFn) -> Any:
        if isinstance(request, Sleep):
            return (self._sleep or default_sleep)(request.seconds)
        return request()
