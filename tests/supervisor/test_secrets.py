"""Secrets reach the sandboxes that name them, and nothing that a run writes or sends."""

import json
import os

import pytest

from orchestrator import InputError
from orchestrator.journal import events as e
from orchestrator.startup import preflight
from orchestrator.task.load.loader import load_task
from tests.external.rig import real, shell, tiny
from tests.fakes import KEY, call
from tests.harness import SCORE, VALUE, in_turn, wait_for, working
from tests.tools.rig import OLD_SERVER

# Each has a length of its own, by which a command can show which of them it has.
VALUES = {"FOR_ALL": "s3cr3t-all", "FOR_SETUP": "s3cr3t-setup", "FOR_SCORER": "s3cr3t-scorer"}
SHOW = 'echo "has ${#FOR_ALL} ${#FOR_SETUP} ${#FOR_SCORER}: $FOR_ALL $FOR_SETUP $FOR_SCORER"'
ON_HOST = {"kind": "host", "secrets": ["FOR_ALL"]}
TOKEN = "hf_" + "aB3" * 11


@pytest.fixture(autouse=True)
def dotenv(lab):
    (lab.root / ".env").write_text("".join(f"{n}={v}\r\n" for n, v in VALUES.items()))


def leaks(lab):
    files = [path for path in lab.runs.rglob("*") if path.is_file()]
    sent = [seen.last for seen in lab.provider.requests if "s3cr3t" in seen.raw]
    return [path for path in files if b"s3cr3t" in path.read_bytes()] + sent


def results(lab):
    return [answered.result.text for answered in lab.events(e.CallAnswered)]


@pytest.mark.parametrize("kind", [pytest.param("docker", marks=pytest.mark.slow), "bubblewrap"])
def test_each_sandbox_has_its_own_secrets_and_no_value_is_kept(lab, in_docker, docker_client, kind):
    def settings():
        ours = {"label": f"orchestrate.folder={lab.folder.path}"}
        found = docker_client.containers.list(filters=ours)
        return json.dumps([each.attrs for each in found + docker_client.images.list(filters=ours)])

    def script(seen):
        seen_settings.append(settings())
        return steps(seen)

    seen_settings = []
    steps = in_turn(f"cat setup.txt; {SHOW}; env; cat /proc/*/environ", "echo 2 > value; score")
    lab.run(
        script,
        VALUE,
        sandbox=(in_docker if kind == "docker" else {"kind": kind}) | {"secrets": "FOR_ALL"},
        setup={
            "command": f"{SHOW} | cut -d: -f1 > setup.txt",
            "secrets": ["FOR_SETUP"],
            "network": False,
        },
        briefing=SHOW,
        score=SCORE | {"command": f"{SHOW}; cat value", "sandbox": {"secrets": ["FOR_SCORER"]}},
        done={"command": f"{SHOW}; false"},
        budget={"steps": 2},
    )
    looked, scored = results(lab)
    assert looked.startswith("has 10 12 0\nhas 10 0 0: [redacted]")
    assert "FOR_SCORER=" not in looked
    assert "has 10 0 13: [redacted]  [redacted]" in scored
    assert lab.events(e.DoneChecked)[0].output.startswith("has 10 0 0: [redacted]")
    assert "These variables hold secrets: FOR_ALL." in lab.provider.requests[0].first
    assert leaks(lab) == []
    assert ("orchestrate-saved" in seen_settings[0]) == (kind == "docker")
    assert "s3cr3t" not in "".join(seen_settings)


@pytest.mark.slow
def test_a_killed_run_leaves_no_value_and_its_resume_reads_them_again(lab, in_docker):
    lab.serve(in_turn(f"{SHOW}; touch printed; sleep 999", SHOW))
    task = lab.task(sandbox=in_docker | {"secrets": ["FOR_ALL"]}, budget={"steps": 2})
    process = lab.start("run", task)
    wait_for((lab.workspace / "printed").exists)
    process.kill()
    process.wait()
    wait_for(lambda: leaks(lab) == [])

    (lab.root / ".env").unlink()
    assert "sandbox.secrets: FOR_ALL is not set" in lab.cli("resume", "run", code=2)
    lab.cli("resume", "run", env={"FOR_ALL": " s3cr3t-and-now-longer\r\n"})
    assert results(lab)[-1].startswith("has 21 0 0: [redacted]")
    assert leaks(lab) == []


def test_a_secret_that_the_agent_saved_survives_an_edit_and_is_not_in_the_report(lab):
    edit = call("edit", {"path": "config", "old_text": "old", "new_text": "new"})
    lab.run(in_turn("echo old $FOR_ALL > config", edit), sandbox=ON_HOST, budget={"steps": 2})
    assert (lab.workspace / "config").read_text() == "new s3cr3t-all\n"
    assert "new [redacted]" in lab.folder.report.read_text()
    assert "s3cr3t" not in lab.folder.report.read_text()


@pytest.mark.slow
def test_what_an_mcp_server_prints_is_masked_before_it_is_cut_and_saved(lab):
    source = OLD_SERVER.read_text().replace('f"line {n}\\n"', 'os.environ["FOR_ALL"] + "."')
    steps = in_turn(call("mcp__old__big", {}), "cat $ORCHESTRATE_DIR/io/*.txt > copy")
    mcp = {"old": {"command": "python3 server.py"}}
    lab.run(steps, {"server.py": source}, sandbox=ON_HOST, mcp=mcp, budget={"steps": 2})
    assert (lab.workspace / "copy").read_text() == "[redacted]." * 50_000
    assert "bytes cut" in results(lab)[0]
    assert leaks(lab) == []


def test_an_external_agent_has_the_secret_and_its_model_does_not(lab):
    lab.run(in_turn(SHOW), sandbox=ON_HOST, budget={"steps": 2}, **tiny())
    assert "has 10 0 0: [redacted]" in lab.provider.requests[1].last
    assert leaks(lab) == []


def test_a_setup_that_fails_does_not_print_its_secret(lab):
    setup = {"command": f"{SHOW}; false", "secrets": ["FOR_SETUP"]}
    assert lab.run(setup=setup)["reason"] == "bad_input"
    assert "has 0 12 0:  [redacted]" in lab.events(e.RunEnded)[0].message
    assert leaks(lab) == []


def test_a_rehearsal_needs_its_secrets_too(lab):
    task = lab.task(setup={"command": "true", "secrets": ["NOT_SET", "NOR_THIS"]})
    said = lab.cli("run", task, "--rehearse", code=2)
    assert "setup.secrets: NOT_SET is not set. Set it, in the environment or in .env." in said
    assert "NOR_THIS" in said
    assert "warning: setup.secrets: NOT_SET is not set" in lab.cli("check", task)
    assert not lab.folder.path.exists()


def in_sandbox(*names):
    return {"sandbox": {"kind": "host", "secrets": names}}


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        (in_sandbox("ANTHROPIC_API_KEY"), "the model's own key"),
        (in_sandbox("COPY"), "COPY holds the model's own key"),
        ({"setup": {"command": "x", "secrets": "COPY"}}, "setup.secrets: COPY holds the model's"),
        (in_sandbox("SHORT"), "fewer than 8 characters"),
        (in_sandbox("BINARY"), "must be text"),
        (in_sandbox("FOR_ALL") | {"goal": "Use s3cr3t-all."}, "contains the value of FOR_ALL"),
        (in_sandbox("${FOR_ALL}"), r"with no \$: FOR_ALL"),
        (in_sandbox("FOR_ALL, FOR_SETUP"), "write them as a list"),
        (in_sandbox("FOR_ALL=s3cr3t"), "only the name of a variable"),
        (in_sandbox(TOKEN), "only the name of a variable"),
        (in_sandbox("PATH"), "sets PATH itself"),
        (
            {"score": SCORE | {"in": "live", "sandbox": {"secrets": ["FOR_SCORER"]}}},
            "would reach the agent's sandbox",
        ),
    ],
)
def test_a_secret_that_cannot_be_kept_is_refused_unrepeated(lab, monkeypatch, keys, complaint):
    given = {
        "ANTHROPIC_API_KEY": KEY,
        "COPY": KEY,
        "SHORT": "abc",
        "BINARY": os.fsdecode(b"\xff" * 9),
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=complaint) as refusal:
        preflight.check_keys(load_task(lab.task(**keys)))
    assert not any(value in str(refusal.value) for value in (KEY, TOKEN, "s3cr3t"))


def test_a_scorer_may_have_the_models_key(lab):
    own = {"command": "echo ${#ANTHROPIC_API_KEY}", "sandbox": {"secrets": ["ANTHROPIC_API_KEY"]}}
    status = lab.run(
        in_turn("echo ${#ANTHROPIC_API_KEY}"), VALUE, score=SCORE | own, budget={"steps": 1}
    )
    assert status["baseline"] == len(KEY)
    assert any("Set score.show_output: false" in warned.text for warned in lab.events(e.Warned))
    assert results(lab)[0].startswith("0")


@pytest.mark.parametrize(
    ("name", "value", "warning"),
    [
        ("HF_TOKEN", "${HF_TOKEN}", "$HF_TOKEN in it is not replaced"),
        ("HF_TOKEN", "$HF_TOKEN", "$HF_TOKEN in it is not replaced"),
        ("ANY", TOKEN, "looks like a token"),
        ("WANDB_API_KEY", "0123456789abcdef" * 2, "looks like a token"),
        ("DATABASE", "postgres://me:hunter2@db/x", "looks like a token"),
        ("TOKENIZERS_PARALLELISM", "false", None),
        ("HF_HOME", "/data/huggingface/cache", None),
        ("COMMIT", "0123456789abcdef" * 2, None),
    ],
)
def test_a_value_in_env_that_should_be_a_secret_gets_a_warning(lab, name, value, warning):
    found = preflight.warnings(load_task(lab.task(sandbox={"env": {name: value}})))
    assert len(found) == bool(warning)
    for text in found:
        assert text.startswith(f"sandbox.env.{name} ")
        assert warning in text
        assert f"sandbox.secrets: [{name}]" in text
        assert value.startswith("$") or value not in text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_the_real_agents_pass_a_secret_to_their_commands_and_mcp_servers(
    lab, debian_image, monkeypatch, name
):
    def step(seen):
        if seen.turn:
            return call("mcp__old.where" if name == "codex" else "mcp__old__where", {})
        return shell(seen, 'echo "has ${#HF_TOKEN}: $HF_TOKEN"')

    monkeypatch.setenv("HF_TOKEN", "s3cr3t-token")
    keys = real(name, debian_image) | {"mcp": {"old": {"command": "python3 server.py"}}}
    keys["sandbox"] |= {"secrets": ["HF_TOKEN"], "network": ["pypi"]}
    source = OLD_SERVER.read_text().replace("COLOUR", "HF_TOKEN")
    lab.run(working(step), {"server.py": source}, budget={"steps": 2}, **keys)
    from_command, from_server = results(lab)
    assert "has 12: [redacted]" in from_command
    assert "/workspace [redacted]" in from_server
    assert leaks(lab) == []
