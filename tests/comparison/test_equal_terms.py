"""No arm gains from how it is measured. The first tests are the quick form of `make placebo`."""

import itertools
import threading
from dataclasses import replace

import psutil
import pytest

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import replay
from orchestrator.startup.create import create_run
from orchestrator.task.load.loader import load_task
from tests.comparison import placebo
from tests.comparison.rig import Compared, write_task
from tests.fakes import bash, http_error, say
from tests.harness import SCORE, VALUE, in_turn, wait_for, working

EXACT = SCORE["command"]
START_JOB = "setsid sleep 600 > /dev/null 2>&1 & echo $! > {pid}"
JOB_STATE = "cut -d ' ' -f 3 /proc/$(cat {pid} || echo none)/stat 2>&- | grep -v Z >> {log}"


def events_of(compared, lab, run, *kinds):
    return lab.events(*kinds, folder=RunFolder(compared.folder.runs / run))


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [placebo.STEPS, replace(placebo.ATTEMPTS, scorer=EXACT)])
def test_an_agent_that_does_the_same_in_every_arm_gets_the_same_result(lab, scenario):
    runs = placebo.compare(lab, scenario, 1, same_draws=True).runs
    control = runs["continue-1"]
    assert {run["best"] for run in runs.values()} == {control["best"]}
    assert runs["memento-1"]["best_of_all"] > control["best_of_all"] == control["best"]


@pytest.mark.slow
def test_cheap_steps_lead_at_equal_cost_and_tie_at_equal_steps(lab):
    compared = placebo.compare(lab, placebo.COST, 1, same_draws=True, arms=["forget", "continue"])
    ours, control = compared.runs["forget-1"], compared.runs["continue-1"]
    assert ours["steps"] > control["steps"]
    assert ours["best"] > control["best"]
    (task,) = compared.data["equal_steps"]["tasks"]
    assert task["steps"] == control["steps"]
    assert task["means"]["forget"]["value"] == task["means"]["continue"]["value"] > 0


@pytest.mark.slow
def test_a_planted_effect_still_shows(lab):
    arms = ["memento", "continue"]
    runs = placebo.compare(lab, placebo.PLANTED, 1, same_draws=True, arms=arms).runs
    assert runs["memento-1"]["best"] > runs["continue-1"]["best"]


def by_step(*commands):
    """Runs go one at a time, and each is given these commands in order."""
    turns = itertools.cycle(commands)
    return working(lambda seen: bash(next(turns)))


def two_arms(lab, arm, **keys):
    write_task(lab, reset={"steps": 1}, compare={"arms": [arm, "continue"], "repeats": 1}, **keys)
    return Compared(lab)


@pytest.mark.slow
def test_a_scoring_at_a_reset_serves_the_strategy_but_is_not_the_result(lab):
    lab.serve(by_step("echo 9 > value", "echo 2 > value", *["true"] * 2, *["echo 3 > value"] * 4))
    compared = two_arms(lab, "forget", budget={"steps": 8}, score=SCORE | {"confirm": 1})
    assert any("which scores 9" in seen.first for seen in lab.provider.requests)
    # Its idle fourth step left the restored files at a checkpoint, which scored them anew.
    scorings = events_of(compared, lab, "forget-1", e.Scored)
    assert [(s.value, s.occasion) for s in scorings[1:4]] == [
        (9, "strategy"),
        (2, "checkpoint"),
        (9, "checkpoint"),
    ]
    for run in compared.runs:
        passed = events_of(compared, lab, run, e.CheckpointPassed)
        assert [checkpoint.share for checkpoint in passed] == [0.25, 0.5, 0.75, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"score": SCORE | {"target": 9}},
        {"score": None, "done": {"command": "grep 9 value", "editable": ["value"]}},
    ],
)
def test_a_goal_that_is_met_only_at_a_reset_does_not_end_the_run(lab, keys):
    lab.serve(by_step("echo 9 > value", *["echo 2 > value"] * 4))
    compared = two_arms(lab, "blank", budget={"steps": 5}, **keys)
    assert {(run["reason"], run["steps"]) for run in compared.runs.values()} == {
        ("budget_steps", 5)
    }
    assert not any(run["success"] or run["best"] == 9 for run in compared.runs.values())


@pytest.mark.slow
def test_files_that_passed_at_a_reset_count_once_the_agent_stops(lab):
    turns = itertools.cycle([bash("echo 9 > value"), say("Done.")])
    lab.serve(working(lambda seen: next(turns)))
    done = {"command": "grep 9 value", "editable": ["value"]}
    compared = two_arms(lab, "blank", budget={"steps": 20}, score=None, done=done)
    assert {(run["success"], run["steps"]) for run in compared.runs.values()} == {(True, 2)}


class JobWatch:
    """Commands that start a job, and that write down its state: S if it can run, T if frozen."""

    def __init__(self, lab):
        self._log = lab.root / "states"
        self.start = START_JOB.format(pid=lab.root / "pid")
        self.look = JOB_STATE.format(pid=lab.root / "pid", log=self._log)
        self.score = SCORE | {"command": f"{self.look}; cat value"}

    @property
    def states(self):
        return "".join(self._log.read_text().split())


@pytest.mark.slow
@pytest.mark.parametrize(("where", "states"), [("clean", "TST"), ("live", "SSS")])
def test_jobs_are_frozen_while_the_supervisor_scores_unless_it_needs_them(lab, where, states):
    job = JobWatch(lab)
    lab.serve(by_step(f"{job.start}; echo 2 > value", f"{job.look}; echo 3 > value"))
    two_arms(lab, "memento", budget={"steps": 2}, score=job.score | {"in": where})
    assert job.states == states * 2


@pytest.mark.slow
def test_a_live_scoring_is_charged_while_a_job_runs(lab):
    lab.serve(by_step(f"{JobWatch(lab).start}; echo 2 > value"))
    score = SCORE | {"command": "sleep 0.5; cat value", "in": "live"}
    compared = two_arms(lab, "blank", score=score)
    *_, snapshot, scored = events_of(compared, lab, "blank-1", e.SnapshotTaken, e.Scored)
    assert scored.clock - snapshot.clock >= 0.5


def test_an_ordinary_run_leaves_its_jobs_alone_and_counts_every_scoring(lab):
    job = JobWatch(lab)
    script = in_turn(f"{job.start}; echo 9 > value", "echo 2 > value")
    status = lab.run(
        script, {"value": "1"}, score=job.score, budget={"steps": 2}, reset={"steps": 1}
    )
    assert (job.states, status["best"], lab.events(e.CheckpointPassed)) == ("SS", 9, [])


@pytest.mark.slow
def test_jobs_are_frozen_during_an_outage(lab):
    pid = lab.root / "pid"
    states, frozen_by_now = [], []

    def watch():
        job = psutil.Process(int(pid.read_text()))
        states.append(wait_for(lambda: job.status() == psutil.STATUS_STOPPED, timeout=20))

    def outage():
        threading.Thread(target=watch).start()
        return http_error(529, headers={"retry-after": "3"})

    def after():
        frozen_by_now.append(len(states))
        return bash("true")

    turns = itertools.cycle([lambda: bash(START_JOB.format(pid=pid)), outage, after])
    lab.serve(working(lambda seen: next(turns)()))
    # With an unseen score and no reset, nothing else freezes them before the last step.
    write_task(lab, budget={"steps": 2}, score=SCORE | {"visible": False})
    Compared(lab)
    assert frozen_by_now == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bubblewrap", "docker"])
def test_a_job_goes_on_after_a_reset_in_an_isolated_sandbox(lab, request, kind):
    sandbox = request.getfixturevalue("in_docker") if kind == "docker" else {"kind": kind}
    look = JOB_STATE.format(pid="/tmp/pid", log="state")
    lab.serve(by_step(START_JOB.format(pid="/tmp/pid"), f"{look}; echo state=$(cat state)"))
    compared = two_arms(lab, "blank", budget={"steps": 2}, sandbox=sandbox)
    answers = events_of(compared, lab, "blank-1", e.CallAnswered)
    assert "state=S" in answers[-1].result.text


def test_what_a_fork_or_the_last_checkpoint_may_need_is_kept_whole(lab):
    lab.run(files=VALUE, score=SCORE | {"min_gain": 1}, budget={"steps": 1})
    state = replay(lab.folder.journal)
    state.created.equal_terms = True
    lane = state.lanes[1]
    # Another lane holds the run's best, of 1. This one's own is less than min_gain above that.
    lane.best = e.Scored("agent", 0, "own", "", 1.8, None, (), {}, "", 0)
    state.apply(e.SnapshotTaken(8, "handed off"))
    state.apply(e.Scored("agent", 8, "graded", "", 2.2, None, (), {}, "", 0, occasion="strategy"))
    state.apply(e.SnapshotTaken(9, "last"))
    lane.closed = True
    assert {"graded", "last"} <= state.whole_trees


@pytest.mark.parametrize("strategy", ["blank", "continue"])
def test_a_run_that_is_given_more_budget_has_a_last_checkpoint_again(lab, strategy):
    lab.serve(in_turn("echo 2 > value", "echo 3 > value"))
    task = load_task(lab.task(VALUE, score=SCORE, strategy=strategy, budget={"steps": 1}, reset={}))
    create_run(task, lab.runs, equal_terms=True)
    assert lab.resume()["best"] == 2
    assert lab.resume("budget.steps=2")["best"] == 3
