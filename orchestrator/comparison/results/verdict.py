"""The answer in plain sentences."""

from collections.abc import Iterator

from orchestrator.comparison.plan.model import ComparisonPlan
from orchestrator.comparison.results import numbers
from orchestrator.comparison.results.aggregate import Results
from orchestrator.comparison.results.fairness.explanations import explanations
from orchestrator.comparison.results.verdict_by_means import verdict_by_means
from orchestrator.comparison.stats.contrasts import Contrast, StopReason
from orchestrator.comparison.stats.forecast import detectable, fewest_repeats
from orchestrator.support.text import plural

REHEARSAL = (
    "This was a rehearsal: a scripted stand-in took the model's place, so it says nothing about "
    "any arm."
)


def verdicts(results: Results) -> list[str]:
    """One for each arm but the control, the primary comparison first."""
    if results.plan.rehearsal:
        return [REHEARSAL]
    more = explanations(results)
    return [
        ("" if results.is_complete or c.stopped else "So far: ")
        + " ".join([_verdict(results, c), *more[c.arm]])
        for c in results.contrasts
    ]


def why_it_stopped(reason: StopReason, rounds: int, plan: ComparisonPlan) -> str:
    if rounds == plan.repeats:
        return f"The runs reached the limit of {plural(rounds, 'repeat')}."
    why = "the answer was clear" if reason == "winner" else "more were unlikely to show a lead"
    return f"The runs stopped after {rounds} of at most {plan.repeats} repeats, as {why}."


def _verdict(results: Results, contrast: Contrast) -> str:
    plan = results.plan
    arm = contrast.arm
    if contrast.p_holm is None:
        return f"We cannot tell {arm} from {plan.control}: too few runs have ended to compare them."
    if plan.method == "means":
        return verdict_by_means(results, contrast, contrast.p_holm)
    return " ".join(_by_ranks(results, contrast, contrast.p_holm))


def _by_ranks(results: Results, contrast: Contrast, p: float) -> Iterator[str]:
    plan = results.plan
    arm = contrast.arm
    control = plan.control
    is_found = contrast.finding != "cannot_tell"
    if contrast.all_tied:
        alike = " that began alike" if plan.strata > 1 or plan.shared_start else ""
        yield f"We cannot tell {arm} from {control}: all their runs{alike} had the same result."
        yield "Try a task or a budget on which runs differ."
    else:
        overall = " over all tasks" if len(plan.tasks) > 1 else ""
        if is_found:
            yield f"{arm} did {contrast.finding} than {control}{overall}."
        else:
            yield f"We cannot tell {arm} from {control}{overall}."
        yield from _disagreement(results, contrast)
        yield from _effect(results, contrast)
        luck = "would seldom give so clear a result" if is_found else "could give this result"
        yield f"Luck alone {luck} ({numbers.p_in_words(p)}{_allowances(plan)})."
    if contrast.stopped and contrast.repeats:
        yield why_it_stopped(contrast.stopped, contrast.repeats, plan)
    if not is_found:
        yield from _what_it_can_find(plan, contrast)


def _disagreement(results: Results, contrast: Contrast) -> Iterator[str]:
    if contrast.tasks_disagree:
        each = ", ".join(
            f"{own.chance_to_win:.0%} on {task.name}"
            for task in results.tasks
            for own in task.contrasts
            if own.arm == contrast.arm and own.chance_to_win is not None
        )
        yield (
            f"The tasks disagree, so read them one by one: the chance that {contrast.arm} wins is "
            f"{each}."
        )


def _effect(results: Results, contrast: Contrast) -> Iterator[str]:
    """How large the lead is: as a chance to win, and then in the score's own units."""
    if contrast.effect:
        chance, interval = numbers.chance_parts(contrast.effect)
        yield (
            f"One run of {contrast.arm} beats one of {results.plan.control} {chance} of the time, "
            f"counting a tie as half ({_interval(interval)}50% is no difference)."
        )
    if pairs := contrast.pairs:
        yield f"From a shared start it won {pairs.won}, lost {pairs.lost} and tied {pairs.tied}."
    if gap := contrast.difference:
        measure = results.tasks[0].measure
        value, interval = numbers.parts(gap, measure, signed=True)
        what = "success rate" if measure == "success" else "mean best"
        way = ", where lower is better" if measure == "minimize" else ""
        yield f"The difference in {what} is {value}{_aside(interval)}{way}."
    elif lead := contrast.normalised:
        value, interval = numbers.parts(lead, "maximize", signed=True)
        yield (
            f"With each task's worst run as 0 and its best as 1, its mean lead is {value}"
            f"{_aside(interval)}."
        )


def _interval(interval: str | None) -> str:
    return f"95% interval {interval}; " if interval else ""


def _aside(interval: str | None) -> str:
    return f" ({interval})" if interval else ""


def _allowances(plan: ComparisonPlan) -> str:
    arms = len(plan.challengers)
    made = [f"trying {arms} arms"] * (arms > 1) + ["looking after each round"] * plan.stops_early
    return f", allowing for {' and '.join(made)}" if made else ""


def _what_it_can_find(plan: ComparisonPlan, contrast: Contrast) -> Iterator[str]:
    fewest = fewest_repeats(plan.design)
    if plan.repeats < fewest:
        yield f"A finding takes at least {plural(fewest, 'repeat')}."
    elif (lead := detectable(plan.design)) and not (contrast.all_tied or contrast.tasks_disagree):
        yield (
            "This does not show that they are equal: a comparison of this size is likely to find "
            f"a lead only if the better arm's run wins at least {lead.chance_to_win:.0%} of the "
            "time."
        )
