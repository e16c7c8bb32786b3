"""One task of a suite, and the sandbox in which an episode of it runs."""

import copy
import functools
import hashlib
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from recov_env._util.hashing import fraction
from recov_env.core.tools.arguments import Arguments, parameters_of
from recov_env.core.tools.matching import Identity, Likeness, fingerprint
from recov_env.core.tools.tool import Tool
from recov_env.tasks.live.answers import asserts
from recov_env.tasks.live.suites.helpers import Helpers
from recov_env.tasks.live.suites.selection import StatedCall
from recov_env.tasks.live.task import LiveTask, Solution
from recov_env.tasks.matching import FreeText, same
from recov_env.tasks.operation import Operation, RejectedCallError

_OTHER_TOOLS = 3  # that are shown beside a task's own


class Simulator(Protocol):
    """Runs a suite's tools on a state of bytes, so that a call can be tried without effect."""

    def run(self, state: bytes, operation: Operation, arguments: Arguments) -> tuple[bytes, Any]:
        """The next state and the call's result. Raises RejectedCallError."""

    def view(self, state: bytes) -> Any:
        """What is judged of a state, as JSON."""


@dataclass(frozen=True)
class Scenario:
    id: str
    prompt: str
    backend: Simulator
    start: bytes
    operations: Mapping[str, Operation]  # those that are always shown
    calls: Sequence[StatedCall]  # one way to do it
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

    def places_of(self, call: StatedCall) -> list[int]:
        """The places of the reference calls for which this one would do."""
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
    """A phrase without its full stop, since a prompt seldom says whether that is quoted too."""
    return text.rstrip(".! ") if " " in text else text


class Sandbox:
    def __init__(self, scenario: "Scenario", shown: Sequence[Operation]) -> None:
        self._scenario, self._shown = scenario, {each.name: each for each in shown}
        self._schemas = {name: s for each in shown for name, s in each.schemas.items()}
        self._state, self._helpers = scenario.start, Helpers(self._schemas)
        self._tools = {operation.name: self._tool(operation) for operation in shown}
        self._made: list[int] = []  # the places of the reference calls, as they ran
        self._writes: list[tuple[StatedCall, Any]] = []  # those that have run, with their results
        self._lock = threading.Lock()

    def task(self) -> LiveTask:
        scenario, tools = self._scenario, list(self._tools.values())
        answer = ", ".join(map(str, scenario.answer))
        needs = [range(place) for place in range(len(scenario.calls))]
        solution = Solution(scenario.calls, answer, self._places_of, self._can_fail, needs)
        solution = solution._replace(allows_other_settings=scenario.allows_other_settings)
        return LiveTask(scenario.id, scenario.prompt, tools, self._schemas, self._is_done, solution)

    def _tool(self, operation: Operation) -> Tool:
        run, find = (functools.partial(body, operation) for body in (self._run, self._find))
        declared = operation.declarations
        return Tool(
            declared[operation.name].function(run),
            operation.effect,
            fallback=declared[operation.fallback].function(run) if operation.fallback else None,
            check=declared[operation.check].function(find) if operation.check else None,
            reauth=self._helpers.refresh_credentials,
            inspect=self._helpers.describe_tools,
        )

    def _is_done(self, answer: str) -> bool:
        return self._scenario.is_in_order(self._made) and self._scenario.is_done(
            self._state, answer
        )

    def _run(self, operation: Operation, arguments: Arguments) -> Any:
        with self._lock:
            self._state, result = self._scenario.backend.run(self._state, operation, arguments)
            self._made += self._scenario.places_of(StatedCall(operation.name, arguments))
            if operation.effect == "write":
                self._writes.append((StatedCall(operation.name, arguments), copy.deepcopy(result)))
        return result

    def _find(self, operation: Operation, arguments: Arguments) -> Any:
        """A write's check. It reads the log of writes, as a like row may have been there before."""
        call = StatedCall(operation.name, arguments)
        with self._lock:
            results = [result for written, result in self._writes if self._is_resend(call, written)]
        return copy.deepcopy(results[-1]) if results else False

    def _places_of(self, name: str, arguments: Arguments) -> Sequence[int]:
        try:
            return self._scenario.places_of(
                StatedCall(name, self._shown[name].parse((), arguments))
            )
        except RejectedCallError:
            return ()

    def _can_fail(self, name: str, arguments: Arguments) -> bool:
        operation = self._shown[name]
        call = StatedCall(name, operation.parse((), arguments))
        with self._lock:
            if any(self._is_resend(call, written) for written, _ in self._writes):
                return False  # its check would find that one
            try:
                return self._acts_as_declared(operation, call.arguments)
            except RejectedCallError:
                return False

    def _acts_as_declared(self, operation: Operation, arguments: Arguments) -> bool:
        """Whether a call works twice over, with a new effect if a write, as the oracle assumes."""
        backend = self._scenario.backend
        once, _ = backend.run(self._state, operation, arguments)
        if operation.effect == "read":
            return True
        twice, _ = backend.run(once, operation, arguments)
        duplicates = once != twice and backend.view(once) != backend.view(twice)
        return duplicates == (operation.effect == "write")

    def _is_resend(self, call: StatedCall, first: StatedCall) -> bool:
        if call.tool != first.tool:
            return False
        tool = self._tools[call.tool]
        parameters, places_of = parameters_of(tool.function), self._scenario.places_of
        one, other = (
            Identity(fingerprint(tool, parameters, each.arguments), places_of(each))
            for each in (call, first)
        )
        return one.likeness(other) is not Likeness.DIFFERENT
