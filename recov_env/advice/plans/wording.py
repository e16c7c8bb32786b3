"""A playbook as rules in plain words. The first that applies is the one to follow.

The plan model takes a long outage for an endless one, and a long Retry-After for its longest. Its
rules for those would be wrong, so `long_waits` gives others.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from recov_env.advice.incidents.schedule import listed
from recov_env.advice.plans.playbook import NEVER, Playbook, Trouble, tool_states_after
from recov_env.core.actions import ACTION_TABLE, TIE, Action
from recov_env.core.fault_kinds import FAULT_TABLE, Event
from recov_env.core.noise import Noise, NoiseEntries
from recov_env.core.plans.world import FOR_EVER, HEALTHY, ToolState

_NOTABLE = 0.1  # of a fault's incidents

SPARE = "Spare units are the units left, less one for each step still to call."

_RESULT = {Action.VERIFY: "read it again", Action.CALL: "use it", Action.GIVE_UP: "give up"}
_WRITE = {
    Action.VERIFY: ACTION_TABLE[Action.VERIFY].advice,
    Action.CALL: "send it again",
    Action.GIVE_UP: "give up; never send it again",
}


def _reach(wait_seconds: float) -> float:
    """The longest fault, in seconds, that the plan model can wait out."""
    return (FOR_EVER - 1) * wait_seconds


def long_waits(noise: Noise, tools: Iterable[str], wait_seconds: float) -> dict[Event, str]:
    """Advice on faults too long for the plan model, by the general noise or else a tool's."""
    own = [noise.tools[tool] for tool in sorted(set(tools) & noise.tools.keys())]
    advice: dict[Event, str] = {}
    for entries in (noise, *own):
        advice = _advice(entries, _reach(wait_seconds)) | advice
    return advice


def _advice(entries: NoiseEntries, seconds: float) -> dict[Event, str]:
    advice = {}
    if entries.outage_seconds:
        times, ended = np.array([(0, 0), *entries.outage_seconds]).T
        soon = float(np.interp(seconds, times, ended))
        if ended[-1] - soon > _NOTABLE:
            halfway = float(np.interp((soon + ended[-1]) / 2, ended, times))
            advice[Event.OUTAGE] = (
                "switch to the fallback, or else retry with growing waits for as long as you can "
                f"afford. {ended[-1] - soon:.0%} of outages end, but later than {seconds:g} s, and "
                f"half of those within {float(f'{halfway:.2g}'):g} s"
            )
    longer = sum(share for wait, share in entries.retry_after_seconds or () if wait > seconds)
    if longer > _NOTABLE:
        advice[Event.RATE_LIMIT] = (
            "wait for as long as Retry-After says. If you cannot afford that, switch to the "
            f"fallback or give up. {longer:.0%} of rate limits last over {seconds:g} s"
        )
    return advice


def rules(playbook: Playbook, wait_seconds: float, instead: Mapping[Event, str] = {}) -> list[str]:
    """The playbook's rules in words. `instead` has advice for faults where they would be wrong."""
    action = playbook.action
    rereading = f"read it again with {playbook.reread_from} or more spare units, and else use it"
    after_glitch = "switch to a healthy fallback, or else retry" if action("glitch") else "retry"
    first_errors = sorted(tool_states_after(HEALTHY, Action.CALL) - {HEALTHY})
    return [
        "With fewer units left than steps to call: give up.",
        f"On a result with a warning: {_RESULT[action('flagged')]}; with no spare unit, "
        f"{_RESULT[action('flagged, no spare unit')]}.",
        "On a result that could be stale, with no warning: "
        f"{'use it' if playbook.reread_from == NEVER else rereading}.",
        "With no fault on this step: call the next tool, or finish if none is left.",
        f"On a timed-out write that has a check: {_WRITE[action('in doubt, with a check')]}.",
        f"On a timed-out write that has none: {_WRITE[action('in doubt')]}.",
        "Once the tool is healthy, as after a reset, a timeout, a write that did not land or a "
        f"remedy that worked: {after_glitch}.",
        *dict.fromkeys(
            f"On {_trigger(ToolState(tool.error), wait_seconds)}: {instead[tool.error]}."
            if tool.error in instead
            else _rule(playbook, tool, wait_seconds)
            for tool in first_errors
        ),
        "Switch only to a healthy fallback, and only with a spare unit. If it fails too, treat the "
        "first tool as if it had no fallback. Before you give up, treat the fallback likewise.",
    ]


def if_beaten(err: float, built_in_err: float) -> Iterator[str]:
    if err > built_in_err + TIE:
        yield (
            f"On these tasks the built-in policy `playbook` does better than these rules: ERR "
            f"{built_in_err:.4f} against {err:.4f}. recov_env.load_policy('playbook') gives it."
        )


def notes(wait_seconds: float, instead: Mapping[Event, str]) -> list[str]:
    """What the rules and their ERR leave out."""
    seconds = f"{_reach(wait_seconds):g} s"
    limit = (
        f"These ERRs count no wait over {seconds}, so they leave out the rules that ask for one."
        if instead
        else f"These rules take an outage that outlasts {seconds} for an endless one."
    )
    return [
        limit,
        "They also assume that a write lands at once or never, and only behind a timeout.",
        "--per-tool gives schedules in seconds, which allow for a write that lands late.",
    ]


def _trigger(tool: ToolState, wait_seconds: float) -> str:
    signs = FAULT_TABLE[tool.error].statuses or ["an error that says nothing"]
    if tool.retry_after:
        return f"{signs[0]} with Retry-After {tool.retry_after * wait_seconds:g}"
    return listed([*signs, "revoked access"] if tool.error is Event.GONE else signs, " or ")


def _rule(playbook: Playbook, tool: ToolState, wait_seconds: float) -> str:
    with_one, without = (
        _sequence(actions_until_the_end(playbook, Trouble(tool, can_switch)), wait_seconds)
        for can_switch in (playbook.meets_fallbacks, False)
    )
    rest = "" if with_one == without else f" With no fallback: {without}."
    return f"On {_trigger(tool, wait_seconds)}: {with_one}.{rest}"


def actions_until_the_end(playbook: Playbook, trouble: Trouble | None) -> Iterator[Action]:
    """The actions while none of them brings a result or finds the cause."""
    while trouble:
        yield (action := playbook.action(trouble))
        trouble = None if action in (Action.FALLBACK, Action.GIVE_UP) else trouble.after(action)


def _sequence(actions: Iterator[Action], wait_seconds: float) -> str:
    parts = [
        f"wait {len(list(run)) * wait_seconds:g} s"
        if action is Action.WAIT
        else ACTION_TABLE[action].advice
        for action, run in itertools.groupby(actions)
    ]
    return listed(parts, ", then ")
