"""Finds the background jobs in a sandbox."""

import re
from dataclasses import dataclass, field

from orchestrator.sandbox.base import Sandbox

_TICKS_PER_SECOND = 100  # fixed on Linux, whatever the kernel's own rate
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


async def list_jobs(sandbox: Sandbox) -> list[Job]:
    """The jobs that are running now. A sandbox with no /proc, as on macOS, shows none."""
    listing = await sandbox.run('sh "$ORCHESTRATE_DIR/bin/list-jobs"', limit=4 << 20)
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
