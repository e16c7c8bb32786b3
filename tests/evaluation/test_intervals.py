"""Coverage, against exact values, over many small samples of real episodes."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import CHECKED_WRITE, READ, SET, one_task

from recov_env import aggregate, compare, evaluate
from recov_env.evaluation.metrics import Ratio, combine, mean_interval
from recov_env.evaluation.plans.report import METRICS
from recov_env.policies.builtin import Oracle

SAMPLES = 400
TASKS = one_task({**READ, "fallback": "backup"}, CHECKED_WRITE, SET)


@functools.cache
def exact_and_sampled(policy):
    return evaluate(policy, tasks=TASKS, exact=True), evaluate(policy, tasks=TASKS, episodes=40_000)


def intervals(size, name, *weighted_reports):
    for start in range(0, SAMPLES * size, size):
        part = slice(start, start + size)
        whole = [(weight, report.ratios()[name]) for weight, report in weighted_reports]
        terms = [(w, Ratio(r.numerator[part], r.denominator[part], r.extremes)) for w, r in whole]
        yield combine(terms, exact=False)[1]


def coverage(truth, found):
    return np.mean([low - 1e-12 <= truth <= high + 1e-12 for low, high in found])


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["playbook", "noisy-oracle", "retry", "bluff"])
@pytest.mark.parametrize("size", [20, 100])
def test_every_interval_covers(policy, size):
    exact, sampled = exact_and_sampled(policy)
    for name in set(METRICS) - {"tokens_per_episode"}:
        # 0.925 is 2.3 standard errors below 0.95 for this many samples.
        assert coverage(getattr(exact, name), intervals(size, name, (1, sampled))) >= 0.925, name


@pytest.mark.parametrize("name", ["err", "rr", "es"])
@pytest.mark.parametrize("pair", [("noisy-oracle", "playbook"), ("backoff", "retry")])
def test_paired_intervals_cover(name, pair):
    (exact, sampled), (other_exact, other) = map(exact_and_sampled, pair)
    truth = getattr(compare(exact, other_exact), name)
    assert coverage(truth, intervals(30, name, (1, sampled), (-1, other))) >= 0.925


def test_a_large_sample_gets_the_normal_interval():
    values = np.random.default_rng(0).exponential(0.3, 20_000)
    normal = stats.norm.interval(0.95, values.mean(), stats.sem(values))
    assert mean_interval(values, (0, 2)) == pytest.approx(normal, abs=3e-4)


@given(st.lists(st.floats(0, 3), min_size=1, max_size=30))
def test_an_interval_holds_its_mean_and_has_width(values):
    low, high = mean_interval(np.array(values), (0.0, 2.0))
    assert 0 <= low <= np.mean(values) + 1e-12 <= high + 2e-12
    assert high > low


def test_one_lost_incident_in_a_busy_episode_keeps_the_rate_within_one():
    incidents = np.array([1.0] * 40 + [3.0] * 7)
    recovered = np.append(incidents[:-1], 2.0)
    rate, (low, high) = combine([(1, Ratio(recovered, incidents, (0.0, 1.0)))], exact=False)
    assert rate == 60 / 61
    assert 0.85 < low < rate < high == 1


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=1, max_size=30))
def test_the_interval_of_a_share_is_within_zero_and_one(episodes):
    recovered, incidents = (np.array([*map(count, episodes)], float) for count in (sum, len))
    rate, (low, high) = combine([(1, Ratio(recovered, incidents, (0.0, 1.0)))], exact=False)
    assert 0 <= low <= rate <= high <= 1


def test_pairing_cancels_shared_luck():
    retry, backoff = evaluate("retry"), evaluate("backoff")
    gap = compare(retry, backoff)
    assert gap.err == pytest.approx(retry.err - backoff.err)
    assert np.ptp(gap.err_ci) < 0.7 * np.hypot(np.ptp(retry.err_ci), np.ptp(backoff.err_ci))


def test_reports_on_other_episodes_are_not_paired():
    with pytest.raises(ValueError, match="seed is 0 in one and 1 in another"):
        compare(evaluate("retry"), evaluate("retry", seed=1))


def test_the_aggregate_of_exact_reports_has_students_interval():
    members = [
        evaluate(Oracle("seed", slips), tasks=TASKS, exact=True) for slips in (0.1, 0.11, 0.13)
    ]
    errs = [member.err for member in members]
    mean = aggregate(members)
    assert mean.err == pytest.approx(np.mean(errs))
    assert mean.err_ci == pytest.approx(stats.t.interval(0.95, 2, np.mean(errs), stats.sem(errs)))


def test_the_aggregate_keeps_the_luck_that_the_seeds_share():
    report = evaluate("retry")
    assert aggregate([report] * 3).err_ci == pytest.approx(report.err_ci)
