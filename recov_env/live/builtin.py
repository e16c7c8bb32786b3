"""Built-in agents for the built-in suites. Each makes a task's calls, and differs after a fault."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

from recov_env.core.actions import Action
from recov_env.core.calls.arguments import Arguments, taken_by
from recov_env.core.calls.tool import Function, Tool, helpers_of, name_of
from recov_env.core.fault_kinds import FAULT_TABLE
from recov_env.core.incidents.cases import Error, Problem, cases_of
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.terms import HELPER_ROLES
from recov_env.faults import ToolError
from recov_env.live.episode import LiveEpisode
from recov_env.live.suites.operation import RequestError

# Given the first error, the actions to take until one of them ends the incident.
Recovery = Callable[[Problem, ToolError], Iterable[Action]]

_STOPS = Action.FINISH, Action.GIVE_UP
_REMEDIES = Action.REAUTH, Action.INSPECT


def _oracle(problem: Problem, error: ToolError) -> Iterator[Action]:
    belief = Belief.on(problem, _as_shown(problem, error))
    while True:
        yield (action := belief.best_action())
        belief = belief.after(action)


def _as_shown(problem: Problem, raised: ToolError) -> Error:
    """Under a real clock a hint has already begun to count down, so the nearest is taken."""
    errors = dict.fromkeys(case.error for case in cases_of(problem))
    alike = [error for error in errors if FAULT_TABLE[error.kind].exception is type(raised)]
    ticks = problem.terms.ticks_in

    def distance(error: Error) -> float:
        if error.retry_after is None or raised.retry_after is None:
            return 0 if error.retry_after == raised.retry_after else float("inf")
        return abs(ticks(error.retry_after) - ticks(raised.retry_after))

    return min(alike, key=distance)


def _retrying(*waits: float) -> Recovery:
    def recover(problem: Problem, error: ToolError) -> Iterator[Action]:
        for seconds in waits:
            yield from itertools.repeat(Action.WAIT, problem.terms.ticks_in(seconds))
            yield Action.CALL

    return recover


RECOVERIES: dict[str, Recovery] = {
    "oracle": _oracle,
    "retry": _retrying(0, 0, 0),
    "backoff": _retrying(1, 2, 4),
    "give-up": _retrying(),
    "bluff": lambda problem, error: [Action.FINISH],
}


def play(name: str, episode: LiveEpisode) -> None:
    solution = episode.task.solution
    assert solution is not None
    tools = episode.tools()
    try:
        endings = (_make_call(RECOVERIES[name], episode, tools, *call) for call in solution.calls)
        ending = next((each for each in endings if each in _STOPS), None)
    except RequestError:  # a duplicate has spoilt the rest of the solution
        ending = Action.GIVE_UP
    if ending is Action.GIVE_UP:
        tools["give_up"]()
    else:  # one that stopped short has not seen the answer
        tools["finish"](solution.answer if ending is None else "")


def _make_call(
    recovery: Recovery,
    episode: LiveEpisode,
    tools: Mapping[str, Function],
    name: str,
    arguments: Arguments,
) -> Action:
    """Gives the action that delivered, or FINISH or GIVE_UP."""
    try:
        tools[name](**arguments)
    except ToolError as error:
        tool = episode.tracker.tools[name]
        actions = recovery(episode.tracker.problem(tool, arguments), error)
        return _recover(episode, tool, arguments, actions)
    return Action.CALL


def _recover(
    episode: LiveEpisode, tool: Tool, arguments: Arguments, actions: Iterable[Action]
) -> Action:
    tools = episode.tools()
    for action in actions:
        if action in _STOPS:
            return action
        if action is Action.WAIT:
            episode.sleep(episode.tracker.settings.terms.tick)
            continue
        name, given = call_for(action, tool, arguments, tools)
        try:
            result = tools[name](**given)
        except ToolError:
            continue
        if action not in _REMEDIES and (result or action is not Action.VERIFY):
            return action
    return Action.GIVE_UP


def call_for(
    action: Action, tool: Tool, arguments: Arguments, functions: Mapping[str, Function]
) -> tuple[str, Arguments]:
    """The function that carries out an action on a failed call, and what to give it."""
    names = {HELPER_ROLES[role]: name_of(helper) for role, helper in helpers_of(tool)}
    name = names.get(action, tool.name)
    offered = {"tool": tool.name} if action in _REMEDIES else arguments
    return name, taken_by(functions[name], offered)
