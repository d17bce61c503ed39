"""The intervals, and the test of means that older comparisons keep, against SciPy's answers."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

from orchestrator.comparison.stats import intervals, permutation
from orchestrator.comparison.stats.contrasts import Sample, compare_two, contrasts, holm
from orchestrator.comparison.stats.stratum import Stratum

OURS, THEIRS = [3.1, 4.7, 2.2, 5.9, 4.4], [2.0, 1.1, 3.3, 2.8, 0.4]


def contrast(ours, theirs, measure="maximize"):
    return compare_two([Sample("task", measure, {"a": ours, "c": theirs})], "a", "c", "means")


def lead(ours, theirs):
    return np.mean(ours) - np.mean(theirs)


@pytest.mark.parametrize("theirs", [THEIRS, THEIRS[:3], [2.2, 2.2, 4.4, 3.1]])
def test_one_stratum_gives_scipys_permutation_test_and_welchs_interval(theirs):
    found = contrast(OURS, theirs)
    assert found.p == pytest.approx(stats.permutation_test((OURS, theirs), lead).pvalue)
    welch = stats.ttest_ind(OURS, theirs, equal_var=False).confidence_interval()
    assert (found.difference.low, found.difference.high) == pytest.approx(welch)
    assert found.chance_to_win == pytest.approx(
        stats.mannwhitneyu(OURS, theirs).statistic / (5 * len(theirs))
    )


def test_single_runs_from_several_starts_give_the_paired_test_and_interval():
    samples = [
        Sample("t", "maximize", {"a": [a], "c": [c]}) for a, c in zip(OURS, THEIRS, strict=True)
    ]
    ((found,),) = contrasts([samples], ["a"], "c", "means")
    paired = stats.permutation_test((OURS, THEIRS), lead, permutation_type="samples")
    assert found.p == pytest.approx(paired.pvalue)
    interval = stats.ttest_rel(OURS, THEIRS).confidence_interval()
    assert (found.difference.low, found.difference.high) == pytest.approx(interval)


def test_a_sampled_p_is_scipys_with_the_same_seed():
    ours, theirs = np.random.default_rng(1).normal([[0.5], [0]], size=(2, 12)).tolist()
    options = {"n_resamples": 20_000, "rng": np.random.default_rng(0), "vectorized": True}
    sampled = stats.permutation_test(
        (ours, theirs), lambda a, b, axis: a.mean(axis) - b.mean(axis), **options
    )
    assert contrast(ours, theirs).p == pytest.approx(sampled.pvalue)


@pytest.mark.slow
def test_many_repeats_take_little_memory():
    tracemalloc.start()
    try:
        found = contrast(list(range(200, 400)), list(range(200)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert found.finding == "better"
    assert peak < 50e6


def test_a_lone_run_can_be_any_of_the_runs():
    assert permutation.p_value([Stratum([9], [1, 2, 3, 4])]) == pytest.approx(2 / 5)
    assert permutation.p_value([Stratum([1, 2, 3, 4], [9])]) == pytest.approx(2 / 5)


def test_success_rates_get_the_exact_binomial_interval_and_fishers_p():
    ours, theirs = [1] * 8, [1] * 2 + [0] * 6
    rate = intervals.rate([theirs])
    assert (rate.low, rate.high) == pytest.approx(stats.binomtest(2, 8).proportion_ci())
    found = contrast(ours, theirs, "success")
    assert found.p == pytest.approx(stats.fisher_exact([[8, 0], [2, 6]]).pvalue)
    assert 0 < found.difference.low < 0.75 < found.difference.high <= 1


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_the_direction_decides_who_is_better_and_not_the_sign_of_the_difference():
    high, low = [11, 12, 13, 14], [1, 2, 3, 4]
    assert contrast(high, low).finding == "better"
    found = contrast(high, low, "minimize")
    assert (found.finding, found.difference.value, found.chance_to_win) == ("worse", 10, 0)


@pytest.mark.parametrize(("repeats", "p"), [(1, 1), (3, 0.1), (4, 2 / 70), (10, 2 / 20_001)])
def test_the_promised_smallest_p_is_what_the_clearest_result_gives(repeats, p):
    found = contrast([100 + n for n in range(repeats)], list(range(repeats)))
    assert permutation.smallest_p(repeats, strata=1, tests=1) == pytest.approx(p)
    assert found.p == pytest.approx(p)
    assert (found.finding, found.repeats_needed) == (
        ("better", None) if repeats > 3 else ("cannot_tell", 4)
    )


def test_the_repeats_needed_agree_with_the_tables_of_power():
    noise = [-1, 0, 1]  # a deviation of 1
    assert contrast([x + 0.5 for x in noise], noise).repeats_needed == 64
    assert contrast([x + 1 for x in noise], noise).repeats_needed == 17
    assert contrast(noise, noise).repeats_needed is None


def test_equal_scores_give_no_interval_and_no_finding():
    found = contrast([0.1] * 6, [0.1] * 6)
    assert (found.p, found.all_tied, found.difference.low) == (1, True, None)


def test_a_tiny_lead_on_a_huge_score_is_neither_lost_nor_invented():
    base = [1e9 + n / 1000 for n in range(5)]
    assert contrast([x + 0.01 for x in base], base).finding == "better"
    assert contrast(base[::-1], base).p == 1


def test_a_run_with_no_score_ranks_last_and_no_number_is_made_up_for_it():
    found = contrast([None] * 4, [5] * 4, "minimize")
    assert (found.finding, found.test, found.difference) == ("worse", "ranks", None)


def test_a_task_with_large_units_does_not_outvote_the_others():
    wins = {"a": [4, 5, 6], "c": [1, 2, 3]}
    samples = [Sample(f"small{n}", "maximize", wins) for n in range(4)]
    samples.append(Sample("large", "minimize", {k: [x * 1e6 for x in v] for k, v in wins.items()}))
    ((found,),) = contrasts([samples], ["a"], "c", "means")
    assert (found.finding, found.chance_to_win) == ("better", 0.8)
