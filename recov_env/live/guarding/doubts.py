"""The writes whose fate is unknown, so that nobody sends one again unchecked."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from recov_env.core.calls.arguments import Arguments, Call, agree, plain_form, quick_namer
from recov_env.core.calls.tool import Tool
from recov_env.faults import WriteInDoubtError

MOST_REMEMBERED = 1024  # calls, for each guard
REMEMBERED_SECONDS = 3600


@dataclass(eq=False)
class Doubt:
    call: Call
    arguments: Arguments  # as they were when it was made
    senders: set[str] = field(default_factory=set)  # the roles by which it may have landed
    left_at: float | None = None  # None while some thread or task is recovering it


class Doubts:
    def __init__(self, tool: Tool) -> None:
        self._tool, self._lock = tool, threading.Lock()
        self._named = quick_namer(tool.function)
        self._pending: list[Doubt] = []  # the oldest first
        # The plain arguments of those calls: their values, by their names. It is only replaced.
        self._index: dict[tuple[str, ...], set[tuple[str | None, ...]]] = {}

    def may_hold(self, args: Sequence[Any], kwargs: Arguments) -> bool:
        """A quick look, so that doubts do not slow other calls. False is certain."""
        if not (index := self._index):
            return False
        given = self._named(args, kwargs)
        for names, known in index.items():
            forms = tuple(plain_form(given.get(name)) for name in names)
            if None in forms or forms in known:
                return True
        return False

    def take(self, arguments: Arguments) -> Doubt | None:
        """The doubt about this same call, if there is one. It is the caller's until `leave`."""
        tool, oldest = self._tool, time.monotonic() - REMEMBERED_SECONDS
        with self._lock:
            recent = [each for each in self._pending if (each.left_at or oldest) >= oldest]
            if len(recent) < len(self._pending):
                self._keep(recent)
            for doubt in recent:
                if agree(*padded(doubt.arguments, arguments), tool.same, tool.key):
                    if doubt.left_at is None:
                        raise WriteInDoubtError(
                            f"{tool.name} was not sent: the same call may have landed, and is "
                            "still being recovered"
                        )
                    doubt.left_at = None
                    return doubt
        return None

    def hold(self, doubt: Doubt) -> None:
        with self._lock:
            if doubt not in self._pending:
                self._keep([*self._pending, doubt])

    def leave(self, doubt: Doubt) -> None:
        """It is remembered only if it is still unsettled."""
        with self._lock:
            others = [each for each in self._pending if each is not doubt]
            self._keep([*others, doubt] if doubt.senders else others)
            doubt.left_at = time.monotonic()

    def _keep(self, doubts: list[Doubt]) -> None:
        self._pending, tool = doubts[-MOST_REMEMBERED:], self._tool
        index: dict[tuple[str, ...], set[tuple[str | None, ...]]] = {}
        for arguments in (doubt.arguments for doubt in self._pending):
            names = (
                [name for name in arguments if name != tool.key] if tool.same is None else tool.same
            )
            forms = {name: form for name in names if (form := plain_form(arguments.get(name)))}
            index.setdefault(tuple(forms), set()).add(tuple(forms.values()))
        self._index = index


def padded(first: Arguments, then: Arguments) -> tuple[Arguments, Arguments]:
    """For a tool that takes any keyword, one that is left out counts as None."""
    absent = dict.fromkeys([*first, *then])
    return {**absent, **first}, {**absent, **then}
