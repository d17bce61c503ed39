"""Finds the background jobs in a sandbox."""

import re
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.sandbox.base import Sandbox

_TICKS_PER_SECOND = 100  # fixed on Linux, whatever the kernel's own rate
_LIST = 'sh "$ORCHESTRATE_DIR/bin/list-jobs"'
_ROW = re.compile(r"^(\d+) (\d+) ([01]) (.*\S)", re.MULTILINE)


@dataclass
class Job:
    """A process that outlived the command that started it, together with its descendants."""

    pid: int  # as the agent sees it
    commands: list[str] = field(default_factory=list)  # one for each process
    cpu_seconds: float = 0
    listens: bool = False  # on a TCP port

    @property
    def command(self) -> str:
        return self.commands[0] if self.commands else "a background subshell"


async def signal_jobs(sandbox: Sandbox, signal: Literal["STOP", "CONT"]) -> bool:
    """Send a signal to every process of every job. Returns whether there was any."""
    listing = await sandbox.run(f"{_LIST} {signal}", limit=4 << 20)
    return bool(_ROW.search(listing.text))


async def list_jobs(sandbox: Sandbox) -> list[Job]:
    """The jobs that are running now. A sandbox with no /proc, as on macOS, shows none."""
    listing = await sandbox.run(_LIST, limit=4 << 20)
    # A sandbox that an earlier release started has the same script under the name `fresh`.
    subshells = [f"{sandbox.control}/bin/{name}" for name in ("run-command", "fresh")]
    jobs: dict[str, Job] = {}
    for pid, ticks, listens, command in _ROW.findall(listing.text):
        job = jobs.setdefault(pid, Job(int(pid)))
        job.cpu_seconds += int(ticks) / _TICKS_PER_SECOND
        job.listens |= listens == "1"
        if not any(subshell in command for subshell in subshells):
            job.commands.append(command)
    return list(jobs.values())
