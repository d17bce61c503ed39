"""Which runs were branched from which. Only a child's journal records that."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.journal.state.run import RunState
from orchestrator.report.data.index_cache import Listing, RunSummary


@dataclass(frozen=True)
class Relative:
    """A run, as another page shows it."""

    name: str
    link: str | None  # to its report, if it has one
    summary: RunSummary
    depth: int = 0  # generations below the first run of its family


@dataclass(frozen=True)
class Family:
    """The relatives that a run's report links to."""

    parent: Relative | None  # None also if it has been deleted
    children: list[Relative]


def family_of(folder: RunFolder, state: RunState, listing: Listing) -> Family:
    """Children are looked for in the same runs folder. The parent may be anywhere."""
    runs = all_runs(folder.runs_dir)
    # The runs of a comparison have no parent, and reading them all would be slow.
    others = _summaries([run for run in runs if run != folder and not run.comparison], listing)
    children = [run for run, summary in others.items() if summary.parent_id == state.created.id]
    parents = {}
    if state.inherited and state.parent:
        wanted = state.parent.id
        places = (RunFolder(Path(state.inherited.run)), *runs)
        parents = _summaries(next(([run] for run in places if run.run_id() == wanted), []), listing)

    def relative(run: RunFolder, summary: RunSummary) -> Relative:
        return Relative(run.name, listing.link_to(run.report, folder.path), summary)

    return Family(
        next((relative(*found) for found in parents.items()), None),
        [relative(child, others[child]) for child in children],
    )


def families(
    summaries: Mapping[RunFolder, RunSummary], runs_dir: Path, listing: Listing
) -> list[list[Relative]]:
    """Each run that has children and no parent here, followed by its descendants."""
    by_id = {run.run_id(): run for run in reversed(list(summaries))}
    children: dict[RunFolder, list[RunFolder]] = {}
    for run, summary in summaries.items():
        if summary.parent_id in by_id and summary.parent_id:
            children.setdefault(by_id[summary.parent_id], []).append(run)

    def descendants(first: RunFolder) -> Iterator[Relative]:
        pending = [(first, 0)]  # a loop, since a schedule can make a chain of a thousand nights
        while pending:
            run, depth = pending.pop()
            yield Relative(run.name, listing.link_to(run.report, runs_dir), summaries[run], depth)
            pending += [(child, depth + 1) for child in reversed(children.get(run, []))]

    with_parent = {child for each in children.values() for child in each}
    found = [list(descendants(run)) for run in children if run not in with_parent]
    return sorted(found, key=lambda runs: max(x.summary.updated for x in runs), reverse=True)


def _summaries(runs: list[RunFolder], listing: Listing) -> dict[RunFolder, RunSummary]:
    found = {}
    for run in runs:
        with suppress(InputError, OSError):  # the index says what is wrong with it
            found[run] = listing.summary_of(run)
    return found
