"""Schedulers under a clock that the test sets, and a webhook on loopback."""

import asyncio
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from orchestrator.journal.folder import all_runs
from orchestrator.journal.status import read_status
from orchestrator.schedule.scheduler import Scheduler
from orchestrator.settings import load_settings

NIGHTLY = {"cron": "0 22 * * *", "timezone": "UTC", "until": "07:00"}
ONE_STEP = {"budget": {"steps": 1}, "carry": []}


def march(day, clock):
    """A time so far ahead that no supervisor, which reads the real clock, finds `until` passed."""
    return datetime.fromisoformat(f"2091-03-{day:02}T{clock}").replace(tzinfo=UTC)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


class Nights:
    def __init__(self, lab):
        self.lab, self.now, self.told = lab, march(1, "12:00"), []

    def task(self, name="run", files=None, schedule=None, **keys):
        file = self.lab.task(files, name=name, schedule=NIGHTLY | (schedule or {}), **keys)
        return file.rename(file.with_name(f"{name}.yaml"))

    def scheduler(self, *files, jobs=None):
        def tell(name, line):
            self.told.append(f"{name}: {line}")

        return Scheduler(files, (), load_settings(), tell, jobs, lambda: self.now)

    async def at(self, day, clock, *schedulers):
        """Set the clock, let the schedulers look, and wait for what they start."""
        self.now = march(day, clock)
        await asyncio.gather(*(scheduler.poll() for scheduler in schedulers))
        await asyncio.gather(*(scheduler.idle() for scheduler in schedulers))

    @property
    def runs(self):
        return {folder.name: read_status(folder) for folder in all_runs(self.lab.runs)}

    def said(self, words):
        return [line for line in self.told if words in line]


class Hook(ThreadingHTTPServer):
    """Answers with each of `codes` in turn, and then with 200. For None, it does not answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/services/a-secret-path"
        self.received, self.codes, self.closing = [], [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server
        hook.received.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if code := hook.codes.pop(0) if hook.codes else 200:
            self.send_response(code)
            self.end_headers()
        else:
            hook.closing.wait()

    def log_message(self, *arguments):
        pass
