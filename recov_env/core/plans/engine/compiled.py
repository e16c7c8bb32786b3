"""Numba compilation, cached on disk.

`FunctionCache`, `_cache`, `_nrt`, `get_call_template` and `cgutils` are private to Numba, so
pyproject.toml admits only the releases that they are known to work in.
"""

import contextlib
import hashlib
import inspect
import multiprocessing
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

_Compiled = TypeVar("_Compiled", bound=Callable[..., Any])

NOTICE = "recov-env: compiling the simulator; later runs start faster"

_cgutils: Any = cgutils  # which has no types

_PACKAGE = Path(__file__).parents[3]
_KERNEL_FILES = "core/**/*.py", "_util/**/*.py", "faults.py"  # all that a kernel can import
_SOURCES = sorted(path for pattern in _KERNEL_FILES for path in _PACKAGE.glob(pattern))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()


class _PackageCache(FunctionCache):
    """A cache keyed by all the sources, since Numba watches only a function's own file."""

    def _index_key(self, sig: object, codegen: object) -> object:
        return super()._index_key(sig, codegen), _DIGEST  # type: ignore[no-untyped-call]


class _Notice(event.Listener):
    """Explains the wait, once, if a kernel is not in the cache. Worker processes stay silent."""

    due = True

    def on_start(self, started: Any) -> None:
        is_ours = str(started.data["dispatcher"].py_func.__module__).startswith("recov_env.")
        if self.due and is_ours and multiprocessing.parent_process() is None:
            self.due = False
            print(NOTICE, file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())  # type: ignore[no-untyped-call]


# No kernel allocates, so reference counting is turned off: it would take most of their time.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: _Compiled) -> _Compiled:
    """Compiles a kernel, which Python calls. Each is cached together with its helpers."""
    dispatcher: Any = numba.njit(function, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile on every run
        dispatcher._cache = _PackageCache(function)  # type: ignore[no-untyped-call]
    return cast(_Compiled, dispatcher)


def called(function: _Compiled) -> _Compiled:
    """Compiles a helper, which only compiled code can call."""
    return _helper(function)


def inlined(function: _Compiled) -> _Compiled:
    """Compiles a helper into a hot loop, where passing the tables would cost more than the work."""
    return _helper(function, forceinline=True)


def _helper(function: _Compiled, **options: Any) -> _Compiled:
    """Compiles a helper once only, by taking each `int` argument as int64 whoever calls it."""
    is_int = [each.annotation is int for each in inspect.signature(function).parameters.values()]
    options |= _OPTIONS | {"no_cpython_wrapper": True}
    dispatcher: Any = numba.njit(function, **options)
    template = dispatcher.get_call_template

    def widened(arguments: Any, keywords: Any) -> Any:
        pairs = zip(is_int, arguments, strict=True)
        return template(tuple(numba.int64 if widens else kind for widens, kind in pairs), keywords)

    dispatcher.get_call_template = widened
    return cast(_Compiled, dispatcher)


def _copy_words(typing_context: Any, target: Any, source: Any, count: Any) -> Any:
    """memcpy between contiguous arrays of 4-byte items. Numba's own loops go one at a time."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        to = context.make_array(target)(context, builder, values[0]).data
        start = context.make_array(source)(context, builder, values[1]).data
        _cgutils.raw_memcpy(builder, to, start, values[2], 4)

    return numba.void(target, source, numba.intp), generate


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask for an item of a contiguous array, counted flat. An index out of range does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(start, [values[1]]), cgutils.voidptr_t)
        ir = _cgutils.ir
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, keep, as data

    return numba.void(array, numba.intp), generate


copy_words = cast(Callable[[Any, Any, int], None], intrinsic(_copy_words))
prefetch = cast(Callable[[Any, int], None], intrinsic(_prefetch))
