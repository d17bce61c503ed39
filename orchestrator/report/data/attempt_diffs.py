"""What each attempt changed, for those whose files are kept. All of them share one allowance."""

import time
from dataclasses import dataclass
from typing import Literal

from orchestrator.journal.folder import RunFolder
from orchestrator.journal.redaction import Redactor, secrets_of
from orchestrator.report.data import diffs
from orchestrator.report.data.history import History, ShownAttempt
from orchestrator.snapshots.store import Store

_ALL_LINES = 20_000
_FEWEST_LINES = 40  # for one attempt
_MOST_LINES = 2000
_MOST_FILES = 20
_ALL_CHARACTERS = 2_000_000
_SECONDS = 5.0


@dataclass(frozen=True)
class AttemptDiff:
    """An attempt's diff, or why the page does not have it."""

    diff: diffs.Diff | None
    why_not: Literal["no room", "unreadable", ""] = ""


def diffs_of(
    folder: RunFolder, history: History, rows: list[ShownAttempt]
) -> dict[int, AttemptDiff]:
    """By attempt. The best comes first and then the latest, so it is the oldest that go without."""
    state = history.state
    kept = state.trees_in_use
    pairs = {row.number: pair for row in rows if (pair := _trees(history, row, kept))}
    lines = min(max(_ALL_LINES // max(len(pairs), 1), _FEWEST_LINES), _MOST_LINES)
    store = Store(folder.snapshots)
    redactor = Redactor(secrets_of(state.with_former_secrets(state.task)))
    deadline = time.monotonic() + _SECONDS
    room = _ALL_CHARACTERS
    found = {}
    for number in sorted(pairs, key=lambda n: (state.attempts[n] is not state.best, -n)):
        if room <= 0 or time.monotonic() > deadline:
            found[number] = AttemptDiff(None, "no room")
            continue
        pair = pairs[number]
        try:
            if pair not in history.diffs:
                history.diffs[pair] = diffs.between(store, *pair, redactor, _MOST_FILES, lines)
        except (OSError, RecursionError):
            found[number] = AttemptDiff(None, "unreadable")
        else:
            found[number] = AttemptDiff(history.diffs[pair])
            room -= history.diffs[pair].characters
    return found


def _trees(history: History, row: ShownAttempt, kept: set[str]) -> tuple[str, str] | None:
    """The files before and after: as they were graded, or else as the agent left them."""
    snapshots = history.state.snapshots
    if row.scored.by == "baseline" or row.scored.rescores:
        return None
    if row.to_beat is None:
        graded = left = snapshots[min(snapshots)].tree
    else:
        before = history.attempts[row.to_beat].scored
        graded = before.tree
        left = snapshots[before.snapshot].tree
    pairs = [(graded, row.scored.tree), (left, snapshots[row.scored.snapshot].tree)]
    return next((pair for pair in pairs if kept.issuperset(pair)), None)
