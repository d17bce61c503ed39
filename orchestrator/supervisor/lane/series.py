"""Gives a check a new sandbox each time, without making it wait for one."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from orchestrator.sandbox.base import Sandbox, SandboxConfig, SandboxDown
from orchestrator.supervisor.lane.factory import SandboxFactory


class SandboxSeries:
    """The sandboxes of one lane's `score` or `done`.

    Each is used once. Only the workspace is passed on, for `Sandbox.restore` to bring up to date.
    """

    def __init__(self, factory: SandboxFactory, blank: SandboxConfig) -> None:
        """`blank` names the series, and has an image in which its files can be deleted."""
        self._factory = factory
        self._blank = replace(blank, series=blank.name)
        # Two names, so that the next sandbox can start while the last is being removed.
        self._names = [blank.name, f"{blank.name}b"]
        self._next: Sandbox | None = None
        self._turnover: asyncio.Task[None] | None = None
        self._may_have_leftovers = True  # of a crash, or of a removal that failed
        self._in_use = asyncio.Lock()

    @asynccontextmanager
    async def use(self, config: SandboxConfig, is_urgent: bool) -> AsyncIterator[Sandbox]:
        """A sandbox in which nothing has run. It is removed after the block.

        If the check `is_urgent`, that is done in the background, while the next one starts.
        """
        async with self._in_use:
            await self._wait_for_turnover()
            config = replace(config, name=self._names[0], series=self._blank.series)
            if self._may_have_leftovers or (self._next and self._next.config != config):
                await self._factory.retry_while_down(self._destroy)
            sandbox = self._next or self._factory.create(config)
            self._names.reverse()
            self._next = None
            try:
                yield sandbox
            finally:
                if is_urgent:
                    self._next = self._factory.create(replace(config, name=self._names[0]))
                self._turnover = asyncio.create_task(self._turn_over(sandbox))
                if not is_urgent:
                    await self._wait_for_turnover()

    async def close(self) -> None:
        """Leave no sandbox and no files. What cannot go now, the next use or `clean` gets."""
        with suppress(SandboxDown, OSError):
            await self._wait_for_turnover()
            await self._destroy()

    async def _turn_over(self, used: Sandbox) -> None:
        self._may_have_leftovers = True
        steps = [used.remove(), *([self._next.start_early()] if self._next else [])]
        errors = [*filter(None, await asyncio.gather(*steps, return_exceptions=True))]
        for error in errors:
            if not isinstance(error, SandboxDown | OSError):
                raise error
        self._may_have_leftovers = bool(errors)

    async def _wait_for_turnover(self) -> None:
        if self._turnover:
            # Cancelled, it would go on in a thread, and could start a sandbox after `close`.
            await asyncio.shield(self._turnover)
            self._turnover = None

    async def _destroy(self) -> None:
        self._next = None
        self._may_have_leftovers = True
        one, other = (self._factory.create(replace(self._blank, name=x)) for x in self._names)
        with suppress(OSError):  # a process of the other may still be writing in the workspace
            await one.destroy()
        await other.destroy()
        self._may_have_leftovers = False
