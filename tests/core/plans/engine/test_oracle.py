import collections
import json

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from support import CHECKED_WRITE, READ, SET, env_arguments, one_task, shared, started

from recov_env import Action
from recov_env.core.plans.engine.engine import Engine, best_actions
from recov_env.envs.settings import Settings


@pytest.mark.parametrize("line", range(40))
def test_values_match_a_separate_solver(line):
    case = json.loads(shared("reference_values.jsonl").read_text().splitlines()[line])
    env = gym.make("ToolRecovery-v0", **case["kwargs"])
    env.reset(seed=0)
    np.testing.assert_allclose(env.unwrapped.q_values(), case["q_values"], rtol=0, atol=1e-9)


def test_values_worked_out_by_hand():
    # A unit costs 0.25. After a timeout, the last unit checks, and half the time the write landed.
    env = started(CHECKED_WRITE, budget=2, timeout=0.4)
    call = -0.25 + 0.6 + 0.4 * (-0.25 + 0.5)
    idle = -0.25 + (-0.25 + 0.6)
    np.testing.assert_allclose(env.q_values(), [call, -0.5, idle, idle, idle, idle, -1, -1])


def test_ties_go_to_giving_up_and_then_to_the_lowest_index():
    values = np.array([[1, 0, 0, 0, 0, 0, 0, 1 - 1e-13], [0, 1 - 1e-13, 1, 0, 0, 0, 0, 0]])
    assert best_actions(values).tolist() == [Action.GIVE_UP, Action.FALLBACK]


@given(env_arguments)
def test_regret_is_the_shortfall_in_value_and_never_negative(arguments):
    envs = gym.make_vec("ToolRecovery-v0", 64, autoreset_mode="SameStep", **arguments)
    envs.reset(seed=0)
    for actions in np.random.default_rng(0).choice([0, 0, 0, 1, 1, 2, 3, 4, 5, 6, 7], (25, 64)):
        values = envs.q_values()
        obs, _, _, _, info = envs.step(actions)
        shortfall = values.max(axis=1) - values[np.arange(64), actions]
        assert (info["regret"] >= 0).all()
        np.testing.assert_allclose(info["regret"], shortfall, atol=1e-11)
        assert obs in envs.observation_space


@given(env_arguments)
def test_simulated_returns_under_the_oracle_agree_with_its_value(arguments):
    count = 4000
    envs = gym.make_vec("ToolRecovery-v0", count, **arguments)
    envs.reset(seed=0)
    value = envs.q_values()[0].max()
    returns, weight = np.zeros(count), np.ones(count)
    while weight.any():
        _, rewards, ended, _, info = envs.step(best_actions(envs.q_values()))
        assert not info["regret"].any()
        returns += weight * rewards
        weight *= arguments["gamma"] * ~ended
    assert abs(returns.mean() - value) < 4.5 * returns.std() / count**0.5 + 2e-3


def test_the_same_visible_history_gives_the_same_observation_and_values():
    steps = [{**step, "fallback": "backup"} for step in (READ, CHECKED_WRITE)]
    noise = {"outage": 0.2, "timeout": 0.2, "glitch": 0.1, "auth": 0.1, "schema_drift": 0.1}
    noise |= {"stale": 0.4, "opaque": 1, "revoked": 0}
    env = gym.make("ToolRecovery-v0", tasks=one_task(*steps), noise=noise).unwrapped
    seen, next_events = {}, collections.defaultdict(set)
    for seed in range(1500):
        env.reset(seed=seed)
        history = ()
        for action in (0, 2, 0, 1, 0, 2, 0):
            obs, _, ended, _, info = env.step(action)
            next_events[history].add(info.get("outcome", info["event"]))
            if ended:
                break
            history += (info["event"],)
            known = obs.tobytes(), env.q_values().tobytes(), env.action_masks().tobytes()
            assert seen.setdefault(history, known) == known
    # The hidden draws did differ behind those histories.
    assert next_events["outage", "ok"] >= {"outage", "ok"}
    assert next_events["opaque", "idle"] >= {"opaque", "ok"}
    assert "wrong_data" in next_events["ok", "idle"]


def test_two_policies_meet_the_same_outage():
    def waits_needed(seed, call_after):
        env = started(SET, seed=seed, budget=20, outage=1)
        env.step(Action.CALL)
        for waits in range(4):
            if waits in call_after and env.step(Action.CALL)[4]["event"] == "ok":
                return waits
            env.step(Action.WAIT)
        return None

    eager = [waits_needed(seed, range(4)) for seed in range(60)]
    patient = [waits_needed(seed, [2]) for seed in range(60)]
    assert set(eager) == {0, 1, 2, 3, None}
    assert patient == [2 if waits in (0, 1, 2) else None for waits in eager]


def test_tasks_are_solved_on_first_use_and_share_their_endings():
    tasks = [{"id": first["tool"], "steps": [first, READ, SET]} for first in (READ, SET)]
    engine = Engine(Settings.of(tasks=tasks).engine.problem)
    solved = engine.tables.tails["solved"]
    assert (len(solved), solved.sum()) == (4, 0)
    engine.q_values(engine.begin(0, tasks=0))
    assert solved.sum() == 3


@pytest.mark.slow
def test_the_tables_of_all_of_varied_fit_the_cache():
    """Training picks tasks at random, so any that did not would be solved again and again."""
    tables = Settings.of(tasks="varied", split="all").engine.tables
    assert tables.tails["values_size"].sum() == len(tables.values)


def test_a_small_cache_gives_the_same_regrets():
    roomy = Settings.of(split="test").engine
    tight = Engine(roomy.problem, cache_bytes=300_000)
    assert tight.tables.values.nbytes <= 300_000 < roomy.tables.values.nbytes
    regrets = []
    for engine in (roomy, tight):
        lanes = engine.begin(0, np.arange(40))
        for action in (0, 1, 0, 5):
            engine.act(lanes, np.full(len(lanes), action))
            lanes = lanes[lanes["outcome"] == 0]
        regrets.append(lanes["episode_regret"].tolist())
    assert regrets[0] == regrets[1]


@pytest.mark.slow
@pytest.mark.parametrize(("steps", "budget"), [(100, 200), (1, 20_000)])
def test_the_largest_tasks_are_solved(steps, budget):
    env = started(*[{**SET, "fallback": "backup"}] * steps, budget=budget)
    assert env.q_values()[0] == pytest.approx(1 - 0.5 * steps / budget)


def test_a_task_past_the_size_limit_is_refused():
    with pytest.raises(
        ValueError, match="2 steps × a budget of 16001 is 32,002, and the limit is 32,000"
    ):
        started(SET, SET, budget=16_001)
