"""Numbers that are out of all proportion give one line, and large ones that can work do."""

import gymnasium as gym
import pytest
from support import READ, WRITE, one_task

from recov_env import evaluate, pipeline_v0
from recov_env.policies.llm.config import LlmConfig
from recov_env.training.recipes import LoraRecipe

HUGE = 10**400


@pytest.mark.parametrize(
    "command",
    [
        *(f"{name} --harm 1e300" for name in ("eval retry", "law retry", "play", "advise")),
        *(f"eval retry --effort {value}" for value in ("1e300", "inf", "nan")),
        *(f"{name} retry --episodes 100000000000" for name in ("eval", "law", "paladin compare")),
        f"eval retry --episodes {10**30}",
        "paladin data --out data.jsonl --count 100000000000",
        pytest.param("eval retry --noise " + '{"a":' * 50_000, id="nested noise"),
    ],
)
def test_one_line_names_the_option(recov, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    status, _, error = recov(*command.split())
    assert (status, error.count("\n")) == (2, 1)
    assert error.startswith(f"recov: error: {command.split()[-2].removeprefix('--')} ")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("argument", ["harm", "effort", "gamma", "noise", "episodes", "seed"])
def test_an_integer_too_large_for_a_float(argument):
    with pytest.raises(ValueError, match=f"^{argument} must"):
        evaluate("retry", **{argument: HUGE})


def test_more_envs_than_memory_holds():
    with pytest.raises(ValueError, match=r"num_envs must fit in .* of memory"):
        gym.make_vec("ToolRecovery-v0", 10**11)


@pytest.mark.parametrize(
    ("schema", "fields"),
    [
        (LoraRecipe, {"steps": HUGE}),
        (LoraRecipe, {"batch_size": 10**11}),
        (LlmConfig, {"timeout": 1e300, "backend": "openai", "model": "m"}),
    ],
)
def test_the_same_in_files(schema, fields):
    with pytest.raises(ValueError, match=f"{next(iter(fields))}: must be less than or equal to"):
        schema.parse(fields, "file")


def test_running_out_of_memory_is_one_line(recov, tmp_path, monkeypatch):
    monkeypatch.setattr("recov_env.envs.settings.load_tasks", lambda _: bytes(2**62))
    status, _, error = recov("eval", "retry")
    assert (status, error.count("\n"), "out of memory" in error) == (2, 1, True)


def test_large_values_that_can_work_do():
    costs = {"harm": 1e38, "effort": 1e38}
    report = evaluate("playbook", episodes=200, tasks=one_task(READ, WRITE), **costs)
    assert 0 < report.err_ci[0] < report.err < report.err_ci[1] < 1e39
    (env := pipeline_v0.decision_env(budget=HUGE)).reset(seed=0)
    assert env.last()[0]["observation"][2] == 1
