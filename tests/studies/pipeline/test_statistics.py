import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from recov_env.studies.pipeline.trials import bootstrap_interval, holm, sign_flip_p


@given(st.integers(1, 60), st.integers(0, 60), st.integers(0, 20))
def test_on_binary_pairs_it_is_mcnemars_exact_test(wins, losses, ties):
    differences = np.repeat([1, -1, 0], [wins, losses, ties])
    assert sign_flip_p(differences) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


@given(st.lists(st.integers(-2, 2), min_size=2, max_size=10))
def test_it_is_scipys_exact_permutation_test(differences):
    exact = stats.permutation_test((differences,), np.sum, permutation_type="samples")
    assert sign_flip_p(np.array(differences)) == pytest.approx(exact.pvalue)


def test_the_interval_is_scipys_percentile_bootstrap():
    differences = np.repeat([1, -1, 0, 2], [40, 12, 60, 8])
    theirs = stats.bootstrap((differences,), np.mean, method="percentile", rng=0)
    assert bootstrap_interval(differences, 0) == pytest.approx(theirs.confidence_interval, abs=0.01)


def test_holms_correction():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1]
