"""Runs comparisons in this process, against a provider whose agents score what a test decides."""

import csv

from orchestrator.comparison.plan.build import CompareRequest
from orchestrator.comparison.plan.estimates import estimates
from orchestrator.comparison.results.write import as_data
from orchestrator.comparison.run import run_comparison
from orchestrator.settings import load_settings
from orchestrator.support.aio import run_interruptibly
from tests.fakes import bash
from tests.harness import SCORE, VALUE, working

# The provider tells the arms apart by a rule, which reaches it in every request.
MARKED = {"ours": {"rules": ["OURS"]}, "continue": {}}


def scoring(ours, control):
    """Each step writes the next of its arm's values."""
    values = {True: iter(ours), False: iter(control)}
    return working(lambda seen: bash(f"echo {next(values['OURS' in seen.system])} > value"))


def write_task(lab, **keys):
    usual = {"score": SCORE, "budget": {"steps": 1}, "compare": {"arms": MARKED, "repeats": 1}}
    return lab.task(VALUE, **usual | keys)


def request(lab, **flags):
    return CompareRequest(
        **{"tasks": [lab.file], "settings": load_settings(), "name": "trial"} | flags
    )


class Compared:
    def __init__(self, lab, **flags):
        self.told, self.estimates = [], {}

        def announce(plan, outcomes, at_once):
            self.estimates = dict(estimates(plan, outcomes, flags.get("max_cost"), at_once))

        work = run_comparison(request(lab, **flags), announce, self.told.append)
        conclusion = run_interruptibly(work)
        self.folder, self.exit_code = conclusion.folder, conclusion.exit_code
        self.results = conclusion.results
        self.data = as_data(conclusion.results)
        self.runs = {run["run"]: run for run in self.data["runs"]}


def csv_rows(lab):
    with (lab.runs / "trial" / "results.csv").open() as file:
        return list(csv.DictReader(file))
