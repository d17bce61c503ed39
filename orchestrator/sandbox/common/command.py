"""The files of one command, and its output with the secrets masked."""

import uuid
from contextlib import suppress

from orchestrator.journal.redaction import Redactor
from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.common.access import FolderAccess
from orchestrator.sandbox.common.control_folder import ControlFolder


class CommandFiles:
    """A channel runs the command when it is told `name`."""

    def __init__(self, files: FolderAccess, limit: int, redactor: Redactor) -> None:
        self.name = uuid.uuid4().hex[:12]
        self.has_ended = False  # for sure, so that no later channel has to end it
        self._files = files
        self._limit = limit
        self._redactor = redactor

    async def create(self, script: str, stdin: bytes, shared: bool) -> None:
        text = script.encode(errors="replace") + b"\n"
        margin = self._redactor.longest  # enough to see a secret that a cut would split
        await self._files.ask(
            ControlFolder.begin, self.name, text, stdin, self._limit, margin, shared
        )

    async def ends(self) -> tuple[bytes, int, bytes]:
        """The start, the number of bytes left out, and the end. Raises SandboxDown."""
        head, size, tail = await self._files.ask(ControlFolder.ends, self.name)
        if tail:
            half = self._limit // 2
            head = head[: self._redactor.around(head, half)[0]]
            tail = tail[self._redactor.around(tail, max(len(tail) - half, 0))[1] :]
        mask = self._redactor.redact_bytes
        return mask(head), size - len(head) - len(tail), mask(tail)

    async def spill(self) -> bool:
        """Leave all of the output in io/NAME.txt, unless there is too much."""
        with suppress(SandboxDown):
            if (data := await self._files.ask(ControlFolder.whole, self.name)) is not None:
                masked = self._redactor.redact_bytes(data)
                await self._files.ask(ControlFolder.spill, self.name, masked)
                return True
        return False

    def destroy(self) -> None:
        self._files.tell(ControlFolder.finish, self.name, self.has_ended)
