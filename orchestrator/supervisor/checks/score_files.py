"""Runs a scorer that writes its result to `score.file`, and collects those files.

They are deleted and read by commands inside the sandbox, so no path there is opened on the host.
"""

import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from orchestrator.sandbox.base import ExecResult
from orchestrator.task.sections.checks import Score

LARGEST_FILE = 8 << 20

# Runs a command where the scorer runs and as its user, and keeps this many bytes of output.
RunCommand = Callable[[str, int], Awaitable[ExecResult]]


@dataclass(frozen=True)
class CheckResult:
    """How a check's command ended, and what a scorer wrote to `score.file`."""

    outcome: ExecResult
    files: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None  # why the files could not be had


async def run_and_collect(run: RunCommand, score: Score, limit: int) -> CheckResult:
    """Delete the files first, so that none is from an earlier scoring or from the agent."""
    for path in score.file:
        deletion = await run(_delete_command(path), limit)
        if not deletion.ok:
            error = f"{path} was already there, and could not be deleted before scoring"
            return CheckResult(deletion, error=error)
    outcome = await run(score.command, limit)
    result = await _collect(run, score, outcome)
    if score.where == "live" and not score.shows_output:  # or the agent could read them there
        for path in score.file:
            await run(_delete_command(path), limit)
    return result


def _delete_command(path: str) -> str:
    quoted = shlex.quote(path)
    return f"rm -f -- {quoted} && [ ! -e {quoted} ] && [ ! -L {quoted} ]"


async def _collect(run: RunCommand, score: Score, outcome: ExecResult) -> CheckResult:
    if outcome.failure(score.timeout, score.exit_codes):
        return CheckResult(outcome)
    files = {}
    for path in score.file:
        quoted = shlex.quote(path)
        command = f"[ -f {quoted} ] && [ ! -L {quoted} ] && head -c {LARGEST_FILE} < {quoted}"
        read = await run(command, LARGEST_FILE)
        if read.ended != "exited":
            return CheckResult(read)
        if not read.ok:
            return CheckResult(outcome, error=f"it did not write {path} as a regular file")
        if read.cut or len(read.head) >= LARGEST_FILE:
            return CheckResult(outcome, error=f"{path} is {LARGEST_FILE >> 20} MiB or larger")
        files[path] = read.head
    return CheckResult(outcome, files)
