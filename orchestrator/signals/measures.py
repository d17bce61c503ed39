"""One pure function for each free signal. It measures; `read` compares with the threshold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from statistics import median

from orchestrator.signals.steps import Step
from orchestrator.signals.trajectory import Trajectory
from orchestrator.support.text import one_line, plural
from orchestrator.support.units import format_score, rough_count
from orchestrator.task.sections.signals import DEFAULTS, SignalName

LEAST_THINKING = 20  # tokens a step; from less there is nothing to fall
_LEAST_EDIT = 5  # lines
_OUTLIERS = 2  # such as the plan that opens an instance
_IDLE_WINDOW = 10
_REPEATS_PER_SLIP = 3  # a loop is still a loop with one new step after this many old ones


@dataclass(frozen=True)
class Finding:
    """A signal that has passed its threshold, with the steps that show it."""

    name: SignalName
    value: float
    first_step: int
    last_step: int
    evidence: str


def context(trajectory: Trajectory) -> Finding | None:
    step = trajectory.steps[-1]
    if step.context is None:
        return None
    evidence = f"The context has reached {rough_count(step.context)} tokens."
    return Finding("context", step.context, step.number, step.number, evidence)


def trimmed_mean(values: Iterable[int]) -> float:
    """The mean without the largest few. Thinking comes in bursts, so its median is often 0."""
    kept = sorted(values)[:-_OUTLIERS]
    return sum(kept) / len(kept) if kept else 0


def thinking_decay(trajectory: Trajectory) -> Finding | None:
    trend = trajectory.thinking
    if not trend.is_full or (early := trimmed_mean(trend.early)) < LEAST_THINKING:
        return None
    late = trimmed_mean(trend.late)
    basis = ", going by the length of its text" if trajectory.thinking_is_estimated else ""
    evidence = f"Thinking has fallen from about {early:,.0f} tokens a step to {late:,.0f}{basis}."
    fall = round(1 - late / early, 3)
    return Finding("thinking_decay", fall, trend.late_steps[0], trend.late_steps[-1], evidence)


def shrinking_edits(trajectory: Trajectory) -> Finding | None:
    trend = trajectory.edit_sizes
    if not trend.is_full or (early := median(trend.early)) < _LEAST_EDIT:
        return None
    first = trend.late_steps[0]
    last = trend.late_steps[-1]
    late = median(trend.late)
    if trajectory.last_gain >= first or last < trajectory.steps[0].number:
        return None  # the small edits pay, or are long past
    evidence = f"A typical edit has shrunk from {early:g} lines to {late:g}."
    return Finding("shrinking_edits", round(1 - late / early, 3), first, last, evidence)


def repetition(trajectory: Trajectory) -> Finding | None:
    steps = [step for step in trajectory.steps if step.actions and not step.waiting]
    found = filter(None, [_loop(steps), _rereading(steps)])
    return max(found, key=lambda finding: finding.value, default=None)


def _loop(steps: list[Step]) -> Finding | None:
    """The latest stretch with no new edit and hardly anything else that is new."""
    repeated: list[Step] = []  # the latest first
    since_slip = _REPEATS_PER_SLIP
    for step in reversed(steps):
        if step.repeats:
            repeated.append(step)
            since_slip += 1
        elif since_slip < _REPEATS_PER_SLIP or step.edits:
            break
        else:
            since_slip = 0
    if not repeated:
        return None
    labels = [*{a.outcome: a.label for s in repeated for a in s.actions}.values()]
    evidence = (
        f"The same {len(labels)} commands keep giving the same results, such as `{labels[0]}`."
        if labels[1:]
        else f"The same command keeps giving the same result: `{labels[0]}`."
    )
    return Finding("repetition", len(repeated), repeated[-1].number, repeated[0].number, evidence)


def _rereading(steps: list[Step]) -> Finding | None:
    reads: dict[tuple[int, str], list[int]] = defaultdict(list)
    for step in steps:
        for action in step.actions:
            if action.kind == "read":
                reads[action.outcome, action.label].append(step.number)
    if not reads:
        return None
    (_, label), (_, *again) = max(reads.items(), key=lambda entry: len(entry[1]))
    if not again:
        return None
    evidence = f"What has not changed is read again and again: `{label}`."
    return Finding("repetition", len(again), again[0], again[-1], evidence)


def flip_flop(trajectory: Trajectory) -> Finding | None:
    """A change can only be made twice if it was undone. Undoing alone is how experiments end."""
    made: dict[tuple[str, int | None, int | None], int] = {}
    again: dict[str, list[tuple[int, int]]] = defaultdict(list)  # by path: first made, made again
    for step in trajectory.steps:
        for edit in step.edits:
            first = made.setdefault((edit.path, edit.before, edit.after), step.number)
            if edit.after is not None and first < step.number:
                again[edit.path].append((first, step.number))
    if not again:
        return None
    path, times = max(again.items(), key=lambda entry: len(entry[1]))
    evidence = f"`{one_line(path, 60)}` goes back and forth: undone changes are made again."
    return Finding("flip_flop", len(times), min(times)[0], times[-1][1], evidence)


def plateau(trajectory: Trajectory) -> Finding | None:
    streak = trajectory.fruitless
    best = trajectory.best
    if not streak.count:
        return None
    missed = "gave no score" if best is None else f"did not beat {format_score(best)}"
    evidence = f"{plural(streak.count, 'attempt')} in a row {missed}."
    return Finding("plateau", streak.count, streak.first_step, streak.last_step, evidence)


def idling(trajectory: Trajectory) -> Finding | None:
    latest = list(islice(reversed(trajectory.steps), _IDLE_WINDOW))
    idle = [step.number for step in latest if step.idle]
    if not idle:
        return None
    evidence = f"{len(idle)} of {len(latest)} successive replies called no tool."
    return Finding("idling", len(idle), idle[-1], idle[0], evidence)


def unverified(trajectory: Trajectory) -> Finding | None:
    streak = trajectory.unchecked
    if not streak.count:
        return None
    evidence = f"{plural(streak.count, 'step')} changed files with nothing run or scored since."
    return Finding("unverified", streak.count, streak.first_step, streak.last_step, evidence)


FREE: Mapping[SignalName, Callable[[Trajectory], Finding | None]] = {
    "context": context,
    "thinking_decay": thinking_decay,
    "shrinking_edits": shrinking_edits,
    "repetition": repetition,
    "flip_flop": flip_flop,
    "plateau": plateau,
    "idling": idling,
    "unverified": unverified,
}


def read(trajectory: Trajectory, thresholds: Mapping[SignalName, float] = {}) -> list[Finding]:
    """The signals that hold at the latest step. One with no threshold here has its default."""
    if not trajectory.steps:
        return []
    found = filter(None, (measure(trajectory) for measure in FREE.values()))
    return [f for f in found if f.value >= thresholds.get(f.name, DEFAULTS[f.name])]
