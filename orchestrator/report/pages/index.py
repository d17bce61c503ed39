"""The index.html of a runs folder."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal.folder import COMPARISON, REPORT, RunFolder, all_runs
from orchestrator.report.data.branches import families
from orchestrator.report.data.index_cache import Listing, RunSummary
from orchestrator.report.pages.base import TEMPLATES, Renderer, render


@dataclass(frozen=True)
class IndexRow:
    """One run in the index."""

    name: str
    link: str | None
    summary: RunSummary | None
    problem: str = ""  # why there is no summary


@dataclass(frozen=True)
class ComparisonRow:
    """One comparison in the index, with its runs."""

    name: str
    link: str | None
    rows: list[IndexRow]


def index_page(runs_dir: Path, listing: Listing, render: Renderer = render) -> bytes:
    # Runs by the folder that holds them: the runs folder itself, or a comparison.
    groups: dict[Path, list[IndexRow]] = {t.parent: [] for t in runs_dir.glob(f"*/{COMPARISON}")}
    summaries = {}
    for folder in all_runs(runs_dir):
        holder = runs_dir if folder.path.parent == runs_dir else folder.path.parent.parent
        row = _row(folder, runs_dir, listing)
        groups.setdefault(holder, []).append(row)
        if row.summary:
            summaries[folder] = row.summary
    runs = groups.pop(runs_dir, [])
    comparisons = [
        ComparisonRow(path.name, listing.link_to(path / REPORT, runs_dir), rows)
        for path, rows in sorted(groups.items(), key=lambda g: _latest(g[1]), reverse=True)
    ]
    return render(
        TEMPLATES / "index.html",
        runs=sorted(runs, key=lambda row: _latest([row]), reverse=True),
        families=families(summaries, runs_dir, listing),
        comparisons=comparisons,
        folder=runs_dir,
        now=datetime.now(UTC),
    )


def _row(folder: RunFolder, runs_dir: Path, listing: Listing) -> IndexRow:
    link = listing.link_to(folder.report, runs_dir)
    try:
        return IndexRow(folder.name, link, listing.summary_of(folder))
    except (InputError, OSError) as error:
        return IndexRow(folder.name, link, None, str(error))


def _latest(rows: list[IndexRow]) -> float:
    """What is running comes first, or a live page's rows would keep changing places."""
    if any(row.summary and row.summary.state == "running" for row in rows):
        return math.inf
    return max((row.summary.updated.timestamp() for row in rows if row.summary), default=0)
