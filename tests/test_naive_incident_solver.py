"""The incident oracle, in both versions of its rules, against a solver that shares no code."""

import random

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_incident_solver import IncidentSolver
from support import FAULTS

pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")

SHARE = st.sampled_from([0, 0.3, 1])
HELPERS = "fallback", "reauth", "inspect"
SHAPES = {
    **dict.fromkeys(["landed", "glitch_landed", "hinted", "shared", "revoked", "opaque"], SHARE),
    "repeats": st.just([0.5, 0, 0.2, 0.3]),
    "outage_seconds": st.just([[3, 0.6], [4, 1]]),
    "retry_after_seconds": st.just([[0.5, 0.4], [3, 0.4], [40, 0.2]]),
}
LATE_WRITES = {"outage_landed": SHARE, "settle_seconds": st.just([[1, 0.3], [5, 0.8]])}


@st.composite
def arguments(draw, version):
    tool = {"effect": draw(st.sampled_from(["write", "keyed", "idempotent", "read"]))}
    helpers = HELPERS if tool["effect"] == "read" else (*HELPERS, "check")
    tool |= {name: True for name in helpers if draw(st.booleans())}
    if version and tool["effect"] != "read" and draw(st.booleans()):
        tool["settles_within"] = draw(st.sampled_from([0, 3]))
    rates = {fault: draw(st.sampled_from([0.1, 0.02])) for fault in FAULTS}
    shapes = draw(st.fixed_dictionaries({}, optional=SHAPES | (LATE_WRITES if version else {})))
    costs = {
        "deadline": [6, 2],
        "tick": [1, 2],
        "time_cost": [0.25, 0, 2],
        "call_cost": [0.02, 0.3],
        "fallback_cost": [0.15, 0.6],
        "harm": [3, 0.2],
    }
    drawn = {name: draw(st.sampled_from(values)) for name, values in costs.items()}
    return {"tool": tool, "noise": rates | shapes, **drawn}


@pytest.mark.parametrize("version", [0, 1])
@given(data=st.data(), seed=st.integers(0, 1000))
def test_values_and_regrets_match_after_every_first_error_and_every_later_action(
    version, data, seed
):
    given_arguments, rng = data.draw(arguments(version)), random.Random(seed)
    env = gym.make(f"ToolIncident-v{version}", **given_arguments).unwrapped
    solver = IncidentSolver(version, **given_arguments)
    for (error, retry_after), belief in solver.starts().items():
        env.reset(seed=seed, options={"error": error, "retry_after": retry_after})
        state, ended = (belief, 0), False
        while not ended:
            values = solver.q_values(*state)
            assert env.q_values() == pytest.approx(values, abs=1e-9)
            (action,) = rng.choices(range(8), weights=(6, 3, 12, 3, 3, 6, 1, 1))
            _, _, ended, _, info = env.step(action)
            assert info["regret"] == pytest.approx(max(values) - values[action], abs=1e-9)
            _, state = solver.step(*state, action)
