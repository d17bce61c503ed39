"""The sentences that follow an arm's verdict, where more steps or luck could explain a lead."""

from statistics import fmean

from orchestrator.comparison.results.aggregate import Results
from orchestrator.comparison.stats.contrasts import Contrast

_MANY_MORE = 1.15  # times as many steps


def explanations(results: Results) -> dict[str, list[str]]:
    """By arm, for every arm but the control."""
    found: dict[str, list[str]] = {contrast.arm: [] for contrast in results.contrasts}
    if not results.plan.equal_terms:
        return found
    at_equal_steps = {contrast.arm: contrast for contrast in results.equal_steps.contrasts}
    for contrast in results.contrasts:
        if steps := _of_steps(results, contrast, at_equal_steps.get(contrast.arm)):
            found[contrast.arm].append(steps)
        if contrast.finding != "cannot_tell" and _has_unconfirmed_noise(results):
            found[contrast.arm].append(
                "The lead may be luck: the scorer gave the same files different scores, which "
                "favours an agent that scores more often. To rule that out, compare again with "
                "--set score.confirm=3."
            )
    return found


def _of_steps(results: Results, contrast: Contrast, at_equal_steps: Contrast | None) -> str | None:
    control = results.plan.control
    steps = {arm: _mean_steps(results, arm) for arm in (contrast.arm, control)}
    fewer, more = sorted(steps, key=steps.__getitem__)
    if not steps[fewer] or steps[more] < steps[fewer] * _MANY_MORE:
        return None
    fact = f"{more} took more steps than {fewer} ({steps[more]:,.0f} a run to {steps[fewer]:,.0f})"
    leader = _leader(contrast, control)
    if leader == fewer:
        return f"{fact}, so the lead of {fewer} comes from better steps, not from more of them."
    if at_equal_steps is None:
        return leader and (
            f"{fact}, which may explain its lead. They cannot be compared after the same number of "
            "steps, since no agent had measured a gain by the end of the shortest run."
        )
    early_leader = _leader(at_equal_steps, control)
    if leader is None:
        return early_leader and f"{fact}. After the same number of steps, {early_leader} is ahead."
    if early_leader == leader:
        return f"{fact}, but that does not explain its lead: it is also ahead at equal steps."
    if early_leader:
        return f"{fact}, which explains its lead: after the same number of steps, {fewer} is ahead."
    return (
        f"{fact}, which may explain its lead: after the same number of steps, we cannot tell them "
        "apart. Its steps were cheaper or quicker, and nothing shows that they were better."
    )


def _leader(contrast: Contrast, control: str) -> str | None:
    return {"better": contrast.arm, "worse": control}.get(contrast.finding)


def _mean_steps(results: Results, arm: str) -> float:
    runs = [run for task in results.tasks for run in results.counted(task.name, arm).values()]
    return fmean(run.steps or 0 for run in runs) if runs else 0


def _has_unconfirmed_noise(results: Results) -> bool:
    for planned_task in results.plan.tasks:
        score = planned_task.task().score
        if score is None or score.confirm or not score.visible:
            continue
        # The runs of one start all began by scoring the same files.
        baselines = (
            {value for values in sample.arms.values() for value in values} - {None}
            for sample in results.samples(planned_task.name, lambda run: run.baseline)
        )
        runs = results.counted(planned_task.name).values()
        if any(run.is_noisy for run in runs) or any(len(found) > 1 for found in baselines):
            return True
    return False
