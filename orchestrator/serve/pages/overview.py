"""The first page: the index of the runs folder, under what is running and what is scheduled."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from starlette.responses import Response

from orchestrator.errors import InputError
from orchestrator.journal.folder import all_runs
from orchestrator.report.data.index_cache import RunSummary
from orchestrator.report.pages.index import index_page
from orchestrator.schedule.ledger import Ledger, scheduled_names
from orchestrator.schedule.timetable import Timetable
from orchestrator.serve.listing import LiveListing, RunProgress
from orchestrator.serve.live_page import LivePage
from orchestrator.task.sections.schedule import Schedule


@dataclass(frozen=True)
class RunCard:
    """One run, as the top of the page shows it."""

    name: str
    link: str | None
    summary: RunSummary
    progress: RunProgress | None


@dataclass(frozen=True)
class ScheduleRow:
    """A task that a scheduler has looked after. Its timetable is known from its latest run."""

    name: str
    latest_start: datetime | None
    run: RunCard | None
    schedule: Schedule | None
    next_start: datetime | None


def overview_page(runs_dir: Path, have: str | None, listing: LiveListing) -> Response:
    cards = []
    for folder in all_runs(runs_dir):
        with suppress(InputError, OSError):  # its row says what is wrong with it
            summary, progress = listing.summary_and_progress(folder)
            if progress or summary.schedule:
                holder = f"{folder.comparison.name} / " if folder.comparison else ""
                link = listing.link_to(folder.report, runs_dir)
                cards.append(RunCard(holder + folder.name, link, summary, progress))
    page = LivePage(
        have,
        running=[card for card in cards if card.progress],
        schedules=list(_schedules(runs_dir, cards)),
    )
    return page.response(index_page(runs_dir, listing, page.render))


def _schedules(runs_dir: Path, cards: list[RunCard]) -> Iterator[ScheduleRow]:
    for name in scheduled_names(runs_dir):
        last = None
        with suppress(InputError, OSError):
            last = Ledger(runs_dir, name).last()
        nights = (
            card for card in cards if card.summary.task_name == name and card.summary.schedule
        )
        run = max(nights, key=lambda card: card.summary.updated, default=None)
        written = run.summary.schedule if run else None
        schedule = Schedule.model_validate(written) if written else None
        coming = next(Timetable(schedule).starts(datetime.now(UTC)), None) if schedule else None
        yield ScheduleRow(name, last.due if last else None, run, schedule, coming)
