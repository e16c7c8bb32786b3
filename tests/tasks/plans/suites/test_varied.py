import hashlib
import json
import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FAULTS

from recov_env import evaluate, generate_tasks
from recov_env.tasks.plans.loading import load_tasks, task_line


def profiles_of(task):
    return {noise for step in task.steps for noise in (step.noise, step.fallback_noise) if noise}


def fault_rate(noise):
    return round(sum(getattr(noise, fault) for fault in FAULTS), 9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "digest"), [("varied", "34151d86f5c8e0d4"), ("shifted", "ff909dddd06f377c")]
)
def test_the_suites_are_pinned(suite, digest):
    lines = "\n".join(map(task_line, load_tasks(suite)))
    assert hashlib.sha256(lines.encode()).hexdigest()[:16] == digest


@pytest.mark.slow
def test_varied_covers_its_ranges_in_lopsided_mixes():
    tasks = load_tasks("varied")
    assert [task.split for task in tasks] == ["train"] * 2048 + ["test"] * 256
    assert {(len(task.steps), task.budget) for task in tasks} == {
        (steps, budget)
        for steps in range(2, 9)
        for budget in range(math.ceil(1.5 * steps), 3 * steps + 3)
    }
    assert all(len(profiles_of(t)) == 1 + any(s.fallback for s in t.steps) for t in tasks)
    profiles = [noise for task in tasks for noise in profiles_of(task)]
    assert len(set(profiles)) == len(profiles)
    ends = {"stale": 0.3, "false_alarm": 0.5, "opaque": 1, "landed": 1, "revoked": 1, "flagged": 1}
    for name, most in ends.items():
        drawn = [getattr(noise, name) for noise in profiles]
        assert (min(drawn), max(drawn)) == pytest.approx((0, most), abs=0.003)
    rates = list(map(fault_rate, profiles))
    assert (min(rates), max(rates)) == pytest.approx((0.05, 0.7), abs=0.003)
    largest = [max(getattr(noise, fault) for fault in FAULTS) for noise in profiles]
    assert np.median(np.divide(largest, rates)) > 0.4


def test_every_shifted_task_is_held_out_and_lies_beyond_varied():
    is_beyond = {
        "longer": lambda task: len(task.steps) > 8,
        "harsher": lambda task: min(map(fault_rate, profiles_of(task))) >= 0.7,
        "staler": lambda task: min(noise.stale for noise in profiles_of(task)) >= 0.3,
        "looser": lambda task: task.budget > 3 * len(task.steps) + 2,
    }
    tasks = load_tasks("shifted")
    groups = [task.id.split("-")[1] for task in tasks]
    assert groups == [name for name in is_beyond for _ in range(64)]
    assert all(is_beyond[group](task) for group, task in zip(groups, tasks, strict=True))
    assert {task.split for task in tasks} == {"test"}


@pytest.mark.slow
def test_the_generator_gives_varied_and_its_tasks_are_a_task_file(tmp_path):
    tasks = generate_tasks(20) + generate_tasks(5, split="test")
    (path := tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    assert load_tasks(path) == load_tasks("varied")[:20] + load_tasks("varied")[2048:2053]


_ranges = st.lists(st.floats(0, 1), min_size=2, max_size=2).map(sorted)


@settings(max_examples=15)
@given(st.integers(0, 2**32), _ranges, _ranges, st.integers(1, 30), st.floats(1, 5))
def test_generated_tasks_are_valid_and_within_their_ranges(seed, rates, stale, steps, units):
    ranges = {"fault_rate": rates, "stale": stale, "units_per_step": (units, units)}
    tasks = generate_tasks(2, seed, steps=(steps, steps), **ranges)
    assert (
        tasks[0]["steps"] != generate_tasks(1, seed + 1, steps=(steps, steps), **ranges)[0]["steps"]
    )
    for task in load_tasks(tasks):
        assert len({step.tool for step in task.steps}) == steps
        assert units * steps - 1e-6 <= task.budget <= units * steps + 2 + 1e-6
        for noise in profiles_of(task):
            assert rates[0] - 1e-4 <= fault_rate(noise) <= rates[1] + 1e-4
            assert stale[0] - 1e-4 <= noise.stale <= stale[1] + 1e-4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": (5, 2)}, r"steps: must be a pair \(least, most\)"),
        ({"steps": 5}, "steps: must be a list"),
        ({"stale": (0, 2)}, r"stale\[1\]: must be less than or equal to 1"),
        ({"fault_rates": (0, 1)}, "fault_rate'"),
        ({"split": "all"}, "split"),
        ({"count": 0}, "count"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_ranges_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        generate_tasks(**{"count": 1, **arguments})


def test_noise_that_could_have_no_effect_is_not_taken_in_silence():
    with pytest.raises(ValueError, match=r"noise has no effect on 'shifted'.*generate_tasks"):
        gym.make("ToolRecoveryHard-v0", tasks="shifted", split="test", noise=0.5)
    env = gym.make("ToolRecoveryHard-v0", tasks=generate_tasks(2)).unwrapped
    with pytest.warns(UserWarning, match="noise has no effect"):
        env.noise = 0.5


@pytest.mark.slow
def test_the_playbook_leaves_headroom_on_varied():
    assert evaluate("playbook", env_id="ToolRecoveryHard-v0", exact=True).err >= 0.07
