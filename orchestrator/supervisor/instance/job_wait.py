"""Waits, with no requests, for the jobs of an agent that has stopped talking."""

import asyncio
import time
from dataclasses import dataclass

from orchestrator.sandbox.base import Sandbox
from orchestrator.sandbox.jobs import Job, list_jobs

LONGEST_WAIT = 3600.0  # a job that computes may still be a server that never ends
SERVER_QUIET = 10.0  # a job that listens on a port, and computes nothing for this long, is a server
_BUSY = 0.01  # of one core
_SHORTEST_POLL = 0.25
_LONGEST_POLL = 5.0


@dataclass(frozen=True)
class JobNews:
    """Why the agent is woken: some jobs have ended, or the rest are not worth a longer wait."""

    ended: list[Job]
    running: list[Job]
    seconds: float


class JobWaiter:
    """Gives up on each job only once, so that one that never ends cannot hold an instance."""

    def __init__(self, sandbox: Sandbox, longest_quiet: float) -> None:
        self._sandbox = sandbox
        self._longest_quiet = longest_quiet
        self._given_up: set[int] = set()

    async def awaited(self) -> list[Job]:
        """The jobs that the agent may be waiting for."""
        return [job for job in await list_jobs(self._sandbox) if job.pid not in self._given_up]

    async def wait(self, awaited: list[Job]) -> JobNews | None:
        """Return when one of them ends. None if they all turn out to be servers."""
        began = time.monotonic()
        jobs = {job.pid: job for job in awaited}
        busy_at = dict.fromkeys(jobs, began)
        looked_at = began
        while jobs:
            await asyncio.sleep(min(max((looked_at - began) / 20, _SHORTEST_POLL), _LONGEST_POLL))
            latest = {job.pid: job for job in await list_jobs(self._sandbox) if job.pid in jobs}
            now = time.monotonic()
            if ended := [job for pid, job in jobs.items() if pid not in latest]:
                return JobNews(ended, list(latest.values()), now - began)
            for pid, job in latest.items():
                if job.cpu_seconds - jobs[pid].cpu_seconds > _BUSY * max(now - looked_at, 1.5):
                    busy_at[pid] = now
                if job.listens and now - busy_at[pid] >= SERVER_QUIET:
                    self._given_up.add(pid)
            jobs = {pid: job for pid, job in latest.items() if pid not in self._given_up}
            looked_at = now
            is_quiet = all(now - busy_at[pid] >= self._longest_quiet for pid in jobs)
            if jobs and (is_quiet or now - began >= LONGEST_WAIT):
                self._given_up.update(jobs)
                return JobNews([], list(jobs.values()), now - began)
        return None
