"""One episode of a scenario: its own state, and the tools that work on it."""

import copy
import functools
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from recov_env.core.calls.arguments import Arguments, parameters_of
from recov_env.core.calls.matching import Identity, Likeness, fingerprint
from recov_env.core.calls.tool import Tool
from recov_env.tasks.live_task import LiveTask, Solution
from recov_env.tasks.suites.live.declaration import RejectedCallError
from recov_env.tasks.suites.live.helpers import Helpers
from recov_env.tasks.suites.live.operation import Operation
from recov_env.tasks.suites.live.selection import Call

if TYPE_CHECKING:
    from recov_env.tasks.suites.live.scenario import Scenario


class Sandbox:
    def __init__(self, scenario: "Scenario", shown: Sequence[Operation]) -> None:
        self._scenario, self._shown = scenario, {each.name: each for each in shown}
        self._schemas = {name: s for each in shown for name, s in each.schemas.items()}
        self._state, self._helpers = scenario.start, Helpers(self._schemas)
        self._tools = {operation.name: self._tool(operation) for operation in shown}
        self._made: list[int] = []  # the places of the reference calls, as they ran
        self._writes: list[tuple[Call, Any]] = []  # those that have run, with their results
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
            self._made += self._scenario.places_of(Call(operation.name, arguments))
            if operation.effect == "write":
                self._writes.append((Call(operation.name, arguments), copy.deepcopy(result)))
        return result

    def _find(self, operation: Operation, arguments: Arguments) -> Any:
        """In the log of writes, since a row that looks the same may have been there before."""
        call = Call(operation.name, arguments)
        with self._lock:
            results = [result for written, result in self._writes if self._is_resend(call, written)]
        return copy.deepcopy(results[-1]) if results else False

    def _places_of(self, name: str, arguments: Arguments) -> Sequence[int]:
        try:
            return self._scenario.places_of(Call(name, self._shown[name].parse((), arguments)))
        except RejectedCallError:
            return ()

    def _can_fail(self, name: str, arguments: Arguments) -> bool:
        operation = self._shown[name]
        call = Call(name, operation.parse((), arguments))
        with self._lock:
            if any(self._is_resend(call, written) for written, _ in self._writes):
                return False  # its check would find that one
            try:
                return self._acts_as_declared(operation, call.arguments)
            except RejectedCallError:
                return False

    def _acts_as_declared(self, operation: Operation, arguments: Arguments) -> bool:
        """The oracle takes it that a call works, and works again, with a new effect if a write."""
        backend = self._scenario.backend
        once, _ = backend.run(self._state, operation, arguments)
        if operation.effect == "read":
            return True
        twice, _ = backend.run(once, operation, arguments)
        duplicates = once != twice and backend.view(once) != backend.view(twice)
        return duplicates == (operation.effect == "write")

    def _is_resend(self, call: Call, first: Call) -> bool:
        if call.tool != first.tool:
            return False
        tool = self._tools[call.tool]
        parameters, places_of = parameters_of(tool.function), self._scenario.places_of
        one, other = (
            Identity(fingerprint(tool, parameters, each.arguments), places_of(each))
            for each in (call, first)
        )
        return one.likeness(other) is not Likeness.DIFFERENT
