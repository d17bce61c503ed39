"""A step that waits, the processes that `--detach` leaves behind, and a terminal."""

import fcntl
import os
import pty
import re
import select
import termios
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


class Terminal:
    """`orchestrate ...` on a terminal of its own, as a person would run it."""

    def __init__(self, lab, *arguments):
        self.screen, self.line = pty.openpty()
        self.settings = termios.tcgetattr(self.line)
        self.resize(24, 120)
        self.process = lab.start(
            *arguments,
            env={"TERM": "xterm"},
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.line),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        self.shown = ""

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.screen, (rows, columns))

    def type(self, keys):
        os.write(self.screen, keys.encode())

    def shows(self, text):
        while select.select([self.screen], [], [], 0)[0]:
            self.shown += os.read(self.screen, 65536).decode(errors="replace")
        return text in self.shown

    def expect(self, text):
        try:
            wait_for(lambda: self.shows(text))
        except AssertionError:
            raise AssertionError(f"{text!r} never came:\n{self.shown}") from None

    def exit_code(self):
        wait_for(lambda: self.shows("") and self.process.poll() is not None)
        assert termios.tcgetattr(self.line) == self.settings
        os.close(self.screen)
        os.close(self.line)
        return self.process.returncode
