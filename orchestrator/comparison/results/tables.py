"""The results as tables of text, which the terminal and the page both show."""

from dataclasses import dataclass

from orchestrator.comparison.results.aggregate import SHARES, Results, TaskResult
from orchestrator.comparison.results.numbers import (
    chance_parts,
    or_unknown,
    p_value,
    result_of,
    with_interval,
)
from orchestrator.comparison.stats.contrasts import Contrast, Measure
from orchestrator.support.text import plural
from orchestrator.support.units import format_score, rough_count, rough_duration, rough_money

MEANINGS: dict[Measure, str] = {
    "minimize": "best score, lower is better",
    "maximize": "best score, higher is better",
    "success": "share of runs that were done",
}


@dataclass(frozen=True)
class ResultTable:
    """A titled table whose cells are already text."""

    title: str
    header: list[str]
    rows: list[list[str]]


def against_control(results: Results, task: TaskResult | None = None) -> ResultTable:
    """On one task, or over all of them."""
    measure = (task or results.tasks[0]).measure

    plan = results.plan
    contrasts = task.contrasts if task else results.contrasts
    is_normalised = any(contrast.normalised and not contrast.difference for contrast in contrasts)

    def row(contrast: Contrast) -> list[str]:
        gap = with_interval(contrast.difference, measure, signed=True)
        return [
            contrast.arm,
            with_interval(contrast.normalised, "maximize", signed=True) if is_normalised else gap,
            or_unknown(contrast.p, p_value),
            or_unknown(contrast.p_holm, p_value),
            _chance_to_win(contrast),
            "rehearsal" if plan.rehearsal else contrast.finding.replace("_", " "),
            *([str(contrast.repeats)] if plan.stops_early else []),
        ]

    header = ["arm", "normalised lead (95%)" if is_normalised else "difference (95%)", "p"]
    header += ["p (corrected)" if plan.stops_early else "p (Holm)"]
    header += ["one run wins (95%)" if plan.method == "ranks" else "one run wins", "finding"]
    return ResultTable(
        f"Against {plan.control}" + ("" if task else ", over all tasks"),
        [*header, "repeats"] if plan.stops_early else header,
        [row(contrast) for contrast in contrasts],
    )


def _chance_to_win(contrast: Contrast) -> str:
    if contrast.effect is None:
        return or_unknown(contrast.chance_to_win, "{:.0%}".format)
    chance, interval = chance_parts(contrast.effect)
    return f"{chance} ({interval})" if interval else chance


def scores(results: Results, task: TaskResult) -> ResultTable:
    rows = [
        [
            arm.arm,
            str(arm.runs),
            with_interval(arm.mean, task.measure),
            or_unknown(arm.median, format_score),
            or_unknown(arm.duds, str),
            ", ".join(map(result_of, results.counted(task.name, arm.arm).values())),
        ]
        for arm in task.arms
    ]
    header = ["arm", "runs", "mean (95%)", "median", "duds (no gain)", "each"]
    return ResultTable(MEANINGS[task.measure].capitalize(), header, rows)


def by_budget(task: TaskResult) -> ResultTable:
    rows = [
        [arm.arm, *(with_interval(point.mean, task.measure) for point in arm.checkpoints)]
        for arm in task.arms
    ]
    header = ["arm", *(f"{share:.0%}" for share in SHARES)]
    return ResultTable("By share of the budget (not confirmed before 100%)", header, rows)


def spending(task: TaskResult) -> ResultTable:
    rows = [
        [
            arm.arm,
            or_unknown(arm.cost, rough_money),
            or_unknown(arm.tokens, rough_count),
            or_unknown(arm.output_tokens, rough_count),
            or_unknown(arm.seconds, rough_duration),
            or_unknown(arm.steps, "{:,.0f}".format),
            or_unknown(arm.attempts, "{:,.1f}".format),
            or_unknown(arm.resets, "{:.1f}".format),
            or_unknown(arm.compactions, "{:.1f}".format),
            ", ".join(f"{count} {reason}" for reason, count in arm.endings.items()),
        ]
        for arm in task.arms
    ]
    header = ["arm", "cost", "tokens", "output", "time", "steps", "attempts"]
    header += ["resets", "compactions", "ended by"]
    return ResultTable("An average run", header, rows)


def by_steps(results: Results, task: TaskResult) -> ResultTable | None:
    found = next((each for each in results.equal_steps.tasks if each.task == task.name), None)
    if found is None:
        return None
    against = {contrast.arm: contrast for contrast in found.contrasts}
    rows = [
        [
            arm.arm,
            with_interval(arm.mean, task.measure),
            with_interval(found.means[arm.arm], task.measure),
            against[arm.arm].finding.replace("_", " ") if arm.arm in against else "",
        ]
        for arm in task.arms
    ]
    title = f"At equal steps: the first {plural(found.steps, 'step')} of every run"
    title += ", by the agent's own checks" if found.own_checks_only else ""
    header = ["arm", "at equal budget", "at equal steps", f"against {results.plan.control}"]
    return ResultTable(title, header, rows)


def endings(task: TaskResult) -> ResultTable:
    def span(low: int, high: int | None) -> str:
        if high is None:
            return f"{rough_count(low)} or more" if low else "any"
        return f"{rough_count(low)} to {rough_count(high)}"

    rows = [
        [
            arm.arm,
            span(x.context_from, x.context_below),
            str(x.instances),
            f"{x.rot_rate:.0%}",
            f"{x.unfinished:.0%}",
        ]
        for arm in task.arms
        for x in arm.rot
    ]
    header = ["arm", "context", "instances", "rot rate", "unfinished"]
    return ResultTable("How instances ended (model-labelled)", header, rows)


def of_task(results: Results, task: TaskResult) -> list[ResultTable]:
    usual = [scores(results, task), against_control(results, task), by_budget(task), spending(task)]
    usual += filter(None, [by_steps(results, task)])
    return [*usual, endings(task)] if any(arm.rot for arm in task.arms) else usual
