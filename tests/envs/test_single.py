import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env
from support import READ, SET, one_task, started

from recov_env import Action


def trace(env, turns=40):
    seen = []
    for turn in range(turns):
        obs, reward, ended, _, info = env.step(turn % 3)
        seen.append((obs.tolist(), reward, info))
        if ended:
            env.reset()
    return seen


def test_both_checkers_pass_with_no_warning():
    check_env(gym.make("ToolRecovery-v0").unwrapped)
    sb3_check_env(gym.make("ToolRecovery-v0"), skip_render_check=False)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_episode_goes_on_alike(clone):
    env = gym.make("ToolRecovery-v0")
    env.reset(seed=5)
    env.step(Action.CALL)
    twin = clone(env)
    assert trace(env) == trace(twin)


def test_a_seed_fixes_every_later_episode():
    traces = []
    for seed in (1, 1, 2):
        env = gym.make("ToolRecovery-v0")
        env.reset(seed=seed)
        traces.append(trace(env))
    assert traces[0] == traces[1] != traces[2]


def test_options_pick_the_task_and_the_episode():
    env = gym.make("ToolRecovery-v0")
    tasks = [env.reset(seed=3)[1]["task"], *(env.reset()[1]["task"] for _ in range(5))]
    assert len(set(tasks)) > 1
    assert env.reset(seed=3, options={"episode": 4})[1]["task"] == tasks[4]
    assert env.reset(options={"task": "controlled-train-007"})[1]["task"] == "controlled-train-007"


def test_the_regret_reward_and_the_last_info():
    env = gym.make("ToolRecovery-v0", tasks=one_task(SET), noise=0, gamma=0.5, reward="regret")
    env.reset(seed=0)
    (_, first, _, _, early), (_, second, _, _, last) = (
        env.step(Action.WAIT),
        env.step(Action.FINISH),
    )
    assert (first, second) == pytest.approx((-0.3, -1.4))
    assert early == {"regret": -first, "event": "idle"}
    assert last == {
        "regret": -second,
        "event": "ok",
        "outcome": "false_claim",
        "episode_regret": pytest.approx(0.3 + 0.5 * 1.4),
        "is_success": False,
    }


def test_masks_are_false_exactly_for_idle_and_unaffordable_actions():
    env = gym.make("ToolRecovery-v0", noise=0.7, budget=6).unwrapped
    env.reset(seed=0)
    rng = np.random.default_rng(0)
    for action in rng.choice([0, 0, 1, 1, 2, 3, 4, 5], 1500):
        useful = env.action_masks()[action]
        _, _, ended, _, info = env.step(action)
        assert useful == (info["event"] != "idle")
        if ended:
            env.reset()


@pytest.mark.parametrize("action", [8, -1, 1.0, "CALL", None, True, np.array([0, 1])])
def test_a_bad_action_changes_nothing(action):
    env, twin = started(READ, SET, glitch=0.5), started(READ, SET, glitch=0.5)
    with pytest.raises((ValueError, TypeError), match="action must be a whole number from 0 to 7"):
        env.step(action)
    assert trace(env) == trace(twin)


def test_a_step_outside_an_episode_is_refused():
    with pytest.raises(ResetNeeded, match="no episode has begun"):
        gym.make("ToolRecovery-v0").unwrapped.step(0)
    env = started(SET)
    env.step(Action.GIVE_UP)
    with pytest.raises(ResetNeeded, match="ended in quit"):
        env.step(Action.CALL)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"task": "controlled-test-000"}}, "not in the split 'train'"),
        ({"options": {"task": "controlled-train-7"}}, "did you mean 'controlled-train-"),
        ({"options": {"tsak": "t"}}, "did you mean 'task'"),
        ({"seed": -1}, "seed must be a whole number"),
    ],
)
def test_a_bad_reset_changes_nothing(arguments, message):
    env = gym.make("ToolRecovery-v0")
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    with pytest.raises(ValueError, match=message):
        env.reset(**{"seed": 9, **arguments})
    assert trace(env) == trace(twin)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nosie": 0.1}, "unknown argument 'nosie'; did you mean 'noise'"),
        ({"tasks": "controled"}, "did you mean 'controlled'"),
        ({"tasks": []}, "at least one task"),
        ({"split": "dev"}, "split must be one of 'train', 'test', 'all', not 'dev'"),
        ({"tasks": [{"id": "t", "steps": [SET], "split": "test"}]}, "split 'train' holds none"),
        ({"budget": 0}, "budget must be a whole number of at least 1, not 0"),
        ({"budget": 2.5}, "budget must be a whole number"),
        ({"effort": -1}, "effort must be a finite number of at least 0, not -1"),
        ({"harm": float("inf")}, "harm must be a finite number"),
        ({"gamma": 0}, "gamma must be above 0"),
        ({"reward": "score"}, "reward must be one of 'return', 'regret'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gym.make("ToolRecovery-v0", **arguments)


def test_rendering_shows_the_step_its_trouble_and_the_regret(capsys):
    arguments = {"tasks": one_task({**SET, "tool": "set\x1b[2J"}), "noise": {"gone": 1}}
    envs = [
        gym.make("ToolRecovery-v0", render_mode=m, **arguments)
        for m in ("ansi", "human", "rgb_array")
    ]
    for env in envs:
        env.reset(seed=0)
    before = envs[2].render()
    for env in envs:
        env.step(Action.CALL)
    text, picture = envs[0].render(), envs[2].render()
    assert "set\\x1b[2J: gone" in text
    assert "CALL -> gone, regret 0.000" in text
    assert text in capsys.readouterr().out
    assert (picture.shape, picture.dtype) == (before.shape, np.uint8)
    assert (picture != before).any()
