"""One episode of a scenario: its own state, and the tools that work on it."""

import copy
import functools
import threading
from collections.abc import Sequence
from typing import Any

from recov_env._util.errors import unknown
from recov_env.core.calls.arguments import Arguments, agree
from recov_env.core.calls.tool import Tool
from recov_env.live.suites.operation import Operation, RequestError
from recov_env.live.suites.scenario import Call, Scenario
from recov_env.live.task import LiveTask, Solution


class Sandbox:
    def __init__(self, scenario: Scenario, shown: Sequence[Operation]) -> None:
        self._scenario, self._shown = scenario, {each.name: each for each in shown}
        self._schemas = {name: s for each in shown for name, s in each.schemas.items()}
        self._state = scenario.start
        self._undone = list(scenario.calls)
        self._writes: list[tuple[Call, Any]] = []  # those that have run, with their results
        self._lock = threading.Lock()

    def task(self) -> LiveTask:
        scenario = self._scenario
        return LiveTask(
            scenario.id,
            scenario.prompt,
            tools=[self._tool(operation) for operation in self._shown.values()],
            schemas=self._schemas,
            needed=self._is_needed,
            is_done=lambda answer: scenario.is_done(self._state, answer),
            solution=Solution(scenario.calls, ", ".join(map(str, scenario.answer))),
        )

    def refresh_credentials(self) -> str:
        """Get new credentials for all the tools."""
        return "The credentials are new."

    def describe_tools(self, tool: str = "") -> dict[str, Any]:
        """Read the current schema of one tool, or else of all."""
        if tool and tool not in self._schemas:
            raise RequestError(unknown("tool", tool, self._schemas))
        names = [tool] if tool else self._shown
        return {name: copy.deepcopy(self._schemas[name].schema) for name in names}

    def _tool(self, operation: Operation) -> Tool:
        run, find = (functools.partial(body, operation) for body in (self._run, self._find))
        return Tool(
            operation.function(operation.name, run),
            operation.effect,
            fallback=operation.function(operation.fallback, run) if operation.fallback else None,
            check=operation.function(operation.check, find) if operation.check else None,
            reauth=self.refresh_credentials,
            inspect=self.describe_tools,
        )

    def _run(self, operation: Operation, arguments: Arguments) -> Any:
        call = Call(operation.name, arguments)
        with self._lock:
            self._state, result = self._scenario.backend.run(self._state, operation, arguments)
            if planned := self._planned(call):
                self._undone.remove(planned)
            if operation.effect == "write":
                self._writes.append((call, copy.deepcopy(result)))
        return result

    def _find(self, operation: Operation, arguments: Arguments) -> Any:
        """In the log of writes, since a row that looks the same may have been there before."""
        call = Call(operation.name, arguments)
        with self._lock:
            results = [result for written, result in self._writes if _is_resend(call, written)]
        return copy.deepcopy(results[-1]) if results else False

    def _planned(self, call: Call) -> Call | None:
        alike = (each for each in self._undone if each.tool == call.tool)
        return next((e for e in alike if self._scenario.accepts(call.arguments, e.arguments)), None)

    def _is_needed(self, name: str, arguments: Arguments) -> bool:
        """Whether the call is one of the solution's that has yet to run, and can be scored."""
        operation = self._shown[name]
        with self._lock:
            try:
                call = Call(name, operation.parse((), arguments))
                return (
                    self._planned(call) is not None
                    and not (operation.effect == "write" and self._has_twin(call))
                    and self._acts_as_declared(operation, call.arguments)
                )
            except RequestError:
                return False

    def _has_twin(self, write: Call) -> bool:
        """Neither a check nor the score could tell such a write from a duplicate."""
        writes = [*self._undone, *(written for written, _ in self._writes)]
        return sum(_is_resend(write, each) for each in writes) > 1

    def _acts_as_declared(self, operation: Operation, arguments: Arguments) -> bool:
        """The oracle takes it that a call works, and works again, with a new effect if a write."""
        backend = self._scenario.backend
        once, _ = backend.run(self._state, operation, arguments)
        if operation.effect == "read":
            return True
        twice, _ = backend.run(once, operation, arguments)
        duplicates = once != twice and backend.view(once) != backend.view(twice)
        return duplicates == (operation.effect == "write")


def _is_resend(call: Call, first: Call) -> bool:
    return call.tool == first.tool and agree(first.arguments, call.arguments, same=None, key=None)
