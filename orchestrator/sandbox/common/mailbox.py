"""The supervisor's side of `score` and `wait-for`."""

import math

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.common.access import FolderAccess
from orchestrator.sandbox.common.control_folder import ControlFolder
from orchestrator.support.text import one_line


class FolderMailbox:
    """Implements `Mailbox` with files in mail/."""

    def __init__(self, files: FolderAccess) -> None:
        self._files = files
        self._answered: str | None = None
        self._last_answer = b""

    async def waiting(self) -> list[str]:
        names = await self._files.wait_for(ControlFolder.requests)
        if (lost := self._answered) and lost in names:  # it must not cost a second attempt
            self._files.tell(ControlFolder.answer, lost, self._last_answer)
            return await self._files.wait_for(ControlFolder.requests)
        return names

    async def read(self, name: str) -> str:
        data = await self._files.ask(ControlFolder.read, f"mail/{name}.req", 0, 2000)
        return one_line(data.decode(errors="replace"), 300)

    def answer(self, name: str, ok: bool, text: str) -> None:
        self._answered = name
        self._last_answer = f"{0 if ok else 1}\n{text}\n".encode()
        self._files.tell(ControlFolder.answer, name, self._last_answer)

    async def is_collected(self) -> bool:
        return not self._answered or await self._age(f"{self._answered}.res") == math.inf

    async def seconds_since_wait(self) -> float:
        return await self._age("waiting")

    def set_wake_reason(self, why: str | None) -> None:
        self._files.tell(ControlFolder.set_wake_reason, None if why is None else why.encode())

    async def _age(self, file: str) -> float:
        try:
            age = await self._files.ask(ControlFolder.age, f"mail/{file}")
        except SandboxDown:
            return math.inf
        return math.inf if age is None else age
