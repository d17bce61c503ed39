"""What is settled, said and refused before anything is spent."""

import json

import pytest

from orchestrator.comparison import run
from orchestrator.comparison.execute.local import LocalExecutor
from orchestrator.comparison.plan import build, preview
from orchestrator.comparison.plan.estimates import estimates as estimates_of
from orchestrator.comparison.results.outcome import RunOutcome
from orchestrator.errors import InputError
from orchestrator.task.load.loader import load_task, to_yaml
from tests.comparison.rig import request, write_task
from tests.harness import SCORE, VALUE

BARE = "goal: Go.\nmodel: claude-sonnet-5-6\nsandbox: host\nbudget: {steps: 8}\n"


def plan_of(lab, **flags):
    asked = request(lab, **flags)
    return build.new_plan(build.wanted_plan(asked), asked)


def estimates(lab, max_cost=None, **flags):
    plan = plan_of(lab, **flags)
    outcomes = dict.fromkeys(plan.planned_runs(), RunOutcome())
    return dict(estimates_of(plan, outcomes, max_cost, flags.get("jobs", 1)))


def test_by_default_memento_meets_continue_five_times(lab):
    lab.file.write_text(BARE)
    plan = plan_of(lab)
    assert (plan.challengers, plan.control, plan.repeats) == (["memento"], "continue", 5)
    assert not plan.tasks[0].task("continue").reset.enabled


def test_arms_are_overlays_that_outrank_set_and_survive_being_stored(lab):
    lab.file.write_text(
        BARE + "compare:\n  control: plain\n  arms:\n    plain: continue\n    blank:\n"
        "    other: {model: {name: claude-opus-5-6, extra: {top_k: 5}}, reset: {steps: 3}}\n"
    )
    plan = plan_of(lab, sets=["reset.steps=7"])
    plain, blank, other = map(plan.tasks[0].task, plan.arms)
    assert (plain.reset.enabled, blank.carry, blank.reset.steps) == (False, (), 7)
    assert (other.model.extra, other.reset.steps, plan.control) == ({"top_k": 5}, 3, "plain")

    lab.file.write_text(to_yaml(load_task(lab.file)))
    stored = load_task(lab.file).compare.overlays["other"]
    assert load_task(lab.file, overlay=stored).model == other.model


def test_a_task_key_that_masks_an_arms_preset_is_pointed_out(lab):
    write_task(lab, carry=["note"])
    said = preview.warnings(plan_of(lab, arms="forget,continue"), at_once=1)
    (masked,) = [warning for warning in said if "departs from" in warning]
    assert masked.startswith("forget")
    assert masked.endswith("sets carry.")


def test_the_arms_flag_picks_from_the_tasks_arms_presets_and_files(lab):
    write_task(lab)
    (lab.root / "mine.yaml").write_text("strategy: blank\nnote: {max_tokens: 77}")
    plan = plan_of(lab, arms="ours, ./mine.yaml,forget")
    assert (plan.arms, plan.control) == (("ours", "mine", "forget"), "forget")
    assert plan.tasks[0].task("ours").rules == ("OURS",)
    assert plan.tasks[0].task("mine").note.max_tokens == 77


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("arms: [memento]", "two arms or more"),
        ("arms: [blank, blank]", "blank is named twice"),
        ("arms: [{a: b}, blank]", "compare.arms item 1"),
        ("arms: {a: [b], c: {}}", "compare.arms.a"),
        ("arms: {a/b: {}, c: {}}", "a/b"),
        ("arms: {a: {reset: {evry: 1h}}, b: {}}", "task.yaml:5: reset.evry: unknown key"),
        ("control: blank", "one of the arms: memento or continue"),
        ("repeats: 0", "compare.repeats"),
    ],
)
def test_a_mistake_in_the_section_is_found_when_the_task_is_loaded(lab, section, message):
    lab.file.write_text(f"{BARE}compare: {{{section}}}")
    with pytest.raises(InputError) as refused:
        load_task(lab.file)
    assert message in str(refused.value)


def arm(**keys):
    return {"compare": {"arms": {"odd": keys, "continue": {}}}}


@pytest.mark.parametrize(
    ("keys", "flags", "message"),
    [
        (arm(goal="Less."), {}, "odd changes goal"),
        (arm(budget={"steps": 9}), {}, "odd changes budget.steps"),
        (arm(score={"direction": "minimize"}), {}, "odd changes score.direction"),
        (arm(done="true"), {}, "odd changes done"),
        (arm(setup="true"), {}, "odd changes setup"),
        (arm(reset={"every": "soon"}), {}, r"In the arm odd: .*task.yaml:\d+: reset.every"),
        (arm(strategy="continue", reset={"steps": 5}), {}, "are the same in"),
        ({}, {"arms": "continue,no-forget"}, "are the same in"),
        ({"carry": []}, {"arms": "memento,blank"}, "are the same in"),
        ({"budget": {"steps": 4, "instances": 2}}, {}, "budget.instances"),
        ({}, {"arms": "mement,continue"}, "did you mean memento"),
        ({}, {"arms": "blank"}, "two or more"),
        ({}, {"arms": "blank,forget", "sets": ["compare.control=continue"]}, "leaves out"),
        ({}, {"max_cost": 10}, "needs budget.cost"),
        ({"budget": {"cost": 5}}, {"max_cost": 4}, "cannot pay for one run"),
        ({}, {"gpus": ["0"]}, "host sandbox cannot apply --gpus"),
        ({"sandbox": "docker"}, {"gpus": ["0"], "jobs": 2}, "Lower --jobs"),
        ({}, {"repeats": 5, "max_repeats": 9}, "Keep one of the two"),
        ({}, {"shared_start": 0.25}, "budget.steps is too small to split at 25%"),
        (
            arm(agent={"command": "true"}) | {"budget": {"steps": 8}},
            {"shared_start": 0.25},
            "odd has an external agent",
        ),
        ({}, {"name": "../up"}, "--name"),
        ({}, {"starts": ["nothing"]}, "no run 'nothing'"),
    ],
)
def test_an_unfair_or_impossible_comparison_is_refused(lab, keys, flags, message):
    write_task(lab, **keys)
    with pytest.raises(InputError, match=message):
        plan_of(lab, **flags)


def test_an_arm_may_add_a_reviewer(lab):
    write_task(lab, **arm(done={"review": True}))
    assert plan_of(lab).tasks[0].task("odd").is_reviewed


@pytest.mark.parametrize("text", ["all", "0,0", "", "0,"])
def test_gpus_must_be_distinct_ids(text):
    with pytest.raises(InputError, match="--gpus"):
        build.parse_gpus(text)


def test_two_tasks_need_two_names(lab):
    write_task(lab)
    with pytest.raises(InputError, match="Two tasks are called run"):
        plan_of(lab, tasks=[lab.file, lab.file])


def test_rounds_are_shuffled_by_the_seed_and_more_repeats_move_nothing(lab):
    write_task(lab)

    def order(seed, repeats):
        return [
            planned_run.run
            for planned_run in plan_of(lab, seed=seed, repeats=repeats).planned_runs()
        ]

    first = order(1, 12)
    assert order(1, 15)[:24] == first != order(2, 12)
    rounds = [first[n : n + 2] for n in range(0, 24, 2)]
    assert all(set(pair) == {f"ours-{n}", f"continue-{n}"} for n, pair in enumerate(rounds, 1))
    assert {pair[0].split("-")[0] for pair in rounds} == {"ours", "continue"}


def test_the_estimates_give_the_most_it_can_cost_and_the_smallest_p(lab):
    write_task(lab, budget={"cost": 4})
    said = estimates(lab, repeats=5)
    assert (said["most it can cost"], said["smallest p"]) == ("$40.00", "0.012")
    assert estimates(lab, 9, repeats=5)["most it can cost"].startswith("$9.00 by --max-cost")
    assert "--repeats 5 or more" in estimates(lab, repeats=4)["smallest p"]
    write_task(
        lab, budget={"tokens": "1M"}, model={"name": "m", "price": {"input": 1, "output": 3}}
    )
    assert estimates(lab)["most it can cost"] == "$6.00"
    write_task(lab, budget={"time": "1h"})
    assert estimates(lab)["most it can cost"].startswith("unknown")


def test_the_estimates_give_the_expected_cost_the_hours_and_what_can_be_found(lab):
    write_task(lab, budget={"cost": 40, "time": "6h"})
    said = estimates(lab, repeats=5, jobs=4)
    assert said["expected cost"] == "$400.00"
    assert said["time at --jobs 4"].startswith("18h,")
    assert "2.4 standard deviations" in said["it can find"]

    said = estimates(lab, repeats=5, shared_start=0.25)
    assert said["most it can cost"] == "$350.00"
    assert said["time at --jobs 1"].startswith("52h30m,")

    said = estimates(lab, max_repeats=20)
    assert said["most it can cost"] == "$1,600.00"
    dollars = float(said["expected cost"].split()[0].strip("$").replace(",", ""))
    assert dollars / 80 == pytest.approx(12.8, abs=0.7)  # the rounds that the simulation takes


@pytest.mark.slow
def test_a_dry_run_needs_no_key_and_makes_nothing(lab):
    write_task(lab, setup="pip install x")
    said = lab.cli("compare", lab.file, "--dry-run", "--arms", "forget,continue")
    assert "restore" in said
    assert not lab.runs.exists()


async def test_a_missing_key_or_a_taken_name_leaves_things_as_they_were(lab):
    write_task(lab)
    with pytest.raises(InputError, match="ANTHROPIC_API_KEY"):
        await run.run_comparison(request(lab), print, print)
    assert list(lab.runs.glob("*/")) == []

    (lab.runs / "trial").mkdir()
    (lab.runs / "trial" / "mine.json").write_text(json.dumps("kept"))
    with pytest.raises(InputError, match="is not a comparison"):
        await run.run_comparison(request(lab), print, print)
    assert [path.name for path in (lab.runs / "trial").iterdir()] == ["mine.json"]


LOGIN = {"agent": {"name": "claude-code", "login": "THE_LOGIN"}}


@pytest.mark.parametrize(
    ("reset", "budget", "said"),
    [
        ({"every": "1h"}, {"time": "1h"}, ["at 1h will never come, since the budget is 1h."]),
        ({"steps": 9}, {"steps": 8}, ["at 9 steps will never come, since the budget is 8 steps."]),
        ({"steps": 7}, {"steps": 8}, []),
    ],
)
def test_a_reset_that_the_budget_rules_out_is_warned_of(lab, reset, budget, said):
    write_task(lab, reset=reset, budget=budget)
    warnings = preview.warnings(plan_of(lab), 1)
    assert [w.removeprefix("A reset ") for w in warnings if w.startswith("A reset")] == said


def test_every_arm_is_warned_of(lab):
    arms = {"continue": {}, "direct": LOGIN}
    write_task(lab, compare={"arms": arms}, sandbox={"kind": "host", "network": True})
    assert any("a budget can be passed" in said for said in preview.warnings(plan_of(lab), 1))


def test_an_arm_whose_answer_nothing_checks_is_warned_of(lab):
    write_task(lab, score=None)
    said = preview.warnings(plan_of(lab, arms="best-of-n,continue"), 1)
    assert any("best-of-n can never succeed" in text for text in said)


def test_arms_that_are_judged_by_different_reviewers_are_warned_of(lab):
    write_task(lab, score=None, **arm(model="claude-opus-5-6"))
    assert any("judged by its own model" in said for said in preview.warnings(plan_of(lab), 1))


def test_arms_that_differ_only_at_a_reset_that_never_comes_are_warned_of(lab):
    write_task(lab, reset={"enabled": False})
    said = preview.warnings(plan_of(lab, arms="memento,blank"), 1)
    assert any("memento and blank differ only in what crosses a reset" in text for text in said)


def test_the_keys_asked_for_are_those_that_the_runs_need(lab, monkeypatch):
    monkeypatch.setenv("THE_LOGIN", "a-made-up-login")
    write_task(lab, **LOGIN, sandbox={"kind": "host", "network": True})
    here = LocalExecutor(1, print)
    here.check_keys(plan_of(lab))

    lab.serve()
    judge = {"model": {"name": "claude-opus-5-6", "api_key_env": "JUDGES_KEY"}}
    write_task(lab, **arm(judge=judge))
    with pytest.raises(InputError, match="JUDGES_KEY"):
        here.check_keys(plan_of(lab))


@pytest.mark.slow
def test_an_arm_that_cannot_take_over_a_conversation_is_refused_before_any_run(lab):
    lab.run(files=VALUE, score=SCORE, budget={"steps": 1})
    write_task(lab, **arm(agent={"command": "true"}))
    with pytest.raises(InputError, match="In the arm odd: Only the built-in agent"):
        plan_of(lab, starts=["run"])


def test_a_limit_on_tokens_is_priced_at_the_dearest_model(lab):
    model, judge = ({"name": "m", "price": {"input": 1, "output": rate}} for rate in (3, 10))
    write_task(lab, budget={"tokens": "1M"}, model=model, judge={"model": judge})
    assert estimates(lab)["most it can cost"] == "$20.00"
