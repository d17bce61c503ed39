"""The commands, as a person types them."""

import json
import os
import pty
import re
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from orchestrator.cli import app
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.startup.preflight import check_task, warnings
from orchestrator.task.json_schema import json_schema
from orchestrator.task.load.loader import load_task
from tests.fakes import bash
from tests.harness import SCORE, VALUE, in_turn
from tests.report.journals import write_journal

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_a_starter_task_checks_and_rehearses_with_no_key(lab):
    lab.cli("init", "my task")
    assert "already exists" in lab.cli("init", "my task", code=2)
    assert json.loads(lab.cli("check", "my task", "--json"))["reset"]["every"] == "1h30m"
    said = lab.cli("run", "my task/task.yaml", "--rehearse", env={"ORCHESTRATE_SANDBOX": "host"})
    assert "REHEARSAL" in said
    assert "failed" not in said
    assert "since the budget is 6m" in lab.cli("check", "my task", "--set", "budget.time=6M")
    assert (lab.runs / ".gitignore").read_text() == "*\n"
    assert "budget    6h or $40.00" in said
    assert "runs/my task-rehearsal/notes" in said

    status = json.loads(lab.cli("status", "my task-rehearsal", "--json"))
    assert (status["schema"], status["rehearsal"], status["best"]) == (1, True, None)
    assert status["spent"].keys() == {"seconds", "tokens", "cost", "steps", "attempts"}
    assert [i["note_origin"] for i in status["instances"]] == ["agent"] * 3
    assert "(rehearsal)" in lab.cli("list")
    log = (lab.runs / "my task-rehearsal/log.jsonl").read_text().splitlines()
    assert json.loads(log[-1]).items() >= {"event": "run_ended", "state": "finished"}.items()


def test_bad_input_is_exit_2_with_a_remedy_and_leaves_nothing(lab):
    lab.task()
    assert "ANTHROPIC_API_KEY" in lab.cli("run", "task.yaml", code=2)
    assert "did you mean `time`" in lab.cli("run", "task.yaml", "--set", "budget.tme=1h", code=2)
    assert "--name" in lab.cli("run", "task.yaml", "--rehearse", "--name", "../x", code=2)
    assert "no run 'nope'" in lab.cli("status", "nope", code=2)
    assert "ORCHESTRATE_SANDBOX" in lab.cli("check", ".", env={"ORCHESTRATE_SANDBOX": "vm"}, code=2)
    (lab.root / "p.j2").write_text("{{ gaol }}")
    assert "'gaol' is undefined" in lab.cli("check", ".", "--set", "prompts.instance=p.j2", code=2)
    assert list(lab.runs.glob("*/")) == []


def test_a_tilde_that_names_no_user_is_part_of_the_path(lab):
    assert CliRunner().invoke(app, ["init", "~no-such-user"]).exit_code == 0
    assert (lab.root / "~no-such-user" / "task.yaml").exists()


def test_prompts_that_would_drop_the_goal_or_the_note_are_warned_of(lab):
    def warned(text, **keys):
        (lab.root / "p.j2").write_text(text)
        task = load_task(lab.task(prompts={"instance": "p.j2"}, **keys))
        check_task(task)
        return [said.split(".")[1] for said in warnings(task) if "leaves out" in said]

    assert warned("Go.") == ["instance leaves out the goal", "instance leaves out the note"]
    assert warned("{{ goal }} {{ note }}") == warned("{{ goal }}", carry=[]) == []
    with pytest.raises(InputError, match=r"includes mine\.j2, and can include only"):
        warned('{% include "mine.j2" %}')
    task = load_task(lab.file)
    (lab.root / "p.j2").unlink()
    assert len(warnings(task)) == 1
    for preset in ("handoff", "progress"):
        assert len(warnings(load_task(lab.task(strategy=preset)))) == 1  # of the host


def test_doctor_takes_its_own_advice_without_a_task(lab):
    missing = {"DOCKER_HOST": f"unix://{lab.root}/none.sock"}
    assert "ok    host" in lab.cli("doctor", "--set", "sandbox.kind=host", env=missing)


def test_a_missing_engine_is_explained_and_never_replaced(lab):
    lab.task(sandbox="docker")
    missing = {"DOCKER_HOST": f"unix://{lab.root}/none.sock"}
    assert "No Docker engine answers" in lab.cli("run", ".", "--rehearse", env=missing, code=2)
    assert "FAIL  docker" in lab.cli("doctor", env=missing, code=2)


def test_a_missing_image_is_explained(lab, docker_client):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        lab.task(sandbox={"image": f"127.0.0.1:{closed.getsockname()[1]}/none"})
        assert "could not be pulled" in lab.cli("run", ".", "--rehearse", code=2)


@pytest.mark.slow
def test_a_dockerfile_is_built_without_the_tasks_secrets(lab, busybox_image, docker_client):
    (lab.root / "Dockerfile").write_text(f"FROM {busybox_image}\nCOPY . /context\nUSER 99\n")
    (lab.root / ".env").write_text("A=1")
    (lab.root / "grader").mkdir()
    score = SCORE | {"hidden": "grader"}
    lab.run(
        in_turn("ls -A /context"),
        VALUE,
        sandbox={"build": "Dockerfile"},
        score=score,
        budget={"steps": 1},
    )
    assert lab.provider.requests[1].results == ["Dockerfile\nsource\ntask.yaml"]
    lab.cli("clean")
    docker_client.images.remove(lab.events(e.SetupFinished)[0].image, force=True)


@pytest.mark.slow
def test_a_terminal_shows_a_live_panel_and_none_of_the_agents_escapes(lab):
    attack = "\x1b]0;OWNED\x07\x1b[2J\x9b[red]"
    lab.serve(in_turn("sleep 1", bash(f": '{attack}'; echo 2 > value; score '{attack}'; sleep 1")))
    lab.task(VALUE, score=SCORE, budget={"steps": 2, "cost": 5, "time": "1h"})
    ours, theirs = pty.openpty()
    process = lab.start("run", ".", stdout=theirs, env={"TERM": "xterm", "COLUMNS": "100"})
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):  # noqa: PT012
        while True:
            shown += terminal.read(65536)
    assert process.wait() == 0
    shown = shown.decode() + lab.cli("note", "run") + lab.cli("status", "run")
    for expected in ("reset", "context", "of $5.00", "2 (baseline 1)", "[red]"):
        assert expected in shown
    assert not any(escape in shown for escape in ("\x1b]0;", "\x1b[2J", "\x9b"))


def test_help_loads_nothing_heavy():
    heavy = "{'anthropic', 'docker', 'jinja2', 'pydantic', 'scipy'}"
    code = f"import sys, orchestrator.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "reason"),
    [("circles", "budget_steps"), ("speedup", "budget_steps"), ("server", "done")],
)
def test_each_example_rehearses_in_docker_and_gains(lab, debian_image, example, reason):
    said = lab.cli("run", ROOT / "examples" / example, "--rehearse", "--name", "run")
    assert "warning" not in said
    status = lab.status()
    assert (status["reason"], len(status["instances"])) == (reason, 3)
    assert status["best"] > status["baseline"] * 1.2


@pytest.mark.slow
def test_the_stored_schema_is_current_and_knows_every_key_of_the_examples(lab):
    schema = json.loads(lab.cli("schema"))
    assert schema == json.loads((ROOT / "docs/task.schema.json").read_text())
    for example in ROOT.glob("examples/*/task.yaml"):
        jsonschema.validate(YAML(typ="safe").load(example), schema)
        jsonschema.validate(load_task(example).dump(), schema)
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for snippet in re.findall(r"```yaml\n(?!apiVersion)(.*?)```", page.read_text(), re.DOTALL):
            jsonschema.validate(YAML(typ="safe").load(snippet), schema)
    typo = {"reset": {"evry": "1h"}}
    for task in (typo, {"compare": {"arms": {"mine": typo}}}):
        with pytest.raises(jsonschema.ValidationError, match="evry"):
            jsonschema.validate(task, schema)


def test_the_schema_describes_every_key_and_gives_its_default_as_written():
    def keys(schema, path):
        for key, child in schema.get("properties", {}).items():
            yield f"{path}{key}", child
            yield from keys(child.get("items", child), f"{path}{key}.")

    found = dict(keys(json_schema(), ""))
    assert [key for key, schema in found.items() if not schema["description"]] == []
    assert (found["reset.grace"]["default"], found["score.in"]["default"]) == ("5m", "clean")
    assert found["sandbox.network"]["description"].startswith("The network for the agent")


def test_a_scorer_that_exits_with_an_error_is_quoted_without_its_rules_and_gets_its_own_remedy(lab):
    failing = f"echo ValueError: broken; echo {'=' * 120} 1 failed {'=' * 120}; exit 1"
    task = lab.task(VALUE, score=SCORE | {"command": failing})
    said = lab.cli("run", task, "--rehearse", code=2)
    assert "baseline: failed (it exited with code 1): ValueError: broken 1 failed" in said
    assert "Fix score.command, or install what it needs in `setup`;" in said
    assert "score.pattern" not in said


def test_one_step_is_not_called_steps(lab):
    write_journal(lab.folder.path, steps=1, each=1)
    assert "of work, 1 step, " in lab.cli("status", "run")


def test_an_env_file_that_is_not_utf_8_is_named(lab):
    (lab.root / ".env").write_text("ORCHESTRATE_SANDBOX=host\n", "utf-16")
    assert ".env is not UTF-8 text" in str(CliRunner().invoke(app, ["status", "run"]).exception)
