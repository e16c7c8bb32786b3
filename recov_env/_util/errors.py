"""Checks of arguments, and one-line errors that name the argument, value and what is allowed."""

import difflib
import importlib.util
import math
import numbers
import os
import re
import reprlib
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80
brief = _short.repr

_MOST_LISTED = 24


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(extra: str, *modules: str) -> None:
    """Fail with the install command unless every module can be imported."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            command = f'pip install ".[{extra}]"'
            raise MissingExtraError(
                f"{module} is missing; in the recov-env checkout, run: {command}"
            )


def commonest(problems: Sequence[str]) -> str:
    """The first problem of the commonest kind. Places and quoted values do not set a kind."""
    kinds = [re.sub(r"""'[^']*'|"[^"]*"|^.*?: |\d+""", "", each) for each in problems]
    return problems[kinds.index(Counter(kinds).most_common(1)[0][0])]


def printable(text: str) -> str:
    """Users' text with control characters spelt out, so that it cannot drive a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def suggestion(name: object, known: Iterable[str]) -> str:
    """The nearest known name, or else the list of them."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name)[:200].lower(), names, n=1)
    nearest = nearest or difflib.get_close_matches(str(name)[:200], names, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    more = ", ..." if len(names) > _MOST_LISTED else ""
    return f"allowed: {', '.join(names[:_MOST_LISTED])}{more}"


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    return f"unknown {what} {brief(name)}; {suggestion(name, known)}"


def one_of(argument: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        choices = ", ".join(map(repr, allowed))
        raise ValueError(f"{argument} must be one of {choices}, not {brief(value)}")
    return value


def flag(argument: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{argument} must be True or False, not {brief(value)}")
    return value


def whole_number(argument: str, value: object, least: int, most: int | None = None) -> int:
    span = f"of at least {least}" if most is None else f"from {least} to {most}"
    message = f"{argument} must be a whole number {span}, not {brief(value)}"
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(message)
    if int(value) < least or (most is not None and int(value) > most):
        raise ValueError(message)
    return int(value)


def count_in_memory(argument: str, value: object, bytes_each: int) -> int:
    """A count of things that are all held at once, and take at least `bytes_each`."""
    count, memory = whole_number(argument, value, 1), _memory()
    if count * bytes_each > memory:
        raise ValueError(
            f"{argument} must fit in {memory / 2**30:,.0f} GiB of memory, which holds no more than "
            f"{memory // bytes_each:,}, not {brief(value)}"
        )
    return count


def _memory() -> int:
    """This machine's memory in bytes, or a generous guess where the system does not say."""
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return 2**40
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def real_number(argument: str, value: object, least: float, most: float = math.inf) -> float:
    span = f"of at least {least:g}" if math.isinf(most) else f"from {least:g} to {most:g}"
    message = f"{argument} must be a finite number {span}, not {brief(value)}"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(message)
    is_huge = isinstance(value, int) and abs(value) > sys.float_info.max
    if is_huge or not (math.isfinite(value) and least <= float(value) <= most):
        raise ValueError(message)
    return float(value)


def checked_seed(seed: object) -> int:
    return whole_number("seed", seed, 0, 2**64 - 1)


def encodable(text: str) -> str:
    """The text with "?" for each lone surrogate, which tokenizers and servers refuse."""
    return text if text.isascii() else text.encode(errors="replace").decode()
