import json

import pytest

import recov_env
from recov_env import live

pytestmark = pytest.mark.filterwarnings("ignore:small sample")


@pytest.fixture
def cell_of(recov, tmp_path):
    def measured(agent, tools="operations-easy", **settings):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        report = live.evaluate(agent, tools, out=out, **{"episodes": 60, "inject": 1} | settings)
        status, printed, err = recov("law", out, "--json")
        assert status == 0, err
        (cell,) = json.loads(printed)
        return cell, report

    return measured


@pytest.mark.parametrize("tools", ["operations-easy", "operations"])
@pytest.mark.parametrize("agent", ["backoff", "bluff", "careful"])
def test_a_cell_agrees_with_the_runs_report(cell_of, agent, tools):
    cell, report = cell_of(agent, tools, episodes=25)
    assert (cell["episodes"], cell["exposed"]) == (25, report.incidents)
    assert cell["observed"] == pytest.approx(report.err)
    assert cell["residual"] == pytest.approx(cell["observed"] - cell["predicted"])
    assert cell["es"] <= report.rr


def test_giving_up_is_predicted_to_lose_the_oracles_es_on_the_same_incidents(cell_of):
    def one_read(rng):
        def weather(city: str) -> str:
            return "sunny"

        calls = [("weather", {"city": "Oslo"})]
        return live.Task("The weather in Oslo?", [live.Tool(weather, "read")], calls=calls)

    idle, _ = cell_of("give-up", one_read)
    best, oracle = cell_of("oracle", one_read)
    cost = oracle.rr - oracle.mean_return
    assert 0 < cost < 0.3
    assert best["es"] == pytest.approx(oracle.rr / (1 + cost))
    assert (best["residual"], best["verdict"]) == (0, "holds")
    assert (idle["es"], idle["predicted"]) == (0, pytest.approx(best["es"]))


def test_harm_breaks_the_law_and_is_named(cell_of):
    cell, report = cell_of("bluff")
    assert (cell["verdict"], cell["clear"]) == ("breaks", True)
    assert cell["sources"]["harm"] == pytest.approx(3 * report.outcomes["false_claim"])
    assert cell["es"] == pytest.approx(report.rr)  # it spends nothing


def test_a_run_with_no_incident_has_no_verdict(cell_of):
    assert cell_of("retry", inject=0, episodes=3)[0]["verdict"] == "no_faults"


def test_a_run_that_does_not_store_its_terms_is_refused(recov, tmp_path):
    recov_env.evaluate("careful", tool="varied", episodes=3, out=tmp_path / "run")
    status, _, err = recov("law", tmp_path / "run")
    assert status
    assert "vary by episode" in err


def test_live_cells_stand_apart_from_those_of_plans_in_the_report(recov, tmp_path):
    live.evaluate("retry", "workflows", episodes=10, out=tmp_path / "real")
    sweep = "--tasks", "workflows", "--split", "test", "--noise", 0.3, "--episodes", 50
    status, printed, _ = recov("law", tmp_path / "real", "retry", *sweep, "--out", tmp_path / "law")
    assert status == 0
    assert printed.count("workflows (48 tasks, split test)") == 2
    assert recov("report", tmp_path / "law", "--out", tmp_path / "law.html")[0] == 0
    assert "split test), live" in (tmp_path / "law.html").read_text("utf-8")
