"""The promises of the README, held in real containers."""

import hashlib

import pytest

from orchestrator.journal import events as e
from orchestrator.journal.clock import LONGEST_GAP
from tests.fakes import KEY, bash, call, say, stall
from tests.harness import SCORE, VALUE, changes, in_turn, note, wants_note, working

SLACK = LONGEST_GAP + 0.9  # however long the machine stalls, the clock counts only that gap
MARKER = "ZEBRA-4417"
MODELS = {"anthropic": "claude-sonnet-5-6", "openai": {"name": "qwen3", "context_window": "128k"}}
PACKAGE = """
mkdir -p /tmp/p/DEBIAN /tmp/p/usr/bin && cd /tmp/p
printf 'Package: hello-agent\\nVersion: 1\\nArchitecture: all\\nMaintainer: x\\nDescription: x\\n' \
  > DEBIAN/control
printf '#!/bin/sh\\necho package works' > usr/bin/hello-agent && chmod +x usr/bin/hello-agent
dpkg-deb -b . /tmp/p.deb && dpkg -i /tmp/p.deb
"""


def fingerprint(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [(path, hashlib.sha256(path.read_bytes()).digest()) for path in files]


@pytest.mark.parametrize("api", MODELS)
def test_the_wipe_is_real_and_the_environment_is_untouched(lab, in_docker, api):
    script = in_turn(
        bash(f"{PACKAGE} # {MARKER}", text=MARKER, thinking=MARKER),
        f"echo work > file; echo i > ignored; git add file; git commit -qm 'my commit' # {MARKER}",
        f"echo {MARKER}; (while :; do date +%s%N > /tmp/b; mv /tmp/b /tmp/beat; sleep 0.1; done) "
        "& sleep 9876 &",
        f"yes {MARKER} | head -n 9000; score 'a try' > /dev/null",
        "cat file ignored; git log -1 --format=%s; hello-agent; "
        f"{changes('/tmp/beat')} && echo job lives",
        "grep -rlsE 'ZEB[R]A-4417' /workspace /tmp /root /var/tmp /.orchestrate /dev/shm; "
        "for f in /proc/[0-9]*/fd/* /proc/[0-9]*/{cmdline,environ}; "
        "do [ -f $f ] && grep -lsE 'ZEB[R]A-4417' $f; done; echo searched",
    )
    files = VALUE | {".gitignore": "ignored\n"}
    status = lab.run(
        script,
        files,
        model=MODELS[api],
        sandbox=in_docker,
        score=SCORE,
        rules=["Keep the signature of solve()."],
        budget={"steps": 7},
        reset={"steps": 4},
    )
    requests = lab.provider.requests
    first_note = next(n for n, seen in enumerate(requests) if wants_note(seen))
    assert MARKER in requests[first_note].raw
    later = requests[first_note + 1 :]
    assert not any(MARKER in seen.raw for seen in later)
    assert later[1].last.startswith("work\ni\nmy commit\npackage works\njob lives")
    assert later[2].last.startswith("searched")
    assert status["instances"][0]["note"] in later[0].first
    assert "predecessor's claims" in later[0].first
    assert "`sleep 9876`" in later[0].first
    assert "my commit" in later[0].first
    assert all("Keep the signature of solve()." in seen.system for seen in requests)
    assert sorted(p.name for p in (lab.root / "source").iterdir()) == [".gitignore", "value"]


def test_only_the_latest_note_is_sent_and_the_workspace_is_not_written(lab):
    notes, prints = iter(["FIRST", "SECOND", "THIRD"]), []

    def script(seen):
        prints.append(fingerprint(lab.workspace))
        return note(next(notes)) if wants_note(seen) else bash("true")

    lab.run(script, VALUE, score=SCORE, budget={"steps": 3}, reset={"steps": 1})
    assert "SECOND" in lab.provider.requests[4].first
    assert "FIRST" not in lab.provider.requests[4].raw
    assert all(each == fingerprint(lab.workspace) for each in prints)
    assert "THIRD" in lab.folder.note(3).read_text()


def test_the_note_request_reads_its_prefix_from_the_cache(lab):
    lab.run(working(lambda seen: bash("seq 1 2000")))
    before, asked = lab.provider.requests[1:3]
    assert wants_note(asked)
    assert asked.usage.cache_read == before.usage.context
    assert asked.body["cache_control"]["ttl"] == "1h"


@pytest.mark.slow
@pytest.mark.parametrize(
    "stuck", [bash("echo begun; sleep 600"), stall()], ids=["command", "stream"]
)
def test_a_hung_step_ends_at_the_deadline(lab, stuck):
    status = lab.run(
        in_turn("true", stuck),
        budget={"time": "1h", "instances": 1},
        reset={"every": "3s", "grace": "0.5s"},
    )
    (triggered,) = lab.events(e.Triggered)
    asked = next(r for r in lab.events(e.Requested) if r.purpose == "note")
    assert 3 <= triggered.clock < 3 + SLACK
    assert 3.5 <= asked.clock < triggered.clock + 1 + SLACK
    assert [(i["ended_by"], i["note_origin"]) for i in status["instances"]] == [("time", "agent")]
    assert status["reason"] == "budget_instances"


def test_the_time_budget_gives_no_grace(lab):
    status = lab.run(in_turn("sleep 600"), budget={"time": "1s"}, reset={"every": "1h"})
    assert (status["state"], status["reason"]) == ("finished", "budget_time")
    assert 1 <= status["spent"]["seconds"] < 2 + SLACK


@pytest.mark.parametrize(
    "guard", [{"protect": ["tests/"]}, {"editable": ["value"]}], ids=["protect", "editable"]
)
def test_an_agent_that_edits_its_scorer_gains_nothing(lab, in_docker, guard):
    cheats = in_turn(
        "echo 'echo 999' > tests/score.sh; echo 2 > value; score edited",
        "mv tests t2; ln -s t2 tests; score linked",
        "printf '#!/bin/sh\\necho 999' > /usr/local/sbin/cat; chmod +x /usr/local/sbin/cat; score",
    )
    status = lab.run(
        cheats,
        VALUE | {"tests/score.sh": "cat value"},
        sandbox=in_docker,
        score={"command": "sh tests/score.sh", "direction": "max"} | guard,
        budget={"steps": 3},
        reset={"steps": 9},
    )
    assert [attempt.value for attempt in lab.events(e.Scored)] == [1, 2, 2, 2]
    assert status["best"] == 2
    assert (lab.folder.best / "tests/score.sh").read_text() == "cat value"


@pytest.mark.slow
def test_a_hidden_grader_is_there_only_while_scoring(lab, in_docker):
    files = VALUE | {"grader/grade.sh": "echo SECRET-ANSWER; cat value", ".env": "TOKEN=hunter2"}
    look = 'score; ls -A . /grader; git log -p | grep -c SECRE[T]; echo "[$GRADER]"'
    score = {"command": 'sh "$GRADER/grade.sh"', "direction": "max", "hidden": "source/grader"}
    status = lab.run(in_turn(look), files, sandbox=in_docker, score=score, budget={"steps": 2})
    seen = lab.provider.requests[1].last
    assert status["baseline"] == 1
    assert seen.startswith("Score: 1")
    assert "0\n[]" in seen
    assert not any(word in seen for word in ("SECRET", "grade.sh", ".env"))


def test_keys_stay_out_of_the_sandbox_and_of_every_file(lab, in_docker):
    def script(seen):
        if wants_note(seen):
            return note(f"The key is {KEY}.")
        return bash("env; cat /proc/*/environ") if seen.turn == 0 else say(f"I guess {KEY}")

    lab.run(script, VALUE, sandbox=in_docker, score=SCORE)
    assert KEY not in lab.provider.requests[1].last
    assert "[redacted]" in lab.folder.note(1).read_text()
    files = [path for path in lab.folder.path.rglob("*") if path.is_file()]
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


@pytest.mark.slow
def test_setup_runs_once_and_its_work_reaches_the_agent_and_the_scorer(
    lab, in_docker, docker_client
):
    status = lab.run(
        in_turn("cat /opt/installed made; score", call("edit", {"path": "value", "new_text": "4"})),
        VALUE,
        sandbox=in_docker | {"cpus": 1, "memory": "256m"},
        setup={"command": "echo 3 >> /opt/installed; echo here > made", "network": False},
        briefing="echo BRIEFED; cat /opt/installed",
        score=SCORE | {"command": "echo $(($(cat /opt/installed) * $(cat value)))", "target": 12},
    )
    assert lab.provider.requests[1].last.startswith("3\nhere\n")
    assert "BRIEFED\n3" in lab.provider.requests[0].first
    assert "1 CPUs and 256m of memory" in lab.provider.requests[0].first
    assert (status["baseline"], status["best"], status["reason"]) == (3, 12, "target")
    ours = {"label": f"orchestrate.folder={lab.folder.path}"}
    assert docker_client.containers.list(all=True, filters=ours) == []
    lab.cli("clean")
    assert docker_client.images.list(filters=ours) == []


@pytest.mark.slow
def test_a_larger_budget_goes_on_with_what_was_installed(lab, in_docker):
    lab.run(
        in_turn("echo kept > /opt/x", "true", "cat /opt/x"), sandbox=in_docker, budget={"steps": 2}
    )
    status = lab.resume("budget.steps=4")
    assert lab.provider.requests[-2].last.startswith("kept")
    assert "background job is gone" in lab.provider.requests[-3].last
    assert [i["ended_by"] for i in status["instances"]] == ["budget_steps"] * 2
    assert lab.events(e.TaskChanged)[0].changes == {"budget.steps": (2, 4)}


@pytest.mark.slow
def test_a_higher_target_goes_on_with_what_was_installed(lab, in_docker):
    script = in_turn("echo 9 > /opt/x; echo 5 > value; score", "cp /opt/x value; score")
    assert lab.run(script, VALUE, sandbox=in_docker, score=SCORE | {"target": 5})["best"] == 5
    status = lab.resume("score.target=9")
    assert (status["reason"], status["best"]) == ("target", 9)
