"""The public functions. `run`, `resume` and `status` return what `status --json` prints.

Imports are inside them so that importing the package, and with it `--help`, stays quick.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.errors import InputError
from orchestrator.rows import AttemptRow, EventRow

if TYPE_CHECKING:
    from orchestrator.journal.folder import RunFolder


def run(
    task: str | Path,
    *,
    name: str | None = None,
    rehearse: bool = False,
    settings: Sequence[str] = (),
    runs_dir: str | Path | None = None,
    from_run: str | Path | None = None,
    without_note: bool = False,
) -> dict[str, Any]:
    """Run a task file until it ends or pauses. `settings` are KEY=VALUE, as for --set, and
    `from_run` is RUN[@POINT], as for --from.

    Blocks, so call it from a thread if an event loop is running. Raises InputError if no run
    could be created; after that, the result's `state` and `reason` tell what happened.
    """
    from orchestrator.settings import load_settings
    from orchestrator.startup.create import create_run
    from orchestrator.startup.inherit import branch_from
    from orchestrator.task.load.loader import load_task

    _check_lists(settings=settings)
    machine = load_settings(runs_dir)
    loaded = load_task(Path(task), settings, default_sandbox=machine.sandbox)
    origin = None if from_run is None else str(from_run)
    inherited = branch_from(origin, loaded, machine.runs_dir, rehearse, not without_note)
    return resume(create_run(loaded, machine.runs_dir, name, rehearse, inherited).path)


def resume(
    run: str | Path, *, settings: Sequence[str] = (), runs_dir: str | Path | None = None
) -> dict[str, Any]:
    """Carry on with a run, given by its folder or its name. Raises InputError."""
    from orchestrator.runner.launch import launch
    from orchestrator.support.aio import run_interruptibly

    _check_lists(settings=settings)
    return run_interruptibly(launch(_find(run, runs_dir), settings)).to_dict()


def status(run: str | Path, *, runs_dir: str | Path | None = None) -> dict[str, Any]:
    """Look at a run, whether or not it is running. Raises InputError."""
    from orchestrator.journal.status import read_status

    return read_status(_find(run, runs_dir)).to_dict()


def attempts(run: str | Path, *, runs_dir: str | Path | None = None) -> list[AttemptRow]:
    """Every scoring of a run so far, oldest first. Raises InputError."""
    from orchestrator.export.rows import attempt_row
    from orchestrator.journal.events import Scored
    from orchestrator.journal.reader import JournalReader

    folder = _find(run, runs_dir)
    reader = JournalReader(folder.journal)
    scorings = (event for event in reader.events() if isinstance(event, Scored))
    return [attempt_row(folder, reader.state, event) for event in scorings]


def events(run: str | Path, *, runs_dir: str | Path | None = None) -> list[EventRow]:
    """Every event in a run's journal so far, oldest first. Raises InputError."""
    from orchestrator.export.rows import event_row
    from orchestrator.journal.reader import JournalReader

    folder = _find(run, runs_dir)
    reader = JournalReader(folder.journal)
    return [event_row(folder, reader.state, event) for event in reader.events()]


def compare(
    *tasks: str | Path,
    arms: Sequence[str] | None = None,
    sweeps: Sequence[str] = (),
    repeats: int | None = None,
    max_repeats: int | None = None,
    shared_start: str | None = None,
    from_runs: Sequence[str | Path] = (),
    jobs: int | None = None,
    gpus: Sequence[int | str] = (),
    cluster: str | None = None,
    max_cost: float | None = None,
    seed: int | None = None,
    name: str | None = None,
    rehearse: bool = False,
    settings: Sequence[str] = (),
    runs_dir: str | Path | None = None,
) -> dict[str, Any]:
    """Run a comparison, or go on with it, and return what `compare --json` prints. Each keyword
    is the flag of that name; `from_runs` is --from and `settings` is --set.

    Blocks, like `run`. Raises InputError if no run could begin, and OrchestrateError if the
    cluster is lost. Otherwise the result's `complete` and its `runs` tell what happened.
    """
    from orchestrator.comparison.plan import build
    from orchestrator.comparison.plan.shared_start import parse_share
    from orchestrator.comparison.results.write import as_data
    from orchestrator.comparison.run import run_comparison
    from orchestrator.settings import load_settings
    from orchestrator.support.aio import run_interruptibly

    if not tasks or not all(isinstance(task, str | Path) for task in tasks):
        raise InputError('Give each task as an argument, as in compare("a.yaml", "b.yaml").')
    _check_lists(arms=arms, sweeps=sweeps, from_runs=from_runs, gpus=gpus, settings=settings)
    _check_range(1, 1000, repeats=repeats, max_repeats=max_repeats)
    _check_range(1, 2**32, jobs=jobs)
    _check_range(0, 2**32, seed=seed)
    request = build.CompareRequest(
        tasks=[Path(task) for task in tasks],
        settings=load_settings(runs_dir),
        sets=settings,
        arms=None if arms is None else ",".join(arms),
        sweeps=sweeps,
        repeats=repeats,
        max_repeats=max_repeats,
        shared_start=None if shared_start is None else parse_share(str(shared_start)),
        starts=[str(start) for start in from_runs],
        jobs=jobs,
        gpus=build.parse_gpus(",".join(map(str, gpus))) if gpus else (),
        cluster=cluster,
        max_cost=None if max_cost is None else build.parse_cap(str(max_cost)),
        seed=seed,
        name=name,
        rehearse=rehearse,
    )
    conclusion = run_interruptibly(run_comparison(request, lambda *_: None, lambda _: None))
    if conclusion.outage:
        raise conclusion.outage
    if conclusion.exit_code == InputError.exit_code:
        reasons = (outcome.message for outcome in conclusion.results.all_runs.values())
        raise InputError(next(filter(None, reasons), "No run of the comparison could begin."))
    return as_data(conclusion.results)


def _find(run: str | Path, runs_dir: str | Path | None) -> "RunFolder":
    from orchestrator.journal.folder import find_run
    from orchestrator.settings import load_settings

    return find_run(run, load_settings(runs_dir).runs_dir)


def _check_lists(**arguments: object) -> None:
    """To a type checker a string is a sequence of strings, so it would not notice this slip."""
    for name, value in arguments.items():
        if isinstance(value, str):
            raise InputError(f"{name} takes a list, as in {name}=[{value!r}].")


def _check_range(least: int, most: int, **arguments: int | None) -> None:
    for name, value in arguments.items():
        if value is not None and not least <= value <= most:
            raise InputError(f"{name} must be from {least} to {most}, and is {value}.")
