"""Each stored format has an example that must open in every later release. Never edit one."""

import json
import re
import shutil

import pytest
from support import EXAMPLES

from recov_env.core.classifier import Classifier
from recov_env.core.noise import load_noise
from recov_env.integrations.mcp.proxy.declarations import ToolFile
from recov_env.policies.exemplars.retrieval import load_bank
from recov_env.policies.llm.config import LlmConfig
from recov_env.reporting.report_data import gather
from recov_env.studies.pipeline.stages import load_stages
from recov_env.tasks.live.suites.source import load_suite
from recov_env.tasks.plans.loading import load_tasks
from recov_env.training.lora.examples import read_trajectories
from recov_env.training.recipes import GrpoRecipe, LoraRecipe
from recov_env.training.sb3.recipe import Recipe


def live_reports(path):
    return gather([path]).to_dict()["live_reports"]


def of_each_agent(field):
    return lambda path: [report[field] for report in live_reports(path)]


def curve_steps(path):
    (curve,) = gather([path]).curves.values()
    return [point["env_steps"] for point in curve]


FORMATS = {
    "tasks-v1.jsonl": (lambda path: len(load_tasks(path)), 2),
    "noise-v1.json": (lambda path: load_noise(path).rates("pay").gone, 0.01),
    "policy-v1.yaml": (lambda path: LlmConfig.read(path).bank.name, "bank-v1.yaml"),
    "bank-v1.yaml": (lambda path: load_bank(path)[0].recovery, ("verify", "call")),
    "recipe-v1.yaml": (lambda path: Recipe.read(path).hyperparameters, {"n_steps": 4}),
    "lora-recipe-v1.yaml": (lambda path: LoraRecipe.read(path).recovery_weight, 0.5),
    "grpo-recipe-v1.yaml": (lambda path: GrpoRecipe.read(path).group_size, 4),
    "stages-v1.yaml": (lambda path: load_stages(path)[1].prompt, "Edit it."),
    "trajectories-v1.jsonl": (lambda path: len(read_trajectories(path, 9, 0)), 2),
    "proxy-tools-v1.yaml": (lambda path: ToolFile.read(path).tools["git_commit"].check, "git_log"),
    "run-v1": (lambda path: len(gather([path]).reports), 1),
    "own-loop-v1": (lambda path: sum(gather([path]).reports[0]["mishaps"].values()), 3),
    "plan-mcp-v1": (lambda path: gather([path]).reports[0]["policy"], "mcp client"),
    "law-v1": (lambda path: gather([path]).cells[0]["policy"], "playbook"),
    "pipeline-v1": (lambda path: list(gather([path]).studies[0]["experiments"]), ["fault", "dose"]),
    "train-v1": (curve_steps, [0, 64, 128, 192, 256]),  # stored without its models
    "live-v1": (of_each_agent("cancelled"), [{"real_error": 1}, {"real_error": 2}]),
    "live-suite-v1": (of_each_agent("tsr"), [pytest.approx(2 / 6)]),
    "proxy-v1": (of_each_agent("rr"), [7 / 8]),
}
# The first is a bare list, with no place for a version. The second is tested with the guard.
TESTED_APART = {"rules-v1.yaml", "journal-v1.sqlite"}


@pytest.mark.parametrize("name", sorted({path.name for path in EXAMPLES.iterdir()} - TESTED_APART))
def test_it_opens_and_a_newer_version_is_refused(name, tmp_path):
    read, expected = FORMATS[name]
    path = shutil.copytree(EXAMPLES, tmp_path / "examples") / name
    assert read(path) == expected
    header = path / "run.json" if path.is_dir() else path
    header.write_text(re.sub(r'(version"?: )1', r"\g<1>2", header.read_text("utf-8")), "utf-8")
    with pytest.raises(ValueError, match="format version 2 is newer than this recov-env reads"):
        read(path)


def test_a_rules_file_opens_and_its_rules_decide():
    classify = Classifier.of(EXAMPLES / "rules-v1.yaml").classify
    full, busy = classify(failed=True, text="Shelf is full"), classify(exception_type="LedgerBusy")
    assert (full.event.name, full.retry_after) == ("RATE_LIMIT", 5)
    assert (busy.event.name, busy.may_have_landed) == ("OUTAGE", False)
    assert classify(status=404, text="order 7 timed out") is None
    assert classify(status=404, text="it timed out") is not None


@pytest.mark.parametrize("name", ["live-v1", "live-suite-v1", "proxy-v1"])
def test_an_old_live_run_reports_its_stored_result_and_names_its_rules(recov, name, tmp_path):
    run = shutil.copytree(EXAMPLES / name, tmp_path / "run")
    stored = json.loads((run / "result.json").read_text("utf-8"))
    assert recov("report", run, "--out", tmp_path / "a.html")[0] == 0
    assert "scored by version 0 of the incident rules</h3>" in (tmp_path / "a.html").read_text(
        "utf-8"
    )
    reports = json.loads((tmp_path / "a-files" / "results.json").read_text("utf-8"))["live_reports"]
    for report, then in zip(reports, stored, strict=True):
        assert (report["rules"], report["incidents"]) == (0, then["incidents"])
        assert [report["err"], *report["err_ci"]] == pytest.approx([then["err"], *then["err_ci"]])
        assert [report[key] for key in ("duplicates", "undecided", "payoff")] == [None] * 3


def test_a_stored_study_resumes_from_its_calls(recov, tmp_path):
    run = shutil.copytree(EXAMPLES / "pipeline-v1", tmp_path / "run")
    stored = json.loads((run / "result.json").read_text())
    options = "--count", 1, "--difficulty", 1, "--experiment", "dose", "--out", run, "--json"
    assert stored.items() <= json.loads(recov.ok("pipeline", *options)).items()


def test_a_live_suite_keeps_the_digest_that_its_stored_runs_are_bound_to():
    digest = load_suite("operations-easy", "test").to_dict()["tasks_sha256"]
    assert digest == "6aeb6721737c802c4cef1beae9cdacd724fe19d9697c4aaa103ed22693afbe6c"
