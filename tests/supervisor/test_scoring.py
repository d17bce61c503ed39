from contextlib import suppress

import pytest

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.sandbox.base import ExecResult
from orchestrator.supervisor.checks.parse_score.read import read_score
from orchestrator.task.sections.checks import Score
from tests.fakes import bash, say
from tests.harness import SCORE, VALUE, in_turn, wait_for, working

NO_RESET = {"reset": {"steps": 99}}


def read(output, code=0, **keys):
    outcome = ExecResult("exited", code, output.encode(), 0, b"", 0)
    return read_score(outcome, Score(command="x", direction="min", **keys))


@pytest.mark.parametrize(
    ("output", "keys", "value"),
    [
        ("noise\n-1.5e3\r\n\n", {}, -1500),
        ("\x1b[32m12,345.5\x1b[0m", {}, 12345.5),
        ("CYCLES: 9\nCYCLES: 7\nbye", {"pattern": r"CYCLES:\s*(\d+)"}, 7),
        ("a 1\nloss: 0.25\n", {"pattern": r"^loss: (\S+)"}, 0.25),
        ('{"t": 3, "n": 1, "valid": true}', {"metric": "t", "require": {"valid": True}}, 3),
        ('{"only": 0}', {}, 0),
        ("5", {"exit_codes": [0, 1], "code": 1}, 5),
        ("0", {"code": 1}, None),
        ("", {}, None),
        ("3 tests failed", {}, None),
        ("1,5", {}, None),
        ("nan", {}, None),
        ("1e999", {}, None),
        ("none", {"pattern": r"(\d+)"}, None),
        ('{"t": NaN}', {"metric": "t"}, None),
        ('{"t": true}', {"metric": "t"}, None),
        ('{"a": 1, "b": 2}', {}, None),
        ('{"t": 3, "valid": 1}', {"metric": "t", "require": {"valid": True}}, None),
        ('{"t": 3}', {"metric": "t", "require": {"valid": True}}, None),
    ],
)
def test_a_score_is_a_number_or_a_failure(output, keys, value):
    reading = read(output, **keys)
    assert (reading.value, reading.error is None) == (value, value is not None)


def test_every_metric_is_recorded():
    assert read('{"t": 3, "mem": 1.5, "why": [1]}', metric="t").metrics == {
        "t": 3,
        "mem": 1.5,
        "why": "[1]",
    }


@pytest.mark.slow
def test_a_crashed_or_hung_scorer_is_never_the_best(lab):
    script = in_turn(
        "echo 'echo 5' > run.sh; score good",
        "echo 'echo 0; exit 1' > run.sh; score crash",
        "echo 'echo 0; sleep 600' > run.sh; score hang",
        "rm -rf .git ./*",
    )
    score = {"command": "sh run.sh", "direction": "minimize", "timeout": "3s", "editable": "run.sh"}
    status = lab.run(script, {"run.sh": "echo 9"}, score=score, **NO_RESET)
    assert (status["baseline"], status["best"]) == (9, 5)
    assert [a.value for a in lab.events(e.Scored)] == [9, 5, None, None, None]
    assert "Failed attempt: it timed out after 3s" in lab.provider.requests[3].last
    assert (lab.folder.best / "run.sh").read_text() == "echo 5\n"


def test_a_failed_baseline_is_refused_before_any_spending_unless_it_is_optional(lab):
    lab.serve(in_turn("echo 3 > value"))
    lab.task(score=SCORE)
    said = lab.cli("run", "task.yaml", code=2)
    assert "No such file" in said
    assert lab.provider.requests == []
    status = lab.run(score=SCORE | {"baseline": "optional"})
    assert (status["name"], status["baseline"], status["best"]) == ("run", None, 3)


def test_an_unchanged_workspace_is_not_scored_again(lab):
    lab.run(in_turn("echo 2 > value; score", "touch other"), VALUE, score=SCORE)
    assert [a.by for a in lab.events(e.Scored)] == ["baseline", "agent"]


def test_repeats_take_the_median_and_the_winner_is_confirmed_unseen(lab):
    (lab.root / "draws").write_text("1\n1\n1\n9\n2\n3\n4\n70\n6\n72\n")
    command = f"head -n 1 {lab.root}/draws; sed -i 1d {lab.root}/draws"
    score = SCORE | {"command": command, "repeats": 3, "confirm": 2}
    status = lab.run(in_turn("echo 2 > value; score"), VALUE, score=score)
    assert (status["best"], status["confirmed"]) == (3, 71)
    assert status["confirmation"] == {"best": [70, 72], "baseline": [4, 6], "gain_stands": True}
    assert "Best so far: 3 " in status["instances"][-1]["note"]


# `score` waits in whole seconds where `sleep` takes no fractions.
SLOW_TO_LOOK = """cd "$ORCHESTRATE_DIR/mail"; : > 1.req
    while [ -e 1.req ]; do sleep 0.05; done; sleep 1; cat 1.res; rm 1.res"""


@pytest.mark.slow
@pytest.mark.parametrize("ask", ["score slow", SLOW_TO_LOOK], ids=["score", "slow to look"])
def test_no_time_limit_cuts_a_scoring_short(lab, ask):
    lab.run(
        in_turn(f"echo 2 > value; {ask}"),
        VALUE,
        score=SCORE | {"command": "[ $(cat value) = 1 ] || sleep 4; cat value"},
        sandbox={"kind": "host", "command_timeout": "3s"},
        budget={"steps": 1},
        reset={"grace": "3s"},
    )
    assert "Score: 2" in lab.provider.requests[-1].last
    assert lab.status()["spent"]["seconds"] > 4


@pytest.mark.slow
def test_the_supervisors_own_scorings_are_not_working_time(lab):
    score = SCORE | {"command": "sleep 1; cat value"}
    status = lab.run(in_turn("echo 2 > value"), VALUE, score=score, budget={"steps": 1})
    assert status["best"] == 2
    assert lab.events(e.Scored)[0].clock == 0
    assert lab.off_the_clock(since=lab.events(e.CallAnswered)[0]) > 0.9


def test_dozens_of_scorings_at_once_meet_a_bounded_queue(lab):
    # Scorings wait until each of the 30 is either in the mailbox or answered.
    done, sent = lab.root / "done", lab.root / "sent"
    count = f"$(($(wc -l < {done}) + $(ls $ORCHESTRATE_DIR/mail/*.req | wc -l)))"
    flood = f""": > {done}; rm {sent}
        for i in $(seq 30); do (score $i; echo >> {done}) & done
        until [ {count} -ge 30 ]; do sleep 0.05; done; touch {sent}; wait"""
    sent.touch()
    score = SCORE | {"command": f"until [ -e {sent} ]; do sleep 0.05; done; cat value"}
    lab.run(in_turn(flood), VALUE, score=score, budget={"steps": 1})
    answers = lab.provider.requests[-1].last
    assert 3 <= answers.count("Score: 1") <= 6
    assert answers.count("Score: 1") + answers.count("too many scorings") == 30


@pytest.mark.parametrize(
    ("where", "scores"),
    [
        ("clean", [1, 1]),
        pytest.param("copy", [11, 11], marks=pytest.mark.slow),
        ("live", [111, 112]),
    ],
)
def test_what_a_scoring_sees_depends_on_where_it_runs(lab, in_docker, where, scores):
    (lab.root / "grader").mkdir()
    (lab.root / "grader/g.sh").write_text(
        "echo >> /tmp/state; n=$(wc -l < /tmp/state); [ -e /opt/lib ] && n=$((n + 10))\n"
        "pgrep -f 'sleep 432[1]' > /dev/null && n=$((n + 100)); echo $n"
    )
    script = in_turn(
        "rm -f /tmp/state; touch /opt/lib; sleep 4321 & score; score; ls /.orchestrate/bin"
    )
    score = {"command": 'sh "$GRADER/g.sh"', "direction": "max", "hidden": "grader", "in": where}
    lab.run(script, sandbox=in_docker, score=score, budget={"steps": 1})
    assert [a.value for a in lab.events(e.Scored) if a.by == "agent"] == scores
    assert "grader" not in lab.provider.requests[-1].last


def test_a_live_scoring_refuses_changed_protected_files(lab):
    score = {"command": "sh s.sh", "direction": "max", "protect": "s.sh", "in": "live"}
    status = lab.run(in_turn("echo 'echo 9' > s.sh; score"), {"s.sh": "echo 1"}, score=score)
    assert status["best"] == 1
    assert "s.sh must stay as it was" in lab.provider.requests[1].last


def test_saying_done_ends_nothing_but_being_done_pays_for_no_more_instances(lab):
    script = in_turn("echo complete > STATUS; echo true > check.sh", say("All done!"), "touch goal")
    done = {"command": "sh check.sh", "protect": ["check.sh"]}
    files = {"check.sh": "echo goal is missing; test -e goal"}
    status = lab.run(script, files, done=done, budget={"steps": 30}, reset={"steps": 3})
    assert "goal is missing" in lab.provider.requests[2].last
    assert (status["state"], status["reason"], len(status["instances"])) == ("finished", "done", 1)
    assert lab.resume() == status


def test_a_done_that_passes_before_any_work_is_refused(lab):
    status = lab.run(done="true")
    assert (status["reason"], lab.provider.requests) == ("bad_input", [])


def test_without_score_or_done_a_fresh_reviewer_must_agree(lab):
    verdicts = ["The file is missing.\nVERDICT: NOT DONE", "Looks right.", "**VERDICT: DONE**"]
    agent = [bash("true # AGENT-ONLY"), say("Done!"), bash("touch file"), say("Done now.")]

    def script(seen):
        if "reviewer" not in seen.system:
            return agent.pop(0)
        return say(verdicts.pop(0)) if seen.turn else bash("ls; touch by-reviewer")

    status = lab.run(working(script), budget={"steps": 20}, rules=["The rule."], **NO_RESET)
    reviews = [seen for seen in lab.provider.requests if "reviewer" in seen.system]
    assert (status["reason"], status["spent"]["steps"]) == ("done", 4)
    assert any("The file is missing." in seen.last for seen in lab.provider.requests)
    assert all("AGENT-ONLY" not in seen.raw and "The rule." in seen.system for seen in reviews)
    assert not (lab.workspace / "by-reviewer").exists()


def test_an_agent_that_asks_whether_to_go_on_is_nudged_once_and_then_reset(lab):
    asks = say("Shall I continue?")
    status = lab.run(in_turn(asks, asks), VALUE, score=SCORE, **NO_RESET)
    assert "Carry on" in lab.provider.requests[1].last
    assert [i["ended_by"] for i in status["instances"]] == ["idle", "budget_steps"]


def test_snapshots_that_won_nothing_are_dropped_as_the_instance_goes_on(lab):
    def is_small():
        with suppress(FileNotFoundError):
            objects = lab.folder.snapshots.glob("objects/*")
            return sum(path.stat().st_size for path in objects) < 3_000_000

    def step(seen):
        wait_for(is_small)
        return bash("head -c 1000000 /dev/urandom > checkpoint; score")

    lab.run(working(step), VALUE, strategy="continue", score=SCORE, budget={"steps": 7})
    assert [scored.by for scored in lab.events(e.Scored)].count("agent") == 7


def test_a_typo_in_editable_is_pointed_out_to_the_user_and_the_agent(lab):
    script = in_turn("echo 5 > value; score", "echo 5 > valeu; score")
    keys = {"score": SCORE | {"editable": ["valeu"]}, "budget": {"steps": 2}}
    assert lab.run(script, VALUE, **keys)["best"] == 1
    assert any("editable: valeu matches nothing" in w.text for w in lab.events(e.Warned))
    told = ["there are none" in text for text in lab.provider.requests[-1].results]
    assert told == [True, False]


def test_a_hidden_folder_that_holds_the_runs_is_refused(lab):
    with pytest.raises(InputError, match=r"score\.hidden .* holds the runs folder"):
        lab.run(files=VALUE, score=SCORE | {"hidden": "."})
    assert not lab.folder.path.exists()


@pytest.mark.slow
def test_a_scorers_own_image_stays_though_its_name_moves(
    lab, docker_client, debian_image, busybox_image
):
    name = f"orchestrate-test-moving:{lab.root.parent.name}-{id(lab)}"
    docker_client.images.get(busybox_image).tag(name)

    def step(seen):
        docker_client.images.get(debian_image).tag(name)
        return bash("score again")

    score = {"command": "test -e /etc/debian_version; echo $?", "direction": "maximize"}
    score |= {"in": "separate", "sandbox": {"image": name}}
    sandbox = {"kind": "docker", "image": busybox_image}
    try:
        lab.run(working(step), sandbox=sandbox, score=score, budget={"steps": 1})
    finally:
        docker_client.images.remove(name)
    assert [(a.by, a.value) for a in lab.events(e.Scored)][:2] == [("baseline", 1), ("agent", 1)]
