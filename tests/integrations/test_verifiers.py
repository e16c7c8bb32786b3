"""The real `vf-eval`. scripts/test-frameworks runs this in a venv that has it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from adapter_support import ARGUMENTS, EPISODES, assert_same, scripted, served, stepped

pytest.importorskip("verifiers")


def vf_eval(url, folder, *options):
    """Everything stays on this machine: the model is on loopback, and nothing is pushed."""
    command = [Path(sys.executable).with_name("vf-eval"), "tool-recovery", "--model", "m"]
    command += ["--no-push", "--no-rich", "--client.base-url", url, "--output-dir", folder]
    command += ["--client.api-key-var", "LOCAL_API_KEY", "--env.taskset.episodes", str(EPISODES)]
    command += ["--env.taskset.inject", str(ARGUMENTS["inject"]), *options]
    command += ["--env.taskset.arguments", json.dumps({"max_replies": ARGUMENTS["max_replies"]})]
    variables = os.environ | {"LOCAL_API_KEY": "none", "HOME": str(folder)}
    return subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True)


def traces_of(url, folder, *options):
    done = vf_eval(url, folder, *options)
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = folder.rglob("traces.jsonl")
    episodes = [json.loads(line) for line in path.read_text().splitlines()]
    assert all(each["ok"] for each in episodes)
    traces = [trace for each in episodes for trace in each["traces"]]
    return sorted(traces, key=lambda trace: trace["task"]["data"]["episode"])


def test_it_scores_as_step_does(tmp_path):
    with served(scripted()) as url:
        traces = traces_of(url, tmp_path)
    returns = [trace["rewards"]["return"]["score"] for trace in traces]
    regrets = [trace["metrics"]["episode_regret"] for trace in traces]
    assert_same(returns, regrets, stepped(scripted()))


def test_a_limit_of_verifiers_is_settled_as_a_cut_off(tmp_path):
    model = scripted(quirks=("none",), endings=("endless",))
    with served(model) as url:
        options = "--env.player.max-turns", "2", "--env.taskset.reward", "regret"
        traces = traces_of(url, tmp_path, *options)
    expected = [each["earned"] for each in stepped(model, max_replies=2, reward="regret")]
    assert [trace["rewards"]["regret"]["score"] for trace in traces] == pytest.approx(expected)


def test_a_harness_that_cannot_call_the_tools_is_refused(tmp_path):
    with served(scripted()) as url:
        done = vf_eval(url, tmp_path, "--env.player.harness.id", "null")
    assert done.returncode
    assert "cannot call" in done.stdout + done.stderr
