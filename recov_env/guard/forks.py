"""Renewing, in a forked child, the locks, threads and connections that were its parent's."""

import os
import random
import threading
import weakref
from typing import Protocol, TypeVar


class _Renewable(Protocol):
    def after_fork(self) -> None: ...


Renewable = TypeVar("Renewable", bound=_Renewable)

_registered = weakref.WeakSet[_Renewable]()


def renew_after_fork(thing: Renewable) -> Renewable:
    _registered.add(thing)
    return thing


class ForkSafeLock:
    """A lock that a child finds free, since the thread that held it is not there."""

    def __init__(self) -> None:
        self.after_fork()
        renew_after_fork(self)

    def after_fork(self) -> None:
        self.lock = threading.Lock()


# For jitter and ids. The global one may be seeded, and the system's lets go of the GIL at each use.
RANDOM = random.Random()


def _renew() -> None:
    RANDOM.seed()
    for thing in list(_registered):
        thing.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
