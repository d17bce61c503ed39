"""One invocation of `compare`: choose the plan, show it, run it and write the results."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass

from orchestrator.comparison.execute import dask
from orchestrator.comparison.execute.dispatch import Dispatcher
from orchestrator.comparison.execute.job import Tell, release
from orchestrator.comparison.execute.local import Executor, LocalExecutor
from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan import build
from orchestrator.comparison.plan.build import CompareRequest
from orchestrator.comparison.plan.freeze import freeze
from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun
from orchestrator.comparison.plan.rounds import RoundProgress
from orchestrator.comparison.results.aggregate import Results, analyse
from orchestrator.comparison.results.outcome import Outcomes, RunOutcome, read_outcome
from orchestrator.comparison.results.write import counted_runs, publish, rendered, write_files
from orchestrator.errors import InputError, Paused
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.status import EXIT_CODES
from orchestrator.startup.setup_cache import SetupCache, cached_setups
from orchestrator.support.aio import CutOff, background, in_thread, run_until, when
from orchestrator.support.files import remove
from orchestrator.support.text import one_line

Announce = Callable[[ComparisonPlan, Outcomes, int], None]  # the last is how many runs go at once

_REFRESH_PAUSE = 60


@dataclass(frozen=True)
class Conclusion:
    """How an invocation of `compare` ended, and the results so far."""

    folder: ComparisonFolder
    results: Results
    interrupted: bool
    outage: Paused | None = None  # what took the cluster away

    @property
    def exit_code(self) -> int:
        outcomes = self.results.all_runs.values()
        if self.results.is_complete:
            return EXIT_CODES["finished"]
        if self.interrupted:
            return EXIT_CODES["interrupted"]
        if self.outage:
            return self.outage.exit_code
        if all(outcome.never_began for outcome in outcomes):
            return InputError.exit_code
        return EXIT_CODES["failed" if any(o.state == "failed" for o in outcomes) else "stopped"]


def preview(request: CompareRequest, announce: Announce) -> None:
    """Changes nothing. Raises InputError."""
    wanted = build.wanted_plan(request)
    folder = _folder_of(wanted, request)
    folder.check_is_ours()
    plan, outcomes, _ = _choose_plan(wanted, folder, request)
    announce(plan, outcomes, request.at_once)


async def run_comparison(request: CompareRequest, announce: Announce, tell: Tell) -> Conclusion:
    """If cancelled among its runs, it pauses them and returns.

    Raises InputError, or Paused if the cluster is lost before there is a plan to write.
    """
    wanted = build.wanted_plan(request)
    folder = _folder_of(wanted, request)
    interrupted = False
    outage = None
    with folder.held():
        plan, outcomes, is_new = _choose_plan(wanted, folder, request)
        if not RoundProgress(plan, outcomes).unfinished:
            await _release_needless(plan, outcomes, folder)
            tell(f"Nothing is left to run. These results are of {_frozen_in_words(plan)}.")
            # The stored plan, since a version or prompts that made no run are no part of its terms.
            return Conclusion(folder, publish(folder.read(), outcomes, folder), interrupted)
        async with _executor(request, folder, tell) as executor:
            executor.check_keys(plan)
            runs = Dispatcher(
                folder, plan, outcomes, executor, request.gpus, request.max_cost, tell
            )
            announce(plan, outcomes, executor.at_once)
            if request.repeats and request.repeats < plan.repeats:
                tell(
                    f"--repeats {request.repeats} does not lower the {plan.repeats} that were "
                    "planned. To spend less, stop this and give --max-cost, or a new --name."
                )
            if is_new:
                await _set_up(plan, folder, executor, request.no_cache, tell)
            else:
                tell(f"Going on, with {_frozen_in_words(plan)}.")
                if request.no_cache:
                    tell("--no-cache has no effect once a comparison has begun. Give a new --name.")
            folder.write(plan)
            publish(plan, outcomes, folder)
            try:
                async with background(_refresh_results(plan, outcomes, folder), executor.watch()):
                    await run_until(when(RunFolder(folder.path).is_asked_to_pause), runs.run())
                await _release_needless(plan, outcomes, folder)
            except (asyncio.CancelledError, CutOff):
                interrupted = True
            except Paused as error:
                outage = error
        return Conclusion(folder, publish(plan, outcomes, folder), interrupted, outage)


async def _release_needless(
    plan: ComparisonPlan, outcomes: Outcomes, folder: ComparisonFolder
) -> None:
    """Nothing will resume a paused run whose arm has stopped, so its sandbox can go."""
    rounds = RoundProgress(plan, outcomes)
    for planned_run, outcome in outcomes.items():
        if not (outcome.counted or outcome.never_began or rounds.needs(planned_run)):
            await in_thread(release, folder.run(planned_run))


def _frozen_in_words(plan: ComparisonPlan) -> str:
    return f"the files and image as on {plan.invocations[0].time.astimezone():%Y-%m-%d at %H:%M}"


async def _refresh_results(
    plan: ComparisonPlan, outcomes: Outcomes, folder: ComparisonFolder
) -> None:
    shown = dict(outcomes)
    while True:
        await asyncio.sleep(_REFRESH_PAUSE)
        if shown != outcomes:
            shown = dict(outcomes)
            # With many tasks this takes seconds, which the runs in this loop would be charged.
            results = await in_thread(analyse, plan, shown)
            files = await in_thread(rendered, results, folder)
            with suppress(OSError):  # no page is worth a run
                write_files(files, folder)


def _folder_of(plan: ComparisonPlan, request: CompareRequest) -> ComparisonFolder:
    return ComparisonFolder(request.settings.runs_dir.resolve() / plan.name)


def _choose_plan(
    wanted: ComparisonPlan, folder: ComparisonFolder, request: CompareRequest
) -> tuple[ComparisonPlan, dict[PlannedRun, RunOutcome], bool]:
    """The plan, how far it has got, and whether it is new.

    Until a run has spent something no terms are fixed, so a broken task can simply be mended.
    A rehearsal spends nothing, and is there to try the task as it now is.
    """
    runs = _runs_in(folder)
    if wanted.rehearsal and folder.plan.exists() and folder.read().rehearsal:
        is_new = not any(run.is_locked() for run in runs)
    else:
        _check_none_is_gone(folder, runs)
        is_new = not (folder.plan.exists() and any(map(_has_spent, runs)))
    if is_new:
        plan = build.new_plan(wanted, request)
        return plan, {planned_run: RunOutcome() for planned_run in plan.planned_runs()}, True
    plan = build.resumed_plan(folder.read(), wanted, request)
    return plan, {run: read_outcome(folder.run(run)) for run in plan.planned_runs()}, False


def _check_none_is_gone(folder: ComparisonFolder, runs: list[RunFolder]) -> None:
    if gone := sorted(counted_runs(folder) - {run.name for run in runs}):
        raise InputError(
            f"The results in {folder.path} count runs that are gone ({one_line(', '.join(gone))}), "
            "and to go on would redo them. Put them back, or choose another --name. To redo them "
            "on purpose, delete results.json."
        )


def _runs_in(folder: ComparisonFolder) -> list[RunFolder]:
    return [RunFolder(journal.parent) for journal in folder.runs.glob("*/journal.jsonl")]


def _has_spent(run: RunFolder) -> bool:
    outcome = read_outcome(run)  # the tokens of a damaged journal are None: it may have spent
    return outcome.counted or outcome.tokens != 0 or bool(outcome.cost) or run.is_locked()


def _executor(
    request: CompareRequest, folder: ComparisonFolder, tell: Tell
) -> AbstractAsyncContextManager[Executor]:
    if request.cluster is None:
        return nullcontext(LocalExecutor(request.at_once, tell))
    return dask.connected(request.cluster, folder, request.jobs, request.gpus, tell)


async def _set_up(
    plan: ComparisonPlan, folder: ComparisonFolder, executor: Executor, no_cache: bool, tell: Tell
) -> None:
    for run in _runs_in(folder):  # of a false start
        await in_thread(release, run)
    for setup in cached_setups(folder.path):
        await in_thread(setup.remove)
    remove(folder.runs)
    remove(folder.frozen)
    for planned_task in plan.tasks:
        if no_cache:
            await in_thread(SetupCache.in_runs_dir(folder.path.parent, planned_task.name).clear)
        planned_task.image, planned_task.scorer_image = await executor.find_images(
            planned_task, folder
        )
        for warning in await in_thread(freeze, planned_task, folder):
            tell(warning)
