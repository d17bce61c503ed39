"""`status` and `list`."""

from collections import Counter

from orchestrator.cli.options import AsJson, RunName, RunsDir, locate
from orchestrator.cli.ui.console import complain, say, say_json, table
from orchestrator.errors import InputError


def status(run: RunName, as_json: AsJson = False, runs_dir: RunsDir = None) -> None:
    """Show a run's state, spending, scores and instances."""
    from orchestrator.cli.ui.summary import summary
    from orchestrator.journal.status import read_status

    folder = locate(run, runs_dir)
    found = read_status(folder)
    if as_json:
        say_json(found.to_dict())
        return
    say(summary(found, folder))
    if found.message:
        say(f"\n{found.message}")
    rows = [
        ("instance", "lane", "ended by", "note by"),
        *(
            (str(i.number), str(i.lane), i.ended_by or "-", i.note_origin or "-")
            for i in found.instances
        ),
    ]
    if found.instances:
        has_forked = any(i.lane != 1 for i in found.instances)
        say(f"\n{table(rows if has_forked else [(row[0], *row[2:]) for row in rows])}")


def list_runs(as_json: AsJson = False, runs_dir: RunsDir = None) -> None:
    """List the runs, and the containers and images that each still has."""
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
            complain(f"warning: {error}")
    if as_json:
        say_json([found.to_dict() for found in statuses.values()])
        return

    kept = leftovers(root)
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
            state = found.state, found.reason or "-", str(len(found.instances))
            rows.append((name, *state, *spent, format_score(found.best), keeps))
        elif setup := setup_name(path):
            rows.append((setup, "cached" if path.exists() else "deleted", *"-----", keeps))
        else:
            rows.append((name, "unreadable" if path.exists() else "deleted", *"-----", keeps))
    say(table(rows) if rows[1:] else f"There are no runs in {root}.")
