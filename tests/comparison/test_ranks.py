"""The rank test and the boundary, against SciPy's answers and simulations whose truth is known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from orchestrator.comparison.stats.contrasts import PairCounts, Sample, compare_two
from orchestrator.comparison.stats.design import ComparisonDesign
from orchestrator.comparison.stats.forecast import detectable
from orchestrator.comparison.stats.ranks import rank_test
from orchestrator.comparison.stats.stratum import Stratum
from tests.comparison.simulation import CAP, SCORES, saving, simulate


def contrast(*samples):
    return compare_two(samples, "a", "c", "ranks")


def test_with_like_spreads_it_is_mann_and_whitneys_test_with_its_ties():
    ours, theirs = [3, 5, 5, 7, 8, 9], [1, 2, 3, 3, 4, 5, 6]
    expected = stats.mannwhitneyu(ours, theirs, method="asymptotic")
    test = rank_test([Stratum(ours, theirs)])
    assert (test.p, test.chance) == pytest.approx((expected.pvalue, expected.statistic / 42))


def test_with_unlike_spreads_it_takes_brunner_and_munzels_variance():
    ours, theirs = [-50, -40, -30, 20, 30, 40, 50, 60, 70, 80], list(range(10))
    test = rank_test([Stratum(ours, theirs)])
    error = (test.chance - 0.5) / stats.brunnermunzel(theirs, ours).statistic
    assert test.variance == pytest.approx(error**2 / (4 * 0.7 * 0.3))


def test_the_interval_leaves_out_an_even_chance_exactly_when_p_is_small():
    rng = np.random.default_rng(0)
    tests = [rank_test([Stratum(rng.normal(1, 1, 8), rng.normal(0, 1, 8))]) for _ in range(200)]
    pairs = {(test.p <= 0.05, test.interval().low > 0.5) for test in tests}
    assert pairs == {(True, True), (False, False)}


@pytest.mark.parametrize(("repeats", "finding"), [(4, "cannot_tell"), (5, "worse")])
def test_a_finding_takes_five_runs_and_a_run_with_no_score_ranks_last(repeats, finding):
    arms = {"a": [None] * repeats, "c": range(repeats)}
    assert contrast(Sample("task", "minimize", arms)).finding == finding


def test_pairs_are_matched_by_their_round_and_show_what_the_starts_would_hide():
    ours, theirs = [10 * n + 1 for n in range(8, 0, -1)], [10 * n for n in range(1, 10)]
    rounds = {"a": range(8, 0, -1), "c": range(1, 10)}
    sample = Sample("task", "maximize", {"a": ours, "c": theirs}, rounds, is_paired=True)
    found = contrast(sample)
    assert (found.finding, found.pairs, found.difference.value) == (
        "better",
        PairCounts(8, 0, 0),
        1,
    )
    assert contrast(replace(sample, is_paired=False)).finding == "cannot_tell"


def test_tasks_that_agree_are_pooled_whatever_their_units():
    small = Sample("small", "maximize", {"a": [3, 4, 5], "c": [0, 1, 2]})
    large = Sample("large", "minimize", {"a": [0, 1e6, 2e6], "c": [3e6, 4e6, 5e6]})
    found = contrast(small, large)
    assert (found.finding, found.tasks_disagree) == ("better", False)
    assert found.normalised.low < found.normalised.value == pytest.approx(0.6)


def test_the_boundary_is_wang_and_tsiatiss():
    """Their constant for five looks at 5%, with a shape of 0.25, is 2.136."""
    five_looks = ComparisonDesign(5, strata=5, stops_early=True)
    assert five_looks.critical_z(5, tests=1) == pytest.approx(2.136, abs=1e-3)
    assert five_looks.corrected_p(five_looks.critical_z(2, 3), 2, 3) == pytest.approx(0.05)
    assert ComparisonDesign(5).critical_z(5, tests=1) == pytest.approx(1.96, abs=1e-3)


def test_the_boundary_holds_over_hundreds_of_looks():
    design = ComparisonDesign(300, stops_early=True)
    walks = np.random.default_rng(0).normal(size=(10_000, 300)).cumsum(axis=1)[:, 4:]
    bounds = [design.critical_z(n, tests=1) * math.sqrt(n) for n in design.looks]
    assert (abs(walks) >= bounds).any(axis=1).mean() == pytest.approx(0.05, abs=0.007)
    assert design.corrected_p(20, 300, tests=1) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("design", [ComparisonDesign(5), CAP])
@pytest.mark.parametrize("scores", SCORES)
def test_arms_that_are_alike_are_seldom_called_different(scores, design):
    assert simulate(SCORES[scores], design, 4000)["any"] <= 0.055


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", [ComparisonDesign(5, is_paired=True), replace(CAP, is_paired=True)]
)
def test_nor_are_they_from_a_shared_start(design):
    assert simulate(replace(SCORES["normal"], shared=0.3), design, 2000)["any"] <= 0.055


@pytest.mark.slow
def test_stopping_early_saves_over_a_third_of_the_runs_for_a_large_lead():
    _, fixed, repeats = saving(4000)
    assert repeats <= 0.65 * fixed


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [ComparisonDesign(10), CAP, ComparisonDesign(12, is_paired=True), ComparisonDesign(3, 4)],
)
def test_the_lead_that_a_design_promises_is_found_and_lies_in_its_interval(design):
    shares = simulate(SCORES["normal"], design, 1000, detectable(design).deviations)
    assert math.isclose(shares["better"], 0.8, abs_tol=0.06)
    assert shares["covered"] >= 0.94
