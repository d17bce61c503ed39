"""An external agent's process, which sandboxes/warden.py runs and ends for us."""

import asyncio
import glob
import shlex
import uuid
from dataclasses import dataclass, field

from orchestrator.errors import InputError
from orchestrator.models.wire import encode
from orchestrator.sandbox.mounted.shell import ExecResult, Shell
from orchestrator.support.files import write_whole
from orchestrator.support.resources import shipped

SOCKET = "gateway"  # in bin/, where the agent cannot replace it
FEED = "io/feed"
ADDRESS = f"gateway-address-{uuid.uuid4().hex}"  # stands for it until the warden has a port

_TIME_TO_END = 10.0
_OUTPUT = 2000  # bytes, for a message about a failure


@dataclass(frozen=True)
class Invocation:
    command: str
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # by path in the state folder
    follow: str = ""  # in direct mode: a pattern for its logs there, which are copied to FEED


def state_folder(shell: Shell) -> str:
    """As the agent sees it. It outlasts a crash, is in no saved image, and goes at the wipe."""
    return f"{shell.sandbox.control}/io/agent"


async def check_installed(shell: Shell, program: str | None, recipe: str) -> None:
    """Raises InputError."""
    for name in filter(None, ("python3", program)):
        if not (await shell.run(f"command -v {name}")).ok:
            file = shipped("sandboxes") / recipe / "Dockerfile"
            otherwise = f", or use sandbox.build: {file}" if program else ""
            raise InputError(
                f"This agent needs `{name}` in the sandbox, and it is not on the PATH there. "
                f"Install it in the image or in setup{otherwise}."
            )


class Process:
    def __init__(self, shell: Shell, invocation: Invocation) -> None:
        sandbox = shell.sandbox
        stop = f"stop-{uuid.uuid4().hex[:12]}"
        self._stop = sandbox.folder / "bin" / stop
        self._overdue = asyncio.Event()
        source = (shipped("sandboxes") / "warden.py").read_bytes()
        write_whole(sandbox.folder / "bin" / "warden", source)
        (sandbox.folder / "bin" / "warden").chmod(0o644)
        state = state_folder(shell)
        orders = {
            "command": invocation.command,
            "env": invocation.env,
            "files": {f"{state}/{name}": text for name, text in invocation.files.items()},
            "socket": SOCKET,
            "follow": invocation.follow and f"{glob.escape(state)}/{invocation.follow}",
            "feed": f"{sandbox.control}/{FEED}",
            "address": ADDRESS,
            "stop": f"{sandbox.control}/bin/{stop}",
        }
        command = f"exec python3 -IS {shlex.quote(f'{sandbox.control}/bin/warden')}"
        self.ended: asyncio.Task[ExecResult] = asyncio.create_task(
            shell.run(command, self._overdue.wait, limit=_OUTPUT, stdin=encode(orders))
        )

    async def stop(self) -> None:
        try:
            self._stop.touch()
            await asyncio.wait([self.ended], timeout=_TIME_TO_END)
        finally:
            self._overdue.set()
            await asyncio.gather(self.ended, return_exceptions=True)
            self._stop.unlink(missing_ok=True)


def describe_exit(outcome: ExecResult) -> str:
    how = (
        "was lost with its sandbox" if outcome.code is None else f"exited with code {outcome.code}"
    )
    return f"{how}. Its output:\n{outcome.text.strip()}" if outcome.text.strip() else f"{how}."
