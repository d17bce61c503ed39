"""What a reader must know before quoting a comparison's verdict."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from orchestrator.comparison.plan.model import PlannedTask
from orchestrator.comparison.results import numbers
from orchestrator.comparison.results.aggregate import Results
from orchestrator.comparison.stats.intervals import ALPHA
from orchestrator.support.text import plural

_UNEQUAL_SHARES = 0.1  # of the budget


def caveats(results: Results) -> list[str]:
    found = [*_of_the_runs(results), *_of_the_terms(results)]
    if results.plan.rehearsal:  # it has no verdict
        return found
    return [*found, *_of_the_arms(results), *_of_the_checks(results), *_of_the_statistics(results)]


def _of_the_runs(results: Results) -> Iterator[str]:
    runs = results.all_runs
    if waiting := sum(outcome.state == "pending" for outcome in runs.values()):
        most = "at most " if results.plan.stops_early else ""
        yield f"Still to come: {most}{waiting} of {plural(len(runs), 'run')}."
    for planned_run, outcome in runs.items():
        if outcome.counted or outcome.state == "pending":
            continue
        if results.rounds.needs(planned_run):
            yield f"Not counted: {planned_run.run} {numbers.how_it_ended(outcome)}"
        else:
            yield f"Not counted: {planned_run.run} had not ended when its arm was decided."
    if finished := [s.run for s, o in results.shared_starts.items() if o.finished_the_task]:
        yield (
            f"The task was finished within {', '.join(finished)}, so no arm went on from there. "
            "The verdict is about runs that are not finished by then."
        )
    if unscored := [s.run for s, o in results.outcomes.items() if o.counted and o.value is None]:
        yield (
            f"No valid score, or none that was confirmed: {', '.join(unscored)}. Such a run ranks "
            "below all others, and leaves its arm's mean unknown."
        )
    if idle := [planned.run for planned, outcome in runs.items() if outcome.could_afford_no_step]:
        yield (
            f"The budget paid for no step of {', '.join(idle)}, which says nothing about an arm. "
            "Raise it, under a new --name."
        )
    if touched := [planned_run.run for planned_run, outcome in runs.items() if outcome.touched]:
        yield f"A person stopped, reset, steered, entered or changed {', '.join(touched)}."


def _of_the_terms(results: Results) -> Iterator[str]:
    invocations = results.plan.invocations
    if results.plan.method == "means":
        yield (
            "This comparison keeps the method of the earlier version that began it: a test of "
            "means, which one poor run can sway. A new comparison is decided by ranks."
        )
    if len(looks := sorted({invocation.repeats for invocation in invocations})) > 1:
        yield (
            f"Repeats were raised after the start ({', then '.join(map(str, looks))}). If that was "
            f"because of the results, hold p to {ALPHA / len(looks):.2g} instead of {ALPHA}. "
            "Next time, --max-repeats allows for such looks."
        )
    versions = {v for run in results.outcomes.values() for v in (run.version or "").split()}
    if len(versions) > 1:
        yield f"The runs were made by several versions: {', '.join(sorted(versions))}."
    if any(invocation.prompts != invocations[0].prompts for invocation in invocations):
        yield "The built-in prompts changed after the comparison began."


def _of_the_arms(results: Results) -> Iterator[str]:
    plan = results.plan
    shares = {}
    for arm in plan.arms:
        runs = [
            run
            for planned_run, run in results.outcomes.items()
            if planned_run.arm == arm and run.counted
        ]
        should_reset = any(planned_task.task(arm).reset.enabled for planned_task in plan.tasks)
        if runs and should_reset and not any(run.resets or run.forked for run in runs):
            yield f"No run of {arm} was ever reset, so this says nothing about its resets."
        if summarised := sum(run.summarised_for_budget for run in runs):
            yield (
                f"In {plural(summarised, 'run')} of {arm}, the conversation was replaced by a "
                "summary near the end, because the rest of the budget could not pay for all of it. "
                "From there on, that arm had forgotten something too."
            )
        if spent := [run.share for run in runs if run.ran_out_of_budget]:
            shares[arm] = min(fmean(spent), 1)
    if shares and max(shares.values()) - min(shares.values()) > _UNEQUAL_SHARES:
        each = ", ".join(f"{arm} {share:.0%}" for arm, share in shares.items())
        yield (
            f"The arms could spend unequal shares of their budget: {each}. A run ends when its "
            "next request and its note might not fit, which comes sooner in a long conversation. "
            "Read the report's curves at equal cost, or give a larger budget."
        )


def _of_the_checks(results: Results) -> Iterator[str]:
    found = Counter(
        planned_run.arm
        for planned_task in results.plan.tasks
        if not _reset_alike(planned_task)
        for planned_run, run in results.counted(planned_task.name).items()
        if run.found_at_reset
    )
    if found:
        each = ", ".join(f"{plural(count, 'run')} of {arm}" for arm, count in found.items())
        yield (
            f"In {each}, the result came from the check at a reset, which the agent had not asked "
            "for. An arm that resets less gets fewer such checks, so it may have passed through "
            "as good a state unseen."
        )


def _reset_alike(planned_task: PlannedTask) -> bool:
    first, *others = map(planned_task.task, planned_task.arms)
    return all((task.reset, task.fork) == (first.reset, first.fork) for task in others)


def _of_the_statistics(results: Results) -> Iterator[str]:
    if results.plan.stops_early:
        yield from _of_stopping(results)
    elif not results.is_complete and any(c.finding != "cannot_tell" for c in results.contrasts):
        yield (
            "A finding is provisional until every run is counted: p does not allow for stopping "
            "at a good moment, and the runs that are missing may not be like the others."
        )
    if tied := [task.name for task in results.tasks if results.mostly_tied(task.name)]:
        yield (
            f"Most runs tie in {', '.join(tied)}. Do not trust the intervals there: a rare result "
            "that no run has had yet could move a mean far outside them. The p-values hold."
        )


def _of_stopping(results: Results) -> Iterator[str]:
    if any(contrast.stopped for contrast in results.contrasts):
        yield (
            "Stopping once a lead is clear tends to overstate it. The findings, the corrected p "
            "and the interval of how often one run wins allow for that. The other figures and "
            "their intervals do not."
        )
    for contrast in results.contrasts:
        own = (s for s, run in results.outcomes.items() if s.arm == contrast.arm and run.counted)
        late = [s.run for s in own if contrast.stopped and s.repeat > (contrast.repeats or 0)]
        if late:
            yield (
                f"Already under way when {contrast.arm} was decided, so in its mean and median but "
                f"not in its verdict: {', '.join(late)}."
            )
