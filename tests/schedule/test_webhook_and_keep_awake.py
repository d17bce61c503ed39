"""The webhook, and keeping the machine awake."""

import json
import os

import pytest

import orchestrator
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.runner import webhook
from orchestrator.settings import load_settings
from tests.fakes import KEY, http_error, say
from tests.harness import SCORE, VALUE, in_turn, wait_for, working
from tests.schedule.rig import ONE_STEP


def test_a_finished_run_is_announced_once_and_without_its_notes(lab, hook):
    lab.run(in_turn("echo 7 > value"), VALUE, score=SCORE, budget={"steps": 1})
    assert (lab.folder.path / "report.html").exists()
    lab.resume()
    (notice,) = hook.received
    assert (notice["schema"], notice["event"], notice["name"]) == (1, "ended", "run")
    assert notice["text"].startswith("run finished, because the step budget is spent. Best 7,")
    assert notice["run"] == {k: v for k, v in lab.status().items() if k != "instances"}


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (http_error(402), "no_credit"),
        (http_error(400, f"<!channel> {KEY}"), "rejected"),
        (say("Nothing to do."), "stalled"),
    ],
)
def test_trouble_is_announced_as_plain_text_with_no_key(lab, hook, answer, reason):
    limits = {"budget": {"steps": 30}, "reset": {"steps": 30}}
    lab.run(working(lambda seen: answer), VALUE, score=SCORE, carry=[], **limits)
    (notice,) = hook.received
    assert notice["run"]["reason"] == reason
    assert "<" not in notice["text"]
    assert KEY not in json.dumps(notice)


def test_a_passing_fault_is_tried_again(lab, hook):
    hook.codes = [503]
    lab.run(**ONE_STEP)
    assert len(hook.received) == 2
    assert not [warned for warned in lab.events(e.Warned) if "webhook" in warned.text]


@pytest.mark.parametrize(("code", "problem"), [(404, "HTTP 404"), (None, "no answer")])
def test_a_broken_webhook_costs_the_run_only_a_warning(lab, hook, monkeypatch, code, problem):
    hook.codes = [code]
    if code is None:
        monkeypatch.setattr(webhook, "DEADLINE", 0.5)
    assert lab.run(**ONE_STEP)["state"] == lab.status()["state"] == "finished"
    written = lab.folder.journal.read_text() + lab.folder.log.read_text()
    assert written.count(f"The webhook failed ({problem}") == 2
    assert "a-secret-path" not in written


def test_a_webhook_that_is_no_url_is_refused_without_being_repeated(lab, monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_WEBHOOK", "localhost/a-secret-path")
    with pytest.raises(InputError, match="ORCHESTRATE_WEBHOOK is not a URL") as refusal:
        load_settings()
    assert "secret" not in str(refusal.value)


@pytest.fixture
def caffeinate(lab, monkeypatch):
    """Installs a stand-in, which finds the command to hold for in its last argument."""
    monkeypatch.setenv("PATH", f"{lab.root}{os.pathsep}{os.environ['PATH']}")

    def install(script):
        (lab.root / "caffeinate").write_text(f"#!/bin/sh\n{script}\n")
        (lab.root / "caffeinate").chmod(0o755)

    return install


def test_the_machine_is_held_awake_for_just_as_long_as_the_run(lab, caffeinate):
    held = lab.root / "held"
    caffeinate(f'touch {held}; for last; do :; done; "$last"; rm {held}')
    lab.run(in_turn(f"until [ -e {held} ]; do sleep 0.05; done; sleep 0.2; ls {held}"), **ONE_STEP)
    assert lab.events(e.CallAnswered)[0].exit_code == 0
    wait_for(lambda: not held.exists())


def test_a_system_that_refuses_to_stay_awake_does_not_stop_the_run(lab, caffeinate):
    caffeinate("exit 1")
    lab.serve()
    assert orchestrator.run(lab.task(**ONE_STEP))["state"] == "finished"
