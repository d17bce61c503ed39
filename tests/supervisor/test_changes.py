"""`resume --set` mends a run that has begun, and `steer --unpin` takes a rule back."""

import shlex
import signal
import sys

import pytest

from orchestrator import InputError
from orchestrator.cli.ui import restart_warning
from orchestrator.export.select import choose
from orchestrator.journal import events as e
from orchestrator.journal.reader import replay
from orchestrator.startup.create import create_run
from orchestrator.startup.overrides import JOBS_WILL_END, requested_task
from orchestrator.supervisor.control import find_pinned_rule
from orchestrator.task.load.loader import load_task
from tests.external.rig import tiny
from tests.fakes import bash, http_error, say
from tests.harness import SCORE, VALUE, in_turn, working
from tests.processes import exit_code, spawn
from tests.report.pages import report, words

PAUSE = http_error(402, "No credit")
LONG = {"budget": {"steps": 4}, "reset": {"steps": 99}}
# The score is the value times $SCALE, and values over $MOST fail.
SCALED = SCORE | {"command": 'v=$(cat value); [ $v -le "${MOST:-999}" ] && echo $((v * SCALE))'}
HOST = {"kind": "host", "env": {"SCALE": "10"}}
JOB = "touch ~/installed; sleep 7777 >/dev/null 2>&1 &"
LOOK = "ls ~ | grep installed; echo SCALE=$SCALE; grep -la '777[7]' /proc/[0-9]*/cmdline | wc -l"


def scoring(value):
    return f"echo {value} > value; score 'try {value}'"


def paused(lab, *steps, **keys):
    """A run that is paused in its first instance, after these steps."""
    usual = {"score": SCALED, "sandbox": HOST} | LONG
    status = lab.run(in_turn(*steps, PAUSE), VALUE, **usual | keys)
    assert status["reason"] == "no_credit"
    return status


def scores(status):
    return status["baseline"], status["best"]


@pytest.mark.slow
def test_a_paused_run_takes_a_new_goal_rules_and_environment(lab):
    status = paused(lab, scoring(5), scoring(3), rules=["Old rule.", "Kept rule."])
    assert scores(status) == (10, 50)
    before = lab.provider.requests[-1]
    provider = lab.serve(in_turn(scoring(3), scoring(6)))
    status = lab.resume(
        "sandbox.env.SCALE=2",
        "goal=Make it <b>bigger</b> {{ now }}.",
        "rules=[Kept rule., New rule.]",
        "sandbox.command_timeout=20m",
    )

    assert scores(status) == (2, 12)  # lower than the old 50, and yet the best
    assert (lab.folder.best / "value").read_text() == "6\n"
    again = [(a.by, a.value, a.instance) for a in lab.events(e.Scored) if a.rescores]
    assert again == [("baseline", 2, None), ("rescore", 10, 1)]
    first, second, *_ = provider.requests
    assert len(lab.events(e.ThreadOpened)) == 1
    assert (first.system, first.first) == (before.system, before.first)
    for told in (
        "The goal is now:\n\nMake it <b>bigger</b> {{ now }}.",
        "no longer holds: Old rule.",
        "new rule: New rule.",
        "may now take 20m",
        "removed: SCALE",
        "cannot be compared",
        "every background job is gone",
    ):
        assert first.last.count(told) == 1
    assert "Kept rule." not in first.last
    assert "The best so far is 10." in second.last
    assert "scored 30 before" not in second.last
    assert "Best so far: 12 (instance 1" in status["instances"][0]["note"]
    assert load_task(lab.folder.task).rules == ("Kept rule.", "New rule.")

    old = choose(lab.folder, replay(lab.folder.journal), "attempt:1", lab.root / "scratch")
    assert old.label.endswith("scored 50 before the settings changed")

    page = words(report(lab.folder))
    assert "sandbox.env.SCALE from 10 to 2" in page
    assert "The best files of attempt:1 had scored 50, and now scored 10." in page
    assert "to Make it <b>bigger</b> {{ now }}." in page

    lab.resume("budget.steps=5", "rules=null", "goal=A third goal.")
    fresh = provider.requests[-2]
    assert "A third goal." in fresh.first
    assert "The earlier work was done for another goal." in fresh.raw
    assert "rule." not in fresh.raw


@pytest.mark.slow
def test_a_best_that_fails_under_a_change_comes_back_when_it_is_undone(lab):
    paused(lab, scoring(5))
    lab.serve(working(lambda seen: PAUSE))
    assert scores(lab.resume("sandbox.env.MOST=4")) == (10, 10)
    assert "scored 50, fail under the new settings" in lab.events(e.Warned)[-1].text

    status = lab.resume("sandbox.env.MOST=0")
    assert (status["state"], scores(status)) == ("failed", (10, 10))
    assert "Fix or undo the change" in status["message"]
    assert "are from before the change" in words(report(lab.folder))
    assert len(lab.provider.requests) == 1

    assert scores(lab.resume("sandbox.env.MOST=null")) == (10, 50)
    assert (lab.folder.best / "value").read_text() == "5\n"


@pytest.mark.slow
def test_files_that_timed_out_are_scored_again_with_more_time(lab):
    slow = SCORE | {"command": "sleep 1; cat value", "timeout": "0.2s", "baseline": "optional"}
    status = lab.run(in_turn(scoring(7)), VALUE, score=slow, budget={"steps": 1})
    assert scores(status) == (None, None)
    assert scores(lab.resume("score.timeout=1m")) == (1, 7)
    assert not lab.events(e.SandboxRestarted)


@pytest.mark.slow
def test_a_new_goal_reopens_a_run_that_a_reviewer_ended(lab):
    done = working(lambda seen: say("VERDICT: DONE"))
    assert lab.run(done)["reason"] == "done"
    assert len(lab.resume("goal=Something else.")["instances"]) == 2
    assert [check.passed for check in lab.events(e.DoneChecked)] == [True, True]


@pytest.mark.slow
def test_an_unseen_score_is_measured_again_and_stays_unseen(lab):
    hidden = SCALED | {"visible": False}
    keys = {"score": hidden, "sandbox": HOST, "budget": {"steps": 1}}
    assert scores(lab.run(in_turn("echo -2 > value"), VALUE, **keys)) == (10, -20)
    assert scores(lab.resume("sandbox.env.SCALE=3", "budget.steps=2")) == (3, -6)
    assert "scored again" not in lab.provider.requests[-2].raw


@pytest.mark.slow
def test_a_change_that_breaks_an_unseen_scorer_spends_nothing_and_leaves_no_false_best(lab):
    keys = {"score": SCALED | {"visible": False}, "sandbox": HOST, "budget": {"steps": 1}}
    lab.run(in_turn("echo 5 > value"), VALUE, carry=[], **keys)
    status = lab.resume("sandbox.env.MOST=0", "budget.steps=2")
    assert (status["state"], scores(status)) == ("failed", (10, 50))
    assert len(lab.provider.requests) == 1
    assert scores(lab.resume("sandbox.env.MOST=4")) == (10, None)
    assert not lab.folder.best.exists()
    assert scores(lab.resume("sandbox.env.MOST=null")) == (10, 50)
    assert (lab.folder.best / "value").read_text() == "5\n"


@pytest.mark.slow
def test_a_round_is_won_on_scores_from_after_the_change(lab):
    script = [scoring(5), "true", scoring(4)]
    fork = {"lanes": 2, "share": "50%"}
    paused(lab, *script, strategy="best-of-n", fork=fork, reset={})
    lab.serve(in_turn(scoring(6)))
    assert scores(lab.resume("sandbox.env.SCALE=1")) == (1, 6)
    assert [picked.lane for picked in lab.events(e.Picked)] == [3]


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["sla", "fork-and-flush"])
def test_no_old_score_outlives_a_change_in_a_later_round(lab, strategy):
    lanes = {"sla": {"instances": 1}, "fork-and-flush": {"share": "20%", "at": ["0%", "40%"]}}
    steps = [*map(scoring, (5, 7, 3)), PAUSE, *map(scoring, (6, 2, 8))]
    work = in_turn(*steps)
    lab.serve(lambda seen: work(seen) if seen.tools else say("WORKER 1: CONTINUE\nWORKER 2: up"))
    keys = {"fork": {"lanes": 2} | lanes[strategy], "budget": {"steps": 6}, "reset": {}}
    status = lab.run(files=VALUE, strategy=strategy, score=SCALED, sandbox=HOST, **keys)
    assert (status["best"], len(lab.events(e.Picked))) == (70, 1)
    assert scores(lab.resume("sandbox.env.SCALE=1")) == (1, 8)
    (change,) = lab.events(e.TaskChanged)
    bests = [lane.best for lane in replay(lab.folder.journal).lanes.values() if lane.best]
    assert min(best.seq for best in bests) > change.seq


@pytest.mark.slow
def test_a_run_whose_baseline_failed_can_be_mended(lab):
    sandbox = {"kind": "host", "env": {"SCALE": "10", "MOST": "0"}}
    status = lab.run(files=VALUE, score=SCALED, sandbox=sandbox, budget={"steps": 1})
    assert status["reason"] == "bad_input"
    assert scores(lab.resume("sandbox.env.MOST=5")) == (10, 10)
    assert "has changed it" not in lab.provider.requests[0].raw


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "change", "said"),
    [
        ({}, "score.command=cat 'value'", "score.command cannot change"),
        ({"score": SCALED | {"in": "live"}}, "sandbox.env.SCALE=1", "cannot be scored again"),
    ],
)
def test_a_refusal_gives_the_command_to_use_instead(lab, keys, change, said):
    paused(lab, scoring(5), **keys)
    before = lab.folder.journal.read_bytes()
    with pytest.raises(InputError, match=said) as refusal:
        lab.resume(change)
    assert lab.folder.journal.read_bytes() == before
    lab.serve(working(lambda seen: PAUSE))
    _, *command = shlex.split(str(refusal.value).splitlines()[-1])
    assert exit_code(spawn(*command)) == 3
    assert scores(lab.status("run-2")) == (5, 5)

    lab.resume("score.timeout=1h")
    assert bool(lab.events(e.Rescored)) == (not keys)


def test_a_secret_can_be_added_and_stays_masked_once_it_is_removed(lab, monkeypatch):
    paused(lab)
    with pytest.raises(InputError, match="DATA_PASS is not set"):
        lab.resume("sandbox.secrets=DATA_PASS")
    monkeypatch.setenv("DATA_PASS", "open-sesame-123")
    provider = lab.serve(in_turn("echo $DATA_PASS > kept", PAUSE, "cat kept; echo [$DATA_PASS]"))
    lab.resume("sandbox.secrets=DATA_PASS")
    with pytest.raises(InputError, match="contains one of your keys"):
        lab.resume("sandbox.secrets=[]", "goal=Use open-sesame-123.")
    lab.resume("sandbox.secrets=[]")
    assert "[redacted]\n[]" in provider.requests[-1].results[1]
    for file in (lab.folder.journal, lab.folder.task, lab.folder.path / "report.html"):
        assert "open-sesame" not in file.read_text()


@pytest.mark.slow
def test_an_external_agent_is_told_and_keeps_its_session(lab):
    paused(lab, "echo remember-me", **tiny())
    provider = lab.serve(in_turn("echo SCALE=$SCALE"))
    lab.resume("goal=Another goal.", "sandbox.env.SCALE=2", "budget.steps=3")
    assert "The goal is now:\n\nAnother goal." in provider.requests[0].last
    assert [text.strip() for text in provider.requests[1].results] == ["remember-me", "SCALE=2"]


@pytest.mark.slow
def test_an_external_agent_that_loses_its_history_is_told_again(lab):
    paused(lab, "true", rules=["Old rule."], **tiny(resumes=False))
    provider = lab.serve(in_turn("true", PAUSE, PAUSE))
    lab.resume("rules=[]")
    lab.resume()
    assert provider.requests[-1].turn == 0
    assert "no longer holds: Old rule." in provider.requests[-1].raw


@pytest.mark.slow
def test_a_new_container_has_the_new_limits_and_what_was_installed(
    lab, busybox_image, docker_client
):
    sandbox = HOST | {"kind": "docker", "image": busybox_image, "memory": "64m"}
    paused(lab, f"{scoring(5)}; {JOB}", LOOK, sandbox=sandbox)
    assert lab.provider.requests[-1].results[1].split()[:3] == ["installed", "SCALE=10", "1"]
    ours = {"label": f"orchestrate.folder={lab.folder.path}"}
    (old,) = docker_client.containers.list(filters=ours)

    with pytest.raises(InputError, match="nothing was changed"):
        lab.resume("sandbox.cpus=9999")
    assert docker_client.containers.list(filters=ours, all=True) == [old]
    assert not lab.events(e.TaskChanged)

    provider = lab.serve(in_turn(LOOK, PAUSE))
    assert scores(lab.resume("sandbox.memory=128m", "sandbox.env.SCALE=2")) == (2, 10)
    (new,) = docker_client.containers.list(filters=ours)
    assert new.attrs["HostConfig"]["Memory"] == 128 << 20
    assert provider.requests[-1].results[2].split()[:3] == ["installed", "SCALE=2", "0"]
    assert "now limited to 128" in provider.requests[0].last
    warning, change = lab.events(e.Warned, e.TaskChanged)[-2:]
    assert (warning.text, change.effects) == (JOBS_WILL_END, ("recheck", "rescore", "restart"))


KILLS = [
    ("host", "after:task_changed", 1),
    ("host", "after:scored", 1),
    ("host", "before:rescored", 1),
    ("bubblewrap", "before:sandbox_restarted", 1),
    ("docker", "after:sandbox_saved", 1),
    ("docker", "before:sandbox_restarted", 1),
]


@pytest.mark.parametrize(
    ("kind", "point", "turn"),
    [KILLS[0], *(pytest.param(*kill, marks=pytest.mark.slow) for kill in KILLS[1:])],
)
def test_a_kill_during_a_change_is_resumed(lab, request, kind, point, turn):
    image = {"image": request.getfixturevalue("busybox_image")} if kind == "docker" else {}
    paused(lab, f"{scoring(5)}; touch ~/installed", sandbox=HOST | {"kind": kind} | image)
    provider = lab.serve(in_turn(LOOK, PAUSE))
    killed = spawn("resume", "run", "--set", "sandbox.env.SCALE=2", crash_at=(point, turn))
    assert exit_code(killed) == -signal.SIGKILL
    assert scores(lab.status()) == (10, 50)
    assert (lab.folder.best / "value").read_text() == "5\n"

    assert scores(lab.resume()) == (2, 10)
    assert len([attempt for attempt in lab.events(e.Scored) if attempt.rescores]) == 2
    assert provider.requests[0].last.count("removed: SCALE") == 1
    assert provider.requests[-1].results[1].split()[:2] == ["installed", "SCALE=2"]
    assert load_task(lab.folder.task).sandbox.env == {"SCALE": "2"}


def test_a_terminal_gets_time_to_call_off_a_restart(lab, monkeypatch, capsys):
    paused(lab)
    pauses = []
    monkeypatch.setattr(restart_warning.time, "sleep", pauses.append)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    restart_warning.pause_if_jobs_will_end(lab.folder, ["score.timeout=1h"])
    restart_warning.pause_if_jobs_will_end(lab.folder, ["sandbox.env.A=1"])
    monkeypatch.undo()
    assert pauses == [restart_warning.PAUSE]
    assert capsys.readouterr().out.count("Ctrl-C") == 1


@pytest.mark.slow
def test_an_unpinned_rule_is_withdrawn_from_the_conversation_and_from_later_ones(lab):
    def steer(*words):
        return exit_code(spawn("steer", "run", *words))

    paused(lab, rules=["Be kind."], reset={"steps": 2})
    for rule in ("Never use numpy.", "Never use scipy."):
        assert steer(rule, "--pin") == 0
    provider = lab.serve(in_turn("true", PAUSE))
    lab.resume()
    state = replay(lab.folder.journal)
    assert find_pinned_rule(state, " 2 ") == find_pinned_rule(state, "SCIPY") == "Never use scipy."
    for text, said in [
        ("", "More than one .*\n  1. Never use numpy."),
        ("3", "No pinned rule fits"),
        ("Be kind.", "--set rules"),
    ]:
        with pytest.raises(InputError, match=said):
            find_pinned_rule(state, text)

    assert steer("--unpin", "Never use numpy.") == 0
    lab.resume()
    assert "no longer holds:\n\nNever use numpy." in provider.requests[2].last
    assert "numpy" not in provider.requests[-1].raw
    assert "Never use scipy." in provider.requests[-1].system

    assert steer("--unpin") == 0
    assert steer("--unpin") == 2
    lab.serve(working(lambda seen: bash("true")))
    lab.resume("budget.steps=5")
    assert "scipy" not in lab.provider.requests[0].raw


def test_the_command_for_a_rehearsal_starts_a_rehearsal(lab):
    folder = create_run(load_task(lab.task(VALUE, score=SCORE)), lab.runs, "run", rehearse=True)
    with pytest.raises(InputError, match=r"--from run --set score\.command=true --rehearse$"):
        requested_task(folder, replay(folder.journal), ["score.command=true"])
