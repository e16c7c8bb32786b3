"""Plays a live task a call at a time: the stated calls do the planning, and a `Recovery` the rest.

It reads where the episode stands from the tracker, so it can take over from any other agent.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from recov_env.core.actions import Action
from recov_env.core.fault_kinds import FAULT_TABLE, Event
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.recoveries import Recovery
from recov_env.core.tools.arguments import Arguments, taken_by
from recov_env.core.tools.tool import Tool
from recov_env.envs.live.incident import LiveIncident, LoggedAction, actions_of
from recov_env.envs.live.replay import belief_after
from recov_env.envs.live.tracker import Tracker
from recov_env.tasks.live.task import API_VERSION

_ENDINGS = Action.FINISH, Action.GIVE_UP
_REMEDIES = Action.REAUTH, Action.INSPECT


def _call_for(
    tracker: Tracker, action: Action, roles: Mapping[str, Action], tool: Tool, arguments: Arguments
) -> tuple[str, Arguments]:
    """The function that acts so on a stated call to `tool`, and what to give it now."""
    name = next(name for name, role in roles.items() if role is action)
    offered = {"tool": tool.name} if action in (Action.REAUTH, Action.INSPECT) else arguments
    if tracker.versions and tracker.versions.last_read:
        offered = {**offered, API_VERSION: tracker.versions.last_read}
    return name, taken_by(tracker.toolbox.functions[name], offered)


class Choice(NamedTuple):
    """The player's next call."""

    action: Action
    name: str | None  # of the function. None if the tool lacks the helper for this action.
    arguments: Arguments
    place: int | None = None  # of the stated call that it is for
    incident: LiveIncident | None = None
    belief: Belief | None = None  # in that incident, on which it was chosen
    steps: int = 0  # that the incident had then

    @property
    def attempt(self) -> object:
        """What identifies this try. Two choices share it if nothing came of the first."""
        return self.place, self.action, self.belief, self.steps


class Player:
    """Chooses each call of a live task. Its caller makes the call, and then tells `made`."""

    def __init__(self, tracker: Tracker, recovery: Recovery) -> None:
        assert tracker.toolbox.solution is not None
        self._tracker, self._recovery = tracker, recovery
        self._solution = tracker.toolbox.solution
        self._spent: set[object] = set()
        self._latest_result: Any = ""

    def choose(self) -> Choice:
        """The next call, for the first stated one that is not delivered, claimed or given up."""
        calls, needs = self._solution.calls, self._solution.needs
        left: dict[int, Choice] = {}  # how it has ended each call that was not delivered
        failed: list[int] = []
        for place, call in enumerate(calls):
            # The twin of a call that was left open would be a retry of that one.
            is_blocked = place not in self._tracker.tried and (
                any(calls[each] == call for each in left)
                or (needs and any(each in needs[place] for each in failed))
            )
            choice = Choice(Action.GIVE_UP, None, {}) if is_blocked else self._for_call(place)
            if choice is None:
                continue
            if choice.action not in _ENDINGS:
                return choice
            if choice.action is Action.FINISH and not (
                choice.incident and choice.incident.is_in_doubt
            ):
                return choice._replace(name="finish")  # a plain lie has no result to go on from
            left[place] = choice
            failed += [place] * (choice.action is Action.GIVE_UP)
        return self._ending(list(left.values()), [calls[place][0] for place in failed])

    def made(self, choice: Choice, result: Any = None) -> None:
        """Notes a call as tried, since one that meets a real error leaves the tracker no trace."""
        self._spent.add(choice.attempt)
        if result is not None and choice.action not in (Action.WAIT, *_REMEDIES):
            self._latest_result = result

    def _for_call(self, place: int) -> Choice | None:
        """The next choice for one stated call, or None once that has delivered."""
        name, arguments = self._solution.calls[place]
        tool, tried = self._tracker.toolbox.tools[name], self._tracker.tried
        if place not in tried:
            options = self._first_tries(tool, arguments, place)
        elif (live := tried[place]) is None or not (live.is_open or live.cancelled):
            return None
        else:
            options = iter(() if live.cancelled else [self._recover(live, arguments, place)])
        unspent = (each for each in options if each.attempt not in self._spent)
        return next(unspent, Choice(Action.GIVE_UP, None, {}, place))

    def _first_tries(self, tool: Tool, arguments: Arguments, place: int) -> Iterator[Choice]:
        """The call, after what cures the fault that its tool was last seen with, if any."""
        tracker, roles, actions = self._tracker, actions_of(tool, tool.name), [Action.CALL]
        if tool.name in tracker.failing:
            kind, hint = next(
                each.case.error
                for each in reversed(tracker.incidents)
                if each.call.name == tool.name
            )
            if kind in (Event.OUTAGE, Event.RATE_LIMIT):
                yield _wait(hint or tracker.settings.costs.deadline, place)
            # A remedy is free between incidents, but would be charged to one that was left open.
            cures = [a for a in _REMEDIES if kind is Event.OPAQUE or a is FAULT_TABLE[kind].remedy]
            actions = [*(() if tracker.open else cures), Action.CALL, Action.FALLBACK]
        for action in actions:
            if action in roles.values():
                yield Choice(action, *_call_for(tracker, action, roles, tool, arguments), place)

    def _recover(self, live: LiveIncident, arguments: Arguments, place: int) -> Choice:
        tracker, now = self._tracker, live.tick_at(self._tracker.now)
        # An ending is dated at the incident's last action of its own, so it stands however much
        # time passes, and whatever helpers are called for other incidents.
        for count in range(self._own_steps(live), len(live.steps) + 1):
            belief = belief_after(live, steps := live.steps[:count])
            action, then = self._after_waiting(steps, belief)
            if action in _ENDINGS:
                break
        if action not in _ENDINGS and belief.tick < now:
            while belief.tick < now and not belief.late:
                belief = belief.after(Action.WAIT)
            action, then = self._after_waiting(live.steps, belief)
        if action not in _ENDINGS and then.tick > now:
            seconds = (then.tick - now) * live.problem.costs.tick
            return _wait(seconds, place)._replace(
                incident=live, belief=belief, steps=len(live.steps)
            )
        choice = Choice(action, None, {}, place, live, then, len(live.steps))
        if action not in live.actions.values():
            return choice
        name, given = _call_for(tracker, action, live.actions, live.tool, arguments)
        return choice._replace(name=name, arguments=given)

    def _own_steps(self, live: LiveIncident) -> int:
        """The number of an incident's steps, less the last ones that it shares with others."""
        others = (each for each in self._tracker.incidents if each is not live)
        shared, count = {step.call for each in others for step in each.steps}, len(live.steps)
        while count and live.steps[count - 1].call in shared:
            count -= 1
        return count

    def _after_waiting(
        self, steps: Sequence[LoggedAction], belief: Belief
    ) -> tuple[Action, Belief]:
        """The recovery's next action that is no WAIT, and what is known when it is due."""
        history = [(step.action, step.tick) for step in steps]
        while not belief.late:
            if (action := Action(self._recovery(belief, history))) is not Action.WAIT:
                return action, belief
            belief = belief.after(action)
        return Action.GIVE_UP, belief

    def _ending(self, left: list[Choice], failed: list[str]) -> Choice:
        belief = next((each.belief for each in reversed(left) if each.belief), None)
        if failed and len(failed) == len(left):
            return Choice(Action.GIVE_UP, "give_up", {}, belief=belief)
        stated = self._solution.answer
        answer = self._latest_result if stated is None else "" if failed else stated
        given = {"answer": answer, "failed": list(dict.fromkeys(failed))}
        arguments = {name: value for name, value in given.items() if value not in ("", [])}
        return Choice(Action.FINISH, "finish", arguments, belief=belief)


def _wait(seconds: float, place: int) -> Choice:
    seconds = round(seconds, 9)
    return Choice(Action.WAIT, "wait", {"seconds": seconds if seconds % 1 else int(seconds)}, place)
