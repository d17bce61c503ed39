"""What a comparison will take and what it can find, as said before anything is spent."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import fmean

from orchestrator.comparison.plan.costs import most_costs, total_spent
from orchestrator.comparison.plan.model import ComparisonPlan, PlannedRun
from orchestrator.comparison.plan.rounds import RoundProgress
from orchestrator.comparison.results.outcome import Outcomes, RunOutcome
from orchestrator.comparison.stats import forecast, permutation
from orchestrator.comparison.stats.intervals import ALPHA
from orchestrator.support.text import plural
from orchestrator.support.units import rough_duration, rough_money

Amounts = Mapping[PlannedRun, float]


def estimates(
    plan: ComparisonPlan, outcomes: Outcomes, max_cost: float | None, at_once: int
) -> list[tuple[str, str]]:
    rounds = RoundProgress(plan, outcomes)
    rows = [
        ("runs", _runs(plan, len(outcomes), len(rounds.unfinished))),
        ("order", f"shuffled with --seed {plan.seed}"),
        ("main question", f"{plan.challengers[0]} against {plan.control}, at the full budget"),
    ]
    if plan.rehearsal:
        rows.append(("most it can cost", "nothing: this is a rehearsal"))
    else:
        cases = _cases(plan, rounds, at_once)
        rows += _costs(plan, outcomes, rounds, cases, max_cost)
        rows.append((f"time at --jobs {at_once}", _time(plan, outcomes, rounds, cases, at_once)))
    return rows + _what_it_can_find(plan)


def _runs(plan: ComparisonPlan, planned: int, left: int) -> str:
    most = "at most " if plan.stops_early else ""
    runs = f"{most}{planned:,}: {len(plan.arms)} arms"
    runs += " and a shared start" if plan.shared_start else ""
    runs += f", {most}{plural(plan.repeats, 'repeat')}"
    if plan.strata > 1:
        runs += f" for each of {plan.strata} {'starts' if plan.tasks[0].starts else 'tasks'}"
    runs += f"; {most}{left:,} left" if left < planned else ""
    looks = plan.design.looks
    return runs + (f"; may stop after any round from {looks.start} on" if len(looks) > 1 else "")


def _cases(plan: ComparisonPlan, rounds: RoundProgress, at_once: int) -> dict[str, Amounts]:
    """For each thing that may be true of the arms, the chance that each run will be made."""
    if not plan.stops_early:
        return {"": dict.fromkeys(rounds.unfinished, 1.0)}
    leads = {" if the arms are alike": 0.0}
    if found := forecast.detectable(plan.design):
        leads[" with the lead that it can find"] = found.deviations
    return {words: _chances(plan, rounds, at_once, lead) for words, lead in leads.items()}


def _chances(plan: ComparisonPlan, rounds: RoundProgress, at_once: int, lead: float) -> Amounts:
    lasts = forecast.chance_to_last(plan.design, lead)
    ahead = rounds.rounds_at_once(at_once)

    def chance(planned_run: PlannedRun) -> float:
        last_look = max(planned_run.repeat - ahead, 0)  # before it starts
        needs = (
            lasts[max(last_look, decision.rounds)] / lasts[decision.rounds]
            if lasts[decision.rounds]
            else 1
            for decision in rounds.open_decisions(planned_run)
        )
        return 1 - math.prod(1 - need for need in needs)

    return {planned_run: chance(planned_run) for planned_run in rounds.unfinished}


def _likely_rest(
    outcomes: Outcomes, limits: Amounts, spent: Callable[[RunOutcome], float | None]
) -> Amounts:
    """What each run has yet to spend: as much as those like it did, or else its whole budget."""
    seen = defaultdict(list)
    for planned_run, outcome in outcomes.items():
        if outcome.counted and (amount := spent(outcome)) is not None:
            seen[planned_run.kind].append(amount)
    usual = {kind: fmean(amounts) for kind, amounts in seen.items()}
    return {
        run: max(usual.get(run.kind, limits[run]) - (spent(outcome) or 0), 0)
        for run, outcome in outcomes.items()
    }


def _costs(
    plan: ComparisonPlan,
    outcomes: Outcomes,
    rounds: RoundProgress,
    cases: Mapping[str, Amounts],
    max_cost: float | None,
) -> list[tuple[str, str]]:
    limits = most_costs(plan, outcomes)
    spent = total_spent(outcomes)
    cap = math.inf if max_cost is None else max(max_cost, spent)
    rest = _likely_rest(outcomes, limits, lambda run: run.cost)
    expected = "unknown until a run of each arm has ended"
    if all(math.isfinite(rest[run]) for run in rounds.unfinished):
        expected = "; ".join(
            rough_money(min(spent + sum(rest[run] * c for run, c in chances.items()), cap)) + words
            for words, chances in cases.items()
        )
    total = spent + sum(max(limits[r] - (outcomes[r].cost or 0), 0) for r in rounds.unfinished)
    return [("expected cost", expected), ("most it can cost", _most_cost(total, cap, spent))]


def _most_cost(total: float, cap: float, spent: float) -> str:
    if total == math.inf:
        return "unknown: only budget.cost, or budget.tokens with a known price, bounds it"
    words = rough_money(total)
    if cap < total:
        words = f"{rough_money(cap)} by --max-cost ({words} without it)"
    return words + (f", of which {rough_money(spent)} is spent" if spent else "")


def _time(
    plan: ComparisonPlan,
    outcomes: Outcomes,
    rounds: RoundProgress,
    cases: Mapping[str, Amounts],
    at_once: int,
) -> str:
    first_round = (run for run in outcomes if run.repeat == 1)
    budgets = {run.kind: plan.task_of(run).budget.time or math.inf for run in first_round}
    limits = {run: budgets[run.kind] for run in outcomes}
    rest = _likely_rest(outcomes, limits, lambda run: run.seconds)
    if not all(math.isfinite(rest[run]) for run in rounds.unfinished):
        return "unknown without budget.time, until a run of each arm has ended"

    def duration(chances: Amounts) -> str:
        """As if the shared starts went first, and each wave of runs took the mean of its runs."""
        runs = defaultdict[bool, float](float)
        seconds = defaultdict[bool, float](float)
        for run, chance in chances.items():
            runs[run.is_shared_start] += chance
            seconds[run.is_shared_start] += chance * rest[run]
        waves = (math.ceil(n / at_once) * seconds[kind] / n for kind, n in runs.items() if n)
        return rough_duration(sum(waves))

    times = [duration(chances) + words for words, chances in cases.items()]
    if plan.stops_early:
        times.append(f"{duration(dict.fromkeys(rounds.unfinished, 1.0))} for every round")
    return "; ".join(times) + ", plus setup and scoring"


def _what_it_can_find(plan: ComparisonPlan) -> list[tuple[str, str]]:
    tests = len(plan.challengers)
    if plan.method == "means":
        least = permutation.smallest_p(plan.repeats, plan.strata, tests)
        fewest = permutation.fewest_repeats(plan.strata, tests)
    else:
        least = forecast.smallest_p(plan.design)
        fewest = forecast.fewest_repeats(plan.design)
    words = f"{least:.2g}" + (f", allowing for {tests} arms" if tests > 1 else "")
    if least > ALPHA:
        flag = "--max-repeats" if plan.stops_early else "--repeats"
        words += (
            f". No result can reach {ALPHA}, so the answer will be 'cannot tell'; "
            f"that takes {flag} {fewest} or more"
        )
    rows = [("smallest p", words)]
    if plan.method == "ranks" and (lead := forecast.detectable(plan.design)):
        words = (
            f"an arm whose run wins {lead.chance_to_win:.0%} of the time (a lead of "
            f"{lead.deviations:.2g} standard deviations), 4 times in 5"
        )
        less = "; less, if runs from one start are alike" if plan.shared_start else ""
        rows.append(("it can find", words + less))
    return rows
