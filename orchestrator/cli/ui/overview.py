"""Shows every run in a folder as it goes: a live table on a terminal, and lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from orchestrator.cli.ui.console import say, table
from orchestrator.cli.ui.progress import is_starting
from orchestrator.errors import InputError
from orchestrator.journal.describe import REASONS, state_word
from orchestrator.journal.folder import COMPARISON, RunFolder, all_runs
from orchestrator.journal.reader import JournalReader
from orchestrator.report.data.activity import Activity, unrecorded_seconds
from orchestrator.support.text import one_line
from orchestrator.support.units import format_score, rough_duration, rough_money

Row = tuple[str, ...]

_HEADER = ("run", "state", "instance", "steps", "time", "cost", "best", "now")
_POLL = 0.5


class _WatchedRun:
    def __init__(self, folder: RunFolder, name: str) -> None:
        self._folder = folder
        self._name = one_line(name)
        self._reader = JournalReader(folder.journal, skim=True)
        self._activity = Activity()

    def row(self) -> Row:
        try:
            is_supervised = self._folder.is_locked()  # first, or an end could read as a crash
            for event in self._reader.events():
                self._activity.apply(event, self._reader.state)
            state = self._reader.state
        except (InputError, OSError):
            return self._name, "unreadable", *"-----", "`orchestrate status` says why"
        seconds = state.spent.seconds
        if state.ended:
            word = state_word(state.ended.state)
            now = f"because {REASONS[state.ended.reason]}"
        elif is_supervised or is_starting(state):
            word = "running"
            now = self._activity.timer + self._activity.action
            seconds += unrecorded_seconds(state)
        else:
            word = state_word("interrupted")
            now = f"because {REASONS['crash']}"
        return (
            self._name + (" (rehearsal)" if state.created.rehearsal else ""),
            word,
            str(len(state.instances)),
            f"{state.spent.steps:,}",
            rough_duration(seconds),
            rough_money(state.spent.cost),
            format_score(state.best.value if state.best else None),
            now,
        )


def follow_all(root: Path) -> None:
    """Until nothing is running in a runs folder, or in a comparison's. Writes nothing."""
    tables = _tables(root)
    last = _draw_live(tables) if sys.stdout.isatty() else _print_changes(tables)
    say(table([_HEADER, *last]) if last else f"There are no runs in {root}.")


def _tables(root: Path) -> Iterator[list[Row]]:
    """Those that are running come first, since a terminal may not have room for all."""
    watched: dict[tuple[Path, str | None], _WatchedRun] = {}  # a false start is made anew
    while True:
        # A comparison has moments between its runs.
        holders = [root, *(plan.parent for plan in root.glob(f"*/{COMPARISON}"))]
        is_comparing = any(RunFolder(holder).is_locked() for holder in holders)
        rows = []
        for folder in all_runs(root / "runs" if (root / COMPARISON).exists() else root):
            key = folder.path, folder.run_id()
            if key not in watched:
                watched[key] = _WatchedRun(folder, str(folder.path.relative_to(root)))
            rows.append(watched[key].row())
        yield sorted(rows, key=lambda row: row[1] != "running")
        if not (is_comparing or any(row[1] == "running" for row in rows)):
            return
        time.sleep(_POLL)


def _draw_live(tables: Iterator[list[Row]]) -> list[Row]:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False, transient=True, redirect_stdout=False) as live:
        for rows in tables:
            text = Text(table([_HEADER, *rows]), no_wrap=True, overflow="ellipsis")
            text.highlight_regex(r"\A.*", "dim")
            live.update(text, refresh=True)
    return rows


def _print_changes(tables: Iterator[list[Row]]) -> list[Row]:
    """A line for a run whenever its state, its instance or its best has changed."""
    told: dict[str, str] = {}
    for rows in tables:
        for name, state, instance, *_, best, _ in rows:
            news = f"{name}  {state}, instance {instance}, best {best}"
            is_news = told[name] != news if name in told else state == "running"
            told[name] = news
            if is_news:
                say(f"{time.strftime('%H:%M:%S')}  {news}")
    return rows
