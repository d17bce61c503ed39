"""The real Claude Code and Codex, in containers with no network, against the fake provider."""

import pytest

from orchestrator.journal import events as e
from tests.external.rig import commands, ends, pdf, real, shell, steps
from tests.fakes import KEY, call, http_error, refuse, say
from tests.harness import SCORE, VALUE, note, wait_for, wants_note, working
from tests.models.vendors import VENDORS

pytestmark = pytest.mark.slow
SCORED = {"files": VALUE, "score": SCORE}
ONE_INSTANCE = {"reset": {"steps": 100}}
EVERYWHERE = "/.orchestrate /root /tmp /var/tmp /run /home /workspace"


@pytest.fixture(params=["claude-code", "codex"])
def cli(request, debian_image):
    return real(request.param, debian_image)


def test_two_resets_leave_no_marker_and_the_key_never_enters(lab, cli):
    script = commands(
        "echo MARK$((6 * 7)); seq 50000; echo kept > ~/cache",
        "setsid nohup sleep 777 >/dev/null 2>&1 & echo 5 > value; score five",
        f"grep -rlsa 'MARK4[2]' {EVERYWHERE}; echo found $?; cat ~/cache; pgrep -cf sleep.77[7]",
        f"grep -rlsa '{KEY[:-1]}[{KEY[-1]}]' {EVERYWHERE} /proc/[0-9]*/environ | wc -l",
    )
    status = lab.run(script, **SCORED, rules=["Be kind."], budget={"steps": 6}, **cli)

    assert ends(status) == [("steps", "agent"), ("steps", "agent"), ("budget_steps", "agent")]
    assert status["best"] == 5
    assert status["spent"]["tokens"] == lab.provider.billed.tokens
    requests = lab.provider.requests
    assert [seen.turn for seen in requests] == [0, 1, 2] * 3
    assert "MARK42" in requests[1].last
    assert not any("MARK42" in seen.raw for seen in requests[3:])
    assert "Tried things." in requests[3].last
    marker, key = (event.result.text for event in lab.events(e.CallAnswered)[2:4])
    assert marker.split("Output:\n")[-1].split() in (["found", code, "kept", "1"] for code in "12")
    assert key.split()[-1] == "0"
    assert all("Be kind." in seen.system for seen in requests)
    assert all(seen.usage.cache_read > seen.usage.context / 3 for seen in requests[2::3])
    assert not [w.text for w in lab.events(e.Warned)]


def test_a_cap_on_tokens_holds_with_a_sub_agent_at_work(lab, cli):
    def step(seen):
        if "Look for ever." in seen.last or "x-openai-subagent" in seen.headers:
            return shell(seen, "seq 1000")
        if "x-claude-code-agent-id" in seen.headers:
            return shell(seen, "seq 1000")
        if seen.turn:
            return shell(seen, "sleep 2")
        if "Agent" in seen.tools:
            return call("Agent", {"description": "look", "prompt": "Look for ever."})
        return call("multi_agent_v1.spawn_agent", {"message": "Look for ever."})

    keys = {"budget": {"tokens": "200k"}, "reset": {"tokens": "1M"}, "rules": ["Be kind."]}
    status = lab.run(working(step), **keys, **cli)

    assert status["reason"] == "budget_tokens"
    assert 100_000 < lab.provider.billed.tokens <= status["spent"]["tokens"] <= 200_000
    purposes = [reply.purpose for reply in lab.events(e.Replied)]
    assert purposes.count("delegate") >= 2
    assert all("Be kind." in seen.raw for seen in lab.provider.requests)
    assert [t.purpose for t in lab.events(e.ThreadOpened)][:2] == ["work", "delegate"]


def test_it_goes_on_in_its_own_session_after_a_nudge_and_a_crash(lab, cli):
    lab.serve(
        commands("echo first", say("All done."), "touch hung; sleep 888", "pgrep -c sleep.88")
    )
    supervisor = lab.start("run", lab.task(**SCORED, **ONE_INSTANCE, budget={"steps": 5}, **cli))
    wait_for((lab.workspace / "hung").exists)
    supervisor.kill()
    supervisor.wait()

    assert ends(lab.resume()) == [("budget_steps", "agent")]
    nudged, resumed = lab.provider.requests[2:4]
    assert "The task is not finished" in nudged.last
    assert "You were interrupted" in resumed.last
    assert "first" in resumed.results[0]
    assert len(lab.events(e.ThreadOpened)) == 1


def test_claude_code_reads_a_large_pdf_within_a_small_budget(lab, debian_image):
    (lab.root / "source").mkdir()
    (lab.root / "source/paper.pdf").write_bytes(pdf(3, padding=300_000))
    script = commands(call("Read", {"file_path": "/workspace/paper.pdf"}))
    keys = {"budget": {"steps": 3, "tokens": "400k"}, "carry": [], **ONE_INSTANCE}
    assert lab.run(script, **keys, **real("claude-code", debian_image))["reason"] == "budget_steps"
    assert "JVBERi" in lab.provider.requests[1].raw
    assert 24_000 < lab.events(e.Requested)[1].input < 100_000


def test_a_conversation_that_a_filter_refuses_is_reset(lab, cli):
    agent = commands("echo FORBID''DEN")
    keys = {"budget": {"steps": 3}, **ONE_INSTANCE, **cli}
    status = lab.run(lambda s: http_error(400, "No") if "FORBIDDEN" in s.raw else agent(s), **keys)
    assert ends(status) == [("overflow", "code"), ("budget_steps", "agent")]


def test_a_hung_command_ends_at_the_deadline(lab, cli):
    # Only an instance's last step has a deadline, so the count comes first in its own.
    script = commands("true", "tail -f /dev/null", "pgrep -c -x tail; true")
    status = lab.run(script, reset={"steps": 2, "grace": "3s"}, **cli)
    assert ends(status) == [("steps", "agent"), ("budget_steps", "agent")]
    assert lab.events(e.CallAnswered)[2].result.text.split()[-1] == "0"


def test_with_resets_off_its_own_compaction_is_a_new_thread(lab, cli):
    def script(seen):
        said = f"{seen.headers.get('x-claude-code-request-class')} "
        if "compact" in said or "compaction" in seen.headers.get("x-codex-turn-metadata", ""):
            return say("<summary>SQUEEZED</summary>")
        if wants_note(seen):
            return note()
        return call(*shell_of(seen), thinking="hm " * 20_000)

    def shell_of(seen):
        piece = shell(seen, "true").pieces[-1]
        return piece.name, piece.text

    cli["model"] = {"name": cli["model"], "context_window": "120k", "max_tokens": "20k"}
    status = lab.run(script, strategy="continue", budget={"steps": 9}, **cli)

    assert ends(status) == [("budget_steps", "agent")]
    assert "compacted" in [thread.why for thread in lab.events(e.ThreadOpened)]
    assert "summary" in [reply.purpose for reply in lab.events(e.Replied)]
    assert "SQUEEZED" in steps(lab.provider)[-1].raw
    # Claude Code keeps its last thinking block, and drops it once the provider has objected.
    refusals = lab.provider.refusals
    refusals[:] = [why for why in refusals if "bound to a different conversation" not in why]


def test_codex_works_with_a_model_of_its_catalogue_and_as_another_user(lab, debian_image):
    """Such a model has its tools in the history, and runs commands from JavaScript."""
    code = 'text(await tools.exec_command({cmd: "id -un; echo 5 > value; score five"}))'
    keys = real("codex", debian_image) | {"model": "gpt-6.1-sol"}
    keys["sandbox"]["user"] = "nobody"
    script = working(lambda seen: call("exec", code))
    status = lab.run(script, **SCORED, budget={"steps": 2}, reset={"steps": 1}, **keys)
    assert ends(status) == [("steps", "agent"), ("budget_steps", "agent")]
    assert status["best"] == 5
    assert "nobody" in lab.events(e.CallAnswered)[0].result.text


@pytest.mark.parametrize(
    ("name", "vendor"), [("claude-code", "bedrock"), ("claude-code", "vertex"), ("codex", "openai")]
)
def test_it_works_with_each_kind_of_server(lab, debian_image, monkeypatch, name, vendor):
    provider = lab.serve(commands("echo 5 > value; score five"))
    model = VENDORS[vendor].point_at(provider, monkeypatch)
    model = model | {"name": "gpt-test"} if name == "codex" else model
    status = lab.run(**SCORED, **real(name, debian_image) | {"model": model})
    assert ends(status) == [("steps", "agent"), ("budget_steps", "agent")]
    assert (status["best"], status["spent"]["tokens"]) == (5, provider.billed.tokens)
    assert not lab.events(e.RequestFailed)


def test_refusals_of_claude_code_are_not_blamed_on_the_agent(lab, debian_image):
    keys = real("claude-code", debian_image) | {"budget": {"steps": 30}}
    status = lab.run(lambda seen: refuse("frontier_llm", "Too far."), **keys, **ONE_INSTANCE)
    assert status["reason"] == "refused"
    assert "(frontier_llm): Too far" in status["message"]
