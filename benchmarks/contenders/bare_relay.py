"""usage: bare_relay.py COMMAND...   The floor for a gateway between a command and its provider.

It takes a request, syncs one line to a log, and streams the reply back. It reads no JSON, checks
nothing, and needs no second hop to get out of a sandbox.
"""

import asyncio
import contextlib
import os
import re
import sys

import httpx2


async def main() -> None:
    provider = os.environ["ANTHROPIC_BASE_URL"]
    client = httpx2.AsyncClient()
    log = os.open("relay.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
        os.write(log, body[-800:] + b"\n")
        os.fsync(log)
        async with client.stream("POST", f"{provider}/v1/messages", content=body) as response:
            opening = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
            async for chunk in response.aiter_bytes():
                writer.write(b"%b%x\r\n%b\r\n" % (opening, len(chunk), chunk))
                opening = b""
        writer.write(b"0\r\n\r\n")

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(asyncio.IncompleteReadError):
            while True:
                await relay(reader, writer)

    server = await asyncio.start_server(serve, "127.0.0.1", 0, limit=1 << 20)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    env = os.environ | {"ANTHROPIC_BASE_URL": url}
    command = await asyncio.create_subprocess_exec(*sys.argv[1:], env=env)
    sys.exit(await command.wait())


asyncio.run(main())
