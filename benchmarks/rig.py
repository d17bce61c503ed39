"""Starts the provider and the contenders, and measures a process from outside."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from orchestrator.sandbox.docker import client, images
from orchestrator.task.sections.sandbox.spec import SandboxSpec

HERE = Path(__file__).parent
ORCHESTRATE = [str(Path(sys.executable).with_name("orchestrate"))]
LINES = "seq -f 'line %g of step {n}' 150"
_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_TELEMETRY": "False",
    "MSWEA_SILENT_STARTUP": "1",
    "DO_NOT_TRACK": "1",
}


@dataclass
class Measured:
    folder: Path
    began: float
    seconds: float
    memory: list[tuple[float, float]]  # resident MB, by time
    peak_mb: float  # of the process alone
    peak_with_others_mb: float | None  # with its children, and all that runs in its containers
    written_mb: float
    log: list[dict]

    @property
    def to_first_request(self) -> float:
        return self.log[0]["arrived"] - self.began

    def gaps(self, kind: str) -> list[float]:
        """Milliseconds from each reply of that kind to the next request, where that is a step."""
        return [
            (then["arrived"] - first["left"]) * 1000
            for first, then in itertools.pairwise(self.log)
            if first["kind"] == kind and then["kind"] != "note"
        ]

    def overhead(self, first: int, last: int) -> float:
        return statistics.median(self.gaps("step")[first - 1 : last])


def _cgroups(pid: int | str) -> str:
    return Path(f"/proc/{pid}/cgroup").read_text()


def _others_mb(watched: psutil.Process, earlier: set[int]) -> float:
    """The machine is otherwise idle, so a new process in a container is the contender's."""
    total = 0
    for pid in set(psutil.pids()) - earlier - {watched.pid}:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            in_container = "docker" in _cgroups(pid) and _cgroups(pid) != _cgroups("self")
            # Until a child has started its own program, it shows its parent's memory.
            is_child = watched in process.parents() and process.cmdline() != watched.cmdline()
            total += process.memory_info().rss if in_container or is_child else 0
    return total / 1e6


class Rig:
    def __init__(self, port: int, root: Path) -> None:
        self._url = f"http://127.0.0.1:{port}"
        self.root = root
        self._numbers = itertools.count()
        self.image = images.provide(client.connect(), SandboxSpec(), (), print)

    def script(self, command: str = LINES, **more: float) -> str:
        """The base URL of a new script."""
        url = f"{self._url}/script-{next(self._numbers)}"
        data = json.dumps({"command": command, **more}).encode()
        urllib.request.urlopen(urllib.request.Request(url, data, method="PUT")).close()
        return url

    def folder(self, **task: object) -> Path:
        """A new folder; with keys, it has a task.yaml."""
        folder = Path(tempfile.mkdtemp(dir=self.root))
        usual = {"name": "run", "goal": "Count.", "model": "claude-sonnet-5-6"}
        usual |= {"sandbox": {"image": self.image}, "reset": {"every": "9h"}}
        if task:
            (folder / "task.yaml").write_text(json.dumps(usual | task))
        return folder

    def measure(
        self, command: list[str], folder: Path, url: str, count_others: bool = False
    ) -> Measured:
        """Counting the memory of other processes takes enough CPU to disturb the timings."""
        env = {
            k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC", "ORCHESTRATE"))
        }
        env |= _OFFLINE | {"ANTHROPIC_API_KEY": "sk-for-the-benchmark", "ANTHROPIC_BASE_URL": url}
        env |= {"ANTHROPIC_API_BASE": url, "HOME": str(folder), "TMPDIR": str(folder)}
        earlier = set(psutil.pids())
        began = time.time()
        memory = []
        with_others = 0.0
        with (folder / "output").open("wb") as output:
            process = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
        watched = psutil.Process(process.pid)
        while watched.status() != psutil.STATUS_ZOMBIE:
            memory.append((time.time(), watched.memory_info().rss / 1e6))
            if count_others and len(memory) % 10 == 0:
                with_others = max(with_others, memory[-1][1] + _others_mb(watched, earlier))
            time.sleep(0.02)
        seconds = time.time() - began
        written = watched.io_counters().write_chars
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise RuntimeError(f"{command} failed:\n{(folder / 'output').read_text()[-3000:]}")
        with urllib.request.urlopen(f"{url}/log") as response:
            log = json.load(response)
        # The kernel's own figure starts from this process's size, so it is only a check on ours.
        peak = max(mb for _, mb in memory)
        exact = usage.ru_maxrss * 1024 / 1e6
        peak = exact if exact > psutil.Process().memory_info().rss / 1e6 + 1 else peak
        in_all = max(with_others, peak) if count_others else None
        return Measured(folder, began, seconds, memory, peak, in_all, written / 1e6, log)

    def run(self, url: str, **task: object) -> Measured:
        return self.measure([*ORCHESTRATE, "run", "task.yaml"], self.folder(**task), url)


@contextmanager
def rig() -> Iterator[Rig]:
    command = [sys.executable, str(HERE / "provider.py")]
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe) as provider,
        tempfile.TemporaryDirectory(prefix="orchestrate-bench-") as root,
    ):
        try:
            yield Rig(int(provider.stdout.readline()), Path(root))
        finally:
            provider.kill()
            for runs in Path(root).glob("*/runs"):
                clean = [*ORCHESTRATE, "clean", "--yes", "--runs-dir", str(runs)]
                subprocess.run(clean, capture_output=True)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
