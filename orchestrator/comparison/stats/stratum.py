"""The runs of two arms that began alike, which is what every test takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy import stats

from orchestrator.comparison.stats.intervals import average


@dataclass(frozen=True)
class Stratum:
    """Runs that began alike, so that only their arm tells them apart. Higher is better."""

    arm: Sequence[float]
    control: Sequence[float]
    is_paired: bool = False  # the runs at one place in the two lists had a shared start

    @property
    def lead(self) -> float:
        return average(self.arm) - average(self.control)

    @property
    def both(self) -> list[float]:
        return [*self.arm, *self.control]

    def ranked(self) -> "Stratum":
        """Free of units, and defined for a run with no score, which is given as -inf."""
        return self.with_values((stats.rankdata(self.both) / (len(self.both) + 1)).tolist())

    def with_values(self, both: Sequence[float]) -> "Stratum":
        return Stratum(both[: len(self.arm)], both[len(self.arm) :])


def chance_to_win(strata: Sequence[Stratum]) -> float:
    """That one run of the arm beats one of the control from the same start. A tie counts half."""
    return fmean(
        fmean((a > c) + (a == c) / 2 for a in stratum.arm for c in stratum.control)
        for stratum in strata
    )
