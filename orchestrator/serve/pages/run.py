"""A run's live page, and the transcripts that it asks for as they are opened."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from starlette.responses import Response

from orchestrator.errors import InputError
from orchestrator.journal import inbox, live_output
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state.lane import InstanceState
from orchestrator.journal.state.run import RunState
from orchestrator.report.data.activity import Activity, rough_amount, unrecorded_seconds
from orchestrator.report.data.history import History, ShownAttempt
from orchestrator.report.data.index_cache import Listing
from orchestrator.report.data.transcripts import STRETCH, TranscriptEntry
from orchestrator.report.pages.run import run_page
from orchestrator.serve.live_page import LivePage, PartCache
from orchestrator.serve.pages.lessons import store_version
from orchestrator.supervisor.limits.usage import LimitUsage, budget_usage, reset_usage

_RELATIVES_EVERY = 10  # seconds between looks at a run's children, unless a run has come or gone
_LATEST_ENTRIES = 30
_LATEST_ATTEMPTS = 10  # and as many of the new bests
_MOST_ATTEMPTS = 200  # with more, the others are listed only on request


@dataclass(frozen=True)
class LimitBar:
    """How much of one limit is used."""

    label: str
    words: str
    share: float


class LiveRun:
    """A run's history, and the parts of its page that have been rendered from it."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.activity = Activity()
        self.history = History(folder, self.activity.apply)
        self._parts: dict[bool, PartCache] = defaultdict(dict)  # with all attempts, and without

    def update(self) -> None:
        self.history.update()

    def page(self, have: str | None, listing: Listing, all_attempts: bool) -> Response:
        history = self.history
        state = history.state
        is_running = history.status.state == "running"
        in_view = _in_view(history.attempts)
        store = history.status.lessons.store if history.status.lessons else None
        runs = self.folder.runs_dir.stat().st_mtime_ns, time.monotonic() // _RELATIVES_EVERY
        is_short = len(history.attempts) <= _MOST_ATTEMPTS
        page = LivePage(
            have,
            self._parts[all_attempts],
            has_parts=True,
            # For the parts that also show what lies outside the journal.
            live={"runs": runs, "lessons": store and store_version(Path(store))},
            activity=self.activity,
            outputs=self._outputs() if is_running else [],
            bars=list(_bars(state)) if is_running else [],
            at_work=[i for i in state.instances if i.ended_by is None and not i.wiped],
            under_review=_under_review(state) if is_running else None,
            requests=[(x.__struct_config__.tag, x) for x in inbox.waiting(self.folder)],
            latest_entries=_LATEST_ENTRIES,
            listed=history.attempts if all_attempts or is_short else in_view,
            in_view={row.number for row in (history.attempts if all_attempts else in_view)},
        )
        return page.response(run_page(self.folder, history, "/", listing, page.render))

    def stretch(self, name: str, since: int) -> dict[str, object]:
        """The entries that have changed since an event. `name` is `latest` or INSTANCE-INDEX."""
        transcripts = self.history.transcripts
        entries = transcripts.entries[-_LATEST_ENTRIES:]
        if name != "latest":
            try:
                instance, index = map(int, name.split("-"))
                entries = transcripts.by_instance.get(instance, [])[index].entries
            except (ValueError, IndexError):
                raise InputError(f"The transcript has no stretch {name!r}.") from None
        return self._as_data([entry for entry in entries if entry.revision > since])

    def search(self, query: str, skip: int) -> dict[str, object]:
        lowered = query.lower()
        hits = [entry for entry in self.history.transcripts.entries if entry.contains(lowered)]
        return self._as_data(hits[skip : skip + STRETCH]) | {"count": len(hits)}

    def _as_data(self, entries: Sequence[TranscriptEntry]) -> dict[str, object]:
        pictures = self.history.transcripts.pictures(entries)
        return {"rows": [entry.row() for entry in entries], "pictures": pictures}

    def _outputs(self) -> list[live_output.LiveOutput]:
        """An external agent is one long command, whose own output is not meant for people."""
        state = self.history.state
        agents = {f"lane-{n}" for n, lane in state.lanes.items() if lane.instance}
        hidden = agents if state.task.agent.is_external and not state.created.rehearsal else set()
        return [output for output in live_output.read(self.folder) if output.sandbox not in hidden]


def _in_view(attempts: list[ShownAttempt]) -> list[ShownAttempt]:
    earlier = [row for row in attempts[:-_LATEST_ATTEMPTS] if row.is_new_best]
    is_short = len(attempts) <= 2 * _LATEST_ATTEMPTS
    return attempts if is_short else earlier[-_LATEST_ATTEMPTS:] + attempts[-_LATEST_ATTEMPTS:]


def _bars(state: RunState) -> Iterator[LimitBar]:
    unrecorded = unrecorded_seconds(state)
    for lane in state.lanes.values():
        instance = lane.instance
        is_at_work = instance and not (instance.ended_by or lane.closed)
        if instance and is_at_work and (usages := reset_usage(state, instance, unrecorded)):
            nearest = max(usages, key=lambda usage: usage.share)
            yield _bar(f"Instance {instance.number}", nearest)
    for usage in budget_usage(state, unrecorded):
        yield _bar(usage.unit.capitalize(), usage, with_unit=False)


def _bar(label: str, usage: LimitUsage[Any], with_unit: bool = True) -> LimitBar:
    amounts = (rough_amount(usage.unit, amount) for amount in (usage.used, usage.limit))
    unit = f" {usage.unit}" if with_unit and usage.unit not in ("time", "cost") else ""
    return LimitBar(label, " of ".join(amounts) + unit, round(min(usage.share, 1), 3))


def _under_review(state: RunState) -> InstanceState | None:
    """The instance whose note the run is waiting for a person to read."""
    if not (state.task.note.review and state.task.reset.enabled) or state.ending:
        return None
    waiting = (lane for lane in state.lanes.values() if not (lane.instance or lane.closed))
    authors = (state.instances[lane.note.number - 1] for lane in waiting if lane.note)
    return next((author for author in authors if not author.reviewed), None)
