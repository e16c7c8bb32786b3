import json

import pytest
from support import CHECKED_WRITE, READ, ROOT, one_task

from recov_env import evaluate
from recov_env.studies.law.sweep import DEFAULT_POLICIES, conditions
from recov_env.tasks.plans.loading import SUITES


@pytest.fixture
def law(recov):
    def run(*arguments):
        status, printed, error = recov("law", "--episodes", 2000, "--json", *arguments)
        assert status == 0, error
        return json.loads(printed)

    return run


@pytest.fixture
def tasks(tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps(one_task(READ, CHECKED_WRITE)))
    return tmp_path / "tasks.json"


def test_a_cell_is_made_of_the_metrics_that_evaluate_gives(law):
    (cell,) = law(
        "retry", "--tasks", "controlled", "--split", "test", "--noise", 0.2, "--budget", 12
    )
    retry, oracle = (
        evaluate(name, noise=0.2, budget=12, episodes=2000) for name in ("retry", "oracle")
    )
    assert (
        cell["observed"],
        cell["predicted"],
        cell["one_minus_es"],
        cell["residual"],
    ) == pytest.approx(
        (
            retry.post_failure_err,
            oracle.es - retry.es,
            1 - retry.es,
            cell["observed"] - cell["predicted"],
        )
    )
    assert (cell["tasks"], cell["exposed"]) == (64, round(2000 * retry.exposure))


def test_the_law_can_hold_and_can_fail_and_the_sources_say_why(law):
    oracle, near, quitter, bluffer = law(
        "oracle", "noisy-oracle", "give-up", "bluff", "--tasks", "controlled", "--noise", 0.3
    )
    assert [c["verdict"] for c in (oracle, near, quitter, bluffer)] == [
        "holds",
        "holds",
        "breaks",
        "breaks",
    ]
    assert (oracle["residual"], *oracle["sources"].values()) == (0, 0, 0, 0, 0)
    assert bluffer["sources"]["harm"] == pytest.approx(1, abs=0.02)
    # All three meet their first fault in much the same states, so the named sources explain it.
    for cell in (near, quitter, bluffer):
        assert abs(cell["sources"]["first_fault_state"]) < 0.03


@pytest.mark.slow
def test_the_residuals_interval_covers_its_exact_value(law, tasks):
    retry, oracle = (evaluate(name, tasks=tasks, exact=True) for name in ("retry", "oracle"))
    truth = retry.post_failure_err - (oracle.es - retry.es)
    cells = [
        law("retry", "--tasks", tasks, "--noise", 0.3, "--seed", seed)[0] for seed in range(40)
    ]
    assert sum(c["residual_ci"][0] <= truth <= c["residual_ci"][1] for c in cells) >= 36


def test_a_cell_with_no_faults_is_kept(law, recov, tasks):
    cells = law(
        "retry",
        "--tasks",
        tasks,
        "--noise",
        0,
        "--noise",
        0.3,
        "--fault",
        "gone",
        "--fault",
        "auth",
    )
    assert [cell["residual"] is None for cell in cells] == [True, True, False, False]
    assert "1 met no fault" in recov.ok("law", "retry", "--tasks", tasks, "--noise", 0)


def test_the_default_sweep_has_at_least_300_cells():
    assert len(SUITES) * len(conditions((), (), ())) * len(DEFAULT_POLICIES) >= 300


def test_a_sweep_resumes(law, tasks, tmp_path, monkeypatch):
    arguments = ("retry", "bluff", "--tasks", tasks, "--noise", 0.3, "--out", tmp_path / "run")
    first = law(*arguments)
    monkeypatch.delattr("recov_env.studies.law.cells.measure")
    assert law(*arguments) == first


@pytest.mark.slow
def test_a_stored_chat_run_and_a_training_run_give_cells(law, recov, tasks, tmp_path):
    report = evaluate(
        ROOT / "policies/text_rule.py",
        tasks="workflows",
        episodes=100,
        seed=3,
        out=tmp_path / "chat",
    )
    recov.ok("train", "--steps", 25_000, "--tasks", tasks, "--out", tmp_path / "ppo")
    *checkpoints, stored = law(
        tmp_path / "chat", tmp_path / "ppo", "--tasks", tasks, "--noise", 0.3
    )
    assert [cell["policy"][-13:] for cell in checkpoints[::3]] == ["000000000.zip", "000024576.zip"]
    assert (stored["suite"], stored["observed"]) == ("workflows", report.post_failure_err)
    assert stored["oracle_es"] == evaluate("oracle", tasks="workflows", episodes=100, seed=3).es


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fault", "stale"], "fault must be one of 'mixed'"),
        (["--noise", 2], "noise must be a finite number from 0 to 1"),
        (["noisy-oracle:2"], "share must be a finite number from 0 to 1"),
        ([ROOT / "policies/server.yaml"], "store its run with recov eval"),
    ],
)
def test_mistakes_are_named(recov, arguments, message):
    status, _, error = recov("law", *arguments)
    assert status == 2
    assert message in error
