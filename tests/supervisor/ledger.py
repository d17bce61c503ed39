"""A scripted night whose every step can be audited, however often its supervisor was killed."""

import itertools
import re
from collections import Counter

from orchestrator.journal import events as e
from orchestrator.startup.create import create_run
from orchestrator.task.load.loader import load_task
from tests.fakes import bash, say
from tests.harness import SCORE, VALUE, note, wants_note, wants_summary


class Ledger:
    def __init__(self, lab, steps=6, delay=0.0, name="run", **keys):
        self.lab, self.steps, self._delay = lab, steps, delay
        self._numbers = itertools.count(2)
        self.file = lab.root / f"ledger-{name}"
        self.provider = lab.serve(self._answer)
        keys = {"budget": {"steps": steps}, "reset": {"steps": 3}, "score": SCORE} | keys
        self.folder = create_run(load_task(lab.task(VALUE, **keys)), lab.runs, name)

    def _answer(self, seen):
        if wants_note(seen):
            return note()
        if wants_summary(seen):
            return say("A summary.")
        number = next(self._numbers)
        scoring = "; score" if seen.turn == 1 else ""
        command = f"echo step-{number} >> {self.file}; echo {number} > value{scoring}"
        return bash(f"{command}; sleep {self._delay}", delay=self._delay)

    def audit(self):
        """Assert all that a crash must not have changed."""
        lab, provider = self.lab, self.provider
        status = lab.status(self.folder.name)
        assert (status["state"], status["spent"]["steps"]) == ("finished", self.steps), status
        assert {i["note_origin"] for i in status["instances"]} == {"agent"}
        assert len(status["instances"]) == self.steps // 3
        assert provider.refusals == []
        self._audit_commands()
        self._audit_conversations()
        self._audit_spending(status["spent"]["tokens"])
        values = [a.value for a in self.events(e.Scored) if a.value is not None]
        assert status["best"] == max(values) == float((self.folder.best / "value").read_text())
        for instance in status["instances"]:
            assert self.folder.note(instance["number"]).read_text() == instance["note"] + "\n"

    def events(self, kind):
        return self.lab.events(kind, folder=self.folder)

    def _audit_commands(self):
        runs = Counter(self.file.read_text().split() if self.file.exists() else [])
        assert set(runs.values()) <= {1}, "a command ran twice"
        assert len(runs) >= sum(a.exit_code == 0 for a in self.events(e.CallAnswered))

    def _audit_conversations(self):
        owner = {
            re.search(r"step-\d+", replied.reply.calls[0].arguments["command"])[0]: replied.instance
            for replied in self.events(e.Replied)
            if replied.purpose == "work"
        }
        latest, before = 1, []
        for seen in self.provider.requests:
            instances = {owner[step] for step in re.findall(r"step-\d+", seen.raw)}
            assert len(instances) <= 1
            assert all(number >= latest for number in instances), "a wiped conversation came back"
            latest = max(instances, default=latest)
            messages = seen.body["messages"]
            assert not instances or messages[: len(before)] == before, "the prefix changed"
            before = messages

    def _audit_spending(self, tokens):
        lost = self.events(e.RequestFailed)
        assert len(self.events(e.Requested)) == len(self.events(e.Replied)) + len(lost)
        assert tokens - sum(r.usage.tokens for r in lost) <= self.provider.billed.tokens <= tokens
        assert len(self.provider.requests) <= self.steps + self.steps // 3 + len(lost)
