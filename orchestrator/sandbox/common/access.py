"""How the supervisor calls a `ControlFolder`, which need not be on this machine."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from orchestrator.sandbox.common.control_folder import ControlFolder

P = ParamSpec("P")
T = TypeVar("T")

Method = Callable[Concatenate[ControlFolder, P], T]

_POLL = 0.02


class FolderAccess(Protocol):
    """Calls are carried out in the order in which they are made."""

    async def ask(self, method: Method[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Raises SandboxDown, and the OSError that the method does."""

    def tell(self, method: Method[P, None], *args: P.args, **kwargs: P.kwargs) -> None:
        """Does not wait. The call is lost if the folder cannot be reached."""

    async def wait_for(self, method: Method[[], T]) -> T:
        """The first result that is not empty. It waits out a folder that cannot be reached."""

    def trim(self) -> None:
        """Call this often while a command runs."""


class LocalFolder:
    """Implements `FolderAccess` for a folder on this machine."""

    def __init__(self, path: Path) -> None:
        self._folder = ControlFolder(path)

    async def ask(self, method: Method[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return method(self._folder, *args, **kwargs)

    def tell(self, method: Method[P, None], *args: P.args, **kwargs: P.kwargs) -> None:
        method(self._folder, *args, **kwargs)

    async def wait_for(self, method: Method[[], T]) -> T:
        while not (result := method(self._folder)):
            await asyncio.sleep(_POLL)
        return result

    def trim(self) -> None:
        self._folder.trim()
