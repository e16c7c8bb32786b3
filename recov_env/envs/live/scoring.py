"""An ended episode as a record: each incident's regret, and its timeline beside the oracle's."""

import math
from collections.abc import Iterable
from typing import Any

from recov_env.core.actions import ACTION_TABLE, Action
from recov_env.core.calls.tool import means_of
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.incidents import rules
from recov_env.core.incidents.incident import Decision, oracle_decisions
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.rules import NEW_KEY, IncidentOutcome
from recov_env.envs.live.tracker import LiveIncident, Tracker

Record = dict[str, Any]

_HARMFUL = IncidentOutcome.DUPLICATE_WRITE, IncidentOutcome.FALSE_CLAIM


def record_of(tracker: Tracker, task: str, success: bool | None = None) -> Record:
    """Arguments, results and errors' messages are not kept: they are the user's data."""
    return {
        "task": task,
        "success": success,
        "claimed": tracker.claimed,
        "calls": dict(tracker.new_calls),
        "incidents": [_scored(live) for live in tracker.incidents],
        **({"mishap": tracker.mishap} if tracker.mishap else {}),
    }


def _scored(live: LiveIncident) -> Record:
    problem, error = live.incident.problem, live.case.error
    record: Record = {
        "tool": live.tool.name,
        "means": means_of(live.tool)._asdict(),
        "fault_rate": math.fsum(problem.fault_rates.values()),
        "fault": EVENT_NAMES[live.case.fault],
        "error": EVENT_NAMES[error.kind],
        "retry_after": error.retry_after,
        "landed": live.case.landed,
    }
    if live.cancelled:
        return record | {"cancelled": live.cancelled}
    timeline, last = _timeline(live.decisions), live.decisions[-1]
    payoff, outcome = math.fsum(each.reward for each in live.decisions), last.outcome
    if last.belief.late and outcome not in _HARMFUL:
        outcome = IncidentOutcome.OUT_OF_TIME
    if live.resent is not None:
        timeline.append(_resend(live.resent, last))
        payoff, outcome = payoff - timeline[-1]["regret"], IncidentOutcome.DUPLICATE_WRITE
    regret = math.fsum(entry["regret"] for entry in timeline)
    return record | {
        "value": Belief.on(problem, error).value(),
        "return": payoff,
        "regret": regret,
        "outcome": str(outcome),
        "other_reads": sorted(live.other_reads),
        "timeline": timeline,
        "oracle": _timeline(oracle_decisions(problem, live.case)) if regret else None,
    }


def _timeline(decisions: Iterable[Decision]) -> list[Record]:
    """Waits in a row are one entry, as long as the best action stays the same."""
    entries: list[Record] = []
    for decision in decisions:
        entry = _entry(decision)
        last = entries[-1] if entries else {}
        if entry["action"] == last.get("action") == "WAIT" and entry["best"] == last["best"]:
            last["until"], last["regret"] = entry["until"], last["regret"] + entry["regret"]
        else:
            entries.append(entry)
    return entries


def _entry(decision: Decision) -> Record:
    belief, action, _, outcome = decision
    regret, tick = decision.regret, belief.table.problem.terms.tick
    entry = {"at": belief.tick * tick, "action": _name(action), "best": _name(action)}
    if regret:
        best = belief.best_action()
        should = "given up" if best is Action.GIVE_UP else ACTION_TABLE[best].done
        mistake = f"{_deed(belief, action)} when it should have {should}"
        entry |= {"best": best.name, "mistake": mistake}
    if action == Action.WAIT:
        entry["until"] = belief.after(action).tick * tick
    elif outcome:
        entry["outcome"] = str(outcome)
    return entry | {"regret": regret}


def _resend(action: int, check: Decision) -> Record:
    """It forfeits what the check had earned."""
    terms, outcome = check.belief.table.problem.terms, IncidentOutcome.DUPLICATE_WRITE
    earned = check.reward + rules.cost(check.action, terms)
    return {
        "at": check.belief.tick * terms.tick,
        "action": _name(action),
        "best": Action.FINISH.name,
        "mistake": "sent a write again after its check had found it",
        "outcome": str(outcome),
        "regret": earned - rules.reward(action, outcome, terms),
    }


def _name(action: int) -> str:
    return "CALL with a new key" if action == NEW_KEY else Action(action).name


def _deed(belief: Belief, action: int) -> str:
    problem = belief.table.problem
    outcomes = {rules.ending(case, action, problem).outcome for case, _ in belief.cases()}
    if IncidentOutcome.DUPLICATE_WRITE in outcomes:
        return "sent a write again" + (" under a new key" if action == NEW_KEY else "")
    if action == Action.FINISH:
        return "claimed success"
    if action in (Action.CALL, Action.FALLBACK, NEW_KEY) and not belief.chance_to_end(action):
        return "called a tool that was sure to fail"
    return ACTION_TABLE[Action.CALL if action == NEW_KEY else Action(action)].done
