"""The scheduler. APScheduler wakes it; the time and the ledger decide what it starts.

So a firing that comes late, twice or never does no harm.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from orchestrator.errors import InputError, OrchestrateError
from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_event
from orchestrator.journal.folder import Occupied
from orchestrator.journal.state.run import RunState
from orchestrator.runner import webhook
from orchestrator.runner.launch import launch
from orchestrator.schedule import scheduled_run
from orchestrator.schedule.ledger import Ledger, LedgerEntry, pending_window, unfinished
from orchestrator.schedule.load import load_scheduled, schedule_of
from orchestrator.schedule.timetable import Timetable, Window
from orchestrator.settings import Settings
from orchestrator.support.aio import in_thread
from orchestrator.task.schema import Task

# Seconds between looks for edits. Timers stand still in sleep, so this also notices a waking.
LOOK_EVERY = 15


@dataclass
class ScheduledTask:
    """A task file under the scheduler's care."""

    file: Path
    task: Task | None = None  # as it last loaded
    load_error: str | None = None  # why it does not load now
    starts_after: datetime | None = None  # set by an edit, which must make no start in the past
    alerted: str | None = None  # the latest problem to be announced, so that it is not repeated
    turn: asyncio.Task[None] | None = None  # sees whether a start is due, and runs it

    @property
    def name(self) -> str:
        return self.task.name if self.task else str(self.file)

    @property
    def timetable(self) -> Timetable:
        assert self.task
        return Timetable(schedule_of(self.task))


class Scheduler:
    """`tell` is given a task's name and a line about it. `jobs` limits the runs at once."""

    def __init__(
        self,
        files: Sequence[Path],
        sets: Sequence[str],
        settings: Settings,
        tell: Callable[[str, str], None],
        jobs: int | None = None,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.entries = [ScheduledTask(file) for file in files]
        self._sets = sets
        self._settings = settings
        self._tell = tell
        self._now = now
        self._job_limit = asyncio.Semaphore(jobs or len(files))
        self._began = self._last_poll = now()
        self._wake_up = asyncio.Event()
        self._alarms = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})

    async def serve(self) -> None:
        """Run until cancelled, and then pause the runs in order."""
        self._alarms.add_job(self._wake, "interval", seconds=LOOK_EVERY)
        self._alarms.start()
        try:
            while True:
                self._wake_up.clear()
                await self.poll()
                await self._wake_up.wait()
        finally:
            self._alarms.shutdown()
            for entry in self.entries:
                if entry.turn:
                    entry.turn.cancel()
            await self.idle()

    async def _wake(self) -> None:
        self._wake_up.set()

    async def poll(self) -> None:
        """Read the task files again, and set going whatever is due."""
        now = self._now()
        for entry in self.entries:
            await self._reload(entry)
            if entry.turn is None or entry.turn.done():
                entry.turn = asyncio.create_task(self._start_if_due(entry))
        self._last_poll = now

    async def idle(self) -> None:
        """Wait for the runs under way."""
        await asyncio.gather(*(x.turn for x in self.entries if x.turn), return_exceptions=True)

    async def _reload(self, entry: ScheduledTask) -> None:
        try:
            taken = {other.name: other.file for other in self.entries if other.task}
            task = await in_thread(load_scheduled, entry.file, self._sets, self._settings, taken)
            if entry.task:
                entry.starts_after = self._starts_after(entry, entry.task, task)
        except Exception as error:
            if (problem := _explained(error)) != entry.load_error and entry.task:
                self._tell(entry.name, f"warning: it cannot start until this is fixed: {problem}")
            entry.load_error = problem
            return
        is_news = entry.load_error or not entry.task or task.schedule != entry.task.schedule
        entry.task = task
        entry.load_error = None
        if is_news:
            self._alarms.add_job(
                self._wake, entry.timetable, id=str(entry.file), replace_existing=True
            )
            self._tell_next(entry)

    def _starts_after(self, entry: ScheduledTask, old: Task, new: Task) -> datetime | None:
        before = schedule_of(old)
        after = schedule_of(new)
        if (before.cron, before.timezone) != (after.cron, after.timezone):
            return self._last_poll
        # The new name's ledger is empty, and would give the window a second run and budget.
        if old.name != new.name and (last := Ledger(self._settings.runs_dir, old.name).last()):
            return max(last.due, entry.starts_after or last.due)
        return entry.starts_after

    async def _start_if_due(self, entry: ScheduledTask) -> None:
        """A start that is refused has spent nothing, so the next poll tries it again."""
        try:
            if entry.task is None:
                raise InputError(entry.load_error)
            ledger = Ledger(self._settings.runs_dir, entry.name)
            with ledger.claim() as ours:
                if ours and (window := self._due_window(entry, ledger)):
                    await self._run_when_free(entry, window, ledger)
        except Exception as error:  # whatever befalls one task, the others go on
            await self._alert(entry, _explained(error))

    def _due_window(self, entry: ScheduledTask, ledger: Ledger) -> Window | None:
        """The window to run now, if any. Raises InputError, once, for one that was missed."""
        timetable = entry.timetable
        last = ledger.last()
        now = self._now()
        interrupted = unfinished(timetable, last, now)
        window = pending_window(timetable, last, now)
        if interrupted and interrupted.until:
            return interrupted  # later starts are dropped, as if it had never been interrupted
        if window and entry.starts_after and window.due <= entry.starts_after:
            window = None
        if window and not window.is_missed(now):
            return window
        if interrupted:
            return interrupted
        if window and (last or window.due > self._began):
            self._skip(window, ledger, "it was too late by the time it could begin")
        return None

    def _skip(self, window: Window, ledger: Ledger, why: str) -> NoReturn:
        ledger.write(LedgerEntry(window.due, ended=window.due))
        raise InputError(f"The start at {_format_time(window.due)} was skipped: {why}.")

    async def _run_when_free(self, entry: ScheduledTask, window: Window, ledger: Ledger) -> None:
        name = entry.name
        if self._job_limit.locked() and not entry.alerted:
            self._tell(name, "is due, and waits for another run to end")
        async with self._job_limit:
            assert entry.task
            window = entry.timetable.window(window.due)  # `until` may have been edited meanwhile
            if window.has_closed(self._now()):
                self._skip(
                    window, ledger, "its `until` passed while it waited for other runs (--jobs)"
                )
            if entry.load_error:
                raise InputError(entry.load_error)
            if entry.name != name:  # the claim is on the old name; the next poll takes the new
                return
            try:
                await self._run(entry, entry.task, window, ledger)
            except Occupied:
                self._skip(window, ledger, "another process is already running it")

    async def _run(self, entry: ScheduledTask, task: Task, window: Window, ledger: Ledger) -> None:
        scheduled = await in_thread(scheduled_run.prepare, task, window, self._settings.runs_dir)
        run = scheduled.folder.name
        remarks = scheduled.remarks
        if scheduled.has_ended and ledger.last() == LedgerEntry(window.due):
            # It ended tonight, under a person or under a scheduler that died before saying so.
            ledger.write(LedgerEntry(window.due, ended=window.due))
            return

        def listen(event: e.Event, state: RunState) -> None:
            if isinstance(event, e.SupervisorStarted):
                entry.alerted = None
                ledger.write(LedgerEntry(window.due))
                for line in ["starts", *remarks]:
                    self._tell(run, line)
                remarks.clear()
            elif not isinstance(event, e.Replied | e.Busy) and (
                news := describe_event(event, state)
            ):
                self._tell(run, news)

        before = scheduled.folder.journal.stat().st_size
        status = await launch(
            scheduled.folder, scheduled.sets, [listen], scheduled_run.limits(task, window)
        )
        # A run that a person has paused is left alone until the next start.
        if status.state == "interrupted" and entry.turn and entry.turn.cancelling():
            self._tell(run, "paused; start the scheduler again before the night ends to go on")
            return
        # A machine that slept through the end of this window may have woken inside the next.
        now = self._now()
        ledger.write(LedgerEntry(window.due, ended=min(now, window.until or now)))
        if scheduled.folder.journal.stat().st_size > before:
            self._tell(run, webhook.outcome(status))
        else:
            advice = "To go on, raise its budget or target; for a new run, change the task's name."
            for line in [*remarks, f"has already finished. {advice}"]:
                self._tell(run, line)
        self._tell_next(entry)

    def _tell_next(self, entry: ScheduledTask) -> None:
        self._tell(
            entry.name, f"next start: {_format_time(next(entry.timetable.starts(self._now())))}"
        )

    async def _alert(self, entry: ScheduledTask, problem: str) -> None:
        if problem == entry.alerted:
            return
        entry.alerted = problem
        self._tell(entry.name, f"did not start: {problem}")
        notice = webhook.not_started(entry.name, problem)
        url = self._settings.webhook
        if url and (failure := await webhook.post(url, self._settings.webhook_format, notice)):
            self._tell(entry.name, f"warning: {failure}")


def _explained(error: Exception) -> str:
    return str(error) if isinstance(error, OrchestrateError | OSError) else repr(error)


def _format_time(moment: datetime) -> str:
    return moment.isoformat(" ", "minutes")
