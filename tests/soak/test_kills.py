"""SIGKILL at random moments: in Docker, among forks, under an outside agent and in `compare`.

SOAK_KILLS sets how many kills each case gets, and SOAK_SEED the moments.
"""

import math
import os
import random
import re
import signal
from collections import defaultdict

import pytest

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.runner.cleanup import leftovers
from tests.external.rig import tiny
from tests.harness import SCORE, VALUE, wait_for
from tests.processes import exit_code, spawn
from tests.supervisor.ledger import ScriptedAgent

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]

KILLS = int(os.environ.get("SOAK_KILLS", 100))
SEED = int(os.environ.get("SOAK_SEED", 1))
FORK = {"lanes": 2, "at": ["25%"], "share": "25%"}
COMPARE = ("--arms", "memento,forget", "--repeats", "1", "--jobs", "2")


class Trial:
    """One run or one comparison, which is started again after each kill until it finishes."""

    def __init__(self, lab, name, keys, compares):
        self.lab = lab
        self.folder = lab.runs / name
        self.agent = ScriptedAgent(lab, name, delay=0.02)
        usual = {"budget": {"steps": 6 if compares else 12}, "reset": {"steps": 3}, "score": SCORE}
        task = lab.task(VALUE, **usual | keys)
        self.begin = ("compare", task, *COMPARE) if compares else ("run", task)
        self.begin += ("--name", name)

    def runs(self):
        journals = [*self.folder.glob("journal.jsonl"), *self.folder.glob("runs/*/journal.jsonl")]
        return [RunFolder(journal.parent) for journal in sorted(journals)]

    def killed_after(self, events, seconds):
        """Go on, and kill it `seconds` after that many more events. False if it finished first."""

        def written():
            return sum(run.journal.read_bytes().count(b"\n") for run in self.runs())

        wanted = written() + events
        is_a_run = (self.folder / "journal.jsonl").exists()
        process = spawn(*(("resume", self.folder) if is_a_run else self.begin))
        wait_for(lambda: written() >= wanted or not process.is_alive(), timeout=600)
        process.join(seconds)
        process.kill()
        code = exit_code(process)
        assert code in (0, -signal.SIGKILL), (self.lab.root / "output.txt").read_text()[-3000:]
        return code != 0

    def outline(self):
        """What must be as it is in a trial that nobody kills."""
        return [
            (
                status["state"],
                status["reason"],
                status["spent"]["steps"],
                sorted((i["ended_by"], i["note_origin"] or "") for i in status["instances"]),
            )
            for status in (self.lab.status(run.path) for run in self.runs())
        ]

    def audit(self):
        runs = {run.name: self.lab.events(folder=run) for run in self.runs()}
        events = [event for each in runs.values() for event in each]
        statuses = [self.lab.status(run.path) for run in self.runs()]
        self.agent.audit_commands(events)
        self.agent.audit_spending(events, sum(status["spent"]["tokens"] for status in statuses))
        self._audit_wipes(runs)
        for run, status in zip(self.runs(), statuses, strict=True):
            scores = [x.value for x in runs[run.name] if isinstance(x, e.Scored) and x.value]
            assert status["best"] == max(scores) == float((run.best / "value").read_text())
            left = leftovers(self.lab.runs).get(run.path, [])
            assert {item.what for item in left} <= {"saved image"}

    def _audit_wipes(self, runs):
        owners = {
            step: (name, event.lane, event.instance)
            for name, events in runs.items()
            for event in events
            if isinstance(event, e.Replied)
            for step in re.findall(r"step-\d+", str(event.reply.calls))
        }
        latest = defaultdict(int)
        for seen in self.agent.provider.requests:
            found = {owners[step] for step in re.findall(r"step-\d+", seen.raw)}
            assert len(found) <= 1, "a request mixed the steps of two instances"
            for name, lane, instance in found:
                assert instance >= latest[name, lane], "a wiped conversation came back"
                latest[name, lane] = instance


def soak(lab, compares=False, **keys):
    undisturbed = Trial(lab, "undisturbed", keys, compares)
    assert not undisturbed.killed_after(math.inf, 0)
    undisturbed.audit()
    chance = random.Random(SEED)
    killed = trials = 0
    while killed < KILLS:
        trials += 1
        trial = Trial(lab, f"trial-{trials}", keys, compares)
        # Counting events spreads the kills over the whole run, however fast the machine is.
        while trial.killed_after(
            chance.randint(1, 12) if killed < KILLS else math.inf, 10 ** chance.uniform(-3, 0)
        ):
            killed += 1
        assert trial.outline() == undisturbed.outline()
        trial.audit()
    print(f"\n{killed} kills over {trials} trials")


@pytest.fixture
def docker(lab, in_docker):
    """With the folder in which the scripted agent keeps count of its commands."""
    return in_docker | {"mounts": [f"{lab.root}:{lab.root}:rw"]}


def test_in_docker(lab, docker):
    soak(lab, sandbox=docker)


@pytest.mark.parametrize("jobs", [1, 2])
def test_among_forks(lab, jobs):
    soak(lab, fork=FORK | {"jobs": jobs})


def test_among_forks_in_docker(lab, docker):
    soak(lab, fork=FORK | {"jobs": 2}, sandbox=docker)


def test_under_an_outside_agent(lab):
    soak(lab, **tiny())


def test_in_a_comparison(lab):
    soak(lab, compares=True)
