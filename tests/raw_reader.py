"""An optimal policy that is shown only "raw" observations.

From the first it rebuilds the task, and from each later one what is known of the pending step. It
tracks that by rules of its own, and uses the package only to solve the task that it has rebuilt.
"""

import numpy as np

from recov_env import Action
from recov_env.core.actions import Slot
from recov_env.core.fault_kinds import OPAQUE_CAUSES, Event
from recov_env.core.plans import raw
from recov_env.core.plans.engine.engine import best_actions
from recov_env.core.plans.tables import rule_tables
from recov_env.core.plans.world import DONE, FRESH, HEALTHY, State, ToolState
from recov_env.envs.settings import Settings

STATE_NUMBERS = {state: number for number, state in enumerate(rule_tables().states)}


def unsquashed(entry, scale):
    return round(scale / entry - scale, 4)


def profile(entry, slot, stale):
    prefix = f"{slot}.rate."
    own = {k.removeprefix(prefix): round(v, 6) for k, v in entry.items() if k.startswith(prefix)}
    noise = {name: value for name, value in own.items() if "." not in name}
    for name in ("outage_waits", "retry_after"):
        noise[name] = [value for key, value in own.items() if key.startswith(f"{name}.")]
    return noise | {"stale": round(stale, 6)}


def rebuilt_step(entry, number):
    prefix = f"steps.{number}."
    own = {name.removeprefix(prefix): v for name, v in entry.items() if name.startswith(prefix)}
    (effect,) = (effect for effect in ("read", "write", "idempotent") if own[effect])
    step = {"tool": "a", "effect": effect, "check": "c" if own["has_check"] else None}
    step["noise"] = profile(entry, "primary", own["primary.rate.stale"])
    if own["has_fallback"]:
        noise = profile(entry, "fallback", own["fallback.rate.stale"])
        step |= {"fallback": "b", "fallback_noise": noise}
    return step


def rebuilt_engine(entry):
    steps = [rebuilt_step(entry, n) for n in range(int(unsquashed(entry["steps_left"], 4)))]
    return Settings.of(
        tasks=[{"id": "rebuilt", "steps": steps}],
        budget=round(unsquashed(entry["budget"], 8)),
        effort=unsquashed(entry["effort"], 1),
        harm=unsquashed(entry["harm"], 1),
        gamma=round(entry["gamma"], 6),
    ).engine


def without(tool, cause):
    return tool._replace(causes=tuple(each for each in tool.causes if each is not cause))


def after_wait(tool):
    if tool.error is Event.OUTAGE:
        return tool._replace(waited=min(tool.waited + 1, 3))
    if tool.error is Event.RATE_LIMIT:
        return tool._replace(retry_after=tool.retry_after - 1) if tool.retry_after > 1 else HEALTHY
    return tool


def after_failure(tool, event, entry):
    if event is Event.RATE_LIMIT:
        return ToolState(
            event, retry_after=sum(n * int(entry[f"retry_after.{n}"]) for n in (1, 2, 3))
        )
    if tool.error is Event.OUTAGE:
        return tool._replace(at_least=tool.waited + 1)
    if tool != HEALTHY:
        return without(tool, Event.GLITCH)
    if event in (Event.GLITCH, Event.TIMEOUT):
        return HEALTHY
    return ToolState(event, causes=OPAQUE_CAUSES if event is Event.OPAQUE else ())


def after_repair(tool, action, slot, entry):
    if entry[f"repaired.{slot}"]:
        return HEALTHY
    if entry[f"revoked.{slot}"]:
        return ToolState(Event.GONE)
    return without(tool, Event.AUTH if action is Action.REAUTH else Event.SCHEMA_DRIFT)


def next_state(state, entry):
    (action,) = (each for each in Action if entry[f"action.{each.name.lower()}"])
    (event,) = (each for each in Event if entry[f"event.{each.name.lower()}"])
    if event is Event.IDLE:
        return state
    if entry["step_done"]:
        return DONE if entry["all_done"] else FRESH
    if entry["result"]:
        return State(held=Slot(action), flagged=event is Event.FLAGGED)
    if action is Action.VERIFY:
        return state._replace(in_doubt=None)
    if action is Action.WAIT:
        return state._replace(tools=tuple(map(after_wait, state.tools)))
    if action in (Action.REAUTH, Action.INSPECT):
        tools = zip(state.tools, ("primary", "fallback"), strict=True)
        return state._replace(tools=tuple(after_repair(t, action, s, entry) for t, s in tools))
    tools = list(state.tools)
    tools[action] = after_failure(tools[action], event, entry)
    doubts = event is Event.TIMEOUT and entry["steps.0.write"]
    return State(tuple(tools), faulted=True, in_doubt=Slot(action) if doubts else None)


class RawReader:
    def reset(self):
        self.engine, self.state = None, FRESH

    def q_values(self, obs):
        entry = dict(zip(raw.FIELDS, obs.tolist(), strict=True))
        if self.engine is None:
            self.engine = rebuilt_engine(entry)
        else:
            self.state = next_state(self.state, entry)
        lanes = self.engine.begin(0)
        lanes["tail"] = np.flatnonzero(
            self.engine.tables.tails["steps_left"] == unsquashed(entry["steps_left"], 4)
        )
        lanes["state"] = STATE_NUMBERS[self.state]
        lanes["units"] = round(unsquashed(entry["units_left"], 8))
        return self.engine.q_values(lanes)[0]

    def __call__(self, obs):
        return best_actions(self.q_values(obs))
