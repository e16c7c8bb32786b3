import hashlib

import gymnasium as gym
import numpy as np
import pytest

from recov_env import describe
from recov_env.tasks.plans.loading import task_line
from recov_env.tasks.plans.suites.generated import controlled, diagnostic


def test_the_suite_of_v0_is_pinned():
    lines = "\n".join(map(task_line, controlled()))
    assert hashlib.sha256(lines.encode()).hexdigest()[:16] == "7964370af22fb3a9"


def test_no_two_tasks_share_a_step_sequence():
    tasks = controlled()
    kinds = {tuple((s.effect, bool(s.fallback), bool(s.check)) for s in t.steps) for t in tasks}
    assert [task.split for task in tasks] == ["train"] * 256 + ["test"] * 64
    assert len(kinds) == 320
    assert {len(kind) for kind in kinds} == {3, 4, 5, 6}


def test_the_mix_of_steps():
    steps = [step for task in controlled() for step in task.steps]
    shares = [
        np.mean([s.effect == effect for s in steps]) for effect in ("read", "write", "idempotent")
    ]
    shares.append(np.mean([bool(step.fallback) for step in steps]))
    shares.append(np.mean([bool(step.check) for step in steps if step.effect == "write"]))
    assert shares == pytest.approx([0.55, 0.35, 0.1, 0.6, 0.8], abs=0.005)


def test_diagnostic_is_pinned():
    lines = "\n".join(map(task_line, diagnostic()))
    assert hashlib.sha256(lines.encode()).hexdigest()[:16] == "2cb2a6168fbe0683"


def test_in_diagnostic_most_errors_are_opaque_and_reads_are_often_stale():
    envs = gym.make_vec("ToolRecovery-v0", 20_000, tasks="diagnostic")
    obs, _ = envs.reset(seed=0)
    events = envs.step(np.zeros(20_000, int))[4]["event"]
    assert np.mean(events[~np.isin(events, ["ok", "flagged"])] == "opaque") > 0.55
    assert {describe(row).primary.rates.stale for row in obs[:100]} == {0.3}
