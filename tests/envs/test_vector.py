import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from recov_env.envs.vector import ToolRecoveryVectorEnv

KEYS = ("regret", "event", "outcome", "episode_regret", "is_success")


def random_actions(turns, count):
    return np.random.default_rng(0).choice([0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7], (turns, count))


def valid(info, key):
    return info[key][info[f"_{key}"]].tolist() if key in info else []


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("reward", ["return", "regret"])
def test_the_native_env_equals_single_envs(mode, reward):
    arguments = {"num_envs": 6, "noise": 0.5, "gamma": 0.9, "reward": reward}
    native = gym.make_vec("ToolRecovery-v0", autoreset_mode=mode, **arguments)
    singles = gym.make_vec(
        "ToolRecovery-v0",
        vectorization_mode="sync",
        vector_kwargs={"autoreset_mode": mode},
        **arguments,
    )
    assert isinstance(native, ToolRecoveryVectorEnv)
    assert native.metadata["autoreset_mode"] is mode
    for seed in (7, None):
        np.testing.assert_array_equal(native.reset(seed=seed)[0], singles.reset(seed=seed)[0])
        for actions in random_actions(150, 6):
            (*ours, info), (*theirs, expected) = native.step(actions), singles.step(actions)
            for mine, other in zip(ours, theirs, strict=True):
                np.testing.assert_array_equal(mine, other)
            np.testing.assert_array_equal(native.action_masks(), singles.call("action_masks"))
            if mode is AutoresetMode.SAME_STEP:
                assert valid(info, "final_obs") == [
                    o.tolist() for o in valid(expected, "final_obs")
                ]
                info, expected = info["final_info"], expected.get("final_info", {})
            assert [valid(info, key) for key in KEYS] == [valid(expected, key) for key in KEYS]


def test_episodes_do_not_depend_on_the_number_of_envs():
    few, many = (gym.make_vec("ToolRecovery-v0", count) for count in (3, 50))
    few.reset(seed=[10, 11, 12])
    many.reset(seed=10)
    for actions in random_actions(60, 50):
        np.testing.assert_array_equal(few.step(actions[:3])[0], many.step(actions)[0][:3])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0, 0, 8], r"actions\[2\] must be from 0 to 7, not 8"),
        ([0, -1, 0], r"actions\[1\]"),
        ([0, 0], r"shape \(3,\)"),
        ([0.0, 0.5, 0.0], "whole numbers"),
    ],
)
def test_bad_actions_change_no_env(actions, message):
    envs = gym.make_vec("ToolRecovery-v0", 3)
    envs.reset(seed=0)
    twin = pickle.loads(pickle.dumps(envs))
    with pytest.raises((ValueError, TypeError), match=message):
        envs.step(actions)
    np.testing.assert_array_equal(envs.step([0, 0, 0])[0], twin.step([0, 0, 0])[0])


def test_gymnasium_wrappers_and_rendering_work_on_it():
    envs = gym.make_vec("ToolRecovery-v0", 2, render_mode="ansi")
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.reset(seed=0)
    assert envs.step(np.array([7, 2]))[4]["episode"]["r"].tolist() == [-1, 0]
    assert ["Outcome: quit" in frame for frame in envs.render()] == [True, False]
