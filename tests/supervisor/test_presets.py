"""Every preset goes through a run, a kill and a resume, and is held to what sets it apart."""

import itertools
import re
import signal

import pytest

from orchestrator.journal import events as e
from orchestrator.task.load.presets import presets
from tests.fakes import bash, call, say
from tests.harness import SCORE, VALUE, wait_for, wants_summary
from tests.processes import exit_code, spawn

RULE = "Keep the signature of solve()."
SMALL = {"compact": {"context": "4k"}}


class Night:
    """Step N makes the file made-N, prints out-N at length, and scores N."""

    def __init__(self, lab):
        self.lab, self._numbers = lab, itertools.count(2)
        self.work, self.asides = [], []

    def __call__(self, seen):
        is_note = "under each of" in seen.last
        if is_note or wants_summary(seen) or not seen.tools:
            self.asides.append(seen)
            return self._aside(seen, is_note)
        self.work.append(seen)
        n = next(self._numbers)
        if "delegate" in seen.tools and seen.turn == 1:
            return call("delegate", {"task": "SUBTASK"})
        if "SUBTASK" in seen.first and seen.turn == 2:
            return say("REPORT")
        if "memory" in seen.tools and seen.turn in (0, 8):
            ask = {"command": "view" if seen.turn else "create", "file_text": "REMEMBERED"}
            return call("memory", ask | {"path": "/memories/a"})
        command = (
            f"touch made-{n}; echo {n} > value; yes out-$((0+{n})) | head -n 350; score try-{n}"
        )
        return bash(command, thinking=f"thought-{n}")

    def _aside(self, seen, is_note):
        if is_note:
            headings = re.findall(r"^## .*", seen.last, re.MULTILINE)
            return say("\n".join(f"{heading}\nNOTED" for heading in headings))
        if "WORKER 1" in seen.last:
            return say("WORKER 1: CONTINUE\nWORKER 2: go left\n**WORKER 3:** go right")
        return say("SUMMARY" if wants_summary(seen) else "SUMMARY, REPAIRED")

    @property
    def fresh(self):
        """The first request of each thread after the first."""
        pairs = itertools.pairwise(self.work)
        return [now for before, now in pairs if now.first != before.first or now.turn < before.turn]

    @property
    def made(self):
        return sorted(int(path.name[5:]) for path in self.lab.workspace.glob("made-*"))


class OverlappingNight(Night):
    """Exactly one step is taken while the first summary is written and checked."""

    def __call__(self, seen):
        if wants_summary(seen):
            wait_for(lambda: self._meanwhile(e.CallAnswered))
        elif seen.tools and self._meanwhile(e.CallAnswered):
            wait_for(lambda: "judge" in [reply.purpose for reply in self._meanwhile(e.Replied)])
        return super().__call__(seen)

    def _meanwhile(self, kind):
        events = self.lab.events(e.ThreadOpened, kind)
        since = itertools.dropwhile(lambda x: getattr(x, "purpose", "") != "summary", events)
        return [event for event in since if isinstance(event, kind)]


def wiped(night):
    assert len(night.status["instances"]) == 3
    assert all(seen.turn == 0 and "out-" not in seen.raw for seen in night.fresh)


def memento(night):
    wiped(night)
    assert all("## Failures\nNOTED" in seen.first for seen in night.fresh)
    assert len(night.made) == 12
    assert not any("try-2" in seen.raw for seen in night.fresh)


def ledger(night):
    wiped(night)
    assert all("## Failures\nNOTED" in seen.first for seen in night.fresh)
    assert "| 1 | try-2 | 2 |" in night.fresh[-1].first


def handoff(night):
    wiped(night)
    assert all("## Next steps\nNOTED" in seen.first for seen in night.fresh)


def blank(night):
    wiped(night)
    assert (night.asides, len(night.made)) == ([], 12)


def forget(night):
    wiped(night)
    assert (night.asides, len(night.made)) == ([], 4)
    assert "which scores 5" in night.fresh[0].first


def progress(night):
    blank(night)
    assert "Write `init.sh`" in night.work[0].first
    assert all("Take one unchecked feature" in seen.first for seen in night.fresh)


def one_thread(night):
    assert night.fresh == []
    assert "out-2" in night.work[-1].raw
    assert "thought-2" in night.work[-1].raw


def compacted(night, summary, turns):
    assert len(night.status["instances"]) == 1
    first = night.fresh[0]
    assert ("SUMMARY" in first.first, first.turn) == (summary, turns)
    assert "thought-" not in first.raw
    assert "out-2" not in first.raw


def discard(night):
    first = night.fresh[0]
    compacted(night, summary=False, turns=night.work.index(first))
    assert "made-2" in first.raw
    assert ["Dropped" in text for text in first.results][-4:] == [True, False, False, False]


def slipstream(night):
    first = night.fresh[0]
    assert "SUMMARY, REPAIRED" in first.first
    assert first.turn >= 1  # the steps taken meanwhile
    assert "out-2" not in first.raw


def fold(night):
    helper = [seen for seen in night.work if "SUBTASK" in seen.first]
    assert "out-2" not in helper[0].raw
    assert "REPORT" in night.work[-1].results[1]
    assert "out-4" not in night.work[-1].raw
    assert 4 in night.made


def memory(night):
    last = night.work[-1]
    assert last.results[8].startswith("REMEMBERED")
    assert last.body["context_management"]["edits"][0]["keep"]["value"] == 3
    assert "context-management" in last.headers["anthropic-beta"]


def best_of_n(night):
    assert [i["lane"] for i in night.status["instances"]] == [2, 3, 4, 5]
    assert all(seen.turn == 0 and "best so far is" not in seen.raw for seen in night.fresh)
    assert night.made == [11, 12, 13]
    assert [path.name for path in (night.lab.folder.path / "lanes").iterdir()] == ["5"]
    assert len(night.lab.events(e.Scored)) >= 12


def fork_and_flush(night):
    assert [len(forked.branches) for forked in night.lab.events(e.Forked)] == [4, 4, 4]
    assert [picked.lane for picked in night.lab.events(e.Picked)] == [5, 9, 13]
    assert "out-5" in night.work[4].raw  # the winner goes on, with its context
    assert night.made == [5, 6, 7, 11, 12, 13, 17, 18, 19]


def sla(night):
    assert all(seen.turn == 0 for seen in night.work)
    assert "try-10" in night.asides[-1].first
    assert "go right" in night.work[6].first
    assert "which scores 5." in night.work[4].first
    assert "which scores 4." in night.work[9].first  # told to continue
    assert "which scores 10." in night.work[12].first  # redirected
    assert len(night.made) == 1


CASES = {
    "memento": ({}, memento),
    "ledger": ({}, ledger),
    "handoff": ({}, handoff),
    "blank": ({}, blank),
    "forget": ({}, forget),
    "progress": ({}, progress),
    "continue": ({}, one_thread),
    "no-forget": ({}, one_thread),
    "summary": (SMALL, lambda night: compacted(night, summary=True, turns=0)),
    "keep-latest": (SMALL, lambda night: compacted(night, summary=False, turns=3)),
    "keep-latest-summary": (SMALL, lambda night: compacted(night, summary=True, turns=3)),
    "discard": (SMALL, discard),
    "slipstream": (SMALL, slipstream),
    "fold": ({}, fold),
    "memory": ({}, memory),
    "best-of-n": ({}, best_of_n),
    "fork-and-flush": ({"budget": {"steps": 18}}, fork_and_flush),
    "sla": ({"budget": {"steps": 13}}, sla),
}


QUICK = {"memento", "forget", "continue", "discard", "fold", "fork-and-flush"}


@pytest.mark.parametrize(
    "preset", [pytest.param(p, marks=[] if p in QUICK else pytest.mark.slow) for p in presets()]
)
def test_a_preset_survives_a_kill_and_keeps_its_character(lab, preset):
    keys, check = CASES[preset]
    night = OverlappingNight(lab) if preset == "slipstream" else Night(lab)
    provider = lab.serve(night)
    keys = {"budget": {"steps": 12}, "reset": {"steps": 4}} | keys
    lab.task(VALUE, strategy=preset, score=SCORE, rules=[RULE], **keys)
    killed = spawn("run", "task.yaml", crash_at=("after:replied", 3))
    assert exit_code(killed) == -signal.SIGKILL
    night.status = status = lab.resume()

    assert (status["reason"], status["spent"]["steps"]) == ("budget_steps", keys["budget"]["steps"])
    assert status["spent"]["tokens"] >= provider.billed.tokens
    assert all(RULE in seen.system for seen in provider.requests)
    check(night)


def test_strategies_lists_every_preset(lab):
    assert [line.split()[0] for line in lab.cli("strategies").splitlines()] == list(presets())
