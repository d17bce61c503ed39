"""A run that waits for a file, and the processes that `--detach` leaves behind."""

import re
from contextlib import suppress

import psutil

from tests.fakes import bash
from tests.harness import wait_for


def hold(lab, first="true"):
    """A step that lasts until the file `go` appears."""
    wait = f"until [ -e {lab.root}/go ]; do sleep 0.05; done"
    return bash(f"{first}; touch {lab.root}/held; {wait}")


class Detached:
    """Runs commands with --detach, and ends their processes afterwards."""

    def __init__(self, lab):
        self._lab = lab
        self.processes = []

    def start(self, *arguments):
        said = self._lab.cli(*arguments, "--detach")
        self.processes.append(psutil.Process(int(re.search(r"as process (\d+)", said)[1])))
        return said

    def wait(self):
        """For the latest to end. Nothing need collect it, so it may stay as a zombie."""
        wait_for(lambda: not _is_alive(self.processes[-1]))

    def close(self):
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
