"""The supervisor's end of a relay stays bounded, whatever the other end sends."""

import asyncio

import pytest

from orchestrator.sandbox.network.tunnels import CHUNK, HEADER, WINDOW, FrameKind, Multiplexer
from orchestrator.support.aio import never
from tests.sandbox.conftest import only

OPEN = HEADER.pack(FrameKind.OPEN, 1, 80)
DATA = HEADER.pack(FrameKind.DATA, 1, CHUNK) + bytes(CHUNK)
FAULTS = {
    "text": b"Traceback (most recent call last):\n",
    "a frame too long": OPEN + HEADER.pack(FrameKind.DATA, 1, 1 << 31),
    "more than the window": OPEN + DATA * (WINDOW // CHUNK + 1),
    "one number twice": OPEN + OPEN,
    "too many connections": b"".join(HEADER.pack(FrameKind.OPEN, n, 80) for n in range(1000)),
}


@only("host")
@pytest.mark.parametrize("fault", FAULTS)
async def test_a_relay_that_breaks_the_protocol_is_dropped_with_its_connections(yard, fault):
    shell = yard.shell()
    await shell.ready()
    frames = await shell.put_file("frames", FAULTS[fault])
    async with shell.stream(f"cat '{frames}' -") as stream:  # which then stays open
        before = asyncio.all_tasks()
        async with asyncio.timeout(30):
            await Multiplexer(stream, lambda tunnel: never()).serve()
        assert asyncio.all_tasks() == before
