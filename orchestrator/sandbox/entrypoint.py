"""Runs a sandbox's `entrypoint` once each time that it starts, and waits for its health check."""

import asyncio
import shlex
from dataclasses import dataclass

from orchestrator.sandbox.base import ImageEntrypoint, Sandbox
from orchestrator.sandbox.jobs import list_jobs
from orchestrator.support.aio import after
from orchestrator.task.sections.sandbox.spec import (
    AS_IN_IMAGE,
    KEEP_ALIVE,
    Healthcheck,
    SandboxSpec,
)

# It lists the entrypoint's jobs, which list-jobs then passes over. A restart empties /dev/shm.
_STARTED = "/dev/shm/.orchestrate-entrypoint"
_HAS_SERVICES = "services"
_LONGEST_START = 20  # seconds; a server that runs in the foreground never says that it is up
_IDLE = ("sleep infinity", "tail -f /dev/null")
# An entrypoint has done its work once it exits, or reaches a command that does nothing.
_START = """\
({command}) &
child=$!
tries=0
while [ $((tries += 1)) -le {tries} ]; do
    kill -0 $child 2>/dev/null || {{ wait $child; exit; }}
    for file in /proc/[0-9]*/cmdline; do
        words=
        read -r words <"$file"
        case $words in sleepinfinity | sh-c"sleep infinity" | tail-f/dev/null) exit 0 ;; esac
    done 2>/dev/null
    sleep 0.1
done
exit 0"""
_OUTPUT_KEPT = 2000


@dataclass(frozen=True)
class EntrypointResult:
    """What came of starting. Each failure is in words, with the command's output."""

    failure: str | None = None
    health_failure: str | None = None


def entrypoint_command(words: tuple[str, ...], image: ImageEntrypoint) -> str | None:
    """For a shell. None if there is nothing to run."""
    if words[:1] != (AS_IN_IMAGE,):
        return f"exec {shlex.join(words)}" if words else None
    if not (image.words or words[1:]):
        return None
    whole = [*image.words, *(words[1:] or KEEP_ALIVE)]
    return f"cd {shlex.quote(image.workdir)} && exec {shlex.join(whole)}"


async def start_entrypoint(
    sandbox: Sandbox, spec: SandboxSpec, command: str | None
) -> EntrypointResult | None:
    """As the image's own user, with the variables of `spec`. None if it has been done already."""
    if (await sandbox.run(f"test -e {_STARTED}")).ok:
        return None
    failure = None
    with sandbox.acting_as(spec.but(user=AS_IN_IMAGE)) as view:
        if command:
            script = _START.format(command=command, tries=_LONGEST_START * 10)
            timeout = 10 * _LONGEST_START
            result = await view.run(script, after(timeout), limit=_OUTPUT_KEPT)
            if why := result.failure(timeout):
                failure = f"{why}. Its output:\n{result.text.strip() or '(nothing)'}"
        health_failure = await _wait_until_healthy(view, spec.healthcheck)
        jobs = await list_jobs(view)
        commands = [each for job in jobs for each in job.commands]
        marks = [str(job.pid) for job in jobs]
        marks += [] if all(each.endswith(_IDLE) for each in commands) else [_HAS_SERVICES]
        await view.run(f"echo {' '.join(marks)} >{_STARTED}")
    if view is not sandbox:  # a new connection gives the workspace back to the sandbox's own user
        sandbox.close()
    return EntrypointResult(failure, health_failure)


async def has_services(sandbox: Sandbox) -> bool:
    """Whether its entrypoint left something running, as opposed to only preparing files."""
    return (await sandbox.run(f"grep -q {_HAS_SERVICES} {_STARTED}")).ok


async def _wait_until_healthy(sandbox: Sandbox, check: Healthcheck | None) -> str | None:
    if check is None:
        return None
    for tried in range(check.retries):
        await asyncio.sleep(check.interval if tried else 0)
        result = await sandbox.run(check.command, after(check.timeout), limit=_OUTPUT_KEPT)
        if result.ok:
            return None
    return f"{result.failure(check.timeout)}. Its output:\n{result.text.strip() or '(nothing)'}"
