"""`recov fit` writes only what `recov eval` takes."""

import json

import pytest

from recov_env.core.noise import load_noise, write_noise


@pytest.mark.parametrize("name", ["noise.json", "noise.yaml"])
def test_a_profile_that_was_written_is_read_whatever_its_size(tmp_path, name):
    tools = {f"{number}🙂{'x' * 2000}": {"gone": 0.5} for number in range(600)}
    write_noise(tmp_path / name, {"tools": tools})
    assert (tmp_path / name).stat().st_size > 2**20
    assert load_noise(tmp_path / name) == load_noise({"tools": tools})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:noise.tools", "ignore:small sample")
def test_a_large_fitted_profile_can_be_evaluated_stored_and_resumed(recov, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tools = {f"tool_{number}": {"gone": 0.01} for number in range(25_000)}
    (tmp_path / "base.json").write_text(json.dumps({"tools": tools}))
    (tmp_path / "log.csv").write_text("time,tool,status\n1,get,503\n900,get,200\n")
    assert recov("fit", "log.csv", "--base", "base.json", "--out", "noise.json", "--json")[0] == 0
    assert (tmp_path / "noise.json").stat().st_size > 2**20
    command = "eval", "retry", "--noise", "noise.json", "--episodes", 10, "--out", "run"
    assert [recov(*command)[0] for _ in range(2)] == [0, 0]


def test_fit_writes_no_profile_whose_rates_pass_one(recov, tmp_path):
    (log := tmp_path / "log.csv").write_text("time,tool,status\n1,get,503\n900,get,200\n")
    base = json.dumps({"tools": {"pay": {"gone": 0.9}}})
    status, _, error = recov("fit", log, "--base", base, "--out", tmp_path / "noise.json")
    assert (status, list(tmp_path.iterdir())) == (2, [log])
    assert "for the tool 'pay', the visible fault rates must sum to at most 1" in error
