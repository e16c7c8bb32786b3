import gymnasium as gym
import pytest
from support import shared

from recov_env.core.plans.engine.engine import best_actions


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "source", "count", "skipped"),
    [
        ("bfcl", "bfcl", 200, 0),
        ("api-bank", "api_bank", 212, 2),
        ("toolbench", "toolbench", 4, 1),
        ("openai", "traces/tau_airline.json", 13, 37),
    ],
)
def test_every_record_is_accounted_for_and_the_oracle_plays_each_task_in_chat(
    imported, name, source, count, skipped
):
    tasks, summary = imported(name, shared(f"data/{source}"))
    assert (len(tasks), len(summary["skipped"])) == (count, skipped)
    assert all(task.prompt and task.tools for task in tasks)
    for noise in (0, 0.3, {"stale": 0.5, "schema_drift": 0.3}):
        arguments = {"tasks": summary["out"], "split": "all", "noise": noise}
        env = gym.make("ToolRecoveryChat-v0", **arguments).unwrapped
        for seed, task in enumerate(tasks):
            _, info = env.reset(seed=seed, options={"task": task.id})
            while "outcome" not in info:
                info = env.step(env.tool_call(best_actions(env.q_values())))[4]
                assert (info["regret"], info["slips"]) == (0, []), task.id
            assert info["is_success"] or noise, task.id
