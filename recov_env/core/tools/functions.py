"""Sync and async functions: telling them apart, and wrappers that pass for them."""

import asyncio
import functools
import inspect

from recov_env.core.tools.tool import Function, name_of


def running_loop() -> asyncio.AbstractEventLoop | None:
    """The event loop that the caller is in, or None."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def is_async(function: Function) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def disguised(wrapper: Function, function: Function) -> Function:
    """Gives a wrapper the function's name, signature and docstring, which frameworks read."""
    functools.update_wrapper(wrapper, function, updated=())
    wrapper.__name__ = wrapper.__qualname__ = name_of(function)
    if not inspect.isroutine(function):  # a partial or a callable object
        inner = getattr(function, "func", function)
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        wrapper.__annotations__ = {
            each.name: each.annotation for each in parameters if each.annotation is not each.empty
        }
        wrapper.__doc__ = inner.__doc__ or type(inner).__call__.__doc__
    return wrapper
