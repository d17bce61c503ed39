"""The public functions. Each returns what `orchestrate status --json` prints.

Imports are inside them so that importing the package, and with it `--help`, stays quick.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any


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

    machine = load_settings(runs_dir)
    loaded = load_task(Path(task), settings, default_sandbox=machine.sandbox)
    origin = None if from_run is None else str(from_run)
    inherited = branch_from(origin, loaded, machine.runs_dir, rehearse, not without_note)
    return resume(create_run(loaded, machine.runs_dir, name, rehearse, inherited).path)


def resume(
    run: str | Path, *, settings: Sequence[str] = (), runs_dir: str | Path | None = None
) -> dict[str, Any]:
    """Carry on with a run, given by its folder or its name. Raises InputError."""
    from orchestrator.journal.folder import find_run
    from orchestrator.runner.launch import launch
    from orchestrator.settings import load_settings
    from orchestrator.support.aio import run_interruptibly

    folder = find_run(run, load_settings(runs_dir).runs_dir)
    return run_interruptibly(launch(folder, settings)).to_dict()


def status(run: str | Path, *, runs_dir: str | Path | None = None) -> dict[str, Any]:
    """Look at a run, whether or not it is running. Raises InputError."""
    from orchestrator.journal.folder import find_run
    from orchestrator.journal.status import read_status
    from orchestrator.settings import load_settings

    return read_status(find_run(run, load_settings(runs_dir).runs_dir)).to_dict()
