"""What the tests of branching share."""

import orchestrator
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from tests.fakes import bash
from tests.harness import SCORE, VALUE, note, wants_note

# Two instances of two steps. Attempts: 1 scores 5, 2 scores 2, 3 ends instance 1 with 3, 4 scores 9
# and is the best, and 5 ends instance 2 with 4.
TWO_INSTANCES = (
    "echo 5 > value; score; echo 2 > value; score",
    "echo 3 > value; touch mine; git add -A; git commit -qm Mine",
    "echo 9 > value; score",
    "echo 4 > value",
)


def noting(*commands):
    """A script that runs these commands in turn. Its notes say `Finding 1.`, `Finding 2.`, ..."""
    queue = list(commands)
    numbers = iter(range(1, 100))

    def script(seen):
        if wants_note(seen):
            return note(f"Finding {next(numbers)}.")
        return bash(queue.pop(0) if queue else "true")

    return script


def run_parent(lab, **keys):
    return lab.run(noting(*TWO_INSTANCES), VALUE, score=SCORE, **keys)


class Child:
    """A run of one step, started from `origin`."""

    def __init__(self, lab, origin, name="child", without_note=False, **keys):
        task = lab.task(**{"score": SCORE, "budget": {"steps": 1}, "carry": []} | keys)
        self.status = orchestrator.run(task, name=name, from_run=origin, without_note=without_note)
        self.folder = RunFolder(lab.runs / self.status["name"])
        self.workspace = self.folder.workspace()
        threads = lab.events(e.ThreadOpened, folder=self.folder)
        self.openings = [x.messages[0].text for x in threads if x.purpose == "work"]
        self.warnings = "\n".join(x.text for x in lab.events(e.Warned, folder=self.folder))

    def read(self, name):
        return (self.workspace / name).read_text().strip()
