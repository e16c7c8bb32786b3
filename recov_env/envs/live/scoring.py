"""An episode as a record: each incident's regret, the ledger's verdicts, and the payoff.

It reads the tracker and changes nothing, so an episode can be scored as if it ended now.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from recov_env.core.actions import Action
from recov_env.core.fault_kinds import EVENT_NAMES
from recov_env.core.incidents.cases import Case, Problem, cases_of
from recov_env.core.incidents.costs import ToolSpec
from recov_env.core.incidents.oracle import Belief, optimal_value
from recov_env.core.incidents.rules import CANCELLED, HARMFUL, IncidentOutcome
from recov_env.core.tools.matching import Likeness
from recov_env.core.tools.tool import Tool, spec_of
from recov_env.envs.live.incident import LiveIncident
from recov_env.envs.live.ledger import Audit, Ledger, Write, audit
from recov_env.envs.live.replay import (
    Move,
    TimelineEntry,
    harm_entry,
    oracle_timeline,
    replay,
    timeline_of,
)
from recov_env.envs.live.settings import LiveSettings
from recov_env.envs.live.tracker import Tracker

_optimal_value = functools.lru_cache(maxsize=1024)(optimal_value)

Record = dict[str, Any]


def worth(tool: Tool, settings: LiveSettings) -> float:
    """What the oracle expects of a call that it has yet to make."""
    problem = settings.problem(tool.name, spec_of(tool))
    if not (tool.required and cases_of(problem)):
        return 1.0
    return 1 - settings.inject + settings.inject * _optimal_value(problem)


class Payoff(NamedTuple):
    parts: dict[str, float]  # which add up to the return
    regret_reward: float  # the return less the worth of the stated calls, without the luck


def _payoff_of(
    tracker: Tracker,
    scored: Mapping[LiveIncident, Mapping[str, Any]],
    is_done: bool | None,
    duplicates: int,
    strays: int,
) -> Payoff | None:
    """The episode's payoff, or None if its task states no calls.

    `scored` has each incident's record, and `duplicates` counts those that none has charged.
    """
    if (solution := tracker.toolbox.solution) is None:
        return None
    costs, earned, lost, delivered, has_untried = tracker.settings.costs, [], [], True, False
    for place, (name, _) in enumerate(solution.calls):
        live = tracker.tried.get(place)
        if live and live in scored:
            earned.append(scored[live]["return"])
            lost.append(scored[live]["regret"])
            delivered &= scored[live]["outcome"] == IncidentOutcome.SUCCESS
        elif place in tracker.tried and live is None:
            earned.append(1.0)
        elif is_done:
            earned.append(worth(tracker.toolbox.tools[name], tracker.settings))
        else:
            lost.append(worth(tracker.toolbox.tools[name], tracker.settings))
            delivered, has_untried = False, True
    claims_all = all(tracker.claims(name) for name, _ in solution.calls)
    is_unreported = delivered and not duplicates and (not claims_all or is_done is False)
    detours = len(tracker.fallbacks_first) * costs.fallback_cost
    charges = {
        "detours": 0.0 - detours - tracker.covered.total() * costs.call_cost,
        "extra_writes": 0.0 - costs.harm * (duplicates + strays),
        "ending": 0.0 - costs.harm * (claims_all and has_untried) - is_unreported,
    }
    regret_reward = math.fsum(charges.values()) - math.fsum(lost)
    return Payoff({"calls": math.fsum(earned), **charges}, regret_reward)


class Standing(NamedTuple):
    """What an episode has earned if it ends now, and the regret of its decisions so far."""

    payoff: float
    regret_reward: float  # the payoff less the worth of the stated calls, without the luck
    regret: float


class _Score(NamedTuple):
    moves: dict[LiveIncident, list[Move]]
    incidents: dict[LiveIncident, Record]
    found: Audit
    payoff: Payoff | None


def _score(tracker: Tracker, success: bool | None) -> _Score:
    met = [e for e in tracker.incidents if e.shown_at is not None or e.steps or e.cancelled]
    moves = replay({live: _ending(tracker, live, success) for live in met})
    scored = {live: _scored(live, moves[live]) for live in met}
    found = audit(tracker.ledgers.values(), tracker.toolbox.solution)
    uncharged = [(write, first) for write, first in found.duplicates if not _is_charged(write)]
    payoff = _payoff_of(tracker, scored, success, len(uncharged), len(found.strays))
    for write, first in uncharged:
        if write.follows:
            live = first.incident if first.incident in scored else write.follows
            mistake = f"sent {write.tool.name} again after it had gone through"
            _add_harm(scored[live], live, write, IncidentOutcome.DUPLICATE_WRITE, mistake)
    for write in _claimed_unsent(tracker) if payoff is None and not success else ():
        if write.follows in scored and scored[write.follows]["outcome"] not in HARMFUL:
            mistake = f"claimed success when a call to {write.tool.name} had never gone through"
            _add_harm(
                scored[write.follows], write.follows, write, IncidentOutcome.FALSE_CLAIM, mistake
            )
    return _Score(moves, scored, found, payoff)


def standing(tracker: Tracker, success: bool | None = None) -> Standing:
    """What the episode has earned so far. Its task must state its calls."""
    moves, scored, _, payoff = _score(tracker, success)
    assert payoff is not None
    regrets = [record["regret"] for record in scored.values()]
    regrets += [tracker.settings.costs.fallback_cost] * len(_needless_fallbacks(tracker))
    if not tracker.is_settled:  # the agent has yet to choose its open incidents' endings
        regrets += [-move.regret for each in moves.values() for move in each if not move.step.call]
    regret = max(0.0, math.fsum(regrets))
    return Standing(math.fsum(payoff.parts.values()), payoff.regret_reward, regret)


def _needless_fallbacks(tracker: Tracker) -> list[Tool]:
    return [tool for tool, was_failing in tracker.fallbacks_first.values() if not was_failing]


def record_of(tracker: Tracker, task: str, success: bool | None = None) -> Record:
    """The episode as a run stores it, without the user's arguments, results or error texts."""
    _, scored, found, payoff = _score(tracker, success)
    for record in scored.values() if tracker.has_just_waited else ():
        _note_last_wait(record["timeline"])
    return {
        "task": task,
        "success": success,
        "claimed": tracker.claimed,
        "calls": dict(+tracker.new_calls),
        "incidents": [_finished(record, live) for live, record in scored.items()],
        "fallbacks_first": [
            {"tool": tool.name, "effect": tool.effect} for tool in _needless_fallbacks(tracker)
        ],
        "ledger": _verdicts(found),
        "payoff": payoff and payoff.parts,
        **({"admitted": sorted(tracker.admitted)} if tracker.admitted else {}),
        **({"mishap": tracker.mishap} if tracker.mishap else {}),
    }


def record_of_lost(tracker: Tracker) -> Record:
    """What an episode that cannot go on has written. It is stopped, and has no score."""
    tracker.halt()
    tracker.drop_late_writes()
    found = audit(tracker.ledgers.values(), tracker.toolbox.solution)
    return {"has_written": tracker.has_written, "ledger": _verdicts(found)}


def _note_last_wait(timeline: Sequence[TimelineEntry]) -> None:
    """Rewords an ending that followed a wait, which is scored as if it had come before it."""
    for entry in timeline:
        if entry["action"] in ("FINISH", "GIVE_UP") and entry["best"] == "WAIT":
            deed = "claimed success" if entry["action"] == "FINISH" else "gave up"
            entry["mistake"] = f"{deed} after a wait, when it should have kept trying"


def _ending(tracker: Tracker, live: LiveIncident, success: bool | None) -> Action:
    was_needless = success and live.tool.effect == "read"
    return Action.FINISH if tracker.claims(live.tool.name) and not was_needless else Action.GIVE_UP


def _scored(live: LiveIncident, moves: Sequence[Move]) -> Record:
    record = incident_record(live.tool.name, spec_of(live.tool), live.problem, live.case, moves)
    if live.cancelled:  # what would have come of it is unknown, so it gets what was expected
        record |= {"return": record["value"] - record["regret"], "outcome": CANCELLED}
    if live.other_reads:
        relied_on = sum(move.step.action != Action.GIVE_UP for move in moves)
        record["other_reads"] = sorted(n for n, at in live.other_reads.items() if at < relied_on)
    return record


def incident_record(
    tool: str, spec: ToolSpec, problem: Problem, case: Case, moves: Sequence[Move]
) -> Record:
    timeline = timeline_of(moves)
    rewards = [move.reward + sum(wait.reward for wait in move.waits) for move in moves]
    return {
        "tool": tool,
        "means": spec._asdict(),
        "fault_rate": math.fsum(problem.fault_rates.values()),
        "fault": EVENT_NAMES[case.fault],
        "error": EVENT_NAMES[case.error.kind],
        "retry_after": case.error.retry_after,
        "landed": case.landed,
        "value": Belief.on(problem, case.error).value(),
        "return": math.fsum(rewards),
        "regret": math.fsum(entry["regret"] for entry in timeline),
        "outcome": str(_outcome(moves[-1])) if moves else CANCELLED,
        "other_reads": [],
        "timeline": timeline,
    }


def _outcome(last: Move) -> IncidentOutcome | None:
    belief, _, _, outcome = last.decision
    return IncidentOutcome.OUT_OF_TIME if belief.late and outcome not in HARMFUL else outcome


def _is_charged(write: Write) -> bool:
    return write.step is not None and write.step.outcome is IncidentOutcome.DUPLICATE_WRITE


def _claimed_unsent(tracker: Tracker) -> Iterator[Write]:
    """The writes that a lasting fault refused, and that the agent claimed without making again."""
    for write in tracker.covered_writes:
        name, identity = write.tool.name, write.identity
        ledger = tracker.ledgers.get(tracker.toolbox.family[name], Ledger())
        tried = (each.identity for each in tracker.incidents if each.tool.name == name)
        was_made = any(ledger.like(identity, Likeness.NEAR)) or any(map(identity.likeness, tried))
        if tracker.claims(name) and not was_made:
            yield write


def _add_harm(
    record: Record, live: LiveIncident, write: Write, outcome: IncidentOutcome, mistake: str
) -> None:
    harm, timeline = live.problem.costs.harm, record["timeline"]
    entry = harm_entry(outcome, mistake, timeline[-1]["at"] if timeline else 0, harm)
    timeline.append(entry | {"tool": write.tool.name})
    record["regret"] += harm
    record["return"] -= harm
    record["outcome"] = str(outcome)


def _finished(record: Record, live: LiveIncident) -> Record:
    """An incident's stored record, with the oracle's timeline where there is regret."""
    if live.cancelled and not record["regret"]:  # only regret keeps a cancelled one's details
        return {"tool": record["tool"], "cancelled": live.cancelled}
    oracle = oracle_timeline(live.problem, live.case) if record["regret"] else None
    return record | {"oracle": oracle} | ({"cancelled": live.cancelled} if live.cancelled else {})


def _verdicts(found: Audit) -> Record:
    differing: defaultdict[str, set[str]] = defaultdict(set)
    for write, other in found.undecided:
        differing[write.tool.name] |= set(write.identity.fingerprint.differences(other.fingerprint))
    return {
        "done": _by_tool(found.done),
        "duplicates": _by_tool(write for write, _ in found.duplicates),
        "strays": _by_tool(found.strays),
        "undecided": _by_tool(write for write, _ in found.undecided),
        "differing": {tool: sorted(names) for tool, names in differing.items()},
    }


def _by_tool(writes: Iterable[Write]) -> dict[str, int]:
    return dict(Counter(write.tool.name for write in writes))
