"""`status` and `list`."""

from collections import Counter
from typing import TYPE_CHECKING

from orchestrator.cli.options import AsJson, RunName, RunsDir, locate
from orchestrator.cli.ui.console import say, say_json, table, warn
from orchestrator.errors import InputError

if TYPE_CHECKING:
    from orchestrator.journal.folder import RunFolder


def status(run: RunName, as_json: AsJson = False, runs_dir: RunsDir = None) -> None:
    """Show what a run is doing, how much of its budget it has used, and its instances."""
    from orchestrator.journal.status import read_status

    folder = locate(run, runs_dir)
    if as_json:
        say_json(read_status(folder).to_dict())
    else:
        _show(folder)


def _show(folder: "RunFolder") -> None:
    from orchestrator.cli.ui.details import instance_table, now_rows, usage_rows
    from orchestrator.cli.ui.summary import summary
    from orchestrator.journal.reader import JournalReader
    from orchestrator.journal.status import status_of
    from orchestrator.report.data.activity import Activity

    supervised = folder.is_locked()  # first, so that a run that ends now is no crash
    reader = JournalReader(folder.journal, skim=True)
    activity = Activity()
    for event in reader.events():
        activity.apply(event, reader.state)
    found = status_of(folder, reader.state, supervised)
    is_running = found.state == "running"
    rows = [
        *(now_rows(folder, activity) if is_running else ()),
        *usage_rows(reader.state, is_running),
    ]
    say(summary(found, folder, rows))
    if found.message:
        say(f"\n{found.message}")
    if found.instances:
        say(f"\n{instance_table(reader.state)}")


def list_runs(as_json: AsJson = False, runs_dir: RunsDir = None) -> None:
    """List the runs, and the containers and images that each still has."""
    from orchestrator.journal.describe import state_word
    from orchestrator.journal.folder import all_runs
    from orchestrator.journal.status import read_status
    from orchestrator.runner.cleanup import leftovers, setup_name
    from orchestrator.settings import load_settings
    from orchestrator.support.units import format_score, rough_duration, rough_money

    root = load_settings(runs_dir).runs_dir.resolve()
    statuses = {}
    for folder in all_runs(root):
        try:
            statuses[folder.path] = read_status(folder)
        except InputError as error:
            warn(str(error))
    if as_json:
        say_json([found.to_dict() for found in statuses.values()])
        return

    kept = leftovers(root, warn=warn)
    rows: list[tuple[str, ...]] = [
        ("run", "state", "reason", "instances", "time", "cost", "best", "keeps")
    ]
    for path in sorted(statuses.keys() | kept.keys()):
        counted = Counter(leftover.what for leftover in kept.get(path, []))
        keeps = ", ".join(what if n == 1 else f"{n} x {what}" for what, n in counted.items())
        name = str(path.relative_to(root))
        if found := statuses.get(path):
            name += " (rehearsal)" if found.rehearsal else ""
            spent = rough_duration(found.spent.seconds), rough_money(found.spent.cost)
            state = state_word(found.state), found.reason or "-", str(len(found.instances))
            rows.append((name, *state, *spent, format_score(found.best), keeps))
        elif setup := setup_name(path):
            rows.append((setup, "cached" if path.exists() else "deleted", *"-----", keeps))
        else:
            rows.append((name, "unreadable" if path.exists() else "deleted", *"-----", keeps))
    say(table(rows) if rows[1:] else f"There are no runs in {root}.")
