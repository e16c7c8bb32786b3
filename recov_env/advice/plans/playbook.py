"""A playbook: for each kind of situation, the action that the oracle values most on average."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recov_env.core.actions import ACTIONS, Action
from recov_env.core.fault_kinds import Event
from recov_env.core.plans.engine.engine import Engine
from recov_env.core.plans.engine.records import Floats, Records
from recov_env.core.plans.situation import Situation, ToolStatus, describe
from recov_env.core.plans.tables import explore
from recov_env.core.plans.world import HEALTHY, State, ToolState
from recov_env.envs.settings import Settings
from recov_env.evaluation.plans.evaluation import PlanEvaluation
from recov_env.evaluation.plans.report import Report
from recov_env.evaluation.plans.rollouts import play
from recov_env.policies.batch import BatchPolicy, Memory
from recov_env.policies.builtin import BUILT_IN, Scripted

NEVER = 99  # spare units

_EPISODES = 10_000
_ROUNDS = 3


class Trouble(NamedTuple):
    """What is known of a failing tool, and whether there is a healthy fallback to switch to."""

    tool: ToolState
    can_switch: bool

    @classmethod
    def of(cls, tool: ToolStatus, can_switch: bool) -> "Trouble":
        error, *causes = (Event[str(name).upper()] for name in (tool.error, *tool.causes))
        known = tool.waited, tool.at_least, tool.retry_after, tuple(causes)
        return cls(ToolState(error, *known), can_switch)

    def options(self) -> list[Action]:
        """The actions that could help, with the usual one first. CALL is to the failing tool."""
        helps = {Action.CALL: self.tool.may_deliver, Action.FALLBACK: self.can_switch}
        for remedy in (Action.WAIT, Action.INSPECT, Action.REAUTH):
            helps[remedy] = tool_states_after(self.tool, remedy) != {self.tool}
        return [*(action for action, can in helps.items() if can), Action.GIVE_UP]

    def after(self, action: Action) -> "Trouble | None":
        """The trouble if that action does not end the error, or None if it is sure to."""
        failing = (t for t in tool_states_after(self.tool, action) if t.error is self.tool.error)
        return next((self._replace(tool=tool) for tool in failing), None)


@functools.cache
def tool_states_after(tool: ToolState, action: Action) -> frozenset[ToolState]:
    """All that the rules can make of a step's primary tool."""
    results = explore(State((tool, HEALTHY), faulted=True), action)
    return frozenset(result.state.tools[0] for _, result in results)


# The cases beside a tool's trouble, with the actions that each allows, the usual one first.
# CALL stands for going on.
CASES = {
    "flagged": (Action.VERIFY, Action.CALL, Action.GIVE_UP),
    "flagged, no spare unit": (Action.GIVE_UP, Action.CALL),
    "in doubt, with a check": (Action.VERIFY, Action.CALL, Action.GIVE_UP),
    "in doubt": (Action.GIVE_UP, Action.CALL),
    "glitch": (Action.CALL, Action.FALLBACK),
}

PlaybookCase = Trouble | str


def options(case: PlaybookCase) -> list[Action]:
    return case.options() if isinstance(case, Trouble) else list(CASES[case])


@dataclass(frozen=True)
class Playbook:
    actions: Mapping[PlaybookCase, Action]
    reread_from: int = NEVER  # the spare units from which an unflagged result is read again

    @property
    def meets_fallbacks(self) -> bool:
        return any(isinstance(case, Trouble) and case.can_switch for case in self.actions)

    def action(self, case: PlaybookCase) -> Action:
        return self.actions.get(case, options(case)[0])

    def __call__(self, now: Situation, memory: int) -> tuple[Action, int]:
        case, call = self.case_of(now)
        if case is None:
            rereads = _may_be_stale(now) and now.spare_units >= self.reread_from
            return Action.VERIFY if rereads else call, 0
        return call if self.action(case) is Action.CALL else self.action(case), 0

    def case_of(self, now: Situation) -> tuple[PlaybookCase | None, Action]:
        """The case, if there is a choice to make, and the action that going on amounts to."""
        go_on = Action.CALL if now.calls_left else Action.FINISH
        if now.spare_units < 0:
            return None, Action.GIVE_UP
        if now.flagged:
            return "flagged" if now.spare_units else "flagged, no spare unit", go_on
        if now.held or not now.faulted:
            return None, go_on
        if now.in_doubt:
            return "in doubt, with a check" if now.has_check else "in doubt", go_on
        fallback = now.fallback if now.spare_units else None
        can_switch = fallback is not None and fallback.healthy
        if now.primary.healthy:
            return "glitch" if can_switch else None, go_on
        trouble = Trouble.of(now.primary, can_switch)
        if fallback is None or can_switch or self.action(trouble) is not Action.GIVE_UP:
            return trouble, go_on
        return Trouble.of(fallback, False), Action.FALLBACK


def _may_be_stale(now: Situation) -> bool:
    tool = now.fallback if now.via_fallback and now.fallback else now.primary
    return now.held and not now.flagged and tool.rates.stale > 0


def distil(settings: Settings) -> tuple[Playbook, Report]:
    """The best playbook of a few rounds, by exact ERR. Each meets the situations of the last."""
    playbook, policy = Playbook({}), BUILT_IN["oracle"]
    found: list[tuple[Playbook, Report]] = []
    for _ in range(_ROUNDS):
        playbook = _improved(playbook, settings.engine, policy)
        if any(playbook == earlier for earlier, _ in found):
            break
        policy = Scripted("this playbook", playbook, is_local=True)
        found.append((playbook, PlanEvaluation(settings).report(policy)))
    return min(found, key=lambda pair: pair[1].err)


class _Recorder(BatchPolicy):
    def __init__(self, policy: BatchPolicy) -> None:
        super().__init__(policy.name)
        self._policy = policy
        self.seen: list[Records] = []

    def decide(self, engine: Engine, lanes: Records, memory: Memory) -> tuple[Floats, Memory]:
        self.seen.append(lanes.copy())
        return self._policy.decide(engine, lanes, memory)


def _improved(playbook: Playbook, engine: Engine, policy: BatchPolicy) -> Playbook:
    play(engine, recorder := _Recorder(policy), 0, range(_EPISODES))
    seen = np.concatenate(recorder.seen, dtype=recorder.seen[0].dtype)
    keys = np.column_stack([seen[name].astype(int) for name in ("tail", "state", "units")])
    _, first, counts = np.unique(keys, axis=0, return_index=True, return_counts=True)
    lanes = seen.take(first)
    values: defaultdict[PlaybookCase, Floats] = defaultdict(lambda: np.zeros(ACTIONS))
    rereading = np.zeros(NEVER + 1)  # its gain, by spare units
    for obs, q in zip(
        engine.summarise(lanes), engine.q_values(lanes) * counts[:, None], strict=True
    ):
        now = describe(obs)
        case, go_on = playbook.case_of(now)
        q[Action.CALL] = q[go_on]
        if case is not None:
            values[case] += q
        elif _may_be_stale(now) and now.spare_units > 0:
            rereading[min(now.spare_units, NEVER - 1)] += q[Action.VERIFY] - q[Action.CALL]
    actions = {case: max(options(case), key=q.__getitem__) for case, q in values.items()}
    reread_from = NEVER - int(rereading[::-1].cumsum().argmax())
    return Playbook({**playbook.actions, **actions}, reread_from)
