"""A person's process in each kind of sandbox."""

import asyncio
import os
from contextlib import closing

from orchestrator.sandbox.jobs import list_jobs
from orchestrator.support.aio import in_thread
from tests.sandbox.conftest import shell, yard  # noqa: F401


class Person:
    def __init__(self, process):
        self.process = process
        self.printed = {1: b"", 2: b""}
        self._output = process.output()

    async def read(self, until=None):
        def read():
            for stream, data in self._output:
                self.printed[stream] += data
                if until and until in self.printed[1]:
                    return
            assert until is None, self.printed

        await asyncio.wait_for(in_thread(read), 60)


async def test_bytes_streams_and_the_exit_code_pass_unchanged(shell):  # noqa: F811
    await shell.run("echo here > file")
    data = bytes(range(256)) * 2000
    command = "cat file\ncat; echo 'it'\\''s' >&2; test -t 1 || exit 7"
    with closing(await shell.attach(command, None)) as process:
        person = Person(process)
        await asyncio.gather(in_thread(process.feed, iter([data])), person.read())
        assert person.printed == {1: b"here\n" + data, 2: b"it's\n"}
        assert process.exit_code() == 7


async def test_on_a_terminal_it_is_no_job_and_ends_when_the_person_leaves(shell):  # noqa: F811
    await shell.ready()
    command = "echo $$ > pid; stty size; : </dev/tty && echo controlled; exec sleep 600"
    with closing(await shell.attach(command, os.terminal_size((91, 33)))) as process:
        person = Person(process)
        await person.read(until=b"controlled")
        assert person.printed[1].startswith(b"33 91\r\n")
        assert await list_jobs(shell) == []
    alive = 'grep -qs "^State:.[RS]" /proc/$(cat pid)/status'
    assert (await shell.run(f"while {alive}; do sleep 0.05; done")).ok
