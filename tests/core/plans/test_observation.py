import hashlib

import gymnasium as gym
import numpy as np
import pytest
from support import CHECKED_WRITE, READ, SET, one_task

from recov_env import describe
from recov_env.core.plans import observation
from recov_env.core.plans.tables import rule_tables


def test_the_layout_and_the_episodes_of_v0_are_pinned():
    envs = gym.make_vec("ToolRecovery-v0", 64)
    digest = hashlib.sha256(" ".join(observation.FIELDS).encode())
    digest.update(envs.reset(seed=0)[0].tobytes())
    for turn in range(200):
        digest.update(envs.step((np.arange(64) + turn * turn) % 11 % 8 * (turn % 2))[0].tobytes())
    assert digest.hexdigest()[:16] == "ee24607a989eddfb"


def test_no_two_states_look_alike():
    states = rule_tables().states
    assert len({tuple(observation.encode_state(state)) for state in states}) == len(states)


@pytest.mark.parametrize("budget", [1, 7, 333, 10_000])
def test_describe_gives_back_the_task_and_the_settings(budget):
    tasks = one_task(CHECKED_WRITE, {**READ, "fallback": "backup"}, SET)
    env = gym.make("ToolRecovery-v0", tasks=tasks, budget=budget, effort=0.2, harm=3, gamma=0.9)
    env.reset(seed=0)
    now = describe(env.step(2)[0])
    assert (now.effect, now.has_check, now.fallback) == ("write", True, None)
    assert (now.steps_left, now.units_left, now.budget) == (3, budget - 1, budget)
    assert (now.effort, now.harm, now.gamma) == (0.2, 3, 0.9)
    assert [(step.effect, step.has_fallback) for step in now.next_steps] == [
        ("read", True),
        ("idempotent", False),
    ]
    assert now.primary.rates.outage_waits == (0.35, 0.25, 0.15, 0.1, 0.15)


@pytest.mark.parametrize(
    "obs", [np.zeros(3), np.zeros((2, observation.SIZE)), np.zeros(observation.SIZE)]
)
def test_describe_refuses_other_arrays(obs):
    with pytest.raises(ValueError, match="obs"):
        describe(obs)
