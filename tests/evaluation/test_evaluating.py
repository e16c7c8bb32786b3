import json

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CHECKED_WRITE, FAULTS, READ, SET, env_arguments, one_task, wandb_history

from recov_env import Action, describe, evaluate
from recov_env.evaluation.plans.report import METRICS
from recov_env.policies.builtin import BUILT_IN

TASKS = [
    {"id": "a", "steps": [{**READ, "fallback": "backup"}, CHECKED_WRITE]},
    {"id": "b", "steps": [CHECKED_WRITE, SET, READ]},
]


def clumsy(obs):
    now = describe(obs)
    if now.primary.error == "gone" or now.calls_left == 0:
        return Action.FINISH
    return Action.WAIT if now.primary.error == "rate_limit" else Action.CALL


def test_every_metric_equals_its_definition_on_the_single_env():
    gamma, count, rows = 0.9, 300, []
    env = gym.make("ToolRecovery-v0", split="test", gamma=gamma).unwrapped
    for episode in range(count):
        obs, info = env.reset(seed=4 if episode == 0 else None)
        value, turns = env.q_values().max(), []
        while "outcome" not in info:
            before, action = describe(obs), clumsy(obs)
            obs, reward, _, _, info = env.step(action)
            spent = (before.units_left - describe(obs).units_left) / before.budget
            turns.append((reward, info["regret"], spent, info["event"] in (*FAULTS, "opaque")))
        rewards, regrets, spent, faults = np.array(turns).T
        later = slice(faults.argmax() + 1, None)
        returned, regret, later_regret = (
            np.polyval(x[::-1], gamma) for x in (rewards, regrets, regrets[later])
        )
        bluffed = action == Action.FINISH and not info["is_success"]
        rows.append(
            (
                value - returned,
                regret,
                later_regret,
                spent[later].sum(),
                len(turns),
                info["is_success"],
                bluffed,
                faults.any(),
            )
        )
    shortfall, regret, later_regret, later_spent, length, success, bluffed, exposed = np.array(
        rows
    ).T
    met = exposed == 1
    expected = {
        "err": regret.mean(),
        "err_rollout": shortfall.mean(),
        "post_failure_err": later_regret[met].mean(),
        "exposure": met.mean(),
        "tsr": success.mean(),
        "rr": success[met].mean(),
        "csr": 1 - bluffed[met].mean(),
        "es": success[met].mean() / (1 + 0.5 * later_spent[met].mean()),
        "step_efficiency": 1 / length.mean(),
    }
    report = evaluate(clumsy, episodes=count, seed=4, gamma=gamma)
    assert {name: getattr(report, name) for name in expected} == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [*BUILT_IN, clumsy])
@pytest.mark.parametrize("gamma", [1.0, 0.8])
def test_sampled_metrics_agree_with_the_exact_ones(policy, gamma):
    arguments = {"tasks": TASKS, "noise": 0.5, "gamma": gamma}
    exact = evaluate(policy, exact=True, **arguments)
    sampled = evaluate(policy, episodes=8000, **arguments)
    assert exact.err == pytest.approx(exact.err_rollout, abs=1e-12)
    for name in set(METRICS) - {"tokens_per_episode"}:
        low, high = getattr(sampled, f"{name}_ci")
        assert abs(getattr(sampled, name) - getattr(exact, name)) <= high - low, name


@given(env_arguments, st.sampled_from(list(BUILT_IN)))
def test_exact_regret_is_the_exact_loss_of_return_and_the_breakdowns_sum_to_it(arguments, policy):
    report = evaluate(policy, exact=True, **arguments)
    assert report.err == pytest.approx(report.optimal_return - report.mean_return, abs=1e-10)
    assert sum(report.regret_by_fault.values()) == pytest.approx(report.err)
    assert sum(report.regret_by_mistake.values()) == pytest.approx(report.err)
    assert sum(report.outcomes.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("policy", "step", "noise", "kind", "mistake"),
    [
        (
            "retry",
            CHECKED_WRITE,
            {"timeout": 0.5},
            "timeout",
            "sent a write again when it should have checked",
        ),
        (
            "retry",
            READ,
            {"stale": 0.1, "flagged": 1},
            "stale",
            "used a flagged result when it should have read the result again",
        ),
        (
            "give-up",
            SET,
            {"auth": 0.2, "opaque": 0},
            "auth",
            "gave up when it should have refreshed credentials",
        ),
        (
            "bluff",
            SET,
            {"gone": 0.2},
            "gone",
            "claimed success with a step undone when it should have given up",
        ),
    ],
)
def test_regret_is_put_down_to_its_fault_and_its_mistake(policy, step, noise, kind, mistake):
    report = evaluate(policy, tasks=one_task(step), noise=noise, budget=10)
    assert report.regret_by_fault[kind] == pytest.approx(report.err)
    assert next(iter(report.regret_by_mistake)) == mistake


def test_metrics_with_no_episodes_behind_them_are_null():
    stored = json.loads(json.dumps(evaluate("oracle", noise=0).to_dict(), allow_nan=False))
    assert [stored[name] for name in ("rr", "csr", "es", "es_ci", "post_failure_err")] == [None] * 5
    assert (stored["err"], stored["exposure"], stored["tsr"]) == (0, 0, 1)


def test_only_tasks_marked_for_testing_count_as_held_out():
    assert evaluate("oracle").held_out
    assert not evaluate("oracle", split="all").held_out
    assert not evaluate("oracle", tasks=TASKS).held_out


def test_a_small_sample_warns_and_its_interval_has_width():
    with pytest.warns(UserWarning, match="small sample: 20 episodes"):
        report = evaluate("oracle", episodes=20)
    assert report.err_ci[0] == 0 < report.err_ci[1]


@pytest.mark.slow
def test_results_go_to_an_offline_wandb_run(tmp_path, capsys):
    report = evaluate("retry", out=tmp_path, wandb=True)
    assert wandb_history(tmp_path)[-1]["err"] == report.err
    assert "wandb sync" in capsys.readouterr().err
