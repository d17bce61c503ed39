"""Builds an instance's events, in each agent's spelling."""

from dataclasses import dataclass

from orchestrator.journal import events as e
from orchestrator.messages import Call, Reply, Result, Text, Usage
from orchestrator.signals import Trajectory, read


def _patch(path, old, new):
    lines = [f"-{line}" for line in old.split("\n")] + [f"+{line}" for line in new.split("\n")]
    return "\n".join(["*** Begin Patch", f"*** Update File: {path}", "@@", *lines, "*** End Patch"])


def bash(command):
    return "bash", {"command": command}


SHELLS = {
    "builtin and Pi": bash,
    "Claude Code": lambda command: ("Bash", {"command": command, "description": str(object())}),
    "Codex": lambda command: ("exec_command", {"cmd": command, "yield_time_ms": 1000}),
    "older Codex": lambda command: ("shell", {"command": ["bash", "-lc", command]}),
}
# Each turns a file that holds `old` into one that holds `new`.
EDITORS = {
    "builtin": lambda p, old, new: ("edit", {"path": p, "old_text": old, "new_text": new}),
    "builtin, whole": lambda p, old, new: ("edit", {"path": p, "new_text": new}),
    "Claude Code": lambda p, old, new: (
        "Edit",
        {"file_path": f"/workspace/{p}", "old_string": old, "new_string": new},
    ),
    "Claude Code, whole": lambda p, old, new: ("Write", {"file_path": p, "content": new}),
    "Pi": lambda p, old, new: ("edit", {"path": p, "edits": [{"oldText": old, "newText": new}]}),
    "Pi, whole": lambda p, old, new: ("write", {"path": p, "content": new}),
    "Codex": lambda *change: ("apply_patch", {"input": _patch(*change)}),
    "Codex, in a shell": lambda *change: bash(f"apply_patch <<'EOF'\n{_patch(*change)}\nEOF"),
    "heredoc": lambda p, old, new: bash(f"cd /workspace && cat > {p} <<'EOF'\n{new}\nEOF"),
    "tee": lambda p, old, new: bash(f"tee ./{p} >/dev/null <<END\n{new}\nEND\n"),
    "sed": lambda p, old, new: bash(
        "sed -i " + " ".join(f"-e 's/^x.*/{line}/'" for line in new.split("\n")) + f" {p}"
    ),
}
edit = EDITORS["builtin"]


def scored(value, by="agent"):
    error = "it crashed" if value is None else None
    return e.Scored(by, 1, "tree", "", value, error, (), {}, "", 0)


@dataclass
class Agent:
    """Acts, and remembers every signal that has held after any step."""

    trajectory: Trajectory

    def __post_init__(self):
        self.ever = set()

    def do(self, call=None, result="ok", *, failed=False, blocks=(), score=(), **usage):
        said = Call("c", *call) if call else Text("Nothing more to do.")
        reply = Reply((*blocks, said), "calls" if call else "end")
        self.trajectory.add(e.Replied("work", Usage(**usage), None, False, reply))
        for value in score:
            self.trajectory.add(scored(value))
        if call:
            self.trajectory.add(e.CallAnswered(Result("c", result, failed)))
        self.ever |= self.now.keys()

    def explore(self, steps, **usage):
        for _ in range(steps):
            self.do(bash(f"python probe.py {self.trajectory.length}"), **usage)

    @property
    def now(self):
        return {finding.name: finding for finding in read(self.trajectory)}
