"""An incident's decisions as a stored timeline, with each mistake in words."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from recov_env.core.actions import ACTION_TABLE, Action
from recov_env.core.incidents.cases import Case, Problem
from recov_env.core.incidents.incident import Decision, oracle_decisions
from recov_env.core.incidents.oracle import Belief
from recov_env.core.incidents.rules import NEW_KEY, OLD_SCHEMA, OLD_SCHEMA_NEW_KEY, IncidentOutcome
from recov_env.envs.live.replay import Move

Entry = dict[str, Any]

_NAMES: dict[int, str] = {
    **{action: action.name for action in Action},
    NEW_KEY: "CALL with a new key",
    OLD_SCHEMA: "CALL in the old schema",
    OLD_SCHEMA_NEW_KEY: "CALL in the old schema, with a new key",
}


def timeline_of(moves: Iterable[Move]) -> list[Entry]:
    return _with_waits_joined(entry for move in moves for entry in _entries(move))


@functools.lru_cache(maxsize=4096)
def oracle_timeline(problem: Problem, case: Case) -> list[Entry]:
    return _with_waits_joined(_entry(each, 0.0) for each in oracle_decisions(problem, case))


def harm_entry(outcome: IncidentOutcome, mistake: str, at: float, harm: float) -> Entry:
    """For a duplicate or a false claim that came of the fault, but is no action of its incident."""
    is_claim = outcome is IncidentOutcome.FALSE_CLAIM
    action, best = (Action.FINISH, Action.GIVE_UP) if is_claim else (Action.CALL, Action.FINISH)
    words = {"action": action.name, "best": best.name, "mistake": mistake, "outcome": str(outcome)}
    return {"at": at, **words, "regret": harm}


def _entries(move: Move) -> Iterator[Entry]:
    yield from _wait_entries(move.waits)
    if move.step.is_wasted:
        mistake = {"mistake": "wasted a call"} if move.regret else {}
        yield _entry(move.decision, 0.0) | mistake | {"regret": move.regret}
    else:
        yield _entry(move.decision, move.regret)


def _wait_entries(waits: Iterable[Decision]) -> Iterator[Entry]:
    """One for each run of waits in which the best action stays the same."""
    for _, run in itertools.groupby(waits, _better_than):
        first, *rest = run
        entry = _entry(first, sum((wait.regret for wait in rest), first.regret))
        if rest:
            entry["until"] = _entry(rest[-1], 0.0)["until"]
        yield entry


def _better_than(wait: Decision) -> Action | None:
    return wait.belief.best_action() if wait.regret else None


def _with_waits_joined(entries: Iterable[Entry]) -> list[Entry]:
    """Waits in a row are one entry, as long as the best action stays the same."""
    joined: list[Entry] = []
    for entry in entries:
        last = joined[-1] if joined else {}
        if entry["action"] == last.get("action") == "WAIT" and entry["best"] == last["best"]:
            last["until"], last["regret"] = entry["until"], last["regret"] + entry["regret"]
        else:
            joined.append(entry)
    return joined


def _entry(decision: Decision, regret: float) -> Entry:
    belief, action, _, outcome = decision
    tick = belief.table.problem.terms.tick
    entry: Entry = {"at": belief.tick * tick, "action": _NAMES[action], "best": _NAMES[action]}
    if regret:
        best = belief.best_action()
        should = "given up" if best is Action.GIVE_UP else ACTION_TABLE[best].done
        entry["best"] = _NAMES[best]
        entry["mistake"] = f"{_deed(belief, action)} when it should have {should}"
    if action == Action.WAIT:
        entry["until"] = belief.after(action).tick * tick
    elif outcome:
        entry["outcome"] = str(outcome)
    entry["regret"] = regret
    return entry


def _deed(belief: Belief, action: int) -> str:
    effects = belief.table.effects(action)
    if belief.subset & effects.duplicates:
        return "sent a write again" + " under a new key" * (action in (NEW_KEY, OLD_SCHEMA_NEW_KEY))
    if action >= OLD_SCHEMA:
        return "kept to the old schema"
    if action == Action.FINISH:
        return "claimed success"
    can_end = belief.subset & ~effects.survivors[belief.tick]
    if action in (Action.CALL, Action.FALLBACK, NEW_KEY) and not can_end:
        return "called a tool that was sure to fail"
    return ACTION_TABLE[Action.CALL if action == NEW_KEY else Action(action)].done
