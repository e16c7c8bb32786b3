"""A slow solver of the incident model, written from docs/incidents.md. It imports nothing of ours.

A belief is a tuple of (case, chance), whose chances sum to that of the history behind it.
"""

import functools
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

CALL, FALLBACK, WAIT, REAUTH, INSPECT, VERIFY, FINISH, GIVE_UP = range(8)
NEVER = math.inf

DEFAULT_NOISE = {
    "repeats": [0.8, 0.15, 0.05],
    "landed": 0.5,
    "glitch_landed": 0.25,
    "outage_landed": 0.1,
    "settle_seconds": [[0, 0.5], [2, 0.6], [10, 0.75], [30, 0.9], [120, 1]],
    "outage_seconds": [[1, 0.2], [5, 0.45], [15, 0.6], [60, 0.8]],
    "retry_after_seconds": [
        *([1, 0.3], [2, 0.15], [5, 0.2], [10, 0.1]),
        *([30, 0.15], [60, 0.05], [300, 0.05]),
    ],
    "hinted": 0.8,
    "shared": 0.25,
    "revoked": 0.15,
    "opaque": 0.25,
}
VERSION_0 = {"outage_landed": 0, "settle_seconds": [[0, 1]]}


class Case(NamedTuple):
    failures_left: int = 0
    up_at: float = 0  # the tick from which calls can work
    stops_fallback: bool = False
    cure: int | None = None
    settles_at: float | None = None  # None unless the first call landed


def either(chance):
    return (True, chance), (False, 1 - chance)


class IncidentSolver:
    def __init__(self, version, tool, noise, deadline, tick, **costs):
        self.tool, self.tick, self.last_tick = tool, tick, round(deadline / tick)
        self.noise = DEFAULT_NOISE | noise | (VERSION_0 if version == 0 else {})
        self.costs = {"time_cost": 0.25, "call_cost": 0.02, "fallback_cost": 0.15, "harm": 3}
        self.costs |= costs
        self.value = functools.cache(self.value)

    def starts(self):
        """The belief after each first error and its Retry-After."""
        found = defaultdict(list)
        for fault in ("glitch", "timeout", "outage", "rate_limit", "auth", "schema_drift", "gone"):
            if fault == "schema_drift" and not self.tool.get("inspect"):
                continue
            hides = self.noise["opaque"] * (fault in ("glitch", "auth", "schema_drift"))
            for case, hint, chance in self.cases(fault):
                for is_hidden, share in either(hides):
                    if weight := self.noise.get(fault, 0) * chance * share:
                        found["opaque" if is_hidden else fault, hint].append((case, weight))
        return {error: tuple(belief) for error, belief in found.items()}

    def cases(self, fault):
        noise = self.noise
        if fault in ("glitch", "timeout"):
            landed = noise["landed" if fault == "timeout" else "glitch_landed"]
            for failures, chance in enumerate(noise["repeats"]):
                for settles_at, share in self.landings(landed):
                    yield Case(failures, settles_at=settles_at), None, chance * share
        elif fault == "outage":
            for settles_at, chance in self.landings(noise["outage_landed"]):
                if settles_at is not None:
                    yield Case(settles_at=settles_at), None, chance
                    continue
                for up_at, share in self.ticks_by(noise["outage_seconds"]):
                    for is_shared, p in either(noise["shared"]):
                        yield Case(0, up_at, is_shared), None, chance * share * p
        elif fault == "rate_limit":
            for seconds, chance in noise["retry_after_seconds"]:
                for is_shared, p in either(noise["shared"]):
                    case = Case(0, math.ceil(seconds / self.tick), is_shared)
                    for is_hinted, q in either(noise["hinted"]):
                        yield case, seconds if is_hinted else None, chance * p * q
        elif fault == "auth":
            yield Case(cure=REAUTH), None, 1 - noise["revoked"]
            yield Case(up_at=NEVER), None, noise["revoked"]
        else:
            yield Case(cure=INSPECT) if fault == "schema_drift" else Case(up_at=NEVER), None, 1

    def landings(self, chance):
        """The tick at which the first call settles, or None, with its chance."""
        effect = self.tool["effect"]
        if effect == "read":
            return [(None, 1)]
        points = [[0, 1]] if effect == "idempotent" else self.noise["settle_seconds"]
        ticks = self.ticks_by(points, self.tool.get("settles_within", NEVER))
        return [(None, 1 - chance), *((tick, chance * share) for tick, share in ticks)]

    def ticks_by(self, points, certain_from=NEVER):
        """Each tick, with the share of a curve that ends in it."""
        seconds, shares = zip(*(points if points[0][0] == 0 else [[0, 0], *points]), strict=True)
        times = self.tick * np.arange(self.last_tick + 1)
        ended = np.where(times >= certain_from, 1, np.interp(times, seconds, shares))
        return zip([*range(len(times)), NEVER], np.diff([0, *ended, 1]).tolist(), strict=True)

    def result(self, case, tick, action):
        """The payoff with which this action ends the incident, or else the case that it leaves."""
        tool, has_landed, harm = self.tool, case.settles_at is not None, -self.costs["harm"]
        if action == CALL:
            if has_landed and tool["effect"] == "write":
                return harm
            if case.failures_left:
                return case._replace(failures_left=case.failures_left - 1)
            return 1 if case.cure is None and tick >= case.up_at else case
        if action == FALLBACK and tool.get("fallback"):
            if has_landed and tool["effect"] in ("write", "keyed"):
                return harm
            return case if case.stops_fallback and tick < case.up_at else 1
        if action == VERIFY and tool.get("check") and has_landed and tick >= case.settles_at:
            return 1
        if action == case.cure and tool.get("reauth" if action == REAUTH else "inspect"):
            return case._replace(cure=None)
        if action == FINISH:
            return 1 if has_landed else harm
        return 0 if action == GIVE_UP or (action == WAIT and tick == self.last_tick) else case

    def cost(self, tick, action):
        if action == WAIT:
            return self.costs["time_cost"] / self.last_tick * (tick < self.last_tick)
        if action in (FINISH, GIVE_UP):
            return 0
        return self.costs["fallback_cost" if action == FALLBACK else "call_cost"]

    def step(self, belief, tick, action):
        """The reward, weighed by the chances, and the belief and tick if the incident goes on."""
        reward, left = 0, []
        for case, chance in belief:
            reward -= chance * self.cost(tick, action)
            if isinstance(result := self.result(case, tick, action), Case):
                left.append((result, chance))
            else:
                reward += chance * result
        return reward, (tuple(left), tick + (action == WAIT))

    def value(self, belief, tick):
        """An action that changes nothing only costs, so it is never the best."""
        steps = [self.step(belief, tick, action) for action in range(8)] if belief else []
        gains = (reward + self.value(*after) for reward, after in steps if after != (belief, tick))
        return max(gains, default=0)

    def q_values(self, belief, tick):
        steps = [self.step(belief, tick, action) for action in range(8)]
        total = sum(chance for _, chance in belief)
        return [(reward + self.value(*after)) / total for reward, after in steps]
