"""Reaches the control folder of a streamed sandbox."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.common.access import Method
from orchestrator.sandbox.streamed.connection import Connection
from orchestrator.sandbox.streamed.server import Sidecar

P = ParamSpec("P")
T = TypeVar("T")

_PAUSE_WHILE_DOWN = 0.1


class RemoteFolder:
    """Implements `FolderAccess`. It never connects by itself."""

    def __init__(self, connection: Callable[[], Connection]) -> None:
        """`connection` gives the present one, or raises SandboxDown."""
        self._connection = connection

    async def ask(self, method: Method[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._connection().submit(method, *args, **kwargs))

    def tell(self, method: Method[P, None], *args: P.args, **kwargs: P.kwargs) -> None:
        with suppress(SandboxDown):
            self._connection().submit(method, *args, **kwargs)

    async def wait_for(self, method: Method[[], T]) -> T:
        while True:
            try:
                asked = self._connection().submit(Sidecar.poll, method.__name__)
                result: T = await asyncio.wrap_future(asked)
            except SandboxDown:
                await asyncio.sleep(_PAUSE_WHILE_DOWN)
                continue
            if result:
                return result

    def trim(self) -> None:
        """The sidecar does that unasked."""
