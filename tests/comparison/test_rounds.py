"""--max-repeats and --shared-start: which runs are made, and what is said of them."""

import pytest

from orchestrator.comparison.plan import build
from orchestrator.comparison.plan.rounds import RoundProgress
from orchestrator.comparison.plan.shared_start import parse_share
from orchestrator.comparison.results.outcome import RunOutcome
from orchestrator.comparison.stats.sequential import StopDecision
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from tests.comparison.rig import MARKED, Compared, csv_rows, request, write_task
from tests.comparison.test_verdicts import ended, published
from tests.fakes import bash, http_error
from tests.harness import SCORE, wait_for, wants_note, working


def plan_of(lab, keys=None, **flags):
    write_task(lab, **keys or {})
    return build.wanted_plan(request(lab, **flags))


def rounds_of(plan, outcome_of):
    return RoundProgress(
        plan, {run: outcome_of(run) or RunOutcome() for run in plan.planned_runs()}
    )


def far_ahead(run):
    return ended(run.repeat + 100 * (run.arm == "ours"))


def test_a_flag_outranks_the_task_and_max_repeats_outranks_repeats(lab):
    keys = {"compare": {"arms": MARKED, "repeats": 3, "max_repeats": 12}}
    plans = (plan_of(lab, keys, **flags) for flags in ({}, {"max_repeats": 9}, {"repeats": 2}))
    assert [(p.repeats, p.stops_early) for p in plans] == [(12, True), (9, True), (2, False)]


def test_decided_arms_stop_and_the_others_go_on_with_the_control(lab):
    plan = plan_of(lab, {"compare": {"arms": MARKED | {"blank": {}}}}, max_repeats=12)

    def outcome_of(run):
        lead = {"ours": 100, "blank": 2.5, "continue": 0}[run.arm]
        return run.repeat <= 8 and ended(run.repeat + lead)

    rounds = rounds_of(plan, outcome_of)
    assert rounds.decisions == {"ours": StopDecision(7, "winner"), "blank": StopDecision(8)}
    assert {run.run for run in rounds.unfinished if rounds.may_start(run, 1)} == {
        "blank-9",
        "continue-9",
    }
    assert {run.repeat for run in rounds.unfinished if rounds.may_start(run, 4)} == {9, 10}


def test_arms_that_stay_level_stop_for_futility(lab):
    plan = plan_of(lab, max_repeats=20)
    data = published(lab, plan, lambda run: run.repeat <= 10 and ended(run.repeat))
    assert (data["complete"], data["contrasts"][0]["stopped"]) == (True, "futility")
    assert "more were unlikely to show a lead" in data["verdict"]


def test_a_look_waits_for_a_slow_run_and_no_later_round_starts_meanwhile(lab):
    plan = plan_of(lab, max_repeats=20)
    rounds = rounds_of(plan, lambda run: run.repeat < 9 and run.run != "ours-3" and far_ahead(run))
    assert rounds.decisions == {"ours": StopDecision(2)}
    assert [run.run for run in rounds.unfinished if rounds.may_start(run, 2)] == ["ours-3"]


def test_shared_starts_go_first_and_stop_with_the_arms(lab):
    plan = plan_of(lab, {"budget": {"steps": 2}}, max_repeats=8, shared_start=0.5)
    begun = rounds_of(plan, lambda run: run.repeat <= 5 and far_ahead(run))
    assert [run.run for run in begun.unfinished if begun.may_start(run, 2)] == ["shared-start-6"]
    decided = rounds_of(plan, lambda run: run.repeat <= 6 and far_ahead(run))
    assert (decided.decisions, decided.unfinished) == ({"ours": StopDecision(6, "winner")}, [])


def test_runs_that_end_after_a_decision_do_not_change_it(lab):
    plan = plan_of(lab, max_repeats=20)
    then = published(lab, plan, lambda run: run.repeat <= 7 and far_ahead(run))
    late = {"ours-8": ended(-1), "continue-8": RunOutcome("interrupted", "signal", cost=1)}
    now = published(lab, plan, lambda run: far_ahead(run) if run.repeat <= 7 else late.get(run.run))
    assert (now["contrasts"], now["complete"]) == (then["contrasts"], True)
    assert (len(then["runs"]), len(now["runs"])) == (14, 16)
    said = " ".join(now["caveats"])
    assert "not in its verdict: ours-8" in said
    assert "tends to overstate it" in said


def test_the_design_cannot_change_on_the_way(lab):
    keys = {"budget": {"steps": 8}}
    stored = plan_of(lab, keys, max_repeats=10, shared_start=0.25)

    def resumed(**flags):
        return build.resumed_plan(stored, plan_of(lab, keys, **flags), request(lab, **flags))

    assert resumed(shared_start=0.25) == stored
    for flags, change in [
        ({"max_repeats": 11, "shared_start": 0.25}, "--max-repeats 10"),
        ({"repeats": 10, "shared_start": 0.25}, "--max-repeats 10"),
        ({"max_repeats": 10}, "--shared-start 25%"),
    ]:
        with pytest.raises(InputError, match=f"begun with {change}"):
            resumed(**flags)


@pytest.mark.parametrize("text", ["25", "0.25", "0%", "100%", "-5%", "nan%", ""])
def test_a_share_is_a_percentage(text):
    with pytest.raises(InputError, match="as in 25%"):
        parse_share(text)


@pytest.mark.slow
def test_a_comparison_stops_at_the_same_round_after_an_outage_and_a_kill(lab):
    scores = iter(range(2, 99))
    down = True
    steps = []

    def step(seen):
        if down and len(steps) >= 5:
            return http_error(402, "no credit")
        steps.append(seen)
        write = f"echo {next(scores) + 100 * ('OURS' in seen.system)} > value"
        return bash(f"{write}; touch {lab.root}/eighth; sleep 600" if len(steps) == 8 else write)

    lab.serve(working(step))
    task = write_task(lab)
    assert Compared(lab, max_repeats=8).data["verdict"].startswith("So far: ")
    down = False
    process = lab.start("compare", task, "--name", "trial")
    wait_for((lab.root / "eighth").exists)
    process.kill()
    process.wait()
    compared = Compared(lab, max_repeats=8, jobs=2)
    assert "The runs stopped after 5 of at most 8 repeats" in compared.data["verdict"]
    assert (compared.exit_code, len(steps), len(csv_rows(lab))) == (0, 10, 10)
    assert Compared(lab).told[0].startswith("Nothing is left to run")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "repeats"), [("host", 2), ("docker", 1)])
def test_every_arm_goes_on_from_its_repeats_shared_start(lab, request, kind, repeats):
    sandbox = request.getfixturevalue("in_docker") if kind == "docker" else {"kind": kind}
    starts = iter([10, 20])

    def step(seen):
        if seen.turn == 0 and "OURS" not in seen.system:
            return bash(f"echo {next(starts)} > value; echo FIXATION")
        return bash(
            f"expr $(cat value) + {2 if 'OURS' in seen.system else 1} | tee new; mv new value"
        )

    provider = lab.serve(working(step))
    arms = {"blank": {"rules": ["OURS"]}, "continue": {}}
    setup = "mkdir only-once"
    budget = {"steps": 3, "attempts": 6}
    write_task(lab, budget=budget, setup=setup, sandbox=sandbox, compare={"arms": arms})
    compared = Compared(lab, repeats=repeats, shared_start=1 / 3)
    assert compared.exit_code == 0
    assert {name: (run["baseline"], run["best"]) for name, run in compared.runs.items()} == {
        f"{arm}-{repeat}": (10 * repeat, 10 * repeat + gain)
        for arm, gain in [("blank", 4), ("continue", 2)]
        for repeat in range(1, repeats + 1)
    }
    assert [run["steps"] for run in compared.data["shared_starts"]] == [1] * repeats
    assert compared.data["contrasts"][0]["pairs"] == {"won": repeats, "lost": 0, "tied": 0}
    work = [seen for seen in provider.requests if not wants_note(seen)]
    assert sum("FIXATION" in seen.raw for seen in work) == 2 * repeats
    assert not any("FIXATION" in seen.raw for seen in work if "OURS" in seen.system)


@pytest.mark.slow
def test_a_shared_start_that_runs_out_of_tokens_keeps_its_conversation(lab):
    lab.serve(working(lambda seen: bash("seq 2000")))
    write_task(lab, budget={"tokens": "200k"})
    compared = Compared(lab, shared_start=0.5, jobs=2)
    shared = RunFolder(compared.folder.runs / "shared-start-1")
    assert compared.exit_code == 0
    assert compared.data["shared_starts"][0]["steps"] > 2
    assert not any(opened.is_compaction for opened in lab.events(e.ThreadOpened, folder=shared))


@pytest.mark.slow
@pytest.mark.parametrize("goal", [{"score": SCORE | {"target": 5}}, {"done": "grep 9 value"}])
def test_no_arm_goes_on_from_a_shared_start_that_finished_the_task(lab, goal):
    lab.serve(working(lambda seen: bash("echo 9 > value; score it")))
    write_task(lab, budget={"steps": 8}, **goal)
    compared = Compared(lab, shared_start=0.125)
    assert (compared.exit_code, compared.runs) == (0, {})
    assert "finished within shared-start-1" in compared.data["caveats"][0]


def test_a_shared_start_that_would_lose_files_is_refused(lab):
    lab.serve()
    write_task(lab, budget={"steps": 8}, snapshots={"exclude": [".venv"]})
    with pytest.raises(InputError, match="would lose the files"):
        Compared(lab, shared_start=0.25)
