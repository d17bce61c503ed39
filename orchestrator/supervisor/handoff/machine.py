"""Looks at the sandbox as an instance starts, and clears what a killed git left in its way."""

import re

from orchestrator.journal import events as e
from orchestrator.sandbox.base import Sandbox
from orchestrator.sandbox.jobs import list_jobs

_PROGRAMS = (
    "python3 python pip uv conda node ruby perl julia Rscript java dotnet go rustc cargo "
    "gcc g++ clang gfortran nvcc make cmake git"
)
_FIND_LOCKS = (
    'git=$(git rev-parse --git-dir) && find "$git" -name objects -prune -o -type f -name "*.lock"'
)
# Each line of its output is a name and a value.
_PROBE = f"""
exec 2>/dev/null
echo "commit $(git rev-parse --verify -q HEAD)"
echo "cores $(nproc || getconf _NPROCESSORS_ONLN)"
read -r _ kilobytes _ </proc/meminfo && echo "kilobytes $kilobytes"
for name in {_PROGRAMS}; do command -v $name >/dev/null && echo "program $name"; done
command -v nvidia-smi >/dev/null &&
    timeout 20 nvidia-smi --query-gpu=name,memory.total --format=csv,noheader | sed 's/^/gpu /'
{_FIND_LOCKS} -exec echo lock {{}} \\;
"""


async def inspect_machine(sandbox: Sandbox) -> tuple[str | None, e.MachineFacts]:
    """The workspace's latest commit, and what the agent has to work with."""
    output = (await sandbox.run(_PROBE)).text

    def values(name: str, form: str = ".+") -> list[str]:
        return re.findall(rf"^{name} ({form})$", output, re.MULTILINE)

    if values("lock"):
        await _remove_stale_git_locks(sandbox)
    facts = e.MachineFacts(
        cores=next(map(int, values("cores", r"\d{1,6}")), None),
        memory=next((int(kb) * 1024 for kb in values("kilobytes", r"\d{1,15}")), None),
        gpus=tuple(values("gpu", r".{1,80}, \d+ MiB")),
        programs=tuple(name for name in _PROGRAMS.split() if name in values("program")),
    )
    return next(iter(values("commit", "[0-9a-f]+")), None), facts


async def _remove_stale_git_locks(sandbox: Sandbox) -> None:
    """A git that was killed outright, or a snapshot taken during a commit, leaves one behind."""
    commands = [command for job in await list_jobs(sandbox) for command in job.commands]
    if not any(re.match(r"(\S*/)?git\b", command) for command in commands):
        await sandbox.run(f"{_FIND_LOCKS} -exec rm -f {{}} \\;")
