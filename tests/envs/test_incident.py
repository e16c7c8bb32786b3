import copy
import pickle
import random
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import recov_env
from recov_env import Action

EVERY_MEANS = {"fallback": "b", "check": "c", "reauth": "r", "inspect": "i"}


def make(**arguments):
    return gym.make("ToolIncident-v1", **arguments).unwrapped


def test_it_passes_gymnasiums_checker():
    check_env(make())


@pytest.mark.filterwarnings("ignore:.*out of date")
def test_version_0_plays_as_it_was_released():
    """The totals of random play, as commit 21f8157 gives them."""
    observations, rewards, regrets, rng = [], 0, 0, random.Random(0)
    for tool in ({"effect": "write", "check": "c"}, {"effect": "keyed", **EVERY_MEANS}):
        env = gym.make("ToolIncident-v0", tool=tool)
        for seed in range(100):
            observations.append(env.reset(seed=seed)[0])
            ended = False
            while not ended:
                obs, reward, ended, _, info = env.step(rng.choice([0, 1, 2, 2, 2, 3, 4, 5, 6]))
                observations.append(obs)
                rewards, regrets = rewards + reward, regrets + info["regret"]
    assert np.shape(observations) == (1437, 38)
    assert np.sum(observations, dtype=float) == pytest.approx(11168.8610, abs=1e-4)
    assert (rewards, regrets) == pytest.approx((-314.646666667, 487.113568736), abs=1e-8)


def test_it_loads_no_compiler():
    code = (
        "import sys, gymnasium, recov_env; gymnasium.make('ToolIncident-v1').reset();"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_shown_retry_after_is_the_time_to_wait():
    env = make(tool={"effect": "read"})
    _, info = env.reset(seed=0, options={"error": "rate_limit", "retry_after": 2})
    assert info == {"error": "rate_limit", "retry_after": 2}
    steps = [env.step(a) for a in (Action.WAIT, Action.CALL, Action.WAIT, Action.CALL)]
    assert [step[4]["event"] for step in steps] == ["ok", "rate_limit", "ok", "ok"]
    assert [step[4]["regret"] for step in steps] == pytest.approx([0, 0.02, 0, 0])
    assert sum(step[1] for step in steps) == pytest.approx(1 - 0.04 - 0.5 / 60)
    assert steps[-1][2:] == (True, False, steps[-1][4] | {"outcome": "success", "is_success": True})


def test_it_truncates_after_50_calls_and_runs_out_of_time():
    env = make(tool={"effect": "read"}, deadline=3)
    env.reset(options={"error": "gone"})
    assert [env.step(Action.CALL)[2:4] for _ in range(50)] == [(False, False)] * 49 + [
        (False, True)
    ]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(Action.CALL)
    env.reset(options={"error": "gone"})
    assert [env.step(Action.WAIT)[4].get("outcome") for _ in range(4)][2:] == [None, "out_of_time"]


@pytest.mark.slow
@pytest.mark.parametrize("effect", ["read", "write", "keyed"])
def test_the_observation_decides_the_values_and_the_masks(effect):
    env, rng, seen = make(tool={"effect": effect, **EVERY_MEANS}, deadline=6), random.Random(0), {}
    for seed in range(1500):
        obs, ended = env.reset(seed=seed)[0], False
        while not ended:
            assert obs in env.observation_space
            known = np.append(env.q_values(), env.action_masks())
            np.testing.assert_allclose(seen.setdefault(obs.tobytes(), known), known, atol=1e-6)
            action = rng.choice([0, 1, 2, 2, 2, 3, 4, 5])
            obs, _, ended, _, info = env.step(action)
            assert (info["event"] == "idle") == (not known[8 + action])
    assert len(seen) > 200


def test_a_copy_goes_on_alike():
    env = make(tool={"effect": "read", **EVERY_MEANS}, reward="regret")
    env.reset(seed=3, options={"error": "opaque"})
    env.step(Action.REAUTH)
    envs = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    steps = [each.step(Action.GIVE_UP) for each in envs]
    assert steps[0][1] == -steps[0][4]["regret"] < 0
    assert [step[1:] for step in steps] == [steps[0][1:]] * 3


def test_one_noise_file_serves_both_models():
    noise = {"outage": 0.1, "outage_waits": [1, 0, 0, 0, 0], "outage_seconds": [[2, 1]]}
    env = make(tool={"effect": "read"}, noise=noise)
    env.reset(seed=0)
    assert env.q_values().max() == pytest.approx(1 - 0.02 - 0.5 / 60)
    plain = {name: noise[name] for name in ("outage", "outage_waits")}
    reports = [recov_env.evaluate("retry", noise=each, exact=True) for each in (noise, plain)]
    assert recov_env.compare(*reports).err == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"noise": 0}, "no fault"),
        ({"noise": {"schema_drift": 1}}, "no fault"),
        ({"tool": {"effect": "delete"}}, "effect: must be"),
        ({"tool": {"effect": "read", "falback": "b"}}, "did you mean 'fallback'"),
        ({"noise": {"outage": 1, "outage_seconds": [[5, 0.5], [2, 0.6]]}}, "seconds that rise"),
        ({"noise": {"rate_limit": 1, "retry_after_seconds": [[5, 0.5]]}}, "sum to 1"),
        ({"noise": {"outage": 1, "outage_seconds": [[0, 0.5]]}}, "no outage ends at once"),
        ({"noise": {"timeout": 1, "settle_seconds": [[0, 0.5], [2, 0.4]]}}, "never fall"),
        ({"noise": {"timeout": 1, "repeats": [1 / 9] * 9}}, "up to 8 shares"),
        ({"tool": {"effect": "write", "settles_within": -1}}, "settles_within"),
        ({"dedline": 5}, "did you mean 'deadline'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(**arguments)


def test_an_error_that_cannot_show_is_refused():
    with pytest.raises(ValueError, match="must be one of"):
        make().reset(options={"error": "rate_limit", "retry_after": 4})
