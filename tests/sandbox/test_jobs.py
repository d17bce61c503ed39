"""Listing background jobs, and the `wait-for` command, in every kind of sandbox."""

import asyncio
import math

import pytest

from orchestrator.sandbox.jobs import list_jobs
from tests.sandbox.conftest import only

UNTIL_GO = "until [ -e go ]; do sleep 0.05; done"


async def start_waiting(shell, command):
    mailbox = shell.mailbox
    assert await mailbox.seconds_since_wait() == math.inf
    waiting = asyncio.create_task(shell.run(command))
    async with asyncio.timeout(60):
        while await mailbox.seconds_since_wait() == math.inf:
            await asyncio.sleep(0.02)
    assert not waiting.done()
    return waiting


async def test_a_job_is_listed_once_under_the_id_that_the_agent_saw(shell):
    pid = (await shell.run("sh -c 'sleep 700 | sleep 701; :' & echo $!")).text
    running = asyncio.create_task(shell.run("sleep 702"))
    async with asyncio.timeout(20):
        while len((jobs := await list_jobs(shell))[0].commands) < 3:
            await asyncio.sleep(0.05)
    running.cancel()
    await asyncio.wait([running])
    assert [(job.pid, job.listens) for job in jobs] == [(int(pid), False)]


@only("debian", "bubblewrap", "host")
async def test_a_server_is_told_from_a_job_that_computes(shell):
    await shell.run("python3 -m http.server 0 --bind 127.0.0.1 & sh -c 'while :; do :; done' &")
    async with asyncio.timeout(30):
        while True:
            jobs = {job.listens: job for job in await list_jobs(shell)}
            if len(jobs) == 2 and jobs[False].cpu_seconds > 0.2:
                break
    assert "http.server" in jobs[True].command


@pytest.mark.parametrize("same_command", [False, True])
async def test_wait_for_returns_when_a_job_ends_with_the_end_of_its_log(yard, shell, same_command):
    job = f"sh -c 'seq 100; {UNTIL_GO}; echo finished' > 'my log' &"
    if not same_command:
        await shell.run(job)
    waiting = await start_waiting(shell, f"{job * same_command} wait-for --log 'my log'")
    (yard.workspace / "go").touch()
    outcome = await waiting
    assert (outcome.code, outcome.text.split()[2]) == (0, "ended")
    assert outcome.text.endswith(
        "my log:\n" + "".join(f"{n}\n" for n in range(82, 101)) + "finished\n"
    )


async def test_wait_for_returns_at_a_matching_line(yard, shell):
    await shell.run(f"sh -c '{UNTIL_GO}; echo epoch 12; sleep 600' > log &")
    waiting = await start_waiting(shell, "wait-for --log log --match 'epoch [0-9]+|Error'")
    (yard.workspace / "go").touch()
    assert (await waiting).text.startswith("The log matches")


async def test_wait_for_returns_when_the_supervisor_wakes_it(shell):
    waiting = await start_waiting(shell, "wait-for --seconds 600")
    shell.mailbox.set_wake_reason("There is news.")
    outcome = await waiting
    assert (outcome.code, outcome.text.endswith("There is news.\n")) == (1, True)


async def test_wait_for_never_waits_for_nothing_and_names_a_wrong_argument(shell):
    cases = [
        ("wait-for | cat", 0, "No background job"),
        ("wait-for --log log --seconds 600", 0, "There is no file log."),
        ("wait-for --pid 99999999", 0, "is not running"),
        ("wait-for --seconds 1", 0, "Waited"),
        ("sleep 600 & wait-for --pid $! --seconds 1", 1, "Still running"),
        ("wait-for --seconds 5m", 2, "whole number"),
        ("wait-for --match x", 2, "Name the log"),
        ("wait-for --log log --match '('", 2, "not a regular expression"),
        ("wait-for 123", 2, "usage"),
    ]
    for command, code, words in cases:
        outcome = await shell.run(command)
        assert (outcome.code, words in outcome.text) == (code, True), outcome.text
