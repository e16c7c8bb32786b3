"""Hashes that are the same on every machine: for seeded choices, and of a user's function."""

import functools
import hashlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

_Item = TypeVar("_Item")


def fraction(*key: object) -> float:
    """A number in [0, 1) that depends on the key alone."""
    text = "\x1f".join(map(str, key)).encode(errors="surrogatepass")
    return (int.from_bytes(hashlib.sha256(text).digest()[:8]) >> 11) / 2**53


def pick(items: Sequence[_Item], *key: object) -> _Item:
    return items[int(fraction(*key) * len(items))]


def split_of(task_id: str) -> Literal["train", "test"]:
    """One id in five goes to the test split."""
    return "test" if fraction("split", task_id) < 0.2 else "train"


def identity_of(function: Callable[..., Any], name: str | None = None) -> str:
    name = name or getattr(function, "__name__", type(function).__name__)
    text = repr(_definition(function, depth=3))
    return f"{name} {hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _definition(thing: object, depth: int) -> object:
    """Code and constants: the part of a policy that is the same in every process."""
    if isinstance(thing, bool | int | float | str | bytes | None):
        return thing
    if isinstance(thing, np.ndarray | np.generic) and thing.dtype != object:
        return thing.tobytes()
    if depth == 0:
        return None
    parts: list[object]
    if inspect.iscode(thing):
        parts = [thing.co_code, " ".join(thing.co_names), *thing.co_consts]
    elif inspect.isfunction(thing):
        closure = inspect.getclosurevars(thing).nonlocals
        parts = [thing.__code__, thing.__defaults__, *closure.values()]
    elif inspect.ismethod(thing):
        parts = [thing.__func__, thing.__self__]
    elif isinstance(thing, functools.partial):
        parts = [thing.func, *thing.args, *thing.keywords.items()]
    elif isinstance(thing, tuple):
        parts = list(thing)
    elif callable(thing):
        parts = [type(thing).__call__, *getattr(thing, "__dict__", {}).values()]
    else:
        return None
    return [_definition(part, depth - 1) for part in parts]
