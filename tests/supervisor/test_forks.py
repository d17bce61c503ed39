import itertools
import signal

import pytest

from orchestrator.journal import events as e
from orchestrator.journal import inbox
from orchestrator.startup.inherit import inheritance_from
from orchestrator.supervisor import control
from tests.fakes import bash, say
from tests.harness import SCORE, VALUE, in_turn, working
from tests.processes import exit_code, spawn

TWO_LANES = {"lanes": 2, "at": ["25%"], "share": "25%"}


def climbing():
    numbers = itertools.count(2)
    return working(lambda seen: bash(f"echo {next(numbers)} > value; score"))


@pytest.mark.parametrize(
    ("point", "turn"),
    [
        ("before:forked", 1),
        ("after:forked", 1),
        ("before:restored", 2),
        ("before:lane_finished", 1),
        ("before:picked", 1),
        ("after:picked", 1),
    ],
)
@pytest.mark.slow
def test_a_round_is_resumed_wherever_it_was_killed(lab, point, turn):
    lab.serve(climbing())
    lab.task(VALUE, strategy="continue", fork=TWO_LANES, score=SCORE, budget={"steps": 8})
    assert exit_code(spawn("run", ".", crash_at=(point, turn))) == -signal.SIGKILL
    status = lab.resume()
    assert [(i["lane"], i["ended_by"]) for i in status["instances"]] == [
        (1, "fork"),
        (2, "share"),
        (3, "budget_steps"),
    ]
    assert (status["best"], (lab.workspace / "value").read_text()) == (9, "9\n")
    assert [path.name for path in lab.folder.sandboxes.iterdir()] == []


@pytest.mark.slow
def test_lanes_get_the_leaders_packages_but_not_its_jobs_or_each_others_work(
    lab, in_docker, docker_client
):
    look = "cat /opt/lib; ls /opt/mine mine 2>&-; pgrep -c -f 'sleep 432[1]'; touch /opt/mine mine"
    script = in_turn("echo installed > /opt/lib; sleep 4321 &", look, look)
    lab.run(script, VALUE, strategy="continue", fork=TWO_LANES, score=SCORE, sandbox=in_docker)
    assert [a.result.text for a in lab.events(e.CallAnswered)][1:3] == ["installed\n0"] * 2
    ours = {"label": f"orchestrate.folder={lab.folder.path}"}
    assert docker_client.containers.list(all=True, filters=ours) == []


@pytest.mark.slow
def test_a_lane_that_never_beat_its_start_can_be_told_to_continue(lab):
    first = ["echo 9 > value; score; echo a > log", "echo 3 > value; echo b > log; score"]
    numbers = itertools.count()

    def step(seen):
        if not seen.tools:
            return say("WORKER 1: CONTINUE\nWORKER 2: CONTINUE")
        worse = f"cat value; echo 2 > value; echo {next(numbers)} > log; score"
        return bash(first.pop(0) if first else worse)

    fork = {"lanes": 2, "share": "10%", "at": ["10%", "50%"], "advisor": True}
    keys = {"score": SCORE, "strategy": "continue", "fork": fork, "budget": {"steps": 20}}
    assert lab.run(working(step), VALUE, **keys)["reason"] == "budget_steps"
    lane = lab.events(e.Forked)[1].branches[0].lane
    assert next(x for x in lab.events(e.CallAnswered) if x.lane == lane).result.text[0] == "3"


@pytest.mark.slow
@pytest.mark.parametrize("budget", [{"tokens": 80_000}, {"steps": 7}], ids=["tokens", "steps"])
def test_parallel_lanes_share_one_hard_budget(lab, budget):
    slow = working(lambda seen: bash("seq 300; date +%N > value", delay=0.05))
    fork = {"lanes": 4, "at": "always", "share": "25%", "jobs": 4}
    status = lab.run(slow, VALUE, strategy="continue", fork=fork, score=SCORE, budget=budget)
    ((key, limit),) = budget.items()
    assert limit * 0.4 < status["spent"][key] <= limit
    assert status["spent"]["tokens"] == lab.provider.billed.tokens
    assert len({i["lane"] for i in status["instances"]}) >= 4


@pytest.mark.parametrize(
    ("pick", "answer"),
    [("majority", "It is 42."), ("fewest_turns", "It is 7."), ("shortest", "It is 7.")],
)
def test_with_no_score_doubtful_answers_are_dropped_and_one_is_picked(lab, pick, answer):
    work = [say("I give up."), "true", "true", say("It is 42."), "true", say("It is 7.")]
    agent = in_turn(*work, "true", "true", say("Forty-two."))

    def script(seen):
        if "ENDING:" in seen.last:
            return say("ENDING: gave_up" if "I give up." in seen.last else "ENDING: confident")
        if "MAJORITY:" in seen.last:
            assert "I give up." not in seen.last
            return say("MAJORITY: 1, 3")
        return agent(seen)

    keys = {"fork": {"pick": pick}, "judge": {"votes": 1}, "budget": {"steps": 40}}
    status = lab.run(script, strategy="best-of-n", **keys)
    assert (status["state"], status["reason"], status["answer"]) == ("finished", "picked", answer)
    assert inheritance_from(lab.folder).conversation.messages[-1].text == answer


@pytest.mark.slow
def test_a_round_that_is_stopped_goes_on_at_the_next_start(lab):
    climb = climbing()

    def script(seen):
        if len(lab.events(e.Requested)) == 1:
            control.deliver(lab.folder, inbox.StopRun())
        return climb(seen)

    fork = {"lanes": 2, "share": "50%"}
    stopped = lab.run(script, VALUE, strategy="continue", fork=fork, score=SCORE, reset={})
    assert (stopped["reason"], lab.events(e.Picked)) == ("stop", [])
    assert lab.resume()["best"] == 5
    assert [picked.lane for picked in lab.events(e.Picked)] == [3]


def test_the_lane_that_finishes_the_task_wins_its_round(lab):
    steps = in_turn("true", "true", "echo 9 > value; score")
    lab.serve(lambda seen: steps(seen) if seen.tools else say("ENDING: uncertain"))
    keys = {"done": {"command": "grep 9 value"}, "fork": {"lanes": 2, "share": "50%"}}
    status = lab.run(files=VALUE, strategy="continue", reset={}, **keys)
    assert (status["reason"], (lab.workspace / "value").read_text()) == ("done", "9\n")
