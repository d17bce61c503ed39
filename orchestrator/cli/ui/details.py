"""What `status` shows beyond the summary: the present action, the limits, and the instances."""

from collections.abc import Iterator, Mapping

from orchestrator.cli.ui.console import table
from orchestrator.journal import live_output
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.points import points_of
from orchestrator.journal.state.lane import InstanceState, LaneState
from orchestrator.journal.state.run import RunState
from orchestrator.report.data.activity import Activity, rough_amount, unrecorded_seconds
from orchestrator.supervisor.limits.usage import lane_usage, reset_usage
from orchestrator.support.text import one_line
from orchestrator.support.units import format_score, rough_duration, rough_money

_LAST_LINES = 3
_UNITS = {"time": "", "cost": "", "context": " tokens of context"}


def now_rows(folder: RunFolder, activity: Activity) -> Iterator[tuple[str, str]]:
    """The action, and the last lines that a running command has printed."""
    yield "now", activity.timer + activity.action
    for output in live_output.read(folder):
        for line in output.text.splitlines()[-_LAST_LINES:]:
            yield "", f"| {one_line(line)}"


def usage_rows(state: RunState, is_running: bool) -> Iterator[tuple[str, str]]:
    """How much of each limit is used. They count up, as the bars of `watch` and `serve` do."""
    unrecorded = unrecorded_seconds(state) if is_running else 0
    spent = state.spent
    used = vars(spent) | {
        "time": spent.seconds + unrecorded,
        "cost": spent.cost or 0,
        "instances": len(state.instances),
    }
    parts = [_of(unit, used[unit], limit) for unit, limit in state.task.budget if limit]
    yield "budget used", ", ".join(parts)
    if is_running and (window := state.window):
        # `state.budget` is what earlier nights used plus tonight's limit, if that is the lower.
        parts = [
            _of(unit, used[unit] - (cap - window.budget[unit]), window.budget[unit])
            for unit, cap in state.budget
            if cap != getattr(state.task.budget, unit)
        ]
        parts += [f"until {window.until:%H:%M %Z}"] if window.until else []
        if parts:
            yield "used tonight", ", ".join(parts)
    for lane in state.lanes.values():
        instance = lane.instance
        if not instance or instance.ended_by or lane.closed:
            continue
        if parts := _reset_limits(state, lane, unrecorded):
            yield f"instance {instance.number} used", f"{', '.join(parts)} (then a reset)"
        if shares := lane_usage(state, lane.number, unrecorded):
            parts = [_of(x.unit, x.used, x.limit) for x in shares]
            yield f"lane {lane.number} used", ", ".join(parts)


def _reset_limits(state: RunState, lane: LaneState, unrecorded: float) -> list[str]:
    usages = reset_usage(state, lane.instance, unrecorded)
    parts = [_of(x.unit, x.used, x.limit) for x in usages if x.unit != "context"]
    if limits := [x.limit for x in usages if x.unit == "context"]:
        # A skimmed journal has no threads, but it has the length of the conversation.
        used = lane.length if lane.instance and lane.instance.spent.steps else 0
        parts.append(_of("context", used, min(limits)))
    return parts


def _of(unit: str, used: float, limit: float) -> str:
    amounts = f"{rough_amount(unit, max(used, 0))} of {rough_amount(unit, limit)}"
    return amounts + _UNITS.get(unit, f" {unit}")


def instance_table(state: RunState) -> str:
    """Its last column has the names that `shell --at` and `run --from` take."""
    kept = {point.name for point in points_of(state) if point.is_kept}
    numbers = {attempt.seq: number for number, attempt in enumerate(state.attempts)}
    header = (
        "instance",
        "lane",
        "ended by",
        "note by",
        "steps",
        "time",
        "cost",
        "best",
        "points kept",
    )
    rows = [header, *(_instance_row(state, each, numbers, kept) for each in state.instances)]
    hidden = {"lane": not state.rounds, "best": state.task.score is None}
    columns = [n for n, name in enumerate(header) if not hidden.get(name)]
    return table([[row[n] for n in columns] for row in rows])


def _instance_row(
    state: RunState, instance: InstanceState, numbers: Mapping[int, int], kept: set[str]
) -> tuple[str, ...]:
    score = state.task.score
    best = None
    # Scores from the two sides of a change that can alter them are never compared.
    current = [attempt for attempt in instance.attempts if attempt.seq > state.scores_since]
    outdated = "" if current else ", before the settings changed"
    for attempt in current or instance.attempts:
        value = attempt.value
        if score and value is not None and (best is None or score.beats(value, best[0])):
            best = value, f"attempt:{numbers[attempt.seq]}"
    points = [f"instance:{instance.number}", *([best[1]] if best else [])]
    return (
        str(instance.number),
        str(instance.lane),
        instance.ended_by or "-",
        instance.note.origin if instance.note else "-",
        f"{instance.spent.steps:,}",
        rough_duration(instance.spent.seconds),
        rough_money(instance.spent.cost),
        f"{format_score(best[0])} at {best[1]}{outdated}" if best else "-",
        ", ".join(point for point in points if point in kept) or "-",
    )
