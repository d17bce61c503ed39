"""Runs an external agent inside its sandbox. Needs Python 3.6, and reads its orders from stdin.

In direct mode it copies the agent's own log out. When the supervisor says so, or dies, it ends the
agent and the commands that the agent is waiting for. Jobs are left alone.
"""

import glob
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

POLL = 0.02
TIME_TO_SAVE = 3.0


def parents():
    """Of every living process."""
    if not os.path.exists("/proc/self/stat"):
        table = subprocess.check_output(["ps", "-Ao", "pid=,ppid=,state="]).decode()
        rows = [row.split() for row in table.splitlines()]
    else:
        rows = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as stat:
                state, parent = stat.read().rpartition(b")")[2].decode().split()[:2]
                rows.append((pid, parent, state))
    return {int(pid): int(parent) for pid, parent, state in rows if state[0] != "Z"}


def family(pids):
    """Those of them that live, with their descendants. A job has outlived its parent."""
    table = parents()
    found = [pid for pid in pids if pid in table]
    for pid in found:
        found += [child for child, parent in table.items() if parent == pid and child not in found]
    return found


def send(pids, number):
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def end(agent):
    """By descent, since an agent may give each command a session of its own."""
    doomed = family([agent.pid])
    deadline = time.monotonic() + TIME_TO_SAVE
    send(doomed, signal.SIGTERM)
    while doomed and time.monotonic() < deadline:
        time.sleep(POLL)
        doomed = family(doomed)
    send(doomed, signal.SIGSTOP)
    send(family(doomed), signal.SIGKILL)


class Copier:
    """Copies the lines that are added to some files into one, each after its file's number."""

    def __init__(self, pattern, target):
        self.pattern = pattern
        self.target = target
        self.read = {path: os.path.getsize(path) for path in glob.glob(pattern)}

    def copy(self):
        for path in sorted(glob.glob(self.pattern)):
            with suppress(OSError), open(path, "rb") as source, open(self.target, "ab") as sink:
                source.seek(self.read.setdefault(path, 0))
                number = list(self.read).index(path)
                for line in source:
                    if not line.endswith(b"\n"):
                        break
                    sink.write(b"%d %b" % (number, line))
                    self.read[path] += len(line)


def bypassing_proxies(env):
    """A proxy cannot reach the relay, and must not be sent the conversation."""
    listed = env.get("no_proxy") or env.get("NO_PROXY")
    if listed == "*" or not any(name.lower().endswith("_proxy") for name in env):
        return env
    hosts = f"{listed},127.0.0.1" if listed else "127.0.0.1"
    return dict(env, no_proxy=hosts, NO_PROXY=hosts)


def start(orders):
    for path, text in orders["files"].items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    return subprocess.Popen(
        [shutil.which("bash") or "sh", "-c", orders["command"]],
        env=bypassing_proxies(dict(os.environ, **orders["env"])),
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )


def exit_code(status):
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def main():
    orders = json.loads(sys.stdin.buffer.read().decode())
    # A supervisor that dies has this session killed. The child is outside it, and notices.
    lifeline, other_end = os.pipe()
    if os.fork():
        return exit_code(os.wait()[1])
    os.close(other_end)
    os.setsid()
    told = []
    signal.signal(signal.SIGTERM, lambda *_: told.append(True))
    copier = Copier(orders["follow"], orders["feed"])
    agent = start(orders)
    while agent.poll() is None:
        copier.copy()
        if select.select([lifeline], [], [], POLL)[0] or told or os.path.exists(orders["stop"]):
            end(agent)
            agent.wait()
    copier.copy()
    return agent.returncode if agent.returncode >= 0 else 128 - agent.returncode


if __name__ == "__main__":
    sys.exit(main())
