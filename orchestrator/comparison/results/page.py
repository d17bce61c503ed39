"""A comparison's report.html."""

from dataclasses import replace
from pathlib import Path

from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan import preview
from orchestrator.comparison.results import tables
from orchestrator.comparison.results.aggregate import Results, TaskResult, curves
from orchestrator.comparison.results.caveats import caveats
from orchestrator.comparison.results.numbers import result_of
from orchestrator.comparison.results.period.charts import age_charts, band_at, sweep_charts
from orchestrator.comparison.results.period.sweep import sweep_result
from orchestrator.comparison.results.verdict import verdicts
from orchestrator.comparison.stats.intervals import Estimate
from orchestrator.report.charts import first_view
from orchestrator.report.charts.figure import Axis, Band, Chart, ChartPoint, Series
from orchestrator.report.pages.base import render

_TEMPLATE = Path(__file__).parent / "templates" / "comparison.html"
_AXIS_CHARACTERS = 64  # that fit side by side under a chart
_AXES = {
    "cost": Axis("cost", "money", zero=True),
    "seconds": Axis("working time", "seconds", zero=True),
    "steps": Axis("steps", zero=True, whole=True),
    "attempts": Axis("attempts", zero=True, whole=True),
    "tokens": Axis("total tokens", zero=True, whole=True),
    "output_tokens": Axis("output tokens", zero=True, whole=True),
}


def render_page(results: Results, folder: ComparisonFolder) -> bytes:
    plan = results.plan
    sections = [
        {
            "task": task,
            "goal": planned_task.task().goal,
            "terms": preview.terms(plan, planned_task),
            "differences": preview.how_arms_differ(plan, planned_task),
            "tables": tables.of_task(results, task),
            "charts": _charts(results, task),
            "age_charts": list(age_charts(results, task)),
        }
        for planned_task, task in zip(plan.tasks, results.tasks, strict=True)
    ]
    return render(
        _TEMPLATE,
        has_charts=True,
        results=results,
        plan=plan,
        verdicts=verdicts(results),
        sweep=sweep_result(results),
        caveats=caveats(results),
        overall=tables.against_control(results),
        sections=sections,
        result_of=result_of,
        reported={s.run for s in results.all_runs if folder.run(s).report.exists()},
    )


def _charts(results: Results, task: TaskResult) -> list[Chart]:
    if not results.counted(task.name):
        return []
    height = Axis(tables.MEANINGS[task.measure])
    progress = [
        _progress(_AXES[axis], height, by_arm)
        for axis, by_arm in curves(results, task.name).items()
    ]
    return [*sweep_charts(results, task), _every_run(results, task, height), *progress]


def _progress(across: Axis, height: Axis, by_arm: dict[str, list[tuple[float, Estimate]]]) -> Chart:
    series = [
        Series(arm, [ChartPoint(x, mean.value) for x, mean in curve], "step", _band(curve))
        for arm, curve in by_arm.items()
    ]
    height = replace(height, first_view=first_view.of_curves(series))
    return Chart(f"By {across.label}", across, height, series)


def _every_run(results: Results, task: TaskResult, height: Axis) -> Chart:
    """Each arm's runs side by side, so that ties stay visible, and then its mean."""
    names = [arm.arm for arm in task.arms]
    names_fit = len(names) * max(map(len, names)) <= _AXIS_CHARACTERS
    series = []
    for position, arm in enumerate(task.arms):
        runs = results.counted(task.name, arm.arm).items()
        dots = [
            ChartPoint(
                position - 0.3 + 0.4 * n / len(runs),
                run.value,
                f"{planned_run.run}: {result_of(run)}",
            )
            for n, (planned_run, run) in enumerate(runs)
        ]
        series.append(
            Series(
                "" if names_fit else f"{position + 1}: {arm.arm}", dots, "points", colour=position
            )
        )
        if arm.mean:
            mean = ChartPoint(position + 0.25, arm.mean.value, f"the mean of {arm.arm}")
            bar = _band([(mean.x, arm.mean)])
            series.append(Series("mean, with its 95% interval", [mean], "points", bar, "muted"))
    arm_axis = Axis(ticks={n: name if names_fit else str(n + 1) for n, name in enumerate(names)})
    return Chart("Every run", arm_axis, height, series)


def _band(curve: list[tuple[float, Estimate]]) -> list[Band]:
    return [band_at(x, mean) for x, mean in curve]
