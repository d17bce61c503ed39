"""Feeds scores whose truth is known through the statistics of `compare`, and counts the answers.

make simulation, or python -m tests.comparison.simulation [TRIALS]
"""

import math
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from orchestrator.comparison.stats.contrasts import Sample, strata_of
from orchestrator.comparison.stats.design import ComparisonDesign
from orchestrator.comparison.stats.forecast import detectable
from orchestrator.comparison.stats.ranks import rank_test
from orchestrator.comparison.stats.sequential import decide

CAP = ComparisonDesign(20, stops_early=True)


@dataclass(frozen=True)
class Scores:
    """`draw(rng, lead, n)` gives the scores of an arm that leads by so many deviations."""

    draw: Callable
    spread: float = 1  # of the other arms, as a multiple of the control's
    shared: float = 0  # how much of the variance a repeat's start explains


def normal(rng, lead, n):
    return rng.normal(lead, 1, n)


def with_duds(rng, lead, n):
    return np.where(rng.random(n) < 0.1, -10, normal(rng, lead, n))


SCORES = {
    "normal": Scores(normal),
    "a tenth are duds": Scores(with_duds),
    "tied: rounded to whole deviations": Scores(lambda *given: normal(*given).round()),
    "pass or fail": Scores(lambda *given: (normal(*given) > 0.5).astype(float)),
    "spreads of 4 to 1": Scores(normal, spread=4),
}


def draw_samples(rng, scores, design, lead):
    """Only the first arm leads."""
    n = design.repeats
    arms = [f"arm{number}" for number in range(design.tests)]
    samples = []
    for task in range(design.strata):
        start = rng.normal(0, math.sqrt(scores.shared), n)
        own = math.sqrt(1 - scores.shared)
        values = {
            arm: scores.draw(rng, lead / own * (arm == "arm0"), n) * own * scores.spread
            for arm in arms
        }
        values["control"] = scores.draw(rng, 0, n) * own
        values = {arm: (drawn + start).tolist() for arm, drawn in values.items()}
        repeats = dict.fromkeys(values, range(1, n + 1))
        samples.append(Sample(f"task{task}", "maximize", values, repeats, design.is_paired))
    return arms, samples


def true_chance(scores, lead):
    _, samples = draw_samples(np.random.default_rng(1), scores, ComparisonDesign(10_000), lead)
    return rank_test(strata_of(samples, "arm0", "control")).chance if lead else 0.5


def simulate(scores, design, trials, lead=0.0):
    """Shares of the trials, and the first arm's mean repeats.

    A design that cannot stop early has one look, where `decide` is the plain test.
    """
    rng = np.random.default_rng(0)
    truth = true_chance(scores, lead)
    totals = Counter()
    for _ in range(trials):
        arms, samples = draw_samples(rng, scores, design, lead)
        first, *others = (decide(samples, arm, "control", design, design.repeats) for arm in arms)
        test = rank_test(strata_of([s.up_to(first.rounds) for s in samples], "arm0", "control"))
        effect = test.interval(design.critical_z(first.rounds, tests=1))
        totals["any"] += any(each.stopped == "winner" for each in (first, *others))
        totals["better"] += first.stopped == "winner" and test.chance > 0.5
        totals["covered"] += effect.low is not None and effect.low <= truth <= effect.high
        totals["repeats"] += first.rounds
    return {name: total / trials for name, total in totals.items()}


def saving(trials, design=CAP):
    """The power at a lead of 1, the fixed repeats that match it, and the mean repeats at 1.5.

    The fixed design is the largest that has no more power, so the saving is not overstated.
    """
    scores = SCORES["normal"]
    power = simulate(scores, design, trials, lead=1)["better"]
    sizes = count(design.repeats, -1)
    fixed = next(
        n for n in sizes if simulate(scores, ComparisonDesign(n), trials, 1)["better"] <= power
    )
    return power, fixed, simulate(scores, design, trials, lead=1.5)["repeats"]


def print_row(label, scores, design, trials):
    alike = simulate(scores, design, trials)
    cells = [label, f"at most {design.repeats}" if design.stops_early else str(design.repeats)]
    cells.append(f"{alike['any']:.1%}")
    if scores.spread == 1:
        apart = simulate(scores, design, trials // 4, lead=1.5)
        cells += [f"{apart['better']:.0%}", f"{apart['covered']:.0%}"]
        cells.append(f"{alike['repeats']:.1f}, {apart['repeats']:.1f}" * design.stops_early)
    else:
        cells += ["", "", ""]
    print("|", " | ".join(cells), "|", flush=True)


def main(trials):
    print("| scores | repeats | false alarm | found | interval holds | mean repeats |")
    print("| --- " * 6 + "|")
    for label, scores in SCORES.items():
        for design in (ComparisonDesign(5), ComparisonDesign(10), CAP):
            print_row(label, scores, design, trials)
    plain = SCORES["normal"]
    for design in (ComparisonDesign(6, is_paired=True), replace(CAP, is_paired=True)):
        print_row("a shared start explains 80%", replace(plain, shared=0.8), design, trials)
    print_row(
        "normal, 5 tasks", plain, ComparisonDesign(5, strata=5, stops_early=True), trials // 2
    )
    print_row("normal, 3 arms and a control", plain, replace(CAP, tests=3), trials // 2)

    power, fixed, repeats = saving(trials)
    print(
        f"\nAt most {CAP.repeats} repeats find a lead of 1 in {power:.0%} of trials, as {fixed} "
        f"fixed ones do. A lead of 1.5 takes {repeats:.1f}: {1 - repeats / fixed:.0%} fewer runs."
    )
    for design in (ComparisonDesign(5), ComparisonDesign(10), CAP):
        lead = detectable(design).deviations
        found = simulate(plain, design, trials // 4, lead)["better"]
        print(f"--dry-run says that {design.repeats} repeats can find {lead}. Found: {found:.0%}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4000)
