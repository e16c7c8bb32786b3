"""One task of a suite: where it starts, one way to do it, and what counts as the same."""

import functools
import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from recov_env._util.hashing import fraction
from recov_env.core.calls.arguments import Arguments
from recov_env.tasks.answers import asserts
from recov_env.tasks.live_task import LiveTask
from recov_env.tasks.matching import FreeText, same
from recov_env.tasks.suites.live.operation import Operation
from recov_env.tasks.suites.live.sandbox import Sandbox
from recov_env.tasks.suites.live.selection import Call

_OTHER_TOOLS = 3  # that are shown beside a task's own


class Backend(Protocol):
    """A state is bytes, so a call can be tried without effect, and nothing is left open."""

    def run(self, state: bytes, operation: Operation, arguments: Arguments) -> tuple[bytes, Any]:
        """The next state and the call's result. Raises RejectedCallError."""

    def view(self, state: bytes) -> Any:
        """What is judged of a state, as JSON."""


@dataclass(frozen=True)
class Scenario:
    id: str
    prompt: str
    backend: Backend
    start: bytes
    operations: Mapping[str, Operation]  # those that are always shown
    calls: Sequence[Call]  # one way to do it
    answer: Sequence[Any] = ()  # the values to report
    others: Sequence[Operation] = ()  # of which a few are shown
    free: Collection[str] = ()  # prose in `calls` that may be worded otherwise
    ends_with: int | None = None  # the place of the write that the prompt asks for last
    allows_other_settings: bool = False  # see Solution
    stakes = None

    def task(self, seed: int, episode: int) -> LiveTask:
        others = sorted(self.others, key=lambda each: fraction("other", seed, episode, each.name))
        shown = [*self.operations.values(), *others[:_OTHER_TOOLS]]
        shown.sort(key=lambda each: fraction("shown", seed, episode, each.name))
        return Sandbox(self, shown).task()

    @functools.cached_property
    def goal(self) -> Any:
        return self.backend.view(self._final_state())

    def _final_state(self) -> bytes:
        state = self.start
        for tool, arguments in self.calls:
            state, _ = self.backend.run(state, self.operations[tool], arguments)
        return state

    @functools.cached_property
    def _final_digest(self) -> bytes:
        return _digest(self._final_state())

    def is_done(self, state: bytes, answer: str) -> bool:
        has_answer = asserts(answer, list(self.answer))
        return has_answer and (
            _digest(state) == self._final_digest
            or self.accepts(self.backend.view(state), self.goal)
        )

    def is_in_order(self, places: Sequence[int]) -> bool:
        """Whether the write that is to come last first ran after all the others had."""
        if self.ends_with is None or self.ends_with not in places:
            return True
        effects = [self.operations[call.tool].effect for call in self.calls]
        writes = {place for place, effect in enumerate(effects) if effect != "read"}
        return writes - {self.ends_with} <= set(places[: places.index(self.ends_with)])

    def places_of(self, call: Call) -> list[int]:
        """Those of the reference calls for which this one would do."""
        return [
            place
            for place, wanted in enumerate(self.calls)
            if wanted.tool == call.tool and self.accepts(call.arguments, wanted.arguments)
        ]

    def accepts(self, given: object, wanted: object) -> bool:
        is_equal = repr(given) == repr(wanted)  # for ==, True would be 1
        return is_equal or same(_comparable(given, ()), _comparable(wanted, self.free))


def _digest(state: bytes) -> bytes:
    return hashlib.sha256(state).digest()


def _comparable(value: object, free: Collection[str]) -> object:
    if isinstance(value, Mapping):
        return {key: _comparable(item, free) for key, item in value.items()}
    if isinstance(value, list):  # one of words, such as tags, may come in any order
        are_words = all(isinstance(item, str) for item in value)
        items = sorted(value, key=str.casefold) if are_words else value
        return [_comparable(item, free) for item in items]
    if isinstance(value, str):
        return FreeText(value) if value in free else bare(value)
    return value


def bare(text: str) -> str:
    """A prompt seldom makes clear whether a full stop belongs to the words that it quotes."""
    return text.rstrip(".! ") if " " in text else text
