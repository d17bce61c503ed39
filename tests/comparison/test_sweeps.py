"""`--sweep`, the ages of instances, and the sentences that explain a lead."""

import itertools
import json
from dataclasses import replace

import pytest

from orchestrator.comparison.plan.build import wanted_plan
from orchestrator.comparison.results.aggregate import analyse
from orchestrator.comparison.results.outcome import Gain, RunOutcome
from orchestrator.comparison.results.period.ages import by_age
from orchestrator.comparison.results.period.charts import age_charts, sweep_charts
from orchestrator.comparison.results.period.sweep import sweep_result
from orchestrator.comparison.results.verdict import verdicts
from orchestrator.comparison.results.write import as_data
from orchestrator.errors import InputError
from tests.comparison.rig import Compared, request, write_task
from tests.fakes import bash
from tests.harness import SCORE, working

LOW, HIGH = [1, 2, 3, 4, 5, 6], [11, 12, 13, 14, 15, 16]


def plan_of(lab, task=None, **flags):
    write_task(lab, **{"reset": {}, "compare": {"repeats": 6}} | (task or {}))
    return wanted_plan(request(lab, **flags))


def results_of(plan, outcome):
    return analyse(plan, {run: outcome(run.arm, run.repeat - 1) for run in plan.planned_runs()})


def ended(best, steps=10, early=None, **more):
    """`early` is its best by its own scorings after 10 steps."""
    gains = [Gain(0), Gain(best if early is None else early, steps=10), Gain(best, steps=steps)]
    known = {"counted": True, "best": best, "baseline": 0, "steps": steps, "attempts": 2} | more
    return RunOutcome("finished", "budget_cost", gains=gains, own_gains=gains, **known)


def test_a_sweep_makes_an_arm_for_each_value_and_adds_the_control(lab):
    plan = plan_of(lab, sweeps=["reset.every=30m,1h"])
    assert plan.arms == ("reset.every=30m", "reset.every=1h", "continue")
    resets = [plan.tasks[0].task(arm).reset for arm in plan.arms]
    assert [reset.enabled and reset.every for reset in resets] == [1800, 3600, False]


def test_two_sweeps_make_a_grid_that_may_hold_its_own_control(lab):
    plan = plan_of(lab, sweeps=["model=openai/a,openai/b", "strategy=blank,continue"])
    assert (len(plan.arms), plan.control) == (4, "model=openai_a+continue")
    task = plan.tasks[0].task("model=openai_b+blank")
    assert (task.model.name, task.carry) == ("openai/b", ())


def test_a_value_may_be_a_list(lab):
    plan = plan_of(lab, sweeps=["note.sections=[Ideas, Facts],Plans"])
    sections = [plan.tasks[0].task(arm).note.sections for arm in plan.challengers]
    assert sections == [("Ideas", "Facts"), ("Plans",)]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"sweeps": ["reset.every"]}, "two or more different values"),
        ({"sweeps": ["reset.every=1h,1h"]}, "two or more different values"),
        ({"sweeps": ["reset.every=1h,60m"]}, "are the same in"),
        ({"sweeps": ["reset.evry=1h,2h"]}, "--sweep reset.evry.*every"),
        ({"sweeps": ["reset.every=1h,soon"]}, "--sweep reset.every"),
        ({"sweeps": ["budget.steps=2,3"]}, "every arm must share"),
        ({"sweeps": ["reset.steps=1,2", "reset.steps=3,4"]}, "a key twice"),
        ({"sweeps": ["reset.steps=1,2"], "arms": "blank,continue"}, "cannot go with --arms"),
        ({"sweeps": [f"reset.steps={','.join(map(str, range(1, 66)))}"]}, "65 arms"),
    ],
)
def test_a_bad_sweep_is_refused(lab, flags, complaint):
    with pytest.raises(InputError, match=complaint):
        plan_of(lab, **flags)


@pytest.mark.parametrize(("direction", "sign"), [("maximize", 1), ("minimize", -1)])
def test_the_best_value_is_named_with_those_that_cannot_be_told_from_it(lab, direction, sign):
    task = {"score": SCORE | {"direction": direction}}
    plan = plan_of(lab, task, sweeps=["reset.steps=1,2,4"])
    values = dict(zip(plan.arms, [LOW, HIGH, [x - 1.5 for x in HIGH], LOW], strict=True))
    results = results_of(plan, lambda arm, n: ended(sign * values[arm][n]))
    assert sweep_result(results).verdict == (
        "The best of the sweep was reset.steps=2. We cannot tell reset.steps=4 from it. It did "
        "clearly better than reset.steps=1. reset.steps=2 did better than the control, continue."
    )
    (chart,) = sweep_charts(results, results.tasks[0])
    control, *_, line = chart.series
    assert list(chart.x.ticks.values()) == ["1", "2", "4"]
    assert [point.y * sign for point in (control.points[0], *line.points)] == [3.5, 3.5, 13.5, 12]


@pytest.mark.slow
def test_ages_show_where_gains_and_thinking_dry_up(lab):
    numbers = itertools.count(2)

    def step(seen):
        if seen.turn == 0:
            return bash(f"echo {next(numbers)} > value; score", thinking="Think. " * 50)
        return bash("true", thinking="Hm.")

    lab.serve(working(step))
    write_task(lab, budget={"steps": 3}, reset={}, compare={"repeats": 1})
    compared = Compared(lab, sweeps=["reset.steps=1,2"])
    steps = [step for run in compared.results.outcomes.values() for step in run.aged_steps]
    bins = by_age(steps, "steps")
    assert [(b.age, b.steps, b.gains_per_100_steps) for b in bins] == [
        (1, 6, 100),
        (2, 2, 0),
        (3, 1, 0),
    ]
    assert bins[0].thinking > 10 * bins[1].thinking
    titles = [chart.title for chart in age_charts(compared.results, compared.results.tasks[0])]
    page = (compared.folder.path / "report.html").read_text()
    assert titles[:2] == ["Gains by age", "Thinking by age"]
    assert all(title in page for title in [*titles, "By reset.steps", "By attempts"])
    stored = json.loads((compared.folder.path / "results.json").read_text())
    assert stored["sweep"]["values"]["reset.steps=2"] == {"reset.steps": "2"}
    assert Compared(lab, sweeps=["reset.steps=1,2"]).told[0].startswith("Nothing is left")


@pytest.mark.parametrize(
    ("steps", "early", "words"),
    [
        ((20, 10), LOW, "may explain its lead: after the same number of steps, we cannot"),
        ((20, 10), [0] * 6, "explains its lead: after the same number of steps, continue is"),
        ((20, 10), HIGH, "does not explain its lead"),
        ((10, 20), HIGH, "comes from better steps"),
    ],
)
def test_the_verdict_says_whether_more_steps_explain_a_lead(lab, steps, early, words):
    def outcome(arm, n):
        return ended(HIGH[n], steps[0], early[n]) if arm == "memento" else ended(LOW[n], steps[1])

    (verdict,) = verdicts(results_of(plan_of(lab), outcome))
    assert verdict.startswith("memento did better")
    assert words in verdict


def test_a_run_too_short_for_any_gain_explains_no_lead_away(lab):
    def outcome(arm, n):
        if arm == "memento":
            return ended(HIGH[n], 20)
        return ended(LOW[n]) if n else replace(ended(0, 1), own_gains=[Gain(0)])

    (verdict,) = verdicts(results_of(plan_of(lab), outcome))
    assert "cannot be compared after the same number of steps" in verdict


@pytest.mark.parametrize(
    ("confirm", "noise", "is_warned"), [(0, 0, False), (0, 0.1, True), (3, 0.1, False)]
)
def test_a_lead_with_a_noisy_scorer_may_be_luck_unless_confirmed(lab, confirm, noise, is_warned):
    def outcome(arm, n):
        return ended((HIGH if arm == "memento" else LOW)[n], baseline=noise * n)

    plan = plan_of(lab, {"score": SCORE | {"confirm": confirm}})
    (verdict,) = verdicts(results_of(plan, outcome))
    assert ("The lead may be luck" in verdict) == is_warned
    assert "more steps" not in verdict


# One pair of runs is out of order: p is 0.008, which is a finding only if nothing else was tried.
NEARLY_HIGH = [11, 12, 13, 14, 15, 5.5]


@pytest.mark.parametrize(
    ("values", "flags", "worse"),
    [
        ("1,2,3", {}, ["reset.steps=2", "reset.steps=3"]),
        ("1,2,3,4,5", {}, []),  # it was the best of 10 pairs, not of 4
        ("1,2,3", {"max_repeats": 30}, []),  # and this is an early look
    ],
)
def test_a_sweep_allows_for_every_pair_and_every_look(lab, values, flags, worse):
    plan = plan_of(lab, sweeps=[f"reset.steps={values}"], **flags)

    def outcome(arm, n):
        return ended((NEARLY_HIGH if arm == "reset.steps=1" else LOW)[n]) if n < 6 else RunOutcome()

    found = sweep_result(results_of(plan, outcome))
    assert (found.best, found.worse) == ("reset.steps=1", worse)


@pytest.mark.parametrize(("tasks", "flags"), [(1, {"max_repeats": 30}), (7, {})])
def test_equal_steps_allow_for_as_many_looks_and_tasks_as_the_verdict(lab, tasks, flags):
    keys = {"reset": {}, "compare": {"repeats": 6}}
    files = [write_task(lab, name=f"t{n}", **keys).rename(f"t{n}.yaml") for n in range(tasks)]

    def outcome(arm, n):
        return ended((NEARLY_HIGH if arm == "memento" else LOW)[n]) if n < 6 else RunOutcome()

    data = as_data(results_of(wanted_plan(request(lab, tasks=files, **flags)), outcome))
    (contrast,) = data["equal_steps"]["tasks"][0]["contrasts"]
    assert contrast["finding"] == "cannot_tell"
    assert [contrast] == data["tasks"][0]["contrasts"]
    assert data["equal_steps"]["contrasts"] == data["contrasts"]


def test_a_sweep_whose_runs_all_tie_names_no_best(lab):
    plan = plan_of(lab, sweeps=["strategy=continue,blank"])
    verdict = sweep_result(results_of(plan, lambda arm, n: ended(1))).verdict
    assert verdict == "No arm of the sweep did better than another. continue is the control."
