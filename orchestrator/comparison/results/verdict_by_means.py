"""The verdict of a comparison that the first release began."""

from orchestrator.comparison.results import numbers
from orchestrator.comparison.results.aggregate import Results
from orchestrator.comparison.stats.contrasts import Contrast
from orchestrator.comparison.stats.permutation import fewest_repeats
from orchestrator.support.text import plural
from orchestrator.task.sections.compare import MOST_REPEATS


def verdict_by_means(results: Results, contrast: Contrast, p: float) -> str:
    arm = contrast.arm
    control = results.plan.control
    plan = results.plan
    evidence = _gap(results, contrast) + numbers.p_in_words(p)
    evidence += " after Holm's correction" if len(plan.challengers) > 1 else ""
    if contrast.finding != "cannot_tell":
        return (
            f"{arm} did {contrast.finding} than {control} ({evidence}). One run of {arm} beats "
            f"one of {control} {contrast.chance_to_win:.0%} of the time, counting a tie as half."
        )
    opening = f"We cannot tell {arm} from {control}"
    fewest = fewest_repeats(plan.strata, len(plan.challengers))
    if contrast.all_tied:
        advice = "Try a task or a budget on which runs differ"
        if plan.repeats < fewest:
            advice += f", with {fewest} repeats or more"
        alike = " that began alike" if plan.strata > 1 else ""
        return f"{opening}: all their runs{alike} had the same result. {advice}."
    needed = contrast.repeats_needed
    if needed is None:
        return f"{opening} ({evidence}). They came out level."
    if needed <= fewest:  # the test's own floor, and no estimate from the runs
        return f"{opening} ({evidence}). A finding takes at least {plural(fewest, 'repeat')}."
    about = f"over {MOST_REPEATS:,}" if needed >= MOST_REPEATS else f"about {needed}"
    return f"{opening} ({evidence}). If the gap seen is real, {about} repeats should show it."


def _gap(results: Results, contrast: Contrast) -> str:
    if contrast.difference is None:
        return "by ranks; "
    measure = results.tasks[0].measure
    value, interval = numbers.parts(contrast.difference, measure, signed=True)
    what = "success rate" if measure == "success" else "mean best"
    way = ", where lower is better" if measure == "minimize" else ""
    return f"difference in {what} {value}{way}; " + (
        f"95% interval {interval}; " if interval else ""
    )
