"""`carry: [attempts]`: a bounded table of what earlier instances tried, and what it measured."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, TypeVar, get_args

from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.meter.sizes import sizes
from orchestrator.support.templates import message
from orchestrator.support.text import one_line, size
from orchestrator.support.units import format_score

T = TypeVar("T")
Verdict = Literal["gain", "no_gain", "failed"]

MOST_BYTES = 6000  # of all the rows
_DESCRIPTION = 160  # characters
_ERROR = 80  # characters


@dataclass(frozen=True, eq=False)
class _Row:
    """The attempts that have one description and one verdict, shown by the best of them."""

    verdict: Verdict
    shown: e.Scored
    count: int


def attempts_table(state: RunState, lane: int) -> str:
    """Empty if nothing has been tried. A scorer's output and metrics are never in it."""
    assert state.task.score
    attempts = _visible_attempts(state, lane)
    ancestors = state.lineage(lane)
    window = sizes(state).window
    room = min(MOST_BYTES, window // 4) if window else MOST_BYTES
    lines: dict[_Row, str] = {}
    for row in _by_priority(_rows(state, attempts)):
        line = _line(row, state, ancestors)
        room -= size(line) + 1
        if room < 0:
            break
        lines[row] = line
    if not lines:
        return ""
    in_order = sorted(lines, key=lambda row: row.shown.seq)
    return message(
        "attempts",
        "table",
        direction=state.task.score.direction,
        noise=[format_score(value) for value in _widest_noise(state, attempts)],
        rows={v: [lines[row] for row in in_order if row.verdict == v] for v in get_args(Verdict)},
        left_out=len(attempts) - sum(row.count for row in lines),
    )


def _visible_attempts(state: RunState, lane: int) -> list[e.Scored]:
    """Not a comparison's checkpoints, the instance's own, or those of its rivals in a round."""
    instance = state.lanes[lane].instance
    return [
        attempt
        for attempt in state.attempts
        if attempt.by in ("agent", "supervisor") and attempt.occasion != "checkpoint"
        if not (instance and attempt.seq > instance.started.seq)
        if not (state.round and attempt.seq > state.round.seq and attempt.lane != lane)
    ]


def _widest_noise(state: RunState, attempts: Sequence[e.Scored]) -> tuple[float, ...]:
    """The two scores of the same files that are furthest apart, if any differ."""
    by_tree = defaultdict[str, set[float]](set)
    for attempt in attempts:
        if attempt.value is not None and attempt.seq > state.scores_since:
            by_tree[attempt.tree].add(attempt.value)
    ranges = [(min(values), max(values)) for values in by_tree.values() if len(values) > 1]
    return max(ranges, key=lambda ends: ends[1] - ends[0], default=())


def _rows(state: RunState, attempts: Sequence[e.Scored]) -> list[_Row]:
    score = state.task.score
    assert score
    # Scores from the two sides of a change that can alter them never share a row.
    groups = defaultdict[tuple[Verdict, str | int | None, int], list[e.Scored]](list)
    for attempt in attempts:
        is_gain = attempt.seq in state.gains
        verdict: Verdict = "failed" if attempt.error else "gain" if is_gain else "no_gain"
        idea = " ".join(attempt.description.casefold().split()) or attempt.instance
        groups[verdict, idea, state.rescorings_before(attempt)].append(attempt)
    pick = min if score.direction == "minimize" else max
    return [
        _Row(verdict, pick(group, key=lambda attempt: attempt.value or 0), len(group))
        for (verdict, _, _), group in groups.items()
    ]


def _by_priority(rows: Sequence[_Row]) -> Iterator[_Row]:
    """The order in which rows get room. Age does not count, so that early dead ends do not fade.

    The latest gain comes first, and rows with no description last. In between, each instance's
    gains, dead ends and failures take turns with every other's.
    """
    gains = [row for row in rows if row.verdict == "gain"]
    yield from sorted(gains, key=lambda row: row.shown.seq)[-1:]
    for is_described in (True, False):
        groups = defaultdict[tuple[int | None, Verdict], list[_Row]](list)
        for row in rows:
            if bool(row.shown.description) == is_described:
                groups[row.shown.instance, row.verdict].append(row)
        for turn in zip_longest(*map(_spread, _spread([*groups.values()]))):
            yield from filter(None, turn)


def _spread(items: Sequence[T]) -> list[T]:
    """The first, the last, and then the others such that any number of them is evenly spaced."""
    last = len(items) - 1
    # An index comes the sooner, the higher the power of two that divides it.
    order = sorted(range(len(items)), key=lambda i: (0 < i < last, i == last, -(i & -i)))
    return [items[i] for i in order]


def _line(row: _Row, state: RunState, ancestors: list[int]) -> str:
    attempt = row.shown
    return message(
        "attempts",
        "row",
        instance=attempt.instance or state.snapshots[attempt.snapshot].instance or "",
        by=attempt.by,
        description=_cell(attempt.description, _DESCRIPTION),
        result=_cell(attempt.error, _ERROR) if attempt.error else format_score(attempt.value),
        failed=row.verdict == "failed",
        count=row.count,
        is_elsewhere=row.verdict == "gain" and attempt.lane not in ancestors,
        is_outdated=attempt.seq < state.scores_since,
    )


def _cell(text: str, limit: int) -> str:
    return one_line(text, limit).replace("|", "\\|")
