"""Runs commands in processes that are forked ready-made, since importing an SDK takes seconds."""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

from orchestrator.cli import main
from orchestrator.support import failpoints

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "anthropic",
        "openai",
        "orchestrator.comparison.run",
        "orchestrator.report.write",
        "orchestrator.runner.launch",
        "orchestrator.sandbox.docker.container",
        "orchestrator.sandbox.local.host",
        "tests.processes",
    ]
)


def _command(arguments, environment, folder, files, crash_at):
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    os.chdir(folder)
    for descriptor, (name, mode) in enumerate(zip([os.devnull, *files], "raa", strict=True)):
        with open(name, mode) as file:
            os.dup2(file.fileno(), descriptor)
    if crash_at:
        failpoints.arm(*crash_at)
    sys.argv = ["orchestrate", *arguments]
    main()


def spawn(*arguments, crash_at=None, env=None, files=("output.txt", "output.txt")):
    """Start `orchestrate ...` in the current folder. Its output and errors go to `files`."""
    setting = ([*map(str, arguments)], os.environ | (env or {}), os.getcwd(), files, crash_at)
    process = _FORKS.Process(target=_command, args=setting, daemon=True)
    process.start()
    return process


def run_to_end(*arguments, env=None):
    """Returns the exit code of `orchestrate ...`, its output and its errors."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("output", "errors")]
        process = spawn(*arguments, env=env, files=files)
        try:
            return exit_code(process), *(file.read_text() for file in files)
        finally:
            process.kill()


def exit_code(process):
    process.join(500)
    return process.exitcode
