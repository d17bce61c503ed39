"""Supervisors in processes of their own, to be killed. Forked ready-made: an SDK takes seconds."""

import multiprocessing
import os
import sys

from orchestrator.cli import main
from orchestrator.support import failpoints

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "anthropic",
        "openai",
        "orchestrator.runner.launch",
        "orchestrator.sandbox.docker.container",
        "orchestrator.sandbox.local.host",
        "tests.processes",
    ]
)


def _command(arguments, environment, folder, crash_at):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    with open("output.txt", "a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    if crash_at:
        failpoints.arm(*crash_at)
    sys.argv = ["orchestrate", *arguments]
    main()


def spawn(*arguments, crash_at=None):
    """Start `orchestrate ...` in the current folder, where its output goes to output.txt."""
    setting = ([*map(str, arguments)], dict(os.environ), os.getcwd(), crash_at)
    process = _FORKS.Process(target=_command, args=setting, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join(150)
    return process.exitcode
