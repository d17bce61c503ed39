"""The charts of a sweep's results, and of how instances age."""

from collections.abc import Iterator

from orchestrator.comparison.results.aggregate import Results, TaskResult
from orchestrator.comparison.results.period.ages import AgeUnit, by_age
from orchestrator.comparison.results.tables import MEANINGS
from orchestrator.comparison.stats.intervals import Estimate
from orchestrator.report.charts.figure import Axis, Band, Chart, ChartPoint, Series

_SPREAD = 0.3  # of the space between two values, over which a grid's lines are set apart
_AGE_AXES: dict[AgeUnit, Axis] = {
    "seconds": Axis("age of the instance, in working time", "seconds", zero=True),
    "steps": Axis("age of the instance, in steps", zero=True, whole=True),
}
_BY_AGE = {
    "gains_per_100_steps": ("Gains", "new bests in 100 steps"),
    "thinking": ("Thinking", "mean tokens in a step"),
    "edited_lines": ("Edit size", "median lines in a step that edits"),
}


def band_at(x: float, mean: Estimate) -> Band:
    if mean.low is None or mean.high is None:
        return Band(x, mean.value, mean.value)
    return Band(x, mean.low, mean.high)


def sweep_charts(results: Results, task: TaskResult) -> list[Chart]:
    """One for each swept key, with a line for each setting of the others."""
    keys = next(iter(results.plan.sweep.values()), {})
    return [_against_value(results, task, key) for key in keys]


def _against_value(results: Results, task: TaskResult, key: str) -> Chart:
    plan = results.plan
    means = {arm.arm: arm.mean for arm in task.arms}
    values = list(dict.fromkeys(settings[key] for settings in plan.sweep.values()))
    lines: dict[str, list[str]] = {}
    for arm, settings in plan.sweep.items():
        others = ", ".join(value for name, value in settings.items() if name != key)
        lines.setdefault(others or "mean, with its 95% interval", []).append(arm)

    series = []
    if control := means[plan.control]:
        ends = (-0.5, len(values) - 0.5)
        level = [ChartPoint(x, control.value) for x in ends]
        band = [band_at(x, control) for x in ends]
        series.append(Series(f"{plan.control}, the control", level, "dashed", band, "muted"))
    for colour, (name, arms) in enumerate(lines.items()):
        shift = _SPREAD * ((colour + 0.5) / len(lines) - 0.5)
        points = []
        for arm in arms:
            if mean := means[arm]:
                point = ChartPoint(values.index(plan.sweep[arm][key]) + shift, mean.value, arm)
                points.append(point)
                series.append(Series("", [point], "points", [band_at(point.x, mean)], colour))
        series.append(Series(name, points, "line", colour=colour))
    x_axis = Axis(key, ticks=dict(enumerate(values)))
    return Chart(f"By {key}", x_axis, Axis(MEANINGS[task.measure]), series)


def age_charts(results: Results, task: TaskResult) -> Iterator[Chart]:
    """Over all counted runs. First instances are drawn apart, since they get the easy gains."""
    steps = [step for run in results.counted(task.name).values() for step in run.aged_steps]
    unit = _age_unit(results, task)
    groups = {
        "a run's first instance": by_age([s for s in steps if s.is_in_first_instance], unit),
        "later instances": by_age([s for s in steps if not s.is_in_first_instance], unit),
    }
    for measure, (title, label) in _BY_AGE.items():
        series = []
        for colour, (name, bins) in enumerate(groups.items()):
            points = [ChartPoint(each.age, getattr(each, measure)) for each in bins]
            if known := [point for point in points if point.y is not None]:
                series.append(Series(name, known, colour=colour))
        if any(point.y for each in series for point in each.points):
            yield Chart(f"{title} by age", _AGE_AXES[unit], Axis(label, zero=True), series)


def _age_unit(results: Results, task: TaskResult) -> AgeUnit:
    """The unit in which the arms reset, so that a period can be read off the chart."""
    planned_task = results.plan.task_named(task.name)
    resets = (planned_task.task(arm).reset for arm in planned_task.arms)
    return "seconds" if any(reset.enabled and reset.every for reset in resets) else "steps"
