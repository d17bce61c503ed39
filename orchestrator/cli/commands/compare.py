"""`compare`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.detach import Background, fork_to_background
from orchestrator.cli.options import AsJson, Detach, NoCache, RunsDir, Sets
from orchestrator.cli.ui.console import complain, say, say_json, table, warn
from orchestrator.errors import InputError

if TYPE_CHECKING:
    from orchestrator.comparison.plan.build import CompareRequest
    from orchestrator.comparison.plan.model import ComparisonPlan
    from orchestrator.comparison.results.outcome import Outcomes
    from orchestrator.comparison.results.tables import ResultTable
    from orchestrator.comparison.run import Conclusion

Repeats = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, max=1000, help="Run each arm N times. Default: compare.repeats, or 5."
    ),
]
MaxRepeats = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, max=1000, help="Stop once the answer is clear, or after N repeats."
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        metavar="J",
        min=1,
        help="How many runs go at once. Default: 1, or one for each GPU or worker thread.",
    ),
]
MaxCost = Annotated[
    str | None,
    typer.Option(
        metavar="USD", help="The most that all runs together may cost. It needs budget.cost."
    ),
]
Gpus = Annotated[
    str | None, typer.Option(metavar="0,1", help="Give each run one of these GPUs to itself.")
]
Rehearse = Annotated[
    bool, typer.Option("--rehearse", help="Test every arm for free, with a script as the model.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print the plan and its cost, and run nothing.")
]


def compare(
    tasks: Annotated[
        list[Path], typer.Argument(metavar="TASK", help="Task files, or their folders.")
    ],
    arms: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="What to compare: presets, strategy files, or names from compare.arms.",
        ),
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        typer.Option(
            "--sweep",
            metavar="KEY=A,B",
            help="In place of --arms, make an arm for each value of a key. Twice makes a grid.",
        ),
    ] = None,
    repeats: Repeats = None,
    max_repeats: MaxRepeats = None,
    shared_start: Annotated[
        str | None,
        typer.Option(
            metavar="25%", help="Spend this much of the budget once, and branch every arm from it."
        ),
    ] = None,
    jobs: Jobs = None,
    starts: Annotated[
        list[str] | None,
        typer.Option(
            "--from", metavar="RUN[@POINT]", help="Start every arm from this run. Repeatable."
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="The comparison's name. Default: TASK-compare."
        ),
    ] = None,
    max_cost: MaxCost = None,
    gpus: Gpus = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Send the runs to this Dask scheduler.")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=2**32,
            help="The seed that shuffles the order of the runs. Default: random.",
        ),
    ] = None,
    rehearse: Rehearse = False,
    dry_run: DryRun = False,
    detach: Detach = False,
    no_cache: NoCache = False,
    as_json: AsJson = False,
    sets: Sets = None,
    runs_dir: RunsDir = None,
) -> None:
    """Run several strategies at the same budget, and test whether one does better.

    Each strategy or variant under comparison is called an arm. To resume a comparison, give the
    same command again.
    """
    background = detach_if_asked(detach, dry_run, as_json)

    from orchestrator.comparison.plan import build
    from orchestrator.comparison.plan.shared_start import parse_share
    from orchestrator.settings import load_settings

    request = build.CompareRequest(
        tasks=tasks,
        settings=load_settings(runs_dir),
        sets=sets or (),
        arms=arms,
        sweeps=sweeps or (),
        repeats=repeats,
        starts=starts or (),
        name=name,
        seed=seed,
        rehearse=rehearse,
        jobs=jobs,
        gpus=() if gpus is None else build.parse_gpus(gpus),
        max_cost=None if max_cost is None else build.parse_cap(max_cost),
        cluster=cluster,
        no_cache=no_cache,
        max_repeats=max_repeats,
        shared_start=None if shared_start is None else parse_share(shared_start),
    )
    if conclusion := carry_out(request, dry_run, as_json, background):
        raise typer.Exit(conclusion.exit_code)


def detach_if_asked(detach: bool, dry_run: bool, as_json: bool) -> Background | None:
    if dry_run and as_json:
        raise InputError("--dry-run has no results for --json to print. Keep one of the two.")
    if detach and (dry_run or as_json):
        other = "--dry-run" if dry_run else "--json"
        raise InputError(
            f"{other} prints to this terminal, which --detach leaves. Keep one of the two."
        )
    return fork_to_background() if detach else None


def carry_out(
    request: "CompareRequest", dry_run: bool, as_json: bool, background: Background | None
) -> "Conclusion | None":
    """Run a comparison and print its results. A dry run has none."""
    from orchestrator.comparison import run
    from orchestrator.comparison.results.write import as_data
    from orchestrator.journal.folder import OUTPUT
    from orchestrator.support.aio import run_interruptibly

    tell = complain if as_json else say

    def announce(plan: "ComparisonPlan", outcomes: "Outcomes", at_once: int) -> None:
        if background:
            folder = request.settings.runs_dir.resolve() / plan.name
            background.leave_terminal(plan.name, folder / OUTPUT, folder)
        _announce(tell, request.max_cost, plan, outcomes, at_once)

    if dry_run:
        run.preview(request, announce)
        return None
    conclusion = run_interruptibly(run.run_comparison(request, announce, tell))
    if as_json:
        say_json(as_data(conclusion.results))
    elif conclusion.exit_code != InputError.exit_code:
        _show(conclusion)
    if conclusion.outage:
        complain(f"error: {conclusion.outage}")
    return conclusion


def _announce(
    tell: Callable[[str], None],
    max_cost: float | None,
    plan: "ComparisonPlan",
    outcomes: "Outcomes",
    at_once: int,
) -> None:
    from orchestrator.comparison.plan import preview
    from orchestrator.comparison.plan.estimates import estimates

    for planned_task in plan.tasks:
        tell(f"{planned_task.name}\n{table(preview.terms(plan, planned_task))}\n")
        tell(_laid_out(preview.how_arms_differ(plan, planned_task)))
    tell(table(estimates(plan, outcomes, max_cost, at_once)) + "\n")
    for warning in preview.warnings(plan, at_once):
        warn(warning)


def _show(conclusion: "Conclusion") -> None:
    from orchestrator.cli.ui.summary import short
    from orchestrator.comparison.plan.costs import total_spent
    from orchestrator.comparison.results import caveats, tables, verdict
    from orchestrator.comparison.results.period.sweep import sweep_result
    from orchestrator.journal.folder import REPORT
    from orchestrator.support.units import rough_money

    results = conclusion.results
    folder = conclusion.folder.path
    for task in results.tasks:
        if results.counted(task.name):
            say(f"\n{task.name}\n")
            say("\n".join(map(_laid_out, tables.of_task(results, task))))
    if len(results.tasks) > 1:
        say(_laid_out(tables.against_control(results)))
    say("\n".join([*verdict.verdicts(results), *caveats.caveats(results)]))
    if sweep := sweep_result(results):
        say(f"\n{sweep.verdict}")
    if spent := total_spent(results.all_runs):
        say(f"\nAll runs together, counted or not, have cost {rough_money(spent)}.")
    say(f"\nThe report is {short(folder / REPORT)}, beside results.csv and results.json.")
    if not (results.is_complete or results.plan.rehearsal):
        say("To resume the comparison, give the same command again.")


def _laid_out(shown: "ResultTable") -> str:
    return f"{shown.title}\n{table([shown.header, *shown.rows])}\n"
