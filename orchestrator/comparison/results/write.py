"""Writes a comparison's results: results.csv, results.json and report.html."""

import io
import json
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import msgspec

from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun
from orchestrator.comparison.results.aggregate import Results, analyse
from orchestrator.comparison.results.caveats import caveats
from orchestrator.comparison.results.outcome import Outcomes, RunOutcome
from orchestrator.comparison.results.page import render_page
from orchestrator.comparison.results.period.sweep import sweep_result
from orchestrator.comparison.results.verdict import verdicts
from orchestrator.comparison.stats.forecast import detectable
from orchestrator.errors import InputError
from orchestrator.journal.folder import REPORT
from orchestrator.report.write import write_index
from orchestrator.support.csv import write_csv
from orchestrator.support.files import write_whole

SCHEMA = 1
_JSON = "results.json"

# Scripts read these by name and by place: add to the end.
COLUMNS = (
    *("task", "arm", "repeat", "run", "best", "best_seen", "baseline", "success", "start"),
    *("counted", "state", "reason", "cost", "tokens", "output_tokens", "seconds", "steps"),
    *("resets", "compactions", "touched", "model", "image", "gpu", "version", "rehearsal"),
    *("attempts", "best_of_all"),
)


def publish(plan: ComparisonPlan, outcomes: Outcomes, folder: ComparisonFolder) -> Results:
    results = analyse(plan, outcomes)
    write_files(rendered(results, folder), folder)
    return results


def rendered(results: Results, folder: ComparisonFolder) -> dict[str, bytes]:
    """By file name."""
    data = as_data(results)
    csv = io.StringIO()
    write_csv(csv, COLUMNS, ([_cell(run[column]) for column in COLUMNS] for run in data["runs"]))
    return {
        "results.csv": csv.getvalue().encode(),
        _JSON: json.dumps(data, indent=2).encode() + b"\n",
        REPORT: render_page(results, folder),
    }


def write_files(files: dict[str, bytes], folder: ComparisonFolder) -> None:
    for name, content in files.items():
        write_whole(folder.path / name, content)
    with suppress(InputError):  # someone else's index.html is in the way
        write_index(folder.path.parent)


def counted_runs(folder: ComparisonFolder) -> set[str]:
    """By what was last published."""
    try:
        data = json.loads((folder.path / _JSON).read_bytes())
        runs = [*data["runs"], *data.get("shared_starts", [])]
        return {run["run"] for run in runs if run["counted"]}
    except (OSError, ValueError, LookupError):
        return set()


def _cell(value: str | float | None) -> str | float | None:
    return json.dumps(value) if isinstance(value, bool) else value


def as_data(results: Results) -> dict[str, Any]:
    """What `compare --json` prints."""
    plan = results.plan
    lead = detectable(plan.design) if plan.method == "ranks" else None
    return {
        "schema": SCHEMA,
        "name": plan.name,
        "rehearsal": plan.rehearsal,
        "complete": results.is_complete,
        "verdict": verdicts(results)[0],
        "caveats": caveats(results),
        "arms": list(plan.arms),
        "control": plan.control,
        "primary": plan.challengers[0],
        "method": plan.method,
        "repeats": results.repeats,
        "max_repeats": plan.repeats if plan.stops_early else None,
        "shared_start": plan.shared_start,
        "detectable": asdict(lead) if lead else None,
        "seed": plan.seed,
        "contrasts": [asdict(contrast) for contrast in results.contrasts],
        "tasks": [asdict(task) for task in results.tasks],
        "equal_steps": asdict(results.equal_steps),
        "sweep": asdict(sweep) if (sweep := sweep_result(results)) else None,
        "runs": [
            _run(planned_run, outcome, plan.rehearsal)
            for planned_run, outcome in results.outcomes.items()
        ],
        "shared_starts": [
            _run(planned_run, outcome, plan.rehearsal)
            for planned_run, outcome in results.shared_starts.items()
        ],
        "sittings": msgspec.json.decode(msgspec.json.encode(plan.invocations)),
    }


def _run(planned_run: PlannedRun, outcome: RunOutcome, rehearsal: bool) -> dict[str, Any]:
    known = asdict(planned_run) | vars(outcome) | {"rehearsal": rehearsal}
    if not outcome.counted:  # or a script that forgot to filter would score it as a loss
        known |= {"best": None, "success": None}
    gains = [gain._asdict() for gain in outcome.gains]
    return {key: known[key] for key in (*COLUMNS, "message")} | {"gains": gains}
