"""Keeps loopback ports open inside a sandbox, and serves their connections on this machine."""

import asyncio
import shlex
from collections.abc import Sequence

from orchestrator.errors import OrchestrateError
from orchestrator.sandbox.base import Sandbox
from orchestrator.sandbox.network.tunnels import Multiplexer, ServeTunnel
from orchestrator.support.resources import shipped

_TIME_TO_START = 60.0
_PAUSE = 0.1  # before it is started again, so that one that keeps dying cannot keep us busy


class RelayFailed(OrchestrateError):
    """The relay did not start."""

    def __init__(self, said: str) -> None:
        super().__init__(f"The relay, which needs python3, did not start in the sandbox: {said}")
        self.said = said


class Relay:
    """Runs sandboxes/relay.py, and starts it again if it is killed. Port 0 means any free one."""

    def __init__(self, sandbox: Sandbox, ports: Sequence[int], serve: ServeTunnel) -> None:
        self._sandbox = sandbox
        self._ports = list(ports)
        self._serve = serve
        self._keeper: asyncio.Task[None] | None = None
        self._listening = asyncio.Event()

    @property
    def port(self) -> int:
        """The first port, which stays the same once the relay has been ready."""
        return self._ports[0]

    async def ready(self) -> None:
        """Return once it listens. Raises RelayFailed, and what Sandbox.ready does."""
        if self._listening.is_set() or asyncio.current_task() is self._keeper:
            return  # the keeper gets here when the sandbox's own `ready` calls this one
        if self._keeper is None or self._keeper.done():
            self._keeper = asyncio.create_task(self._keep(self._listening))
            # Between commands nobody waits for it. The next `ready` meets the same failure.
            self._keeper.add_done_callback(lambda task: task.cancelled() or task.exception())
        keeper = self._keeper
        listening = asyncio.create_task(self._listening.wait())
        try:
            await asyncio.wait([keeper, listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            listening.cancel()
        if keeper.done() and not keeper.cancelled():
            keeper.result()

    def close(self) -> None:
        """End it, and all its connections. `ready` starts another."""
        if self._keeper:
            self._keeper.cancel()
        self._keeper = None
        self._listening = asyncio.Event()

    async def aclose(self) -> None:
        """Like `close`, and wait until its process has ended."""
        keeper = self._keeper
        self.close()
        if keeper:
            await asyncio.wait([keeper])

    async def _keep(self, listening: asyncio.Event) -> None:
        while True:
            await self._run_once(listening)
            await asyncio.sleep(_PAUSE)

    async def _run_once(self, listening: asyncio.Event) -> None:
        sandbox = self._sandbox
        await sandbox.ready()
        source = (shipped("sandboxes") / "relay.py").read_bytes()
        script = await sandbox.put_file("relay", source, protected=True)
        command = shlex.join(["python3", "-IS", script, *map(str, self._ports)])
        async with sandbox.stream(f"cd / && exec {command}") as stream:
            connections = Multiplexer(stream, self._serve)
            try:
                async with asyncio.timeout(_TIME_TO_START):
                    self._ports[0] = await connections.listening()
            except (ConnectionError, TimeoutError) as error:
                raise RelayFailed(stream.errors or str(error) or "it did not answer") from None
            listening.set()
            try:
                await connections.serve()
            finally:
                listening.clear()
