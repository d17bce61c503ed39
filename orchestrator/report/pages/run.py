"""A run's report.html."""

import shlex
from dataclasses import dataclass
from typing import Literal

from orchestrator.journal.describe import HOST_OUTCOMES, why_ended
from orchestrator.journal.events import MOST_HOSTS
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.points import list_points
from orchestrator.journal.redaction import Redactor, secrets_of
from orchestrator.journal.state.run import RunState
from orchestrator.lessons.review import awaiting_in_words, awaiting_review
from orchestrator.report.charts.run import score_charts, step_charts
from orchestrator.report.data import diffs
from orchestrator.report.data.attempt_diffs import diffs_of
from orchestrator.report.data.branches import family_of
from orchestrator.report.data.history import History
from orchestrator.report.data.index_cache import Listing
from orchestrator.report.pages.base import TEMPLATES, Renderer, render
from orchestrator.snapshots.store import Store
from orchestrator.support.text import clip
from orchestrator.task.load.loader import to_yaml

_ROWS = 20  # attempts that are in view at first
_ALL_OUTPUT = 2_000_000  # bytes of scorers' output


@dataclass(frozen=True)
class Changes:
    """What the run made of its workspace."""

    which: Literal["best", "latest"]
    diff: diffs.Diff | None  # None if a snapshot is gone


def run_page(
    folder: RunFolder, history: History, index: str, listing: Listing, render: Renderer = render
) -> bytes:
    """`index` is the address of the index page, relative to this one.

    What is slow to work out is passed as a function, which a live page calls only when it must.
    """
    state = history.state
    status = history.status
    attempts = history.attempts
    in_view = attempts if len(attempts) <= _ROWS else [a for a in attempts if a.is_new_best]
    output_limit = min(4000, _ALL_OUTPUT // max(len(attempts), 1))
    return render(
        TEMPLATES / "run.html",
        has_charts=True,
        history=history,
        state=state,
        status=status,
        task=state.task,
        to_yaml=to_yaml,
        index=index,
        run=shlex.quote(str(folder.path)),
        score_charts=score_charts,
        step_charts=step_charts,
        strip=history.forks.strip(state.task.score),
        in_view={attempt.number for attempt in (in_view or attempts)[-_ROWS:]},
        clipped=lambda output: clip(output, output_limit),
        listed=attempts,
        diffs_of=lambda rows: diffs_of(folder, history, rows),
        find_changes=lambda: _changes(folder, state),
        find_family=lambda: family_of(folder, state, listing),
        list_points=list_points,
        why_ended=why_ended,
        awaiting_review=awaiting_review,
        awaiting_in_words=awaiting_in_words,
        quote=shlex.quote,
        host_outcomes=HOST_OUTCOMES,
        most_hosts=MOST_HOSTS,
    )


def _changes(folder: RunFolder, state: RunState) -> Changes | None:
    if not state.snapshots:
        return None
    start = state.snapshots[min(state.snapshots)]
    latest = state.lanes[state.leader].snapshot or start
    best = state.best if state.best is not state.baseline else None
    try:
        store = Store(folder.snapshots)
        redactor = Redactor(secrets_of(state.with_former_secrets(state.task)))
        diff = diffs.between(store, start.tree, (best or latest).tree, redactor)
    except (OSError, RecursionError):
        diff = None
    return Changes("best" if best else "latest", diff)
