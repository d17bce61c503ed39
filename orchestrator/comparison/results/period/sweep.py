"""Which value of a sweep did best, and which cannot be told from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from orchestrator.comparison.results.aggregate import Results
from orchestrator.comparison.results.fairness.explanations import explanations
from orchestrator.comparison.stats.contrasts import Sample
from orchestrator.comparison.stats.sequential import StopDecision, contrast_at


@dataclass(frozen=True)
class SweepResult:
    """Over all tasks. An arm with no counted run is in none of the lists."""

    values: dict[str, dict[str, str]]  # by arm, of each swept key
    best: str
    cannot_tell: list[str]
    worse: list[str]
    verdict: str


def sweep_result(results: Results) -> SweepResult | None:
    """None without a sweep, and until two of its arms can be compared."""
    plan = results.plan
    if plan.rehearsal or not plan.sweep:
        return None
    samples = [
        sample
        for task in results.tasks
        for sample in results.samples(task.name, lambda run: run.value)
    ]
    wins = {arm: _wins(samples, arm, [*plan.sweep]) for arm in plan.sweep}
    shares = {arm: fmean(each) for arm, each in wins.items() if each}
    if not shares:
        return None
    best = max(shares, key=shares.__getitem__)
    others = [arm for arm in shares if arm != best]
    worse = [arm for arm in others if _is_clearly_worse(results, samples, arm, best)]
    alike = [arm for arm in others if arm not in worse]
    if min(shares.values()) == shares[best]:
        sentences = ["No arm of the sweep did better than another."]
    else:
        sentences = [f"The best of the sweep was {best}."]
        sentences += [f"We cannot tell {_listed(alike, 'or')} from it."] if alike else []
        sentences += [f"It did clearly better than {_listed(worse, 'and')}."] if worse else []
    sentences.append(_against_control(results, best))
    sentences += explanations(results).get(best, [])
    verdict = ("" if results.is_complete else "So far: ") + " ".join(sentences)
    return SweepResult(plan.sweep, best, alike, worse, verdict)


def _wins(samples: Sequence[Sample], arm: str, swept: list[str]) -> list[float]:
    """For each pair of a run of this arm and one of another that began alike: 1, 0.5 or 0."""
    strata = (sample.stratum(arm, other) for sample in samples for other in swept if other != arm)
    return [
        (ours > theirs) + (ours == theirs) / 2
        for stratum in strata
        for ours in stratum.arm
        for theirs in stratum.control
    ]


def _is_clearly_worse(results: Results, samples: Sequence[Sample], arm: str, best: str) -> bool:
    """The best was picked by these same runs, so the test allows for every pair of values."""
    plan = results.plan
    design = replace(plan.design, tests=math.comb(len(plan.sweep), 2))
    decisions = results.rounds.decisions
    judged_on = (decisions[name].rounds for name in (arm, best) if name in decisions)
    decision = StopDecision(min(judged_on, default=plan.repeats))
    return contrast_at(decision, samples, arm, best, design).finding == "worse"


def _against_control(results: Results, best: str) -> str:
    control = results.plan.control
    if best == control:
        return f"{best} is the control."
    finding = next(contrast.finding for contrast in results.contrasts if contrast.arm == best)
    if finding == "cannot_tell":
        return f"We cannot tell {best} from the control, {control}."
    return f"{best} did {finding} than the control, {control}."


def _listed(names: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
