import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from support import READ, WRITE, one_task

from recov_env import Action, describe, make_sb3_env

CHANGES = {
    "tasks": one_task(READ, WRITE),
    "split": "test",
    "noise": 0.9,
    "budget": 4,
    "effort": 0.1,
    "harm": 3.0,
    "gamma": 0.8,
    "reward": "regret",
}
ACTIONS = np.random.default_rng(0).choice([0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7], (60, 5))


def rest_of_episode(env):
    steps = []
    while not steps or not steps[-1][2]:
        action = env.unwrapped.q_values().argmax()
        chats = hasattr(env.unwrapped, "tool_call")
        steps.append(env.step(env.unwrapped.tool_call(action) if chats else action))
    return steps


@pytest.mark.parametrize(
    ("env_id", "name"),
    [*(("ToolRecovery-v0", name) for name in CHANGES), ("ToolRecoveryChat-v0", "budget")],
)
def test_an_argument_that_is_set_holds_from_the_next_episode(env_id, name):
    env, before = gym.make(env_id), gym.make(env_id)
    after = gym.make(env_id, **{name: CHANGES[name]})
    for each in (env, before, after):
        each.reset(seed=1)
    env.set_wrapper_attr(name, CHANGES[name])
    assert env.get_wrapper_attr(name) == CHANGES[name]
    np.testing.assert_equal(rest_of_episode(env), rest_of_episode(before))
    np.testing.assert_equal(env.reset(), after.reset())
    np.testing.assert_equal(rest_of_episode(env), rest_of_episode(after))


def test_a_bad_value_changes_nothing():
    env = gym.make("ToolRecovery-v0", noise=0.2).unwrapped
    settings = env.settings
    with pytest.raises(ValueError, match="noise"):
        env.noise = 7
    with pytest.raises(AttributeError, match="settings"):
        env.settings = settings
    assert (env.noise, env.settings) == (0.2, settings)


def test_the_incident_env_refuses_a_change():
    with pytest.raises(AttributeError, match="make another env"):
        gym.make("ToolIncident-v1").set_wrapper_attr("noise", 0.9)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_native_env_takes_up_changes_and_names_tasks_as_single_envs_do(mode):
    shared = {"num_envs": 5, "render_mode": "ansi"}
    native = gym.make_vec("ToolRecovery-v0", autoreset_mode=mode, **shared)
    singles = gym.make_vec(
        "ToolRecovery-v0",
        vectorization_mode="sync",
        vector_kwargs={"autoreset_mode": mode},
        **shared,
    )
    changes = {3: "noise", 4: "reward", 5: "split", 20: "tasks", 21: "budget"}
    native.reset(seed=0)
    singles.reset(seed=0)
    named = set()
    for turn, actions in enumerate(ACTIONS):
        if name := changes.get(turn):
            for envs in (native, singles):
                envs.set_attr(name, [CHANGES[name]] * 5)
            assert native.get_attr(name) == singles.get_attr(name)
        (*ours, info), (*theirs, expected) = native.step(actions), singles.step(actions)
        np.testing.assert_equal(ours, theirs)
        np.testing.assert_equal(native.action_masks(), singles.call("action_masks"))
        np.testing.assert_equal(info["_task"], expected.get("_task", False))
        if "task" in expected:
            assert list(info["task"][info["_task"]]) == list(expected["task"][info["_task"]])
            named.update(info["task"][info["_task"]])
        if turn == 6:
            assert native.render() == singles.render()
    assert len(named) > 5


def test_values_that_differ_by_env_are_refused():
    with pytest.raises(ValueError, match='vectorization_mode="sync"'):
        gym.make_vec("ToolRecovery-v0", 2).set_attr("noise", [0.1, 0.9])
    with pytest.raises(ValueError, match="make_vec_env"):
        make_sb3_env(2).set_attr("noise", 0.9, indices=0)


def test_the_sb3_env_takes_up_a_change_when_each_episode_ends():
    venv = make_sb3_env(2, seed=0, noise=0, budget=9)
    venv.reset()
    venv.set_attr("budget", 20)
    obs = venv.step(np.array([Action.GIVE_UP, Action.WAIT]))[0]
    assert [describe(row).budget for row in obs] == [20, 9]
    venv.env_method("set_wrapper_attr", "budget", 30)
    assert [describe(row).budget for row in venv.reset()] == venv.get_attr("budget") == [30, 30]
