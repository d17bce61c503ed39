"""An agent of the user's own, behind the gateway."""

import json
import signal
import subprocess
import sys
import threading

import pytest

from orchestrator.journal import events as e
from tests.external.rig import HERE, MODELS, ends, is_alive, steps, tiny
from tests.fakes import KEY, bash, call, drop, http_error, say
from tests.harness import SCORE, VALUE, in_turn, note, wait_for, wants_note, working
from tests.users import as_ordinary_user

ONE_INSTANCE = {"reset": {"steps": None}}
SCORED = {"files": VALUE, "score": SCORE}


@pytest.mark.parametrize("format", MODELS)
def test_it_is_reset_and_only_its_note_crosses_the_wipe(lab, format):
    script = in_turn(
        "echo MARK$((6 * 7)); echo kept > $HOME/cache",
        "echo 5 > value; score five",
        "grep -rs MARK4[2] $ORCHESTRATE_DIR/io $HOME $TMPDIR; cat $HOME/cache; env",
    )
    status = lab.run(script, **SCORED, rules=["Be kind."], **tiny(format))

    assert ends(status) == [("steps", "agent"), ("budget_steps", "agent")]
    assert status["best"] == 5
    assert status["spent"]["tokens"] == lab.provider.billed.tokens
    _, second, asked, fresh, last, _ = lab.provider.requests
    assert "MARK42" in second.last
    assert "Score: 5" in asked.last
    assert (asked.turn, asked.headers["x-tiny"]) == (2, "agent")
    assert fresh.turn == 0
    assert "Tried things." in fresh.first
    assert fresh.raw.count("Be kind.") == 1
    assert last.last.startswith("kept")
    assert "MARK42" not in last.raw
    assert KEY not in last.raw + lab.folder.journal.read_text()
    assert {seen.body["model"] for seen in lab.provider.requests} == {MODELS[format]}
    assert lab.events(e.CallAnswered)[0].result.text == "MARK42\n"


def test_the_journal_does_not_store_the_history_again_at_each_step(lab):
    script = in_turn("seq -s x 500")
    lab.run(script, budget={"steps": 12}, **ONE_INSTANCE, **tiny())
    assert lab.provider.requests[-1].raw.count("499x500") == 1
    assert lab.folder.journal.read_text().count("499x500") == 2  # as a result, and as it was sent


def test_sub_agents_run_side_by_side_and_count_against_the_budget(lab):
    both = threading.Barrier(2, timeout=30)

    def step(seen):
        if "helpers" in seen.tools:
            return call("helpers", {"tasks": ["left", "right"]})
        if seen.turn == 0:
            both.wait()
        return bash("true")

    keys = {"rules": ["Be kind."], "budget": {"steps": 7}}
    status = lab.run(working(step), **keys, **ONE_INSTANCE, **tiny())

    assert ends(status) == [("budget_steps", "agent")]
    assert len(steps(lab.provider)) == status["spent"]["steps"] == 7
    assert status["spent"]["tokens"] == lab.provider.billed.tokens
    assert all(seen.raw.count("Be kind.") == 1 for seen in lab.provider.requests)
    assert [t.purpose for t in lab.events(e.ThreadOpened)] == ["work", "delegate", "delegate"]
    assert "helpers" in lab.provider.requests[-1].tools  # the note is the main thread's


@pytest.mark.parametrize("format", MODELS)
def test_a_token_budget_holds_against_the_longest_replies(lab, format):
    script = working(lambda seen: bash("true", thinking="hm " * 4000))
    status = lab.run(script, budget={"tokens": "30k"}, reset={"tokens": "1M"}, **tiny(format))
    assert status["reason"] == "budget_tokens"
    assert 10_000 < status["spent"]["tokens"] == lab.provider.billed.tokens <= 30_000


@pytest.mark.slow
def test_a_hung_command_ends_at_the_deadline_and_a_job_does_not(lab):
    def step(seen):
        if "<note>" in seen.first:
            alive.extend(is_alive(lab.workspace / name) for name in ("job", "hung"))
            return bash("true")
        if seen.turn == 0:
            return bash("nohup sleep 300 >/dev/null 2>&1 & echo $! > job")
        return bash("echo $$ > hung; exec sleep 300")

    alive = []
    status = lab.run(
        working(step), budget={"steps": 3}, reset={"steps": 2, "grace": "3s"}, **tiny()
    )
    assert alive == [True, False]
    assert ends(status)[0] == ("steps", "agent")


@pytest.mark.slow
def test_a_command_that_outlasts_its_timeout_is_stopped_and_the_session_goes_on(lab):
    sandbox = {"kind": "host", "command_timeout": "5s"}
    lab.run(in_turn("true", "sleep 300"), sandbox=sandbox, **ONE_INSTANCE, **tiny())
    assert "Nothing was heard from you" in lab.provider.requests[2].last
    assert lab.provider.requests[2].turn == 1


@pytest.mark.slow
@pytest.mark.parametrize("resumes", [True, False])
def test_an_agent_that_exits_early_is_started_again_with_a_nudge(lab, resumes):
    lab.run(in_turn(say("All done.")), **SCORED, **ONE_INSTANCE, **tiny(resumes=resumes))
    nudged = lab.provider.requests[1]
    assert "The task is not finished" in nudged.last
    assert nudged.turn == int(resumes)
    assert "Make it better." in nudged.first


@pytest.mark.parametrize("format", ["messages", pytest.param("responses", marks=pytest.mark.slow)])
def test_steering_reaches_it_and_stays_in_its_history(lab, format):
    def step(seen):
        if seen.turn == 1:
            lab.cli("steer", "run", "Try the left door.")
            wait_for(lambda: lab.events(e.Steered))
        return bash("true")

    lab.run(working(step), **ONE_INSTANCE, **tiny(format))
    requests = lab.provider.requests
    assert [seen.raw.count("left door") for seen in requests] == [0, 0, 1, 1, 1]
    assert "left door" in requests[2].last


@pytest.mark.parametrize("format", MODELS)
def test_outages_are_ridden_out(lab, format, monkeypatch):
    monkeypatch.setattr("orchestrator.journal.retry.backoff", lambda failures: 0.01)
    script = in_turn(http_error(429), http_error(503), "true", drop())
    status = lab.run(script, budget={"steps": 2}, **tiny(format))
    assert ends(status) == [("budget_steps", "agent")]
    assert len(lab.events(e.Waiting)) == 3
    assert [seen.turn for seen in steps(lab.provider)] == [0, 0, 0, 1, 1]
    assert lab.provider.requests[-1].headers["connection"] == "close"  # as llama.cpp needs


@pytest.mark.slow
def test_exit_0_after_an_api_error_is_not_success(lab):
    lab.serve(in_turn(http_error(400, f"No such parameter, {KEY}.")))
    lab.task(**tiny())
    said = lab.cli("run", "task.yaml", code=1)
    assert "No such parameter" in said
    assert KEY not in said
    assert lab.status()["reason"] == "rejected"


def test_an_overflow_resets_it_with_a_note_from_a_digest(lab):
    too_long = http_error(400, "prompt is too long: 9 tokens > 8 maximum")
    status = lab.run(in_turn("true", too_long), budget={"steps": 2}, **tiny())
    assert ends(status) == [("overflow", "digest"), ("budget_steps", "agent")]


@pytest.mark.slow
def test_with_resets_off_an_overflow_starts_it_again_from_a_summary(lab):
    too_long = http_error(400, "prompt is too long: 9 tokens > 8 maximum")
    status = lab.run(in_turn("true", too_long), strategy="continue", **tiny())
    assert len(status["instances"]) == 1
    assert "The summary so far." in lab.provider.requests[-1].first


@pytest.mark.slow
def test_a_command_that_never_asks_its_model_fails_with_its_output(lab):
    lab.serve()
    lab.task(agent={"command": "echo no such module; exit 7"})
    said = lab.cli("run", "task.yaml", code=1)
    assert "exited with code 7" in said
    assert "no such module" in said


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_after_a_crash_the_same_session_goes_on_and_its_command_is_gone(lab, number):
    lab.serve(in_turn("echo first", "echo $$ > hung.tmp; mv hung.tmp hung; exec sleep 300"))
    supervisor = lab.start("run", lab.task(**ONE_INSTANCE, **tiny()))
    wait_for((lab.workspace / "hung").exists)
    supervisor.send_signal(number)
    supervisor.wait()
    wait_for(lambda: not is_alive(lab.workspace / "hung"))

    status = lab.resume()
    assert ends(status) == [("budget_steps", "agent")]
    resumed = lab.provider.requests[2]
    assert resumed.results == ["first\n"]
    assert "You were interrupted" in resumed.last


@pytest.mark.slow
def test_the_note_is_asked_for_from_the_journal_after_a_crash(lab):
    def script(seen):
        if wants_note(seen) and supervisor.poll() is None:
            supervisor.kill()
            supervisor.wait()
        return note() if wants_note(seen) else bash("echo working")

    lab.serve(script)
    supervisor = lab.start("run", lab.task(budget={"steps": 2}, **tiny()))
    supervisor.wait()
    assert ends(lab.resume()) == [("budget_steps", "agent")]
    lost, again = lab.provider.requests[-2:]
    assert json.loads(lost.raw) == json.loads(again.raw)
    assert again.headers["x-tiny"] == "agent"


@pytest.mark.slow
def test_parallel_lanes_each_have_a_gateway_of_their_own(lab):
    fork = {"lanes": 2, "share": "25%", "jobs": 2}
    keys = {"strategy": "best-of-n", "fork": fork, "budget": {"steps": 8}}
    status = lab.run(in_turn("echo 7 > value"), **SCORED, **keys, **tiny())
    assert (status["state"], status["best"]) == ("finished", 7)
    assert {2, 3} <= {reply.lane for reply in lab.events(e.Replied)}
    assert status["spent"]["tokens"] == lab.provider.billed.tokens


@pytest.mark.slow
def test_with_resets_off_a_stop_asks_aside_and_the_session_goes_on(lab):
    def step(seen):
        if len(lab.provider.requests) == 2:
            lab.start("stop", "run")
            wait_for(lambda: lab.events(e.Triggered))
        return bash("true")

    assert lab.run(working(step), strategy="continue", **tiny())["reason"] == "stop"
    assert ends(lab.resume()) == [("budget_steps", "agent")]
    resumed = lab.provider.requests[3]
    assert resumed.turn > 0
    assert "has been extended" in resumed.last
    assert "## Strategies" not in resumed.raw


@pytest.mark.slow
def test_its_state_is_lent_back_to_its_user_after_a_snapshot(lab, in_docker, docker_client):
    lab.serve(in_turn("score", "echo 5 > value; score"))
    files = VALUE | {"agent.py": (HERE / "tiny_agent.py").read_text()}
    keys = {"agent": {"command": "python3 agent.py messages"}, "score": SCORE, **ONE_INSTANCE}
    lab.task(files, sandbox=in_docker | {"user": "nobody"}, **keys)
    with as_ordinary_user(lab.root, docker_client) as (_, prefix):
        subprocess.run([*prefix, sys.executable, "-m", "orchestrator", "run", "."], check=True)
    assert (lab.status()["spent"]["steps"], lab.status()["best"]) == (4, 5)
    assert lab.events(e.Warned) == []
