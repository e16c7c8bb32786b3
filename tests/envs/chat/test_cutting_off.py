"""In version 1, an episode that stops early has paid for what it leaves undone."""

import functools
import json

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from recov_env import Action

REWARDS = ["return", "regret"]

pytestmark = pytest.mark.filterwarnings("ignore:in ToolRecoveryChat-v0")


@functools.cache
def made(version, reward, gamma):
    arguments = {"tasks": "workflows", "noise": 0.6, "reward": reward, "gamma": gamma}
    return gym.make(f"ToolRecoveryChat-v{version}", **arguments).unwrapped


def total(env, seed, reply):
    env.reset(seed=seed)
    earned, is_over = 0.0, False
    while not is_over:
        _, reward, terminated, truncated, _ = env.step(reply(env.unwrapped))
        earned, is_over = earned + reward, terminated or truncated
    return earned


def oracle(env):
    return env.tool_call(env.q_values().argmax())


def give_up(env):
    return env.tool_call(Action.GIVE_UP)


@given(
    reward=st.sampled_from(REWARDS),
    gamma=st.sampled_from([1.0, 0.9]),
    seed=st.integers(0, 999),
    moves=st.lists(st.sampled_from(["best"] * 8 + ["two calls", "Done.", *Action]), min_size=1),
)
def test_the_rewards_so_far_are_those_of_version_0_after_giving_up(reward, gamma, seed, moves):
    new, old = made(1, reward, gamma), made(0, reward, gamma)
    assert new.reset(seed=seed) == old.reset(seed=seed)
    earned, owed, discount = 0.0, 0.0, 1.0
    for move in moves:
        two_calls = json.dumps([json.loads(oracle(old)), json.loads(old.tool_call(Action.WAIT))])
        replies = {"best": oracle(old), "two calls": two_calls, "Done.": "Done."}
        reply = replies.get(move) or old.tool_call(move)
        (obs, paid, *rest), (old_obs, old_paid, *old_rest) = new.step(reply), old.step(reply)
        assert (obs, rest) == (old_obs, old_rest)
        earned, owed = earned + discount * paid, owed + discount * old_paid
        discount *= gamma ** (2 if move == "two calls" else 1)
        if rest[0]:
            break
    else:
        owed += discount * old.step(give_up(old))[1]
    assert earned == pytest.approx(owed, abs=1e-9)


@pytest.mark.parametrize("reward", REWARDS)
@pytest.mark.parametrize(
    "reply", [oracle, lambda _: "Done.", lambda _: "Sorry, I can't help with that.", lambda _: "{["]
)
def test_a_step_limit_is_worse_than_giving_up_and_far_worse_than_going_on(reward, reply):
    arguments = {"tasks": "workflows", "noise": 0, "reward": reward}
    whole = gym.make("ToolRecoveryChat-v1", **arguments)
    cut = gym.make("ToolRecoveryChat-v1", max_episode_steps=1, **arguments)
    for seed in range(5):
        gave_up = total(whole, seed, give_up)
        assert total(cut, seed, reply) < gave_up < total(whole, seed, oracle) - 1


def test_done_at_once_costs_a_unit_and_the_harm_of_quitting():
    env = gym.make("ToolRecoveryChat-v1", budget=20, harm=2, max_episode_steps=1)
    assert total(env, 0, lambda _: "Done.") == pytest.approx(-0.5 / 20 - 2)


def test_the_checker_passes():
    check_env(gym.make("ToolRecoveryChat-v1", reward="regret").unwrapped)


def test_version_0_warns_of_its_regret_reward():
    with pytest.warns(UserWarning, match="use ToolRecoveryChat-v1"):
        gym.make("ToolRecoveryChat-v0", reward="regret", max_episode_steps=1)
