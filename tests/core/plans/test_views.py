import hashlib
import random

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from raw_reader import RawReader
from support import READ, SET, WRITE, env_arguments, one_task

from recov_env import Action, describe, evaluate, generate_tasks
from recov_env.core.plans import raw
from recov_env.core.plans.views import VIEWS
from recov_env.envs.settings import Settings

TASKS = generate_tasks(24, seed=5)
WANDERING = [0.35, 0.2, 0.15, 0.1, 0.1, 0.1, 0, 0]


def visited(engine, episodes):
    """The lanes at each turn of episodes that act at random, and never stop by choice."""
    lanes, rng, seen = engine.begin(0, np.arange(episodes)), np.random.default_rng(0), []
    while len(lanes):
        seen.append(lanes.copy())
        engine.act(lanes, rng.choice(8, len(lanes), p=WANDERING))
        lanes = lanes[lanes["outcome"] == 0]
    return np.concatenate(seen, dtype=lanes.dtype)


def widest_gap_between_lookalikes(engine, episodes):
    lanes = visited(engine, episodes)
    first = {}
    alike = [first.setdefault(obs.tobytes(), n) for n, obs in enumerate(engine.observe(lanes))]
    assert len(first) < len(lanes)
    q_values = engine.q_values(lanes)
    return abs(q_values - q_values[alike]).max()


@pytest.mark.parametrize(
    ("view", "digest"), [("full", "1d35aafe6a69a531"), ("raw", "5bec7293479777d4")]
)
def test_the_layout_is_pinned(view, digest):
    engine = Settings.of(tasks=TASKS, observation=view).engine
    observations = engine.observe(visited(engine, 200))
    assert 0 <= observations.min() < observations.max() <= 1
    content = " ".join(VIEWS[view].fields).encode() + observations.tobytes()
    assert hashlib.sha256(content).hexdigest()[:16] == digest


def test_equal_full_observations_have_equal_values_and_equal_summaries_need_not():
    endings = [READ, SET, {**READ, "noise": {"stale": 0.5}}, {**WRITE, "noise": {"landed": 0.9}}]
    endings += [WRITE, *({**SET, "fallback": "b", "fallback_noise": {"gone": p}} for p in (0, 0.5))]
    tasks = [{"id": str(n), "steps": [SET] * 11 + [last]} for n, last in enumerate(endings)]
    engine = Settings.of(tasks=tasks, noise=0.2).engine
    assert widest_gap_between_lookalikes(engine, 300) > 0.005
    assert widest_gap_between_lookalikes(engine.showing("full"), 300) == 0


@pytest.mark.slow
@pytest.mark.parametrize("tasks", ["controlled", "diagnostic", "workflows", "varied", "shifted"])
def test_equal_full_observations_have_equal_values_on_each_suite(tasks):
    engine = Settings.of(tasks=tasks, split="test", observation="full").engine
    assert widest_gap_between_lookalikes(engine, 2000) < 1e-12


@settings(max_examples=10)
@given(env_arguments, st.integers(0, 99))
def test_an_observation_changes_nothing_else_and_full_begins_with_the_summary(arguments, seed):
    envs = [gym.make("ToolRecovery-v0", observation=v, **arguments) for v in ("summary", "full")]
    turns, rng = [(env.reset(seed=seed)[0], 0, False) for env in envs], random.Random(seed)
    while not turns[0][2]:
        assert describe(turns[0][0]) == describe(turns[1][0])
        action = rng.randrange(6)
        turns = [env.step(action) for env in envs]
        assert turns[0][1:] == turns[1][1:]


def test_raw_shows_the_last_action_and_forgets_the_one_before():
    def after(*actions, **noise):
        env = gym.make("ToolRecoveryHard-v0", tasks=one_task(READ), noise={"opaque": 0, **noise})
        env.reset(seed=0)
        return [env.step(action)[0] for action in actions][-1]

    def shown(obs):
        return {name for name, entry in zip(raw.SHOWN_BLOCK, obs, strict=False) if entry}

    limited = after(Action.CALL, rate_limit=1, retry_after=[0, 0, 1])
    assert shown(limited) == {"action.call", "event.rate_limit", "retry_after.3"}
    revoked = after(Action.CALL, Action.REAUTH, auth=1, revoked=1)
    assert shown(revoked) == {"action.reauth", "event.ok", "revoked.primary"}
    assert shown(after(Action.CALL)) == {"action.call", "event.ok", "result"}
    holding, not_holding = after(Action.CALL, Action.WAIT), after(Action.WAIT, Action.WAIT)
    assert np.array_equal(holding, not_holding)


def test_the_raw_history_gives_the_oracles_values_wherever_a_policy_wanders():
    env = gym.make("ToolRecoveryHard-v0", tasks=TASKS, gamma=0.9, harm=2).unwrapped
    rng, reader = random.Random(0), RawReader()
    for seed in range(60):
        reader.reset()
        obs, ended = env.reset(seed=seed)[0], False
        while not ended:
            assert reader.q_values(obs) == pytest.approx(env.q_values(), abs=1e-12)
            obs, _, ended, _, _ = env.step(rng.choices(range(8), WANDERING)[0])


@pytest.mark.slow
@pytest.mark.parametrize("tasks", ["varied", "shifted"])
def test_a_policy_shown_only_raw_observations_has_no_regret(tasks):
    report = evaluate(RawReader(), env_id="ToolRecoveryHard-v0", tasks=tasks, episodes=500)
    assert report.err == 0
    assert report.exposure > 0.5


def test_no_hidden_draw_reaches_a_raw_observation():
    """Episodes with the same actions and the same summaries so far look the same."""
    engine = Settings.of(tasks=TASKS[:2], observation="raw").engine
    lanes = engine.begin(0, np.arange(3000))
    histories = [(task,) for task in lanes["task"].tolist()]
    for action in (0, 1, 2, 3, 0, 4):
        engine.act(lanes, np.full(len(lanes), action))
        running = np.flatnonzero(lanes["outcome"] == 0)
        lanes = lanes[running]
        seen = zip(running, lanes["event"].tolist(), engine.summarise(lanes), strict=True)
        histories = [(*histories[n], event, obs.tobytes()) for n, event, obs in seen]
        shown = set(zip(histories, map(bytes, engine.observe(lanes)), strict=True))
        assert len(shown) == len(set(histories)) < len(lanes)


@pytest.mark.parametrize(
    ("view", "steps", "reason"),
    [
        ("full", [SET] * 13, "it has 13 steps, and there is room for 12"),
        ("raw", [SET] * 13, "it has 13 steps, and there is room for 12"),
        ("raw", [SET, {**SET, "noise": {"gone": 0.5}}], "its primary tools differ in rates"),
    ],
)
def test_a_task_that_does_not_fit_is_refused(view, steps, reason):
    with pytest.raises(ValueError, match=f"observation '{view}' cannot hold task 't': {reason}"):
        gym.make("ToolRecovery-v0", tasks=one_task(*steps), observation=view)


def test_raw_has_each_steps_own_stale():
    tasks = one_task({**READ, "noise": {"stale": 0}}, {**READ, "noise": {"stale": 0.5}})
    obs, _ = gym.make("ToolRecoveryHard-v0", tasks=tasks).reset(seed=0)
    assert [obs[raw.FIELDS.index(f"steps.{n}.primary.rate.stale")] for n in (0, 1)] == [0, 0.5]
    with pytest.raises(ValueError, match="'raw' observation, which does not hold the situation"):
        describe(obs)
