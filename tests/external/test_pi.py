"""Pi, as recordings of it: the program itself is not run."""

import json
import os

import pytest

from orchestrator.agents.external.programs import PROGRAMS, LaunchRequest
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.meter.sizes import Sizes
from orchestrator.task.load.loader import load_task
from tests.external.rig import HERE, ends, python
from tests.fakes import KEY, call, say
from tests.harness import SCORE, VALUE, in_turn, working


@pytest.fixture
def replay(lab, monkeypatch):
    # The recordings hold another mock's signatures.
    monkeypatch.setattr("tests.fakes.anthropic_format._check_signature", lambda *_: None)
    program = lab.root / "bin" / "pi"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {python(HERE / "replayed_pi.py")} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")

    def run(recording, script, steps, **keys):
        env = {"RECORDING": str(HERE / "recordings" / f"{recording}.jsonl")}
        sandbox = {"kind": "host", "network": True, "env": env}
        usual = {"agent": "pi", "sandbox": sandbox, "reset": {"steps": 100}, "score": SCORE}
        return lab.run(script, VALUE, budget={"steps": steps}, **usual | keys)

    return run


def calling(*ids):
    return in_turn(*(call("bash", {"command": "true"}, id=id) for id in ids))


@pytest.mark.parametrize(
    ("recording", "model", "id"),
    [("basic", "claude-sonnet-5-6", "toolu"), ("openai-completions", "qwen", "call")],
)
def test_its_requests_make_one_thread_that_the_note_extends(lab, replay, recording, model, id):
    status = replay(f"{recording}.requests", calling(f"{id}_1", f"{id}_2"), 2, model=model)

    assert ends(status) == [("budget_steps", "agent")]
    assert [answer.result.text[:4] for answer in lab.events(e.CallAnswered)] == ["CANA", "oops"]
    asked = lab.provider.requests[-1]
    assert (asked.turn, asked.first) == (2, "MAIN_TASK")
    assert asked.headers["user-agent"].startswith("pi/")
    started = json.loads((lab.workspace / "started.json").read_text())
    assert "Make it better." in started["prompt"]
    assert any(text.startswith("You are an expert") for text in started["arguments"])


def test_its_compaction_is_an_aside_and_then_a_new_thread(lab, replay):
    script = working(lambda seen: call("bash", {}, id="toolu_4") if seen.tools else say("So far."))
    replay("compaction.requests", script, 2, rules=["Be kind."], carry=[])
    threads = [(thread.purpose, thread.why) for thread in lab.events(e.ThreadOpened)]
    assert threads == [("work", None), ("aside", None), ("work", "compacted")]
    assert "Be kind." in lab.provider.requests[-1].last  # which its new history lacks


def test_cache_warming_is_paid_for_and_is_no_step(lab, replay):
    status = replay("cache-warm.requests", calling("toolu_1"), 2, carry=[])
    assert [r.purpose for r in lab.events(e.Replied)] == ["work", "aside", "aside", "work"]
    assert status["spent"]["tokens"] == lab.provider.billed.tokens


def test_direct_mode_reads_its_output(lab, replay, monkeypatch):
    monkeypatch.setenv("LOGIN", KEY)
    replay("basic.stdout", None, 3, agent={"name": "pi", "login": "LOGIN"}, carry=[])
    assert [reply.reply.stop for reply in lab.events(e.Replied)] == ["calls", "calls", "end"]
    assert lab.events(e.Replied)[0].usage.tokens == 1380
    assert [answer.result.failed for answer in lab.events(e.CallAnswered)] == [False, True]
    assert lab.provider.requests == []


def test_in_direct_mode_exit_0_after_an_error_is_a_failure(lab, replay, monkeypatch):
    monkeypatch.setenv("LOGIN", KEY)
    status = replay("error-400.stdout", None, 9, agent={"name": "pi", "login": "LOGIN"})
    assert (status["state"], status["reason"]) == ("failed", "rejected")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("said", "reason"),
    [("529 Overloaded", "outage"), ("You have reached your usage limit.", "rate_limit")],
)
def test_in_direct_mode_passing_trouble_is_waited_out(lab, replay, monkeypatch, said, reason):
    monkeypatch.setenv("LOGIN", KEY)
    failed = {"role": "assistant", "stopReason": "error", "errorMessage": said}
    (lab.root / "log.jsonl").write_text(json.dumps({"type": "message_end", "message": failed}))
    status = replay(
        lab.root / "log", None, 9, agent={"name": "pi", "login": "LOGIN"}, patience="1s"
    )
    assert (status["state"], status["reason"]) == ("stopped", reason)
    assert said.rstrip(".") in lab.events(e.Waiting)[0].why
    assert "429" not in status["message"]  # which nobody said


def test_a_missing_login_is_refused_before_a_run_is_made(lab, replay):
    with pytest.raises(InputError, match=r"no login for .*Set LOGIN to its auth\.json"):
        replay("basic.stdout", None, 3, agent={"name": "pi", "login": "LOGIN"})
    assert not lab.folder.path.exists()


def test_it_is_told_of_adaptive_thinking_and_a_budget_from_it_is_replaced(lab, replay):
    assert '"type":"enabled"' in (HERE / "recordings" / "basic.requests.jsonl").read_text()
    replay("basic.requests", calling("toolu_1"), 1, carry=[])
    assert lab.provider.requests[0].body["thinking"]["type"] == "adaptive"
    (entry,) = json.loads((lab.workspace / "provider.json").read_text())["models"]
    assert entry["compat"] == {"forceAdaptiveThinking": True}


def test_it_is_set_up_for_responses_at_openai(lab):
    task = load_task(lab.task(agent="pi", model="gpt-6-astra"))
    launch = LaunchRequest(
        task, Sizes(None, 1000, 0, 0), "/state", "", "", False, "key", "http://a"
    )
    config = json.loads(PROGRAMS["pi"].invoke(launch).files["pi/models.json"])
    assert config["providers"]["gateway"]["api"] == "openai-responses"
