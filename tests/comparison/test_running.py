"""Comparisons from end to end: real runs, in real sandboxes, against the fake provider."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import threading

import pytest

import orchestrator
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.report.data.history import History
from orchestrator.runner.cleanup import leftovers
from orchestrator.support.units import rough_money
from tests.comparison.rig import Compared, csv_rows, scoring, write_task
from tests.fakes import bash, http_error, say, stall
from tests.harness import SCORE, VALUE, in_turn, wait_for, wants_note, working


def test_a_clear_lead_is_found_and_written_down(lab):
    provider = lab.serve(scoring(ours=[11, 12, 13, 14, 15], control=[2, 3, 4, 5, 6]))
    write_task(lab, goal="<script>alert(1)</script>")
    compared = Compared(lab, repeats=5, jobs=4)
    data = compared.data
    assert data["verdict"].startswith("ours did better than continue. One run of ours beats one")
    assert (compared.exit_code, data["complete"]) == (0, True)
    assert [text[:29] for text in data["caveats"]] == ["No run of ours was ever reset"]
    assert data["contrasts"][0]["p_holm"] == pytest.approx(0.0122, abs=1e-4)
    assert [arm["mean"]["value"] for arm in data["tasks"][0]["arms"]] == [13, 4]

    rows = csv_rows(lab)
    assert list(rows[0])[:5] == ["task", "arm", "repeat", "run", "best"]
    assert sorted(float(row["best"]) for row in rows if row["arm"] == "ours") == [*range(11, 16)]
    assert sum(int(row["tokens"]) for row in rows) == provider.billed.tokens
    assert sum(int(row["output_tokens"]) for row in rows) == provider.billed.output
    assert json.loads((compared.folder.path / "results.json").read_text()) == data
    page = (compared.folder.path / "report.html").read_text()
    assert data["verdict"] in page
    assert "<script>alert" not in page
    assert page.index("By cost") < page.index("By working time") < page.index("By output tokens")


@pytest.mark.slow
def test_rankings_are_given_at_each_share_of_the_budget(lab):
    values = {True: iter([2, 3, 4, 9]), False: iter([5, 6, 6, 6])}
    lab.serve(working(lambda s: bash(f"echo {next(values['OURS' in s.system])} > value; score it")))
    write_task(lab, budget={"steps": 4})
    ours, control = Compared(lab, jobs=2).data["tasks"][0]["arms"]
    assert [point["mean"]["value"] for point in ours["checkpoints"]] == [2, 3, 9]
    assert [point["difference"]["value"] for point in ours["checkpoints"]] == [-3, -3, 3]
    assert (ours["resets"], control["resets"]) == (1, 0)


@pytest.mark.slow
def test_added_repeats_redo_nothing_and_start_from_the_frozen_files(lab):
    provider = lab.serve(working(lambda seen: bash("true")))
    (lab.root / "grader").mkdir()
    (lab.root / "grader" / "bonus").write_text("10")
    (lab.root / "first.j2").write_text("AS IT WAS")
    score = SCORE | {"command": "expr $(cat value) + $(cat $GRADER/bonus)", "hidden": "grader"}
    write_task(lab, score=score, prompts={"first": "first.j2"}, workspace=".", carry=[])
    (lab.root / "value").write_text("1")
    Compared(lab, jobs=2)
    for path in ("value", "grader/bonus", "first.j2"):
        (lab.root / path).write_text("500")

    again = Compared(lab, jobs=2, repeats=2)
    assert [run["baseline"] for run in again.runs.values()] == [11] * 4
    assert ["AS IT WAS" in seen.raw for seen in provider.requests] == [True] * 4
    assert "Repeats were raised after the start (1, then 2)" in again.data["caveats"][0]
    copied = {path.name for path in (again.folder.runs / "ours-2" / "workspace").iterdir()}
    assert "value" in copied
    assert not copied & {"runs", "grader"}

    assert Compared(lab, repeats=1).data == again.data
    assert len(provider.requests) == 4
    for flags, change in [
        ({"sets": ["budget.steps=2"]}, r"another budget.steps for ours in run \(1\)"),
        ({"arms": "blank,continue"}, "the arms ours and the control continue"),
        ({"rehearse": True}, "no --rehearse"),
    ]:
        with pytest.raises(InputError, match=f"begun with {change}"):
            Compared(lab, **flags)


@pytest.mark.slow
def test_a_task_that_cannot_start_spends_nothing_and_can_be_mended(lab):
    provider = lab.serve()
    write_task(lab, score=SCORE | {"command": "cat valeu"})
    broken = Compared(lab, repeats=3)
    assert (broken.exit_code, provider.requests) == (2, [])
    assert sum("valeu" in line for line in broken.told) == 1
    write_task(lab)
    assert Compared(lab, jobs=2).exit_code == 0


@pytest.mark.slow
def test_a_run_lost_to_an_outage_is_reported_apart_and_then_resumed(lab):
    down = True

    def step(seen):
        if down and "OURS" in seen.system and seen.turn == 1:
            return http_error(503, "Down.")
        return bash(f"echo {seen.turn + 2} > value; score it")

    provider = lab.serve(working(step))
    write_task(lab, budget={"steps": 2}, patience=0)
    lost = Compared(lab)
    run = lost.runs["ours-1"]
    assert (lost.exit_code, run["reason"], run["counted"], run["best"]) == (
        3,
        "outage",
        False,
        None,
    )
    assert lost.told.count("ours-1 resumes") == 1
    assert lost.data["tasks"][0]["arms"][0]["runs"] == 0
    assert lost.data["caveats"][0].startswith("Not counted: ours-1 is paused")
    assert lost.data["verdict"].startswith("So far: We cannot tell")
    assert len(csv_rows(lab)) == 2

    down, before = False, len(provider.requests)
    resumed = Compared(lab)
    assert (resumed.exit_code, resumed.runs["ours-1"]["best"]) == (0, 3)
    assert [s.turn for s in provider.requests[before:] if not wants_note(s)] == [1]


def test_an_arm_that_cannot_take_a_step_halts_the_spending(lab):
    provider = lab.serve(models=["claude-sonnet-5-6"])
    arms = {"typo": {"model": "claude-sonet"}, "continue": {}}
    write_task(lab, compare={"arms": arms, "repeats": 5})
    compared = Compared(lab)
    assert compared.runs["typo-1"]["state"] == "failed"
    assert compared.runs["continue-2"]["state"] == "pending"
    assert len(provider.requests) <= 3


def test_an_arm_that_cannot_afford_a_step_halts_the_spending(lab):
    lab.serve()
    arms = {"opus": {"model": "claude-opus-5-6"}, "continue": {}}
    write_task(lab, budget={"cost": 0.08, "steps": 1}, compare={"arms": arms, "repeats": 4})
    compared = Compared(lab)
    assert (compared.exit_code, compared.runs["opus-1"]["steps"]) == (3, 0)
    assert compared.runs["continue-2"]["state"] == "pending"
    assert any("paid for no step of opus-1" in caveat for caveat in compared.data["caveats"])


@pytest.mark.parametrize("ask", ["", "; score it"])
@pytest.mark.slow
def test_by_the_first_releases_method_a_lead_that_only_a_reset_saw_is_pointed_out(lab, ask):
    values = {is_ours: iter([2, 9, 3, 3] * 2) for is_ours in (True, False)}
    lab.serve(working(lambda s: bash(f"echo {next(values['OURS' in s.system])} > value{ask}")))
    write_task(lab, budget={"steps": 4})
    plan = Compared(lab, jobs=2).folder.plan
    plan.write_text(plan.read_text().replace('"ranks"', '"means"'))
    compared = Compared(lab, jobs=2, repeats=2)
    assert [run["best"] for run in compared.runs.values()] == [9, 9, 9, 9 if ask else 3]
    said = "In 1 run of ours, the result came from the check at a reset"
    assert any(caveat.startswith(said) for caveat in compared.data["caveats"]) == (not ask)


@pytest.mark.slow
def test_a_fork_is_no_reset_here_as_in_the_runs_own_report(lab):
    lab.serve()
    write_task(lab, budget={"steps": 6}, compare={"arms": ["best-of-n", "memento"], "repeats": 1})
    compared = Compared(lab, jobs=2)
    for name, resets in [("best-of-n-1", 0), ("memento-1", 2)]:
        reported = History(RunFolder(compared.folder.runs / name)).resets
        assert compared.runs[name]["resets"] == len(reported) == resets
    assert not any("ever reset" in caveat for caveat in compared.data["caveats"])


@pytest.mark.slow
def test_stalling_is_a_result_and_later_work_on_the_run_is_not(lab):
    lab.serve(working(lambda s: say("Shall I?") if "OURS" in s.system else bash("echo 7 > value")))
    write_task(lab, budget={"steps": 7}, reset={"steps": 20})
    compared = Compared(lab, jobs=2)
    run = compared.runs["ours-1"]
    assert (compared.exit_code, run["reason"], run["counted"], run["best"]) == (
        0,
        "stalled",
        True,
        1,
    )
    assert leftovers(lab.runs.resolve()) == {}

    lab.serve(in_turn("echo 99 > value"))
    assert orchestrator.resume(compared.folder.runs / "ours-1")["best"] == 99
    assert Compared(lab).runs["ours-1"] == run


@pytest.mark.slow
def test_a_loop_is_a_result_and_a_summary_for_the_budget_is_mentioned(lab):
    cut_off, long = say("Let me think", stop="length"), bash("seq 1 3000")
    lab.serve(working(lambda seen: cut_off if "OURS" in seen.system else long), window=1_000_000)
    write_task(lab, budget={"cost": 1}, reset={"every": "6h"})
    compared = Compared(lab, jobs=2)
    run = compared.runs["ours-1"]
    assert (compared.exit_code, run["reason"], run["counted"]) == (0, "cut_off", True)
    assert leftovers(lab.runs.resolve()) == {}
    said = "In 1 run of continue, the conversation was replaced by a summary"
    assert any(caveat.startswith(said) for caveat in compared.data["caveats"])


@pytest.mark.slow
def test_the_cap_starts_only_runs_that_it_can_pay_for_in_full(lab):
    provider = lab.serve()
    model = {"name": "claude-sonnet-5-6", "price": {"input": 0, "output": 1000}, "max_tokens": 100}
    write_task(lab, budget={"steps": 1, "cost": 1}, model=model, carry=[])
    capped = Compared(lab, repeats=2, jobs=4, max_cost=1)
    assert (capped.exit_code, len(provider.requests)) == (3, 1)
    assert "--max-cost $1.00 cannot pay" in capped.told[-1]
    assert capped.data["caveats"][0] == "Still to come: 3 of 4 runs."
    assert Compared(lab, repeats=2, jobs=4, max_cost=2).exit_code == 0


def test_the_confirmed_score_is_the_result(lab):
    lab.serve(scoring([9], [2]))
    lucky_once = f"grep -q 9 value && mkdir {lab.root}/luck 2>/dev/null && echo 9 || echo 5"
    write_task(lab, score=SCORE | {"command": lucky_once, "confirm": 1})
    run = Compared(lab, jobs=2).runs["ours-1"]
    assert (run["best"], run["best_seen"]) == (5, 9)


@pytest.mark.slow
def test_tasks_with_only_done_compare_success_rates_and_are_pooled_with_others(lab):
    lab.serve(scoring(itertools.repeat(5), itertools.repeat(2)))
    second = write_task(lab, name="pass", score=None, done="grep 5 value").rename("pass.yaml")
    write_task(lab)
    compared = Compared(lab, tasks=[second, lab.file], jobs=4)
    passing = compared.data["tasks"][0]
    assert passing["measure"] == "success"
    assert [arm["mean"]["value"] for arm in passing["arms"]] == [1, 0]
    assert compared.runs["pass-ours-1"]["success"] is True
    pooled = compared.data["contrasts"][0]
    assert (pooled["test"], round(pooled["p"], 2), pooled["repeats_needed"]) == ("ranks", 0.48, 3)


@pytest.mark.slow
def test_arms_go_on_from_a_stuck_run_even_after_it_is_gone(lab):
    stuck = in_turn("echo 5 > value; score good", "echo 3 > value; echo FIXATION")
    lab.run(stuck, VALUE, score=SCORE, budget={"steps": 2}, reset={"steps": 9})
    write_task(lab, compare={"arms": {"forget": {"rules": ["OURS"]}, "continue": {}}, "repeats": 1})
    for sets, key in [(["goal=Other."], "goal"), (["score.command=echo 1"], "score.command")]:
        with pytest.raises(InputError, match=f"another goal or score .see {key}"):
            Compared(lab, starts=["run"], sets=sets)
    with pytest.raises(InputError, match="has no snapshot 99"):
        Compared(lab, starts=["run@99"])
    provider = lab.serve()
    Compared(lab, starts=["run"], jobs=2)
    shutil.rmtree(lab.folder.path)

    compared = Compared(lab, starts=["run"], repeats=2, jobs=2)
    assert [(r["baseline"], r["steps"], r["start"]) for r in compared.runs.values()] == [
        (5, 1, "run")
    ] * 4
    work = [seen for seen in provider.requests if not wants_note(seen)]
    assert sorted(("OURS" in s.system, "FIXATION" in s.raw) for s in work) == [
        *[(False, True)] * 2,
        *[(True, False)] * 2,
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("blow", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_same_command_goes_on_after_an_interruption(lab, blow, code):
    held = threading.Event()

    def step(seen):
        if seen.turn == 1 and not held.is_set():
            held.set()
            return stall()
        return bash("echo ran >> trace; echo 4 > value")

    provider = lab.serve(working(step))
    command = ("compare", write_task(lab, budget={"steps": 2}), "--name", "trial", "--json")
    process = lab.start(*command)
    wait_for(held.is_set)
    assert "another `orchestrate compare`" in lab.cli(*command, code=2)
    process.send_signal(blow)
    assert process.wait(60) == code
    assert len(provider.requests) == 2

    out, _ = lab.start(*command).communicate(timeout=120)
    assert [run["best"] for run in json.loads(out)["runs"]] == [4, 4]
    traces = lab.runs.glob("trial/runs/*/workspace/trace")
    assert [trace.read_text() for trace in traces] == ["ran\nran\n"] * 2


@pytest.mark.slow
def test_a_rehearsal_needs_no_key_and_gives_no_verdict(lab):
    write_task(lab, rehearsal=["echo 3 > value"])
    said = lab.cli("compare", lab.file, "--rehearse", "--jobs", "2")
    assert "says nothing about any arm" in said
    assert "cannot tell ours" not in said
    assert "rehearsal" in (lab.runs / "run-compare-rehearsal" / "report.html").read_text()


@pytest.mark.slow
def test_every_run_gets_the_first_image_though_its_name_has_moved(
    lab, docker_client, debian_image, busybox_image
):
    name = f"orchestrate-test-moving:{lab.root.parent.name}-{id(lab)}"
    first = docker_client.images.get(busybox_image)
    first.tag(name)
    try:
        lab.serve()
        score = {"command": "test -e /etc/debian_version; echo $?", "direction": "maximize"}
        score |= {"in": "separate", "sandbox": {"image": name}}
        write_task(lab, sandbox={"kind": "docker", "image": name}, score=score)
        Compared(lab, repeats=1, jobs=2)
        docker_client.images.get(debian_image).tag(name)
        compared = Compared(lab, repeats=2, jobs=2)
    finally:
        docker_client.images.remove(name)
    assert [run["image"] for run in compared.runs.values()] == [first.id] * 4
    assert [run["best"] for run in compared.runs.values()] == [1] * 4
    late = RunFolder(compared.folder.runs / "ours-2")
    assert lab.events(e.SetupFinished, folder=late)[0].base == first.id


@pytest.mark.slow
def test_rot_is_reported_by_arm_and_by_context(lab):
    labels = {True: iter(["confident", "uncertain"]), False: iter(["no_answer"])}

    def script(seen):
        if "ENDING:" in seen.last:
            return say(f"ENDING: {next(labels['OURS' in seen.system])}")
        return bash("true")

    lab.serve(working(script))
    score, judge = SCORE | {"target": 99}, {"outcome": True, "votes": 1}
    write_task(lab, budget={"steps": 4}, score=score, judge=judge)
    compared = Compared(lab)
    ours, control = (arm["rot"] for arm in compared.data["tasks"][0]["arms"])
    assert [(x["context_below"], x["instances"], x["rot_rate"]) for x in ours] == [
        (None, 2, 0.5),
        (32_000, 2, 0.5),
    ]
    assert (control[0]["rot_rate"], control[0]["unfinished"]) == (0, 1)
    assert "model-labelled" in (compared.folder.path / "report.html").read_text()


@pytest.mark.slow
def test_arms_that_could_not_spend_alike_are_pointed_out(lab):
    lab.serve(working(lambda seen: bash("seq 3000")))
    write_task(lab, budget={"cost": 0.3})
    compared = Compared(lab, arms="blank,continue", jobs=2)
    blank, control = (run["cost"] / 0.3 for run in compared.runs.values())
    summarised, caveat = compared.data["caveats"]
    assert "replaced by a summary near the end" in summarised
    assert f"unequal shares of their budget: blank {blank:.0%}, continue {control:.0%}" in caveat


@pytest.mark.slow
def test_a_budget_that_a_person_raised_is_in_the_cost_shown_and_under_the_cap(lab):
    def step(seen):
        return http_error(503, "Down.") if "OURS" in seen.system and seen.turn else bash("true")

    provider = lab.serve(working(step))
    write_task(lab, budget={"steps": 2, "cost": 1}, patience=0)
    paused = Compared(lab, jobs=2).folder.runs / "ours-1"
    orchestrator.resume(paused, settings=["budget.cost=50"])
    before = len(provider.requests)
    capped = Compared(lab, max_cost=2)
    assert "$50.0" in capped.estimates["most it can cost"]
    assert len(provider.requests) == before


@pytest.mark.slow
def test_results_are_published_while_runs_go_on(lab, monkeypatch):
    def step(seen):
        if len(provider.requests) > 1:
            with contextlib.suppress(AssertionError):
                published.append(
                    wait_for(lambda: "true" in [r["counted"] for r in csv_rows(lab)], 20)
                )
        return bash("true")

    monkeypatch.setattr("orchestrator.comparison.run._REFRESH_PAUSE", 0.05)
    provider, published = lab.serve(working(step)), []
    write_task(lab, carry=[])
    assert Compared(lab).exit_code == 0
    assert published


def test_a_mistyped_number_of_repeats_is_not_kept_in_silence(lab):
    lab.serve()
    write_task(lab, budget={"steps": 1, "cost": 1})
    Compared(lab, repeats=50, max_cost=1)
    assert "--repeats 5 does not lower the 50" in Compared(lab, repeats=5, max_cost=1).told[0]


@pytest.mark.slow
def test_a_run_that_a_person_holds_is_waited_for_and_the_whole_bill_is_given(lab):
    lab.serve()
    write_task(lab, budget={"steps": 1, "cost": 1})
    first = Compared(lab, max_cost=1)
    (left,) = (name for name, run in first.runs.items() if not run["counted"])
    held = RunFolder(first.folder.runs / left)
    held.path.mkdir()
    lock = held.lock()
    process = lab.start("compare", lab.file, "--name", "trial")
    assert any(line.startswith(f"{left} waits for the other") for line in process.stdout)
    held.path.rename(lab.root / "gone")  # in one step: the run starts once its lock is not there
    os.close(lock)
    said = process.stdout.read()
    spent = sum(float(row["cost"]) for row in csv_rows(lab))
    assert (process.wait(), f"have cost {rough_money(spent)}." in said) == (0, True)


@pytest.mark.slow
def test_a_live_scorer_takes_the_baseline_from_the_other_runs_best(lab):
    lab.serve(working(lambda seen: bash("echo 7 > value")))
    write_task(lab, budget={"steps": 2}, score=SCORE | {"in": "live"})
    compared = Compared(lab, shared_start=0.5)
    assert [run["baseline"] for run in compared.runs.values()] == [7, 7]
