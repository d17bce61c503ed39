"""The charts of a run's report."""

from collections.abc import Callable

from orchestrator.journal.describe import describe_event
from orchestrator.journal.state.lane import Spent
from orchestrator.messages import Usage
from orchestrator.report.charts import first_view
from orchestrator.report.charts.figure import (
    COLOURS,
    Axis,
    Chart,
    ChartPoint,
    Choice,
    Mark,
    Range,
    Series,
)
from orchestrator.report.data.history import History, ShownAttempt
from orchestrator.support.text import one_line
from orchestrator.task.sections.checks import Score

Measure = Callable[[Spent], float]

_TIME = Axis("working time", "seconds", zero=True)
_COST = Axis("cost", "money", zero=True)
_TOKENS = Axis("tokens", zero=True, whole=True)
_STEPS = Axis("step", whole=True)
_MOST_GAPS = 100  # more cannot be seen
_RESETS = "reset, with the new instance's number"
_ROUNDS = "fork, with its round's number"


def score_charts(history: History) -> list[Chart]:
    charts = []
    if (score := history.state.task.score) and history.attempts:
        charts.append(_scores(history, score, "time", _TIME, _seconds))
        if history.state.spent.cost:
            charts.append(_scores(history, score, "cost", _COST, lambda spent: spent.cost or 0))
        else:
            charts.append(_scores(history, score, "tokens", _TOKENS, lambda spent: spent.tokens))
        if choices := _metric_choices(history):
            attempts = Series("", _attempts(history, _seconds), "points", colour=6)
            marks = _marks(history, _seconds)
            charts.append(Chart("Metric", _TIME, Axis(), [attempts], marks, choices=choices))
    return charts


def step_charts(history: History) -> list[Chart]:
    return [_context(history), _thinking(history)] if history.steps else []


def _seconds(spent: Spent) -> float:
    return spent.seconds


def _attempts(history: History, measure: Measure) -> list[ChartPoint]:
    def point(attempt: ShownAttempt) -> ChartPoint:
        scored = attempt.scored
        lane = f" in lane {scored.lane}" if history.forks.rounds else ""
        error = f" ({scored.error})" if scored.error else ""
        label = one_line(f"attempt:{attempt.number}{lane} · {attempt.description}{error}", 160)
        return ChartPoint(measure(attempt.spent), scored.value, label, f"attempt-{attempt.number}")

    return [point(attempt) for attempt in history.attempts]


def _metric_choices(history: History) -> list[Choice]:
    """A metric with only one or two values makes a dull chart, so those come last in the menu."""
    choices = []
    for column in history.metrics.columns:
        if numbers := [number for number in column.numbers if number is not None]:
            is_whole = all(number.is_integer() for number in numbers)
            view = first_view.of_metric(numbers)
            axis = Axis(column.unit, log=True, whole=is_whole, first_view=view)
            choices.append(Choice(column.name, axis, column.numbers))
    return sorted(choices, key=lambda choice: len(set(choice.heights) - {None}) <= 2)


def _scores(history: History, score: Score, name: str, axis: Axis, measure: Measure) -> Chart:
    points = _attempts(history, measure)
    new_bests = [points[attempt.number] for attempt in history.attempts if attempt.is_new_best]
    now = measure(history.state.spent)
    best = [*new_bests, *(ChartPoint(now, last.y) for last in new_bests[-1:])]
    target = (
        [] if score.target is None else [ChartPoint(0, score.target), ChartPoint(now, score.target)]
    )
    series = [
        Series("attempt", [p for p in points if p.y is not None], "points", colour="muted"),
        Series("failed", [p for p in points if p.y is None], "points", colour="bad"),
        Series("target", target, "dashed", colour=2),
        Series("best so far", best, "step", colour=0),
        Series("", new_bests, "points", colour=0),
    ]
    better = "lower" if score.direction == "minimize" else "higher"
    marks_name = _ROUNDS if history.forks.rounds else _RESETS
    is_first = axis is _TIME
    view = _first_view(history, points, now)
    return Chart(
        f"Score against {name}",
        axis,
        Axis(f"{better} is better", log=True, first_view=view),
        [one for one in series if one.points],
        _marks(history, measure),
        marks_name if is_first else "",
        is_wide=is_first,
    )


def _first_view(history: History, points: list[ChartPoint], now: float) -> Range | None:
    """It is chosen for the scores since the last change to the task that could alter them."""
    state = history.state
    rows = [row for row in history.attempts if row.scored.seq > state.scores_since]
    bests = [points[r.number] for r in rows if r.is_new_best or r.scored is state.baseline]
    values = [row.scored.value for row in rows if row.scored.value is not None]
    view = first_view.of_scores(values, [best for best in bests if best.y is not None], now)
    return view or first_view.around(values, [p.y for p in points if p.y is not None])


def _marks(history: History, measure: Measure) -> list[Mark]:
    """Where there are rounds, the resets inside their lanes would only hide them."""
    marks = [
        Mark(measure(one.began), str(one.forked.round), f"Round {one.forked.round} begins")
        for one in history.forks.rounds
    ] or [
        Mark(measure(reset.spent), str(reset.instance), f"Instance {reset.instance} starts")
        for reset in history.resets
    ]
    for change in history.task_changes:
        title = one_line(f"The task was changed: {', '.join(change.event.changes)}", 200)
        marks.append(Mark(measure(change.spent), "", title, "task changed", "task-changes"))
    for moment in history.compactions:
        title = f"Compaction ({moment.event.why})"
        anchor = f"entry-{moment.event.seq}"
        marks.append(Mark(measure(moment.spent), "", title, "compaction", anchor))
    for signal in (signal for signals in history.signals.values() for signal in signals):
        title = one_line(describe_event(signal.event, history.state) or "", 200)
        marks.append(Mark(measure(signal.spent), "", title, "signal", f"entry-{signal.event.seq}"))
    return marks


def _by_step(history: History, title: str, label: str, series: list[Series]) -> Chart:
    marks = _marks(history, lambda spent: spent.steps + 0.5)
    return Chart(title, _STEPS, Axis(label, zero=True, whole=True), series, marks)


def _context(history: History) -> Chart:
    """A line for each instance, so that a wipe is a gap and not a slope."""
    state = history.state
    delegated = list[ChartPoint]()
    lines: dict[tuple[int, int | None], list[ChartPoint]] = {}
    for step in history.steps:
        key = step.lane, step.instance if len(state.instances) <= _MOST_GAPS else None
        line = delegated if step.is_delegated else lines.setdefault(key, [])
        line.append(ChartPoint(step.number, step.usage.context))
    is_named = 1 < len(state.lanes) <= COLOURS  # beyond that, colours come round again
    series = [
        Series(f"lane {lane}" if is_named else "", points, colour=lane - 1)
        for (lane, _), points in lines.items()
    ]
    series += [Series("sub-agent", delegated, "points", colour="muted")] if delegated else []
    return _by_step(history, "Context", "tokens in each request", series)


def _thinking(history: History) -> Chart:
    def counted(count: Callable[[Usage], int | None]) -> list[ChartPoint]:
        points = (ChartPoint(step.number, count(step.usage)) for step in history.steps)
        return [point for point in points if point.y is not None]

    if thinking := counted(lambda usage: usage.thinking):
        return _by_step(
            history, "Thinking", "tokens in each reply", [Series("", thinking, colour=4)]
        )
    output = Series("", counted(lambda usage: usage.output), colour=4)
    return _by_step(history, "Output", "tokens in each reply; thinking was not reported", [output])
