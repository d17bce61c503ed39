"""An external agent's process, which sandboxes/agent_wrapper.py runs and ends for us."""

import asyncio
import glob
import shlex
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from orchestrator.errors import InputError
from orchestrator.models.wire import encode
from orchestrator.sandbox.base import ExecResult, Sandbox
from orchestrator.support.aio import CutOff, run_until
from orchestrator.support.resources import shipped

FEED = "feed"  # in io/

_TIME_TO_END = 10.0
_OUTPUT = 2000  # bytes, for a message about a failure


@dataclass(frozen=True)
class Invocation:
    """How to start an external agent's program."""

    command: str
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # by path in the state folder
    follow: str = ""  # in direct mode: a pattern for its logs there, which are copied to FEED


def state_folder(sandbox: Sandbox) -> str:
    """As the agent sees it. It outlasts a crash, is in no saved image, and goes at the wipe."""
    return f"{sandbox.control}/io/agent"


async def check_installed(sandbox: Sandbox, program: str | None, recipe: str) -> None:
    """Raises InputError."""
    for name in filter(None, ("python3", program)):
        if not (await sandbox.run(f"command -v {name}")).ok:
            file = shipped("sandboxes") / recipe / "Dockerfile"
            otherwise = f", or use sandbox.build: {file}" if program else ""
            raise InputError(
                f"This agent needs `{name}` in the sandbox, and it is not on the PATH there. "
                f"Install it in the image or in setup{otherwise}."
            )


class Process:
    """Starts an invocation at once. `ended` gives its result."""

    def __init__(self, sandbox: Sandbox, invocation: Invocation) -> None:
        self._sandbox = sandbox
        self._stop_file = f"stop-{uuid.uuid4().hex[:12]}"
        self._overdue = asyncio.Event()
        self.ended: asyncio.Task[ExecResult] = asyncio.create_task(self._run(invocation))

    async def _run(self, invocation: Invocation) -> ExecResult:
        async def abandoned() -> None:
            await self._overdue.wait()
            await asyncio.sleep(_TIME_TO_END)

        began = time.monotonic()
        try:
            return await run_until(abandoned, self._run_wrapper(invocation))
        except CutOff:  # it was still waiting for a sandbox that is down
            return ExecResult("lost", None, b"", 0, b"", time.monotonic() - began)

    async def _run_wrapper(self, invocation: Invocation) -> ExecResult:
        sandbox = self._sandbox
        source = (shipped("sandboxes") / "agent_wrapper.py").read_bytes()
        wrapper = await sandbox.put_file("agent-wrapper", source, protected=True)
        state = state_folder(sandbox)
        orders = {
            "command": invocation.command,
            "env": invocation.env,
            "files": {f"{state}/{name}": text for name, text in invocation.files.items()},
            "follow": invocation.follow and f"{glob.escape(state)}/{invocation.follow}",
            "feed": f"{sandbox.control}/io/{FEED}",
            "stop": f"{sandbox.control}/bin/{self._stop_file}",
        }
        command = f"exec python3 -IS {shlex.quote(wrapper)}"
        return await sandbox.run(command, self._overdue.wait, limit=_OUTPUT, stdin=encode(orders))

    async def stop(self) -> None:
        """It never waits for a sandbox that is down, since that would hold up Ctrl-C."""
        path = None
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_TIME_TO_END):
                    if not self.ended.done():
                        path = await self._sandbox.put_file(self._stop_file, b"", protected=True)
                        await asyncio.wait([self.ended])
        finally:
            self._overdue.set()
            await asyncio.gather(self.ended, return_exceptions=True)
            if path:
                await self._sandbox.delete_file(path)


def describe_exit(result: ExecResult) -> str:
    how = "was lost with its sandbox" if result.code is None else f"exited with code {result.code}"
    return f"{how}. Its output:\n{result.text.strip()}" if result.text.strip() else f"{how}."
