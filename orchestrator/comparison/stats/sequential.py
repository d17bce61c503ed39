"""Looks at the results after each round, and says when an arm needs no more runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.comparison.stats.contrasts import (
    Contrast,
    Sample,
    StopReason,
    compare_two,
    strata_of,
    with_finding,
)
from orchestrator.comparison.stats.design import ComparisonDesign
from orchestrator.comparison.stats.ranks import rank_test


@dataclass(frozen=True)
class StopDecision:
    """The rounds on which an arm is judged, and why it has stopped if it has."""

    rounds: int
    stopped: StopReason | None = None


def decide(
    samples: Sequence[Sample], arm: str, control: str, design: ComparisonDesign, whole_rounds: int
) -> StopDecision:
    """Replays every look in order, so that runs which end later cannot change a decision."""
    for rounds in range(design.looks.start, whole_rounds + 1):
        strata = strata_of([sample.up_to(rounds) for sample in samples], arm, control)
        z = rank_test(strata).z if strata else 0
        if z >= design.critical_z(rounds, design.tests):
            return StopDecision(rounds, "winner")
        if rounds == design.repeats:
            return StopDecision(rounds, "max_repeats")
        if z < design.futile_z(rounds):
            return StopDecision(rounds, "futility")
    return StopDecision(whole_rounds)


def contrast_at(
    decision: StopDecision,
    samples: Sequence[Sample],
    arm: str,
    control: str,
    design: ComparisonDesign,
) -> Contrast:
    """Its corrected p and its effect's interval allow for every look. Its difference does not."""
    rounds = decision.rounds
    samples = [sample.up_to(rounds) for sample in samples]
    contrast = compare_two(samples, arm, control, "ranks")
    contrast = replace(contrast, finding="cannot_tell", repeats=rounds, stopped=decision.stopped)
    if contrast.p is None:
        return contrast
    test = rank_test(strata_of(samples, arm, control))
    contrast = replace(contrast, effect=test.interval(design.critical_z(rounds, tests=1)))
    p = design.corrected_p(test.z, rounds, design.tests)
    return with_finding(contrast, test.chance - 0.5, p)
