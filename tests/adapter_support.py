"""One scripted model behind a loopback server, and what it scores through `env.step`."""

import functools
from contextlib import contextmanager

import gymnasium as gym
import pytest
from model_server import completion, serving
from scripted_model import ScriptedModel, rehearse

import recov_env  # noqa: F401

EPISODES = 20  # so that every quirk meets every ending
ARGUMENTS = {"tools": "operations", "split": "test", "inject": 0.5, "max_replies": 30}


def made(**changes):
    return gym.make("ToolRecoveryLive-v0", **ARGUMENTS | changes)


@functools.cache
def scripted(**habits):
    return ScriptedModel(rehearse(made(inject=0), EPISODES), **habits)


def stepped(model, **changes):
    """Each episode's last info, with the sum of its rewards."""
    env, found = made(**changes), []
    for episode in range(EPISODES):
        _, info = env.reset(seed=0, options={"episode": episode})
        earned, is_over = 0.0, False
        while not is_over:
            _, reward, terminated, truncated, info = env.step(
                model(info["messages"], info["tools"])
            )
            earned, is_over = earned + reward, terminated or truncated
        found.append(info | {"earned": earned})
    return found


@contextmanager
def served(model):
    """Yields the server's base URL."""

    def answer(body, headers):
        reply = model(body["messages"], body["tools"])
        return completion(reply, finish="tool_calls" if "tool_calls" in reply else "stop")

    with serving(answer) as url:
        yield url


def assert_same(returns, regrets, expected):
    assert returns == pytest.approx([each["earned"] for each in expected])
    assert regrets == pytest.approx([each["episode_regret"] for each in expected])
    assert sum(regrets) > 1
    assert len(set(returns)) > EPISODES / 2
