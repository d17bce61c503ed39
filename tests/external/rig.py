"""Agents for the tests: a tiny one of our own, and the real ones from their makers' packages."""

import io
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
from pypdf import PdfWriter

from tests.fakes import call
from tests.harness import wants_note, working
from tests.images import lacking, one_worker_at_a_time

HERE = Path(__file__).parent
_ROOT = HERE.parent.parent
MODELS = {
    "messages": "claude-sonnet-5-6",
    "chat": "qwen",
    "plain_chat": "deepseek-flash",
    "responses": "qwen",
}
_PACKAGES = {
    "claude-code": ("claude-agent-sdk==0.2.205", "claude_agent_sdk/_bundled"),
    "codex": ("openai-codex-cli-bin==0.169.0", "codex_cli_bin/bin"),
}


def python(script, *arguments):
    return shlex.join([sys.executable, "-IS", str(script), *arguments])


def tiny(format="messages", resumes=True):
    """The keys of a task that tiny_agent.py works on."""
    command = python(HERE / "tiny_agent.py", format)
    agent = {"command": command} | ({"resume": f"{command} resume"} if resumes else {})
    return {"agent": agent, "model": MODELS[format]}


def installed(name):
    """The folder with a real CLI's binary."""
    requirement, folder = _PACKAGES[name]
    target = _ROOT / ".cache" / "clis" / requirement.replace("==", "-")
    with one_worker_at_a_time():
        if not (target / folder).is_dir():
            uv = shutil.which("uv", path=f"{_ROOT}/.tools/bin{os.pathsep}{os.environ['PATH']}")
            install = ["pip", "install", "-q", "--python", sys.executable, "--no-deps"]
            if not uv or subprocess.run([uv, *install, "--target", target, requirement]).returncode:
                lacking(f"needs {requirement}, which uv could not install")
    return target / folder


def real(name, image):
    """The keys of a task that a real CLI works on, in a container with no network."""
    sandbox = {"kind": "docker", "image": image, "mounts": [f"{installed(name)}:/usr/local/sbin"]}
    model = "claude-sonnet-5-6" if name == "claude-code" else "gpt-test"
    return {"agent": name, "model": model, "sandbox": sandbox}


def shell(seen, command):
    """A call of whichever tool runs commands for the agent that is asking."""
    if "exec_command" in seen.tools:
        arguments = {"cmd": command, "yield_time_ms": 30_000}
        return call("exec_command", arguments, thinking="Let me see.")
    name = "Bash" if "Bash" in seen.tools else "bash"
    return call(name, {"command": command}, thinking="Let me see.")


def commands(*answers):
    """Like harness.in_turn, for any agent."""
    queue = list(answers)

    def step(seen):
        answer = queue.pop(0) if queue else "true"
        return shell(seen, answer) if isinstance(answer, str) else answer

    return working(step)


def steps(provider):
    return [seen for seen in provider.requests if not wants_note(seen)]


def ends(status):
    return [(instance["ended_by"], instance["note_origin"]) for instance in status["instances"]]


def pdf(pages, padding=0):
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(600, 800)
    writer.add_metadata({"/Padding": "x" * padding})
    writer.write(file)
    return file.getvalue()


def is_alive(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
