"""A large download through a run's allow-list, against the same client on the host."""

import json
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.rig import HERE, Rig, heading, row

_ADDRESS = "127.0.0.2"  # unlike 127.0.0.1, programs ask the proxy for it
_MEGABYTE = bytes(1_000_000)
_LINKS = {"1 Gbit/s": 125, "2.5 Gbit/s": 312, "loopback, no limit": 0}  # in MB/s


class _Download(BaseHTTPRequestHandler):
    """GET /MEGABYTES/RATE. Like a real link, it does not make up for time that its client lost."""

    def do_GET(self) -> None:
        megabytes, rate = map(int, self.path.strip("/").split("/"))
        self.send_response(200)
        self.send_header("content-length", str(megabytes * len(_MEGABYTE)))
        self.end_headers()
        due = time.perf_counter()
        for _ in range(megabytes):
            self.wfile.write(_MEGABYTE)
            if rate:
                now = time.perf_counter()
                due = max(due + 1 / rate, now)
                time.sleep(due - now)

    def log_message(self, format: str, *args: object) -> None:
        pass


def allow_list(rig: Rig, sizes: tuple[int, ...] = (200, 2000)) -> None:
    heading("download", "link", "direct", "Docker", "bubblewrap")
    with ThreadingHTTPServer((_ADDRESS, 0), _Download) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for megabytes in sizes:
            speeds = _speeds(rig, f"{_ADDRESS}:{server.server_port}", megabytes)
            for link, direct, *ours in zip(_LINKS, *speeds, strict=True):
                shares = (f"{speed:,.0f} MB/s ({speed / direct:.0%})" for speed in ours)
                row(f"{megabytes:,} MB", link, f"{direct:,.0f} MB/s", *shares)
        server.shutdown()


def _speeds(rig: Rig, host: str, megabytes: int) -> list[list[float]]:
    """For each link: directly, from Docker, and from bubblewrap."""
    source = rig.folder()
    program = shutil.copy(HERE / "contenders/download.py", source)
    urls = [f"http://{host}/{megabytes}/{rate}" for rate in _LINKS.values()]
    folders = [rig.folder()]
    subprocess.run([sys.executable, program, *urls], cwd=folders[0], env={}, check=True)
    for sandbox in ({"image": rig.image}, {"kind": "bubblewrap"}):
        measured = rig.run(
            rig.script(" ".join(["python3", "download.py", *urls])),
            workspace=str(source),
            sandbox=sandbox | {"network": [host]},
            budget={"steps": 1},
        )
        folders.append(measured.folder / "runs/run/workspace")
    return [json.loads((folder / "mb-per-s.json").read_text()) for folder in folders]
