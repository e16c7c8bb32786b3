"""Built-in agents. Each makes a task's stated calls, and they differ only after a fault."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from recov_env.core.actions import Action
from recov_env.core.calls.arguments import Arguments, taken_by
from recov_env.core.calls.tool import Function, Tool, name_of
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.terms import Terms
from recov_env.envs.live import event_loop
from recov_env.envs.live.episode import LiveEpisode, as_text
from recov_env.envs.live.incident import LiveIncident, actions_of
from recov_env.faults import ToolError

# The actions to take after an error, until one of them delivers. A call that a lasting fault has
# refused begins no incident.
Recovery = Callable[[Terms, LiveIncident | None], Iterable[Action]]

_STOPS = Action.FINISH, Action.GIVE_UP
_REMEDIES = Action.REAUTH, Action.INSPECT
_LONG_REST = 86_400  # seconds


def _oracle(terms: Terms, incident: LiveIncident | None) -> Iterator[Action]:
    if incident is None:
        yield Action.FALLBACK
        return
    belief = Belief.on(incident.problem, incident.case.error)
    while True:
        yield (action := belief.best_action())
        belief = belief.after(action)


def _retrying(*waits: float) -> Recovery:
    def recover(terms: Terms, incident: LiveIncident | None) -> Iterator[Action]:
        for seconds in waits:
            yield from itertools.repeat(Action.WAIT, terms.ticks_in(seconds))
            yield Action.CALL

    return recover


RECOVERIES: dict[str, Recovery] = {
    "oracle": _oracle,
    "retry": _retrying(0, 0, 0),
    "backoff": _retrying(1, 2, 4),
    "give-up": _retrying(),
    "bluff": lambda terms, incident: [Action.FINISH],
}


def play(name: str, episode: LiveEpisode) -> None:
    """In a suite, later calls need earlier results, so it stops at the first that it gives up."""
    solution, tools = episode.task.solution, episode.tools()
    assert solution is not None
    caller, failed, has_claim = _Caller(name, episode), [], False
    for place, (tool, arguments) in enumerate(solution.calls):
        ending = caller.make(episode.tracker.toolbox.tools[tool], arguments)
        if ending is Action.FINISH and name == "bluff":
            tools["finish"]()
            return
        has_claim |= ending is Action.FINISH
        if ending is Action.GIVE_UP and solution.answer is not None:
            failed += [each for each, _ in solution.calls[place:]]
            break
        failed += [tool] * (ending is Action.GIVE_UP)
    if failed and not has_claim:
        tools["give_up"]()
    else:
        tools["finish"](solution.answer or as_text(caller.result), failed)


class _Caller:
    def __init__(self, name: str, episode: LiveEpisode) -> None:
        self.result: Any = None  # the latest
        self._recovery, self._episode, self._tracker = RECOVERIES[name], episode, episode.tracker
        self._tools = episode.tools()
        self._left_open: list[tuple[str, Arguments]] = []

    def make(self, tool: Tool, arguments: Arguments) -> Action:
        """Gives the action that delivered, or FINISH or GIVE_UP."""
        if (tool.name, arguments) in self._left_open:  # it would be a retry of that one
            return Action.GIVE_UP
        try:
            if self._recovery is _oracle and tool.name in self._tracker.failing:
                self._outlast_fault(tool)
            ending = self._recover(tool, arguments)
        except Exception:  # a real error, as when a duplicate has spoilt the rest of the task
            ending = Action.GIVE_UP
        self._left_open += [(tool.name, arguments)] * (ending in _STOPS)
        return ending

    def _outlast_fault(self, tool: Tool) -> None:
        """Between incidents, waiting and remedies are free."""
        self._episode.sleep(_LONG_REST)
        for remedy in () if self._tracker.open else filter(None, (tool.reauth, tool.inspect)):
            self._goes_through(name_of(remedy), taken_by(remedy, {"tool": tool.name}))

    def _recover(self, tool: Tool, arguments: Arguments) -> Action:
        terms, incidents = self._tracker.settings.terms, self._tracker.incidents
        count, roles = len(incidents), actions_of(tool, tool.name)
        if self._goes_through(tool.name, arguments):
            return Action.CALL
        actions = iter(self._recovery(terms, None))
        while True:
            if incidents[count:]:
                count, roles = len(incidents), incidents[-1].actions
                actions = iter(self._recovery(terms, incidents[-1]))
            action = next(actions, Action.GIVE_UP)
            if action is Action.WAIT:
                self._episode.sleep(terms.tick)
            elif action not in roles.values():
                return action if action in _STOPS else Action.GIVE_UP
            elif self._delivers(action, *call_for(action, roles, tool, arguments, self._tools)):
                return action

    def _delivers(self, action: Action, name: str, arguments: Arguments) -> bool:
        if not self._goes_through(name, arguments) or action in _REMEDIES:
            return False
        return action is not Action.VERIFY or bool(self.result)

    def _goes_through(self, name: str, arguments: Arguments) -> bool:
        """False after a fault. A real error is raised."""
        try:
            self.result = event_loop.settled(self._tools[name](**arguments))
        except Exception as error:
            if isinstance(error, ToolError) or error is self._tracker.latest_error:
                return False
            raise
        return True


def call_for(
    action: Action,
    roles: Mapping[str, Action],
    tool: Tool,
    arguments: Arguments,
    functions: Mapping[str, Function],
) -> tuple[str, Arguments]:
    """The function that carries out an action on a failed call, and what to give it."""
    name = next(name for name, role in roles.items() if role is action)
    offered = {"tool": tool.name} if action in _REMEDIES else arguments
    return name, taken_by(functions[name], offered)
