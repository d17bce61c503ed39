"""MCP servers run in the sandbox, and none of their faults ends a run."""

import base64
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from orchestrator import InputError
from orchestrator.journal import events as e
from orchestrator.task.load.loader import load_task
from tests.external.rig import real, tiny
from tests.fakes import call, say
from tests.harness import SCORE, VALUE, in_turn, wait_for, working
from tests.tools.rig import OLD_SERVER, ON_HOST, picture, results, run_steps

SOURCE = {"server.py": OLD_SERVER.read_text()}
INSIDE = {"old": {"command": "python3", "args": ["server.py", "a b"], "env": {"COLOUR": "$red"}}}


def tool(name, **arguments):
    return call(f"mcp__old__{name}", arguments)


def pid_in(result):
    return int(result.split()[-1])


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_the_real_git_server_works_on_the_workspace(lab):
    server = {"command": str(Path(sys.executable).with_name("mcp-server-git"))}
    steps = [
        "echo new > file",
        call("mcp__git__git_status", {"repo_path": "."}),
        call("mcp__git__git_status", {}),
    ]
    _, status, wrong = run_steps(lab, *steps, files={"file": "old"}, mcp={"git": server})
    assert re.search(r"modified: +file", status)
    assert "repo_path" in wrong
    assert [event.result.failed for event in lab.events(e.CallAnswered)] == [False, False, True]
    assert "mcp__git__git_commit" in lab.provider.requests[0].tools


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["docker", "bubblewrap"])
def test_a_server_runs_inside_the_sandbox_and_is_no_job(lab, in_docker, kind):
    sandbox = in_docker if kind == "docker" else {"kind": kind}
    steps = [tool("where"), tool("big"), say("I am finished."), tool("die"), tool("count")]
    keys = {"files": SOURCE | VALUE, "mcp": INSIDE, "sandbox": sandbox, "score": SCORE}
    where, big, died, count = run_steps(lab, *steps, **keys)
    assert where == "/workspace $red ['a b']"
    assert len(big) < 17_000
    assert "line 49999\n" in big
    assert "The whole result is in /.orchestrate/io/" in big
    assert "It ran out of memory." in died
    assert count.startswith("call 1 ")
    assert not [busy for busy in lab.events(e.Busy) if "waiting for a job" in busy.what]


def test_servers_start_afresh_at_each_wipe_and_end_with_the_run(lab):
    found = run_steps(lab, *[tool("count")] * 4, mcp=ON_HOST, reset={"steps": 2})
    assert [result.split()[1] for result in found] == ["1", "2", "1", "2"]
    assert all(is_gone(pid_in(result)) for result in found)
    assert "Jobs still running" not in lab.folder.note(1).read_text()


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("hang", "gave no answer in 2s"),
        ("die", "exited.\nIts error output:\nIt ran out of memory."),
        ("flood", "far too much output"),
        ("endless", "far too much output"),
        pytest.param("chatter", "far too much output", marks=pytest.mark.slow),
    ],
)
def test_a_faulty_server_gives_an_error_and_is_started_again(lab, fault, said):
    sandbox = {"kind": "host", "command_timeout": "2s" if fault == "hang" else "2m"}
    steps = [tool("count"), tool(fault), tool("count")]
    before, error, after = run_steps(lab, *steps, mcp=ON_HOST, sandbox=sandbox)
    assert said in error
    assert after.startswith("call 1 ")
    assert is_gone(pid_in(before))
    assert any(said in warned.text for warned in lab.events(e.Warned))


def test_a_refused_call_and_much_error_output_leave_the_server_running(lab):
    steps = [tool("fail"), tool("noisy"), tool("count")]
    refused, noisy, count = run_steps(lab, *steps, mcp=ON_HOST)
    assert refused.endswith("answered with an error: It needs a path.")
    assert (noisy, count[:6]) == ("This is noisy.", "call 2")


def test_every_tool_gets_a_name_and_a_schema_that_providers_take(lab):
    def step(seen):
        return call(seen.tools[-2 + seen.turn], {})

    lab.run(working(step), mcp=ON_HOST, budget={"steps": 2})
    assert results(lab) == ["This is files.read/all.", f"This is {'x' * 60}_end."]
    tools = lab.provider.requests[0].body["tools"]
    assert all(re.fullmatch(r"[A-Za-z][\w-]{0,63}", each["name"]) for each in tools)
    assert tools[-1]["name"].endswith("xx_end")
    assert tools[-1]["input_schema"] == {"type": "object", "properties": {}}


def test_a_picture_from_a_server_is_shown(lab):
    data = base64.b64encode(picture()).decode()
    run_steps(lab, tool("picture", data=data), tool("picture", data="AAAA"), mcp=ON_HOST)
    shown, broken = (event.result for event in lab.events(e.CallAnswered))
    assert [(image.width, image.height) for image in shown.images] == [(40, 30)]
    assert broken.text.startswith("The image is not shown")


@pytest.mark.slow
def test_a_reset_does_not_wait_for_a_call_that_hangs(lab):
    lab.serve(in_turn(tool("count"), tool("hang")))
    process = lab.start("run", lab.task(mcp=ON_HOST, reset={"steps": 9, "grace": 0}))
    wait_for(lambda: len(lab.events(e.CallStarted)) == 2)
    lab.cli("reset", "run")
    assert process.wait(120) == 0
    assert results(lab)[1] == "The session ended while this call was under way."
    assert is_gone(pid_in(results(lab)[0]))


@pytest.mark.slow
def test_a_server_that_a_killed_supervisor_left_is_ended_on_resume(lab):
    lab.serve(in_turn(tool("count"), tool("hang"), tool("count")))
    process = lab.start("run", lab.task(mcp=ON_HOST, reset={"steps": 9}, budget={"steps": 3}))
    wait_for(lambda: len(lab.events(e.CallStarted)) == 2)
    process.kill()
    process.wait()
    lab.resume()
    first, lost, after = results(lab)
    assert "may have run" in lost
    assert after.startswith("call 1 ")
    assert is_gone(pid_in(first))


def test_a_server_that_the_agent_broke_is_reported_and_the_run_goes_on(lab):
    mcp = {"old": {"command": f"{sys.executable} server.py"}}
    run_steps(lab, "rm server.py", "true", files=SOURCE, mcp=mcp, reset={"steps": 1})
    assert lab.status()["reason"] == "budget_steps"
    assert "The MCP server old exited." in lab.provider.requests[2].last
    assert "mcp__old__count" not in lab.provider.requests[2].tools


@pytest.mark.parametrize("flags", [[], ["--rehearse"]])
def test_a_server_that_cannot_start_is_exit_2_before_any_spending(lab, flags):
    lab.serve()
    said = lab.cli("run", lab.task(mcp={"git": {"command": "no-such-server"}}), *flags, code=2)
    assert "mcp.git cannot start" in said
    assert "no-such-server: not found" in " ".join(said.split())
    assert lab.provider.requests == []


@pytest.mark.parametrize(
    ("server", "argv"),
    [
        ("command: uvx 'my server' -v", ["uvx", "my server", "-v"]),
        ("command: uvx, args: serve 'a b'", ["uvx", "serve", "a b"]),
        ("command: /my bin/s, args: [--port, 80, true]", ["/my bin/s", "--port", "80", "true"]),
    ],
)
def test_a_command_may_be_written_in_the_usual_ways(lab, server, argv):
    lab.file.write_text(f"goal: x\nmodel: m\nbudget: {{steps: 1}}\nmcp: {{s: {{{server}}}}}")
    assert load_task(lab.file).mcp["s"].argv == argv


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"mcp": {"a b": {"command": "x"}}}, "cannot name a server"),
        ({"mcp": {"a": {"command": "https://example.com/mcp"}}}, "run in the sandbox"),
        ({"mcp": {"a": {"command": "x 'y"}}}, "quotation"),
        ({"mcp": ON_HOST, **tiny()}, "cannot be given MCP servers"),
    ],
)
def test_a_server_that_cannot_be_used_is_refused(lab, keys, said):
    with pytest.raises(InputError, match=said):
        load_task(lab.task(**keys))


@pytest.mark.slow
def test_a_run_with_none_of_this_imports_no_sdk_and_sends_four_tools(lab):
    lab.serve()
    code = "import orchestrator, sys; orchestrator.run('task.yaml'); print(*sys.modules)"
    lab.task(budget={"steps": 1})
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"mcp", "PIL"} & set(modules)
    assert lab.provider.requests[0].tools == ["bash", "edit", "view", "wait"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_the_real_agents_get_the_tools_afresh_in_each_instance(lab, debian_image, name):
    def step(seen):
        wanted = "count" if seen.turn else "where"
        offered = next(each for each in seen.tools if each.endswith(wanted))
        return call(f"mcp__old.{offered}" if name == "codex" else offered, {})

    keys = real(name, debian_image) | {"budget": {"steps": 4}}
    lab.run(working(step), SOURCE, mcp=INSIDE, **keys)
    found = results(lab)
    assert all("/workspace $red ['a b']" in result for result in found[::2])
    assert ["call 2 " in result for result in found[1::2]] == [True, True]
    assert "Jobs still running" not in lab.folder.note(1).read_text()
