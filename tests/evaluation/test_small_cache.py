"""Tasks whose value tables do not all fit the oracle's cache."""

import numpy as np
import pytest

from recov_env import evaluate
from recov_env.core.plans.engine.engine import Engine
from recov_env.envs import settings
from recov_env.evaluation.plans.report import METRICS
from recov_env.evaluation.run_store import read_run

CACHE_BYTES = 2_000_000


class TightEngine(Engine):
    def __init__(self, problem):
        super().__init__(problem, CACHE_BYTES)

    def q_values(self, lanes):
        tails = self.tables.tails[np.unique(lanes["tail"])]
        needed = 8 * tails["values_size"].sum()
        assert needed <= CACHE_BYTES, "one step of a batch would evict tables that the next needs"
        return super().q_values(lanes)


def metrics(**arguments):
    report = evaluate("backoff", split="test", **arguments)
    return [getattr(report, name) for name in METRICS]


@pytest.mark.slow
@pytest.mark.parametrize("how", [{"episodes": 500}, {"exact": True}])
def test_tasks_are_played_a_few_at_a_time_with_the_same_result(how, monkeypatch):
    roomy = metrics(**how)
    monkeypatch.setattr(settings, "engine_for", TightEngine)
    assert metrics(**how) == pytest.approx(roomy, abs=1e-12)


def test_a_run_that_stopped_between_groups_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "engine_for", TightEngine)
    whole = metrics(episodes=500)

    def stop_at_the_last_task(engine, lanes, actions):
        if len(engine.problem.plans) - 1 in lanes["task"]:
            raise KeyboardInterrupt
        Engine.act(engine, lanes, actions)

    monkeypatch.setattr(TightEngine, "act", stop_at_the_last_task)
    with pytest.raises(KeyboardInterrupt):
        metrics(episodes=500, out=tmp_path)
    monkeypatch.delattr(TightEngine, "act")
    with read_run(tmp_path) as (_, run):
        assert 0 < len(run.numbers("episodes/0")) < 500
    assert metrics(episodes=500, out=tmp_path) == whole
