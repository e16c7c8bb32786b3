"""The real `inspect eval`. scripts/test-frameworks runs this in a venv that has it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from adapter_support import ARGUMENTS, EPISODES, assert_same, scripted, served, stepped
from model_server import completion, serving
from support import ROOT

read_eval_log = pytest.importorskip("inspect_ai.log").read_eval_log

pytestmark = pytest.mark.filterwarnings("ignore")  # of Inspect's own


def inspect_eval(task, url, folder, *options, **arguments):
    command = [Path(sys.executable).with_name("inspect"), "eval", task, *options]
    command += ["--model", "openai-api/local/m", "--log-dir", folder, "--display", "none"]
    command += [part for name, value in arguments.items() for part in ("-T", f"{name}={value}")]
    variables = {"LOCAL_BASE_URL": url, "LOCAL_API_KEY": "none", "XDG_DATA_HOME": str(folder)}
    subprocess.run(command, env=os.environ | variables, cwd=ROOT, check=True)
    (path,) = folder.glob("*.eval")
    log = read_eval_log(path)
    assert log.status == "success", log.error
    samples = sorted(log.samples, key=lambda sample: sample.id)
    metrics = {(s.name, n): m.value for s in log.results.scores for n, m in s.metrics.items()}
    return [sample.scores["recovery_scorer"].value for sample in samples], metrics


def column(scores, name):
    return [each[name] for each in scores]


def test_it_scores_as_step_does(tmp_path):
    expected = stepped(scripted())
    with served(scripted()) as url:
        task = "recov_env/tool_recovery"
        scores, metrics = inspect_eval(task, url, tmp_path, episodes=EPISODES, **ARGUMENTS)
    assert_same(column(scores, "payoff"), column(scores, "episode_regret"), expected)
    regret, incidents = (sum(column(expected, name)) for name in ("episode_regret", "incidents"))
    assert metrics["recovery_scorer", "err"] == pytest.approx(regret / incidents)
    assert metrics["duplicates", "recov_env/total"] == sum(column(expected, "duplicates")) > 0


def test_a_limit_of_inspects_is_settled_as_a_cut_off(tmp_path):
    model = scripted(quirks=("none",), endings=("endless",))
    with served(model) as url:
        scores, _ = inspect_eval(
            "recov_env/tool_recovery",
            url,
            tmp_path,
            *("--message-limit", "6"),
            episodes=EPISODES,
            **ARGUMENTS,
        )
    expected = stepped(model, max_replies=2)
    assert column(scores, "regret_reward") == pytest.approx(column(expected, "regret_reward"))


def test_the_example_on_a_users_tools_runs(tmp_path):
    with serving(lambda *_: completion({"content": "Done."})) as url:
        scores, _ = inspect_eval("examples/inspect/refunds.py", url, tmp_path, episodes=3)
    assert column(scores, "payoff") == column(scores, "is_success") == [0, 0, 0]
