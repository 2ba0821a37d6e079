import numpy as np
import pytest
from scipy import stats

from bellmark.studies import statistics


@pytest.mark.parametrize("count", [1, 4, 7, 50])
def test_estimates_match_scipy(count):
    rng = np.random.default_rng(count)
    first, second = rng.integers(5, size=count) * 1.0, rng.integers(5, size=9) * 1.0
    middle = statistics.interquartile_mean(first).estimate
    assert middle == pytest.approx(stats.trim_mean(first, 0.25))
    wins = stats.mannwhitneyu(first, second).statistic / (count * 9)
    assert statistics.chance_of_more(first, second) == pytest.approx(wins)


@pytest.mark.parametrize("statistic", [statistics.mean, statistics.interquartile_mean])
def test_intervals_cover_the_truth_even_with_ten_runs(statistic):
    samples = np.random.default_rng(0).normal(size=(600, 10))
    assert 0.925 < np.mean([0 in statistic(each) for each in samples]) < 0.985


def test_one_infinite_run_spoils_the_mean_alone():
    samples = np.array([-np.inf, *range(11)])
    assert statistics.mean(samples).estimate == -np.inf
    assert statistics.interquartile_mean(samples).estimate == 4.5


def test_a_clean_sweep_of_few_runs_is_not_certainty():
    found = statistics.chance_interval(np.arange(5.0) + 10, np.arange(5.0))
    assert (found.estimate, found.high) == (1, 1)
    assert found.low == pytest.approx(stats.binomtest(5, 5).proportion_ci().low)


def test_rounding_does_not_decide_a_tie():
    assert statistics.chance_of_more(np.array([0.1 + 0.2]), np.array([0.3])) == 0.5


@pytest.mark.parametrize("count", [2, 3, 5])
def test_the_intervals_of_a_handful_of_runs_cover_the_truth(count):
    studies = np.random.default_rng(0).normal(size=(300, count))
    for statistic in (statistics.mean, statistics.interquartile_mean):
        assert np.mean([0 in statistic(runs) for runs in studies]) > 0.92
