"""The index.html of a runs folder."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from orchestrator.errors import InputError
from orchestrator.journal.folder import COMPARISON, REPORT, RunFolder, all_runs
from orchestrator.report.data.index_cache import RunSummary, summary_of
from orchestrator.report.pages.base import TEMPLATES, render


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


def index_page(runs_dir: Path) -> bytes:
    # Runs by the folder that holds them: the runs folder itself, or a comparison.
    groups: dict[Path, list[IndexRow]] = {t.parent: [] for t in runs_dir.glob(f"*/{COMPARISON}")}
    for folder in all_runs(runs_dir):
        holder = runs_dir if folder.path.parent == runs_dir else folder.path.parent.parent
        groups.setdefault(holder, []).append(_row(folder, runs_dir))
    runs = groups.pop(runs_dir, [])
    comparisons = [
        ComparisonRow(path.name, _link(path, runs_dir), rows)
        for path, rows in sorted(groups.items(), key=lambda g: _latest(g[1]), reverse=True)
    ]
    return render(
        TEMPLATES / "index.html",
        runs=sorted(runs, key=lambda row: _latest([row]), reverse=True),
        comparisons=comparisons,
        folder=runs_dir,
        now=datetime.now(UTC),
    )


def _row(folder: RunFolder, runs_dir: Path) -> IndexRow:
    link = _link(folder.path, runs_dir)
    try:
        return IndexRow(folder.name, link, summary_of(folder))
    except (InputError, OSError) as error:
        return IndexRow(folder.name, link, None, str(error))


def _link(path: Path, runs_dir: Path) -> str | None:
    report = path / REPORT
    return f"./{quote(bytes(report.relative_to(runs_dir)))}" if report.is_file() else None


def _latest(rows: list[IndexRow]) -> float:
    return max((row.summary.updated.timestamp() for row in rows if row.summary), default=0)
