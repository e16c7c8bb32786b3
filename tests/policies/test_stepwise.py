import gymnasium as gym
import numpy as np
import pytest
from support import CHECKED_WRITE, READ, one_task

import recov_env
from recov_env import evaluate, load_policy
from recov_env.policies.builtin import BUILT_IN

ARGUMENTS = {"tasks": one_task({**READ, "fallback": "replica"}, CHECKED_WRITE), "noise": 0.6}
RULES = ["playbook", "backoff", "retry", "give-up", "bluff"]


def make(**arguments):
    return gym.make("ToolRecovery-v0", **ARGUMENTS | arguments)


def regrets(env, policy, episodes=40, seed=0):
    found = []
    for episode in range(episodes):
        obs, info = env.reset(seed=None if episode else seed)
        while "episode_regret" not in info:
            obs, *_, info = env.step(policy(obs))
        found.append(info["episode_regret"])
    return found


@pytest.mark.parametrize("name", [*BUILT_IN, "noisy-oracle:0.5"])
def test_given_the_env_it_plays_as_in_an_evaluation(name):
    env = gym.wrappers.FrameStackObservation(make(observation="raw"), 2)
    expected = evaluate(name, episodes=200, **ARGUMENTS).err
    assert np.mean(regrets(env, load_policy(name, env), 200)) == pytest.approx(expected)


@pytest.mark.parametrize("observation", ["summary", "full"])
@pytest.mark.parametrize("name", RULES)
def test_a_rule_needs_only_the_observation(name, observation):
    env = make(observation=observation)
    assert regrets(env, load_policy(name)) == regrets(env, load_policy(name, env))


def test_random_needs_no_env():
    assert set(load_policy("random")(np.zeros((1000, 3)))) == set(range(8))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(("name", "is_given_env"), [("backoff", False), ("noisy-oracle", True)])
def test_each_env_of_a_vector_is_played_as_if_alone(name, is_given_env, mode):
    envs = gym.make_vec("ToolRecovery-v0", 3, autoreset_mode=mode, **ARGUMENTS)
    policy, found = load_policy(name, envs if is_given_env else None), [[], [], []]
    obs, _ = envs.reset(seed=0)
    for _ in range(80):
        obs, _, ended, _, info = envs.step(policy(obs))
        for index in np.flatnonzero(ended):
            found[index].append(info["episode_regret"][index])
    env = make()
    for seed, each in enumerate(found):
        assert len(each) > 5
        assert each == regrets(env, load_policy(name, env), len(each), seed)


def test_the_oracle_follows_a_curriculum():
    envs = gym.make_vec("ToolRecovery-v0", 16, **ARGUMENTS)
    oracle, (obs, _) = load_policy("oracle", envs), envs.reset(seed=0)
    for turn in range(20):
        if turn == 2:
            envs.set_attr("budget", 3)
        obs, *_, info = envs.step(oracle(obs))
        assert not info["regret"].any()


@pytest.mark.slow
def test_it_plays_sb3s_envs():
    envs = recov_env.make_sb3_env(8, seed=0, observation="raw", **ARGUMENTS)
    oracle, obs = load_policy("oracle", envs), envs.reset()
    for _ in range(20):
        obs, _, _, infos = envs.step(oracle(obs))
        assert [info["regret"] for info in infos] == [0] * 8


def test_evaluate_takes_it_for_the_built_in():
    report = evaluate(load_policy("backoff", make()), exact=True, **ARGUMENTS)
    assert report.err == evaluate("backoff", exact=True, **ARGUMENTS).err


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="playbook"):
        load_policy("playbok")
    with pytest.raises(ValueError, match=r"call load_policy\('oracle', env\)"):
        load_policy("oracle")
    with pytest.raises(ValueError, match=r"'raw'.*call load_policy\('retry', env\)"):
        load_policy("retry")(make(observation="raw").reset()[0])
    with pytest.raises(TypeError, match="env must be ToolRecovery-v0"):
        load_policy("oracle", gym.make("CartPole-v1"))
    with pytest.raises(gym.error.ResetNeeded):
        load_policy("oracle", make())(None)
