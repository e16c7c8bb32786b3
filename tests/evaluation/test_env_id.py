"""A run records its env id, and one that has none is of version 0."""

import json
import shutil

import pytest
from support import EXAMPLES

from recov_env import evaluate
from recov_env.core import defaults
from recov_env.reporting.report_data import gather

pytestmark = pytest.mark.filterwarnings("ignore:small sample")

TASKS = EXAMPLES / "tasks-v1.jsonl"
RETRY = "eval", "retry", "--tasks", TASKS, "--episodes", 12  # the command that made the example


def stored_id(folder):
    return json.loads((folder / "run.json").read_text())["settings"]["env_id"]


@pytest.fixture
def old_run(tmp_path):
    return shutil.copytree(EXAMPLES / "run-v1", tmp_path / "old")


@pytest.mark.parametrize(
    ("command", "env_id"),
    [
        (RETRY, "ToolRecovery-v0"),
        (("eval", "retry", "--episodes", 2, "--chat"), "ToolRecoveryChat-v0"),
        (("law", "retry", "--tasks", "controlled", "--noise", 0.1), "ToolRecovery-v0"),
    ],
)
def test_a_new_run_records_it(recov, tmp_path, command, env_id):
    assert recov(*command, "--out", tmp_path)[0] == 0
    assert stored_id(tmp_path) == env_id


def test_a_run_without_one_resumes_and_is_ranked_with_new_runs(recov, old_run, tmp_path):
    (stored,) = json.loads((old_run / "result.json").read_text())
    evaluate("playbook", tasks=TASKS, episodes=100, out=tmp_path / "new")
    (board,) = gather([old_run, tmp_path / "new"]).boards
    assert [row["policy"] for row in board.rows] == ["playbook", "retry"]
    (old_run / "result.json").unlink()
    status, printed, _ = recov(*RETRY, "--out", old_run, "--json")
    assert (status, json.loads(printed)[0]["err"]) == (0, pytest.approx(stored["err"]))


def test_a_later_version_does_not_resume_it(recov, old_run, monkeypatch):
    monkeypatch.setitem(defaults.PRESETS, "ToolRecovery-v1", {})
    monkeypatch.setattr(defaults, "NUMERIC_ENV_IDS", [*defaults.PRESETS])
    status, _, error = recov(*RETRY, "--out", old_run, "--env-id", "ToolRecovery-v1")
    assert status == 2
    assert "env_id is 'ToolRecovery-v0' there and 'ToolRecovery-v1' here" in error


@pytest.mark.slow
def test_training_records_it(recov, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, _ = recov("train", EXAMPLES / "recipe-v1.yaml", "--steps", 8, "--json")
    folder = tmp_path / json.loads(printed)["out"]
    assert (status, folder.name[:4]) == (0, "ppo-")
    assert stored_id(folder) == "ToolRecovery-v0"
