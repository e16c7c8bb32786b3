import json

import pytest
import yaml
from support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def ladder(tmp_path, monkeypatch):
    import ladder
    import ladder_rungs

    monkeypatch.setattr(ladder, "LOG", tmp_path / "ladder.jsonl")
    monkeypatch.setattr(ladder, "MODELS", tmp_path)
    monkeypatch.setattr(ladder, "TRIAL_STEPS", 1024)
    monkeypatch.setattr(ladder, "EPISODES", {"train": 200, "test": 200})
    monkeypatch.setattr(ladder_rungs, "N_ENVS", 64)
    return ladder


@pytest.mark.filterwarnings("ignore:.*ToolIncident-v0 is out of date")
def test_the_rate_is_chosen_on_the_train_split_and_nothing_runs_twice(ladder):
    ladder.climb("incident", "return", 2048)
    written = ladder.LOG.read_text()
    lines = [json.loads(line) for line in written.splitlines()]
    trials, finals = lines[:2], lines[2:]
    assert [line["split"] for line in lines] == ["train"] * 2 + ["test"] * 3
    assert {line["rate"] for line in finals} == {min(trials, key=lambda line: line["err"])["rate"]}
    ladder.climb("incident", "return", 2048)
    assert ladder.LOG.read_text() == written


def test_the_published_figures_follow_from_the_logged_runs():
    import ladder_report

    published = json.loads((ROOT / "baselines/results/ladder.json").read_text())
    rungs = ladder_report.finished()
    assert published["rungs"] == [rung._asdict() | each.summary() for rung, each in rungs.items()]
    assert published["saved_by_memory"] == ladder_report.savings(rungs)


@pytest.mark.parametrize("algorithm", ["ppo", "ppo_lstm"])
def test_the_zoo_settings_are_those_of_the_ladder(algorithm):
    from ladder_rungs import BY_REWARD, HARD, N_ENVS, SHARED

    zoo = yaml.safe_load((ROOT / f"baselines/zoo/{algorithm}.yml").read_text())[HARD]
    ours = SHARED | BY_REWARD[zoo["env_kwargs"]["reward"]]
    assert zoo["n_envs"] * zoo["n_steps"] == N_ENVS * ours["n_steps"]
    for name in ours.keys() - {"n_steps", "device"}:
        assert zoo[name] == ours[name]
