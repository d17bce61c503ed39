"""Runs tasks against the fake provider: in this process, or as a user would, through the CLI."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import orchestrator
from orchestrator.journal.folder import RunFolder, all_runs
from orchestrator.journal.reader import JournalReader
from orchestrator.runner.cleanup import leftovers
from tests.fakes import Provider, bash, say
from tests.processes import run_to_end

NOTE = "## Strategies\n- {}\n\n## Failures\n- None.\n\n## Performance\n- Not measured."
# The workspace's score is the number in the file `value`.
SCORE = {"command": "cat value", "direction": "maximize", "editable": ["value"]}
VALUE = {"value": "1\n"}


def wants_note(seen):
    return "## Strategies" in seen.last and "<note>" not in seen.last


def wants_summary(seen):
    return "replaced by your summary" in seen.last


def note(text="Tried things."):
    return say(NOTE.format(text))


def working(step=lambda seen: bash("echo working")):
    """A script that writes notes and summaries when asked, and otherwise calls `step`."""

    def script(seen):
        if wants_note(seen):
            return note()
        return say("The summary so far.") if wants_summary(seen) else step(seen)

    return script


def in_turn(*answers):
    """Give these answers in order, across instances; a string is a command. Then just work."""
    queue = [bash(a) if isinstance(a, str) else a for a in answers]
    return working(lambda seen: queue.pop(0) if queue else bash("true"))


def wait_for(condition, timeout=240):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


def changes(file):
    """A command that succeeds once a background job has written to the file again."""
    watch = f'a=$(cat {file}); while [ "$a" = "$(cat {file})" ]; do sleep 0.05; done'
    return f"timeout 30 sh -c '{watch}'"


class Lab:
    """A scratch folder with a task, a runs folder and a fake provider. Its run is named `run`."""

    def __init__(self, root, monkeypatch):
        self.root, self.runs = root, root / "runs"
        self.file = root / "task.yaml"
        self.folder = RunFolder(self.runs / "run")
        self.workspace = self.folder.workspace()
        self.provider = None
        self._monkeypatch, self._stack, self._processes = monkeypatch, ExitStack(), []
        monkeypatch.chdir(root)

    def serve(self, script=None, **options):
        self.provider = self._stack.enter_context(Provider(script or working(), **options))
        for name, value in self.provider.env.items():
            self._monkeypatch.setenv(name, value)
        return self.provider

    def task(self, files=None, **keys):
        """Write task.yaml, and `files` into its workspace. By default: 4 steps, 2 an instance."""
        (self.root / "source").mkdir(exist_ok=True)
        for name, text in (files or {}).items():
            path = self.root / "source" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        task = {
            "name": "run",
            "goal": "Make it better.",
            "workspace": "./source",
            "model": "claude-sonnet-5-6",
            "sandbox": {"kind": "host"},
            "budget": {"steps": 4},
            "reset": {"steps": 2},
        }
        self.file.write_text(json.dumps(task | keys, indent=1))
        return self.file

    def run(self, script=None, files=None, **keys):
        """Write a task and run it here. Returns what `status --json` would print."""
        if script or not self.provider:
            self.serve(script)
        return orchestrator.run(self.task(files, **keys))

    def resume(self, *sets):
        return orchestrator.resume("run", settings=sets)

    def status(self, name="run"):
        return orchestrator.status(name)

    def events(self, *kinds, folder=None):
        journal = (folder or self.folder).journal
        found = list(JournalReader(journal).events()) if journal.exists() else []
        return [event for event in found if not kinds or isinstance(event, kinds)]

    def off_the_clock(self, since):
        """Seconds after an event that were not working time. A slow machine only adds to them."""
        last = self.events()[-1]
        return (last.time - since.time).total_seconds() - (last.clock - since.clock)

    def start(self, *arguments, env=None, **options):
        """Start `orchestrate ...` in the background, in a new interpreter."""
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        process = subprocess.Popen(
            [sys.executable, "-m", "orchestrator", *map(str, arguments)],
            env=os.environ | (env or {}),
            text=True,
            **streams | options,
        )
        self._processes.append(process)
        return process

    def cli(self, *arguments, env=None, code=0):
        """Run `orchestrate ...`, check its exit code, and return all that it printed."""
        exit_code, out, err = run_to_end(*arguments, env=env)
        assert exit_code == code, out + err
        assert "Traceback" not in err
        return out + err

    def close(self):
        for process in self._processes:
            process.kill()
            process.communicate()
        if all_runs(self.runs):
            for items in leftovers(self.runs.resolve()).values():
                for item in items:
                    item.remove()
        self._stack.close()
        if self.provider:
            assert not self.provider.refusals, self.provider.refusals
