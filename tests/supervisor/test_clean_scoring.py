"""Scorings share one copy of the workspace, and each still starts clean."""

import random
import signal
import subprocess
import sys

import pytest

import orchestrator
from orchestrator.journal import events as e
from orchestrator.runner.cleanup import leftovers
from orchestrator.startup.create import create_run
from orchestrator.support.file_times import are_reliable
from orchestrator.task.load.loader import load_task
from tests.harness import SCORE, VALUE, in_turn
from tests.processes import exit_code, spawn
from tests.users import as_ordinary_user

NO_RESET = {"steps": 99}
# One number for the workspace's files, so that a scoring can be compared with the agent's view.
LOOK = """
{ find . -name .git -prune -o -printf '%p %M %l\\n' -type f -printf '%p %T@ %n\\n' | sort
  find . -user 12
  find . -name .git -prune -o -type f -print | sort | xargs cat; } | cksum | cut -d ' ' -f 1
"""
LEFT = 'ls "${TMPDIR:-/tmp}/left" ~/left 2>/dev/null || grep -qs "[l]eft-running" /proc/*/cmdline'
HARMS = [
    "cp -p data/a /dev/shm/$$; echo bad > data/a; touch -r /dev/shm/$$ data/a; rm /dev/shm/$$",
    "chmod 700 data; chmod 600 data/a",
    "chmod 711 .",
    "chown -R 12:34 data",
    "mkdir -p data/new/deep; echo x > data/new/deep/x; chmod 0 data/new",
    "mv data moved; ln -s moved data",
    "rm -r data/b",
    "ln data/a hard",
    'touch "${TMPDIR:-/tmp}/left" ~/left',
    "setsid sh -c 'while :; do echo x >> data/a; sleep 0.01; done' left-running >/dev/null 2>&1 &",
]
EDITS = ["true", "echo $$ >> data/a", "mkdir -p data/b/$$; touch data/b/$$/f", "chmod +x data/a"]
FILES = {"data/a": "one\n", "data/b/c": "two\n", "look.sh": LOOK, "harm.sh": ""}


def write_harmful_task(lab, sandbox):
    chance = random.Random(1)
    steps = [
        f"cat > harm.sh <<'END'\n{harm}\nEND\n{chance.choice(EDITS)}; score > /dev/null; sh look.sh"
        for harm in [*chance.sample(HARMS, len(HARMS)), "true"]
    ]
    (lab.root / "grader").mkdir()
    (lab.root / "grader/score.sh").write_text(f"{LEFT} || sh look.sh; . ./harm.sh 2>&-; exit 0")
    score = {"command": "sh $GRADER/score.sh", "direction": "max", "hidden": "grader"}
    budget = {"steps": len(steps)}
    lab.serve(in_turn(*steps))
    return lab.task(FILES, sandbox=sandbox, score=score, budget=budget, reset=NO_RESET)


def assert_every_scoring_was_clean(lab):
    scores = [attempt.value for attempt in lab.events(e.Scored) if attempt.by == "agent"]
    assert len(scores) == len(HARMS) + 1
    assert scores == [int(each.result.text.split()[0]) for each in lab.events(e.CallAnswered)]
    left = leftovers(lab.runs.resolve()).get(lab.folder.path, [])
    assert {each.what for each in left} <= {"saved image"}
    assert list(lab.folder.sandboxes.iterdir()) == []


@pytest.mark.parametrize(
    "kind",
    [
        "bubblewrap",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("host", "docker", "docker-as-nobody")),
    ],
)
def test_whatever_a_scorer_leaves_the_next_one_sees_the_agents_files(lab, request, kind):
    sandbox = request.getfixturevalue("in_docker") if "docker" in kind else {"kind": kind}
    sandbox |= {"user": "nobody"} if "nobody" in kind else {}
    orchestrator.run(write_harmful_task(lab, sandbox))
    assert_every_scoring_was_clean(lab)


@pytest.mark.slow
@pytest.mark.parametrize("user", [None, "nobody"])
def test_that_holds_too_for_a_supervisor_that_is_not_root(lab, in_docker, docker_client, user):
    write_harmful_task(lab, in_docker | {"user": user})
    with as_ordinary_user(lab.root, docker_client) as (_, prefix):
        subprocess.run([*prefix, sys.executable, "-m", "orchestrator", "run", "."], check=True)
    assert_every_scoring_was_clean(lab)


def test_on_the_host_a_process_that_escapes_cannot_write_in_the_next_copy(lab):
    stop = lab.root / "stop"
    loop = f"until [ -e {stop} ] || [ $((n += 1)) -gt 3000 ]; do echo 1 >> value; sleep 0.02; done"
    escape = f"(env -i setsid sh -c 'touch {stop}.not; {loop}' >/dev/null 2>&1 &)"
    wait = f"until [ -e {stop}.not ]; do sleep 0.01; done"
    command = f"sleep 0.2; wc -l < value; [ -e {stop}.not ] || {escape}; {wait}"
    try:
        lab.run(in_turn("score"), VALUE, score=SCORE | {"command": command}, budget={"steps": 1})
    finally:
        stop.touch()
    assert [attempt.value for attempt in lab.events(e.Scored)] == [1, 1]


@pytest.mark.parametrize("kind", ["host", pytest.param("docker", marks=pytest.mark.slow)])
def test_a_file_that_did_not_change_is_not_copied_again(lab, request, kind):
    if not are_reliable(lab.root):
        pytest.skip("this file system gets a whole new copy each time")
    sandbox = (
        request.getfixturevalue("in_docker") | {"user": "nobody"} if kind == "docker" else kind
    )
    score = SCORE | {"command": "stat -c %z data; mkdir cache; cat value"}
    script = in_turn("echo 2 > value; score", "echo 3 > value; score")
    lab.run(script, VALUE | {"data": "x"}, sandbox=sandbox, score=score, budget={"steps": 2})
    attempts = lab.events(e.Scored)
    assert [attempt.value for attempt in attempts] == [1, 2, 3]
    assert len({attempt.output.splitlines()[0] for attempt in attempts}) == 1
    assert (lab.folder.best / "data").stat().st_ctime < attempts[1].time.timestamp()


@pytest.mark.slow
def test_a_mount_inside_the_workspace_is_there_in_every_scoring(lab, in_docker):
    (lab.root / "data").mkdir()
    (lab.root / "data/bonus").write_text("10")
    sandbox = in_docker | {"workdir": "/app", "mounts": ["./data:/app/data"]}
    score = SCORE | {"command": "expr $(cat value) + $(cat data/bonus)"}
    script = in_turn("echo 2 > value; score", "echo 3 > value; score")
    lab.run(script, VALUE, sandbox=sandbox, score=score, budget={"steps": 2})
    assert [attempt.value for attempt in lab.events(e.Scored)] == [11, 12, 13]


# The third update is of the scorer's copy, for the agent's attempt, and the fourth is of best/.
@pytest.mark.parametrize(
    "point",
    [
        ("mirror", 4),
        *(pytest.param(x, marks=pytest.mark.slow) for x in [("mirror", 3), ("scoring", 2)]),
    ],
)
def test_a_kill_in_the_middle_of_an_update_spoils_no_score(lab, point):
    score = SCORE | {"command": "expr $(cat value) + $(cat bonus); echo 99 > bonus"}
    lab.serve(in_turn("echo 2 > value; score", "echo 3 > value; score"))
    task = lab.task(VALUE | {"bonus": "10"}, score=score, budget={"steps": 2})
    create_run(load_task(task), lab.runs)
    assert exit_code(spawn("resume", "run", crash_at=point)) == -signal.SIGKILL
    assert not lab.folder.best.exists() or (lab.folder.best / "value").read_text() == "1\n"
    if point == ("scoring", 2):
        assert "freed" in lab.cli("clean", "--snapshots")
        assert not list(lab.folder.sandboxes.glob("*/value"))
    assert lab.resume()["best"] == 13
    assert {attempt.value for attempt in lab.events(e.Scored)} <= {11, 12, 13}
    assert [(lab.folder.best / name).read_text() for name in ("value", "bonus")] == ["3\n", "10"]
    assert list(lab.folder.sandboxes.iterdir()) == []
